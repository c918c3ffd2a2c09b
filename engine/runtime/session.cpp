#include "engine/runtime/session.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "engine/core/parallel.h"
#include "engine/formats/onnx.h"
#include "engine/ops/fused.h"
#include "engine/zoo/zoo.h"

namespace opscope::engine {
namespace {

std::vector<SourceNode> list_sources(const Graph& graph) {
    std::vector<SourceNode> sources;
    for (const Node& node : graph.nodes) {
        SourceNode source{.name = node.name, .type = node.op};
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
        sources.push_back(std::move(source));
    }
    return sources;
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
    return read_onnx(model);
}

Session::Session(Graph graph, const Options& options, const Tensors& inputs, const Ranges& ranges)
    : options_(options),
      sources_(list_sources(graph)),
      plan_(rewritten(std::move(graph), inputs, ranges), options) {}

Graph Session::rewritten(Graph graph, const Tensors& inputs, const Ranges& ranges) {
    configure_threads(options_.threads, options_.cpus);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const Tensor& given = inputs.at(i).tensor;
        Value& value = graph.values[graph.inputs[i].value];
        value.type = given.type();
        value.fed = Tensor::from_bytes(given.type(), given.span<char>());
    }
    infer_and_fold(graph, options_);
    for (const Node& node : graph.nodes) {
        sources_[node.sources.front()].shape = graph.type(node.outputs[0]).shape;
    }
    lower_dense(graph);
    if (options_.fusion) {
        fuse(graph, options_);
    }
    if (options_.quant != Quantization::None) {
        const bool saturates = integer_product_saturates(
            options_.backend, options_.quant == Quantization::Signed ? DType::I8 : DType::U8);
        if (options_.weight_bits == 0) {
            options_.weight_bits = saturates ? 7 : 8;
        }
        warnings_ = quantize(graph, options_, ranges);
        if (saturates && options_.weight_bits == 8) {
            warnings_.emplace_back(
                "this processor's int8 product can saturate with weight-bits=8; weight-bits=auto "
                "is exact");
        }
    }
    choose_layouts(graph);
    return graph;
}

bool Session::feed(const Tensors& inputs) {
    const Graph& graph = plan_.graph();
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
        const Value& value = graph.values[graph.inputs[i].value];
        const Tensor& given = inputs.at(i).tensor;
        if (given.type() != value.type ||
            (value.shapes_plan &&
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
