#include "engine/passes/smoothing.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/simd/simd.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

// A channel that calibration never saw move must not get a factor that later data would not bear.
void raise_to_floor(std::vector<float>& extents) {
    constexpr float kFloor = 1e-2F;
    const float most = std::ranges::max(extents);
    for (float& extent : extents) {
        extent = most > 0 && std::isfinite(most) ? std::max(extent, most * kFloor) : 1;
    }
}

WeightMatrix matrix_of_dense(const Graph& graph, const Node& node) {
    return {graph.values[node.inputs[kWeights]].constant, node.attributes.flag("transposed")};
}

}  // namespace

Tensor WeightMatrix::upright(const Tensor& factors) const {
    const int64_t rows = depth();
    const int64_t columns = stored.type().count() / rows;
    if (!transposed && !factors.exists()) {
        return stored;
    }
    const Tensor result({DType::F32, {rows, columns}});
    if (transposed) {
        // NOLINTNEXTLINE(readability-suspicious-call-argument): its rows are the stored ones
        simd::transpose(stored.data(), rows, result.data(), columns, columns, rows);
    }
    const float* from = (transposed ? result : stored).data<float>();
    for (int64_t row = 0; row < rows && factors.exists(); ++row) {
        simd::arithmetic(simd::Arithmetic::Div, from + row * columns, 1,
                         factors.data<float>() + row, 0, result.data<float>() + row * columns,
                         columns);
    }
    return result;
}

Tensor smoothing_factors(const Range& range, std::span<const WeightMatrix> readers,
                         float strength) {
    const int64_t depth = std::ssize(range.highs);
    std::vector<float> of_data(depth);
    std::ranges::transform(range.lows, range.highs, of_data.begin(),
                           [](float low, float high) { return std::max(-low, high); });
    std::vector<float> of_weights(depth);
    for (const WeightMatrix& reader : readers) {
        const Tensor weights = reader.upright();
        const int64_t columns = weights.shape()[1];
        for (int64_t row = 0; row < depth; ++row) {
            for (const float weight : weights.span<float>().subspan(row * columns, columns)) {
                of_weights[row] = std::max(of_weights[row], std::abs(weight));
            }
        }
    }
    raise_to_floor(of_data);
    raise_to_floor(of_weights);
    const Tensor factors({DType::F32, {depth}});
    std::ranges::transform(of_data, of_weights, factors.data<float>(),
                           [=](float data, float weight) {
                               return std::pow(weight, 1 - strength) / std::pow(data, strength);
                           });
    return factors;
}

Range smoothed_range(const Range& range, const Tensor& factors) {
    Range smoothed;
    for (size_t i = 0; i < range.highs.size(); ++i) {
        smoothed.low = std::min(smoothed.low, range.lows[i] * factors.data<float>()[i]);
        smoothed.high = std::max(smoothed.high, range.highs[i] * factors.data<float>()[i]);
    }
    return smoothed;
}

bool is_smoothed(const Options& options) {
    return options.smooth > 0 &&
           (has_static_ranges(options) || options.quant == Quantization::Dynamic);
}

Ranges smooth_outliers(Graph& graph, const Options& options, Ranges ranges,
                       DerivedConstants& derived) {
    std::map<ValueId, std::vector<WeightMatrix>> readers;
    for (const Node& node : graph.nodes) {
        if (node.op == kDense) {
            readers[node.inputs[kData]].push_back(matrix_of_dense(graph, node));
        }
    }
    std::map<std::pair<ValueId, float>, std::pair<ValueId, Tensor>> made;  // result and factors
    for (Node& node : std::exchange(graph.nodes, {})) {
        const Options& own = options.of(node.sources);
        const ValueId data = node.op == kDense && is_smoothed(own) ? node.inputs[kData] : kAbsent;
        const auto range = data == kAbsent ? ranges.end() : ranges.find(graph.values[data].name);
        if (range != ranges.end() &&
            std::ssize(range->second.highs) == graph.type(data).shape.back()) {
            const WeightMatrix weights = matrix_of_dense(graph, node);
            const std::string name = fmt::format("{}:smooth{}", range->first, own.smooth);
            const auto [entry, is_new] = made.try_emplace({data, own.smooth});
            auto& [result, factors] = entry->second;
            if (is_new) {
                factors = derived.get(node, name, {weights.stored}, [&] {
                    return std::vector{smoothing_factors(range->second, readers[data], own.smooth)};
                })[0];
                result = graph.add_value(name, graph.type(data));
                ranges[name] = smoothed_range(range->second, factors);
                graph.nodes.push_back(
                    {.op = "Mul",
                     .name = node.name,
                     .inputs = {data, graph.add_constant(name + ":factors", factors)},
                     .outputs = {result},
                     .attributes = {{{kSmooths, int64_t{1}}}},
                     .sources = node.sources,
                     .shown_as = "Smooth",
                     .conversion = true});
            }
            const Tensor& by = factors;
            const Tensor scaled = derived.get(node, "smoothed", {weights.stored, by},
                                              [&] { return std::vector{weights.upright(by)}; })[0];
            node.inputs[kData] = result;
            node.inputs[kWeights] =
                graph.add_constant(graph.values[node.inputs[kWeights]].name, scaled);
            node.attributes.values["transposed"] = int64_t{0};
        }
        graph.nodes.push_back(std::move(node));
    }
    prune(graph);
    return ranges;
}

}  // namespace opscope::engine
