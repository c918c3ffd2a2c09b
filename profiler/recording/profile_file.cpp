#include "profiler/recording/profile_file.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "common/error.h"
#include "common/text.h"
#include "profiler/recording/machine.h"
#include "profiler/worker/counters.h"
#include "storage/file/reader.h"
#include "storage/traces/import.h"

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

bool is_utf8(const std::string& text) {
    return std::ranges::none_of(
        from_utf8(text), [](char32_t letter) { return letter >= 0xD800 && letter < 0xE000; });
}

const fs::path& checked_output(const RecordRequest& request) {
    std::vector<std::string> read;
    for (const Experiment& experiment : request.experiments) {
        experiment.check();
        read.insert(read.end(), {experiment.data, experiment.calibration_data, experiment.labels});
        std::vector<std::string> models = experiment.models;
        std::ranges::transform(experiment.builds, std::back_inserter(models), &BuildSpec::model);
        for (const std::string& model : models) {
            read.push_back(model);
            if (std::error_code ignored;
                fs::is_regular_file(model, ignored) && fs::exists(request.output, ignored)) {
                std::ranges::copy(files_of_model(model), std::back_inserter(read));
            }
        }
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

// A recorder that is killed at its very start leaves such a file.
void remove_if_empty(const fs::path& path) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && fs::is_empty(path, ignored)) {
        require_no_recorder(path);
        fs::remove(path, ignored);
    }
}

// The trials that an earlier replacement left are neither lost nor in the way. Gives their place.
fs::path make_room_for_replacement(const fs::path& target, bool force) {
    require_replaceable(target, force);
    const fs::path partial = partial_path(target);
    std::error_code ignored;
    if (!fs::exists(target, ignored)) {
        return {};
    }
    remove_if_empty(partial);
    if (!fs::is_regular_file(partial, ignored) || !storage::is_profile(partial)) {
        return {};
    }
    require_no_recorder(partial);
    std::string place;
    for (int number = 1; place.empty() || fs::exists(fs::symlink_status(place)); ++number) {
        place = fmt::format("{}.{}", partial.string(), number);
    }
    fs::rename(partial, place);
    fs::rename(partial.string() + "-journal", place + "-journal", ignored);  // left by a crash
    return place;
}

std::optional<fs::path> left_to_resume(const fs::path& target, bool force) {
    std::error_code ignored;
    fs::path path = partial_path(target);
    if (fs::exists(path, ignored)) {
        require_replaceable(target, force);
    } else {
        path = target;
    }
    remove_if_empty(path);
    return fs::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

}  // namespace

ProfileFile::ProfileFile(const RecordRequest& request)
    : target_(checked_output(request)),
      programs_(request),
      state_{fingerprint(request), programs_.hashes()} {
    storage::Profile header = header_of(request);
    state_.write(header.recording);
    if (const auto begun = request.resume ? left_to_resume(target_, request.force) : std::nullopt) {
        path_ = *begun;
        take_up(header);
    } else {
        set_aside_ = make_room_for_replacement(target_, request.force);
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
    require_same_request(path_, earlier_, header, programs_);
    writer_.emplace(path_);
    recording_ = earlier_.recording;
    has_trials_ = std::ranges::any_of(earlier_.cases, has_any_trial);
    const std::optional<Checkpoint> checkpoint = ResumeState::read(recording_, path_).unfinished;
    if (checkpoint && earlier(checkpoint->case_id) != nullptr) {
        interrupted_ = checkpoint;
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

void ProfileFile::require_same_programs() {
    if (const std::vector<std::string> changed = programs_.changed(); !changed.empty()) {
        throw std::runtime_error(
            fmt::format("the {} changed during the recording", join(changed, " and the ")));
    }
}

void ProfileFile::save(const std::optional<Checkpoint>& checkpoint) {
    state_.programs = programs_.hashes();
    state_.unfinished = checkpoint;
    state_.write(recording_);
    writer_->set_recording(recording_);
}

void ProfileFile::begin_case(const storage::Case& model_case, const Checkpoint& checkpoint) {
    programs_.forget_written_arguments();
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
    save(std::nullopt);
}

void ProfileFile::finish() {
    if (path_ != target_) {
        fs::rename(path_, target_);
        path_ = target_;
    }
}

}  // namespace opscope::profiler
