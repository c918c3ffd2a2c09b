#include "storage/traces/ranks.h"

#include <algorithm>
#include <set>

namespace opscope::storage {
namespace {

struct ProcessCalls {
    std::unordered_map<int, int64_t> by_label;
    int64_t count = 0;
    Window extent{kLatestNs, 0};
};

bool do_the_same(const ProcessCalls& a, const ProcessCalls& b) {
    int64_t shared = 0;
    for (const auto& [label, count] : b.by_label) {
        const auto found = a.by_label.find(label);
        shared += found == a.by_label.end() ? 0 : std::min(count, found->second);
    }
    return 5 * shared >= 4 * std::max(a.count, b.count) && a.extent.begin_ns < b.extent.end_ns &&
           b.extent.begin_ns < a.extent.end_ns;
}

// Operators if the trace has any, since the number of a library's calls varies with its polling.
std::map<uint64_t, ProcessCalls> calls_by_process(Trace& trace) {
    const EventKind kind = trace.has(EventKind::Op) ? EventKind::Op : EventKind::Api;
    std::map<uint64_t, ProcessCalls> processes;
    trace.replay([&](const RawEvent& event) {
        if (event.device == 0 && trace.labels()[event.label].kind == kind) {
            ProcessCalls& calls = processes[trace.process_of(event.track)];
            ++calls.by_label[event.label];
            ++calls.count;
            calls.extent = {std::min(calls.extent.begin_ns, event.start_ns),
                            std::max(calls.extent.end_ns, window_of(event).end_ns)};
        }
    });
    return processes;
}

}  // namespace

void add_other_ranks(Trace& trace, Iterations& found) {
    const auto tracks = static_cast<int>(trace.tracks().size());
    std::set<uint64_t> processes;
    std::set<uint64_t> others;
    for (int track = 0; track < tracks; ++track) {
        processes.insert(trace.process_of(track));
        if (found.other_tracks[track]) {
            others.insert(trace.process_of(track));
        }
    }
    processes.erase(Trace::kUnknownProcess);
    if (processes.size() < 2) {
        return;
    }
    std::map<uint64_t, ProcessCalls> calls = calls_by_process(trace);
    if (found.track < 0 && calls.empty()) {
        return;
    }
    const auto count_of = [](const auto& entry) { return entry.second.count; };
    const uint64_t own = found.track < 0 ? std::ranges::max_element(calls, {}, count_of)->first
                                         : trace.process_of(found.track);
    const ProcessCalls& own_calls = calls[own];
    for (const auto& [process, theirs] : calls) {
        if (do_the_same(own_calls, theirs)) {
            others.insert(process);
        }
    }
    others.erase(own);
    for (int track = 0; track < tracks; ++track) {
        if (others.contains(trace.process_of(track))) {
            found.other_tracks[track] = true;
        }
    }
}

}  // namespace opscope::storage
