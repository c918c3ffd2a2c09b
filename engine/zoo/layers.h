// The layers that the zoo's networks are made of. Their weights are drawn so that a layer and a
// ReLU after it keep the size of the activations, as He's initialisation does.
#pragma once

#include <array>
#include <optional>

#include "engine/zoo/builder.h"

namespace opscope::engine {

inline constexpr int64_t kImageNetClasses = 1000;
/// The gain of a layer whose input or result passes no ReLU.
inline constexpr float kLinearGain = 0.7F;
/// The gain at the end of a residual branch, which keeps the sum of many in a normal range.
inline constexpr float kBranchGain = 0.25F;

/// A value with its number of channels, or with the size of its last axis.
struct Features {
    ValueId value = kAbsent;
    int64_t width = 0;
};

struct Filter {
    int64_t out = 0;
    int64_t size = 1;
    int64_t stride = 1;
    std::optional<int64_t> pad;      ///< half of the filter unless given
    std::optional<int64_t> columns;  ///< of a filter that is not square; `size` is then its rows
    int64_t groups = 1;
    int64_t dilation = 1;
    float gain = 1;
    std::optional<float> epsilon;  ///< of the BatchNormalization that follows
};

struct Pool {
    int64_t size = 3;
    int64_t stride = 2;
    int64_t pad = 0;
    bool ceil = false;
};

/// An input named "images", with an open batch.
Features images(Builder& net, int64_t size, int64_t channels = 3);
/// The same in any size, which is 224 x 224 unless the user says otherwise.
Features images_of_any_size(Builder& net);

/// An operator that keeps the width, as the node NAME.relu or the like.
Features activated(Builder& net, const std::string& op, const std::string& name, Features x,
                   AttributeMap attributes = {});
inline Features relu(Builder& net, const std::string& name, Features x) {
    return activated(net, "Relu", name, x);
}
Features dropout(Builder& net, const std::string& name, Features x, float ratio);
/// The node NAME.add.
Features residual(Builder& net, const std::string& name, Features x, Features y);
/// Along axis 1.
Features joined(Builder& net, const std::string& name, const std::vector<Features>& parts);
Features max_pool(Builder& net, const std::string& name, Features x, Pool pool);
/// Twice the rows and the columns, by repeating them.
Features upsampled(Builder& net, const std::string& name, Features x);
Features batch_norm(Builder& net, const std::string& name, Features x, float gain = 1,
                    std::optional<float> epsilon = {});

/// A layer with its weights, which several nodes may share.
struct Layer {
    std::string op;
    ValueIds weights;
    Attributes attributes;
    int64_t out = 0;

    Features operator()(Builder& net, const std::string& name, Features x) const;
};

Layer conv_layer(Builder& net, const std::string& name, int64_t in, const Filter& filter,
                 bool bias = true);
/// On a matrix, with weights of (out, in).
Layer dense_layer(Builder& net, const std::string& name, int64_t in, int64_t out, float gain = 1,
                  bool bias = true);

Features conv(Builder& net, const std::string& name, Features x, const Filter& filter,
              bool bias = true);
Features conv_relu(Builder& net, const std::string& name, Features x, const Filter& filter);
/// Without a bias. The gain is that of the BatchNormalization.
Features conv_norm(Builder& net, const std::string& name, Features x, const Filter& filter);
Features conv_norm_relu(Builder& net, const std::string& name, Features x, const Filter& filter);
Features dense(Builder& net, const std::string& name, Features x, int64_t out, float gain = 1);
Features dense_relu(Builder& net, const std::string& name, Features x, int64_t out);
/// An image of this many pixels, as a row.
Features flatten(Builder& net, const std::string& name, Features x, int64_t pixels);

/// Ends a classifier with the mean over the pixels, and a dense layer to "logits".
Graph classify(Builder& net, Features x, int64_t classes = kImageNetClasses, float dropped = 0);

}  // namespace opscope::engine
