// The forms in which `history show` gives a history. docs/history.md describes them.
#pragma once

#include "profiler/history/trends.h"

namespace opscope::profiler {

std::string history_text(const HistoryReport& report, size_t width);
std::string history_markdown(const HistoryReport& report);
std::string history_json(const HistoryReport& report);
/// One page, which has no script and loads nothing.
std::string history_html(const HistoryReport& report);

}  // namespace opscope::profiler
