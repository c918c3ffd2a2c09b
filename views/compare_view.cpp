#include "views/compare_view.h"

#include <fmt/format.h>

#include <QAbstractTextDocumentLayout>
#include <QBoxLayout>
#include <QComboBox>
#include <QLabel>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QSplitter>

#include "common/error.h"
#include "common/text.h"
#include "profiler/report/wording.h"
#include "storage/reader.h"
#include "views/details.h"
#include "views/operator_table.h"
#include "views/style.h"
#include "views/timeline.h"

namespace opscope::views {
namespace {

std::string build_line(const profiler::Side& side) {
    const profiler::Summary summary = profiler::summarize(*side.model_case, *side.build);
    return fmt::format(
        "{}: median {}, peak memory {}, {} trials; {}", side.label,
        profiler::time_words(summary.p50_ms),
        summary.peak_bytes ? profiler::bytes_words(static_cast<double>(*summary.peak_bytes)) : "–",
        summary.trials, profiler::options_words(side.build->options));
}

void append(std::vector<std::string>& lines, const std::vector<std::string>& more,
            const char* prefix = "") {
    for (const std::string& line : more) {
        if (std::ranges::count(lines, prefix + line) == 0) {
            lines.push_back(prefix + line);
        }
    }
}

// Then the baseline is the f32 build, and the figures need not be given twice.
bool is_error_against_float(const profiler::Side& side,
                            const std::vector<storage::OutputError>& errors) {
    const auto found = side.build->errors.find(storage::kFloatReference);
    return found != side.build->errors.end() && found->second == errors;
}

QComboBox* combo_box(const char* name) {
    auto* box = new QComboBox;
    box->setObjectName(name);
    return box;
}

}  // namespace

CompareView::CompareView(std::vector<profiler::OpenProfile> files,
                         const profiler::ReportChoice& choice, QWidget* parent)
    : QWidget(parent),
      files_(std::move(files)),
      baseline_(combo_box("baseline")),
      candidate_(combo_box("candidate")),
      run_(combo_box("run")),
      subject_(plain_label("subject")),
      verdict_(plain_label("verdict")),
      notes_(new QPlainTextEdit),
      table_(new OperatorTable),
      details_(new Details),
      timeline_(new Timeline) {
    QFont large = font();
    large.setPointSizeF(large.pointSizeF() * 1.5);
    large.setBold(true);
    verdict_->setFont(large);
    notes_->setObjectName("notes");
    notes_->setReadOnly(true);
    notes_->setFrameShape(QFrame::NoFrame);
    notes_->viewport()->setAutoFillBackground(false);
    notes_->document()->setDocumentMargin(0);
    notes_->setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
    // The height of a plain document counts its lines, wrapped ones too.
    connect(notes_->document()->documentLayout(), &QAbstractTextDocumentLayout::documentSizeChanged,
            this, [this](const QSizeF& size) {
                notes_->setFixedHeight(
                    std::min(qRound(size.height()), 8) * (fontMetrics().lineSpacing() + 1) + 4);
            });

    auto* layout = new QVBoxLayout(this);
    layout->addLayout(make_choosers());
    layout->addWidget(verdict_);
    layout->addWidget(notes_);
    layout->addWidget(make_panes(), 1);

    list_builds();
    choose_first_pair(choice);
    connect(baseline_, &QComboBox::currentIndexChanged, this, &CompareView::show_choice);
    connect(candidate_, &QComboBox::currentIndexChanged, this, &CompareView::show_choice);
    connect(run_, &QComboBox::currentIndexChanged, this, &CompareView::show_runs);
    connect(table_, &OperatorTable::row_selected, this, &CompareView::show_row);
    connect(timeline_, &Timeline::row_clicked, table_, &OperatorTable::select_row);
    show_choice();
}

QLayout* CompareView::make_choosers() {
    auto* row = new QHBoxLayout;
    for (const auto& [title, box] :
         {std::pair(tr("&Baseline"), baseline_), std::pair(tr("&Candidate"), candidate_)}) {
        auto* label = new QLabel(title);
        label->setBuddy(box);
        box->setMinimumContentsLength(12);
        box->setMaximumWidth(48 * fontMetrics().averageCharWidth());
        row->addWidget(label);
        row->addWidget(box);
    }
    auto* swap = new QPushButton(tr("&Swap"));
    swap->setObjectName("swap");
    connect(swap, &QPushButton::clicked, this, [this] {
        if (chosen().size() == 2) {
            const int former = baseline_->currentIndex();
            const QSignalBlocker blocker(baseline_);
            baseline_->setCurrentIndex(candidate_->currentIndex());
            candidate_->setCurrentIndex(former);
        }
    });
    row->addWidget(swap);
    subject_->setAlignment(Qt::AlignRight | Qt::AlignVCenter);
    row->addWidget(subject_, 1);
    return row;
}

QWidget* CompareView::make_panes() {
    auto* filter = new QLineEdit;
    filter->setObjectName("filter");
    filter->setPlaceholderText(tr("Filter by name, type or verdict"));
    filter->setClearButtonEnabled(true);
    connect(filter, &QLineEdit::textChanged, table_, &OperatorTable::set_filter);
    auto* operators = new QWidget;
    auto* listing = new QVBoxLayout(operators);
    listing->setContentsMargins({});
    listing->addWidget(filter);
    listing->addWidget(table_);

    auto* upper = new QSplitter;
    upper->addWidget(operators);
    upper->addWidget(details_);
    upper->setSizes({6400, 3600});

    run_->addItems({tr("Median run"), tr("Slowest run")});
    auto* hint =
        new QLabel(tr("Wheel or W/S zooms, drag or A/D pans, and a double click shows all. "
                      "A coloured foot marks an operator that changed."));
    hint->setForegroundRole(QPalette::PlaceholderText);
    hint->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    auto* controls = new QHBoxLayout;
    controls->addWidget(run_);
    controls->addWidget(hint, 1);
    auto* lower = new QWidget;
    auto* runs = new QVBoxLayout(lower);
    runs->setContentsMargins({});
    runs->addLayout(controls);
    runs->addWidget(timeline_, 1);

    auto* panes = new QSplitter(Qt::Vertical);
    panes->addWidget(upper);
    panes->addWidget(lower);
    panes->setSizes({6800, 3200});
    return panes;
}

// Any build can be set against any other, so a label says as much as tells them all apart.
void CompareView::list_builds() {
    for (const profiler::OpenProfile& file : files_) {
        for (const storage::Case& model_case : file.profile.cases) {
            for (const storage::Build& build : model_case.builds) {
                std::string label =
                    files_.size() > 1 ? file.path.stem().string() + ":" + build.name : build.name;
                if (file.profile.cases.size() > 1) {
                    label += fmt::format(" (case {})", model_case.id);
                }
                entries_.push_back({&file, {&model_case, &build, label}});
                for (QComboBox* box : {baseline_, candidate_}) {
                    box->addItem(qs(label));
                    box->setItemData(box->count() - 1,
                                     plain_tooltip(qs(profiler::case_words(model_case))),
                                     Qt::ToolTipRole);
                }
            }
        }
    }
    require(!entries_.empty(), "{}: holds no build, because its recording stopped at the start",
            files_.front().path.string());
    candidate_->addItem(tr("(none)"));
}

void CompareView::choose_first_pair(const profiler::ReportChoice& choice) {
    const auto position_of = [&](const profiler::Side& side) {
        const auto build_of = [](const Entry& entry) { return entry.side.build; };
        return static_cast<int>(std::ranges::find(entries_, side.build, build_of) -
                                entries_.begin());
    };
    const profiler::Report report = profiler::make_report(files_, choice);
    candidate_->setCurrentIndex(candidate_->count() - 1);
    if (!report.cases.empty() && !report.cases.front().comparisons.empty()) {
        const profiler::Comparison& first = report.cases.front().comparisons.front();
        baseline_->setCurrentIndex(position_of(first.baseline));
        candidate_->setCurrentIndex(position_of(first.candidate));
    }
}

std::vector<const CompareView::Entry*> CompareView::chosen() const {
    std::vector<const Entry*> pair{&entries_[baseline_->currentIndex()]};
    if (const int other = candidate_->currentIndex();
        other < std::ssize(entries_) && other != baseline_->currentIndex()) {
        pair.push_back(&entries_[other]);
    }
    return pair;
}

void CompareView::show_choice() {
    const std::vector<const Entry*> pair = chosen();
    const Entry& first = *pair.front();
    const Entry& last = *pair.back();
    std::vector<std::string> notes;
    std::vector<std::string> warnings;
    for (const Entry* entry : pair) {
        append(notes, {build_line(entry->side)});
        append(warnings, profiler::profile_failures(*entry->file));
        append(warnings, profiler::profile_warnings(*entry->file));
    }
    std::vector<storage::OutputError> shown_errors;
    QPalette colors = palette();
    timeline_->set_tracks({});
    show_row(-1);
    if (pair.size() == 1) {
        verdict_->setText(qs(profiler::latency_sentence(first.side)));
        table_->show_build(first.side);
    } else {
        const profiler::Comparison comparison =
            profiler::compare(first.side, last.side, first.file->profile.tolerance);
        verdict_->setText(qs(profiler::verdict_sentence(comparison)));
        if (profiler::is_change(comparison.total.verdict)) {
            colors.setColor(QPalette::WindowText, verdict_color(comparison.total.verdict));
        }
        append(notes, profiler::comparison_notes(comparison));
        shown_errors = comparison.outputs;
        if (!comparison.paired) {
            append(warnings, profiler::unpaired_warnings(first.file->profile, first.side,
                                                         last.file->profile, last.side));
        }
        table_->show_comparison(comparison);
    }
    for (const Entry* entry : pair) {
        if (!is_error_against_float(entry->side, shown_errors)) {
            append(notes, profiler::accuracy_notes(entry->side));
        }
    }
    std::vector<std::string> lines;
    append(lines, warnings, "⚠ ");
    append(lines, notes);
    verdict_->setPalette(colors);
    subject_->setText(qs(profiler::case_words(*first.side.model_case)));
    notes_->setPlainText(qs(join(lines, "\n")));

    show_runs();
}

Track CompareView::track_of(const Entry& entry, bool is_baseline) const {
    const storage::Build& build = *entry.side.build;
    const auto run = profiler::sampled_run(build, run_->currentIndex() == 1);
    if (!run) {
        return {qs(entry.side.label + ": no events were recorded")};
    }
    std::vector<int> rows(build.operators.size(), -1);
    for (int row = 0; row < std::ssize(table_->rows()); ++row) {
        const profiler::Match& match = table_->rows()[row].match;
        for (const int id : is_baseline ? match.baseline : match.candidate) {
            rows[id] = row;
        }
    }
    Track track{qs(entry.side.label + ", " +
                   profiler::time_words(static_cast<double>(run->latency_ns) / 1e6))};
    try {
        for (const storage::Event& event :
             storage::read_events(entry.file->path, entry.side.model_case->id, build.name, *run)) {
            require(event.op >= 0 && event.op < std::ssize(rows),
                    "the file has changed; open it again");
            const storage::Operator& op = build.operators[event.op];
            const auto start = static_cast<double>(event.start_ns);
            const int row = rows[event.op];
            track.slices.push_back(
                {start, start + static_cast<double>(event.duration_ns), qs(op.name), qs(op.type),
                 type_color(op.type), row,
                 row < 0 ? profiler::Verdict::Undecided : table_->rows()[row].change.verdict});
        }
    } catch (const std::exception& error) {
        return {qs(error.what())};
    }
    return track;
}

void CompareView::show_runs() {
    std::vector<Track> tracks;
    for (const Entry* entry : chosen()) {
        tracks.push_back(track_of(*entry, tracks.empty()));
    }
    timeline_->set_tracks(std::move(tracks));
}

void CompareView::show_row(int row) {
    timeline_->select_row(row);
    if (row < 0) {
        details_->clear();
        return;
    }
    std::vector<profiler::Side> sides;
    for (const Entry* entry : chosen()) {
        sides.push_back(entry->side);
    }
    details_->show_row(table_->rows()[row], sides);
}

}  // namespace opscope::views
