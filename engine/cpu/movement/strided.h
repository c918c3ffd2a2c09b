// The loop behind broadcasting and data movement. It does the addressing, at either index width,
// and hands each innermost row to a function that does the arithmetic.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/core/options.h"
#include "engine/cpu/kernel.h"

namespace opscope::engine {

/// The output, and up to three inputs.
inline constexpr int kMaxOperands = 4;

struct Row {
    int64_t count = 0;
    std::array<std::byte*, kMaxOperands> start{};  ///< the output comes first
    std::array<int64_t, kMaxOperands> step{};      ///< in elements

    template <typename T>
    [[nodiscard]] T* at(int operand) const {
        return reinterpret_cast<T*>(start[operand]);
    }
};

using RowFunction = void (*)(const Row&);

/// How a loop addresses one tensor.
struct Access {
    DType dtype = DType::F32;
    Shape strides;
    int64_t offset = 0;
};

class StridedLoop {
public:
    /// The output is the first operand. The loop follows its memory order, and merges the axes
    /// that every operand crosses evenly.
    StridedLoop(const Shape& shape, const std::vector<Access>& operands, IndexWidth width);

    void run(RowFunction function, void* output, std::array<const void*, 3> inputs) const;

    /// An operand's step along a row.
    [[nodiscard]] int64_t row_step(int operand) const { return axes_.back().strides[operand]; }

    struct Axis {
        int64_t size = 1;
        std::array<int64_t, kMaxOperands> strides{};
    };

    /// As merged, from the outermost on.
    [[nodiscard]] const std::vector<Axis>& axes() const { return axes_; }

private:
    template <typename Index>
    void run_range(RowFunction function, const Row& origin, Index begin, Index end) const;

    std::vector<Axis> axes_;
    std::array<int64_t, kMaxOperands> element_bytes_{};
    std::array<int64_t, kMaxOperands> offsets_{};
    int64_t count_;
    IndexWidth width_;
};

/// Copies `shape` elements from one strided tensor to another.
class StridedCopy {
public:
    StridedCopy(const Shape& shape, const Access& to, const Access& from, IndexWidth width);

    void operator()(void* to, const void* from) const { copy_(to, from); }

private:
    std::function<void(void*, const void*)> copy_;
};

/// The name of an implementation that exists at both widths, as in "copy:i32".
std::string indexed_name(std::string_view name, IndexWidth width);

/// The tensor itself if it is plain, and otherwise a plain copy.
Tensor in_plain_layout(const Tensor& tensor);

/// A kernel that fills `output` from its first input, read through `strides`.
Kernel copy_kernel(const TensorType& output, Shape strides, int64_t offset, IndexWidth width);

}  // namespace opscope::engine
