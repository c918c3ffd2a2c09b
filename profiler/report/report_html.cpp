// Gives resources/report/report.js its data. Every figure is worded here, as it is elsewhere.
#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "profiler/analysis/breakdown.h"
#include "profiler/analysis/machines.h"
#include "profiler/analysis/phase_view.h"
#include "profiler/report/change_notes.h"
#include "profiler/report/details.h"
#include "profiler/report/export.h"
#include "profiler/report/next_step.h"
#include "profiler/report/search_blocks.h"
#include "profiler/report/short_names.h"
#include "profiler/report/wording.h"
#include "profiler/resources.h"
#include "profiler/statistics/tokens.h"
#include "storage/timeline/timeline.h"

namespace opscope::profiler {
namespace {

using nlohmann::json;
using storage::Slice;

constexpr int64_t kPixels = 1200;
constexpr size_t kMostTracks = 6;
constexpr size_t kWaterfallSteps = 6;
constexpr size_t kLongestLabel = 48;

json number(std::optional<double> value) {
    return value ? json(*value) : json();
}

json table_json(const WordTable& table) {
    Cells tones;
    for (const Verdict tone : table.tones) {
        tones.emplace_back(name_of(tone));
    }
    return {{"rows", table.rows}, {"alignment", table.alignment}, {"tones", tones}};
}

json blocks_json(const Document& document) {
    json blocks = json::array();
    for (const Block& block : document) {
        if (block.kind == Block::Kind::Table) {
            blocks.push_back({{"table", table_json(block.table)}});
        } else if (block.kind == Block::Kind::Command) {
            blocks.push_back({{"command", shell_line(block.lines)}});
        } else {
            blocks.push_back(
                {{block.kind == Block::Kind::Notes ? "notes" : "heading", block.lines}});
        }
    }
    return blocks;
}

json phases_json(const Comparison& comparison) {
    return comparison.phases.empty() ? json() : table_json(phases_table(comparison));
}

json change_data(const Estimate& change) {
    return {
        {"verdict", name_of(change.verdict)},
        {"ratio", number(change.ratio)},
        {"interval", change.interval ? json{change.interval->low, change.interval->high} : json()}};
}

// A track's operators in one row. What lies inside an operator belongs to it, and is left out.
std::vector<Slice> flattened(const storage::Timeline& timeline, std::vector<Slice> slices) {
    const auto op_of = [&](const Slice& slice) { return timeline.names()[slice.name].op; };
    std::ranges::stable_sort(slices, {}, [](const Slice& slice) { return slice.extent.begin_ns; });
    std::vector<Slice> row;
    for (const Slice& slice : slices) {
        if (op_of(slice) >= 0 && (row.empty() || op_of(row.back()) != op_of(slice) ||
                                  row.back().extent.end_ns < slice.extent.end_ns)) {
            row.push_back(slice);
        }
    }
    return row;
}

// The median run, as each track's [start in µs, length in µs, operator].
json overview(const Side& side, const std::vector<OpenProfile>& files) {
    const auto file = std::ranges::find_if(files, [&](const OpenProfile& other) {
        return std::ranges::any_of(other.profile.cases,
                                   [&](auto& c) { return &c == side.model_case; });
    });
    const std::optional<storage::SampledRun> sample = sampled_run(*side.build, false);
    if (!sample || file == files.end()) {
        return {};
    }
    const storage::Timeline timeline(file->path, side.model_case->id, side.build->name);
    const auto run = std::ranges::find_if(timeline.runs(), [&](const storage::TimelineRun& other) {
        return other.trial == sample->trial && other.run == sample->run;
    });
    if (run == timeline.runs().end()) {
        return {};
    }
    const auto [begin, end] = run->window;
    std::map<int, std::vector<Slice>> by_track;
    for (const storage::Lane& lane : timeline.lanes()) {
        std::ranges::copy(timeline.slices(lane.id, run->window, (end - begin) / kPixels),
                          std::back_inserter(by_track[lane.track]));
    }
    const auto us = [](int64_t ns) { return static_cast<double>(ns) / 1000; };
    std::vector<json> tracks;
    for (auto& [track, slices] : by_track) {
        json row = json::array();
        double busy = 0;
        for (const Slice& slice : flattened(timeline, std::move(slices))) {
            const int64_t from = std::max(slice.extent.begin_ns, begin);
            const double length = us(std::min(slice.extent.end_ns, end) - from);
            row.push_back({us(from - begin), length, timeline.names()[slice.name].op});
            busy += length;
        }
        if (!row.empty()) {
            tracks.push_back(
                {{"title", timeline.tracks()[track].title()}, {"slices", row}, {"busy", busy}});
        }
    }
    const size_t hidden = tracks.size() - std::min(tracks.size(), kMostTracks);
    while (tracks.size() > kMostTracks) {
        tracks.erase(std::ranges::min_element(
            tracks, {}, [](const json& t) { return t["busy"].get<double>(); }));
    }
    return {{"us", us(end - begin)}, {"tracks", tracks}, {"hidden", hidden}};
}

json rows_json(const Comparison& comparison, std::span<const OperatorRow> rows) {
    Cells names(rows.size());
    std::ranges::transform(rows, names.begin(), &OperatorRow::name);
    names = short_names(names, kLongestLabel);
    json list = json::array();
    for (const OperatorRow& row : rows) {
        json entry = change_data(row.change);
        entry["tone"] = name_of(tone_of(comparison, row));
        entry["short"] = names[list.size()];
        entry["name"] = row.name;
        entry["type"] = row.type;
        entry["ms"] = {row.baseline_ms.value_or(0), row.candidate_ms.value_or(0)};
        entry["ops"] = {row.match.baseline, row.match.candidate};
        list.push_back(std::move(entry));
    }
    return list;
}

json waterfall(const Comparison& comparison, std::span<const OperatorRow> rows) {
    const std::optional<double> start = comparison.baseline_ms;
    const std::optional<double> end = comparison.candidate_ms;
    if (!start || !end || !comparison.remainder_ms) {
        return {};
    }
    json steps = json::array();
    const auto add = [&](const std::string& name, double ms, const std::string& words, json row) {
        steps.push_back({{"name", name}, {"ms", ms}, {"words", words}, {"row", std::move(row)}});
    };
    add(comparison.baseline.label, *start, time_words(start), {});
    const size_t shown = std::min(kWaterfallSteps, rows.size());
    for (size_t i = 0; i < shown; ++i) {
        const OperatorRow& row = rows[i];
        add(row.name.empty() ? row.type : row.name, row.change_ms(),
            time_change_words(row.change_ms()), i);
    }
    if (shown < rows.size()) {
        const OperatorRow others = other_rows(rows.subspan(shown));
        add(others.name, others.change_ms(), time_change_words(others.change_ms()), {});
    }
    add("remainder", *comparison.remainder_ms, time_change_words(*comparison.remainder_ms), {});
    add(comparison.candidate.label, *end, time_words(end), {});
    return steps;
}

// For each way of pooling operators, what the waterfall and the table show.
json groupings_json(const Comparison& comparison) {
    json groupings;
    for (const Breakdown by :
         {Breakdown::Node, Breakdown::Type, Breakdown::Module, Breakdown::Repeat}) {
        const std::vector<OperatorRow> rows = pooled_rows(comparison, by);
        groupings[std::string(name_of(by))] = {
            {"rows", rows_json(comparison, rows)},
            {"waterfall", is_alone(comparison) ? json() : waterfall(comparison, rows)},
            {"table", table_json(rows_table(comparison, rows, rows.size()))}};
    }
    return groupings;
}

// For each side, its tokens' positions and times.
json tokens_json(const Comparison& comparison) {
    json sides = json::array();
    for (const Side& side : {comparison.baseline, comparison.candidate}) {
        json points = json::array();
        for (const auto& [position, ms] :
             side.build == nullptr ? std::vector<TokenTime>{} : token_times(*side.build)) {
            points.push_back({position, ms, time_words(ms)});
        }
        if (!points.empty()) {
            sides.push_back({{"label", side.label}, {"points", points}});
        }
    }
    return sides;
}

json phase_waterfalls(const Comparison& comparison) {
    json phases = json::array();
    if (!generates(*comparison.baseline.build) || is_alone(comparison)) {
        return phases;
    }
    for (const PhaseView& view : phase_views(comparison)) {
        const std::vector<OperatorRow> rows = view.pooled();
        phases.push_back({{"name", view.name},
                          {"rows", rows_json(view.comparison, rows)},
                          {"waterfall", waterfall(view.comparison, rows)}});
    }
    return phases;
}

json frontier_json(const Tuning& tuning) {
    json frontier{{"measure", measure_words(tuning.budget)},
                  {"limit", tuning.budget.limit},
                  {"points", json::array()}};
    for (const FrontierPoint& point : tuning.frontier) {
        frontier["points"].push_back(
            {{"ms", point.ms},
             {"time", time_words(point.ms)},
             {"error", {point.error.low, point.error.value, point.error.high}},
             {"within", point.within},
             {"chosen", point.chosen},
             {"words", mix_words(tuning, point)},
             {"recipe", point.recipe}});
    }
    return frontier;
}

json case_json(const Report& report, const CaseReport& entry,
               const std::vector<OpenProfile>& files) {
    json builds = json::array();
    for (const Side& side : entry.builds) {
        Cells types(side.build->operators.size());
        std::ranges::transform(side.build->operators, types.begin(), &storage::Operator::type);
        builds.push_back({{"label", side.label}, {"types", types}, {"run", overview(side, files)}});
    }
    const auto place_of = [&](const Side& side) {
        return std::ranges::find(entry.builds, side.build, &Side::build) - entry.builds.begin();
    };
    json sections = json::array();
    for (const Comparison& comparison : sections_of(entry)) {
        json section{{"sentence", headline_sentence(comparison)},
                     {"leads", &comparison == lead_of(report)},
                     {"by", name_of(leading_rows(comparison, report.by).by)},
                     {"caveats", json::array()},
                     {"notes", json::array()},
                     {"phases", phases_json(comparison)},
                     {"tokens", tokens_json(comparison)},
                     {"phaseWaterfalls", phase_waterfalls(comparison)},
                     {"sides", {place_of(comparison.baseline)}},
                     {"groupings", groupings_json(comparison)}};
        if (!is_alone(comparison)) {
            const Cells caveats = verdict_caveats(comparison);
            const Cells notes = comparison_notes(comparison);  // which begin with the caveats
            section["total"] = change_data(comparison.total);
            section["words"] = change_words(comparison.total);
            section["caveats"] = caveats;
            section["notes"] = Cells(notes.begin() + std::ssize(caveats), notes.end());
            section["sides"].push_back(place_of(comparison.candidate));
        }
        sections.push_back(std::move(section));
    }
    return {{"title", case_words(*entry.model_case)},
            {"opening", blocks_json(opening_blocks(entry))},
            {"frontier", entry.tuning ? frontier_json(*entry.tuning) : json()},
            {"builds", builds},
            {"details", blocks_json(build_details(entry))},
            {"sections", sections}};
}

json study_data(const StudyReport& study) {
    json tables = json::array();
    for (const StudyTable& table : study.tables) {
        tables.push_back({{"title", table.title},
                          {"note", table.note},
                          {"table", table_json(study_table(table))},
                          {"conclusion", table.conclusion}});
    }
    return {{"title", study.title}, {"about", study.about}, {"tables", tables}};
}

}  // namespace

std::string report_html(const Report& report, const std::vector<OpenProfile>& files,
                        const ReportStyle& style) {
    json data{{"version", OPSCOPE_VERSION},
              {"tolerance", report.tolerance},
              {"verbose", style.verbose},
              {"closing", blocks_json(closing_blocks(report, /*verbose=*/true))},
              {"cautions", cautions(report)},
              {"machines", json::array()},
              {"cases", json::array()}};
    for (const OpenProfile& file : files) {
        for (const storage::Case& model_case : file.profile.cases) {
            data["machines"].push_back(machine_of(file.profile, model_case));
        }
        for (const char* key : {"commit", "label"}) {
            if (file.profile.recording.contains(key)) {
                data["origins"].push_back(
                    fmt::format("{} {}", key, file.profile.recording.at(key)));
            }
        }
    }
    if (!report.gates.checks.empty()) {
        data["gates"] = {{"status", name_of(report.gates.status)},
                         {"sentence", gates_sentence(report.gates)},
                         {"table", table_json(gates_table(report.gates, SIZE_MAX))}};
    }
    for (const CaseReport& entry : report.cases) {
        data["cases"].push_back(case_json(report, entry, files));
    }
    if (report.study) {
        data["study"] = study_data(*report.study);
    }
    // With no "<" in it, no name can end the element that holds the data.
    std::string text;
    for (const char letter : data.dump(-1, ' ', false, json::error_handler_t::replace)) {
        text += letter == '<' ? "\\u003c" : std::string(1, letter);
    }
    std::string page(report_files()[0].text);
    const auto fill = [&](std::string_view place, std::string_view content) {
        page.replace(page.find(place), place.size(), content);
    };
    fill("{{style}}", report_files()[1].text);
    fill("{{script}}", report_files()[2].text);
    fill("{{data}}", text);  // last, since it may hold anything
    return page;
}

}  // namespace opscope::profiler
