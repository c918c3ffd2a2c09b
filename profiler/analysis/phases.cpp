#include "profiler/analysis/phases.h"

#include <algorithm>
#include <set>

#include "profiler/analysis/breakdown.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

// A generation's phases are timed in every run, profiled or not, and with or without operators.
void time_by_tokens(const Comparison& comparison, std::vector<OperatorRow>& phases) {
    const storage::Build& baseline = *comparison.baseline.build;
    const storage::Build* candidate = comparison.candidate.build;
    for (const auto& [phase, name] :
         {std::pair(kPrefillPhase, kFirstTokenFigure), {kDecodePhase, kPerTokenFigure}}) {
        const std::optional<double> ms = typical_figure_ms(baseline, name);
        if (!ms) {
            continue;
        }
        const auto known = std::ranges::find(phases, phase, &OperatorRow::phase);
        OperatorRow& row = known != phases.end()
                               ? *known
                               : phases.emplace_back(OperatorRow{.name = phase, .phase = phase});
        const int64_t tokens =
            row.phase == kDecodePhase ? summarize_generation(baseline).new_tokens - 1 : 1;
        row.baseline_ms = *ms * static_cast<double>(tokens);
        if (candidate != nullptr && candidate != &baseline) {
            row.change =
                figure_change(baseline, *candidate, name,
                              comparison.paired ? std::nullopt : std::optional(comparison.drift));
            row.candidate_ms = row.change.ratio
                                   ? std::optional(*row.baseline_ms * *row.change.ratio)
                                   : std::nullopt;
        }
    }
}

}  // namespace

std::vector<std::vector<int>> rows_by_phase(const Comparison& comparison) {
    std::vector<std::vector<int>> groups;
    for (const char* phase :
         {"forward", "loss", "backward", "update", kPrefillPhase, kDecodePhase}) {
        std::vector<int> rows;
        for (int position = 0; position < std::ssize(comparison.rows); ++position) {
            if (comparison.rows[position].phase == phase) {
                rows.push_back(position);
            }
        }
        if (!rows.empty()) {
            groups.push_back(std::move(rows));
        }
    }
    return groups;
}

std::vector<OperatorRow> phase_rows(const Comparison& comparison) {
    std::vector<OperatorRow> phases;
    for (const std::vector<int>& rows : rows_by_phase(comparison)) {
        const std::string& name = comparison.rows[rows.front()].phase;
        phases.push_back(merge_rows(comparison, rows, name));
        phases.back().phase = name;
    }
    time_by_tokens(comparison, phases);
    std::vector<OperatorRow*> all(phases.size());
    std::ranges::transform(phases, all.begin(), [](OperatorRow& row) { return &row; });
    // Tokens are timed as whole runs are, so no operator's smallest change applies to them.
    const Comparison as_runs{.tolerance = comparison.tolerance, .total = comparison.total};
    judge_rows(generates(*comparison.baseline.build) ? as_runs : comparison, all, kLevel);
    return phases;
}

std::vector<int> linked_rows(const Comparison& comparison, const OperatorRow& row) {
    const bool first = row.match.candidate.empty();
    const storage::Build& build = *(first ? comparison.baseline : comparison.candidate).build;
    const auto ids_of = [&](const OperatorRow& any) -> const std::vector<int>& {
        return first ? any.match.baseline : any.match.candidate;
    };
    const std::set<int> own(ids_of(row).begin(), ids_of(row).end());
    std::set<int> others;
    for (int id = 0; id < std::ssize(build.operators); ++id) {
        const storage::Operator& op = build.operators[id];
        if (own.contains(id)) {
            others.insert(op.forward);
        } else if (!op.conversion && own.contains(op.forward)) {
            others.insert(id);
        }
    }
    std::vector<int> linked;
    for (int position = 0; position < std::ssize(comparison.rows); ++position) {
        if (std::ranges::any_of(ids_of(comparison.rows[position]),
                                [&](int id) { return others.contains(id); })) {
            linked.push_back(position);
        }
    }
    return linked;
}

}  // namespace opscope::profiler
