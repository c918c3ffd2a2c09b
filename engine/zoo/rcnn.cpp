// Faster R-CNN and Mask R-CNN, on a feature pyramid over ResNet-50.
#include <cmath>

#include "engine/zoo/architectures.h"
#include "engine/zoo/boxes.h"

namespace opscope::engine {
namespace {

constexpr int64_t kImage = 800;
constexpr int64_t kWidth = 256;
constexpr int64_t kClasses = 91;  // COCO's numbering, in which 0 is the background
constexpr int64_t kProposals = 1000;

/// From a stride of 4 to one of 64. Regions are pooled from all but the last.
using Pyramid = std::array<Features, 5>;

Pyramid pyramid(Builder& net) {
    const Features image{net.input("images", DType::F32, {{1}, {3}, {kImage}, {kImage}}), 3};
    const std::array<Features, 4> stages = resnet_stages(net, image, {{3, 4, 6, 3}});
    const auto name = [](const char* part, int level) {
        return fmt::format("fpn.{}{}", part, level + 2);
    };
    Pyramid maps;
    for (int level = 0; level < 4; ++level) {
        maps[level] =
            conv(net, name("lateral", level), stages[level], {.out = kWidth, .gain = 0.2F});
    }
    for (int level = 2; level >= 0; --level) {
        const std::string merge = name("merge", level);
        maps[level] = residual(net, merge, maps[level], upsampled(net, merge, maps[level + 1]));
    }
    for (int level = 0; level < 4; ++level) {
        maps[level] = conv(net, name("output", level), maps[level],
                           {.out = kWidth, .size = 3, .gain = kLinearGain});
    }
    maps[4] = max_pool(net, name("output", 4), maps[3], {1});
    return maps;
}

Tensor anchors_of(int level) {
    const int64_t cells = (kImage + (4 << level) - 1) / (4 << level);
    const int64_t step = kImage / cells;
    const auto side = [&](float ratio) {
        return 2 * std::round(static_cast<float>(16 << level) * std::sqrt(ratio));
    };
    Priors priors;
    priors.add_grid(cells, 0, static_cast<float>(step),
                    {{side(2), side(0.5F)}, {side(1), side(1)}, {side(0.5F), side(2)}});
    return priors.tensor();
}

struct Proposals {
    ValueId predictions = kAbsent;  ///< four deltas and a score for each anchor
    ValueId boxes = kAbsent;
};

Proposals propose(Builder& net, const Pyramid& maps) {
    const Layer trunk = conv_layer(net, "rpn.conv", kWidth, {kWidth, 3});
    const Layer scorer = conv_layer(net, "rpn.scores", kWidth, {3});
    const Layer mover = conv_layer(net, "rpn.deltas", kWidth, {.out = 3 * 4, .gain = 0.2F});
    ValueIds predictions;
    ValueIds kept_boxes;
    ValueIds kept_scores;
    for (int level = 0; level < std::ssize(maps); ++level) {
        const std::string name = fmt::format("rpn.level{}", level + 2);
        Formula f(net, name);
        const Features x = relu(net, name, trunk(net, name + ".conv", maps[level]));
        const ValueId logits = by_prior(f, scorer(net, name + ".scores", x), 1);
        const ValueId deltas = by_prior(f, mover(net, name + ".deltas", x), 4);
        predictions.push_back(f.concat({deltas, logits}, 2));

        const ValueId all_scores = f.reshape(logits, {-1});
        const auto [scores, places] = best_of(f, all_scores, net.list({kProposals}));
        const ValueId anchors = f("Gather", {net.constant(anchors_of(level)), places});
        const ValueId boxes =
            decoded(f, anchors, f("Gather", {f.reshape(deltas, {-1, 4}), places}), {1, 1}, kImage);
        const ValueId kept = survivors(f, boxes, scores, kProposals, 0.7F);
        kept_boxes.push_back(f("Gather", {boxes, kept}));
        kept_scores.push_back(f("Gather", {scores, kept}));
    }
    Formula f(net, "rpn");
    const ValueId scores = f.concat(kept_scores, 0);
    const ValueId best = best_of(f, scores, net.list({kProposals}))[1];
    return {net.add("Concat", "predictions", predictions, {{{"axis", int64_t{1}}}}),
            net.add("Gather", "proposals", {f.concat(kept_boxes, 0), best})};
}

// 0, 1, 2 and so on, for each row of `x`.
ValueId row_numbers(Formula& f, ValueId x) {
    return f("Range", {f.net().integer(0), f("Squeeze", {f.length(x)}), f.net().integer(1)});
}

ValueId sizes_of(Formula& f, ValueId boxes) {
    return f("Sub", {f.slice(boxes, 1, 2, 4), f.slice(boxes, 1, 0, 2)});
}

// Each box is pooled from the level that suits its size: one of 224 pixels from the third.
Features pool_regions(Builder& net, const std::string& name, const Pyramid& maps, ValueId boxes,
                      int64_t size) {
    constexpr std::array kLeastAreas{112.0F * 112, 224.0F * 224, 448.0F * 448};
    Formula f(net, name);
    const auto zeros_for = [&](ValueId x) { return f("Expand", {net.integer(0), f.length(x)}); };
    const ValueId sizes = sizes_of(f, boxes);
    const ValueId areas = f("Mul", {f.slice(sizes, 1, 0, 1), f.slice(sizes, 1, 1, 2)});
    const ValueId passed =
        f("GreaterOrEqual", {areas, net.constant(Tensor::floats({3}, kLeastAreas))});
    const ValueId levels = f.sum(f.cast(passed, DType::I64), 1, /*keep=*/false);
    const ValueId numbers = row_numbers(f, boxes);
    ValueIds chosen;
    ValueIds pooled;
    for (int level = 0; level < 4; ++level) {
        chosen.push_back(f("Compress", {numbers, f("Equal", {levels, net.integer(level)})}));
        pooled.push_back(
            f("RoiAlign",
              {maps[level].value, f("Gather", {boxes, chosen.back()}), zeros_for(chosen.back())},
              {{"coordinate_transformation_mode", "output_half_pixel"},
               {"output_height", size},
               {"output_width", size},
               {"sampling_ratio", int64_t{2}},
               {"spatial_scale", 1 / static_cast<float>(4 << level)}}));
    }
    const ValueId order = f.concat(chosen, 0);
    const ValueId places = f("ScatterElements", {zeros_for(boxes), order, row_numbers(f, order)});
    return {f("Gather", {f.concat(pooled, 0), places}), kWidth};
}

struct Detections {
    ValueId boxes = kAbsent;
    ValueId scores = kAbsent;
    ValueId labels = kAbsent;
};

Detections detect(Builder& net, const Pyramid& maps, ValueId proposals) {
    Features x = pool_regions(net, "box.pool", maps, proposals, 7);
    x = dense_relu(net, "box.fc6", flatten(net, "box.flatten", x, 7 * 7), 1024);
    x = dense_relu(net, "box.fc7", x, 1024);
    const ValueId logits = dense(net, "box.classes", x, kClasses, 0.7F).value;
    const ValueId deltas = dense(net, "box.deltas", x, 4 * kClasses, 0.5F).value;

    // A candidate is a proposal with a class. Only the likely ones are decoded.
    Formula f(net, "select");
    const ValueId all_scores = f.reshape(f.slice(f("Softmax", {logits}), 1, 1, kClasses), {-1});
    const ValueId likely =
        f("Compress", {row_numbers(f, all_scores), f("Greater", {all_scores, net.number(0.05F)})});
    const ValueId scores = f("Gather", {all_scores, likely});
    const ValueId count = net.integer(kClasses - 1);
    const ValueId labels = f("Add", {f("Mod", {likely, count}), net.integer(1)});
    const ValueId own = f("Gather", {proposals, f("Div", {likely, count})});
    const ValueId sizes = sizes_of(f, own);
    const ValueId centres = f("Add", {f.slice(own, 1, 0, 2), f("Mul", {sizes, net.number(0.5F)})});
    const ValueId moves =
        f("Gather", {f.reshape(f.slice(deltas, 1, 4, 4 * kClasses), {-1, 4}), likely});
    const ValueId boxes = decoded(f, f.concat({centres, sizes}, 1), moves, {0.1F, 0.2F}, kImage);

    // Moving each class to a place of its own lets one suppression serve them all.
    const ValueId shifts = f("Mul", {f.cast(labels, DType::F32), net.number(kImage + 1)});
    const ValueId apart = f("Add", {boxes, f.unsqueeze(shifts, 1)});
    const ValueId kept = survivors(f, apart, scores, kMostDetections, 0.5F);
    return {net.add("Gather", "boxes", {boxes, kept}), net.add("Gather", "scores", {scores, kept}),
            net.add("Gather", "labels", {labels, kept})};
}

// For each detection, 28 x 28 probabilities across its box.
ValueId segment(Builder& net, const Pyramid& maps, const Detections& found) {
    Features x = pool_regions(net, "mask.pool", maps, found.boxes, 14);
    for (int i = 1; i <= 4; ++i) {
        x = conv_relu(net, fmt::format("mask.conv{}", i), x, {kWidth, 3});
    }
    const float deviation = std::sqrt(2.0F / kWidth);
    x.value =
        net.add("ConvTranspose", "mask.deconv",
                {x.value, net.weight("mask.deconv.weight", {kWidth, kWidth, 2, 2}, 0, deviation),
                 net.weight("mask.deconv.bias", {kWidth}, 0, 0.1F)},
                {{{"strides", Shape(2, 2)}}});
    x = conv(net, "mask.logits", relu(net, "mask.deconv", x), {kClasses});
    Formula f(net, "mask");
    const ValueId own =
        f("GatherND", {x.value, f.unsqueeze(found.labels, 1)}, {{"batch_dims", int64_t{1}}});
    return net.add("Sigmoid", "masks", {own});
}

}  // namespace

Graph rcnn(Builder& net, bool masks) {
    const Pyramid maps = pyramid(net);
    const Proposals proposals = propose(net, maps);
    const Detections found = detect(net, maps, proposals.boxes);
    ValueIds outputs{proposals.predictions, found.boxes, found.scores, found.labels};
    if (masks) {
        outputs.push_back(segment(net, maps, found));
    }
    return net.finish(outputs);
}

}  // namespace opscope::engine
