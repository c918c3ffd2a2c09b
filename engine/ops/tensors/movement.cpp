// Operators that are strided copies: they differ only in how they address their tensors.
#include <algorithm>
#include <array>
#include <numeric>

#include "common/text.h"
#include "engine/cpu/movement/broadcast.h"
#include "engine/ops/problems.h"

namespace opscope::engine {
namespace {

Selection transposed(const Context& context) {
    const TensorType& input = context.in(0);
    Shape order(input.rank());
    std::iota(order.rbegin(), order.rend(), 0);
    order = context.attributes().get("perm", order);
    require(std::ssize(order) == input.rank(), "perm has {} axes, and the input has {}",
            order.size(), input.rank());
    axis_set(order, input.rank());
    const Shape strides = input.strides();
    Selection selection;
    for (const int64_t given : order) {
        const int axis = normalize_axis(given, input.rank());
        selection.shape.push_back(input.shape[axis]);
        selection.strides.push_back(strides[axis]);
    }
    return selection;
}

Selection expanded(const Context& context) {
    const Shape shape = broadcast_shapes(context.in(0).shape, context.known(1).to_integers());
    return {shape, context.in(0).broadcast_strides(static_cast<int>(shape.size()))};
}

Selection whole(const Context& context) {
    return {context.in(0).shape, context.in(0).strides()};
}

Selection sliced(const Context& context) {
    const Shape starts = context.integers("starts", 1).value_or(Shape{});
    const Shape ends = context.integers("ends", 2).value_or(Shape{});
    Shape leading(starts.size());
    std::iota(leading.begin(), leading.end(), 0);
    const Shape axes = context.integers("axes", 3).value_or(leading);
    const Shape steps = context.integers("steps", 4).value_or(Shape(starts.size(), 1));
    require(ends.size() == starts.size() && axes.size() == starts.size() &&
                steps.size() == starts.size(),
            "starts, ends, axes and steps differ in length");
    axis_set(axes, context.in(0).rank());

    Selection selection = whole(context);
    for (size_t i = 0; i < axes.size(); ++i) {
        const int axis = normalize_axis(axes[i], context.in(0).rank());
        const int64_t size = selection.shape[axis];
        require(steps[i] != 0, "a step is zero");
        if (size == 0) {
            continue;
        }
        const int64_t step = std::clamp(steps[i], -size, size);
        const auto position = [&](int64_t given, int64_t low) {
            return std::clamp(given < 0 ? given + size : given, low, step > 0 ? size : size - 1);
        };
        const int64_t start = position(starts[i], 0);
        const int64_t span = position(ends[i], step > 0 ? 0 : -1) - start;
        const int64_t count = std::max<int64_t>(0, (span + step + (step > 0 ? -1 : 1)) / step);
        selection.shape[axis] = count;
        selection.offset += start * selection.strides[axis];
        selection.strides[axis] *= step;
    }
    return selection;
}

Kernel copied(const Context& context, const Selection& from) {
    return copy_kernel(context.out(), from.strides, from.offset, context.index());
}

Kernel broadcast(const Context& context, const Selection& from) {
    return context.options().broadcast == Variant::Naive
               ? naive_broadcast(context.out(), from.strides, context.index())
               : tuned_broadcast(context.out(), from.strides, context.index());
}

template <Selection (*Select)(const Context&), auto Copy = copied>
constexpr Operator selection_row(std::string_view name, int min_inputs, int max_inputs,
                                 std::string_view attributes, bool internal = false) {
    return {.name = name,
            .min_inputs = min_inputs,
            .max_inputs = max_inputs,
            .attributes = attributes,
            .infer =
                [](const Context& context) {
                    return Types{{context.in(0).dtype, Select(context).shape}};
                },
            .prepare = [](const Context& context) { return Copy(context, Select(context)); },
            .cost =
                [](const Context& context) {
                    const size_t written = context.out().bytes();
                    return Cost{
                        0, static_cast<double>(written + std::min(written, context.in(0).bytes()))};
                },
            .layout = LayoutRule::ReadsAny,
            .internal = internal,
            .takes = Takes::AnyType};
}

Types infer_concat(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    const int axis = context.axis(1);
    Shape shape = context.in(0).shape;
    for (int i = 1; i < context.input_count(); ++i) {
        Shape other = context.in(i).shape;
        if (other.size() == shape.size()) {
            shape[axis] += other[axis];
            other[axis] = shape[axis];
        }
        if (other != shape) {
            reject("cannot join {} and {} along axis {}", shape_text(context.in(0).shape),
                   shape_text(context.in(i).shape), axis);
        }
        element_count(shape);
    }
    return {{context.in(0).dtype, shape}};
}

Kernel prepare_concat(const Context& context) {
    const int axis = context.axis(1);
    Access to{context.out().dtype, context.out().strides()};
    std::vector<StridedCopy> copies;
    for (int i = 0; i < context.input_count(); ++i) {
        const TensorType& part = context.in(i);
        copies.emplace_back(part.shape, to, Access{part.dtype, part.strides()}, context.index());
        to.offset += part.shape[axis] * to.strides[axis];
    }
    return {.implementation = indexed_name("strided_copy", context.index()),
            .run =
                [copies](const Buffers& io) {
                    for (size_t i = 0; i < copies.size(); ++i) {
                        copies[i](io.out(), io.in(i));
                    }
                },
            .keys = {"index"}};
}

Types infer_split(const Context& context) {
    const TensorType& input = context.in(0);
    const int axis = context.axis(0);
    const int64_t total = input.shape[axis];
    const int64_t parts = std::ssize(context.node().outputs);
    Shape even(parts, (total + parts - 1) / parts);
    even.back() = total - even.front() * (parts - 1);
    const Shape sizes = context.integers("split", 1).value_or(even);
    require(std::ssize(sizes) == parts, "has {} outputs and {} sizes", parts, sizes.size());
    Types types;
    int64_t left = total;
    for (const int64_t size : sizes) {
        require(size >= 0 && size <= left, "the sizes do not add up to {}", total);
        left -= size;
        types.push_back({input.dtype, input.shape});
        types.back().shape[axis] = size;
    }
    require(left == 0, "the sizes do not add up to {}", total);
    return types;
}

Kernel prepare_split(const Context& context) {
    const int axis = context.axis(0);
    Access from{context.in(0).dtype, context.in(0).strides()};
    std::vector<StridedCopy> copies;
    for (const TensorType& part : infer_split(context)) {
        copies.emplace_back(part.shape, Access{part.dtype, part.strides()}, from, context.index());
        from.offset += part.shape[axis] * from.strides[axis];
    }
    return {.implementation = indexed_name("strided_copy", context.index()),
            .run =
                [copies](const Buffers& io) {
                    for (size_t i = 0; i < copies.size(); ++i) {
                        if (io.out(i) != nullptr) {
                            copies[i](io.out(i), io.in(0));
                        }
                    }
                },
            .keys = {"index"}};
}

// Stored int8 weights stay so through a transposition, for the product that reads them.
Symbols expand_transpose(const Expansion& node) {
    const Quantized* origin = node.in(0).quantized();
    if (origin == nullptr || !node.in(0).is_constant() || node.in(0).rank() != 2 ||
        node.attributes().get("perm", Shape{1, 0}) != Shape{1, 0}) {
        return {};
    }
    return {make("DequantizeLinear",
                 {origin->levels.transpose({1, 0}), origin->scale, origin->zero},
                 {{"axis", 1 - origin->axis}, {"output_dtype", code_of(node.in(0).dtype())}})};
}

// A transposition that leaves memory as it is, since one side of it is a channels-last image.
constexpr Operator image_view(std::string_view name, bool gives_image) {
    Operator row = selection_row<transposed>(name, 1, 1, "perm", /*internal=*/true);
    row.prepare = [](const Context&) { return Kernel{"view"}; };
    return row.with(LayoutRule::ChannelsLast, gives_image ? 0 : 1, gives_image);
}

constexpr auto kMovementOperators = std::to_array<Operator>({
    Operator{"Concat", 1, kAnyNumber, "axis", infer_concat, prepare_concat, cost_of_moving,
             LayoutRule::Follows}
        .with(Takes::AnyType),
    selection_row<expanded, broadcast>("Expand", 2, 2, ""),
    image_view("FromImage", /*gives_image=*/false),
    selection_row<whole>("Reorder", 1, 1, "", /*internal=*/true),
    selection_row<sliced>("Slice", 1, 5, "starts ends axes"),
    Operator{"Split", 1, 2, "axis split num_outputs", infer_split, prepare_split,
             cost_per_element<0>, LayoutRule::ReadsAny}
        .with(Takes::AnyType),
    image_view("ToImage", /*gives_image=*/true),
    selection_row<whole>("Transfer", 1, 1, "", /*internal=*/true),  // to or from a GPU
    selection_row<transposed>("Transpose", 1, 1, "perm").with(expand_transpose),
});

}  // namespace

Selection selection_of(const Context& context) {
    const std::string& op = context.node().op;
    if (op == "Transpose" || op == "Slice") {
        return op == "Slice" ? sliced(context) : transposed(context);
    }
    return op == "Expand" ? expanded(context) : whole(context);
}

std::span<const Operator> movement_operators() {
    return kMovementOperators;
}

}  // namespace opscope::engine
