// The conversion to int8 that the quantization pass adds.
#include <array>

#include "engine/core/parallel.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

Types infer_quantize(const Context& context) {
    return {{dtype_from_onnx(context.attributes().get<int64_t>("to")), context.in(0).shape}};
}

Kernel prepare_quantize(const Context& context) {
    const float scale = context.attributes().get<float>("scale");
    const auto shift = static_cast<int32_t>(context.attributes().get<int64_t>("shift"));
    const bool shifted = context.out().dtype == DType::U8;
    return {.implementation = shifted ? "simd:quantize_u8" : "simd:quantize_s8",
            .run =
                [=, count = context.out().count()](const Buffers& io) {
                    parallel_for(count, 1, [&](Share share) {
                        const float* in = io.in<float>(0) + share.begin;
                        const size_t length = share.end - share.begin;
                        if (shifted) {
                            simd::quantize(in, scale, shift, io.out<uint8_t>() + share.begin,
                                           length);
                        } else {
                            simd::quantize(in, scale, 0, io.out<int8_t>() + share.begin, length);
                        }
                    });
                },
            .keys = {"quant"}};
}

constexpr auto kQuantizedOperators = std::to_array<Operator>({
    Operator{kQuantize, 1, 1, "", infer_quantize, prepare_quantize, cost_per_element<2>,
             LayoutRule::Follows}
        .hidden(),
});

}  // namespace

std::span<const Operator> quantized_operators() {
    return kQuantizedOperators;
}

}  // namespace opscope::engine
