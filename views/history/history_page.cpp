#include "views/history/history_page.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QPainter>
#include <QRegularExpression>

#include "common/text.h"
#include "profiler/history/history_words.h"
#include "storage/history/store.h"
#include "views/plot/axes.h"
#include "views/plot/plot.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/table/table.h"
#include "views/widgets/dialogs.h"
#include "views/widgets/notes.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

using profiler::Course;
using profiler::Finding;
using profiler::HistoryPoint;
using profiler::Trend;

// A row's selection is the place of its finding, which sorting the table does not change.
TableData findings_data(const Trend& trend) {
    TableData table{{{QObject::tr("Commit"), Column::Kind::Name},
                     {QObject::tr("Kind")},
                     {QObject::tr("Of")},
                     {QObject::tr("Change"), Column::Kind::Name},
                     {QObject::tr("Operators"), Column::Kind::Name}}};
    const profiler::WordTable words = profiler::findings_table(trend);
    for (int i = 0; i < std::ssize(trend.findings); ++i) {
        const profiler::Cells& cells = words.rows[i + 1];
        const Finding& finding = trend.findings[i];
        table.rows.push_back({{{qs(cells[0]), finding.change.first},
                               {qs(cells[1])},
                               {qs(cells[2])},
                               {qs(cells[3]), finding.change.size, finding.verdict()},
                               {qs(cells[4])}},
                              {{i}}});
    }
    return table;
}

Axis commit_axis(const profiler::Series& series, double width) {
    constexpr double kLabelWidth = 130;
    Axis axis{
        .extent = {0.5, series.length() + 0.5}, .format = [&series](double commit) {
            return qs(profiler::commit_words(series.commits[static_cast<size_t>(commit)])).left(16);
        }};
    const int stride = 1 + static_cast<int>(series.length() * kLabelWidth / width);
    for (int commit = std::min((stride + 1) / 2, series.length()); commit <= series.length();
         commit += stride) {
        axis.fixed_ticks.push_back(commit);
    }
    return axis;
}

void draw_history(QPainter& painter, const QRectF& bounds, Plot& plot, const Trend& trend,
                  const Course& course, const std::function<void(const HistoryPoint&)>& open) {
    const profiler::Series& series = trend.series;
    Axis y{.extent = series.is_paired ? Extent{-1, 1} : Extent{}};
    for (const std::optional<double>& level : course.levels) {
        y.extent.include(level ? profiler::plotted(series, course, *level) : NAN);
    }
    y.pad(0.08);
    const Frame frame(
        painter, bounds, qs(profiler::course_title(series, course)),
        {{QObject::tr("worse"), theme().slower, LegendEntry::Mark::Dot},
         {QObject::tr("better"), theme().faster, LegendEntry::Mark::Dot},
         {QObject::tr("first on another machine"), theme().muted, LegendEntry::Mark::Ring}},
        commit_axis(series, bounds.width()), y);
    std::vector<QColor> colors(series.commits.size(), theme().muted);
    for (const Finding& finding : trend.findings) {
        if (profiler::concerns(finding, course)) {
            const QColor color = verdict_color(finding.verdict());
            painter.fillRect(QRectF(frame.at(finding.change.first - 0.5, y.extent.high),
                                    frame.at(finding.change.last + 0.5, y.extent.low)),
                             translucent(color, 0.18));
            std::fill(colors.begin() + finding.change.first,
                      colors.begin() + finding.change.last + 1, color);
        }
    }
    QPolygonF line;
    std::vector<const HistoryPoint*> shown;
    for (size_t i = 0; i < series.points.size(); ++i) {
        if (course.levels[i]) {
            shown.push_back(&series.points[i]);
            line << frame.at(shown.back()->commit,
                             profiler::plotted(series, course, *course.levels[i]));
        }
    }
    painter.setPen(QPen(theme().muted, 1));
    painter.drawPolyline(line);
    const double radius = std::clamp(frame.area().width() / series.length() / 2.2, 1.5, 4.0);
    for (int i = 0; i < line.size(); ++i) {
        const HistoryPoint* point = shown[i];
        draw_dot(painter, line[i], radius, colors[point->commit],
                 i > 0 && point->machine != shown[i - 1]->machine);
        plot.add_mark({around(line[i], radius),
                       [point] { return qs(join(profiler::point_lines(*point), "\n")); },
                       [open, point] { open(*point); }});
    }
}

}  // namespace

HistoryPage::HistoryPage(Jobs& jobs)
    : reading_(jobs),
      unpacking_(jobs),
      headline_(heading_label("historyHeadline", {}, 1.4)),
      series_(combo_box("series", tr("The model, its inputs and its build"), 56)),
      course_(combo_box("quantity", tr("What is plotted"), 36)),
      notes_(new Notes("historyNotes", 4)),
      plot_(new Plot("history")),
      findings_(new Table("findings")) {
    auto* top = new QHBoxLayout;
    top->addWidget(headline_, 1);
    top->addWidget(series_);
    top->addWidget(course_);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(12, 8, 12, 10);
    layout->addLayout(top);
    layout->addWidget(notes_);
    QLabel* hint =
        hint_label("historyHint",
                   tr("A click on a point, or a double click on a finding, opens its comparison."));
    layout->addWidget(stacked_panes("historyPanes", plot_, under(hint, findings_), 0.66), 1);
    connect(series_, &QComboBox::activated, this, &HistoryPage::show_trend);
    connect(course_, &QComboBox::activated, this, &HistoryPage::show_course);
    const auto finding_at = [this](const QModelIndex& row) {
        return findings_->row_at(row).selection.rows[0];
    };
    connect(findings_, &Table::clicked, this,
            [this, finding_at](const QModelIndex& row) { show_finding(finding_at(row)); });
    connect(findings_, &Table::activated, this, [this, finding_at](const QModelIndex& row) {
        open_point(*std::ranges::find(trend()->series.points,
                                      trend()->findings[finding_at(row)].change.last,
                                      &HistoryPoint::commit));
    });
}

void HistoryPage::open(const fs::path& path, const profiler::HistoryChoice& choice,
                       Job::Failure on_failure) {
    reading_.start(
        [this, path, choice](const auto&) -> Job::Show {
            const auto report = std::make_shared<const profiler::HistoryReport>(
                profiler::analyze_history(storage::read_history(path), choice));
            return [this, path, report] {
                path_ = path;
                report_ = report;
                show_report();
                Q_EMIT history_changed();
            };
        },
        std::move(on_failure));
}

void HistoryPage::close_history() {
    reading_.drop();
    unpacking_.drop();
    path_.clear();
    Q_EMIT history_changed();
}

bool HistoryPage::has_unpacked(const fs::path& profile) const {
    return unpacked_ && profile.parent_path().parent_path() == unpacked_->path().lexically_normal();
}

const Trend* HistoryPage::trend() const {
    return series_->currentIndex() < 0 ? nullptr : &report_->trends[series_->currentIndex()];
}

void HistoryPage::show_report() {
    headline_->setText(qs(profiler::history_headline(*report_)));
    series_->clear();
    int first_worse = -1;
    for (const Trend& next : report_->trends) {
        const auto worse = std::ranges::count_if(next.findings, &Finding::is_worse);
        first_worse = first_worse < 0 && worse > 0 ? series_->count() : first_worse;
        series_->addItem((worse > 0 ? "⚠ " : "") + qs(next.series.title));
    }
    series_->setCurrentIndex(std::max(first_worse, 0));
    show_trend();
}

void HistoryPage::show_trend() {
    course_->clear();
    QStringList notes;
    if (const Trend* shown = trend()) {
        for (const Course* course : profiler::courses_by_interest(*shown)) {
            course_->addItem(qs(profiler::quantity_words(course->quantity, course->name)),
                             static_cast<int>(course - shown->courses.data()));
        }
        for (const std::string& note : profiler::series_notes(shown->series)) {
            notes << qs(note);
        }
    }
    notes_->set_lines(notes << qs(profiler::false_alarm_words(*report_)));
    findings_->set_table(trend() == nullptr ? TableData{} : findings_data(*trend()));
    show_course();
}

void HistoryPage::show_course() {
    plot_->set_drawing(
        [this, report = report_, shown = trend(), course = course_->currentData().toInt()](
            QPainter& painter, const QRectF& bounds, Plot& plot) {
            if (shown == nullptr) {
                return draw_empty(painter, bounds, tr("`opscope history add` adds a commit."));
            }
            draw_history(painter, bounds, plot, *shown, shown->courses[course],
                         [this](const HistoryPoint& point) { open_point(point); });
        });
}

void HistoryPage::show_finding(int finding) {
    for (const Course* course : profiler::courses_by_interest(*trend())) {
        if (profiler::concerns(trend()->findings[finding], *course)) {
            course_->setCurrentIndex(
                course_->findData(static_cast<int>(course - trend()->courses.data())));
            return show_course();
        }
    }
}

void HistoryPage::open_point(const HistoryPoint& point) {
    static const QRegularExpression kOdd("[^A-Za-z0-9_.-]");
    const QString name =
        qs(profiler::commit_words(point.entry->commit)).left(60).replace(kOdd, "_");
    const auto explain_failure = [this](const std::exception_ptr& failure) {
        explain(this, tr("Cannot open"), message_of(failure));
    };
    try {
        unpacked_ = unpacked_ ? unpacked_ : std::make_shared<const TemporaryFolder>();
    } catch (const std::exception&) {
        return explain_failure(std::current_exception());
    }
    // In a folder of its own, since an earlier copy may still be open.
    const fs::path file =
        unpacked_->path() / std::to_string(++unpacked_count_) / (name.toStdString() + ".opscope");
    unpacking_.start(
        [this, point, file, report = report_, folder = unpacked_,
         store = path_](const auto&) -> Job::Show {
            fs::create_directory(file.parent_path());
            write_file(file, storage::profile_in_history(store, *point.entry), /*force=*/false);
            return [this, point, file, report] {
                Q_EMIT comparison_wanted(qs(file.string()), *point.measurement);
            };
        },
        explain_failure);
}

}  // namespace opscope::views
