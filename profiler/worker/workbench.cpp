#include "profiler/worker/workbench.h"

#include <algorithm>

#include "common/clock.h"
#include "engine/convert/convert.h"
#include "engine/convert/differences.h"
#include "engine/load_model.h"
#include "engine/ops/fused.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "profiler/analysis/error.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/protocol/tensor_files.h"
#include "profiler/worker/model_requests.h"

namespace opscope::profiler {
namespace {

// The node's name if it names no other node, and otherwise its position.
std::string sole_name(const std::vector<engine::SourceNode>& sources, int position) {
    const std::string name = engine::source_name(sources, position);
    const bool is_plain =
        std::ranges::none_of(name, [](unsigned char c) { return c <= ' ' || c > '~'; });
    return is_plain && engine::nodes_named(name, sources).size() == 1
               ? name
               : fmt::format("#{}", position);
}

Json source_positions(const engine::Graph& graph, const std::vector<int>& nodes) {
    Json sources = Json::array();
    for (const int node : nodes) {
        sources.push_back(graph.nodes[node].sources.front());
    }
    return sources;
}

std::optional<double> worst_sqnr_db(const std::vector<std::vector<double>>& reference,
                                    const std::vector<std::vector<double>>& outputs) {
    std::optional<double> worst;
    for (size_t i = 0; i < std::min(reference.size(), outputs.size()); ++i) {
        const storage::OutputError error = reference[i].size() == outputs[i].size()
                                               ? measure_error(reference[i], outputs[i])
                                               : storage::OutputError{};
        for (const std::optional<double>& sqnr : {error.sqnr_db, error.bulk_sqnr_db}) {
            worst = sqnr && (!worst || *sqnr < *worst) ? sqnr : worst;
        }
    }
    return worst;
}

}  // namespace

struct Workbench::Kept {
    std::optional<engine::Graph> graph;
    std::optional<engine::ModelConverter> converter;
    std::optional<engine::Differences> differences;
    engine::Ranges ranges;
    engine::DerivedConstants derived{{}};

    const engine::Graph& model(const Json& request) {
        return graph ? *graph : graph.emplace(engine::load_model(request.at("model")));
    }
};

Workbench::Workbench() : kept_(std::make_unique<Kept>()) {}
Workbench::~Workbench() = default;

Json Workbench::convert(const Json& request) {
    if (!kept_->converter) {
        const std::string model = request.at("model");
        engine::Graph graph = engine::convertible_graph(model);
        std::vector<engine::Tensors> batches = calibration_data_of(graph, request);
        kept_->converter.emplace(model, std::move(graph), std::move(batches));
    }
    const engine::Converted made = kept_->converter->convert(options_of(request));
    write_temporary_file(request.at("output").get<std::string>(), made.bytes);
    return {{"layers", made.layers}, {"warnings", made.warnings}};
}

Json Workbench::layers(const Json& request) {
    const engine::Graph& graph = kept_->model(request);
    const engine::Session session(graph, {.fusion = false, .kernels = engine::Kernels::Library},
                                  load_tensors(graph, request.at("inputs")));
    Json groups = Json::array();
    std::map<engine::ValueId, size_t> by_data;
    std::set<int> seen;
    for (size_t step = 0; step < session.plan().steps().size(); ++step) {
        const engine::Node& node = session.plan().graph().nodes[step];
        if ((node.op != engine::kDense && node.op != "Conv") ||
            !seen.insert(node.sources[0]).second) {
            continue;
        }
        const auto [entry, is_new] = by_data.try_emplace(node.inputs[engine::kData], groups.size());
        if (is_new) {
            groups.push_back({{"convolution", node.op == "Conv"}});
        }
        groups[entry->second]["nodes"].push_back(sole_name(session.sources(), node.sources[0]));
    }
    return {{"groups", groups}};
}

Json Workbench::evaluate(const Json& request) {
    const engine::Graph& graph = kept_->model(request);
    const engine::Options options = options_of(request);
    if (request.contains("calibration")) {
        kept_->ranges = ranges_of(request);
    }
    std::optional<engine::Session> session;
    Json outputs = Json::array();
    for (const Json& batch : request.at("batches")) {
        const engine::Tensors inputs = load_tensors(graph, batch);
        if (session && session->outcomes().empty() && session->accepts(inputs)) {
            session->put(inputs);
        } else {
            session.emplace(graph, options, inputs, kept_->ranges, &kept_->derived);
        }
        session->plan().run();
        outputs.push_back(save_tensors(session->plan().outputs(),
                                       request.at("folder").get<std::string>(),
                                       fmt::format("{}-", outputs.size())));
    }
    return {{"outputs", outputs}};
}

Json Workbench::sensitivities(const Json& request) {
    const engine::Graph& graph = kept_->model(request);
    const engine::Tensors inputs = load_tensors(graph, request.at("inputs"));
    const engine::Ranges ranges = ranges_of(request);
    const auto outputs_with = [&](const engine::Options& options) {
        engine::Session session(graph, options, inputs, ranges, &kept_->derived);
        session.plan().run();
        std::vector<std::vector<double>> outputs;
        for (const engine::NamedTensor& output : flattened(session.plan().outputs())) {
            if (is_float(output.tensor.type().dtype)) {
                outputs.push_back(output.tensor.to_doubles());
            }
        }
        return outputs;
    };
    engine::Options build = options_of(request);
    bind_rules(build, source_nodes(graph));
    const auto in_float = [](const engine::Options& own) {
        engine::Options options = own;
        options.rules.clear();
        options.quant = engine::Quantization::None;
        options.precision = engine::DType::F32;
        return options;
    };
    const std::vector<std::vector<double>> reference = outputs_with(in_float(build));
    const std::vector<std::vector<int>> layers = request.at("layers");
    const double most_ns =
        request.at("seconds").get<double>() * 1e9 / static_cast<double>(layers.size());
    const int64_t start = now_ns();
    Json figures = Json::array();
    for (const std::vector<int>& nodes : layers) {
        const engine::Options& own = build.of(nodes);
        engine::Options alone = in_float(own);
        for (const int node : nodes) {
            alone.rules.push_back({"quant", fmt::format("#{}", node), describe(own).at("quant")});
        }
        const std::optional<double> sqnr =
            is_quantized(own) ? worst_sqnr_db(reference, outputs_with(alone)) : std::nullopt;
        figures.push_back(sqnr ? Json(*sqnr) : Json());
        // The first ones, which pack what the others share, may take longer.
        const size_t allowed = figures.size() + layers.size() / 4 + 1;
        if (static_cast<double>(now_ns() - start) > most_ns * static_cast<double>(allowed)) {
            return {{"sqnr_db", Json::array()}};
        }
    }
    return {{"sqnr_db", figures}};
}

Json Workbench::regions(const Json& request) {
    const auto shaped = [&](const std::string& model) {
        engine::Graph graph = engine::convertible_graph(model);
        const engine::Session session(graph, {}, load_tensors(graph, request.at("inputs")));
        return engine::ShapedGraph{std::move(graph), session.sources()};
    };
    const engine::Differences& differences =
        kept_->differences.emplace(shaped(request.at("model")), shaped(request.at("other")));
    Json regions = Json::array();
    for (const engine::Region& region : differences.regions()) {
        regions.push_back({{"nodes", source_positions(differences.first(), region.first)},
                           {"other_nodes", source_positions(differences.second(), region.second)},
                           {"neighbours", source_positions(differences.first(), region.neighbours)},
                           {"obstacle", region.obstacle}});
    }
    return {{"regions", regions}};
}

Json Workbench::graft(const Json& request) {
    if (!kept_->differences) {
        throw std::runtime_error("'graft' follows 'regions'");
    }
    const std::vector<size_t> chosen = request.at("regions");
    write_temporary_file(
        request.at("output").get<std::string>(),
        engine::encode_variant(kept_->differences->hybrid(chosen), request.at("model")));
    return Json::object();
}

}  // namespace opscope::profiler
