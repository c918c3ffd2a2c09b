#include "views/pages/accuracy_view.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QPainter>

#include "profiler/statistics/tokens.h"
#include "views/pages/outputs_table.h"
#include "views/plot/axes.h"
#include "views/plot/plot.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/table/table.h"
#include "views/widgets/notes.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

using storage::TensorError;

/// One side's errors against the chosen reference.
struct Curve {
    size_t index = 0;
    const PairSide* side = nullptr;
    const std::vector<TensorError>* errors = nullptr;
};

struct Accuracy {
    std::shared_ptr<const Pairing> pairing;
    QString reference;
    std::vector<Curve> curves;  // the last is the one that the table lists
};

QString reference_name(const std::string& reference) {
    return reference == storage::kFloatReference ? "f32" : qs(reference);
}

QString decibels(std::optional<double> db) {
    return figure_cell(db, 1, " dB").text;
}

Selection selection_at(const PairSide& side, const TensorError& error) {
    return side.row_of[error.op] < 0 ? Selection{} : Selection{{side.row_of[error.op]}};
}

Plot::Mark mark_of(QPointF center, Workspace& workspace, const PairSide& side,
                   const TensorError& error) {
    return {around(center, 4),
            [&side, &error] {
                return QObject::tr("%1\n%2: SQNR %3\nadded here: %4\ninherited: %5")
                    .arg(qs(side.build().operators[error.op].name), qs(side.label),
                         decibels(error.total.sqnr_db), decibels(error.added_db),
                         decibels(error.inherited_db));
            },
            [&workspace, &side, &error] { workspace.select(selection_at(side, error)); }};
}

// Rounding in f32 lies near 140 dB. Beside int8's errors it would take up the whole axis.
Axis decibel_axis(const QString& title, const std::vector<double>& values) {
    Axis axis{.title = title};
    const double worst = values.empty() ? 0 : std::ranges::min(values);
    for (const double db : values) {
        if (db < worst + 60) {
            axis.extent.include(db);
        }
    }
    axis.pad(0.1);
    return axis;
}

Plot::Draw depth_drawing(Workspace& workspace, const Accuracy& accuracy) {
    std::vector<double> values;
    for (const Curve& curve : accuracy.curves) {
        for (const TensorError& error : *curve.errors) {
            if (error.total.sqnr_db) {
                values.push_back(*error.total.sqnr_db);
            }
        }
    }
    const Axis y = decibel_axis(QObject::tr("SQNR in dB (higher is better)"), values);
    const Axis x{.title = QObject::tr("Depth: share of the operators that have run"),
                 .extent = {0, 100},
                 .format = [](double percent) { return QString("%1%").arg(percent); }};
    return [&workspace, accuracy, x, y](QPainter& painter, const QRectF& bounds, Plot& plot) {
        std::vector<LegendEntry> legend;
        legend.reserve(accuracy.curves.size());
        for (const Curve& curve : accuracy.curves) {
            legend.push_back({qs(curve.side->label), theme().sides[curve.index]});
        }
        const Frame frame(painter, bounds,
                          QObject::tr("Error against %1, along the model").arg(accuracy.reference),
                          legend, x, y);
        for (const Curve& curve : accuracy.curves) {
            const auto count = static_cast<double>(curve.side->build().operators.size());
            QPolygonF line;
            QPolygonF selected;
            for (const TensorError& error : *curve.errors) {
                if (error.total.sqnr_db && *error.total.sqnr_db <= y.extent.high) {
                    line << frame.at((error.op + 1) / count * 100, *error.total.sqnr_db);
                    plot.add_mark(mark_of(line.back(), workspace, *curve.side, error));
                    if (workspace.selection().contains(curve.side->row_of[error.op])) {
                        selected << line.back();
                    }
                }
            }
            draw_curve(painter, line, theme().sides[curve.index]);
            for (const QPointF center : selected) {
                draw_dot(painter, center, 4.5, theme().text, true);
            }
        }
    };
}

Plot::Draw trade_drawing(Workspace& workspace, const Accuracy& accuracy) {
    const PairSide& side = *accuracy.curves.back().side;
    const profiler::Comparison& comparison = accuracy.pairing->comparison;
    const bool alone = accuracy.pairing->alone();
    // By row, the operator that adds the most.
    std::map<int, const TensorError*> worst;
    for (const TensorError& error : *accuracy.curves.back().errors) {
        if (const int row = side.row_of[error.op]; error.added_db && row >= 0) {
            const TensorError*& kept = worst[row];
            kept = kept == nullptr || error.added_db < kept->added_db ? &error : kept;
        }
    }
    const double sign = alone || accuracy.curves.back().index == 0 ? 1 : -1;
    const auto ms_of = [&comparison, sign](int row) {
        return sign * contribution_ms(comparison, comparison.rows[row]);
    };
    Axis x{
        .title = alone ? QObject::tr("Time") : QObject::tr("Time saved by %1").arg(qs(side.label)),
        .extent = {0, 0},
        .format = time_tick};
    std::vector<double> values;
    for (const auto& [row, error] : worst) {
        x.extent.include(ms_of(row));
        values.push_back(*error->added_db);
    }
    x.pad(0.08);
    const Axis y = decibel_axis(QObject::tr("SQNR of what it adds, in dB"), values);
    return [&workspace, &side, accuracy, worst, ms_of, x, y](QPainter& painter,
                                                             const QRectF& bounds, Plot& plot) {
        if (worst.empty()) {
            return draw_empty(painter, bounds,
                              QObject::tr("No operator adds an error of its own."));
        }
        const Frame frame(painter, bounds, QObject::tr("Time against error added: low is costly"),
                          {}, x, y);
        for (const auto& [row, error] : worst) {
            if (*error->added_db <= y.extent.high) {
                const QPointF center = frame.at(ms_of(row), *error->added_db);
                draw_dot(painter, center, 4,
                         translucent(theme().sides[accuracy.curves.back().index], 0.8), false);
                if (workspace.selection().contains(row)) {
                    draw_dot(painter, center, 5, theme().text, true);
                }
                plot.add_mark(mark_of(center, workspace, side, *error));
            }
        }
    };
}

// The operator that harms the outputs most comes first, or else the one that adds the most error.
TableData table_of(const Curve& curve) {
    using Kind = Column::Kind;
    TableData table{
        {{QObject::tr("Operator of %1").arg(qs(curve.side->label)), Kind::Name},
         {QObject::tr("Type")},
         {QObject::tr("Added"), Kind::Figure, "dB",
          QObject::tr("The SQNR that it would have on exact inputs. Lower is worse.")},
         {QObject::tr("Inherited"), Kind::Figure, "dB",
          QObject::tr("The SQNR that the error of its inputs alone would leave.")},
         {QObject::tr("Total"), Kind::Figure, "dB", QObject::tr("The SQNR of its result.")},
         {QObject::tr("Cosine"), Kind::Figure, "similarity"},
         {QObject::tr("Clipped"), Kind::Figure, "%",
          QObject::tr("The share of its values that lie outside the calibrated range.")}}};
    std::vector<TensorError> errors = *curve.errors;
    const auto alone_db = [&](const TensorError& error) {
        return profiler::figure(curve.side->build().operators[error.op].figures, "alone_db");
    };
    std::ranges::stable_sort(errors, {}, [&](const TensorError& error) {
        return std::pair(alone_db(error).value_or(1e9), error.added_db.value_or(1e9));
    });
    const bool has_alone = !errors.empty() && alone_db(errors[0]);
    if (has_alone) {
        table.columns.insert(
            table.columns.begin() + 2,
            {QObject::tr("Alone"), Kind::Figure, "dB",
             QObject::tr("The outputs' SQNR when only this layer is quantized. Lower is worse.")});
    }
    for (const TensorError& error : errors) {
        const storage::Operator& op = curve.side->build().operators[error.op];
        const auto clipped = op.figures.find("clipped");
        table.rows.push_back(
            {{{qs(op.phase == profiler::kDecodePhase ? op.name + " (decode)" : op.name)},
              {qs(op.type)},
              figure_cell(error.added_db, 1, " dB"),
              figure_cell(error.inherited_db, 1, " dB"),
              error.total.max_abs == 0.0 ? Cell{"exact"}
                                         : figure_cell(error.total.sqnr_db, 1, " dB"),
              figure_cell(error.total.cosine, 5),
              clipped == op.figures.end() ? Cell{"–"} : figure_cell(clipped->second * 100, 2, "%")},
             selection_at(*curve.side, error)});
        if (std::vector<Cell>& cells = table.rows.back().cells; has_alone) {
            cells.insert(cells.begin() + 2, figure_cell(alone_db(error), 1, " dB"));
        }
    }
    return table;
}

template <typename Lists>
bool has_entries(const Lists& lists, const std::string& reference) {
    return lists.contains(reference) && !lists.at(reference).empty();
}

}  // namespace

AccuracyView::AccuracyView(Workspace& workspace)
    : View(workspace),
      reference_(combo_box("reference", tr("What the tensors are compared with"))),
      outputs_(new Notes("outputErrors", 3)),
      depth_(new Plot("error-by-depth")),
      trade_(new Plot("time-against-error")),
      plots_(side_panes("errorPlots", depth_, trade_, 0.56)),
      table_(new Table("errors", &workspace)),
      output_table_(new Table("outputs")) {
    auto* controls = new QHBoxLayout;
    controls->addWidget(reference_);
    controls->addWidget(outputs_, 1);
    content()->addLayout(controls);
    content()->addWidget(
        stacked_panes("accuracyPanes", plots_,
                      stacked_panes("errorTables", table_, output_table_, 0.56), 0.46),
        1);
    connect(reference_, &QComboBox::activated, this, &AccuracyView::show_reference);
}

void AccuracyView::show_pairing() {
    const Pairing& pair = *pairing();
    std::vector<std::string> references{storage::kFloatReference};
    if (pair.comparison.paired) {
        references.push_back(pair.sides[0].build().name);
        references.push_back(pair.sides[1].build().name);
    }
    reference_->clear();
    for (const std::string& reference : references) {
        if (std::ranges::any_of(pair.sides, [&](const PairSide& side) {
                return has_entries(side.build().tensor_errors, reference) ||
                       has_entries(side.build().errors, reference);
            })) {
            reference_->addItem(tr("Against %1").arg(reference_name(reference)), qs(reference));
        }
    }
    if (reference_->count() > 0) {
        return show_reference();
    }
    show_message(tr("There is no error by operator for these builds"),
                 (output_lines(pair, storage::kFloatReference) << tr(
                      "It is measured when a recording holds a quantized or 16-bit build. Try f32 "
                      "against int8 in File > Record."))
                     .join('\n'));
}

void AccuracyView::show_reference() {
    prepare([this, &shared = workspace(),
             reference = reference_->currentData().toString().toStdString()](
                const auto& pair) -> Job::Show {
        Accuracy accuracy{pair, reference_name(reference)};
        for (size_t index = 0; index < pair->sides.size(); ++index) {
            const PairSide& side = pair->sides[index];
            if (has_entries(side.build().tensor_errors, reference)) {
                accuracy.curves.push_back(
                    {index, &side, &side.build().tensor_errors.at(reference)});
            }
        }
        const bool by_operator = !accuracy.curves.empty();
        return [this, by_operator, lines = output_lines(*pair, reference),
                outputs = outputs_table(*pair, reference),
                depth = by_operator ? depth_drawing(shared, accuracy) : Plot::Draw(),
                trade = by_operator ? trade_drawing(shared, accuracy) : Plot::Draw(),
                table = by_operator ? table_of(accuracy.curves.back()) : TableData()] {
            outputs_->set_lines(lines);
            depth_->set_drawing(depth);
            trade_->set_drawing(trade);
            table_->set_table(table);
            output_table_->set_table(outputs);
            plots_->setVisible(by_operator);
            table_->setVisible(by_operator);
            output_table_->setVisible(outputs.rows.size() > 1 || !by_operator);
        };
    });
}

void AccuracyView::show_selection() {
    depth_->update();
    trade_->update();
    table_->show_selection(workspace().selection());
}

}  // namespace opscope::views
