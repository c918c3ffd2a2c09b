#include "storage/traces/attribution.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/text.h"
#include "storage/traces/operator_table.h"

namespace opscope::storage {
namespace {

// What an operator's time is.
enum class Timing : uint8_t { Device, Host, Self };

Timing timing_of(const Trace& trace) {
    if (trace.has(EventKind::Kernel)) {
        return Timing::Device;
    }
    return trace.has(EventKind::Op) ? Timing::Host : Timing::Self;
}

// Where an event stands, which is also what the events inside it, or launched by it, inherit.
struct Context {
    int op = -1;
    int scope = OperatorTable::kTopScope;
    int iteration = -1;
    int64_t end_ns = 0;
};

struct Launch {
    EventId id;
    Context context;
};

// The latest launches by their link. No device's queue holds nearly as many.
class RecentLaunches {
public:
    void add(uint64_t link, const Launch& launch) {
        constexpr size_t kGeneration = 250'000;
        if (recent_.size() == kGeneration) {
            std::swap(recent_, older_);
            recent_.clear();
        }
        recent_[link] = launch;
    }

    [[nodiscard]] const Launch* find(uint64_t link) const {
        for (const auto* launches : {&recent_, &older_}) {
            if (const auto found = launches->find(link); found != launches->end()) {
                return &found->second;
            }
        }
        return nullptr;
    }

private:
    std::unordered_map<uint64_t, Launch> recent_;
    std::unordered_map<uint64_t, Launch> older_;
};

class Attribution {
public:
    Attribution(Trace& trace, TimelineWriter& timeline)
        : trace_(&trace),
          timeline_(&timeline),
          iterations_(find_iterations(trace)),
          operators_(trace, iterations_),
          timing_(timing_of(trace)),
          stacks_(trace.tracks().size()),
          shape_details_(trace.labels().size(), -1),
          run_windows_(iterations_.windows) {
        add_tracks();
        for (const Properties& details : trace.all_details()) {
            timeline.add_details(details);
        }
        std::map<std::pair<std::string_view, EventKind>, int> first;
        for (const Label& label : trace.labels()) {
            const auto id = static_cast<int>(namesakes_.size());
            namesakes_.push_back(first.try_emplace({label.text, label.kind}, id).first->second);
        }
    }

    void add(const RawEvent& raw) {
        const Label& label = trace_->labels()[raw.label];
        if (label.role == RangeRole::Run) {
            return;
        }
        TimelineEvent event{.start_ns = raw.start_ns,
                            .duration_ns = raw.duration_ns,
                            .details = raw.details < 0 ? details_of(raw.label) : raw.details};
        const Context context =
            raw.device != 0 ? on_device(raw, label, event) : on_host(raw, label);
        event.run = context.iteration;
        event.name = name_of(raw.label, context.op);
        const EventId id = timeline_->add_event(track_ids_[raw.track], event);
        if (raw.link != 0 && label.kind == EventKind::Api) {
            launches_.add(raw.link, {id, context});
        }
        events_ += 1;
        kernels_ += label.kind == EventKind::Kernel ? 1 : 0;
    }

    Build finish() {
        Build build{.options = {{kTraceOption, trace_->format}, {"iterations", iterations_.source}},
                    .versions = trace_->versions};
        build.options["time"] = std::array{"device", "host", "self"}[static_cast<size_t>(timing_)];
        if (trace_->format == "trtexec") {
            build.options["time"] = "device";
        }
        for (int number = 0; number < iterations_.trials(); ++number) {
            add_trial(build, number);
        }
        build.trials[0].first_run_ns = iterations_.first_run_ns;
        const std::vector<int> ids = operators_.finish(build);
        for (const auto& [label, op] : names_) {
            const Label& named = trace_->labels()[label];
            timeline_->add_name({named.text, named.kind, op < 0 ? -1 : ids[op]});
        }
        build.figures = {
            {"events", events_}, {"kernels", kernels_}, {"unattributed_kernels", unattributed_}};
        return build;
    }

private:
    // Threads come before devices, and otherwise in the order of their names.
    void add_tracks() {
        const std::vector<Track>& tracks = trace_->tracks();
        std::vector<int> order(tracks.size());
        std::iota(order.begin(), order.end(), 0);
        std::ranges::stable_sort(order, {}, [&](int i) {
            return std::tuple<bool, std::string_view, size_t, std::string_view>(
                tracks[i].device, tracks[i].process, tracks[i].thread.size(), tracks[i].thread);
        });
        track_ids_.resize(tracks.size());
        for (const int i : order) {
            track_ids_[i] = timeline_->add_track(tracks[i]);
        }
    }

    Context on_host(const RawEvent& event, const Label& label) {
        std::vector<Context>& stack = stacks_[event.track];
        // By its middle, since a clock of whole microseconds lets a call outlast its caller.
        const int64_t middle = event.start_ns + (event.duration_ns + 1) / 2;
        while (!stack.empty() && stack.back().end_ns < middle) {
            stack.pop_back();
        }
        const Context outer = stack.empty() ? Context{} : stack.back();
        Context context{outer.op, outer.scope,
                        iterations_.other_tracks[event.track] ? -1 : iterations_.at(event.start_ns),
                        event.start_ns + event.duration_ns};
        if (timing_ == Timing::Self && event.duration_ns > 0) {
            context.op = operators_.operator_of(OperatorTable::kTopScope, event.label);
            operators_.add_call(context.op, context.iteration, event.duration_ns);
            operators_.add_time(context.op, context.iteration, event.duration_ns);
            if (outer.op >= 0) {
                operators_.add_time(outer.op, outer.iteration,
                                    event.start_ns - std::min(context.end_ns, outer.end_ns));
            }
        } else if (label.op && (outer.op < 0 || (label.op->named && event.duration_ns == 0))) {
            context.op = operators_.operator_of(outer.scope, event.label);
            operators_.add_call(context.op, context.iteration, event.duration_ns);
            if (timing_ == Timing::Host) {
                operators_.add_time(context.op, context.iteration, event.duration_ns);
            }
        } else if (label.role == RangeRole::Scope && outer.op < 0 &&
                   is_part_of_run(event, context)) {
            context.scope = operators_.scope_within(outer.scope, event.label);
        }
        if (event.duration_ns > 0) {
            stack.push_back(context);
        }
        return context;
    }

    // A range that marks an iteration, or holds several, says nothing of one operator.
    [[nodiscard]] bool is_part_of_run(const RawEvent& event, const Context& context) const {
        const std::vector<Window>& runs = iterations_.windows;
        if (iterations_.marked) {
            return context.iteration >= 0 &&
                   event.duration_ns <
                       runs[context.iteration].end_ns - runs[context.iteration].begin_ns;
        }
        const auto first = std::ranges::lower_bound(runs, event.start_ns, {}, &Window::begin_ns);
        return runs.end() - first < 2 || context.end_ns <= first[1].begin_ns;
    }

    Context on_device(const RawEvent& raw, const Label& label, TimelineEvent& event) {
        Context context{.scope = OperatorTable::kUnattributed};
        const Launch* launch = is_device_work(label.kind) ? launches_.find(raw.link) : nullptr;
        if (launch != nullptr) {
            event.launcher = launch->id;
            context = launch->context;
        } else {
            context.iteration = iterations_.at(raw.start_ns);
        }
        if (!is_device_work(label.kind)) {
            return context;
        }
        if (label.op || context.op < 0) {
            context.op = operators_.operator_of(context.scope, raw.label);
        }
        if (timing_ == Timing::Device) {
            operators_.add_device_work(context.op, context.iteration, raw.label, raw.duration_ns);
        }
        const bool owned = label.op ? label.op->op.type != "unattributed" : launch != nullptr;
        unattributed_ += label.kind == EventKind::Kernel && !owned ? 1 : 0;
        if (context.iteration >= 0) {
            int64_t& end_ns = run_windows_[context.iteration].end_ns;
            end_ns = std::max(end_ns, raw.start_ns + raw.duration_ns);
        }
        return context;
    }

    int name_of(int label, int op) {
        const auto [entry, fresh] =
            name_ids_.try_emplace(key_of(namesakes_[label], op), names_.size());
        if (fresh) {
            names_.emplace_back(label, op);
        }
        return entry->second;
    }

    // A call's shapes are its details.
    int details_of(int label) {
        const std::shared_ptr<OperatorLabel>& call = trace_->labels()[label].op;
        if (shape_details_[label] < 0 && call && !call->op.inputs.empty()) {
            std::vector<std::string> inputs;
            for (const TensorInfo& input : call->op.inputs) {
                inputs.emplace_back(trim(input.dtype + " " + shape_text(input.shape)));
            }
            shape_details_[label] = timeline_->add_details({{"inputs", join(inputs, ", ")}});
        }
        return shape_details_[label];
    }

    void add_trial(Build& build, int number) {
        Burst burst{.profiled = true};
        const int first = iterations_.first_of_trial(number);
        for (int i = first; i < iterations_.first_of_trial(number + 1); ++i) {
            const Window window = iterations_.marked ? iterations_.windows[i] : run_windows_[i];
            burst.latency_ns.push_back(window.end_ns - window.begin_ns);
            timeline_->add_run({number, i - first, run_windows_[i]});
        }
        build.trials.push_back({.number = number, .bursts = {burst}});
    }

    Trace* trace_;
    TimelineWriter* timeline_;
    Iterations iterations_;
    OperatorTable operators_;
    Timing timing_;
    std::vector<int> track_ids_;
    std::vector<std::vector<Context>> stacks_;  // by track
    RecentLaunches launches_;
    std::vector<int> namesakes_;              // for each label, the first of its text and kind
    std::vector<int> shape_details_;          // by label
    std::vector<std::pair<int, int>> names_;  // a label and a provisional operator
    std::unordered_map<uint64_t, int> name_ids_;
    std::vector<Window> run_windows_;  // the iterations, with their devices' work
    double events_ = 0;
    double kernels_ = 0;
    double unattributed_ = 0;
};

}  // namespace

Build attribute(Trace& trace, TimelineWriter& timeline, const ImportProgress& progress) {
    Attribution attribution(trace, timeline);
    int64_t done = 0;
    trace.replay([&](const RawEvent& event) {
        attribution.add(event);
        if (progress && ++done % 16384 == 0) {
            progress(static_cast<double>(done) / static_cast<double>(trace.events()));
        }
    });
    return attribution.finish();
}

}  // namespace opscope::storage
