#include "engine/cpu/movement/strided.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "engine/core/parallel.h"
#include "engine/cpu/movement/planes.h"

namespace opscope::engine {
namespace {

template <typename T, typename Index>
void copy_row(const Row& row) {
    T* to = row.at<T>(0);
    const T* from = row.at<T>(1);
    const auto count = static_cast<Index>(row.count);
    const auto to_step = static_cast<Index>(row.step[0]);
    const auto from_step = static_cast<Index>(row.step[1]);
    if (to_step == 1 && from_step == 1) {
        std::memcpy(to, from, count * sizeof(T));
    } else if (to_step == 1 && from_step == 0) {
        std::fill_n(to, count, *from);
    } else {
        for (Index i = 0; i < count; ++i) {
            to[i * to_step] = from[i * from_step];
        }
    }
}

RowFunction copy_function(DType dtype, IndexWidth width) {
    return visit_index(width, [&]<typename Index>(Index) {
        return visit_size(dtype, []<typename T>(T) { return &copy_row<T, Index>; });
    });
}

}  // namespace

StridedLoop::StridedLoop(const Shape& shape, const std::vector<Access>& operands, IndexWidth width)
    : count_(element_count(shape)), width_(width) {
    for (size_t i = 0; i < operands.size(); ++i) {
        element_bytes_[i] = static_cast<int64_t>(size_of(operands[i].dtype));
        offsets_[i] = operands[i].offset;
    }
    std::vector<size_t> order(shape.size());
    std::iota(order.begin(), order.end(), size_t{0});
    std::ranges::stable_sort(order, std::greater{},
                             [&](size_t axis) { return operands[0].strides[axis]; });
    for (const size_t position : order) {
        if (shape[position] == 1) {
            continue;
        }
        Axis axis{shape[position]};
        bool continues = !axes_.empty();
        for (size_t i = 0; i < operands.size(); ++i) {
            axis.strides[i] = operands[i].strides[position];
            continues = continues && axes_.back().strides[i] == axis.strides[i] * axis.size;
        }
        if (continues) {
            axes_.back() = {axes_.back().size * axis.size, axis.strides};
        } else {
            axes_.push_back(axis);
        }
    }
    if (axes_.empty()) {
        axes_.push_back({1, {1, 1, 1, 1}});
    }
}

// Divides once to find the first row, and steps from row to row by additions.
template <typename Index>
void StridedLoop::run_range(RowFunction function, const Row& origin, Index begin, Index end) const {
    const int inner = static_cast<int>(axes_.size()) - 1;
    std::array<Index, kMaxRank> position{};
    std::array<Index, kMaxOperands> offset{};
    const auto move = [&](int axis, Index distance) {
        position[axis] += distance;
        for (int i = 0; i < kMaxOperands; ++i) {
            offset[i] += distance * static_cast<Index>(axes_[axis].strides[i]);
        }
    };
    Index rest = begin;
    for (int axis = inner; axis >= 0; --axis) {
        const auto size = static_cast<Index>(axes_[axis].size);
        move(axis, rest % size);
        rest /= size;
    }
    Row row = origin;
    for (Index left = end - begin; left > 0;) {
        const Index count = std::min(left, static_cast<Index>(axes_[inner].size) - position[inner]);
        row.count = count;
        for (int i = 0; i < kMaxOperands; ++i) {
            row.start[i] = origin.start[i] + offset[i] * element_bytes_[i];
        }
        function(row);
        left -= count;
        int axis = inner;
        do {
            move(axis, -position[axis]);
            --axis;
        } while (axis >= 0 && position[axis] == axes_[axis].size - 1);
        if (axis >= 0) {
            move(axis, 1);
        }
    }
}

void StridedLoop::run(RowFunction function, void* output, std::array<const void*, 3> inputs) const {
    if (count_ == 0) {
        return;
    }
    Row origin{.step = axes_.back().strides};
    for (int i = 0; i < kMaxOperands; ++i) {
        // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): rows write only to operand 0
        void* base = i == 0 ? output : const_cast<void*>(inputs[i - 1]);
        origin.start[i] = static_cast<std::byte*>(base) + offsets_[i] * element_bytes_[i];
    }
    parallel_for(count_, 1, [&](Share share) {
        visit_index(width_, [&]<typename Index>(Index) {
            run_range(function, origin, static_cast<Index>(share.begin),
                      static_cast<Index>(share.end));
        });
    });
}

StridedCopy::StridedCopy(const Shape& shape, const Access& to, const Access& from,
                         IndexWidth width) {
    const StridedLoop loop(shape, {to, from}, width);
    copy_ = copy_by_planes(loop.axes(), to, from, width);
    if (copy_) {
        return;
    }
    copy_ = [loop, row = copy_function(to.dtype, width)](void* out, const void* in) {
        loop.run(row, out, {in});
    };
}

std::string indexed_name(std::string_view name, IndexWidth width) {
    return fmt::format("{}:i{}", name, width == IndexWidth::Bits32 ? 32 : 64);
}

Tensor in_plain_layout(const Tensor& tensor) {
    if (tensor.type().layout == Layout::Plain) {
        return tensor;
    }
    const TensorType plain{tensor.type().dtype, tensor.shape()};
    return evaluate(copy_kernel(plain, tensor.type().strides(), 0, IndexWidth::Bits64), {tensor},
                    plain);
}

Kernel copy_kernel(const TensorType& output, Shape strides, int64_t offset, IndexWidth width) {
    const StridedCopy copy(output.shape, {output.dtype, output.strides()},
                           {output.dtype, std::move(strides), offset}, width);
    return {.implementation = indexed_name("strided_copy", width),
            .run = [copy](const Buffers& io) { copy(io.out(), io.in(0)); },
            .keys = {"index"}};
}

}  // namespace opscope::engine
