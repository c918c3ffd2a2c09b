// Operators that read or write elements by indices. The type of the indices and the width of the
// offset arithmetic are separate: indices are first checked and converted to that width.
#include <algorithm>
#include <array>
#include <cstring>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// All of them copy blocks from or to offsets that are sums of indices times strides.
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

// Calls `visit(offset in the data, offset in the grid)` for some of the grid's blocks.
template <typename Index, typename Visit>
void for_each_block(const Picking& picking, const Index* offsets, Share cells, const Visit& visit) {
    const auto block = static_cast<Index>(picking.block);
    const auto row = static_cast<Index>(picking.grid.back());
    const auto data_step = static_cast<Index>(picking.data_steps.back());
    const auto tuple_step = static_cast<Index>(picking.tuple_steps.back());
    for (auto cell = static_cast<Index>(cells.begin); cell < cells.end;) {
        Index rest = cell;
        Index from = 0;
        Index tuple = 0;
        for (size_t axis = picking.grid.size(); axis-- > 0;) {
            const auto size = static_cast<Index>(picking.grid[axis]);
            from += rest % size * static_cast<Index>(picking.data_steps[axis]);
            tuple += rest % size * static_cast<Index>(picking.tuple_steps[axis]);
            rest /= size;
        }
        const Index count = std::min<Index>(row - cell % row, cells.end - cell);
        for (Index i = 0; i < count; ++i, ++cell) {
            visit(from + i * data_step + offsets[tuple + i * tuple_step], cell * block);
        }
    }
}

// `move(io, offsets)` follows once the indices are checked.
template <typename Move>
Kernel picking_kernel(const Context& context, std::string_view name, const Picking& picking,
                      const Move& move) {
    const int64_t tuples = context.in(1).count() / std::ssize(picking.sizes);
    const bool wide = context.in(1).dtype == DType::I64;
    const auto make = [&]<typename Index>(Index) {
        return [=](const Buffers& io) {
            auto* offsets = reinterpret_cast<Index*>(io.scratch);
            if (wide) {
                tuple_offsets(picking, io.in<int64_t>(1), tuples, offsets);
            } else {
                tuple_offsets(picking, io.in<int32_t>(1), tuples, offsets);
            }
            move(io, offsets);
        };
    };
    return indexed_kernel(context, name, make, tuples * sizeof(int64_t));
}

template <Picking (*Pick)(const Context&)>
Kernel prepare_gather(const Context& context) {
    const Picking picking = Pick(context);
    return visit_size(context.out().dtype, [&]<typename T>(T) {
        return picking_kernel(
            context, "gather", picking, [picking](const Buffers& io, const auto* offsets) {
                parallel_for(element_count(picking.grid), picking.block, [&](Share share) {
                    for_each_block(picking, offsets, share, [&](auto data, auto cell) {
                        if (picking.block == 1) {
                            io.out<T>()[cell] = io.in<T>(0)[data];
                        } else {
                            std::copy_n(io.in<T>(0) + data, picking.block, io.out<T>() + cell);
                        }
                    });
                });
            });
    });
}

using Merge = void (*)(std::byte* into, const std::byte* from, size_t bytes);

template <typename Combine>
Merge merging(DType dtype) {
    return visit_dtype(dtype, []<typename T>(T) -> Merge {
        return [](std::byte* into, const std::byte* from, size_t bytes) {
            auto* first = reinterpret_cast<T*>(into);
            const size_t count = bytes / sizeof(T);
            std::transform(first, first + count, reinterpret_cast<const T*>(from), first,
                           Combine{});
        };
    });
}

Merge merge_of(const Context& context) {
    const DType dtype = context.in(0).dtype;
    switch (context.attributes().choice("reduction", "none add mul max min")) {
        case 1: return dtype == DType::Bool ? merging<Greatest>(dtype) : merging<Plus>(dtype);
        case 2: return merging<Times>(dtype);
        case 3: return merging<Greatest>(dtype);
        case 4: return merging<Least>(dtype);
        default:
            return visit_size(dtype, []<typename T>(T) -> Merge {
                return [](std::byte* into, const std::byte* from, size_t bytes) {
                    // A size that the compiler knows needs no call.
                    bytes == sizeof(T) ? std::memcpy(into, from, sizeof(T))
                                       : std::memcpy(into, from, bytes);
                };
            });
    }
}

// On one thread and in order, since indices may repeat.
template <Picking (*Pick)(const Context&)>
Kernel prepare_scatter(const Context& context) {
    const TensorType& out = context.out();
    const Picking picking = Pick(context);
    return picking_kernel(
        context, "scatter", picking,
        [picking, merge = merge_of(context), width = size_of(out.dtype),
         copy = copy_kernel(out, out.strides(), 0, context.index()).run](const Buffers& io,
                                                                         const auto* offsets) {
            copy(io);
            for_each_block(
                picking, offsets, {0, element_count(picking.grid)}, [&](auto data, auto cell) {
                    merge(io.out() + data * width, io.in(2) + cell * width, picking.block * width);
                });
        });
}

// The updates have the type that gathering by the same indices would give.
template <Types (*Gathered)(const Context&)>
Types infer_scatter(const Context& context) {
    const TensorType wanted = Gathered(context)[0];
    require(context.in(2).dtype == wanted.dtype && context.in(2).shape == wanted.shape,
            "the updates are {}, and must be {}", context.in(2).text(), wanted.text());
    return {context.in(0)};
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

Picking pick_slices(const Context& context) {
    const TensorType& data = context.in(0);
    const int axis = context.axis(0);
    const int64_t block = data.count(axis + 1, data.rank());
    return {.sizes = {data.shape[axis]},
            .strides = {block},
            .grid = {data.count(0, axis), context.in(1).count()},
            .data_steps = {data.shape[axis] * block, 0},
            .tuple_steps = {0, 1},
            .block = block};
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

Picking pick_elements(const Context& context) {
    const int axis = context.axis(0);
    Shape steps = context.in(0).strides();
    const int64_t stride = std::exchange(steps[axis], 0);
    return {.sizes = {context.in(0).shape[axis]},
            .strides = {stride},
            .grid = context.in(1).shape,
            .data_steps = steps,
            .tuple_steps = context.in(1).strides()};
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

Picking pick_tuples(const Context& context) {
    const TensorType& data = context.in(0);
    const TensorType& indices = context.in(1);
    const auto batch = static_cast<int>(context.attributes().integer("batch_dims", 0));
    const int end = batch + static_cast<int>(indices.shape.back());
    const Shape strides = data.strides();
    const int64_t tuples = indices.count(batch, indices.rank() - 1);
    return {.sizes = {data.shape.begin() + batch, data.shape.begin() + end},
            .strides = {strides.begin() + batch, strides.begin() + end},
            .grid = {data.count(0, batch), tuples},
            .data_steps = {data.count(batch, data.rank()), 0},
            .tuple_steps = {tuples, 1},
            .block = data.count(end, data.rank())};
}

// Of the old element and its updates. Integers are rounded down.
Symbol scattered_mean(const Expansion& node) {
    const DType dtype = node.in(0).dtype();
    const DType wide = widened(dtype);
    AttributeMap adding = node.some("axis");
    adding["reduction"] = "add";
    const auto added = [&](const Symbol& data, const Symbol& updates) {
        return node.again({data, node.in(1), updates}, adding)[0];
    };
    const Symbol sums = added(node.in(0).cast(wide), node.in(2).cast(wide));
    const Symbol one = sums.scalar(1);
    const Symbol counts = added(one.expand(sums.shape()), one.expand(node.in(2).shape()));
    return ((is_float(wide) ? sums : sums - make("Mod", {sums, counts})) / counts).cast(dtype);
}

Symbols expand_scatter(const Expansion& node) {
    const Symbol& data = node.in(0);
    const Symbol& indices = node.in(1);
    const std::string reduction = node.attributes().text("reduction", "none");
    if (reduction == "mean") {
        return {scattered_mean(node)};
    }
    if (node.op() == "ScatterND" && indices.size(-1) == 0) {  // which address the whole tensor
        Shape tuples = indices.shape();
        tuples.back() = 1;
        return {node.again({data.unsqueeze(0), node.integer(0).expand(tuples), node.in(2)},
                           node.attributes().values)[0]
                    .squeeze(0)};
    }
    if (!is_narrow_float(data.dtype()) || reduction == "none") {
        return {};
    }
    return {node.again({data.cast(DType::F32), indices, node.in(2).cast(DType::F32)},
                       node.attributes().values)[0]
                .cast(data.dtype())};
}

// Writes new positions into a cache, from each sample's own starting position.
Symbols expand_cache_update(const Expansion& node) {
    const Symbol& cache = node.in(0);
    const int axis = node.axis(-2);
    Symbol positions = node.list(counting(0, node.in(1).size(axis))).along(axis, cache.rank());
    if (node.has(2)) {
        positions = positions + node.in(2).cast(DType::I64).along(0, cache.rank());
    }
    if (node.attributes().choice("mode", "linear circular") == 1) {
        positions = make("Mod", {positions, node.integer(cache.size(axis))});
    }
    return {make("ScatterElements", {cache, positions.expand(node.in(1).shape()), node.in(1)},
                 {{"axis", axis}})};
}

template <Types (*Infer)(const Context&), Picking (*Pick)(const Context&)>
constexpr Operator gather_row(std::string_view name, std::string_view attributes) {
    return Operator{name, 2, 2, attributes, Infer, prepare_gather<Pick>, cost_of_moving}.with(
        Takes::AnyType);
}

template <Types (*Infer)(const Context&), Picking (*Pick)(const Context&)>
constexpr Operator scatter_row(std::string_view name, std::string_view attributes) {
    return Operator{
        name, 3, 3, attributes, infer_scatter<Infer>, prepare_scatter<Pick>, cost_per_element<0>}
        .with(Takes::AnyType)
        .with(expand_scatter);
}

constexpr auto kGatherOperators = std::to_array<Operator>({
    gather_row<infer_gather, pick_slices>("Gather", "axis"),
    gather_row<infer_elements, pick_elements>("GatherElements", "axis"),
    gather_row<infer_nd, pick_tuples>("GatherND", "batch_dims"),
    scatter_row<infer_elements, pick_elements>("Scatter", "axis"),
    scatter_row<infer_elements, pick_elements>("ScatterElements", "axis reduction"),
    scatter_row<infer_nd, pick_tuples>("ScatterND", "reduction"),
    composite("TensorScatter", 2, 3, "axis mode", expand_cache_update),
});

}  // namespace

std::span<const Operator> gather_operators() {
    return kGatherOperators;
}

}  // namespace opscope::engine
