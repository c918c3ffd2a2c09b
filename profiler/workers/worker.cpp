#include "profiler/workers/worker.h"

#include <poll.h>

#include <thread>

#include "common/error.h"

namespace opscope::profiler {

Worker::Worker(const std::vector<std::string>& command, const std::vector<int>& cpus,
               const std::atomic<bool>& cancel)
    : process_(command, cpus), channel_(process_.socket()), cancel_(&cancel) {
    reading_replies([&] {
        const Json greeting = receive();
        if (const int version = greeting.at("protocol"); version != kProtocolVersion) {
            throw WorkerFailure(
                fmt::format("the worker speaks protocol {}, and this Opscope speaks {}", version,
                            kProtocolVersion));
        }
        versions_ = greeting.value("versions", storage::Properties{});
        offers_ = greeting.value("offers", offers_);
    });
    process_.pause();
}

Json Worker::ask(const Json& request) {
    process_.resume();
    if (!channel_.send(request)) {
        report_death();
    }
    Json reply = receive();
    process_.pause();
    if (reply.contains("error")) {
        const std::string message = reply["error"];
        if (reply.value("bad_input", false)) {
            throw InputError(message);
        }
        throw WorkerFailure("the run failed", message);
    }
    return reply;
}

Json Worker::receive() {
    // Waking more often would disturb the worker that is being timed. Ctrl-C ends the wait at once.
    constexpr int kWakeMs = 250;
    while (true) {
        if (*cancel_) {
            throw Cancelled();
        }
        if (const auto line = channel_.take_line()) {
            Json message = Json::parse(*line, nullptr, false);
            if (!message.is_object()) {
                throw WorkerFailure("the worker's reply is not a JSON object", line->substr(0, 80));
            }
            return message;
        }
        pollfd waiting{process_.socket(), POLLIN, 0};
        // A child of the worker may keep the socket open after the worker has died.
        if (poll(&waiting, 1, kWakeMs) > 0 ? !channel_.fill() : process_.ending().has_value()) {
            report_death();
        }
    }
}

void Worker::report_death() const {
    // The socket closes a moment before the process counts as ended.
    for (int wait = 0; wait < 500 && !process_.ending(); ++wait) {
        std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    throw WorkerFailure("the worker " + process_.ending().value_or("closed its channel"),
                        process_.last_words());
}

}  // namespace opscope::profiler
