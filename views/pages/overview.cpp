#include "views/pages/overview.h"

#include <QBoxLayout>
#include <QHeaderView>
#include <QLabel>
#include <QScrollArea>

#include "profiler/report/wording.h"
#include "profiler/statistics/tokens.h"
#include "views/pages/search_results.h"
#include "views/pages/survey.h"
#include "views/style/text.h"
#include "views/table/table.h"

namespace opscope::views {
namespace {

const Survey::Line* line_of(const Survey& survey, int candidate) {
    const auto found = std::ranges::find(
        survey.lines, candidate, [](const Survey::Line& line) { return line.choice.candidate; });
    return found == survey.lines.end() ? nullptr : &*found;
}

// A study's verdicts are corrected for the number of its cases, so plain ones are left out there.
TableData builds_table(const Survey& survey, bool with_verdicts) {
    using Kind = Column::Kind;
    const std::vector<Entry>& entries = survey.library->entries();
    TableData table{{{QObject::tr("Build"), Kind::Name},
                     {QObject::tr("Time"), Kind::Figure, "ms"},
                     {QObject::tr("Verdict")},
                     {QObject::tr("Accuracy")},
                     {QObject::tr("Peak memory"), Kind::Figure, "bytes"},
                     {QObject::tr("Samples/s"), Kind::Figure, "rate"},
                     {"p99", Kind::Figure, "ms"},
                     {QObject::tr("Load"), Kind::Figure, "ms"},
                     {QObject::tr("Trials"), Kind::Figure, "count"}}};
    for (int i = 0; i < std::ssize(entries); ++i) {
        const profiler::Summary& summary = survey.summaries[i];
        const std::optional<double> ms = survey.ms[i];
        Cell verdict;
        if (const Survey::Line* line = line_of(survey, i); line != nullptr && with_verdicts) {
            verdict = {qs(profiler::change_words(line->total)).section(" (", 0, 0),
                       line->total.ratio, line->total.verdict};
        }
        table.rows.push_back(
            {{{qs(survey.library->label_of(entries[i]))},
              time_cell(ms),
              verdict,
              {survey.accuracies[i]},
              bytes_cell(summary.peak_bytes),
              ms > 0.0 ? figure_cell(profiler::samples_per_s(*entries[i].model_case, *ms), 1)
                       : Cell{"–"},
              time_cell(summary.p99_ms),
              time_cell(summary.load_ms),
              figure_cell(summary.trials, 0)}});
    }
    return table;
}

QString accuracy_note(const Survey& survey) {
    std::string limit;
    bool any = false;
    for (size_t i = 0; i < survey.accuracies.size(); ++i) {
        if (const Entry& entry = survey.library->entries()[i];
            !survey.accuracies[i].isEmpty() && !profiler::generates(*entry.build)) {
            any = true;
            limit = std::max(limit, profiler::evidence_words({entry.model_case, entry.build}));
        }
    }
    return any ? QObject::tr("Accuracy is that of the worst output against the baseline's%1.")
                     .arg(qs(limit.empty() ? "" : ", " + limit))
               : QString();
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
    return first.cases.size() > 1 || first.recording.contains("study") ||
           first.recording.contains(profiler::kExplanationKey) ||
           first.recording.contains(profiler::kTuningKey);
}

void Overview::show_pairing() {
    if (shown_ == pairing()->library) {
        return show_content();
    }
    prepare([this](const auto& pair) -> Job::Show {
        const auto survey = std::make_shared<const Survey>(survey_of(pair->library));
        const storage::Profile& first = pair->library->files().front().profile;
        const auto study = profiler::study_report(first, first.tolerance);
        const bool with_verdicts = !study || pair->library->files().size() > 1;
        return
            [this, survey, study, with_verdicts, explanation = profiler::explanation_of(first),
             tuning = profiler::tuning_of(first), builds = builds_table(*survey, with_verdicts)] {
                const Drill drill = [this](Choice choice) {
                    workspace().choose(choice);
                    Q_EMIT drilled_down();
                };
                auto* page = new QVBoxLayout(new QWidget);
                page->setContentsMargins({});
                if (study) {
                    add_study(*page, *study, survey->library, drill);
                }
                if (explanation) {
                    add_causes(*page, *explanation, workspace(), [this] { Q_EMIT drilled_down(); });
                }
                if (tuning) {
                    add_tuning(*page, tuning);
                }
                if (!survey->sizes.empty()) {
                    auto* sweep = new Plot("sweep", sweep_drawing(survey, drill));
                    sweep->setFixedHeight(20 * fontMetrics().height());
                    page->addWidget(sweep);
                }
                add_table(*page, tr("Every build"), "builds", builds);
                if (const QString note = accuracy_note(*survey); !note.isEmpty()) {
                    page->addWidget(hint_label("accuracyNote", note));
                }
                if (!survey->lines.empty() && with_verdicts) {
                    auto* forest = new Plot("forest", forest_drawing(survey, drill));
                    forest->setFixedHeight(forest_height(*survey, fontMetrics()));
                    page->addWidget(forest);
                }
                page->addStretch();
                page_->setWidget(page->parentWidget());
                shown_ = survey->library;
            };
    });
}

}  // namespace opscope::views
