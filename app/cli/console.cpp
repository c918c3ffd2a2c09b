#include "app/cli/console.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <iostream>
#include <utility>

#include "common/clock.h"
#include "common/environment.h"
#include "common/text.h"
#include "profiler/report/wording.h"

namespace opscope::cli {

void print_error(const std::string& message) {
    std::cerr << "opscope: error: " << printable(message) << '\n';
}

void print_warnings(const std::vector<std::string>& warnings) {
    for (const std::string& warning : warnings) {
        std::cerr << "opscope: warning: " << printable(warning) << '\n';
    }
}

void print_result(const std::string& text) {
    if (!(std::cout << text << std::flush)) {
        throw std::runtime_error("standard output cannot be written: " + system_error_text());
    }
}

profiler::ReportStyle style_of(const Flags& flags, bool to_standard_output) {
    constexpr int64_t kNarrowest = 20;
    profiler::ReportStyle style{flags.rows, flags.verbose};
    style.width = flags.verbose ? SIZE_MAX : style.width;
    if (!to_standard_output) {
        return style;
    }
    winsize size{};
    const bool is_terminal = ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0;
    const int64_t columns = parse_integer(environment("COLUMNS")).value_or(size.ws_col);
    style.width = columns > 0 ? static_cast<size_t>(std::max(columns, kNarrowest)) : style.width;
    style.colour = is_terminal && environment("NO_COLOR").empty() && environment("TERM") != "dumb";
    return style;
}

void print_report(const profiler::Report& report, const Flags& flags) {
    print_result(profiler::report_text(report, style_of(flags)));
}

void ProgressBar::show(const profiler::Progress& progress) {
    if (!progress.warning.empty()) {
        erase();
        return print_warnings({progress.warning});
    }
    std::vector<std::string> intervals;
    intervals.reserve(progress.estimates.size());
    for (const auto& [name, estimate] : progress.estimates) {
        intervals.push_back(name + " " + profiler::ratio_words(estimate));
    }
    const std::string stage = profiler::stage_words(progress.stage, progress.seconds_left);
    if (isatty(STDERR_FILENO) == 0) {
        constexpr int64_t kPauseNs = 5'000'000'000;
        last_line_ns_ = last_line_ns_ == 0 ? now_ns() : last_line_ns_;
        if (now_ns() - last_line_ns_ > kPauseNs) {
            last_line_ns_ = now_ns();
            std::cerr << printable(stage + (intervals.empty() ? "" : "; provisional: ") +
                                   join(intervals, ", "))
                      << '\n';
        }
        return;
    }
    constexpr int kWidth = 24;
    const int filled = std::clamp(static_cast<int>(progress.fraction * kWidth), 0, kWidth);
    std::string text =
        fmt::format("[{:-<{}}] {}\n", std::string(filled, '#'), kWidth, printable(stage));
    for (const std::string& interval : intervals) {
        text += fmt::format("  {}, provisional\n", printable(interval));
    }
    erase();
    std::cerr << "\x1b[?7l" + text + "\x1b[?7h";  // no wrapping, or erasing would miss lines
    drawn_lines_ = intervals.size() + 1;
}

void ProgressBar::erase() {
    if (drawn_lines_ > 0) {
        std::cerr << "\r\x1b[" << std::exchange(drawn_lines_, 0) << "A\x1b[J";
    }
}

}  // namespace opscope::cli
