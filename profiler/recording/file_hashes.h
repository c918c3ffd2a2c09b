// The identities of the files that a recording's results depend on.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "common/files.h"

namespace opscope::profiler {

/// The model's own file, and those that hold its weights.
std::vector<fs::path> files_of_model(const fs::path& model);

/// Those in a folder of data and in its subfolders.
std::set<fs::path> arrays_in(const fs::path& folder);

/// Reads a file again only when its size or its time has changed, so it may be asked in each trial.
class FileHashes {
public:
    /// Empty if there is no such file.
    std::string of_file(const fs::path& path);
    /// A file, or the arrays in a folder and in its subfolders, with their names.
    std::string of_data(const fs::path& path);
    /// A zoo model has its name, a lone file its `content_hash`, and any other a hash of its
    /// files'.
    std::string of_model(const std::string& model);

private:
    struct Known {
        uintmax_t size = 0;
        fs::file_time_type time;
        std::string hash;
    };

    std::map<fs::path, Known> known_;
    /// By the path and the hash of a model's own file.
    std::map<std::pair<std::string, std::string>, std::vector<fs::path>> model_files_;
};

}  // namespace opscope::profiler
