// The gradients of the operators that work element by element.
#include <numbers>

#include "engine/cpu/training/gradients.h"
#include "engine/ops/fused.h"
#include "engine/ops/gradients/rule.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

using Kind = Activation::Kind;

// From gradients of the result's shape.
Symbols unbroadcast(const Backward& node, Symbols gradients) {
    for (size_t i = 0; i < gradients.size(); ++i) {
        gradients[i] = gradients[i] ? summed_to(gradients[i], node.in(i).shape()) : Symbol();
    }
    return gradients;
}

Symbols add(const Backward& node) {
    return unbroadcast(node, {node.dy(), node.dy()});
}

Symbols subtract(const Backward& node) {
    const Symbols both = add(node);
    return {both[0], both[1].map("Neg")};
}

Symbols multiply(const Backward& node) {
    return unbroadcast(node, {node.dy() * node.in(1), node.dy() * node.in(0)});
}

Symbols divide(const Backward& node) {
    const Symbol share = node.dy() / node.in(1);
    const Symbols both = unbroadcast(node, {share, share * node.y()});
    return {both[0], both[1].map("Neg")};
}

Symbols modulo(const Backward& node) {
    return unbroadcast(node, {node.dy(), node.dy() * ((node.y() - node.in(0)) / node.in(1))});
}

Symbol is_zero(const Symbol& x) {
    return make("Equal", {x, x.scalar(0)});
}

// A root's slope at 0 is infinite. It is taken as 0, or a norm of zeros would spoil every weight.
Symbols square_root(const Backward& node) {
    return {except_where(is_zero(node.y()), node.dy() / (node.y() * 2))};
}

bool may_be_a_root(const Symbol& exponent) {
    return !exponent.is_constant() || std::ranges::any_of(exponent.elements().to_doubles(),
                                                          [](double value) { return value < 1; });
}

Symbols power(const Backward& node) {
    const Symbol& base = node.in(0);
    const Symbol& exponent = node.in(1);
    Symbol lower = make("Pow", {base, except_where(is_zero(exponent), exponent - 1)});
    if (may_be_a_root(exponent)) {
        const Symbol root = make("Less", {exponent, exponent.scalar(1)});
        lower = except_where(make("And", {is_zero(base), root}), lower);
    }
    return unbroadcast(node, {node.dy() * exponent * lower,
                              node.dy() * except_where(is_zero(base), node.y() * base.map("Log"))});
}

// Equal operands share the gradient.
Symbols extreme(const Backward& node) {
    const Symbol& a = node.in(0);
    const Symbol& b = node.in(1);
    const Symbol shared = where(make("Equal", {a, b}), node.dy() / 2, node.dy());
    return unbroadcast(node, {only_where(make("Equal", {a, node.y()}), shared),
                              only_where(make("Equal", {b, node.y()}), shared)});
}

Symbols parametric_relu(const Backward& node) {
    const Symbol above = make("Greater", {node.in(0), node.in(0).scalar(0)});
    return unbroadcast(node, {where(above, node.dy(), node.dy() * node.in(1)),
                              except_where(above, node.dy() * node.in(0))});
}

Symbols select(const Backward& node) {
    return unbroadcast(
        node, {{}, only_where(node.in(0), node.dy()), except_where(node.in(0), node.dy())});
}

Symbols cast(const Backward& node) {
    return {node.dy().cast(node.in(0).dtype())};
}

Symbols flat(const Backward& /*node*/) {
    return {};
}

// The result serves wherever it can, so that the input need not be kept and may be fused away.
Symbols through(const Backward& node, const Activation& activation) {
    const bool keeps_side = activation.kind == Kind::Relu || activation.kind == Kind::Clip ||
                            (activation.kind == Kind::LeakyRelu && activation.alpha >= 0);
    Node described;
    set_activation(described, activation);
    return {make(kActivationGrad,
                 {node.dy(), keeps_side || slope_needs_result(activation) ? node.y() : node.in(0)},
                 described.attributes.values)};
}

std::optional<Activation> activation_of(const Backward& node) {
    return operator_of(node.context().node()).activation(node.context());
}

Symbols activation(const Backward& node) {
    return through(node, activation_of(node).value_or(Activation{}));
}

template <Kind Which>
Symbols unfused_activation(const Backward& node) {
    return through(node, {Which, node.attributes().get("alpha", 1.0F)});
}

Symbols clip(const Backward& node) {
    if (const std::optional<Activation> fixed = activation_of(node)) {
        return through(node, *fixed);
    }
    const Symbol& x = node.in(0);
    const Symbol low = node.has(1) ? node.in(1).reshape({}) : x.scalar(-INFINITY);
    const Symbol high = node.has(2) ? node.in(2).reshape({}) : x.scalar(INFINITY);
    const Symbol over = make("Greater", {make("Max", {x, low}), high});
    const Symbol under = make("Less", {x, low});
    const Symbol rest = except_where(over, node.dy());
    const auto of_bound = [&](size_t i, const Symbol& gradient) {
        return node.has(i) ? summed_to(gradient, {}).reshape(node.in(i).shape()) : Symbol();
    };
    return {except_where(under, rest), of_bound(1, only_where(under, rest)),
            of_bound(2, only_where(over, node.dy()))};
}

using Slope = Symbol (*)(const Symbol& x, const Symbol& y);

template <Slope Formula>
Symbols times(const Backward& node) {
    return {node.dy() * Formula(node.in(0), node.y())};
}

template <Slope Formula>
Symbols over(const Backward& node) {
    return {node.dy() / Formula(node.in(0), node.y())};
}

Symbol one_less_square(const Symbol& x, const Symbol& /*y*/) {
    return x.scalar(1) - x * x;
}

using S = const Symbol&;

constexpr auto kArithmeticRules = std::to_array<Rule>({
    {"Abs", times<[](S x, S) { return x.map("Sign"); }>},
    {"Acos", over<[](S x, S y) { return one_less_square(x, y).map("Sqrt").map("Neg"); }>},
    {"Acosh", over<[](S x, S) { return (x * x - 1).map("Sqrt"); }>},
    {"Add", add},
    {"Asin", over<[](S x, S y) { return one_less_square(x, y).map("Sqrt"); }>},
    {"Asinh", over<[](S x, S) { return (x * x + 1).map("Sqrt"); }>},
    {"Atan", over<[](S x, S) { return x * x + 1; }>},
    {"Atanh", over<one_less_square>},
    {"Cast", cast},
    {"Ceil", flat},
    {"Clip", clip},
    {"Cos", times<[](S x, S) { return x.map("Sin").map("Neg"); }>},
    {"Cosh", times<[](S x, S) { return x.map("Sinh"); }>},
    {"Div", divide},
    {"Elu", activation},
    {"Erf", times<[](S x, S) { return (x * x * -1).map("Exp") * (2 * std::numbers::inv_sqrtpi); }>},
    {"Exp", times<[](S, S y) { return y; }>},
    {"Expm1", times<[](S, S y) { return y + 1; }>},
    {"Floor", flat},
    {"Gelu", activation},
    {"HardSigmoid", activation},
    {"HardSwish", activation},
    {"LeakyRelu", activation},
    {"Log", over<[](S x, S) { return x; }>},
    {"Log1p", over<[](S x, S) { return x + 1; }>},
    {"Max", extreme},
    {"Min", extreme},
    {"Mod", modulo},
    {"Mul", multiply},
    {"Neg", [](const Backward& node) { return Symbols{node.dy().map("Neg")}; }},
    {"Pow", power},
    {"PRelu", parametric_relu},
    {"Reciprocal", times<[](S, S y) { return y * y * -1; }>},
    {"Relu", activation},
    {"Round", flat},
    {"Sigmoid", activation},
    {"Sign", flat},
    {"Sin", times<[](S x, S) { return x.map("Cos"); }>},
    {"Sinh", times<[](S x, S) { return x.map("Cosh"); }>},
    {"Softplus", unfused_activation<Kind::Softplus>},
    {"Softsign", unfused_activation<Kind::Softsign>},
    {"Sqrt", square_root},
    {"Sub", subtract},
    {"Swish", activation},
    {"Tan", times<[](S, S y) { return y * y + 1; }>},
    {"Tanh", activation},
    {"ThresholdedRelu", unfused_activation<Kind::ThresholdedRelu>},
    {"Where", select},
});

}  // namespace

Symbol summed_to(const Symbol& gradient, const Shape& shape) {
    const int64_t added = gradient.rank() - std::ssize(shape);
    Shape axes;
    for (int64_t axis = 0; axis < gradient.rank(); ++axis) {
        if (gradient.size(axis) != 1 && (axis < added || shape[axis - added] == 1)) {
            axes.push_back(axis);
        }
    }
    return gradient.reduce("ReduceSum", axes).reshape(shape);
}

std::span<const Rule> arithmetic_rules() {
    return kArithmeticRules;
}

}  // namespace opscope::engine
