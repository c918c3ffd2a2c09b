// Records one case within its time: rehearses, runs trials until decided, and writes each as it
// ends.
#pragma once

#include <random>

#include "profiler/recording/case_builds.h"
#include "profiler/recording/recorder.h"
#include "profiler/recording/schedule.h"

namespace opscope::profiler {

class CaseRecorder {
public:
    /// `on_progress` gets the seconds left of this case. Reading its model has already
    /// taken `seconds_spent`.
    CaseRecorder(RecordingState& state, const Workload& workload, double seconds_spent,
                 std::function<void(Progress)> on_progress);

    /// Begins the case, or takes it up where it was cut short. A build that fails is noted, and the
    /// others go on.
    void record();

    /// Whether it ended for lack of time.
    [[nodiscard]] bool is_open() { return !going_on().empty(); }
    [[nodiscard]] double seconds_left() const;
    /// Goes on for this long at most.
    void extend(double seconds);

private:
    void rehearse();
    void rehearse_again(const storage::Case& earlier);
    void warn_if_too_short();
    void run_trials();
    void shuffle(std::vector<size_t>& order);
    void add_trial(const TrialShape& shape);
    void retire_decided();

    /// The positions of the builds that have neither failed nor been decided.
    [[nodiscard]] std::vector<size_t> going_on();
    [[nodiscard]] std::vector<BuildCosts> present_costs();
    [[nodiscard]] Outlook outlook();
    [[nodiscard]] double seconds_spent() const;
    void report(const std::string& stage);

    int64_t resumed_ns_;
    double spent_before_;     ///< up to `resumed_ns_`
    double excused_seconds_;  ///< of those spent, on what --seconds does not cover
    double budget_seconds_;
    CaseBuilds builds_;
    std::function<void(Progress)> on_progress_;
    std::vector<BuildCosts> costs_;
    std::vector<bool> decided_;
    std::vector<std::pair<std::string, Estimate>> estimates_;
    int trials_ = 0;
    /// Not seeded by the request: repeated recordings must not repeat an unlucky order.
    std::mt19937 random_{std::random_device{}()};
};

/// Marks every build of the case as failed, whether or not it had been begun.
void abandon_case(RecordingState& state, const Workload& workload, const std::string& cause);

}  // namespace opscope::profiler
