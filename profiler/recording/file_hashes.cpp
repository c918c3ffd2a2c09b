#include "profiler/recording/file_hashes.h"

#include "common/error.h"
#include "common/text.h"
#include "engine/formats/model_files.h"
#include "engine/zoo/zoo.h"

namespace opscope::profiler {

std::vector<fs::path> files_of_model(const fs::path& model) try {
    return engine::model_files(model);
} catch (const InputError&) {
    return {
        model};  // whoever loads it says what is wrong, and another's worker may know the format
}

std::set<fs::path> arrays_in(const fs::path& folder) {
    std::error_code error;
    std::set<fs::path> arrays;
    using Options = fs::directory_options;
    for (fs::recursive_directory_iterator entry(
             folder, Options::follow_directory_symlink | Options::skip_permission_denied, error);
         !error && entry != end(entry); entry.increment(error)) {
        if (entry.depth() > 0) {
            entry.disable_recursion_pending();
        }
        // Not other files, since the profile itself may lie there.
        const std::string ending = to_lower(entry->path().extension().string());
        if (ending == ".npy" || ending == ".npz" || ending == ".pb") {
            arrays.insert(entry->path());
        }
    }
    return arrays;
}

std::string FileHashes::of_file(const fs::path& path) {
    std::error_code error;
    const uintmax_t size = fs::file_size(path, error);
    if (error || size == 0) {
        return {};
    }
    const fs::file_time_type time = fs::last_write_time(path, error);
    Known& known = known_[path];
    if (known.size != size || known.time != time) {
        // A program may be run without the right to read it.
        known = {size, time, std::ifstream(path) ? content_hash(path) : std::to_string(size)};
    }
    return known.hash;
}

std::string FileHashes::of_data(const fs::path& path) {
    std::error_code error;
    if (!fs::is_directory(path, error)) {
        return of_file(path);
    }
    std::string listing;
    for (const fs::path& array : arrays_in(path)) {
        listing += fmt::format("{} {}\n", of_file(array), array.lexically_relative(path).string());
    }
    return text_hash(listing);
}

std::string FileHashes::of_model(const std::string& model) {
    if (model.starts_with(engine::kZooPrefix)) {
        return to_lower(model);
    }
    if (!fs::is_directory(model)) {
        open_for_reading(model);
    }
    const auto [files, is_new] = model_files_.try_emplace({model, of_file(model)});
    if (is_new) {
        files->second = files_of_model(model);
    }
    std::vector<std::string> hashes;
    for (const fs::path& file : files->second) {
        hashes.push_back(of_file(file));
    }
    return hashes.size() == 1 ? hashes[0] : text_hash(join(hashes, " "));
}

}  // namespace opscope::profiler
