// The internal operators of a training step. All else in it is an ordinary operator.
//
// Real operands are f32. An *image* is (batch, channels, spatial...) and lies channels-last; every
// other operand is plain. `dy` is the gradient of the forward result `y`. A *window* is the
// attributes `kernel_shape`, `strides`, `dilations` and `pads`, all spelled out as in ONNX.
#pragma once

#include "engine/ops/operator.h"

namespace opscope::engine {

/// (a, b), each of rank 2 or more, to their product. `transA` and `transB` swap the last two axes
/// of an operand, and the others broadcast. Its operands may also have 16 bits, as MatMul's.
inline constexpr const char* kMatMulTransposed = "MatMulTransposed";

/// (image dy, weights) to the image dx, of the attribute `shape`. With a window and `group`.
inline constexpr const char* kConvGradData = "ConvGradData";
/// (image dy, image x) to the gradient of the weights, of `shape`. With a window and `group`.
inline constexpr const char* kConvGradWeights = "ConvGradWeights";

/// (image dy, image x) to the image dx. Of equal maxima the first gets the gradient. With a window
/// and `ceil_mode`.
inline constexpr const char* kMaxPoolGrad = "MaxPoolGrad";
/// (image dy) to the image dx, of `shape`. With a window, `ceil_mode` and `count_include_pad`.
/// With `sum`, nothing is divided.
inline constexpr const char* kAveragePoolGrad = "AveragePoolGrad";

/// (image x, gamma, beta) to (image y, mean, variance) by the batch's own statistics. The variance
/// divides by the count. With `epsilon`. The image may have no spatial axes.
inline constexpr const char* kBatchNormTraining = "BatchNormTraining";
/// (image dy, image x, gamma, mean, variance) to (image dx, dgamma, dbeta). With `epsilon`.
/// For stored statistics there is FrozenBatchNormGrad, in normalization.cpp.
inline constexpr const char* kBatchNormGrad = "BatchNormGrad";
/// (dy, x, gamma) to (dx, dgamma, dbeta), over the axes from `axis` on. With `epsilon`. The last
/// two have gamma's shape.
inline constexpr const char* kLayerNormGrad = "LayerNormGrad";
/// (image dy, image x) to the image dx. With LRN's attributes.
inline constexpr const char* kLrnGrad = "LrnGrad";
/// (dy, y) to dx, along `axis`.
inline constexpr const char* kSoftmaxGrad = "SoftmaxGrad";

/// (dy, v) to dx, all three in one layout, for the activation that `epilogue_of` reads.
/// For Sigmoid and Tanh v is the result, and otherwise the input.
inline constexpr const char* kActivationGrad = "ActivationGrad";
/// (dy, indices) to the gradient of Gather's data, of `shape`: zeros, to which each slice of dy is
/// added at its index along `axis`. Indices are i32 or i64, and may be negative or repeated.
inline constexpr const char* kGatherGrad = "GatherGrad";
/// (dy) to the stretch of `count` positions from `start` along `axis`, in dy's layout.
inline constexpr const char* kConcatGrad = "ConcatGrad";
/// (x, optional i64 count of steps) to x / (1 - `ratio`), or to 0 for element i where the top 24
/// bits of random_bits(random_bits(`seed`, count), i) are below `ratio` x 2^24. It is its own
/// gradient, so no mask is stored.
inline constexpr const char* kDrop = "Drop";

/// (the seven inputs of Steps, its first result, and the gradients of its three results, each
/// optional) to the gradients of (the projections, the recurrence, the first hidden state, the
/// first cell, the peepholes, the inner bias). With the attributes of Steps, in recurrent.cpp.
inline constexpr const char* kStepsGrad = "StepsGrad";

// An update gives the next value of each state that it reads, in the same order. `Value::replaces`
// puts that result in the state's own memory. A moment below 1e-30 becomes 0.

/// (w, v, dw) to (w, v): v = `momentum` v + dw + `decay` w; w -= `rate` v.
inline constexpr const char* kSgdUpdate = "SgdUpdate";
/// (w, m, v, dw, i64 count of steps, from 1) to (w, m, v): m and v follow dw and its square by
/// `beta1` and `beta2`; u = unbiased m / (sqrt(unbiased v) + `epsilon`) + `decay` w; w -= `rate` u.
/// With `layerwise` it is LAMB: u is scaled by |w| / |u|, unless either is 0.
inline constexpr const char* kAdamUpdate = "AdamUpdate";
/// (average, x) to `momentum` average + (1 - `momentum`) x.
inline constexpr const char* kAverageUpdate = "AverageUpdate";

std::span<const Operator> backward_layer_operators();
std::span<const Operator> backward_element_operators();
std::span<const Operator> backward_recurrent_operators();
std::span<const Operator> update_operators();

/// The row of one of these.
constexpr Operator training_row(std::string_view name, int min_inputs, int max_inputs,
                                Types (*infer)(const Context&), Kernel (*prepare)(const Context&),
                                Cost (*cost)(const Context&)) {
    return Operator{name, min_inputs, max_inputs, "", infer, prepare, cost}
        .with(Takes::OnlyF32)
        .hidden();
}

}  // namespace opscope::engine
