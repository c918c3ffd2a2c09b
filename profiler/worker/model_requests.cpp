#include "profiler/worker/model_requests.h"

#include <numeric>
#include <ranges>

#include "engine/cpu/ceilings.h"
#include "engine/cuda/ceilings.h"
#include "engine/formats/model_files.h"
#include "engine/formats/onnx.h"
#include "engine/load_model.h"
#include "engine/runtime/axis_names.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/calibration_data.h"
#include "engine/runtime/extraction.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/single_operator.h"
#include "engine/zoo/zoo.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/protocol/tensor_files.h"

namespace opscope::profiler {
namespace {

void require_onnx(const std::string& model) {
    require(!engine::is_mxnet(model), "{}: is an MXNet model, and other runtimes take only ONNX",
            model);
}

// Gives each of `entries` that is among `nodes` its inputs, its outputs and its graph's `place`.
// NOLINTNEXTLINE(misc-no-recursion): the reader limits the depth
void add_links(const engine::Graph& graph, const std::vector<engine::Node>& nodes,
               const Json& place, Json& entries) {
    for (const engine::Node& node : nodes) {
        Json& entry = entries[node.sources.front()];
        entry.update(place);
        for (const auto& [key, ids] :
             {std::pair{"inputs", &node.inputs}, {"outputs", &node.outputs}}) {
            for (const engine::ValueId id : *ids) {
                if (id != engine::kAbsent) {
                    entry[key].push_back(graph.values[id].name);
                }
            }
        }
        for (const auto& [name, attribute] : node.attributes.values) {
            if (const auto* body = std::get_if<engine::BodyPointer>(&attribute)) {
                add_links(graph, (*body)->nodes, {{"parent", node.sources.front()}, {"body", name}},
                          entries);
            }
        }
    }
}

// What a case is timed and scored on, and what its int8 builds are calibrated on.
struct CaseData {
    std::vector<engine::Tensors> judged;
    std::vector<int64_t> samples;  // in each of those, where they have labels
    std::vector<engine::Tensors> calibration;
};

// Gives, for each batch that it takes, the position of its first sample and their count.
Json hold_out(CaseData& data) {
    Json taken = Json::array();
    const std::vector<size_t> positions = engine::held_out_batches(data.samples);
    for (const size_t position : std::views::reverse(positions)) {
        const auto samples = data.samples.begin() + position;
        taken.push_back({std::accumulate(data.samples.begin(), samples, int64_t{0}), *samples});
        data.calibration.push_back(std::move(data.judged[position]));
        data.judged.erase(data.judged.begin() + position);
        data.samples.erase(samples);
    }
    return taken;
}

// `path` is the user's choice, or empty. Real data is never paired with generated.
Json prepare_calibration(const engine::Graph& graph, const engine::InputRequest& wanted,
                         std::string path, const fs::path& folder, CaseData& data) {
    Json reply;
    if (!path.empty()) {
        data.calibration = read_batches(graph, path, batch_size(data.judged[0]));
    } else {
        if (wanted.data.empty() && !graph.inputs.empty()) {
            data.calibration = drawn_batches(graph, data.judged[0], wanted.seed);
        } else {
            reply["held_out"] = hold_out(data);
        }
        if (data.calibration.empty() && data.judged.size() > 1) {
            data.calibration = data.judged;
        }
        path = data.calibration.empty() ? "" : (folder / "calibration").string();
        save_data_set(data.calibration, path);
    }
    reply["calibration_data"] = path;
    reply["calibrated_on_judged"] = path.empty() || share_a_sample(data.calibration, data.judged);
    return reply;
}

}  // namespace

engine::Options options_of(const Json& request) {
    return engine::parse_options(request.value("options", engine::OptionMap{}));
}

Json answer_inspect(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"), /*for_others=*/true);
    Json inputs = Json::array();
    for (const engine::GraphInput& input : graph.inputs) {
        inputs.push_back(
            {{"name", graph.values[input.value].name}, {"dtype", name_of(input.dtype)}});
        if (input.shape) {
            Json& axes = inputs.back()["axes"] = Json::array();
            for (const engine::Dimension& axis : *input.shape) {
                axes.push_back(axis.size
                                   ? Json(*axis.size)
                                   : Json(engine::is_placeholder(axis.name) ? "" : axis.name));
            }
        }
    }
    return {{"inputs", inputs}};
}

Json answer_nodes(const Json& request) {
    require_onnx(request.at("model"));
    const engine::Graph graph = engine::load_model(request.at("model"), /*for_others=*/true);
    Json nodes = Json::array();
    for (const engine::SourceNode& node : source_nodes(graph)) {
        nodes.push_back({{"name", node.name},
                         {"type", node.type},
                         {"tensors", node.tensors},
                         {"inputs", Json::array()},
                         {"outputs", Json::array()}});
    }
    add_links(graph, graph.nodes, Json::object(), nodes);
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
        if (for_others) {
            require_onnx(model);
        }
        graph = engine::load_model(model, for_others || request.value("for_workers", false));
    }
    if (request.contains("operator") || (for_others && model.starts_with(engine::kZooPrefix))) {
        reply["model"] = (folder / "model.onnx").string();
        write_temporary_file(
            folder / "model.onnx",
            engine::encode_onnx(request.contains("operator") ? graph : engine::settled(graph),
                                model));
    }
    CaseData data;
    if (request.value("labelled", false)) {
        data.judged =
            read_batches(graph, wanted.data, data_set_batch(graph, wanted.dims), &data.samples);
    } else {
        engine::Inputs inputs = engine::make_inputs(graph, wanted);
        data.judged.push_back(std::move(inputs.tensors));
        reply.update({{"warnings", inputs.warnings},
                      {"guessed", inputs.guessed},
                      {"generated", inputs.generated}});
    }
    if (request.contains("calibrate")) {
        reply.update(prepare_calibration(graph, wanted, request["calibrate"], folder, data));
    }
    for (size_t i = 0; i < data.samples.size(); ++i) {
        reply["batches"].push_back(
            {{"inputs", save_tensors(data.judged[i], folder, fmt::format("{}-", i))},
             {"samples", data.samples[i]}});
    }
    reply["inputs"] =
        data.samples.empty() ? save_tensors(data.judged[0], folder) : reply["batches"][0]["inputs"];
    return reply;
}

std::vector<engine::Tensors> calibration_data_of(const engine::Graph& graph, const Json& request) {
    const engine::Tensors inputs = load_tensors(graph, request.at("inputs"));
    const std::string data = request.value("data", "");
    return data.empty() ? std::vector<engine::Tensors>{inputs}
                        : read_batches(graph, data, batch_size(inputs));
}

Json answer_calibrate(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"));
    const std::vector<engine::Tensors> batches = calibration_data_of(graph, request);
    Json ranges = Json::array();
    for (const auto& [name, range] : engine::calibrate(graph, options_of(request), batches)) {
        // As bytes, because a name that is not UTF-8 would not come back as it went.
        ranges.push_back({std::vector<uint8_t>(name.begin(), name.end()), range.low, range.high,
                          range.lows, range.highs});
    }
    return {{"calibration", ranges}};
}

engine::Ranges ranges_of(const Json& request) {
    engine::Ranges ranges;
    for (const Json& entry : request.value("calibration", Json())) {
        const std::vector<uint8_t> name = entry.at(0);
        ranges[{name.begin(), name.end()}] = {entry.at(1), entry.at(2), entry.at(3), entry.at(4)};
    }
    return ranges;
}

Json answer_ceilings(const Json& request) {
    const engine::Options options = options_of(request);
    if (options.backend == engine::BackendKind::Cuda) {
        return {{"figures", engine::measure_gpu_ceilings()}};
    }
    return {{"figures", engine::measure_ceilings(options)}};
}

}  // namespace opscope::profiler
