#include "profiler/worker/timing_check.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

#include "common/clock.h"

namespace opscope::gpu {
namespace {

// Between the device's clock and the host's. Users report about 10 us, and a wrong clock is off by
// years.
constexpr int64_t kSlackNs = 200'000;

struct Probe {
    std::string name;
    std::function<void()> queue;
};

enum class ProbeKind : uint8_t { Kernel, Copy, Product, Convolution };

// On 8 x side x side numbers, whose values do not matter. Nothing if the GPU has no room for them.
std::optional<Probe> probe_of(Device& device, ProbeKind kind, int64_t side) {
    const int64_t count = 8 * side * side;
    const size_t bytes = count * sizeof(float);
    const std::shared_ptr<std::byte> in = device.allocate(bytes);
    const std::shared_ptr<std::byte> out = device.allocate(bytes);
    if (!in || !out) {
        return std::nullopt;
    }
    if (kind == ProbeKind::Copy) {
        return Probe{"a copy", [=, &device] {
                         device.copy(out.get(), in.get(), bytes, Direction::WithinDevice);
                     }};
    }
    Problem problem = Map{Function::Add, {count}, {{1}}, {{{1}}, {{1}}}};
    if (kind == ProbeKind::Product) {
        problem = Product{side, side, side};
    } else if (kind == ProbeKind::Convolution) {
        const WindowAxis axis{side / 16, side / 16, 3, 1, 1, 1, 1};
        const int64_t channels = 8 + side / 64;
        problem = Convolution{{16, channels, {{{}, axis, axis}}}, channels};
    }
    const std::optional<Task> task = device.prepare(problem, 64);
    const std::shared_ptr<std::byte> scratch =
        task ? device.allocate(task->scratch_bytes) : nullptr;
    if (!task || !scratch) {
        return std::nullopt;
    }
    return Probe{task->name,
                 [=, run = task->run] { run({{in.get(), in.get()}, {out.get()}, scratch.get()}); }};
}

Probe required_probe(const std::optional<Probe>& probe) {
    if (!probe) {
        throw std::runtime_error("the GPU has too little free memory to check CUPTI");
    }
    return *probe;
}

Probe long_probe(Device& device, ProbeKind kind) {
    constexpr int64_t kLongEnoughNs = 2'000'000;
    const auto duration_ns = [&](const Probe& probe) {
        const int64_t start = now_ns();
        probe.queue();
        device.synchronize();
        return now_ns() - start;
    };
    std::optional<Probe> longest;
    for (int64_t side = 32; side <= 4096; side *= 2) {
        const std::optional<Probe> probe = probe_of(device, kind, side);
        if (!probe) {
            break;
        }
        longest = probe;
        duration_ns(*probe);  // which loads its kernels
        if (duration_ns(*probe) >= kLongEnoughNs) {
            break;
        }
    }
    return required_probe(longest);
}

// For each mark from 0 on. Work on several streams at once counts once.
std::vector<double> busy_ms(const Collected& collected, size_t marks) {
    std::vector<double> times(marks + 1);
    int64_t reached = INT64_MIN;
    for (const Activity& activity : collected.activities) {
        if (activity.mark <= marks && collected.labels[activity.label].kind != Label::Kind::Api) {
            const int64_t start = std::max(reached, activity.start_ns);
            reached = std::max(start, activity.end_ns);
            times[activity.mark] += static_cast<double>(reached - start) / 1e6;
        }
    }
    return times;
}

std::string misplaced_record(const Collected& collected, int64_t before_ns, int64_t after_ns) {
    if (collected.untimed > 0) {
        return "some records have no time, or one that is not on CUPTI's own clock";
    }
    if (collected.dropped > 0) {
        return "records were lost";
    }
    for (const Activity& activity : collected.activities) {
        if (collected.labels[activity.label].kind == Label::Kind::Api) {
            continue;
        }
        if (activity.start_ns < before_ns - kSlackNs || activity.end_ns > after_ns + kSlackNs) {
            return "work lies outside the time in which the host waited for it";
        }
        if (activity.launcher < 0 ||
            collected.activities[activity.launcher].start_ns > activity.start_ns + kSlackNs) {
            return "work does not follow the call that launched it";
        }
    }
    return {};
}

// Each probe runs once with no mark, which fills the queue, and then under a mark of its own.
TimingCheck watch_with_both(Collector& cupti, Collector& events, const std::vector<Probe>& probes,
                            int repeats) {
    cupti.start(2 * probes.size());
    events.start(2 * probes.size());
    const int64_t before_ns = now_ns();
    for (size_t i = 0; i < probes.size(); ++i) {
        probes[i].queue();
        cupti.mark(i + 1);
        events.mark(i + 1);
        for (int turn = 0; turn < repeats; ++turn) {
            probes[i].queue();
        }
        events.mark(0);
        cupti.mark(0);
    }
    const std::vector<double> by_events = busy_ms(events.stop(), probes.size());
    const int64_t after_ns = now_ns();
    const Collected collected = cupti.stop();
    const std::vector<double> by_cupti = busy_ms(collected, probes.size());
    TimingCheck check{misplaced_record(collected, before_ns, after_ns), {}};
    if (check.fault.empty() && std::ranges::min(by_cupti) <= 0) {
        check.fault = "work is not tied to the operator that asked for it";
    }
    for (size_t i = 1; i <= probes.size(); ++i) {
        check.times.push_back({probes[i - 1].name, by_cupti[i] / repeats, by_events[i] / repeats});
        if (check.fault.empty() && by_cupti[i] > 1.05 * by_events[i] + kSlackNs / 1e6) {
            check.fault = "work takes longer than the CUDA events around it allow";
        }
    }
    return check;
}

double gap_ms(const TimedTwice& timed) {
    return std::abs(timed.cupti_ms - timed.events_ms);
}

}  // namespace

bool TimedTwice::agrees() const {
    return gap_ms(*this) <= 0.05 * events_ms + 0.01;
}

std::string quick_timing_fault(Device& device, Collector& cupti, Collector& events) {
    const std::vector probes{required_probe(probe_of(device, ProbeKind::Kernel, 8)),
                             required_probe(probe_of(device, ProbeKind::Copy, 8))};
    probes[0].queue();  // Loading a kernel takes long enough to hide a wrong time.
    device.synchronize();
    return watch_with_both(cupti, events, probes, 1).fault;
}

// One probe at a time, to spare memory. A host that is held up lengthens only the events' time, so
// the closest of a few rounds counts.
TimingCheck check_timing(Device& device, Collector& cupti, Collector& events) {
    TimingCheck all;
    for (const ProbeKind kind :
         {ProbeKind::Kernel, ProbeKind::Product, ProbeKind::Convolution, ProbeKind::Copy}) {
        const Probe probe = long_probe(device, kind);
        std::vector<TimedTwice> rounds;
        for (int round = 0; round < 5; ++round) {
            const TimingCheck check = watch_with_both(cupti, events, {probe}, 4);
            all.fault = all.fault.empty() ? check.fault : all.fault;
            rounds.push_back(check.times[0]);
        }
        all.times.push_back(std::ranges::min(rounds, {}, gap_ms));
    }
    return all;
}

}  // namespace opscope::gpu
