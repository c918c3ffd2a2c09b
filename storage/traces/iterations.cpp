#include "storage/traces/iterations.h"

#include <re2/re2.h>

#include <algorithm>
#include <numeric>

namespace opscope::storage {
namespace {

constexpr int kMostTrials = 32;

int64_t length_of(Window window) {
    return window.end_ns - window.begin_ns;
}

Window window_of(const RawEvent& event) {
    return {event.start_ns, event.start_ns + event.duration_ns};
}

void widen(std::optional<Window>& window, Window other) {
    window = window ? Window{std::min(window->begin_ns, other.begin_ns),
                             std::max(window->end_ns, other.end_ns)}
                    : other;
}

bool is_work(const Label& label) {
    return label.kind != EventKind::Range;
}

// The ranges that `marks` picks, on the thread that has the most of them.
Iterations marked_by(Trace& trace, const std::vector<bool>& marks, std::string source) {
    struct Marker {
        Window window;
        bool busy = false;
    };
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
        } else if (trace.labels()[event.label].kind == EventKind::Op) {
            for (auto& [track, markers] : by_track) {
                markers.back().busy |= event.start_ns < markers.back().window.end_ns;
            }
        }
    });
    Iterations found{.source = std::move(source), .marked = true};
    if (by_track.empty()) {
        return found;
    }
    auto& [chosen, markers] =
        *std::ranges::max_element(by_track, {}, [](auto& entry) { return entry.second.size(); });
    // A profiler that stops right after a step leaves one more, which is empty.
    if (std::ranges::any_of(markers, &Marker::busy)) {
        std::erase_if(markers, [](const Marker& marker) { return !marker.busy; });
    }
    std::ranges::transform(markers, std::back_inserter(found.windows), &Marker::window);
    found.other_tracks.resize(trace.tracks().size());
    for (const auto& [track, others] : by_track) {
        found.other_tracks[track] =
            track != chosen && std::ranges::any_of(others, [&](auto& other) {
                return found.at(other.window.begin_ns) >= 0;
            });
    }
    return found;
}

// One look at a trace that marks no iterations.
class Survey {
public:
    explicit Survey(Trace& trace) : trace_(&trace), families_(trace.labels().size(), -1) {
        // Only a name that speaks of steps may count them: "layer 7" is no iteration.
        static const RE2 step("(?i)(?:^|[^a-z])(?:step|iter|iteration|batch)(?:$|[^a-z])");
        std::map<std::string, int> ids;
        for (size_t i = 0; i < families_.size(); ++i) {
            if (const Label& label = trace.labels()[i]; label.role == RangeRole::Scope) {
                const bool steps = RE2::PartialMatch(label.text, step);
                const std::string name = steps ? without_numbers(label.text) : label.text;
                families_[i] = ids.emplace(name, names_.size()).first->second;
                if (ids.size() > names_.size()) {
                    names_.emplace_back(name, steps);
                }
            }
        }
        trace.replay([&](const RawEvent& event) { add(event); });
    }

    [[nodiscard]] Window whole() const {
        return work_.value_or(Window{0, length_of(trace_->extent())});
    }

    // The recurring range that fills most of the trace, among those that speak of steps or the
    // rest.
    [[nodiscard]] Iterations by_range(bool steps) const {
        double best_share = steps ? 0.5 : 0.8;
        int best = -1;
        for (const auto& [key, range] : ranges_) {
            const double share =
                static_cast<double>(range.total_ns) / static_cast<double>(length_of(whole()) + 1);
            if (names_[key.first].second == steps && range.count >= (steps ? 2 : 3) &&
                share > best_share) {
                best_share = share;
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

    // The repeats, if the busiest thread's operators are one sequence over and over, and no more.
    [[nodiscard]] Iterations by_repetition() const {
        if (calls_.empty()) {
            return {};
        }
        const auto total_of = [](const auto& thread) {
            return std::accumulate(thread.second.begin(), thread.second.end(), int64_t{0},
                                   [](int64_t sum, auto& entry) { return sum + entry.second; });
        };
        const auto& thread = *std::ranges::max_element(calls_, {}, total_of);
        int64_t repeats = 0;
        for (const auto& [label, count] : thread.second) {
            repeats = std::gcd(repeats, count);
        }
        constexpr int64_t kMostRepeats = 1'000'000;
        if (repeats < 2 || repeats > kMostRepeats) {
            return {};
        }
        return repeats_of(stretches(thread.first, total_of(thread) / repeats));
    }

private:
    struct Recurring {
        int64_t count = 0;
        int64_t total_ns = 0;
        int64_t end_ns = 0;
    };
    struct Stretch {
        uint64_t hash = 0;
        std::optional<Window> window;
    };

    void add(const RawEvent& event) {
        const Label& label = trace_->labels()[event.label];
        if (is_work(label) && (label.kind != EventKind::Api || !trace_->has(EventKind::Kernel))) {
            widen(work_, window_of(event));
        }
        if (label.kind == EventKind::Op) {
            ++calls_[event.track][event.label];
        } else if (families_[event.label] >= 0 && event.device == 0) {
            Recurring& range = ranges_[{families_[event.label], event.track}];
            if (event.start_ns >= range.end_ns) {
                range = {range.count + 1, range.total_ns + event.duration_ns,
                         window_of(event).end_ns};
            }
        }
    }

    // A coarse clock leaves the order of short calls open, so the hash does not depend on it.
    [[nodiscard]] std::vector<Stretch> stretches(int track, int64_t calls_in_each) const {
        std::vector<Stretch> found;
        int64_t calls = 0;
        trace_->replay([&](const RawEvent& event) {
            if (event.track == track && trace_->labels()[event.label].kind == EventKind::Op) {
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
    std::vector<int> families_;                        // by label
    std::vector<std::pair<std::string, bool>> names_;  // by family, with whether it speaks of steps
    std::map<std::pair<int, int>, Recurring> ranges_;  // by family and track
    std::map<int, std::unordered_map<int, int64_t>> calls_;  // by track and label
    std::optional<Window> work_;
};

Iterations by_convention(Trace& trace) {
    std::vector<bool> marks;
    std::string source;
    for (const Label& label : trace.labels()) {
        marks.push_back(label.role >= RangeRole::Step);
        if (marks.back()) {
            source = label.text.substr(0, label.text.find_first_of("# "));
        }
    }
    Iterations found = source.empty() ? Iterations{} : marked_by(trace, marks, source);
    if (trace.starts_cold && found.windows.size() > 1) {
        found.first_run_ns = length_of(found.windows.front());
        found.windows.erase(found.windows.begin());
    }
    return found;
}

}  // namespace

int Iterations::at(int64_t time_ns) const {
    const auto next = std::ranges::upper_bound(windows, time_ns, {}, &Window::begin_ns);
    const bool inside = next != windows.begin() && time_ns <= std::prev(next)->end_ns;
    return inside ? static_cast<int>(next - windows.begin()) - 1 : -1;
}

int Iterations::trials() const {
    return static_cast<int>(std::min<size_t>(windows.size(), kMostTrials));
}

int Iterations::first_of_trial(int number) const {
    return static_cast<int>(std::ssize(windows) * number / trials());
}

Iterations find_iterations(Trace& trace) {
    Iterations found = by_convention(trace);
    if (found.windows.empty()) {
        const Survey survey(trace);
        found = survey.by_range(true);
        if (found.windows.empty() && trace.format != "trtexec") {
            found = survey.by_repetition();
        }
        if (found.windows.empty()) {
            found = survey.by_range(false);
        }
        if (found.windows.empty()) {
            found = {{survey.whole()}, "none"};
        }
    }
    found.other_tracks.resize(trace.tracks().size());
    return found;
}

}  // namespace opscope::storage
