#include "engine/formats/onnx.h"
#include "profiler/launch/worker.h"
#include "profiler/recording/recorder.h"
#include "storage/file/reader.h"
#include "tests/engine/support.h"

namespace opscope::profiler {
namespace {

using testing::Pair;

TEST(BuildSpec, NamesAndCommasFollowTheGrammar) {
    EXPECT_EQ(parse_build("v1.2-a_b:index=32").name, "v1.2-a_b");
    EXPECT_EQ(parse_build("index=32,fusion=off").name, "index=32,fusion=off");
    EXPECT_THAT(parse_build("INDEX=32, Quant=Signed").options,
                ElementsAre(Pair("index", "32"), Pair("quant", "signed")));
    EXPECT_EQ(parse_build("model=zoo:bert").model, "zoo:bert");
    EXPECT_EQ(parse_build("model=a,b.onnx,index=32").model, "a,b.onnx");
    EXPECT_EQ(parse_build(R"(model=a\,b=c.onnx)").model, "a,b=c.onnx");
    EXPECT_THAT(parse_build("worker='my tool' $HOME;x").worker, ElementsAre("my tool", "$HOME;x"));
    EXPECT_TRUE(parse_build("plain:default").options.empty());
}

TEST(BuildSpec, SavedFormsHoldNoPath) {
    const BuildSpec spec = parse_build("model=/data/me/m.onnx,worker=/opt/me/tool --in /data/me/x");
    EXPECT_EQ(spec.name, "model=m.onnx,worker=tool --in x");
    EXPECT_THAT(spec.public_options(),
                ElementsAre(Pair("model", "m.onnx"), Pair("worker", "tool --in x")));
}

TEST(BuildSpec, MistakesAreExplained) {
    const auto refusal = [](const std::vector<std::string>& texts) {
        return rejection([&] { parse_builds(texts, 0); });
    };
    EXPECT_THAT(refusal({"weight_bits=7"}), HasSubstr("did you mean 'weight-bits'"));
    EXPECT_THAT(refusal({"quant=int8"}), HasSubstr("none, signed, shifted"));
    EXPECT_THAT(refusal({"index"}), HasSubstr("has no value"));
    EXPECT_THAT(refusal({"index=32,index=64"}), HasSubstr("twice"));
    EXPECT_THAT(refusal({"threads=0"}), HasSubstr("from 1 to"));
    EXPECT_THAT(refusal({"cpus=99999"}), HasSubstr("only these can be used"));
    EXPECT_THAT(refusal({"a:index=32", "a:index=64"}), HasSubstr("two builds are named 'a'"));
}

TEST(BuildSpec, EqualBuildsAreNumberedAndThreadsAreADefault) {
    const std::vector<BuildSpec> specs = parse_builds({"default", "default", "threads=3"}, 1);
    EXPECT_EQ(specs[1].name, "default#2");
    EXPECT_EQ(specs[1].options.at("threads"), "1");
    EXPECT_EQ(specs[2].options.at("threads"), "3");
}

TEST(Request, ShapesSweepsAndTolerances) {
    EXPECT_EQ(parse_shapes({"a=b=1x3X2", "4,5"}), (Shapes{{"a=b", {1, 3, 2}}, {"", {4, 5}}}));
    EXPECT_EQ(parse_sweep({"n=1,8", "m=2"}),
              (std::vector<Dims>{{{"n", 1}, {"m", 2}}, {{"n", 8}, {"m", 2}}}));
    EXPECT_EQ(parse_tolerance("2.5%"), 0.025);
    EXPECT_THAT(rejection([] { parse_shapes({"x=1x-3"}); }), HasSubstr("'-3' is not a size"));
    EXPECT_THAT(rejection([] { parse_tolerance("5"); }), HasSubstr("such as 1%"));
}

std::string failure_of(const std::string& script) {
    const std::atomic<bool> cancel{false};
    try {
        Worker({"sh", "-c", script}, {}, cancel).ask({{"request", "load"}});
    } catch (const WorkerFailure& failure) {
        return failure.what();
    }
    return "no failure";
}

TEST(Worker, FailuresAreToldInWords) {
    const std::string greet = R"(echo '{"protocol": 1}' >&3; read request <&3; )";
    EXPECT_EQ(failure_of(greet + "echo noise; echo {} >&3; sleep 60"), "no failure");
    EXPECT_EQ(failure_of(greet + "echo out of cheese >&2; exit 7"),
              "the worker exited with status 7: out of cheese");
    EXPECT_THAT(failure_of(greet + "kill -SEGV $$"), HasSubstr("Segmentation fault"));
    EXPECT_THAT(failure_of(greet + "sleep 60 & exit 3"), HasSubstr("status 3"));
    EXPECT_THAT(failure_of(greet + "echo words >&3; sleep 60"), HasSubstr("not a JSON object"));
    EXPECT_THAT(failure_of(R"(echo '{"protocol": 2}' >&3; sleep 60)"),
                HasSubstr("speaks protocol 2"));
}

TEST(Worker, PausesEvenWhileItStartsChildren) {
    const std::atomic<bool> cancel{false};
    Worker worker({"sh", "-c",
                   R"(echo '{"protocol": 1}' >&3
                      while read request <&3; do echo '{"done": 1}' >&3; sh -c :; done)"},
                  {}, cancel);
    for (int request = 0; request < 300; ++request) {
        ASSERT_EQ(worker.ask({{"request", "memory"}}).at("done"), 1);
    }
}

TEST(Recorder, CancellingKeepsTheFinishedTrials) {
    engine::Builder net;
    const engine::ValueId x = engine::fixed_input(net, "x", {4, 8});
    const TemporaryFolder folder;
    const fs::path model = folder.path() / "m.onnx";
    write_file(
        model,
        encode_onnx(net.finish({net.add("MatMul", "y", {x, net.weight("w", {8, 8}, 0, 1)})}), "m"),
        false);

    std::atomic<bool> cancel{false};
    const RecordOutcome outcome =
        record({.experiments = {{.models = {model},
                                 .builds = parse_builds({"f32:default", "int8:quant=shifted"}, 1)}},
                .output = folder.path() / "p"},
               cancel, [&](const Progress& progress) {
                   cancel = progress.stage.ends_with("trial 4 of at least 8");
               });
    const storage::Profile profile = storage::read_profile(outcome.path);
    EXPECT_FALSE(profile.complete);
    const storage::Build& build = profile.cases.at(0).builds.at(1);
    ASSERT_EQ(build.trials.size(), 3);
    EXPECT_GT(build.trials[0].peak_bytes, 1 << 20);
    EXPECT_FALSE(build.trials[0].bursts.at(0).profiled);
    EXPECT_EQ(build.trials[0].bursts.at(1).operator_ns.size(), 2);
    EXPECT_GT(build.errors.at("f32").at(0).sqnr_db, 30);
    EXPECT_EQ(build.errors.at("f32"), build.errors.at(storage::kFloatReference));
}

}  // namespace
}  // namespace opscope::profiler
