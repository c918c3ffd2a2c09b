#include "engine/runtime/session.h"

#include <algorithm>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/cpu/movement/strided.h"
#include "engine/ops/fused.h"
#include "engine/passes/trace.h"

namespace opscope::engine {
namespace {

// NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs
void list_sources(const Graph& graph, const std::vector<Node>& nodes,
                  std::vector<SourceNode>& sources) {
    for (const Node& node : nodes) {
        SourceNode source{.name = node.name, .type = node.type()};
        for (const ValueId id : node.outputs) {
            if (id != kAbsent) {
                source.tensors.push_back(graph.values[id].name);
            }
        }
        for (const ValueId id : node.inputs) {
            if (graph.is_constant(id)) {
                source.tensors.push_back(graph.values[id].name);
            }
        }
        const size_t number = node.sources.front();
        sources.resize(std::max(sources.size(), number + 1));
        sources[number] = std::move(source);
        for (const auto& [name, attribute] : node.attributes.values) {
            if (const auto* body = std::get_if<BodyPointer>(&attribute)) {
                list_sources(graph, (*body)->nodes, sources);
            }
        }
    }
}

void require_known_nodes(const std::vector<std::string>& patterns,
                         const std::vector<SourceNode>& sources) {
    for (const std::string& pattern : patterns) {
        bool found = false;
        std::vector<std::string> names;
        for (int i = 0; i < std::ssize(sources) && !found; ++i) {
            found = is_named_by(pattern, sources[i].name, i);
            names.push_back(sources[i].name.empty() ? fmt::format("#{}", i) : sources[i].name);
        }
        if (!found) {
            reject(
                "keep-f32: no node is named '{}'{}", pattern,
                names.empty() ? "" : fmt::format("; did you mean '{}'?", nearest(pattern, names)));
        }
    }
}

std::string bytes_of(const Tensor& tensor) {
    return {tensor.data<char>(), tensor.type().bytes()};
}

}  // namespace

std::vector<SourceNode> source_nodes(const Graph& graph) {
    std::vector<SourceNode> sources;
    list_sources(graph, graph.nodes, sources);
    return sources;
}

Session::Session(Graph graph, Options options, const Tensors& inputs, const Ranges& ranges,
                 DerivedConstants* derived)
    : options_(std::move(options)), plan_(planned(std::move(graph), inputs, ranges, derived)) {
    list_checks();
}

Plan Session::planned(Graph graph, const Tensors& inputs, const Ranges& ranges,
                      DerivedConstants* shared) {
    options_.fusion = options_.fusion && !options_.eager;
    configure_threads(options_.threads, options_.cpus);
    if (options_.backend == BackendKind::Cuda) {
        the_gpu();  // so that a missing one is told first, and of no node
    }
    sources_ = source_nodes(graph);
    require_known_nodes(options_.keep_f32, sources_);
    resolve_weight_bits(graph);
    StepList steps;
    DerivedConstants own;
    DerivedConstants& derived = shared == nullptr ? own : *shared;
    Traced traced = trace(graph, options_, inputs, derived, [&](ValueId wanted) {
        rewrite(graph, ranges, derived);
        steps.take(graph, options_, derived);
        return steps.compute(graph, wanted);
    });
    sources_.insert(sources_.end(), graph.step_nodes.begin(), graph.step_nodes.end());
    for (size_t number = 0; number < traced.shapes.size(); ++number) {
        sources_[number].shape = std::move(traced.shapes[number]).value_or(Shape());
    }
    entries_ = std::move(traced.entries);
    rewrite(graph, ranges, derived);
    make_outputs_plain(graph, steps.nodes());
    steps.take(graph, options_, derived);
    if (options_.quant != Quantization::None &&
        std::ranges::none_of(steps.nodes(),
                             [](const Node& node) { return node.attributes.has(kCalibrated); })) {
        graph.warn(
            "nothing was quantized: quant applies to MatMul, Gemm and Conv with constant weights");
    }
    std::vector<Step> all = steps.finish(graph);
    return {std::move(graph), std::move(all), options_};
}

int64_t Session::entries(int source) const {
    return entries_.contains(source) ? entries_.at(source) : 0;
}

void Session::resolve_weight_bits(Graph& graph) {
    if (options_.quant == Quantization::None) {
        return;
    }
    const bool saturates =
        options_.backend != BackendKind::Cuda &&
        integer_product_saturates(options_.backend,
                                  options_.quant == Quantization::Signed ? DType::I8 : DType::U8);
    if (options_.weight_bits == 0) {
        options_.weight_bits = saturates ? 7 : 8;
    }
    if (saturates && options_.weight_bits == 8) {
        graph.warn(
            "this processor's int8 product can saturate with weight-bits=8; weight-bits=auto is "
            "exact");
    }
}

void Session::rewrite(Graph& graph, const Ranges& ranges, DerivedConstants& derived) const {
    lower_dense(graph, derived);
    if (options_.fusion) {
        fuse(graph, options_, derived);
    }
    if (options_.quant != Quantization::None) {
        quantize(graph, options_, ranges, derived, sources_);
    }
    if (options_.precision != DType::F32) {
        narrow_products(graph, options_, derived);
    }
    choose_layouts(graph);
    join_layers(graph, options_, derived);
}

void Session::list_checks() {
    const Graph& graph = plan_.graph();
    for (size_t step = 0; step < graph.nodes.size(); ++step) {
        std::vector<ValueId> results = graph.nodes[step].outputs;
        std::erase(results, kAbsent);
        if (operator_of(graph.nodes[step]).samples) {
            Types types;
            std::ranges::transform(results, std::back_inserter(types),
                                   [&](ValueId id) { return graph.type(id); });
            checks_.push_back({step});
            outcomes_.push_back(SizeChanged::words(types));
        }
        for (const ValueId id : results) {
            if (graph.values[id].computed.exists()) {
                checks_.push_back({step, id});
                outcomes_.push_back(bytes_of(graph.values[id].computed));
            }
        }
    }
}

bool Session::accepts(const Tensors& inputs) const {
    const Graph& graph = plan_.graph();
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const Value& value = graph.values[graph.inputs[i].value];
        const Tensor& given = inputs.at(i).tensor;
        if (!given.exists() || !value.fed.exists() || given.type() != value.type ||
            (value.shapes_plan &&
             !std::ranges::equal(given.span<char>(), value.fed.span<char>()))) {
            return false;
        }
    }
    return true;
}

void Session::put(const Tensors& inputs) {
    const Graph& graph = plan_.graph();
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
        std::ranges::copy(inputs[i].tensor.span<char>(),
                          graph.values[graph.inputs[i].value].fed.data<char>());
    }
}

Outcomes Session::find_outcomes() {
    Outcomes found;
    size_t next = 0;
    for (const auto& [step, value] : checks_) {
        try {
            for (; next <= step; ++next) {
                plan_.run_step(next);
            }
        } catch (const SizeChanged& changed) {
            found.emplace_back(changed.what());
            break;
        }
        const std::string& planned = outcomes_[found.size()];
        found.push_back(value == kAbsent ? planned
                                         : bytes_of(in_plain_layout(plan_.tensor(value))));
        if (found.back() != planned) {
            break;
        }
    }
    return found;
}

}  // namespace opscope::engine
