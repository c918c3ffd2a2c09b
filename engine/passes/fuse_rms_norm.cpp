// x / sqrt(mean x^2 + epsilon) x gain, as the operators expand to it and as exporters spell it.
#include <algorithm>

#include "engine/ops/decoding/decoding.h"
#include "engine/passes/decoding.h"

namespace opscope::engine {
namespace {

// Steps back over the casts that change nothing.
ValueId before_casts(const Rewriter& rewriter, ValueId value, std::vector<Node*>& group) {
    const Graph& graph = rewriter.graph();
    for (Node* cast = nullptr; (cast = rewriter.sole_producer(value, "Cast")) != nullptr &&
                               graph.type(cast->inputs[0]) == graph.type(value);
         value = cast->inputs[0]) {
        group.push_back(cast);
    }
    return value;
}

// Matches x / root, or x times the inverse of root. Gives the two, or nothing.
std::pair<ValueId, ValueId> match_quotient(const Rewriter& rewriter, ValueId value,
                                           std::vector<Node*>& group) {
    if (Node* quotient = rewriter.producer(value, "Div")) {
        group.push_back(quotient);
        return {quotient->inputs[0], quotient->inputs[1]};
    }
    Node* product = rewriter.producer(value, "Mul");
    for (int side = 0; product != nullptr && side < 2; ++side) {
        Node* inverse = rewriter.producer(product->inputs[side], "Reciprocal");
        if (Node* quotient = rewriter.producer(product->inputs[side], "Div");
            quotient != nullptr && rewriter.scalar(quotient->inputs[0]) == 1.0F) {
            inverse = quotient;
        }
        if (inverse != nullptr) {
            group.insert(group.end(), {product, inverse});
            return {product->inputs[1 - side], inverse->inputs.back()};
        }
    }
    return {kAbsent, kAbsent};
}

bool fuse_with_gain(Rewriter& rewriter, Node& last, int side) {
    const Graph& graph = rewriter.graph();
    const TensorType& type = graph.type(last.outputs[0]);
    const ValueId gain = last.inputs[side];
    if (!graph.is_constant(gain) || graph.type(gain).shape != Shape{type.shape.back()}) {
        return false;
    }
    std::vector<Node*> group{&last};  // from the last node back
    const auto [x, divisor] =
        match_quotient(rewriter, before_casts(rewriter, last.inputs[1 - side], group), group);
    Node* root = rewriter.producer(divisor, "Sqrt");
    Node* padded = root == nullptr ? nullptr : rewriter.producer(root->inputs[0], "Add");
    Node* mean = padded == nullptr ? nullptr : rewriter.producer(padded->inputs[0], "ReduceMean");
    Node* square = mean == nullptr ? nullptr : rewriter.producer(mean->inputs[0], "Mul");
    if (square == nullptr || square->inputs != std::vector{x, x} || graph.type(x) != type) {
        return false;
    }
    const Shape axes =
        Context(rewriter.graph(), *mean, rewriter.options()).integers("axes", 1).value_or(Shape{});
    const std::optional<float> epsilon = rewriter.scalar(padded->inputs[1]);
    if (!epsilon || !mean->attributes.flag("keepdims", true) ||
        (axes != Shape{-1} && axes != Shape{type.rank() - 1})) {
        return false;
    }
    group.insert(group.end(), {root, padded, mean, square});
    std::ranges::reverse(group);
    return rewriter.replace(
        group, {.op = kRmsNorm,
                .name = mean->name,
                .inputs = {x, gain},
                .attributes = {{{"epsilon", *epsilon}}},
                .shown_as = mean->sources == last.sources ? last.type() : "RMSNormalization"});
}

}  // namespace

bool fuse_rms_norm(Rewriter& rewriter, Node& last) {
    if (last.op != "Mul" || !uses_own_kernels(rewriter.options().of(last.sources))) {
        return false;
    }
    const TensorType& type = rewriter.graph().type(last.outputs[0]);
    return type.dtype == DType::F32 && type.rank() > 0 && type.count() > 0 &&
           (fuse_with_gain(rewriter, last, 0) || fuse_with_gain(rewriter, last, 1));
}

}  // namespace opscope::engine
