// Softmax and the normalisations. The usual f32 forms have kernels, and the others expand.
#include <algorithm>
#include <array>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/cpu/elementwise/batch_norm.h"
#include "engine/cpu/movement/strided.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

int softmax_axis(const Context& context) {
    return context.axis(context.opset() < 13 ? 1 : -1);
}

Types infer_softmax(const Context& context) {
    context.expect_dtype(DType::F32);
    softmax_axis(context);
    return {context.in(0)};
}

template <typename Index>
void softmax_rows(const float* in, float* out, Index length, Index inner, float* staged,
                  Share rows) {
    if (inner == 1) {
        const Index first = static_cast<Index>(rows.begin) * length;
        return simd::softmax(in + first, out + first, length, rows.end - rows.begin);
    }
    for (auto row = static_cast<Index>(rows.begin); row < rows.end; ++row) {
        const Index first = row / inner * length * inner + row % inner;
        for (Index i = 0; i < length; ++i) {
            staged[i] = in[first + i * inner];
        }
        simd::softmax(staged, staged, length);
        for (Index i = 0; i < length; ++i) {
            out[first + i * inner] = staged[i];
        }
    }
}

Kernel prepare_softmax(const Context& context) {
    const TensorType& input = context.in(0);
    const int axis = softmax_axis(context);
    // Before opset 13, all axes from `axis` on count as one.
    const int end = context.opset() < 13 ? input.rank() : axis + 1;
    const int64_t length = input.count(axis, end);
    const int64_t inner = input.count(end, input.rank());
    const size_t slot = inner == 1 ? 0 : aligned_size(length * sizeof(float));
    return visit_index(context.index(), [&]<typename Index>(Index) -> Kernel {
        return {.implementation = indexed_name("simd:softmax", context.index()),
                .run =
                    [=, rows = input.count() / length](const Buffers& io) {
                        parallel_for(rows, 2 * length, [&](Share share) {
                            softmax_rows(io.in<float>(0), io.out<float>(),
                                         static_cast<Index>(length), static_cast<Index>(inner),
                                         reinterpret_cast<float*>(io.scratch + share.slot * slot),
                                         share);
                        });
                    },
                .scratch_bytes = slot * thread_count(),
                .keys = {"index"}};
    });
}

// Whether a scale or a bias has exactly one value for each normalised element.
bool spans_row(const TensorType& given, const TensorType& input, int axis) {
    const int64_t length = input.count(axis, input.rank());
    return given.dtype == DType::F32 && given.count() == length &&
           given.count(std::max(0, given.rank() - input.rank() + axis), given.rank()) == length &&
           broadcast_shapes(given.shape, input.shape) == input.shape;
}

Types infer_layer_norm(const Context& context) {
    TensorType statistics = context.in(0);
    std::fill(statistics.shape.begin() + context.axis(-1), statistics.shape.end(), 1);
    return {context.in(0), statistics, statistics};
}

Kernel prepare_layer_norm(const Context& context) {
    const TensorType& input = context.in(0);
    const int64_t rows = input.count(0, context.axis(-1));
    const float epsilon = context.attributes().get("epsilon", 1e-5F);
    return visit_index(context.index(), [&]<typename Index>(Index) -> Kernel {
        const auto length = static_cast<Index>(input.count() / rows);
        const auto normalise = [=](const Buffers& io, Index row) {
            const simd::Moments moments =
                simd::layer_norm(io.in<float>(0) + row * length, io.in<float>(1), io.in<float>(2),
                                 epsilon, io.out<float>() + row * length, length);
            if (io.out(1) != nullptr) {
                io.out<float>(1)[row] = moments.mean;
            }
            if (io.out(2) != nullptr) {
                io.out<float>(2)[row] = moments.inverse_deviation;
            }
        };
        return {.implementation = indexed_name("simd:layer_norm", context.index()),
                .run =
                    [=](const Buffers& io) {
                        parallel_for(rows, length, [&](Share share) {
                            for (auto row = static_cast<Index>(share.begin); row < share.end;
                                 ++row) {
                                normalise(io, row);
                            }
                        });
                    },
                .keys = {"index"}};
    });
}

Types infer_batch_norm(const Context& context) {
    const TensorType& input = context.in(0);
    require(input.dtype == DType::F32 || input.dtype == DType::F16, "takes f32 or f16 data, not {}",
            name_of(input.dtype));
    const TensorType channels{DType::F32, {input.shape[context.axis(1)]}};
    for (int i = 1; i < 5; ++i) {
        require(context.in(i) == channels,
                "input {} is {}, and must have one value for each of {} channels", i,
                context.in(i).text(), channels.shape[0]);
    }
    require(!context.has(5) ||
                (context.in(5).dtype == input.dtype && context.in(5).shape == input.shape),
            "the gradient must be {}, as the data is", input.text());
    return context.has(5) ? Types{input, channels, channels} : Types{input};
}

Kernel prepare_batch_norm(const Context& context) {
    const Extent extent = extent_around(context.out(), context.axis(1));
    const FrozenBatchNorm problem{extent.outer,
                                  extent.length,
                                  extent.inner,
                                  context.out().dtype,
                                  context.attributes().get("epsilon", 1e-5F),
                                  context.attributes().flag("fixed_gamma")};
    return context.has(5) ? batch_norm_backward(problem, context.options())
                          : batch_norm_forward(problem, context.options());
}

Cost batch_norm_backward_cost(const Context& context) {
    const auto count = static_cast<double>(context.in(0).count());
    const bool fixed = context.attributes().flag("fixed_gamma");
    return {(fixed ? 2 : 5) * count,
            touched_bytes(context) - (fixed ? static_cast<double>(context.in(0).bytes()) : 0)};
}

// Before opset 13, all axes from `axis` on count as one.
Shape softmax_axes(const Expansion& node) {
    return node.opset() < 13 ? counting(node.axis(1), node.in(0).rank()) : Shape{node.axis(-1)};
}

template <bool Logarithm>
Symbols expand_softmax(const Expansion& node) {
    if (!Logarithm && node.in(0).dtype() == DType::F32) {
        return {};
    }
    const Shape axes = softmax_axes(node);
    const Symbol lowered = node.in(0) - node.in(0).reduce("ReduceMax", axes);
    const Symbol powers = lowered.map("Exp");
    if (!Logarithm) {
        return {powers / powers.reduce("ReduceSum", axes)};
    }
    // The greatest power is 1, and a sum with it would lose the logarithm of a near certainty. So
    // the others are summed apart, and the last term makes up for what adding 1 has rounded away.
    const Symbol ones = powers.map("Floor");
    const Symbol rest =
        (powers - ones).reduce("ReduceSum", axes) + (ones.reduce("ReduceSum", axes) - 1);
    const Symbol total = rest + 1;
    return {lowered - (total.map("Log") + (rest - (total - 1)) / total)};
}

struct Moments {
    Symbol mean;
    Symbol centred;
    Symbol variance;
};

Moments moments_of(const Symbol& x, const Shape& axes) {
    const Symbol mean = x.reduce("ReduceMean", axes);
    const Symbol centred = x - mean;
    return {mean, centred, (centred * centred).reduce("ReduceMean", axes)};
}

float epsilon_of(const Expansion& node) {
    return node.attributes().get("epsilon", 1e-5F);
}

Symbol wide(const Symbol& x) {
    return x && is_narrow_float(x.dtype()) ? x.cast(DType::F32) : x;
}

Symbols expand_layer_norm(const Expansion& node) {
    const Symbol& x = node.in(0);
    const int axis = node.axis(-1);
    const DType stash = node.dtype("stash_type", DType::F32);
    Symbols results;
    if (is_narrow_float(x.dtype()) || (x.dtype() == DType::F32 && stash != DType::F32)) {
        results = node.again({wide(x), wide(node.in(1)), wide(node.optional(2))},
                             node.some("axis epsilon"));
    } else if (x.dtype() == DType::F32 && x.count() > 0 &&
               spans_row(node.in(1).type(), x.type(), axis) &&
               (!node.has(2) || spans_row(node.in(2).type(), x.type(), axis))) {
        return {};
    } else {
        const Moments moments = moments_of(x, counting(axis, x.rank()));
        const Symbol inverse = (moments.variance + epsilon_of(node)).map("Sqrt").map("Reciprocal");
        results = {moments.centred * inverse * node.in(1) + node.optional(2), moments.mean,
                   inverse};
    }
    for (size_t i = 0; i < results.size(); ++i) {
        results[i] = results[i].cast(i == 0 ? x.dtype() : stash);
    }
    return results;
}

Symbols expand_rms_norm(const Expansion& node) {
    const Symbol x = wide(node.in(0));
    const Symbol power = (x * x).reduce("ReduceMean", counting(node.axis(-1), x.rank()));
    const Symbol inverse = (power + epsilon_of(node)).map("Sqrt").map("Reciprocal");
    return {(x * inverse).cast(node.in(1).dtype()) * node.in(1), inverse};
}

// Before opset 21, GroupNormalization has a scale and a bias for each group, not for each channel.
Symbols expand_group_norm(const Expansion& node) {
    const Symbol& x = node.in(0);
    const int64_t groups = node.attributes().integer("num_groups", x.size(1));
    require(groups > 0 && x.size(1) % groups == 0, "{} channels do not make {} groups", x.size(1),
            groups);
    const Symbol rows = x.reshape({x.size(0), groups, x.type().count(1, x.rank()) / groups});
    const Symbol unit = make("LayerNormalization", {rows, x.scalar(1).expand({rows.size(2)})},
                             node.some("epsilon"));
    const Symbol shaped = node.in(1).count() == x.size(1) ? unit.reshape(x.shape()) : unit;
    return {(shaped * node.in(1).along(1, shaped.rank()) + node.in(2).along(1, shaped.rank()))
                .reshape(x.shape())};
}

Symbols expand_batch_norm(const Expansion& node) {
    const Symbol& given = node.in(0);
    const bool training = node.opset() < 14
                              ? node.wants(1) || node.wants(2) || node.wants(3) || node.wants(4)
                              : node.attributes().flag("training_mode");
    if (!training && given.rank() >= 2 && node.in(1).rank() == 1 &&
        (given.dtype() == DType::F32 || given.dtype() == DType::F16)) {
        Symbols inputs{given};
        bool converted = false;
        for (size_t i = 1; i < node.inputs().size(); ++i) {
            converted = converted || node.in(i).dtype() != DType::F32;
            inputs.push_back(node.in(i).cast(DType::F32));
        }
        return converted ? node.again(inputs, node.some("epsilon")) : Symbols{};
    }
    const Symbol x = wide(given.rank() == 1 ? given.unsqueeze(1) : given);
    // With spatial=0, in old opsets, the parameters have all axes but the batch.
    const auto parameter = [&](size_t i) {
        const Symbol values = node.in(i).cast(x.dtype());
        return values.rank() > 1 ? values : values.along(1, x.rank());
    };
    Shape axes = counting(2, node.in(1).rank() > 1 ? 2 : x.rank());
    axes.push_back(0);
    const Moments moments =
        training ? moments_of(x, axes) : Moments{parameter(3), x - parameter(3), parameter(4)};
    const Symbol scale = parameter(1) / (moments.variance + epsilon_of(node)).map("Sqrt");
    const double momentum = node.attributes().get("momentum", 0.9F);
    const auto shaped = [&](const Symbol& statistic) {
        return statistic.reshape(node.in(3).shape()).cast(node.in(3).dtype());
    };
    return {(moments.centred * scale + parameter(2)).reshape(given.shape()).cast(given.dtype()),
            node.in(3) * momentum + shaped(moments.mean) * (1 - momentum),
            node.in(4) * momentum + shaped(moments.variance) * (1 - momentum), shaped(moments.mean),
            shaped(moments.variance)};
}

Symbols expand_mean_variance(const Expansion& node) {
    const Shape axes = node.attributes().get("axes", Shape{0, 2, 3});
    const Moments moments =
        moments_of(node.in(0), axes.empty() ? counting(0, node.in(0).rank()) : axes);
    return {moments.centred /
            (moments.variance.map("Sqrt") + node.attributes().get("epsilon", 1e-9F))};
}

Symbols expand_unit_length(const Expansion& node) {
    const Symbol& x = node.in(0);
    const int64_t p = node.attributes().integer("p", 2);
    require(p == 1 || p == 2, "p={} is not valid; it may be 1 or 2", p);
    const Symbol norm = x.reduce(p == 1 ? "ReduceL1" : "ReduceL2", {node.axis(-1)});
    return {x / where(make("Equal", {norm, x.scalar(0)}), x.scalar(1), norm)};
}

Symbols expand_response(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Attributes& given = node.attributes();
    const int64_t size = given.get<int64_t>("size");
    require(size >= 1 && size < 1 << 16, "size={} is out of range", size);
    // The table of weights is f32, so f64 is scaled afterwards.
    const double share = given.get("alpha", 1e-4F) / static_cast<double>(size);
    const double weight = x.dtype() == DType::F64 ? 1 : share;
    Shape positions;
    std::vector<float> weights;
    for (int64_t channel = 0; channel < x.size(1) && x.count() > 0; ++channel) {
        for (const int64_t other : counting(channel - (size - 1) / 2, channel + size / 2 + 1)) {
            const bool inside = other >= 0 && other < x.size(1);
            positions.push_back(inside ? other : 0);
            weights.push_back(inside ? static_cast<float>(weight) : 0);
        }
    }
    if (positions.empty()) {
        return {x};
    }
    const Symbol sums = resampled(x * x, 1, size, positions, weights);
    const Symbol base = (x.dtype() == DType::F64 ? sums * share : sums) + given.get("bias", 1.0F);
    return {x * (base.map("Log") * -given.get("beta", 0.75F)).map("Exp")};
}

constexpr auto kNormalizationOperators = std::to_array<Operator>({
    Operator{"BatchNormalization", 5, 5, "epsilon momentum spatial is_test training_mode",
             infer_batch_norm, prepare_batch_norm, cost_per_element<2>, LayoutRule::Follows}
        .with(expand_batch_norm)
        .with(Takes::AnyType),
    // The same along any `axis`, and with the gradient of its result as a sixth input.
    Operator{"FrozenBatchNorm", 5, 5, "", infer_batch_norm, prepare_batch_norm, cost_per_element<2>}
        .with(Takes::AnyType)
        .hidden(),
    Operator{"FrozenBatchNormGrad", 6, 6, "", infer_batch_norm, prepare_batch_norm,
             batch_norm_backward_cost}
        .with(LayoutRule::Alike, 0b100001)
        .with(Takes::AnyType)
        .hidden(),
    composite("GroupNormalization", 3, 3, "epsilon num_groups stash_type", expand_group_norm,
              Takes::WideTypes),
    composite("InstanceNormalization", 3, 3, "epsilon", expand_group_norm, Takes::WideTypes),
    Operator{"LayerNormalization", 2, 3, "axis epsilon stash_type", infer_layer_norm,
             prepare_layer_norm, cost_per_element<7>}
        .with(expand_layer_norm)
        .with(Takes::AnyType),
    composite("LogSoftmax", 1, 1, "axis", expand_softmax<true>, Takes::WideTypes),
    composite("LpNormalization", 1, 1, "axis p", expand_unit_length, Takes::WideTypes),
    composite("LRN", 1, 1, "alpha beta bias size", expand_response, Takes::WideTypes),
    composite("MeanVarianceNormalization", 1, 1, "axes epsilon", expand_mean_variance,
              Takes::WideTypes),
    composite("RMSNormalization", 2, 2, "axis epsilon stash_type", expand_rms_norm),
    // ONNX Runtime's name for it, which it writes in the default domain.
    composite("SimplifiedLayerNormalization", 2, 2, "axis epsilon stash_type", expand_rms_norm),
    Operator{"Softmax", 1, 1, "axis", infer_softmax, prepare_softmax, cost_per_element<5>}.with(
        expand_softmax<false>),
});

}  // namespace

std::span<const Operator> normalization_operators() {
    return kNormalizationOperators;
}

}  // namespace opscope::engine
