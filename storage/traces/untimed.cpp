#include "storage/traces/untimed.h"

#include <fmt/format.h>

#include <cmath>
#include <set>

namespace opscope::storage {

void set_untimed_aside(Trace& trace, Iterations& iterations) {
    if (trace.untimed().empty()) {
        return;
    }
    std::set<int> spoiled;
    trace.replay([&](const RawEvent& event) {
        if (trace.labels()[event.label].kind == EventKind::Api && event.link != 0 &&
            !iterations.other_tracks[event.track] && trace.untimed().contains(event.link)) {
            if (const int at = iterations.at(event.start_ns); iterations.run_of(at) >= 0) {
                spoiled.insert(at);
            }
        }
    });
    std::string outcome;
    if (4 * std::ssize(spoiled) > int64_t{3} * iterations.runs()) {
        outcome = "; each counts as the mean of its operator's other launches of it, if any";
    } else if (!spoiled.empty()) {
        outcome = fmt::format("; iterations set aside for launching them: {}", spoiled.size());
        iterations.set_aside({spoiled.begin(), spoiled.end()});
    }
    trace.warnings.push_back(
        fmt::format("kernels and copies that have no time: {}{}", trace.untimed().size(), outcome));
}

void UntimedEstimates::add_timed(int op, int label, int64_t ns) {
    Sum& sum = timed_[key_of(op, label)];
    sum = {sum.ns + static_cast<double>(ns), sum.count + 1};
}

double UntimedEstimates::add_to(OperatorTable& operators) const {
    double total_ns = 0;
    for (const auto& [op, label, run] : missing_) {
        if (const auto found = timed_.find(key_of(op, label)); found != timed_.end()) {
            const int64_t ns = std::llround(found->second.ns / found->second.count);
            operators.add_device_work(op, run, label, ns);
            total_ns += static_cast<double>(ns);
        }
    }
    return total_ns;
}

}  // namespace opscope::storage
