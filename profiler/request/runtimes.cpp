#include "profiler/request/runtimes.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/resources.h"

namespace opscope::profiler {
namespace {

void require_among(const BuildSpec& spec, const std::string& key, std::string_view choices) {
    const std::vector<std::string> words = split(choices, " ");
    const auto given = spec.options.find(key);
    if (given != spec.options.end() && std::ranges::count(words, given->second) == 0) {
        reject("{}={} is not valid; choose one of: {}", key, given->second, join(words, ", "));
    }
}

}  // namespace

std::vector<std::string> runtime_keys() {
    return {"runtime", "python", "device", "optimization"};
}

void check_runtime(const BuildSpec& spec) {
    require_among(spec, "runtime", "opscope onnxruntime openvino");
    require_among(spec, "optimization", "all extended basic none");
    const std::string runtime = spec.other_runtime();
    if (runtime.empty()) {
        const bool unheeded = spec.worker.empty() && (spec.options.contains("device") ||
                                                      spec.options.contains("optimization"));
        require(spec.python.empty() && !unheeded,
                "python, device and optimization need runtime=onnxruntime or runtime=openvino");
        return;
    }
    require(spec.worker.empty(), "runtime and worker both say who runs the model; drop one");
    const std::vector<std::string> heeded{"runtime", "threads", "cpus", "device",
                                          runtime == "openvino" ? "precision" : "optimization"};
    for (const auto& [key, value] : spec.options) {
        require(std::ranges::count(heeded, key) > 0,
                "runtime={} does not take the key '{}'; it takes: {}, python, model", runtime, key,
                join(std::span(heeded).subspan(1), ", "));
    }
}

std::string python_of(const BuildSpec& spec) {
    return spec.python.empty() ? "python3" : spec.python;
}

std::vector<std::string> runtime_command(const BuildSpec& spec, const fs::path& folder) {
    for (const Resource& file : workers_files()) {
        if (!fs::exists(folder / file.name)) {
            write_temporary_file(folder / file.name, file.text);
        }
    }
    return {python_of(spec), (folder / (spec.other_runtime() + "_worker.py")).string()};
}

}  // namespace opscope::profiler
