#include "profiler/request/generation.h"

#include "common/error.h"
#include "engine/formats/language_files.h"
#include "profiler/request/request.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

void check_generating_build(const BuildSpec& build) {
    require(!build.needs_calibration(),
            "build '{}': a build that is calibrated cannot generate; use quant=int4, int8-weights "
            "or dynamic",
            build.name);
    require(!needs_conversion(build),
            "build '{}': another runtime generates from a file as it is; give it a quantized one "
            "with model=, which `opscope convert` writes",
            build.name);
    require(!build.options.contains("batch"),
            "build '{}': generation has one plan, so the key batch does not apply", build.name);
}

}  // namespace

bool is_language_folder(const std::string& path) {
    std::error_code ignored;
    return fs::is_directory(path, ignored) && engine::has_generation_settings(path);
}

std::string model_at(const std::string& path) try {
    std::error_code ignored;
    return fs::is_directory(path, ignored) && !is_language_folder(path)
               ? engine::find_language_files(path).decoder.string()
               : path;
} catch (const InputError&) {
    return path;  // reading it tells why
}

PromptSizes prompt_sizes(const Dims& dims) {
    PromptSizes sizes;
    for (const auto& [name, size] : dims) {
        require(name == "batch" || name == kPromptTokensDim,
                "--dim {} does not apply with --generate; it takes --dim batch and --prompt-tokens",
                name);
        require(size > 0, "{} must be at least 1",
                name == "batch" ? "--dim batch" : "--prompt-tokens");
        (name == "batch" ? sizes.batch : sizes.tokens) = size;
    }
    return sizes;
}

void check_generation(const Experiment& experiment) {
    const Generation& generation = experiment.generation;
    if (!generation) {
        return require(generation.prompt_file.empty(), "--prompt-file needs --generate");
    }
    require(generation.new_tokens > 0 && generation.new_tokens < 1 << 24,
            "--generate {} is not valid; give a number of tokens", generation.new_tokens);
    require(!experiment.training, "--generate and --train do not go together; drop one");
    require(experiment.labels.empty() && experiment.calibration_data.empty() &&
                experiment.shapes.empty(),
            "--labels, --calibrate and --shape do not apply with --generate");
    for (const std::string& model : experiment.models) {
        require(!is_single_operator(model) && !is_program(model),
                "--generate takes a language model's folder or ONNX file, and not {}",
                public_name(model));
    }
    for (const Dims& dims : experiment.sweep) {
        prompt_sizes(dims);
    }
    for (const BuildSpec& build : experiment.builds) {
        check_generating_build(build);
    }
}

}  // namespace opscope::profiler
