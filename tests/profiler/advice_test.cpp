// Each rule of advice on a planted case, on its nearest innocent twin, and on a well-tuned model.
#include "profiler/analysis/advice.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "profiler/report/build_text.h"
#include "profiler/report/export.h"
#include "profiler/report/next_step.h"
#include "tests/profiler/synthetic.h"

namespace opscope::profiler {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Three layers that each take 1 ms at half of the ceiling. The last is fused with its activation.
struct Planted {
    storage::Build build;
    std::vector<double> ns{1e6, 1e6, 1e6};

    explicit Planted(const std::string& name) : build(chain_build(name, {"one", "two", "three"})) {
        build.nodes.push_back({.name = "relu", .type = "Relu"});
        build.operators[2].nodes.push_back(3);
        for (storage::Operator& op : build.operators) {
            op.inputs = {{"x", "f32", {2, 8}}};
            op.bytes = 1e4;
        }
        build.options = {{"threads", "1"}, {"kernels", "own"}};
        build.figures = {{"peak_flops", 2e9}, {"peak_flops_int8", 8e9}, {"peak_bytes_per_s", 1e9}};
    }

    void add(storage::Operator op, double time_ns) {
        build.operators.push_back(std::move(op));
        ns.push_back(time_ns);
    }
    void convert_before_two(double conversion_ns, double layer_ns) {
        add({.name = "q", .type = "Quantize", .conversion = true, .nodes = {1}}, conversion_ns);
        ns[1] = layer_ns;
    }
    void unfuse(double relu_ns) {
        build.operators[2].nodes.pop_back();
        add({.name = "relu", .type = "Relu", .nodes = {3}}, relu_ns);
    }
    void run_on_gpu(double idle_ns) {
        build.options["backend"] = "cuda";
        build.versions["gpu timing"] = "CUPTI";
        build.figures.insert({{"busy_ns", 3e6}, {"idle_ns", idle_ns}});
        build.operators[1].figures["idle_ns"] = idle_ns;
        for (storage::Operator& op : build.operators) {
            op.implementation = "cublas:f32";
        }
    }
};

class Advising : public testing::Test {
protected:
    // Each piece of advice as "rule build milliseconds rows".
    std::vector<std::string> given() {
        storage::Case model_case{.id = 1, .model = "m.onnx", .inputs = {{"x", "f32", {2, 8}}}};
        for (Planted side : {before, after}) {
            add_trials(side.build, side.ns, 8, 0.001, model_case.builds.size());
            model_case.builds.push_back(side.build);
        }
        files = {{"p.opscope", {.complete = true, .cases = {model_case}}}};
        report = make_report(files, {});
        advice = nlohmann::json::parse(report_json(report))["advice"];
        std::vector<std::string> lines;
        for (const nlohmann::json& entry : advice) {
            lines.push_back(fmt::format("{} {} {:.1f} {}", entry["rule"].get<std::string>(),
                                        entry["build"].get<std::string>(),
                                        entry["ms"].get<double>(), entry["rows"].dump()));
            const std::string text = entry["text"];
            EXPECT_THAT(report_text(report, {.verbose = true, .width = SIZE_MAX}), HasSubstr(text));
            EXPECT_THAT(report_markdown(report, {}), HasSubstr(text));
        }
        return lines;
    }
    [[nodiscard]] std::string command() const { return advice.at(0).at("command"); }

    Planted before{"old"};
    Planted after{"new"};
    std::vector<OpenProfile> files;
    Report report;
    nlohmann::json advice;
};

TEST_F(Advising, AWellTunedModelGetsNone) {
    EXPECT_THAT(given(), IsEmpty());
    EXPECT_THAT(next_step(report, {}).command, IsEmpty());
    after.run_on_gpu(1e5);
    EXPECT_THAT(given(), IsEmpty());
}

TEST_F(Advising, ConversionsThatCostMoreThanTheySave) {
    after.build.options["quant"] = "shifted";
    after.convert_before_two(9e5, 5e5);
    EXPECT_THAT(given(), ElementsAre(R"(conversions new 0.4 ["two"])"));
    EXPECT_THAT(command(), testing::StartsWith("opscope explain m.onnx --shape x=2x8 "));

    report.invocation = {.model_words = {"my model.onnx"}, .sample_words = {"--data", "real.npz"}};
    files[0].profile.cases[0].builds[1].errors[storage::kFloatReference] = {};
    EXPECT_THAT(shell_line(remedy_step(report, advice_of(report)[0]).command),
                testing::StartsWith("opscope tune 'my model.onnx' --data real.npz "));

    report.invocation->is_remote = true;
    EXPECT_THAT(remedy_step(report, advice_of(report)[0]).command, IsEmpty());
}

TEST_F(Advising, ConversionsAreNotBlamedIfTheyPayOrIfTheLayerIsAtFault) {
    after.convert_before_two(2e5, 5e5);
    EXPECT_THAT(given(), IsEmpty());
    after.ns[1] = 2e6;
    EXPECT_THAT(given(), IsEmpty());
}

TEST_F(Advising, ALostFusion) {
    after.unfuse(5e5);
    EXPECT_THAT(given(), ElementsAre(R"(lost_fusion new 0.5 ["three"])"));
    after.ns[2] = 5e5;
    EXPECT_THAT(given(), IsEmpty());
}

TEST_F(Advising, AFusionIsNotBlamedWhereTheTypeChangedToo) {
    after.unfuse(5e5);
    after.build.operators[2].inputs[0].dtype = "f16";
    EXPECT_THAT(given(), IsEmpty());
}

TEST_F(Advising, AStrangersProfileCannotPutAProgramIntoACommand) {
    const storage::Build build{.name = "b"};
    const auto spec_from = [&](const nlohmann::json& keys) {
        const nlohmann::json asked{{"b", {{"keys", keys}, {"worker", ""}}}};
        return parse_build(
            spec_text("b", recorded_keys({.recording = {{"builds", asked.dump()}}}, build)));
    };
    for (const char* key : {"worker", "Worker", "python", "index=32,worker"}) {
        EXPECT_EQ(typed_keys(spec_from({{key, "rm"}})), storage::Properties{}) << key;
    }
    EXPECT_THAT(spec_from({{"rules", "quant@a=none,worker=rm"}}).worker, IsEmpty());
    const storage::Properties odd{
        {"keep-f32", "a,worker=rm"}, {"quant", "signed"}, {"rules", "quant@b=none"}};
    EXPECT_EQ(typed_keys(spec_from(odd)), odd);
}

TEST_F(Advising, AFallbackKernel) {
    for (const char* kernel :
         {"onednn:ref:any", "ref_any_f32", "openblas:sgemm:emulated_bf16", "naive:broadcast:i64"}) {
        after.build.operators[0].implementation = kernel;
        EXPECT_THAT(given(), ElementsAre(R"(fallback new 1.0 ["one"])")) << kernel;
    }
    EXPECT_THAT(command(), HasSubstr("--build tried:broadcast=tuned,"));
    after.ns[0] = 1e4;
    EXPECT_THAT(given(), IsEmpty());
}

TEST_F(Advising, ALayerOnTheCpuInAGpuBuild) {
    after.run_on_gpu(1e5);
    after.build.operators[1].implementation = "loop:plain";
    EXPECT_THAT(given(), ElementsAre(R"(on_cpu new 1.0 ["two"])"));
    EXPECT_THAT(command(), HasSubstr("--build tried:kernels=own -o"));
}

TEST_F(Advising, ThreadsThatDoNotPay) {
    after.build.options["threads"] = "4";
    after.ns = {1.2e6, 1e6, 8e5};
    EXPECT_THAT(given(), ElementsAre(R"(threads new 2.2 ["one","two"])"));
    std::swap(before, after);
    EXPECT_THAT(given(), ElementsAre(R"(threads new 2.2 ["one","two"])"));
    before.ns = {5e5, 5e5, 1e6};
    EXPECT_THAT(given(), IsEmpty());
}

TEST_F(Advising, AGpuThatWaitsForLaunches) {
    after.run_on_gpu(2e6);
    after.build.options["fusion"] = "off";
    EXPECT_THAT(given(), ElementsAre(R"(launch_bound new 2.0 ["two"])"));
    EXPECT_THAT(command(), HasSubstr("tried:backend=cuda,fusion=on,"));
}

TEST_F(Advising, ALayerFarUnderTheRoofOfItsOwnArithmetic) {
    before.ns[1] = after.ns[1] = 2e6;  // a quarter of the f32 ceiling, and a sixteenth of int8's
    after.build.operators[1].inputs[0].dtype = "u8";
    EXPECT_THAT(given(), ElementsAre(R"(under_roof new 2.0 ["two"])"));
    EXPECT_THAT(command(), HasSubstr("--build tried:kernels=library -o"));
}

}  // namespace
}  // namespace opscope::profiler
