// The operators of a training step that scale, drop or move single elements.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/core/random.h"
#include "engine/cpu/training/gradients.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

Types infer_like_first(const Context& context) {
    return {context.in(0)};
}

Kernel prepare_activation(const Context& context) {
    return {.implementation = "loop:activation_grad",
            .run = [activation = epilogue_of(context.node()).activation,
                    count = context.out().count()](const Buffers& io) {
                parallel_for(count, 1, [&](Share share) {
                    activation_gradient(activation, io.in<float>(0) + share.begin,
                                        io.in<float>(1) + share.begin,
                                        io.out<float>() + share.begin, share.end - share.begin);
                });
            }};
}

Types infer_gather(const Context& context) {
    return {{DType::F32, context.attributes().get<Shape>("shape")}};
}

// Each thread owns some slices of the result, since indices may repeat. Gather has checked them.
template <typename Index, typename Stored>
void add_slices(const Buffers& io, Extent extent, Index count, Share slices) {
    const auto length = static_cast<Index>(extent.length);
    const auto inner = static_cast<Index>(extent.inner);
    auto* dx = io.out<float>();
    std::fill(dx + slices.begin * inner, dx + slices.end * inner, 0.0F);
    for (auto outer = static_cast<Index>(slices.begin / length); outer * length < slices.end;
         ++outer) {
        for (Index i = 0; i < count; ++i) {
            const auto index = static_cast<Index>(io.in<Stored>(1)[i]);
            const Index slice = outer * length + (index < 0 ? index + length : index);
            if (slice >= slices.begin && slice < slices.end) {
                const float* dy = io.in<float>(0) + (outer * count + i) * inner;
                std::transform(dy, dy + inner, dx + slice * inner, dx + slice * inner, std::plus{});
            }
        }
    }
}

Kernel prepare_gather(const Context& context) {
    const Extent extent =
        extent_around(context.out(), static_cast<int>(context.attributes().get<int64_t>("axis")));
    return indexed_kernel(context, "scatter_add", [&]<typename Index>(Index) {
        const auto add = context.in(1).dtype == DType::I64 ? add_slices<Index, int64_t>
                                                           : add_slices<Index, int32_t>;
        return [=, count = static_cast<Index>(context.in(1).count())](const Buffers& io) {
            parallel_for(extent.outer * extent.length, extent.inner,
                         [&](Share share) { add(io, extent, count, share); });
        };
    });
}

Cost gather_cost(const Context& context) {
    return {static_cast<double>(context.in(0).count()), touched_bytes(context)};
}

Types infer_stretch(const Context& context) {
    TensorType type = context.in(0);
    type.shape[context.axis(0)] = context.attributes().get<int64_t>("count");
    return {type};
}

Kernel prepare_stretch(const Context& context) {
    const Shape strides = context.in(0).strides();
    return copy_kernel(context.out(), strides,
                       context.attributes().get<int64_t>("start") * strides[context.axis(0)],
                       context.index());
}

Kernel prepare_drop(const Context& context) {
    const float ratio = context.attributes().get<float>("ratio");
    return {.implementation = "loop:drop",
            .run = [count = context.out().count(), scale = 1 / (1 - ratio),
                    least = static_cast<uint64_t>(ratio * 0x1p24F),
                    seed = context.attributes().get<int64_t>("seed")](const Buffers& io) {
                const uint64_t stream =
                    random_bits(seed, io.in(1) == nullptr ? 0 : *io.in<int64_t>(1));
                parallel_for(count, 4, [&](Share share) {
                    const std::array factors{0.0F, scale};
                    for (int64_t i = share.begin; i < share.end; ++i) {
                        const bool kept = random_bits(stream, i) >> 40U >= least;
                        io.out<float>()[i] = io.in<float>(0)[i] * factors[kept ? 1 : 0];
                    }
                });
            }};
}

constexpr auto kBackwardElementOperators = std::to_array<Operator>({
    training_row(kActivationGrad, 2, 2, infer_like_first, prepare_activation, cost_per_element<2>)
        .with(LayoutRule::Alike, 0b11),
    training_row(kConcatGrad, 1, 1, infer_stretch, prepare_stretch, cost_of_moving)
        .with(LayoutRule::Follows)
        .with(Takes::AnyType),
    training_row(kDrop, 1, 2, infer_like_first, prepare_drop, cost_per_element<1>),
    training_row(kGatherGrad, 2, 2, infer_gather, prepare_gather, gather_cost),
});

}  // namespace

std::span<const Operator> backward_element_operators() {
    return kBackwardElementOperators;
}

}  // namespace opscope::engine
