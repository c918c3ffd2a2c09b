// Pack and Unpack: small codes as a stream of bits in bytes or words.
#include <algorithm>
#include <bit>

#include "engine/ops/computed.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// `group` codes are the digits of one number of `width` bits.
struct Packing {
    uint64_t radix = 2;
    int64_t group = 1;
    int width = 1;

    explicit Packing(const Attributes& given) {
        require(given.has("bits") ? !given.has("radix") && !given.has("group_size")
                                  : given.has("radix") && given.has("group_size"),
                "needs either bits, or radix and group_size");
        const int64_t bits = given.integer("bits", 1);
        require(bits >= 1 && bits <= 8, "bits={} is not from 1 to 8", bits);
        radix = given.integer("radix", 1 << bits);
        group = given.integer("group_size", 1);
        require(radix >= 2 && radix <= 256 && group >= 1, "its radix or group_size is not valid");
        uint64_t numbers = 1;
        for (int64_t i = 0; i < group; ++i) {
            require(numbers <= INT64_MAX / radix, "its groups have more than 63 bits");
            numbers *= radix;
        }
        width = std::bit_width(numbers - 1);
    }

    [[nodiscard]] int64_t words(int64_t codes, DType word) const {
        require(codes >= 0 && codes < int64_t{1} << 56, "a count of {} is out of range", codes);
        return ((codes + group - 1) / group * width + bits_of(word) - 1) / bits_of(word);
    }

    // Words are little-endian, so their bits are in the order of their bytes' bits.
    void pack(std::span<const uint8_t> codes, uint8_t* bytes) const {
        for (int64_t first = 0, bit = 0; first < std::ssize(codes); first += group) {
            uint64_t number = 0;
            for (int64_t i = std::min(first + group, std::ssize(codes)); i-- > first;) {
                number = number * radix + codes[i];
            }
            for (int i = 0; i < width; ++i, ++bit) {
                bytes[bit / 8] |= (number >> i & 1U) << bit % 8;
            }
        }
    }

    void unpack(const uint8_t* bytes, std::span<uint8_t> codes) const {
        for (int64_t first = 0, bit = 0; first < std::ssize(codes); first += group) {
            uint64_t number = 0;
            for (int i = 0; i < width; ++i, ++bit) {
                number |= (uint64_t{bytes[bit / 8]} >> bit % 8 & 1U) << i;
            }
            for (int64_t i = first; i < std::min(first + group, std::ssize(codes)); ++i) {
                codes[i] = number % radix;
                number /= radix;
            }
        }
    }
};

void expect_words(DType dtype) {
    require(dtype == DType::U8 || dtype == DType::U32, "its words are {}, and must be u8 or u32",
            name_of(dtype));
}

// The kernels work along the last axis.
Symbols expand_packing(const Expansion& node) {
    const int axis = node.axis(-1);
    if (axis == node.in(0).rank() - 1) {
        return {};
    }
    Symbols inputs = node.inputs();
    inputs[0] = inputs[0].move_axis(axis, -1);
    return {
        node.again(inputs, node.some("bits group_size output_type radix"))[0].move_axis(-1, axis)};
}

Types infer_pack(const Context& context) {
    context.expect_dtype(DType::U8);
    TensorType type{dtype_from_onnx(context.attributes().integer("output_type", 2)),
                    context.in(0).shape};
    expect_words(type.dtype);
    type.shape.back() = Packing(context.attributes()).words(type.shape.back(), type.dtype);
    return {type};
}

Computation packed_rows(const Context& context) {
    return [packing = Packing(context.attributes()),
            type = infer_pack(context)[0]](const std::vector<Tensor>& in) {
        const Tensor words(type);
        std::ranges::fill(words.span<uint8_t>(), 0);
        const int64_t codes = in[0].shape().back();
        for (int64_t row = 0; row * codes < in[0].type().count(); ++row) {
            packing.pack(in[0].span<uint8_t>().subspan(row * codes, codes),
                         words.data<uint8_t>() + row * type.shape.back() * size_of(type.dtype));
        }
        return std::vector{words};
    };
}

Types infer_unpack(const Context& context) {
    const TensorType& words = context.in(0);
    expect_words(words.dtype);
    require(context.in(1).count() == 1, "the count must be a single value");
    TensorType type{DType::U8, words.shape};
    type.shape.back() = context.known(1).to_integers()[0];
    require(
        Packing(context.attributes()).words(type.shape.back(), words.dtype) == words.shape.back(),
        "{} words do not hold {} codes", words.shape.back(), type.shape.back());
    return {type};
}

Computation unpacked_rows(const Context& context) {
    return [packing = Packing(context.attributes()),
            type = infer_unpack(context)[0]](const std::vector<Tensor>& in) {
        const Tensor codes(type);
        const int64_t count = type.shape.back();
        const size_t bytes = in[0].shape().back() * size_of(in[0].type().dtype);
        for (int64_t row = 0; row * count < type.count(); ++row) {
            packing.unpack(in[0].data<uint8_t>() + row * bytes,
                           codes.span<uint8_t>().subspan(row * count, count));
        }
        return std::vector{codes};
    };
}

constexpr auto kPackingOperators = std::to_array<Operator>({
    computed_row<packed_rows, infer_pack>("Pack", 1, 1, "axis bits group_size output_type radix")
        .with(expand_packing),
    computed_row<unpacked_rows, infer_unpack>("Unpack", 2, 2, "axis bits group_size radix")
        .with(expand_packing),
});

}  // namespace

std::span<const Operator> packing_operators() {
    return kPackingOperators;
}

}  // namespace opscope::engine
