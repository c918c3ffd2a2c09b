#include "engine/generation/phases.h"

#include <algorithm>

#include "engine/core/conversion.h"

namespace opscope::engine {
namespace {

// Every token of the prompt counts.
void unmask_encoder(Graph& encoder, const Tensors& inputs) {
    const GraphInput* mask = find_input(encoder, "attention_mask");
    if (mask == nullptr) {
        return;
    }
    const Tensor* masked = find_tensor(inputs, kPromptIds);
    masked = masked != nullptr ? masked : &inputs.front().tensor;
    require(masked->type().rank() >= 2, "the encoder's mask has nothing to cover");
    const Tensor ones({DType::I64, {masked->shape()[0], masked->shape()[1]}});
    std::ranges::fill(ones.span<int64_t>(), 1);
    Value& value = encoder.values[mask->value];
    value.constant = cast(ones, mask->dtype);
    value.type = value.constant.type();
    encoder.inputs.erase(encoder.inputs.begin() + (mask - encoder.inputs.data()));
}

// Copies graphs into one. They share the inputs and the caches that have one name.
class Loom {
public:
    NodeCopier add(const Graph& part, int source_count, const std::string& suffix) {
        NodeCopier copier(part, whole.graph, suffix, sources_);
        sources_ += source_count;
        const auto share = [&](ValueId id) {
            const auto [entry, is_new] = shared.try_emplace(part.values[id].name);
            if (is_new) {
                entry->second = whole.graph.add_value(part.values[id].name);
                whole.graph.values[entry->second].open = part.values[id].open;
            }
            copier.bind(id, entry->second);
            return is_new;
        };
        for (const GraphInput& input : part.inputs) {
            if (share(input.value)) {
                whole.graph.inputs.push_back({copier.value(input.value), input.dtype});
            }
        }
        for (ValueId id = 0; id < std::ssize(part.values); ++id) {
            if (part.values[id].open) {
                share(id);
            }
        }
        for (const std::string& warning : part.warnings) {
            whole.graph.warn(warning);
        }
        return copier;
    }

    [[nodiscard]] int source_count() const { return sources_; }

    TwoPhases whole;
    std::map<std::string, ValueId> shared;

private:
    int sources_ = 0;
};

const std::byte* matrix_read_by(const Graph& graph, const Node& node) {
    for (const ValueId id : node.inputs) {
        if (graph.is_constant(id) && graph.type(id).rank() > 1 && graph.type(id).bytes() > 4096 &&
            node.op != "Gather") {
            return graph.values[id].constant.data();
        }
    }
    return nullptr;
}

// A step's node follows the prefill's that reads the same weights. So both are prepared at about
// the same time, and the weights as they were read can go as soon as they are packed.
void interleave(Graph& graph, std::vector<Node> prefill, std::vector<Node> step) {
    std::multimap<const std::byte*, size_t> readers;
    for (size_t i = 0; i < step.size(); ++i) {
        readers.emplace(matrix_read_by(graph, step[i]), i);
    }
    readers.erase(nullptr);
    size_t next = 0;
    const auto advance = [&](size_t end) {
        for (; next < end; ++next) {
            graph.nodes.push_back(std::move(step[next]));
        }
    };
    for (Node& node : prefill) {
        const std::byte* weights = matrix_read_by(graph, node);
        graph.nodes.push_back(std::move(node));
        if (const auto reader = readers.lower_bound(weights);
            reader != readers.end() && reader->first == weights) {
            advance(reader->second + 1);
            readers.erase(reader);
        }
    }
    advance(step.size());
}

std::vector<Node> copied_nodes(NodeCopier& copier, Graph& part) {
    std::vector<Node> nodes;
    for (Node& node : std::exchange(part.nodes, {})) {
        nodes.push_back(copier.node(std::move(node)));
    }
    return nodes;
}

}  // namespace

TwoPhases weave_phases(LanguageModel model, const Extents& extents, const Tensors& inputs) {
    DecoderSetting setting{extents, cache_ports(model.decoder), model.head_width};
    Tensors known = inputs;
    Loom loom;
    Graph& graph = loom.whole.graph;
    std::vector<GraphOutput> kept;  // what a later step needs, and what nothing reads
    if (model.encoder) {
        unmask_encoder(*model.encoder, inputs);
        Draft encoder(std::move(*model.encoder));
        const ValueId result = encoder.graph.outputs.front().value;
        setting.encoded = traced_values(encoder.graph, {result}, inputs).front().type;
        require(setting.encoded->rank() == 3,
                "its encoder gives {}, and not (batch, tokens, width)", setting.encoded->text());
        known.push_back({kEncoded, Tensor(*setting.encoded)});
        NodeCopier copier = loom.add(encoder.graph, encoder.source_count(), ":encoder");
        graph.nodes = copied_nodes(copier, encoder.graph);
        kept.push_back({kEncoded, loom.shared[kEncoded] = copier.value(result)});
    }
    Draft prefill = prefill_draft(model.first_decoder.value_or(model.decoder), setting);
    NodeCopier first = loom.add(prefill.graph, prefill.source_count(), "");
    std::vector<Node> prefill_nodes = copied_nodes(first, prefill.graph);
    for (const GraphOutput& output : prefill.graph.outputs) {
        (graph.outputs.empty() ? graph.outputs : kept)
            .push_back({output.name, first.value(output.value)});
    }
    loom.whole.first_step_source = loom.source_count();
    std::vector<Node> step_nodes;
    if (extents.steps > 0) {
        Draft step = step_draft(std::move(model.decoder), setting, known);
        NodeCopier later = loom.add(step.graph, step.source_count(), kDecodeSuffix);
        step_nodes = copied_nodes(later, step.graph);
        graph.outputs.push_back({"logits", later.value(step.graph.outputs[0].value)});
    }
    graph.outputs.insert(graph.outputs.end(), kept.begin(), kept.end());
    interleave(graph, std::move(prefill_nodes), std::move(step_nodes));
    return std::move(loom.whole);
}

}  // namespace opscope::engine
