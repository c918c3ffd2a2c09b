#include "engine/ops/quantized/row_scaled.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/cpu/choice.h"
#include "engine/cpu/products/dot_tiles.h"
#include "engine/cpu/simd/reductions.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

// NaN stays, and so reaches the result.
float row_extent(const float* row, int64_t count) {
    const auto [least, greatest] = simd::extremes(row, count);
    return std::isnan(least) ? least : std::max({-least, greatest, kLeastRowExtent});
}

Types infer_row_levels(const Context& context) {
    Shape rows = context.in(0).shape;
    rows.back() = 1;
    return {{DType::U8, context.in(0).shape}, {DType::F32, rows}};
}

Kernel prepare_row_levels(const Context& context) {
    const int64_t depth = context.in(0).shape.back();
    const size_t row_bytes = context.has(1) ? aligned_size(depth * sizeof(float)) : 0;
    const auto convert_row = [=](const Buffers& io, int64_t row, float* staging) {
        const float* values = io.in<float>(0) + row * depth;
        if (row_bytes > 0) {
            simd::arithmetic(simd::Arithmetic::Mul, values, 1, io.in<float>(1), 1, staging, depth);
            values = staging;
        }
        const float extent = row_extent(values, depth);
        simd::to_levels(values, {kRowLevels / extent, kRowZero}, io.out<uint8_t>() + row * depth,
                        depth);
        io.out<float>(1)[row] = extent / kRowLevels;
    };
    return {.implementation = "simd:quantize_rows",
            .run =
                [=, rows = context.out(1).count()](const Buffers& io) {
                    parallel_for(rows, 2 * depth, [&](Share share) {
                        auto* staging =
                            reinterpret_cast<float*>(io.scratch + share.slot * row_bytes);
                        for (int64_t row = share.begin; row < share.end; ++row) {
                            convert_row(io, row, staging);
                        }
                    });
                },
            .scratch_bytes = thread_count() * row_bytes,
            .keys = {"quant"}};
}

Types infer_row_scaled(const Context& context) {
    Shape shape = context.in(kData).shape;
    shape.back() = context.in(kWeights).shape[1];
    return {{DType::F32, shape}};
}

Kernel row_scaled_on_tiles(const Context& context, const Convolution& layer) {
    const own::DotTiles tiles(layer, DType::U8);
    const auto run = [tiles, activation = epilogue_of(context.node()).activation,
                      columns = layer.out_channels](const Buffers& io) {
        tiles.multiply(io.in(kData), 0, io.scratch,
                       {.offsets = io.in<int32_t>(kOffsets),
                        .scales = io.in<float>(kScales),
                        .row_scales = io.in<float>(kRowScales),
                        .bias = io.in<float>(kBias),
                        .residual = io.in<float>(kResidual),
                        .activation = activation,
                        .out = io.out(),
                        .width = columns});
    };
    return own::packed_kernel(tiles.name(), run, tiles.scratch_bytes());
}

// The sums go into the output's memory, and become its values there.
Kernel row_scaled_on_library(const Context& context, int64_t rows, int64_t columns) {
    Kernel kernel =
        exact_integer_product({rows, DType::U8, context.constant(kWeights), context.derived()},
                              context.options().backend);
    kernel.run = [=, multiply = kernel.run,
                  epilogue = epilogue_of(context.node())](const Buffers& io) {
        multiply(io);
        parallel_for(rows, columns, [&](Share share) {
            for (int64_t row = share.begin; row < share.end; ++row) {
                float* values = io.out<float>() + row * columns;
                simd::dequantize(io.out<int32_t>() + row * columns, io.in<int32_t>(kOffsets),
                                 io.in<float>(kScales), values, columns);
                simd::arithmetic(simd::Arithmetic::Mul, values, 1, io.in<float>(kRowScales) + row,
                                 0, values, columns);
                epilogue.apply(io, values, 0, row * columns, columns);
            }
        });
    };
    return kernel;
}

Kernel prepare_row_scaled(const Context& context) {
    const Shape& weights = context.in(kWeights).shape;
    const Convolution layer{.batch = context.out().count() / weights[1],
                            .in_channels = weights[0],
                            .out_channels = weights[1],
                            .weights = context.constant(kWeights),
                            .derived = context.derived()};
    const Options& options = context.options();
    const bool on_tiles = own::integer_method_for(layer, options, false) == own::Method::Dots;
    Kernel kernel = on_tiles ? row_scaled_on_tiles(context, layer)
                             : row_scaled_on_library(context, layer.batch, layer.out_channels);
    kernel.implementation.insert(0, "int8:rows:");
    kernel.keys.insert(kernel.keys.end(), {"kernels", "quant", "weight-bits"});
    return kernel;
}

constexpr auto kRowScaledOperators = std::to_array<Operator>({
    Operator{kQuantizeRows, 1, 2, "", infer_row_levels, prepare_row_levels, cost_per_element<3>}
        .hidden(),
    Operator{kRowScaledDense, 7, 7, "", infer_row_scaled, prepare_row_scaled, dense_cost}.hidden(),
});

}  // namespace

std::span<const Operator> row_scaled_operators() {
    return kRowScaledOperators;
}

}  // namespace opscope::engine
