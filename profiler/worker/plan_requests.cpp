#include "profiler/worker/plan_requests.h"

#include "common/text.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/runtime/event_log.h"
#include "engine/runtime/inspection.h"
#include "profiler/analysis/error.h"
#include "profiler/protocol/tensor_files.h"
#include "profiler/worker/counters.h"
#include "profiler/worker/gpu_runs.h"
#include "profiler/worker/phases.h"

namespace opscope::profiler {
namespace {

std::vector<storage::TensorInfo> describe_tensors(const engine::Graph& graph,
                                                  const std::vector<engine::ValueId>& ids) {
    std::vector<storage::TensorInfo> tensors;
    for (const engine::ValueId id : ids) {
        if (id != engine::kAbsent) {
            const engine::TensorType& type = graph.type(id);
            tensors.push_back({graph.values[id].name, std::string(name_of(type.dtype)), type.shape,
                               type.layout == engine::Layout::Plain ? "plain" : "channels-last"});
        }
    }
    return tensors;
}

// A node that is one part of its source node says which.
std::string implementation_of(const engine::Node& node, const engine::Kernel& kernel) {
    const bool whole = node.type() == node.op || engine::operator_of(node).internal;
    return whole ? kernel.implementation : fmt::format("{}/{}", node.op, kernel.implementation);
}

std::string operator_name(const engine::Node& node) {
    return node.name.empty() ? fmt::format("#{}", node.sources.front()) : node.name;
}

std::string saturation_warning(const std::vector<std::string>& layers) {
    constexpr size_t kMostNamed = 8;
    const size_t named = std::min(layers.size(), kMostNamed);
    return fmt::format("the int8 sums of {} layer{} saturated: {}{}", layers.size(),
                       layers.size() == 1 ? "" : "s", join(std::span(layers).first(named), ", "),
                       named < layers.size() ? ", and others that the JSON report names" : "");
}

std::map<std::string, const Json*> by_name(const Json& files) {
    std::map<std::string, const Json*> found;
    for (const Json& file : files) {
        found.emplace(file.at("name"), &file);
    }
    return found;
}

storage::Figures control_flow_of(const engine::Session& session) {
    storage::Figures figures;
    for (int id = 0; id < std::ssize(session.sources()); ++id) {
        const std::string& type = session.sources()[id].type;
        if (type == "If" || type == "Loop" || type == "Scan") {
            figures[fmt::format("{}:{}", type == "If" ? "branch" : "turns", id)] =
                static_cast<double>(session.entries(id));
        }
    }
    return figures;
}

Json or_null(std::optional<double> value) {
    return value ? Json(*value) : Json();
}

}  // namespace

Json answer_describe(const engine::Session& session) {
    std::vector<storage::SourceNode> nodes;
    for (const engine::SourceNode& node : session.sources()) {
        nodes.push_back({node.name, node.type, node.tensors, node.shape});
    }
    const engine::Graph& graph = session.plan().graph();
    std::vector<storage::Operator> operators;
    for (const engine::Step& step : session.plan().steps()) {
        const engine::Node& node = graph.nodes[operators.size()];
        operators.push_back({
            .name = operator_name(node),
            .type = node.type(),
            .implementation = implementation_of(node, step.kernel),
            .conversion = node.conversion,
            .nodes = node.sources,
            .inputs = describe_tensors(graph, node.inputs),
            .outputs = describe_tensors(graph, node.outputs),
            .flops = step.cost.flops,
            .bytes = step.cost.bytes,
            .keys = step.kernel.keys,
        });
    }
    if (graph.training) {
        mark_phases(operators, session.sources());
    }
    return {{"options", engine::describe(session.options())},
            {"versions", session.plan().uses_gpu() ? gpu_versions() : storage::Properties{}},
            {"warnings", session.warnings()},
            {"checked_kernels", engine::kernel_verdicts().is_right},
            {"checking_ns", engine::kernel_verdicts().checking_ns},
            {"profiling_ns",
             session.plan().uses_gpu() ? Json() : Json(engine::logging_cost_ns(operators.size()))},
            {"nodes", nodes},
            {"operators", operators}};
}

Json answer_figures(engine::Session& session, bool kept_weights) {
    engine::Plan& plan = session.plan();
    Json reply{{"build", Json::object()}, {"warnings", Json::array()}};
    std::vector<storage::Figures> operators;
    if (plan.uses_gpu()) {
        reply = gpu_figures(plan);
        reply["operators"].get_to(operators);
    } else {
        operators = count_steps(plan.steps().size(), hardware_counters(),
                                [&](size_t step) { plan.run_step(step); });
    }
    reply["build"].update(control_flow_of(session));
    if (kept_weights && session.options().anywhere(engine::has_static_ranges)) {
        std::vector<std::string> saturated;
        double values = 0;
        double clipped = 0;
        for (const engine::LayerAudit& layer : audit_layers(session)) {
            values += static_cast<double>(layer.values);
            clipped += static_cast<double>(layer.clipped);
            reply["build"]["clipped"] = clipped / std::max(values, 1.0);
            operators[layer.step]["clipped"] =
                static_cast<double>(layer.clipped) /
                static_cast<double>(std::max<int64_t>(layer.values, 1));
            operators[layer.step]["saturated"] = layer.saturated;
            if (layer.saturated > 0) {
                saturated.push_back(fmt::format("'{}' ({:.3g}% of its results)",
                                                operator_name(plan.graph().nodes[layer.step]),
                                                100 * layer.saturated));
            }
        }
        if (!saturated.empty()) {
            reply["warnings"].push_back(saturation_warning(saturated));
        }
    }
    reply["operators"] = operators;
    return reply;
}

Json answer_tensors(engine::Plan& plan, const Json& request) {
    const std::vector<engine::Result> results = results_of(plan);
    size_t bytes = 0;
    for (const engine::Result& result : results) {
        const engine::TensorType& type = plan.graph().type(result.value);
        bytes += std::max(type.bytes(), type.count() * sizeof(float)) + 4096;
    }
    Json files = Json::array();
    if (const size_t most = request.at("most_bytes"); bytes > most) {
        return {{"tensors", files},
                {"warnings",
                 {fmt::format("there is no accuracy for each operator, since their results take {} "
                              "MiB on disk and the limit is {} MiB; "
                              "use smaller inputs",
                              bytes >> 20, most >> 20)}}};
    }
    const fs::path folder = request.at("folder").get<std::string>();
    visit_results(plan, results, [&](const engine::Result& result) {
        files.push_back(save_tensor(result.key, read_result(plan, result), folder,
                                    std::to_string(files.size())));
        files.back()["op"] = result.step;
    });
    return {{"tensors", files}};
}

Json answer_replay(engine::Plan& plan, const Json& request) {
    const auto own = by_name(request.at("own"));
    const auto other = by_name(request.at("other"));
    Json errors = Json::array();
    const auto visit = [&](const engine::Result& result) {
        const std::string name = Json::parse(storage::json_text(result.key));  // as it was sent
        const engine::TensorType& type = plan.graph().type(result.value);
        if (!own.contains(name) || !other.contains(name) ||
            other.at(name)->at("shape") != type.shape) {
            return;
        }
        const engine::Tensor theirs = load_tensor(*other.at(name));
        const auto [op, total, added_db, inherited_db] =
            split_error(load_tensor(*own.at(name)), read_result(plan, result), theirs);
        errors.push_back({{"op", other.at(name)->at("op")},
                          {"name", name},
                          {"sqnr_db", or_null(total.sqnr_db)},
                          {"cosine", or_null(total.cosine)},
                          {"max_abs", or_null(total.max_abs)},
                          {"added_db", or_null(added_db)},
                          {"inherited_db", or_null(inherited_db)}});
        // A view's memory is another value's, and a conversion's error counts with its reader's.
        const bool is_real = is_float(type.dtype) || plan.graph().values[result.value].levels;
        if (is_real && plan.steps()[result.step].kernel.run &&
            plan.graph().nodes[result.step].type() != "Quantize") {
            replace_result(plan, result, theirs);
        }
    };
    try {
        visit_results(plan, results_of(plan), visit);
    } catch (const engine::SizeChanged&) {
        return {{"errors", errors}};  // the builds part ways here
    } catch (const engine::NodeError&) {
        return {{"errors", errors}};  // as by an index that is out of range
    }
    return {{"errors", errors}};
}

}  // namespace opscope::profiler
