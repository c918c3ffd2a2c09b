#include "engine/passes/int8_layer.h"

#include <algorithm>
#include <cmath>

#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

constexpr double kLargestScale = 1e18;

// Holds a scale where its product with another, and the inverse of that, are normal floats.
float bounded_scale(double levels, double extent) {
    return extent == 0
               ? 1
               : static_cast<float>(std::clamp(levels / extent, 1 / kLargestScale, kLargestScale));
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

float largest_magnitude(std::span<const float> values) {
    return std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
}

struct WeightScale {
    float value = 1;
    bool lowered = false;
};

WeightScale weight_scale(float extent, float bias, float input_scale, int bits) {
    const float usual = bounded_scale(bits == 7 ? 63 : 127, extent);
    const double most = kHalfOfInt32 / (std::abs(double{bias}) * input_scale);
    // All-zero weights have no scale of their own, so they take the best one for the bias.
    if (usual > most || (extent == 0 && bias != 0)) {
        return {static_cast<float>(std::min(most, kLargestScale)), extent != 0};
    }
    return {usual};
}

}  // namespace

Levels activation_levels(const Range& range, Quantization mode) {
    const double low = std::min(range.low, 0.0F);
    const double high = std::max(range.high, 0.0F);
    if (mode == Quantization::Signed) {
        return {bounded_scale(127.5, std::max(-low, high)), 0};
    }
    const float scale = bounded_scale(255.5, high - low);
    return {scale, static_cast<int32_t>(std::min(255.0, std::nearbyint(-low * scale)))};
}

std::optional<Int8Layer> quantize_layer(const Tensor& weights, const Tensor& bias, Levels input,
                                        const Options& options) {
    const int64_t columns = weights.shape()[1];
    const std::vector<float> extents = column_extents(weights);
    std::vector<float> biases(columns);
    if (bias.exists()) {
        std::ranges::copy(bias.span<float>(), biases.begin());
    }
    const auto finite = [](float value) { return std::isfinite(value); };
    if (!std::ranges::all_of(extents, finite) || !std::ranges::all_of(biases, finite)) {
        return std::nullopt;
    }

    Int8Layer layer{Tensor({DType::I8, weights.shape()}), Tensor({DType::I32, {columns}}),
                    Tensor({DType::F32, {columns}})};
    const WeightScale common = weight_scale(largest_magnitude(extents), largest_magnitude(biases),
                                            input.scale, options.weight_bits);
    std::vector<float> scales(columns);
    for (int64_t n = 0; n < columns; ++n) {
        const WeightScale scale =
            options.channel_scales
                ? weight_scale(extents[n], biases[n], input.scale, options.weight_bits)
                : common;
        scales[n] = scale.value;
        layer.rescaled = layer.rescaled || scale.lowered;
    }

    std::vector<float> row(columns);
    std::vector<int32_t> sums(columns);
    std::vector<int32_t> magnitudes(columns);
    for (int64_t k = 0; k < weights.shape()[0]; ++k) {
        int8_t* levels = layer.weights.data<int8_t>() + k * columns;
        simd::arithmetic(simd::Arithmetic::Mul, weights.data<float>() + k * columns, 1,
                         scales.data(), 1, row.data(), columns);
        simd::quantize(row.data(), 1, 0, levels, columns);
        for (int64_t n = 0; n < columns; ++n) {
            sums[n] += levels[n];
            magnitudes[n] += std::abs(levels[n]);
        }
    }
    for (int64_t n = 0; n < columns; ++n) {
        // u8 inputs can pick the weights of one sign, and s8 inputs can give all the same sign.
        layer.long_sums =
            layer.long_sums || int64_t{128} * (magnitudes[n] + std::abs(sums[n])) > 1 << 24;
        const double both = double{input.scale} * scales[n];
        layer.bias.data<int32_t>()[n] =
            static_cast<int32_t>(std::llrint(biases[n] * both) - int64_t{input.shift} * sums[n]);
        layer.scales.data<float>()[n] = static_cast<float>(1 / both);
    }
    return layer;
}

}  // namespace opscope::engine
