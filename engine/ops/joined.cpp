#include "engine/ops/joined.h"

#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "engine/cpu/movement/scaled_concat.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"

namespace opscope::engine {
namespace {

constexpr std::array kStrides{std::pair{"query_strides", &own::Attention::query_strides},
                              std::pair{"key_strides", &own::Attention::key_strides},
                              std::pair{"value_strides", &own::Attention::value_strides},
                              std::pair{"mask_strides", &own::Attention::mask_strides},
                              std::pair{"out_strides", &own::Attention::out_strides}};

Types infer_attention(const Context& context) {
    return {{DType::F32, context.attributes().get<Shape>("shape")}};
}

Kernel prepare_attention(const Context& context) {
    return own::attention(attention_of(context.node()));
}

// Beside the products, a score is scaled, masked, and takes a softmax's five operations.
Cost attention_cost(const Context& context) {
    const own::Attention p = attention_of(context.node());
    const auto scores = static_cast<double>(p.batch * p.heads * p.queries) * p.keys;
    return {scores * static_cast<double>(2 * (p.depth + p.columns) + 7), touched_bytes(context)};
}

// Gives each layer those of the whole node's buffers that are its own.
class LayerBuffers {
public:
    explicit LayerBuffers(const Node& node) {
        for (const Node& layer : layers_of(node)) {
            std::vector<size_t>& positions = positions_.emplace_back();
            for (const ValueId id : layer.inputs) {
                positions.push_back(std::ranges::find(node.inputs, id) - node.inputs.begin());
            }
            buffers_.push_back({std::vector<const void*>(positions.size()), {nullptr}});
        }
    }

    std::span<Buffers> from(const Buffers& io) {
        for (size_t layer = 0; layer < buffers_.size(); ++layer) {
            std::ranges::transform(positions_[layer], buffers_[layer].inputs.begin(),
                                   [&](size_t position) { return io.in(position); });
            buffers_[layer].outputs[0] = io.out();
            buffers_[layer].scratch = io.scratch;
        }
        return buffers_;
    }

private:
    std::vector<std::vector<size_t>> positions_;  // past the end for what the node does not read
    std::vector<Buffers> buffers_;
};

// A kernel that lacks only its run. The layers alone share their packed weights with the whole,
// through `derived`.
Kernel of_layers(const Context& context, DerivedConstants& derived, std::string_view how) {
    const Node& node = context.node();
    Kernel kernel{.keys = {"backend", "kernels", "precision", "quant"}};
    std::vector<Kernel> layers;
    std::vector<std::string> names;
    for (const Node& layer : layers_of(node)) {
        layers.push_back(operator_of(layer).prepare(context.of(layer, &derived)));
        for (const int input : layers.back().packed_inputs) {
            kernel.packed_inputs.push_back(static_cast<int>(
                std::ranges::find(node.inputs, layer.inputs[input]) - node.inputs.begin()));
        }
        if (layer.op != "Concat") {
            names.push_back(split(layers.back().implementation, ":")[1]);
        }
    }
    kernel.implementation = fmt::format("simd:{}({})", how, join(names, ","));
    kernel.layers = std::make_shared<const std::vector<Kernel>>(std::move(layers));
    return kernel;
}

DerivedConstants& keeping_all(const Context& context, DerivedConstants& otherwise) {
    DerivedConstants* given = context.derived();
    return given != nullptr && given->keeps_all() ? *given : otherwise;
}

Kernel prepare_bands(const Context& context) {
    DerivedConstants local(std::vector<const DerivedConstants*>{});
    DerivedConstants& derived = keeping_all(context, local);
    Kernel kernel = of_layers(context, derived, "bands");
    std::vector<Convolution> problems;
    for (const Node& layer : layers_of(context.node())) {
        problems.push_back(layer_problem(context.of(layer, &derived)));
    }
    const own::ChainKernel bands = own::in_bands(chain_of(problems));
    kernel.scratch_bytes = bands.scratch_bytes;
    kernel.run = [run = bands.run, buffers = LayerBuffers(context.node())](
                     const Buffers& io) mutable { run(buffers.from(io)); };
    return kernel;
}

Kernel prepare_side_by_side(const Context& context) {
    DerivedConstants local(std::vector<const DerivedConstants*>{});
    DerivedConstants& derived = keeping_all(context, local);
    Kernel kernel = of_layers(context, derived, "side_by_side");
    const std::span<const Node> layers = layers_of(context.node());
    std::vector<std::pair<Kernel, int64_t>> parts;  // each with its first channel
    int64_t channel = 0;
    for (const Node& layer : layers.first(layers.size() - 1)) {
        const Convolution problem = layer_problem(context.of(layer, &derived));
        parts.emplace_back(own::convolution_into(problem, context.out().shape[1]), channel);
        kernel.scratch_bytes = std::max(kernel.scratch_bytes, parts.back().first.scratch_bytes);
        channel += problem.out_channels;
    }
    kernel.run = [parts, buffers = LayerBuffers(context.node())](const Buffers& io) mutable {
        auto own = buffers.from(io).begin();
        for (const auto& [part, first] : parts) {
            own->outputs[0] = io.out<float>() + first;
            part.run(*own++);
        }
    };
    return kernel;
}

Kernel prepare_scaled_concat(const Context& context) {
    DerivedConstants unused;
    Kernel kernel = of_layers(context, unused, "scaled_concat");
    kernel.keys = {"backend", "batchnorm", "kernels"};
    const std::span<const Node> layers = layers_of(context.node());
    const Context parts = context.of(layers[0]);
    const Context norm = context.of(layers[1]);
    const int64_t width = context.out().shape[1];
    ScaledConcat pass{
        .pixels = context.out().count() / width,
        .activation = operator_of(layers[2]).activation(context.of(layers[2])).value()};
    for (int part = 0; part < parts.input_count(); ++part) {
        pass.channels.push_back(parts.in(part).shape[1]);
    }
    const std::array statistics{norm.constant(1), norm.constant(2), norm.constant(3),
                                norm.constant(4)};
    const float epsilon = norm.attributes().get("epsilon", 1e-5F);
    for (int64_t channel = 0; channel < width; ++channel) {
        const auto of = [&](size_t i) { return statistics[i].data<float>()[channel]; };
        pass.scales.push_back(of(0) * (1 / std::sqrt(of(3) + epsilon)));
        pass.shifts.push_back(of(1) - of(2) * pass.scales.back());
    }
    kernel.run = [pass, buffers = LayerBuffers(context.node())](const Buffers& io) mutable {
        pass(buffers.from(io)[0]);
    };
    return kernel;
}

Types infer_layers(const Context& context) {
    return {context.of(layers_of(context.node()).back()).out()};
}

Cost layers_cost(const Context& context) {
    double flops = 0;
    for (const Node& layer : layers_of(context.node())) {
        flops += operator_of(layer).cost(context.of(layer)).flops;
    }
    return {flops, touched_bytes(context)};
}

constexpr auto kJoinedOperators = std::to_array<Operator>({
    Operator{kAttention, 3, 4, "", infer_attention, prepare_attention, attention_cost}.hidden(),
    Operator{kBands, 1, kAnyNumber, "", infer_layers, prepare_bands, layers_cost}.hidden(),
    Operator{kScaledConcat, 1, kAnyNumber, "", infer_layers, prepare_scaled_concat, layers_cost}
        .hidden(),
    Operator{kSideBySide, 1, kAnyNumber, "", infer_layers, prepare_side_by_side, layers_cost}
        .hidden(),
});

}  // namespace

Node joined_node(const char* op, std::span<Node* const> layers) {
    Node node{.op = op, .name = layers[0]->name, .shown_as = layers[0]->type()};
    const auto body = std::make_shared<Body>();
    std::vector<ValueId> known{kAbsent};
    for (const Node* layer : layers) {
        for (const ValueId id : layer->inputs) {
            if (std::ranges::count(known, id) == 0) {
                node.inputs.push_back(id);
                known.push_back(id);
            }
        }
        known.push_back(layer->outputs[0]);
        body->nodes.push_back(*layer);
    }
    node.attributes.values["layers"] = BodyPointer(body);
    return node;
}

std::span<const Node> layers_of(const Node& node) {
    if (node.op != kBands && node.op != kSideBySide && node.op != kScaledConcat) {
        return {};
    }
    return node.attributes.get<BodyPointer>("layers")->nodes;
}

Convolution layer_problem(const Context& context) {
    const TensorType& input = context.in(kData);
    if (context.node().op != "MaxPool") {
        Convolution problem =
            read_convolution(context.attributes(), input, context.in(kWeights).shape);
        problem.weights = context.constant(kWeights);
        problem.epilogue = epilogue_of(context.node());
        problem.operands = input.dtype;
        problem.derived = context.derived();
        return problem;
    }
    return {.batch = input.shape[0],
            .in_channels = input.shape[1],
            .out_channels = input.shape[1],
            .window = read_window(context.attributes(), input,
                                  context.attributes().get<Shape>("kernel_shape"))};
}

own::Chain chain_of(const std::vector<Convolution>& layers) {
    const bool headless = !layers[0].weights.exists() || layers[0].is_depthwise();
    const size_t middle = headless ? 0 : 1;
    return {headless ? std::nullopt : std::optional(layers[0]), layers[middle],
            middle + 1 < layers.size() ? std::optional(layers.back()) : std::nullopt};
}

Attributes attention_attributes(const own::Attention& problem, const Shape& out_shape) {
    Attributes attributes{{{"sizes", Shape{problem.batch, problem.heads, problem.queries,
                                           problem.keys, problem.depth, problem.columns}},
                           {"shape", out_shape},
                           {"scale", problem.scale},
                           {"bf16", int64_t{problem.bf16 ? 1 : 0}},
                           {"zero_for_nan", int64_t{problem.zero_for_nan ? 1 : 0}}}};
    for (const auto& [name, field] : kStrides) {
        attributes.values[name] = Shape((problem.*field).begin(), (problem.*field).end());
    }
    return attributes;
}

own::Attention attention_of(const Node& node) {
    const auto sizes = node.attributes.get<Shape>("sizes");
    own::Attention problem{sizes[0], sizes[1], sizes[2], sizes[3], sizes[4], sizes[5]};
    for (const auto& [name, field] : kStrides) {
        std::ranges::copy(node.attributes.get<Shape>(name), (problem.*field).begin());
    }
    problem.scale = node.attributes.get("scale", 1.0F);
    problem.zero_for_nan = node.attributes.flag("zero_for_nan");
    problem.bf16 = node.attributes.flag("bf16");
    return problem;
}

std::span<const Operator> joined_operators() {
    return kJoinedOperators;
}

}  // namespace opscope::engine
