// DequantizePacked: weights in the block formats of GGUF files.
#include <algorithm>
#include <cmath>
#include <cstring>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/core/small_floats.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// The fields of one block. Each takes the offset of its first byte.
struct GgufBlock {
    const uint8_t* bytes;

    template <typename T>
    [[nodiscard]] T at(int offset) const {
        T value{};
        std::memcpy(&value, bytes + offset, sizeof value);
        return value;
    }
    [[nodiscard]] float half(int offset) const { return from_f16(at<uint16_t>(offset)); }

    // Field `i`, where a run of `run` bytes gives up all its lowest fields, then the next higher.
    [[nodiscard]] int field(int offset, int bits, int run, int i) const {
        const int planes = 8 / bits;
        return bytes[offset + i / (run * planes) * run + i % run] >> (i / run % planes * bits) &
               ((1 << bits) - 1);
    }
    [[nodiscard]] int nibble(int offset, int i) const { return field(offset, 4, 16, i); }
    [[nodiscard]] int five_bits(int offset, int i) const {
        return nibble(offset + 4, i) | field(offset, 1, 1, i) << 4;
    }

    // A level of Q4_K or Q5_K. Twelve bytes hold 6-bit scales and then minimums, for eight parts.
    [[nodiscard]] float scaled_part(int level, int i) const {
        const int part = i / 32;
        const auto six_bits = [&](int which) {
            const int low = bytes[4 + 4 * which + part % 4];
            return part < 4 ? low & 63 : field(12, 4, 4, 4 * which + part % 4) | (low >> 6) << 4;
        };
        return half(0) * six_bits(0) * level - half(2) * six_bits(1);
    }

    // A byte is a fraction whose digits in base 3 are the values.
    [[nodiscard]] int trit(int offset, int run, int i) const {
        constexpr std::array kPowers{1, 3, 9, 27, 81};
        return (bytes[offset + i % run] * kPowers[i / run] & 255) * 3 >> 8;
    }
};

float uneven_level(int code) {
    constexpr std::array kLevels{-127, -104, -83, -65, -49, -35, -22, -10,
                                 1,    13,   25,  38,  53,  69,  89,  113};
    return kLevels[code];
}

// Twice the f4e2m1 value, with no negative zero.
float doubled_f4(int code) {
    constexpr std::array kSizes{0, 1, 2, 3, 4, 6, 8, 12};
    return code < 8 ? kSizes[code] : -kSizes[code - 8];
}

struct GgufFormat {
    std::string_view name;
    int elements;
    int bytes;
    float (*element)(GgufBlock, int);
};

constexpr auto kGgufFormats = std::to_array<GgufFormat>({
    {"iq4_nl", 32, 18, [](GgufBlock b, int i) { return b.half(0) * uneven_level(b.nibble(2, i)); }},
    {"iq4_xs", 256, 136,
     [](GgufBlock b, int i) {
         const int scale = (b.field(4, 4, 1, i / 32) | b.field(2, 2, 1, i / 32) << 4) - 32;
         return b.half(0) * scale * uneven_level(b.nibble(8, i));
     }},
    {"mxfp4", 32, 17,
     [](GgufBlock b, int i) { return std::ldexp(doubled_f4(b.nibble(1, i)), b.bytes[0] - 128); }},
    {"nvfp4", 64, 36,
     [](GgufBlock b, int i) {
         const int code = b.bytes[i / 16];
         const int exponent = code >> 3 & 15;
         const int steps = code == 127 ? 0 : (code & 7) + (exponent > 0 ? 8 : 0);
         return std::ldexp(steps * doubled_f4(b.field(4, 4, 8, i)), std::max(exponent, 1) - 11);
     }},
    {"q1_0", 128, 18, [](GgufBlock b, int i) { return b.half(0) * (2 * b.field(2, 1, 1, i) - 1); }},
    {"q2_0", 64, 18, [](GgufBlock b, int i) { return b.half(0) * (b.field(2, 2, 1, i) - 1); }},
    {"q2_k", 256, 84,
     [](GgufBlock b, int i) {
         const int both = b.bytes[i / 16];
         return b.half(80) * (both & 15) * b.field(16, 2, 32, i) - b.half(82) * (both >> 4);
     }},
    {"q3_k", 256, 110,
     [](GgufBlock b, int i) {
         const int scale = (b.field(96, 4, 8, i / 16) | b.field(104, 2, 4, i / 16) << 4) - 32;
         return b.half(108) * scale * ((b.field(32, 2, 32, i) | b.field(0, 1, 32, i) << 2) - 4);
     }},
    {"q4_0", 32, 18, [](GgufBlock b, int i) { return b.half(0) * (b.nibble(2, i) - 8); }},
    {"q4_1", 32, 20, [](GgufBlock b, int i) { return b.half(0) * b.nibble(4, i) + b.half(2); }},
    {"q4_k", 256, 144, [](GgufBlock b, int i) { return b.scaled_part(b.field(16, 4, 32, i), i); }},
    {"q5_0", 32, 22, [](GgufBlock b, int i) { return b.half(0) * (b.five_bits(2, i) - 16); }},
    {"q5_1", 32, 24, [](GgufBlock b, int i) { return b.half(0) * b.five_bits(4, i) + b.half(2); }},
    {"q5_k", 256, 176,
     [](GgufBlock b, int i) {
         return b.scaled_part(b.field(48, 4, 32, i) | b.field(16, 1, 32, i) << 4, i);
     }},
    {"q6_k", 256, 210,
     [](GgufBlock b, int i) {
         const int level = (b.field(0, 4, 64, i) | b.field(128, 2, 32, i) << 4) - 32;
         return b.half(208) * b.at<int8_t>(192 + i / 16) * level;
     }},
    {"q8_0", 32, 34, [](GgufBlock b, int i) { return b.half(0) * b.at<int8_t>(2 + i); }},
    {"q8_1", 32, 36, [](GgufBlock b, int i) { return b.half(0) * b.at<int8_t>(4 + i); }},
    {"q8_k", 256, 292, [](GgufBlock b, int i) { return b.at<float>(0) * b.at<int8_t>(4 + i); }},
    {"tq1_0", 256, 54,
     [](GgufBlock b, int i) {
         if (i < 160) {
             return b.half(52) * (b.trit(0, 32, i) - 1);
         }
         return b.half(52) * ((i < 240 ? b.trit(32, 16, i - 160) : b.trit(48, 4, i - 240)) - 1);
     }},
    {"tq2_0", 256, 66, [](GgufBlock b, int i) { return b.half(64) * (b.field(0, 2, 32, i) - 1); }},
});

const GgufFormat& gguf_format(const Context& context) {
    const auto& wanted = context.attributes().get<std::string>("format");
    std::vector<std::string> names;
    for (const GgufFormat& format : kGgufFormats) {
        if (names.emplace_back(fmt::format("gguf:{}", format.name)) == wanted) {
            return format;
        }
    }
    reject("format='{}' is not supported; it may be {}", wanted, join(names, ", "));
}

Types infer_gguf(const Context& context) {
    const GgufFormat& format = gguf_format(context);
    context.expect_dtype(DType::U8);
    const TensorType type{DType::F32, context.attributes().get<Shape>("shape")};
    const int64_t bytes = context.in(0).count();
    require(type.rank() > 0 && type.shape.back() % format.elements == 0 &&
                bytes % format.bytes == 0 && bytes / format.bytes == type.count() / format.elements,
            "{} bytes do not make {} in blocks of {} elements and {} bytes", bytes,
            shape_text(type.shape), format.elements, format.bytes);
    return {type};
}

Kernel prepare_gguf(const Context& context) {
    const GgufFormat format = gguf_format(context);
    return {.implementation = "loop:dequantize",
            .run = [format, blocks = context.in(0).count() / format.bytes](const Buffers& io) {
                parallel_for(blocks, 4 * format.elements, [&](Share share) {
                    for (int64_t block = share.begin; block < share.end; ++block) {
                        for (int i = 0; i < format.elements; ++i) {
                            io.out<float>()[block * format.elements + i] =
                                format.element({io.in<uint8_t>(0) + block * format.bytes}, i);
                        }
                    }
                });
            }};
}

Symbols expand_gguf(const Expansion& node) {
    const DType to = node.dtype("output_dtype", DType::F32);
    if (to == DType::F32) {
        return {};
    }
    return {node.again(node.inputs(), node.some("format shape"))[0].cast(to)};
}

constexpr auto kGgufOperators = std::to_array<Operator>({
    Operator{"DequantizePacked", 1, 1, "format output_dtype shape", infer_gguf, prepare_gguf,
             cost_per_element<2>}
        .with(expand_gguf),
});

}  // namespace

std::span<const Operator> gguf_operators() {
    return kGgufOperators;
}

}  // namespace opscope::engine
