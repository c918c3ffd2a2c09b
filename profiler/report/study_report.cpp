#include "profiler/report/study_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "common/text.h"
#include "profiler/analysis/headline.h"
#include "profiler/report/wording.h"
#include "profiler/request/request.h"
#include "profiler/study/outline.h"

namespace opscope::profiler {
namespace {

using storage::Build;
using storage::Case;

struct NamedCase {
    const Case* model_case = nullptr;
    std::string name;
};

// By its label or else its model. Where that is not enough, also by its model or its first shape.
std::vector<NamedCase> cases_of(const TableOutline& outline, const storage::Profile& profile) {
    std::vector<NamedCase> cases;
    for (const Case& model_case : profile.cases) {
        if (std::ranges::count(outline.cases, model_case.id) > 0) {
            cases.push_back(
                {&model_case, model_case.label.empty() ? model_case.model : model_case.label});
        }
    }
    std::map<std::string, std::set<std::string>> models;
    std::map<std::string, std::set<std::string>> shapes;
    const auto shape_of = [](const Case& of) {
        return of.inputs.empty() ? "" : shape_text(of.inputs[0].shape);
    };
    for (const auto& [model_case, name] : cases) {
        models[name].insert(model_case->model);
        shapes[name].insert(shape_of(*model_case));
    }
    for (auto& [model_case, name] : cases) {
        name = fmt::format("{}{}{}", models[name].size() > 1 ? model_case->model + " " : "", name,
                           shapes[name].size() > 1 ? ", " + shape_of(*model_case) : "");
    }
    return cases;
}

const Build* build_named(const Case& model_case, const std::string& name) {
    const auto found = std::ranges::find(model_case.builds, name, &Build::name);
    return found == model_case.builds.end() ? nullptr : &*found;
}

bool is_transfer(const storage::Operator& op) {
    return op.conversion && (op.type == "ToDevice" || op.type == "ToHost");
}

// The copies to and from a GPU would hide a single operator.
bool leaves_out_transfers(const Case& model_case) {
    return is_single_operator(model_case.model) &&
           std::ranges::any_of(model_case.builds, [](const Build& build) {
               return std::ranges::any_of(build.operators, is_transfer);
           });
}

// The whole latency, or the time of the operators of one type.
Measure measure_of(const Case& model_case, const Build& build, const std::string& type) {
    if (type.empty() && !leaves_out_transfers(model_case)) {
        return latency_measure(build);
    }
    std::vector<int> ids;
    for (int id = 0; id < std::ssize(build.operators); ++id) {
        if (type.empty() ? !is_transfer(build.operators[id]) : build.operators[id].type == type) {
            ids.push_back(id);
        }
    }
    return ids.empty() ? [](const storage::Burst&) { return std::optional<double>(); }
                       : operators_of(ids);
}

struct Line {
    NamedCase of;
    std::optional<double> baseline_ms;
    std::optional<double> candidate_ms;
    Estimate change;
    TrialLogs log_ratios;
};

std::vector<Line> lines_of(const std::vector<NamedCase>& cases, const StudyTable& table,
                           const std::string& type, double tolerance) {
    std::vector<Line> lines;
    std::vector<double> p_values;
    for (const NamedCase& entry : cases) {
        const Build* before = build_named(*entry.model_case, table.baseline);
        const Build* after = build_named(*entry.model_case, table.candidate);
        if (before != nullptr && after != nullptr) {
            const Measure of_before = measure_of(*entry.model_case, *before, type);
            const Measure of_after = measure_of(*entry.model_case, *after, type);
            const auto log_ratios = trial_log_ratios(*before, of_before, *after, of_after);
            const Estimate change = estimate_paired(log_ratios);
            const std::optional<double> ms =
                type.empty() && !leaves_out_transfers(*entry.model_case)
                    ? summarize(*entry.model_case, *before).typical_ms
                    : typical_ms(*before, of_before);
            lines.push_back(
                {entry, ms, ms && change.ratio ? *ms * *change.ratio : typical_ms(*after, of_after),
                 change, log_ratios});
            p_values.push_back(lines.back().change.p_value);
        }
    }
    const std::vector<bool> rejected = holm_rejections(p_values);
    for (size_t i = 0; i < lines.size(); ++i) {
        lines[i].change.verdict = judge(lines[i].change, tolerance, rejected[i]);
    }
    return lines;
}

// Unlike a row's words, these give the figure under every verdict.
std::string mean_words(const Estimate& mean) {
    return is_change(mean.verdict)
               ? change_words(mean)
               : fmt::format("{}: {}", ratio_words(mean), name_of(mean.verdict));
}

std::string conclusion_of(const std::vector<Line>& lines, const StudyTable& table,
                          double tolerance) {
    const auto share = [&](int64_t count) {
        if (count == std::ssize(lines)) {
            const std::string all =
                count == 2 ? " in both cases" : fmt::format(" in all {} cases", count);
            return count == 1 ? std::string() : all;
        }
        return fmt::format(" in {} of {} cases", count, lines.size());
    };
    const auto having = [&](Verdict verdict) {
        std::vector<Line> found = lines;
        std::erase_if(found, [&](const Line& line) {
            return line.change.verdict != verdict || !line.change.ratio;
        });
        return found;
    };
    Cells parts;
    for (const Verdict verdict : {Verdict::Slower, Verdict::Faster}) {
        std::vector<Line> found = having(verdict);
        const auto factor = [](const Line& line) {
            return std::exp(std::abs(std::log(*line.change.ratio)));
        };
        std::ranges::sort(found, {}, factor);
        if (found.size() == 1) {
            parts.push_back(fmt::format("{:.2f}× {}{}{}", factor(found[0]), name_of(verdict),
                                        share(1),
                                        lines.size() > 1 ? " (" + found[0].of.name + ")" : ""));
        } else if (!found.empty()) {
            parts.push_back(fmt::format("{:.2f}× to {:.2f}× {}{} (most for {})",
                                        factor(found.front()), factor(found.back()),
                                        name_of(verdict), share(std::ssize(found)),
                                        found.back().of.name));
        }
    }
    const auto same = having(Verdict::Same);
    if (!same.empty()) {
        parts.push_back(
            fmt::format("the same within {:g}%{}", 100 * tolerance, share(std::ssize(same))));
    }
    if (const auto open = having(Verdict::Undecided); !open.empty()) {
        parts.push_back("too close to call" + share(std::ssize(open)));
    }
    if (const auto missing =
            std::ranges::count_if(lines, [](const Line& line) { return !line.change.ratio; });
        missing > 0) {
        parts.push_back("not measured" + share(missing) +
                        ", since a build failed or has no such operator");
    }
    return fmt::format("{}gainst {}, {} is {}.",
                       same.size() == lines.size() ? "There is no effect on this machine: a" : "A",
                       table.baseline, table.candidate, join(parts, "; "));
}

// A case that stopped before its eighth trial has no verdict, and would take the mean's away.
void add_mean(StudyTable& table, const std::vector<Line>& lines, double tolerance) {
    std::vector<TrialLogs> cases;
    for (const Line& line : lines) {
        if (line.change.trials >= kLeastTrials) {
            cases.push_back(line.log_ratios);
        }
    }
    if (cases.size() < 2) {
        return;
    }
    Estimate& mean = table.mean.emplace(estimate_geometric_mean(cases));
    mean.verdict = judge(mean, tolerance, /*significant=*/true);
    table.conclusion += fmt::format(" The geometric mean of {} cases is {}.",
                                    cases.size() == lines.size()
                                        ? fmt::format("the {}", cases.size())
                                        : fmt::format("{} of the {}", cases.size(), lines.size()),
                                    mean_words(mean));
}

StudyTable speed_table(const TableOutline& outline, const std::array<std::string, 2>& pair,
                       const std::vector<NamedCase>& cases, double tolerance) {
    StudyTable table{.title = outline.title,
                     .baseline = pair[0],
                     .candidate = pair[1],
                     .rows = {{"case", pair[0], pair[1], pair[1] + " is"}},
                     .alignment = "lrrl"};
    std::vector<Line> lines = lines_of(cases, table, outline.op, tolerance);
    if (outline.rank) {
        std::ranges::stable_sort(lines, std::greater{},
                                 [](const Line& line) { return line.change.ratio; });
    }
    for (const Line& line : lines) {
        table.rows.push_back({line.of.name, time_words(line.baseline_ms),
                              time_words(line.candidate_ms),
                              line.change.ratio ? change_words(line.change) : "not measured"});
        table.cases.push_back(line.of.model_case->id);
    }
    table.conclusion = conclusion_of(lines, table, tolerance);
    add_mean(table, lines, tolerance);
    if (std::ranges::any_of(cases, [](const NamedCase& entry) {
            return leaves_out_transfers(*entry.model_case);
        })) {
        table.conclusion +=
            " A single operator's time is that of its kernels, without the copies to and from the "
            "GPU.";
    }
    return table;
}

// A row for each build of each case for which `cells_of` has something to say.
template <typename CellsOf>
StudyTable table_by_build(std::string title, Cells header, const std::vector<NamedCase>& cases,
                          const CellsOf& cells_of) {
    header.insert(header.begin(), {"case", "build"});
    StudyTable table{.title = std::move(title),
                     .rows = {header},
                     .alignment = "ll" + std::string(header.size() - 2, 'r')};
    for (const NamedCase& entry : cases) {
        for (const Build& build : entry.model_case->builds) {
            if (Cells cells = cells_of(entry, build); !cells.empty()) {
                cells.insert(cells.begin(), {entry.name, build.name});
                cells.resize(header.size());
                table.rows.push_back(std::move(cells));
                table.cases.push_back(entry.model_case->id);
            }
        }
    }
    return table;
}

StudyTable accuracy_table(const std::string& title, const std::vector<NamedCase>& cases) {
    std::map<std::string, std::vector<double>> by_build;
    std::set<std::string> saturating;
    StudyTable table = table_by_build(
        title, {"weight bits", "SQNR", "cosine", "clipped", "layers that saturate"}, cases,
        [&](const NamedCase&, const Build& build) -> Cells {
            const auto errors = build.errors.find(storage::kFloatReference);
            if (errors == build.errors.end() || errors->second.empty() ||
                !build.options.contains("weight-bits")) {
                return {};
            }
            const storage::OutputError worst =
                std::ranges::min(errors->second, {}, [](const storage::OutputError& error) {
                    return error.max_abs == 0.0 ? INFINITY : error.sqnr_db.value_or(-INFINITY);
                });
            const auto saturated = std::ranges::count_if(
                build.operators,
                [](const storage::Operator& op) { return figure(op.figures, "saturated") > 0.0; });
            if (worst.sqnr_db) {
                by_build[build.name].push_back(*worst.sqnr_db);
            }
            if (saturated > 0) {
                saturating.insert(build.name);
            }
            return {build.options.at("weight-bits"), decibel_words(worst.sqnr_db),
                    worst.cosine ? fmt::format("{:.5f}", *worst.cosine) : "–",
                    share_words(figure(build.figures, "clipped")), std::to_string(saturated)};
        });
    Cells parts;
    for (const auto& [name, decibels] : by_build) {
        const auto [low, high] = std::ranges::minmax(decibels);
        parts.push_back(fmt::format("{}{:.1f} dB for {}",
                                    decibels.size() > 1 ? fmt::format("{:.1f} to ", low) : "", high,
                                    name));
    }
    table.conclusion =
        (parts.empty() ? "" : fmt::format("The worst output has {}. ", join(parts, ", "))) +
        (saturating.empty()
             ? "No int8 sum saturates."
             : fmt::format("The int8 sums of {} saturate on this processor.",
                           join(Cells(saturating.begin(), saturating.end()), " and ")));
    return table;
}

StudyTable score_table(const std::string& title, const TableOutline& outline,
                       const std::vector<NamedCase>& cases) {
    StudyTable table{
        .title = title,
        .rows = {{"case", "metric", "baseline", "score", "candidate", "score", "difference"}},
        .alignment = "lllrlrl"};
    int clear = 0;
    for (const auto& [model_case, name] : cases) {
        for (const auto& [first, second] : outline.pairs) {
            const Build* before = build_named(*model_case, first);
            const Build* after = build_named(*model_case, second);
            for (const ScoreChange& change : before != nullptr && after != nullptr
                                                 ? compare_scores(*before, *after)
                                                 : std::vector<ScoreChange>{}) {
                table.rows.push_back({name, metric_words(change.metric), first,
                                      fmt::format("{:.2f}", 100 * change.baseline), second,
                                      fmt::format("{:.2f}", 100 * change.candidate),
                                      score_change_words(change)});
                table.cases.push_back(model_case->id);
                clear += change.interval && (change.interval->low > 0 || change.interval->high < 0)
                             ? 1
                             : 0;
            }
        }
    }
    table.conclusion = fmt::format("The intervals of {} of the {} differences exclude 0.", clear,
                                   table.cases.size());
    return table;
}

std::string epoch_words(double seconds) {
    if (seconds < 600) {
        return fmt::format("{:.3g} s", seconds);
    }
    return seconds < 36'000 ? fmt::format("{:.0f} min", seconds / 60)
                            : fmt::format("{:.0f} h", seconds / 3600);
}

StudyTable training_table(const std::string& title, const TableOutline& outline,
                          const std::vector<NamedCase>& cases) {
    return table_by_build(
        title, {"samples a second", "time per epoch", "peak memory"}, cases,
        [&](const NamedCase& entry, const Build& build) -> Cells {
            const Summary summary = summarize(*entry.model_case, build);
            const std::optional<double> ms = time_in_case(*entry.model_case, build);
            if (!entry.model_case->train || !(ms > 0.0)) {
                return {};
            }
            const size_t position =
                std::ranges::find(outline.cases, entry.model_case->id) - outline.cases.begin();
            const double samples = position < outline.epochs.size() ? outline.epochs[position] : 0;
            const double rate = samples_per_s(*entry.model_case, *ms);
            return {
                fmt::format("{:.{}f}", rate, rate < 100 ? 2 : 0),
                samples > 0 ? epoch_words(samples / rate) : "",
                summary.peak_bytes ? bytes_words(static_cast<double>(*summary.peak_bytes)) : ""};
        });
}

StudyTable preparation_table(const std::string& title, const std::vector<NamedCase>& cases) {
    std::map<std::string, std::array<std::vector<double>, 2>> by_build;
    StudyTable table = table_by_build(
        title, {"for a new size", "for a size seen before"}, cases,
        [&](const NamedCase&, const Build& build) -> Cells {
            const auto times = summarize({}, build).prepare_ms;
            if (!times.contains("new size") || !times.contains("seen size")) {
                return {};
            }
            by_build[build.name][0].push_back(times.at("new size"));
            by_build[build.name][1].push_back(times.at("seen size"));
            return {preparation_words(build, "new size"), preparation_words(build, "seen size")};
        });
    Cells parts;
    for (const auto& [name, times] : by_build) {
        parts.push_back(fmt::format(
            "{} typically takes {} to prepare for a new size, and {} for one seen before", name,
            time_words(median(times[0])), time_words(median(times[1]))));
    }
    table.conclusion = join(parts, "; ") + ".";
    return table;
}

}  // namespace

std::optional<StudyReport> study_report(const storage::Profile& profile, double tolerance) {
    const auto saved = profile.recording.find("study");
    if (saved == profile.recording.end()) {
        return std::nullopt;
    }
    StudyOutline outline;
    try {
        outline = nlohmann::json::parse(saved->second);
    } catch (const nlohmann::json::exception&) {
        return std::nullopt;  // its cases can still be compared one by one
    }
    StudyReport report{outline.title, outline.about};
    for (const TableOutline& part : outline.tables) {
        const std::vector<NamedCase> cases = cases_of(part, profile);
        const auto titled = [&](std::string_view what) {
            return fmt::format("{}{}{}", part.title, part.title.empty() ? "" : ": ", what);
        };
        std::vector<StudyTable> tables;
        for (const auto& pair : part.pairs) {
            tables.push_back(speed_table(part, pair, cases, tolerance));
            tables.back().title = titled(pair[1] + " against " + pair[0]);
        }
        tables.push_back(training_table(titled("throughput and memory"), part, cases));
        tables.push_back(accuracy_table(titled("accuracy against f32"), cases));
        tables.push_back(score_table(titled("scores"), part, cases));
        tables.push_back(preparation_table(titled("time to prepare"), cases));
        tables.front().note = part.note;
        std::ranges::copy_if(tables, std::back_inserter(report.tables),
                             [](const StudyTable& table) { return !table.cases.empty(); });
    }
    return report;
}

std::string study_text(const StudyReport& report) {
    std::string text = printable(report.title) + "\n";
    std::string conclusions;
    for (const StudyTable& table : report.tables) {
        std::vector<Cells> rows = table.rows;
        if (table.mean) {
            rows.push_back({"geometric mean", "", "", change_words(*table.mean)});
        }
        text += "\n" + printable(table.title) + "\n" +
                (table.note.empty() ? "" : text_lines({table.note})) + "\n" +
                text_table(rows, table.alignment);
        if (table.conclusion.empty()) {
            continue;
        }
        const size_t colon = table.title.rfind(": ");
        conclusions +=
            text_lines({(colon == std::string::npos ? "" : table.title.substr(0, colon) + ". ") +
                        table.conclusion});
    }
    return text + (conclusions.empty() ? "" : "\nConclusion\n\n" + conclusions);
}

}  // namespace opscope::profiler
