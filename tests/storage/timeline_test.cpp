#include "storage/timeline/timeline.h"

#include <SQLiteCpp/SQLiteCpp.h>

#include <future>

#include "storage/file/reader.h"
#include "storage/timeline/writer.h"
#include "tests/profiler/synthetic.h"
#include "tests/support.h"

namespace opscope::storage {
namespace {

int64_t end_of(const TimelineEvent& event) {
    return event.start_ns + event.duration_ns;
}

// Bursts of nested calls on a thread, with pauses and outliers, and a kernel for some of them.
class RandomTimeline {
public:
    RandomTimeline(uint64_t seed, int calls) : dice(seed) {
        ProfileWriter writer(path(), {});
        writer.add_timeline(1, "b", [&](TimelineWriter& out) { fill(out, calls); });
        writer.add_case({.id = 1, .builds = {profiler::chain_build("b", {"Conv"})}});
    }

    [[nodiscard]] fs::path path() const { return folder.path() / "t.opscope"; }

    Window any_window() {
        const int64_t begin = dice.between(-10, now);
        return {begin, begin + 1 + (now >> dice.between(0, 20))};
    }

    /// The oracle: a look at every event.
    [[nodiscard]] std::vector<TimelineEvent> inside(Window window, int lane = -1) const {
        std::vector<TimelineEvent> found;
        std::ranges::copy_if(events, std::back_inserter(found), [&](const TimelineEvent& event) {
            return (lane < 0 || event.id.lane == lane) && event.start_ns < window.end_ns &&
                   (end_of(event) > window.begin_ns || event.start_ns >= window.begin_ns);
        });
        return found;
    }

    TemporaryFolder folder;
    Dice dice;
    std::vector<TimelineEvent> events;
    int64_t now = 0;

private:
    void fill(TimelineWriter& out, int calls) {
        out.add_track({"python", "main"});
        out.add_track({"GPU 0", "stream 7", true});
        out.add_name({"Conv", EventKind::Op, 0});
        out.add_name({"launch", EventKind::Api, 0});
        out.add_name({"conv_kernel", EventKind::Kernel, 0});
        out.add_details({{"grid", "[4,1,1]"}});
        const auto add = [&](int track, TimelineEvent event) {
            event.id = out.add_event(track, event);
            events.push_back(event);
            return event.id;
        };
        for (int call = 0; call < calls; ++call) {
            const int64_t length = dice.chance(0.001) ? 1'000'000 : dice.between(4, 200);
            add(0, {.start_ns = now, .duration_ns = length, .name = 0, .run = 0});
            if (call == 0 || dice.chance(0.5)) {
                const EventId launcher =
                    add(0, {.start_ns = now + 1, .duration_ns = dice.between(0, 1), .name = 1});
                add(1, {{}, now + 3, dice.between(0, length), 2, 0, 0, launcher});
            }
            now += length + (dice.chance(0.002) ? 5'000'000 : dice.between(0, 20));
        }
        out.add_run({0, 0, {0, now}});
    }
};

TEST(Timeline, ZoomedInItGivesEveryEventOfTheWindow) {
    for (const int calls : {1, 511, 512, 513, 1024, 2049, 40'000}) {
        RandomTimeline truth(calls, calls);
        const Timeline timeline(truth.path(), 1, "b");
        ASSERT_EQ(timeline.lanes().size(), 3);
        EXPECT_EQ(timeline.lanes()[1].depth, 1);
        EXPECT_EQ(timeline.tracks()[timeline.lanes()[2].track].title(), "GPU 0 / stream 7");
        for (int i = 0; i < 30; ++i) {
            const Window window = i == 0 ? Window{} : truth.any_window();
            std::vector<TimelineEvent> scanned;
            timeline.scan(window, {}, [&](const TimelineEvent& event) {
                scanned.push_back(event);
                return true;
            });
            EXPECT_TRUE(scanned == truth.inside(window)) << calls;
            EXPECT_TRUE(std::ranges::equal(timeline.slices(i % 3, window, 0),
                                           truth.inside(window, i % 3), {}, &Slice::id,
                                           &TimelineEvent::id));
        }
    }
}

TEST(Timeline, ZoomedOutEachEventIsCoveredByOneAtLeastAsLong) {
    RandomTimeline truth(7, 60'000);
    const Timeline timeline(truth.path(), 1, "b");
    for (int i = 0; i < 60; ++i) {
        const int lane = i % 3;
        const Window window = i < 3 ? timeline.extent() : truth.any_window();
        const int64_t pixel = (window.end_ns - window.begin_ns) / 200 + 1;
        const std::vector<Slice> slices = timeline.slices(lane, window, pixel);
        EXPECT_LE(slices.size(), 204);
        int64_t stood_for = 0;
        for (const Slice& slice : slices) {
            const TimelineEvent event = timeline.event(slice.id);
            EXPECT_EQ(std::tie(slice.start_ns, slice.duration_ns, slice.name),
                      std::tie(event.start_ns, event.duration_ns, event.name));
            EXPECT_LT(slice.start_ns - slice.extent.begin_ns, 2 * pixel);
            stood_for += slice.events;
        }
        for (const TimelineEvent& event : truth.inside(window, lane)) {
            ASSERT_TRUE(std::ranges::any_of(slices, [&](const Slice& slice) {
                return slice.extent.begin_ns <= event.start_ns &&
                       end_of(event) <= slice.extent.end_ns &&
                       slice.duration_ns >= event.duration_ns;
            }));
        }
        EXPECT_TRUE(i >= 3 || stood_for == timeline.lane(lane).events);
    }
}

TEST(Timeline, SumsAndSearchesAgreeWithALookAtEveryEvent) {
    RandomTimeline truth(3, 5000);
    const Timeline timeline(truth.path(), 1, "b");
    EXPECT_THAT(timeline.names_holding("CONV"), ElementsAre(0, 2));
    for (int i = 0; i < 40; ++i) {
        const Window window = truth.any_window();
        std::map<int, NameSummary> sums;
        std::vector<TimelineEvent> kernels;
        for (const TimelineEvent& event : truth.inside(window)) {
            NameSummary& sum = sums.try_emplace(event.name, NameSummary{event.name}).first->second;
            ++sum.events;
            sum.total_ns += std::clamp(end_of(event), window.begin_ns, window.end_ns) -
                            std::clamp(event.start_ns, window.begin_ns, window.end_ns);
            sum.longest_ns = std::max(sum.longest_ns, event.duration_ns);
            if (event.name == 2 && event.start_ns >= window.begin_ns) {
                kernels.push_back(event);
            }
        }
        const std::vector<NameSummary> rows = timeline.summary(window);
        EXPECT_EQ(rows.size(), sums.size());
        EXPECT_TRUE(std::ranges::all_of(rows, [&](auto& row) { return row == sums[row.name]; }));
        for (const Direction direction : {Direction::Forward, Direction::Backward}) {
            const std::vector first(kernels.begin(),
                                    kernels.begin() + std::min<int64_t>(std::ssize(kernels), 9));
            EXPECT_TRUE(timeline.find(std::array{2}, window, 9, direction) == first);
            std::ranges::reverse(kernels);
        }
    }
    const TimelineEvent kernel = truth.inside({}, 2).back();
    EXPECT_TRUE(timeline.launched_by(*kernel.launcher) == std::vector{kernel});
    EXPECT_EQ(timeline.details(kernel).at("grid"), "[4,1,1]");
}

TEST(Timeline, ServesSeveralThreads) {
    const RandomTimeline truth(5, 20'000);
    const Timeline timeline(truth.path(), 1, "b");
    const auto count = [&](int lane) { return timeline.slices(lane, {}, 0).size(); };
    auto other = std::async(std::launch::async, [&] { return count(0) + count(1); });
    const size_t here = count(2);
    EXPECT_EQ(here + other.get(), truth.events.size());
}

TEST(Timeline, TheViewsUnpackThePages) {
    const RandomTimeline truth(11, 1500);
    const SQLite::Database file(truth.path().string());
    SQLite::Statement rows(file, "SELECT start_ns, duration_ns FROM events ORDER BY 1");
    for (const TimelineEvent& event : truth.events) {
        ASSERT_TRUE(rows.executeStep());
        ASSERT_EQ(rows.getColumn(0).getInt64(), event.start_ns);
        ASSERT_EQ(rows.getColumn(1).getInt64(), event.duration_ns);
    }
    EXPECT_FALSE(rows.executeStep());
    SQLite::Statement launches(
        file,
        "WITH e AS MATERIALIZED (SELECT * FROM trace_events) SELECT count(*) FROM e kernel "
        "JOIN e api ON api.event_id = kernel.launcher_id "
        "WHERE api.start_ns + 2 = kernel.start_ns AND kernel.details LIKE '%grid%'");
    launches.executeStep();
    EXPECT_EQ(launches.getColumn(0).getInt(), truth.inside({}, 2).size());
}

TEST(Timeline, DamagedPagesAreNamed) {
    for (const char* damage :
         {"DELETE FROM page WHERE level = 0 AND number = 1", "UPDATE page SET entries = '[[]]'",
          "UPDATE page SET entries = substr(entries, 1, 99) || ']]'", "DELETE FROM event_name",
          "UPDATE page SET start_ns = 9223372036854775807", "UPDATE lane SET track = 2",
          "UPDATE event_name SET op_id = 1", "UPDATE lane SET top_level = 0",
          "UPDATE page SET entries = '[[0,9,9,0,1,0,0,2,0,2],[0,9,9,0,1,0,0,2,0,2]]'"}) {
        const RandomTimeline truth(1, 2000);
        SQLite::Database(truth.path().string(), SQLite::OPEN_READWRITE).exec(damage);
        EXPECT_THAT(rejection([&] { return Timeline(truth.path(), 1, "b").slices(0, {}, 0); }),
                    HasSubstr("damaged"))
            << damage;
    }
}

TEST(Timeline, ShowsTheSampledRunsOfAVersion1Recording) {
    const fs::path path = fs::path(OPSCOPE_TESTS_FOLDER) / "app/released/version1.opscope";
    const Case model_case = read_profile(path).cases[0];
    const Build& build = model_case.builds[0];
    const Timeline timeline(path, model_case.id, build.name);
    ASSERT_EQ(timeline.runs().size(), build.sampled_runs.size());
    ASSERT_FALSE(build.sampled_runs.empty());
    for (size_t i = 0; i < build.sampled_runs.size(); ++i) {
        const Window window = timeline.runs()[i].window;
        std::vector<Event> events;
        for (const Slice& slice : timeline.slices(0, window, 0)) {
            events.push_back({timeline.names()[slice.name].op, slice.start_ns - window.begin_ns,
                              slice.duration_ns});
        }
        EXPECT_EQ(events, read_events(path, model_case.id, build.name, build.sampled_runs[i]));
    }
}

}  // namespace
}  // namespace opscope::storage
