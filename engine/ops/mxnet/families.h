// The families of MXNet's operators, and the pieces that several of them share.
#pragma once

#include "engine/ops/expansion.h"
#include "engine/ops/mxnet/settings.h"

namespace opscope::engine::mxnet {

inline constexpr std::string_view kPrefix = "mxnet.";

std::span<const Operator> arithmetic_rows();
std::span<const Operator> detection_rows();
std::span<const Operator> image_rows();
std::span<const Operator> indexing_rows();
std::span<const Operator> int8_rows();
std::span<const Operator> layer_rows();
std::span<const Operator> reduction_rows();
std::span<const Operator> sequence_rows();
std::span<const Operator> shape_rows();

/// The name, without the prefix, of the row that does an operator's work. An unknown one is kept.
std::string row_name(const std::string& type);

/// The node's operator, without the prefix.
inline std::string_view op_of(const Expansion& node) {
    return std::string_view(node.op()).substr(kPrefix.size());
}

/// Whether the node follows NumPy, which has scalars and booleans, and sizes of 0.
inline bool is_numpy(const Expansion& node) {
    return op_of(node).starts_with("_np");
}

/// MXNet's classic operators give a vector of one element in place of a scalar.
inline Symbol without_scalars(const Expansion& node, const Symbol& result) {
    return result.rank() == 0 && !is_numpy(node) ? result.reshape({1}) : result;
}

inline Symbol clamp(const Symbol& x, double low, double high) {
    return make("Clip", {x, x.scalar(low), x.scalar(high)});
}

/// Indices, which MXNet mostly holds as floats, as i64 and clipped to an axis of `size`.
inline Symbol clipped_indices(const Symbol& indices, int64_t size) {
    return clamp(indices.cast(DType::I64), 0, static_cast<double>(size - 1));
}

/// An `act_type` of Activation or of LeakyReLU that needs no weights.
Symbol activate(const Symbol& x, const std::string& type, float slope);

/// A product's parts, which the int8 operators put together in their own way.
struct Product {
    Shape weight_shape;
    bool has_bias = false;
    std::string_view op;
    AttributeMap attributes;
};
/// Both take data with its channels on axis 1.
Product convolution_of(const Settings& settings, const Shape& data);
Product dense_of(const Settings& settings, const Shape& data);
/// The matrix that FullyConnected multiplies, and its result in the shape that MXNet gives.
Symbol dense_rows(const Settings& settings, const Symbol& data);
Symbol dense_result(const Settings& settings, const Shape& data, const Symbol& rows);

/// BatchNorm's gamma, beta, mean and variance, which are the node's inputs from `first` on.
Symbols batch_statistics(const Expansion& node, size_t first, int64_t channels, DType dtype);
Symbol batch_norm(const Expansion& node, const Symbol& data);
Symbol pool(const Settings& settings, const Symbol& data);

}  // namespace opscope::engine::mxnet
