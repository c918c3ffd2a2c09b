#include "profiler/request/cache_output.h"

#include "common/environment.h"
#include "common/recorder_lock.h"

namespace opscope::profiler {

fs::path cache_folder() {
    fs::path caches = environment("XDG_CACHE_HOME");
    if (const fs::path home = environment("HOME"); caches.empty()) {
        caches = home.empty() ? fs::temp_directory_path() : home / ".cache";
    }
    return fs::absolute(caches) / "opscope";
}

void forget_unused(const fs::path& folder) {
    const auto limit = fs::file_time_type::clock::now() - std::chrono::days(30);
    std::error_code error;
    for (const fs::directory_entry& entry : fs::directory_iterator(folder, error)) {
        if (entry.last_write_time(error) < limit && !error) {
            fs::remove_all(entry.path(), error);
        }
    }
}

RecordRequest into_cache(RecordRequest request, const std::string& name) {
    const fs::path folder = cache_folder();
    fs::create_directories(folder);
    request.output = folder / (name + ".opscope");
    request.force = true;
    require_no_recorder(partial_path(request.output));
    return request;
}

}  // namespace opscope::profiler
