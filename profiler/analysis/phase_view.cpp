#include "profiler/analysis/phase_view.h"

#include <algorithm>

namespace opscope::profiler {

std::vector<OperatorRow> PhaseView::pooled() const {
    std::vector<OperatorRow> rows(groups.size());
    std::ranges::transform(groups, rows.begin(), &RowGroup::total);
    return rows;
}

std::vector<PhaseView> phase_views(const Comparison& comparison) {
    const std::vector<RowGroup> groups = break_down(comparison, Breakdown::Repeat);
    std::vector<PhaseView> views;
    for (const OperatorRow& phase : comparison.phases) {
        PhaseView view{phase.name, comparison};
        view.comparison.total = phase.change;
        view.comparison.baseline_ms = phase.baseline_ms;
        view.comparison.candidate_ms = phase.candidate_ms;
        double remainder_ms = phase.change_ms();
        for (const RowGroup& group : groups) {
            if (comparison.rows[group.rows.front()].phase == phase.name) {
                std::string& name = view.groups.emplace_back(group).total.name;
                name.erase(0, name.starts_with(phase.name + "/") ? phase.name.size() + 1 : 0);
                remainder_ms -= group.total.change_ms();
            }
        }
        if (comparison.remainder_ms) {
            view.comparison.remainder_ms = remainder_ms;
        }
        if (!view.groups.empty()) {
            views.push_back(std::move(view));
        }
    }
    return views;
}

}  // namespace opscope::profiler
