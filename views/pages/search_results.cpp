#include "views/pages/search_results.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QPainter>

#include "common/text.h"
#include "profiler/report/search_blocks.h"
#include "profiler/report/wording.h"
#include "views/plot/axes.h"
#include "views/plot/plot.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/table/table.h"
#include "views/widgets/notes.h"

namespace opscope::views {
namespace {

using profiler::FrontierPoint;
using profiler::Tuning;

Table* add_word_table(QVBoxLayout& page, const char* name, const profiler::WordTable& words) {
    TableData data;
    for (size_t i = 0; i < words.alignment.size(); ++i) {
        const Column::Kind own =
            words.alignment[i] == 'r' ? Column::Kind::Figure : Column::Kind::Text;
        const bool is_first_name = i == words.alignment.find('n');
        data.columns.push_back({qs(words.rows[0][i]), is_first_name ? Column::Kind::Name : own});
    }
    for (size_t line = 1; line < words.rows.size(); ++line) {
        TableRow& row = data.rows.emplace_back();
        for (const std::string& text : words.rows[line]) {
            const bool is_judged = words.rows[0][row.cells.size()] == profiler::kVerdictHeading;
            row.cells.push_back({qs(text)});
            if (is_judged && line <= words.tones.size()) {
                row.cells.back().verdict = words.tones[line - 1];
            }
        }
    }
    auto* table = new Table(name);
    table->header()->setSectionsClickable(false);  // its figures are words, and would not sort
    page.addWidget(table);
    table->set_table(std::move(data));
    table->fit_height();
    return table;
}

Selection rows_with(const Pairing& pairing, const std::vector<std::string>& nodes) {
    const std::set wanted(nodes.begin(), nodes.end());
    Selection selection;
    for (int row = 0; row < std::ssize(pairing.comparison.rows); ++row) {
        if (std::ranges::any_of(pairing.comparison.rows[row].nodes,
                                [&](const std::string& node) { return wanted.contains(node); })) {
            selection.rows.push_back(row);
        }
    }
    selection.name = selection.rows.size() > 1 ? "The cause's operators" : "";
    return selection;
}

QString recipe_words(const FrontierPoint& point) {
    return QObject::tr("%1, with %2. Recipe: %3")
        .arg(point.chosen ? QObject::tr("The chosen mix") : QObject::tr("This mix"),
             qs(profiler::layers_words(point.layers)), qs(join(point.recipe, ", ")));
}

// The original has no error to plot, so it is a line at its time.
Plot::Draw frontier_drawing(const std::shared_ptr<const Tuning>& tuning, Notes* recipe) {
    Axis x{.title = QObject::tr("Time, as the search measured it"), .format = time_tick};
    Axis y{qs(profiler::measure_words(tuning->budget))};
    y.extent.include(tuning->budget.limit);
    for (const FrontierPoint& point : tuning->frontier) {
        x.extent.include(point.ms);
        y.extent.include(point.recipe.empty() ? tuning->budget.limit : point.error.value);
    }
    x.pad(0.06);
    y.pad(0.15);
    return [tuning, recipe, x, y](QPainter& painter, const QRectF& bounds, Plot& plot) {
        using Mark = LegendEntry::Mark;
        const Frame frame(painter, bounds,
                          QObject::tr("Time against accuracy: click a mix for its recipe"),
                          {{QObject::tr("within the budget"), theme().faster, Mark::Dot},
                           {QObject::tr("over it, or borderline"), theme().slower, Mark::Dot},
                           {QObject::tr("chosen"), theme().text, Mark::Ring},
                           {QObject::tr("budget"), theme().slower, Mark::Dashes},
                           {QObject::tr("original"), theme().sides[0], Mark::Line}},
                          x, y);
        painter.setClipRect(frame.area());
        painter.setPen(QPen(theme().slower, 1.5, Qt::DashLine));
        painter.drawLine(frame.at(x.extent.low, tuning->budget.limit),
                         frame.at(x.extent.high, tuning->budget.limit));
        for (const FrontierPoint& point : tuning->frontier) {
            if (point.recipe.empty()) {
                painter.setPen(QPen(theme().sides[0], 1.5));
                painter.drawLine(frame.at(point.ms, y.extent.low),
                                 frame.at(point.ms, y.extent.high));
                continue;
            }
            const QColor color = point.within ? theme().faster : theme().slower;
            const QPointF center = frame.at(point.ms, point.error.value);
            painter.setPen(QPen(color, 1.5));
            painter.drawLine(frame.at(point.ms, point.error.low),
                             frame.at(point.ms, point.error.high));
            draw_dot(painter, center, 4, color, false);
            if (point.chosen) {
                draw_dot(painter, center, 7, theme().text, true);
            }
            plot.add_mark({around(center, 7),
                           [&tuning, &point] { return qs(profiler::mix_words(*tuning, point)); },
                           [recipe, &point] { recipe->set_lines({recipe_words(point)}); }});
        }
    };
}

}  // namespace

void add_causes(QVBoxLayout& page, const profiler::Explanation& explanation, Workspace& workspace,
                const std::function<void()>& selected) {
    page.addWidget(heading_label("causesTitle", qs(explanation_sentence(explanation)), 1.4));
    QStringList reasons;
    for (const profiler::Cause& cause : explanation.causes) {
        reasons << QString("%1. %2.").arg(QString::number(reasons.size() + 1), qs(cause.reason));
    }
    if (!explanation.cleared.empty()) {
        reasons << QObject::tr("No effect alone: %1.").arg(qs(join(explanation.cleared, ", ")));
    }
    if (!explanation.causes.empty()) {
        Table* table = add_word_table(page, "causes", causes_table(explanation, SIZE_MAX));
        table->viewport()->setCursor(Qt::PointingHandCursor);
        const auto follow = [&workspace, causes = explanation.causes,
                             selected](const QModelIndex& index) {
            workspace.select(rows_with(*workspace.pairing(), causes[index.row()].nodes));
            selected();
        };
        QObject::connect(table, &Table::clicked, table, follow);
        QObject::connect(table, &Table::activated, table, follow);
    }
    page.addWidget(plain_label("reasons", reasons.join('\n')));
}

void add_tuning(QVBoxLayout& page, const std::shared_ptr<const Tuning>& tuning) {
    constexpr size_t kMostLayers = 8;
    page.addWidget(heading_label("tuningTitle", qs(tuning_sentence(*tuning)), 1.2));
    auto* recipe = new Notes("recipe", 3);
    auto* frontier = new Plot("frontier", frontier_drawing(tuning, recipe));
    frontier->setFixedHeight(19 * frontier->fontMetrics().height());
    page.addWidget(frontier);
    page.addWidget(recipe);
    recipe->set_lines(tuning->chosen() == nullptr ? QStringList{}
                                                  : QStringList{recipe_words(*tuning->chosen())});
    if (!tuning->sensitivities.empty()) {
        add_word_table(page, "sensitivities", sensitivities_table(*tuning, kMostLayers));
    }
}

}  // namespace opscope::views
