// What goes to another machine, and what is made of the profiles that come back.
#include "profiler/remote/luggage.h"
#include "profiler/remote/parts.h"
#include "profiler/remote/place.h"
#include "profiler/remote/request_json.h"
#include "profiler/report/wording.h"
#include "profiler/request/model_names.h"
#include "storage/file/reader.h"
#include "tests/profiler/synthetic.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

TEST(Place, IsReadAsPeopleWriteIt) {
    EXPECT_EQ(parse_place("").kind, Place::Kind::Here);
    EXPECT_EQ(parse_place(" SSH://Board/ ").host, "Board");
    EXPECT_EQ(parse_place("ssh://ann@corp@[fe80::1]").host, "ann@corp@fe80::1");
    EXPECT_THAT(parse_place("ssh://[::1]:2222").options, ElementsAre("-p", "2222"));
    EXPECT_THAT(parse_place("slurm").options, testing::IsEmpty());
    EXPECT_THAT(parse_place("slurm:partition=a,b, gres=gpu:1,exclusive").options,
                ElementsAre("--partition=a,b", "--gres=gpu:1", "--exclusive"));
    EXPECT_THAT(parse_place("slurm:-p a  --time=5").options, ElementsAre("-p", "a", "--time=5"));
    for (const char* text :
         {"board", "ssh://", "ssh://-oProxyCommand=x", "ssh://a b", "ssh://$(x)@h", "ssh://h:0",
          "ssh://h/folder", "ssh://::1", "slurmy", "slurm:array=1"}) {
        EXPECT_THAT(rejection([&] { parse_place(text); }), HasSubstr(std::string("--on ") + text));
    }
}

TEST(RemoteRequest, ArrivesAsItLeft) {
    const RecordRequest request{
        .experiments = {{.models = {"it's $m.onnx"},
                         .builds = parse_builds({"a:worker=w 'x y'", "index=32"}, 2),
                         .sweep = parse_sweep({"batch=1,8"}),
                         .seconds = 0.1,
                         .training = storage::Properties{}},
                        {.models = {"zoo:x"}}},
        .seed = UINT64_MAX,
        .timeout_seconds = 3};
    const RecordRequest back = request_from_json(Json::parse(request_to_json(request).dump()));
    EXPECT_EQ(request_to_json(back), request_to_json(request));
    EXPECT_THAT(back.experiments.at(0).builds.at(0).worker, ElementsAre("w", "x y"));
    EXPECT_TRUE(back.experiments[0].training && !back.experiments.at(1).training);
    EXPECT_EQ(back.seed, UINT64_MAX);
    EXPECT_THAT(rejection([] { request_from_json({1, 2}); }), HasSubstr("different versions"));
}

TEST(Luggage, NamesakesKeepTheirNamesAndEqualFilesTravelOnce) {
    const TemporaryFolder folder;
    RecordRequest request{.experiments = {{.models = {"zoo:x", "/only/on/the/host.onnx"}}}};
    for (const char* name : {"x/a/m.onnx", "y/a/m.onnx", "b/m.onnx", "m.onnx", "b/other.onnx"}) {
        fs::create_directories((folder.path() / name).parent_path());
        write_file(folder.path() / name, name[0] == 'b' ? "two" : "one", false);
        request.experiments[0].models.push_back(folder.path() / name);
    }
    const Luggage luggage = pack_luggage(request);
    EXPECT_EQ(luggage.hashes.size(), 5);
    EXPECT_EQ(luggage.sources.size(), 2);
    const std::vector<std::string>& here = request.experiments[0].models;
    const std::vector<std::string>& there = luggage.request.experiments[0].models;
    for (size_t i = 0; i < here.size(); ++i) {
        EXPECT_EQ(model_names(luggage.request).at(there[i]), model_names(request).at(here[i]));
        EXPECT_EQ(luggage.in_users_terms(there[i] + ": bad"), here[i] + ": bad");
        EXPECT_EQ(there[i] == here[i], i < 2);
    }
}

TEST(Parts, MergeIntoOneProfileThatKeepsEachMachine) {
    const RecordRequest request{.experiments = {{.models = {"zoo:a", "zoo:b"},
                                                 .builds = parse_builds({"x:", "y:"}, 0),
                                                 .sweep = parse_sweep({"batch=1,2"})}},
                                .study = "{}"};
    const std::vector<RequestPart> parts = parts_of(request);
    ASSERT_EQ(parts.size(), 4);
    const TemporaryFolder folder;
    std::vector<PartOutcome> outcomes;
    std::vector<storage::Profile> recorded;
    for (int i = 0; i < 4; ++i) {
        EXPECT_EQ(parts[i].request.experiments.at(0).builds.size(), 2);
        outcomes.push_back({folder.path() / std::to_string(i), i < 3});
        storage::Case model_case{
            .id = 1,
            .builds = {chain_build("x", {"p", "q"}), chain_build("y", {"p", "q"})},
            .conditions = std::vector<storage::Conditions>(8, {1.0 + i}),
            .figures = {{"any", i}}};
        for (storage::Build& build : model_case.builds) {
            add_trials(build, {1e5, 2e5}, 8, 0.01, i);
            build.trials[3].figures["clock"] = 7;
        }
        if (i < 2) {
            write_profile(outcomes[i].profile,
                          {.complete = true,
                           .recording = {{"setting", "kept"}, {"resume", "{}"}},
                           .machine = {{"processor", "CPU " + std::to_string(i)}},
                           .cases = {model_case}});
            recorded.push_back(storage::read_profile(outcomes[i].profile));
        }
    }
    const fs::path output = folder.path() / "merged";
    ASSERT_TRUE(merge_parts(request, parts, outcomes, "then", output));
    const storage::Profile merged = storage::read_profile(output);
    ASSERT_EQ(merged.cases.size(), 3);
    for (int i = 0; i < 2; ++i) {
        storage::Case expected = recorded[i].cases[0];
        expected.id = i + 1;
        expected.model = "zoo:a";
        expected.machine = recorded[i].machine;
        EXPECT_EQ(merged.cases[i], expected);
        const storage::SampledRun run = expected.builds[1].sampled_runs.at(5);
        EXPECT_EQ(storage::read_events(output, i + 1, "y", run),
                  storage::read_events(outcomes[i].profile, 1, "y", run));
    }
    EXPECT_THAT(case_words(merged.cases[1]), HasSubstr("on CPU 1"));
    EXPECT_THAT(merged.cases[2].builds.at(1).failure, HasSubstr("could not record"));
    EXPECT_FALSE(merged.complete || merged.recording.contains("resume"));
    EXPECT_EQ(merged.recording.at("setting") + merged.recording.at("study"), "kept{}");

    RecordRequest stepping = request;
    stepping.experiments[0].builds[0].options["batch"] = "dynamic";
    EXPECT_EQ(parts_of(stepping).at(1).first_case, 3);
}

}  // namespace
}  // namespace opscope::profiler
