#include "storage/traces/loop.h"

#include <algorithm>
#include <span>

namespace opscope::storage {
namespace {

// The outermost calls before one landmark, or after the last, by the hashes of their names.
using Gap = std::vector<uint32_t>;

// Visits the outermost calls that begin outside the landmarks, with the number of their gap.
template <typename Visit>
void each_call_between(Trace& trace, const Iterations& found, const Visit& visit) {
    const std::vector<Window>& landmarks = found.windows;
    std::vector<int64_t> busy_until(trace.tracks().size());
    size_t gap = 0;
    trace.replay([&](const RawEvent& event) {
        if (event.device != 0 || found.other_tracks[event.track]) {
            return;
        }
        while (gap < landmarks.size() && landmarks[gap].begin_ns <= event.start_ns) {
            ++gap;
        }
        const Window window = window_of(event);
        if (event.start_ns < busy_until[event.track] ||
            (gap > 0 && event.start_ns < landmarks[gap - 1].end_ns)) {
            return;
        }
        const Label& label = trace.labels()[event.label];
        const bool holds_two =
            gap + 1 < landmarks.size() && window.end_ns > landmarks[gap + 1].begin_ns;
        if (label.kind == EventKind::Range
                ? label.role != RangeRole::None && event.duration_ns > 0 && !holds_two
                : label.kind == EventKind::Op || event.track == found.track) {
            busy_until[event.track] = window.end_ns;
            visit(gap, event);
        }
    });
}

std::vector<Gap> gaps_of(Trace& trace, const Iterations& found) {
    std::vector<uint32_t> names;
    for (const Label& label : trace.labels()) {
        names.push_back(std::hash<std::string>()(without_numbers(label.text)));
    }
    std::vector<Gap> gaps(found.windows.size() + 1);
    each_call_between(trace, found, [&](size_t gap, const RawEvent& event) {
        gaps[gap].push_back(names[event.label]);
    });
    return gaps;
}

std::span<const Gap> inner_gaps(const std::vector<Gap>& gaps) {
    return std::span(gaps).subspan(1, gaps.size() - 2);
}

// A fetch that follows another with little between them starts an epoch, or is a second loader's.
std::vector<Window> first_fetches(const std::vector<Window>& all, const std::vector<Gap>& gaps) {
    std::vector<size_t> sizes;
    std::ranges::transform(inner_gaps(gaps), std::back_inserter(sizes), &Gap::size);
    std::ranges::sort(sizes);
    const size_t usual = sizes[sizes.size() * 3 / 4];
    std::vector<Window> kept{all[0]};
    for (size_t i = 1; i < all.size(); ++i) {
        if (4 * gaps[i].size() >= usual) {
            kept.push_back(all[i]);
        }
    }
    return kept;
}

// Where several optimisers take turns, the gaps come in a cycle, which the last of them ends.
std::vector<Window> last_updates(const std::vector<Window>& all, const std::vector<Gap>& gaps) {
    constexpr size_t kMostOptimizers = 4;
    const std::span<const Gap> inner = inner_gaps(gaps);
    for (size_t cycle = 1; cycle <= kMostOptimizers && 2 * cycle <= inner.size(); ++cycle) {
        if (std::ranges::equal(inner.subspan(cycle), inner.first(inner.size() - cycle))) {
            std::vector<Window> kept;
            for (size_t i = (all.size() - 1) % cycle; i < all.size(); i += cycle) {
                kept.push_back(all[i]);
            }
            return kept;
        }
    }
    return all;
}

// Where among the calls before the first landmark its turn begins, if that is in the trace.
std::optional<size_t> start_of_first_turn(const Gap& before, std::span<const uint32_t> opening) {
    if (opening.empty()) {
        return before.size();
    }
    // The first turn may make more calls than the others.
    for (size_t count = opening.size(); count <= std::min(2 * opening.size(), before.size());
         ++count) {
        if (before[before.size() - count] == opening[0]) {
            return before.size() - count;
        }
    }
    return std::nullopt;
}

// A loop may spend its time in code that leaves no event. The last moment of a pause is left out,
// so that a tight loop's turn lasts from its first call to the end of its last.
void add_pauses(std::vector<Window>& turns) {
    constexpr int64_t kMomentNs = 10'000;
    for (size_t i = 1; i < turns.size(); ++i) {
        int64_t& end_ns = turns[i - 1].end_ns;
        end_ns = std::max(std::min(end_ns, turns[i].begin_ns), turns[i].begin_ns - kMomentNs);
    }
}

}  // namespace

void cover_the_loop(Trace& trace, Landmark kind, Iterations& found) {
    std::vector<Gap> gaps = gaps_of(trace, found);
    if (found.size() > 1 && (kind == Landmark::Loader || kind == Landmark::Optimizer)) {
        std::vector<Window> fewer = kind == Landmark::Loader ? first_fetches(found.windows, gaps)
                                                             : last_updates(found.windows, gaps);
        if (fewer.size() < found.windows.size()) {
            found.windows = std::move(fewer);
            gaps = gaps_of(trace, found);
        }
    }
    const std::span<const Gap> inner = inner_gaps(gaps);
    if (std::ranges::all_of(inner, &Gap::empty)) {
        if (!found.marked) {  // otherwise the program has said where each ends
            add_pauses(found.windows);
        }
        return;
    }
    // The shortest gap is what every turn does. Its first calls close a turn, and the rest open
    // one.
    const Gap& usual = *std::ranges::min_element(inner, {}, &Gap::size);
    const size_t closing = std::ranges::mismatch(usual, gaps.back()).in1 - usual.begin();
    const std::optional<size_t> first =
        start_of_first_turn(gaps.front(), std::span(usual).subspan(closing));

    std::vector<Window> turns = found.windows;
    std::vector<size_t> seen(gaps.size());
    each_call_between(trace, found, [&](size_t gap, const RawEvent& event) {
        const size_t position = seen[gap]++;
        const bool closes = gap > 0 && position < closing;
        const bool opens = gap == 0 ? first && position >= *first : gap < turns.size();
        if (closes || opens) {
            Window& turn = turns[closes ? gap - 1 : gap];
            turn = {std::min(turn.begin_ns, event.start_ns),
                    std::max(turn.end_ns, window_of(event).end_ns)};
        }
    });
    add_pauses(turns);
    found.windows = std::move(turns);
    if (!first) {
        found.set_aside({0});
    }
}

}  // namespace opscope::storage
