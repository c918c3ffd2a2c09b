// Residual networks: ResNet in both versions, ResNeXt and SE-ResNet.
#include "engine/zoo/architectures.h"

namespace opscope::engine {
namespace {

Features stem(Builder& net, Features x) {
    return max_pool(net, "maxpool", conv_norm_relu(net, "conv1", x, {64, 7, 2}), {3, 2, 1});
}

// Passes `x` through `block(name, x, width, stride)` for each block of each stage.
template <typename Block>
std::array<Features, 4> run_stages(Features x, Stages blocks, const Block& block) {
    std::array<Features, 4> results;
    for (int stage = 0; stage < 4; ++stage) {
        for (int i = 0; i < blocks[stage]; ++i) {
            x = block(fmt::format("layer{}.{}", stage + 1, i), x, int64_t{64} << stage,
                      stage > 0 && i == 0 ? 2 : 1);
        }
        results[stage] = x;
    }
    return results;
}

Features squeeze_excite(Builder& net, const std::string& name, Features x) {
    Features gate{net.add("GlobalAveragePool", name + ".pool", {x.value}), x.width};
    gate = conv_relu(net, name + ".fc1", gate, {x.width / 16});
    gate = activated(net, "Sigmoid", name, conv(net, name + ".fc2", gate, {x.width}));
    return {net.add("Mul", name + ".scale", {x.value, gate.value}), x.width};
}

Features branch(Builder& net, const std::string& name, Features x, int64_t width, int64_t stride,
                const ResNet& form) {
    if (form.kind == ResNet::Block::Basic) {
        x = conv_norm_relu(net, name + ".conv1", x, {width, 3, stride});
        return conv_norm(net, name + ".conv2", x, {.out = width, .size = 3, .gain = kBranchGain});
    }
    const int64_t inner = form.groups == 1 ? width : width / 16 * form.groups;
    x = conv_norm_relu(net, name + ".conv1", x, {inner});
    x = conv_norm_relu(net, name + ".conv2", x,
                       {.out = inner, .size = 3, .stride = stride, .groups = form.groups});
    x = conv_norm(net, name + ".conv3", x, {.out = 4 * width, .gain = kBranchGain});
    return form.kind == ResNet::Block::SqueezeExcite ? squeeze_excite(net, name + ".se", x) : x;
}

}  // namespace

std::array<Features, 4> resnet_stages(Builder& net, Features x, const ResNet& form) {
    const auto block = [&](const std::string& name, Features in, int64_t width, int64_t stride) {
        const Features y = branch(net, name, in, width, stride, form);
        if (in.width != y.width) {
            in = conv_norm(net, name + ".downsample", in,
                           {.out = y.width, .stride = stride, .gain = kLinearGain});
        }
        return relu(net, name, residual(net, name, y, in));
    };
    return run_stages(stem(net, x), form.blocks, block);
}

Graph resnet(Builder& net, const ResNet& form) {
    return classify(net, resnet_stages(net, images_of_any_size(net), form).back());
}

Graph resnet_v2(Builder& net, Stages blocks) {
    const auto norm_relu = [&](const std::string& name, Features x) {
        return relu(net, name, batch_norm(net, name, x));
    };
    const auto block = [&](const std::string& name, Features x, int64_t width, int64_t stride) {
        Features y = norm_relu(name + ".norm", x);
        if (x.width != 4 * width) {
            x = conv(net, name + ".downsample", y,
                     {.out = 4 * width, .stride = stride, .gain = kLinearGain}, /*bias=*/false);
        }
        y = conv_norm_relu(net, name + ".conv1", y, {width});
        y = conv_norm_relu(net, name + ".conv2", y, {width, 3, stride});
        y = conv(net, name + ".conv3", y, {.out = 4 * width, .gain = kBranchGain}, /*bias=*/false);
        return residual(net, name, y, x);
    };
    Features x = conv(net, "conv1", images_of_any_size(net), {64, 7, 2}, /*bias=*/false);
    x = max_pool(net, "maxpool", x, {3, 2, 1});
    return classify(net, norm_relu("norm", run_stages(x, blocks, block).back()));
}

}  // namespace opscope::engine
