#include <SQLiteCpp/SQLiteCpp.h>

#include "storage/file/reader.h"
#include "tests/profiler/synthetic.h"
#include "tests/support.h"

namespace opscope::storage {
namespace {

constexpr const char* kHostile = "x'); DROP TABLE run; -- \"层\"";

Profile sample_profile() {
    Build build = profiler::chain_build("b", {kHostile, ""});
    profiler::add_trials(build, {1000, 3000}, 2, 0.1, 1);
    build.options = {{"index", "32"}};
    build.versions = {{"opscope", "1"}};
    build.operators[0].keys = {"index"};
    build.operators[1].conversion = true;
    build.errors[kFloatReference] = {{kHostile, 30.5, std::nullopt, 0.25, 12.5, 3, 4}};
    for (const Trial& trial : build.trials) {
        build.sampled_runs.push_back({trial.number, 1, trial.bursts[1].latency_ns[0]});
    }
    return {.complete = true,
            .tolerance = 0.02,
            .recording = {{"seed", "1"}},
            .machine = {{"processor", kHostile}},
            .warnings = {kHostile},
            .cases = {{1,
                       "m.onnx",
                       {{"x", "f32", {1, 2}}},
                       "hash",
                       false,
                       {build},
                       {{0.5, 0}, {1, 0.25}},
                       "",
                       {},
                       true,
                       {{kHostile, 128}}}}};
}

class ProfileFile : public testing::Test {
protected:
    void SetUp() override { profiler::write_profile(path(), sample_profile()); }

    [[nodiscard]] fs::path path() const { return folder_.path() / "p.opscope"; }
    [[nodiscard]] SQLite::Database database() const {
        return {path().string(), SQLite::OPEN_READWRITE};
    }
    [[nodiscard]] std::string refusal() const {
        return rejection([&] { read_profile(path()); });
    }

private:
    TemporaryFolder folder_;
};

TEST_F(ProfileFile, ComesBackWholeAndLeavesNoSideFiles) {
    const Profile profile = read_profile(path());
    EXPECT_TRUE(profile == sample_profile());
    const Build& build = profile.cases[0].builds[0];
    const std::vector<int64_t>& times = build.trials[1].bursts[1].operator_ns;
    EXPECT_THAT(read_events(path(), 1, "b", build.sampled_runs[1]),
                ElementsAre(Event{0, 0, times[0]}, Event{1, times[0], times[1]}));
    EXPECT_EQ(std::distance(fs::directory_iterator(path().parent_path()), {}), 1);
}

TEST_F(ProfileFile, ViewsServeAnySqlClient) {
    SQLite::Database file = database();
    for (const auto& [view, rows] : std::map<std::string, int>{{"events", 4},
                                                               {"cases", 1},
                                                               {"builds", 1},
                                                               {"nodes", 2},
                                                               {"operators", 2},
                                                               {"trials", 2},
                                                               {"runs", 8},
                                                               {"operator_times", 8},
                                                               {"output_errors", 1}}) {
        EXPECT_EQ(file.execAndGet("SELECT count(*) FROM " + view).getInt(), rows) << view;
    }
    EXPECT_EQ(
        file.execAndGet("SELECT name FROM events WHERE op_id = 0 AND kind = 'op'").getString(),
        kHostile);
}

TEST_F(ProfileFile, ANewerFormatAndAForeignDatabaseAreNamed) {
    database().exec("PRAGMA user_version = 99");
    EXPECT_THAT(refusal(), HasSubstr("format version 99"));
    database().exec("PRAGMA application_id = 0");
    EXPECT_THAT(refusal(), HasSubstr("not an Opscope profile"));
}

TEST_F(ProfileFile, TruncationAtAnyPointIsNamed) {
    const std::string whole = read_file(path());
    for (size_t length = 16; length < whole.size(); length += 997) {
        write_file(path(), whole.substr(0, length), true);
        EXPECT_THAT(refusal(), HasSubstr("truncated")) << length;
    }
}

TEST_F(ProfileFile, IdsOutOfRangeAreNotBelieved) {
    for (const char* damage :
         {"UPDATE operator SET nodes = '[2]'", "UPDATE operator SET nodes = '['",
          "DELETE FROM operator_time WHERE op_id = 1", "DELETE FROM build",
          "DELETE FROM profile"}) {
        fs::remove(path());
        SetUp();
        database().exec(damage);
        EXPECT_THAT(refusal(), HasSubstr("damaged")) << damage;
    }
}

}  // namespace
}  // namespace opscope::storage
