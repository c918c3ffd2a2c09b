// The detectors of one stage: SSD and YOLOv3.
#include <cmath>

#include "engine/zoo/architectures.h"
#include "engine/zoo/boxes.h"

namespace opscope::engine {
namespace {

using Sizes = std::vector<std::array<float, 2>>;

constexpr int64_t kSsdImage = 300;
constexpr int64_t kSsdClasses = 91;  // COCO's numbering, in which 0 is the background

std::vector<Features> ssd_maps(Builder& net) {
    Features x = images(net, kSsdImage);
    for (int stage = 1; stage <= 3; ++stage) {
        x = vgg_stage(net, x, stage, stage <= 2 ? 2 : 3);
        x = max_pool(net, fmt::format("pool{}", stage), x, {.size = 2, .ceil = stage == 3});
    }
    x = vgg_stage(net, x, 4, 3);
    Formula f(net, "norm4");
    const ValueId scale = f.reshape(net.weight("norm4.weight", {x.width}, 20, 1), {-1, 1, 1});
    std::vector<Features> maps{{f("Mul", {f.normalized(x.value, 1), scale}), x.width}};

    x = vgg_stage(net, max_pool(net, "pool4", x, {2}), 5, 3);
    x = conv_relu(net, "fc6", max_pool(net, "pool5", x, {3, 1, 1}),
                  {.out = 1024, .size = 3, .dilation = 6, .gain = 0.3F});
    maps.push_back(conv_relu(net, "fc7", x, {1024}));
    for (const Filter& filter :
         {Filter{512, 3, 2}, Filter{256, 3, 2}, Filter{256, 3, 1, 0}, Filter{256, 3, 1, 0}}) {
        const std::string name = fmt::format("conv{}", maps.size() + 6);
        x = conv_relu(net, name + "_1", maps.back(), {filter.out / 2});
        maps.push_back(conv_relu(net, name + "_2", x, filter));
    }
    return maps;
}

Sizes ssd_sizes(size_t level) {
    constexpr std::array kScales{21.0F, 45.0F, 99.0F, 153.0F, 207.0F, 261.0F, 315.0F};
    const float scale = kScales[level];
    const float between = std::sqrt(scale * kScales[level + 1]);
    Sizes sizes{{scale, scale}, {between, between}};
    for (int ratio = 2; ratio <= (level >= 1 && level <= 3 ? 3 : 2); ++ratio) {
        const float root = std::sqrt(static_cast<float>(ratio));
        const float longer = std::min(scale * root, float{kSsdImage});
        sizes.insert(sizes.end(), {{longer, scale / root}, {scale / root, longer}});
    }
    return sizes;
}

constexpr int64_t kYoloImage = 416;
constexpr int64_t kYoloNumbers = 4 + 1 + 80;  // a box, whether it holds an object, and the classes

Features darknet_conv(Builder& net, const std::string& name, Features x, const Filter& filter) {
    return activated(net, "LeakyRelu", name, conv_norm(net, name, x, filter), {{"alpha", 0.1F}});
}

// The result of each of Darknet-53's five stages.
std::vector<Features> darknet(Builder& net) {
    Features x = darknet_conv(net, "conv0", images(net, kYoloImage), {32, 3});
    std::vector<Features> stages;
    for (const int blocks : {1, 2, 8, 8, 4}) {
        const std::string stage = fmt::format("stage{}", stages.size() + 1);
        x = darknet_conv(net, stage + ".down", x,
                         {.out = 2 * x.width, .size = 3, .stride = 2, .gain = kLinearGain});
        for (int block = 0; block < blocks; ++block) {
            const std::string name = fmt::format("{}.{}", stage, block);
            Features y = darknet_conv(net, name + ".conv1", x, {x.width / 2});
            y = darknet_conv(net, name + ".conv2", y,
                             {.out = x.width, .size = 3, .gain = kBranchGain / 2});
            x = residual(net, name, y, x);
        }
        stages.push_back(x);
    }
    return stages;
}

}  // namespace

Graph ssd(Builder& net) {
    constexpr std::array kCells{38, 19, 10, 5, 3, 1};
    constexpr std::array kSteps{8.0F, 16.0F, 32.0F, 64.0F, 100.0F, 300.0F};
    const std::vector<Features> maps = ssd_maps(net);
    Formula f(net, "head");
    const auto head = [&](std::string_view name, int64_t each, float gain) {
        ValueIds levels;
        for (size_t i = 0; i < maps.size(); ++i) {
            const Filter filter{.out = std::ssize(ssd_sizes(i)) * each, .size = 3, .gain = gain};
            levels.push_back(
                by_prior(f, conv(net, fmt::format("head.{}{}", name, i), maps[i], filter), each));
        }
        return f.concat(levels, 1);
    };
    const ValueId logits = head("classes", kSsdClasses, 1.3F);
    const ValueId deltas = head("boxes", 4, 0.5F);
    ValueIds outputs{net.add("Concat", "predictions", {deltas, logits}, {{{"axis", int64_t{2}}}})};

    Priors priors;
    for (size_t i = 0; i < maps.size(); ++i) {
        priors.add_grid(kCells[i], kSteps[i] / 2, kSteps[i], ssd_sizes(i));
    }
    Formula decode(net, "decode");
    const ValueId boxes =
        decoded(decode, net.constant(priors.tensor()), deltas, {0.1F, 0.2F}, kSsdImage);
    const ValueId scores = decode.slice(decode("Softmax", {logits}), 2, 1, kSsdClasses);
    for (const ValueId output : detections(net, boxes, scores, 0.3F, 1)) {
        outputs.push_back(output);
    }
    return net.finish(outputs);
}

Graph yolo_v3(Builder& net) {
    const std::array anchors{Sizes{{116, 90}, {156, 198}, {373, 326}},
                             Sizes{{30, 61}, {62, 45}, {59, 119}},
                             Sizes{{10, 13}, {16, 30}, {33, 23}}};
    const std::vector<Features> stages = darknet(net);
    Formula f(net, "head");
    Priors priors;
    std::vector<float> steps;
    ValueIds levels;
    Features x = stages.back();
    for (int level = 0; level < 3; ++level) {
        const std::string name = fmt::format("head{}", level);
        const int64_t width = 512 >> level;
        if (level > 0) {
            x = upsampled(net, name, darknet_conv(net, name + ".route", x, {width}));
            x = joined(net, name, {x, stages[4 - level]});
        }
        for (int i = 0; i < 5; ++i) {
            x = darknet_conv(net, fmt::format("{}.conv{}", name, i + 1), x,
                             i % 2 == 0 ? Filter{width} : Filter{2 * width, 3});
        }
        Features y = darknet_conv(net, name + ".conv6", x, {2 * width, 3});
        y = conv(net, name + ".output", y, {.out = 3 * kYoloNumbers, .gain = 0.25F});
        levels.push_back(by_prior(f, y, kYoloNumbers));
        const int64_t step = 32 >> level;
        const int64_t cells = kYoloImage / step;
        priors.add_grid(cells, 0, static_cast<float>(step), anchors[level]);
        steps.insert(steps.end(), 3 * cells * cells, static_cast<float>(step));
    }
    const ValueId all = net.add("Concat", "predictions", levels, {{{"axis", int64_t{1}}}});

    Formula decode(net, "decode");
    const ValueId grid = net.constant(priors.tensor());
    const auto share = [&](int64_t first, int64_t end) {
        return decode("Sigmoid", {decode.slice(all, 2, first, end)});
    };
    const ValueId moves =
        decode("Mul", {share(0, 2), net.constant(Tensor::floats({std::ssize(steps), 1}, steps))});
    const ValueId centres = decode("Add", {moves, decode.slice(grid, 1, 0, 2)});
    const ValueId sizes =
        decode("Mul", {decode("Exp", {decode.slice(all, 2, 2, 4)}), decode.slice(grid, 1, 2, 4)});
    const ValueId boxes = corners(decode, centres, sizes, kYoloImage);
    const ValueId scores = decode("Mul", {share(5, kYoloNumbers), share(4, 5)});
    ValueIds outputs = detections(net, boxes, scores, 0.5F, 0);
    outputs.insert(outputs.begin(), all);
    return net.finish(outputs);
}

}  // namespace opscope::engine
