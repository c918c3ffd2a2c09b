#include <algorithm>

#include "engine/ops/fused.h"
#include "engine/passes/passes.h"

namespace opscope::engine {
namespace {

class LayoutChooser {
public:
    explicit LayoutChooser(Graph& graph) : graph_(&graph) {}

    void run() {
        std::vector<Node> nodes = std::exchange(graph_->nodes, {});
        graph_->nodes.reserve(nodes.size());
        for (Node& node : nodes) {
            place(node);
            graph_->nodes.push_back(std::move(node));
        }
    }

    void convert_outputs(std::span<const Node> earlier) {
        std::map<ValueId, Node> writers;
        for (const auto nodes : {earlier, std::span<const Node>(graph_->nodes)}) {
            for (const Node& node : nodes) {
                if (graph_->type(node.outputs[0]).layout != Layout::Plain) {
                    writers[node.outputs[0]] = {.name = node.name, .sources = node.sources};
                }
                if (node.op == kReorder) {
                    other_layout_[node.inputs[0]] = node.outputs[0];
                }
            }
        }
        for (GraphOutput& output : graph_->outputs) {
            if (output.value != kAbsent) {
                output.value = converted(output.value, Layout::Plain, writers[output.value]);
            }
        }
    }

private:
    void place(Node& node) {
        const Operator& row = operator_of(node);
        const LayoutRule rule = row.layout;
        const auto is_image = [&](size_t i) {
            return i < 32 && (row.images >> i & 1U) != 0 && node.inputs[i] != kAbsent;
        };
        const int rank = graph_->type(node.outputs[0]).rank();
        bool channels_last = rule == LayoutRule::ChannelsLast;
        for (size_t i = 0; i < node.inputs.size() && rule == LayoutRule::Alike; ++i) {
            channels_last |= is_image(i) && graph_->type(node.inputs[i]).layout != Layout::Plain;
        }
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
                const bool image = channels_last && is_image(i);
                input = converted(input, image ? Layout::ChannelsLast : Layout::Plain, node);
            }
        }
        // Where the layouts coincide the tensor counts as plain, so that it needs no conversion.
        TensorType& output = graph_->values[node.outputs[0]].type;
        if (channels_last && row.gives_image && !output.lies_as(Layout::ChannelsLast)) {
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
            graph_->nodes.push_back({.op = kReorder,
                                     .name = owner.name,
                                     .inputs = {value},
                                     .outputs = {entry->second},
                                     .sources = owner.sources,
                                     .conversion = true});
        }
        return entry->second;
    }

    Graph* graph_;
    std::map<ValueId, ValueId> other_layout_;
};

}  // namespace

void choose_layouts(Graph& graph) {
    LayoutChooser(graph).run();
}

void make_outputs_plain(Graph& graph, std::span<const Node> earlier) {
    LayoutChooser(graph).convert_outputs(earlier);
}

}  // namespace opscope::engine
