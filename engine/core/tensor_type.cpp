#include "engine/core/tensor_type.h"

#include <algorithm>
#include <numeric>

#include "common/text.h"

namespace opscope::engine {

int64_t element_count(std::span<const int64_t> shape) {
    // Small enough that bytes, and sums of a few sizes, cannot overflow.
    constexpr int64_t kLimit = int64_t{1} << 56;
    require(shape.size() <= kMaxRank, "rank {} is over the limit of {}", shape.size(), kMaxRank);
    int64_t product = 1;
    bool empty = false;
    for (const int64_t size : shape) {
        if (size < 0) {
            reject("shape {} has a negative size", shape_text(shape));
        }
        empty = empty || size == 0;
        if (__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) ||
            product > kLimit) {
            reject("shape {} has too many elements", shape_text(shape));
        }
    }
    return empty ? 0 : product;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
    Shape result = a.size() >= b.size() ? a : b;
    const Shape& shorter = a.size() >= b.size() ? b : a;
    const size_t skipped = result.size() - shorter.size();
    for (size_t axis = 0; axis < shorter.size(); ++axis) {
        int64_t& size = result[skipped + axis];
        if (size == 1) {
            size = shorter[axis];
        } else if (shorter[axis] != 1 && shorter[axis] != size) {
            reject("shapes {} and {} do not broadcast", shape_text(a), shape_text(b));
        }
    }
    return result;
}

int normalize_axis(int64_t axis, int64_t rank) {
    require(axis >= -rank && axis < rank, "axis {} is out of range for rank {}", axis, rank);
    return static_cast<int>(axis < 0 ? axis + rank : axis);
}

int64_t TensorType::count(int first, int last) const {
    return element_count(std::span(shape).subspan(first, last - first));
}

std::vector<int> TensorType::memory_order() const {
    std::vector<int> order(shape.size());
    std::iota(order.begin(), order.end(), 0);
    if (layout == Layout::ChannelsLast && rank() > 2) {
        std::rotate(order.begin() + 1, order.begin() + 2, order.end());
    }
    return order;
}

Shape TensorType::strides() const {
    const std::vector<int> order = memory_order();
    Shape result(shape.size());
    int64_t stride = 1;
    for (int i = rank() - 1; i >= 0; --i) {
        result[order[i]] = stride;
        stride *= shape[order[i]];
    }
    return result;
}

Shape TensorType::broadcast_strides(int rank) const {
    Shape result = strides();
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        if (shape[axis] == 1) {
            result[axis] = 0;
        }
    }
    result.insert(result.begin(), rank - shape.size(), 0);
    return result;
}

bool TensorType::lies_as(Layout wanted) const {
    return layout == wanted || rank() <= 2 || shape[1] == 1 || count(2, rank()) == 1;
}

std::string TensorType::text() const {
    return fmt::format("{} {}", name_of(dtype), shape_text(shape));
}

}  // namespace opscope::engine
