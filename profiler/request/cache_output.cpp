#include "profiler/request/cache_output.h"

#include "common/environment.h"
#include "common/recorder_lock.h"

namespace opscope::profiler {
namespace {

fs::path cache_folder() {
    if (std::string named = environment("XDG_CACHE_HOME"); !named.empty()) {
        return named;
    }
    const fs::path home = environment("HOME");
    return home.empty() ? fs::temp_directory_path() : home / ".cache";
}

}  // namespace

RecordRequest into_cache(RecordRequest request, const std::string& name) {
    const fs::path folder = cache_folder() / "opscope";
    fs::create_directories(folder);
    request.output = folder / (name + ".opscope");
    request.force = true;
    require_no_recorder(partial_path(request.output));
    return request;
}

}  // namespace opscope::profiler
