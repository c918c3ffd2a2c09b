// The gradients of the operators that move, pick or place elements.
#include <algorithm>

#include "engine/cpu/window.h"
#include "engine/ops/families.h"
#include "engine/ops/gradients/rule.h"
#include "engine/ops/training/backward.h"
#include "engine/ops/training/tape.h"

namespace opscope::engine {
namespace {

Symbols view(const Backward& node) {
    return {node.dy().reshape(node.in(0).shape())};
}

Symbols transpose(const Backward& node) {
    const Symbol& x = node.in(0);
    Shape order = counting(0, x.rank());
    std::ranges::reverse(order);
    order = node.attributes().get("perm", order);
    Shape back(order.size());
    for (int axis = 0; axis < x.rank(); ++axis) {
        back[x.axis(order[axis])] = axis;
    }
    return {node.dy().transpose(back)};
}

Symbols expand(const Backward& node) {
    return {summed_to(node.dy(), node.in(0).shape())};
}

Symbol added_at(const Symbol& dy, const Symbol& indices, int64_t axis, const Shape& shape) {
    return make(kGatherGrad, {dy, indices}, {{"axis", axis}, {"shape", shape}});
}

// Slicing a list of an axis' positions tells which of them were taken.
Symbols slice(const Backward& node) {
    const Symbol& x = node.in(0);
    const Shape starts = node.integers("starts", 1).value_or(Shape{});
    const Shape ends = node.integers("ends", 2).value_or(Shape{});
    const Shape axes = node.integers("axes", 3).value_or(counting(0, std::ssize(starts)));
    const Shape steps = node.integers("steps", 4).value_or(Shape(starts.size(), 1));
    Symbol dx = node.dy();
    Shape pads(2 * x.rank());
    for (size_t i = 0; i < axes.size(); ++i) {
        const int axis = x.axis(axes[i]);
        const int64_t size = x.size(axis);
        const Symbol taken = node.list(counting(0, size)).slice(0, starts[i], ends[i], steps[i]);
        if (steps[i] == 1) {
            pads[axis] = taken.integers().front();
            pads[x.rank() + axis] = size - pads[axis] - taken.count();
        } else {
            Shape shape = dx.shape();
            shape[axis] = size;
            dx = added_at(dx, taken, axis, shape);
        }
    }
    return {pads == Shape(pads.size()) ? dx : make("Border", {dx, dx.scalar(0)}, {{"pads", pads}})};
}

Symbol stretch(const Symbol& dy, int64_t axis, int64_t start, int64_t count) {
    return count == dy.size(axis)
               ? dy
               : dy.map(kConcatGrad, {{"axis", axis}, {"start", start}, {"count", count}});
}

Symbols border(const Backward& node) {
    Symbol dx = node.dy();
    for (int axis = 0; axis < dx.rank(); ++axis) {
        dx = stretch(dx, axis, node.attributes().get<Shape>("pads")[axis], node.in(0).size(axis));
    }
    return {dx, (summed_to(node.dy(), {}) - summed_to(dx, {})).reshape(node.in(1).shape())};
}

Symbols join(const Backward& node) {
    const int axis = node.axis(1);
    Symbols parts;
    int64_t start = 0;
    for (const Symbol& part : node.inputs()) {
        parts.push_back(stretch(node.dy(), axis, start, part.size(axis)));
        start += part.size(axis);
    }
    return parts;
}

Symbols split(const Backward& node) {
    Symbols parts;
    for (const TensorType& part : find_operator("Split")->infer(node.context())) {
        const Symbol given = node.dy(parts.size());
        parts.push_back(given ? given : zeros(node.in(0), part.shape));
    }
    return {concat(parts, node.axis(0))};
}

Symbols gather(const Backward& node) {
    return {added_at(node.dy(), node.in(1), node.axis(0), node.in(0).shape())};
}

AttributeMap adding(AttributeMap attributes = {}) {
    attributes["reduction"] = std::string("add");
    return attributes;
}

Symbols gather_elements(const Backward& node) {
    return {make("ScatterElements", {zeros(node.dy(), node.in(0).shape()), node.in(1), node.dy()},
                 adding(node.some("axis")))};
}

// ScatterND has no batch axes, so each tuple gets its own coordinates on those.
Symbols gather_tuples(const Backward& node) {
    const Symbol tuples = node.in(1).cast(DType::I64);
    Shape one_each = tuples.shape();
    one_each.back() = 1;
    Symbols columns;
    for (int64_t axis = 0; axis < node.attributes().integer("batch_dims", 0); ++axis) {
        columns.push_back(
            node.list(counting(0, tuples.size(axis))).along(axis, tuples.rank()).expand(one_each));
    }
    columns.push_back(tuples);
    return {make("ScatterND",
                 {zeros(node.dy(), node.in(0).shape()), concat(columns, -1), node.dy()}, adding())};
}

Symbols scatter(const Backward& node) {
    const std::string reduction = node.attributes().text("reduction", "none");
    require(reduction == "none" || reduction == "add", "has no gradient with reduction='{}'",
            reduction);
    const Symbol& indices = node.in(1);
    const Symbol of_updates = make(node.op() == "ScatterND" ? "GatherND" : "GatherElements",
                                   {node.dy(), indices}, node.some("axis"));
    if (reduction == "add") {
        return {node.dy(), {}, of_updates};
    }
    return {make(node.op(), {node.dy(), indices, zeros(node.dy(), of_updates.shape())},
                 node.some("axis")),
            {},
            of_updates};
}

// The transposed table: for each old position, the new ones that read it.
Symbols resample(const Backward& node) {
    const int axis = node.axis(0);
    const auto& positions = node.attributes().get<Tensor>("positions");
    const auto weights = node.attributes().get<Tensor>("weights").span<float>();
    std::vector<std::map<int64_t, float>> readers(node.in(0).size(axis));
    size_t taps = 1;
    for (int64_t i = 0; i < std::ssize(weights); ++i) {
        if (weights[i] != 0) {
            auto& own = readers[positions.data<int64_t>()[i]];
            own[i / positions.shape()[1]] += weights[i];
            taps = std::max(taps, own.size());
        }
    }
    Shape back(readers.size() * taps);
    std::vector<float> shares(back.size());
    for (size_t old = 0; old < readers.size(); ++old) {
        size_t at = old * taps;
        for (const auto& [reader, weight] : readers[old]) {
            back[at] = reader;
            shares[at++] = weight;
        }
    }
    return {resampled(node.dy(), axis, static_cast<int64_t>(taps), back, shares)};
}

// Each tap of each block reads one pixel, or a zero that follows the image.
Symbols fold(const Backward& node) {
    const Shape& image = node.y().shape();
    const auto list = [&](std::string_view name) { return node.attributes().get<Shape>(name); };
    Window window{.rank = node.y().rank() - 2};
    for (int i = 0; i < window.rank; ++i) {
        window.axes[3 - window.rank + i] = {image[i + 2],         list("blocks")[i],
                                            list("kernel")[i],    list("strides")[i],
                                            list("dilations")[i], list("before")[i]};
    }
    const int64_t pixels = node.y().type().count(2, node.y().rank());
    const int64_t blocks = window.output_pixels();
    Shape read(window.taps() * blocks, pixels);
    for (int64_t block = 0; block < blocks; ++block) {
        window.for_each_tap(block,
                            [&](int64_t tap, int64_t at) { read[tap * blocks + block] = at; });
    }
    const Symbol rows = node.dy().reshape({-1, pixels});
    return {concat({rows, zeros(rows, {rows.size(0), 1})}, 1)
                .gather(1, node.list(read))
                .reshape(node.in(0).shape())};
}

Symbols blocked(const Expansion& node, Tape& tape) {
    const std::string& type = tape.source().type();
    if (type != "BlockGrad" && !type.ends_with("stop_gradient")) {
        return {};
    }
    return tape.unrecorded([&] { return Symbols{node.in(0).map("Identity")}; });
}

constexpr auto kMovementRules = std::to_array<Rule>({
    {"Border", border},
    {"Concat", join},
    {"Expand", expand},
    {"Flatten", view},
    {"Fold", fold},
    {"Gather", gather},
    {"GatherElements", gather_elements},
    {"GatherND", gather_tuples},
    {"Identity", view},
    {"Resample", resample},
    {"Reshape", view},
    {"Scatter", scatter},
    {"ScatterElements", scatter},
    {"ScatterND", scatter},
    {"Slice", slice},
    {"Split", split},
    {"Squeeze", view},
    {"Transpose", transpose},
    {"Unsqueeze", view},
    {"mxnet._copy", nullptr, blocked},
});

}  // namespace

std::span<const Rule> movement_rules() {
    return kMovementRules;
}

}  // namespace opscope::engine
