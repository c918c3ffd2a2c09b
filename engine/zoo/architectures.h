// The architectures behind the zoo's names. docs/models.md gives their configurations.
#pragma once

#include "engine/zoo/layers.h"

namespace opscope::engine {

using Stages = std::array<int, 4>;

struct ResNet {
    enum class Block : uint8_t { Basic, Bottleneck, SqueezeExcite };

    Stages blocks{};
    Block kind = Block::Bottleneck;
    int64_t groups = 1;  ///< above 1 for a ResNeXt, whose first groups have 4 channels each
};

/// The result of each stage. A block's stride lies in its 3 x 3 convolution.
std::array<Features, 4> resnet_stages(Builder& net, Features x, const ResNet& form);
Graph resnet(Builder& net, const ResNet& form);
/// With the normalisation and the ReLU before each convolution.
Graph resnet_v2(Builder& net, Stages blocks);

/// The 3 x 3 convolutions between two of VGG's pools. Stages count from 1.
Features vgg_stage(Builder& net, Features x, int stage, int layers);
/// With this many layers in each of the last three stages.
Graph vgg(Builder& net, int layers);
Graph caffenet(Builder& net);
Graph network_in_network(Builder& net);
Graph squeezenet(Builder& net, int minor_version);
Graph super_resolution(Builder& net);
Graph a3c(Builder& net);

Graph googlenet(Builder& net);
Graph inception_v3(Builder& net);

/// On CIFAR-10's images, at a quarter of the width.
Graph small_mobilenet(Builder& net);
Graph mobilenet_v2(Builder& net, double multiplier);
Graph xception(Builder& net);

Graph ssd(Builder& net);
Graph yolo_v3(Builder& net);
/// Faster R-CNN, or with `masks` Mask R-CNN.
Graph rcnn(Builder& net, bool masks);

/// The encoder and its pooler, with heads of 64 elements.
Graph bert(Builder& net, int layers, int64_t width);
/// Two layers of LSTM over the words of the Penn Treebank.
Graph language_model(Builder& net, int64_t width, float dropped);
/// Of Llama's kind, with a cache, and heads of 64 elements of which four share their keys.
Graph decoder(Builder& net, int layers, int64_t width, int64_t vocabulary);
Graph gnmt(Builder& net);
Graph drmm(Builder& net);
Graph wavernn(Builder& net);

/// A reshape between two transpositions.
Graph reshape_chain(Builder& net);
/// A reshape of a convolution's result, which is channels-last.
Graph conv_reshape(Builder& net);
/// A detector's first dense layer, on as many boxes as have a positive score.
Graph box_head(Builder& net);

}  // namespace opscope::engine
