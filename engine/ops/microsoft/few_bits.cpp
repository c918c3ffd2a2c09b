// The com.microsoft operators whose weights have a few bits each, and a scale for each block.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/decoding/block_product.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/decoding/decoding.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

// The first `count` fields of each row of bytes, from the lowest bits on.
Symbol codes_of(const Symbol& bytes, int64_t bits, int64_t count) {
    return make("Unpack", {bytes, bytes.list({bytes.size(-1) * (8 / bits)})}, {{"bits", bits}})
        .slice(-1, 0, count);
}

Types infer_packed(const Context& context) {
    Shape shape = context.in(0).shape;
    shape.back() = context.attributes().get<int64_t>("N");
    return {{DType::F32, shape}};
}

// The weights stay packed. Each thread has a few columns at a time widened, `stride` apart, by
// `widen(io, first column, columns, room for a byte each, floats)`.
template <typename Widen>
Kernel widening_product(const Context& context, const std::string& name, int64_t stride,
                        const Widen& widen) {
    const int64_t width = context.out().shape.back();
    const int64_t depth = context.in(0).shape.back();
    const int64_t rows = context.out().count() / width;
    const int64_t tile = rows == 1 ? 8 : 64;
    const size_t floats_bytes = aligned_size(tile * stride * sizeof(float));
    const size_t slot = floats_bytes + aligned_size(tile * stride);
    return {.implementation = name,
            .run =
                [=](const Buffers& io) {
                    parallel_for((width + tile - 1) / tile, tile * depth, [&](Share share) {
                        std::byte* own = io.scratch + share.slot * slot;
                        auto* weights = reinterpret_cast<float*>(own);
                        for (int64_t first = share.begin * tile; first < share.end * tile;
                             first += tile) {
                            const int64_t count = std::min(tile, width - first);
                            widen(io, first, count, reinterpret_cast<uint8_t*>(own + floats_bytes),
                                  weights);
                            openblas::multiply(rows, depth, count, {io.in<float>(0), depth},
                                               {weights, stride, true}, io.out<float>() + first,
                                               width);
                        }
                    });
                },
            .scratch_bytes = slot * thread_count()};
}

template <int Bits>
void widen_blocks(const Buffers& io, int64_t first, int64_t count, int64_t block, uint8_t* levels,
                  float* out) {
    constexpr int kPerByte = 8 / Bits;
    const uint8_t* bytes = io.in<uint8_t>(kWeights) + first * block / kPerByte;
    for (int64_t i = 0; i < count * block / kPerByte; ++i) {
        for (int field = 0; field < kPerByte; ++field) {
            levels[i * kPerByte + field] = bytes[i] >> (field * Bits) & ((1 << Bits) - 1);
        }
    }
    const auto* zeros = io.in<float>(kBlockZeros);
    for (int64_t i = 0; i < count; ++i) {
        simd::from_levels(levels + i * block, zeros == nullptr ? 1 << (Bits - 1) : zeros[first + i],
                          io.in<float>(kBlockScales)[first + i], out + i * block, block);
    }
}

Kernel library_blocks(const Context& context, const own::BlockProduct& problem) {
    const int64_t blocks = context.in(kWeights).shape[1];
    const auto widen =
        std::array{widen_blocks<2>, widen_blocks<4>, widen_blocks<8>}[problem.bits / 4];
    Kernel kernel = widening_product(
        context, fmt::format("openblas:int{}_weights", problem.bits), blocks * problem.block,
        [=](const Buffers& io, int64_t first, int64_t count, uint8_t* levels, float* out) {
            widen(io, first * blocks, count * blocks, problem.block, levels, out);
        });
    kernel.run = [problem, product = kernel.run](const Buffers& io) {
        product(io);
        problem.epilogue.apply(io, 0, problem.rows, problem.columns);
    };
    return kernel;
}

Kernel own_blocks(const Context& context, const own::BlockProduct& problem) {
    const BlockWeights weights{context.constant(kWeights), context.constant(kBlockScales),
                               context.constant(kBlockZeros)};
    const auto pack = [&] { return std::vector{own::pack_blocks(problem, weights)}; };
    const std::vector<Tensor> packed =
        context.derived() == nullptr
            ? pack()
            : context.derived()->get(context.node(), "panels",
                                     {weights.codes, weights.scales, weights.zeros}, pack);
    Kernel kernel = own::block_product(problem, packed[0]);
    kernel.packed_inputs = {kWeights, kBlockScales, kBlockZeros};
    return kernel;
}

Kernel prepare_packed(const Context& context) {
    const int64_t bits = context.attributes().get<int64_t>("bits");
    const int64_t columns = context.out().shape.back();
    const own::BlockProduct problem{
        .rows = context.out().count() / columns,
        .depth = context.in(kData).shape.back(),
        .columns = columns,
        .bits = bits,
        .block = context.in(kWeights).shape[2] * 8 / bits,
        .has_zeros = context.has(kBlockZeros),
        .rounds_data = context.attributes().integer("accuracy_level", 0) == 4,
        .epilogue = epilogue_of(context.node())};
    const bool is_stored = std::ranges::all_of(
        std::to_array<int>({kWeights, kBlockScales, kBlockZeros}),
        [&](int input) { return !context.has(input) || context.constant(input).exists(); });
    Kernel kernel = uses_own_kernels(context.options()) && problem.is_covered() && is_stored
                        ? own_blocks(context, problem)
                        : library_blocks(context, problem);
    kernel.keys = {"backend", "kernels", "quant"};
    return kernel;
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
    Symbol zeros;
    if (node.has(3) && node.in(3).dtype() == DType::U8) {
        zeros = codes_of(node.in(3).reshape({columns, -1}), bits, blocks);
    } else if (node.has(3)) {
        zeros = node.in(3);
    }
    const auto table = [&](const Symbol& values) {
        return values ? values.cast(DType::F32).reshape({columns, blocks}) : values;
    };
    return {make(kPackedDense,
                 {x,
                  node.in(1).reshape({columns, blocks, block * bits / 8}),
                  {},
                  {},
                  table(node.in(2)),
                  table(zeros)},
                 {{"bits", bits},
                  {"N", columns},
                  {"accuracy_level", given.integer("accuracy_level", 0)}}) +
            node.optional(5)};
}

// The weights are one run of 4-bit codes, the higher half of a byte first, whose blocks pay no heed
// to the columns. A scale for each block and a table of the codes' values follow.
Kernel prepare_coded(const Context& context) {
    const int64_t depth = context.in(0).shape.back();
    const int64_t block = context.attributes().get<int64_t>("block_size");
    return widening_product(
        context, "openblas:coded_weights", depth,
        [=](const Buffers& io, int64_t first, int64_t count, uint8_t* /*levels*/, float* out) {
            const auto* bytes = io.in<uint8_t>(1);
            const auto* values = io.in<float>(3);
            for (int64_t i = first * depth, last = (first + count) * depth; i < last;) {
                const float scale = io.in<float>(2)[i / block];
                for (const int64_t end = std::min(last, (i / block + 1) * block); i < end; ++i) {
                    *out++ = scale * values[bytes[i >> 1] >> (~i & 1) * 4 & 15];
                }
            }
        });
}

// The values of bitsandbytes' FP4 and NF4 codes.
constexpr std::array<std::array<float, 16>, 2> kCodeValues{{
    {0, 1 / 192.0F, 2 / 3.0F, 1, 1 / 3.0F, 0.5F, 1 / 6.0F, 0.25F, -0.0F, -1 / 192.0F, -2 / 3.0F, -1,
     -1 / 3.0F, -0.5F, -1 / 6.0F, -0.25F},
    {-1, -0.69619280F, -0.52507305F, -0.39491749F, -0.28444138F, -0.18477343F, -0.091050036F, 0,
     0.079580300F, 0.16093020F, 0.24611230F, 0.33791524F, 0.44070983F, 0.56261700F, 0.72295684F, 1},
}};

Symbols expand_coded(const Expansion& node) {
    const Attributes& given = node.attributes();
    const int64_t depth = given.get<int64_t>("K");
    const int64_t columns = given.get<int64_t>("N");
    const int64_t block = given.get<int64_t>("block_size");
    const int64_t kind = given.get<int64_t>("quant_type");
    require(given.flag("transB", true), "transB=0, of a backward pass, is not supported");
    require(kind == 0 || kind == 1, "quant_type={} is not valid", kind);
    require(block >= 1 && block < 1 << 24, "block_size={} is not valid", block);
    const int64_t count = element_count(Shape{columns, depth});
    const Symbol& x = node.in(0);
    const Symbol& bytes = node.in(1);
    const Symbol scales = node.in(2).reshape({-1});
    require(x.dtype() == DType::F32 && x.size(-1) == depth && count > 0 &&
                bytes.dtype() == DType::U8 && bytes.count() >= (count + 1) / 2 &&
                scales.dtype() == DType::F32 && scales.count() >= (count + block - 1) / block,
            "cannot multiply {} by these weights", x.type().text());
    return {make("CodedDense",
                 {x, bytes, scales, node.constant(Tensor::floats({16}, kCodeValues[kind]))},
                 node.some("N block_size"))};
}

// Only the rows that are picked are dequantized. An index that is out of range picks zeros.
Symbols expand_block_gather(const Expansion& node) {
    const Attributes& given = node.attributes();
    const Symbol& table = node.in(0);
    const Symbol& scales = node.in(2);
    const int picked = table.axis(given.integer("gather_axis", 0));
    const int blocked = table.axis(given.integer("quantize_axis", 1));
    const int64_t bits = table.dtype() == DType::U8 ? given.integer("bits", 4) : 8;
    require(bits == 2 || bits == 4 || bits == 8, "bits={} is not supported", bits);
    require(bits == 8 || (blocked == table.rank() - 1 && picked != blocked),
            "packed rows must have their blocks along the last axis");
    scales.expect_rank(table.rank());
    const int64_t length = table.size(blocked) * (8 / bits);
    const int64_t named = given.integer("block_size", 128);
    const int64_t block = named == 0 ? length : named;
    require(block > 0 && (length - 1) / block + 1 == scales.size(blocked),
            "its scales are {}, which does not fit blocks of {}", scales.type().text(), block);

    const Symbol rows = node.integer(table.size(picked));
    const Symbol asked = node.in(1).cast(DType::I64).reshape({-1});
    const Symbol indices = make("Mod", {asked, rows});
    const Symbol in_range =
        make("And", {make("Less", {asked, rows}), make("GreaterOrEqual", {asked, rows * -1})});
    const auto rows_of = [&](const Symbol& x, const Symbol& at, int64_t codes) {
        const Symbol part = x.size(picked) == 1 ? x : x.gather(picked, at);
        return (bits < 8 && x.dtype() == DType::U8 ? codes_of(part, bits, codes) : part)
            .cast(DType::F32);
    };
    const auto per_element = [&](const Symbol& x) {
        const Symbol size = node.integer(block);
        return picked == blocked ? rows_of(x, indices / size, 0)
                                 : rows_of(x, indices, scales.size(blocked))
                                       .gather(blocked, node.list(counting(0, length)) / size);
    };
    const Symbol levels = rows_of(table, indices, length);
    const double middle = table.dtype() == DType::U8 ? 1 << (bits - 1) : 0;
    const Symbol real =
        (node.has(3) ? levels - per_element(node.in(3)) : levels - middle) * per_element(scales);
    const Symbol kept = where(in_range.along(picked, table.rank()), real, real.scalar(0));
    Shape shape = kept.shape();
    const Shape& inner = node.in(1).shape();
    shape.insert(shape.erase(shape.begin() + picked), inner.begin(), inner.end());
    return {kept.reshape(shape).cast(scales.dtype())};
}

constexpr auto kMicrosoftFewBitOperators = std::to_array<Operator>({
    Operator{"CodedDense", 4, 4, "", infer_packed, prepare_coded, dense_cost}.hidden(),
    composite("com.microsoft.GatherBlockQuantized", 3, 4,
              "bits block_size gather_axis quantize_axis", expand_block_gather),
    composite("com.microsoft.MatMulBnb4", 3, 3, "K N block_size quant_type training_mode transB",
              expand_coded, Takes::WideTypes),
    composite("com.microsoft.MatMulNBits", 3, 6, "K N accuracy_level bits block_size",
              expand_few_bits, Takes::WideTypes),
    Operator{kPackedDense, 5, 6, "", infer_packed, prepare_packed, dense_cost}.hidden(),
});

}  // namespace

std::span<const Operator> microsoft_few_bit_operators() {
    return kMicrosoftFewBitOperators;
}

}  // namespace opscope::engine
