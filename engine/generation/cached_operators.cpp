// GroupQueryAttention, and Attention with a past or after TensorScatter, on caches.
#include <algorithm>

#include "engine/generation/phases.h"
#include "engine/ops/decoding/decoding.h"

namespace opscope::engine {
namespace {

// The inputs are those of `kAttendToCache`, but with the pasts where it has the caches.
struct Proposal {
    std::vector<ValueId> inputs;
    AttributeMap attributes;
};

AttributeMap renamed(const Node& node,
                     std::initializer_list<std::pair<const char*, const char*>> names) {
    AttributeMap attributes;
    for (const auto& [from, to] : names) {
        if (node.attributes.has(from)) {
            attributes[to] = node.attributes.values.at(from);
        }
    }
    return attributes;
}

Proposal from_grouped(const Node& node, const Graph& graph) {
    const bool turns = node.attributes.flag("do_rotary");
    const ValueId positions = node.input(9);
    require(!turns || positions == kAbsent || graph.values[positions].name == "position_ids",
            "{}: positions of its own are not supported", node.label());
    require(node.attributes.integer("smooth_softmax", 0) != 1,
            "{}: smooth_softmax is not supported", node.label());
    for (size_t i = 12; i < node.inputs.size(); ++i) {
        require(node.inputs[i] == kAbsent, "{}: its input {} is not supported", node.label(), i);
    }
    Proposal proposal{{node.input(0), node.input(1), node.input(2), node.input(3), node.input(4),
                       kAbsent, node.input(10), turns ? node.input(7) : kAbsent,
                       turns ? node.input(8) : kAbsent, node.input(11)},
                      renamed(node, {{"num_heads", "heads"},
                                     {"kv_num_heads", "groups"},
                                     {"scale", "scale"},
                                     {"softcap", "softcap"},
                                     {"local_window_size", "window"},
                                     {"rotary_interleaved", "interleaved"}})};
    proposal.attributes["causal"] = int64_t{1};
    return proposal;
}

Proposal from_standard(const Node& node, const std::map<ValueId, const Node*>& scatters) {
    Proposal proposal{{node.input(0), node.input(1), node.input(2), node.input(4), node.input(5),
                       kAbsent, node.input(3)},
                      renamed(node, {{"q_num_heads", "heads"},
                                     {"kv_num_heads", "groups"},
                                     {"scale", "scale"},
                                     {"softcap", "softcap"},
                                     {"is_causal", "causal"}})};
    proposal.attributes["window"] = node.attributes.integer("left_window_size", -1) + 1;
    for (const size_t i : {1, 2}) {
        if (const auto found = scatters.find(node.input(i)); found != scatters.end()) {
            proposal.inputs[i] = found->second->input(1);
            proposal.inputs[i + 2] = found->second->input(0);
        }
    }
    return proposal;
}

bool is_plain_scatter(const Node& node) {
    const int64_t axis = node.attributes.integer("axis", -2);
    return node.op == "TensorScatter" && (axis == -2 || axis == 2) &&
           node.attributes.text("mode", "linear") == "linear";
}

}  // namespace

std::vector<std::string> give_caches_to_operators(Draft& draft, const DecoderSetting& setting,
                                                  ValueId past) {
    Graph& graph = draft.graph;
    const std::vector<int> uses = count_uses(graph);
    const auto is_read = [&](ValueId id) { return id != kAbsent && uses[id] > 0; };
    const auto is_growing = [&](ValueId id) {
        return id != kAbsent && std::ranges::any_of(setting.caches, [&](const CachePort& port) {
                   return !port.of_encoder && port.past == graph.values[id].name;
               });
    };
    std::map<ValueId, const Node*> scatters;
    std::vector<std::string> filled;
    for (Node& node : graph.nodes) {
        if (is_plain_scatter(node) && node.outputs[0] != kAbsent && uses[node.outputs[0]] == 1) {
            scatters[node.outputs[0]] = &node;
        }
        const bool grouped = node.op == "com.microsoft.GroupQueryAttention";
        if (!grouped && node.op != "Attention") {
            continue;
        }
        Proposal proposal = grouped ? from_grouped(node, graph) : from_standard(node, scatters);
        if (!is_growing(proposal.inputs[own::kKeyCache]) ||
            !is_growing(proposal.inputs[own::kValueCache]) ||
            std::any_of(node.outputs.begin() + 1, node.outputs.end(), is_read) ||
            node.attributes.integer("right_window_size", -1) >= 0) {
            // Its expansion would fix the window where it lies in the last step.
            require(node.attributes.integer("left_window_size", -1) < 0,
                    "{}: a window needs the operator's own past", node.label());
            continue;
        }
        for (const size_t i : {own::kKeyCache, own::kValueCache}) {
            filled.push_back(graph.values[proposal.inputs[i]].name);
            proposal.inputs[i] = draft.cache(filled.back());
        }
        proposal.inputs[own::kPastLength] = past;
        proposal.attributes["capacity"] = setting.extents.capacity();
        node.shown_as = node.type();
        node.op = kAttendToCache;
        node.inputs = std::move(proposal.inputs);
        node.outputs.resize(1);
        node.attributes = {std::move(proposal.attributes)};
    }
    return filled;
}

}  // namespace opscope::engine
