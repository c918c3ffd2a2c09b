#include "profiler/recording/profile_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/recording/destination.h"
#include "profiler/recording/identity.h"
#include "profiler/recording/machine.h"
#include "profiler/worker/counters.h"
#include "storage/file/reader.h"

namespace opscope::profiler {
namespace {

storage::Profile header_of(const RecordRequest& request) {
    storage::Profile header{.tolerance = request.tolerance, .machine = describe_machine()};
    const Experiment& first = request.experiments.at(0);
    header.recording = {{"started", present_time()},
                        {"seconds", fmt::format("{:g}", first.seconds)},
                        {"seed", std::to_string(request.seed)},
                        {"data", first.data.empty() ? "generated" : public_name(first.data)}};
    header.recording.merge(identity_of(request));
    if (const auto reason = why_not_countable(hardware_counters())) {
        header.recording["no counters"] = *reason;
    }
    if (!request.study.empty()) {
        header.recording["study"] = request.study;
    }
    return header;
}

bool has_any_trial(const storage::Case& model_case) {
    return std::ranges::any_of(model_case.builds,
                               [](const storage::Build& build) { return !build.trials.empty(); });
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
