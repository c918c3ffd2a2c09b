// The inputs that a model declares, for those who choose its shapes before they record.
#pragma once

#include <atomic>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"

namespace opscope::profiler {

struct DeclaredAxis {
    std::optional<int64_t> size;  ///< none if it is open
    std::string name;             ///< of an open one; may be empty
};

struct DeclaredInput {
    std::string name;
    std::string dtype;
    std::optional<std::vector<DeclaredAxis>> axes;  ///< none if even the rank is open
};

/// Reads the model in a worker, which `program` is started as. That takes as long as loading it.
std::vector<DeclaredInput> inspect_model(const std::string& model, const std::atomic<bool>& cancel,
                                         const fs::path& program = sibling_program("opscope"));

}  // namespace opscope::profiler
