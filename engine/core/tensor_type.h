// A tensor's element type, shape and memory layout.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "engine/core/dtype.h"

namespace opscope::engine {

inline constexpr int kMaxRank = 16;

using Shape = std::vector<int64_t>;

/// Shapes are always logical (N, C, spatial...); the layout says how the elements lie in memory.
enum class Layout : uint8_t { Plain, ChannelsLast };

/// The product of the sizes. Throws on a negative size, an overflow, or a rank over the limit.
int64_t element_count(std::span<const int64_t> shape);

/// The shape that both broadcast to, by NumPy's rules.
Shape broadcast_shapes(const Shape& a, const Shape& b);

/// Resolves a negative axis, and checks the range.
int normalize_axis(int64_t axis, int64_t rank);

struct TensorType {
    DType dtype = DType::F32;
    Shape shape;
    Layout layout = Layout::Plain;

    bool operator==(const TensorType&) const = default;

    [[nodiscard]] int rank() const { return static_cast<int>(shape.size()); }
    [[nodiscard]] int64_t count() const { return element_count(shape); }
    /// The product of the sizes of axes `first` up to, but without, `last`.
    [[nodiscard]] int64_t count(int first, int last) const;
    [[nodiscard]] size_t bytes() const { return static_cast<size_t>(count()) * size_of(dtype); }
    /// The axes from the outermost in memory to the innermost.
    [[nodiscard]] std::vector<int> memory_order() const;
    /// In elements, for each logical axis.
    [[nodiscard]] Shape strides() const;
    /// The strides that read this tensor as if it were broadcast to `rank` axes.
    [[nodiscard]] Shape broadcast_strides(int rank) const;
    /// True also where the layouts coincide, as with one channel or one pixel.
    [[nodiscard]] bool lies_as(Layout wanted) const;
    /// "f32 1x3x224x224"
    [[nodiscard]] std::string text() const;
};

}  // namespace opscope::engine
