#include "storage/traces/landmarks.h"

#include <re2/re2.h>

#include <algorithm>
#include <numeric>
#include <span>

namespace opscope::storage {
namespace {

void widen(std::optional<Window>& window, Window other) {
    window = window ? Window{std::min(window->begin_ns, other.begin_ns),
                             std::max(window->end_ns, other.end_ns)}
                    : other;
}

// PyTorch reports a compiled region as an operator, though others lie within it.
bool is_call(const Label& label) {
    return label.kind == EventKind::Op || label.role == RangeRole::Wrapper ||
           label.role == RangeRole::Compiled;
}

struct Marker {
    Window window;
    int64_t calls = 0;
};

// A profiler that stops right after a step leaves one more, which is empty or nearly so.
void drop_stubs(std::vector<Marker>& markers) {
    if (std::ranges::none_of(markers, &Marker::calls)) {
        return;
    }
    while (markers.back().calls == 0) {
        markers.pop_back();
    }
    markers.erase(markers.begin(), std::ranges::find_if(markers, &Marker::calls));
    const auto others = std::span(markers).first(markers.size() - 1);
    if (others.size() >= 2 &&
        2 * markers.back().calls < std::ranges::min(others, {}, &Marker::calls).calls) {
        markers.pop_back();
    }
}

// A pool of threads may take turns at the iterations. False if these overlap those that are known.
bool take_turns(std::vector<Window>& windows, const std::vector<Marker>& markers) {
    std::vector<Window> all = windows;
    std::ranges::transform(markers, std::back_inserter(all), &Marker::window);
    std::ranges::stable_sort(all, {}, &Window::begin_ns);
    const auto overlap = [](Window a, Window b) { return a.end_ns > b.begin_ns; };
    if (std::ranges::adjacent_find(all, overlap) != all.end()) {
        return false;
    }
    windows = std::move(all);
    return true;
}

std::map<int, std::vector<Marker>> markers_by_track(Trace& trace, const std::vector<bool>& marks) {
    std::map<int, std::vector<Marker>> by_track;
    trace.replay([&](const RawEvent& event) {
        if (event.device != 0) {
            return;
        }
        if (marks[event.label]) {
            std::vector<Marker>& markers = by_track[event.track];
            if (markers.empty() || markers.back().window.end_ns < window_of(event).end_ns) {
                markers.push_back({window_of(event)});
            }
        } else if (is_call(trace.labels()[event.label])) {
            for (auto& [track, markers] : by_track) {
                markers.back().calls += event.start_ns < markers.back().window.end_ns ? 1 : 0;
            }
        }
    });
    return by_track;
}

// The ranges that `marks` picks, on the thread that has the most of them, or else the longest.
Iterations marked_by(Trace& trace, std::vector<bool> marks, std::string source) {
    std::map<int, std::vector<Marker>> by_track = markers_by_track(trace, marks);
    Iterations found{.source = std::move(source), .marked = true, .marks = std::move(marks)};
    if (by_track.empty()) {
        return found;
    }
    auto& [chosen, markers] = *std::ranges::max_element(by_track, {}, [](const auto& entry) {
        double total_ns = 0;
        for (const Marker& marker : entry.second) {
            total_ns += static_cast<double>(length_of(marker.window));
        }
        return std::pair(entry.second.size(), total_ns);
    });
    if (found.source == "ProfilerStep") {
        drop_stubs(markers);
    }
    found.track = chosen;
    std::ranges::transform(markers, std::back_inserter(found.windows), &Marker::window);
    found.other_tracks.resize(trace.tracks().size());
    for (const auto& [track, others] : by_track) {
        found.other_tracks[track] =
            track != chosen && (trace.process_of(track) != trace.process_of(chosen) ||
                                !take_turns(found.windows, others));
    }
    return found;
}

Landmark landmark_named(const std::string& name) {
    // Only a name that speaks of steps may count them: "layer 7" is no iteration.
    static const RE2 step("(?i)(?:^|[^a-z])(?:step|iter|iteration|batch)(?:$|[^a-z])");
    if (name.starts_with("enumerate(DataLoader)#")) {
        return Landmark::Loader;
    }
    if (name.starts_with("Optimizer.step#")) {
        return Landmark::Optimizer;
    }
    return RE2::PartialMatch(name, step) ? Landmark::Step : Landmark::Range;
}

// One look at a trace that marks no iterations.
class Survey {
public:
    explicit Survey(Trace& trace) : trace_(&trace), families_(trace.labels().size(), -1) {
        std::map<std::string, int> ids;
        for (size_t i = 0; i < families_.size(); ++i) {
            const Label& label = trace.labels()[i];
            if (label.role == RangeRole::Scope || label.role == RangeRole::Module) {
                const Landmark kind = landmark_named(label.text);
                const std::string name =
                    kind == Landmark::Step ? without_numbers(label.text) : label.text;
                families_[i] = ids.emplace(name, names_.size()).first->second;
                if (ids.size() > names_.size()) {
                    names_.emplace_back(name, kind);
                }
            }
        }
        trace.replay([&](const RawEvent& event) { add(event); });
    }

    [[nodiscard]] Iterations as_one_run() const {
        return {.windows = {work_ ? *everything_ : work()},
                .source = "none",
                .track = calls_.empty() ? -1 : busiest().first};
    }

    // Of the ranges of this kind that recur all through the trace, the one that fills most of it.
    [[nodiscard]] Iterations by_range(Landmark kind, double least_share) const {
        const int least = kind == Landmark::Range || kind == Landmark::Loader ? 3 : 2;
        // PyTorch's own are sure signs of a loop, however long the rest of the trace is.
        const bool sure = kind == Landmark::Loader || kind == Landmark::Optimizer;
        int best = -1;
        for (const auto& [key, range] : ranges_) {
            const double share = share_of(range.total_ns);
            if (names_[key.first].second == kind && range.count >= least && share > least_share &&
                (sure || spreads(range.extent, range.count))) {
                least_share = share;
                best = key.first;
            }
        }
        if (best < 0) {
            return {};
        }
        std::vector<bool> marks(families_.size());
        for (size_t i = 0; i < marks.size(); ++i) {
            marks[i] = families_[i] == best;
        }
        return marked_by(*trace_, marks, names_[best].first);
    }

    // The repeats, if the busiest thread's calls are one sequence over and over, and no more.
    [[nodiscard]] Iterations by_repetition() const {
        if (calls_.empty()) {
            return {};
        }
        const Thread& thread = busiest();
        int64_t repeats = 0;
        for (const auto& [label, count] : thread.second) {
            repeats = std::gcd(repeats, count);
        }
        constexpr int64_t kMostRepeats = 1'000'000;
        if (repeats < 2 || repeats > kMostRepeats) {
            return {};
        }
        Iterations found = repeats_of(stretches(thread.first, total_of(thread) / repeats));
        found.track = thread.first;
        const bool minor =
            !found.windows.empty() && !trace_->has(EventKind::Op) &&
            !spreads({found.windows.front().begin_ns, found.windows.back().end_ns}, found.size());
        return minor ? Iterations{} : found;
    }

private:
    using Thread = std::pair<const int, std::unordered_map<int, int64_t>>;  // its calls by label
    struct Recurring {
        int64_t count = 0;
        int64_t total_ns = 0;
        Window extent{0, 0};
    };
    struct Stretch {
        uint64_t hash = 0;
        std::optional<Window> window;
    };

    static int64_t total_of(const Thread& thread) {
        return std::accumulate(thread.second.begin(), thread.second.end(), int64_t{0},
                               [](int64_t sum, auto& entry) { return sum + entry.second; });
    }
    [[nodiscard]] const Thread& busiest() const {
        return *std::ranges::max_element(calls_, {}, total_of);
    }
    [[nodiscard]] Window work() const {
        return work_.value_or(Window{0, length_of(trace_->extent())});
    }
    [[nodiscard]] double share_of(int64_t ns) const {
        return static_cast<double>(ns) / static_cast<double>(length_of(work()) + 1);
    }
    // Whether the loop of these landmarks, with its one turn beyond them, is half of the trace.
    [[nodiscard]] bool spreads(Window extent, int64_t count) const {
        return share_of(length_of(extent)) * static_cast<double>(count) >
               0.5 * static_cast<double>(count - 1);
    }
    // Where a trace names no operators, its ranges stand for them.
    [[nodiscard]] bool repeats(const RawEvent& event) const {
        const Label& label = trace_->labels()[event.label];
        return is_call(label) ||
               (label.role == RangeRole::Scope && event.device == 0 && !trace_->has(EventKind::Op));
    }

    void add(const RawEvent& event) {
        const Label& label = trace_->labels()[event.label];
        const bool works = is_call(label) || is_device_work(label.kind) ||
                           (label.kind == EventKind::Api && !trace_->has(EventKind::Kernel));
        if (works) {
            widen(work_, window_of(event));
        }
        if (works || label.role == RangeRole::Scope) {
            widen(everything_, window_of(event));
        }
        if (repeats(event)) {
            ++calls_[event.track][event.label];
        }
        if (families_[event.label] >= 0 && event.device == 0) {
            Recurring& range = ranges_[{families_[event.label], event.track}];
            if (event.start_ns >= range.extent.end_ns) {
                range = {range.count + 1,
                         range.total_ns + event.duration_ns,
                         {range.count == 0 ? event.start_ns : range.extent.begin_ns,
                          window_of(event).end_ns}};
            }
        }
    }

    // A coarse clock leaves the order of short calls open, so the hash does not depend on it.
    [[nodiscard]] std::vector<Stretch> stretches(int track, int64_t calls_in_each) const {
        std::vector<Stretch> found;
        int64_t calls = 0;
        trace_->replay([&](const RawEvent& event) {
            if (event.track == track && repeats(event)) {
                found.resize(calls++ / calls_in_each + 1);
                const uint64_t mixed = (event.label + uint64_t{1}) * 0x9E3779B97F4A7C15U;
                found.back().hash += (mixed ^ mixed >> 29U) * mixed;
                widen(found.back().window, window_of(event));
            }
        });
        return found;
    }

    static Iterations repeats_of(const std::vector<Stretch>& all) {
        Iterations found{.source = "repetition"};
        for (size_t period = 1; period <= all.size() / 2 && found.windows.empty(); ++period) {
            if (all.size() % period != 0 ||
                !std::equal(all.begin() + period, all.end(), all.begin(),
                            [](auto& a, auto& b) { return a.hash == b.hash; })) {
                continue;
            }
            for (size_t i = 0; i < all.size(); i += period) {
                std::optional<Window> window;
                for (size_t j = i; j < i + period; ++j) {
                    widen(window, *all[j].window);
                }
                if (i > 0 && window->begin_ns < found.windows.back().end_ns) {
                    return {};  // a call inside another is no repeat of it
                }
                found.windows.push_back(*window);
            }
        }
        return found;
    }

    Trace* trace_;
    std::vector<int> families_;                              // by label
    std::vector<std::pair<std::string, Landmark>> names_;    // by family
    std::map<std::pair<int, int>, Recurring> ranges_;        // by family and track
    std::map<int, std::unordered_map<int, int64_t>> calls_;  // by track and label
    std::optional<Window> work_;
    std::optional<Window> everything_;  // with the annotations
};

Iterations exported_runs(Trace& trace) {
    Iterations found{.source = "run", .marked = true};
    trace.replay([&](const RawEvent& event) {
        if (trace.labels()[event.label].role == RangeRole::Run) {
            found.windows.push_back(window_of(event));
            found.stated_ns.push_back(std::min<uint64_t>(event.link, event.duration_ns));
        }
    });
    return found;
}

Iterations by_convention(Trace& trace) {
    std::vector<bool> marks;
    std::string source;
    for (const Label& label : trace.labels()) {
        marks.push_back(label.role == RangeRole::Step);
        if (marks.back()) {
            source = label.text.substr(0, label.text.find_first_of("# "));
        }
    }
    return source.empty() ? Iterations{} : marked_by(trace, marks, source);
}

}  // namespace

std::pair<Iterations, Landmark> find_landmarks(Trace& trace) {
    if (trace.format == "opscope") {
        if (Iterations runs = exported_runs(trace); !runs.windows.empty()) {
            return {std::move(runs), Landmark::Export};
        }
    }
    if (Iterations steps = by_convention(trace); !steps.windows.empty()) {
        return {std::move(steps), Landmark::Profiler};
    }
    const Survey survey(trace);
    // In their order of trust, each with the share of the trace that its ranges must fill.
    std::vector<std::pair<Landmark, double>> rules{{Landmark::Step, 0.5},
                                                   {Landmark::Loader, 0},
                                                   {Landmark::Optimizer, 0},
                                                   {Landmark::Step, 0},
                                                   {Landmark::Range, 0.8}};
    if (trace.format != "trtexec") {
        rules.insert(trace.has(EventKind::Op) ? rules.begin() + 1 : rules.end(),
                     {Landmark::Repetition, 0});
    }
    for (const auto& [kind, share] : rules) {
        Iterations found =
            kind == Landmark::Repetition ? survey.by_repetition() : survey.by_range(kind, share);
        if (!found.windows.empty()) {
            if (kind == Landmark::Loader || kind == Landmark::Optimizer) {
                found.marked = false;  // they are work like any other
                found.marks.clear();
            }
            return {std::move(found), kind};
        }
    }
    return {survey.as_one_run(), Landmark::None};
}

}  // namespace opscope::storage
