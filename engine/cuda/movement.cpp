// The GPU's operators that move elements.
#include "engine/cuda/recipe.h"
#include "engine/ops/fused.h"
#include "engine/ops/problems.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

// Strings stay with the host, which has their text.
size_t element_bytes(const Context& context) {
    const DType dtype = context.in(0).dtype;
    if (dtype == DType::String || size_of(dtype) > sizeof(int64_t)) {
        throw NotOnGpu();
    }
    return size_of(dtype);
}

void select(const Context& context, Recipe& recipe) {
    const Selection from = selection_of(context);
    gpu::Copy copy{
        from.shape, element_bytes(context), {context.out().strides()}, {from.strides, from.offset}};
    if (context.node().op == "Expand") {
        recipe.depends_on("broadcast");
        copy.naive = context.options().broadcast == Variant::Naive;
    }
    recipe.add(copy, {recipe.input(0)}, {Recipe::output()});
}

void add_copy(const Context& context, Recipe& recipe) {
    recipe.add(gpu::Copy{{context.out().count()}, element_bytes(context), {{1}}, {{1}}},
               {recipe.input(0)}, {Recipe::output()});
}

// Under `reshape=copy`. Otherwise it is a view, and has no kernel on either side.
void reshape(const Context& context, Recipe& recipe) {
    recipe.depends_on("reshape");
    add_copy(context, recipe);
}

void concatenate(const Context& context, Recipe& recipe) {
    const int axis = context.axis(1);
    gpu::Access to{context.out().strides()};
    for (int i = 0; i < context.input_count(); ++i) {
        if (const TensorType& part = context.in(i); part.count() > 0) {
            recipe.add(gpu::Copy{part.shape, element_bytes(context), to, {part.strides()}},
                       {recipe.input(i)}, {Recipe::output()});
            to.offset += part.shape[axis] * to.strides[axis];
        }
    }
}

void split(const Context& context, Recipe& recipe) {
    const int axis = context.axis(0);
    gpu::Access from{context.in(0).strides()};
    const Types parts = operator_of(context.node()).infer(context);
    for (size_t i = 0; i < parts.size(); ++i) {
        if (context.has_output(i) && parts[i].count() > 0) {
            recipe.add(
                gpu::Copy{parts[i].shape, element_bytes(context), {parts[i].strides()}, from},
                {recipe.input(0)}, {Recipe::output(i)});
        }
        from.offset += parts[i].shape[axis] * from.strides[axis];
    }
}

void pad(const Context& context, Recipe& recipe) {
    const TensorType& in = context.in(0);
    const TensorType& out = context.out();
    gpu::Access inside{out.strides()};
    recipe.add(gpu::Copy{out.shape, element_bytes(context), inside, {Shape(out.rank())}},
               {recipe.input(1)}, {Recipe::output()});
    for (int axis = 0; axis < out.rank(); ++axis) {
        inside.offset += context.attributes().get<Shape>("pads")[axis] * inside.strides[axis];
    }
    recipe.add(gpu::Copy{in.shape, element_bytes(context), inside, {in.strides()}},
               {recipe.input(0)}, {Recipe::output()});
}

// Of the second input's indices, in a tensor of this type.
gpu::Gather places_in(const TensorType& data, const Context& context) {
    const int axis = normalize_axis(context.attributes().integer("axis", 0), data.rank());
    const TensorType& indices = context.in(1);
    const auto [outer, length, inner] = extent_around(data, axis);
    gpu::Gather places{
        {outer, length, inner}, indices.count(), element_bytes(context), gpu_type(indices.dtype)};
    places.tag = fault_tag(context.node());
    if (context.node().op.ends_with("Elements")) {
        places.by_element = true;
        places.count = indices.shape[axis];
        if (outer * places.count * inner != indices.count()) {
            throw NotOnGpu();  // the indices are shorter than the data along another axis
        }
    }
    return places;
}

void gather(const Context& context, Recipe& recipe) {
    recipe.add(places_in(context.in(0), context), {recipe.input(0), recipe.input(1)},
               {Recipe::output()});
}

void gather_gradient(const Context& context, Recipe& recipe) {
    recipe.zero(Recipe::output(), context.out());
    recipe.add(gpu::ScatterAdd{places_in(context.out(), context)},
               {recipe.input(0), recipe.input(1)}, {Recipe::output()});
}

// Only a sum does not depend on the order of repeated indices, but for its rounding.
void scatter(const Context& context, Recipe& recipe) {
    if (context.attributes().text("reduction", "none") != "add" ||
        context.out().dtype != DType::F32) {
        throw NotOnGpu();
    }
    const gpu::ScatterAdd problem{places_in(context.out(), context)};
    add_copy(context, recipe);
    recipe.add(problem, {recipe.input(2), recipe.input(1)}, {Recipe::output()});
}

void stretch(const Context& context, Recipe& recipe) {
    const Shape strides = context.in(0).strides();
    const int64_t start = context.attributes().get<int64_t>("start") * strides[context.axis(0)];
    recipe.add(gpu::Copy{context.out().shape,
                         element_bytes(context),
                         {context.out().strides()},
                         {strides, start}},
               {recipe.input(0)}, {Recipe::output()});
}

void resample(const Context& context, Recipe& recipe) {
    const auto [outer, length, inner] = extent_around(context.in(0), context.axis(0));
    const auto& positions = context.attributes().get<Tensor>("positions");
    recipe.add(gpu::Resample{{outer, length, inner}, positions.shape()[0], positions.shape()[1]},
               {recipe.input(0), Slot::of(weights_on_gpu(positions)),
                Slot::of(weights_on_gpu(context.attributes().get<Tensor>("weights")))},
               {Recipe::output()});
}

constexpr auto kGpuMovementOperators = std::to_array<GpuOperator>({
    {"Border", pad},
    {"Concat", concatenate},
    {kConcatGrad, stretch},
    {"Expand", select},
    {"Flatten", reshape},
    {"Gather", gather},
    {"GatherElements", gather},
    {kGatherGrad, gather_gradient},
    {kReorder, select},
    {"Resample", resample},
    {"Reshape", reshape},
    {"ScatterElements", scatter},
    {"Slice", select},
    {"Split", split},
    {"Squeeze", reshape},
    {"Transpose", select},
    {"Unsqueeze", reshape},
});

}  // namespace

std::span<const GpuOperator> gpu_movement_operators() {
    return kGpuMovementOperators;
}

}  // namespace opscope::engine
