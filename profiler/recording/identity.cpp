#include "profiler/recording/identity.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <ctime>

#include "common/text.h"
#include "common/version.h"
#include "profiler/recording/file_hashes.h"
#include "storage/profile_json.h"

namespace opscope::profiler {
namespace {

constexpr const char* kAskedKey = "builds";

// One hash stays as it is, so that it can be checked against its file.
std::string hash_of_all(std::vector<std::string> hashes) {
    std::erase(hashes, "");
    hashes.erase(std::ranges::unique(hashes).begin(), hashes.end());
    return hashes.size() > 1 ? text_hash(join(hashes, " ")) : join(hashes, "");
}

storage::Properties without_files(storage::Properties keys) {
    for (const char* key : {"model", "worker", "python", "iterations"}) {
        keys.erase(key);
    }
    return keys;
}

}  // namespace

std::string version_line() {
    return fmt::format("opscope {} ({})", OPSCOPE_VERSION, source_commit());
}

std::string present_time() {
    const std::time_t now = std::time(nullptr);
    std::tm utc{};
    gmtime_r(&now, &utc);
    return fmt::format("{:%Y-%m-%dT%H:%M:%SZ}", utc);
}

storage::Properties identity_of(const RecordRequest& request) {
    FileHashes hashes;
    std::map<std::string, std::vector<std::string>> data;
    nlohmann::json builds = nlohmann::json::object();
    for (const Experiment& experiment : request.experiments) {
        data["data hash"].push_back(hashes.of_data(experiment.data));
        data["calibration hash"].push_back(hashes.of_data(experiment.calibration_data));
        data["labels hash"].push_back(hashes.of_file(experiment.labels));
        for (const BuildSpec& build : experiment.builds) {
            std::vector<std::string> files(build.worker.size());
            std::ranges::transform(build.worker, files.begin(),
                                   [&](const std::string& word) { return hashes.of_file(word); });
            builds.emplace(build.name,
                           nlohmann::json{{"keys", without_files(build.public_options())},
                                          {"worker", hash_of_all(files)}});
        }
    }
    storage::Properties identity{{"opscope", OPSCOPE_VERSION},
                                 {"opscope commit", std::string(source_commit())},
                                 {"commit", request.commit},
                                 {"label", request.label},
                                 {kAskedKey, storage::json_text(builds)}};
    for (const auto& [key, all] : data) {
        identity[key] = hash_of_all(all);
    }
    std::erase_if(identity, [](const auto& entry) { return entry.second.empty(); });
    return identity;
}

AskedBuild asked_build(const storage::Profile& profile, const storage::Build& build) try {
    const auto asked = nlohmann::json::parse(profile.recording.at(kAskedKey)).at(build.name);
    return {asked.at("keys").get<storage::Properties>(), asked.at("worker").get<std::string>()};
} catch (const std::exception&) {
    return {without_files(build.options)};
}

}  // namespace opscope::profiler
