#include "profiler/recording/recorder.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <random>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/analysis/statistics.h"
#include "profiler/analysis/timings.h"
#include "profiler/recording/contestant.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/schedule.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

storage::Profile header_of(const RecordRequest& request) {
    const std::time_t now = std::time(nullptr);
    std::tm utc{};
    gmtime_r(&now, &utc);
    storage::Profile header{.tolerance = request.tolerance, .machine = describe_machine()};
    header.recording = {{"opscope", OPSCOPE_VERSION},
                        {"started", fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", utc)},
                        {"seconds", fmt::format("{:g}", request.seconds)},
                        {"seed", std::to_string(request.seed)},
                        {"data", request.data.empty() ? "generated" : public_name(request.data)}};
    return header;
}

const fs::path& checked_output(const RecordRequest& request) {
    std::vector<std::string> read = request.models;
    read.insert(read.end(), {request.data, request.calibration_data});
    std::ranges::transform(request.builds, std::back_inserter(read), &BuildSpec::model);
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
        for (const std::string& model : request_->models) {
            for (const Dims& dims : request_->sweep) {
                (*on_progress_)({0, "reading " + public_name(model)});
                workloads_.push_back(
                    prepare_workload(*request_, model, dims, scratch_.path(), *cancel_));
                workloads_.back().header.id = static_cast<int>(workloads_.size());
            }
        }
    }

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

    void rehearse() {
        const Workload& workload = workloads_[current_];
        contestants_.clear();
        costs_ = {};
        std::vector<Rehearsal> rehearsals(request_->builds.size());
        std::vector<std::string> warnings = workload.warnings;
        const TemporaryFolder outputs;
        for (const BuildSpec& spec : request_->builds) {
            report(0, fmt::format("preparing {}", spec.name));
            Rehearsal& rehearsal = rehearsals[contestants_.size()];
            attempt(
                contestants_.emplace_back(*request_, workload, spec, *cancel_),
                [&](Contestant& contestant) { rehearsal = contestant.rehearse(outputs.path()); });
            costs_.startup_seconds += rehearsal.startup_seconds;
            costs_.run_seconds += rehearsal.run_seconds;
            costs_.most_operators =
                std::max(costs_.most_operators, contestants_.back().build().operators.size());
            for (const std::string& warning : rehearsal.warnings) {
                warnings.push_back(fmt::format("build '{}': {}", spec.name, warning));
            }
            if (spec.is_quantized() && request_->calibration_data.empty()) {
                warnings.push_back(fmt::format(
                    "int8 ranges were calibrated on the {} inputs that are also measured, which "
                    "flatters the accuracy; --calibrate gives other data",
                    request_->data.empty() ? "generated" : "same"));
            }
        }

        storage::Case model_case = workload.header;
        for (size_t i = 0; i < contestants_.size(); ++i) {
            model_case.builds.push_back(contestants_[i].build());
            for (size_t j = 0; j < contestants_.size(); ++j) {
                if (i != j) {
                    model_case.builds[i].errors[request_->builds[j].name] =
                        compare_outputs(rehearsals[j].outputs, rehearsals[i].outputs);
                }
            }
        }
        writer_.add_case(model_case);
        for (const std::string& warning : warnings) {
            writer_.add_warning(warning);
        }
    }

    void run_trials() {
        const TrialShape shape = shape_trials(costs_, request_->seconds);
        const ConditionsMeter meter;
        const int64_t start = now_ns();
        const auto elapsed = [&] { return static_cast<double>(now_ns() - start) / 1e9; };
        int count = kPilotTrials;
        for (int done = 0; done < count && !survivors().empty();) {
            if (done < kPilotTrials) {
                report(std::min(elapsed() / request_->seconds, done / double{kPilotTrials}),
                       fmt::format("pilot trial {} of {}", done + 1, count));
            } else {
                report(done / static_cast<double>(count),
                       fmt::format("trial {} of {}", done + 1, count));
            }
            run_trial(done++, shape);
            if (done == kPilotTrials) {
                count = affordable_trials(planned_trials(survivors(), request_->tolerance),
                                          elapsed(), request_->seconds);
            }
            // Only the clock may cut the count short. The results so far never do.
            if (done >= kPilotTrials && elapsed() * (done + 1) / done > request_->seconds) {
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
    std::vector<std::string> failures_;
    bool has_trials_ = false;
};

}  // namespace

RecordOutcome record(const RecordRequest& request, const std::atomic<bool>& cancel,
                     const std::function<void(const Progress&)>& on_progress) {
    return Recorder(request, cancel, on_progress).run();
}

}  // namespace opscope::profiler
