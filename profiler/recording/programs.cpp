#include "profiler/recording/programs.h"

#include <unistd.h>

#include <algorithm>

#include "common/environment.h"
#include "common/text.h"
#include "engine/cuda/gpu.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {
namespace {

fs::path found_on_path(const std::string& program) {
    if (program.find('/') == std::string::npos) {
        for (const std::string& folder : split(environment("PATH"), ":")) {
            fs::path path = fs::path(folder) / program;
            if (access(path.c_str(), X_OK) == 0 && !fs::is_directory(path)) {
                return path;
            }
        }
    }
    return program;
}

}  // namespace

Programs::Programs(const RecordRequest& request) {
    add({request.program, "build of Opscope"});
    for (const Experiment& experiment : request.experiments) {
        for (const BuildSpec& build : experiment.builds) {
            if (build.uses_gpu() && build.worker.empty()) {
                add({engine::cuda_library_path(), "build of Opscope's CUDA library"});
            }
            if (std::ranges::any_of(experiment.models, [&](const std::string& model) {
                    return !for_model(build, model).other_runtime().empty();
                })) {
                add({found_on_path(python_of(build)), "Python"});
            }
            for (const std::string& word : build.worker) {
                const bool is_argument = &word != build.worker.data();
                const std::string path =
                    word.starts_with('-') ? word.substr(word.find('=') + 1) : word;
                add({is_argument ? fs::path(path) : found_on_path(word),
                     "worker's file " + public_name(path), is_argument});
            }
        }
    }
}

void Programs::add(File file) {
    if (std::ranges::count(files_, file) == 0) {
        hashes_.push_back(files_now_.of_file(file.path));
        files_.push_back(std::move(file));
    }
}

void Programs::expect(const std::vector<std::string>& earlier) {
    for (size_t i = 0; i < std::min(earlier.size(), hashes_.size()); ++i) {
        // A program that was missing has run no trial, and may have been installed since.
        if (!earlier[i].empty() || files_[i].is_argument) {
            hashes_[i] = earlier[i];
        }
    }
}

bool Programs::has_changed(size_t position) {
    return !hashes_[position].empty() &&
           hashes_[position] != files_now_.of_file(files_[position].path);
}

std::vector<std::string> Programs::changed() {
    std::vector<std::string> words;
    for (size_t i = 0; i < files_.size(); ++i) {
        if (has_changed(i)) {
            words.push_back(files_[i].words);
        }
    }
    return words;
}

void Programs::forget_written_arguments() {
    for (size_t i = 0; i < files_.size(); ++i) {
        if (files_[i].is_argument && has_changed(i)) {
            hashes_[i].clear();
        }
    }
}

}  // namespace opscope::profiler
