// What the timeline says below itself: of a range of time, of one event, and of a search. All of
// it reads the file, and belongs on another thread.
#pragma once

#include "views/table/table_model.h"
#include "views/timeline/shown_run.h"

namespace opscope::views {

using ShownRuns = std::vector<std::shared_ptr<const ShownRun>>;

/// Each name's count and time within the span, side by side, the largest time first.
TableData range_table(const ShownRuns& runs, Span span);

TableData event_table(const ShownRun& run, const storage::TimelineEvent& event);

struct SearchResult {
    static constexpr size_t kMostFound = 10'000;

    std::vector<std::vector<bool>> matching;                       ///< by side and by name
    std::vector<std::pair<size_t, storage::TimelineEvent>> found;  ///< side by side, then by time
    bool more = false;
};

/// The events whose name, or whose operator's type, holds the text.
SearchResult search_events(const ShownRuns& runs, const QString& text);

}  // namespace opscope::views
