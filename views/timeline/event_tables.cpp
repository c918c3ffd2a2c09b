#include "views/timeline/event_tables.h"

#include "views/style/text.h"

namespace opscope::views {
namespace {

double in_ms(int64_t ns) {
    return static_cast<double>(ns) / 1e6;
}

struct RangeLine {
    std::string_view name;
    std::string_view what;
    int row = -1;
    bool is_work = false;  // an operator or a kernel, and not a range or a call around them
    std::array<storage::NameSummary, 2> sides;
};

}  // namespace

TableData range_table(const ShownRuns& runs, Span span) {
    using Kind = Column::Kind;
    TableData table{{{QObject::tr("Name"), Kind::Name}, {QObject::tr("Kind")}}};
    std::map<std::pair<std::string_view, storage::EventKind>, RangeLine> by_name;
    for (size_t side = 0; side < runs.size(); ++side) {
        const SideEvents& events = *runs[side]->events;
        const QString label = qs(events.side.label);
        table.columns.push_back(
            {label, Kind::Figure, "ms", QObject::tr("The time of %1 inside the range").arg(label)});
        table.columns.push_back({QObject::tr("Events"), Kind::Figure, "count", label});
        for (const storage::NameSummary& sum :
             events.timeline.summary(runs[side]->window_of(span))) {
            const storage::EventName& name = events.timeline.names()[sum.name];
            RangeLine& line = by_name[{name.text, name.kind}];
            line.name = name.text;
            line.is_work =
                name.kind != storage::EventKind::Range && name.kind != storage::EventKind::Api;
            line.row = events.looks[sum.name].row;
            line.what = events.is_recording() && line.row >= 0
                            ? events.pairing->comparison.rows[line.row].type
                            : name_of(name.kind);
            line.sides[side].events += sum.events;
            line.sides[side].total_ns =
                std::min(line.sides[side].total_ns + sum.total_ns, storage::kLatestNs);
            line.sides[side].longest_ns = std::max(line.sides[side].longest_ns, sum.longest_ns);
        }
    }
    table.columns.push_back({QObject::tr("Longest"), Kind::Figure, "ms"});
    std::vector<RangeLine> lines;
    lines.reserve(by_name.size());
    for (const auto& [key, line] : by_name) {
        lines.push_back(line);
    }
    std::ranges::stable_sort(lines, std::greater{}, [](const RangeLine& line) {
        return std::pair(line.is_work, std::max(line.sides[0].total_ns, line.sides[1].total_ns));
    });
    for (const RangeLine& line : lines) {
        TableRow row{{{qs(line.name)}, {qs(line.what)}},
                     line.row < 0 ? Selection{} : Selection{{line.row}}};
        for (size_t side = 0; side < runs.size(); ++side) {
            const storage::NameSummary& sum = line.sides[side];
            row.cells.push_back(sum.events == 0 ? Cell{"–"} : time_cell(in_ms(sum.total_ns)));
            row.cells.push_back(figure_cell(static_cast<double>(sum.events), 0));
        }
        row.cells.push_back(
            time_cell(in_ms(std::max(line.sides[0].longest_ns, line.sides[1].longest_ns))));
        table.rows.push_back(std::move(row));
    }
    return table;
}

TableData event_table(const ShownRun& run, const storage::TimelineEvent& event) {
    const storage::Timeline& timeline = run.events->timeline;
    const storage::EventName& name = timeline.names()[event.name];
    TableData table{{{QObject::tr("Property")}, {QObject::tr("Value"), Column::Kind::Name}}};
    const int row = run.events->looks[event.name].row;
    const auto add = [&](const QString& property, const QString& value) {
        table.rows.push_back({{{property}, {value}}, row < 0 ? Selection{} : Selection{{row}}});
    };
    add(QObject::tr("name"), qs(name.text));
    add(QObject::tr("duration"), time_text(in_ms(event.duration_ns)));
    add(QObject::tr("start"),
        QString::number(run.span_of(event.start_ns, 0).start / 1e6, 'f', 6) + " ms");
    add(QObject::tr("track"), qs(timeline.tracks()[timeline.lane(event.id.lane).track].title()));
    add(QObject::tr("kind"), qs(name_of(name.kind)));
    if (event.launcher) {
        add(QObject::tr("launched by"),
            qs(timeline.names()[timeline.event(*event.launcher).name].text));
    }
    for (const auto& [key, value] : timeline.details(event)) {
        add(qs(key), qs(value));
    }
    return table;
}

SearchResult search_events(const ShownRuns& runs, const QString& text) {
    SearchResult result;
    for (size_t side = 0; side < runs.size(); ++side) {
        const SideEvents& events = *runs[side]->events;
        std::vector<int> names;
        std::vector<bool>& matching = result.matching.emplace_back(events.looks.size());
        for (int name = 0; name < std::ssize(matching); ++name) {
            if (qs(events.timeline.names()[name].text).contains(text, Qt::CaseInsensitive) ||
                qs(events.label_of(name)).contains(text, Qt::CaseInsensitive)) {
                matching[name] = true;
                names.push_back(name);
            }
        }
        if (names.empty()) {
            continue;
        }
        const auto found =
            events.timeline.find(names, runs[side]->window, SearchResult::kMostFound);
        result.more = result.more || found.size() == SearchResult::kMostFound;
        for (const storage::TimelineEvent& event : found) {
            result.found.emplace_back(side, event);
        }
    }
    return result;
}

}  // namespace opscope::views
