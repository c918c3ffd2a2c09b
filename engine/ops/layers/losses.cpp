// The classification losses.
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

Symbol likelihood_loss(const Expansion& node, const Symbol& log_chances) {
    Symbol target = node.in(1).cast(DType::I64);
    Symbol counted;
    if (node.attributes().has("ignore_index")) {
        const Symbol ignored = node.integer(node.attributes().get<int64_t>("ignore_index"));
        counted = make("Equal", {target, ignored}).map("Not");
        target = where(counted, target, node.integer(0));
    }
    const Symbol zero = log_chances.scalar(0);
    const auto masked = [&](const Symbol& x) { return counted ? where(counted, x, zero) : x; };
    const Symbol weights =
        node.has(2) ? node.in(2).gather(0, target) : zero.scalar(1).expand(target.shape());
    const Symbol picked =
        make("GatherElements", {log_chances, target.unsqueeze(1)}, {{"axis", 1}}).squeeze(1);
    Symbol losses = masked(picked.map("Neg") * weights);
    const int reduction = node.attributes().choice("reduction", "mean sum none");
    if (reduction == 2) {
        return losses;
    }
    const auto total = [](const Symbol& x) { return x.map("ReduceSum", {{"keepdims", 0}}); };
    return reduction == 1 ? total(losses) : total(losses) / total(masked(weights));
}

Symbols expand_likelihood(const Expansion& node) {
    return {likelihood_loss(node, node.in(0))};
}

Symbols expand_cross_entropy(const Expansion& node) {
    const Symbol log_chances = node.in(0).map("LogSoftmax", {{"axis", 1}});
    return {likelihood_loss(node, log_chances), log_chances};
}

constexpr auto kLossOperators = std::to_array<Operator>({
    composite("NegativeLogLikelihoodLoss", 2, 3, "ignore_index reduction", expand_likelihood,
              Takes::WideTypes),
    composite("SoftmaxCrossEntropyLoss", 2, 3, "ignore_index reduction", expand_cross_entropy,
              Takes::WideTypes),
});

}  // namespace

std::span<const Operator> loss_operators() {
    return kLossOperators;
}

}  // namespace opscope::engine
