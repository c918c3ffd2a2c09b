#include "profiler/analysis/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "common/text.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/modules.h"
#include "profiler/analysis/phases.h"
#include "profiler/statistics/interference.h"
#include "profiler/statistics/rare_costs.h"
#include "profiler/statistics/stopping.h"
#include "profiler/statistics/text_scores.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

// A change below the cost of reading the clock may be the clock's rounding, however steady it is.
constexpr double kSmallestChangeMs = 100e-6;
// What other runtimes' workers declare as `resolution_ns`, for the profiles that lack that figure.
constexpr double kSmallestChangeInOtherRuntimeMs = 3e-3;

Estimate estimate(const Comparison& sides, const Measure& of_baseline,
                  const Measure& of_candidate) {
    const storage::Build& baseline = *sides.baseline.build;
    const storage::Build& candidate = *sides.candidate.build;
    if (sides.paired) {
        return estimate_paired(trial_log_ratios(baseline, of_baseline, candidate, of_candidate));
    }
    return estimate_unpaired(trial_logs(baseline, of_baseline), trial_logs(candidate, of_candidate),
                             sides.drift);
}

// Several files a side show their own drift.
double usual_drift(const storage::Build& baseline, const storage::Build& candidate) {
    if (is_pooled(baseline) && is_pooled(candidate)) {
        return 0;
    }
    return is_imported(baseline) || is_imported(candidate) ? kTraceDrift : kRecordingDrift;
}

void add_unique(std::vector<std::string>& list, const std::string& item) {
    if (std::ranges::find(list, item) == list.end()) {
        list.push_back(item);
    }
}

// A row is named after the candidate's operators, unless only the baseline has any.
OperatorRow named_row(Match match, const storage::Build& baseline,
                      const storage::Build& candidate) {
    OperatorRow row;
    const bool removed = match.candidate.empty();
    const storage::Build& build = removed ? baseline : candidate;
    std::vector<std::string> types;
    std::set<int> nodes;
    for (const int id : removed ? match.baseline : match.candidate) {
        const storage::Operator& op = build.operators[id];
        add_unique(types, op.type);
        nodes.insert(op.nodes.begin(), op.nodes.end());
        if (row.name.empty()) {
            row.name = op.name;
        }
        row.phase = op.phase;
        row.forward = op.forward < 0 ? "" : build.operators[op.forward].name;
    }
    for (const int node : nodes) {
        row.nodes.push_back(node_name(build, node));
    }
    if (match.rule == MatchRule::Type) {
        row.name = joined_name(candidate, match.candidate);
    }
    if (const std::string module = module_of(candidate, match.candidate);
        match.rule == MatchRule::Module && !module.empty()) {
        row.name = module;
    }
    row.type = join(types, " + ");
    row.match = std::move(match);
    return row;
}

void time_row(OperatorRow& row, const Comparison& sides) {
    const Measure before = operators_of(row.match.baseline);
    const Measure after = operators_of(row.match.candidate);
    if (row.match.baseline.empty()) {
        row.candidate_ms = typical_ms(*sides.candidate.build, after);
        row.change.verdict = Verdict::Added;
        return;
    }
    row.baseline_ms = typical_ms(*sides.baseline.build, before);
    if (row.match.candidate.empty()) {
        row.change.verdict = Verdict::Removed;
        return;
    }
    // An operator of a trace may run outside its iterations alone, and no time has no ratio.
    if (const auto ms = typical_ms(*sides.candidate.build, after);
        row.baseline_ms == 0.0 || ms == 0.0) {
        row.candidate_ms = ms;
        return;
    }
    row.change = estimate(sides, before, after);
    if (row.baseline_ms && row.change.ratio) {
        row.candidate_ms = *row.baseline_ms * *row.change.ratio;
    }
}

using ErrorsByOperator = std::map<int, std::vector<const storage::TensorError*>>;

// Of an operator's outputs the first stands for all. A turn of a loop has "@" and its number.
bool is_further_output(const storage::Operator& op, const std::string& name) {
    return std::ranges::any_of(
        op.outputs | std::views::drop(1), [&](const storage::TensorInfo& output) {
            return name == output.name || name.starts_with(output.name + "@");
        });
}

ErrorsByOperator errors_against(const storage::Build& build, const std::string& reference) {
    ErrorsByOperator errors;
    if (const auto found = build.tensor_errors.find(reference);
        found != build.tensor_errors.end()) {
        for (const storage::TensorError& error : found->second) {
            if (!errors.contains(error.op) ||
                !is_further_output(build.operators[error.op], error.total.name)) {
                errors[error.op].push_back(&error);  // of each layer, where it joins several
            }
        }
    }
    return errors;
}

// The row's error is that of its last result. What it adds is the most that any of its parts
// adds, and what it inherits is what its first part does.
void add_accuracy(OperatorRow& row, const storage::Build& build, const std::vector<int>& ids,
                  const ErrorsByOperator& errors) {
    for (const int id : ids) {
        row.clipped = std::max(row.clipped, figure(build.operators[id].figures, "clipped"));
        row.saturated = std::max(row.saturated, figure(build.operators[id].figures, "saturated"));
        if (!errors.contains(id)) {
            continue;
        }
        for (const storage::TensorError* own : errors.at(id)) {
            const storage::TensorError before = row.error.value_or(*own);
            row.error = {id, own->total, own->added_db, before.inherited_db};
            if (before.added_db.value_or(INFINITY) < own->added_db.value_or(INFINITY)) {
                row.error->added_db = before.added_db;
            }
        }
    }
}

void add_counters(OperatorRow& row, const Comparison& sides) {
    for (const char* name : {"cycles", "instructions", "cache_misses"}) {
        const auto total = [&](const Side& side, const std::vector<int>& ids) {
            double sum = 0;
            for (const int id : ids) {
                sum += figure(side.build->operators[id].figures, name).value_or(NAN);
            }
            return sum;
        };
        const double ratio =
            total(sides.candidate, row.match.candidate) / total(sides.baseline, row.match.baseline);
        if (std::isfinite(ratio) && !row.match.candidate.empty()) {
            row.counter_ratios[name] = ratio;
        }
    }
}

double smallest_change_ms(const Comparison& sides) {
    double smallest = kSmallestChangeMs;
    for (const storage::Build* build : {sides.baseline.build, sides.candidate.build}) {
        if (const auto declared = figure(build->figures, "resolution_ns")) {
            smallest = std::max(smallest, *declared / 1e6);
        } else if (build->options.contains("runtime") &&
                   build->options.at("runtime") != "opscope") {
            smallest = std::max(smallest, kSmallestChangeInOtherRuntimeMs);
        }
    }
    return smallest;
}

void add_rare_costs(Comparison& sides) {
    const BuildPair pair{sides.baseline.build, sides.candidate.build, sides.paired, sides.drift};
    sides.mean =
        is_averaged(*pair.baseline) && is_averaged(*pair.candidate) ? sides.total : pair.mean();
    sides.p99 = pair.p99();
    sides.cold_start = pair.cold_start();
    for (Estimate* change : {&sides.mean, &sides.p99, &sides.cold_start}) {
        change->verdict = judge(*change, sides.tolerance, true);
    }
}

void add_totals(Comparison& sides) {
    sides.baseline_ms = summarize(*sides.baseline.model_case, *sides.baseline.build).typical_ms;
    if (!sides.total.ratio || !sides.baseline_ms) {
        sides.candidate_ms =
            summarize(*sides.candidate.model_case, *sides.candidate.build).typical_ms;
        return;
    }
    const double ms = *sides.baseline_ms;
    sides.candidate_ms = ms * *sides.total.ratio;
    double remainder = (*sides.total.ratio - 1) * ms;
    for (const OperatorRow& row : sides.rows) {
        remainder -= row.change_ms();
    }
    sides.remainder_ms = remainder;
    // A microsecond, or a tenth of the mean row. What would move the whole always matters.
    const double tenth_of_row = ms / 10 / static_cast<double>(sides.rows.size() + 1);
    sides.notable_ms = std::min(sides.tolerance * ms, std::max(1e-3, tenth_of_row));
}

bool is_affected(const storage::Build& build, const std::vector<int>& ids, const std::string& key) {
    return std::ranges::any_of(
        ids, [&](int id) { return std::ranges::count(build.operators[id].keys, key) > 0; });
}

// Other keys, such as the thread count, can affect everything.
std::vector<KeyReach> key_reach(const Comparison& comparison) {
    const storage::Build& baseline = *comparison.baseline.build;
    const storage::Build& candidate = *comparison.candidate.build;
    std::vector<KeyReach> reach;
    for (const std::string key : {"index", "backend", "kernels", "precision", "quant",
                                  "weight-bits", "broadcast", "batchnorm", "reshape"}) {
        if (!baseline.options.contains(key) || !candidate.options.contains(key) ||
            baseline.options.at(key) == candidate.options.at(key)) {
            continue;
        }
        double affected = 0;
        double all = 0;
        for (const OperatorRow& row : comparison.rows) {
            all += row.baseline_ms.value_or(0);
            if (is_affected(baseline, row.match.baseline, key) ||
                is_affected(candidate, row.match.candidate, key)) {
                affected += row.baseline_ms.value_or(0);
            }
        }
        if (all > 0) {
            reach.push_back({key, affected / all});
        }
    }
    return reach;
}

}  // namespace

// Another runtime is profiled in only some of the trials, which the interval allows for.
void judge_rows(const Comparison& comparison, std::vector<OperatorRow*> rows, double level) {
    std::erase_if(rows, [](const OperatorRow* row) { return !row->change.interval; });
    std::vector<double> p_values(rows.size());
    std::ranges::transform(rows, p_values.begin(),
                           [](const OperatorRow* row) { return row->change.p_value; });
    const std::vector<bool> rejected = holm_rejections(p_values, level);
    for (size_t i = 0; i < rows.size(); ++i) {
        Estimate& change = rows[i]->change;
        change.enough_trials |= comparison.total.enough_trials && change.trials >= kLeastTrials / 2;
        const bool measurable = std::abs(rows[i]->change_ms()) >= comparison.smallest_ms;
        change.verdict = judge(change, comparison.tolerance, rejected[i] && measurable);
    }
}

Comparison compare(const Side& baseline, const Side& candidate, double tolerance,
                   std::optional<double> drift) {
    Comparison result{
        .baseline = baseline,
        .candidate = candidate,
        .paired = baseline.model_case == candidate.model_case && !is_imported(*baseline.build),
        .tolerance = tolerance,
        .different_work = divergences(*baseline.build, *candidate.build)};
    if (!result.paired) {
        result.drift = drift.value_or(usual_drift(*baseline.build, *candidate.build));
    }
    result.total =
        estimate(result, latency_measure(*baseline.build), latency_measure(*candidate.build));
    result.total.verdict = judge(result.total, tolerance, true);
    add_rare_costs(result);
    result.smallest_ms = std::max({smallest_change_ms(result), usual_wait_ms(*baseline.build),
                                   usual_wait_ms(*candidate.build)});

    // A runtime that reports no operators has not removed them.
    if (!baseline.build->operators.empty() && !candidate.build->operators.empty()) {
        const ErrorsByOperator errors = result.paired
                                            ? errors_against(*candidate.build, baseline.build->name)
                                            : ErrorsByOperator{};
        for (Match& match : match_operators(*baseline.build, *candidate.build)) {
            result.rows.push_back(named_row(std::move(match), *baseline.build, *candidate.build));
            OperatorRow& row = result.rows.back();
            time_row(row, result);
            add_accuracy(row, *candidate.build, row.match.candidate, errors);
            add_counters(row, result);
        }
    }
    std::vector<OperatorRow*> all(result.rows.size());
    std::ranges::transform(result.rows, all.begin(), [](OperatorRow& row) { return &row; });
    judge_rows(result, all, kLevel);
    std::ranges::stable_sort(result.rows, std::greater{},
                             [](const OperatorRow& row) { return std::abs(row.change_ms()); });

    add_totals(result);
    if (result.paired && candidate.build->errors.contains(baseline.build->name)) {
        result.outputs = candidate.build->errors.at(baseline.build->name);
    }
    if (result.paired) {
        result.scores =
            generates(*baseline.build)
                ? compare_text_scores(*baseline.model_case, *baseline.build, *candidate.build)
                : compare_scores(*baseline.build, *candidate.build);
    }
    result.reach = key_reach(result);
    result.phases = phase_rows(result);
    return result;
}

bool mean_disagrees(const Comparison& comparison) {
    const std::optional<Interval>& median = comparison.total.interval;
    const std::optional<Interval>& mean = comparison.mean.interval;
    const double gap = 1 + comparison.tolerance;
    return median && mean && comparison.mean.enough_trials &&
           (mean->low > median->high * gap || mean->high * gap < median->low);
}

std::optional<double> seconds_to_decide(const Comparison& comparison) {
    const auto spent = figure(comparison.baseline.model_case->figures, kWallFigure);
    const auto effort = effort_to_decide(comparison.total, comparison.tolerance);
    if (!comparison.paired || !spent || !effort) {
        return std::nullopt;
    }
    const double seconds = std::max(*spent * *effort, 1.0);
    const double unit = std::pow(10, std::floor(std::log10(seconds)));
    return std::ceil(seconds / unit) * unit;
}

std::optional<storage::TensorError> first_divergence(const Comparison& comparison) {
    const auto& errors = comparison.candidate.build->tensor_errors;
    const auto found = errors.find(comparison.baseline.build->name);
    if (!comparison.paired || found == errors.end()) {
        return std::nullopt;
    }
    const auto first = std::ranges::find_if(found->second, [](const storage::TensorError& error) {
        // Without any figure, the two are not finite in the same places.
        const bool is_lost = !error.total.max_abs && !error.total.cosine;
        return is_lost || error.added_db.value_or(INFINITY) <= kRoundingDb;
    });
    return first == found->second.end() ? std::nullopt : std::optional(*first);
}

std::optional<double> figure(const storage::Figures& figures, const std::string& name) {
    const auto found = figures.find(name);
    return found == figures.end() ? std::nullopt : std::optional(found->second);
}

std::optional<LargestTensor> largest_tensor(const storage::Build& build) {
    std::optional<LargestTensor> largest;
    for (const storage::Operator& op : build.operators) {
        for (const auto* tensors : {&op.inputs, &op.outputs}) {
            for (const storage::TensorInfo& tensor : *tensors) {
                const double elements = std::accumulate(tensor.shape.begin(), tensor.shape.end(),
                                                        1.0, std::multiplies{});
                if (!largest || elements > largest->elements) {
                    largest = {tensor, elements, elements / INT32_MAX};
                }
            }
        }
    }
    return largest;
}

std::vector<OperatorRow> operator_rows(const storage::Build& build) {
    const ErrorsByOperator errors = errors_against(build, storage::kFloatReference);
    std::vector<OperatorRow> rows;
    for (int id = 0; id < std::ssize(build.operators); ++id) {
        rows.push_back(named_row({.baseline = {id}}, build, build));
        rows.back().baseline_ms = typical_ms(build, operators_of({id}));
        add_accuracy(rows.back(), build, {id}, errors);
    }
    std::ranges::stable_sort(rows, std::greater{}, &OperatorRow::baseline_ms);
    return rows;
}

std::string node_name(const storage::Build& build, int node) {
    const bool is_named = node < std::ssize(build.nodes) && !build.nodes[node].name.empty();
    return is_named ? build.nodes[node].name : fmt::format("#{}", node);
}

}  // namespace opscope::profiler
