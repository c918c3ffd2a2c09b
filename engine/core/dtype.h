// Element types, and the dispatch from a type's name to its C++ type.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <type_traits>

#include "common/error.h"

namespace opscope::engine {

/// Numbered as in ONNX.
enum class DType : uint8_t {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    U16 = 4,
    I16 = 5,
    I32 = 6,
    I64 = 7,
    Bool = 9,
    F64 = 11,
    U32 = 12,
    U64 = 13,
};

/// Throws for a type that the engine cannot hold, and names it.
DType dtype_from_onnx(int64_t code);
std::string_view name_of(DType dtype);
size_t size_of(DType dtype);

inline bool is_float(DType dtype) {
    return dtype == DType::F32 || dtype == DType::F64;
}

/// Calls `visitor` with a zero of the C++ type. Booleans are bytes that hold 0 or 1.
template <typename Visitor>
decltype(auto) visit_dtype(DType dtype, Visitor&& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (dtype) {
        case DType::F32: return visitor(float{});
        case DType::F64: return visitor(double{});
        case DType::I8: return visitor(int8_t{});
        case DType::I16: return visitor(int16_t{});
        case DType::I32: return visitor(int32_t{});
        case DType::I64: return visitor(int64_t{});
        case DType::U16: return visitor(uint16_t{});
        case DType::U32: return visitor(uint32_t{});
        case DType::U64: return visitor(uint64_t{});
        case DType::U8:
        case DType::Bool: break;
    }
    // NOLINTEND(bugprone-branch-clone)
    return visitor(uint8_t{});
}

/// Calls `visitor` with an unsigned zero of the type's size: all that moving data needs.
template <typename Visitor>
decltype(auto) visit_size(DType dtype, Visitor&& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (size_of(dtype)) {
        case 1: return visitor(uint8_t{});
        case 2: return visitor(uint16_t{});
        case 4: return visitor(uint32_t{});
        default: return visitor(uint64_t{});
    }
    // NOLINTEND(bugprone-branch-clone)
}

}  // namespace opscope::engine
