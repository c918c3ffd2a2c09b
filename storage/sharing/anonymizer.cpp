#include "storage/sharing/anonymizer.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "storage/sharing/vocabulary.h"
#include "storage/traces/import.h"
#include "storage/traces/operator_table.h"

namespace opscope::storage {
namespace {

// The keys of builds and of training whose values are choices or numbers, and never names.
constexpr auto kPlainKeys = std::to_array<std::string_view>({
    // clang-format off
    "backend", "batch", "batchnorm", "broadcast", "calibration", "calibration-batches", "compile", "cpus",
    "device", "fusion", "index", "kernels", "mode", "optimization", "precision", "quant", "reshape",
    "runtime", "scales", "smooth", "tf32", "threads", "time", "trace", "weight-bits",
    "input-gradients", "learning-rate", "loss", "momentum", "optimizer", "statistics", "weight-decay",
    // clang-format on
});
constexpr auto kPlainIterations =
    std::to_array<std::string_view>({"none", "repetition", "run", "ProfilerStep", "model_run"});
constexpr std::array kPlainRecording{"opscope", "opscope commit", "started", "seed", "seconds"};
constexpr const char* kLeftOut = "the reason was left out, as it may hold names";

bool is_plain_setting(std::string_view key, std::string_view value) {
    if (key == "iterations") {
        return std::ranges::count(kPlainIterations, value) > 0;
    }
    return std::ranges::count(kPlainKeys, key) > 0 && is_common_text(value);
}

// An unnamed build is named by its specification: "quant=signed,cpus=0,2#2".
bool is_plain_specification(const std::string& name) {
    std::string key;
    return std::ranges::all_of(split(name, ","), [&](const std::string& pair) {
        const size_t equals = pair.find('=');
        key = equals == std::string::npos ? key : std::string(trim(pair.substr(0, equals)));
        return is_plain_setting(key, pair.substr(equals + 1));
    });
}

}  // namespace

// These endings say how two names are related, which matching needs, and nothing of either.
std::string Anonymizer::alias(const std::string& name, const char* kind) {
    static const RE2 ending(R"((?s)(.+?)(_quant|@\d+|\(\d+(?:x\d+)*(?:, \d+(?:x\d+)*)*\)))");
    std::string stem = name;
    std::string kept;
    RE2::FullMatch(name, ending, &stem, &kept);
    std::string& drawn = aliases_[kind + stem];
    while (drawn.empty() && !stem.empty()) {
        const std::string next = fmt::format("{}_{:08x}", kind, random_());
        drawn = taken_.insert(next).second ? next : "";
    }
    return drawn + kept;
}

std::string Anonymizer::common(const std::string& text, const char* kind) {
    return is_common_text(text) ? text : alias(text, kind);
}

std::string Anonymizer::type(const std::string& text) {
    return is_common_type(text) ? text : alias(text, "type");
}

// A kernel's template arguments name the program's own types.
std::string Anonymizer::kernel(const std::string& name) {
    return is_common_text(name) ? name : common(short_kernel_name(name), "kernel");
}

// A case's inputs have one each.
std::string Anonymizer::hash(const std::string& text) {
    static const RE2 pattern(R"((?:(?:[0-9a-f]{8}-\d+|[0-9a-f]{16}) ?)*)");
    return RE2::FullMatch(text, pattern) ? text : alias(text, "hash");
}

std::string Anonymizer::build_name(const Build& build) {
    const bool specified = build.name.find('=') != std::string::npos;
    const bool plain = !is_imported(build) && (specified ? is_plain_specification(build.name)
                                                         : is_common_text(build.name));
    return plain ? build.name : alias(build.name, "build");
}

template <typename Value>
std::map<std::string, Value> Anonymizer::with_common_keys(
    const std::map<std::string, Value>& values) {
    std::map<std::string, Value> kept;
    for (const auto& [key, value] : values) {
        kept[common(key, "key")] = value;
    }
    return kept;
}

Properties Anonymizer::settings(const Properties& values) {
    Properties kept;
    for (const auto& [key, value] : values) {
        kept[common(key, "key")] = is_plain_setting(key, value) ? value : alias(value, "value");
    }
    return kept;
}

// A processor that is not listed loses one word, and not its whole name.
Properties Anonymizer::descriptions(const Properties& values) {
    Properties kept = with_common_keys(values);
    for (auto& [key, value] : kept) {
        value = with_common_words(
            value, [&](std::string_view word) { return alias(std::string(word), "word"); });
    }
    return kept;
}

std::vector<TensorInfo> Anonymizer::copy(const std::vector<TensorInfo>& tensors) {
    std::vector<TensorInfo> kept;
    kept.reserve(tensors.size());
    for (const TensorInfo& tensor : tensors) {
        kept.push_back({alias(tensor.name, "tensor"), common(tensor.dtype, "type"), tensor.shape,
                        common(tensor.layout, "layout")});
    }
    return kept;
}

OutputError Anonymizer::copy(const OutputError& error) {
    return {.name = alias(error.name, "tensor"),
            .sqnr_db = error.sqnr_db,
            .cosine = error.cosine,
            .max_abs = error.max_abs,
            .bulk_sqnr_db = error.bulk_sqnr_db,
            .not_finite = error.not_finite,
            .reference_not_finite = error.reference_not_finite};
}

Operator Anonymizer::copy(const Operator& op) {
    Operator kept{.name = alias(op.name, "node"),
                  .type = type(op.type),
                  .implementation = common(op.implementation, "kernel"),
                  .conversion = op.conversion,
                  .nodes = op.nodes,
                  .inputs = copy(op.inputs),
                  .outputs = copy(op.outputs),
                  .flops = op.flops,
                  .bytes = op.bytes,
                  .figures = with_common_keys(op.figures),
                  .phase = common(op.phase, "phase"),
                  .forward = op.forward};
    for (const std::string& key : op.keys) {
        kept.keys.push_back(common(key, "key"));
    }
    return kept;
}

Build Anonymizer::copy(const Build& build, const Properties& build_names) {
    Build kept{.name = build_names.at(build.name),
               .options = settings(build.options),
               .versions = descriptions(build.versions),
               .model_hash = hash(build.model_hash),
               .failure = build.failure.empty() ? "" : kLeftOut,
               .sampled_runs = build.sampled_runs,
               .scores = with_common_keys(build.scores),
               .figures = with_common_keys(build.figures)};
    for (const SourceNode& node : build.nodes) {
        kept.nodes.push_back({alias(node.name, "node"),
                              type(node.type),
                              {},
                              node.shape,
                              alias(node.module, "module")});
        for (const std::string& tensor : node.tensors) {
            kept.nodes.back().tensors.push_back(alias(tensor, "tensor"));
        }
    }
    for (const Operator& op : build.operators) {
        kept.operators.push_back(copy(op));
    }
    for (const Trial& trial : build.trials) {
        kept.trials.push_back({trial.number, trial.load_ns, trial.first_run_ns, trial.peak_bytes,
                               trial.bursts, with_common_keys(trial.prepare_ns),
                               with_common_keys(trial.figures)});
    }
    const auto renamed = [&](const std::string& reference) {
        if (const auto found = build_names.find(reference); found != build_names.end()) {
            return found->second;
        }
        return reference == kFloatReference ? reference : alias(reference, "build");
    };
    for (const auto& [reference, errors] : build.errors) {
        for (const OutputError& error : errors) {
            kept.errors[renamed(reference)].push_back(copy(error));
        }
    }
    for (const auto& [reference, errors] : build.tensor_errors) {
        for (const TensorError& error : errors) {
            kept.tensor_errors[renamed(reference)].push_back(
                {error.op, copy(error.total), error.added_db, error.inherited_db});
        }
    }
    return kept;
}

Case Anonymizer::copy(const Case& model_case) {
    Case kept{.id = model_case.id,
              .model = alias(model_case.model, "model"),
              .inputs = copy(model_case.inputs),
              .inputs_hash = hash(model_case.inputs_hash),
              .train = model_case.train,
              .conditions = model_case.conditions,
              .label = alias(model_case.label, "case"),
              .training = settings(model_case.training),
              .generated = model_case.generated,
              .figures = with_common_keys(model_case.figures),
              .machine = descriptions(model_case.machine)};
    for (const auto& [axis, size] : model_case.guessed_sizes) {
        kept.guessed_sizes[alias(axis, "axis")] = size;
    }
    Properties build_names;
    for (const Build& build : model_case.builds) {
        build_names[build.name] = build_name(build);
    }
    for (const Build& build : model_case.builds) {
        kept.builds.push_back(copy(build, build_names));
    }
    return kept;
}

Profile Anonymizer::operator()(const Profile& profile) {
    Profile kept{.complete = profile.complete,
                 .tolerance = profile.tolerance,
                 .machine = descriptions(profile.machine)};
    for (const char* key : kPlainRecording) {
        if (const auto found = profile.recording.find(key); found != profile.recording.end()) {
            kept.recording[key] = common(found->second, "value");
        }
    }
    if (profile.recording.contains("no counters")) {
        kept.recording["no counters"] = kLeftOut;
    }
    if (!profile.warnings.empty()) {
        kept.warnings = {
            fmt::format("{} of the profile's warnings were left out, as they may hold names",
                        profile.warnings.size())};
    }
    for (const Case& model_case : profile.cases) {
        kept.cases.push_back(copy(model_case));
    }
    return kept;
}

// A call of an eager framework is named by its type, and a graph's node by its author.
EventName Anonymizer::operator()(const EventName& name) {
    if (name.kind == EventKind::Range) {
        return {alias(name.text, "range"), name.kind, name.op};
    }
    if (name.kind == EventKind::Op) {
        const bool eager = name.text.find("::") != std::string::npos && is_common_type(name.text);
        return {eager ? name.text : alias(name.text, "node"), name.kind, name.op};
    }
    return {kernel(name.text), name.kind, name.op};
}

Track Anonymizer::operator()(const Track& track) {
    static const RE2 plain(R"(cpu|GPU(?: \d+)?|(?:process|thread|stream) \d+(?: of \d+)?)");
    const auto shown = [&](const std::string& name, const char* kind) {
        return RE2::FullMatch(name, plain) ? name : alias(name, kind);
    };
    return {shown(track.process, track.device ? "device" : "process"),
            shown(track.thread, track.device ? "stream" : "thread"), track.device};
}

Properties Anonymizer::operator()(const Properties& details) {
    static const RE2 sizes(R"(\d+(?:x\d+)+)");
    Properties kept = with_common_keys(details);
    for (auto& [key, value] : kept) {
        std::string words = value;
        RE2::GlobalReplace(&words, sizes, "0");
        value = is_common_text(words) ? value : alias(value, "value");
    }
    return kept;
}

}  // namespace opscope::storage
