#include "profiler/remote/job.h"

#include <condition_variable>
#include <thread>

#include "common/error.h"
#include "common/recorder_lock.h"
#include "common/signals.h"
#include "profiler/recording/machine.h"
#include "profiler/remote/request_json.h"
#include "profiler/report/report.h"

namespace opscope::profiler {
namespace {

// A reader sees all of it or none.
void put_json(const fs::path& path, const Json& value) {
    const fs::path draft = path.string() + ".new";
    fs::remove(draft);
    write_file(draft, storage::json_text(value), /*force=*/false);
    fs::rename(draft, path);
}

// Null if the file is missing or cut short.
Json json_in(const fs::path& path) {
    std::ifstream file(path);
    Json value = Json::parse(file, nullptr, /*allow_exceptions=*/false);
    return value.is_object() ? value : Json();
}

// Trials from two kinds of machine do not belong together. And whatever killed the job may have
// reached a worker first, and so have been taken for the failure of a build.
bool can_go_on_here(const fs::path& profile) try {
    const OpenProfile file = open_profile(profile);
    return file.profile.machine == describe_machine() && profile_failures(file).empty();
} catch (const InputError&) {
    return false;
}

}  // namespace

void JobFolder::prepare(const RecordRequest& request, const std::string& inputs,
                        bool may_move) const {
    fs::create_directories(path_);
    for (const char* name : {"result.json", "progress", "stop"}) {
        fs::remove(path_ / name);
    }
    std::ofstream(path_ / "lock", std::ios::app).close();
    put_json(path_ / "request.json",
             {{"request", request_to_json(request)}, {"inputs", inputs}, {"may_move", may_move}});
}

bool JobFolder::is_for(const RecordRequest& request, const std::string& inputs) const {
    Json saved = json_in(path_ / "request.json");
    return storage::json_text(saved["request"]) == storage::json_text(request_to_json(request)) &&
           saved["inputs"] == inputs;
}

bool JobFolder::run() const {
    const Json saved = json_in(path_ / "request.json");
    require(!saved.is_null(), "{}: holds no job; under Slurm, every node must see this folder",
            path_.string());
    const RecorderLock lock(path_ / "lock");
    const InterruptGuard guard;
    std::atomic<bool> cancel{false};
    const std::jthread watcher([&](const std::stop_token& done) {
        std::mutex mutex;
        std::unique_lock held(mutex);
        while (!std::condition_variable_any().wait_for(held, done, std::chrono::milliseconds(250),
                                                       [&] { return done.stop_requested(); })) {
            std::error_code ignored;
            cancel = cancel || InterruptGuard::flag() || fs::exists(path_ / "stop", ignored);
        }
    });
    JobResult result;
    try {
        RecordRequest request = request_from_json(saved.at("request"));
        request.output = profile();
        request.resume = true;
        if (saved.at("may_move") && fs::exists(profile()) && !can_go_on_here(profile())) {
            fs::remove(profile());
        }
        std::ofstream told(path_ / "progress", std::ios::app);
        const RecordOutcome outcome = record(request, cancel, [&](const Progress& progress) {
            told << storage::json_text(progress_to_json(progress)) << '\n' << std::flush;
            cancel = cancel || InterruptGuard::flag();
        });
        result = {outcome.failures, "", outcome.bad_input};
    } catch (const std::exception& error) {
        result = {{}, error.what(), dynamic_cast<const InputError*>(&error) != nullptr};
    }
    if (InterruptGuard::flag()) {
        return false;
    }
    put_json(path_ / "result.json", result);
    return true;
}

void JobFolder::ask_to_stop() const {
    std::ofstream(path_ / "stop").close();
}

bool JobFolder::is_running() const try {
    require_no_recorder(path_ / "lock");
    return false;
} catch (const InputError&) {
    return true;
}

bool JobFolder::has_started() const {
    return fs::exists(path_ / "progress");
}

std::optional<JobResult> JobFolder::result() const {
    const Json saved = json_in(path_ / "result.json");
    return saved.is_null() ? std::nullopt : std::optional(saved.get<JobResult>());
}

std::vector<Progress> JobFolder::news() {
    std::ifstream file(path_ / "progress");
    file.seekg(news_read_);
    std::vector<Progress> all;
    for (std::string line; std::getline(file, line) && !file.eof();) {
        news_read_ += std::ssize(line) + 1;
        if (const Json told = Json::parse(line, nullptr, false); told.is_array()) {
            all.push_back(progress_from_json(told));
        }
    }
    return all;
}

}  // namespace opscope::profiler
