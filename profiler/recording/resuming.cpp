#include "profiler/recording/resuming.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/random.h"
#include "storage/profile_json.h"

namespace opscope::profiler {
namespace {

using Json = nlohmann::json;

// Models and inputs are compared case by case instead, so that one which failed may be mended.
std::string identity_of(const std::string& path) {
    std::error_code ignored;
    const bool readable = fs::is_regular_file(path, ignored) && fs::file_size(path, ignored) > 0;
    return readable ? content_hash(path) : public_name(path);
}

std::string setting(const storage::Profile& profile, const std::string& key) {
    const auto found = profile.recording.find(key);
    return found == profile.recording.end() ? "" : found->second;
}

bool run_alike(const storage::Operator& a, const storage::Operator& b) {
    return a.name == b.name && a.implementation == b.implementation && a.inputs == b.inputs &&
           a.outputs == b.outputs;
}

}  // namespace

std::string fingerprint(const RecordRequest& request) {
    Json parts{{"seed", request.seed}, {"tolerance", request.tolerance}, {"tables", request.study}};
    for (const Experiment& experiment : request.experiments) {
        Json& models = parts["models"].emplace_back();
        for (const std::string& model : experiment.models) {
            models.push_back(public_name(model));
        }
        Json& builds = parts["builds"].emplace_back();
        for (const BuildSpec& build : experiment.builds) {
            builds.push_back(Json::array({build.name, build.public_options()}));
        }
        parts["shapes"].push_back(Json::array({experiment.shapes, experiment.sweep}));
        parts["attributes"].push_back(experiment.attributes);
        parts["data"].push_back(
            Json::array({public_name(experiment.data), identity_of(experiment.calibration_data),
                         identity_of(experiment.labels), experiment.metric}));
        parts["seconds"].push_back(experiment.seconds);
        parts["training"].push_back(experiment.training ? Json(*experiment.training) : Json());
    }
    std::vector<std::string> words;
    for (const auto& [name, part] : parts.items()) {
        const uint64_t hash = engine::seed_for(0, storage::json_text(part));
        words.push_back(fmt::format("{}={:08x}", name, hash >> 32U));
    }
    return join(words, " ");
}

void require_same_request(const fs::path& path, const storage::Profile& earlier,
                          const storage::Profile& present) {
    const std::vector<std::string> before = split(setting(earlier, "request"), " ");
    require(earlier.recording.contains("request"),
            "{}: does not say how it was recorded, so it cannot be resumed; choose another name",
            path.string());
    std::vector<std::string> differences;
    for (const std::string& word : split(setting(present, "request"), " ")) {
        if (std::ranges::count(before, word) == 0) {
            differences.push_back(word.substr(0, word.find('=')));
        }
    }
    if (setting(earlier, "opscope") != setting(present, "opscope")) {
        differences.emplace_back("version of Opscope");
    }
    if (earlier.machine != present.machine) {
        differences.emplace_back("machine");
    }
    require(differences.empty(), "{}: was made by another request, which differs in its {}; {}",
            path.string(), join(differences, " and "), kResumeRemedy);
}

void require_same_case(const fs::path& path, const storage::Case& earlier,
                       const storage::Case& present) {
    const auto expect = [&](bool same, std::string_view what) {
        require(same, "{}: was recorded with {} for {}; {}", path.string(), what, present.model,
                kResumeRemedy);
    };
    expect(std::ranges::equal(earlier.builds, present.builds, {}, &storage::Build::name,
                              &storage::Build::name),
           "other builds");
    for (size_t i = 0; i < present.builds.size(); ++i) {
        const storage::Build& before = earlier.builds[i];
        const storage::Build& now = present.builds[i];
        expect(before.model_hash == now.model_hash, "another model file");
        if (!now.operators.empty() && now.failure.empty()) {
            expect(before.versions == now.versions, "other libraries");
            expect(std::ranges::equal(before.operators, now.operators, run_alike),
                   "other operators");
        }
    }
    expect(earlier.inputs_hash == present.inputs_hash, "other inputs");
}

}  // namespace opscope::profiler
