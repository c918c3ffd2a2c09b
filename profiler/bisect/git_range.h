// The commits from a good one to a bad one, each checked out in a worktree of its own.
#pragma once

#include <atomic>
#include <string>
#include <vector>

#include "common/child.h"

namespace opscope::profiler {

struct Revision {
    std::string id;       ///< a commit's whole hash, or a model as the user wrote it
    std::string name;     ///< of its build
    std::string subject;  ///< of a commit
    bool is_merge = false;
};

/// Of the repository that the present folder lies in: `good`, and the first parents up to `bad`.
std::vector<Revision> commits_between(const std::string& good, const std::string& bad,
                                      const std::atomic<bool>& cancel);

/// Worktrees that are removed again. The user's own is never touched, and no hook of Git's runs.
class Worktrees {
public:
    /// Removes those that a command which was killed has left in `folder`.
    Worktrees(fs::path folder, const std::atomic<bool>& cancel);
    Worktrees(const Worktrees&) = delete;
    Worktrees& operator=(const Worktrees&) = delete;
    ~Worktrees();

    /// Gives the place in the new worktree that matches the present folder.
    fs::path check_out(const std::string& commit);

    /// Runs the user's command through the shell, with these variables, each as NAME=VALUE.
    [[nodiscard]] int run(const std::string& command, const fs::path& place,
                          const std::vector<std::string>& variables, const fs::path& log) const;

    /// The ONNX files in or below `place`, or only those that the commit does not hold as they are.
    [[nodiscard]] std::vector<std::string> models_in(const fs::path& place, bool only_built) const;

private:
    void remove_all() const;

    fs::path folder_;
    const std::atomic<bool>* cancel_;
    std::string prefix_;
};

}  // namespace opscope::profiler
