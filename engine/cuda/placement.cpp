#include "engine/cuda/placement.h"

#include <algorithm>

#include "common/text.h"
#include "engine/cuda/recipe.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

bool is_empty(const Graph& graph, const Node& node) {
    return !operator_of(node).samples && std::ranges::all_of(node.outputs, [&](ValueId id) {
        return id == kAbsent || graph.type(id).count() == 0;
    });
}

// Both sides do nothing for these, and the CPU's table says so.
bool is_view(const Context& context) {
    static const std::set<std::string> reshapes{"Flatten", "Reshape", "Squeeze", "Unsqueeze"};
    const std::string& op = context.node().op;
    return (reshapes.contains(op) && !context.options().copy_reshapes) ||
           (op == "Cast" && context.in(0).dtype == context.out().dtype);
}

void warn_of_limits(Graph& graph, const Node& node, const Kernel& kernel, const Options& options) {
    if (node.attributes.has(kCalibrated) && graph.type(node.inputs[kData]).dtype == DType::U8) {
        graph.warn(
            "cuBLAS has no u8 input, so shifted values are converted to s8, and quant=shifted "
            "runs the same matrix multiplication as quant=signed");
    }
    const bool is_layer = std::ranges::count(kernel.keys, "precision") > 0;
    if (is_layer && graph.type(node.inputs[kData]).dtype == DType::BF16 &&
        kernel.implementation.find(":bf16") == std::string::npos) {
        graph.warn(
            "precision=bf16 is emulated in layers for which this GPU has no such kernel: operands "
            "are rounded and then multiplied in f32, so the accuracy holds and the time does not");
    }
    if (options.tf32 && !the_card().has_tf32) {
        graph.warn("tf32=on has no effect: it needs sm_80, and no NVIDIA_TF32_OVERRIDE=0");
    }
}

}  // namespace

std::vector<PlacedNode> Placer::place(Graph& graph, Node node, const Options& options,
                                      const std::function<Kernel()>& on_host) {
    const Context context(graph, node, options);
    const bool empty = is_empty(graph, node);
    const std::optional<Kernel> on_device =
        empty || is_view(context) ? std::nullopt : gpu_kernel(context);
    const Kernel kernel = on_device ? *on_device : on_host();
    std::ranges::for_each(node.inputs, [&](ValueId id) { settle(graph, id); });
    Place place = on_device ? Place::Device : Place::Host;
    std::vector<PlacedNode> steps;
    if (!kernel.run) {
        place = place_of(node.inputs[0]);
        owners_[node.outputs[0]] = owner_of(node.inputs[0]);
    } else if (!empty) {
        for (int i = 0; i < std::ssize(node.inputs); ++i) {
            ValueId& id = node.inputs[i];
            if (id != kAbsent && !graph.is_constant(id) &&
                std::ranges::count(kernel.packed_inputs, i) == 0) {
                id = brought(graph, id, place, steps);
            }
        }
        on_device ? warn_of_limits(graph, node, kernel, options) : void(++on_host_[node.type()]);
    }
    std::vector<PlacedNode> after;
    for (ValueId& id : node.outputs) {
        if (id != kAbsent && place == Place::Device) {
            on_device_.insert(id);
        } else if (id != kAbsent && graph.values[id].replaces != kAbsent) {
            const ValueId state = id;
            id = graph.add_value(graph.values[state].name, graph.type(state));
            after.push_back(transfer(graph, id, state, Place::Device));
        }
    }
    steps.push_back({std::move(node), kernel, place});
    std::ranges::move(after, std::back_inserter(steps));
    return steps;
}

// What training keeps from step to step moves to the device for good.
void Placer::settle(Graph& graph, ValueId id) {
    if (id != kAbsent && graph.values[id].state && on_device_.insert(id).second) {
        graph.values[id].fed = uploaded(graph.values[id].fed);
    }
}

ValueId Placer::brought(Graph& graph, ValueId id, Place place, std::vector<PlacedNode>& steps) {
    if (place_of(id) == place) {
        return id;
    }
    if (!twins_.contains(id)) {
        twins_[id] = graph.add_value(graph.values[id].name, graph.type(id));
        graph.values[twins_[id]].levels = graph.values[id].levels;
        steps.push_back(transfer(graph, id, twins_[id], place));
    }
    return twins_[id];
}

// The host may go on at once only after it has sent an input, which no later step writes over.
PlacedNode Placer::transfer(Graph& graph, ValueId from, ValueId to, Place place) {
    const Value& source = graph.values[from];
    Value& owner = graph.values[owner_of(from)];
    const bool up = place == Place::Device;
    const bool is_input = up && owner.fed.exists();
    const size_t bytes = source.type.bytes();
    if (is_input && pinned_.insert(owner_of(from)).second) {
        const Tensor given = std::exchange(owner.fed, Tensor(owner.type, allocate_pinned(bytes)));
        std::ranges::copy(given.span<std::byte>(), owner.fed.data());
    }
    if (up) {
        on_device_.insert(to);
    }
    const auto direction = up ? gpu::Direction::ToDevice : gpu::Direction::ToHost;
    return {{.op = kTransfer,
             .name = source.name + (up ? " to GPU" : " to host"),
             .inputs = {from},
             .outputs = {to},
             .shown_as = up ? "ToDevice" : "ToHost",
             .conversion = true},
            {.implementation = "cuda:memcpy",
             .run =
                 [=](const Buffers& io) {
                     the_gpu().copy(io.out(), io.in(0), bytes, direction);
                     if (!is_input) {
                         wait_for_gpu();
                     }
                 }},
            place};
}

std::vector<PlacedNode> Placer::finish(Graph& graph) {
    std::vector<PlacedNode> steps;
    for (GraphOutput& output : graph.outputs) {
        if (output.value != kAbsent && output.role != GraphOutput::Role::State) {
            output.value = brought(graph, output.value, Place::Host, steps);
        }
    }
    std::vector<std::string> counts;
    counts.reserve(on_host_.size());
    for (const auto& [type, count] : on_host_) {
        counts.push_back(fmt::format("{} {}", count, type));
    }
    if (!counts.empty()) {
        graph.warn(
            fmt::format("the GPU lacks some operators or their forms, which run on the CPU: {}",
                        join(counts, ", ")));
    }
    return steps;
}

}  // namespace opscope::engine
