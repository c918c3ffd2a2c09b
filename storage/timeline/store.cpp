#include "storage/timeline/store.h"

#include <SQLiteCpp/VariadicBind.h>

#include <algorithm>
#include <utility>

#include "storage/timeline/recorded_timeline.h"

namespace opscope::storage {
namespace {

// Two generations of this many pages take 80 MB at most.
constexpr size_t kRecentPages = 1024;
constexpr int kMostLevels = 32;

bool is_among(int64_t id, int64_t count) {
    return id >= 0 && id < count;
}

}  // namespace

TimelineStore::TimelineStore(fs::path path, int case_id, const std::string& build)
    : path_(std::move(path)), database_(open_profile_database(path_)) {
    std::optional<int> build_id;
    int operators = 0;
    select(
        *database_,
        "SELECT b.id, (SELECT count(*) FROM operator WHERE build_id = b.id), t.id FROM build b "
        "LEFT JOIN timeline t ON t.case_id = b.case_id AND t.build = b.name "
        "WHERE b.case_id = ? AND b.name = ?",
        [&](Row& row) { row.into(build_id.emplace(), operators, id_); }, case_id, build);
    require(build_id.has_value(), "{}: case {} has no build '{}'", path_.string(), case_id, build);
    if (id_ == 0) {
        database_ = paged_recording(*database_, *build_id);
        id_ = 1;
    }
    read_index(operators);
    page_query_.emplace(*database_,
                        "SELECT start_ns, entries FROM page "
                        "WHERE timeline_id = ? AND lane = ? AND level = ? AND number = ?");
}

void TimelineStore::read_index(int operators) {
    const auto each = [&](const char* sql, const auto& visit) {
        select(*database_, sql, visit, id_);
    };
    each("SELECT process, thread, device FROM track WHERE timeline_id = ? ORDER BY id",
         [&](Row& row) {
             Track& track = index_.tracks.emplace_back();
             row.into(track.process, track.thread, track.device);
         });
    each(
        "SELECT track, depth, events, top_level, end_ns, launched FROM lane "
        "WHERE timeline_id = ? ORDER BY id",
        [&](Row& row) {
            StoredLane stored{{static_cast<int>(index_.lanes.size())}};
            Lane& lane = stored.lane;
            int64_t end_ns = 0;
            row.into(lane.track, lane.depth, lane.events, stored.top_level, end_ns,
                     stored.launched);
            expect(is_among(lane.track, std::ssize(index_.tracks)) && lane.events > 0 &&
                       is_among(lane.events, kLatestNs) &&
                       is_among(stored.top_level, kMostLevels) &&
                       (stored.top_level > 0) == (lane.events > kPageEntries) &&
                       is_among(end_ns, 2 * kLatestNs + 1),
                   "a lane is out of range");
            index_.end_ns = std::max(index_.end_ns, end_ns);
            index_.lanes.push_back(stored);
            index_.ordered_lanes.push_back(lane);
        });
    std::ranges::sort(index_.ordered_lanes, {},
                      [](const Lane& lane) { return std::pair(lane.track, lane.depth); });
    each("SELECT name, kind, coalesce(op_id, -1) FROM event_name WHERE timeline_id = ? ORDER BY id",
         [&](Row& row) {
             std::string text = row.text();
             const std::optional<EventKind> kind = event_kind(row.text());
             const int op = row.integer();
             expect(kind && op >= -1 && op < operators, "an event's kind or operator is unknown");
             index_.names.push_back({std::move(text), *kind, op});
         });
    each("SELECT trial, run, start_ns, end_ns FROM timeline_run WHERE timeline_id = ? ORDER BY id",
         [&](Row& row) {
             auto& [trial, run, window] = index_.runs.emplace_back();
             row.into(trial, run, window.begin_ns, window.end_ns);
             expect(window.begin_ns >= 0 && window.begin_ns <= window.end_ns &&
                        window.end_ns <= 2 * kLatestNs,
                    "a run's time is out of range");
             index_.end_ns = std::max(index_.end_ns, window.end_ns);
         });
}

std::pair<int64_t, std::string> TimelineStore::read_page(int lane, int level, int64_t number) {
    const std::scoped_lock lock(mutex_);
    SQLite::Statement& query = *page_query_;
    query.tryReset();
    SQLite::bind(query, id_, lane, level, number);
    expect(query.executeStep(), "a page of events is missing");
    std::pair page{query.getColumn(0).getInt64(), query.getColumn(1).getString()};
    query.reset();  // and with that the file is unlocked
    return page;
}

std::vector<TimelineEvent> TimelineStore::events(int lane, int64_t number) {
    const auto [origin, text] = read_page(lane, 0, number);
    const int64_t first = number * kPageEntries;
    std::vector<TimelineEvent> events = unpack_events(text, origin, {lane, first});
    expect(std::ssize(events) ==
               std::min<int64_t>(kPageEntries, index_.lanes[lane].lane.events - first),
           "a page lacks some of its events");
    int64_t previous = 0;
    for (const TimelineEvent& event : events) {
        const std::optional<EventId>& launcher = event.launcher;
        expect(event.name < std::ssize(index_.names) && event.run < std::ssize(index_.runs) &&
                   event.start_ns >= std::exchange(previous, event.start_ns) &&
                   (!launcher ||
                    (launcher->lane < std::ssize(index_.lanes) &&
                     is_among(launcher->position, index_.lanes[launcher->lane].lane.events))),
               "an event is out of order, or refers to what does not exist");
    }
    return events;
}

TimelineStore::Page TimelineStore::groups(int lane, int level, int64_t number) {
    const std::tuple key{lane, level, number};
    Page page;
    {
        const std::scoped_lock lock(mutex_);
        if (const auto found = recent_.find(key); found != recent_.end()) {
            return found->second;
        }
        if (const auto found = older_.find(key); found != older_.end()) {
            page = found->second;
        }
    }
    if (!page) {
        std::vector<Group> groups;
        if (level == 0) {
            groups.reserve(kPageEntries);
            std::ranges::transform(events(lane, number), std::back_inserter(groups), group_of);
        } else {
            const auto [origin, text] = read_page(lane, level, number);
            groups = unpack_groups(text, origin, lane);
        }
        const int64_t count = index_.lanes[lane].lane.events;
        for (const Group& group : groups) {
            expect(group.slice.name < std::ssize(index_.names) && group.slice.id.position < count &&
                       group.slice.events <= count && group.first_child < count &&
                       group.children <= kPageEntries,
                   "a zoom summary refers to what does not exist");
        }
        page = std::make_shared<const std::vector<Group>>(std::move(groups));
    }
    const std::scoped_lock lock(mutex_);
    if (recent_.size() >= kRecentPages) {
        older_ = std::exchange(recent_, {});
    }
    return recent_[key] = page;
}

Properties TimelineStore::details(int id) {
    const std::scoped_lock lock(mutex_);
    Properties details;
    select(
        *database_, "SELECT details FROM event_detail WHERE timeline_id = ? AND id = ?",
        [&](Row& row) { row.into(details); }, id_, id);
    return details;
}

}  // namespace opscope::storage
