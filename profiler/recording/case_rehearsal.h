// Everything that a case's builds do before its first trial.
#pragma once

#include <deque>

#include "profiler/recording/case_builds.h"
#include "profiler/recording/rehearsal.h"

namespace opscope::profiler {

class CaseRehearsal {
public:
    using OnStage = std::function<void(const std::string&)>;

    /// Runs each build that has not failed, to learn its operators and what a trial costs.
    CaseRehearsal(CaseBuilds& builds, OnStage on_stage);

    /// One for each build.
    [[nodiscard]] std::vector<BuildCosts> costs() const;

    /// Sets each build against each other, and ends their instances.
    void compare_results();
    void score_labels();
    /// Gives the builds their roofline's ceilings. No instance may be alive.
    void add_ceilings();
    [[nodiscard]] std::vector<std::string> warnings() const;

private:
    void for_each(const std::function<void(BuildRunner&, Rehearsal&)>& work);

    CaseBuilds* builds_;
    OnStage on_stage_;
    Rehearsal::SourceNodes nodes_;
    std::deque<Rehearsal> rehearsals_;
    std::vector<std::string> scoring_warnings_;
    double starting_seconds_ = 0;  ///< of the processes, unless they are parents
};

}  // namespace opscope::profiler
