#include "profiler/request/runtimes.h"

#include <algorithm>
#include <array>

#include "common/environment.h"
#include "common/error.h"
#include "common/text.h"
#include "engine/core/options.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/resources.h"

namespace opscope::profiler {
namespace {

struct Runtime {
    std::string_view name;     // its worker is NAME_worker.py
    std::string_view keys;     // that it heeds, beside `kKeysOfAll`
    std::string_view endings;  // of the models that only it reads; none if it reads ONNX
    bool trains = false;
};

constexpr auto kRuntimes = std::to_array<Runtime>({
    {"onnxruntime", "optimization"},
    {"openvino", "precision"},
    {"torch", "precision compile arg.NAME", ".py .pt2", /*trains=*/true},
});

constexpr std::string_view kKeysOfAll = "threads cpus device python model";

// Those that change the arithmetic, and so have a form in an ONNX file.
constexpr std::string_view kKeysOfFiles =
    "quant smooth calibration calibration-batches scales keep-f32 weight-bits precision";

bool is_listed(std::string_view list, const std::string& word) {
    return !word.empty() && std::ranges::count(split(list, " "), word) > 0;
}

const Runtime* runtime_of(const BuildSpec& spec) {
    const auto* found = std::ranges::find(kRuntimes, spec.other_runtime(), &Runtime::name);
    return found == kRuntimes.end() ? nullptr : found;
}

const Runtime* reader_of(const std::string& model) {
    const std::string ending = to_lower(fs::path(model_file(model)).extension().string());
    const auto* found = std::ranges::find_if(
        kRuntimes, [&](const Runtime& runtime) { return is_listed(runtime.endings, ending); });
    return found == kRuntimes.end() ? nullptr : found;
}

// Those that the build gives, with every argument as "arg.NAME".
std::vector<std::string> keys_given(const BuildSpec& spec) {
    std::vector<std::string> keys;
    for (const auto& [key, value] : spec.options) {
        keys.push_back(key.starts_with(kArgumentPrefix) ? "arg.NAME" : key);
    }
    if (!spec.python.empty()) {
        keys.emplace_back("python");
    }
    std::erase(keys, "runtime");
    return keys;
}

bool heeds(const Runtime& runtime, const std::string& key) {
    return is_listed(kKeysOfAll, key) || is_listed(runtime.keys, key);
}

void check_keys(const BuildSpec& spec) {
    const Runtime* runtime = runtime_of(spec);
    if (needs_onnx_file(spec)) {
        check_keys_for_file(spec);
    }
    for (const std::string& key : keys_given(needs_onnx_file(spec) ? from_file(spec, {}) : spec)) {
        if (runtime != nullptr) {
            require(heeds(*runtime, key),
                    "runtime={} does not take the key '{}'; it takes: {}, {}{}", runtime->name, key,
                    join(split(runtime->keys, " "), ", "), join(split(kKeysOfAll, " "), ", "),
                    needs_onnx_file(spec) ? ", and the keys of quantization" : "");
        } else if (std::ranges::count(runtime_keys(), key, &RuntimeKey::name) > 0) {
            std::vector<std::string> takers;
            for (const Runtime& other : kRuntimes) {
                if (heeds(other, key)) {
                    takers.push_back(fmt::format("runtime={}", other.name));
                }
            }
            require(!spec.worker.empty() && key != "python", "builds with the key '{}' need {}",
                    key, join(takers, " or "));
        }
    }
}

}  // namespace

std::vector<RuntimeKey> runtime_keys() {
    static const std::string names = [] {
        std::string all = "opscope";
        for (const Runtime& runtime : kRuntimes) {
            all += fmt::format(" {}", runtime.name);
        }
        return all;
    }();
    return {{"runtime", names},
            {"python"},
            {"device"},
            {"optimization", "all extended basic none"},
            {"compile", "off on reduce-overhead max-autotune"},
            {"arg.NAME"}};
}

bool is_program(const std::string& model) {
    return reader_of(model) != nullptr;
}

std::string model_file(const std::string& model) {
    const size_t colon = model.rfind(':');
    const std::string file = model.substr(0, colon);
    const bool has_function = colon != std::string::npos && to_lower(file).ends_with(".py") &&
                              model.find('/', colon) == std::string::npos;
    return has_function ? file : model;
}

void check_runtime(const BuildSpec& spec) {
    for (const auto& [key, choices] : runtime_keys()) {
        const auto given = spec.options.find(std::string(key));
        if (given != spec.options.end() && !choices.empty() && !is_listed(choices, given->second)) {
            reject("{}={} is not valid; choose one of: {}", key, given->second,
                   join(split(choices, " "), ", "));
        }
    }
    require(spec.worker.empty() || spec.other_runtime().empty(),
            "runtime and worker both say who runs the model; drop one");
    const bool may_suit_a_default =
        !spec.options.contains("runtime") && spec.worker.empty() &&
        std::ranges::any_of(kRuntimes, [&](const Runtime& runtime) {
            return !runtime.endings.empty() &&
                   std::ranges::all_of(keys_given(spec),
                                       [&](const std::string& key) { return heeds(runtime, key); });
        });
    if (!may_suit_a_default) {
        check_keys(spec);
    }
}

BuildSpec for_model(BuildSpec spec, const std::string& model, bool training) try {
    const std::string& own = spec.model.empty() ? model : spec.model;
    const Runtime* reader = reader_of(own);
    if (reader != nullptr && spec.worker.empty()) {
        const std::string& name = spec.options.emplace("runtime", reader->name).first->second;
        require(name == reader->name,
                "only runtime={} reads {}; give this build an ONNX export, as model=FILE.onnx",
                reader->name, public_name(own));
    }
    check_keys(spec);
    if (const Runtime* runtime = runtime_of(spec)) {
        require(runtime->endings.empty() || runtime == reader,
                "runtime={} reads only models in {} files, and not {}; give one as model=...",
                runtime->name, join(split(runtime->endings, " "), " or "), public_name(own));
        require(runtime->trains || !training,
                "runtime={} does not train; drop --train, or the key runtime", runtime->name);
    }
    return spec;
} catch (const InputError& error) {
    reject("build '{}': {}", spec.name, error.what());
}

bool needs_onnx_file(const BuildSpec& spec) {
    const Runtime* runtime = runtime_of(spec);
    return runtime != nullptr && runtime->endings.empty();
}

storage::Properties keys_for_file(const BuildSpec& spec) {
    const Runtime* runtime = runtime_of(spec);
    storage::Properties keys = spec.options;
    std::erase_if(keys, [&](const auto& entry) {
        return entry.first != engine::kRulesKey &&
               (!is_listed(kKeysOfFiles, entry.first) ||
                (runtime != nullptr && heeds(*runtime, entry.first)));
    });
    return keys;
}

void check_keys_for_file(const BuildSpec& spec) {
    for (const engine::NodeRule& rule : spec.rules()) {
        require(is_listed(kKeysOfFiles, rule.key),
                "{}@ chooses among the built-in engine's kernels, and has no form in an ONNX file",
                rule.key);
    }
}

bool needs_conversion(const BuildSpec& spec) {
    return needs_onnx_file(spec) &&
           engine::parse_options(keys_for_file(spec)).anywhere([](const engine::Options& own) {
               return is_quantized(own) || own.precision != engine::DType::F32;
           });
}

BuildSpec from_file(BuildSpec spec, const fs::path& converted) {
    for (const auto& [key, value] : keys_for_file(spec)) {
        spec.options.erase(key);
    }
    spec.model = converted.empty() ? spec.model : converted.string();
    return spec;
}

std::string python_of(const BuildSpec& spec) {
    const std::string named = spec.python.empty() ? environment("OPSCOPE_PYTHON") : spec.python;
    return named.empty() ? "python3" : named;
}

std::vector<std::string> worker_command(const BuildSpec& spec, const fs::path& program,
                                        const fs::path& folder) {
    if (spec.other_runtime().empty()) {
        return spec.worker.empty() ? std::vector<std::string>{program.string(), "worker"}
                                   : spec.worker;
    }
    for (const Resource& file : workers_files()) {
        if (!fs::exists(folder / file.name)) {
            fs::create_directories((folder / file.name).parent_path());
            write_temporary_file(folder / file.name, file.text);
        }
    }
    return {python_of(spec), (folder / (spec.other_runtime() + "_worker.py")).string()};
}

}  // namespace opscope::profiler
