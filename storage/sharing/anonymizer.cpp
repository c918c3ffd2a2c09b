#include "storage/sharing/anonymizer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <utility>

namespace opscope::storage {
namespace {

// The options whose values are names of the user's.
constexpr std::array kNamingOptions{"model", "worker", "python", "iterations"};

// Anything else may name a model, a file or a study.
constexpr auto kPlainSettings =
    std::to_array<std::string_view>({"opscope", "started", "seed", "seconds", "no counters"});

}  // namespace

Profile Anonymizer::operator()(Profile profile) {
    std::erase_if(profile.recording, [](const auto& setting) {
        return std::ranges::count(kPlainSettings, setting.first) == 0;
    });
    if (!profile.warnings.empty()) {
        profile.warnings = {
            fmt::format("{} of the profile's warnings were left out, as they may "
                        "hold names",
                        profile.warnings.size())};
    }
    for (Case& model_case : profile.cases) {
        anonymize(model_case);
    }
    return profile;
}

void Anonymizer::replace(std::string& name, const char* kind) {
    if (name.empty()) {
        return;
    }
    std::string& alias = aliases_[name];
    while (alias.empty()) {
        const std::string drawn = fmt::format("{}_{:08x}", kind, random_());
        alias = taken_.insert(drawn).second ? drawn : "";
    }
    name = alias;
}

void Anonymizer::anonymize(Case& model_case) {
    replace(model_case.model, "model");
    replace(model_case.label, "case");
    for (const char* key : {"freeze", "loss-of"}) {
        if (model_case.training.contains(key)) {
            replace(model_case.training[key], "tensor");
        }
    }
    for (TensorInfo& input : model_case.inputs) {
        replace(input.name, "tensor");
    }
    for (Build& build : model_case.builds) {
        std::string& alias = builds_[{model_case.id, build.name}] = build.name;
        if (std::ranges::any_of(kNamingOptions,
                                [&](auto key) { return build.options.contains(key); })) {
            replace(alias, "build");
        }
        build.name = alias;
    }
    for (Build& build : model_case.builds) {
        anonymize(build, model_case.id);
    }
}

void Anonymizer::anonymize(Build& build, int case_id) {
    for (const char* key : kNamingOptions) {
        if (build.options.contains(key) && build.options[key] != "none") {
            replace(build.options[key], key);
        }
    }
    if (!build.failure.empty()) {
        build.failure = "the reason was left out, as it may hold names";
    }
    for (SourceNode& node : build.nodes) {
        replace(node.name, "node");
        for (std::string& tensor : node.tensors) {
            replace(tensor, "tensor");
        }
    }
    for (Operator& op : build.operators) {
        types_.insert(op.type);
        replace(op.name, "node");
        for (std::vector<TensorInfo>* tensors : {&op.inputs, &op.outputs}) {
            for (TensorInfo& tensor : *tensors) {
                replace(tensor.name, "tensor");
            }
        }
    }
    const auto renamed = [&](const std::string& reference) {
        const auto found = builds_.find({case_id, reference});
        return found == builds_.end() ? reference : found->second;
    };
    for (auto& [reference, errors] : std::exchange(build.errors, {})) {
        for (OutputError& error : errors) {
            replace(error.name, "tensor");
        }
        build.errors[renamed(reference)] = errors;
    }
    for (auto& [reference, errors] : std::exchange(build.tensor_errors, {})) {
        for (TensorError& error : errors) {
            replace(error.total.name, "tensor");
        }
        build.tensor_errors[renamed(reference)] = errors;
    }
}

// The names of kernels, of a library's calls and of types of operator say nothing of the model.
EventName Anonymizer::operator()(EventName name) {
    const bool a_type = types_.contains(name.text) || name.text.starts_with("aten::");
    if (aliases_.contains(name.text) || name.kind == EventKind::Range ||
        (name.kind == EventKind::Op && !a_type)) {
        replace(name.text, name.kind == EventKind::Range ? "range" : "node");
    }
    return name;
}

Track Anonymizer::operator()(Track track) {
    if (!track.process.empty()) {  // a recording's has none
        replace(track.process, track.device ? "device" : "process");
        replace(track.thread, track.device ? "stream" : "thread");
    }
    return track;
}

}  // namespace opscope::storage
