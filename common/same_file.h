// Keeps a command from writing over what it reads, under whatever name or link.
#pragma once

#include "common/error.h"
#include "common/files.h"

namespace opscope {

inline bool is_same_file(const fs::path& first, const fs::path& second) {
    std::error_code ignored;
    return fs::equivalent(first, second, ignored);
}

/// `inputs` is any range of paths.
template <typename Paths>
void require_not_an_input(const fs::path& output, const Paths& inputs) {
    for (const auto& input : inputs) {
        require(!is_same_file(input, output),
                "{}: is also an input; choose another name for the output", output.string());
    }
}

}  // namespace opscope
