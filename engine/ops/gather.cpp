// Operators that pick elements by indices. The type of the indices and the width of the offset
// arithmetic are separate: indices are first checked and converted to that width.
#include <algorithm>
#include <array>

#include "engine/core/parallel.h"
#include "engine/kernels/strided.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// All three operators copy blocks from offsets that are sums of indices times strides.
struct Picking {
    Shape sizes;    // the axes that one tuple of indices addresses
    Shape strides;  // their strides in the data
    // The output as a grid of blocks, and for each of the grid's axes, its stride in the data and
    // among the tuples.
    Shape grid;
    Shape data_steps;
    Shape tuple_steps;
    int64_t block = 1;
};

template <typename Index, typename Stored>
void tuple_offsets(const Picking& picking, const Stored* indices, int64_t tuples, Index* offsets) {
    for (int64_t tuple = 0; tuple < tuples; ++tuple) {
        offsets[tuple] = 0;
        for (size_t axis = 0; axis < picking.sizes.size(); ++axis) {
            const int64_t index = *indices++;
            const int64_t size = picking.sizes[axis];
            require(index >= -size && index < size,
                    "index {} is out of range for an axis of size {}; check the input data", index,
                    size);
            offsets[tuple] += static_cast<Index>(index < 0 ? index + size : index) *
                              static_cast<Index>(picking.strides[axis]);
        }
    }
}

template <typename Index, typename T>
void copy_blocks(const Picking& picking, const Index* offsets, const T* data, T* out) {
    const auto block = static_cast<Index>(picking.block);
    parallel_for(element_count(picking.grid), block, [&](Share share) {
        for (auto cell = static_cast<Index>(share.begin); cell < share.end; ++cell) {
            Index rest = cell;
            Index from = 0;
            Index tuple = 0;
            for (size_t axis = picking.grid.size(); axis-- > 0;) {
                const auto size = static_cast<Index>(picking.grid[axis]);
                from += rest % size * static_cast<Index>(picking.data_steps[axis]);
                tuple += rest % size * static_cast<Index>(picking.tuple_steps[axis]);
                rest /= size;
            }
            std::copy_n(data + from + offsets[tuple], block, out + cell * block);
        }
    });
}

Kernel picking_kernel(const Context& context, const Picking& picking) {
    const int64_t tuples = context.in(1).count() / std::ssize(picking.sizes);
    const bool wide = context.in(1).dtype == DType::I64;
    Kernel kernel{.implementation = indexed_name("gather", context.index()),
                  .scratch_bytes = tuples * sizeof(int64_t),
                  .keys = {"index"}};
    visit_index(context.index(), [&]<typename Index>(Index) {
        visit_size(context.out().dtype, [&]<typename T>(T) {
            kernel.run = [=](const Buffers& io) {
                auto* offsets = reinterpret_cast<Index*>(io.scratch);
                if (wide) {
                    tuple_offsets(picking, io.in<int64_t>(1), tuples, offsets);
                } else {
                    tuple_offsets(picking, io.in<int32_t>(1), tuples, offsets);
                }
                copy_blocks(picking, offsets, io.in<T>(0), io.out<T>());
            };
        });
    });
    return kernel;
}

void expect_indices(const Context& context) {
    const DType dtype = context.in(1).dtype;
    require(dtype == DType::I64 || dtype == DType::I32, "indices must be i32 or i64, not {}",
            name_of(dtype));
}

Types infer_gather(const Context& context) {
    expect_indices(context);
    Shape shape = context.in(0).shape;
    const Shape& indices = context.in(1).shape;
    shape.insert(shape.erase(shape.begin() + context.axis(0)), indices.begin(), indices.end());
    return {{context.in(0).dtype, shape}};
}

Kernel prepare_gather(const Context& context) {
    const TensorType& data = context.in(0);
    const int axis = context.axis(0);
    const int64_t block = data.count(axis + 1, data.rank());
    return picking_kernel(context, {.sizes = {data.shape[axis]},
                                    .strides = {block},
                                    .grid = {data.count(0, axis), context.in(1).count()},
                                    .data_steps = {data.shape[axis] * block, 0},
                                    .tuple_steps = {0, 1},
                                    .block = block});
}

Types infer_elements(const Context& context) {
    expect_indices(context);
    const TensorType& data = context.in(0);
    const TensorType& indices = context.in(1);
    require(data.rank() == indices.rank(), "the data and the indices differ in rank");
    const int picked = context.axis(0);
    for (int axis = 0; axis < data.rank(); ++axis) {
        require(axis == picked || indices.shape[axis] <= data.shape[axis],
                "the indices are longer than the data along axis {}", axis);
    }
    return {{data.dtype, indices.shape}};
}

Kernel prepare_elements(const Context& context) {
    const int axis = context.axis(0);
    Shape steps = context.in(0).strides();
    const int64_t stride = std::exchange(steps[axis], 0);
    return picking_kernel(context, {.sizes = {context.in(0).shape[axis]},
                                    .strides = {stride},
                                    .grid = context.in(1).shape,
                                    .data_steps = steps,
                                    .tuple_steps = context.in(1).strides()});
}

Types infer_nd(const Context& context) {
    expect_indices(context);
    const Shape& data = context.in(0).shape;
    const Shape& indices = context.in(1).shape;
    const int64_t batch = context.attributes().integer("batch_dims", 0);
    require(batch >= 0 && batch < std::ssize(indices) && indices.back() >= 1 &&
                indices.back() <= std::ssize(data) - batch &&
                std::equal(data.begin(), data.begin() + batch, indices.begin()),
            "indices of {} do not fit data of {}", context.in(1).text(), context.in(0).text());
    Shape shape(indices.begin(), indices.end() - 1);
    shape.insert(shape.end(), data.begin() + batch + indices.back(), data.end());
    return {{context.in(0).dtype, shape}};
}

Kernel prepare_nd(const Context& context) {
    const TensorType& data = context.in(0);
    const TensorType& indices = context.in(1);
    const auto batch = static_cast<int>(context.attributes().integer("batch_dims", 0));
    const int end = batch + static_cast<int>(indices.shape.back());
    const Shape strides = data.strides();
    const int64_t tuples = indices.count(batch, indices.rank() - 1);
    return picking_kernel(context, {.sizes = {data.shape.begin() + batch, data.shape.begin() + end},
                                    .strides = {strides.begin() + batch, strides.begin() + end},
                                    .grid = {data.count(0, batch), tuples},
                                    .data_steps = {data.count(batch, data.rank()), 0},
                                    .tuple_steps = {tuples, 1},
                                    .block = data.count(end, data.rank())});
}

constexpr auto kRows = std::to_array<Operator>({
    {"Gather", 2, 2, "axis", infer_gather, prepare_gather, cost_of_moving},
    {"GatherElements", 2, 2, "axis", infer_elements, prepare_elements, cost_of_moving},
    {"GatherND", 2, 2, "batch_dims", infer_nd, prepare_nd, cost_of_moving},
});

}  // namespace

std::span<const Operator> gather_operators() {
    return kRows;
}

}  // namespace opscope::engine
