// Softmax, and layer and batch normalisation, in f32.
#include <algorithm>
#include <array>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/kernels/simd.h"
#include "engine/kernels/strided.h"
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
    for (auto row = static_cast<Index>(rows.begin); row < rows.end; ++row) {
        if (inner == 1) {
            simd::softmax(in + row * length, out + row * length, length);
            continue;
        }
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

Types infer_layer_norm(const Context& context) {
    context.expect_dtype(DType::F32);
    const TensorType& input = context.in(0);
    const int axis = context.axis(-1);
    const int64_t length = input.count(axis, input.rank());
    for (int i = 1; i <= (context.has(2) ? 2 : 1); ++i) {
        const TensorType& given = context.in(i);
        require(given.count() == length &&
                    given.count(std::max(0, given.rank() - input.rank() + axis), given.rank()) ==
                        length &&
                    broadcast_shapes(given.shape, input.shape) == input.shape,
                "input {} is {}, and must have one value for each normalised element", i,
                given.text());
    }
    TensorType statistics = input;
    std::fill(statistics.shape.begin() + axis, statistics.shape.end(), 1);
    return {input, statistics, statistics};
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
    context.expect_dtype(DType::F32);
    const TensorType& input = context.in(0);
    require(!context.attributes().flag("training_mode"),
            "training mode is not supported; export the model for inference");
    require(input.rank() >= 2, "the input needs a batch and a channel axis");
    for (int i = 1; i < 5; ++i) {
        require(context.in(i).shape == Shape{input.shape[1]},
                "input {} is {}, and must have one value for each of {} channels", i,
                context.in(i).text(), input.shape[1]);
    }
    return {input};
}

// The scale and the shift either run along the row, or hold for all of it.
void scale_shift_row(const Row& row) {
    const float* in = row.at<float>(1);
    auto* out = row.at<float>(0);
    if (row.step[2] == 1) {
        simd::scale_shift(in, row.at<float>(2), row.at<float>(3), out, row.count);
    } else {
        simd::arithmetic(simd::Arithmetic::Mul, in, 1, row.at<float>(2), 0, out, row.count);
        simd::arithmetic(simd::Arithmetic::Add, out, 1, row.at<float>(3), 0, out, row.count);
    }
}

Kernel prepare_batch_norm(const Context& context) {
    const TensorType& out = context.out();
    const int64_t channels = out.shape[1];
    const Access image{DType::F32, out.strides()};
    Access per_channel{DType::F32, Shape(out.rank())};
    per_channel.strides[1] = 1;
    const StridedLoop loop(out.shape, {image, image, per_channel, per_channel}, context.index());
    const float epsilon = context.attributes().get("epsilon", 1e-5F);
    return {.implementation = indexed_name("simd:scale_shift", context.index()),
            .run =
                [=](const Buffers& io) {
                    auto* scale = reinterpret_cast<float*>(io.scratch);
                    float* shift = scale + channels;
                    for (int64_t c = 0; c < channels; ++c) {
                        scale[c] = io.in<float>(1)[c] / std::sqrt(io.in<float>(4)[c] + epsilon);
                        shift[c] = io.in<float>(2)[c] - io.in<float>(3)[c] * scale[c];
                    }
                    loop.run(scale_shift_row, io.out(), {io.in(0), scale, shift});
                },
            .scratch_bytes = 2 * channels * sizeof(float),
            .keys = {"index"}};
}

constexpr auto kRows = std::to_array<Operator>({
    {"BatchNormalization", 5, 5, "epsilon momentum spatial is_test training_mode", infer_batch_norm,
     prepare_batch_norm, cost_per_element<2>, LayoutRule::Follows},
    {"LayerNormalization", 2, 3, "axis epsilon stash_type", infer_layer_norm, prepare_layer_norm,
     cost_per_element<7>},
    {"Softmax", 1, 1, "axis", infer_softmax, prepare_softmax, cost_per_element<5>},
});

}  // namespace

std::span<const Operator> normalization_operators() {
    return kRows;
}

}  // namespace opscope::engine
