// Finds the layers that are faster together, because their results need not go through memory.
#include <algorithm>
#include <ranges>

#include "engine/cpu/choice.h"
#include "engine/ops/fused.h"
#include "engine/ops/joined.h"
#include "engine/passes/passes.h"
#include "engine/passes/rewriter.h"

namespace opscope::engine {
namespace {

Convolution problem_of(const Rewriter& rewriter, const Node& layer) {
    return layer_problem(Context(rewriter.graph(), layer, rewriter.options()));
}

bool is_convolution(const Node& node) {
    return node.op == "Conv" || node.op == kFusedConv;
}

// Weights that other nodes read too, as in the turns of a loop, stay with kernels that share them.
own::Method method_of(const Rewriter& rewriter, const Node* node) {
    const bool fits = node != nullptr && is_convolution(*node) &&
                      rewriter.uses(node->inputs[kWeights]) == 1 &&
                      rewriter.graph().type(node->outputs[0]).count() > 0;
    return fits ? own::method_for(problem_of(rewriter, *node), rewriter.options().of(node->sources))
                : own::Method::Library;
}

bool is_window(const Rewriter& rewriter, const Node* node) {
    return node != nullptr &&
           (node->op == "MaxPool" ? rewriter.graph().type(node->inputs[0]).count() > 0
                                  : method_of(rewriter, node) == own::Method::Depthwise);
}

bool is_pointwise(const Rewriter& rewriter, const Node& node) {
    return method_of(rewriter, &node) == own::Method::Direct &&
           node.attributes.integer("group", 1) == 1 &&
           problem_of(rewriter, node).window.is_pointwise();
}

void join_bands(Rewriter& rewriter, Node& last) {
    std::vector<Node*> layers{&last};
    if (is_pointwise(rewriter, last)) {
        layers.insert(layers.begin(), rewriter.sole_producer(last.inputs[kData]));
    }
    if (!is_window(rewriter, layers[0])) {
        return;
    }
    Node* head = rewriter.sole_producer(layers[0]->inputs[kData]);
    if (method_of(rewriter, head) == own::Method::Direct) {
        layers.insert(layers.begin(), head);
    }
    std::vector<Convolution> problems;
    std::ranges::transform(layers, std::back_inserter(problems),
                           [&](const Node* layer) { return problem_of(rewriter, *layer); });
    if (own::gains_from_bands(chain_of(problems))) {
        rewriter.replace(layers, joined_node(kBands, layers));
    }
}

void join_side_by_side(Rewriter& rewriter, Node& last) {
    if (last.op != "Concat" || Context(rewriter.graph(), last, rewriter.options()).axis(1) != 1) {
        return;
    }
    std::vector<Node*> layers;
    for (const ValueId input : last.inputs) {
        layers.push_back(rewriter.sole_producer(input));
        const own::Method method = method_of(rewriter, layers.back());
        if (method != own::Method::Direct && !own::is_winograd(method)) {
            return;
        }
    }
    if (rewriter.graph().type(last.outputs[0]).lies_as(Layout::ChannelsLast)) {
        layers.push_back(&last);
        rewriter.replace(layers, joined_node(kSideBySide, layers));
    }
}

void join_scaled_concat(Rewriter& rewriter, Node& last) {
    Graph& graph = rewriter.graph();
    const auto describe = last.op.empty() ? nullptr : operator_of(last).activation;
    Node* norm = describe == nullptr ? nullptr
                                     : rewriter.sole_producer(last.inputs[0], "BatchNormalization");
    Node* concat = norm == nullptr ? nullptr : rewriter.sole_producer(norm->inputs[0], "Concat");
    if (concat == nullptr) {
        return;
    }
    const auto context = [&](const Node* node) {
        return Context(graph, *node, rewriter.options());
    };
    const auto is_image = [&](ValueId id) {
        const TensorType& type = graph.type(id);
        return type.dtype == DType::F32 && type.count() > 0 && type.lies_as(Layout::ChannelsLast);
    };
    const auto is_statistic = [&](ValueId id) {
        return graph.is_constant(id) && graph.type(id).dtype == DType::F32;
    };
    const Options& options = context(norm).options();
    if (uses_own_kernels(options) && options.batchnorm == Variant::Tuned &&
        graph.type(last.outputs[0]).layout == Layout::ChannelsLast &&
        context(concat).axis(1) == 1 && std::ranges::all_of(concat->inputs, is_image) &&
        std::ranges::all_of(std::span(norm->inputs).subspan(1), is_statistic) &&
        describe(context(&last))) {
        const std::vector layers{concat, norm, &last};
        rewriter.replace(layers, joined_node(kScaledConcat, layers));
    }
}

}  // namespace

void join_layers(Graph& graph, const Options& options, DerivedConstants& derived) {
    const auto may_join = [](const Node& node) {
        return is_convolution(node) || node.op == "BatchNormalization";
    };
    if (!options.anywhere(uses_own_kernels) || std::ranges::none_of(graph.nodes, may_join)) {
        return;
    }
    Rewriter rewriter(graph, options, derived);
    // From the end, so that a chain is met at its last layer.
    for (Node& node : std::views::reverse(graph.nodes)) {
        join_scaled_concat(rewriter, node);
        join_side_by_side(rewriter, node);
        join_bands(rewriter, node);
    }
    prune(graph);
}

}  // namespace opscope::engine
