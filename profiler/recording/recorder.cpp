#include "profiler/recording/recorder.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <deque>
#include <random>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/analysis/statistics.h"
#include "profiler/analysis/timings.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/rehearsal.h"
#include "profiler/recording/schedule.h"
#include "profiler/report/wording.h"
#include "profiler/workers/counters.h"

namespace opscope::profiler {
namespace {

storage::Profile header_of(const RecordRequest& request) {
    const std::time_t now = std::time(nullptr);
    std::tm utc{};
    gmtime_r(&now, &utc);
    storage::Profile header{.tolerance = request.tolerance, .machine = describe_machine()};
    const Experiment& first = request.experiments.at(0);
    header.recording = {{"opscope", OPSCOPE_VERSION},
                        {"started", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", utc)},
                        {"seconds", fmt::format("{:g}", first.seconds)},
                        {"seed", std::to_string(request.seed)},
                        {"data", first.data.empty() ? "generated" : public_name(first.data)}};
    if (const auto reason = why_not_countable(hardware_counters())) {
        header.recording["no counters"] = *reason;
    }
    if (!request.study.empty()) {
        header.recording["study"] = request.study;
    }
    return header;
}

const fs::path& checked_output(const RecordRequest& request) {
    std::vector<std::string> read;
    for (const Experiment& experiment : request.experiments) {
        experiment.check();
        read.insert(read.end(), experiment.models.begin(), experiment.models.end());
        read.insert(read.end(), {experiment.data, experiment.calibration_data, experiment.labels});
        std::ranges::transform(experiment.builds, std::back_inserter(read), &BuildSpec::model);
    }
    for (const std::string& path : read) {
        std::error_code ignored;
        require(!fs::equivalent(path, request.output, ignored),
                "{}: is an input of this recording; choose another name for the profile", path);
    }
    return request.output;
}

class Recorder {
public:
    Recorder(const RecordRequest& request, const std::atomic<bool>& cancel,
             const std::function<void(const Progress&)>& on_progress)
        : request_(&request),
          cancel_(&cancel),
          on_progress_(&on_progress),
          output_(checked_output(request), request.force),
          writer_(output_.path(), header_of(request)) {}

    RecordOutcome run() {
        try {
            prepare_workloads();
            for (; current_ < workloads_.size(); ++current_) {
                rehearse();
                run_trials();
            }
            writer_.set_complete();
        } catch (const Cancelled&) {
            if (!has_trials_) {
                throw;
            }
        }
        if (!has_trials_) {
            throw std::runtime_error(join(failures_, "; "));
        }
        if (failures_.empty()) {
            output_.finish();
        }
        return {output_.path(), failures_};
    }

private:
    // All of them first, so that a bad model is refused before any time is spent.
    void prepare_workloads() {
        for (const Experiment& experiment : request_->experiments) {
            for (const std::string& model : experiment.models) {
                (*on_progress_)({0, "reading " + public_name(model)});
                add_sweep(experiment, model);
            }
        }
    }

    void add_sweep(const Experiment& experiment, const std::string& model) {
        const size_t first = workloads_.size();
        for (const Dims& dims : experiment.sweep) {
            workloads_.push_back(
                prepare_workload(*request_, experiment, model, dims, scratch_.path(), *cancel_));
            workloads_.back().header.id = static_cast<int>(workloads_.size());
        }
        for (size_t i = first;
             i < workloads_.size() && experiment.times_preparing() && experiment.sweep.size() > 1;
             ++i) {
            workloads_[i].earlier_input_files =
                workloads_[i + 1 < workloads_.size() ? i + 1 : i - 1].input_files;
        }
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
            failures_.push_back(fmt::format("build '{}' of {}: {}", build.name,
                                            workloads_[current_].header.model, failure.what()));
        } catch (const InputError& error) {
            reject("build '{}': {}", build.name, error.what());
        }
    }

    // Measured once for each choice of threads and processors.
    const storage::Figures& ceilings_of(const BuildSpec& spec) {
        storage::Properties options = spec.options;
        std::erase_if(options, [](const auto& entry) {
            return entry.first != "threads" && entry.first != "cpus";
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
                    report(0, fmt::format("scoring {}: sample {} of {}", contestant.spec().name,
                                          done + 1, labels->count()));
                });
            });
        }
    }

    void rehearse() {
        const Workload& workload = workloads_[current_];
        contestants_.clear();
        for (const BuildSpec& spec : experiment().builds) {
            contestants_.emplace_back(*request_, workload, spec, *cancel_);
        }
        std::deque<Rehearsal> rehearsals;
        for (Contestant& contestant : contestants_) {
            rehearsals.emplace_back(contestant);
        }
        costs_ = {};
        std::vector<std::string> warnings = workload.warnings;
        for_each_rehearsal(rehearsals, [&](Contestant& contestant, Rehearsal& rehearsal) {
            const BuildSpec& spec = contestant.spec();
            report(0, fmt::format("preparing {}", spec.name));
            rehearsal.run();
            storage::Build& build = contestant.build();
            if (!build.operators.empty()) {
                const storage::Figures& ceilings = ceilings_of(spec);
                build.figures.insert(ceilings.begin(), ceilings.end());
            }
            costs_.startup_seconds += rehearsal.startup_seconds();
            costs_.run_seconds += rehearsal.run_seconds();
            costs_.burst_seconds += rehearsal.burst_seconds();
            costs_.most_operators = std::max(costs_.most_operators, build.operators.size());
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

        storage::Case model_case = workload.header;
        for (Contestant& contestant : contestants_) {
            model_case.builds.push_back(contestant.build());
        }
        writer_.add_case(model_case);
        for (const std::string& warning : warnings) {
            writer_.add_warning(warning);
        }
    }

    void run_trials() {
        const TrialShape shape = shape_trials(costs_, experiment().seconds);
        for (Contestant& contestant : contestants_) {
            contestant.set_patience(
                std::ceil(60 + 50 * (costs_.startup_seconds + costs_.burst_seconds +
                                     (shape.runs + 1) * costs_.run_seconds)));
        }
        const ConditionsMeter meter;
        const int64_t start = now_ns();
        const auto elapsed = [&] { return static_cast<double>(now_ns() - start) / 1e9; };
        int count = kPilotTrials;
        for (int done = 0; done < count && !survivors().empty();) {
            if (done < kPilotTrials) {
                report(std::min(elapsed() / experiment().seconds, done / double{kPilotTrials}),
                       fmt::format("pilot trial {} of {}", done + 1, count));
            } else {
                report(done / static_cast<double>(count),
                       fmt::format("trial {} of {}", done + 1, count));
            }
            run_trial(done++, shape);
            if (done == kPilotTrials) {
                count = affordable_trials(planned_trials(survivors(), request_->tolerance),
                                          elapsed(), experiment().seconds);
            }
            // Only the clock may cut the count short. The results so far never do.
            if (done >= kPilotTrials && elapsed() * (done + 1) / done > experiment().seconds) {
                break;
            }
        }
        constexpr double kMuchSteal = 0.05;
        if (const double steal = meter.read().steal; steal > kMuchSteal) {
            writer_.add_warning(fmt::format(
                "the hypervisor took {:.0f}% of the processor time, which widens the intervals",
                steal * 100));
        }
    }

    void run_trial(int number, TrialShape shape) {
        const ConditionsMeter meter;
        for_each_contestant([&](Contestant& contestant) { contestant.begin_trial(number); });
        for (int round = 0; round < shape.rounds; ++round) {
            for_each_contestant([&](Contestant& contestant) {
                contestant.run_burst(round, round % 2 == 1, shape.runs);
            });
        }
        std::vector<storage::TrialRecord> records;
        for_each_contestant([&](Contestant& contestant) {
            records.push_back(contestant.end_trial());
            contestant.build().trials.push_back(records.back().trial);
        });
        const int case_id = workloads_[current_].header.id;
        if (!records.empty()) {
            writer_.add_trial(case_id, number, meter.read(), records);
            has_trials_ = true;
            output_.keep();
        }
        for (Contestant& contestant : contestants_) {
            if (contestant.has_failed()) {
                writer_.set_failure(case_id, contestant.build().name, contestant.build().failure);
            }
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

    void report(double fraction, const std::string& stage) {
        Progress progress{
            (static_cast<double>(current_) + fraction) / static_cast<double>(workloads_.size()),
            workloads_[current_].header.model + ": " + stage};
        const std::vector<const storage::Build*> builds = survivors();
        for (size_t i = 1; i < builds.size(); ++i) {
            const Estimate so_far =
                estimate_paired(trial_log_ratios(*builds[0], latency_of, *builds[i], latency_of));
            if (so_far.interval) {
                progress.intervals.push_back(builds[i]->name + " " + ratio_words(so_far));
                progress.estimates.emplace_back(builds[i]->name, so_far);
            }
        }
        (*on_progress_)(progress);
    }

    const RecordRequest* request_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    OutputFile output_;
    storage::ProfileWriter writer_;
    TemporaryFolder scratch_;
    // Not seeded by the request: repeated recordings must not repeat an unlucky order.
    std::mt19937 random_{std::random_device{}()};
    std::vector<Workload> workloads_;
    size_t current_ = 0;
    std::vector<Contestant> contestants_;
    TrialCosts costs_;
    std::map<storage::Properties, storage::Figures> ceilings_;
    std::vector<std::string> failures_;
    bool has_trials_ = false;
};

}  // namespace

RecordOutcome record(const RecordRequest& request, const std::atomic<bool>& cancel,
                     const std::function<void(const Progress&)>& on_progress) {
    return Recorder(request, cancel, on_progress).run();
}

}  // namespace opscope::profiler
