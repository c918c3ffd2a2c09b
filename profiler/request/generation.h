// What a user asks of a language model: how many tokens, after which prompt.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

namespace opscope::profiler {

struct Experiment;

struct Generation {
    int64_t new_tokens = 0;  ///< 0 unless a run is a whole generation
    std::string prompt_file;
    std::string tokenizer;  ///< empty for the one beside the model

    explicit operator bool() const { return new_tokens != 0; }
};

/// The dimension of a sweep that `--prompt-tokens` sets.
inline constexpr const char* kPromptTokensDim = "prompt-tokens";

/// The `--seconds` of a generating case, whose eight trials each make hundreds of passes.
inline constexpr double kGenerationSeconds = 40;

struct PromptSizes {
    std::optional<int64_t> batch;
    std::optional<int64_t> tokens;
};

/// Throws for any other dimension.
PromptSizes prompt_sizes(const std::map<std::string, int64_t>& dims);

/// Whether it is the folder of a model that generates.
bool is_language_folder(const std::string& path);
/// The ONNX file of any other model's folder, if it has just one. Otherwise the path itself.
std::string model_at(const std::string& path);

/// Throws where the experiment's other settings do not go with its generation, or need one.
void check_generation(const Experiment& experiment);

}  // namespace opscope::profiler
