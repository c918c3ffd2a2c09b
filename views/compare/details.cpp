#include "views/compare/details.h"

#include <fmt/format.h>

#include <QBoxLayout>
#include <QEvent>
#include <QLabel>
#include <QTextBrowser>
#include <set>

#include "common/text.h"
#include "profiler/analysis/differences.h"
#include "profiler/analysis/phases.h"
#include "profiler/report/short_names.h"
#include "profiler/report/wording.h"
#include "views/compare/distributions.h"
#include "views/style/text.h"
#include "views/style/theme.h"

namespace opscope::views {
namespace {

using profiler::Aspect;
using profiler::OperatorRow;

struct Section {
    QString title;
    std::vector<Aspect> aspects;
    bool marked = false;
};

Aspect of_each_side(const Pairing& pairing, const std::string& name,
                    const std::function<std::string(size_t side)>& describe) {
    return {name, describe(0), describe(pairing.sides.size() - 1)};
}

std::vector<Aspect> options_of(const Pairing& pairing) {
    std::set<std::string> keys;
    for (const PairSide& side : pairing.sides) {
        for (const auto& [key, value] : side.build().options) {
            keys.insert(key);
        }
    }
    std::vector<Aspect> aspects;
    aspects.reserve(keys.size());
    for (const std::string& key : keys) {
        aspects.push_back(of_each_side(pairing, key, [&](size_t side) {
            const storage::Properties& options = pairing.sides[side].build().options;
            constexpr size_t kLongest = 160;  // a recipe may have hundreds of rules
            return options.contains(key) ? profiler::short_names({options.at(key)}, kLongest)[0]
                                         : "–";
        }));
    }
    return aspects;
}

// Counts add over a group's operators. For a share, the largest is what matters.
std::string figure_words(const storage::Build& build, const std::vector<int>& ids,
                         const std::string& name) {
    const bool share = name == "clipped" || name == "saturated";
    std::optional<double> result;
    for (const int id : ids) {
        if (const storage::Figures& figures = build.operators[id].figures; figures.contains(name)) {
            result = share ? std::max(result.value_or(0), figures.at(name))
                           : result.value_or(0) + figures.at(name);
        }
    }
    if (!result) {
        return "–";
    }
    if (name.ends_with("_ns")) {
        return profiler::time_words(*result / 1e6);
    }
    return share ? profiler::share_words(result) : profiler::count_words(*result);
}

std::vector<Aspect> measurements_of(const Pairing& pairing, const OperatorRow& row) {
    std::vector<Aspect> aspects{of_each_side(pairing, "rate", [&](size_t side) {
        const profiler::Work work =
            profiler::work_of(pairing.sides[side].build(), operators_on(row, side));
        const double ns = time_on(row, side).value_or(0) * 1e6;
        return ns > 0 && work.bytes > 0
                   ? fmt::format("{:.1f} GFLOP/s, {:.1f} GB/s", work.flops / ns, work.bytes / ns)
                   : "–";
    })};
    std::set<std::string> names;
    for (size_t side = 0; side < pairing.sides.size(); ++side) {
        for (const int id : operators_on(row, side)) {
            for (const auto& [name, value] : pairing.sides[side].build().operators[id].figures) {
                names.insert(name);
            }
        }
    }
    for (const std::string& name : names) {
        aspects.push_back(of_each_side(
            pairing, qs(name).replace("_ns", " time").replace('_', ' ').toStdString(),
            [&](size_t side) {
                return figure_words(pairing.sides[side].build(), operators_on(row, side), name);
            }));
    }
    std::erase_if(aspects, [](const Aspect& one) { return !one.differs() && one.baseline == "–"; });
    return aspects;
}

std::vector<Section> sections_of(const Pairing& pairing, const OperatorRow* row) {
    std::vector<Section> sections{
        {QObject::tr("What differs"), {}, true},
        {pairing.alone() ? QObject::tr("How it runs") : QObject::tr("Alike")}};
    for (Aspect& aspect :
         row == nullptr ? options_of(pairing) : aspects_of(pairing.comparison, row->match)) {
        sections[aspect.differs() ? 0 : 1].aspects.push_back(std::move(aspect));
    }
    if (sections[0].aspects.empty() && !pairing.alone()) {
        const char* words = row == nullptr ? "No build key." : "Nothing that the profile holds.";
        sections[0].aspects.push_back({"", words, words});
    }
    if (row != nullptr) {
        sections.insert(sections.begin() + 1,
                        {QObject::tr("Measured"), measurements_of(pairing, *row)});
        if (row->nodes.size() > 1) {
            const std::string nodes =
                join(std::span(row->nodes).first(std::min<size_t>(row->nodes.size(), 40)), "\n");
            sections.push_back({QObject::tr("Nodes in the model's file"), {{"", nodes, nodes}}});
        }
    }
    return sections;
}

QString html_text(const std::string& text) {
    return qs(text).toHtmlEscaped().replace('\n', "<br>");
}

QString html_of(const Aspect& aspect, const Section& section, const Pairing& pairing) {
    const QString muted = "<span style='color:" + theme().muted.name() + "'>";
    if (aspect.name.empty()) {
        return "<tr><td colspan=2>" + html_text(aspect.baseline) + "</td></tr>";
    }
    if (!aspect.differs()) {
        return "<tr><td style='white-space:pre; padding-right:8px'>" + muted +
               html_text(aspect.name) + "</span></td><td width='100%'>" +
               html_text(aspect.baseline) + "</td></tr>";
    }
    const QString row = section.marked ? "<tr bgcolor='" + theme().marked.name() + "'>" : "<tr>";
    QString html = row + "<td colspan=2>" + (section.marked ? "<span>" : muted) +
                   html_text(aspect.name) + "</span></td></tr>";
    for (size_t side = 0; side < 2; ++side) {
        const QString label = qs(pairing.sides[side].label);
        html += row + "<td style='white-space:pre; padding-right:8px'><span style='color:" +
                theme().sides[side].name() + "'>● </span>" + muted +
                (label.size() > 14 ? "…" + label.right(13) : label).toHtmlEscaped() +
                "</span></td><td width='100%'>" +
                html_text(side == 0 ? aspect.baseline : aspect.candidate) + "</td></tr>";
    }
    return html + "<tr><td colspan=2 style='font-size:2px'></td></tr>";
}

// Everything from a file is escaped on its way in.
QString html_of(const std::vector<Section>& sections, const Pairing& pairing) {
    QString html;
    for (const Section& section : sections) {
        if (section.aspects.empty()) {
            continue;
        }
        html += "<p style='margin-top:8px; margin-bottom:3px'><b>" + section.title +
                "</b></p><table width='100%' cellspacing=0 cellpadding=2>";
        for (const Aspect& aspect : section.aspects) {
            html += html_of(aspect, section, pairing);
        }
        html += "</table>";
    }
    return html;
}

// Each link holds the position of its row.
QString links_of(const Pairing& pairing, const OperatorRow* row) {
    constexpr size_t kMostLinks = 8;
    const std::vector<int> linked =
        row == nullptr ? std::vector<int>{} : linked_rows(pairing.comparison, *row);
    if (linked.empty() || linked.size() > kMostLinks) {
        return {};
    }
    QString html =
        "<p style='margin-top:8px; margin-bottom:3px'><b>" +
        (pairing.comparison.rows[linked[0]].phase == "backward" ? QObject::tr("Its backward pass")
                                                                : QObject::tr("Its forward pass")) +
        "</b>";
    for (const int position : linked) {
        const OperatorRow& other = pairing.comparison.rows[position];
        html += "<br><a href='" + QString::number(position) + "'>" + html_text(other.name) +
                "</a> " +
                html_text(other.type + ", " +
                          profiler::time_words(other.candidate_ms ? other.candidate_ms
                                                                  : other.baseline_ms));
    }
    return html + "</p>";
}

// A generation's phases are timed as wholes, so their times are not the sums of their rows'.
OperatorRow group_row(const profiler::Comparison& comparison, const Selection& selection) {
    OperatorRow row = merge_rows(comparison, selection.rows, selection.name);
    row.change.verdict = selection.verdict.value_or(row.change.verdict);
    const std::vector<std::vector<int>> phases = profiler::rows_by_phase(comparison);
    for (size_t i = 0; i < std::min(phases.size(), comparison.phases.size()); ++i) {
        if (phases[i] == selection.rows) {
            row.baseline_ms = comparison.phases[i].baseline_ms;
            row.candidate_ms = comparison.phases[i].candidate_ms;
            row.change = comparison.phases[i].change;
        }
    }
    return row;
}

QString summary_of(const Pairing& pairing, const OperatorRow* row) {
    if (row == nullptr) {
        return QObject::tr("Select an operator to learn more.");
    }
    QStringList parts{qs(row->type)};
    if (!pairing.alone()) {
        parts << qs(profiler::change_words(row->change));
    }
    if (row->match.rule > profiler::MatchRule::Source) {
        parts << QObject::tr("matched by %1").arg(qs(profiler::name_of(row->match.rule)));
    }
    return parts.join(" · ");
}

}  // namespace

Details::Details(Workspace& workspace)
    : View(workspace),
      job_(workspace.jobs()),
      title_(heading_label("detailsTitle")),
      summary_(plain_label("detailsSummary")),
      distributions_(new Plot("distributions")),
      facts_(named<QTextBrowser>("facts")) {
    setMinimumWidth(32 * fontMetrics().averageCharWidth());
    distributions_->setFixedHeight(10 * fontMetrics().height());
    facts_->document()->setDocumentMargin(8);
    facts_->setWordWrapMode(QTextOption::WrapAtWordBoundaryOrAnywhere);
    facts_->setOpenLinks(false);
    connect(facts_, &QTextBrowser::anchorClicked, this, [this](const QUrl& link) {
        if (pairing() == this->workspace().pairing() &&
            link.path().toInt() < std::ssize(pairing()->comparison.rows)) {
            this->workspace().select({{link.path().toInt()}});
        }
    });
    content()->addWidget(title_);
    content()->addWidget(summary_);
    content()->addWidget(distributions_);
    content()->addWidget(facts_, 1);
}

void Details::show_pairing() {
    show_content();
}

void Details::show_selection() {
    job_.start(
        [this, pair = pairing(), selection = workspace().selection()](const auto&) -> Job::Show {
            std::optional<OperatorRow> merged;
            if (selection.rows.size() == 1) {
                merged = pair->comparison.rows[selection.rows[0]];
            } else if (!selection.rows.empty()) {
                merged = group_row(pair->comparison, selection);
            }
            const OperatorRow* row = merged ? &*merged : nullptr;
            return [this, pair, title = merged ? qs(merged->name) : tr("The whole model"),
                    summary = summary_of(*pair, row), sections = sections_of(*pair, row),
                    links = links_of(*pair, row), drawing = distributions_drawing(*pair, row)] {
                title_->setText(breakable(title.left(200)));
                title_->setToolTip(plain_tooltip(title));
                summary_->setText(summary);
                distributions_->set_drawing(drawing);
                facts_->setHtml(links + html_of(sections, *pair));
            };
        },
        [this](const std::exception_ptr& failure) { show_failure(failure); });
}

void Details::changeEvent(QEvent* event) {
    if (event->type() == QEvent::PaletteChange && isVisible() && pairing() &&
        pairing() == workspace().pairing()) {
        show_selection();
    }
}

}  // namespace opscope::views
