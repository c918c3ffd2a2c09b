// From text to token ids, by the `tokenizers` library in the user's Python.
#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace opscope::profiler {

struct Tokenizing {
    fs::path tokenizer;  ///< a tokenizer.json
    std::string python;  ///< see `python_of`
    bool special_tokens = true;
    /// Where a text is cut off: 0 for nowhere, and nothing for where the tokenizer's file says.
    std::optional<int64_t> most_tokens;
};

/// The ids of each text, without padding.
std::vector<std::vector<int64_t>> tokenize(const std::vector<std::string>& texts,
                                           const Tokenizing& how, const std::atomic<bool>& cancel);

/// The tokenizer.json of a model's folder, or beside its file, or in the folder above, where the
/// hubs keep it for onnx/model.onnx.
std::optional<fs::path> find_tokenizer(const fs::path& model);
/// Throws if there is none.
fs::path tokenizer_beside(const fs::path& model);

/// The most tokens that a tokenizer's model takes, if the tokenizer_config.json beside it says.
std::optional<int64_t> longest_input(const fs::path& tokenizer);

/// A UTF-8 file that is not blank, without a byte order mark, and with line feeds for line ends.
std::string read_plain_text(const fs::path& path);

/// The lines of a UTF-8 file that are not blank.
std::vector<std::string> read_text_lines(const fs::path& path);

}  // namespace opscope::profiler
