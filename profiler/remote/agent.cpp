#include "profiler/remote/agent.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <set>
#include <thread>

#include "common/child.h"
#include "common/descriptor.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/remote/job.h"
#include "profiler/remote/link.h"
#include "profiler/remote/luggage.h"
#include "profiler/remote/request_json.h"
#include "profiler/request/cache_output.h"
#include "storage/file/reader.h"

namespace opscope::profiler {
namespace {

// Waking more often would disturb the builds that are being timed.
constexpr int kAgentWakeMs = 400;

std::string checked_hash(const std::string& text) {
    require(!text.empty() && text.find_first_not_of("0123456789abcdef") == std::string::npos,
            "'{}' is no hash", text);
    return text;
}

void touch(const fs::path& path) {
    fs::last_write_time(path, fs::file_time_type::clock::now());
}

class Agent {
public:
    Agent(Link& link, Json order)
        : link_(&link),
          order_(std::move(order)),
          home_(cache_folder() / "remote"),
          job_(home_ / "jobs" / checked_hash(order_.at("job"))),
          files_(order_.at("files")),
          request_(request_from_json(order_.at("request"))) {
        for_each_path(request_, [&](std::string& path, PathKind /*kind*/) {
            path = path.starts_with(kSentFolder) ? (job_.path() / path).string() : path;
        });
    }

    void serve() {
        for (const char* folder : {"programs", "files", "jobs"}) {
            forget_unused(home_ / folder);
            fs::create_directories(home_ / folder);
        }
        if (!order_.at("resume")) {
            clear_earlier_job();
        }
        const std::string inputs = text_hash(storage::json_text(files_));
        if (job_.is_running()) {
            require(job_.is_for(request_, inputs),
                    "it is still recording another request for this file; repeat the command that "
                    "began it, or start anew with --force and without --resume");
            link_->send({{"wants", Json::array()}, {"wants_begun", false}});
        } else {
            take_files();
            job_.prepare(request_, inputs, /*may_move=*/false);
            start();
        }
        hand_back(follow());
    }

private:
    void clear_earlier_job() {
        if (job_.is_running() || fs::exists(job_.profile())) {
            require(order_.at("force"),
                    "it still has trials that were recorded for this file; --resume goes on with "
                    "them, and --force starts anew");
            job_.ask_to_stop();
            while (job_.is_running()) {
                std::this_thread::sleep_for(std::chrono::milliseconds(kAgentWakeMs));
            }
        }
        if (fs::exists(job_.profile())) {
            const fs::path place = job_.path().string() + ".earlier.opscope";
            fs::rename(job_.profile(), place);
            link_->send({{"progress",
                          progress_to_json(
                              {.warning = fmt::format(
                                   "the trials of an earlier recording are now in {} on the host",
                                   place.string())})}});
        }
        fs::remove_all(job_.path());
    }

    void take_files() {
        std::set<std::string> wanted;
        for (const auto& [place, hash] : files_) {
            if (!fs::exists(home_ / "files" / checked_hash(hash))) {
                wanted.insert(hash);
            }
        }
        const bool wants_begun = order_.at("has_begun") && !fs::exists(job_.profile());
        link_->send({{"wants", wanted}, {"wants_begun", wants_begun}});
        fs::create_directories(job_.path());
        const fs::path arriving = job_.path() / "arriving";
        for (const std::string& hash : wanted) {
            link_->receive_file(arriving);
            require(content_hash(arriving) == hash, "a file changed while it was sent");
            // A worker may be among them, and none may change under its hash.
            fs::permissions(arriving, fs::perms::owner_read | fs::perms::owner_exec);
            fs::rename(arriving, home_ / "files" / hash);
        }
        if (wants_begun) {
            link_->receive_file(arriving);
            fs::rename(arriving, job_.profile());
        }
        fs::remove_all(job_.path() / kSentFolder);
        for (const auto& [place, hash] : files_) {
            require(place.starts_with(kSentFolder) && fs::path(place).lexically_normal() == place,
                    "{}: is no place for a file", place);
            touch(home_ / "files" / hash);
            fs::create_directories((job_.path() / place).parent_path());
            // Not a symbolic link: a model's weights must lie in its own folder.
            fs::create_hard_link(home_ / "files" / hash, job_.path() / place);
        }
    }

    void start() {
        const Descriptor log(
            open(job_.log().c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600));
        recorder_.emplace(
            ChildSetup{.command = {request_.program.string(), "agent", job_.path().string()},
                       .place = ChildSetup::Place::Detached,
                       .output = log.get(),
                       .errors = log.get()});
    }

    JobResult follow() {
        for (;;) {
            const bool is_running = (recorder_ && !recorder_->status()) || job_.is_running();
            const std::vector<Progress> news = job_.news();
            for (const Progress& progress : news) {
                if (!progress.warning.empty() || &progress == &news.back()) {
                    link_->send({{"progress", progress_to_json(progress)}});
                }
            }
            if (const std::optional<JobResult> result = job_.result()) {
                return *result;
            }
            if (!is_running) {
                std::error_code ignored;
                const bool spoke = fs::file_size(job_.log(), ignored) > 0 && !ignored;
                return {.error = "the recorder was killed" +
                                 (spoke ? ": " + last_lines(read_file(job_.log())) : "")};
            }
            link_->send(Json::object());  // a sign of life
            if (link_->message_within(kAgentWakeMs)) {
                job_.ask_to_stop();
            }
        }
    }

    void hand_back(JobResult result) {
        const std::string own = (job_.path() / "").string();
        const auto shorten = [&](std::string& message) {
            for (size_t at = 0; (at = message.find(own, at)) != std::string::npos;) {
                message.erase(at, own.size());
            }
        };
        shorten(result.error);
        std::ranges::for_each(result.failures, shorten);
        const bool has_profile = has_trials();
        link_->send({{"result", result}, {"has_profile", has_profile}});
        if (has_profile) {
            link_->send_file(job_.profile());
        }
        while (!link_->receive().contains("received")) {
        }
        fs::remove_all(job_.path());
        link_->send(Json::object());
    }

    // Reading it also undoes the trial that a killed recorder was writing.
    [[nodiscard]] bool has_trials() const try {
        return std::ranges::any_of(storage::read_profile(job_.profile()).cases,
                                   [](const storage::Case& c) { return !c.conditions.empty(); });
    } catch (const InputError&) {
        return false;
    }

    Link* link_;
    Json order_;
    fs::path home_;
    JobFolder job_;
    std::map<std::string, std::string> files_;  // their hashes, by their places
    RecordRequest request_;
    std::optional<Child> recorder_;
};

}  // namespace

void serve_connection() {
    umask(S_IRWXG | S_IRWXO);  // the host may have other users
    Link link(STDIN_FILENO, STDOUT_FILENO);
    link.send_line(fmt::format("\n{}", kAgentGreeting));
    try {
        Agent(link, link.receive()).serve();
    } catch (const LinkLost&) {
        throw;
    } catch (const std::exception& error) {
        // Also on standard error, for a sender that is not listening just now.
        link.send(
            {{"refusal",
              JobResult{{}, error.what(), dynamic_cast<const InputError*>(&error) != nullptr}}});
        throw;
    }
}

}  // namespace opscope::profiler
