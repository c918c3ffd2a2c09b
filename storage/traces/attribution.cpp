#include "storage/traces/attribution.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "common/text.h"
#include "storage/traces/iteration_clock.h"
#include "storage/traces/launches.h"
#include "storage/traces/occupancy.h"
#include "storage/traces/untimed.h"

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

Iterations counted_iterations(Trace& trace) {
    Iterations iterations = find_iterations(trace);
    set_untimed_aside(trace, iterations);
    return iterations;
}

// The innermost open event that has a row.
struct Holder {
    int op = -1;
    int iteration = -1;
    int64_t end_ns = 0;
    bool compiled = false;
    bool summed = false;  // whether its row has its whole length, less the rows inside it
};

// Where a host's event stands, which is also what the events inside it inherit.
struct Context {
    int op = -1;
    int scope = OperatorTable::kTopScope;
    int64_t end_ns = 0;
    Holder holder;
};

class Attribution {
public:
    Attribution(Trace& trace, TimelineWriter& timeline)
        : trace_(&trace),
          timeline_(&timeline),
          iterations_(counted_iterations(trace)),
          operators_(trace, iterations_),
          clock_(iterations_, trace.tracks().size()),
          occupancy_(operators_),
          timing_(timing_of(trace)),
          stacks_(trace.tracks().size()),
          of_other_rank_(iterations_.other_tracks),
          shape_details_(trace.labels().size(), -1) {
        add_tracks();
        for (const Properties& details : trace.all_details()) {
            timeline.add_details(details);
        }
        std::map<std::pair<std::string_view, EventKind>, int> first;
        for (const Label& label : trace.labels()) {
            const auto id = static_cast<int>(namesakes_.size());
            namesakes_.push_back(first.try_emplace({label.text, label.kind}, id).first->second);
            needs_nodes_ = needs_nodes_ || !label.node_type.empty();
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
        Launch place = raw.device != 0 ? on_device(raw, label) : on_host(raw, label);
        event.run = iterations_.run_of(place.iteration);
        event.name = name_of(raw.label, place.op);
        event.launcher = place.id;
        place.id = timeline_->add_event(track_ids_[raw.track], event);
        if (raw.link != 0 && label.kind == EventKind::Api) {
            add_launch(raw, place);
        }
        events_ += 1;
        kernels_ += label.kind == EventKind::Kernel ? 1 : 0;
        outside_events_ += event.run < 0 ? 1 : 0;
    }

    Build finish() {
        Build build{.options = {{kTraceOption, trace_->format}, {"iterations", iterations_.source}},
                    .versions = trace_->versions};
        build.options["time"] = std::array{"device", "host", "self"}[static_cast<size_t>(timing_)];
        if (trace_->format == "trtexec") {
            build.options["time"] = "device";
        }
        const double latencies_ns = add_trials(build);
        const double busy_ns =
            static_cast<double>(occupancy_.finish()) + estimates_.add_to(operators_);
        const std::vector<int> ids = operators_.finish(build);
        for (const auto& [label, op] : names_) {
            const Label& named = trace_->labels()[label];
            timeline_->add_name({named.text, named.kind, op < 0 ? -1 : ids[op]});
        }
        add_figures(build, latencies_ns, busy_ns);
        warn_of_outside_work();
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

    // Where an event belongs by its own track and time. One that no run has is past the last.
    [[nodiscard]] Launch place_of(const RawEvent& event, bool device_work) const {
        Launch place{.iteration = iterations_.size(), .other_rank = of_other_rank_[event.track]};
        if (event.run == RawEvent::kUnstated && !place.other_rank) {
            place.iteration =
                device_work ? clock_.iteration_of(event) : iterations_.at(event.start_ns);
        } else if (event.run >= 0 && event.run < iterations_.size()) {
            place.iteration = event.run;
        }
        return place;
    }

    Launch on_host(const RawEvent& event, const Label& label) {
        std::vector<Context>& stack = stacks_[event.track];
        // By its middle, since a clock of whole microseconds lets a call outlast its caller.
        const int64_t middle = event.start_ns + (event.duration_ns + 1) / 2;
        while (!stack.empty() && stack.back().end_ns < middle) {
            stack.pop_back();
        }
        Context context = stack.empty() ? Context{} : stack.back();
        context.end_ns = window_of(event).end_ns;
        Launch place = place_of(event, false);
        const int own = enter(event, label, context);
        place.op = own < 0 ? context.op : own;
        place.scope = context.scope;
        if (own >= 0) {
            const bool summed = timing_ != Timing::Device || (label.op && label.op->on_host);
            add_host_time(event, summed, place, context.holder);
            context.holder = {own, place.iteration, context.end_ns,
                              label.role == RangeRole::Compiled, summed};
        }
        if (needs_nodes_ && label.op) {
            launches_.add_node(label.op->op.type, event.start_ns, place);
        }
        if (event.duration_ns > 0) {
            stack.push_back(context);
        }
        return place;
    }

    // Gives the event's own row, if it has one.
    int enter(const RawEvent& event, const Label& label, Context& context) {
        if (timing_ == Timing::Self) {
            const bool has_row = label.op || iterations_.marks[event.label] || fits_a_run(event);
            return has_row && event.duration_ns > 0
                       ? context.op = operators_.operator_of(OperatorTable::kTopScope, event.label)
                       : -1;
        }
        // A graph's nodes lie inside an If or a Loop, where an eager call's inner calls are its
        // own.
        if (label.kind == EventKind::Op && label.op && (context.op < 0 || label.op->named)) {
            const int op = operators_.operator_of(context.scope, event.label);
            return std::exchange(context.op, op) == op ? -1 : op;
        }
        if (label.kind != EventKind::Range || context.op >= 0 || event.duration_ns == 0) {
            return -1;
        }
        if (label.op && label.op->named) {  // an export says so
            return operators_.operator_of(context.scope, event.label);
        }
        if (label.role == RangeRole::None || iterations_.marks[event.label] || !fits_a_run(event)) {
            return -1;
        }
        if (label.role == RangeRole::Scope || label.role == RangeRole::Module) {
            const int outer = context.scope;
            context.scope = operators_.scope_within(outer, event.label);
            return label.role == RangeRole::Scope && context.scope != outer
                       ? operators_.own_row_of(context.scope)
                       : -1;
        }
        return label.role == RangeRole::Compiled && context.holder.compiled
                   ? -1
                   : operators_.operator_of(context.scope, event.label);
    }

    // A range that is longer than an iteration, or holds several, says nothing of one operator.
    [[nodiscard]] bool fits_a_run(const RawEvent& event) const {
        const std::vector<Window>& runs = iterations_.windows;
        if (iterations_.marked) {
            const int at = std::clamp(iterations_.at(event.start_ns), 0, iterations_.size() - 1);
            return event.duration_ns <= length_of(runs[at]);
        }
        const auto first = std::ranges::lower_bound(runs, event.start_ns, {}, &Window::begin_ns);
        return runs.end() - first < 2 || window_of(event).end_ns <= first[1].begin_ns;
    }

    void add_host_time(const RawEvent& event, bool summed, const Launch& place,
                       const Holder& outer) {
        const int run = iterations_.run_of(place.iteration);
        operators_.add_call(place.op, run, event.duration_ns);
        clock_.add_call(place.iteration, event);
        if (!summed) {
            if (run >= 0) {
                occupancy_.add_call(event, place.op, run);
            }
            return;
        }
        count_work(event, place, outer.op < 0);
        operators_.add_time(place.op, run, event.duration_ns);
        if (outer.summed) {
            operators_.add_time(outer.op, iterations_.run_of(outer.iteration),
                                event.start_ns - std::min(window_of(event).end_ns, outer.end_ns));
        }
    }

    void count_work(const RawEvent& event, const Launch& place, bool outermost) {
        const int run = iterations_.run_of(place.iteration);
        if (run >= 0 || (event.device != 0 && place.iteration < iterations_.size())) {
            occupancy_.add_work(event, run);
        }
        if (outermost && (place.iteration < 0 || place.iteration == iterations_.size()) &&
            !place.other_rank) {
            outside_work_ns_ += static_cast<double>(event.duration_ns);
        }
    }

    void add_launch(const RawEvent& event, const Launch& place) {
        launches_.add(event.link, place);
        if (!place.other_rank) {
            clock_.add_launch(place.iteration, event);
        }
        const int run = iterations_.run_of(place.iteration);
        const auto [first, last] = trace_->untimed().equal_range(event.link);
        for (auto untimed = first; untimed != last && run >= 0; ++untimed) {
            estimates_.add_untimed(row_of_work(untimed->second, place), untimed->second, run);
        }
    }

    int row_of_work(int label, const Launch& place) {
        return trace_->labels()[label].op || place.op < 0
                   ? operators_.operator_of(place.scope, label)
                   : place.op;
    }

    Launch on_device(const RawEvent& event, const Label& label) {
        if (!is_device_work(label.kind)) {
            return place_of(event, false);
        }
        const Launch* launch = launches_.find(event.link);
        if (launch == nullptr && !label.node_type.empty()) {
            launch = launches_.find_node(label.node_type, event.start_ns);
        }
        Launch place = launch != nullptr ? *launch : place_of(event, true);
        if (launch == nullptr) {
            place.scope = OperatorTable::kUnattributed;
        }
        // Few traces say whose a stream is, but its launches do.
        of_other_rank_[event.track] = place.other_rank;
        place.op = row_of_work(event.label, place);
        clock_.add_device_work(place.iteration, event, launch != nullptr);
        if (timing_ == Timing::Device) {
            count_work(event, place, true);
            operators_.add_device_work(place.op, iterations_.run_of(place.iteration), event.label,
                                       event.duration_ns);
            if (!trace_->untimed().empty()) {
                estimates_.add_timed(place.op, event.label, event.duration_ns);
            }
        }
        const bool owned = label.op ? label.op->op.type != "unattributed" : launch != nullptr;
        unattributed_ += label.kind == EventKind::Kernel && !owned ? 1 : 0;
        return place;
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

    // Gives the sum of the latencies.
    double add_trials(Build& build) {
        const std::vector<TimedRun> runs = clock_.runs();
        double total_ns = 0;
        for (int number = 0; number < iterations_.trials(); ++number) {
            Burst burst{.profiled = true};
            const int first = iterations_.first_of_trial(number);
            for (int i = first; i < iterations_.first_of_trial(number + 1); ++i) {
                burst.latency_ns.push_back(runs[i].latency_ns);
                total_ns += static_cast<double>(runs[i].latency_ns);
                timeline_->add_run({number, i - first, runs[i].window});
            }
            build.trials.push_back({.number = number, .bursts = {burst}});
        }
        build.trials[0].first_run_ns = iterations_.first_run_ns;
        return total_ns;
    }

    void add_figures(Build& build, double latencies_ns, double busy_ns) const {
        const auto runs = static_cast<double>(iterations_.runs());
        const auto span_ns = static_cast<double>(length_of(trace_->extent()));
        const double covered_ns =
            std::min({busy_ns + operators_.exposed_ns(), latencies_ns, operators_.total_ns()});
        build.figures = {
            {"events", events_},
            {"kernels", kernels_},
            {"unattributed_kernels", unattributed_},
            {"untimed_kernels", static_cast<double>(trace_->untimed().size())},
            {"python_frames", static_cast<double>(trace_->python_frames)},
            {"idle_ns", (latencies_ns - covered_ns) / runs},
            {"overlap_ns", (operators_.total_ns() - covered_ns) / runs},
            {"span_ns", span_ns},
            {"outside_ns", span_ns - latencies_ns},
            {"outside_events", outside_events_},
            {"iterations_set_aside", iterations_.uncounted},
            {"other_ranks_tracks", static_cast<double>(std::ranges::count(of_other_rank_, true))}};
    }

    void warn_of_outside_work() {
        if (const auto count = std::ranges::count(of_other_rank_, true); count > 0) {
            trace_->warnings.push_back(fmt::format(
                "threads and streams that are not counted, as they run the same loop beside the "
                "one that is: {}",
                count));
        }
        const double share = outside_work_ns_ / (outside_work_ns_ + operators_.total_ns() + 1);
        if (share >= 0.05 && trace_->format != "opscope") {
            trace_->warnings.push_back(fmt::format(
                "{:.0f}% of its work lies before or after its iterations, and is not counted",
                100 * share));
        }
    }

    Trace* trace_;
    TimelineWriter* timeline_;
    Iterations iterations_;
    OperatorTable operators_;
    IterationClock clock_;
    Occupancy occupancy_;
    UntimedEstimates estimates_;
    RecentLaunches launches_;
    Timing timing_;
    bool needs_nodes_ = false;  // whether some kernels name only their node's type
    std::vector<int> track_ids_;
    std::vector<std::vector<Context>> stacks_;  // by track
    std::vector<bool> of_other_rank_;           // by track
    std::vector<int> namesakes_;                // for each label, the first of its text and kind
    std::vector<int> shape_details_;            // by label
    std::vector<std::pair<int, int>> names_;    // a label and a provisional operator
    std::unordered_map<uint64_t, int> name_ids_;
    double events_ = 0;
    double kernels_ = 0;
    double unattributed_ = 0;
    double outside_events_ = 0;
    double outside_work_ns_ = 0;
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
