#include "views/pages/tokens_view.h"

#include <QBoxLayout>
#include <QLabel>
#include <QPainter>

#include "profiler/analysis/phase_view.h"
#include "profiler/report/generation_report.h"
#include "profiler/report/wording.h"
#include "views/compare/waterfall.h"
#include "views/plot/axes.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/widgets/notes.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

Plot::Draw token_drawing(std::shared_ptr<const Pairing> pairing) {
    Axis x{.title = QObject::tr("Position"), .kind = Axis::Kind::Whole};
    Axis y{.extent = {0, 0}, .format = time_tick};
    std::vector<std::vector<profiler::TokenTime>> curves;
    for (const PairSide& side : pairing->sides) {
        for (const auto& [position, ms] :
             curves.emplace_back(profiler::token_times(side.build()))) {
            x.extent.include(static_cast<double>(position));
            y.extent.include(ms);
        }
    }
    x.pad(0.02);
    y.pad(0.1);
    return [pairing = std::move(pairing), curves, x, y](QPainter& painter, const QRectF& bounds,
                                                        Plot& plot) {
        if (x.extent.empty()) {
            return draw_empty(painter, bounds, QObject::tr("No token follows the first."));
        }
        std::vector<LegendEntry> legend;
        for (const PairSide& side : pairing->sides) {
            legend.push_back({qs(side.label), theme().sides[legend.size()]});
        }
        const Frame frame(painter, bounds, QObject::tr("Each token after the first"), legend, x, y);
        for (size_t side = 0; side < curves.size(); ++side) {
            QPolygonF points;
            for (const profiler::TokenTime& token : curves[side]) {
                points << frame.at(static_cast<double>(token.position), token.ms);
                plot.add_mark({around(points.back(), 4), [token, name = legend[side].name] {
                                   return QObject::tr("%1\nPosition %2: %3")
                                       .arg(name, QString::number(token.position),
                                            qs(profiler::time_words(token.ms)));
                               }});
            }
            draw_curve(painter, points, theme().sides[side]);
        }
    };
}

QStringList token_lines(const profiler::Comparison& comparison) {
    const std::vector<profiler::Cells> rows = profiler::tokens_table(comparison).rows;
    QStringList lines;
    for (const profiler::Cells& row : std::span(rows).subspan(1)) {
        QStringList parts;
        for (size_t column = 1; column < row.size(); ++column) {
            const bool is_verdict = rows[0][column] == profiler::kVerdictHeading;
            if (!row[column].empty()) {
                parts << qs(is_verdict ? row[column] : rows[0][column] + " " + row[column]);
            }
        }
        lines << qs(row[0]).left(1).toUpper() + qs(row[0]).mid(1) + ": " + parts.join("; ");
    }
    for (const std::string& note : profiler::prediction_notes(comparison)) {
        lines << qs(note);
    }
    return lines;
}

}  // namespace

TokensView::TokensView(Workspace& workspace)
    : View(workspace),
      figures_(new Notes("tokenFigures", 9)),
      times_(new Plot("tokens")),
      headings_{plain_label("prefillHeading"), plain_label("decodeHeading")},
      waterfalls_{new Plot("prefill"), new Plot("decode")} {
    content()->addWidget(figures_);
    content()->addWidget(stacked_panes("tokenPanes", times_,
                                       side_panes("phasePanes", under(headings_[0], waterfalls_[0]),
                                                  under(headings_[1], waterfalls_[1]), 0.5),
                                       0.45),
                         1);
}

void TokensView::show_pairing() {
    if (!profiler::generates(pairing()->sides.front().build())) {
        return show_message(tr("This profile is not of a language model's generation"),
                            tr("Record one with --generate to see the time of each token."));
    }
    prepare([this, &shared = workspace()](const auto& pair) -> Job::Show {
        std::vector<std::pair<QString, Plot::Draw>> phases;
        for (profiler::PhaseView& view : profiler::phase_views(pair->comparison)) {
            auto own = std::make_shared<Pairing>(*pair);
            own->comparison = std::move(view.comparison);
            auto groups = std::make_shared<std::vector<profiler::RowGroup>>(std::move(view.groups));
            phases.emplace_back(
                view.name == profiler::kPrefillPhase ? tr("Prefill") : tr("Decode, all tokens"),
                waterfall_drawing(shared, std::move(own), std::move(groups)));
        }
        return [this, phases, lines = token_lines(pair->comparison), times = token_drawing(pair)] {
            figures_->set_lines(lines);
            times_->set_drawing(times);
            for (size_t i = 0; i < waterfalls_.size(); ++i) {
                waterfalls_[i]->parentWidget()->setVisible(i < phases.size());
                if (i < phases.size()) {
                    headings_[i]->setText(phases[i].first);
                    waterfalls_[i]->set_drawing(phases[i].second);
                }
            }
        };
    });
}

void TokensView::show_selection() {
    for (Plot* plot : waterfalls_) {
        plot->update();
    }
}

}  // namespace opscope::views
