#include "views/timeline/shown_run.h"

#include <cmath>
#include <numeric>

#include "profiler/analysis/dataflow.h"
#include "profiler/analysis/modules.h"
#include "views/style/text.h"

namespace opscope::views {
namespace {

constexpr size_t kModuleDepths = 3;
// Beyond these, connectors would say nothing, and reading on would delay the first picture.
constexpr int kMostEventsRead = 200'000;

size_t chosen_run(const SideEvents& events, RunChoice choice) {
    const std::vector<storage::TimelineRun>& runs = events.timeline.runs();
    if (choice.kind == RunChoice::Kind::Numbered) {
        return std::clamp<size_t>(choice.number, 1, runs.size()) - 1;
    }
    const bool slowest = choice.kind == RunChoice::Kind::Slowest;
    // A recording keeps each trial's slowest run too, so the middle of its runs is no median.
    if (const auto sampled = profiler::sampled_run(events.side.build(), slowest)) {
        const auto found = std::ranges::find_if(runs, [&](const storage::TimelineRun& run) {
            return run.trial == sampled->trial && run.run == sampled->run;
        });
        if (found != runs.end()) {
            return found - runs.begin();
        }
    }
    std::vector<size_t> order(runs.size());
    std::iota(order.begin(), order.end(), 0);
    std::ranges::sort(order, {},
                      [&](size_t i) { return runs[i].window.end_ns - runs[i].window.begin_ns; });
    return slowest ? order.back() : order[(order.size() - 1) / 2];
}

// Both builds share the shades, and each operator takes that of the type that it has in its own.
std::vector<std::string> costliest_types(const Pairing& pairing) {
    constexpr size_t kMostTypes = 6;
    std::map<std::string, double> times;
    for (size_t side = 0; side < pairing.sides.size(); ++side) {
        const std::vector<double> ms = operator_times(pairing, side);
        for (size_t op = 0; op < ms.size(); ++op) {
            times[pairing.sides[side].build().operators[op].type] += ms[op];
        }
    }
    std::vector<std::string> types;
    types.reserve(times.size());
    for (const auto& [type, ms] : times) {
        types.push_back(type);
    }
    std::ranges::stable_sort(types, std::greater{}, [&](const auto& type) { return times[type]; });
    types.resize(std::min(types.size(), kMostTypes));
    return types;
}

// Each operator's first event, in running order.
std::vector<std::pair<int, Span>> operator_spans(const ShownRun& run) {
    const storage::Timeline& timeline = run.events->timeline;
    std::vector<std::pair<int, Span>> spans;
    std::vector<bool> seen(run.events->side.row_of.size());
    int read = 0;
    timeline.scan(run.window, {}, [&](const storage::TimelineEvent& event) {
        const int op = timeline.names()[event.name].op;
        if (op >= 0 && op < std::ssize(seen) && !seen[op] &&
            event.start_ns >= run.window.begin_ns) {
            seen[op] = true;
            spans.emplace_back(op, run.span_of(event.start_ns, event.duration_ns));
        }
        return ++read < kMostEventsRead && spans.size() < seen.size();
    });
    return spans;
}

void add_modules(ShownRun& run, const std::vector<std::pair<int, Span>>& spans) {
    const PairSide& side = run.events->side;
    const std::vector<profiler::Module> tree =
        profiler::module_tree(profiler::module_paths(side.build()), side.row_of.size());
    std::vector<int> level = tree[0].children;
    while (!level.empty() && run.modules.size() < kModuleDepths) {
        std::vector<int> module_of(side.row_of.size(), -1);
        for (const int id : std::exchange(level, {})) {
            for (const int op : tree[id].items) {
                module_of[op] = id;
            }
            level.insert(level.end(), tree[id].children.begin(), tree[id].children.end());
        }
        std::vector<ModuleSpan>& lane = run.modules.emplace_back();
        int current = -1;
        for (const auto& [op, span] : spans) {
            if (std::exchange(current, module_of[op]) != module_of[op] && current >= 0) {
                lane.push_back({span, qs(tree[current].name), {{}, tree[current].name}});
            }
            if (current >= 0) {
                lane.back().span.end = span.end;
                lane.back().selection.rows.push_back(side.row_of[op]);
            }
        }
        for (ModuleSpan& module : lane) {
            std::vector<int>& rows = module.selection.rows;
            std::erase(rows, -1);
            std::ranges::sort(rows);
            rows.erase(std::ranges::unique(rows).begin(), rows.end());
        }
    }
}

}  // namespace

SideEvents::SideEvents(std::shared_ptr<const Pairing> pair, size_t index)
    : pairing(std::move(pair)),
      side(pairing->sides[index]),
      timeline(side.entry.file->path, side.entry.model_case->id, side.build().name),
      types(costliest_types(*pairing)) {
    looks.reserve(timeline.names().size());
    for (const storage::EventName& name : timeline.names()) {
        const bool known = name.op >= 0 && name.op < std::ssize(side.row_of);
        const auto type =
            known ? std::ranges::find(types, side.build().operators[name.op].type) : types.end();
        looks.push_back(
            {type == types.end() ? kOtherShade : static_cast<uint8_t>(type - types.begin()),
             known ? side.row_of[name.op] : -1});
    }
}

bool SideEvents::is_recording() const {
    return timeline.lanes().size() == 1 && !storage::is_imported(side.build());
}

const std::string& SideEvents::label_of(int name) const {
    const storage::EventName& named = timeline.names()[name];
    return is_recording() && looks[name].row >= 0 ? side.build().operators[named.op].type
                                                  : named.text;
}

storage::Window ShownRun::window_of(Span span) const {
    const auto length = static_cast<double>(window.end_ns - window.begin_ns);
    return {window.begin_ns + static_cast<int64_t>(std::clamp(span.start, 0.0, length)),
            window.begin_ns + static_cast<int64_t>(std::ceil(std::clamp(span.end, 0.0, length)))};
}

ShownRun shown_run(std::shared_ptr<const SideEvents> events, RunChoice choice) {
    ShownRun run{.events = std::move(events)};
    const storage::Timeline& timeline = run.events->timeline;
    const PairSide& side = run.events->side;
    run.single = choice.kind != RunChoice::Kind::Everything && !timeline.runs().empty();
    if (!run.single) {
        int64_t count = 0;
        for (const storage::Lane& lane : timeline.lanes()) {
            count += lane.events;
        }
        run.window = timeline.extent();
        run.caption = counted(count, "event");
        return run;
    }
    const size_t position = chosen_run(*run.events, choice);
    run.window = timeline.runs()[position].window;
    run.caption =
        QObject::tr("run %1 of %2, %3")
            .arg(position + 1)
            .arg(timeline.runs().size())
            .arg(time_text(static_cast<double>(run.window.end_ns - run.window.begin_ns) / 1e6));
    const std::vector<std::pair<int, Span>> spans = operator_spans(run);
    for (const auto& [op, span] : spans) {
        if (side.row_of[op] >= 0) {
            Span& whole = run.rows.try_emplace(side.row_of[op], span).first->second;
            whole.end = std::max(whole.end, span.end);
        }
    }
    if (run.events->is_recording()) {
        add_modules(run, spans);
        const profiler::LiveMemory memory = profiler::live_memory(side.build());
        for (size_t i = 0; memory.peak >= 0 && i < spans.size(); ++i) {
            run.memory.push_back({spans[i].second, memory.bytes[spans[i].first]});
            run.peak_bytes = memory.bytes[memory.peak];
        }
    }
    return run;
}

}  // namespace opscope::views
