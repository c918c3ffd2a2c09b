#include "engine/runtime/eager.h"

#include <algorithm>
#include <new>

namespace opscope::engine {
namespace {

// From the C library, as frameworks take it. `allocate` would map fresh pages for each tensor.
Memory from_heap(size_t bytes) {
    constexpr size_t kMostOnHeap = size_t{32} << 20;  // beyond which that library maps them too
    if (bytes > kMostOnHeap) {
        return allocate(bytes);
    }
    constexpr std::align_val_t kCacheLine{64};
    return {static_cast<std::byte*>(::operator new(bytes, kCacheLine)),
            [=](std::byte* block) { ::operator delete(block, kCacheLine); }};
}

// Frameworks, too, keep what is too dear to make for each call: packed weights, and what a GPU's
// libraries have planned.
bool keeps_its_kernel(const Node& node, const Step& step) {
    return !step.kernel.packed_inputs.empty() || step.place == Place::Device ||
           node.op == kTransfer;
}

// Not where it takes elements that only a run has, or that have gone to a GPU.
bool can_infer(const Context& context) try {
    const Operator& row = operator_of(context.node());
    if (row.infer == nullptr || row.samples) {
        return false;
    }
    row.infer(context);
    return true;
} catch (const ElementsNeeded&) {
    return false;
}

void check_types(const Context& context) {
    const Types types = operator_of(context.node()).infer(context);
    for (int i = 0; i < std::ssize(types); ++i) {
        if (context.has_output(i) && types[i].shape != context.out(i).shape) {
            throw SizeChanged(types);
        }
    }
}

}  // namespace

EagerRunner::EagerRunner(Graph graph, const std::vector<Step>& steps, Options options)
    : graph_(std::move(graph)),
      options_(std::move(options)),
      uses_gpu_(std::ranges::count(steps, Place::Device, &Step::place) > 0),
      all_uses_(count_uses(graph_)),
      results_(graph_.values.size()) {
    if (options_.backend == BackendKind::Cuda) {
        options_.backend = Options{}.backend;  // for the operators that the GPU lacks
    }
    // Preparing took the constants out of the graph, and it is to happen again.
    for (size_t position = 0; position < steps.size(); ++position) {
        const std::vector<ValueId>& inputs = graph_.nodes[position].inputs;
        for (size_t i = 0; i < inputs.size(); ++i) {
            if (const Memory& elements = steps[position].constants[i]) {
                graph_.values[inputs[i]].constant = {graph_.type(inputs[i]), elements};
            }
        }
    }
    for (const Node& node : graph_.nodes) {
        inferable_.push_back(can_infer(Context(graph_, node, options_)));
    }
}

EagerRunner::Block EagerRunner::find(ValueId id) const {
    if (results_[id].first) {
        return results_[id];
    }
    const Value& value = graph_.values[id];
    return {(value.constant.exists() ? value.constant : value.fed).memory(),
            uses_gpu_ && value.state ? Place::Device : Place::Host};
}

// The device has one queue, so a block may be given out while its last reader is still in it.
Memory EagerRunner::obtain(size_t bytes, Place place) {
    if (place == Place::Host) {
        return from_heap(bytes);
    }
    const auto is_idle = [](const auto& entry) { return entry.second.use_count() == 1; };
    const auto end = device_blocks_.upper_bound(bytes + bytes / 2);
    if (const auto idle = std::find_if(device_blocks_.lower_bound(bytes), end, is_idle);
        idle != end) {
        return idle->second;
    }
    try {
        return device_blocks_.emplace(bytes, allocate_on_gpu(bytes))->second;
    } catch (const InputError&) {
        std::erase_if(device_blocks_, is_idle);
        return device_blocks_.emplace(bytes, allocate_on_gpu(bytes))->second;
    }
}

void EagerRunner::release_after(const Node& node) {
    for (const ValueId id : node.inputs) {
        if (id != kAbsent && --uses_left_[id] == 0) {
            results_[id] = {};
        }
    }
    for (const ValueId id : node.outputs) {
        if (id != kAbsent && uses_left_[id] == 0) {
            results_[id] = {};
        }
    }
}

void EagerRunner::run_step(size_t position, const Step& step) {
    if (position == 0) {
        uses_left_ = all_uses_;
        std::ranges::fill(results_, Block{});
    } else {
        release_after(graph_.nodes[position - 1]);
    }
    const Node& node = graph_.nodes[position];
    std::optional<Kernel> chosen;
    if (inferable_[position]) {
        check_types(Context(graph_, node, options_));
        if (!keeps_its_kernel(node, step)) {
            chosen = prepare_node(graph_, node, options_);
        }
    }
    const Kernel& kernel = chosen ? *chosen : step.kernel;
    if (!kernel.run) {
        results_[node.outputs[0]] = find(node.inputs[0]);
        return;
    }

    const Memory scratch =
        kernel.scratch_bytes == 0 ? nullptr : obtain(kernel.scratch_bytes, step.place);
    Buffers buffers{.scratch = scratch.get()};
    for (int i = 0; i < std::ssize(node.inputs); ++i) {
        const bool unread =
            node.inputs[i] == kAbsent || std::ranges::count(kernel.packed_inputs, i) > 0;
        buffers.inputs.push_back(unread ? nullptr : find(node.inputs[i]).first.get());
    }
    for (const ValueId id : node.outputs) {
        if (id != kAbsent) {
            const Value& value = graph_.values[id];
            results_[id] = value.replaces == kAbsent
                               ? Block{obtain(value.type.bytes(), step.place), step.place}
                               : find(value.replaces);
        }
        buffers.outputs.push_back(id == kAbsent ? nullptr : results_[id].first.get());
    }
    kernel.run(buffers);
}

}  // namespace opscope::engine
