// What a report says, and in which order, before it becomes text, Markdown or HTML.
#pragma once

#include "profiler/report/report_tables.h"

namespace opscope::profiler {

struct Block {
    enum class Kind : uint8_t { Title, Headline, Notes, Table, Command };

    Kind kind = Kind::Notes;
    Cells lines;  ///< a title's or a headline's one, the notes, or a command's words
    WordTable table;
    Verdict tone = Verdict::Undecided;  ///< colours a headline
};

using Document = std::vector<Block>;

inline Block headline(std::string text, Verdict tone = Verdict::Undecided) {
    return {.kind = Block::Kind::Headline, .lines = {std::move(text)}, .tone = tone};
}

/// Shows nothing if there are none.
inline Block noted(Cells notes) {
    return {.lines = std::move(notes)};
}

inline Block tabled(WordTable table) {
    return {.kind = Block::Kind::Table, .table = std::move(table)};
}

/// What a case begins with, below its title: a line for each build.
Document opening_blocks(const CaseReport& entry);

/// What a report ends with: the advice, and the next command.
Document closing_blocks(const Report& report, bool verbose);

/// The answer: each case's opening, the few rows of the comparison that matters most, and the
/// closing. A verbose one has every comparison and every figure in place of those rows.
Document document_of(const Report& report, const ReportStyle& style);

}  // namespace opscope::profiler
