#include "engine/passes/image_views.h"

#include <algorithm>
#include <numeric>
#include <ranges>

#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

// Whether the node is a Transpose of images that moves axis 1 to the end, or else the last to 1.
bool moves_channels(const Graph& graph, const Node& node, const Options& options, bool to_end) {
    const Options& own = options.of(node.sources);
    const int rank = graph.type(node.outputs[0]).rank();
    if (node.op != "Transpose" || !own.fusion || rank < 3 || rank > 5) {
        return false;
    }
    Shape order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::rotate(order.begin() + 1, to_end ? order.begin() + 2 : order.end() - 1, order.end());
    return node.attributes.get("perm", Shape{}) == order;
}

bool passes_layout_on(const Node& node) {
    const LayoutRule rule = operator_of(node).layout;
    return rule == LayoutRule::Follows || rule == LayoutRule::Alike;
}

void view_before_convolutions(Graph& graph, const Options& options) {
    std::vector<bool> wanted(graph.values.size());
    for (Node& node : std::views::reverse(graph.nodes)) {
        const bool is_wanted = wanted[node.outputs[0]];
        if (is_wanted && moves_channels(graph, node, options, /*to_end=*/false)) {
            node.op = "ToImage";
        } else if (is_wanted && passes_layout_on(node)) {
            std::ranges::for_each(values_read(node), [&](ValueId id) { wanted[id] = true; });
        } else if (operator_of(node).layout == LayoutRule::ChannelsLast) {
            wanted[node.inputs[0]] = true;
        }
    }
}

void view_after_convolutions(Graph& graph, const Options& options) {
    std::vector<bool> images(graph.values.size());
    const auto is_image = [&](ValueId id) { return bool{images[id]}; };
    for (Node& node : graph.nodes) {
        const Operator& row = operator_of(node);
        images[node.outputs[0]] =
            row.gives_image &&
            (row.layout == LayoutRule::ChannelsLast ||
             (passes_layout_on(node) && std::ranges::any_of(values_read(node), is_image)));
        if (moves_channels(graph, node, options, /*to_end=*/true) && is_image(node.inputs[0])) {
            node.op = "FromImage";
        }
    }
}

}  // namespace

void view_transposed_images(Graph& graph, const Options& options) {
    if (options.backend != BackendKind::Cuda && !graph.training &&
        std::ranges::count(graph.nodes, "Transpose", &Node::op) > 0) {
        view_before_convolutions(graph, options);
        view_after_convolutions(graph, options);
    }
}

}  // namespace opscope::engine
