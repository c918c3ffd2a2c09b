// A study: a file that names models, builds and sweeps, and the tables that they end in.
// docs/studies.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profiler/request/request.h"

namespace opscope::profiler {

struct StudyEntry {
    std::string name;
    std::string title;
    std::string about;
};

std::vector<StudyEntry> built_in_studies();

/// What a user may change of a study.
struct StudyChoice {
    bool full = false;
    std::vector<std::string> builds;  ///< in place of those of every table
    std::string backend;              ///< for the builds that name none
    int threads = 0;                  ///< likewise
    std::optional<double> seconds;    ///< for each case
    std::vector<std::string> dims;    ///< as `--dim` takes them, for the cases that set the same
};

struct Study {
    std::string name;
    RecordRequest request;  ///< without an output
    /// The commands that the file would start. The user must agree to them before it is recorded.
    std::vector<std::string> commands;
};

/// By the name of a built-in one, or the path of a file. It runs nothing.
Study load_study(const std::string& name_or_path, const StudyChoice& choice = {});

}  // namespace opscope::profiler
