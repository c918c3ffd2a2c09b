// Rotary embedding, as its operators expand to it and as exporters spell it:
// x times cosines, plus (-second half of x, first half of x) times sines.
#include <algorithm>

#include "engine/ops/decoding/decoding.h"
#include "engine/ops/problems.h"
#include "engine/passes/decoding.h"

namespace opscope::engine {
namespace {

// The Slice that makes `value` as half of x's last axis, from `start` on.
Node* half_of(const Rewriter& rewriter, ValueId value, ValueId x, int64_t start) {
    Node* slice = rewriter.sole_producer(value, "Slice");
    if (slice == nullptr || slice->inputs[0] != x) {
        return nullptr;
    }
    const TensorType& whole = rewriter.graph().type(x);
    const auto [shape, strides, offset] =
        selection_of(Context(rewriter.graph(), *slice, rewriter.options()));
    bool fits = offset == start;
    for (int axis = 0; axis < 4; ++axis) {
        fits = fits && shape[axis] * (axis == 3 ? 2 : 1) == whole.shape[axis] &&
               (shape[axis] == 1 || strides[axis] == whole.count(axis + 1, 4));
    }
    return fits ? slice : nullptr;
}

bool fuse_rotated(Rewriter& rewriter, Node& last, Node& straight, Node& turned, int side) {
    const Graph& graph = rewriter.graph();
    const TensorType& type = graph.type(last.outputs[0]);
    Node* joined = rewriter.sole_producer(turned.inputs[side], "Concat");
    Node* negated = joined == nullptr || joined->inputs.size() != 2
                        ? nullptr
                        : rewriter.sole_producer(joined->inputs[0], "Neg");
    const Node* cut = negated == nullptr ? nullptr : rewriter.sole_producer(negated->inputs[0]);
    const ValueId x = cut == nullptr ? kAbsent : cut->input(0);
    if (x == kAbsent || graph.type(x) != type || graph.type(joined->outputs[0]) != type ||
        std::ranges::count(straight.inputs, x) != 1) {
        return false;
    }
    Node* first = half_of(rewriter, joined->inputs[1], x, 0);
    Node* second = half_of(rewriter, negated->inputs[0], x, type.shape[3] / 2);
    const ValueId cosines = straight.inputs[straight.inputs[0] == x ? 1 : 0];
    const ValueId sines = turned.inputs[1 - side];
    const TensorType& angles = graph.type(cosines);
    if (first == nullptr || second == nullptr || graph.type(sines) != angles ||
        angles.rank() == 0 || angles.shape.back() != type.shape[3]) {
        return false;
    }
    return rewriter.replace(
        {&straight, first, second, negated, joined, &turned, &last},
        {.op = kRotate,
         .name = straight.name,
         .inputs = {x, cosines, sines},
         .shown_as = straight.sources == last.sources ? last.type() : "RotaryEmbedding"});
}

}  // namespace

bool fuse_rotation(Rewriter& rewriter, Node& last) {
    if (last.op != "Add" || !uses_own_kernels(rewriter.options().of(last.sources))) {
        return false;
    }
    const TensorType& type = rewriter.graph().type(last.outputs[0]);
    const std::array terms{rewriter.sole_producer(last.inputs[0], "Mul"),
                           rewriter.sole_producer(last.inputs[1], "Mul")};
    if (type.dtype != DType::F32 || type.rank() != 4 || type.count() == 0 || terms[0] == nullptr ||
        terms[1] == nullptr) {
        return false;
    }
    return std::ranges::any_of(std::array{0, 1, 2, 3}, [&](int order) {
        return fuse_rotated(rewriter, last, *terms[order / 2], *terms[1 - order / 2], order % 2);
    });
}

}  // namespace opscope::engine
