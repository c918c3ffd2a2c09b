// Operators that give their input's memory a new shape, and move no bytes unless `reshape=copy`.
#include <algorithm>
#include <array>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

Types infer_identity(const Context& context) {
    return {context.in(0)};
}

Types infer_reshape(const Context& context) {
    const TensorType& input = context.in(0);
    const Shape wanted = context.attributes().has("shape")
                             ? context.attributes().get<Shape>("shape")
                             : context.known(1).to_integers();
    require(std::ranges::count(wanted, -1) <= 1, "the shape has more than one -1");
    Shape shape = wanted;
    int64_t* open = nullptr;
    for (int axis = 0; axis < std::ssize(shape); ++axis) {
        if (shape[axis] == 0 && !context.attributes().flag("allowzero")) {
            require(axis < input.rank(), "the shape copies axis {}, which the input lacks", axis);
            shape[axis] = input.shape[axis];
        } else if (shape[axis] == -1) {
            open = &shape[axis];
            *open = 1;
        }
    }
    if (const int64_t rest = element_count(shape); open != nullptr && rest > 0) {
        *open = input.count() / rest;
    }
    if (element_count(shape) != input.count()) {
        reject("cannot reshape {} to {}; check the shapes of the model's inputs",
               shape_text(input.shape), shape_text(wanted));
    }
    return {{input.dtype, shape}};
}

Types infer_flatten(const Context& context) {
    const TensorType& input = context.in(0);
    const int64_t given = context.attributes().integer("axis", 1);
    const int axis = given == input.rank() ? input.rank() : normalize_axis(given, input.rank());
    return {{input.dtype, {input.count(0, axis), input.count(axis, input.rank())}}};
}

Types infer_squeeze(const Context& context) {
    const TensorType& input = context.in(0);
    const Shape axes = context.integers("axes", 1).value_or(Shape{});
    const std::vector<bool> named = axis_set(axes, input.rank());
    Shape shape;
    for (int axis = 0; axis < input.rank(); ++axis) {
        const int64_t size = input.shape[axis];
        require(!named[axis] || size == 1, "axis {} has size {}, not 1", axis, size);
        if (axes.empty() ? size != 1 : !named[axis]) {
            shape.push_back(size);
        }
    }
    return {{input.dtype, shape}};
}

Types infer_unsqueeze(const Context& context) {
    const TensorType& input = context.in(0);
    const std::optional<Shape> axes = context.integers("axes", 1);
    if (!axes) {
        reject("names no axes");
    }
    Shape shape;
    auto next = input.shape.begin();
    for (const bool added : axis_set(*axes, input.rank() + std::ssize(*axes))) {
        shape.push_back(added ? 1 : *next++);
    }
    return {{input.dtype, shape}};
}

Kernel prepare_view(const Context& context) {
    if (context.node().op == "Identity") {
        return {.implementation = "view"};
    }
    Kernel kernel{.implementation = "view", .keys = {"reshape"}};
    if (context.options().copy_reshapes) {
        kernel.implementation = "memcpy";
        kernel.run = [bytes = static_cast<int64_t>(context.out().bytes())](const Buffers& io) {
            parallel_for(bytes / 4 + 1, 1, [&](Share share) {
                std::copy(io.in(0) + share.begin * 4, io.in(0) + std::min(share.end * 4, bytes),
                          io.out() + share.begin * 4);
            });
        };
    }
    return kernel;
}

Symbols expand_identity(const Expansion& node) {
    return node.in(0).is_tensor() ? Symbols{} : node.inputs();
}

constexpr Operator view_row(std::string_view name, int max_inputs, std::string_view attributes,
                            Types (*infer)(const Context&)) {
    return Operator{name, 1, max_inputs, attributes, infer, prepare_view, cost_of_moving}.with(
        Takes::AnyType);
}

constexpr auto kViewOperators = std::to_array<Operator>({
    view_row("Flatten", 1, "axis", infer_flatten),
    view_row("Identity", 1, "", infer_identity).with(LayoutRule::Follows).with(expand_identity),
    view_row("Reshape", 2, "allowzero shape", infer_reshape),
    view_row("Squeeze", 2, "axes", infer_squeeze),
    view_row("Unsqueeze", 2, "axes", infer_unsqueeze),
});

}  // namespace

std::span<const Operator> view_operators() {
    return kViewOperators;
}

}  // namespace opscope::engine
