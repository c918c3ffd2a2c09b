// The files of a language model, as onnxruntime-genai, Optimum and transformers.js lay them out.
#pragma once

#include <optional>
#include <vector>

#include "common/files.h"

namespace opscope::engine {

struct LanguageFiles {
    fs::path decoder;
    fs::path first_decoder;  ///< for the prompt, where the decoder takes only later tokens
    fs::path encoder;
    std::optional<int64_t> start_token;  ///< of a decoder that follows an encoder
    std::optional<int64_t> head_width;
    std::vector<fs::path> settings;  ///< the JSON files that were read
};

bool has_generation_settings(const fs::path& folder);

/// `model` is the folder, or the decoder's ONNX file in it.
LanguageFiles find_language_files(const fs::path& model);

}  // namespace opscope::engine
