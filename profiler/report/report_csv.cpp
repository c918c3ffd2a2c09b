#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/report/export.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

// A spreadsheet takes a cell that starts like a formula for one, even in quotes.
std::string text_cell(std::string_view text) {
    const std::string plain = printable(text);
    const bool formula = trim(plain).find_first_of("=+-@") == 0;
    std::string cell = formula ? "'" : "";
    for (const char letter : plain) {
        cell.append(letter == '"' ? 2 : 1, letter);
    }
    return cell.find_first_of(",;\"") == std::string::npos ? cell : '"' + cell + '"';
}

std::string number_cell(std::optional<double> value) {
    return value ? fmt::format("{:.9g}", *value) : "";
}

class Sheet {
public:
    explicit Sheet(Breakdown by)
        : by_(by), kind_(by == Breakdown::Node ? "operator" : name_of(by)) {}

    void add(const Comparison& comparison) {
        begin(comparison.baseline, comparison.candidate.label,
              comparison.paired ? "true" : "false");
        const OperatorRow total{.baseline_ms = comparison.baseline_ms,
                                .candidate_ms = comparison.candidate_ms,
                                .change = comparison.total};
        add_line("total", total,
                 total.change.ratio ? std::optional(total.change_ms()) : std::nullopt,
                 name_of(total.change.verdict));
        for (const OperatorRow& row : comparison.phases) {
            add_line("phase", row, row.change_ms(), name_of(row.change.verdict));
        }
        for (const OperatorRow& row : pooled_rows(comparison, by_)) {
            add_line(kind_, row, row.change_ms(), name_of(row.change.verdict));
        }
        add_line("remainder", {}, comparison.remainder_ms, "");
    }

    void add(const Side& side) {
        begin(side, "", "");
        const Comparison own = alone(side, 0);
        add_line("total", {.baseline_ms = own.baseline_ms}, std::nullopt, "");
        for (const OperatorRow& row : own.phases) {
            add_line("phase", row, std::nullopt, "");
        }
        for (const OperatorRow& row : pooled_rows(own, by_)) {
            add_line(kind_, row, std::nullopt, "");
        }
    }

    std::string text =
        "case,model,baseline,candidate,paired,row,name,type,baseline_ms,candidate_ms,change_ms,"
        "ratio,low,high,verdict,matched_by,sqnr_db,clipped\n";

private:
    void begin(const Side& baseline, const std::string& candidate, std::string_view paired) {
        start_ = fmt::format("{},{},{},{},{}", baseline.model_case->id,
                             text_cell(case_words(*baseline.model_case)), text_cell(baseline.label),
                             text_cell(candidate), paired);
    }

    void add_line(std::string_view kind, const OperatorRow& row, std::optional<double> change_ms,
                  std::string_view verdict) {
        const std::optional<Interval>& interval = row.change.interval;
        const std::vector<std::string> cells{
            start_,
            std::string(kind),
            text_cell(row.name),
            text_cell(row.type),
            number_cell(row.baseline_ms),
            number_cell(row.candidate_ms),
            number_cell(change_ms),
            number_cell(row.change.ratio),
            interval ? number_cell(interval->low) : "",
            interval ? number_cell(interval->high) : "",
            std::string(verdict),
            std::string(row.match.rule == MatchRule::None ? "" : name_of(row.match.rule)),
            row.error ? number_cell(row.error->total.sqnr_db) : "",
            number_cell(row.clipped)};
        text += join(cells, ",") + "\n";
    }

    Breakdown by_;
    std::string_view kind_;
    std::string start_;  // the cells that all lines of a comparison share
};

}  // namespace

std::string report_csv(const Report& report) {
    Sheet sheet(report.by.value_or(Breakdown::Node));
    for (const CaseReport& entry : report.cases) {
        for (const Comparison& comparison : entry.comparisons) {
            sheet.add(comparison);
        }
        for (const Side& side : entry.builds) {
            if (entry.comparisons.empty()) {
                sheet.add(side);
            }
        }
    }
    return sheet.text;
}

}  // namespace opscope::profiler
