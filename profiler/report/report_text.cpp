#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/report/report.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

using Cells = std::vector<std::string>;

bool starts_character(char byte) {
    return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80;
}

size_t width_of(const std::string& text) {
    return std::ranges::count_if(text, starts_character);
}

// Keeps the end, where the names of a model's nodes differ.
std::string shortened(const std::string& name) {
    constexpr size_t kMost = 56;
    if (name.size() <= kMost) {
        return name;
    }
    return "…" + std::string(std::find_if(name.end() - kMost + 1, name.end(), starts_character),
                             name.end());
}

// `alignment` has an 'l' or an 'r' for each column.
std::string table(std::vector<Cells> rows, std::string_view alignment) {
    std::vector<size_t> widths(alignment.size());
    for (Cells& row : rows) {
        row.resize(alignment.size());
        for (size_t i = 0; i < row.size(); ++i) {
            row[i] = printable(row[i]);
            widths[i] = std::max(widths[i], width_of(row[i]));
        }
    }
    std::string text;
    for (const Cells& row : rows) {
        for (size_t i = 0; i < row.size(); ++i) {
            const std::string padding(widths[i] - width_of(row[i]), ' ');
            text += "  " + (alignment[i] == 'r' ? padding + row[i] : row[i] + padding);
        }
        text.erase(text.find_last_not_of(' ') + 1).push_back('\n');
    }
    return text;
}

std::string lines(const Cells& notes) {
    std::string text;
    for (const std::string& note : notes) {
        text += "  " + printable(note) + "\n";
    }
    return text;
}

std::string builds_text(const CaseReport& entry) {
    std::vector<Cells> rows{{"build", "median", "p90", "peak memory", "load", "trials", "runs",
                             "profiling cost", "options"}};
    Cells notes;
    for (const Side& side : entry.builds) {
        const Summary summary = summarize(*side.model_case, *side.build);
        rows.push_back(
            {side.label, time_words(summary.p50_ms), time_words(summary.p90_ms),
             summary.peak_bytes ? bytes_words(static_cast<double>(*summary.peak_bytes)) : "–",
             time_words(summary.load_ms), std::to_string(summary.trials),
             std::to_string(summary.runs),
             summary.profiling_overhead ? fmt::format("{:.3f}×", *summary.profiling_overhead) : "–",
             options_words(side.build->options)});
        std::ranges::copy(accuracy_notes(side), std::back_inserter(notes));
    }
    return table(rows, "lrrrrrrrl") + (notes.empty() ? "" : "\n" + lines(notes));
}

// A conversion that only one side makes is counted in its operator's row, and shown below it.
void add_conversions(std::vector<Cells>& rows, const storage::Build& build,
                     const std::vector<int>& ids, size_t column) {
    const auto converts = [&](int id) { return build.operators[id].conversion; };
    if (std::ranges::all_of(ids, converts)) {
        return;
    }
    std::map<std::string, std::vector<int>> by_type;
    for (const int id : ids) {
        if (converts(id)) {
            by_type[build.operators[id].type].push_back(id);
        }
    }
    for (const auto& [type, members] : by_type) {
        Cells part{"  of which", type, "", ""};
        part[column] = time_words(typical_ms(build, operators_of(members)));
        rows.push_back(part);
    }
}

std::string comparison_text(const Comparison& comparison, size_t most) {
    const bool across_models =
        comparison.baseline.build->model_hash != comparison.candidate.build->model_hash;
    std::vector<Cells> rows{{"operator", "type", comparison.baseline.label,
                             comparison.candidate.label, "change", "verdict",
                             across_models ? "matched by" : ""}};
    const size_t shown = std::min(most, comparison.rows.size());
    for (const OperatorRow& row : std::span(comparison.rows).first(shown)) {
        rows.push_back({shortened(row.name), row.type, time_words(row.baseline_ms),
                        time_words(row.candidate_ms), time_change_words(row.change_ms()),
                        change_words(row.change),
                        across_models ? std::string(name_of(row.match.rule)) : ""});
        add_conversions(rows, *comparison.baseline.build, row.match.baseline, 2);
        add_conversions(rows, *comparison.candidate.build, row.match.candidate, 3);
    }
    if (shown < comparison.rows.size()) {
        double before = 0;
        double after = 0;
        int changed = 0;
        for (const OperatorRow& row : std::span(comparison.rows).subspan(shown)) {
            before += row.baseline_ms.value_or(0);
            after += row.candidate_ms.value_or(0);
            changed += is_change(row.change.verdict) ? 1 : 0;
        }
        rows.push_back({fmt::format("{} others", comparison.rows.size() - shown), "",
                        time_words(before), time_words(after), time_change_words(after - before),
                        changed == 0 ? "" : fmt::format("{} of them changed", changed)});
    }
    if (comparison.remainder_ms) {
        rows.push_back({"remainder", "", "", "", time_change_words(*comparison.remainder_ms)});
    }
    return printable(verdict_sentence(comparison)) + "\n" + lines(comparison_notes(comparison)) +
           (comparison.rows.empty() ? "" : "\n" + table(rows, "llrrrll"));
}

std::string single_text(const Side& side, size_t most) {
    const std::vector<OperatorRow> operators = operator_rows(*side.build);
    double total = 0;
    for (const OperatorRow& row : operators) {
        total += row.baseline_ms.value_or(0);
    }
    std::string text = printable(latency_sentence(side)) + "\n";
    if (total == 0) {
        return text;
    }
    std::vector<Cells> rows{{"operator", "type", "time", "share", "GFLOP/s", "implementation"}};
    const size_t shown = std::min(most, operators.size());
    double rest = total;
    const auto share = [&](double ms) { return fmt::format("{:.1f}%", 100 * ms / total); };
    for (const OperatorRow& row : std::span(operators).first(shown)) {
        const storage::Operator& op = side.build->operators[row.match.baseline.front()];
        const double ms = row.baseline_ms.value_or(0);
        rest -= ms;
        rows.push_back({shortened(row.name), row.type, time_words(ms), share(ms),
                        op.flops > 0 ? fmt::format("{:.1f}", op.flops / ms / 1e6) : "–",
                        op.implementation});
    }
    if (shown < operators.size()) {
        rows.push_back({fmt::format("{} others", operators.size() - shown), "", time_words(rest),
                        share(rest)});
    }
    return text + "\n" + table(rows, "llrrrl");
}

}  // namespace

std::string report_text(const Report& report, size_t rows) {
    Cells blocks;
    if (!report.complete) {
        blocks.emplace_back("This recording is unfinished.\n");
    }
    for (const CaseReport& entry : report.cases) {
        blocks.push_back(printable(case_words(*entry.model_case)) + "\n\n" + builds_text(entry));
        for (const Comparison& comparison : entry.comparisons) {
            blocks.push_back(comparison_text(comparison, rows));
        }
        for (const Side& side : entry.builds) {
            if (entry.comparisons.empty() && !side.build->trials.empty()) {
                blocks.push_back(single_text(side, rows));
            }
        }
    }
    return join(blocks, "\n");
}

}  // namespace opscope::profiler
