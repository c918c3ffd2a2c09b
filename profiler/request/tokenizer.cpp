#include "profiler/request/tokenizer.h"

#include <re2/re2.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/child.h"
#include "common/error.h"
#include "common/text.h"
#include "profiler/protocol/temporary_file.h"
#include "profiler/resources.h"

namespace opscope::profiler {

std::vector<std::vector<int64_t>> tokenize(const std::vector<std::string>& texts,
                                           const Tokenizing& how, const std::atomic<bool>& cancel) {
    constexpr std::string_view kScript = "tokenize_text.py";
    const TemporaryFolder folder;
    const fs::path script = folder.path() / kScript;
    const fs::path job_file = folder.path() / "job.json";
    const fs::path tokenizer = folder.path() / "tokenizer.json";  // whose path JSON can hold
    write_temporary_file(tokenizer, read_file(how.tokenizer));
    write_temporary_file(script,
                         std::ranges::find(workers_files(), kScript, &Resource::name)->text);
    const nlohmann::json job{
        {"tokenizer", tokenizer.string()},
        {"texts", texts},
        {"special_tokens", how.special_tokens},
        {"most_tokens", how.most_tokens ? nlohmann::json(*how.most_tokens) : nlohmann::json()}};
    try {
        write_temporary_file(job_file, job.dump());
    } catch (const nlohmann::json::type_error&) {
        reject("the text is not UTF-8; save it as UTF-8");
    }
    const Finished done = run_to_end({{how.python, script.string(), job_file.string()}}, cancel);
    require(done.status == 0, "{}: {}", how.tokenizer.string(), last_lines(done.errors));
    return nlohmann::json::parse(done.output);
}

std::optional<fs::path> find_tokenizer(const fs::path& model) {
    const fs::path folder = fs::is_directory(model) ? model : fs::absolute(model).parent_path();
    for (const fs::path& place : {folder, folder / ".."}) {
        if (fs::exists(place / "tokenizer.json")) {
            return place / "tokenizer.json";
        }
    }
    return {};
}

fs::path tokenizer_beside(const fs::path& model) {
    const std::optional<fs::path> found = find_tokenizer(model);
    require(found.has_value(), "{}: has no tokenizer.json beside it; name one with --tokenizer",
            model.string());
    return *found;
}

std::optional<int64_t> longest_input(const fs::path& tokenizer) {
    constexpr double kUnlimited = 1e9;  // Transformers writes 1e30 for no limit
    const fs::path path = tokenizer.parent_path() / "tokenizer_config.json";
    if (!fs::exists(path)) {
        return {};
    }
    const auto settings =
        nlohmann::json::parse(read_file(path), nullptr, /*allow_exceptions=*/false);
    require(settings.is_object(), "{}: is not a JSON object in UTF-8", path.string());
    const auto limit = settings.find("model_max_length");
    if (limit == settings.end() || limit->is_null()) {
        return {};
    }
    require(limit->is_number(), "{}: its model_max_length is not a number", path.string());
    return *limit < 1 || *limit >= kUnlimited ? std::nullopt : std::optional(limit->get<int64_t>());
}

std::string read_plain_text(const fs::path& path) {
    constexpr std::string_view kMark = "\xEF\xBB\xBF";
    std::string text = read_file(path);
    text.erase(0, text.starts_with(kMark) ? kMark.size() : 0);
    RE2::GlobalReplace(&text, RE2("\r\n?", RE2::Latin1), "\n");
    require(text.find('\0') == std::string::npos, "{}: is not UTF-8 text; save it as UTF-8",
            path.string());
    require(!trim(text).empty(), "{}: holds no text", path.string());
    return text;
}

std::vector<std::string> read_text_lines(const fs::path& path) {
    std::vector<std::string> lines;
    for (const std::string& line : split(read_plain_text(path), "\n")) {
        if (!trim(line).empty()) {
            lines.emplace_back(trim(line));
        }
    }
    return lines;
}

}  // namespace opscope::profiler
