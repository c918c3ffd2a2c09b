#include "profiler/remote/delivery.h"

#include <fmt/format.h>

#include "common/recorder_lock.h"
#include "profiler/recording/destination.h"
#include "storage/file/reader.h"

namespace opscope::profiler {

std::optional<fs::path> reserve_output(const RecordRequest& request,
                                       const std::function<void(const Progress&)>& on_progress) {
    const fs::path& target = checked_output(request);
    if (auto begun = request.resume ? left_to_resume(target, request.force) : std::nullopt) {
        require_no_recorder(*begun);
        storage::read_profile(*begun);  // which also undoes a trial that was cut short
        return begun;
    }
    if (const fs::path place = make_room_for_replacement(target, request.force); !place.empty()) {
        on_progress(
            {.warning = fmt::format("the trials that an earlier recording left in {} are now in {}",
                                    partial_path(target).string(), place.string())});
    }
    const OutputFile rehearsal(target, request.force);
    return std::nullopt;
}

RecordOutcome deliver(const RecordRequest& request, RecordOutcome outcome) {
    const fs::path& target = request.output;
    storage::Profile profile = storage::read_profile(outcome.path);
    std::optional<fs::path> place =
        request.resume ? left_to_resume(target, request.force) : std::nullopt;
    if (!place ||
        storage::read_profile(*place).recording["started"] != profile.recording["started"]) {
        make_room_for_replacement(target, request.force);
        place = fs::exists(target) ? partial_path(target) : target;
    }
    OutputFile output(*place, /*force=*/true);
    fs::copy_file(outcome.path, output.path(), fs::copy_options::overwrite_existing);
    output.finish();
    outcome.path = *place;
    if (*place != target && !profile.complete && outcome.failures.empty()) {
        outcome.failures.push_back(
            fmt::format("stopped before the end, so {} is as it was", target.string()));
    }
    if (*place != target && outcome.failures.empty()) {
        fs::rename(*place, target);
        outcome.path = target;
    }
    return outcome;
}

}  // namespace opscope::profiler
