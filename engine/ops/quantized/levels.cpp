// The conversion to int8 that the quantization pass adds, and the operators of levels.h.
#include "engine/ops/quantized/levels.h"

#include <array>

#include "engine/core/parallel.h"
#include "engine/cpu/simd/levels.h"
#include "engine/cpu/simd/reductions.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"

namespace opscope::engine {
namespace {

Types infer_quantize(const Context& context) {
    return {{dtype_from_onnx(context.attributes().get<int64_t>("to")), context.in(0).shape}};
}

Kernel prepare_quantize(const Context& context) {
    const simd::Leveling leveling{context.attributes().get<float>("scale"),
                                  static_cast<int32_t>(context.attributes().get<int64_t>("shift")),
                                  context.out().dtype == DType::I8};
    return {.implementation = leveling.is_signed ? "simd:quantize_s8" : "simd:quantize_u8",
            .run =
                [=, count = context.out().count()](const Buffers& io) {
                    parallel_for(count, 1, [&](Share share) {
                        simd::to_levels(io.in<float>(0) + share.begin, leveling,
                                        io.out<uint8_t>() + share.begin, share.end - share.begin);
                    });
                },
            .keys = {"quant"}};
}

Types infer_look_up(const Context& context) {
    return {{context.in(1).dtype, context.in(0).shape}};
}

Kernel prepare_look_up(const Context& context) {
    return {.implementation = "simd:look_up",
            .run = [count = context.out().count()](const Buffers& io) {
                parallel_for(count, 1, [&](Share share) {
                    simd::look_up(io.in<uint8_t>(0) + share.begin, io.in<uint8_t>(1),
                                  io.out<uint8_t>() + share.begin, share.end - share.begin);
                });
            }};
}

// Without its address.
simd::LevelRow level_row(const Context& context, int position, DType type) {
    return {.scale = context.attributes().get<std::vector<float>>("scales")[position],
            .zero = static_cast<int32_t>(context.attributes().get<Shape>("zeros")[position]),
            .is_signed = type == DType::I8};
}

simd::Combination combination_of(const Context& context) {
    const simd::LevelRow result = level_row(context, 2, context.out().dtype);
    return {level_row(context, 0, context.in(0).dtype),
            level_row(context, 1, context.in(1).dtype),
            context.attributes().flag("multiplies"),
            {result.scale, result.zero, result.is_signed, true}};
}

Kernel prepare_combination(const Context& context) {
    return {
        .implementation = "simd:combine_levels",
        .run = [whole = combination_of(context), count = context.out().count()](const Buffers& io) {
            parallel_for(count, 1, [&](Share share) {
                simd::Combination own = whole;
                own.a.levels = io.in<uint8_t>(0) + share.begin;
                own.b.levels = io.in<uint8_t>(1) + share.begin;
                own.out = io.out<uint8_t>() + share.begin;
                own.columns = share.end - share.begin;
                simd::combine_levels(own);
            });
        }};
}

Kernel prepare_gate(const Context& context) {
    const TensorType& image = context.out();
    simd::Combination whole = combination_of(context);
    whole.columns = image.shape[1];
    return {.implementation = "simd:combine_levels",
            .run = [whole, batch = image.shape[0],
                    pixels = image.count(2, image.rank())](const Buffers& io) {
                parallel_for(batch * pixels, whole.columns, [&](Share share) {
                    simd::Combination own = whole;
                    for (int64_t row = share.begin; row < share.end; row += own.rows) {
                        own.a.levels = io.in<uint8_t>(0) + row * own.columns;
                        own.b.levels = io.in<uint8_t>(1) + row / pixels * own.columns;
                        own.out = io.out<uint8_t>() + row * own.columns;
                        own.rows = std::min(share.end - row, pixels - row % pixels);
                        simd::combine_levels(own);
                    }
                });
            }};
}

Window level_window(const Context& context) {
    return read_window(context.attributes(), context.in(0),
                       context.attributes().get<Shape>("kernel_shape"));
}

Types infer_level_pool(const Context& context) {
    const TensorType& image = context.in(0);
    return {{image.dtype, image_shape(image.shape[0], image.shape[1], level_window(context))}};
}

Kernel prepare_level_pool(const Context& context) {
    const Window window = level_window(context);
    const int64_t channels = context.out().shape[1];
    const size_t slot = aligned_size(window.taps() * sizeof(uint8_t*));
    const auto run = [=, is_signed = context.out().dtype == DType::I8,
                      pixels = context.out().count() / channels](const Buffers& io) {
        parallel_for(pixels, window.taps() * channels / 4, [&](Share share) {
            const auto** rows = reinterpret_cast<const uint8_t**>(io.scratch + share.slot * slot);
            for (int64_t pixel = share.begin; pixel < share.end; ++pixel) {
                size_t count = 0;
                window.for_each_tap(pixel, [&](int64_t /*tap*/, int64_t input) {
                    rows[count++] = io.in<uint8_t>(0) + input * channels;
                });
                simd::max_of_levels({rows, count}, is_signed, io.out<uint8_t>() + pixel * channels,
                                    channels);
            }
        });
    };
    return {.implementation = "simd:max_pool", .run = run, .scratch_bytes = slot * thread_count()};
}

Cost level_pool_cost(const Context& context) {
    return {static_cast<double>(level_window(context).taps()) *
                static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

Types infer_level_mean(const Context& context) {
    return {{DType::F32, context.attributes().get<Shape>("shape")}};
}

Kernel prepare_level_mean(const Context& context) {
    const TensorType& image = context.in(0);
    return {.implementation = "simd:mean_of_levels",
            .run = [first = level_row(context, 0, image.dtype), batch = image.shape[0],
                    channels = image.shape[1],
                    pixels = image.count(2, image.rank())](const Buffers& io) {
                parallel_for(batch, pixels * channels, [&](Share share) {
                    simd::LevelRow own = first;
                    for (int64_t item = share.begin; item < share.end; ++item) {
                        own.levels = io.in<uint8_t>(0) + item * pixels * channels;
                        simd::mean_of_levels(own, pixels, channels,
                                             io.out<float>() + item * channels, channels);
                    }
                });
            }};
}

Types infer_extremes(const Context& /*context*/) {
    return {{DType::F32, {}}, {DType::F32, {}}};
}

Kernel prepare_extremes(const Context& context) {
    return {.implementation = "simd:extremes",
            .run = [count = context.in(0).count()](const Buffers& io) {
                const auto [least, greatest] = simd::extremes(io.in<float>(0), count);
                *io.out<float>(0) = least;
                *io.out<float>(1) = greatest;
            }};
}

template <int Flops>
Cost cost_per_input(const Context& context) {
    return {Flops * static_cast<double>(context.in(0).count()), touched_bytes(context)};
}

constexpr auto kQuantizedOperators = std::to_array<Operator>({
    Operator{kCombineLevels, 2, 2, "", infer_quantize, prepare_combination, cost_per_element<1>}
        .with(LayoutRule::Alike, 0b11)
        .hidden(),
    Operator{kExtremes, 1, 1, "", infer_extremes, prepare_extremes, cost_per_input<2>,
             LayoutRule::ReadsAny}
        .hidden(),
    Operator{kGateLevels, 2, 2, "", infer_quantize, prepare_gate, cost_per_element<1>,
             LayoutRule::ChannelsLast}
        .hidden(),
    Operator{kLookUp, 2, 2, "", infer_look_up, prepare_look_up, cost_per_element<1>,
             LayoutRule::Follows}
        .hidden(),
    Operator{kMaxPoolLevels, 1, 1, "", infer_level_pool, prepare_level_pool, level_pool_cost,
             LayoutRule::ChannelsLast}
        .hidden(),
    Operator{kMeanOfLevels, 1, 1, "", infer_level_mean, prepare_level_mean, cost_per_input<1>}
        .with(LayoutRule::ChannelsLast, 0b1, /*result=*/false)
        .hidden(),
    Operator{kQuantize, 1, 1, "", infer_quantize, prepare_quantize, cost_per_element<2>,
             LayoutRule::Follows}
        .hidden(),
});

}  // namespace

std::span<const Operator> quantized_operators() {
    return kQuantizedOperators;
}

}  // namespace opscope::engine
