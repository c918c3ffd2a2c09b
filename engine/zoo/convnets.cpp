// The convolutional networks that have no batch normalisation.
#include <algorithm>

#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

// Caffe's pools round their size up.
constexpr Pool kCaffePool{.ceil = true};

Graph dense_classifier(Builder& net, Features x, int64_t pixels) {
    x = flatten(net, "flatten", x, pixels);
    for (const char* name : {"fc6", "fc7"}) {
        x = dropout(net, name, dense_relu(net, name, x, 4096), 0.5F);
    }
    const Layer last = dense_layer(net, "fc8", x.width, kImageNetClasses, kLinearGain);
    return net.finish({last(net, "logits", x).value});
}

// For a network whose last convolution has a channel for each class.
Graph pooled_logits(Builder& net, Features x) {
    return net.finish(
        {net.add("Flatten", "logits", {net.add("GlobalAveragePool", "avgpool", {x.value})})});
}

}  // namespace

Features vgg_stage(Builder& net, Features x, int stage, int layers) {
    const int64_t width = std::min<int64_t>(int64_t{32} << stage, 512);
    for (int layer = 1; layer <= layers; ++layer) {
        x = conv_relu(net, fmt::format("conv{}_{}", stage, layer), x, {width, 3});
    }
    return x;
}

Graph vgg(Builder& net, int layers) {
    Features x = images(net, 224);
    for (int stage = 1; stage <= 5; ++stage) {
        x = vgg_stage(net, x, stage, stage <= 2 ? 2 : layers);
        x = max_pool(net, fmt::format("pool{}", stage), x, {2});
    }
    return dense_classifier(net, x, 7 * 7);
}

Graph caffenet(Builder& net) {
    const auto pool_norm = [&](const std::string& name, Features x) {
        return activated(net, "LRN", name, max_pool(net, name, x, kCaffePool),
                         {{"size", int64_t{5}}});
    };
    Features x = pool_norm("pool1", conv_relu(net, "conv1", images(net, 227), {96, 11, 4, 0}));
    x = pool_norm("pool2", conv_relu(net, "conv2", x, {.out = 256, .size = 5, .groups = 2}));
    x = conv_relu(net, "conv3", x, {384, 3});
    x = conv_relu(net, "conv4", x, {.out = 384, .size = 3, .groups = 2});
    x = conv_relu(net, "conv5", x, {.out = 256, .size = 3, .groups = 2});
    return dense_classifier(net, max_pool(net, "pool5", x, kCaffePool), 6 * 6);
}

Graph network_in_network(Builder& net) {
    const auto block = [&](int number, Features x, const Filter& filter, int64_t out) {
        x = conv_relu(net, fmt::format("conv{}", number), x, filter);
        x = conv_relu(net, fmt::format("cccp{}", 2 * number - 1), x, {filter.out});
        return conv_relu(net, fmt::format("cccp{}", 2 * number), x, {out});
    };
    Features x = images(net, 224);
    x = max_pool(net, "pool1", block(1, x, {96, 11, 4, 0}, 96), kCaffePool);
    x = max_pool(net, "pool2", block(2, x, {256, 5}, 256), kCaffePool);
    x = max_pool(net, "pool3", block(3, x, {384, 3}, 384), kCaffePool);
    return pooled_logits(net,
                         block(4, dropout(net, "pool3", x, 0.5F), {1024, 3}, kImageNetClasses));
}

Graph squeezenet(Builder& net, int minor_version) {
    const bool first = minor_version == 0;
    const std::array pooled = first ? std::array{2, 5, 9} : std::array{2, 4, 6};
    Features x = conv_relu(net, "conv1", images_of_any_size(net),
                           first ? Filter{96, 7, 2, 0} : Filter{64, 3, 2, 0});
    for (int number = 2; number <= 9; ++number) {
        if (std::ranges::count(pooled, number) > 0) {
            x = max_pool(net, fmt::format("pool{}", number - 1), x, kCaffePool);
        }
        const std::string name = fmt::format("fire{}", number);
        const int64_t width = int64_t{64} * (number / 2);
        x = conv_relu(net, name + ".squeeze", x, {width / 4});
        x = joined(net, name,
                   {conv_relu(net, name + ".expand1x1", x, {width}),
                    conv_relu(net, name + ".expand3x3", x, {width, 3})});
    }
    x = dropout(net, "fire9", x, 0.5F);
    return pooled_logits(net, conv_relu(net, "conv10", x, {.out = kImageNetClasses, .gain = 0.5F}));
}

Graph super_resolution(Builder& net) {
    constexpr int64_t kFactor = 3;
    Features x = conv_relu(net, "conv1", images(net, 224, 1), {64, 5});
    x = conv_relu(net, "conv2", x, {64, 3});
    x = conv_relu(net, "conv3", x, {32, 3});
    x = conv(net, "conv4", x, {.out = kFactor * kFactor, .size = 3, .gain = kLinearGain});
    return net.finish({net.add("DepthToSpace", "upscaled", {x.value},
                               {{{"blocksize", kFactor}, {"mode", "CRD"}}})});
}

Graph a3c(Builder& net) {
    constexpr int64_t kAtariActions = 18;
    Features x = conv_relu(net, "conv1", images(net, 84, 4), {16, 8, 4, 0});
    x = conv_relu(net, "conv2", x, {32, 4, 2, 0});
    x = dense_relu(net, "fc", flatten(net, "flatten", x, 9 * 9), 256);
    const ValueId logits = dense(net, "logits", x, kAtariActions, kLinearGain).value;
    return net.finish({logits, net.add("Softmax", "policy", {logits}),
                       dense(net, "value", x, 1, kLinearGain).value});
}

}  // namespace opscope::engine
