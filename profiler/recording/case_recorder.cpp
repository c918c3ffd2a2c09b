#include "profiler/recording/case_recorder.h"

#include <algorithm>
#include <cmath>
#include <deque>
#include <random>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "engine/runtime/open_axes.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/rehearsal.h"
#include "profiler/recording/schedule.h"
#include "profiler/statistics/timings.h"

namespace opscope::profiler {
namespace {

class CaseRecorder {
public:
    CaseRecorder(RecordingState& shared, const Workload& workload)
        : shared_(&shared), workload_(&workload) {
        for (const BuildSpec& spec : experiment().builds) {
            BuildRunner& runner =
                runners_.emplace_back(*shared.request, workload, spec, *shared.cancel);
            runner.build().model_hash = shared.hashes.of_model(runner.model());
        }
    }

    void check(const storage::Case& earlier) {
        require_same_case(file().path(), earlier, present_case());
        for (size_t i = 0; i < runners_.size(); ++i) {
            if (earlier.builds[i].failure.empty()) {
                runners_[i].build().versions = versions_of(runners_[i]);
            }
        }
        require_same_case(file().path(), earlier, present_case());
        for (const storage::Build& build : earlier.builds) {
            if (!build.failure.empty()) {
                note_failure(build, build.failure);
            }
        }
    }

    void record(const std::function<void(Progress)>& on_progress) {
        on_progress_ = &on_progress;
        file().require_same_programs();
        const int id = workload_->header.id;
        const storage::Case* earlier = file().earlier(id);
        checkpoint_ = earlier == nullptr ? Checkpoint{id, kPilotTrials} : *file().interrupted();
        earlier == nullptr ? rehearse() : rehearse_again(*earlier);
        run_trials(earlier);
    }

private:
    ProfileFile& file() { return shared_->file; }

    storage::Case present_case() {
        storage::Case model_case = workload_->header;
        for (BuildRunner& runner : runners_) {
            model_case.builds.push_back(runner.build());
        }
        return model_case;
    }

    // Asked once of each kind of worker, since a study has hundreds of cases.
    const storage::Properties& versions_of(BuildRunner& runner) {
        std::vector<std::string> kind = runner.spec().worker;
        kind.insert(kind.end(), {runner.spec().other_runtime(), runner.spec().python});
        if (!shared_->versions.contains(kind)) {
            shared_->versions[kind] = runner.worker_versions();
        }
        return shared_->versions[kind];
    }

    // Each trial starts its programs and reads its models anew.
    void require_same_files() {
        file().require_same_programs();
        for (BuildRunner& runner : runners_) {
            require(runner.has_failed() ||
                        shared_->hashes.of_model(runner.model()) == runner.build().model_hash,
                    "{}: it or its weights changed during the recording", runner.model());
        }
    }

    void note_failure(const storage::Build& build, std::string_view words) {
        shared_->failures.push_back(
            fmt::format("build '{}' of {}: {}", build.name, workload_->header.model, words));
    }

    [[nodiscard]] const Experiment& experiment() const { return *workload_->experiment; }

    // Does `work` for each build that has not failed, in random order.
    template <typename Work>
    void for_each_runner(const Work& work) {
        std::vector<BuildRunner*> order;
        for (BuildRunner& runner : runners_) {
            if (!runner.has_failed()) {
                order.push_back(&runner);
            }
        }
        std::ranges::shuffle(order, random_);
        for (BuildRunner* runner : order) {
            attempt(*runner, work);
        }
    }

    template <typename Work>
    void attempt(BuildRunner& runner, const Work& work) {
        storage::Build& build = runner.build();
        const engine::AxisSizes& guessed = workload_->header.guessed_sizes;
        try {
            reading_replies([&] { work(runner); });
        } catch (const WorkerFailure& failure) {
            runner.end_worker();
            build.failure = failure.cause();
            note_failure(build, engine::with_guesses(failure.what(), guessed));
        } catch (const InputError& error) {
            reject("build '{}': {}", build.name, engine::with_guesses(error.what(), guessed));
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
        if (!shared_->ceilings.contains(options)) {
            Worker worker({shared_->request->program.string(), "worker"}, {}, *shared_->cancel);
            shared_->ceilings[options] =
                worker.ask({{"request", "ceilings"}, {"options", options}}).at("figures");
        }
        return shared_->ceilings[options];
    }

    // Does `work(runner, its rehearsal)` for each build that has not failed, in order.
    template <typename Work>
    void for_each_rehearsal(std::deque<Rehearsal>& rehearsals, const Work& work) {
        for (size_t i = 0; i < runners_.size(); ++i) {
            if (!runners_[i].has_failed()) {
                attempt(runners_[i], [&](BuildRunner& runner) { work(runner, rehearsals[i]); });
            }
        }
    }

    void measure_accuracy(std::deque<Rehearsal>& rehearsals) {
        for_each_rehearsal(rehearsals, [&](BuildRunner& runner, Rehearsal& own) {
            for (size_t i = 0; i < runners_.size(); ++i) {
                if (&rehearsals[i] != &own && !runners_[i].has_failed()) {
                    own.judge(rehearsals[i]);
                }
            }
            runner.end_worker();
        });
        if (const auto labels = workload_->labels) {
            for_each_rehearsal(rehearsals, [&](BuildRunner& runner, Rehearsal& own) {
                own.score([&](int64_t done) {
                    report(0,
                           fmt::format("scoring {}: sample {} of {}", runner.spec().name, done + 1,
                                       labels->count()),
                           /*is_lengthy=*/true);
                });
            });
        }
    }

    // Runs each build that has not failed, to learn its operators and what a trial costs.
    std::deque<Rehearsal> run_rehearsals() {
        std::deque<Rehearsal> rehearsals;
        for (BuildRunner& runner : runners_) {
            rehearsals.emplace_back(runner);
        }
        costs_ = {};
        for_each_rehearsal(rehearsals, [&](BuildRunner& runner, Rehearsal& rehearsal) {
            report(0, fmt::format("preparing {}", runner.spec().name));
            rehearsal.run();
            costs_.startup_seconds += rehearsal.startup_seconds();
            costs_.run_seconds += rehearsal.run_seconds();
            costs_.burst_seconds += rehearsal.burst_seconds();
            costs_.most_operators =
                std::max(costs_.most_operators, runner.build().operators.size());
        });
        return rehearsals;
    }

    void rehearse() {
        std::deque<Rehearsal> rehearsals = run_rehearsals();
        std::vector<std::string> warnings = workload_->warnings;
        for_each_rehearsal(rehearsals, [&](BuildRunner& runner, Rehearsal& rehearsal) {
            const BuildSpec& spec = runner.spec();
            storage::Build& build = runner.build();
            if (!build.operators.empty()) {
                const storage::Figures& ceilings = ceilings_of(spec);
                build.figures.insert(ceilings.begin(), ceilings.end());
            }
            for (const std::string& warning : rehearsal.warnings()) {
                warnings.push_back(fmt::format("build '{}': {}", spec.name, warning));
            }
            if (spec.is_quantized() && workload_->calibrated_on_judged) {
                build.figures["calibrated_on_judged"] = 1;
            }
        });
        measure_accuracy(rehearsals);

        file().begin_case(present_case(), checkpoint_);
        const std::string model = shared_->has_many_models() ? workload_->header.model + ": " : "";
        for (const std::string& warning : warnings) {
            file().writer().add_warning(model + warning);
        }
    }

    // A build that fails now stops the command, since its earlier trials showed that it can run.
    void rehearse_again(const storage::Case& earlier) {
        for (size_t i = 0; i < runners_.size(); ++i) {
            runners_[i].build().failure = earlier.builds[i].failure;
        }
        const size_t known = shared_->failures.size();
        run_rehearsals();
        if (shared_->failures.size() > known) {
            throw std::runtime_error(fmt::format("{}; {} is as it was", shared_->failures.back(),
                                                 file().path().string()));
        }
        require_same_case(file().path(), earlier, present_case());
        for (size_t i = 0; i < runners_.size(); ++i) {
            runners_[i].end_worker();
            runners_[i].build().trials = earlier.builds[i].trials;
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
        for (BuildRunner& runner : runners_) {
            runner.set_patience(std::ceil(60 + 50 * (costs_.startup_seconds + costs_.burst_seconds +
                                                     (shape.runs + 1) * costs_.run_seconds)));
        }
        const ConditionsMeter meter;
        const double budget = experiment().seconds;
        for (int done = earlier == nullptr ? 0 : static_cast<int>(earlier->conditions.size());
             done < checkpoint_.planned && !survivors().empty(); ++done) {
            if (done < kPilotTrials) {
                report(std::min(checkpoint_.seconds / budget, done / double{kPilotTrials}),
                       fmt::format("pilot trial {} of {}", done + 1, checkpoint_.planned));
            } else if (checkpoint_.seconds * (done + 1) / done > budget) {
                break;  // Only the clock may cut the count short. The results so far never do.
            } else {
                report(done / static_cast<double>(checkpoint_.planned),
                       fmt::format("trial {} of {}", done + 1, checkpoint_.planned));
            }
            run_trial(done, shape);
        }
        constexpr double kMuchSteal = 0.05;
        if (const double steal = meter.read().steal; steal > kMuchSteal) {
            file().writer().add_warning(fmt::format(
                "the hypervisor took {:.0f}% of the processor time, which widens the intervals",
                steal * 100));
        }
    }

    void run_trial(int number, TrialShape shape) {
        const ConditionsMeter meter;
        const int64_t start = now_ns();
        for_each_runner([&](BuildRunner& runner) { runner.begin_trial(number); });
        // Once CUPTI has attached itself, it slows every launch, recorded or not.
        const bool plain_first = std::ranges::any_of(experiment().builds, &BuildSpec::uses_gpu);
        for (int round = 0; round < shape.rounds; ++round) {
            const bool profiled = plain_first ? 2 * round >= shape.rounds : round % 2 == 1;
            for_each_runner(
                [&](BuildRunner& runner) { runner.run_burst(round, profiled, shape.runs); });
        }
        std::vector<storage::TrialRecord> records;
        for_each_runner([&](BuildRunner& runner) {
            records.push_back(runner.end_trial());
            runner.build().trials.push_back(records.back().trial);
        });
        require_same_files();
        checkpoint_.seconds += static_cast<double>(now_ns() - start) / 1e9;
        if (number + 1 == kPilotTrials) {
            checkpoint_.planned =
                affordable_trials(planned_trials(survivors(), shared_->request->tolerance),
                                  checkpoint_.seconds, experiment().seconds);
        }
        // Failures come first, so that no build that seems sound lacks a trial.
        for (BuildRunner& runner : runners_) {
            if (const storage::Build& build = runner.build(); runner.has_failed()) {
                file().writer().set_failure(checkpoint_.case_id, build.name, build.failure);
            }
        }
        if (!records.empty()) {
            const int64_t before = now_ns();
            file().add_trial(number, meter.read(), records, checkpoint_);
            checkpoint_.seconds += static_cast<double>(now_ns() - before) / 1e9;
        }
    }

    std::vector<const storage::Build*> survivors() {
        std::vector<const storage::Build*> builds;
        for (BuildRunner& runner : runners_) {
            if (!runner.has_failed()) {
                builds.push_back(&runner.build());
            }
        }
        return builds;
    }

    void report(double fraction, const std::string& stage, bool is_lengthy = false) {
        Progress progress{fraction, workload_->header.model + ": " + stage, is_lengthy};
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

    RecordingState* shared_;
    const Workload* workload_;
    const std::function<void(Progress)>* on_progress_ = nullptr;
    // Not seeded by the request: repeated recordings must not repeat an unlucky order.
    std::mt19937 random_{std::random_device{}()};
    Checkpoint checkpoint_;
    std::vector<BuildRunner> runners_;
    TrialCosts costs_;
};

}  // namespace

void check_earlier_case(RecordingState& state, const Workload& workload) {
    CaseRecorder(state, workload).check(*state.file.earlier(workload.header.id));
}

void record_case(RecordingState& state, const Workload& workload,
                 const std::function<void(Progress)>& on_progress) {
    CaseRecorder(state, workload).record(on_progress);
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
        state.file.begin_case(model_case, {model_case.id, kPilotTrials});
    }
}

}  // namespace opscope::profiler
