#include "profiler/analysis/breakdown.h"
#include "profiler/analysis/machines.h"
#include "profiler/analysis/modules.h"
#include "profiler/report/explanation.h"
#include "profiler/report/gpu_notes.h"
#include "profiler/report/json_values.h"
#include "profiler/report/next_step.h"
#include "profiler/report/tuning.h"
#include "profiler/statistics/interference.h"
#include "profiler/statistics/text_scores.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

using Json = nlohmann::ordered_json;

Json errors_json(const std::vector<storage::OutputError>& errors, const storage::Build& build) {
    Json list = Json::array();
    for (const storage::OutputError& error : errors) {
        list.push_back({{"name", error.name},
                        {"sqnr_db", or_null(error.sqnr_db)},
                        {"cosine", or_null(error.cosine)},
                        {"max_abs", or_null(error.max_abs)},
                        {"bulk_sqnr_db", or_null(error.bulk_sqnr_db)},
                        {"not_finite", error.not_finite},
                        {"reference_not_finite", error.reference_not_finite}});
        if (const auto clipped = figure(build.figures, "clipped")) {
            list.back()["clipped"] = *clipped;
        }
    }
    return list;
}

Json accuracy_json(const OperatorRow& row) {
    if (!row.error && !row.clipped) {
        return {};
    }
    const storage::TensorError error = row.error.value_or(storage::TensorError{});
    return {{"tensor", row.error ? Json(error.total.name) : Json()},
            {"sqnr_db", or_null(error.total.sqnr_db)},
            {"cosine", or_null(error.total.cosine)},
            {"max_abs", or_null(error.total.max_abs)},
            {"added_db", or_null(error.added_db)},
            {"inherited_db", or_null(error.inherited_db)},
            {"clipped", or_null(row.clipped)},
            {"saturated", or_null(row.saturated)}};
}

Json scores_json(const std::vector<ScoreChange>& changes) {
    Json list = Json::array();
    for (const ScoreChange& change : changes) {
        list.push_back({{"metric", change.metric},
                        {"samples", change.samples},
                        {"baseline", change.baseline},
                        {"candidate", change.candidate},
                        {"difference", change.candidate - change.baseline},
                        {"low", change.interval ? Json(change.interval->low) : Json()},
                        {"high", change.interval ? Json(change.interval->high) : Json()}});
    }
    return list;
}

Json largest_tensor_json(const storage::Build& build) {
    const auto largest = largest_tensor(build);
    if (!largest) {
        return {};
    }
    return {{"name", largest->tensor.name},
            {"shape", largest->tensor.shape},
            {"share_of_int32", largest->share_of_int32}};
}

Json study_json(const StudyReport& study) {
    Json tables = Json::array();
    for (const StudyTable& table : study.tables) {
        tables.push_back({{"title", table.title},
                          {"header", table.rows.front()},
                          {"rows", std::vector(table.rows.begin() + 1, table.rows.end())},
                          {"cases", table.cases},
                          {"geometric_mean", table.mean ? change_json(*table.mean) : Json()},
                          {"conclusion", table.conclusion}});
    }
    return {{"title", study.title}, {"tables", tables}};
}

Json tensors_json(const std::vector<storage::TensorInfo>& tensors) {
    Json list = Json::array();
    for (const storage::TensorInfo& tensor : tensors) {
        list.push_back(
            {{"dtype", tensor.dtype}, {"shape", tensor.shape}, {"layout", tensor.layout}});
    }
    return list;
}

Json operators_json(const Comparison& own) {
    const storage::Build& build = *own.baseline.build;
    Json list = Json::array();
    for (const OperatorRow& row : own.rows) {
        const int id = row.match.baseline.front();
        const storage::Operator& op = build.operators[id];
        list.push_back({{"id", id},
                        {"name", op.name},
                        {"type", op.type},
                        {"module", text_or_null(module_of(build, {id}))},
                        {"nodes", row.nodes},
                        {"implementation", op.implementation},
                        {"conversion", op.conversion},
                        {"phase", text_or_null(op.phase)},
                        {"forward_id", op.forward < 0 ? Json() : Json(op.forward)},
                        {"inputs", tensors_json(op.inputs)},
                        {"outputs", tensors_json(op.outputs)},
                        {"flops", op.flops},
                        {"bytes", op.bytes},
                        {"ms", or_null(row.baseline_ms)},
                        {"figures", op.figures},
                        {"accuracy_against_f32", accuracy_json(row)}});
    }
    return list;
}

Json generation_json(const storage::Build& build) {
    if (!generates(build)) {
        return {};
    }
    const GenerationSummary summary = summarize_generation(build);
    Json tokens = Json::array();
    for (const auto& [position, ms] : token_times(build)) {
        tokens.push_back({position, ms});
    }
    return {
        {"prompt_tokens", summary.prompt_tokens},
        {"new_tokens", summary.new_tokens},
        {"first_token_ms", or_null(summary.first_token_ms)},
        {"per_token_ms", or_null(summary.per_token_ms)},
        {"tokens_per_s", or_null(summary.tokens_per_s)},
        {"cache_bytes", summary.cache_bytes ? Json(std::llround(*summary.cache_bytes)) : Json()},
        {"bytes_per_s", or_null(summary.bytes_per_s)},
        {"bandwidth_share", or_null(summary.bandwidth_share)},
        {"token_ms", tokens}};
}

Json build_json(int case_id, const Side& side) {
    const storage::Build& build = *side.build;
    const Summary summary = summarize(*side.model_case, build);
    const auto against_float = build.errors.find(storage::kFloatReference);
    Json scores = Json::object();
    for (const auto& [metric, values] : build.scores) {
        if (!is_text_score(metric)) {
            scores[metric] = mean_score(values);
        }
    }
    if (const auto perplexity = perplexity_of(build)) {
        scores[kPerplexityMetric] = *perplexity;
    }
    const Comparison own = alone(side, 0);
    Json phases = Json::object();
    for (const OperatorRow& phase : own.phases) {
        phases[phase.name] = or_null(phase.baseline_ms);
    }
    return {
        {"case", case_id},
        {"name", side.label},
        {"options", build.options},
        {"versions", build.versions},
        {"model_hash", text_or_null(build.model_hash)},
        {"failure", text_or_null(build.failure)},
        {"trials", summary.trials},
        {"runs", summary.runs},
        {"latency_ms",
         {{"typical", or_null(summary.typical_ms)},
          {"mean", or_null(summary.mean_ms)},
          {"p50", or_null(summary.p50_ms)},
          {"p90", or_null(summary.p90_ms)},
          {"p99", or_null(summary.p99_ms)}}},
        {"samples_per_s", or_null(summary.samples_per_s)},
        {"peak_bytes", or_null(summary.peak_bytes)},
        {"profiling_overhead", or_null(summary.profiling_overhead)},
        {"load_ms", or_null(summary.load_ms)},
        {"first_run_ms", or_null(summary.first_run_ms)},
        {"prepare_ms", summary.prepare_ms},
        {"largest_tensor", largest_tensor_json(build)},
        {"figures", build.figures},
        {"gpu", gpu_json(build)},
        {"generation", generation_json(build)},
        {"scores", scores},
        {"outputs_against_f32",
         against_float == build.errors.end() ? Json() : errors_json(against_float->second, build)},
        {"phases_ms", phases},
        {"operators", operators_json(own)}};
}

Json row_json(const Comparison& comparison, const OperatorRow& row) {
    Json entry{{"name", row.name},
               {"nodes", row.nodes},
               {"type", row.type},
               {"baseline_ms", or_null(row.baseline_ms)},
               {"candidate_ms", or_null(row.candidate_ms)}};
    entry.update(change_json(row.change));
    entry["module"] = text_or_null(
        row.match.candidate.empty() ? module_of(*comparison.baseline.build, row.match.baseline)
                                    : module_of(*comparison.candidate.build, row.match.candidate));
    entry["matched_by"] =
        row.match.rule == MatchRule::None ? Json() : Json(name_of(row.match.rule));
    entry["phase"] = text_or_null(row.phase);
    entry["forward"] = text_or_null(row.forward);
    entry["baseline_ops"] = row.match.baseline;
    entry["candidate_ops"] = row.match.candidate;
    entry["accuracy"] = accuracy_json(row);
    entry["counter_ratios"] = row.counter_ratios;
    return entry;
}

Json groups_json(const Comparison& comparison) {
    Json groups = Json::array();
    for (const Breakdown by : {Breakdown::Type, Breakdown::Module, Breakdown::Repeat}) {
        for (const OperatorRow& row : every_group(comparison, by)) {
            groups.push_back({{"by", name_of(by)}});
            groups.back().update(row_json(comparison, row));
        }
    }
    return groups;
}

Json comparison_json(int case_id, const Comparison& comparison) {
    Json ops = Json::array();
    for (const OperatorRow& row : comparison.rows) {
        ops.push_back(row_json(comparison, row));
    }
    Json phases = Json::array();
    for (const OperatorRow& phase : comparison.phases) {
        phases.push_back({{"name", phase.name},
                          {"baseline_ms", or_null(phase.baseline_ms)},
                          {"candidate_ms", or_null(phase.candidate_ms)}});
        phases.back().update(change_json(phase.change));
    }
    Json reach = Json::object();
    for (const KeyReach& entry : comparison.reach) {
        reach[entry.key] = entry.share;
    }
    Json work = Json::array();
    for (const Divergence& place : comparison.different_work) {
        work.push_back({{"node", place.node},
                        {"kind", name_of(place.kind)},
                        {"baseline", place.baseline},
                        {"candidate", place.candidate}});
    }
    const auto first = first_divergence(comparison);
    return {{"case", case_id},
            {"baseline", comparison.baseline.label},
            {"candidate", comparison.candidate.label},
            {"paired", comparison.paired},
            {"drift", comparison.drift},
            {"different_work", work},
            {"baseline_ms", or_null(comparison.baseline_ms)},
            {"candidate_ms", or_null(comparison.candidate_ms)},
            {"total", change_json(comparison.total)},
            {"mean", change_json(comparison.mean)},
            {"p99", change_json(comparison.p99)},
            {"cold_start", change_json(comparison.cold_start)},
            {"seconds_to_decide", or_null(seconds_to_decide(comparison))},
            {"key_reach", reach},
            {"phases", phases},
            {"ops", ops},
            {"groups", groups_json(comparison)},
            {"remainder_ms", or_null(comparison.remainder_ms)},
            {"outputs", errors_json(comparison.outputs, *comparison.candidate.build)},
            {"first_divergence",
             first ? Json{{"name", first->total.name}, {"added_db", or_null(first->added_db)}}
                   : Json()},
            {"scores", scores_json(comparison.scores)}};
}

Json causes_json(const CaseReport& entry, const Comparison& comparison) {
    const Explanation* found = entry.explanation.get();
    if (found == nullptr || found->baseline != comparison.baseline.build->name ||
        found->candidate != comparison.candidate.build->name) {
        return {{"causes", Json::array()}, {"explained", Json()}, {"cleared_keys", Json::array()}};
    }
    return {{"causes", nlohmann::json(found->causes)},
            {"explained", found->explained()},
            {"cleared_keys", found->cleared}};
}

Json advice_json(const Report& report) {
    Json list = Json::array();
    for (const GivenAdvice& given : advice_of(report)) {
        const auto& [comparison, advice] = given;
        const Side& side = side_of(*comparison, advice.side);
        std::vector<std::string> rows;
        rows.reserve(advice.rows.size());
        for (const int row : advice.rows) {
            rows.push_back(comparison->rows[row].name);
        }
        list.push_back({{"case", comparison->baseline.model_case->id},
                        {"build", side.label},
                        {"rule", name_of(advice.rule)},
                        {"ms", advice.ms},
                        {"rows", rows},
                        {"text", advice_sentence(*comparison, advice)},
                        {"command", text_or_null(shell_line(remedy_step(report, given).command))}});
    }
    return list;
}

Json recordings_json(const Report& report) {
    Json list = Json::array();
    for (const storage::Profile* profile : report.profiles) {
        storage::Properties recording = profile->recording;
        Json& entry = list.emplace_back();
        for (std::string key : {"opscope", "opscope commit", "commit", "label", "started",
                                "data hash", "calibration hash", "labels hash"}) {
            const std::string& value = recording[key];
            std::ranges::replace(key, ' ', '_');
            entry[key] = text_or_null(value);
        }
        entry["machine"] = profile->machine;
    }
    return list;
}

Json gates_json(const GateResult& gates) {
    Json checks = Json::array();
    for (const GateCheck& check : gates.checks) {
        checks.push_back({{"gate", check.gate},
                          {"threshold", check.threshold},
                          {"subject", check.subject},
                          {"status", name_of(check.status)},
                          {"figure", text_or_null(check.figure)},
                          {"reason", text_or_null(check.reason)}});
    }
    return checks.empty() ? Json() : Json{{"status", name_of(gates.status)}, {"checks", checks}};
}

}  // namespace

std::string report_json(const Report& report) {
    std::vector<std::string> warnings = report.failures;
    warnings.insert(warnings.end(), report.warnings.begin(), report.warnings.end());
    Json root{{"version", 1},
              {"complete", report.complete},
              {"tolerance", report.tolerance},
              {"warnings", warnings},
              {"recordings", recordings_json(report)},
              {"gates", gates_json(report.gates)},
              {"no_counters", report.no_counters.empty() ? Json() : Json(report.no_counters)},
              {"study", report.study ? study_json(*report.study) : Json()},
              {"measuring", report.measuring ? Json{{"wall_s", report.measuring->wall_s},
                                                    {"counted_s", report.measuring->counted_s}}
                                             : Json()},
              {"advice", advice_json(report)},
              {"tuning", Json()},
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
                                 {"inputs_hash", text_or_null(model_case.inputs_hash)},
                                 {"machine", machine_of(*report.profiles.at(0), model_case)},
                                 {"train", model_case.train},
                                 {"generated_inputs", model_case.generated},
                                 {"guessed_sizes", model_case.guessed_sizes},
                                 {"disturbed_share", disturbed_share(model_case)}});
        if (model_case.train) {
            root["cases"].back()["training"] = model_case.training;
        }
        if (!model_case.label.empty()) {
            root["cases"].back()["label"] = model_case.label;
        }
        for (const Side& side : entry.builds) {
            root["builds"].push_back(build_json(model_case.id, side));
        }
        for (const Comparison& comparison : entry.comparisons) {
            root["comparisons"].push_back(comparison_json(model_case.id, comparison));
            root["comparisons"].back().update(causes_json(entry, comparison));
        }
        if (entry.tuning) {
            root["tuning"] = nlohmann::json(*entry.tuning);
        }
    }
    return json_document(root);
}

}  // namespace opscope::profiler
