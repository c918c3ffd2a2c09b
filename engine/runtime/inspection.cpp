#include "engine/runtime/inspection.h"

#include <algorithm>

#include "engine/core/conversion.h"
#include "engine/cpu/movement/strided.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/fused.h"
#include "engine/ops/joined.h"
#include "engine/ops/quantized/levels.h"

namespace opscope::engine {
namespace {

bool is_copy(const Node& node) {
    return node.op == kReorder || node.op == kTransfer;
}

int64_t count_clipped(std::span<const float> values, Levels levels, DType dtype) {
    const float lowest = dtype == DType::U8 ? 0 : -128;
    return std::ranges::count_if(values, [&](float value) {
        const float level = value * levels.scale + static_cast<float>(levels.shift);
        return level < lowest - 1 || level > lowest + 256;
    });
}

// The layer's result in f32, from the inputs that it has just read.
Tensor computed_again(const Plan& plan, Graph& graph, size_t step, const Options& options) {
    Node twin = graph.nodes[step];
    twin.attributes.values.erase("to");
    TensorType type = graph.type(twin.outputs[0]);
    type.dtype = DType::F32;
    twin.outputs = {graph.add_value("", type)};
    std::vector<Tensor> inputs = plan.steps()[step].weights;
    for (size_t i = 0; i < twin.inputs.size(); ++i) {
        if (inputs.at(i).exists()) {
            graph.values[twin.inputs[i]].constant = inputs[i];
        } else if (twin.inputs[i] != kAbsent) {
            inputs[i] = plan.tensor(twin.inputs[i]);
        }
    }
    return evaluate(prepare_node(graph, twin, options), inputs, type);
}

// What a pool or a concatenation of levels would give in f32, from the reals of its inputs.
Tensor picked_again(Graph& graph, size_t step, const Options& options,
                    const std::map<ValueId, Tensor>& reals) {
    Node twin = graph.nodes[step];
    twin.op = twin.op == kMaxPoolLevels ? "MaxPool" : twin.op;
    std::vector<Tensor> inputs;
    for (ValueId& id : twin.inputs) {
        inputs.push_back(reals.at(id));
        id = graph.add_value("", inputs.back().type());
    }
    TensorType type = graph.type(twin.outputs[0]);
    type.dtype = DType::F32;
    twin.outputs = {graph.add_value("", type)};
    return evaluate(prepare_node(graph, twin, options), inputs, type);
}

double share_that_differs(const Tensor& a, const Tensor& b) {
    int64_t count = 0;
    for (size_t i = 0; i < a.span<uint32_t>().size(); ++i) {
        count += a.data<uint32_t>()[i] != b.data<uint32_t>()[i] ? 1 : 0;
    }
    return static_cast<double>(count) / static_cast<double>(std::max<int64_t>(a.type().count(), 1));
}

Tensor tensor_of(const Plan& plan, const Result& result) {
    return result.between ? Tensor(plan.graph().type(result.value), result.between)
                          : plan.tensor(result.value);
}

// Calls `written(value, memory)` after each layer but the last.
template <typename Written>
void run_layers(const Plan& plan, size_t step, const Written& written) {
    const Node& node = plan.graph().nodes[step];
    const Step& whole = plan.steps()[step];
    std::map<ValueId, const void*> addresses;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
        addresses[node.inputs[i]] = whole.buffers.inputs[i];
    }
    std::vector<Memory> held;
    auto kernel = whole.kernel.layers->begin();
    for (const Node& layer : layers_of(node)) {
        const ValueId value = layer.outputs[0];
        const Memory scratch = allocate(kernel->scratch_bytes);
        const bool is_last = value == node.outputs[0];
        held.push_back(is_last ? plan.tensor(value).memory()
                               : allocate(plan.graph().type(value).bytes()));
        Buffers buffers{.outputs = {held.back().get()}, .scratch = scratch.get()};
        for (const ValueId id : layer.inputs) {
            buffers.inputs.push_back(addresses[id]);
        }
        (kernel++)->run(buffers);
        addresses[value] = held.back().get();
        if (!is_last) {
            written(value, held.back());
        }
    }
}

std::vector<ValueId> values_written(const Node& node) {
    std::vector<ValueId> values;
    for (const Node& layer : layers_of(node)) {
        values.push_back(layer.outputs[0]);
    }
    return values.empty() ? node.outputs : values;
}

}  // namespace

std::vector<Result> results_of(const Plan& plan) {
    const Graph& graph = plan.graph();
    std::vector<Result> results;
    std::map<std::string, int> turns;
    for (size_t step = 0; step < graph.nodes.size(); ++step) {
        for (const ValueId id : values_written(graph.nodes[step])) {
            // A state differs from run to run.
            if (id == kAbsent || is_copy(graph.nodes[step]) ||
                graph.values[id].replaces != kAbsent) {
                continue;
            }
            const auto& [name, dtype] = std::pair(graph.values[id].name, graph.type(id).dtype);
            if (is_float(dtype) || is_integer(dtype) || dtype == DType::Bool) {
                const int turn = turns[name]++;
                results.push_back({step, id, turn == 0 ? name : fmt::format("{}@{}", name, turn)});
            }
        }
    }
    return results;
}

void visit_results(Plan& plan, const std::vector<Result>& results,
                   const std::function<void(const Result&)>& visit) {
    auto next = results.begin();
    const auto between_layers = [&](ValueId value, const Memory& memory) {
        if (next != results.end() && next->value == value) {
            Result result = *next++;
            result.between = memory;
            visit(result);
        }
    };
    for (size_t step = 0; step < plan.steps().size(); ++step) {
        if (plan.steps()[step].kernel.layers) {
            run_layers(plan, step, between_layers);
        } else {
            plan.run_step(step);
        }
        for (; next != results.end() && next->step == step; ++next) {
            visit(*next);
        }
    }
}

Tensor read_result(const Plan& plan, const Result& result) {
    Tensor stored = in_plain_layout(tensor_of(plan, result));
    const std::optional<Levels>& levels = plan.graph().values[result.value].levels;
    if (!levels) {
        return stored;
    }
    Tensor real = cast(stored, DType::F32);
    for (float& element : real.span<float>()) {
        element = (element - static_cast<float>(levels->shift)) / levels->scale;
    }
    return real;
}

void replace_result(Plan& plan, const Result& result, const Tensor& elements) {
    const Tensor target =
        result.between ? tensor_of(plan, result) : Tensor(plan.graph().type(result.value));
    const TensorType plain{target.type().dtype, target.shape()};
    Tensor stored;
    if (const std::optional<Levels>& levels = plan.graph().values[result.value].levels) {
        const Tensor real = cast(elements, DType::F32);
        stored = Tensor(plain);
        const auto quantize = [&](auto* to) {
            simd::quantize(real.data<float>(), levels->scale, levels->shift, to, plain.count());
        };
        plain.dtype == DType::U8 ? quantize(stored.data<uint8_t>())
                                 : quantize(stored.data<int8_t>());
    } else {
        stored = cast(elements, plain.dtype);
    }
    StridedCopy(plain.shape, {plain.dtype, target.type().strides()}, {plain.dtype, plain.strides()},
                IndexWidth::Bits64)(target.data(), stored.data());
    if (!result.between) {
        plan.overwrite(result.value, target);
    }
}

std::vector<LayerAudit> audit_layers(Session& session) {
    Plan& plan = session.plan();
    Graph graph = plan.graph();
    Options exact = session.options();
    exact.backend = BackendKind::OpenBlas;
    const Options& own = plan.uses_gpu() ? exact : session.options();  // a GPU's sums are exact
    std::map<ValueId, int64_t> clipped;  // by the value that holds the levels
    std::map<ValueId, Tensor> reals;     // likewise, until they are read
    std::vector<LayerAudit> audits;
    for (size_t step = 0; step < plan.steps().size(); ++step) {
        plan.run_step(step);
        const Node& node = plan.graph().nodes[step];
        const Value& result = plan.graph().values[std::max(node.outputs[0], 0)];
        Tensor real;
        if (node.attributes.has(kCalibrated)) {
            real = computed_again(plan, graph, step, own);
            audits.push_back(
                {step, graph.type(node.inputs[kData]).count(), clipped[node.inputs[kData]]});
            if (own.backend != exact.backend) {
                audits.back().saturated =
                    share_that_differs(real, computed_again(plan, graph, step, exact));
            }
        } else if (node.op == kQuantize) {
            real = plan.tensor(node.inputs[0]);
        } else if (is_copy(node)) {
            clipped[node.outputs[0]] = clipped[node.inputs[0]];
        } else if (result.levels && (node.op == kMaxPoolLevels || node.op == "Concat")) {
            real = picked_again(graph, step, exact, reals);
        }
        std::ranges::for_each(node.inputs, [&](ValueId id) { reals.erase(id); });
        if (real.exists() && result.levels) {
            reals[node.outputs[0]] = real;
            clipped[node.outputs[0]] =
                count_clipped(real.span<float>(), *result.levels, result.type.dtype);
        }
    }
    return audits;
}

}  // namespace opscope::engine
