#include "engine/ops/training/tape.h"

#include <algorithm>
#include <ranges>

#include "engine/core/conversion.h"
#include "engine/ops/gradients/rule.h"

namespace opscope::engine {
namespace {

// A copy, since other plans may share the constant.
Tensor writable(const Symbol& constant) {
    const Tensor elements = constant.elements();
    return elements.type().dtype == DType::F32
               ? Tensor::from_bytes(elements.type(), elements.span<char>())
               : cast(elements, DType::F32);
}

std::vector<ValueId> ids_of(const Symbols& symbols) {
    std::vector<ValueId> ids;
    for (const Symbol& symbol : symbols) {
        ids.push_back(symbol ? symbol.id() : kAbsent);
    }
    return ids;
}

}  // namespace

Tape::Tape(Emitter& emitter, const Options& options, Enter enter)
    : emitter_(&emitter),
      options_(&options),
      enter_(std::move(enter)),
      settings_(emitter.graph().training) {
    require(!options.anywhere(is_quantized),
            "int8 layers cannot be trained; drop --train, or the key quant");
}

void Tape::watch(const Symbol& input) {
    if (settings_->input_gradients && input.is_tensor() && is_float(input.dtype())) {
        makers_[input.id()] = nullptr;
        variables_.push_back({input});
    }
}

// The state of a weight of another type is f32, and is converted in each step.
void Tape::read(const Node& source, Symbols& inputs) {
    source_ = &source;
    const std::vector<bool>& parameters = settings_->parameters;
    for (Symbol& input : inputs) {
        if (!recording_ || !input.is_constant() || input.id() >= std::ssize(parameters) ||
            !parameters[input.id()] || !is_float(input.dtype())) {
            continue;
        }
        if (!states_.contains(input.id())) {
            const Symbol state = add_state(input.name(), writable(input));
            makers_[state.id()] = nullptr;
            variables_.push_back({state});
            states_[input.id()] = state.cast(input.dtype());
        }
        input = states_[input.id()];
    }
}

Symbols Tape::expand(const Node& node, const Symbols& inputs) {
    const Operator& row = operator_of(node);
    const Expansion expansion(*emitter_, node, inputs);
    Symbols results;
    if (recording_ && row.in_training != nullptr) {
        results = row.in_training(expansion, *this);
    }
    if (recording_ && results.empty() && row.gradient != nullptr && row.infer == nullptr) {
        results = unrecorded([&] { return row.expand(expansion); });
        record(*source_, node, inputs, results);
    }
    return results;
}

void Tape::record(const Node& source, Node node, const Symbols& inputs, const Symbols& results) {
    if (!recording_ || std::ranges::none_of(inputs, [&](const Symbol& x) { return varies(x); })) {
        return;
    }
    node.inputs = ids_of(inputs);
    node.outputs = ids_of(results);
    const Entry& entry = entries_.emplace_back(Entry{std::move(node), &source, inputs, results});
    for (const Symbol& result : results) {
        if (result && is_float(result.dtype()) && result.count() > 0) {
            makers_.try_emplace(result.id(), &entry);
        }
    }
}

bool Tape::varies(const Symbol& value) const {
    return value.is_tensor() && makers_.contains(value.id());
}

const Tape::Entry* Tape::maker(const Symbol& value) const {
    return varies(value) ? makers_.at(value.id()) : nullptr;
}

Symbols Tape::unrecorded(const std::function<Symbols()>& add) {
    const bool before = std::exchange(recording_, false);
    Symbols results = add();
    recording_ = before;
    return results;
}

void Tape::follow(const Symbol& stored, const Symbol& latest, float momentum) {
    if (!stored.is_constant()) {
        return;
    }
    require(stored.count() == latest.count(), "'{}' is {}, and must have {} values", stored.name(),
            stored.type().text(), latest.count());
    // A layer that runs several times in a step has one statistic.
    const auto earlier = std::ranges::find(averages_, stored.name(),
                                           [](const Average& other) { return other.state.name(); });
    averages_.push_back({earlier != averages_.end() && earlier->state.shape() == stored.shape()
                             ? earlier->state
                             : add_state(stored.name(), writable(stored)),
                         latest, momentum});
}

Symbol Tape::varying_count() {
    return settings_->repeats ? Symbol() : count();
}

const Symbol& Tape::count() {
    if (!count_) {
        count_ = add_state("steps", Tensor::list({0}));
    }
    return count_;
}

Symbol Tape::add_state(std::string name, Tensor elements) {
    if (const auto earlier = settings_->carried.find(Training::state_key(name, elements.type()));
        earlier != settings_->carried.end()) {
        std::ranges::copy(earlier->second.elements.span<char>(), elements.data<char>());
    }
    Graph& graph = emitter_->graph();
    const ValueId id = graph.add_value(std::move(name), elements.type());
    graph.values[id].fed = std::move(elements);
    graph.values[id].state = true;
    return {*emitter_, id};
}

void Tape::begin(SourceNode added) {
    std::vector<SourceNode>& all = emitter_->graph().step_nodes;
    added_.push_back({.op = added.type,
                      .name = added.name,
                      .sources = {settings_->model_nodes + static_cast<int>(all.size())}});
    enter_(added_.back(), added.tensors.front());
    all.push_back(std::move(added));
}

// All parts and all turns of a source node share one backward node.
void Tape::begin_backward(const Entry& entry) {
    const Node& forward = *entry.source;
    const int position = forward.sources.front();
    const std::string name = forward.name.empty() ? fmt::format("#{}", position) : forward.name;
    const std::string tensor = entry.results.front().name() + ":grad";
    if (!backward_.contains(position)) {
        begin({.name = name + ":grad",
               .type = forward.type() + "Grad",
               .tensors = {tensor},
               .shape = entry.results.front().shape(),
               .phase = Phase::Backward,
               .forward = position});
        backward_[position] = &added_.back();
    }
    enter_(*backward_[position], tensor);
}

void Tape::pull_back(const Entry& entry, std::map<ValueId, Symbol>& gradients) try {
    Symbols given(entry.results.size());
    for (size_t i = 0; i < given.size(); ++i) {
        if (maker(entry.results[i]) == &entry && gradients.contains(entry.results[i].id())) {
            given[i] = gradients.extract(entry.results[i].id()).mapped();
        }
    }
    if (std::ranges::none_of(given, &Symbol::is_tensor)) {
        return;
    }
    const auto rule = operator_of(entry.node).gradient;
    require(
        rule != nullptr,
        "has no gradient; --freeze the weights before it, or take the --loss-of another output");
    begin_backward(entry);
    const Symbols found = rule(Backward(Context(emitter_->graph(), entry.node, *options_),
                                        entry.inputs, entry.results, given));
    for (size_t i = 0; i < std::min(found.size(), entry.inputs.size()); ++i) {
        const Symbol& input = entry.inputs[i];
        if (!found[i] || !varies(input) || input.count() == 0) {
            continue;
        }
        if (found[i].shape() != input.shape()) {
            throw std::logic_error(entry.source->label() + ": its gradient has the wrong shape");
        }
        Symbol& total = gradients[input.id()];
        total = found[i].cast(input.dtype()) + total;
    }
} catch (const NodeError&) {
    throw;
} catch (const InputError& error) {
    throw NodeError(*entry.source, error);
}

void Tape::differentiate(const Symbol& loss) {
    recording_ = false;
    std::map<ValueId, Symbol> gradients{{loss.id(), loss.scalar(1)}};
    for (const Entry& entry : std::views::reverse(entries_)) {
        pull_back(entry, gradients);
    }
    for (Variable& variable : variables_) {
        variable.gradient = gradients[variable.value.id()];
    }
}

}  // namespace opscope::engine
