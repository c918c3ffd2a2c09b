#include "profiler/worker/model_requests.h"

#include "engine/cuda/ceilings.h"
#include "engine/formats/onnx.h"
#include "engine/load_model.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/extraction.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/single_operator.h"
#include "engine/zoo/zoo.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/protocol/tensor_files.h"

namespace opscope::profiler {
namespace {

int64_t labelled_batch_size(const engine::Graph& graph, const engine::InputRequest& request) {
    const auto axes = graph.inputs.empty() ? std::nullopt : graph.inputs[0].shape;
    const engine::Dimension first = axes && !axes->empty() ? axes->front() : engine::Dimension{};
    int64_t size = first.size.value_or(1);
    for (const auto& [name, given] : request.dims) {
        require(!first.size && (name == "batch" || name == first.name),
                "--dim {} does not apply: with --labels the data gives the shapes, and only an "
                "open batch can be set",
                name);
        size = given;
    }
    return std::max<int64_t>(size, 1);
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

Json answer_nodes(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"), /*for_others=*/true);
    Json nodes = Json::array();
    for (const engine::SourceNode& node : source_nodes(graph)) {
        nodes.push_back({{"name", node.name},
                         {"type", node.type},
                         {"tensors", node.tensors},
                         {"inputs", Json::array()},
                         {"outputs", Json::array()}});
    }
    for (const engine::Node& node : graph.nodes) {
        for (const auto& [key, ids] :
             {std::pair{"inputs", &node.inputs}, {"outputs", &node.outputs}}) {
            for (const engine::ValueId id : *ids) {
                if (id != engine::kAbsent) {
                    nodes[node.sources.front()][key].push_back(graph.values[id].name);
                }
            }
        }
    }
    return {{"nodes", nodes}};
}

Json answer_inputs(const Json& request) {
    const std::string model = request.at("model");
    const fs::path folder = request.at("folder").get<std::string>();
    const engine::InputRequest wanted{request.at("shapes"), request.at("dims"),
                                      request.at("data").get<std::string>(), request.at("seed")};
    Json reply{{"warnings", Json::array()}};
    const bool for_others = request.value("for_others", false);
    engine::Graph graph;
    if (request.contains("operator")) {
        graph = engine::settled(engine::single_operator(
            {model.substr(engine::kOperatorPrefix.size()), request["operator"].at("shapes"),
             request["operator"].at("attributes"), wanted.dims.contains("batch")}));
    } else {
        graph = engine::load_model(model, for_others);
    }
    if (request.contains("operator") || (for_others && model.starts_with(engine::kZooPrefix))) {
        reply["model"] = (folder / "model.onnx").string();
        write_temporary_file(
            folder / "model.onnx",
            engine::encode_onnx(request.contains("operator") ? graph : engine::settled(graph),
                                model));
    }
    if (!request.value("labelled", false)) {
        const engine::Inputs inputs = engine::make_inputs(graph, wanted);
        reply.update(
            {{"inputs", save_tensors(inputs.tensors, folder)}, {"warnings", inputs.warnings}});
        return reply;
    }
    Json& batches = reply["batches"];
    std::vector<int64_t> samples;
    for (const engine::Tensors& batch :
         read_batches(graph, wanted.data, labelled_batch_size(graph, wanted), &samples)) {
        batches.push_back(
            {{"inputs", save_tensors(batch, folder, fmt::format("{}-", batches.size()))},
             {"samples", samples[batches.size()]}});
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
    const engine::Options options = options_of(request);
    const engine::Ceilings ceilings = options.backend == engine::BackendKind::Cuda
                                          ? engine::measure_gpu_ceilings(options.tf32)
                                          : engine::measure_ceilings(options);
    return {
        {"figures", {{"peak_flops", ceilings.flops}, {"peak_bytes_per_s", ceilings.bytes_per_s}}}};
}

}  // namespace opscope::profiler
