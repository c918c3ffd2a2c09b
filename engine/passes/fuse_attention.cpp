// Attention, as exporters and the Attention operators spell it out: two products around a softmax,
// whose operands come through reshapes and transpositions that strides can stand for.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/cpu/choice.h"
#include "engine/ops/joined.h"
#include "engine/passes/fusions.h"
#include "engine/passes/narrow_files.h"

namespace opscope::engine {
namespace {

using Strides = own::Attention::Strides;

Shape plain_strides(const Shape& shape) {
    return TensorType{.shape = shape}.strides();
}

// The last four, after as many of `filler` as that takes.
Strides four_of(const Shape& values, int64_t filler) {
    Strides four{filler, filler, filler, filler};
    std::ranges::copy_backward(values, four.end());
    return four;
}

Shape permutation(const Node& transposition, size_t rank) {
    Shape order(rank);
    std::iota(order.rbegin(), order.rend(), 0);
    order = transposition.attributes.get("perm", order);
    for (int64_t& axis : order) {
        axis = normalize_axis(axis, std::ssize(order));
    }
    return order;
}

// From strides in a plain tensor of `shape`, those in one whose axes have the `new_strides`.
// Nothing if an axis of the view, whose sizes are given, spans several of the tensor's.
std::optional<Strides> restrided(Strides strides, const Strides& sizes, const Shape& shape,
                                 const Shape& new_strides) {
    const Shape old = plain_strides(shape);
    for (size_t i = 0; i < strides.size(); ++i) {
        if (sizes[i] == 1) {
            continue;
        }
        size_t axis = 0;
        while (axis < shape.size() && (strides[i] % old[axis] != 0 ||
                                       old[axis] * shape[axis] % (strides[i] * sizes[i]) != 0)) {
            ++axis;
        }
        if (axis == shape.size()) {
            return std::nullopt;
        }
        strides[i] = strides[i] / old[axis] * new_strides[axis];
    }
    return strides;
}

struct View {
    ValueId value = kAbsent;
    Strides strides{};
    float scale = 1;
    std::vector<Node*> nodes;  // that the view stands for, from the first on
};

// Steps back over a product with, or a quotient by, a number that is far from f32's limits.
bool absorb_scale(const Rewriter& rewriter, View& operand) {
    Node* node = rewriter.sole_producer(operand.value, "Mul");
    node = node != nullptr ? node : rewriter.sole_producer(operand.value, "Div");
    for (int side = 1; node != nullptr && side >= (node->op == "Mul" ? 0 : 1); --side) {
        const float factor = rewriter.scalar(node->inputs[side]).value_or(0);
        const float scale = node->op == "Mul" ? operand.scale * factor : operand.scale / factor;
        const ValueId other = node->inputs[1 - side];
        if (std::abs(scale) > 1e-4F && std::abs(scale) < 1e4F &&
            rewriter.graph().type(other).shape == rewriter.graph().type(operand.value).shape) {
            operand.value = other;
            operand.scale = scale;
            operand.nodes.insert(operand.nodes.begin(), node);
            return true;
        }
    }
    return false;
}

bool absorb_transposition(const Rewriter& rewriter, const Strides& sizes, View& operand) {
    Node* node = rewriter.sole_producer(operand.value, "Transpose");
    if (node == nullptr) {
        return false;
    }
    const Shape before = plain_strides(rewriter.graph().type(node->inputs[0]).shape);
    Shape moved = permutation(*node, before.size());
    std::ranges::transform(moved, moved.begin(), [&](int64_t axis) { return before[axis]; });
    const auto strides =
        restrided(operand.strides, sizes, rewriter.graph().type(operand.value).shape, moved);
    if (strides) {
        operand.value = node->inputs[0];
        operand.strides = *strides;
        operand.nodes.insert(operand.nodes.begin(), node);
    }
    return strides.has_value();
}

enum class Role : uint8_t { Queries, Keys, Values };

// The farthest point back that the kernel can read. A reshape there stays, since it moves nothing.
View operand_from(const Rewriter& rewriter, ValueId value, Role role) {
    const Shape& shape = rewriter.graph().type(value).shape;
    const Strides sizes = four_of(shape, 1);
    View operand{value, four_of(plain_strides(shape), 0)};
    View best = operand;
    while (true) {
        if (Node* view = rewriter.sole_producer(operand.value, "Reshape")) {
            operand.value = view->inputs[0];
            operand.nodes.insert(operand.nodes.begin(), view);
        } else if ((role == Role::Values || !absorb_scale(rewriter, operand)) &&
                   !absorb_transposition(rewriter, sizes, operand)) {
            return best;
        } else if (role != Role::Queries || operand.strides[3] == 1) {
            best = operand;
        }
    }
}

// Matches Where(IsNaN(x), 0, x), adds its nodes to `group`, and returns x.
ValueId match_nan_guard(const Rewriter& rewriter, ValueId value, std::vector<Node*>& group) {
    Node* choice = rewriter.producer(value, "Where");
    Node* flip = choice == nullptr ? nullptr : rewriter.producer(choice->inputs[0], "Xor");
    Node* equal = flip == nullptr ? nullptr : rewriter.producer(flip->inputs[0], "Equal");
    if (equal == nullptr) {
        return value;
    }
    const Graph& graph = rewriter.graph();
    const ValueId x = choice->inputs[2];
    if (equal->inputs != std::vector{x, x} || rewriter.scalar(choice->inputs[1]) != 0.0F ||
        !graph.is_constant(flip->inputs[1]) ||
        graph.values[flip->inputs[1]].constant.to_integers() != Shape{1} ||
        graph.type(x).shape != graph.type(value).shape) {
        return value;
    }
    group = {equal, flip, choice};
    return x;
}

struct Scores {
    Node* product = nullptr;
    View scaled;  // its nodes include the mask's addition
    ValueId mask = kAbsent;
};

Scores match_scores(const Rewriter& rewriter, ValueId value) {
    const auto scaled_product = [&](ValueId from) {
        Scores scores{.scaled = {from}};
        while (absorb_scale(rewriter, scores.scaled)) {
        }
        scores.product = rewriter.sole_producer(scores.scaled.value, "MatMul");
        return scores;
    };
    const Graph& graph = rewriter.graph();
    const Shape& shape = graph.type(value).shape;
    Node* sum = rewriter.sole_producer(value, "Add");
    for (int side = 0; sum != nullptr && side < 2; ++side) {
        Scores scores = scaled_product(sum->inputs[side]);
        scores.mask = sum->inputs[1 - side];
        const Shape& mask = graph.type(scores.mask).shape;
        if (scores.product != nullptr && graph.type(sum->inputs[side]).shape == shape &&
            !mask.empty() && mask.back() == shape.back()) {
            scores.scaled.nodes.push_back(sum);
            return scores;
        }
    }
    return scaled_product(value);
}

// Whether both are batches, of one shape, of f32 matrices that are computed and not empty.
bool is_plain_product(const Graph& graph, const Node& product) {
    const TensorType& a = graph.type(product.inputs[0]);
    const TensorType& b = graph.type(product.inputs[1]);
    return a.dtype == DType::F32 && a.rank() >= 2 && a.rank() <= 4 && b.rank() == a.rank() &&
           std::equal(a.shape.begin(), a.shape.end() - 2, b.shape.begin()) && a.count() > 0 &&
           b.count() > 0 && !graph.is_constant(product.inputs[1]);
}

}  // namespace

bool fuse_attention(Rewriter& rewriter, Node& last) {
    const Graph& graph = rewriter.graph();
    const Options& options = rewriter.options().of(last.sources);
    const DType precision = precision_of(last, rewriter.options());
    if (last.op != "MatMul" || !uses_own_kernels(options) ||
        !own::fuses_attention(precision, options.backend) || !is_plain_product(graph, last)) {
        return false;
    }
    std::vector<Node*> guard;
    Node* softmax = rewriter.producer(match_nan_guard(rewriter, last.inputs[0], guard), "Softmax");
    const int rank = graph.type(last.inputs[0]).rank();
    if (softmax == nullptr ||
        Context(rewriter.graph(), *softmax, options).axis(softmax->opset < 13 ? 1 : -1) !=
            rank - 1) {
        return false;
    }
    const Scores scores = match_scores(rewriter, softmax->inputs[0]);
    if (scores.product == nullptr || !is_plain_product(graph, *scores.product) ||
        precision_of(*scores.product, rewriter.options()) != precision) {
        return false;
    }
    const View queries = operand_from(rewriter, scores.product->inputs[0], Role::Queries);
    const View keys = operand_from(rewriter, scores.product->inputs[1], Role::Keys);
    const View values = operand_from(rewriter, last.inputs[1], Role::Values);
    const Shape& shape = graph.type(last.outputs[0]).shape;
    const Strides sizes = four_of(shape, 1);
    own::Attention problem{.batch = sizes[0],
                           .heads = sizes[1],
                           .queries = sizes[2],
                           .keys = graph.type(last.inputs[0]).shape.back(),
                           .depth = graph.type(scores.product->inputs[0]).shape.back(),
                           .columns = sizes[3],
                           .query_strides = queries.strides,
                           .key_strides = keys.strides,
                           .value_strides = values.strides,
                           .out_strides = four_of(plain_strides(shape), 0),
                           .scale = queries.scale * keys.scale * scores.scaled.scale,
                           .zero_for_nan = !guard.empty(),
                           .bf16 = precision == DType::BF16};
    if (scores.mask != kAbsent) {
        problem.mask_strides =
            four_of(TensorType{.shape = graph.type(scores.mask).shape}.broadcast_strides(rank), 0);
    }
    // The first node gives a row its place in reports.
    std::vector<Node*> group{scores.product};
    for (const auto& nodes : {queries.nodes, keys.nodes, values.nodes, scores.scaled.nodes,
                              std::vector{softmax}, guard, std::vector{&last}}) {
        group.insert(group.end(), nodes.begin(), nodes.end());
    }
    return rewriter.replace(group,
                            {.op = kAttention,
                             .name = scores.product->name,
                             .inputs = {queries.value, keys.value, values.value, scores.mask},
                             .attributes = attention_attributes(problem, shape),
                             .shown_as = "Attention"});
}

bool fuse_attention_output(Rewriter& rewriter, Node& last) {
    Node* attention =
        last.op == "Transpose" ? rewriter.sole_producer(last.inputs[0], kAttention) : nullptr;
    if (attention == nullptr) {
        return false;
    }
    const Shape& shape = rewriter.graph().type(last.outputs[0]).shape;
    const Shape order = permutation(last, shape.size());
    const Shape after = plain_strides(shape);
    Shape moved(shape.size());
    for (size_t axis = 0; axis < shape.size(); ++axis) {
        moved[order[axis]] = after[axis];
    }
    own::Attention problem = attention_of(*attention);
    const auto strides = restrided(problem.out_strides,
                                   {problem.batch, problem.heads, problem.queries, problem.columns},
                                   rewriter.graph().type(last.inputs[0]).shape, moved);
    if (!strides || (*strides)[3] != 1) {
        return false;
    }
    problem.out_strides = *strides;
    Node fused = *attention;
    fused.attributes = attention_attributes(problem, shape);
    return rewriter.replace({attention, &last}, std::move(fused));
}

}  // namespace opscope::engine
