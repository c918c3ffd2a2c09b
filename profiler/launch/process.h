// A child process in a group of its own, which can be paused and which dies with its parent.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "common/descriptor.h"

namespace opscope::profiler {

/// The kernel kills the child when the *thread* that started it ends, so that thread must outlive
/// this object.
class Process {
public:
    /// The child gets a socket as descriptor 3, and runs on `cpus` unless that is empty.
    Process(const std::vector<std::string>& command, const std::vector<int>& cpus);
    Process(const Process&) = delete;
    Process& operator=(const Process&) = delete;
    ~Process();

    [[nodiscard]] pid_t id() const { return id_; }
    [[nodiscard]] int socket() const { return socket_.get(); }

    /// Returns once the process has stopped, or ended.
    void pause() const;
    void resume() const;
    /// Returns at once. The destructor waits.
    void kill() const;

    /// How the process ended, in words; nothing while it lives.
    [[nodiscard]] std::optional<std::string> ending() const;
    /// The last line or two that it printed.
    [[nodiscard]] std::string last_words() const;

private:
    Descriptor socket_;
    Descriptor output_;
    pid_t id_ = -1;
};

}  // namespace opscope::profiler
