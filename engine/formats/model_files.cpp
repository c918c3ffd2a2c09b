#include "engine/formats/model_files.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "engine/formats/language_files.h"
#include "engine/formats/mxnet/params_file.h"
#include "engine/formats/onnx_survey.h"

namespace opscope::engine {
namespace {

// No link is left in these paths, so none of them leads anywhere else.
std::vector<fs::path> folders_in_reach(const fs::path& model) {
    const fs::path folder = fs::canonical(fs::absolute(model).parent_path());
    std::vector<fs::path> folders{folder, fs::weakly_canonical(model).parent_path()};
    // Hugging Face's cache has CACHE/REPOSITORY/snapshots/REVISION/FILE, which leads to
    // REPOSITORY/blobs, and may lead on from there to CACHE/blobs.
    for (fs::path above = folder; above.has_relative_path(); above = above.parent_path()) {
        if (above.filename() == "snapshots") {
            const fs::path repository = above.parent_path();
            folders.push_back(repository / "blobs");
            if (repository.filename().string().find("s--") != std::string::npos) {
                folders.push_back(repository.parent_path() / "blobs");
            }
        }
    }
    return folders;
}

}  // namespace

bool is_mxnet(const fs::path& model) {
    const std::string extension = to_lower(model.extension().string());
    return extension == ".json" || extension == ".params";
}

// NOLINTNEXTLINE(misc-no-recursion): from a folder to its files
std::vector<fs::path> model_files(const fs::path& model) {
    if (fs::is_directory(model)) {
        const LanguageFiles found = find_language_files(model);
        std::vector<fs::path> files;
        for (const fs::path& part : {found.decoder, found.first_decoder, found.encoder}) {
            if (fs::is_regular_file(part)) {
                std::ranges::copy(model_files(part), std::back_inserter(files));
            }
        }
        files.insert(files.end(), found.settings.begin(), found.settings.end());
        return files;
    }
    std::set<std::string> names;
    if (!is_mxnet(model)) {
        names = survey_onnx(model);
    } else if (to_lower(model.extension().string()) == ".params") {
        return {model, mxnet::symbol_beside(model)};
    } else if (const fs::path params = mxnet::params_beside(model); !params.empty()) {
        names.insert(params.filename().string());
    }
    std::vector<fs::path> files{model};
    for (const std::string& name : names) {
        try {
            files.push_back(weights_file(model, name));
        } catch (const InputError&) {
            continue;
        }
    }
    return files;
}

fs::path weights_file(const fs::path& model, const fs::path& name) {
    require(!name.empty(), "its external weights name no file");
    require(name.is_relative() && std::ranges::count(name, fs::path("..")) == 0,
            "its external weights are named as '{}'; they must lie in or below the model's folder",
            name.string());
    fs::path path = model.parent_path() / name;
    std::error_code error;
    const fs::path target = fs::canonical(path, error);
    require(!error, "its external weights file {} is missing; copy it beside the model",
            path.string());
    require(std::ranges::any_of(folders_in_reach(model),
                                [&](const fs::path& folder) {
                                    return std::ranges::mismatch(folder, target).in1 ==
                                           folder.end();
                                }),
            "its weights file {} is a link to {}, outside the model's folder; if that holds its "
            "weights, copy it beside the model",
            path.string(), target.string());
    return path;
}

}  // namespace opscope::engine
