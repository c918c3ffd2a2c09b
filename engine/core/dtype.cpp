#include "engine/core/dtype.h"

#include <array>

namespace opscope::engine {
namespace {

struct TypeFacts {
    std::string_view name;
    size_t size = 0;  // 0 for a type that the engine cannot hold
};

constexpr auto kTypes = std::to_array<TypeFacts>({
    {"undefined"},      {"f32", 4},   {"u8", 1},        {"i8", 1},          {"u16", 2},
    {"i16", 2},         {"i32", 4},   {"i64", 8},       {"string"},         {"bool", 1},
    {"float16"},        {"f64", 8},   {"u32", 4},       {"u64", 8},         {"complex64"},
    {"complex128"},     {"bfloat16"}, {"float8e4m3fn"}, {"float8e4m3fnuz"}, {"float8e5m2"},
    {"float8e5m2fnuz"}, {"uint4"},    {"int4"},         {"float4e2m1"},     {"float8e8m0"},
    {"uint2"},          {"int2"},
});

}  // namespace

DType dtype_from_onnx(int64_t code) {
    require(code >= 0 && code < std::ssize(kTypes), "element type {} is not supported", code);
    const TypeFacts& facts = kTypes[code];
    require(facts.size > 0, "element type {} is not supported; export the model in float32",
            facts.name);
    return static_cast<DType>(code);
}

std::string_view name_of(DType dtype) {
    return kTypes[static_cast<size_t>(dtype)].name;
}

size_t size_of(DType dtype) {
    return kTypes[static_cast<size_t>(dtype)].size;
}

}  // namespace opscope::engine
