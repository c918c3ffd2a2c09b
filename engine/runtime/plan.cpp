#include "engine/runtime/plan.h"

#include <algorithm>
#include <utility>

#include "common/clock.h"
#include "engine/runtime/arena.h"
#include "engine/runtime/eager.h"

namespace opscope::engine {
namespace {

size_t side(Place place) {
    return static_cast<size_t>(place);
}

}  // namespace

Plan::Plan(Graph graph, std::vector<Step> steps, const Options& options)
    : graph_(std::move(graph)),
      steps_(std::move(steps)),
      uses_gpu_(std::ranges::count(steps_, Place::Device, &Step::place) > 0) {
    if (options.eager) {
        eager_ = std::make_shared<EagerRunner>(graph_, steps_, options);
        return;
    }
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

// A view lives in the memory of its owner, and the next value of a state in that of the state.
std::vector<ValueId> Plan::owners() const {
    std::vector<ValueId> owner(graph_.values.size());
    for (ValueId id = 0; id < std::ssize(owner); ++id) {
        owner[id] = graph_.values[id].replaces == kAbsent ? id : graph_.values[id].replaces;
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
        if (const Node& node = graph_.nodes[i]; !steps_[i].kernel.run) {
            owner[node.outputs[0]] = owner[node.inputs[0]];
        }
    }
    return owner;
}

void Plan::allocate_arenas(size_t host_bytes, size_t device_bytes) try {
    arena_bytes_ = host_bytes + device_bytes;
    arenas_ = {uses_gpu_ ? allocate_pinned(host_bytes) : allocate(host_bytes),
               uses_gpu_ ? allocate_on_gpu(device_bytes) : nullptr};
} catch (const InputError& error) {
    reject("the plan {}; use smaller inputs", error.what());
}

void Plan::place_tensors() {
    const size_t count = graph_.values.size();
    const std::vector<ValueId> owner = owners();
    std::vector<int> uses = count_uses(graph_);
    for (size_t id = 0; id < count; ++id) {
        places_.push_back(uses_gpu_ && graph_.values[id].state ? Place::Device : Place::Host);
        if (std::cmp_not_equal(owner[id], id)) {
            uses[owner[id]] += uses[id];
        }
    }

    std::array<ArenaPlanner, 2> planners;
    std::vector<std::optional<size_t>> offsets(count);
    std::vector<size_t> scratch_offsets(steps_.size());
    const auto release_if_unused = [&](ValueId id) {
        if (const auto offset = offsets[id]; uses[id] == 0 && offset) {
            planners[side(places_[id])].release(*offset, graph_.type(id).bytes());
        }
    };
    for (size_t i = 0; i < steps_.size(); ++i) {
        ArenaPlanner& planner = planners[side(steps_[i].place)];
        std::vector<ValueId> written = graph_.nodes[i].outputs;
        std::erase_if(written, [&](ValueId id) { return id == kAbsent || owner[id] != id; });
        for (const ValueId id : written) {
            offsets[id] = planner.take(graph_.type(id).bytes());
            places_[id] = steps_[i].place;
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

    allocate_arenas(planners[0].size(), planners[1].size());
    for (size_t id = 0; id < count; ++id) {
        const Value& value = graph_.values[owner[id]];
        const Tensor& outside = value.constant.exists() ? value.constant : value.fed;
        const auto offset = offsets[owner[id]];
        places_[id] = places_[owner[id]];
        addresses_.push_back(offset ? arenas_[side(places_[id])].get() + *offset : outside.data());
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
        steps_[i].buffers.scratch = arenas_[side(steps_[i].place)].get() + scratch_offsets[i];
        // A view of a constant, which the step holds and the graph has let go.
        if (const Node& node = graph_.nodes[i]; !steps_[i].kernel.run) {
            const Memory& constant = steps_[i].constants[0];
            addresses_[node.outputs[0]] = constant ? constant.get() : addresses_[node.inputs[0]];
        }
    }
}

std::pair<Memory, Place> Plan::locate(ValueId id) const {
    if (eager_) {
        return eager_->find(id);
    }
    return {Memory(arenas_[side(places_[id])], addresses_[id]), places_[id]};
}

Tensor Plan::tensor(ValueId id) const {
    const auto [memory, place] = locate(id);
    const Tensor there(graph_.type(id), memory);
    return place == Place::Device ? downloaded(there) : there;
}

void Plan::overwrite(ValueId id, const Tensor& elements) {
    const auto [memory, place] = locate(id);
    if (place == Place::Host) {
        std::ranges::copy(elements.span<std::byte>(), memory.get());
        return;
    }
    the_gpu().copy(memory.get(), elements.data(), elements.type().bytes(),
                   gpu::Direction::ToDevice);
    wait_for_gpu();
}

void Plan::run_step(size_t position) try {
    if (const Step& step = steps_[position]; eager_) {
        eager_->run_step(position, step);
    } else if (step.kernel.run) {
        step.kernel.run(step.buffers);
    }
} catch (const NodeError&) {
    throw;  // from a GPU, of an earlier step
} catch (const InputError& error) {
    throw NodeError(graph_.nodes[position], error);
}

void Plan::run() {
    for (size_t position = 0; position < steps_.size(); ++position) {
        run_step(position);
    }
    if (uses_gpu_) {
        wait_for_gpu();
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
    if (uses_gpu_) {
        wait_for_gpu();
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
            const auto* bytes = reinterpret_cast<const char*>(locate(output.value).first.get());
            if (bytes == nullptr && type.bytes() > 0) {
                throw std::logic_error("the outputs were asked for before a run made them");
            }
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
