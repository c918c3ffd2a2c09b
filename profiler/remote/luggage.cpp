#include "profiler/remote/luggage.h"

#include <fmt/format.h>

#include <ranges>

#include "profiler/recording/file_hashes.h"
#include "profiler/request/model_names.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

class Packer {
public:
    explicit Packer(const RecordRequest& request)
        : luggage_{request}, names_(model_names(request)) {}

    Luggage pack() && {
        for_each_path(luggage_.request, [&](std::string& path, PathKind kind) {
            const fs::path file = kind == PathKind::Model ? model_file(path) : path;
            const bool is_word = kind == PathKind::WordOfCommand;
            const std::vector<fs::path> files =
                is_word && file.is_absolute() ? std::vector<fs::path>{} : files_at(path, kind);
            if (!files.empty()) {
                const std::string place =
                    add(file, files, names_.contains(path) ? names_[path] : "");
                luggage_.originals[place] = file;
                path = place + path.substr(file.native().size());
            } else if (!is_word && is_path(path) && file.is_relative() &&
                       luggage_.request.study.empty()) {
                open_for_reading(file);  // for its words; a study passes over what is missing
            }
        });
        return std::move(luggage_);
    }

private:
    // Namesakes lie together, under the folders that tell them apart, so their cases keep the
    // names.
    std::string add(const fs::path& file, const std::vector<fs::path>& files,
                    const std::string& name) {
        const fs::path whole = fs::absolute(file / "").lexically_normal().parent_path();
        if (places_.contains(whole)) {
            return places_[whole];
        }
        const fs::path folders = fs::path(name).parent_path();
        const size_t group =
            groups_.try_emplace(name.empty() ? whole : whole.filename(), groups_.size())
                .first->second;
        fs::path place = fmt::format("{}{}", kSentFolder, group) / folders / whole.filename();
        if (luggage_.originals.contains(place)) {
            place = place.parent_path() / std::to_string(places_.size()) / whole.filename();
        }
        for (const fs::path& part : files) {
            const fs::path relative =
                fs::absolute(part).lexically_normal().lexically_relative(whole.parent_path());
            const std::string hash = content_hash(part);
            luggage_.hashes[place.parent_path() / relative] = hash;
            luggage_.sources[hash] = part;
        }
        return places_[whole] = place;
    }

    Luggage luggage_;
    std::map<std::string, std::string> names_;
    std::map<fs::path, size_t> groups_;
    std::map<fs::path, std::string> places_;
};

}  // namespace

void for_each_path(RecordRequest& request,
                   const std::function<void(std::string&, PathKind)>& visit) {
    // The models come first, since their places decide their names.
    for (Experiment& experiment : request.experiments) {
        for (std::string& model : experiment.models) {
            visit(model, PathKind::Model);
        }
    }
    for (Experiment& experiment : request.experiments) {
        for (std::string* path :
             {&experiment.data, &experiment.calibration_data, &experiment.labels,
              &experiment.generation.prompt_file, &experiment.generation.tokenizer}) {
            visit(*path, PathKind::Data);
        }
        for (BuildSpec& build : experiment.builds) {
            visit(build.model, PathKind::Model);
            for (std::string& word : build.worker) {
                visit(word, PathKind::WordOfCommand);
            }
        }
    }
}

std::vector<fs::path> files_at(const std::string& path, PathKind kind) {
    const fs::path file = kind == PathKind::Model ? model_file(path) : path;
    std::error_code ignored;
    if (kind == PathKind::Data && fs::is_directory(file, ignored)) {
        const std::set<fs::path> arrays = arrays_in(file);
        return {arrays.begin(), arrays.end()};
    }
    if (kind == PathKind::Model && is_path(path) && fs::is_directory(file, ignored)) {
        std::vector<fs::path> files = files_of_model(file);
        files.push_back(file / "tokenizer.json");
        std::erase_if(files,
                      [&](const fs::path& part) { return !fs::is_regular_file(part, ignored); });
        return files;
    }
    if (!is_path(path) || !fs::is_regular_file(file, ignored) || fs::is_empty(file, ignored)) {
        return {};
    }
    return kind == PathKind::Model ? files_of_model(file) : std::vector{file};
}

std::string Luggage::in_users_terms(std::string message) const {
    for (const auto& [place, original] : std::views::reverse(originals)) {
        for (size_t at = 0; (at = message.find(place, at)) != std::string::npos;
             at += original.size()) {
            message.replace(at, place.size(), original);
        }
    }
    return message;
}

Luggage pack_luggage(const RecordRequest& request) {
    return Packer(request).pack();
}

}  // namespace opscope::profiler
