// The profile while it is recorded: a new file, or under --resume one that was left unfinished.
#pragma once

#include <optional>

#include "common/recorder_lock.h"
#include "profiler/recording/resuming.h"
#include "storage/file/writer.h"

namespace opscope::profiler {

class ProfileFile {
public:
    /// A new file is removed again unless it gets a trial. An earlier one is never removed.
    explicit ProfileFile(const RecordRequest& request);

    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] bool has_trials() const { return has_trials_; }
    /// For the end of an error's message. Empty unless this command has added a trial.
    [[nodiscard]] std::string what_is_kept() const;
    /// The case as an earlier recording left it, if that finished any trial of it.
    [[nodiscard]] const storage::Case* earlier(int case_id) const;
    /// Of the case, among those, that was cut short.
    [[nodiscard]] const std::optional<Checkpoint>& interrupted() const { return interrupted_; }

    /// Where an earlier FILE.partial was moved to make room, if one was.
    [[nodiscard]] const fs::path& set_aside() const { return set_aside_; }

    /// Throws if a program has changed since the recording began.
    void require_same_programs();

    /// Whether `begin_case` was last called for this case.
    [[nodiscard]] bool has_begun(int case_id) const { return begun_case_ == case_id; }

    /// Takes the place of an earlier attempt that had no trial.
    void begin_case(const storage::Case& model_case, const Checkpoint& checkpoint);
    void add_trial(int number, storage::Conditions conditions,
                   const std::vector<storage::TrialRecord>& records, const Checkpoint& checkpoint);
    void end_case();
    [[nodiscard]] storage::ProfileWriter& writer() { return *writer_; }

    /// Lets FILE.partial take the place of FILE.
    void finish();

private:
    void take_up(const storage::Profile& header);
    void save(const std::optional<Checkpoint>& checkpoint);

    fs::path target_;
    fs::path path_;
    fs::path set_aside_;
    Programs programs_;
    ResumeState state_;
    std::optional<OutputFile> created_;
    std::optional<RecorderLock> lock_;
    std::optional<storage::ProfileWriter> writer_;
    storage::Profile earlier_;
    storage::Properties recording_;
    std::optional<Checkpoint> interrupted_;
    int begun_case_ = 0;
    bool has_trials_ = false;
    bool has_new_trials_ = false;
};

}  // namespace opscope::profiler
