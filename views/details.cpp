#include "views/details.h"

#include <fmt/format.h>

#include <QHeaderView>
#include <QLabel>
#include <QTableWidget>
#include <QVBoxLayout>
#include <set>

#include "common/text.h"
#include "profiler/report/wording.h"
#include "views/style.h"

namespace opscope::views {
namespace {

struct Fact {
    const char* title;
    std::string text;
    bool compared = true;  // whether a difference is worth pointing out
};

std::string flops_words(double flops) {
    if (flops >= 1e9) {
        return fmt::format("{:.3g} G", flops / 1e9);
    }
    return flops >= 1e5 ? fmt::format("{:.3g} M", flops / 1e6) : fmt::format("{:.0f}", flops);
}

// Leaves out the tensors that only pass from one step of the row to another.
std::string tensors_beside(const std::vector<storage::TensorInfo>& tensors,
                           const std::vector<storage::TensorInfo>& others) {
    std::vector<std::string> lines;
    for (const storage::TensorInfo& tensor : tensors) {
        if (std::ranges::count(others, tensor) == 0) {
            lines.push_back(profiler::tensor_words(tensor));
        }
    }
    return join(lines, "\n");
}

std::vector<Fact> facts_of(const storage::Build& build, const std::vector<int>& ids) {
    std::vector<std::string> steps;
    std::vector<std::string> implementations;
    std::vector<storage::TensorInfo> read;
    std::vector<storage::TensorInfo> written;
    std::set<int> node_ids;
    double flops = 0;
    double bytes = 0;
    for (const int id : ids) {
        const storage::Operator& op = build.operators[id];
        steps.push_back(
            op.type + ", " +
            profiler::time_words(profiler::typical_ms(build, profiler::operators_of({id}))));
        implementations.push_back(op.implementation);
        read.insert(read.end(), op.inputs.begin(), op.inputs.end());
        written.insert(written.end(), op.outputs.begin(), op.outputs.end());
        node_ids.insert(op.nodes.begin(), op.nodes.end());
        flops += op.flops;
        bytes += op.bytes;
    }
    std::vector<std::string> nodes;
    nodes.reserve(node_ids.size());
    for (const int node : node_ids) {
        nodes.push_back(build.nodes[node].name.empty() ? build.nodes[node].type
                                                       : build.nodes[node].name);
    }
    const double seconds =
        profiler::typical_ms(build, profiler::operators_of(ids)).value_or(0) / 1000;
    const auto rate = [&](double amount, const char* unit) {
        return amount > 0 && seconds > 0 ? fmt::format("{:.1f} {}", amount / seconds / 1e9, unit)
                                         : "–";
    };
    return {{"Runs as", ids.empty() ? "nothing" : join(steps, "\n"), false},
            {"Kernel", join(implementations, "\n")},
            {"Inputs", tensors_beside(read, written)},
            {"Outputs", tensors_beside(written, read)},
            {"FLOPs", flops_words(flops)},
            {"Bytes", profiler::bytes_words(bytes)},
            {"Rate", rate(flops, "GFLOP/s") + "\n" + rate(bytes, "GB/s"), false},
            {"Nodes", join(nodes, "\n")}};
}

}  // namespace

Details::Details(QWidget* parent)
    : QWidget(parent),
      title_(plain_label("detailsTitle")),
      summary_(plain_label("detailsSummary")),
      facts_(new QTableWidget) {
    QFont bold = font();
    bold.setBold(true);
    title_->setFont(bold);
    title_->setSizePolicy(QSizePolicy::Ignored, QSizePolicy::Preferred);
    facts_->setObjectName("facts");
    facts_->setEditTriggers(QAbstractItemView::NoEditTriggers);
    facts_->setSelectionMode(QAbstractItemView::NoSelection);
    facts_->setFocusPolicy(Qt::NoFocus);
    facts_->setVerticalScrollMode(QAbstractItemView::ScrollPerPixel);
    facts_->setTextElideMode(Qt::ElideMiddle);
    facts_->setWordWrap(false);
    facts_->horizontalHeader()->setSectionResizeMode(QHeaderView::Stretch);
    facts_->verticalHeader()->setSectionResizeMode(QHeaderView::ResizeToContents);
    facts_->verticalHeader()->setDefaultAlignment(Qt::AlignLeft | Qt::AlignTop);
    auto* layout = new QVBoxLayout(this);
    layout->setContentsMargins(4, 0, 0, 0);
    layout->addWidget(title_);
    layout->addWidget(summary_);
    layout->addWidget(facts_, 1);
    clear();
}

void Details::clear() {
    title_->setText(tr("No operator selected"));
    summary_->setText(tr("Click a row or a slice."));
    facts_->setRowCount(0);
    facts_->setColumnCount(0);
}

void Details::show_row(const profiler::OperatorRow& row, const std::vector<profiler::Side>& sides) {
    title_->setText(qs(row.name));
    std::string summary = sides.size() == 1 ? row.type : profiler::change_words(row.change);
    if (row.match.rule > profiler::MatchRule::Source) {
        summary += fmt::format(", matched by {}", profiler::name_of(row.match.rule));
    }
    summary_->setText(qs(summary));

    std::vector<std::vector<Fact>> columns;
    columns.reserve(sides.size());
    for (const profiler::Side& side : sides) {
        columns.push_back(
            facts_of(*side.build, columns.empty() ? row.match.baseline : row.match.candidate));
    }
    facts_->setColumnCount(static_cast<int>(columns.size()));
    facts_->setRowCount(static_cast<int>(columns[0].size()));
    for (int line = 0; line < facts_->rowCount(); ++line) {
        const Fact& first = columns.front()[line];
        facts_->setVerticalHeaderItem(line, new QTableWidgetItem(first.title));
        for (int column = 0; column < facts_->columnCount(); ++column) {
            auto* item = new QTableWidgetItem(qs(columns[column][line].text));
            item->setTextAlignment(Qt::AlignLeft | Qt::AlignTop);
            item->setToolTip(plain_tooltip(item->text()));
            if (first.compared && first.text != columns.back()[line].text) {
                item->setBackground(QColor(0xF0, 0xE4, 0x42, 60));
            }
            facts_->setItem(line, column, item);
            facts_->setHorizontalHeaderItem(column, new QTableWidgetItem(qs(sides[column].label)));
        }
    }
}

}  // namespace opscope::views
