// Writes a profile as it is recorded. Each call is one transaction, so a crash loses only the
// trial in progress.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "common/files.h"
#include "storage/timeline/activity.h"

namespace SQLite {  // NOLINT(readability-identifier-naming): the library's name
class Database;
}

namespace opscope::storage {

class TimelineWriter;

/// A build's part in a trial, with the events of the runs that were sampled.
struct TrialRecord {
    std::string build;
    Trial trial;
    std::map<int, std::vector<Event>> events;         ///< by run
    std::map<int, std::vector<Activity>> activities;  ///< of those runs, on a GPU
    Figures counts;  ///< added to the build's figures of the same names
};

class ProfileWriter {
public:
    /// `path` is an empty file, or none. Only the profile's settings are taken from `header`.
    ProfileWriter(const fs::path& path, const Profile& header);
    /// Goes on with a profile of the present format, which `read_profile` has found sound.
    explicit ProfileWriter(const fs::path& path);
    ProfileWriter(const ProfileWriter&) = delete;
    ProfileWriter& operator=(const ProfileWriter&) = delete;
    ~ProfileWriter();

    /// The case and its builds, without their trials.
    void add_case(const Case& model_case);
    /// A trace does not tell the conditions.
    void add_trial(int case_id, int number, std::optional<Conditions> conditions,
                   const std::vector<TrialRecord>& records);
    /// All events of a build at once, in place of those of its trials. The case may come later.
    void add_timeline(int case_id, const std::string& build,
                      const std::function<void(TimelineWriter&)>& fill);
    /// Replaces those of the same names.
    void set_figures(int case_id, const Figures& figures);
    void set_failure(int case_id, const std::string& build, const std::string& failure);
    /// A warning that is already there is not repeated.
    void add_warning(const std::string& text);
    void set_complete(bool complete = true);
    /// Replaces `Profile::recording`.
    void set_recording(const Properties& recording);
    /// Of a case that is to be recorded again. It must have no timeline.
    void remove_case(int case_id);

    /// Makes one transaction of the calls in `work`, for a file that is of no use unless it is
    /// whole.
    void at_once(const std::function<void()>& work);

private:
    template <typename Work>
    void transact(const Work& work);
    void add_build(int case_id, const Build& build);
    void add_record(int64_t build_id, const TrialRecord& record);

    std::unique_ptr<SQLite::Database> database_;
    std::map<std::pair<int, std::string>, int64_t> build_ids_;
    bool at_once_ = false;
};

}  // namespace opscope::storage
