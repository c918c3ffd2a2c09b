#include "profiler/remote/slurm.h"

#include <algorithm>
#include <thread>

#include "common/child.h"
#include "common/error.h"
#include "common/recorder_lock.h"
#include "common/text.h"
#include "profiler/launch/worker.h"
#include "profiler/recording/file_hashes.h"
#include "profiler/recording/identity.h"
#include "profiler/remote/delivery.h"
#include "profiler/remote/job.h"
#include "profiler/remote/luggage.h"
#include "profiler/remote/parts.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

// Its arguments are the program, the folder, and the number of the array's first job.
constexpr std::string_view kBatchScript = R"(#!/bin/sh
folder=$2/$(($3 + SLURM_ARRAY_TASK_ID))
exec "$1" agent "$folder" >>"$folder/log" 2>&1
)";

constexpr size_t kLongestArray = 1000;  // by Slurm's default MaxArraySize
constexpr int kMostSubmissions = 3;

class SlurmRecording {
public:
    SlurmRecording(const Place& place, const RecordRequest& request,
                   const std::atomic<bool>& cancel,
                   const std::function<void(const Progress&)>& on_progress)
        : place_(&place),
          request_(&request),
          cancel_(&cancel),
          on_progress_(&on_progress),
          folder_(fs::weakly_canonical(fs::absolute(request.output)).string() + ".jobs"),
          name_("opscope-" + text_hash(folder_.string()).substr(0, 12)),
          parts_(parts_of(request)) {
        for (size_t i = 0; i < parts_.size(); ++i) {
            jobs_.emplace_back(folder_ / std::to_string(i));
        }
    }

    RecordOutcome run() {
        const std::optional<fs::path> begun = reserve_output(*request_, *on_progress_);
        require(!begun || fs::exists(folder_),
                "{}: has no jobs to go on with in {}; it is finished, or was not recorded on Slurm",
                begun.value_or("").string(), folder_.string());
        std::vector<std::string> inputs;
        inputs.reserve(parts_.size());
        for (RequestPart& part : parts_) {
            inputs.push_back(inputs_of(part.request));
        }
        take_folder();
        try {
            keep_temporary_inputs(inputs.front());
            prepare(inputs);
            wait_for_queue();  // for those of an earlier command
            for (int round = 0; round < kMostSubmissions && submit(round); ++round) {
                wait_for_queue();
            }
        } catch (const Stopped&) {
            withdraw_jobs();
        } catch (const InputError&) {
            if (is_new_ && !has_submitted_) {
                fs::remove_all(folder_);
            }
            throw;
        }
        return conclude();
    }

private:
    // So that --resume does not merge the cases of two versions of a file.
    std::string inputs_of(RecordRequest& part) {
        std::vector<std::string> all{hashes_.of_file(request_->program)};
        for_each_path(part, [&](const std::string& path, PathKind kind) {
            // A worker may write to a file in its command, and the recorder knows how to tell.
            if (kind == PathKind::WordOfCommand || !is_path(path)) {
                return;
            }
            const std::vector<fs::path> files = files_at(path, kind);
            if (files.empty() && request_->study.empty() && !fs::exists(model_file(path))) {
                open_for_reading(model_file(path));  // for its words
            }
            for (const fs::path& file : files) {
                all.push_back(hashes_.of_file(file));
            }
        });
        return text_hash(join(all, " "));
    }

    void take_folder() {
        is_new_ = !fs::exists(folder_);
        require(is_new_ || fs::exists(folder_ / "job.sh"),
                "{}: is in the way of this recording's jobs; move it", folder_.string());
        require(
            is_new_ || request_->resume || request_->force,
            "{}: holds the jobs of an earlier recording; --resume goes on with them, and --force "
            "starts anew",
            folder_.string());
        require_no_recorder(folder_ / "job.sh");
        if (!is_new_ && !request_->resume) {
            withdraw_jobs();
            fs::path aside;
            for (int number = 1; aside.empty() || fs::exists(aside); ++number) {
                aside = fmt::format("{}.{}", folder_.string(), number);
            }
            fs::rename(folder_, aside);
            (*on_progress_)(
                {.warning = fmt::format("the jobs of an earlier recording are now in {}",
                                        aside.string())});
            is_new_ = true;
        }
        if (is_new_) {
            fs::create_directory(folder_);
            write_file(folder_ / "job.sh", kBatchScript, /*force=*/false);
            write_file(folder_ / "started", present_time(), /*force=*/false);
        }
        lock_.emplace(folder_ / "job.sh");
    }

    // The copy is named by its content, so --resume finds it, and never rewrites what a job reads.
    void keep_temporary_inputs(const std::string& hash) {
        if (place_->temporary_inputs.empty()) {
            return;
        }
        const fs::path kept = folder_ / ("inputs-" + hash);
        if (!fs::exists(kept)) {
            const fs::path partial = folder_ / "copying";
            fs::remove_all(partial);
            fs::copy(place_->temporary_inputs, partial, fs::copy_options::recursive);
            fs::rename(partial, kept);
        }
        const std::string old_place = place_->temporary_inputs.string();
        for (RequestPart& part : parts_) {
            Experiment& experiment = part.request.experiments[0];
            for (std::string* path : {&experiment.data, &experiment.calibration_data}) {
                if (path->starts_with(old_place)) {
                    path->replace(0, old_place.size(), kept.string());
                }
            }
        }
    }

    // A job that failed is tried again, so what it reads may have been mended.
    void prepare(const std::vector<std::string>& inputs) const {
        std::vector<size_t> afresh;
        for (size_t i = 0; i < jobs_.size(); ++i) {
            const std::optional<JobResult> result = jobs_[i].result();
            const bool has_failed = result && !(result->error.empty() && result->failures.empty());
            const bool is_same = jobs_[i].is_for(parts_[i].request, inputs[i]);
            require(is_same || has_failed || !jobs_[i].has_started(),
                    "{}: was begun by another request, or with other files or another build of "
                    "Opscope, for {}; repeat the command that made it, or record anew with --force",
                    folder_.string(), parts_[i].model);
            if (has_failed || !is_same) {
                afresh.push_back(i);
            }
        }
        for (const size_t i : afresh) {
            fs::remove_all(jobs_[i].path());
            jobs_[i].prepare(parts_[i].request, inputs[i], /*may_move=*/true);
        }
    }

    // Whole nodes by default, since two cases on one would disturb each other's times.
    [[nodiscard]] std::vector<std::string> batch_command(size_t first,
                                                         const std::string& tasks) const {
        std::vector<std::string> words{"sbatch", "--requeue", "--output=/dev/null", "--nodes=1"};
        if (std::ranges::none_of(place_->options, [](const std::string& option) {
                return option.starts_with("--oversubscribe") || option == "-s" ||
                       option.starts_with("--cpus-per-task") || option.starts_with("-c");
            })) {
            words.emplace_back("--exclusive");
        }
        words.insert(words.end(), place_->options.begin(), place_->options.end());
        words.insert(words.end(),
                     {"--job-name=" + name_, "--array=" + tasks, (folder_ / "job.sh").string(),
                      request_->program.string(), folder_.string(), std::to_string(first)});
        return words;
    }

    // Those that have no result. False if there are none.
    bool submit(int round) {
        size_t count = 0;
        for (size_t first = 0; first < jobs_.size(); first += kLongestArray) {
            std::vector<std::string> tasks;
            for (size_t i = first; i < std::min(first + kLongestArray, jobs_.size()); ++i) {
                if (!jobs_[i].result()) {
                    tasks.push_back(std::to_string(i - first));
                }
            }
            if (!tasks.empty()) {
                const Finished done =
                    run_to_end({batch_command(first, join(tasks, ","))}, *cancel_);
                require(done.status == 0, "Slurm refuses the jobs: {}", last_lines(done.errors));
                has_submitted_ = true;
            }
            count += tasks.size();
        }
        if (count > 0 && round > 0) {
            (*on_progress_)(
                {.warning = fmt::format("{} of the jobs ended without a result, and will run again",
                                        count)});
        }
        return count > 0;
    }

    // The state and the reason of each job. None if the controller does not answer.
    [[nodiscard]] std::optional<std::vector<std::string>> queue(const std::atomic<bool>& cancel) {
        const Finished listed = run_to_end(
            {{"squeue", "--noheader", "--all", "--array", "--name=" + name_, "--format=%T %r"}},
            cancel);
        if (listed.status != 0) {
            require(has_reached_slurm_, "squeue fails: {}", last_lines(listed.errors));
            return std::nullopt;
        }
        has_reached_slurm_ = true;
        std::vector<std::string> lines = split(listed.output, "\n");
        std::erase(lines, "");
        return lines;
    }

    void show(const std::optional<std::vector<std::string>>& queued) const {
        const auto done = std::ranges::count_if(
            jobs_, [](const JobFolder& job) { return job.result().has_value(); });
        std::string stage = fmt::format("Slurm: {} of {} jobs done", done, jobs_.size());
        std::map<std::string, int> states;
        for (const std::string& line : queued.value_or(std::vector<std::string>{})) {
            const size_t space = line.find(' ');
            ++states[to_lower(line.substr(0, space)) +
                     (line.starts_with("PENDING ") ? " (" + line.substr(space + 1) + ")" : "")];
        }
        for (const auto& [state, count] : states) {
            stage += fmt::format(", {} {}", count, state);
        }
        (*on_progress_)({static_cast<double>(done) / static_cast<double>(jobs_.size()),
                         stage + (queued ? "" : "; the controller does not answer")});
    }

    // It asks less and less often, since a controller serves everyone.
    void wait_for_queue() {
        using std::chrono::milliseconds;
        constexpr milliseconds kSlice{100};
        for (milliseconds pause = 5 * kSlice;; pause = std::min(pause * 11 / 10, 300 * kSlice)) {
            const auto queued = queue(*cancel_);
            if (queued && queued->empty()) {
                return;
            }
            show(queued);
            for (milliseconds slept{}; slept < pause && !*cancel_; slept += kSlice) {
                std::this_thread::sleep_for(kSlice);
            }
        }
    }

    void withdraw_jobs() {
        const std::atomic<bool> never{false};
        run_to_end({{"scancel", "--name=" + name_}}, never);
        for (auto queued = queue(never); queued && !queued->empty(); queued = queue(never)) {
            std::this_thread::sleep_for(std::chrono::milliseconds(500));
        }
    }

    RecordOutcome conclude() {
        const TemporaryFolder scratch;
        RecordOutcome outcome{scratch.path() / "merged.opscope", {}, true};
        std::vector<PartOutcome> outcomes;
        for (size_t i = 0; i < jobs_.size(); ++i) {
            const std::optional<JobResult> result = jobs_[i].result();
            outcomes.push_back({jobs_[i].profile(), result.has_value()});
            JobResult own = result.value_or(JobResult{});
            if (!result && !*cancel_) {
                own.error = fmt::format("its job ended {} times without a result (see {})",
                                        kMostSubmissions, jobs_[i].log().string());
            }
            if (!own.error.empty()) {
                own.failures.push_back(parts_[i].model + ": " + own.error);
            }
            for (const std::string& failure : own.failures) {
                outcome.bad_input &= own.bad_input;
                if (std::ranges::count(outcome.failures, failure) == 0) {
                    outcome.failures.push_back(failure);
                }
            }
        }
        outcome.bad_input &= !outcome.failures.empty();
        const bool have_ended = std::ranges::all_of(outcomes, &PartOutcome::has_ended);
        if (!merge_parts(*request_, parts_, outcomes, read_file(folder_ / "started"),
                         outcome.path)) {
            if (have_ended || *cancel_) {
                fs::remove_all(folder_);
            }
            if (*cancel_) {
                throw Cancelled();
            }
            require(!outcome.bad_input, "{}", join(outcome.failures, "; "));
            throw std::runtime_error(join(outcome.failures, "; "));
        }
        outcome = deliver(*request_, std::move(outcome));
        if (have_ended && outcome.failures.empty()) {
            lock_.reset();
            fs::remove_all(folder_);
        }
        return outcome;
    }

    const Place* place_;
    const RecordRequest* request_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    fs::path folder_;
    std::string name_;  // of all its jobs, by which they are found again
    std::vector<RequestPart> parts_;
    std::vector<JobFolder> jobs_;
    FileHashes hashes_;
    std::optional<RecorderLock> lock_;
    bool is_new_ = false;
    bool has_submitted_ = false;
    bool has_reached_slurm_ = false;
};

}  // namespace

RecordOutcome record_on_slurm(const Place& place, const RecordRequest& request,
                              const std::atomic<bool>& cancel,
                              const std::function<void(const Progress&)>& on_progress) {
    return SlurmRecording(place, request, cancel, on_progress).run();
}

}  // namespace opscope::profiler
