// Operators that give their input's memory a new shape, and move no bytes.
#include <algorithm>
#include <array>
#include <cstring>

#include "common/text.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

Types infer_identity(const Context& context) {
    return {context.in(0)};
}

Types infer_dropout(const Context& context) {
    require(!context.has(2) || context.known(2).to_integers() == Shape{0},
            "training mode is not supported; export the model for inference");
    return {context.in(0),
            {context.opset() < 10 ? context.in(0).dtype : DType::Bool, context.in(0).shape}};
}

Types infer_reshape(const Context& context) {
    const TensorType& input = context.in(0);
    const Shape wanted = context.known(1).to_integers();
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

Kernel prepare_view(const Context& /*context*/) {
    return {.implementation = "view"};
}

Kernel prepare_dropout(const Context& context) {
    if (!context.has_output(1)) {
        return prepare_view(context);
    }
    return visit_dtype(context.out(1).dtype, [&]<typename T>(T) -> Kernel {
        return {.implementation = "copy_and_mask",
                .run = [bytes = context.out().bytes(),
                        count = context.out().count()](const Buffers& io) {
                    std::memcpy(io.out(), io.in(0), bytes);
                    std::fill_n(io.out<T>(1), count, T{1});
                }};
    });
}

Cost no_cost(const Context& /*context*/) {
    return {};
}

constexpr auto kRows = std::to_array<Operator>({
    {"Dropout", 1, 3, "ratio seed is_test", infer_dropout, prepare_dropout, no_cost},
    {"Flatten", 1, 1, "axis", infer_flatten, prepare_view, no_cost},
    {"Identity", 1, 1, "", infer_identity, prepare_view, no_cost, LayoutRule::Follows},
    {"Reshape", 2, 2, "allowzero", infer_reshape, prepare_view, no_cost},
    {"Squeeze", 1, 2, "axes", infer_squeeze, prepare_view, no_cost},
    {"Unsqueeze", 1, 2, "axes", infer_unsqueeze, prepare_view, no_cost},
});

}  // namespace

std::span<const Operator> view_operators() {
    return kRows;
}

}  // namespace opscope::engine
