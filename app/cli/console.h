// The terminal: messages and progress on standard error, results on standard output.
#pragma once

#include <string>
#include <vector>

#include "app/cli/commands.h"
#include "common/signals.h"
#include "profiler/recording/recorder.h"
#include "profiler/report/report.h"

namespace opscope::cli {

void print_error(const std::string& message);
void print_warnings(const std::vector<std::string>& warnings);
/// Throws if standard output cannot take it.
void print_result(const std::string& text);

/// The terminal's width and colours, unless the text goes to a file or a pipe. There a brief report
/// has 100 columns and a verbose one as many as it needs. COLUMNS and NO_COLOR are heeded.
profiler::ReportStyle style_of(const Flags& flags, bool to_standard_output = true);
void print_report(const profiler::Report& report, const Flags& flags);

/// A bar that is redrawn on a terminal. Elsewhere it prints a line every few seconds.
class ProgressBar {
public:
    ProgressBar() = default;
    ProgressBar(const ProgressBar&) = delete;
    ProgressBar& operator=(const ProgressBar&) = delete;
    ~ProgressBar() { erase(); }

    void show(const profiler::Progress& progress);

private:
    void erase();

    size_t drawn_lines_ = 0;
    int64_t last_line_ns_ = 0;
};

}  // namespace opscope::cli
