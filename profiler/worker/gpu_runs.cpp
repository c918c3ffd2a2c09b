#include "profiler/worker/gpu_runs.h"

#include <algorithm>
#include <numeric>

#include "common/clock.h"
#include "profiler/statistics/statistics.h"
#include "profiler/worker/collector.h"

namespace opscope::profiler {
namespace {

gpu::Collector& collector() {
    engine::the_gpu();
    static gpu::Collector& only =
        *reinterpret_cast<gpu::OpenCollector>(engine::cuda_function(gpu::kOpenCollector))();
    return only;
}

struct Work {
    int label = 0;
    int step = -1;
    int64_t start_ns = 0;  // from the start of its run
    int64_t duration_ns = 0;
    int launcher = -1;
};

struct Run {
    int64_t start_ns = 0;
    int64_t latency_ns = 0;
    std::vector<engine::Event> steps;  // as the host queued them
    std::vector<Work> work;
};

// Each step of each run has a mark of its own, counted from 1.
class Marker final : public engine::Observer {
public:
    Marker(Run& run, uint64_t first) : run_(&run), first_(first) { collector_->mark(first); }

    void on_step(const engine::Event& event) override {
        run_->steps[event.step] = event;
        collector_->mark(event.step + 1 < std::ssize(run_->steps) ? first_ + event.step + 1 : 0);
    }

private:
    gpu::Collector* collector_ = &collector();
    Run* run_;
    uint64_t first_;
};

// What has no mark goes to the run that it lies in, and to no step.
void share_out(const gpu::Collected& collected, const engine::Plan& plan, std::vector<Run>& runs) {
    const size_t steps = plan.steps().size();
    const bool by_events = !collector().refusal().empty();
    std::vector<std::pair<const Run*, int>> places(collected.activities.size());
    for (size_t i = 0; i < places.size(); ++i) {
        const gpu::Activity& activity = collected.activities[i];
        auto run = std::ranges::lower_bound(
            runs, activity.start_ns, {}, [](const Run& of) { return of.start_ns + of.latency_ns; });
        int step = -1;
        if (activity.mark > 0 && activity.mark <= runs.size() * steps) {
            run = runs.begin() + static_cast<ptrdiff_t>((activity.mark - 1) / steps);
            step = static_cast<int>((activity.mark - 1) % steps);
        } else if (run == runs.end() || activity.start_ns < run->start_ns) {
            continue;
        }
        const bool idle = by_events && (!plan.steps()[step].kernel.run ||
                                        (plan.steps()[step].place == engine::Place::Host &&
                                         plan.graph().nodes[step].op != engine::kTransfer));
        if (!idle) {
            places[i] = {&*run, static_cast<int>(run->work.size())};
            run->work.push_back({activity.label, step, activity.start_ns - run->start_ns,
                                 activity.end_ns - activity.start_ns, activity.launcher});
        }
    }
    for (Run& run : runs) {
        for (Work& work : run.work) {
            const bool near = work.launcher >= 0 && places[work.launcher].first == &run;
            work.launcher = near ? places[work.launcher].second : -1;
        }
    }
}

struct Burst {
    std::vector<Run> runs;
    gpu::Collected collected;
};

Burst profiled_burst(engine::Plan& plan, size_t count) {
    const size_t steps = plan.steps().size();
    Burst burst{std::vector<Run>(count, {.steps = std::vector<engine::Event>(steps)})};
    collector().start(count * (steps + 1));
    try {
        for (size_t i = 0; i < count; ++i) {
            Run& run = burst.runs[i];
            run.start_ns = now_ns();
            Marker marker(run, i * steps + 1);
            plan.run(marker);
            run.latency_ns = now_ns() - run.start_ns;
        }
    } catch (const InputError&) {
        collector().stop();
        throw;
    }
    burst.collected = collector().stop();
    share_out(burst.collected, plan, burst.runs);
    return burst;
}

// For each step, and then for the whole run.
std::vector<storage::Figures> figures_of(const Run& run, const std::vector<gpu::Label>& labels) {
    std::vector<storage::Figures> figures(run.steps.size() + 1);
    const auto add = [&](int step, const char* name, int64_t amount) {
        figures.back()[name] += static_cast<double>(amount);
        if (step >= 0) {
            figures[step][name] += static_cast<double>(amount);
        }
    };
    int64_t busy_until = 0;
    std::vector<bool> counted(run.work.size());
    for (const Work& work : run.work) {
        if (labels[work.label].kind == gpu::Label::Kind::Api) {
            continue;
        }
        add(work.step, "launches", 1);
        add(work.step, "idle_ns", std::max<int64_t>(work.start_ns - busy_until, 0));
        add(-1, "busy_ns",
            std::clamp<int64_t>(work.start_ns + work.duration_ns - busy_until, 0,
                                work.duration_ns));
        busy_until = std::max(busy_until, work.start_ns + work.duration_ns);
        if (work.launcher >= 0 && !counted[work.launcher]) {
            counted[work.launcher] = true;
            add(work.step, "launch_ns", run.work[work.launcher].duration_ns);
        }
    }
    add(-1, "idle_ns", std::max<int64_t>(run.latency_ns - busy_until, 0));
    return figures;
}

}  // namespace

Json answer_gpu_runs(engine::Plan& plan, size_t count) {
    static constexpr std::array kKinds{"kernel", "memcpy", "memset", "api"};
    const Burst burst = profiled_burst(plan, count);
    Json reply;
    Json labels = Json::array();
    for (const gpu::Label& label : burst.collected.labels) {
        labels.push_back({{"kind", kKinds.at(static_cast<size_t>(label.kind))},
                          {"name", label.name},
                          {"stream", label.stream},
                          {"details", label.details}});
    }
    reply["gpu"] = {{"labels", labels},
                    {"dropped", burst.collected.dropped},
                    {"untimed", burst.collected.untimed}};
    for (const Run& run : burst.runs) {
        std::vector<int64_t> events;
        for (const auto& [step, start_ns, end_ns] : run.steps) {
            events.insert(events.end(), {step, start_ns - run.start_ns, end_ns - start_ns});
        }
        std::vector<int64_t> activities;
        for (const auto& [label, step, start_ns, duration_ns, launcher] : run.work) {
            activities.insert(activities.end(), {label, step, start_ns, duration_ns, launcher});
        }
        reply["latency_ns"].push_back(run.latency_ns);
        reply["events"].push_back(events);
        reply["gpu"]["activities"].push_back(activities);
    }
    return reply;
}

Json gpu_figures(engine::Plan& plan) {
    constexpr size_t kRuns = 5;  // after one that only warms up
    const Burst burst = profiled_burst(plan, kRuns + 1);
    std::vector<std::map<std::string, std::vector<double>>> samples(plan.steps().size() + 1);
    for (const Run& run : std::span(burst.runs).subspan(1)) {
        const std::vector<storage::Figures> figures = figures_of(run, burst.collected.labels);
        for (size_t i = 0; i < figures.size(); ++i) {
            for (const auto& [name, value] : figures[i]) {
                samples[i][name].push_back(value);
            }
        }
    }
    std::vector<storage::Figures> medians(samples.size());
    for (size_t i = 0; i < samples.size(); ++i) {
        for (const auto& [name, values] : samples[i]) {
            medians[i][name] = median(values);
        }
    }
    Json reply{{"build", medians.back()}, {"warnings", Json::array()}};
    reply["build"]["peak_device_bytes"] = engine::the_gpu().peak_bytes();
    medians.pop_back();
    reply["operators"] = medians;
    if (const std::string refusal = collector().refusal(); !refusal.empty()) {
        reply["warnings"].push_back(
            refusal +
            "; operators are timed by CUDA events instead, which show no kernels, and count the "
            "time for which the GPU waits for a launch");
    }
    return reply;
}

storage::Properties gpu_versions() {
    storage::Properties versions = engine::the_gpu().describe();
    versions["gpu timing"] = collector().refusal().empty() ? "CUPTI" : "CUDA events";
    return versions;
}

void GpuMonitor::sample(bool profiled) {
    if (profiled) {
        samples_["gpu_timed_by_events"].push_back(collector().refusal().empty() ? 0 : 1);
    }
    for (const auto& [name, value] : engine::the_card().read_sensors()) {
        samples_[name].push_back(value);
    }
}

storage::Figures GpuMonitor::figures() const {
    storage::Figures means;
    for (const auto& [name, values] : samples_) {
        means[name] =
            std::reduce(values.begin(), values.end()) / static_cast<double>(values.size());
    }
    return means;
}

}  // namespace opscope::profiler
