// Quantized files dequantize before each operator, and quantize after it. Here those operators are
// made to work on the levels. The nodes that they stand for go once nothing else reads them.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <set>

#include "engine/cpu/simd/levels.h"
#include "engine/ops/fused.h"
#include "engine/ops/problems.h"
#include "engine/ops/quantized/levels.h"
#include "engine/passes/fusions.h"

namespace opscope::engine {
namespace {

constexpr int64_t kLevelCount = 256;

// A tensor whose every element follows from the one in its place in a tensor of levels.
struct LevelFunction {
    ValueId root = kAbsent;
    Tensor table;
    std::vector<const Node*> nodes;  // that compute it, apart from the root's dequantizing
};

Tensor every_level(DType type) {
    Tensor levels({type, {kLevelCount}});
    std::iota(levels.data<uint8_t>(), levels.data<uint8_t>() + kLevelCount, uint8_t{0});
    return levels;
}

bool is_conversion_of_levels(const Node& node) {
    return node.op == kFromLevels || node.op == kToLevels;
}

class LevelFuser {
public:
    LevelFuser(Graph& graph, const Options& options)
        : graph_(&graph),
          options_(&options),
          originals_(std::exchange(graph.nodes, {})),
          producers_(graph.values.size()) {}

    void run() {
        for (const Node& node : originals_) {
            const bool fuses = options_->of(node.sources).fusion;
            if (fuses) {
                producers_[node.outputs[0]] = &node;
                tabulate(node);
            }
            const bool replaced =
                fuses && (node.op == kToLevels ? quantize(node) : take_mean(node));
            if (!replaced) {
                graph_->nodes.push_back(node);
            }
        }
        prune(*graph_);
    }

private:
    [[nodiscard]] bool is_scalar(ValueId id) const {
        return graph_->is_constant(id) && graph_->type(id).count() == 1;
    }

    [[nodiscard]] float scalar(ValueId id) const {
        return *graph_->values[id].constant.data<float>();
    }

    // Whether a conversion has one scale and one zero, and keeps the order of its values.
    [[nodiscard]] bool is_uniform(const Node& node) const {
        return is_scalar(node.inputs[1]) && is_scalar(node.inputs[2]) &&
               scalar(node.inputs[1]) > 0 && std::isfinite(scalar(node.inputs[1])) &&
               graph_->type(node.inputs[0]).shape == graph_->type(node.outputs[0]).shape;
    }

    // The node that makes these reals from levels that are computed in each run.
    [[nodiscard]] const Node* dequantizer(ValueId reals) const {
        const Node* node = producers_[reals];
        const bool fits = node != nullptr && node->op == kFromLevels && is_uniform(*node) &&
                          !graph_->is_constant(node->inputs[0]) && graph_->type(reals).count() > 0;
        return fits ? node : nullptr;
    }

    // Runs the node's own kernel on every level, so the table holds exactly what it would give.
    [[nodiscard]] Tensor table_of(Node node, const std::vector<Tensor>& inputs) const {
        Graph small;
        for (size_t i = 0; i < inputs.size(); ++i) {
            node.inputs[i] = inputs[i].exists() ? small.add_constant("", inputs[i]) : kAbsent;
        }
        const TensorType type{graph_->type(node.outputs[0]).dtype, {kLevelCount}};
        node.outputs = {small.add_value("", type)};
        return evaluate(prepare_node(small, node, *options_), inputs, type);
    }

    void tabulate(const Node& node) {
        static const std::set<std::string> arithmetic{"Add", "Div", "Mul", "Sub"};
        // A longer chain starts anew at its last levels, so that its list of nodes stays short.
        constexpr size_t kMostNodes = 16;
        if (dequantizer(node.outputs[0]) != nullptr) {
            const ValueId levels = node.inputs[0];
            if (!functions_.contains(levels) || functions_[levels].nodes.size() > kMostNodes) {
                functions_[levels] = {levels, every_level(graph_->type(levels).dtype)};
            }
        } else if (node.op != kToLevels && !arithmetic.contains(node.op) &&
                   operator_of(node).activation == nullptr) {
            return;
        }
        LevelFunction result;
        std::vector<Tensor> inputs;
        for (const ValueId id : node.inputs) {
            if (id == kAbsent || is_scalar(id)) {
                inputs.push_back(id == kAbsent ? Tensor()
                                               : graph_->values[id].constant.reshaped({}));
                continue;
            }
            const auto known = functions_.find(id);
            if (known == functions_.end() || (node.op == "Clip" && !inputs.empty()) ||
                (result.root != kAbsent && result.root != known->second.root) ||
                graph_->type(id).shape != graph_->type(node.outputs[0]).shape) {
                return;
            }
            result.root = known->second.root;
            inputs.push_back(known->second.table);
            std::ranges::copy_if(
                known->second.nodes, std::back_inserter(result.nodes),
                [&](const Node* one) { return std::ranges::count(result.nodes, one) == 0; });
        }
        if (result.root == kAbsent || result.nodes.size() > 2 * kMostNodes) {
            return;
        }
        if (node.op != kFromLevels || !result.nodes.empty()) {
            result.nodes.push_back(&node);
        }
        result.table = table_of(node, inputs);
        functions_[node.outputs[0]] = std::move(result);
    }

    // It is named after the last of the group that is more than a conversion.
    void emit(Node node, const std::vector<const Node*>& group) {
        const Node* main = group.back();
        for (const Node* one : group) {
            main = is_conversion_of_levels(*one) ? main : one;
            std::ranges::copy_if(one->sources, std::back_inserter(node.sources), [&](int source) {
                return std::ranges::count(node.sources, source) == 0;
            });
        }
        node.name = main->name;
        node.shown_as = main->type();
        graph_->nodes.push_back(std::move(node));
    }

    static bool changes_nothing(const LevelFunction& function, DType root_type) {
        return function.table.type().dtype == root_type &&
               std::ranges::equal(function.table.span<char>(), every_level(root_type).span<char>());
    }

    void look_up(const LevelFunction& function, ValueId result) {
        const DType type = graph_->type(function.root).dtype;
        if (changes_nothing(function, type)) {  // then a view
            return emit({.op = "Cast",
                         .inputs = {function.root},
                         .outputs = {result},
                         .attributes = {{{"to", code_of(type)}}}},
                        function.nodes);
        }
        const ValueId table =
            graph_->add_constant(graph_->values[result].name + ":table", function.table);
        emit({.op = kLookUp, .inputs = {function.root, table}, .outputs = {result}},
             function.nodes);
    }

    bool quantize(const Node& last) {
        if (const auto known = functions_.find(last.outputs[0]); known != functions_.end()) {
            look_up(known->second, last.outputs[0]);
            return true;
        }
        const Node* before = producers_[last.inputs[0]];
        return before != nullptr && is_uniform(last) &&
               (combine(*before, last) || move(*before, last));
    }

    [[nodiscard]] AttributeMap scales_and_zeros(const std::vector<const Node*>& conversions) const {
        std::vector<float> scales;
        Shape zeros;
        for (const Node* node : conversions) {
            scales.push_back(scalar(node->inputs[1]));
            zeros.push_back(std::llrint(scalar(node->inputs[2])));
        }
        return {{"scales", scales}, {"zeros", zeros}};
    }

    // An addition of two branches, or the product in a squeeze-and-excite block.
    bool combine(const Node& node, const Node& last) {
        const Shape shape = graph_->type(last.outputs[0]).shape;
        Shape gate = shape;
        for (size_t axis = 2; axis < gate.size(); ++axis) {
            gate[axis] = 1;
        }
        for (int side = 0; (node.op == "Add" || node.op == "Mul") && side < 2; ++side) {
            const Node* a = dequantizer(node.inputs[side]);
            const Node* b = dequantizer(node.inputs[1 - side]);
            if (a == nullptr || b == nullptr || graph_->type(a->inputs[0]).shape != shape) {
                continue;
            }
            const Shape& other = graph_->type(b->inputs[0]).shape;
            if (other != shape && other != gate) {
                continue;
            }
            Node fused{.op = other == shape ? kCombineLevels : kGateLevels,
                       .inputs = {a->inputs[0], b->inputs[0]},
                       .outputs = last.outputs,
                       .attributes = {scales_and_zeros({a, b, &last})}};
            fused.attributes.values["to"] = code_of(graph_->type(last.outputs[0]).dtype);
            fused.attributes.values["multiplies"] = int64_t{node.op == "Mul" ? 1 : 0};
            emit(std::move(fused), {&node, &last});
            return true;
        }
        return false;
    }

    // An operator that only picks among its inputs' elements may as well come after the quantizing.
    bool move(const Node& node, const Node& last) {
        static const std::set<std::string> pickers{"Concat",  "Flatten",   "MaxPool",  "Reshape",
                                                   "Squeeze", "Transpose", "Unsqueeze"};
        if (!pickers.contains(node.op)) {
            return false;
        }
        Node moved = node;
        const std::span data(moved.inputs.data(), node.op == "Concat" ? moved.inputs.size() : 1);
        if (!std::ranges::all_of(data, [&](ValueId id) { return dequantizer(id) != nullptr; })) {
            return false;
        }
        for (ValueId& input : data) {
            input = requantized(*dequantizer(input), last);
        }
        moved.op = node.op == "MaxPool" ? kMaxPoolLevels : node.op;
        moved.outputs = last.outputs;
        emit(std::move(moved), {&node, &last});
        return true;
    }

    // The levels that `to` would make of the reals that `from` gives.
    ValueId requantized(const Node& from, const Node& to) {
        const auto then = [&](const Node& node, const Tensor& table) {
            return table_of(node, {table, graph_->values[node.inputs[1]].constant.reshaped({}),
                                   graph_->values[node.inputs[2]].constant.reshaped({})});
        };
        const TensorType type = graph_->type(from.inputs[0]);
        const LevelFunction function{
            from.inputs[0], then(to, then(from, every_level(type.dtype))), {&to}};
        if (changes_nothing(function, type.dtype)) {
            return function.root;
        }
        const ValueId result = graph_->add_value(graph_->values[from.outputs[0]].name + ":int8",
                                                 {function.table.type().dtype, type.shape});
        look_up(function, result);
        return result;
    }

    bool take_mean(const Node& node) {
        const Node* from = node.op == "GlobalAveragePool" || node.op == "ReduceMean"
                               ? dequantizer(node.inputs[0])
                               : nullptr;
        if (from == nullptr) {
            return false;
        }
        const TensorType& image = graph_->type(node.inputs[0]);
        const std::vector<bool> reduced = reduced_axes(Context(*graph_, node, *options_));
        if (image.rank() < 3 || reduced[0] || reduced[1] ||
            std::ranges::count(reduced, true) != image.rank() - 2 ||
            image.count(2, image.rank()) > simd::kMostSummedLevels) {
            return false;
        }
        Node fused{.op = kMeanOfLevels,
                   .inputs = {from->inputs[0]},
                   .outputs = node.outputs,
                   .attributes = {scales_and_zeros({from})}};
        fused.attributes.values["shape"] = graph_->type(node.outputs[0]).shape;
        emit(std::move(fused), {&node});
        return true;
    }

    Graph* graph_;
    const Options* options_;
    std::vector<Node> originals_;
    std::vector<const Node*> producers_;  // those that may be fused
    std::map<ValueId, LevelFunction> functions_;
};

// DynamicQuantizeLinear needs both ends of its input's range, which one pass finds.
void join_extremes(Graph& graph, const Options& options) {
    std::map<ValueId, Node*> waiting;  // by the tensor that they reduce
    for (Node& node : graph.nodes) {
        if ((node.op != "ReduceMin" && node.op != "ReduceMax") ||
            graph.type(node.outputs[0]) != TensorType{DType::F32, {}} ||
            !options.of(node.sources).fusion) {
            continue;
        }
        Node*& first = waiting[node.inputs[0]];
        if (first == nullptr || first->op == node.op || first->sources != node.sources) {
            first = &node;
            continue;
        }
        first->outputs.insert(
            node.op == "ReduceMin" ? first->outputs.begin() : first->outputs.end(),
            node.outputs[0]);
        first->op = kExtremes;
        first->inputs.resize(1);
        first = nullptr;
        node = {};
    }
}

}  // namespace

void fuse_levels(Graph& graph, const Options& options) {
    if (std::ranges::any_of(graph.nodes, is_conversion_of_levels)) {
        join_extremes(graph, options);
        prune(graph);
        LevelFuser(graph, options).run();
    }
}

}  // namespace opscope::engine
