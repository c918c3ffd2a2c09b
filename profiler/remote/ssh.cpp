#include "profiler/remote/ssh.h"

#include <sys/utsname.h>

#include "common/error.h"
#include "common/text.h"
#include "profiler/launch/worker.h"
#include "profiler/remote/delivery.h"
#include "profiler/remote/job.h"
#include "profiler/remote/luggage.h"
#include "profiler/remote/request_json.h"
#include "profiler/remote/ssh_connection.h"

namespace opscope::profiler {
namespace {

// The same command from the same machine finds its recording again.
std::string job_key(const fs::path& output) {
    utsname system{};
    uname(&system);
    return text_hash(
        fmt::format("{} {}", system.nodename, fs::weakly_canonical(fs::absolute(output)).string()));
}

class SshRecording {
public:
    SshRecording(const Place& place, const RecordRequest& request, const std::atomic<bool>& cancel,
                 const std::function<void(const Progress&)>& on_progress)
        : place_(&place),
          request_(&request),
          cancel_(&cancel),
          on_progress_(&on_progress),
          begun_(reserve_output(request, on_progress)),
          luggage_(pack_luggage(request)),
          connection_(place, request.program, cancel, on_progress) {}

    RecordOutcome run() try {
        link().send({{"job", job_key(request_->output)},
                     {"request", request_to_json(luggage_.request)},
                     {"files", luggage_.hashes},
                     {"resume", request_->resume},
                     {"force", request_->force},
                     {"has_begun", begun_.has_value()}});
        send_files(next_with("wants"));
        has_started_ = true;
        return take_result(next_with("result"));
    } catch (const LinkLost&) {
        throw std::runtime_error(fmt::format(
            "the connection to {} was lost{}{}", place_->host, connection_.complaint(),
            has_started_ ? "; the recording goes on there, and --resume takes it up again" : ""));
    }

private:
    Link& link() { return connection_.link(); }

    [[nodiscard]] std::string in_users_terms(std::string message, const fs::path& profile) const {
        const std::string own = JobFolder("").profile();
        for (size_t at = 0; (at = message.find(own, at)) != std::string::npos;
             at += profile.native().size()) {
            message.replace(at, own.size(), profile.native());
        }
        return luggage_.in_users_terms(std::move(message));
    }

    [[noreturn]] void fail(const JobResult& result, const fs::path& profile) const {
        const std::string message =
            fmt::format("on {}: {}", place_->host, in_users_terms(result.error, profile));
        require(!result.bad_input, "{}", message);
        throw std::runtime_error(message);
    }

    // Shows the progress that comes before it, and passes on the user's wish to stop.
    Json next_with(const char* field) {
        constexpr int kWakeMs = 250;
        for (int silence = 0; silence < Link::kPatienceMs; silence += kWakeMs) {
            if (*cancel_ && !has_started_) {
                throw Stopped();
            }
            if (*cancel_ && !std::exchange(has_asked_to_stop_, true)) {
                link().send({{"stop", true}});
            }
            const std::optional<Json> message = link().message_within(kWakeMs);
            if (!message) {
                continue;
            }
            silence = 0;
            if (message->contains(field)) {
                return *message;
            }
            if (message->contains("refusal")) {
                fail(message->at("refusal"), request_->output);
            }
            if (message->contains("progress")) {
                Progress progress = progress_from_json(message->at("progress"));
                progress.stage = place_->host + ": " + progress.stage;
                progress.warning = luggage_.in_users_terms(progress.warning);
                (*on_progress_)(progress);
            }
        }
        throw LinkLost();
    }

    void send_files(const Json& reply) {
        std::vector<fs::path> files;
        for (const Json& hash : reply.at("wants")) {
            files.push_back(luggage_.sources.at(hash));
        }
        if (reply.at("wants_begun")) {
            files.push_back(begun_.value());
        }
        double all = 0;
        for (const fs::path& file : files) {
            all += static_cast<double>(fs::file_size(file));
        }
        double sent = 0;
        double shown = -1;
        for (const fs::path& file : files) {
            link().send_file(file, [&](size_t bytes) {
                if (*cancel_) {
                    throw Stopped();
                }
                sent += static_cast<double>(bytes);
                if (sent / all > shown + 0.01) {
                    shown = sent / all;
                    (*on_progress_)(
                        {shown, fmt::format("sending {} to {}: {} of {}", file.filename().string(),
                                            place_->host, bytes_words(sent), bytes_words(all))});
                }
            });
        }
    }

    // The host keeps its copy until this one is in place.
    RecordOutcome take_result(const Json& message) {
        JobResult result = message.at("result");
        RecordOutcome outcome{request_->output, result.failures, result.bad_input};
        for (std::string& failure : outcome.failures) {
            failure = luggage_.in_users_terms(failure);
        }
        if (!result.error.empty()) {
            outcome.failures.push_back(result.error);
        }
        if (message.at("has_profile")) {
            const TemporaryFolder folder;
            outcome.path = folder.path() / "received.opscope";
            link().receive_file(outcome.path);
            outcome = deliver(*request_, std::move(outcome));
        }
        try {
            link().send({{"received", true}});
            link().receive();
        } catch (const LinkLost&) {  // NOLINT(bugprone-empty-catch): the profile is here
        }
        if (!result.error.empty()) {
            const bool needs_hint = message.at("has_profile") && !result.bad_input &&
                                    result.error.find("--resume") == std::string::npos;
            result.error +=
                needs_hint ? "; profile.opscope keeps its finished trials, and --resume goes on"
                           : "";
            fail(result, outcome.path);
        }
        return outcome;
    }

    const Place* place_;
    const RecordRequest* request_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    std::optional<fs::path> begun_;
    Luggage luggage_;
    SshConnection connection_;
    bool has_started_ = false;
    bool has_asked_to_stop_ = false;
};

}  // namespace

RecordOutcome record_over_ssh(const Place& place, const RecordRequest& request,
                              const std::atomic<bool>& cancel,
                              const std::function<void(const Progress&)>& on_progress) try {
    return SshRecording(place, request, cancel, on_progress).run();
} catch (const Stopped&) {
    throw Cancelled();
} catch (const Json::exception& error) {
    throw std::runtime_error(fmt::format(
        "the Opscope on {} answers in another way ({}); --package sends one of this version",
        place.host, error.what()));
}

}  // namespace opscope::profiler
