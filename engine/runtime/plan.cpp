#include "engine/runtime/plan.h"

#include <algorithm>
#include <numeric>

#include "common/clock.h"
#include "engine/runtime/arena.h"

namespace opscope::engine {

Plan::Plan(Graph graph, std::vector<Step> steps)
    : graph_(std::move(graph)), steps_(std::move(steps)) {
    place_tensors();
    const auto address = [&](ValueId id) { return id == kAbsent ? nullptr : addresses_[id]; };
    for (size_t i = 0; i < steps_.size(); ++i) {
        const Node& node = graph_.nodes[i];
        Step& step = steps_[i];
        for (size_t input = 0; input < node.inputs.size(); ++input) {
            const Memory& constant = step.constants[input];
            step.buffers.inputs.push_back(constant ? constant.get() : address(node.inputs[input]));
        }
        std::ranges::transform(node.outputs, std::back_inserter(step.buffers.outputs), address);
    }
}

void Plan::place_tensors() {
    // A view lives in the memory of its owner, which stays until the last of them has been read.
    const size_t count = graph_.values.size();
    std::vector<ValueId> owner(count);
    std::iota(owner.begin(), owner.end(), 0);
    for (size_t id = 0; id < count; ++id) {
        if (const ValueId state = graph_.values[id].replaces; state != kAbsent) {
            owner[id] = state;
        }
    }
    std::vector<int> uses = count_uses(graph_);
    for (size_t i = 0; i < steps_.size(); ++i) {
        if (const Node& node = graph_.nodes[i]; !steps_[i].kernel.run) {
            owner[node.outputs[0]] = owner[node.inputs[0]];
            uses[owner[node.outputs[0]]] += uses[node.outputs[0]];
        }
    }

    ArenaPlanner planner;
    std::vector<std::optional<size_t>> offsets(count);
    std::vector<size_t> scratch_offsets(steps_.size());
    const auto release_if_unused = [&](ValueId id) {
        if (const auto offset = offsets[id]; uses[id] == 0 && offset) {
            planner.release(*offset, graph_.type(id).bytes());
        }
    };
    for (size_t i = 0; i < steps_.size(); ++i) {
        std::vector<ValueId> written = graph_.nodes[i].outputs;
        std::erase_if(written, [&](ValueId id) { return id == kAbsent || owner[id] != id; });
        for (const ValueId id : written) {
            offsets[id] = planner.take(graph_.type(id).bytes());
        }
        scratch_offsets[i] = planner.take(steps_[i].kernel.scratch_bytes);
        planner.release(scratch_offsets[i], steps_[i].kernel.scratch_bytes);
        std::ranges::for_each(written, release_if_unused);
        for (const ValueId id : graph_.nodes[i].inputs) {
            if (id != kAbsent) {
                --uses[owner[id]];
                release_if_unused(owner[id]);
            }
        }
    }

    arena_bytes_ = planner.size();
    try {
        arena_ = allocate(arena_bytes_);
    } catch (const InputError& error) {
        reject("the plan {}; use smaller inputs", error.what());
    }
    for (const ValueId id : owner) {
        const Value& value = graph_.values[id];
        const Tensor& outside = value.constant.exists() ? value.constant : value.fed;
        const auto offset = offsets[id];
        addresses_.push_back(offset ? arena_.get() + *offset : outside.data());
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
        steps_[i].buffers.scratch = arena_.get() + scratch_offsets[i];
    }
}

void Plan::run_step(size_t position) try {
    if (const Step& step = steps_[position]; step.kernel.run) {
        step.kernel.run(step.buffers);
    }
} catch (const InputError& error) {
    throw NodeError(graph_.nodes[position], error);
}

void Plan::run() {
    for (size_t position = 0; position < steps_.size(); ++position) {
        run_step(position);
    }
}

// One reading of the clock ends a step and starts the next.
void Plan::run(Observer& observer) {
    int64_t start = now_ns();
    for (size_t position = 0; position < steps_.size(); ++position) {
        run_step(position);
        const int64_t end = now_ns();
        observer.on_step({static_cast<int32_t>(position), start, end});
        start = end;
    }
}

Tensors Plan::outputs() const {
    Tensors tensors;
    for (const GraphOutput& output : graph_.outputs) {
        if (output.role == GraphOutput::Role::State) {
            continue;
        }
        Tensor copy;
        if (output.value != kAbsent) {
            const TensorType& type = graph_.type(output.value);
            const auto* bytes = reinterpret_cast<const char*>(addresses_[output.value]);
            copy = Tensor::from_bytes(type, {bytes, type.bytes()});
        }
        if (output.role == GraphOutput::Role::Item) {
            tensors.back().sequence->push_back(copy);
            continue;
        }
        tensors.push_back({.name = output.name, .tensor = copy, .optional = output.optional});
        if (output.role == GraphOutput::Role::Sequence) {
            tensors.back().sequence.emplace();
        }
    }
    return tensors;
}

}  // namespace opscope::engine
