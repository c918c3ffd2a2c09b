// The recorder's handle on a worker. The worker runs only while it answers a request.
#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <stdexcept>
#include <string>
#include <vector>

#include "profiler/launch/process.h"
#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

/// The worker died or broke the protocol. That costs its build, and no other.
class WorkerFailure : public std::runtime_error {
public:
    explicit WorkerFailure(const std::string& cause, const std::string& detail = "")
        : std::runtime_error(detail.empty() ? cause : cause + ": " + detail), cause_(cause) {}

    /// Without the worker's own words, which may hold paths and so stay out of the profile.
    [[nodiscard]] const char* cause() const { return cause_.what(); }

private:
    std::runtime_error cause_;
};

/// Thrown out of a wait when the user has asked to stop.
class Cancelled : public std::runtime_error {
public:
    Cancelled()
        : std::runtime_error("stopped before the first trial ended, so nothing was saved") {}
};

class Worker {
public:
    static constexpr double kUsualPatience = 4 * 3600;

    /// Starts the command, and waits for its greeting. A worker that takes more than
    /// `patience_seconds` over one answer has failed.
    Worker(const std::vector<std::string>& command, const std::vector<int>& cpus,
           const std::atomic<bool>& cancel, double patience_seconds = kUsualPatience)
        : Worker(std::make_unique<Process>(command, cpus), cancel, patience_seconds) {}
    Worker(std::unique_ptr<Process> process, const std::atomic<bool>& cancel,
           double patience_seconds);

    [[nodiscard]] const Process& process() const { return *process_; }
    void set_patience(double seconds) { patience_seconds_ = seconds; }

    [[nodiscard]] const storage::Properties& versions() const { return versions_; }

    /// Whether it answers one of the requests that a worker need not know.
    [[nodiscard]] bool offers(const std::string& request) const {
        return offers_.contains(request);
    }

    /// Whether `describe` must give it the model's nodes, as the built-in worker reads them.
    [[nodiscard]] bool needs_nodes() const { return needs_nodes_; }
    /// Whether its profiled runs take a second instance, which it must load first.
    [[nodiscard]] bool profiles_separately() const { return profiles_separately_; }
    /// The smallest change in an operator's time that it can tell, or 0 if it does not say.
    [[nodiscard]] int64_t resolution_ns() const { return resolution_ns_; }

    /// Resumes the worker, sends the request, waits for the reply, and pauses the worker again.
    /// A reply that blames the input becomes an InputError.
    Json ask(const Json& request) {
        send(request);
        return await_reply();
    }
    /// Its two halves, between which the worker runs.
    void send(const Json& request);
    Json await_reply();

private:
    Json receive(double patience_seconds);
    [[noreturn]] void report_death() const;

    std::unique_ptr<Process> process_;
    Channel channel_;
    const std::atomic<bool>* cancel_;
    double patience_seconds_;
    storage::Properties versions_;
    std::set<std::string> offers_;
    bool needs_nodes_ = false;
    bool profiles_separately_ = false;
    int64_t resolution_ns_ = 0;
};

inline void expect_of_worker(bool condition, const std::string& what) {
    if (!condition) {
        throw WorkerFailure("the worker's reply does not follow the protocol: " + what);
    }
}

/// Runs `work`, and turns a reply that lacks a field into a WorkerFailure.
template <typename Work>
auto reading_replies(const Work& work) {
    try {
        return work();
    } catch (const Json::exception& error) {
        throw WorkerFailure("the worker's reply does not follow the protocol", error.what());
    }
}

}  // namespace opscope::profiler
