// The files of resources/ that the build puts into the program.
#pragma once

#include <span>
#include <string_view>

namespace opscope::profiler {

struct Resource {
    std::string_view name;
    std::string_view text;
};

/// In the order in which they are listed to users.
std::span<const Resource> studies_files();
std::span<const Resource> workers_files();
/// The page, its style and its script.
std::span<const Resource> report_files();

}  // namespace opscope::profiler
