// How a lane's events and their zoom summaries are packed into the rows of the table `page`.
//
// Level 0 holds the events. Each level above it holds groups of neighbouring entries of the level
// below, at most a quarter as many, up to a level of one page. A page is a JSON array of arrays of
// integers, so that the view `events` can unpack it in any SQLite client.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "storage/timeline/timeline.h"

namespace opscope::storage {

inline constexpr int kPageEntries = 512;  // the view `trace_events` holds this number too

/// Neighbouring events of one lane, and the longest of them.
struct Group {
    Slice slice;
    int64_t last_start_ns = 0;
    int64_t first_child = 0;  ///< in the level below
    int64_t children = 0;
};

inline Group group_of(const TimelineEvent& event) {
    return {{event.id, event.start_ns, event.duration_ns, event.name, 1,
             Window{event.start_ns, event.start_ns + event.duration_ns}},
            event.start_ns};
}

/// Makes `slice` stand for the events of `later` too.
void absorb(Slice& slice, const Slice& later);

/// The next level's entries for one page, whose first entry is number `first` of its level.
std::vector<Group> coarsen(std::span<const Group> page, int64_t first);

/// Times are counted from the start of the first entry.
std::string pack(std::span<const TimelineEvent> events);
std::string pack(std::span<const Group> groups);

/// Both throw if the text is not a page, or holds a time that is out of range.
std::vector<TimelineEvent> unpack_events(std::string_view text, int64_t origin_ns, EventId first);
std::vector<Group> unpack_groups(std::string_view text, int64_t origin_ns, int lane);

}  // namespace opscope::storage
