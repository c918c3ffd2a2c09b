// The networks of depthwise convolutions: both MobileNets, and Xception.
#include <algorithm>

#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

Filter depthwise(Features x, int64_t stride = 1) {
    return {.out = x.width, .size = 3, .stride = stride, .groups = x.width};
}

// The nearest multiple of 8, but no more than a tenth too few.
int64_t rounded_width(double width) {
    const int64_t nearest = std::max<int64_t>(static_cast<int64_t>(width + 4) / 8 * 8, 8);
    return static_cast<double>(nearest) < 0.9 * width ? nearest + 8 : nearest;
}

Features conv_norm_relu6(Builder& net, const std::string& name, Features x, const Filter& filter) {
    x = conv_norm(net, name, x, filter);
    return {net.add("Clip", name + ".relu6", {x.value, net.number(0), net.number(6)}), x.width};
}

Features inverted_residual(Builder& net, const std::string& name, Features x, int64_t expansion,
                           int64_t out, int64_t stride) {
    Features y = x;
    if (expansion > 1) {
        y = conv_norm_relu6(net, name + ".expand", x, {expansion * x.width});
    }
    y = conv_norm_relu6(net, name + ".depthwise", y, depthwise(y, stride));
    const bool adds = stride == 1 && out == x.width;
    y = conv_norm(net, name + ".project", y,
                  {.out = out, .gain = adds ? kBranchGain : kLinearGain});
    return adds ? residual(net, name, y, x) : y;
}

Features separable(Builder& net, const std::string& name, Features x, int64_t out, float gain) {
    x = conv(net, name + ".depthwise", x, depthwise(x), /*bias=*/false);
    return conv_norm(net, name + ".pointwise", x, {.out = out, .gain = gain * kLinearGain});
}

// A block that changes the width also halves the image.
Features xception_block(Builder& net, int number, Features x, const Shape& widths) {
    const std::string name = fmt::format("block{}", number);
    const bool halves = widths.back() != x.width;
    Features y = x;
    if (halves) {
        x = conv_norm(net, name + ".skip", x, {.out = widths.back(), .stride = 2, .gain = 0.5F});
    }
    for (size_t i = 0; i < widths.size(); ++i) {
        const std::string part = fmt::format("{}.conv{}", name, i + 1);
        if (number > 1 || i > 0) {
            y = relu(net, part, y);
        }
        y = separable(net, part, y, widths[i], i + 1 == widths.size() ? kBranchGain : 1);
    }
    return residual(net, name, halves ? max_pool(net, name + ".pool", y, {3, 2, 1}) : y, x);
}

}  // namespace

Graph small_mobilenet(Builder& net) {
    constexpr std::array kWidths{16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256};
    Features x = conv_norm_relu(net, "conv1", images(net, 32), {8, 3, 2});
    for (size_t i = 0; i < kWidths.size(); ++i) {
        const std::string name = fmt::format("block{}", i + 1);
        const int64_t stride = i > 0 && kWidths[i] != x.width ? 2 : 1;
        x = conv_norm_relu(net, name + ".depthwise", x, depthwise(x, stride));
        x = conv_norm_relu(net, name + ".pointwise", x, {kWidths[i]});
    }
    return classify(net, x, 10);
}

Graph mobilenet_v2(Builder& net, double multiplier) {
    struct Stage {
        int width, blocks, stride;
    };
    constexpr auto kStages = std::to_array<Stage>(
        {{16, 1, 1}, {24, 2, 2}, {32, 3, 2}, {64, 4, 2}, {96, 3, 1}, {160, 3, 2}, {320, 1, 1}});
    Features x = conv_norm_relu6(net, "conv1", images_of_any_size(net),
                                 {rounded_width(32 * multiplier), 3, 2});
    int number = 0;
    for (const auto& [width, blocks, stride] : kStages) {
        for (int i = 0; i < blocks; ++i) {
            ++number;
            x = inverted_residual(net, fmt::format("block{}", number), x, number == 1 ? 1 : 6,
                                  rounded_width(width * multiplier), i == 0 ? stride : 1);
        }
    }
    return classify(net, conv_norm_relu6(net, "conv2", x, {1280}), kImageNetClasses, 0.2F);
}

Graph xception(Builder& net) {
    Features x = conv_norm_relu(net, "conv1", images(net, 299), {32, 3, 2, 0});
    x = conv_norm_relu(net, "conv2", x, {64, 3, 1, 0});
    int number = 0;
    for (const int64_t width : {128, 256, 728}) {
        x = xception_block(net, ++number, x, Shape(2, width));
    }
    while (number < 11) {
        x = xception_block(net, ++number, x, Shape(3, 728));
    }
    x = xception_block(net, ++number, x, {728, 1024});
    x = relu(net, "conv3", separable(net, "conv3", x, 1536, 1));
    return classify(net, relu(net, "conv4", separable(net, "conv4", x, 2048, 1)));
}

}  // namespace opscope::engine
