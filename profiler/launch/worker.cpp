#include "profiler/launch/worker.h"

#include <poll.h>

#include <thread>

#include "common/error.h"

namespace opscope::profiler {

Worker::Worker(std::unique_ptr<Process> process, const std::atomic<bool>& cancel,
               double patience_seconds)
    : process_(std::move(process)),
      channel_(process_->socket()),
      cancel_(&cancel),
      patience_seconds_(patience_seconds) {
    constexpr double kLongestStart = 120;
    reading_replies([&] {
        const Json greeting =
            receive(patience_seconds == kUsualPatience ? kLongestStart : patience_seconds);
        if (const int version = greeting.at("protocol"); version != kProtocolVersion) {
            throw WorkerFailure(
                fmt::format("the worker speaks protocol {}, and this Opscope speaks {}", version,
                            kProtocolVersion));
        }
        versions_ = greeting.value("versions", storage::Properties{});
        offers_ = greeting.value("offers", offers_);
        needs_nodes_ = greeting.value("needs", std::set<std::string>{}).contains("nodes");
        profiles_separately_ = greeting.value("profiling", "") == "separate";
        resolution_ns_ = greeting.value("resolution_ns", int64_t{0});
    });
    process_->pause();
}

void Worker::send(const Json& request) {
    process_->resume();
    if (!channel_.send(request)) {
        report_death();
    }
}

Json Worker::await_reply() {
    Json reply = receive(patience_seconds_);
    process_->pause();
    if (reply.contains("error")) {
        const std::string message = reply["error"];
        if (reply.value("bad_input", false)) {
            throw InputError(message);
        }
        throw WorkerFailure("the run failed", message);
    }
    return reply;
}

Json Worker::receive(double patience_seconds) {
    // Waking more often would disturb the worker that is being timed. Ctrl-C ends the wait at once.
    constexpr int kWakeMs = 250;
    // Counted in waits and not by the clock, so that a recorder that was suspended blames no one.
    for (int64_t waits = 0;;) {
        if (*cancel_) {
            throw Cancelled();
        }
        if (const auto line = channel_.take_line()) {
            Json message = Json::parse(*line, nullptr, false);
            if (!message.is_object()) {
                throw WorkerFailure(
                    "the worker's reply is not a JSON object",
                    line->substr(0, 80) + (process_->last_words().empty()
                                               ? ""
                                               : "; it last printed: " + process_->last_words()));
            }
            return message;
        }
        pollfd waiting{process_->socket(), POLLIN, 0};
        // A child of the worker may keep the socket open after the worker has died.
        const bool has_bytes = poll(&waiting, 1, kWakeMs) > 0;
        if (has_bytes ? !channel_.fill() : process_->ending().has_value()) {
            report_death();
        }
        if (!has_bytes && static_cast<double>(++waits * kWakeMs) > 1000 * patience_seconds) {
            throw WorkerFailure(
                fmt::format("the worker gave no answer in {:g} s (--timeout sets the limit)",
                            patience_seconds),
                process_->last_words());
        }
    }
}

void Worker::report_death() const {
    // The socket closes a moment before the process counts as ended.
    for (int wait = 0; wait < 500 && !process_->ending(); ++wait) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    throw WorkerFailure("the worker " + process_->ending().value_or("closed its channel"),
                        process_->last_words());
}

}  // namespace opscope::profiler
