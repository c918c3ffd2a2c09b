#include "engine/runtime/session.h"

#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/movement/strided.h"
#include "engine/ops/fused.h"
#include "engine/passes/decoding.h"
#include "engine/passes/image_views.h"
#include "engine/passes/narrow_files.h"
#include "engine/passes/quantize_rows.h"
#include "engine/passes/smoothing.h"
#include "engine/passes/trace.h"

namespace opscope::engine {
namespace {

std::string bytes_of(const Tensor& tensor) {
    return {tensor.data<char>(), tensor.type().bytes()};
}

}  // namespace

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
    bind_rules(options_, sources_);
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
    if (options_.anywhere(is_quantized) &&
        std::ranges::none_of(steps.nodes(), [](const Node& node) {
            return node.attributes.has(kCalibrated) || node.attributes.has(kQuantizedByBuild);
        })) {
        graph.warn(
            "nothing was quantized: quant applies to MatMul, Gemm and Conv with constant weights");
    }
    options_.weight_bits = weight_bits_of(options_);
    std::vector<Step> all = steps.finish(graph);
    return {std::move(graph), std::move(all), options_};
}

int64_t Session::entries(int source) const {
    return entries_.contains(source) ? entries_.at(source) : 0;
}

void Session::rewrite(Graph& graph, const Ranges& ranges, DerivedConstants& derived) const {
    attend_to_caches(graph);
    const bool is_narrow_file = keep_results_wide(graph, options_);
    lower_dense(graph, derived);
    fuse(graph, options_, derived);
    const bool smooths = options_.anywhere([](const Options& own) { return own.smooth > 0; });
    const Ranges smoothed = smooths ? smooth_outliers(graph, options_, ranges, derived) : Ranges{};
    if (options_.anywhere([](const Options& own) { return own.quant == Quantization::Dynamic; })) {
        quantize_rows(graph, options_, derived);
    }
    if (options_.anywhere(is_quantized)) {
        quantize_weights(graph, options_, derived);
    }
    if (options_.anywhere(has_static_ranges)) {
        quantize(graph, options_, smooths ? smoothed : ranges, derived);
    }
    if (is_narrow_file ||
        options_.anywhere([](const Options& own) { return own.precision != DType::F32; })) {
        narrow_products(graph, options_, derived);
    }
    fuse_gates(graph, options_, derived);
    view_transposed_images(graph, options_);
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
