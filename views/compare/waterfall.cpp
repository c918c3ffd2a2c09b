#include "views/compare/waterfall.h"

#include <QPainter>

#include "profiler/report/short_names.h"
#include "profiler/report/wording.h"
#include "views/plot/axes.h"
#include "views/style/text.h"
#include "views/style/theme.h"

namespace opscope::views {
namespace {

using profiler::WaterfallStep;

// From zero, unless the changes would then be too thin to see.
Axis axis_of(const std::vector<WaterfallStep>& steps) {
    Axis axis;
    for (const WaterfallStep& step : steps) {
        axis.extent.include(step.to_ms);
        if (step.kind != WaterfallStep::Kind::Total) {
            axis.extent.include(step.from_ms);
        }
    }
    const double span = axis.extent.high - axis.extent.low;
    axis.extent.low =
        span > axis.extent.high / 4 ? std::min(axis.extent.low, 0.0) : axis.extent.low - span * 0.6;
    return axis;
}

QColor color_of(const Pairing& pairing, const WaterfallStep& step, bool first) {
    if (step.kind == WaterfallStep::Kind::Total) {
        return theme().sides[first || pairing.alone() ? 0 : 1];
    }
    if (step.group != nullptr && pairing.alone()) {
        return theme().accent;
    }
    if (step.group == nullptr || !profiler::is_finding(pairing.comparison, step.group->total)) {
        return blend(theme().line, theme().muted, 0.35);
    }
    return step.to_ms > step.from_ms ? theme().slower : theme().faster;
}

QString name_of(const WaterfallStep& step) {
    return step.group != nullptr && step.group->rows.size() > 1
               ? qs(step.name) + QString(" (%1)").arg(step.group->rows.size())
               : qs(step.name);
}

QString amount_of(const Pairing& pairing, const WaterfallStep& step) {
    const double ms = step.to_ms - step.from_ms;
    return step.kind == WaterfallStep::Kind::Total || (pairing.alone() && ms >= 0)
               ? time_text(ms)
               : qs(profiler::time_change_words(ms));
}

QString tooltip_of(const Pairing& pairing, const WaterfallStep& step) {
    if (step.group != nullptr) {
        return qs(row_words(pairing, step.group->total));
    }
    const QString line = qs(step.name) + ": " + amount_of(pairing, step);
    if (step.kind == WaterfallStep::Kind::Total && step.name != pairing.sides[0].label) {
        return line + QObject::tr(
                          "\nThe baseline's time multiplied by the ratio, in which drift cancels.");
    }
    return step.kind != WaterfallStep::Kind::Remainder
               ? line
               : line + QObject::tr(
                            "\nWhat the operators do not explain: time between them, and the\n"
                            "difference between profiled and unprofiled runs.");
}

void draw_bar(QPainter& painter, const QRectF& bar, const QColor& color, bool broken) {
    painter.fillRect(bar, color);
    if (broken) {
        painter.setPen(QPen(theme().base, 2));
        for (const double x : {bar.left() + 8, bar.left() + 13}) {
            painter.drawLine(QPointF(x, bar.bottom() + 1), QPointF(x + 5, bar.top() - 1));
        }
    }
}

}  // namespace

Plot::Draw waterfall_drawing(Workspace& workspace, std::shared_ptr<const Pairing> pairing,
                             std::shared_ptr<const std::vector<profiler::RowGroup>> groups) {
    return [&workspace, pairing = std::move(pairing), groups = std::move(groups)](
               QPainter& painter, const QRectF& bounds, Plot& plot) {
        const QFontMetricsF metrics(painter.font());
        const double top = draw_heading(painter, bounds,
                                        pairing->alone() ? QObject::tr("Where the time goes")
                                                         : QObject::tr("What made the difference"));
        const double room = (bounds.bottom() - top) / (metrics.height() + 3);
        const std::vector<WaterfallStep> steps = profiler::waterfall(
            pairing->comparison, *groups, static_cast<size_t>(std::max(room - 4, 1.0)));
        if (steps.empty()) {
            return draw_empty(painter, bounds, QObject::tr("There is no finished trial."));
        }
        std::vector<std::string> labels(steps.size());
        std::ranges::transform(steps, labels.begin(), [](const WaterfallStep& step) {
            return name_of(step).toStdString();
        });
        const double most = bounds.width() * 0.38;
        labels = profiler::short_names(
            labels, static_cast<size_t>(std::max(0.8 * most / metrics.averageCharWidth(), 8.0)));
        double names = 0;
        for (const std::string& label : labels) {
            names = std::max(names, std::min(metrics.horizontalAdvance(qs(label)) + 2, most));
        }
        const double amounts = metrics.horizontalAdvance("88.88 ms more");
        const double left = bounds.left() + names + amounts + 20;
        const double each = std::min((bounds.bottom() - top) / static_cast<double>(steps.size()),
                                     2 * metrics.height());
        const Axis axis = axis_of(steps);
        const auto x_of = [&](double ms) {
            return left + std::max(axis.share_of(ms), 0.0) * (bounds.right() - left);
        };
        QRectF row(bounds.left(), top, bounds.width(), each);
        for (const WaterfallStep& step : steps) {
            Plot::Mark mark{row, [text = tooltip_of(*pairing, step)] { return text; }};
            if (step.group != nullptr) {
                mark.click = [&workspace, group = step.group] {
                    workspace.select(selection_of(*group));
                };
                if (workspace.selection().rows == step.group->rows) {
                    painter.fillRect(row.adjusted(-6, 0, 6, 0), theme().selection);
                }
            }
            plot.add_mark(std::move(mark));
            const QColor ink = step.kind == WaterfallStep::Kind::Total || step.group != nullptr
                                   ? theme().text
                                   : theme().muted;
            draw_text(painter, {row.left(), row.top(), names, each},
                      qs(labels[&step - steps.data()]), ink);
            draw_text(painter, {row.left() + names + 8, row.top(), amounts, each},
                      amount_of(*pairing, step), ink, Qt::AlignRight);
            const double from = x_of(std::min(step.from_ms, step.to_ms));
            const double width = std::max(x_of(std::max(step.from_ms, step.to_ms)) - from, 1.5);
            if (&step != &steps.back()) {
                painter.fillRect(QRectF(x_of(step.to_ms) - 0.5, row.center().y(), 1, each),
                                 theme().line);
            }
            draw_bar(painter, {from, row.top() + each * 0.16, width, each * 0.68},
                     color_of(*pairing, step, &step == steps.data()),
                     step.kind == WaterfallStep::Kind::Total && axis.extent.low > 0);
            row.translate(0, each);
        }
    };
}

}  // namespace opscope::views
