#include "profiler/request/model_names.h"

#include <fmt/format.h>
#include <pwd.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "storage/traces/privacy.h"

namespace opscope::profiler {
namespace {

using PathParts = std::vector<std::string>;

// The system's own accounts have names such as "backup" and "games", which tell of no one.
bool is_persons_account(const std::string& name) {
    constexpr uid_t kFirstPerson = 1000;
    passwd entry{};
    passwd* found = nullptr;
    std::array<char, 4096> buffer{};
    getpwnam_r(name.c_str(), &entry, buffer.data(), buffer.size(), &found);
    return found != nullptr && entry.pw_uid >= kFirstPerson;
}

// The folders that lie below the root or a home folder, and then the file.
PathParts public_parts(const fs::path& file) {
    const storage::Scrubber scrubber;
    PathParts parts;
    for (const fs::path& folder : fs::path(scrubber.name(file.parent_path().string()))) {
        if (folder == "/" || folder == "~") {
            parts.clear();
        } else {
            parts.push_back(is_persons_account(folder) ? "user"
                                                       : scrubber.free_text(folder.string()));
        }
    }
    parts.push_back(file.filename());
    return parts;
}

std::string tail_of(const PathParts& parts, size_t length) {
    return join(std::span(parts).last(std::min(length, parts.size())), "/");
}

// The folders that all share are left out, so that no name depends on where the checkout lies.
std::vector<std::string> tails_that_differ(const std::vector<fs::path>& files) {
    std::vector<PathParts> all(files.size());
    std::ranges::transform(files, all.begin(), public_parts);
    while (std::ranges::all_of(
        all, [&](const PathParts& parts) { return parts.size() > 1 && parts[0] == all[0][0]; })) {
        for (PathParts& parts : all) {
            parts.erase(parts.begin());
        }
    }
    std::vector<std::string> tails;
    std::map<std::string, int> uses;
    for (const PathParts& own : all) {
        size_t length = 1;
        while (length < own.size() && std::ranges::any_of(
                                          all,
                                          [&](const PathParts& other) {
                                              return other != own &&
                                                     tail_of(other, length) == tail_of(own, length);
                                          })) {
            ++length;
        }
        const std::string tail = tail_of(own, length);
        const int use = ++uses[tail];
        tails.push_back(use == 1 ? tail : fmt::format("{}#{}", tail, use));
    }
    return tails;
}

}  // namespace

std::map<std::string, std::string> model_names(const RecordRequest& request) {
    const auto file_of = [](const std::string& model) {
        return fs::absolute(model).lexically_normal();
    };
    std::map<std::string, std::string> names;
    std::map<std::string, std::vector<fs::path>> namesakes;
    for (const Experiment& experiment : request.experiments) {
        for (const std::string& model : experiment.models) {
            std::vector<fs::path>& files = namesakes[names[model] = public_name(model)];
            if (is_path(model) && std::ranges::count(files, file_of(model)) == 0) {
                files.push_back(file_of(model));
            }
        }
    }
    std::map<fs::path, std::string> tails;
    for (const auto& [name, files] : namesakes) {
        if (files.size() > 1) {
            const std::vector<std::string> found = tails_that_differ(files);
            for (size_t i = 0; i < files.size(); ++i) {
                tails[files[i]] = found[i];
            }
        }
    }
    for (auto& [model, name] : names) {
        if (is_path(model) && tails.contains(file_of(model))) {
            name = tails[file_of(model)];
        }
    }
    return names;
}

}  // namespace opscope::profiler
