#include "engine/passes/rewriter.h"

#include <algorithm>

#include "engine/ops/operator.h"

namespace opscope::engine {

Rewriter::Rewriter(Graph& graph, const Options& options, DerivedConstants& derived)
    : graph_(&graph),
      options_(&options),
      derived_(&derived),
      uses_(count_uses(graph)),
      producers_(uses_.size()) {
    for (Node& node : graph.nodes) {
        producers_[node.outputs[0]] = &node;
    }
}

Node* Rewriter::producer(ValueId value, std::string_view op) const {
    Node* node = value != kAbsent && value < std::ssize(producers_) ? producers_[value] : nullptr;
    return node != nullptr && node->op == op ? node : nullptr;
}

Node* Rewriter::sole_producer(ValueId value, std::string_view op) const {
    Node* node = value != kAbsent && value < std::ssize(producers_) ? producers_[value] : nullptr;
    return node != nullptr && uses_[value] == 1 && (op.empty() || node->op == op) ? node : nullptr;
}

std::optional<float> Rewriter::scalar(ValueId value) const {
    if (!graph_->is_constant(value) || graph_->type(value).dtype != DType::F32 ||
        graph_->type(value).count() != 1) {
        return std::nullopt;
    }
    return *graph_->values[value].constant.data<float>();
}

bool Rewriter::is_private(const std::vector<Node*>& group) const {
    for (const Node* node : group) {
        for (const ValueId output : node->outputs) {
            if (output == kAbsent || output == group.back()->outputs[0]) {
                continue;
            }
            int64_t inside = 0;
            for (const Node* reader : group) {
                inside += std::ranges::count(reader->inputs, output);
            }
            if (inside != uses_[output]) {
                return false;
            }
        }
    }
    return true;
}

bool Rewriter::replace(const std::vector<Node*>& group, Node replacement) {
    const auto is_still_read = [&](const Node* node) {
        return std::ranges::any_of(node->outputs, [&](ValueId id) {
            return id != kAbsent && std::ranges::count(replacement.inputs, id) > 0;
        });
    };
    const auto stays_apart = [&](const Node* node) { return !options_->of(node->sources).fusion; };
    if (!is_private(group) || std::ranges::any_of(group, is_still_read) ||
        std::ranges::any_of(group, stays_apart)) {
        return false;
    }
    Node& last = *group.back();
    replacement.outputs = {last.outputs[0]};
    const Types types = operator_of(replacement).infer(Context(*graph_, replacement, *options_));
    if (const TensorType& old = graph_->type(last.outputs[0]);
        types[0].dtype != old.dtype || types[0].shape != old.shape) {
        return false;
    }
    uses_.resize(graph_->values.size());
    for (const ValueId input : replacement.inputs) {
        if (input != kAbsent) {
            ++uses_[input];
        }
    }
    replacement.sources.clear();
    for (Node* node : group) {
        for (const int source : node->sources) {
            if (std::ranges::count(replacement.sources, source) == 0) {
                replacement.sources.push_back(source);
            }
        }
        for (const ValueId input : node->inputs) {
            if (input != kAbsent && --uses_[input] == 0) {
                graph_->values[input].constant = {};
            }
        }
        *node = {};  // without outputs, pruning drops it
    }
    last = std::move(replacement);
    return true;
}

}  // namespace opscope::engine
