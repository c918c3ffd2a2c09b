#include <algorithm>
#include <cmath>
#include <numbers>

#include "engine/ops/operator.h"
#include "engine/passes/fusions.h"

namespace opscope::engine {
namespace {

// Exporters round constants such as the root of 2 in different ways.
bool is_about(std::optional<float> value, float wanted) {
    return value && std::abs(*value - wanted) <= 1e-6F * std::abs(wanted);
}

// For a node of a commutative operator with the scalar `wanted` on one side: the other side.
ValueId beside(const Rewriter& rewriter, const Node* node, float wanted) {
    for (int side = 0; node != nullptr && side < 2; ++side) {
        if (is_about(rewriter.scalar(node->inputs[side]), wanted)) {
            return node->inputs[1 - side];
        }
    }
    return kAbsent;
}

// Matches 1 + erf(x / sqrt 2), adds its nodes to `group`, and returns x.
ValueId match_gelu_gate(const Rewriter& rewriter, ValueId gate, std::vector<Node*>& group) {
    constexpr float kRoot = std::numbers::sqrt2_v<float>;
    Node* add = rewriter.producer(gate, "Add");
    Node* erf = rewriter.producer(beside(rewriter, add, 1), "Erf");
    if (erf == nullptr) {
        return kAbsent;
    }
    if (Node* divide = rewriter.producer(erf->inputs[0], "Div")) {
        group = {divide, erf, add};
        return is_about(rewriter.scalar(divide->inputs[1]), kRoot) ? divide->inputs[0] : kAbsent;
    }
    Node* multiply = rewriter.producer(erf->inputs[0], "Mul");
    group = {multiply, erf, add};
    return beside(rewriter, multiply, 1 / kRoot);
}

// The mean along the last axis alone, with that axis kept.
Node* last_axis_mean(const Rewriter& rewriter, ValueId value) {
    Node* mean = rewriter.producer(value, "ReduceMean");
    if (mean == nullptr || !mean->attributes.flag("keepdims", true)) {
        return nullptr;
    }
    const Context context(rewriter.graph(), *mean, rewriter.options());
    const Shape axes = context.integers("axes", 1).value_or(Shape{});
    return axes == Shape{-1} || axes == Shape{context.in(0).rank() - 1} ? mean : nullptr;
}

// For a node of a commutative operator with a constant vector of `length` on one side: that side.
int vector_side(const Graph& graph, const Node& node, int64_t length) {
    for (int side = 0; side < 2; ++side) {
        if (graph.is_constant(node.inputs[side]) &&
            graph.type(node.inputs[side]).shape == Shape{length}) {
            return side;
        }
    }
    return -1;
}

}  // namespace

// The three factors x, the gate and one half come in any order, in two Mul nodes.
bool fuse_gelu(Rewriter& rewriter, Node& last) {
    for (int side = 0; last.op == "Mul" && side < 2; ++side) {
        Node* first = rewriter.producer(last.inputs[side], "Mul");
        if (first == nullptr) {
            continue;
        }
        std::array factors{first->inputs[0], first->inputs[1], last.inputs[1 - side]};
        for (int turn = 0; turn < 3; ++turn) {
            std::ranges::rotate(factors, factors.begin() + 1);
            std::vector<Node*> group;
            const ValueId x = match_gelu_gate(rewriter, factors[0], group);
            const ValueId half = factors[1] == x ? factors[2] : factors[1];
            if (x != kAbsent && (factors[1] == x || factors[2] == x) &&
                is_about(rewriter.scalar(half), 0.5F)) {
                const std::string name = group[1]->name;
                group.insert(group.end(), {first, &last});
                return rewriter.replace(group, {.op = "Gelu", .name = name, .inputs = {x}});
            }
        }
    }
    return false;
}

bool fuse_hard_swish(Rewriter& rewriter, Node& last) {
    for (int side = 0; last.op == "Mul" && side < 2; ++side) {
        Node* gate = rewriter.producer(last.inputs[side], "HardSigmoid");
        if (gate != nullptr && gate->inputs[0] == last.inputs[1 - side] &&
            is_about(gate->attributes.get("alpha", 0.2F), 1.0F / 6) &&
            gate->attributes.get("beta", 0.5F) == 0.5F) {
            return rewriter.replace(
                {gate, &last}, {.op = "HardSwish", .name = gate->name, .inputs = gate->inputs});
        }
    }
    return false;
}

bool fuse_swish(Rewriter& rewriter, Node& last) {
    for (int side = 0; last.op == "Mul" && side < 2; ++side) {
        Node* gate = rewriter.producer(last.inputs[side], "Sigmoid");
        if (gate != nullptr && gate->inputs[0] == last.inputs[1 - side]) {
            return rewriter.replace({gate, &last},
                                    {.op = "Swish", .name = gate->name, .inputs = gate->inputs});
        }
    }
    return false;
}

// (x - mean x) / sqrt(mean (x - mean x)^2 + epsilon) x scale + bias
bool fuse_layer_norm(Rewriter& rewriter, Node& last) {
    const Graph& graph = rewriter.graph();
    const TensorType& type = graph.type(last.outputs[0]);
    if (last.op != "Add" || type.dtype != DType::F32 || type.rank() == 0) {
        return false;
    }
    const int bias = vector_side(graph, last, type.shape.back());
    Node* scaled = bias < 0 ? nullptr : rewriter.producer(last.inputs[1 - bias], "Mul");
    const int scale = scaled == nullptr ? -1 : vector_side(graph, *scaled, type.shape.back());
    Node* unit = scale < 0 ? nullptr : rewriter.producer(scaled->inputs[1 - scale], "Div");
    if (unit == nullptr) {
        return false;
    }
    Node* centred = rewriter.producer(unit->inputs[0], "Sub");
    Node* root = rewriter.producer(unit->inputs[1], "Sqrt");
    Node* padded = root == nullptr ? nullptr : rewriter.producer(root->inputs[0], "Add");
    if (centred == nullptr || padded == nullptr) {
        return false;
    }
    const ValueId x = centred->inputs[0];
    Node* mean = last_axis_mean(rewriter, centred->inputs[1]);
    Node* variance = last_axis_mean(rewriter, padded->inputs[0]);
    Node* square = variance == nullptr ? nullptr
                                       : rewriter.producer(variance->inputs[0],
                                                           "Mul");  // a power of 2 has become one
    const std::optional<float> epsilon = rewriter.scalar(padded->inputs[1]);
    if (mean == nullptr || square == nullptr || !epsilon || mean->inputs[0] != x ||
        graph.type(x) != type || square->inputs[0] != centred->outputs[0] ||
        square->inputs[1] != centred->outputs[0]) {
        return false;
    }
    return rewriter.replace({mean, centred, square, variance, padded, root, unit, scaled, &last},
                            {.op = "LayerNormalization",
                             .name = mean->name,
                             .inputs = {x, scaled->inputs[scale], last.inputs[bias]},
                             .attributes = {{{"epsilon", *epsilon}}}});
}

}  // namespace opscope::engine
