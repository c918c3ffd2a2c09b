#include "views/pages/overview.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QScrollArea>

#include "views/pages/survey.h"
#include "views/style/text.h"
#include "views/table/table.h"

namespace opscope::views {
namespace {

TableData builds_table(const Survey& survey) {
    using Kind = Column::Kind;
    TableData table{{{QObject::tr("Build"), Kind::Name},
                     {QObject::tr("Median"), Kind::Figure, "ms"},
                     {"p90", Kind::Figure, "ms"},
                     {"p99", Kind::Figure, "ms"},
                     {QObject::tr("Samples/s"), Kind::Figure, "rate"},
                     {QObject::tr("Peak memory"), Kind::Figure, "bytes"},
                     {QObject::tr("Load"), Kind::Figure, "ms"},
                     {QObject::tr("First run"), Kind::Figure, "ms"},
                     {QObject::tr("Trials"), Kind::Figure, "count"}}};
    for (const Entry& entry : survey.library->entries()) {
        const profiler::Summary& summary = survey.summaries[table.rows.size()];
        table.rows.push_back({{{qs(survey.library->label_of(entry))},
                               time_cell(summary.p50_ms),
                               time_cell(summary.p90_ms),
                               time_cell(summary.p99_ms),
                               figure_cell(summary.samples_per_s, 1),
                               bytes_cell(summary.peak_bytes),
                               time_cell(summary.load_ms),
                               time_cell(summary.first_run_ms),
                               figure_cell(summary.trials, 0)}});
    }
    return table;
}

TableData study_table(const profiler::StudyTable& source) {
    TableData table;
    for (size_t i = 0; !source.rows.empty() && i < source.rows[0].size(); ++i) {
        const bool figures = i < source.alignment.size() && source.alignment[i] == 'r';
        table.columns.push_back(
            {qs(source.rows[0][i]), figures ? Column::Kind::Figure : Column::Kind::Text});
    }
    for (size_t line = 1; line < source.rows.size(); ++line) {
        TableRow& row = table.rows.emplace_back();
        for (const std::string& text : source.rows[line]) {
            Cell cell{qs(text)};
            for (const auto verdict : {profiler::Verdict::Slower, profiler::Verdict::Faster}) {
                if (cell.text.contains("× " + qs(name_of(verdict)))) {
                    cell.verdict = verdict;
                }
            }
            row.cells.push_back(std::move(cell));
        }
    }
    return table;
}

// The table's own pair in the case of one of its rows, or else the case's first two builds.
std::optional<Choice> choice_for(const Library& library, const profiler::StudyTable& table,
                                 size_t row) {
    const auto found = std::ranges::find_if(library.entries(), [&](const Entry& entry) {
        return row < table.cases.size() && entry.model_case->id == table.cases[row];
    });
    if (found == library.entries().end()) {
        return std::nullopt;
    }
    Choice choice = library.moved_to(*found->model_case, {-1, -1});
    for (const storage::Build& build : found->model_case->builds) {
        choice.baseline =
            build.name == table.baseline ? library.position_of(&build) : choice.baseline;
        choice.candidate =
            build.name == table.candidate ? library.position_of(&build) : choice.candidate;
    }
    return choice;
}

Table* add_table(QVBoxLayout& page, const QString& title, const char* name, const TableData& data) {
    auto* table = new Table(name);
    page.addSpacing(6);
    page.addWidget(heading_label("tableTitle", title));
    page.addWidget(table);
    table->set_table(data);
    table->fit_height();
    return table;
}

void add_study(QVBoxLayout& page, const profiler::StudyReport& study,
               const std::shared_ptr<const Library>& library, const Drill& drill) {
    page.addWidget(heading_label("studyTitle", qs(study.title), 1.4));
    page.addWidget(
        hint_label("studyAbout", qs(study.about) + QObject::tr(" Click a row for its operators.")));
    for (const profiler::StudyTable& source : study.tables) {
        Table* table = add_table(page, qs(source.title), "studyTable", study_table(source));
        table->header()->setSectionsClickable(false);  // its figures are words, and would not sort
        table->viewport()->setCursor(Qt::PointingHandCursor);
        const auto follow = [library, source, drill](const QModelIndex& index) {
            if (const std::optional<Choice> choice = choice_for(*library, source, index.row())) {
                drill(*choice);
            }
        };
        QObject::connect(table, &Table::clicked, table, follow);
        QObject::connect(table, &Table::activated, table, follow);
        if (!source.conclusion.empty()) {
            page.addWidget(plain_label("conclusion", qs(source.conclusion)));
        }
        if (!source.note.empty()) {
            page.addWidget(hint_label("studyNote", qs(source.note)));
        }
    }
    page.addSpacing(12);
}

}  // namespace

Overview::Overview(Workspace& workspace) : View(workspace), page_(new QScrollArea) {
    page_->setWidgetResizable(true);
    page_->setFrameShape(QFrame::NoFrame);
    content()->addWidget(page_);
}

bool Overview::is_worth_starting_on(const Library& library) {
    const storage::Profile& first = library.files().front().profile;
    return first.cases.size() > 1 || first.recording.contains("study");
}

void Overview::show_pairing() {
    if (shown_ == pairing()->library) {
        return show_content();
    }
    prepare([this](const auto& pair) -> Job::Show {
        const auto survey = std::make_shared<const Survey>(survey_of(pair->library));
        const storage::Profile& first = pair->library->files().front().profile;
        return [this, survey, builds = builds_table(*survey),
                study = profiler::study_report(first, first.tolerance)] {
            const Drill drill = [this](Choice choice) {
                workspace().choose(choice);
                Q_EMIT drilled_down();
            };
            auto* page = new QVBoxLayout(new QWidget);
            page->setContentsMargins({});
            if (study) {
                add_study(*page, *study, survey->library, drill);
            }
            if (!survey->sizes.empty()) {
                auto* sweep = new Plot("sweep", sweep_drawing(survey, drill));
                sweep->setFixedHeight(20 * fontMetrics().height());
                page->addWidget(sweep);
            }
            // A study corrects its verdicts for the number of its cases, and the forest would
            // contradict it.
            if (!survey->lines.empty() && (!study || survey->library->files().size() > 1)) {
                auto* forest = new Plot("forest", forest_drawing(survey, drill));
                forest->setFixedHeight(forest_height(*survey, fontMetrics()));
                page->addWidget(forest);
            }
            add_table(*page, tr("Every build"), "builds", builds);
            page->addStretch();
            page_->setWidget(page->parentWidget());
            shown_ = survey->library;
        };
    });
}

}  // namespace opscope::views
