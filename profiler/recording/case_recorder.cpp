#include "profiler/recording/case_recorder.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "common/clock.h"
#include "profiler/analysis/comparison.h"
#include "profiler/recording/case_rehearsal.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/trial.h"
#include "profiler/request/runtimes.h"
#include "profiler/statistics/stopping.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {

CaseRecorder::CaseRecorder(RecordingState& state, const Workload& workload, double seconds_spent,
                           std::function<void(Progress)> on_progress)
    : resumed_ns_(now_ns()),
      spent_before_(seconds_spent),
      excused_seconds_(is_program(workload.model) ? seconds_spent : 0),
      budget_seconds_(workload.experiment->seconds),
      builds_(state, workload),
      on_progress_(std::move(on_progress)),
      decided_(builds_.runners().size()) {}

double CaseRecorder::seconds_spent() const {
    return spent_before_ + (resumed_ns_ == 0 ? 0 : seconds_since(resumed_ns_));
}

double CaseRecorder::seconds_left() const {
    return budget_seconds_ + excused_seconds_ - seconds_spent();
}

std::vector<size_t> CaseRecorder::going_on() {
    std::vector<size_t> positions;
    for (size_t i = 0; i < decided_.size(); ++i) {
        if (!decided_[i] && !builds_.runners()[i].has_failed()) {
            positions.push_back(i);
        }
    }
    return positions;
}

std::vector<BuildCosts> CaseRecorder::present_costs() {
    std::vector<BuildCosts> costs;
    for (const size_t i : going_on()) {
        costs.push_back(costs_[i]);
    }
    return costs;
}

// Only the built-in engine is known to do nothing new in its second run, or after a pause.
Outlook CaseRecorder::outlook() {
    const auto counts_first = [&](size_t i) {
        BuildRunner& runner = builds_.runners()[i];
        // All the steps of a long generation but its first follow one like them.
        constexpr double kWarmsItself = 0.1;
        return (runner.build().figures.contains(kCountedFigure) ||
                (generates(runner.build()) && costs_[i].run_seconds > kWarmsItself)) &&
               !runner.needs_warming_up();
    };
    return {trials_, seconds_left(), std::ranges::all_of(going_on(), counts_first),
            builds_.shared().request->stops_early};
}

void CaseRecorder::record() {
    ProfileFile& file = builds_.shared().file;
    file.require_same_programs();
    const storage::Case* earlier = file.earlier(builds_.workload().header.id);
    earlier == nullptr ? rehearse() : rehearse_again(*earlier);
    run_trials();
}

void CaseRecorder::extend(double seconds) {
    resumed_ns_ = now_ns();
    budget_seconds_ += seconds - seconds_left();
    run_trials();
}

void CaseRecorder::rehearse() {
    RecordingState& shared = builds_.shared();
    CaseRehearsal rehearsal(builds_, [&](const std::string& stage) { report(stage); });
    costs_ = rehearsal.costs();
    // Importing a framework takes a moment. Building or compiling a model in it can take minutes.
    double parent_seconds = 0;
    for (BuildRunner& runner : builds_.runners()) {
        parent_seconds = std::max(parent_seconds, runner.instances().parent_seconds());
    }
    excused_seconds_ += std::max(parent_seconds - 1, 0.0);
    warn_if_too_short();
    rehearsal.compare_results();
    const double before_scoring = seconds_spent();
    rehearsal.score_labels();
    excused_seconds_ += seconds_spent() - before_scoring;
    rehearsal.add_ceilings();

    const storage::Case& header = builds_.workload().header;
    shared.file.begin_case(builds_.present_case(),
                           {header.id, 0, builds_.kernel_choices().chosen()});
    for (const std::string& warning : rehearsal.warnings()) {
        shared.file.writer().add_warning((shared.has_many_models() ? header.model + ": " : "") +
                                         warning);
    }
}

// A build that fails now stops the command, since its earlier trials showed that it can run.
void CaseRecorder::rehearse_again(const storage::Case& earlier) {
    RecordingState& shared = builds_.shared();
    std::vector<BuildRunner>& runners = builds_.runners();
    for (size_t i = 0; i < runners.size(); ++i) {
        runners[i].build().failure = earlier.builds[i].failure;
    }
    builds_.kernel_choices().resume(shared.file.interrupted()->kernels);
    const size_t known = shared.failures.size();
    costs_ = CaseRehearsal(builds_, [&](const std::string& stage) { report(stage); }).costs();
    if (shared.failures.size() > known) {
        throw std::runtime_error(fmt::format("{}; {} is as it was", shared.failures.back(),
                                             shared.file.path().string()));
    }
    require_same_case(shared.file.path(), earlier, builds_.present_case());
    trials_ = static_cast<int>(earlier.conditions.size());
    for (size_t i = 0; i < runners.size(); ++i) {
        runners[i].build() = earlier.builds[i];
        decided_[i] = std::ssize(earlier.builds[i].trials) < trials_;
    }
    excused_seconds_ = seconds_spent();
    spent_before_ += shared.file.interrupted()->seconds;
    retire_decided();
}

void CaseRecorder::warn_if_too_short() {
    if (going_on().empty()) {
        return;
    }
    constexpr double kHardlyLonger = 3;
    if (const double lacking = least_seconds(present_costs(), outlook()) - seconds_left();
        lacking > kHardlyLonger) {
        on_progress_(
            {.warning = fmt::format(
                 "{}: the eight trials that a verdict takes need about {:.0f} s in all, "
                 "which is over the {:.3g} s that it was given",
                 builds_.workload().header.model, budget_seconds_ + lacking, budget_seconds_)});
    }
}

void CaseRecorder::run_trials() {
    double longest_answer = 0;
    for (const size_t i : going_on()) {
        longest_answer += costs_[i].startup_seconds + costs_[i].profiling_seconds +
                          8 * costs_[i].run_seconds +
                          builds_.runners()[i].instances().parent_seconds();
    }
    for (BuildRunner& runner : builds_.runners()) {
        runner.set_patience(std::ceil(60 + 50 * longest_answer));
    }
    while (is_open()) {
        const std::optional<TrialShape> shape = shape_trial(present_costs(), outlook());
        if (!shape) {
            break;
        }
        report(trials_ < kLeastTrials
                   ? fmt::format("trial {} of at least {}", trials_ + 1, kLeastTrials)
                   : fmt::format("trial {}", trials_ + 1));
        add_trial(*shape);
        retire_decided();
    }
    for (BuildRunner& runner : builds_.runners()) {
        runner.instances().close();
    }
    spent_before_ = seconds_spent();
    resumed_ns_ = 0;
    builds_.shared().file.writer().set_figures(builds_.workload().header.id,
                                               {{kWallFigure, spent_before_}});
}

// Builds of like speed are the hardest to tell apart, so they run next to each other.
void CaseRecorder::shuffle(std::vector<size_t>& order) {
    std::normal_distribution<double> blur(0, 0.2);
    const double direction = std::bernoulli_distribution()(random_) ? 1 : -1;
    std::vector<double> places;
    places.reserve(costs_.size());
    for (const BuildCosts& costs : costs_) {
        places.push_back(direction * std::log(costs.run_seconds + 1e-9) + blur(random_));
    }
    std::ranges::sort(order, {}, [&](size_t i) { return places[i]; });
}

void CaseRecorder::add_trial(const TrialShape& shape) {
    ProfileFile& file = builds_.shared().file;
    const int id = builds_.workload().header.id;
    const ConditionsMeter meter;
    const double start = seconds_spent();
    std::vector<size_t> order = going_on();
    const TrialResult result = run_trial(trials_, shape, [&](const auto& work) {
        shuffle(order);
        for (const size_t i : order) {
            builds_.attempt(builds_.runners()[i], work);
        }
    });
    builds_.require_same_files();
    // Failures come first, so that no build that seems sound lacks a trial.
    for (BuildRunner& runner : builds_.runners()) {
        if (const storage::Build& build = runner.build(); runner.has_failed()) {
            file.writer().set_failure(id, build.name, build.failure);
        }
    }
    if (!result.records.empty()) {
        file.add_trial(trials_++, meter.read(), result.records,
                       {id, seconds_spent() - excused_seconds_, builds_.kernel_choices().chosen()});
    }

    // What the next trial will cost is half this one's, and half what was thought before.
    const double outside = seconds_spent() - start - result.seconds_in_rounds;
    double expected = 1e-9;
    for (const size_t i : order) {
        expected += costs_[i].startup_seconds;
    }
    for (const size_t i : going_on()) {
        const storage::Build& build = builds_.runners()[i].build();
        costs_[i].startup_seconds *= (1 + outside / expected) / 2;
        costs_[i].run_seconds = typical_ms(build, latency_measure(build)).value_or(0) / 1e3;
    }
}

void CaseRecorder::retire_decided() {
    if (trials_ > kLeastTrials && !is_look(trials_)) {
        return;
    }
    std::vector<size_t> positions;
    std::vector<const storage::Build*> sound;
    for (size_t i = 0; i < decided_.size(); ++i) {
        if (BuildRunner& runner = builds_.runners()[i]; !runner.has_failed()) {
            positions.push_back(i);
            sound.push_back(&runner.build());
        }
    }
    estimates_.clear();
    for (size_t i = 1; i < sound.size() && trials_ > 1; ++i) {
        estimates_.emplace_back(sound[i]->name, latency_change(*sound[0], *sound[i]));
    }
    const RecordRequest& request = *builds_.shared().request;
    if (!request.stops_early || !is_look(trials_)) {
        return;
    }
    const std::vector<bool> open = needs_more_trials(sound, request.tolerance);
    for (size_t i = 0; i < open.size(); ++i) {
        if (!open[i]) {
            decided_[positions[i]] = true;
            builds_.runners()[positions[i]].instances().close();
        }
    }
}

void CaseRecorder::report(const std::string& stage) {
    double left = std::max(seconds_left(), 0.0);
    if (!costs_.empty() && is_open()) {
        left = std::max(left, least_seconds(present_costs(), outlook()));
    }
    on_progress_({.stage = builds_.workload().header.model + ": " + stage,
                  .seconds_left = left,
                  .estimates = estimates_});
}

void abandon_case(RecordingState& state, const Workload& workload, const std::string& cause) {
    storage::Case model_case = workload.header;
    const bool is_begun = state.file.has_begun(model_case.id);
    for (const BuildSpec& spec : workload.experiment->builds) {
        model_case.builds.push_back(
            {.name = spec.name, .options = spec.public_options(), .failure = cause});
        if (is_begun) {
            state.file.writer().set_failure(model_case.id, spec.name, cause);
        }
    }
    if (!is_begun) {
        state.file.begin_case(model_case, {model_case.id});
    }
}

}  // namespace opscope::profiler
