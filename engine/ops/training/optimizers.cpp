// One step of an optimiser. The inputs are the rate, the step's number, and then, each for all
// tensors: the weights, their gradients, and the optimiser's states.
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

struct Update {
    const Attributes* attributes = nullptr;
    Symbol rate;
    Symbol step;
    Symbol weights;
    Symbol gradient;  // with the weight decay
    Symbols states;
};

// `Rule` gives the new weights, and then the new states.
template <size_t States, Symbols (*Rule)(const Update&)>
Symbols expand_optimizer(const Expansion& node) {
    const size_t count = (node.inputs().size() - 2) / (2 + States);
    require(node.inputs().size() == 2 + count * (2 + States), "needs {} inputs for each tensor",
            2 + States);
    Symbols results(count * (1 + States));
    for (size_t i = 0; i < count; ++i) {
        const Symbol& x = node.in(2 + i);
        Update update{&node.attributes(), node.in(0).cast(x.dtype()), node.in(1).cast(x.dtype()), x,
                      node.in(2 + count + i) + x * node.attributes().get("norm_coefficient", 0.0F)};
        for (size_t state = 0; state < States; ++state) {
            update.states.push_back(node.in(2 + (2 + state) * count + i));
        }
        const Symbols updated = Rule(update);
        for (size_t kind = 0; kind < updated.size(); ++kind) {
            results[kind * count + i] = updated[kind];
        }
    }
    return results;
}

// `later` after the first step, and 1 in it.
Symbol after_first(const Update& u, const Symbol& later) {
    return where(make("Greater", {u.step, u.step.scalar(0)}), later, u.step.scalar(1));
}

Symbols adagrad(const Update& u) {
    const Symbol rate = u.rate / (u.step * u.attributes->get("decay_factor", 0.0F) + 1);
    const Symbol squares = u.states[0] + u.gradient * u.gradient;
    return {
        u.weights - rate * u.gradient / (squares.map("Sqrt") + u.attributes->get("epsilon", 1e-6F)),
        squares};
}

Symbols adam(const Update& u) {
    const double alpha = u.attributes->get("alpha", 0.9F);
    const double beta = u.attributes->get("beta", 0.999F);
    const Symbol mean = u.states[0] * alpha + u.gradient * (1 - alpha);
    const Symbol squares = u.states[1] * beta + u.gradient * u.gradient * (1 - beta);
    const auto unbiased = [&](double decay) {
        return u.step.scalar(1) - make("Pow", {u.step.scalar(decay), u.step});
    };
    const Symbol rate = u.rate * after_first(u, unbiased(beta).map("Sqrt") / unbiased(alpha));
    const Symbol moved =
        u.weights - rate * mean / (squares.map("Sqrt") + u.attributes->get("epsilon", 1e-6F));
    return {moved * (1 - u.attributes->get("norm_coefficient_post", 0.0F)), mean, squares};
}

Symbols momentum(const Update& u) {
    const double alpha = u.attributes->get<float>("alpha");
    const Symbol beta = after_first(u, u.step.scalar(u.attributes->get<float>("beta")));
    const Symbol velocity = u.states[0] * alpha + u.gradient * beta;
    const bool ahead = u.attributes->choice("mode", "standard nesterov") == 1;
    return {u.weights - u.rate * (ahead ? u.gradient + velocity * alpha : velocity), velocity};
}

constexpr auto kOptimizerOperators = std::to_array<Operator>({
    composite("ai.onnx.preview.training.Adagrad", 5, kAnyNumber,
              "decay_factor epsilon norm_coefficient", expand_optimizer<1, adagrad>),
    composite("ai.onnx.preview.training.Adam", 6, kAnyNumber,
              "alpha beta epsilon norm_coefficient norm_coefficient_post",
              expand_optimizer<2, adam>),
    composite("ai.onnx.preview.training.Momentum", 5, kAnyNumber,
              "alpha beta mode norm_coefficient", expand_optimizer<1, momentum>),
});

}  // namespace

std::span<const Operator> optimizer_operators() {
    return kOptimizerOperators;
}

}  // namespace opscope::engine
