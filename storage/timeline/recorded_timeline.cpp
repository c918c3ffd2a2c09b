#include "storage/timeline/recorded_timeline.h"

#include <algorithm>
#include <map>

#include "storage/database/schema.h"
#include "storage/timeline/writer.h"

namespace opscope::storage {
namespace {

bool within(int64_t value, int64_t count) {
    return value >= 0 && value < count;
}

class Pager {
public:
    Pager(Database& file, int build_id, Database& memory)
        : file_(&file), build_id_(build_id), writer_(memory, 0, "") {
        tracks_[-1] = writer_.add_track({.thread = "cpu"});
        int operators = 0;
        select(
            file, "SELECT name FROM operator WHERE build_id = ? ORDER BY id",
            [&](Row& row) { writer_.add_name({row.text(), EventKind::Op, operators++}); },
            build_id);
    }

    void add_run(int trial, int run, int64_t length) {
        expect(within(length, kLatestNs - origin_), "a run's time is out of range");
        std::vector<Entry> entries = entries_of(trial, run);
        // The host's track comes first, so that each call has its id before the work that it
        // launched.
        std::ranges::stable_sort(entries, {}, [](const Entry& entry) {
            return std::tuple(entry.track, entry.event.start_ns, -entry.event.duration_ns);
        });
        std::map<int, EventId> ids;
        for (auto& [track, event, position, launcher] : entries) {
            length = std::max(length, event.start_ns + event.duration_ns);
            event.start_ns += origin_;
            event.run = runs_;
            if (launcher >= 0 && ids.contains(launcher)) {
                event.launcher = ids[launcher];
            }
            ids[position] = writer_.add_event(track, event);
        }
        runs_ = writer_.add_run({trial, run, {origin_, origin_ + length}}) + 1;
        origin_ += length + length / 16 + 1;
    }

    void finish() { writer_.finish(); }

private:
    struct Entry {
        int track = 0;
        TimelineEvent event;
        int position = -1;  // of an activity, and of its launcher
        int launcher = -1;
    };

    std::vector<Entry> entries_of(int trial, int run) {
        std::vector<Entry> entries;
        select(
            *file_,
            "SELECT op_id, start_ns, duration_ns FROM event "
            "WHERE build_id = ? AND trial = ? AND run = ? ORDER BY position",
            [&](Row& row) {
                TimelineEvent& event = entries.emplace_back().event;
                row.into(event.name, event.start_ns, event.duration_ns);
            },
            build_id_, trial, run);
        int position = 0;
        for (const Activity& activity : activities_of(*file_, build_id_, trial, run)) {
            entries.push_back(entry_of(activity, position++));
        }
        for (Entry& entry : entries) {
            TimelineEvent& event = entry.event;
            event.start_ns = std::max<int64_t>(event.start_ns, 0);
            expect(within(event.start_ns, kLatestNs - origin_) &&
                       within(event.duration_ns, kLatestNs - origin_ - event.start_ns),
                   "an event's time is out of range");
        }
        return entries;
    }

    Entry entry_of(const Activity& activity, int position) {
        if (!tracks_.contains(activity.stream)) {
            tracks_[activity.stream] =
                writer_.add_track({"GPU", fmt::format("stream {}", activity.stream), true});
        }
        const std::tuple name{activity.name, activity.kind, activity.op};
        if (!names_.contains(name)) {
            names_[name] = writer_.add_name({activity.name, activity.kind, activity.op});
        }
        if (!details_.contains(activity.details)) {
            details_[activity.details] = writer_.add_details(activity.details);
        }
        return {tracks_[activity.stream],
                {.start_ns = activity.start_ns,
                 .duration_ns = activity.duration_ns,
                 .name = names_[name],
                 .details = details_[activity.details]},
                position,
                activity.launcher};
    }

    Database* file_;
    int build_id_;
    TimelineWriter writer_;
    int64_t origin_ = 0;
    int runs_ = 0;
    std::map<int64_t, int> tracks_;  // by stream
    std::map<std::tuple<std::string, EventKind, int>, int> names_;
    std::map<Properties, int> details_{{{}, -1}};
};

}  // namespace

std::vector<Activity> activities_of(Database& file, int build_id, int trial, int run) {
    std::vector<Activity> activities;
    select(
        file,
        "SELECT kind, name, coalesce(stream, -1), details, coalesce(op_id, -1), start_ns, "
        "duration_ns, coalesce(launcher, -1) FROM activity a "
        "JOIN activity_label l ON l.id = a.label_id "
        "WHERE build_id = ? AND trial = ? AND run = ? ORDER BY position",
        [&](Row& row) {
            const std::optional<EventKind> kind = event_kind(row.text());
            expect(kind.has_value(), "an event's kind is unknown");
            Activity& next = activities.emplace_back(Activity{*kind});
            row.into(next.name, next.stream, next.details, next.op, next.start_ns, next.duration_ns,
                     next.launcher);
        },
        build_id, trial, run);
    return activities;
}

std::unique_ptr<Database> paged_recording(Database& file, int build_id) {
    auto memory = std::make_unique<Database>(":memory:", SQLite::OPEN_READWRITE);
    SQLite::Transaction transaction(*memory);
    for (const char* table : kTablesSince2) {
        memory->exec(fmt::format("CREATE TABLE {}", table));
    }
    Pager pager(file, build_id, *memory);
    select(
        file,
        "SELECT trial, run, latency_ns FROM run WHERE build_id = ? AND sampled ORDER BY trial, run",
        [&](Row& row) {
            SampledRun run;
            row.into(run.trial, run.run, run.latency_ns);
            pager.add_run(run.trial, run.run, run.latency_ns);
        },
        build_id);
    pager.finish();
    transaction.commit();
    return memory;
}

}  // namespace opscope::storage
