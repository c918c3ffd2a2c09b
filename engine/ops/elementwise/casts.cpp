// Changes of element type.
#include "engine/core/conversion.h"
#include "engine/core/parallel.h"
#include "engine/cpu/simd/endings.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/elementwise/broadcasting.h"

namespace opscope::engine {
namespace {

Types infer_cast(const Context& context) {
    return {{dtype_from_onnx(context.attributes().get<int64_t>("to")), context.in(0).shape}};
}

// Empty for types that have no vectorised conversion.
Converter half_converter(DType from, DType to) {
    if (from == DType::F32 && to == DType::BF16) {
        return [](const void* in, void* out, int64_t count) {
            simd::to_bfloats(static_cast<const float*>(in), static_cast<uint16_t*>(out), count);
        };
    }
    if (from == DType::F32 && to == DType::F16) {
        return [](const void* in, void* out, int64_t count) {
            simd::to_halves(static_cast<const float*>(in), static_cast<uint16_t*>(out), count);
        };
    }
    if (from == DType::F16 && to == DType::F32) {
        return [](const void* in, void* out, int64_t count) {
            simd::from_halves(static_cast<const uint16_t*>(in), static_cast<float*>(out), count);
        };
    }
    return {};
}

Kernel prepare_cast(const Context& context) {
    const DType from = context.in(0).dtype;
    const DType to = context.out().dtype;
    if (from == to) {
        return {.implementation = "view"};
    }
    const int direction = context.attributes().choice("round_mode", "up down nearest");
    const Converter vectorised = half_converter(from, to);
    const Rounding rounding{context.attributes().flag("saturate", true),
                            static_cast<Rounding::Direction>(direction)};
    const Converter change = vectorised ? vectorised : converter(from, to, rounding);
    return {.implementation = vectorised ? "simd:cast" : "loop:cast",
            .run = [=, count = context.out().count()](const Buffers& io) {
                if (from == DType::String) {  // which may throw, and so stays on this thread
                    return change(io.in(0), io.out(), count);
                }
                parallel_for(count, 1, [&](Share share) {
                    change(io.in(0) + share.begin * size_of(from),
                           io.out() + share.begin * size_of(to), share.end - share.begin);
                });
            }};
}

Symbols expand_cast_like(const Expansion& node) {
    AttributeMap attributes = node.attributes().values;
    attributes["to"] = code_of(node.in(1).dtype());
    return {node.in(0).map("Cast", attributes)};
}

Types infer_bit_cast(const Context& context) {
    const DType from = context.in(0).dtype;
    const DType to = infer_cast(context)[0].dtype;
    require(bits_of(from) == bits_of(to) && from != DType::String && to != DType::String,
            "cannot read the bits of {} as {}", name_of(from), name_of(to));
    return infer_cast(context);
}

// In memory, a signed type under a byte has its sign extended.
Symbols expand_bit_cast(const Expansion& node) {
    const Symbol& x = node.in(0);
    const DType to = node.dtype("to", x.dtype());
    const DType plain = bits_of(to) == 4 ? DType::U4 : DType::U2;
    if (bits_of(to) != bits_of(x.dtype())) {
        return {};
    }
    if (x.dtype() == DType::I4 || x.dtype() == DType::I2) {
        return node.again({x.cast(plain)}, node.attributes().values);
    }
    if (to == DType::I4 || to == DType::I2 || to == DType::Bool) {
        return {
            x.map("BitCast", {{"to", code_of(to == DType::Bool ? DType::U8 : plain)}}).cast(to)};
    }
    return {};
}

constexpr auto kCastOperators = std::to_array<Operator>({
    elementwise_row(
        "BitCast", 1, infer_bit_cast,
        [](const Context&) { return Kernel{.implementation = "view"}; }, "to")
        .with(expand_bit_cast)
        .with(Takes::AnyType),
    elementwise_row("Cast", 1, infer_cast, prepare_cast, "to saturate round_mode")
        .with(Takes::AnyType),
    composite("CastLike", 2, 2, "saturate round_mode", expand_cast_like),
});

}  // namespace

std::span<const Operator> cast_operators() {
    return kCastOperators;
}

}  // namespace opscope::engine
