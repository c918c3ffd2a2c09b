#include <cmath>

#include "engine/zoo/architectures.h"
#include "engine/zoo/builder.h"

namespace opscope::engine {
namespace {

struct Filter {
    int64_t in = 0;
    int64_t out = 0;
    int64_t size = 1;
    int64_t stride = 1;
    float gain = 1;
};

ValueId conv_norm(Builder& net, const std::string& name, ValueId x, Filter filter) {
    const auto fan_in = static_cast<float>(filter.in * filter.size * filter.size);
    const ValueId weights =
        net.weight(name + ".weight", {filter.out, filter.in, filter.size, filter.size}, 0,
                   std::sqrt(2 / fan_in));
    x = net.add("Conv", name, {x, weights},
                {{{"strides", Shape(2, filter.stride)}, {"pads", Shape(4, filter.size / 2)}}});
    const std::string norm = name + ".bn";
    return net.add("BatchNormalization", norm,
                   {x, net.weight(norm + ".weight", {filter.out}, filter.gain, filter.gain / 10),
                    net.weight(norm + ".bias", {filter.out}, 0, 0.1F),
                    net.weight(norm + ".running_mean", {filter.out}, 0, 0.1F),
                    net.weight(norm + ".running_var", {filter.out}, 1, 0.1F)});
}

ValueId conv_norm_relu(Builder& net, const std::string& name, ValueId x, Filter filter) {
    return net.add("Relu", name + ".relu", {conv_norm(net, name, x, filter)});
}

ValueId bottleneck(Builder& net, const std::string& name, ValueId x, int64_t in, int64_t width,
                   int64_t stride) {
    const int64_t out = 4 * width;
    ValueId y = conv_norm_relu(net, name + ".conv1", x, {in, width});
    y = conv_norm_relu(net, name + ".conv2", y, {width, width, 3, stride});
    // A small gain keeps the sum of many blocks in a normal range.
    y = conv_norm(net, name + ".conv3", y, {width, out, 1, 1, 0.25F});
    if (in != out) {
        x = conv_norm(net, name + ".downsample", x, {in, out, 1, stride, 0.7F});
    }
    return net.add("Relu", name + ".relu", {net.add("Add", name + ".add", {y, x})});
}

}  // namespace

Graph bottleneck_resnet(std::array<int, 4> blocks) {
    Builder net;
    ValueId x = net.input("images", DType::F32,
                          {{{}, "batch"}, {3}, {{}, "height", 224}, {{}, "width", 224}});
    int64_t channels = 64;
    x = conv_norm_relu(net, "conv1", x, {3, channels, 7, 2});
    x = net.add("MaxPool", "maxpool", {x},
                {{{"kernel_shape", Shape(2, 3)}, {"strides", Shape(2, 2)}, {"pads", Shape(4, 1)}}});
    for (int stage = 0; stage < 4; ++stage) {
        const int64_t width = int64_t{64} << stage;
        for (int block = 0; block < blocks[stage]; ++block) {
            x = bottleneck(net, fmt::format("layer{}.{}", stage + 1, block), x, channels, width,
                           stage > 0 && block == 0 ? 2 : 1);
            channels = 4 * width;
        }
    }
    x = net.add("Flatten", "flatten", {net.add("GlobalAveragePool", "avgpool", {x})});
    return net.finish({net.add("Gemm", "logits",
                               {x, net.weight("fc.weight", {1000, channels}, 0, 0.02F),
                                net.weight("fc.bias", {1000}, 0, 0.1F)},
                               {{{"transB", int64_t{1}}}})});
}

}  // namespace opscope::engine
