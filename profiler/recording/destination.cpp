#include "profiler/recording/destination.h"

#include <algorithm>

#include "common/recorder_lock.h"
#include "common/same_file.h"
#include "common/text.h"
#include "profiler/recording/file_hashes.h"
#include "profiler/request/runtimes.h"
#include "storage/traces/import.h"

namespace opscope::profiler {
namespace {

bool is_utf8(const std::string& text) {
    return std::ranges::none_of(
        from_utf8(text), [](char32_t letter) { return letter >= 0xD800 && letter < 0xE000; });
}

// A recorder that is killed at its very start leaves such a file.
void remove_if_empty(const fs::path& path) {
    std::error_code ignored;
    if (fs::is_regular_file(path, ignored) && fs::is_empty(path, ignored)) {
        require_no_recorder(path);
        fs::remove(path, ignored);
    }
}

}  // namespace

const fs::path& checked_output(const RecordRequest& request) {
    std::vector<std::string> read;
    for (const Experiment& experiment : request.experiments) {
        experiment.check();
        read.insert(read.end(),
                    {experiment.data, experiment.calibration_data, experiment.labels,
                     experiment.generation.prompt_file, experiment.generation.tokenizer});
        std::vector<std::string> models = experiment.models;
        std::ranges::transform(experiment.builds, std::back_inserter(models), &BuildSpec::model);
        for (const std::string& named : models) {
            const std::string model = model_file(named);
            read.push_back(model);
            if (std::error_code ignored;
                (fs::is_regular_file(model, ignored) || fs::is_directory(model, ignored)) &&
                fs::exists(request.output, ignored)) {
                std::ranges::copy(files_of_model(model), std::back_inserter(read));
            }
        }
    }
    require_not_an_input(request.output, read);
    for (const std::string& path : read) {
        require(is_utf8(path),
                "{}: the path is not UTF-8, so no worker can be told it; rename it, or link to it",
                path);
    }
    return request.output;
}

fs::path make_room_for_replacement(const fs::path& target, bool force) {
    require_replaceable(target, force);
    const fs::path partial = partial_path(target);
    std::error_code ignored;
    if (!fs::exists(target, ignored)) {
        return {};
    }
    remove_if_empty(partial);
    if (!fs::is_regular_file(partial, ignored) || !storage::is_profile(partial)) {
        return {};
    }
    require_no_recorder(partial);
    std::string place;
    for (int number = 1; place.empty() || fs::exists(fs::symlink_status(place)); ++number) {
        place = fmt::format("{}.{}", partial.string(), number);
    }
    fs::rename(partial, place);
    fs::rename(partial.string() + "-journal", place + "-journal", ignored);  // left by a crash
    return place;
}

std::optional<fs::path> left_to_resume(const fs::path& target, bool force) {
    std::error_code ignored;
    fs::path path = partial_path(target);
    if (fs::exists(path, ignored)) {
        require_replaceable(target, force);
    } else {
        path = target;
    }
    remove_if_empty(path);
    return fs::exists(path, ignored) ? std::optional(path) : std::nullopt;
}

}  // namespace opscope::profiler
