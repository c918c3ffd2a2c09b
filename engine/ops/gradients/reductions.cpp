// The gradients of sums, means, extremes and products along axes.
#include "engine/ops/gradients/rule.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

// With the reduced axes kept, so that everything broadcasts against the input.
struct Reduced {
    explicit Reduced(const Backward& node) : x(node.in(0)) {
        axes = node.op().starts_with("Global") ? counting(2, x.rank())
                                               : node.integers("axes", 1).value_or(Shape{});
        if (axes.empty() && node.op().starts_with("Reduce") &&
            !node.attributes().flag("noop_with_empty_axes")) {
            axes = counting(0, x.rank());
        }
        Shape kept = x.shape();
        for (const int64_t axis : axes) {
            kept[x.axis(axis)] = 1;
        }
        y = node.y().reshape(kept);
        dy = node.dy().reshape(kept);
    }

    Symbol x;
    Shape axes;
    Symbol y;
    Symbol dy;
};

Symbols sum(const Backward& node) {
    return {Reduced(node).dy.expand(node.in(0).shape())};
}

// The mean of an image's pixels gets its gradient from pooling, in the image's own layout.
Symbols mean(const Backward& node) {
    const auto [x, axes, y, dy] = Reduced(node);
    if ((x.rank() == 4 || x.rank() == 5) && x.count() > 0 && x.dtype() == DType::F32 &&
        y.size(0) == x.size(0) && y.size(1) == x.size(1) && y.type().count(2, x.rank()) == 1) {
        const Shape pixels(x.shape().begin() + 2, x.shape().end());
        return {dy.map(kAveragePoolGrad, {{"shape", x.shape()},
                                          {"kernel_shape", pixels},
                                          {"strides", Shape(pixels.size(), 1)},
                                          {"dilations", Shape(pixels.size(), 1)},
                                          {"pads", Shape(2 * pixels.size(), 0)}})};
    }
    return {
        (dy * (static_cast<double>(y.count()) / static_cast<double>(x.count()))).expand(x.shape())};
}

// Equal extremes share the gradient.
Symbols reduced_extreme(const Backward& node) {
    const auto [x, axes, y, dy] = Reduced(node);
    const Symbol wins = make("Equal", {x, y}).cast(x.dtype());
    return {wins * (dy / wins.reduce("ReduceSum", axes))};
}

// The product of the other elements, which division alone does not give beside a zero.
Symbols reduced_product(const Backward& node) {
    const auto [x, axes, y, dy] = Reduced(node);
    const Symbol is_zero = make("Equal", {x, x.scalar(0)});
    const Symbol factors = where(is_zero, x.scalar(1), x);
    const Symbol own = is_zero.cast(x.dtype());
    return {only_where(make("Equal", {own.reduce("ReduceSum", axes), own}),
                       dy * factors.reduce("ReduceProd", axes) / factors)};
}

Symbols running_total(const Backward& node) {
    require(!node.attributes().flag("product"), "has no gradient");
    AttributeMap attributes = node.attributes().values;
    attributes["reverse"] = node.attributes().flag("reverse") ? 0 : 1;
    return {node.dy().map("RunningTotal", attributes)};
}

constexpr auto kReductionRules = std::to_array<Rule>({
    {"GlobalAveragePool", mean},
    {"GlobalMaxPool", reduced_extreme},
    {"ReduceMax", reduced_extreme},
    {"ReduceMean", mean},
    {"ReduceMin", reduced_extreme},
    {"ReduceProd", reduced_product},
    {"ReduceSum", sum},
    {"RunningTotal", running_total},
});

}  // namespace

std::span<const Rule> reduction_rules() {
    return kReductionRules;
}

}  // namespace opscope::engine
