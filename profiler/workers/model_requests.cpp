#include "profiler/workers/model_requests.h"

#include "engine/backends/ceilings.h"
#include "engine/formats/onnx.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/extraction.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/single_operator.h"
#include "profiler/workers/tensor_files.h"

namespace opscope::profiler {
namespace {

int64_t labelled_batch_size(const engine::Graph& graph, const engine::InputRequest& request) {
    if (graph.inputs.empty() || !graph.inputs[0].shape || graph.inputs[0].shape->empty()) {
        return 1;
    }
    const engine::Dimension& first = graph.inputs[0].shape->front();
    for (const std::string& name : {first.name, std::string("batch")}) {
        if (!first.size && request.dims.contains(name)) {
            return request.dims.at(name);
        }
    }
    return std::max<int64_t>(first.size.value_or(1), 1);
}

}  // namespace

engine::Options options_of(const Json& request) {
    return engine::parse_options(request.value("options", engine::OptionMap{}));
}

Json answer_inspect(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"));
    Json inputs = Json::array();
    for (const engine::GraphInput& input : graph.inputs) {
        inputs.push_back(
            {{"name", graph.values[input.value].name}, {"dtype", name_of(input.dtype)}});
        if (input.shape) {
            Json& axes = inputs.back()["axes"] = Json::array();
            for (const engine::Dimension& axis : *input.shape) {
                axes.push_back(axis.size ? Json(*axis.size) : Json(axis.name));
            }
        }
    }
    return {{"inputs", inputs}};
}

Json answer_inputs(const Json& request) {
    const std::string model = request.at("model");
    const fs::path folder = request.at("folder").get<std::string>();
    const engine::InputRequest wanted{request.at("shapes"), request.at("dims"),
                                      request.at("data").get<std::string>(), request.at("seed")};
    Json reply{{"warnings", Json::array()}};
    engine::Graph graph;
    if (request.contains("operator")) {
        graph = engine::settled(engine::single_operator(
            {model.substr(engine::kOperatorPrefix.size()), request["operator"].at("shapes"),
             request["operator"].at("attributes"), wanted.dims.contains("batch")}));
        reply["model"] = (folder / "operator.onnx").string();
        write_file(folder / "operator.onnx", engine::encode_onnx(graph, model), /*force=*/false);
    } else {
        graph = engine::load_model(model);
    }
    if (!request.value("labelled", false)) {
        const engine::Inputs inputs = engine::make_inputs(graph, wanted);
        reply.update(
            {{"inputs", save_tensors(inputs.tensors, folder)}, {"warnings", inputs.warnings}});
        return reply;
    }
    Json& batches = reply["batches"];
    for (const engine::Tensors& batch :
         read_batches(graph, wanted.data, labelled_batch_size(graph, wanted))) {
        batches.push_back(
            {{"inputs", save_tensors(batch, folder, fmt::format("{}-", batches.size()))},
             {"samples", batch_size(batch)}});
    }
    reply["inputs"] = batches.at(0).at("inputs");
    return reply;
}

Json answer_calibrate(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"));
    const engine::Tensors inputs = load_tensors(graph, request.at("inputs"));
    const std::string data = request.value("data", "");
    const auto batches = data.empty() ? std::vector<engine::Tensors>{inputs}
                                      : read_batches(graph, data, batch_size(inputs));
    Json ranges = Json::array();
    for (const auto& [name, range] : engine::calibrate(graph, options_of(request), batches)) {
        // As bytes, because a name that is not UTF-8 would not come back as it went.
        ranges.push_back({std::vector<uint8_t>(name.begin(), name.end()), range.low, range.high});
    }
    return {{"calibration", ranges}};
}

engine::Ranges ranges_of(const Json& request) {
    engine::Ranges ranges;
    for (const Json& entry : request.value("calibration", Json())) {
        const std::vector<uint8_t> name = entry.at(0);
        ranges[{name.begin(), name.end()}] = {entry.at(1), entry.at(2)};
    }
    return ranges;
}

Json answer_ceilings(const Json& request) {
    const engine::Ceilings ceilings = engine::measure_ceilings(options_of(request));
    return {
        {"figures", {{"peak_flops", ceilings.flops}, {"peak_bytes_per_s", ceilings.bytes_per_s}}}};
}

}  // namespace opscope::profiler
