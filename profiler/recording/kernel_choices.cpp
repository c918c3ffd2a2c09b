#include "profiler/recording/kernel_choices.h"

#include "common/clock.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

constexpr double kShareForChoosing = 0.1;

bool takes_choices(BuildRunner& runner) {
    return runner.worker().offers("choose") && !generates(runner.build());
}

}  // namespace

KernelChoices::KernelChoices(const RecordRequest& request, double case_seconds)
    : chosen_(request.kernel_choices.get()), seconds_left_(kShareForChoosing * case_seconds) {}

void KernelChoices::resume(storage::Properties chosen) {
    chosen.merge(*chosen_);
    *chosen_ = std::move(chosen);
    seconds_left_ = 0;
}

void KernelChoices::hand_to(BuildRunner& runner) const {
    if (takes_choices(runner)) {
        runner.add_to_load("kernel_choices", *chosen_);
    }
}

bool KernelChoices::settle(BuildRunner& runner) {
    if (!takes_choices(runner)) {
        return false;
    }
    Json request = runner.load();
    request.update({{"request", "choose"}, {"seconds", seconds_left_}});
    const int64_t start = now_ns();
    const Json reply = runner.worker().ask(request);
    seconds_left_ -= seconds_since(start);
    const storage::Properties settled = reply.at("kernel_choices");
    chosen_->insert(settled.begin(), settled.end());
    hand_to(runner);
    return reply.value("changed", false);
}

}  // namespace opscope::profiler
