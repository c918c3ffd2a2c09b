// A recording that runs with nobody watching. All that it needs and tells lies in one folder.
#pragma once

#include "profiler/protocol/protocol.h"
#include "profiler/recording/recorder.h"

namespace opscope::profiler {

/// How a job ended.
struct JobResult {
    std::vector<std::string> failures;  ///< as in `RecordOutcome`
    std::string error;                  ///< what it threw, if anything
    bool bad_input = false;
};

// NOLINTNEXTLINE: the library's macro
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(JobResult, failures, error, bad_input)

class JobFolder {
public:
    explicit JobFolder(fs::path path) : path_(std::move(path)) {}

    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] fs::path profile() const { return path_ / "profile.opscope"; }
    [[nodiscard]] fs::path log() const { return path_ / "log"; }

    /// Readies it to run, or to go on with the profile that it has. A job that `may_move` can be
    /// killed and started again elsewhere. `inputs` stands for the files that it reads.
    void prepare(const RecordRequest& request, const std::string& inputs, bool may_move) const;
    /// Whether it was last readied for just these.
    [[nodiscard]] bool is_for(const RecordRequest& request, const std::string& inputs) const;

    /// Records, and leaves a result unless a signal stops it. Gives whether it left one.
    [[nodiscard]] bool run() const;
    /// Makes it end as Ctrl-C would, and still leave a result.
    void ask_to_stop() const;

    [[nodiscard]] bool is_running() const;
    [[nodiscard]] bool has_started() const;
    [[nodiscard]] std::optional<JobResult> result() const;
    /// What it has told since the last call.
    std::vector<Progress> news();

private:
    fs::path path_;
    std::streamoff news_read_ = 0;
};

}  // namespace opscope::profiler
