// Writes any number of events, with their zoom summaries, in memory that does not grow with them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "storage/timeline/timeline.h"

namespace SQLite {  // NOLINT(readability-identifier-naming): the library's name
class Database;
}

namespace opscope::storage {

/// `ProfileWriter::add_timeline` gives one. Each `add_` returns the id of what it added; ids count
/// up from 0.
class TimelineWriter {
public:
    TimelineWriter(SQLite::Database& database, int case_id, const std::string& build);
    TimelineWriter(const TimelineWriter&) = delete;
    TimelineWriter& operator=(const TimelineWriter&) = delete;
    ~TimelineWriter();

    int add_track(const Track& track);
    int add_name(const EventName& name);
    int add_details(const Properties& details);
    int add_run(const TimelineRun& run);

    /// A track's events come in order of their start, the outer one first. Their `id` is not read.
    EventId add_event(int track, const TimelineEvent& event);

    void finish();

private:
    struct OpenLane;
    struct Commands;

    OpenLane& lane_for(int track, int64_t start_ns);
    void write_events(OpenLane& lane);
    void write_groups(OpenLane& lane, size_t level);

    std::unique_ptr<Commands> commands_;
    int64_t id_ = 0;
    int names_ = 0;
    int details_ = 0;
    int runs_ = 0;
    std::vector<OpenLane> lanes_;
    std::vector<std::vector<int>> lanes_of_track_;  ///< by depth
};

}  // namespace opscope::storage
