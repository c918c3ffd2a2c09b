#include "profiler/recording/recorder.h"

#include <algorithm>
#include <list>

#include "common/clock.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/recording/case_recorder.h"
#include "profiler/recording/generation_case.h"
#include "profiler/request/model_names.h"
#include "profiler/request/runtimes.h"
#include "storage/traces/privacy.h"

namespace opscope::profiler {
namespace {

// An error's words as a profile may hold them: with base names for paths.
std::string public_words(std::string text, const Workload& workload) {
    const Experiment& experiment = *workload.experiment;
    std::vector<std::string> paths{workload.model,
                                   experiment.data,
                                   experiment.calibration_data,
                                   experiment.labels,
                                   experiment.generation.prompt_file,
                                   experiment.generation.tokenizer};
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

double seconds_of(const RecordRequest& request) {
    double seconds = 0;
    for (const Experiment& experiment : request.experiments) {
        seconds += experiment.seconds *
                   static_cast<double>(experiment.models.size() * experiment.sweep.size());
    }
    return seconds;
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
        : state_{&request, &cancel, ProfileFile(request)},
          on_progress_(&on_progress),
          names_(model_names(request)) {}

    RecordOutcome run() {
        if (const fs::path& place = state_.file.set_aside(); !place.empty()) {
            (*on_progress_)({.warning = fmt::format(
                                 "the trials that an earlier recording left in {} are now in {}",
                                 state_.file.path().string(), place.string())});
        }
        try {
            prepare_workloads();
            const std::vector<size_t> positions = cases_to_record();
            for (const size_t position : positions) {
                later_seconds_ += workloads_[position].experiment->seconds;
            }
            for (const size_t position : positions) {
                record_or_abandon(position);
            }
            spend_spare_time();
            if (state_.file.has_trials()) {
                state_.file.writer().set_complete();
            }
        } catch (const Cancelled&) {
            if (!state_.file.has_trials()) {
                throw;
            }
            // A failure, or a script would go on to judge the older profile as the new one.
            if (state_.file.path() != state_.request->output) {
                state_.failures.push_back(fmt::format("stopped before the end, so {} is as it was",
                                                      state_.request->output.string()));
            }
        } catch (const InputError& error) {
            throw InputError(error.what() + state_.file.what_is_kept());
        } catch (const std::runtime_error& error) {
            throw std::runtime_error(error.what() + state_.file.what_is_kept());
        }
        const bool bad_input = !state_.failures.empty() && bad_inputs_ == state_.failures.size();
        if (!state_.file.has_trials()) {
            require(!bad_input, "{}", join(state_.failures, "; "));
            throw std::runtime_error(join(state_.failures, "; "));
        }
        if (state_.failures.empty()) {
            state_.file.finish();
        }
        return {state_.file.path(), state_.failures, bad_input};
    }

private:
    // Does `work` for a case. Among many models, the failure of one costs only its own cases.
    template <typename Work>
    std::optional<Refusal> refusal_of(const Workload& workload, const Work& work) {
        const auto named = [&](const std::string& text) {
            return text.starts_with(workload.model) ? text : workload.header.model + ": " + text;
        };
        if (!state_.has_many_models() || state_.file.earlier(workload.header.id) != nullptr) {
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
        for (const Experiment& experiment : state_.request->experiments) {
            for (const std::string& model : experiment.models) {
                // On a command line, a path that leads nowhere is a slip of the hand.
                if (state_.request->study.empty() && is_path(model) &&
                    !fs::exists(model_file(model))) {
                    open_for_reading(model_file(model));
                }
                (*on_progress_)({0, "reading " + names_.at(model), seconds_of(*state_.request)});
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
                                         .model = names_.at(model),
                                         .train = experiment.training.has_value(),
                                         .label = experiment.label}};
            const int64_t start = now_ns();
            const auto refusal = refusal_of(workload, [&] {
                const auto prepare = experiment.generation ? prepare_generation : prepare_workload;
                workload = prepare(*state_.request, experiment, model, dims, scratch_.path(),
                                   *state_.cancel);
                workload.header.id = id;
                workload.header.model = names_.at(model);
            });
            if (refusal) {
                refusals_[workloads_.size()] = *refusal;
            }
            workloads_.push_back(std::move(workload));
            reading_seconds_.push_back(seconds_since(start));
        }
        for (size_t i = first;
             i < workloads_.size() && experiment.times_preparing() && experiment.sweep.size() > 1;
             ++i) {
            workloads_[i].earlier_input_files =
                workloads_[i + 1 < workloads_.size() ? i + 1 : i - 1].input_files;
        }
    }

    // Checks those that the file has. It notes the checkpoint of one case only, so the one that was
    // cut short comes first.
    std::vector<size_t> cases_to_record() {
        std::vector<size_t> positions;
        for (size_t position = 0; position < workloads_.size(); ++position) {
            const int id = workloads_[position].header.id;
            if (state_.file.earlier(id) == nullptr) {
                positions.push_back(position);
                continue;
            }
            CaseBuilds(state_, workloads_[position]).check_earlier(*state_.file.earlier(id));
            if (state_.file.interrupted() && state_.file.interrupted()->case_id == id) {
                positions.insert(positions.begin(), position);
            }
        }
        return positions;
    }

    void record_or_abandon(size_t position) {
        const Workload& workload = workloads_[position];
        later_seconds_ -= workload.experiment->seconds;
        const auto record_case = [&] {
            auto recorder = std::make_unique<CaseRecorder>(
                state_, workload, reading_seconds_[position],
                [this](Progress progress) { report(std::move(progress)); });
            recorder->record();
            spare_seconds_ += recorder->seconds_left();
            if (recorder->is_open() && state_.request->stops_early) {
                undecided_.push_back(std::move(recorder));
            }
        };
        const std::optional<Refusal> refusal =
            refusals_.contains(position) ? refusals_[position] : refusal_of(workload, record_case);
        if (refusal) {
            abandon_case(state_, workload, refusal->cause);
            if (std::ranges::count(state_.failures, refusal->message) == 0) {
                state_.failures.push_back(refusal->message);
                bad_inputs_ += refusal->bad_input ? 1 : 0;
            }
        }
        state_.file.end_case();
    }

    // What the decided cases have left goes to the others, in equal shares.
    void spend_spare_time() {
        for (; !undecided_.empty() && spare_seconds_ > 0; undecided_.pop_front()) {
            const double share = spare_seconds_ / static_cast<double>(undecided_.size());
            spare_seconds_ -= share;
            undecided_.front()->extend(share);
            spare_seconds_ += undecided_.front()->seconds_left();
            state_.file.end_case();
        }
    }

    void report(Progress progress) {
        const double spent = seconds_since(start_ns_);
        progress.seconds_left += later_seconds_ + std::max(spare_seconds_, 0.0);
        fraction_ = std::max(fraction_, spent / (spent + progress.seconds_left));
        progress.fraction = fraction_;
        (*on_progress_)(progress);
    }

    RecordingState state_;
    const std::function<void(const Progress&)>* on_progress_;
    std::map<std::string, std::string> names_;  // of the models
    TemporaryFolder scratch_;
    std::vector<Workload> workloads_;
    std::map<size_t, Refusal> refusals_;   // of the workloads that could not be prepared
    size_t bad_inputs_ = 0;                // among the failures
    std::vector<double> reading_seconds_;  // by workload
    std::list<std::unique_ptr<CaseRecorder>> undecided_;
    int64_t start_ns_ = now_ns();
    double later_seconds_ = 0;  // of the cases after the present one
    double spare_seconds_ = 0;
    double fraction_ = 0;
};

}  // namespace

RecordOutcome record(const RecordRequest& request, const std::atomic<bool>& cancel,
                     const std::function<void(const Progress&)>& on_progress) {
    return Recorder(request, cancel, on_progress).run();
}

}  // namespace opscope::profiler
