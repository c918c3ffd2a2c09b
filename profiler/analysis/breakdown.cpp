#include "profiler/analysis/breakdown.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <map>
#include <numeric>

#include "profiler/analysis/modules.h"
#include "profiler/analysis/phases.h"
#include "profiler/analysis/repeats.h"

namespace opscope::profiler {
namespace {

// Three kinds of groups add their false alarms to those of the operators.
constexpr double kGroupLevel = 0.01;

void add_to(std::optional<double>& sum, std::optional<double> ms) {
    if (ms) {
        sum = sum.value_or(0) + *ms;
    }
}

// Adds each trial's figure, with a weight. Only the trials of both builds remain.
void add_weighted(std::vector<double>& trials, const TrialLogs& sample, double weight) {
    const std::vector<double>& logs = sample.logs;
    trials.resize(trials.empty() ? logs.size() : std::min(trials.size(), logs.size()));
    for (size_t i = 0; i < trials.size(); ++i) {
        trials[i] += weight * logs[i];
    }
}

TrialLogs around(double centre, std::vector<double> trials, const storage::Build& build) {
    const double sum = std::reduce(trials.begin(), trials.end());
    for (double& trial : trials) {
        trial += centre - sum / static_cast<double>(trials.size());
    }
    return {std::move(trials), design_of(build)};
}

// The delta method: in each trial, the rows deviate together, each by its share of the time. The
// ratio of summed times in a burst would be simpler, but one interrupted operator would spoil it,
// and it would then disagree with the sums that stand beside it.
Estimate estimate_of_sum(const Comparison& comparison, const std::vector<int>& rows,
                         double baseline_ms, double candidate_ms) {
    const storage::Build& old_build = *comparison.baseline.build;
    const storage::Build& new_build = *comparison.candidate.build;
    std::vector<double> before;
    std::vector<double> after;
    for (const int position : rows) {
        const OperatorRow& row = comparison.rows[position];
        const Measure of_old = operators_of(row.match.baseline);
        const Measure of_new = operators_of(row.match.candidate);
        const double old_share = row.baseline_ms.value_or(0) / baseline_ms;
        const double new_share = row.candidate_ms.value_or(0) / candidate_ms;
        if (comparison.paired && row.change.ratio) {
            add_weighted(after, trial_log_ratios(old_build, of_old, new_build, of_new), new_share);
            add_weighted(after, trial_logs(old_build, of_old), new_share - old_share);
        } else if (comparison.paired) {
            add_weighted(after, trial_logs(new_build, of_new), new_share);
            add_weighted(after, trial_logs(old_build, of_old), -old_share);
        } else {
            add_weighted(after, trial_logs(new_build, of_new), new_share);
            add_weighted(before, trial_logs(old_build, of_old), old_share);
        }
    }
    const TrialLogs change = around(std::log(candidate_ms / baseline_ms), after, new_build);
    return comparison.paired
               ? estimate_paired(change)
               : estimate_unpaired(around(0, before, old_build), change, comparison.drift);
}

void sort_groups(const Comparison& comparison, std::vector<RowGroup>& groups) {
    std::ranges::stable_sort(groups, std::greater{}, [&](const RowGroup& group) {
        return std::abs(contribution_ms(comparison, group.total));
    });
}

std::vector<RowGroup> leaves(const Comparison& comparison, const std::vector<int>& rows) {
    std::vector<RowGroup> groups;
    groups.reserve(rows.size());
    for (const int row : rows) {
        groups.push_back({comparison.rows[row], {row}});
    }
    return groups;
}

// `names` has one for each of the comparison's rows. A row whose name is empty stays on its own.
std::vector<RowGroup> by_name(const Comparison& comparison, const std::vector<int>& members,
                              const std::vector<std::string>& names) {
    std::map<std::string, std::vector<int>> namesakes;
    for (const int row : members) {
        namesakes[names[row]].push_back(row);
    }
    std::vector<RowGroup> groups = leaves(comparison, namesakes[""]);
    namesakes.erase("");
    groups.reserve(groups.size() + namesakes.size());
    std::vector<OperatorRow*> all;
    for (const auto& [name, rows] : namesakes) {
        groups.push_back({merge_rows(comparison, rows, name), rows, leaves(comparison, rows)});
        if (rows.size() > 1) {
            all.push_back(&groups.back().total);
        }
    }
    judge_rows(comparison, all, kGroupLevel);
    return groups;
}

std::vector<RowGroup> by_type(const Comparison& comparison, const std::vector<int>& members) {
    std::vector<std::string> types(comparison.rows.size());
    std::ranges::transform(comparison.rows, types.begin(), &OperatorRow::type);
    return by_name(comparison, members, types);
}

std::vector<RowGroup> by_phase(const Comparison& comparison) {
    std::vector<RowGroup> groups;
    for (const std::vector<int>& rows : rows_by_phase(comparison)) {
        groups.push_back({comparison.phases[groups.size()], rows, by_type(comparison, rows)});
        sort_groups(comparison, groups.back().children);
    }
    return groups;
}

std::vector<ModulePath> paths_of_rows(const Comparison& comparison) {
    const std::vector<ModulePath> before = module_paths(*comparison.baseline.build);
    const std::vector<ModulePath> after = is_alone(comparison)
                                              ? std::vector<ModulePath>{}
                                              : module_paths(*comparison.candidate.build);
    std::vector<ModulePath> paths;
    paths.reserve(comparison.rows.size());
    for (const OperatorRow& row : comparison.rows) {
        paths.push_back(row.match.candidate.empty() ? before[row.match.baseline.back()]
                                                    : after[row.match.candidate.back()]);
    }
    return paths;
}

std::vector<RowGroup> by_repeat(const Comparison& comparison, const std::vector<int>& all) {
    std::vector<std::string> types(all.size());
    std::ranges::transform(comparison.rows, types.begin(), &OperatorRow::type);
    return by_name(comparison, all, repeat_names(paths_of_rows(comparison), types));
}

std::vector<RowGroup> by_module(const Comparison& comparison) {
    const std::vector<Module> tree =
        module_tree(paths_of_rows(comparison), std::numeric_limits<size_t>::max());
    std::vector<RowGroup> groups(tree.size());
    std::vector<OperatorRow*> all;
    for (size_t id = 1; id < tree.size(); ++id) {
        groups[id] = {merge_rows(comparison, tree[id].items, tree[id].name), tree[id].items};
        const std::string& outer = groups[tree[id].parent].path;
        groups[id].path = (outer.empty() ? "" : outer + "/") + tree[id].name;
        if (tree[id].items.size() > 1) {
            all.push_back(&groups[id].total);
        }
    }
    judge_rows(comparison, all, kGroupLevel);
    for (size_t id = tree.size(); id-- > 0;) {
        groups[id].children = leaves(comparison, tree[id].own);
        for (const int child : tree[id].children) {
            groups[id].children.push_back(std::move(groups[child]));
        }
        sort_groups(comparison, groups[id].children);
    }
    return std::move(groups[0].children);
}

// A module that holds nearly everything explains nothing, so its parts stand for it.
std::vector<const RowGroup*> telling_groups(const Comparison& comparison,
                                            const std::vector<RowGroup>& groups) {
    std::vector<const RowGroup*> chosen;
    chosen.reserve(groups.size());
    for (const RowGroup& group : groups) {
        chosen.push_back(&group);
    }
    const auto is_module = [](const RowGroup& group) { return !group.children.empty(); };
    while (!chosen.empty() && chosen[0]->rows.size() * 4 > comparison.rows.size() * 3 &&
           std::ranges::any_of(chosen[0]->children, is_module)) {
        const RowGroup* largest = chosen[0];
        chosen.erase(chosen.begin());
        for (const RowGroup& child : largest->children) {
            chosen.push_back(&child);
        }
        std::ranges::stable_sort(chosen, std::greater{}, [&](const RowGroup* group) {
            return std::abs(contribution_ms(comparison, group->total));
        });
    }
    return chosen;
}

OperatorRow under_its_path(const RowGroup& group) {
    OperatorRow row = group.total;
    row.name = group.path.empty() ? row.name : group.path;
    return row;
}

}  // namespace

Comparison alone(const Side& side, double tolerance) {
    Comparison result{.baseline = side,
                      .tolerance = tolerance,
                      .baseline_ms = summarize(*side.model_case, *side.build).typical_ms,
                      .rows = operator_rows(*side.build)};
    result.phases = phase_rows(result);
    return result;
}

double contribution_ms(const Comparison& comparison, const OperatorRow& row) {
    return is_alone(comparison) ? row.baseline_ms.value_or(0) : row.change_ms();
}

OperatorRow merge_rows(const Comparison& comparison, const std::vector<int>& rows,
                       const std::string& name) {
    if (rows.size() == 1) {
        OperatorRow only = comparison.rows[rows[0]];
        only.name = name;
        return only;
    }
    OperatorRow sum{.name = name, .type = fmt::format("{} operators", rows.size())};
    Match& match = sum.match;
    for (const int position : rows) {
        const OperatorRow& row = comparison.rows[position];
        std::ranges::copy(row.match.baseline, std::back_inserter(match.baseline));
        std::ranges::copy(row.match.candidate, std::back_inserter(match.candidate));
        sum.nodes.insert(sum.nodes.end(), row.nodes.begin(), row.nodes.end());
        match.rule = std::max(match.rule, row.match.rule);
        add_to(sum.baseline_ms, row.baseline_ms);
        add_to(sum.candidate_ms, row.candidate_ms);
    }
    std::ranges::sort(match.baseline);
    std::ranges::sort(match.candidate);
    if (is_alone(comparison)) {
        return sum;
    }
    if (match.baseline.empty() || match.candidate.empty()) {
        sum.change.verdict = match.baseline.empty() ? Verdict::Added : Verdict::Removed;
        return sum;
    }
    if (sum.baseline_ms > 0.0 && sum.candidate_ms > 0.0) {
        sum.change = estimate_of_sum(comparison, rows, *sum.baseline_ms, *sum.candidate_ms);
    }
    sum.change.verdict = judge(sum.change, comparison.tolerance, true);
    return sum;
}

std::string_view name_of(Breakdown by) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"node", "type", "module", "repeat", "phase"});
    return kNames[static_cast<size_t>(by)];
}

std::vector<RowGroup> break_down(const Comparison& comparison, Breakdown by) {
    if (by == Breakdown::Phase) {
        return by_phase(comparison);
    }
    std::vector<int> all(comparison.rows.size());
    std::iota(all.begin(), all.end(), 0);
    std::vector<RowGroup> groups;
    if (by == Breakdown::Node) {
        groups = leaves(comparison, all);
    } else if (by == Breakdown::Repeat) {
        groups = by_repeat(comparison, all);
    } else {
        groups = by == Breakdown::Type ? by_type(comparison, all) : by_module(comparison);
    }
    sort_groups(comparison, groups);
    return groups;
}

std::vector<OperatorRow> pooled_rows(const Comparison& comparison, Breakdown by) {
    if (by == Breakdown::Node) {
        return comparison.rows;
    }
    const std::vector<RowGroup> groups = break_down(comparison, by);
    std::vector<OperatorRow> rows;
    for (const RowGroup* group : telling_groups(comparison, groups)) {
        rows.push_back(under_its_path(*group));
    }
    return rows;
}

std::vector<OperatorRow> every_group(const Comparison& comparison, Breakdown by) {
    std::vector<RowGroup> waiting = break_down(comparison, by);
    std::vector<OperatorRow> rows;
    while (!waiting.empty()) {
        RowGroup group = std::move(waiting.back());
        waiting.pop_back();
        if (!group.children.empty()) {
            rows.push_back(under_its_path(group));
            std::ranges::move(group.children, std::back_inserter(waiting));
        }
    }
    std::ranges::stable_sort(rows, std::greater{}, [&](const OperatorRow& row) {
        return std::abs(contribution_ms(comparison, row));
    });
    return rows;
}

std::vector<WaterfallStep> waterfall(const Comparison& comparison,
                                     const std::vector<RowGroup>& groups, size_t most) {
    using Kind = WaterfallStep::Kind;
    const Side& baseline = comparison.baseline;
    const std::optional<double> start_ms = comparison.baseline_ms;
    if (!start_ms || (!is_alone(comparison) && !comparison.total.ratio)) {
        return {};
    }
    std::vector<WaterfallStep> steps;
    double level = 0;
    const auto add = [&](Kind kind, std::string name, double ms, const RowGroup* group = nullptr) {
        steps.push_back({kind, std::move(name), level, level + ms, group});
        level += ms;
    };
    if (!is_alone(comparison)) {
        add(Kind::Total, baseline.label, *start_ms);
    }
    const std::vector<const RowGroup*> chosen = telling_groups(comparison, groups);
    double others_ms = 0;
    size_t others = 0;
    for (size_t i = 0; i < chosen.size(); ++i) {
        const double ms = contribution_ms(comparison, chosen[i]->total);
        if (i < most || chosen.size() == most + 1) {
            add(Kind::Group, chosen[i]->total.name, ms, chosen[i]);
        } else {
            others_ms += ms;
            others += chosen[i]->rows.size();
        }
    }
    if (others > 0) {
        add(Kind::Others, fmt::format("{} other operators", others), others_ms);
    }
    const double end_ms = comparison.candidate_ms.value_or(*start_ms);
    add(Kind::Remainder, "remainder", end_ms - level);
    steps.push_back({Kind::Total,
                     is_alone(comparison) ? baseline.label : comparison.candidate.label, 0,
                     end_ms});
    return steps;
}

}  // namespace opscope::profiler
