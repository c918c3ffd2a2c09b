// One token's attention, as exporters spell it: the new key and value are joined to the past, and
// two products lie around a softmax. The graph was traced for the last step, so a constant or a
// table that is added to the scores covers the keys of every step.
#include <algorithm>
#include <set>

#include "engine/ops/decoding/decoding.h"
#include "engine/ops/families.h"
#include "engine/passes/decoding.h"

namespace opscope::engine {
namespace {

using Nodes = std::vector<const Node*>;

// Whether its result has its input's elements, in their order.
bool keeps_order(const Node& node) {
    static const std::set<std::string> views{"Cast",    "Flatten", "Identity",
                                             "Reshape", "Squeeze", "Unsqueeze"};
    return views.contains(node.op);
}

// A product's operand that comes from a cache.
struct CacheOperand {
    const Node* past = nullptr;
    ValueId fresh = kAbsent;  // the new row, if one is joined to the past
    Shape shape;              // with that row: (batch, heads, keys, width)
    float scale = 1;
    Nodes nodes;  // from the product back
};

// What is done to the products of the queries and the keys before the softmax.
struct Scoring {
    const Node* product = nullptr;
    CacheOperand keys;
    float scale = 1;
    float cap = 0;  // after a tanh, the factor since
    const Node* sum = nullptr;
    ValueId bias = kAbsent;
    Nodes nodes;
};

class CacheMatcher {
public:
    explicit CacheMatcher(Graph& graph) : graph_(&graph), producers_(graph.values.size()) {
        for (const Node& node : graph.nodes) {
            producers_[node.outputs[0]] = &node;
        }
    }

    /// The node that does the work of the attention that ends in this product.
    [[nodiscard]] std::optional<Node> attention_ending_in(const Node& mix) const {
        const std::optional<CacheOperand> values = operand_of(mix, /*transposed=*/false);
        Nodes between;
        const Node* softmax = values ? softmax_before(mix.inputs[0], between) : nullptr;
        const std::optional<Scoring> scores =
            softmax == nullptr ? std::nullopt : scoring_of(softmax->inputs[0], values->shape[2]);
        if (!scores || values->scale != 1) {
            return std::nullopt;
        }
        const CacheOperand& keys = scores->keys;
        const ValueId queries = scores->product->inputs[0];
        const std::optional<own::CachedAttention> problem = problem_of(*scores, *values);
        const TensorType& result = graph_->type(mix.outputs[0]);
        if (!problem || result.count() != problem->batch * problem->heads * problem->width) {
            return std::nullopt;
        }
        Node fused{.op = kCachedAttention,
                   .name = scores->product->name,
                   .inputs = {queries, keys.fresh, values->fresh, keys.past->inputs[0],
                              values->past->inputs[0], keys.past->inputs[2], scores->bias},
                   .outputs = mix.outputs,
                   .attributes = {attributes_of(*problem, result.shape)},
                   .shown_as = "Attention"};
        for (const Nodes& part : {scores->nodes, keys.nodes, values->nodes, between, Nodes{&mix}}) {
            for (const Node* node : part) {
                if (std::ranges::count(fused.sources, node->sources.front()) == 0) {
                    fused.sources.push_back(node->sources.front());
                }
            }
        }
        return fused;
    }

private:
    template <typename Test>
    [[nodiscard]] bool is_all(ValueId id, const Test& test) const {
        return graph_->is_constant(id) &&
               std::ranges::all_of(graph_->values[id].constant.to_doubles(), test);
    }
    [[nodiscard]] bool is_zero(ValueId id) const {
        return is_all(id, [](double x) { return x == 0; });
    }

    // For a product with, or a quotient by, a number: the other operand and the factor.
    [[nodiscard]] std::optional<std::pair<ValueId, float>> scaling(const Node& node) const {
        for (int side = 1; (node.op == "Mul" && side >= 0) || (node.op == "Div" && side == 1);
             --side) {
            if (const ValueId id = node.inputs[side];
                graph_->is_constant(id) && graph_->type(id).count() == 1) {
                const double number = graph_->values[id].constant.to_doubles()[0];
                return std::pair(node.inputs[1 - side],
                                 static_cast<float>(node.op == "Mul" ? number : 1 / number));
            }
        }
        return std::nullopt;
    }

    // Which of its input's elements an element of its result is.
    [[nodiscard]] int64_t origin_of(const Node& node, int64_t element) const {
        if (node.op != "Transpose" && node.op != "Expand") {
            return element;
        }
        const Shape& shape = graph_->type(node.outputs[0]).shape;
        const auto rank = static_cast<int>(shape.size());
        const Shape strides = graph_->type(node.inputs[0]).broadcast_strides(rank);
        Shape order = counting(0, rank);
        if (node.op == "Transpose") {
            std::ranges::reverse(order);
            order = node.attributes.get("perm", order);
        }
        int64_t origin = 0;
        for (int axis = rank - 1; axis >= 0; element /= shape[axis--]) {
            origin += element % shape[axis] * strides[normalize_axis(order[axis], rank)];
        }
        return origin;
    }

    // Whether the operand is a list of the cache's heads, each perhaps several times in a row.
    [[nodiscard]] bool reads_heads(const TensorType& type, const CacheOperand& operand,
                                   bool transposed) const {
        const int64_t keys = operand.shape[2];
        const int64_t width = operand.shape[3];
        const int64_t heads = operand.shape[0] * operand.shape[1];
        if (type.rank() < 2 || type.shape.back() != (transposed ? keys : width) ||
            type.count() % (heads * keys * width) != 0 ||
            type.count(type.rank() - 2, type.rank()) != keys * width) {
            return false;
        }
        const int64_t repeats = type.count() / (heads * keys * width);
        for (int64_t matrix = 0; matrix < heads * repeats; ++matrix) {
            for (const auto& [key, column] :
                 {std::pair(keys - 1, int64_t{0}), {0, width - 1}, {keys / 2, width / 2}}) {
                int64_t element = matrix * keys * width +
                                  (transposed ? column * keys + key : key * width + column);
                for (const Node* node : operand.nodes) {
                    element = origin_of(*node, element);
                }
                if (element != (matrix / repeats * keys + key) * width + column) {
                    return false;
                }
            }
        }
        return true;
    }

    // Whether neighbouring rows of the first operand meet the same matrix of the second.
    [[nodiscard]] bool shares_in_order(const Node& product) const {
        const Shape& a = graph_->type(product.inputs[0]).shape;
        const Shape& b = graph_->type(product.inputs[1]).shape;
        return a.size() == b.size() &&
               std::all_of(std::mismatch(b.begin(), b.end() - 2, a.begin()).first, b.end() - 2,
                           [](int64_t size) { return size == 1; });
    }

    [[nodiscard]] std::optional<CacheOperand> operand_of(const Node& product,
                                                         bool transposed) const {
        CacheOperand operand;
        const Node* node = product.op == "MatMul" ? producers_[product.inputs[1]] : nullptr;
        while (node != nullptr && node->op != "Concat" && node->op != kPastOfCache) {
            const auto scaled = scaling(*node);
            if (!scaled && !keeps_order(*node) && node->op != "Transpose" && node->op != "Expand") {
                return std::nullopt;
            }
            operand.scale *= scaled ? scaled->second : 1;
            operand.nodes.push_back(node);
            node = producers_[scaled ? scaled->first : node->inputs[0]];
        }
        if (node == nullptr) {
            return std::nullopt;
        }
        operand.shape = graph_->type(node->outputs[0]).shape;
        if (node->op == "Concat" && node->inputs.size() == 2) {
            operand.nodes.push_back(node);
            operand.fresh = node->inputs[1];
            node = producers_[node->inputs[0]];
        }
        if (node == nullptr || node->op != kPastOfCache) {
            return std::nullopt;
        }
        operand.past = node;
        const int64_t added = operand.fresh == kAbsent ? 0 : 1;
        const bool fits = operand.shape[2] == graph_->type(node->outputs[0]).shape[2] + added &&
                          operand.shape[2] == node->attributes.integer("capacity", 0) &&
                          reads_heads(graph_->type(product.inputs[1]), operand, transposed) &&
                          shares_in_order(product);
        return fits ? std::optional(operand) : std::nullopt;
    }

    // Steps back over views, and over the zeros for a query that sees no key.
    const Node* softmax_before(ValueId value, Nodes& nodes) const {
        for (const Node* node = producers_[value]; node != nullptr; node = producers_[value]) {
            nodes.push_back(node);
            const int rank = graph_->type(value).rank();
            if (node->op == "Softmax") {
                const int64_t axis = node->attributes.integer("axis", node->opset < 13 ? 1 : -1);
                return normalize_axis(axis, rank) == rank - 1 ? node : nullptr;
            }
            const Node* test = node->op == "Where" ? producers_[node->inputs[0]] : nullptr;
            const bool guards =
                test != nullptr && test->type() == "IsNaN" && is_zero(node->inputs[1]);
            if (!guards && !keeps_order(*node)) {
                break;
            }
            value = node->inputs[guards ? 2 : 0];
        }
        return nullptr;
    }

    // The input that the node gives on unchanged, if it is a view or a mask that hides nothing.
    [[nodiscard]] ValueId passed_on(const Node& node) const {
        if (keeps_order(node)) {
            return node.inputs[0];
        }
        if (node.op == "Where" && is_zero(node.inputs[0])) {
            return node.inputs[2];
        }
        if (node.op == "Where" && is_all(node.inputs[0], [](double x) { return x != 0; })) {
            return node.inputs[1];
        }
        for (size_t side = 0; node.inputs.size() == 2 && side < 2; ++side) {
            if ((node.op == "Add" && is_zero(node.inputs[side])) ||
                (node.op == "Max" &&
                 is_all(node.inputs[side], [](double x) { return x < -6e4; }))) {
                return node.inputs[1 - side];
            }
        }
        return kAbsent;
    }

    // NOLINTBEGIN(misc-no-recursion): `depth` bounds it
    [[nodiscard]] std::optional<Scoring> scoring_of(ValueId value, int64_t keys,
                                                    int depth = 0) const {
        constexpr int kLongestChain = 24;
        const Node* node = producers_[value];
        const Shape& shape = graph_->type(value).shape;
        if (node == nullptr || depth > kLongestChain || shape.empty() || shape.back() != keys) {
            return std::nullopt;
        }
        std::optional<Scoring> scores = continued(*node, keys, depth + 1);
        if (!scores || graph_->type(scores->product->outputs[0]).count() != element_count(shape)) {
            return std::nullopt;
        }
        scores->nodes.push_back(node);
        return scores;
    }

    [[nodiscard]] std::optional<Scoring> continued(const Node& node, int64_t keys,
                                                   int depth) const {
        if (const auto operand = operand_of(node, /*transposed=*/true)) {
            return Scoring{&node, *operand, operand->scale};
        }
        if (const ValueId same = passed_on(node); same != kAbsent) {
            return scoring_of(same, keys, depth);
        }
        const auto scaled = scaling(node);
        for (int side = 0; side < (node.op == "Add" ? 2 : 1); ++side) {
            if (!scaled && node.op != "Add" && node.op != "Tanh") {
                break;
            }
            auto scores = scoring_of(scaled ? scaled->first : node.inputs[side], keys, depth);
            if (!scores || scores->sum != nullptr || (node.op == "Tanh" && scores->cap != 0)) {
                continue;
            }
            if (scaled) {
                (scores->cap == 0 ? scores->scale : scores->cap) *= scaled->second;
            } else if (node.op == "Tanh") {
                scores->cap = 1;
            } else {
                scores->sum = &node;
                scores->bias = node.inputs[1 - side];
            }
            return scores;
        }
        return std::nullopt;
    }
    // NOLINTEND(misc-no-recursion)

    [[nodiscard]] std::optional<own::CachedAttention> problem_of(const Scoring& scores,
                                                                 const CacheOperand& values) const {
        const Shape& shape = scores.keys.shape;
        own::CachedAttention p{.batch = shape[0],
                               .groups = shape[1],
                               .queries = 1,
                               .depth = shape[3],
                               .width = values.shape[3],
                               .capacity = shape[2],
                               .appends = values.fresh != kAbsent,
                               .scale = scores.scale * (scores.cap == 0 ? 1 : scores.cap),
                               .softcap = scores.cap};
        p.heads = graph_->type(scores.product->inputs[0]).count() / (p.batch * p.depth);
        const auto rows = [](int64_t heads, int64_t width) {
            return own::HeadRows{0, heads * width, width, 0};
        };
        p.query_rows = rows(p.heads, p.depth);
        p.key_rows = rows(p.groups, p.depth);
        p.value_rows = rows(p.groups, p.width);
        p.out_rows = rows(p.heads, p.width);
        if (scores.sum != nullptr) {
            const TensorType& bias = graph_->type(scores.bias);
            const Shape& sums = graph_->type(scores.sum->outputs[0]).shape;
            const bool split = sums == Shape{p.batch, p.heads, 1, p.capacity};
            if (bias.rank() == 0 || bias.shape.back() != p.capacity ||
                (!split && sums != Shape{p.batch * p.heads, 1, p.capacity})) {
                return std::nullopt;
            }
            const Shape strides = bias.broadcast_strides(static_cast<int>(sums.size()));
            p.bias_rows = {0, strides[0] * (split ? 1 : p.heads), strides[split ? 1 : 0], 0};
        }
        const bool fits = p.heads >= p.groups && p.heads % p.groups == 0 && p.softcap >= 0 &&
                          std::equal(shape.begin(), shape.end() - 1, values.shape.begin()) &&
                          p.appends == (scores.keys.fresh != kAbsent);
        return fits ? std::optional(p) : std::nullopt;
    }

    Graph* graph_;
    std::vector<const Node*> producers_;
};

// The caches are f32, also where the model has 16 bits.
void widen_new_rows(Graph& graph) {
    std::vector<Node> nodes;
    for (Node& node : graph.nodes) {
        for (const size_t input : {own::kNewKeys, own::kNewValues}) {
            const ValueId id = node.op == kCachedAttention ? node.inputs[input] : kAbsent;
            if (id != kAbsent && graph.type(id).dtype != DType::F32) {
                node.inputs[input] = graph.add_value(graph.values[id].name + ":f32",
                                                     {DType::F32, graph.type(id).shape});
                nodes.push_back({.op = "Cast",
                                 .name = node.name,
                                 .inputs = {id},
                                 .outputs = {node.inputs[input]},
                                 .attributes = {{{"to", code_of(DType::F32)}}},
                                 .sources = {node.sources.front()},
                                 .conversion = true});
            }
        }
        nodes.push_back(std::move(node));
    }
    graph.nodes = std::move(nodes);
}

}  // namespace

void attend_to_caches(Graph& graph) {
    const auto first_past = [&] { return std::ranges::find(graph.nodes, kPastOfCache, &Node::op); };
    if (first_past() == graph.nodes.end()) {
        return;
    }
    const CacheMatcher matcher(graph);
    for (Node& node : graph.nodes) {
        if (std::optional<Node> fused = matcher.attention_ending_in(node)) {
            node = std::move(*fused);
        }
    }
    prune(graph);
    if (const auto past = first_past(); past != graph.nodes.end()) {
        const auto reader = std::find_if(past, graph.nodes.end(), [&](const Node& node) {
            return std::ranges::count(node.inputs, past->outputs[0]) > 0;
        });
        reject(
            "{} reads the cache '{}' in a way that is not attention as the engine knows it, so "
            "the cache cannot stay in place; runtime=onnxruntime can generate with this model",
            (reader == graph.nodes.end() ? past : reader)->label(),
            graph.values[past->inputs[0]].name);
    }
    widen_new_rows(graph);
}

}  // namespace opscope::engine
