#include "engine/formats/language_files.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "common/error.h"
#include "common/text.h"

namespace opscope::engine {
namespace {

// The value at a JSON pointer in one of the folder's files, or null.
nlohmann::json setting(const fs::path& folder, std::string_view name, const std::string& pointer,
                       LanguageFiles& files) {
    // transformers.js keeps its models a level below their settings.
    const bool below = !fs::exists(folder / name) && fs::absolute(folder).filename() == "onnx";
    const fs::path path = (below ? fs::absolute(folder).parent_path() : folder) / name;
    if (!fs::exists(path)) {
        return {};
    }
    const auto whole = nlohmann::json::parse(read_file(path), nullptr, /*allow_exceptions=*/false);
    require(whole.is_object(), "{}: is not a JSON object in UTF-8; export or download it again",
            path.string());
    if (std::ranges::count(files.settings, path) == 0) {
        files.settings.push_back(path);
    }
    const nlohmann::json::json_pointer place(pointer);
    return whole.contains(place) ? whole.at(place) : nlohmann::json();
}

std::optional<int64_t> count_setting(const fs::path& folder, std::string_view name,
                                     const std::string& pointer, LanguageFiles& files) {
    const nlohmann::json value = setting(folder, name, pointer, files);
    require(value.is_null() || (value.is_number_unsigned() && value < INT32_MAX),
            "{}: its {} is not a whole number from 0 on", (folder / name).string(),
            pointer.substr(pointer.rfind('/') + 1));
    return value.is_null() ? std::nullopt : std::optional(value.get<int64_t>());
}

fs::path decoder_in(const fs::path& folder, LanguageFiles& files) {
    if (const auto named = setting(folder, "genai_config.json", "/model/decoder/filename", files);
        !named.is_null()) {
        const fs::path name = named.is_string() ? named.get<std::string>() : "";
        require(name.has_filename() && name.is_relative() &&
                    std::ranges::count(name, fs::path("..")) == 0,
                "{}: its decoder's filename must name a file in that folder",
                (folder / "genai_config.json").string());
        return folder / name;
    }
    std::vector<std::string> others;
    for (const fs::path& place : {folder, folder / "onnx"}) {
        for (const char* name :
             {"decoder_model_merged.onnx", "model.onnx", "decoder_with_past_model.onnx"}) {
            if (fs::exists(place / name)) {
                return place / name;
            }
        }
        std::error_code ignored;
        for (const fs::path& path : fs::directory_iterator(place, ignored)) {
            if (to_lower(path.extension().string()) == ".onnx" &&
                !path.filename().string().starts_with("encoder_model")) {
                others.push_back(path.lexically_relative(folder).string());
            }
        }
    }
    std::ranges::sort(others);
    require(!others.empty(), "{}: is a folder with no ONNX file; give a model's file or folder",
            folder.string());
    require(others.size() == 1, "{}: is a folder with several models; name one of them: {}",
            folder.string(), join(others, ", "));
    return folder / others.front();
}

}  // namespace

bool has_generation_settings(const fs::path& folder) {
    std::error_code ignored;
    return fs::exists(folder / "genai_config.json", ignored) ||
           fs::exists(folder / "generation_config.json", ignored);
}

LanguageFiles find_language_files(const fs::path& model) {
    LanguageFiles files;
    files.decoder = fs::is_directory(model) ? decoder_in(model, files) : model;
    const fs::path folder = files.decoder.has_parent_path() ? files.decoder.parent_path() : ".";
    const std::string name = files.decoder.filename().string();
    for (const std::string_view stem :
         {"decoder_model_merged", "decoder_with_past_model", "decoder_model"}) {
        if (!name.starts_with(stem)) {
            continue;
        }
        // A variant, such as decoder_model_merged_q4.onnx, goes with its like.
        const auto sibling = [&](const std::string& role) {
            const fs::path path = folder / (role + name.substr(stem.size()));
            return fs::exists(path) ? path : fs::path();
        };
        if (!stem.ends_with("merged") && !sibling("decoder_with_past_model").empty()) {
            files.first_decoder = sibling("decoder_model");
            files.decoder = sibling("decoder_with_past_model");
        }
        files.encoder = sibling("encoder_model");
        if (files.encoder.empty() && fs::exists(folder / "encoder_model.onnx")) {
            files.encoder = folder / "encoder_model.onnx";
        }
        break;
    }
    files.head_width =
        count_setting(folder, "genai_config.json", "/model/decoder/head_size", files);
    for (const char* settings : {"generation_config.json", "config.json"}) {
        if (!files.encoder.empty() && !files.start_token) {
            files.start_token = count_setting(folder, settings, "/decoder_start_token_id", files);
        }
    }
    return files;
}

}  // namespace opscope::engine
