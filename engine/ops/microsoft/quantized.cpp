// The com.microsoft operators that ONNX Runtime's quantizers write.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

// Levels, their scale and their zero follow each other among the inputs.
Symbol real(const Expansion& node, size_t first) {
    return make("DequantizeLinear", {node.in(first), node.in(first + 1), node.optional(first + 2)});
}

Symbols leveled(const Expansion& node, const Symbol& result, size_t scale, size_t typed_like = 0) {
    const Symbol zero = node.has(scale + 1) ? node.in(scale + 1) : node.in(typed_like).scalar(0);
    return {make("QuantizeLinear", {result, node.in(scale), zero})};
}

// "com.microsoft.QLinearAdd" does Add.
std::string plain_name(const Expansion& node) {
    return node.op().substr(std::string_view("com.microsoft.QLinear").size());
}

Symbols expand_binary(const Expansion& node) {
    return leveled(node, make(plain_name(node), {real(node, 0), real(node, 3)}), 6);
}

Symbols expand_unary(const Expansion& node) {
    AttributeMap attributes = node.attributes().values;
    attributes.erase("channels_last");
    const bool turned = node.attributes().flag("channels_last");
    const Symbol x = real(node, 0);
    const Symbol y = (turned ? x.move_axis(-1, 1) : x).map(plain_name(node), attributes);
    return leveled(node, turned ? y.move_axis(1, -1) : y, 3);
}

Symbols expand_softmax(const Expansion& node) {
    const Symbol x = real(node, 0);
    const int axis = node.axis(-1);
    return leveled(node,
                   node.attributes().integer("opset", 13) < 13
                       ? x.map("Flatten", {{"axis", axis}}).map("Softmax").reshape(x.shape())
                       : x.map("Softmax", {{"axis", axis}}),
                   3);
}

Symbols expand_concat(const Expansion& node) {
    Symbols parts;
    for (size_t first = 2; first < node.inputs().size(); first += 3) {
        const auto same = [&](size_t a, size_t b) {
            return node.in(a).is_constant() && node.in(b).is_constant() &&
                   node.in(a).number() == node.in(b).number();
        };
        parts.push_back(same(0, first + 1) && same(1, first + 2)
                            ? node.in(first)
                            : leveled(node, real(node, first), 0)[0]);
    }
    return {concat(parts, node.attributes().get<int64_t>("axis"))};
}

Symbols expand_where(const Expansion& node) {
    return leveled(node, where(node.in(0), real(node, 1), real(node, 4)), 7, 1);
}

Symbols expand_gemm(const Expansion& node) {
    const auto operand = [&](size_t first, std::string_view flag, double factor) {
        const Symbol& levels = node.in(first);
        return Quantized{node.attributes().flag(flag) ? levels.transpose({1, 0}) : levels,
                         node.in(first + 1) * factor, node.optional(first + 2)};
    };
    const Quantized a = operand(0, "transA", node.attributes().get("alpha", 1.0F));
    const Quantized b = operand(3, "transB", 1);
    const bool per_row = node.has(6) && node.in(6).rank() == 2 && node.in(6).size(0) > 1;
    const Symbol product =
        per_row ? integer_matmul(a, b, {}) + node.in(6).cast(DType::F32) * (a.scale * b.scale)
                : integer_matmul(a, b, node.optional(6));
    return node.has(7) ? leveled(node, product, 7) : Symbols{product};
}

Symbols expand_dynamic_matmul(const Expansion& node) {
    return {dynamic_matmul(node.in(0), {node.in(1), node.in(2), node.optional(3)}) +
            node.optional(4)};
}

Symbols expand_to_float(const Expansion& node) {
    return {integer_matmul({node.in(0), node.in(2), node.optional(4)},
                           {node.in(1), node.in(3), node.optional(5)}, {}) +
            node.optional(6)};
}

// Weights (columns, blocks, bytes) stay packed, and each thread widens a few columns at a time.
Types infer_packed(const Context& context) {
    Shape shape = context.in(0).shape;
    shape.back() = context.in(1).shape[0];
    return {{DType::F32, shape}};
}

template <int Bits>
void widen_blocks(const Buffers& io, int64_t first, int64_t count, int64_t block, uint8_t* levels,
                  float* out) {
    constexpr int kPerByte = 8 / Bits;
    const uint8_t* bytes = io.in<uint8_t>(1) + first * block / kPerByte;
    for (int64_t i = 0; i < count * block / kPerByte; ++i) {
        for (int field = 0; field < kPerByte; ++field) {
            levels[i * kPerByte + field] = bytes[i] >> (field * Bits) & ((1 << Bits) - 1);
        }
    }
    for (int64_t i = 0; i < count; ++i) {
        simd::from_levels(levels + i * block, io.in<float>(3)[first + i],
                          io.in<float>(2)[first + i], out + i * block, block);
    }
}

Kernel prepare_packed(const Context& context) {
    const int64_t bits = context.attributes().get<int64_t>("bits");
    const Shape& packed = context.in(1).shape;
    const int64_t width = packed[0];
    const int64_t blocks = packed[1];
    const int64_t block = packed[2] * 8 / bits;
    const int64_t depth = context.in(0).shape.back();
    const int64_t rows = context.out().count() / width;
    const int64_t tile = rows == 1 ? 8 : 64;
    const size_t floats_bytes = aligned_size(tile * blocks * block * sizeof(float));
    const size_t slot = floats_bytes + aligned_size(tile * blocks * block);
    const auto widen = std::array{widen_blocks<2>, widen_blocks<4>, widen_blocks<8>}[bits / 4];
    return {.implementation = fmt::format("openblas:int{}_weights", bits),
            .run =
                [=](const Buffers& io) {
                    parallel_for((width + tile - 1) / tile, tile * depth, [&](Share share) {
                        std::byte* own = io.scratch + share.slot * slot;
                        auto* weights = reinterpret_cast<float*>(own);
                        for (int64_t first = share.begin * tile; first < share.end * tile;
                             first += tile) {
                            const int64_t count = std::min(tile, width - first);
                            widen(io, first * blocks, count * blocks, block,
                                  reinterpret_cast<uint8_t*>(own + floats_bytes), weights);
                            openblas::multiply(rows, depth, count, {io.in<float>(0), depth},
                                               {weights, blocks * block, true},
                                               io.out<float>() + first, width);
                        }
                    });
                },
            .scratch_bytes = slot * thread_count()};
}

Symbols expand_few_bits(const Expansion& node) {
    const Attributes& given = node.attributes();
    const Symbol& x = node.in(0);
    const int64_t bits = given.integer("bits", 4);
    const int64_t block = given.get<int64_t>("block_size");
    const int64_t columns = given.get<int64_t>("N");
    require(bits == 2 || bits == 4 || bits == 8, "bits={} is not supported", bits);
    require(block >= 8 && block % 8 == 0 && block < 1 << 24, "block_size={} is not valid", block);
    require(!node.has(4), "a group index is not supported");
    require(x.dtype() == DType::F32 && x.size(-1) > 0 && x.size(-1) == given.get<int64_t>("K") &&
                columns > 0 && node.in(1).dtype() == DType::U8,
            "cannot multiply {} by these weights", x.type().text());
    const int64_t blocks = (x.size(-1) + block - 1) / block;
    Symbol zeros = x.scalar(1 << (bits - 1)).expand({columns, blocks});
    if (node.has(3) && node.in(3).dtype() == DType::U8) {
        const Symbol bytes = node.in(3).reshape({columns, -1, 1});
        const Symbol shifts =
            node.list(counting(0, 8 / bits)).cast(DType::U8) * static_cast<double>(bits);
        zeros = make("BitwiseAnd", {make("BitShift", {bytes, shifts}, {{"direction", "RIGHT"}}),
                                    bytes.scalar((1 << bits) - 1)})
                    .reshape({columns, -1})
                    .slice(1, 0, blocks);
    } else if (node.has(3)) {
        zeros = node.in(3);
    }
    const auto table = [&](const Symbol& values) {
        return values.cast(DType::F32).reshape({columns, blocks});
    };
    return {make("PackedDense",
                 {x, node.in(1).reshape({columns, blocks, block * bits / 8}), table(node.in(2)),
                  table(zeros)},
                 {{"bits", bits}}) +
            node.optional(5)};
}

constexpr auto kMicrosoftQuantizedOperators = std::to_array<Operator>({
    composite("com.microsoft.DynamicQuantizeMatMul", 3, 5, "", expand_dynamic_matmul),
    composite("com.microsoft.MatMulIntegerToFloat", 4, 7, "", expand_to_float, Takes::WideTypes),
    composite("com.microsoft.MatMulNBits", 3, 6, "K N accuracy_level bits block_size",
              expand_few_bits, Takes::WideTypes),
    composite("com.microsoft.QGemm", 6, 9, "alpha transA transB", expand_gemm),
    composite("com.microsoft.QLinearAdd", 7, 8, "", expand_binary),
    composite("com.microsoft.QLinearAveragePool", 4, 5,
              "auto_pad ceil_mode channels_last count_include_pad kernel_shape pads strides",
              expand_unary),
    composite("com.microsoft.QLinearConcat", 5, kAnyNumber, "axis", expand_concat),
    composite("com.microsoft.QLinearGlobalAveragePool", 5, 5, "channels_last", expand_unary),
    composite("com.microsoft.QLinearLeakyRelu", 4, 5, "alpha", expand_unary),
    composite("com.microsoft.QLinearMul", 7, 8, "", expand_binary),
    composite("com.microsoft.QLinearReduceMean", 4, 5, "axes keepdims", expand_unary),
    composite("com.microsoft.QLinearSigmoid", 4, 5, "", expand_unary),
    composite("com.microsoft.QLinearSoftmax", 4, 5, "axis opset", expand_softmax),
    composite("com.microsoft.QLinearWhere", 9, 9, "", expand_where),
    Operator{"PackedDense", 4, 4, "", infer_packed, prepare_packed, dense_cost}.hidden(),
});

}  // namespace

std::span<const Operator> microsoft_quantized_operators() {
    return kMicrosoftQuantizedOperators;
}

}  // namespace opscope::engine
