#include "views/pages/outputs_table.h"

#include "profiler/report/wording.h"
#include "profiler/statistics/text_scores.h"
#include "views/style/text.h"

namespace opscope::views {
namespace {

std::span<const storage::OutputError> errors_of(const PairSide& side,
                                                const std::string& reference) {
    const auto found = side.build().errors.find(reference);
    return found == side.build().errors.end() ? std::span<const storage::OutputError>()
                                              : found->second;
}

Cell output_sqnr_cell(const storage::OutputError& error) {
    const bool is_rated = error.sqnr_db && error.not_finite == 0;
    const double unrated = error.max_abs == 0.0 && error.not_finite == 0 ? 1e9 : -1e9;
    return is_rated ? figure_cell(profiler::lowest_sqnr(error), 1, " dB")
                    : Cell{qs(profiler::brief_error_words(error)), unrated};
}

}  // namespace

TableData outputs_table(const Pairing& pairing, const std::string& reference) {
    using Kind = Column::Kind;
    TableData table{{{QObject::tr("Output"), Kind::Name},
                     {QObject::tr("Build")},
                     {"SQNR", Kind::Figure, "dB"},
                     {QObject::tr("Cosine"), Kind::Figure, "similarity"},
                     {QObject::tr("Largest error"), Kind::Figure, "value"}}};
    for (const PairSide& side : pairing.sides) {
        for (const storage::OutputError& error : errors_of(side, reference)) {
            const QString largest = error.max_abs ? QString::number(*error.max_abs, 'g', 3) : "–";
            table.rows.push_back({{{qs(error.name)},
                                   {qs(side.label)},
                                   output_sqnr_cell(error),
                                   figure_cell(error.cosine, 6),
                                   {largest, error.max_abs}}});
        }
    }
    std::ranges::stable_sort(table.rows, {},
                             [](const TableRow& row) { return row.cells[2].value; });
    return table;
}

QStringList output_lines(const Pairing& pairing, const std::string& reference) {
    QStringList lines;
    for (const PairSide& side : pairing.sides) {
        QStringList parts;
        const std::span<const storage::OutputError> errors = errors_of(side, reference);
        if (const storage::OutputError* worst = profiler::worst_output(errors)) {
            parts << QObject::tr("%1 %2 (%3)")
                         .arg(errors.size() > 1
                                  ? QObject::tr("the worst of %1 is").arg(errors.size())
                                  : QObject::tr("the only one is"),
                              qs(worst->name), qs(profiler::brief_error_words(*worst)));
        }
        for (const auto& [metric, scores] : side.build().scores) {
            if (profiler::is_text_score(metric)) {  // which the view of tokens has
                continue;
            }
            parts << QString("%1 %2 on %3")
                         .arg(qs(profiler::metric_words(metric)),
                              QString::number(100 * profiler::mean_score(scores), 'f', 2),
                              counted(scores.size(), "sample"));
        }
        if (!parts.isEmpty()) {
            const std::string evidence =
                profiler::evidence_words({side.entry.model_case, side.entry.build});
            lines << QObject::tr("Outputs of %1: %2.")
                         .arg(qs(side.label + (evidence.empty() ? "" : ", " + evidence)),
                              parts.join(", "));
        }
    }
    return lines;
}

}  // namespace opscope::views
