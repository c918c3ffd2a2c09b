// Branches and loops. They leave no node of their own: the branch that the inputs take is traced
// in place, and so is each turn of a loop.
#include <algorithm>

#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

const Body& body_of(const Expansion& node, std::string_view name = "body") {
    return *node.attributes().get<BodyPointer>(name);
}

Symbols expand_if(const Expansion& node) {
    const bool taken = node.in(0).integer() != 0;
    return node.emitter().call(body_of(node, taken ? "then_branch" : "else_branch"), {});
}

// What the turns of a loop gave for one output of its body, along a new axis.
Symbol stacked(const Expansion& node, const Symbols& turns, size_t output, int64_t axis) {
    if (!turns.empty()) {
        return stack(turns, axis);
    }
    TensorType type = body_of(node).output_types[output];
    const int at = type.shape.empty() ? 0 : normalize_axis(axis, type.rank() + 1);
    type.shape.insert(type.shape.begin() + at, 0);
    return node.constant(Tensor(type));
}

// Moves the results from position `first` on to the ends of their lists.
void collect(Symbols& results, size_t first, std::vector<Symbols>& lists) {
    for (size_t i = first; i < results.size(); ++i) {
        lists[i - first].push_back(results[i]);
    }
    results.resize(first);
}

Symbols expand_loop(const Expansion& node) {
    const Body& body = body_of(node);
    const int64_t limit = node.has(0) ? node.in(0).integer() : INT64_MAX;
    // The condition, and then the values that are carried from turn to turn.
    Symbols state{node.has(1) ? node.in(1) : node.integer(1).cast(DType::Bool)};
    for (size_t i = 2; i < node.inputs().size(); ++i) {
        state.push_back(node.in(i));
    }
    const size_t carried = state.size();
    require(body.outputs.size() >= carried, "its body has too few outputs");
    std::vector<Symbols> scans(body.outputs.size() - carried);
    for (int64_t turn = 0; turn < limit && state[0].integer() != 0; ++turn) {
        state.insert(state.begin(), node.integer(turn));
        state = node.emitter().call(body, std::move(state));
        collect(state, carried, scans);
    }
    state.erase(state.begin());
    for (size_t i = 0; i < scans.size(); ++i) {
        state.push_back(stacked(node, scans[i], carried + i, 0));
    }
    return state;
}

Shape per_item(const Expansion& node, std::string_view name, size_t count) {
    Shape values = node.attributes().get(name, Shape(count));
    require(values.size() == count, "{} has {} values, and needs {}", name, values.size(), count);
    return values;
}

size_t scanned_count(const Expansion& node, size_t inputs) {
    const int64_t scanned = node.attributes().get<int64_t>("num_scan_inputs");
    require(scanned >= 1 && std::cmp_less_equal(scanned, inputs) &&
                body_of(node).outputs.size() >= inputs - scanned,
            "num_scan_inputs={} does not fit its inputs and its body", scanned);
    return scanned;
}

Symbols scan(const Expansion& node, const Symbols& inputs) {
    const size_t scanned = scanned_count(node, inputs.size());
    const size_t carried = inputs.size() - scanned;
    std::vector<Symbols> scans(body_of(node).outputs.size() - carried);
    const Shape axes = per_item(node, "scan_input_axes", scanned);
    const Shape backward =
        per_item(node, node.opset() < 9 ? "directions" : "scan_input_directions", scanned);
    const int64_t turns = inputs[carried].size(axes[0]);
    Symbols state(inputs.begin(), inputs.begin() + carried);
    for (int64_t turn = 0; turn < turns; ++turn) {
        for (size_t i = 0; i < scanned; ++i) {
            const Symbol& whole = inputs[carried + i];
            require(whole.size(axes[i]) == turns, "the scanned inputs differ in length");
            state.push_back(whole.pick(axes[i], backward[i] != 0 ? turns - 1 - turn : turn));
        }
        state = node.emitter().call(body_of(node), std::move(state));
        collect(state, carried, scans);
    }
    const Shape output_axes = per_item(node, "scan_output_axes", scans.size());
    const Shape prepended = per_item(node, "scan_output_directions", scans.size());
    for (size_t i = 0; i < scans.size(); ++i) {
        if (prepended[i] != 0) {
            std::ranges::reverse(scans[i]);
        }
        state.push_back(stacked(node, scans[i], carried + i, output_axes[i]));
    }
    return state;
}

// In opset 8 every input has a batch axis, and the first one gives each sample's length.
Symbols scan_batches(const Expansion& node) {
    const size_t count = node.inputs().size() - 1;
    const size_t carried = count - scanned_count(node, count);
    const Symbol& first = node.in(1 + carried);
    const Shape lengths = node.has(0) ? node.in(0).integers() : Shape(first.size(0), first.size(1));
    std::vector<Symbols> samples(body_of(node).outputs.size());
    for (int64_t sample = 0; sample < std::ssize(lengths); ++sample) {
        Symbols inputs;
        for (size_t i = 0; i < count; ++i) {
            const Symbol own = node.in(1 + i).pick(0, sample);
            inputs.push_back(i < carried ? own : own.slice(0, 0, lengths[sample]));
        }
        Symbols results = scan(node, inputs);
        for (size_t i = carried; i < results.size(); ++i) {
            const Symbol pads = node.list({0, first.size(1) - results[i].size(0)});
            results[i] = make("Pad", {results[i], pads, {}, node.list({0})});
        }
        collect(results, 0, samples);
    }
    Symbols results;
    for (const Symbols& parts : samples) {
        results.push_back(stack(parts, 0));
    }
    return results;
}

Symbols expand_scan(const Expansion& node) {
    return node.opset() < 9 ? scan_batches(node) : scan(node, node.inputs());
}

Symbols expand_map(const Expansion& node) {
    const size_t length = node.in(0).items().size();
    std::vector<Symbols> lists(body_of(node).outputs.size());
    for (size_t item = 0; item < length; ++item) {
        Symbols inputs;
        for (const Symbol& input : node.inputs()) {
            require(!input.is_sequence() || input.items().size() == length,
                    "the sequences differ in length");
            inputs.push_back(input.is_sequence() ? input.items()[item] : input);
        }
        Symbols results = node.emitter().call(body_of(node), std::move(inputs));
        collect(results, 0, lists);
    }
    Symbols sequences(lists.size());
    std::ranges::transform(lists, sequences.begin(), Symbol::sequence);
    return sequences;
}

constexpr auto kControlOperators = std::to_array<Operator>({
    composite("If", 1, 1, "else_branch then_branch", expand_if),
    composite("Loop", 1, kAnyNumber, "body", expand_loop),
    composite("Scan", 1, kAnyNumber,
              "body directions num_scan_inputs scan_input_axes scan_input_directions "
              "scan_output_axes scan_output_directions",
              expand_scan),
    composite("SequenceMap", 1, kAnyNumber, "body", expand_map),
});

}  // namespace

std::span<const Operator> control_operators() {
    return kControlOperators;
}

}  // namespace opscope::engine
