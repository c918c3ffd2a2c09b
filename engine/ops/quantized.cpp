// The int8 operators that the quantization pass makes.
#include <array>

#include "engine/core/parallel.h"
#include "engine/kernels/simd.h"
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

Types infer_quantized_dense(const Context& context) {
    Shape shape = context.in(kData).shape;
    shape.back() = context.in(kWeights).shape[1];
    return {{DType::F32, shape}};
}

// The back end leaves i32 sums in the output, and they become f32 in place. Adding the bias as an
// integer keeps the folded shift exact, and gives every back end the same result.
Kernel prepare_quantized_dense(const Context& context) {
    const int64_t columns = context.out().shape.back();
    const int64_t rows = context.out().count() / columns;
    Kernel kernel =
        backend_of(context.options().backend)
            .integer_product({rows, context.in(kData).dtype, context.constant(kWeights)});
    Epilogue epilogue = epilogue_of(context.node());
    epilogue.bias = false;
    kernel.run = [=, product = kernel.run](const Buffers& io) {
        product(io);
        parallel_for(rows, columns, [&](Share share) {
            for (int64_t row = share.begin; row < share.end; ++row) {
                simd::dequantize(io.out<int32_t>() + row * columns, io.in<int32_t>(kBias),
                                 io.in<float>(kScales), io.out<float>() + row * columns, columns);
                epilogue.apply(io, row, row + 1, columns);
            }
        });
    };
    kernel.keys.insert(kernel.keys.end(), {"quant", "weight-bits"});
    return kernel;
}

constexpr auto kRows = std::to_array<Operator>({
    {kQuantize, 1, 1, "", infer_quantize, prepare_quantize, cost_per_element<2>, LayoutRule::Plain,
     nullptr, /*internal=*/true},
    {kQuantizedDense, 5, 5, "", infer_quantized_dense, prepare_quantized_dense, dense_cost,
     LayoutRule::Plain, nullptr, /*internal=*/true},
});

}  // namespace

std::span<const Operator> quantized_operators() {
    return kRows;
}

}  // namespace opscope::engine
