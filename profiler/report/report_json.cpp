#include <nlohmann/json.hpp>

#include "profiler/report/report.h"

namespace opscope::profiler {
namespace {

using Json = nlohmann::ordered_json;

template <typename T>
Json or_null(const std::optional<T>& value) {
    return value ? Json(*value) : Json();
}

Json change_json(const Estimate& change) {
    return {{"ratio", or_null(change.ratio)},
            {"low", change.interval ? Json(change.interval->low) : Json()},
            {"high", change.interval ? Json(change.interval->high) : Json()},
            {"verdict", name_of(change.verdict)}};
}

Json errors_json(const std::vector<storage::OutputError>& errors) {
    Json list = Json::array();
    for (const storage::OutputError& error : errors) {
        list.push_back({{"name", error.name},
                        {"sqnr_db", or_null(error.sqnr_db)},
                        {"cosine", or_null(error.cosine)},
                        {"max_abs", or_null(error.max_abs)}});
    }
    return list;
}

Json tensors_json(const std::vector<storage::TensorInfo>& tensors) {
    Json list = Json::array();
    for (const storage::TensorInfo& tensor : tensors) {
        list.push_back(
            {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"layout", tensor.layout}});
    }
    return list;
}

Json operators_json(const storage::Build& build) {
    Json list = Json::array();
    for (const OperatorRow& row : operator_rows(build)) {
        const int id = row.match.baseline.front();
        const storage::Operator& op = build.operators[id];
        list.push_back({{"id", id},
                        {"name", op.name},
                        {"type", op.type},
                        {"nodes", row.nodes},
                        {"implementation", op.implementation},
                        {"conversion", op.conversion},
                        {"inputs", tensors_json(op.inputs)},
                        {"outputs", tensors_json(op.outputs)},
                        {"flops", op.flops},
                        {"bytes", op.bytes},
                        {"ms", or_null(row.baseline_ms)}});
    }
    return list;
}

Json build_json(int case_id, const Side& side) {
    const storage::Build& build = *side.build;
    const Summary summary = summarize(*side.model_case, build);
    const auto against_float = build.errors.find(storage::kFloatReference);
    return {{"case", case_id},
            {"name", side.label},
            {"options", build.options},
            {"versions", build.versions},
            {"failure", build.failure.empty() ? Json() : Json(build.failure)},
            {"trials", summary.trials},
            {"runs", summary.runs},
            {"latency_ms",
             {{"p50", or_null(summary.p50_ms)},
              {"p90", or_null(summary.p90_ms)},
              {"p99", or_null(summary.p99_ms)}}},
            {"samples_per_s", or_null(summary.samples_per_s)},
            {"peak_bytes", or_null(summary.peak_bytes)},
            {"profiling_overhead", or_null(summary.profiling_overhead)},
            {"load_ms", or_null(summary.load_ms)},
            {"first_run_ms", or_null(summary.first_run_ms)},
            {"outputs_against_f32",
             against_float == build.errors.end() ? Json() : errors_json(against_float->second)},
            {"operators", operators_json(build)}};
}

Json comparison_json(int case_id, const Comparison& comparison) {
    Json ops = Json::array();
    for (const OperatorRow& row : comparison.rows) {
        Json entry{{"name", row.name},
                   {"nodes", row.nodes},
                   {"type", row.type},
                   {"baseline_ms", or_null(row.baseline_ms)},
                   {"candidate_ms", or_null(row.candidate_ms)}};
        entry.update(change_json(row.change));
        entry["matched_by"] =
            row.match.rule == MatchRule::None ? Json() : Json(name_of(row.match.rule));
        entry["baseline_ops"] = row.match.baseline;
        entry["candidate_ops"] = row.match.candidate;
        ops.push_back(entry);
    }
    Json reach = Json::object();
    for (const KeyReach& entry : comparison.reach) {
        reach[entry.key] = entry.share;
    }
    return {{"case", case_id},
            {"baseline", comparison.baseline.label},
            {"candidate", comparison.candidate.label},
            {"paired", comparison.paired},
            {"total", change_json(comparison.total)},
            {"key_reach", reach},
            {"ops", ops},
            {"remainder_ms", or_null(comparison.remainder_ms)},
            {"outputs", errors_json(comparison.outputs)}};
}

}  // namespace

std::string report_json(const Report& report) {
    std::vector<std::string> warnings = report.failures;
    warnings.insert(warnings.end(), report.warnings.begin(), report.warnings.end());
    Json root{{"version", 1},
              {"complete", report.complete},
              {"tolerance", report.tolerance},
              {"warnings", warnings},
              {"cases", Json::array()},
              {"builds", Json::array()},
              {"comparisons", Json::array()}};
    for (const CaseReport& entry : report.cases) {
        const storage::Case& model_case = *entry.model_case;
        Json shapes = Json::object();
        for (const storage::TensorInfo& input : model_case.inputs) {
            shapes[input.name] = input.shape;
        }
        root["cases"].push_back({{"id", model_case.id},
                                 {"model", model_case.model},
                                 {"shapes", shapes},
                                 {"train", model_case.train}});
        for (const Side& side : entry.builds) {
            root["builds"].push_back(build_json(model_case.id, side));
        }
        for (const Comparison& comparison : entry.comparisons) {
            root["comparisons"].push_back(comparison_json(model_case.id, comparison));
        }
    }
    return root.dump(1, ' ', false, Json::error_handler_t::replace) + '\n';
}

}  // namespace opscope::profiler
