#include <algorithm>

#include "engine/ops/fused.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

class LayoutChooser {
public:
    explicit LayoutChooser(Graph& graph) : graph_(&graph) {}

    void run() {
        std::map<ValueId, Node> last_writers;
        for (Node& node : graph_->nodes) {
            place(node);
            last_writers[node.outputs[0]] = {.name = node.name, .sources = node.sources};
            nodes_.push_back(std::move(node));
        }
        for (GraphOutput& output : graph_->outputs) {
            output.value = converted(output.value, Layout::Plain, last_writers[output.value]);
        }
        graph_->nodes = std::move(nodes_);
        prune(*graph_);
    }

private:
    void place(Node& node) {
        const LayoutRule rule = operator_of(node).layout;
        const int rank = graph_->type(node.outputs[0]).rank();
        bool channels_last = rule == LayoutRule::ChannelsLast;
        for (size_t i = 0; i < node.inputs.size(); ++i) {
            ValueId& input = node.inputs[i];
            if (input == kAbsent || rule == LayoutRule::ReadsAny) {
                continue;
            }
            if (rule == LayoutRule::Follows) {
                const TensorType& type = graph_->type(input);
                channels_last =
                    channels_last || (type.layout != Layout::Plain && type.rank() == rank);
            } else {
                const bool image = channels_last && (i == kData || i == kResidual);
                input = converted(input, image ? Layout::ChannelsLast : Layout::Plain, node);
            }
        }
        // Where the layouts coincide the tensor counts as plain, so that it needs no conversion.
        TensorType& output = graph_->values[node.outputs[0]].type;
        if (channels_last && !output.lies_as(Layout::ChannelsLast)) {
            output.layout = Layout::ChannelsLast;
        }
    }

    // A conversion counts with the first node that needs it.
    ValueId converted(ValueId value, Layout layout, const Node& owner) {
        TensorType type = graph_->type(value);
        if (type.lies_as(layout)) {
            return value;
        }
        const auto [entry, is_new] = other_layout_.try_emplace(value);
        if (is_new) {
            type.layout = layout;
            entry->second = graph_->add_value(graph_->values[value].name, type);
            nodes_.push_back({.op = kReorder,
                              .name = owner.name,
                              .inputs = {value},
                              .outputs = {entry->second},
                              .sources = owner.sources});
        }
        return entry->second;
    }

    Graph* graph_;
    std::vector<Node> nodes_;
    std::map<ValueId, ValueId> other_layout_;
};

}  // namespace

void choose_layouts(Graph& graph) {
    LayoutChooser(graph).run();
}

}  // namespace opscope::engine
