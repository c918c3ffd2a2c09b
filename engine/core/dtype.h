// Element types, and the dispatch from a type's name to its C++ type.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "common/error.h"

namespace opscope::engine {

/// Numbered as in ONNX. In memory an element takes at least a byte, and a string is a `StringId`.
enum class DType : uint8_t {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    String = 8,
    Bool = 9,
    F16 = 10,
    F64 = 11,
    U32 = 12,
    U64 = 13,
    C64 = 14,
    C128 = 15,
    BF16 = 16,
    F8E4M3FN = 17,
    F8E4M3FNUZ = 18,
    F8E5M2 = 19,
    F8E5M2FNUZ = 20,
    U4 = 21,
    I4 = 22,
    F4E2M1 = 23,
    F8E8M0 = 24,
    U2 = 25,
    I2 = 26,
    F6E2M3 = 27,
    F6E3M2 = 28,
};

/// Throws for a code that names no type.
DType dtype_from_onnx(int64_t code);
/// The type as the value of an attribute such as Cast's `to`.
inline int64_t code_of(DType dtype) {
    return static_cast<int64_t>(dtype);
}
std::string_view name_of(DType dtype);
/// In memory.
size_t size_of(DType dtype);
/// In a file, where types under a byte are packed.
int bits_of(DType dtype);

bool is_float(DType dtype);
/// A floating-point type under 32 bits. Kernels compute in f32 for it.
inline bool is_narrow_float(DType dtype) {
    return is_float(dtype) && size_of(dtype) < 4;
}
/// Booleans do not count.
bool is_integer(DType dtype);
bool is_signed(DType dtype);
inline bool is_int8(DType dtype) {
    return dtype == DType::I8 || dtype == DType::U8;
}

/// Calls `visitor` with a zero of the C++ type, and throws where there is none. Booleans are bytes
/// that hold 0 or 1.
template <typename Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (dtype) {
        case DType::F32: return visitor(float{});
        case DType::F64: return visitor(double{});
        case DType::I2:
        case DType::I4:
        case DType::I8: return visitor(int8_t{});
        case DType::I16: return visitor(int16_t{});
        case DType::I32: return visitor(int32_t{});
        case DType::I64: return visitor(int64_t{});
        case DType::U16: return visitor(uint16_t{});
        case DType::U32: return visitor(uint32_t{});
        case DType::U64: return visitor(uint64_t{});
        case DType::U2:
        case DType::U4:
        case DType::U8:
        case DType::Bool: return visitor(uint8_t{});
        default: reject("does not take {} elements", name_of(dtype));
    }
    // NOLINTEND(bugprone-branch-clone)
}

/// The type among f32, f64, i64 and u64 that holds every value of a numeric type.
DType widened(DType dtype);

/// For kernels that exist only for the types that `widened` gives.
template <typename Visitor>
decltype(auto) visit_wide(DType dtype, Visitor&& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (dtype) {
        case DType::F32: return visitor(float{});
        case DType::F64: return visitor(double{});
        case DType::I64: return visitor(int64_t{});
        case DType::U64: return visitor(uint64_t{});
        default: reject("does not take {} elements", name_of(dtype));
    }
    // NOLINTEND(bugprone-branch-clone)
}

/// Calls `visitor` with a zero of the type's size: all that moving data needs.
template <typename Visitor>
decltype(auto) visit_size(DType dtype, Visitor&& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (size_of(dtype)) {
        case 1: return visitor(uint8_t{});
        case 2: return visitor(uint16_t{});
        case 4: return visitor(uint32_t{});
        case 8: return visitor(uint64_t{});
        default: return visitor(std::array<uint64_t, 2>{});
    }
    // NOLINTEND(bugprone-branch-clone)
}

}  // namespace opscope::engine
