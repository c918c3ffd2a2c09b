#include "profiler/recording/profile_file.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>
#include <sstream>

#include "common/error.h"
#include "common/text.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/resuming.h"
#include "profiler/worker/counters.h"
#include "storage/file/reader.h"

namespace opscope::profiler {
namespace {

// The key of `Profile::recording` that holds the checkpoint, while a case is being recorded.
constexpr const char* kStanding = "unfinished case";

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
                        {"request", fingerprint(request)},
                        {"data", first.data.empty() ? "generated" : public_name(first.data)}};
    if (const auto reason = why_not_countable(hardware_counters())) {
        header.recording["no counters"] = *reason;
    }
    if (!request.study.empty()) {
        header.recording["study"] = request.study;
    }
    return header;
}

bool is_utf8(const std::string& text) {
    return std::ranges::none_of(
        from_utf8(text), [](char32_t letter) { return letter >= 0xD800 && letter < 0xE000; });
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
        require(is_utf8(path),
                "{}: the path is not UTF-8, so no worker can be told it; rename it, or link to it",
                path);
    }
    return request.output;
}

bool has_any_trial(const storage::Case& model_case) {
    return std::ranges::any_of(model_case.builds,
                               [](const storage::Build& build) { return !build.trials.empty(); });
}

// An empty file, as a recorder leaves that is killed at its very start, is removed.
std::optional<fs::path> left_to_resume(const fs::path& target, bool force) {
    std::error_code ignored;
    fs::path path = partial_path(target);
    if (fs::exists(path, ignored)) {
        require_replaceable(target, force);
    } else {
        path = target;
    }
    if (fs::is_regular_file(path, ignored) && fs::is_empty(path, ignored)) {
        require_no_recorder(path);
        fs::remove(path, ignored);
    }
    return fs::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

}  // namespace

ProfileFile::ProfileFile(const RecordRequest& request) : target_(checked_output(request)) {
    const storage::Profile header = header_of(request);
    if (const auto begun = request.resume ? left_to_resume(target_, request.force) : std::nullopt) {
        path_ = *begun;
        take_up(header);
    } else {
        path_ = created_.emplace(target_, request.force).path();
        lock_.emplace(path_);
        writer_.emplace(path_, header);
        recording_ = header.recording;
    }
}

void ProfileFile::take_up(const storage::Profile& header) {
    open_for_reading(path_);  // for its words on what is no file
    lock_.emplace(path_);
    earlier_ = storage::read_profile(path_);
    require_same_request(path_, earlier_, header);
    writer_.emplace(path_);
    recording_ = earlier_.recording;
    has_trials_ = std::ranges::any_of(earlier_.cases, has_any_trial);
    if (recording_.contains(kStanding)) {
        Checkpoint checkpoint;
        std::istringstream numbers(recording_[kStanding]);
        numbers >> checkpoint.case_id >> checkpoint.planned >> checkpoint.seconds;
        require(!numbers.fail(), "{}: is damaged (a field is not valid); record it again",
                path_.string());
        if (earlier(checkpoint.case_id) != nullptr) {
            interrupted_ = checkpoint;
        }
    }
}

const storage::Case* ProfileFile::earlier(int case_id) const {
    const auto found = std::ranges::find(earlier_.cases, case_id, &storage::Case::id);
    return found != earlier_.cases.end() && has_any_trial(*found) ? &*found : nullptr;
}

std::string ProfileFile::what_is_kept() const {
    return has_new_trials_
               ? fmt::format("; {} keeps its finished trials, and --resume goes on", path_.string())
               : "";
}

void ProfileFile::save(const Checkpoint& checkpoint) {
    recording_[kStanding] =
        fmt::format("{} {} {:.3f}", checkpoint.case_id, checkpoint.planned, checkpoint.seconds);
    writer_->set_recording(recording_);
}

void ProfileFile::begin_case(const storage::Case& model_case, const Checkpoint& checkpoint) {
    writer_->at_once([&] {
        if (std::ranges::count(earlier_.cases, model_case.id, &storage::Case::id) > 0) {
            writer_->remove_case(model_case.id);
        }
        writer_->set_complete(false);
        writer_->add_case(model_case);
        save(checkpoint);
    });
    begun_case_ = model_case.id;
}

void ProfileFile::add_trial(int number, storage::Conditions conditions,
                            const std::vector<storage::TrialRecord>& records,
                            const Checkpoint& checkpoint) {
    writer_->at_once([&] {
        writer_->add_trial(checkpoint.case_id, number, conditions, records);
        save(checkpoint);
    });
    has_trials_ = has_new_trials_ = true;
    if (created_) {
        created_->keep();
    }
}

void ProfileFile::end_case() {
    recording_.erase(kStanding);
    writer_->set_recording(recording_);
}

void ProfileFile::finish() {
    if (path_ != target_) {
        fs::rename(path_, target_);
        path_ = target_;
    }
}

}  // namespace opscope::profiler
