// The fresh instances of one build, one after another: each a new worker, or forked from a parent.
#pragma once

#include "profiler/launch/worker.h"

namespace opscope::profiler {

class Instances {
public:
    Instances(std::vector<std::string> command, std::vector<int> cpus,
              const std::atomic<bool>& cancel, double patience_seconds)
        : command_(std::move(command)),
          cpus_(std::move(cpus)),
          cancel_(&cancel),
          patience_seconds_(patience_seconds) {}

    /// Lets the next one's process start, if it needs one, beside those of other builds.
    void launch();
    /// Lets a new worker that offers `fork` preload, beside those of other builds.
    void preload(const Json& load);
    /// Does both where they are still to do, and waits until the next instance can be loaded.
    void start(const Json& load);
    /// Between `start` and `end`.
    [[nodiscard]] Worker& present() { return *worker_; }
    /// Lets the present one begin to end, which `start` and `end` wait for.
    void dismiss();
    /// Leaves a parent alive.
    void end();
    /// Leaves no process, and cannot fail.
    void close();

    /// How long the present one's threads have waited for a processor since this was last asked.
    int64_t take_waited_ns();
    /// What it took to start the last parent. 0 if its worker does not fork.
    [[nodiscard]] double parent_seconds() const { return parent_seconds_; }
    void set_patience(double seconds);

private:
    [[nodiscard]] bool is_parent_due() const;

    std::vector<std::string> command_;
    std::vector<int> cpus_;
    const std::atomic<bool>* cancel_;
    double patience_seconds_;

    std::unique_ptr<Process> launched_;
    std::unique_ptr<Worker> worker_;
    std::unique_ptr<Worker> dying_;
    bool awaits_preload_ = false;
    bool awaits_exit_ = false;  ///< of a child
    int64_t launched_ns_ = 0;
    double parent_seconds_ = 0;
    int children_ = 0;  ///< of the parent so far
    pid_t present_ = 0;
    int64_t waited_ns_ = 0;
};

}  // namespace opscope::profiler
