#include "profiler/recording/recorder.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/analysis/statistics.h"
#include "profiler/analysis/timings.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/profile_file.h"
#include "profiler/recording/rehearsal.h"
#include "profiler/recording/resuming.h"
#include "profiler/recording/schedule.h"
#include "storage/traces/privacy.h"

namespace opscope::profiler {
namespace {

bool has_many_models(const RecordRequest& request) {
    return request.experiments.size() > 1 || request.experiments.at(0).models.size() > 1;
}

// An error's words as a profile may hold them: with base names for paths.
std::string public_words(std::string text, const Workload& workload) {
    const Experiment& experiment = *workload.experiment;
    std::vector<std::string> paths{workload.model, experiment.data, experiment.calibration_data,
                                   experiment.labels};
    for (const BuildSpec& build : experiment.builds) {
        paths.insert(paths.end(), {build.model, build.python});
        paths.insert(paths.end(), build.worker.begin(), build.worker.end());
    }
    for (const std::string& path : paths) {
        const std::string name = public_name(path);
        for (size_t at = 0; name != path && (at = text.find(path, at)) != std::string::npos;
             at += name.size()) {
            text.replace(at, path.size(), name);
        }
    }
    return storage::Scrubber().free_text(text);
}

// Why a case could not be recorded at all.
struct Refusal {
    std::string message;  // for the user
    std::string cause;    // for the profile
    bool bad_input = false;
};

class Recorder {
public:
    Recorder(const RecordRequest& request, const std::atomic<bool>& cancel,
             const std::function<void(const Progress&)>& on_progress)
        : request_(&request), cancel_(&cancel), on_progress_(&on_progress), file_(request) {}

    RecordOutcome run() {
        try {
            prepare_workloads();
            for (const size_t position : cases_to_record()) {
                current_ = position;
                record_case();
            }
            if (file_.has_trials()) {
                file_.writer().set_complete();
            }
        } catch (const Cancelled&) {
            if (!file_.has_trials()) {
                throw;
            }
        } catch (const InputError& error) {
            throw InputError(error.what() + file_.what_is_kept());
        } catch (const std::runtime_error& error) {
            throw std::runtime_error(error.what() + file_.what_is_kept());
        }
        const bool bad_input = !failures_.empty() && bad_inputs_ == failures_.size();
        if (!file_.has_trials()) {
            require(!bad_input, "{}", join(failures_, "; "));
            throw std::runtime_error(join(failures_, "; "));
        }
        if (failures_.empty()) {
            file_.finish();
        }
        return {file_.path(), failures_, bad_input};
    }

private:
    // Does `work` for a case. Among many models, the failure of one costs only its own cases.
    template <typename Work>
    std::optional<Refusal> refusal_of(const Workload& workload, const Work& work) {
        const auto named = [&](const std::string& text) {
            return text.starts_with(workload.model) ? text : workload.header.model + ": " + text;
        };
        if (!has_many_models(*request_) || file_.earlier(workload.header.id) != nullptr) {
            work();
            return std::nullopt;
        }
        try {
            work();
        } catch (const InputError& error) {
            return Refusal{named(error.what()), public_words(error.what(), workload), true};
        } catch (const WorkerFailure& failure) {
            return Refusal{named(failure.what()), failure.cause()};
        }
        return std::nullopt;
    }

    // All of them first, so that a bad model is told of before any time is spent.
    void prepare_workloads() {
        for (const Experiment& experiment : request_->experiments) {
            for (const std::string& model : experiment.models) {
                // On a command line, a path that leads nowhere is a slip of the hand.
                if (request_->study.empty() && is_path(model) && !fs::exists(model)) {
                    open_for_reading(model);
                }
                (*on_progress_)({0, "reading " + public_name(model)});
                add_sweep(experiment, model);
            }
        }
        for (const auto& [position, refusal] : refusals_) {
            if (refusals_.size() < workloads_.size()) {
                (*on_progress_)({.warning = "passing over " + refusal.message});
            }
        }
    }

    void add_sweep(const Experiment& experiment, const std::string& model) {
        const size_t first = workloads_.size();
        for (const Dims& dims : experiment.sweep) {
            const int id = static_cast<int>(workloads_.size()) + 1;
            Workload workload{.experiment = &experiment,
                              .model = model,
                              .header = {.id = id,
                                         .model = public_name(model),
                                         .train = experiment.training.has_value(),
                                         .label = experiment.label}};
            const auto refusal = refusal_of(workload, [&] {
                workload =
                    prepare_workload(*request_, experiment, model, dims, scratch_.path(), *cancel_);
                workload.header.id = id;
            });
            if (refusal) {
                refusals_[workloads_.size()] = *refusal;
            }
            workloads_.push_back(std::move(workload));
        }
        for (size_t i = first;
             i < workloads_.size() && experiment.times_preparing() && experiment.sweep.size() > 1;
             ++i) {
            workloads_[i].earlier_input_files =
                workloads_[i + 1 < workloads_.size() ? i + 1 : i - 1].input_files;
        }
    }

    // Checks those that the file has. It notes the standing of one case only, so the one that was
    // cut short comes first.
    std::vector<size_t> cases_to_record() {
        std::vector<size_t> positions;
        for (current_ = 0; current_ < workloads_.size(); ++current_) {
            const storage::Case* earlier = file_.earlier(workloads_[current_].header.id);
            if (earlier == nullptr) {
                positions.push_back(current_);
                continue;
            }
            enter_contestants();
            require_same_case(file_.path(), *earlier, present_case());
            for (const storage::Build& build : earlier->builds) {
                if (!build.failure.empty()) {
                    note_failure(build, build.failure);
                }
            }
            if (file_.interrupted() && file_.interrupted()->case_id == earlier->id) {
                positions.insert(positions.begin(), current_);
            }
        }
        return positions;
    }

    void record_case() {
        const Workload& workload = workloads_[current_];
        const storage::Case* earlier = file_.earlier(workload.header.id);
        standing_ =
            earlier == nullptr ? Standing{workload.header.id, kPilotTrials} : *file_.interrupted();
        is_begun_ = false;
        const std::optional<Refusal> refusal =
            refusals_.contains(current_) ? refusals_[current_] : refusal_of(workload, [&] {
                enter_contestants();
                earlier == nullptr ? rehearse() : rehearse_again(*earlier);
                run_trials(earlier);
            });
        if (refusal) {
            give_up(*refusal);
        }
        file_.end_case();
    }

    void give_up(const Refusal& refusal) {
        contestants_.clear();
        storage::Case model_case = workloads_[current_].header;
        for (const BuildSpec& spec : experiment().builds) {
            model_case.builds.push_back(
                {.name = spec.name, .options = spec.public_options(), .failure = refusal.cause});
            if (is_begun_) {
                file_.writer().set_failure(model_case.id, spec.name, refusal.cause);
            }
        }
        if (!is_begun_) {
            file_.begin_case(model_case, standing_);
        }
        if (std::ranges::count(failures_, refusal.message) == 0) {
            failures_.push_back(refusal.message);
            bad_inputs_ += refusal.bad_input ? 1 : 0;
        }
    }

    void enter_contestants() {
        contestants_.clear();
        for (const BuildSpec& spec : experiment().builds) {
            contestants_.emplace_back(*request_, workloads_[current_], spec, *cancel_);
        }
    }

    storage::Case present_case() {
        storage::Case model_case = workloads_[current_].header;
        for (Contestant& contestant : contestants_) {
            model_case.builds.push_back(contestant.build());
        }
        return model_case;
    }

    void note_failure(const storage::Build& build, std::string_view words) {
        failures_.push_back(fmt::format("build '{}' of {}: {}", build.name,
                                        workloads_[current_].header.model, words));
    }

    [[nodiscard]] const Experiment& experiment() const { return *workloads_[current_].experiment; }

    // Does `work` for each build that is still in the race, in random order.
    template <typename Work>
    void for_each_contestant(const Work& work) {
        std::vector<Contestant*> order;
        for (Contestant& contestant : contestants_) {
            if (!contestant.has_failed()) {
                order.push_back(&contestant);
            }
        }
        std::ranges::shuffle(order, random_);
        for (Contestant* contestant : order) {
            attempt(*contestant, work);
        }
    }

    template <typename Work>
    void attempt(Contestant& contestant, const Work& work) {
        storage::Build& build = contestant.build();
        try {
            reading_replies([&] { work(contestant); });
        } catch (const WorkerFailure& failure) {
            contestant.end_worker();
            build.failure = failure.cause();
            note_failure(build, failure.what());
        } catch (const InputError& error) {
            reject("build '{}': {}", build.name, error.what());
        }
    }

    // Measured once for each choice of threads and processors, or of a GPU.
    const storage::Figures& ceilings_of(const BuildSpec& spec) {
        storage::Properties options = spec.options;
        std::erase_if(options, [](const auto& entry) {
            const auto& [key, value] = entry;
            return key != "threads" && key != "cpus" && key != "tf32" &&
                   (key != "backend" || to_lower(value) != "cuda");
        });
        if (!ceilings_.contains(options)) {
            Worker worker({request_->program.string(), "worker"}, {}, *cancel_);
            ceilings_[options] =
                worker.ask({{"request", "ceilings"}, {"options", options}}).at("figures");
        }
        return ceilings_[options];
    }

    // Does `work(contestant, its rehearsal)` for each build that is still in the race, in order.
    template <typename Work>
    void for_each_rehearsal(std::deque<Rehearsal>& rehearsals, const Work& work) {
        for (size_t i = 0; i < contestants_.size(); ++i) {
            if (!contestants_[i].has_failed()) {
                attempt(contestants_[i],
                        [&](Contestant& contestant) { work(contestant, rehearsals[i]); });
            }
        }
    }

    void measure_accuracy(std::deque<Rehearsal>& rehearsals) {
        for_each_rehearsal(rehearsals, [&](Contestant& contestant, Rehearsal& own) {
            for (size_t i = 0; i < contestants_.size(); ++i) {
                if (&rehearsals[i] != &own && !contestants_[i].has_failed()) {
                    own.judge(rehearsals[i]);
                }
            }
            contestant.end_worker();
        });
        if (const auto labels = workloads_[current_].labels) {
            for_each_rehearsal(rehearsals, [&](Contestant& contestant, Rehearsal& own) {
                own.score([&](int64_t done) {
                    report(0,
                           fmt::format("scoring {}: sample {} of {}", contestant.spec().name,
                                       done + 1, labels->count()),
                           /*is_lengthy=*/true);
                });
            });
        }
    }

    // Runs each build that is still in the race, to learn its operators and what a trial costs.
    std::deque<Rehearsal> run_rehearsals() {
        std::deque<Rehearsal> rehearsals;
        for (Contestant& contestant : contestants_) {
            rehearsals.emplace_back(contestant);
        }
        costs_ = {};
        for_each_rehearsal(rehearsals, [&](Contestant& contestant, Rehearsal& rehearsal) {
            report(0, fmt::format("preparing {}", contestant.spec().name));
            rehearsal.run();
            costs_.startup_seconds += rehearsal.startup_seconds();
            costs_.run_seconds += rehearsal.run_seconds();
            costs_.burst_seconds += rehearsal.burst_seconds();
            costs_.most_operators =
                std::max(costs_.most_operators, contestant.build().operators.size());
        });
        return rehearsals;
    }

    void rehearse() {
        const Workload& workload = workloads_[current_];
        std::deque<Rehearsal> rehearsals = run_rehearsals();
        std::vector<std::string> warnings = workload.warnings;
        for_each_rehearsal(rehearsals, [&](Contestant& contestant, Rehearsal& rehearsal) {
            const BuildSpec& spec = contestant.spec();
            storage::Build& build = contestant.build();
            if (!build.operators.empty()) {
                const storage::Figures& ceilings = ceilings_of(spec);
                build.figures.insert(ceilings.begin(), ceilings.end());
            }
            for (const std::string& warning : rehearsal.warnings()) {
                warnings.push_back(fmt::format("build '{}': {}", spec.name, warning));
            }
            if (spec.is_quantized() && experiment().calibration_data.empty() && workload.labels) {
                warnings.emplace_back(
                    "int8 ranges were calibrated on the first labelled batch alone, which may be "
                    "far too little; --calibrate gives other data");
            } else if (spec.is_quantized() && experiment().calibration_data.empty()) {
                warnings.push_back(fmt::format(
                    "int8 ranges were calibrated on the {} inputs that are also measured, which "
                    "flatters the accuracy; --calibrate gives other data",
                    experiment().data.empty() ? "generated" : "same"));
            }
        });
        measure_accuracy(rehearsals);

        file_.begin_case(present_case(), standing_);
        is_begun_ = true;
        for (const std::string& warning : warnings) {
            file_.writer().add_warning(warning);
        }
    }

    // A build that fails now stops the command, since its earlier trials showed that it can run.
    void rehearse_again(const storage::Case& earlier) {
        for (size_t i = 0; i < contestants_.size(); ++i) {
            contestants_[i].build().failure = earlier.builds[i].failure;
        }
        const size_t known = failures_.size();
        run_rehearsals();
        if (failures_.size() > known) {
            throw std::runtime_error(
                fmt::format("{}; {} is as it was", failures_.back(), file_.path().string()));
        }
        require_same_case(file_.path(), earlier, present_case());
        for (size_t i = 0; i < contestants_.size(); ++i) {
            contestants_[i].end_worker();
            contestants_[i].build().trials = earlier.builds[i].trials;
        }
    }

    // All trials of a case have one shape.
    TrialShape trial_shape() {
        for (const storage::Build* build : survivors()) {
            if (!build->trials.empty() && !build->trials[0].bursts.empty()) {
                const std::vector<storage::Burst>& bursts = build->trials[0].bursts;
                return {static_cast<int>(bursts.size()),
                        static_cast<int>(bursts[0].latency_ns.size())};
            }
        }
        return shape_trials(costs_, experiment().seconds);
    }

    void run_trials(const storage::Case* earlier) {
        const TrialShape shape = trial_shape();
        for (Contestant& contestant : contestants_) {
            contestant.set_patience(
                std::ceil(60 + 50 * (costs_.startup_seconds + costs_.burst_seconds +
                                     (shape.runs + 1) * costs_.run_seconds)));
        }
        const ConditionsMeter meter;
        const double budget = experiment().seconds;
        for (int done = earlier == nullptr ? 0 : static_cast<int>(earlier->conditions.size());
             done < standing_.planned && !survivors().empty(); ++done) {
            if (done < kPilotTrials) {
                report(std::min(standing_.seconds / budget, done / double{kPilotTrials}),
                       fmt::format("pilot trial {} of {}", done + 1, standing_.planned));
            } else if (standing_.seconds * (done + 1) / done > budget) {
                break;  // Only the clock may cut the count short. The results so far never do.
            } else {
                report(done / static_cast<double>(standing_.planned),
                       fmt::format("trial {} of {}", done + 1, standing_.planned));
            }
            run_trial(done, shape);
        }
        constexpr double kMuchSteal = 0.05;
        if (const double steal = meter.read().steal; steal > kMuchSteal) {
            file_.writer().add_warning(fmt::format(
                "the hypervisor took {:.0f}% of the processor time, which widens the intervals",
                steal * 100));
        }
    }

    void run_trial(int number, TrialShape shape) {
        const ConditionsMeter meter;
        const int64_t start = now_ns();
        for_each_contestant([&](Contestant& contestant) { contestant.begin_trial(number); });
        // Once CUPTI has attached itself, it slows every launch, recorded or not.
        const bool plain_first = std::ranges::any_of(contestants_, [](Contestant& contestant) {
            return contestant.build().versions.contains("gpu timing");
        });
        for (int round = 0; round < shape.rounds; ++round) {
            const bool profiled = plain_first ? 2 * round >= shape.rounds : round % 2 == 1;
            for_each_contestant(
                [&](Contestant& contestant) { contestant.run_burst(round, profiled, shape.runs); });
        }
        std::vector<storage::TrialRecord> records;
        for_each_contestant([&](Contestant& contestant) {
            records.push_back(contestant.end_trial());
            contestant.build().trials.push_back(records.back().trial);
        });
        standing_.seconds += static_cast<double>(now_ns() - start) / 1e9;
        if (number + 1 == kPilotTrials) {
            standing_.planned = affordable_trials(planned_trials(survivors(), request_->tolerance),
                                                  standing_.seconds, experiment().seconds);
        }
        // Failures come first, so that no build that seems sound lacks a trial.
        for (Contestant& contestant : contestants_) {
            if (const storage::Build& build = contestant.build(); contestant.has_failed()) {
                file_.writer().set_failure(standing_.case_id, build.name, build.failure);
            }
        }
        if (!records.empty()) {
            const int64_t before = now_ns();
            file_.add_trial(number, meter.read(), records, standing_);
            standing_.seconds += static_cast<double>(now_ns() - before) / 1e9;
        }
    }

    std::vector<const storage::Build*> survivors() {
        std::vector<const storage::Build*> builds;
        for (Contestant& contestant : contestants_) {
            if (!contestant.has_failed()) {
                builds.push_back(&contestant.build());
            }
        }
        return builds;
    }

    void report(double fraction, const std::string& stage, bool is_lengthy = false) {
        Progress progress{
            (static_cast<double>(current_) + fraction) / static_cast<double>(workloads_.size()),
            workloads_[current_].header.model + ": " + stage, is_lengthy};
        const std::vector<const storage::Build*> builds = survivors();
        for (size_t i = 1; i < builds.size(); ++i) {
            const Estimate so_far =
                estimate_paired(trial_log_ratios(*builds[0], latency_of, *builds[i], latency_of));
            if (so_far.interval) {
                progress.is_lengthy = true;
                progress.estimates.emplace_back(builds[i]->name, so_far);
            }
        }
        (*on_progress_)(progress);
    }

    const RecordRequest* request_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    ProfileFile file_;
    TemporaryFolder scratch_;
    // Not seeded by the request: repeated recordings must not repeat an unlucky order.
    std::mt19937 random_{std::random_device{}()};
    std::vector<Workload> workloads_;
    std::map<size_t, Refusal> refusals_;  // of the workloads that could not be prepared
    size_t current_ = 0;
    Standing standing_;
    bool is_begun_ = false;  // whether the file has the current case
    std::vector<Contestant> contestants_;
    TrialCosts costs_;
    std::map<storage::Properties, storage::Figures> ceilings_;
    std::vector<std::string> failures_;
    size_t bad_inputs_ = 0;  // among those
};

}  // namespace

RecordOutcome record(const RecordRequest& request, const std::atomic<bool>& cancel,
                     const std::function<void(const Progress&)>& on_progress) {
    return Recorder(request, cancel, on_progress).run();
}

}  // namespace opscope::profiler
