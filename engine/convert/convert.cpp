#include "engine/convert/convert.h"

#include <algorithm>

#include "engine/convert/layer_forms.h"
#include "engine/convert/opset.h"
#include "engine/formats/model_files.h"
#include "engine/formats/onnx.h"
#include "engine/load_model.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/extraction.h"
#include "engine/runtime/session.h"
#include "engine/zoo/zoo.h"

namespace opscope::engine {

Graph convertible_graph(const std::string& model) {
    require(!is_mxnet(model), "{}: is an MXNet model, and only ONNX models can be converted",
            model);
    return model.starts_with(kZooPrefix) ? settled(load_model(model)) : load_model(model);
}

std::string encode_variant(const Graph& graph, const std::string& model) {
    return model.starts_with(kZooPrefix) ? encode_onnx(graph, model)
                                         : encode_onnx_like(graph, model);
}

ModelConverter::ModelConverter(std::string model, Graph graph, std::vector<Tensors> batches)
    : model_(std::move(model)),
      graph_(std::move(graph)),
      batches_(std::move(batches)),
      sources_(graph_.opset < kLeastWrittenOpset ? Session(graph_, {}, batches_.at(0)).sources()
                                                 : source_nodes(graph_)),
      layers_(find_layers(graph_)) {}

const Range* ModelConverter::range_of(ValueId value, const Options& options) {
    // Only the entropy depends on the mode.
    const Quantization mode =
        options.calibration == Calibration::Entropy ? options.quant : Quantization::Shifted;
    const auto key = std::tuple(options.calibration, mode, options.calibration_batches);
    if (!ranges_.contains(key)) {
        std::map<ValueId, bool> wanted;  // and whether with their channels
        for (const WeightedLayer& layer : layers_) {
            wanted[graph_.nodes[layer.node].inputs[0]] |= !layer.convolution;
            wanted.try_emplace(layer.result);
        }
        wanted.erase(kAbsent);
        ranges_[key] = calibrate_values(graph_, wanted, options, batches_);
    }
    const auto found = ranges_[key].find(graph_.values[value].name);
    return found == ranges_[key].end() ? nullptr : &found->second;
}

Converted ModelConverter::convert(Options options) {
    bind_rules(options, sources_);
    Graph graph = graph_;
    graph.warnings.clear();
    Converted result;
    result.layers =
        write_layers(graph, layers_, options,
                     [this](ValueId value, const Options& own) { return range_of(value, own); });
    if (result.layers.empty()) {
        graph.warn(
            "no layer was converted: quant and precision apply to the main graph's MatMul, Gemm "
            "and Conv with constant f32 weights");
    } else {
        raise_opset(graph, sources_);
    }
    prune(graph);
    result.bytes = encode_variant(graph, model_);
    result.warnings = std::move(graph.warnings);
    return result;
}

}  // namespace opscope::engine
