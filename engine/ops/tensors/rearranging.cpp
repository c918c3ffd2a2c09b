// Padding, tiling and other rearrangements of whole blocks of elements.
#include <algorithm>

#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// The constant mode with no negative amounts. Its second input is the value.
Types infer_border(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    require(context.in(1).count() == 1, "the padding must be a single value");
    Shape shape = context.in(0).shape;
    const auto& pads = context.attributes().get<Shape>("pads");
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        shape[axis] += pads[axis] + pads[shape.size() + axis];
    }
    return {{context.in(0).dtype, shape}};
}

Kernel prepare_border(const Context& context) {
    const TensorType& in = context.in(0);
    const TensorType& out = context.out();
    Access inside{out.dtype, out.strides()};
    const StridedCopy fill(out.shape, inside, {out.dtype, Shape(out.rank())}, context.index());
    for (int axis = 0; axis < out.rank(); ++axis) {
        inside.offset += context.attributes().get<Shape>("pads")[axis] * inside.strides[axis];
    }
    const StridedCopy copy(in.shape, inside, {in.dtype, in.strides()}, context.index());
    return {.implementation = indexed_name("strided_copy", context.index()),
            .run =
                [=](const Buffers& io) {
                    fill(io.out(), io.in(1));
                    copy(io.out(), io.in(0));
                },
            .keys = {"index"}};
}

enum class PadMode : uint8_t { Constant, Edge, Reflect, Wrap };

Shape padded_positions(PadMode mode, int64_t size, int64_t before, int64_t after) {
    require(size > 0, "an empty axis has nothing to pad with");
    Shape positions = counting(-before, size + after);
    const int64_t period = mode == PadMode::Wrap ? size : std::max<int64_t>(2 * size - 2, 1);
    for (int64_t& position : positions) {
        const int64_t turned = (position % period + period) % period;
        const int64_t mirrored = turned < size ? turned : period - turned;
        position = mode == PadMode::Edge ? std::clamp<int64_t>(position, 0, size - 1) : mirrored;
    }
    return positions;
}

// A negative amount cuts, before anything is padded. It may go on into constant padding.
Symbol padded(Symbol x, Shape pads, PadMode mode, const Symbol& value) {
    constexpr int64_t kMost = int64_t{1} << 56;
    const int rank = x.rank();
    for (int axis = 0; axis < rank; ++axis) {
        int64_t& before = pads[axis];
        int64_t& after = pads[rank + axis];
        const int64_t size = x.size(axis);
        if (mode == PadMode::Constant && std::min(before, after) < -size &&
            std::max(before, after) > 0 && before + after >= -size) {
            after += std::exchange(before, -size) + size;
        }
        require(std::max(before, after) < kMost && std::min(before, after) >= -size &&
                    std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0) >= -size,
                "pads of {} and {} are out of range for an axis of {}", before, after, size);
        x = x.slice(axis, std::max<int64_t>(-before, 0), size + std::min<int64_t>(after, 0));
        before = std::max<int64_t>(before, 0);
        after = std::max<int64_t>(after, 0);
        if (mode != PadMode::Constant && before + after > 0) {
            x = x.gather(axis, x.list(padded_positions(mode, x.size(axis), before, after)));
        }
    }
    const bool done = mode != PadMode::Constant || pads == Shape(pads.size());
    return done ? x : make("Border", {x, value}, {{"pads", pads}});
}

// The axes that a list names, or all of them.
Shape named_axes(const Symbol& x, const std::optional<Shape>& given) {
    Shape axes = given.value_or(counting(0, x.rank()));
    axis_set(axes, x.rank());
    std::ranges::for_each(axes, [&](int64_t& axis) { axis = x.axis(axis); });
    return axes;
}

Symbols expand_pad(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Shape given = node.integers("pads", 1).value_or(Shape{});
    const Shape axes = named_axes(x, node.integers("axes", 3));
    require(given.size() == 2 * axes.size(), "has {} pads, and needs {}", given.size(),
            2 * axes.size());
    Shape pads(2 * x.rank());
    for (size_t i = 0; i < axes.size(); ++i) {
        pads[axes[i]] = given[i];
        pads[x.rank() + axes[i]] = given[axes.size() + i];
    }
    const int mode = node.attributes().choice("mode", "constant edge reflect wrap");
    const bool has_value = node.has(2) && node.in(2).count() > 0;
    return {padded(x, pads, static_cast<PadMode>(mode),
                   has_value ? node.in(2) : x.scalar(node.attributes().get("value", 0.0F)))};
}

Symbols expand_center(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Shape wanted = node.in(1).integers();
    const Shape axes = named_axes(x, node.integers("axes", 2));
    require(wanted.size() == axes.size(), "has {} sizes for {} axes", wanted.size(), axes.size());
    element_count(wanted);
    Shape pads(2 * x.rank());
    for (size_t i = 0; i < axes.size(); ++i) {
        const int64_t change = wanted[i] - x.size(axes[i]);
        pads[axes[i]] = change / 2;
        pads[x.rank() + axes[i]] = change - change / 2;
    }
    return {padded(x, pads, PadMode::Constant, x.scalar(0))};
}

Symbols expand_tile(const Expansion& node) {
    Symbol x = node.in(0);
    const Shape repeats = node.in(1).integers();
    require(std::ssize(repeats) == x.rank(), "has {} repeats for {} axes", repeats.size(),
            x.rank());
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
        Shape shape = x.shape();
        shape[axis] = element_count(Shape{shape[axis], repeats[axis]});
        if (repeats[axis] != 1) {
            x = x.reshape({x.type().count(0, axis), 1, x.type().count(axis, x.rank())})
                    .expand({repeats[axis], 1})
                    .reshape(shape);
        }
    }
    return {x};
}

int64_t block_size(const Expansion& node) {
    node.in(0).expect_rank(4);
    const int64_t block = node.attributes().get<int64_t>("blocksize");
    require(block >= 1 && block < 1 << 20, "blocksize={} is out of range", block);
    return block;
}

Symbols expand_depth_to_space(const Expansion& node) {
    const int64_t b = block_size(node);
    const Symbol& x = node.in(0);
    const int64_t n = x.size(0);
    const int64_t c = x.size(1) / (b * b);
    const Symbol blocks =
        node.attributes().choice("mode", "DCR CRD") == 0
            ? x.reshape({n, b, b, c, x.size(2), x.size(3)}).transpose({0, 3, 4, 1, 5, 2})
            : x.reshape({n, c, b, b, x.size(2), x.size(3)}).transpose({0, 1, 4, 2, 5, 3});
    return {blocks.reshape({n, c, x.size(2) * b, x.size(3) * b})};
}

Symbols expand_space_to_depth(const Expansion& node) {
    const int64_t b = block_size(node);
    const Symbol& x = node.in(0);
    return {x.reshape({x.size(0), x.size(1), x.size(2) / b, b, x.size(3) / b, b})
                .transpose(node.attributes().choice("mode", "DCR CRD") == 0
                               ? Shape{0, 3, 5, 1, 2, 4}
                               : Shape{0, 1, 3, 5, 2, 4})
                .reshape({x.size(0), x.size(1) * b * b, x.size(2) / b, x.size(3) / b})};
}

constexpr auto kRearrangingOperators = std::to_array<Operator>({
    Operator{"Border", 2, 2, "", infer_border, prepare_border, cost_of_moving, LayoutRule::Follows}
        .with(Takes::AnyType)
        .hidden(),
    composite("CenterCropPad", 2, 2, "axes", expand_center),
    composite("DepthToSpace", 1, 1, "blocksize mode", expand_depth_to_space),
    composite("Pad", 1, 4, "mode pads value", expand_pad),
    composite("SpaceToDepth", 1, 1, "blocksize mode", expand_space_to_depth),
    composite("Tile", 2, 2, "", expand_tile),
});

}  // namespace

std::span<const Operator> rearranging_operators() {
    return kRearrangingOperators;
}

}  // namespace opscope::engine
