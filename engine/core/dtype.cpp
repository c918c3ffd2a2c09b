#include "engine/core/dtype.h"

namespace opscope::engine {
namespace {

enum class Family : uint8_t { Float, Signed, Unsigned, Other };

struct TypeFacts {
    std::string_view name;
    int bits = 0;
    Family family = Family::Other;
};

using enum Family;

constexpr auto kTypes = std::to_array<TypeFacts>({
    {"undefined"},
    {"f32", 32, Float},
    {"u8", 8, Unsigned},
    {"i8", 8, Signed},
    {"u16", 16, Unsigned},
    {"i16", 16, Signed},
    {"i32", 32, Signed},
    {"i64", 64, Signed},
    {"string", 64},
    {"bool", 8},
    {"f16", 16, Float},
    {"f64", 64, Float},
    {"u32", 32, Unsigned},
    {"u64", 64, Unsigned},
    {"c64", 64},
    {"c128", 128},
    {"bf16", 16, Float},
    {"f8e4m3fn", 8, Float},
    {"f8e4m3fnuz", 8, Float},
    {"f8e5m2", 8, Float},
    {"f8e5m2fnuz", 8, Float},
    {"u4", 4, Unsigned},
    {"i4", 4, Signed},
    {"f4e2m1", 4, Float},
    {"f8e8m0", 8, Float},
    {"u2", 2, Unsigned},
    {"i2", 2, Signed},
    {"f6e2m3", 6, Float},
    {"f6e3m2", 6, Float},
});

const TypeFacts& facts_of(DType dtype) {
    return kTypes[static_cast<size_t>(dtype)];
}

}  // namespace

DType dtype_from_onnx(int64_t code) {
    require(code > 0 && code < std::ssize(kTypes), "element type {} is not supported", code);
    return static_cast<DType>(code);
}

std::string_view name_of(DType dtype) {
    return facts_of(dtype).name;
}

size_t size_of(DType dtype) {
    return (bits_of(dtype) + 7) / 8;
}

int bits_of(DType dtype) {
    return facts_of(dtype).bits;
}

bool is_float(DType dtype) {
    return facts_of(dtype).family == Float;
}

bool is_integer(DType dtype) {
    return facts_of(dtype).family == Signed || facts_of(dtype).family == Unsigned;
}

bool is_signed(DType dtype) {
    return facts_of(dtype).family == Signed || is_float(dtype);
}

DType widened(DType dtype) {
    if (dtype == DType::F64 || dtype == DType::U64) {
        return dtype;
    }
    require(facts_of(dtype).family != Other || dtype == DType::Bool, "does not take {} elements",
            name_of(dtype));
    return is_float(dtype) ? DType::F32 : DType::I64;
}

}  // namespace opscope::engine
