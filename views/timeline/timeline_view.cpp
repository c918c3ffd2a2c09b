#include "views/timeline/timeline_view.h"

#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QShortcut>
#include <QSpinBox>

#include "views/style/text.h"
#include "views/table/table.h"
#include "views/timeline/timeline_canvas.h"
#include "views/widgets/panes.h"

namespace opscope::views {
namespace {

// So many are summed in the blink of an eye, and more only when the user asks.
constexpr int64_t kEventsSummedUnasked = 300'000;

bool is_quick_to_sum(const std::shared_ptr<const ShownRun>& run) {
    const storage::Timeline& timeline = run->events->timeline;
    int64_t events = 0;
    for (const storage::Lane& lane : timeline.lanes()) {
        events += lane.events;
    }
    return events / (run->single ? std::ssize(timeline.runs()) : 1) <= kEventsSummedUnasked;
}

}  // namespace

TimelineView::TimelineView(Workspace& workspace)
    : View(workspace),
      table_job_(workspace.jobs()),
      search_job_(workspace.jobs()),
      run_(combo_box("run", tr("Which of the kept runs is shown"))),
      number_(named<QSpinBox>("runNumber")),
      search_(search_field("search", tr("Search events; Enter goes to the next"))),
      found_(hint_label("found")),
      canvas_(new TimelineCanvas(workspace)),
      heading_(plain_label("rangeHeading")),
      table_(new Table("range", &workspace)) {
    run_->addItems({tr("Median run"), tr("Slowest run"), tr("Run number"), tr("Everything")});
    number_->setAccessibleName(tr("Run number"));
    found_->setWordWrap(false);
    found_->setMinimumWidth(14 * fontMetrics().averageCharWidth());
    auto* controls = new QHBoxLayout;
    controls->addWidget(run_);
    controls->addWidget(number_);
    controls->addWidget(search_, 1);
    controls->addWidget(found_);
    QLabel* keys =
        hint_label("timelineKeys",
                   tr("W/S zoom · A/D or Shift+drag pan · drag sums a range · F fits · 0 all"));
    keys->setWordWrap(false);
    heading_->setWordWrap(false);
    auto* captions = new QHBoxLayout;
    captions->addWidget(heading_, 1);
    captions->addWidget(keys);
    content()->addLayout(controls);
    content()->addWidget(stacked_panes("timelinePanes", canvas_, under(captions, table_), 0.72), 1);
    setFocusProxy(canvas_);

    connect(run_, &QComboBox::activated, this, &TimelineView::choose_run);
    connect(number_, &QSpinBox::valueChanged, this, &TimelineView::choose_run);
    connect(search_, &QLineEdit::textChanged, this, &TimelineView::search);
    connect(search_, &QLineEdit::returnPressed, this, [this] { step(1); });
    new QShortcut(
        {Qt::SHIFT | Qt::Key_Return}, search_, this, [this] { step(-1); }, Qt::WidgetShortcut);
    connect(canvas_, &TimelineCanvas::range_selected, this, &TimelineView::show_range);
    connect(canvas_, &TimelineCanvas::event_clicked, this, &TimelineView::show_event);
    connect(canvas_, &TimelineCanvas::failed, this, [this](const QString& message) {
        show_message(tr("The events cannot be read"), message);
    });
    connect(&workspace, &Workspace::pairing_changed, this, [this] {
        table_job_.drop();
        search_job_.drop();
    });
}

Job::Failure TimelineView::on_failure() {
    return [this](const std::exception_ptr& failure) { show_failure(failure); };
}

void TimelineView::show_pairing() {
    const bool same_files =
        !runs_.empty() && runs_[0]->events->pairing->library == pairing()->library;
    const RunChoice before{static_cast<RunChoice::Kind>(run_->currentIndex()), number_->value()};
    prepare([this, same_files, before](const auto& pair) -> Job::Show {
        std::vector<std::shared_ptr<const SideEvents>> sides;
        size_t most_runs = 0;
        for (size_t side = 0; side < pair->sides.size(); ++side) {
            sides.push_back(std::make_shared<const SideEvents>(pair, side));
            most_runs = std::max(most_runs, sides.back()->timeline.runs().size());
        }
        if (sides.front()->timeline.lanes().empty() && sides.back()->timeline.lanes().empty()) {
            return [this] {
                show_message(
                    tr("This profile holds no events"),
                    tr("Its recording finished no profiled run, or it was saved without them."));
            };
        }
        RunChoice choice = same_files ? before : RunChoice{};
        if (most_runs == 0) {
            choice.kind = RunChoice::Kind::Everything;
        }
        ShownRuns runs;
        for (const auto& events : sides) {
            runs.push_back(std::make_shared<const ShownRun>(shown_run(events, choice)));
        }
        return [this, runs, choice, most_runs] {
            const QSignalBlocker blocker(number_);
            number_->setRange(1, static_cast<int>(std::max<size_t>(most_runs, 1)));
            run_->setCurrentIndex(static_cast<int>(choice.kind));
            run_->setEnabled(most_runs > 0);
            show_runs(runs);
        };
    });
}

void TimelineView::choose_run() {
    prepare([this, before = runs_,
             choice = RunChoice{static_cast<RunChoice::Kind>(run_->currentIndex()),
                                number_->value()}](const auto&) -> Job::Show {
        ShownRuns runs;
        for (const auto& run : before) {
            runs.push_back(std::make_shared<const ShownRun>(shown_run(run->events, choice)));
        }
        return [this, runs] { show_runs(runs); };
    });
}

void TimelineView::show_runs(ShownRuns runs) {
    runs_ = std::move(runs);
    number_->setVisible(run_->currentIndex() == static_cast<int>(RunChoice::Kind::Numbered));
    canvas_->set_runs(runs_);
    show_range({});
    search();
}

void TimelineView::show_range(std::optional<Span> range) {
    if (!range && !std::ranges::all_of(runs_, is_quick_to_sum)) {
        table_job_.drop();
        heading_->setText(tr("Drag over a range, or click an event"));
        return table_->set_table({});
    }
    heading_->setText(tr("Summing…"));
    const QString heading =
        range ? tr("In the selected %1").arg(time_text((range->end - range->start) / 1e6))
              : tr("From start to end");
    table_job_.start(
        [this, heading, runs = runs_,
         span = range.value_or(Span{0, canvas_->axis().length()})](const auto&) -> Job::Show {
            return [this, heading, table = std::make_shared<TableData>(range_table(runs, span))] {
                heading_->setText(heading);
                table_->set_table(std::move(*table));
                table_->show_selection(workspace().selection());
            };
        },
        on_failure());
}

void TimelineView::show_event(size_t side, storage::EventId id) {
    table_job_.start(
        [this, side, id, run = runs_[side]](const auto&) -> Job::Show {
            const storage::Timeline& timeline = run->events->timeline;
            std::vector<storage::TimelineEvent> family{timeline.event(id)};
            if (family[0].launcher) {
                family.push_back(timeline.event(*family[0].launcher));
            }
            std::ranges::copy(timeline.launched_by(id), std::back_inserter(family));
            return [this, side, run, family, table = event_table(*run, family[0])] {
                const int row = run->events->looks[family[0].name].row;
                workspace().select(row < 0 ? Selection{} : Selection{{row}});
                canvas_->set_picked(side, family);
                heading_->setText(tr("An event of %1").arg(qs(run->events->side.label)));
                table_->set_table(table);
            };
        },
        on_failure());
}

void TimelineView::search() {
    search_job_.drop();
    result_ = {};
    position_ = -1;
    if (search_->text().isEmpty()) {
        found_->hide();
        return canvas_->set_matching({});
    }
    found_->setText(tr("Searching…"));
    found_->show();
    search_job_.start(
        [this, runs = runs_, text = search_->text()](const auto&) -> Job::Show {
            return [this, result = search_events(runs, text)] {
                result_ = result;
                canvas_->set_matching(result_.matching);
                found_->setText((result_.more ? tr("over ") : "") +
                                counted(result_.found.size(), "event"));
            };
        },
        on_failure());
}

void TimelineView::step(int by) {
    const auto count = static_cast<int>(result_.found.size());
    if (count == 0) {
        return;
    }
    position_ = (std::max(position_ + by, -1) + count) % count;
    const auto& [side, event] = result_.found[position_];
    found_->setText(tr("%1 of %2%3").arg(position_ + 1).arg(count).arg(result_.more ? "+" : ""));
    canvas_->go_to(side, event);
    show_event(side, event.id);
}

void TimelineView::show_selection() {
    canvas_->reveal_selection();
    if (table_->model()->columnCount() > 2) {  // an event's own lines all stand for its operator
        table_->show_selection(workspace().selection());
    }
}

}  // namespace opscope::views
