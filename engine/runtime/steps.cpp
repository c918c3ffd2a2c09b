#include "engine/runtime/steps.h"

#include <algorithm>

#include "engine/cpu/backend.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/cpu/choice.h"
#include "engine/cpu/movement/strided.h"

namespace opscope::engine {
namespace {

Memory constant_memory(const Graph& graph, ValueId id) {
    return id == kAbsent ? nullptr : graph.values[id].constant.memory();
}

Kernel prepare_and_warn(Graph& graph, const Node& node, const Options& options,
                        DerivedConstants& derived) {
    std::set<std::string>& refused = kernel_verdicts().refused;
    refused.clear();
    own::kernel_choices().preparing = node.sources;
    Kernel kernel = prepare_node(graph, node, options, &derived);
    own::kernel_choices().preparing.clear();
    for (const std::string& name : refused) {
        graph.warn(fmt::format("{}: {} gave wrong results when it was checked, so {} runs instead",
                               node.label(), name, kernel.implementation));
    }
    return kernel;
}

}  // namespace

bool StepList::is_same(const Graph& graph, const Node& node, const Packer& packer) const {
    const Node& other = nodes_[packer.step];
    const auto alike = [&](ValueId a, ValueId b) {
        return a == kAbsent || b == kAbsent ? a == b : graph.type(a) == graph.type(b);
    };
    return node.op == other.op && node.attributes.values == other.attributes.values &&
           std::ranges::equal(node.inputs, other.inputs, alike) &&
           std::ranges::equal(node.outputs, other.outputs, alike) &&
           packer.weights.lock() == constant_memory(graph, node.inputs[kWeights]);
}

// The turns of an unrolled loop share one kernel, and so one packed copy of their weights.
Kernel StepList::kernel_for(Graph& graph, const Node& node, const Options& options,
                            DerivedConstants& derived) {
    const Memory weights = constant_memory(graph, node.input(kWeights));
    for (auto [entry, end] = packers_.equal_range(weights.get()); entry != end; ++entry) {
        if (is_same(graph, node, entry->second) &&
            &options.of(node.sources) == &options.of(nodes_[entry->second.step].sources)) {
            return steps_[entry->second.step].kernel;
        }
    }
    Kernel kernel = prepare_and_warn(graph, node, options, derived);
    if (kernel.packed_inputs == std::vector<int>{kWeights}) {
        packers_.emplace(weights.get(), Packer{steps_.size(), weights});
    }
    return kernel;
}

void StepList::add(Graph& graph, PlacedNode placed, const Options& options, bool keeps_weights) {
    const Node& node = nodes_.emplace_back(std::move(placed.node));
    Step& step = steps_.emplace_back(Step{std::move(placed.kernel), placed.place});
    if (step.kernel.run) {
        step.cost = operator_of(node).cost(Context(graph, node, options));
    }
    for (const ValueId id : node.inputs) {
        const bool packed =
            std::ranges::count(step.kernel.packed_inputs, std::ssize(step.constants)) > 0;
        step.constants.push_back(packed ? nullptr : constant_memory(graph, id));
        if (keeps_weights) {
            step.weights.push_back(id == kAbsent ? Tensor() : graph.values[id].constant);
        }
    }
}

void StepList::take(Graph& graph, const Options& options, DerivedConstants& derived) {
    Options on_host = options;
    if (options.backend == BackendKind::Cuda) {
        (placer_ ? *placer_ : placer_.emplace()).forget_copies();
        on_host.backend = Options{}.backend;
    }
    if (steps_.empty()) {
        nodes_.reserve(graph.nodes.size());
        steps_.reserve(graph.nodes.size());
    }
    std::vector<int> uses = count_uses(graph);
    for (Node& node : std::exchange(graph.nodes, {})) {
        const std::vector<ValueId> read = values_read(node);
        if (placer_) {
            const auto prepare = [&] { return prepare_and_warn(graph, node, on_host, derived); };
            for (PlacedNode& placed : placer_->place(graph, node, options, prepare)) {
                add(graph, std::move(placed), options, derived.keeps_all());
            }
        } else {
            Kernel kernel = kernel_for(graph, node, options, derived);
            add(graph, {std::move(node), std::move(kernel)}, options, derived.keeps_all());
        }
        for (const ValueId id : read) {
            if (--uses[id] == 0) {
                graph.values[id].constant = {};
            }
        }
    }
}

void StepList::run_once(const Graph& graph, size_t position) try {
    const Node& node = nodes_[position];
    const Step& step = steps_[position];
    std::vector<Memory> inputs = step.constants;
    for (size_t i = 0; i < inputs.size(); ++i) {
        if (const ValueId id = node.inputs[i]; id != kAbsent && !inputs[i]) {
            inputs[i] = samples_.contains(id) ? samples_[id] : graph.values[id].fed.memory();
        }
    }
    if (!step.kernel.run) {
        samples_[node.outputs[0]] = inputs[0];
        return;
    }
    const auto memory_of = step.place == Place::Device ? allocate_on_gpu : allocate;
    const Memory scratch = memory_of(step.kernel.scratch_bytes);
    Buffers buffers{.scratch = scratch.get()};
    for (const Memory& input : inputs) {
        buffers.inputs.push_back(input.get());
    }
    for (const ValueId id : node.outputs) {
        buffers.outputs.push_back(
            id == kAbsent ? nullptr : (samples_[id] = memory_of(graph.type(id).bytes())).get());
    }
    step.kernel.run(buffers);
} catch (const NodeError&) {
    throw;
} catch (const InputError& error) {
    throw NodeError(nodes_[position], error);
}

Tensor StepList::compute(const Graph& graph, ValueId wanted) {
    std::vector<int> uses = count_uses(graph);
    for (size_t i = steps_run_; i < nodes_.size(); ++i) {
        std::ranges::for_each(values_read(nodes_[i]), [&](ValueId id) { ++uses[id]; });
    }
    std::erase_if(samples_, [&](const auto& sample) { return uses[sample.first] == 0; });
    for (; steps_run_ < nodes_.size(); ++steps_run_) {
        run_once(graph, steps_run_);
        for (const ValueId id : values_read(nodes_[steps_run_])) {
            if (--uses[id] == 0) {
                samples_.erase(id);
            }
        }
    }
    const Tensor result(graph.type(wanted), samples_.at(wanted));
    const bool on_device = placer_ && placer_->place_of(wanted) == Place::Device;
    return in_plain_layout(on_device ? downloaded(result) : result);
}

std::vector<Step> StepList::finish(Graph& graph) {
    samples_.clear();
    for (PlacedNode& copy : placer_ ? placer_->finish(graph) : std::vector<PlacedNode>{}) {
        add(graph, std::move(copy), {}, false);
    }
    for (Value& value : graph.values) {
        value.computed = value.shapes_plan ? value.computed : Tensor();
    }
    graph.nodes = std::move(nodes_);
    return std::move(steps_);
}

}  // namespace opscope::engine
