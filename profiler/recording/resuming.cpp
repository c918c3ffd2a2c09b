#include "profiler/recording/resuming.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "storage/profile_json.h"

namespace opscope::profiler {
namespace {

using Json = nlohmann::json;

constexpr const char* kResumeKey = "resume";
constexpr const char* kResumeRemedy =
    "repeat the command that made it, or record anew without --resume";

bool run_alike(const storage::Operator& a, const storage::Operator& b) {
    return a.name == b.name && a.implementation == b.implementation && a.inputs == b.inputs &&
           a.outputs == b.outputs;
}

}  // namespace

ResumeState ResumeState::read(const storage::Properties& recording, const fs::path& path) try {
    require(recording.contains(kResumeKey),
            "{}: does not say how it was recorded, so it cannot be resumed; choose another name",
            path.string());
    const Json saved = Json::parse(recording.at(kResumeKey));
    ResumeState state;
    saved.at("request").get_to(state.request);
    saved.at("programs").get_to(state.programs);
    if (const auto found = saved.find("unfinished"); found != saved.end()) {
        state.unfinished = Checkpoint{found->at("case"), found->at("seconds"),
                                      found->value("kernels", storage::Properties{})};
    }
    return state;
} catch (const Json::exception&) {
    reject("{}: is damaged (a field is not valid); record it again", path.string());
}

void ResumeState::write(storage::Properties& recording) const {
    Json saved{{"request", request}, {"programs", programs}};
    if (unfinished) {
        saved["unfinished"] = {{"case", unfinished->case_id},
                               {"seconds", unfinished->seconds},
                               {"kernels", unfinished->kernels}};
    }
    recording[kResumeKey] = storage::json_text(saved);
}

// Models and inputs are compared case by case instead, so that one which failed may be mended.
storage::Properties fingerprint(const RecordRequest& request) {
    FileHashes hashes;
    Json parts{{"seed", request.seed}, {"tolerance", request.tolerance}, {"tables", request.study}};
    parts["--commit"] = request.commit;
    parts["--label"] = request.label;
    parts["--latency-only"] = request.latency_only;
    parts["--no-early-stop"] = request.stops_early;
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
        // A case's inputs are only the first batch of labelled data.
        parts["data"].push_back(experiment.labels.empty() ? public_name(experiment.data)
                                                          : hashes.of_data(experiment.data));
        parts["calibration data"].push_back(hashes.of_data(experiment.calibration_data));
        parts["labels"].push_back(
            Json::array({hashes.of_file(experiment.labels), experiment.metric}));
        parts["seconds"].push_back(experiment.seconds);
        if (const Generation& generation = experiment.generation) {
            parts["--generate"].push_back(
                Json::array({generation.new_tokens, hashes.of_file(generation.prompt_file)}));
        }
        parts["training"].push_back(experiment.training ? Json(*experiment.training) : Json());
    }
    storage::Properties short_hashes;
    for (const auto& [name, part] : parts.items()) {
        short_hashes[name] = text_hash(storage::json_text(part)).substr(0, 16);
    }
    return short_hashes;
}

void require_same_request(const fs::path& path, const storage::Profile& earlier,
                          const storage::Profile& present, Programs& programs) {
    ResumeState before = ResumeState::read(earlier.recording, path);
    const ResumeState now = ResumeState::read(present.recording, path);
    std::vector<std::string> differences;
    for (const auto& [part, hash] : now.request) {
        if (before.request[part] != hash) {
            differences.push_back(part);
        }
    }
    if (differences.empty()) {  // or the two lists of programs need not line up
        programs.expect(before.programs);
        differences = programs.changed();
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
        if (!before.failure.empty()) {
            continue;
        }
        for (const auto& [library, version] : now.versions) {
            const auto found = before.versions.find(library);
            expect(found != before.versions.end() && found->second == version,
                   "another version of " + library);
        }
        if (!now.operators.empty() && now.failure.empty()) {
            expect(before.options == now.options, "other threads, or other options in force");
            expect(std::ranges::equal(before.operators, now.operators, run_alike),
                   "other operators");
        }
    }
    expect(earlier.inputs_hash == present.inputs_hash, "other inputs");
}

}  // namespace opscope::profiler
