// Dense nodes on int8. With activation scale s, shift z and a column's weight scale w:
//   q = saturate(round(x s) + z),   y = (sum q W8 + round(b s w) - z sum W8) / (s w)
#include <algorithm>
#include <cmath>

#include "engine/kernels/simd.h"
#include "engine/kernels/strided.h"
#include "engine/ops/fused.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

// Half of int32's range is for the bias, and half for the sum of the products.
constexpr int64_t kHalfRange = int64_t{1} << 30;
constexpr int64_t kMaxDepth = kHalfRange / (int64_t{255} * 127);

struct ActivationScale {
    DType dtype = DType::I8;
    float scale = 1;
    int32_t shift = 0;
};

// Holds a scale where its product with another, and the inverse of that, are normal floats.
float bounded_scale(double levels, double extent) {
    return extent == 0 ? 1 : static_cast<float>(std::clamp(levels / extent, 1e-18, 1e18));
}

// The range is widened to hold zero, so that zero is exact.
ActivationScale activation_scale(Range range, Quantization mode) {
    const double low = std::min(range.low, 0.0F);
    const double high = std::max(range.high, 0.0F);
    if (mode == Quantization::Signed) {
        return {DType::I8, bounded_scale(127.5, std::max(-low, high)), 0};
    }
    const float scale = bounded_scale(255.5, high - low);
    return {DType::U8, scale, static_cast<int32_t>(std::min(255.0, std::nearbyint(-low * scale)))};
}

// As (depth, columns).
Tensor upright_weights(const Graph& graph, const Node& dense) {
    const Tensor& stored = graph.values[dense.inputs[kWeights]].constant;
    if (!dense.attributes.flag("transposed")) {
        return stored;
    }
    const TensorType type{DType::F32, {stored.shape()[1], stored.shape()[0]}};
    return evaluate(copy_kernel(type, {1, type.shape[0]}, 0, IndexWidth::Bits64), {stored}, type);
}

// The largest magnitude in each column. A column that holds NaN or an infinity gets NaN.
std::vector<float> column_extents(const Tensor& weights) {
    const int64_t columns = weights.shape()[1];
    std::vector<float> extents(columns);
    std::vector<float> poison(columns);
    for (int64_t k = 0; k < weights.shape()[0]; ++k) {
        const float* row = weights.data<float>() + k * columns;
        for (int64_t n = 0; n < columns; ++n) {
            extents[n] = std::max(extents[n], std::abs(row[n]));
            poison[n] += row[n] * 0;
        }
    }
    std::ranges::transform(extents, poison, extents.begin(), std::plus{});
    return extents;
}

struct Layer {
    Tensor weights;
    Tensor bias;
    Tensor scales;
    bool rescaled = false;
};

Layer quantize_layer(const Tensor& weights, std::span<const float> extents,
                     std::span<const float> bias, ActivationScale input, int weight_bits) {
    const int64_t columns = weights.shape()[1];
    Layer layer{Tensor({DType::I8, weights.shape()}), Tensor({DType::I32, {columns}}),
                Tensor({DType::F32, {columns}})};
    std::vector<float> scales(columns);
    for (int64_t n = 0; n < columns; ++n) {
        scales[n] = bounded_scale(weight_bits == 7 ? 63 : 127, extents[n]);
        const double most = kHalfRange / (std::abs(double{bias[n]}) * input.scale);
        // An all-zero column has no scale of its own, so it takes the best one for its bias.
        if (scales[n] > most || (extents[n] == 0 && bias[n] != 0)) {
            scales[n] = static_cast<float>(std::min(most, 1e18));
            layer.rescaled = layer.rescaled || extents[n] != 0;
        }
    }
    std::vector<float> row(columns);
    std::vector<int32_t> sums(columns);
    for (int64_t k = 0; k < weights.shape()[0]; ++k) {
        int8_t* levels = layer.weights.data<int8_t>() + k * columns;
        simd::arithmetic(simd::Arithmetic::Mul, weights.data<float>() + k * columns, 1,
                         scales.data(), 1, row.data(), columns);
        simd::quantize(row.data(), 1, 0, levels, columns);
        std::ranges::transform(sums, std::span(levels, columns), sums.begin(), std::plus{});
    }
    for (int64_t n = 0; n < columns; ++n) {
        const double both = double{input.scale} * scales[n];
        layer.bias.data<int32_t>()[n] =
            static_cast<int32_t>(std::llrint(bias[n] * both) - int64_t{input.shift} * sums[n]);
        layer.scales.data<float>()[n] = static_cast<float>(1 / both);
    }
    return layer;
}

class Quantizer {
public:
    Quantizer(Graph& graph, const Options& options, const Ranges& ranges, DerivedConstants& derived)
        : graph_(&graph),
          options_(&options),
          ranges_(&ranges),
          derived_(&derived),
          uses_(count_uses(graph)) {}

    void run() {
        for (Node& node : graph_->nodes) {
            if (node.op == kDense) {
                convert(node);
            } else if ((node.op == "MatMul" || node.op == "Gemm") &&
                       graph_->is_constant(node.inputs[kWeights])) {
                warn(
                    node,
                    "is not quantized: only a plain f32 matrix of weights with a constant bias is");
            }
            nodes_.push_back(std::move(node));
        }
        graph_->nodes = std::move(nodes_);
        prune(*graph_);
    }

private:
    void convert(Node& node) {
        const auto range = ranges_->find(graph_->values[node.inputs[kData]].name);
        const Tensor weights = upright_weights(*graph_, node);
        const std::vector<float> extents = column_extents(weights);
        std::vector<float> bias(extents.size());
        if (node.input(kBias) != kAbsent) {
            std::ranges::copy(graph_->values[node.inputs[kBias]].constant.span<float>(),
                              bias.begin());
        }
        const auto finite = [](float value) { return std::isfinite(value); };
        if (range == ranges_->end() || !std::ranges::all_of(extents, finite) ||
            !std::ranges::all_of(bias, finite)) {
            warn(node,
                 "stays in f32: it meets values that are not finite, or calibration did not reach "
                 "it");
            return;
        }
        if (weights.shape()[0] > kMaxDepth) {
            warn(node, "stays in f32: its sums are too long for int32");
            return;
        }
        const ActivationScale input = activation_scale(range->second, options_->quant);
        const std::vector<Tensor> parts = derived_->get(
            node, fmt::format("int8 {} {}", input.scale, input.shift),
            {graph_->values[node.inputs[kWeights]].constant,
             node.input(kBias) == kAbsent ? Tensor() : graph_->values[node.inputs[kBias]].constant},
            [&] {
                const Layer layer =
                    quantize_layer(weights, extents, bias, input, options_->weight_bits);
                if (layer.rescaled) {
                    warn(node,
                         "has coarser weights than usual, because its bias would overflow int32");
                }
                return std::vector{layer.weights, layer.bias, layer.scales};
            });
        Value& stored = graph_->values[node.inputs[kWeights]];
        const std::string name = stored.name;
        if (--uses_[node.inputs[kWeights]] == 0) {
            stored.constant = {};
        }
        node.inputs = {quantized_input(node, input), graph_->add_constant(name, parts[0]),
                       graph_->add_constant(name + ":bias", parts[1]), node.input(kResidual),
                       graph_->add_constant(name + ":scales", parts[2])};
        node.op = kQuantizedDense;
        node.shown_as = "Q" + node.shown_as;
    }

    // Layers that read one tensor share one Quantize node, which counts with the first of them.
    ValueId quantized_input(const Node& layer, ActivationScale scale) {
        const ValueId input = layer.inputs[kData];
        const auto [entry, is_new] = quantized_.try_emplace(input);
        if (is_new) {
            entry->second = graph_->add_value(graph_->values[input].name + ":int8");
            nodes_.push_back({.op = kQuantize,
                              .name = layer.name,
                              .inputs = {input},
                              .outputs = {entry->second},
                              .attributes = {{{"to", static_cast<int64_t>(scale.dtype)},
                                              {"scale", scale.scale},
                                              {"shift", int64_t{scale.shift}}}},
                              .sources = layer.sources,
                              .conversion = true});
            infer_node(*graph_, nodes_.back(), *options_);
        }
        return entry->second;
    }

    void warn(const Node& node, std::string_view what) {
        graph_->warn(fmt::format("{} {}", node.label(), what));
    }

    Graph* graph_;
    const Options* options_;
    const Ranges* ranges_;
    DerivedConstants* derived_;
    std::vector<int> uses_;
    std::vector<Node> nodes_;
    std::map<ValueId, ValueId> quantized_;
};

}  // namespace

void quantize(Graph& graph, const Options& options, const Ranges& ranges,
              DerivedConstants& derived) {
    Quantizer(graph, options, ranges, derived).run();
}

}  // namespace opscope::engine
