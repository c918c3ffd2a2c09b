#include "engine/runtime/session.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/formats/onnx.h"
#include "engine/mxnet/mxnet.h"
#include "engine/ops/fused.h"
#include "engine/passes/trace.h"
#include "engine/zoo/zoo.h"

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

class RangeCollector final : public Observer {
public:
    void watch(const Plan& plan) { plan_ = &plan; }

    void on_step(const Event& event) override {
        const Node& node = plan_->graph().nodes[event.step];
        if (node.op != kDense) {
            return;
        }
        const Value& input = plan_->graph().values[node.inputs[kData]];
        Range& range = ranges_[input.name];
        const auto* data = plan_->steps()[event.step].buffers.in<float>(kData);
        bool finite = true;
        for (const float value : std::span(data, input.type.count())) {
            range = {std::min(range.low, value), std::max(range.high, value)};
            finite = finite && std::isfinite(value);
        }
        if (!finite) {
            spoiled_.insert(input.name);
        }
    }

    Ranges finish() {
        std::erase_if(ranges_, [&](const auto& entry) { return spoiled_.contains(entry.first); });
        return ranges_;
    }

private:
    const Plan* plan_ = nullptr;
    Ranges ranges_;
    std::set<std::string> spoiled_;
};

}  // namespace

Graph load_model(const std::string& model) {
    if (model.starts_with(kZooPrefix)) {
        return zoo_model(model.substr(kZooPrefix.size()));
    }
    const std::string extension = to_lower(fs::path(model).extension().string());
    return extension == ".json" || extension == ".params" ? read_mxnet(model) : read_onnx(model);
}

Session::Session(Graph graph, Options options, const Tensors& inputs, const Ranges& ranges)
    : options_(std::move(options)), plan_(planned(std::move(graph), inputs, ranges)) {}

Plan Session::planned(Graph graph, const Tensors& inputs, const Ranges& ranges) {
    configure_threads(options_.threads, options_.cpus);
    list_sources(graph, graph.nodes, sources_);
    resolve_weight_bits(graph);
    StepList steps;
    DerivedConstants derived;
    const auto shapes = trace(graph, options_, inputs, derived, [&](ValueId wanted) {
        was_cut_ = true;
        rewrite(graph, ranges, derived);
        steps.take(graph, options_);
        return steps.compute(graph, wanted);
    });
    for (const auto& [number, shape] : shapes) {
        sources_[number].shape = shape;
    }
    rewrite(graph, ranges, derived);
    make_outputs_plain(graph, steps.nodes());
    steps.take(graph, options_);

    if (options_.quant != Quantization::None &&
        std::ranges::count(steps.nodes(), kQuantizedDense, &Node::op) == 0) {
        graph.warn("nothing was quantized: quant applies to MatMul and Gemm with constant weights");
    }
    std::vector<Step> all = steps.finish(graph);
    return {std::move(graph), std::move(all)};
}

void Session::resolve_weight_bits(Graph& graph) {
    if (options_.quant == Quantization::None) {
        return;
    }
    const bool saturates = integer_product_saturates(
        options_.backend, options_.quant == Quantization::Signed ? DType::I8 : DType::U8);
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
        quantize(graph, options_, ranges, derived);
    }
    if (options_.precision != DType::F32) {
        narrow_products(graph, options_, derived);
    }
    choose_layouts(graph);
}

bool Session::feed(const Tensors& inputs) {
    const Graph& graph = plan_.graph();
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const Value& value = graph.values[graph.inputs[i].value];
        const Tensor& given = inputs.at(i).tensor;
        if (!given.exists() || !value.fed.exists() || given.type() != value.type ||
            ((was_cut_ || value.shapes_plan) &&
             !std::ranges::equal(given.span<char>(), value.fed.span<char>()))) {
            return false;
        }
    }
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
        std::ranges::copy(inputs[i].tensor.span<char>(),
                          graph.values[graph.inputs[i].value].fed.data<char>());
    }
    return true;
}

Ranges calibrate(const Graph& graph, Options options, const std::vector<Tensors>& batches) {
    options.quant = Quantization::None;
    options.precision = DType::F32;
    RangeCollector collector;
    std::optional<Session> session;
    for (const Tensors& batch : batches) {
        if (!session || !session->feed(batch)) {
            session.emplace(graph, options, batch);
        }
        collector.watch(session->plan());
        session->plan().run(collector);
    }
    return collector.finish();
}

}  // namespace opscope::engine
