// One timeline in an open file: its small tables, and checked pages on demand.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <tuple>
#include <vector>

#include "storage/database/database.h"
#include "storage/timeline/pages.h"

namespace opscope::storage {

struct StoredLane {
    Lane lane;
    int top_level = 0;
    bool launched = false;  ///< whether any of its events has a launcher
};

struct TimelineIndex {
    std::vector<Track> tracks;
    std::vector<StoredLane> lanes;  ///< by id
    std::vector<Lane> ordered_lanes;
    std::vector<EventName> names;
    std::vector<TimelineRun> runs;
    int64_t end_ns = 0;
};

class TimelineStore {
public:
    using Page = std::shared_ptr<const std::vector<Group>>;

    TimelineStore(fs::path path, int case_id, const std::string& build);

    [[nodiscard]] const fs::path& path() const { return path_; }
    [[nodiscard]] const TimelineIndex& index() const { return index_; }

    /// Not kept, so that a scan does not push out what is on the screen.
    std::vector<TimelineEvent> events(int lane, int64_t number);
    /// At level 0, a group for each event. Recent pages are kept.
    Page groups(int lane, int level, int64_t number);
    Properties details(int id);

private:
    void read_index(int operators);
    std::pair<int64_t, std::string> read_page(int lane, int level, int64_t number);

    fs::path path_;
    std::unique_ptr<Database> database_;
    std::optional<SQLite::Statement> page_query_;
    int id_ = 0;
    TimelineIndex index_;

    std::mutex mutex_;
    std::map<std::tuple<int, int, int64_t>, Page> recent_;
    std::map<std::tuple<int, int, int64_t>, Page> older_;
};

}  // namespace opscope::storage
