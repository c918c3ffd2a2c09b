#include "storage/timeline/writer.h"

#include <algorithm>

#include "storage/database/database.h"
#include "storage/timeline/pages.h"

namespace opscope::storage {
namespace {

// What is nested deeper still shares the last lane.
constexpr size_t kMostLanesOfTrack = 256;

// The page of one level of zoom summaries that is being filled.
struct OpenLevel {
    std::vector<Group> groups;
    int64_t pages = 0;
};

}  // namespace

struct TimelineWriter::OpenLane {
    Lane lane;
    int64_t start_ns = 0;  // of its last event
    int64_t end_ns = 0;
    bool launched = false;
    std::vector<TimelineEvent> events;
    std::vector<OpenLevel> levels;  // from level 1 up

    void summarize(std::span<const Group> page, int64_t number, size_t level) {
        levels.resize(std::max(levels.size(), level + 1));
        std::ranges::copy(coarsen(page, number * kPageEntries),
                          std::back_inserter(levels[level].groups));
    }
};

struct TimelineWriter::Commands {
    Command track;
    Command name;
    Command details;
    Command run;
    Command lane;
    Command page;
};

TimelineWriter::TimelineWriter(Database& database, int case_id, const std::string& build)
    : commands_(new Commands{{database, "INSERT INTO track VALUES(?, ?, ?, ?, ?)"},
                             {database, "INSERT INTO event_name VALUES(?, ?, ?, ?, NULLIF(?, -1))"},
                             {database, "INSERT INTO event_detail VALUES(?, ?, ?)"},
                             {database, "INSERT INTO timeline_run VALUES(?, ?, ?, ?, ?, ?)"},
                             {database, "INSERT INTO lane VALUES(?, ?, ?, ?, ?, ?, ?, ?)"},
                             {database, "INSERT INTO page VALUES(?, ?, ?, ?, ?, ?)"}}) {
    Command(database, "INSERT INTO timeline VALUES(NULL, ?, ?)")(case_id, build);
    id_ = database.getLastInsertRowid();
}

TimelineWriter::~TimelineWriter() = default;

int TimelineWriter::add_track(const Track& track) {
    commands_->track(id_, lanes_of_track_.size(), track.process, track.thread, track.device);
    lanes_of_track_.emplace_back();
    return static_cast<int>(lanes_of_track_.size()) - 1;
}

int TimelineWriter::add_name(const EventName& name) {
    commands_->name(id_, names_, name.text, std::string(name_of(name.kind)), name.op);
    return names_++;
}

int TimelineWriter::add_details(const Properties& details) {
    commands_->details(id_, details_, details);
    return details_++;
}

int TimelineWriter::add_run(const TimelineRun& run) {
    commands_->run(id_, runs_, run.trial, run.run, run.window.begin_ns, run.window.end_ns);
    return runs_++;
}

TimelineWriter::OpenLane& TimelineWriter::lane_for(int track, int64_t start_ns) {
    std::vector<int>& ids = lanes_of_track_.at(track);
    for (const int id : ids) {
        if (lanes_[id].end_ns <= start_ns) {
            return lanes_[id];
        }
    }
    if (ids.size() < kMostLanesOfTrack) {
        lanes_.push_back({{static_cast<int>(lanes_.size()), track, static_cast<int>(ids.size())}});
        ids.push_back(lanes_.back().lane.id);
    }
    return lanes_[ids.back()];
}

EventId TimelineWriter::add_event(int track, const TimelineEvent& event) {
    OpenLane& lane = lane_for(track, event.start_ns);
    if (event.start_ns < lane.start_ns || event.start_ns > kLatestNs || event.duration_ns < 0 ||
        event.duration_ns > kLatestNs) {
        throw std::logic_error("an event is out of order, or its time is out of range");
    }
    if (lane.events.size() == kPageEntries) {
        write_events(lane);
    }
    lane.start_ns = event.start_ns;
    lane.end_ns = std::max(lane.end_ns, event.start_ns + event.duration_ns);
    lane.launched = lane.launched || event.launcher;
    return lane.events.emplace_back(event).id = {lane.lane.id, lane.lane.events++};
}

void TimelineWriter::write_events(OpenLane& lane) {
    const int64_t number = lane.events[0].id.position / kPageEntries;
    commands_->page(id_, lane.lane.id, 0, number, lane.events[0].start_ns, pack(lane.events));
    std::vector<Group> groups(lane.events.size());
    std::ranges::transform(lane.events, groups.begin(), group_of);
    lane.summarize(groups, number, 0);
    lane.events.clear();
    for (size_t level = 0; level < lane.levels.size(); ++level) {
        if (lane.levels[level].groups.size() > kPageEntries) {
            write_groups(lane, level);
        }
    }
}

void TimelineWriter::write_groups(OpenLane& lane, size_t level) {
    std::vector<Group>& open = lane.levels[level].groups;
    const auto end = open.begin() + std::min<ptrdiff_t>(std::ssize(open), kPageEntries);
    const std::vector<Group> page(open.begin(), end);
    open.erase(open.begin(), end);
    const int64_t number = lane.levels[level].pages++;
    commands_->page(id_, lane.lane.id, level + 1, number, page[0].slice.extent.begin_ns,
                    pack(page));
    if (number > 0 || !open.empty()) {  // a level of one page is the top
        lane.summarize(page, number, level + 1);
    }
}

void TimelineWriter::finish() {
    for (OpenLane& lane : lanes_) {
        write_events(lane);
        if (lane.lane.events <= kPageEntries) {
            lane.levels.clear();
        }
        for (size_t level = 0; level < lane.levels.size(); ++level) {
            while (!lane.levels[level].groups.empty()) {
                write_groups(lane, level);
            }
        }
        commands_->lane(id_, lane.lane.id, lane.lane.track, lane.lane.depth, lane.lane.events,
                        lane.levels.size(), lane.end_ns, lane.launched);
    }
}

}  // namespace opscope::storage
