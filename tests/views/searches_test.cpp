// Explaining, tuning and the other follow-ups in the window, and their results.
#include <QApplication>
#include <QLineEdit>
#include <QPlainTextEdit>
#include <QPushButton>
#include <QTabBar>
#include <nlohmann/json.hpp>
#include <random>

#include "engine/formats/npy.h"
#include "engine/formats/onnx.h"
#include "engine/zoo/builder.h"
#include "profiler/report/explanation.h"
#include "profiler/report/tuning.h"
#include "tests/views/fixture.h"
#include "views/window/profile_page.h"

namespace opscope::views {
namespace {

storage::Profile annotated(const char* key, const nlohmann::json& result) {
    return {.complete = true, .recording = {{key, result.dump()}}, .cases = {known_case(1, 1)}};
}

TEST_F(Window, ACauseLeadsToItsRows) {
    using Kind = profiler::Cause::Kind;
    const profiler::Explanation explanation{
        "a_old",
        "b_new",
        {{{"block/heavy"}, {"quant"}, 2, 1.9, 2.1, 1.33, Kind::Cause, "It is slow"},
         {{kMarkup}, {}, -0.5, {}, {}, -0.33, Kind::KnockOn, "It gains from that"}}};
    write("causes.opscope", annotated(profiler::kExplanationKey, explanation));
    open({"causes.opscope"});
    EXPECT_EQ(column("causes", 1), QStringList({"block/heavy", kMarkup}));
    EXPECT_TRUE(label("reasons").contains("2. It gains from that."));
    click_row("causes", 1);
    EXPECT_EQ(child<QTabBar>("views")->currentIndex(), view_named("compare"));
    EXPECT_EQ(label("detailsTitle"), kMarkup);
}

TEST_F(Window, TheFrontierPlacesEachMixAndGivesItsRecipe) {
    const profiler::Tuning tuning{
        .budget = {profiler::Budget::Measure::Sqnr, 30},
        .met = true,
        .held_out = profiler::ErrorFigure{34, 33, 35, 20},
        .frontier =
            {{4, {}, true, false, {{"f32", 3}}},
             {3, {35, 34, 36, 40}, true, true, {{"f32", 2}, {"int8", 1}}, {"quant@a=dynamic"}},
             {2, {20, 19, 21, 40}, false, false, {{"int8", 3}}, {"quant@*=dynamic"}}},
        .sensitivities = {{{"block/heavy"}, "int8", 1, 21}}};
    write("mixes.opscope", annotated(profiler::kTuningKey, tuning));
    open({"mixes.opscope"});
    EXPECT_TRUE(label("recipe").endsWith("Recipe: quant@a=dynamic"));
    const QPointF chosen = mark("frontier", "2 f32, 1 int8").center();
    const QPointF fastest = mark("frontier", "3 int8").center();
    EXPECT_TRUE(fastest.x() < chosen.x() && fastest.y() > chosen.y());
    click("frontier", fastest);
    EXPECT_TRUE(label("recipe").endsWith("Recipe: quant@*=dynamic"));
    EXPECT_EQ(column("sensitivities", 0), QStringList{"block/heavy"});
}

TEST_F(Window, LayersRankByTheirHarmToTheOutputsWhereThatIsKnown) {
    storage::Case model_case = known_case(1, 1);
    model_case.builds[1].operators[1].figures["alone_db"] = 50;
    model_case.builds[1].operators[2].figures["alone_db"] = 28;
    write("alone.opscope", {.complete = true, .cases = {model_case}});
    open({"alone.opscope"});
    go_to("accuracy");
    EXPECT_EQ(column("errors", 0), QStringList({kMarkup, "block/heavy"}));
    EXPECT_EQ(column("errors", 2), QStringList({"28.0 dB", "50.0 dB"}));
}

class FollowingUp : public Window {
protected:
    /// A model of two dense layers, which lies apart from its profiles.
    void SetUp() override {
        Window::SetUp();
        engine::Builder net;
        engine::ValueId x = net.input("x", engine::DType::F32, {{1}, {64}});
        for (const std::string name : {"first, dense", "second"}) {
            x = net.add("MatMul", name, {x, net.weight(name + ".w", {64, 64}, 0, 0.1)});
        }
        fs::create_directory(folder.path() / "models");
        write_file(folder.path() / "models/m.onnx", encode_onnx(net.finish({x}), "m"), false);
    }

    void finish(const char* button, const char* profile) {
        type("output", path(profile));
        click(button);
        ASSERT_TRUE(eventually([&] { return window->windowTitle().startsWith(profile); }));
        ASSERT_TRUE(eventually([&] { return QApplication::activeModalWidget() == nullptr; }));
        settle();
    }

    void record_f32_and_int8() {
        drop({"models/m.onnx"});
        type("build1", "f32:threads=1");
        type("build2", "int8:quant=shifted,threads=1");
        type("seconds", "0.1");
        finish("record", "new.opscope");
        type("filter", "first");
        click_row("operators", 0);
    }

    [[nodiscard]] const storage::Profile& shown() const {
        return window->workspace().pairing()->library->files()[0].profile;
    }
};

TEST_F(FollowingUp, ARowIsExtractedAndKeptInF32) {
    record_f32_and_int8();
    trigger("Extract the selection…");
    type("output", path("part.onnx"));
    click("startTask");
    ASSERT_TRUE(eventually([&] { return QApplication::activeModalWidget() == nullptr; }));
    EXPECT_EQ(label("news"), "Saved part.onnx");
    const engine::Graph part = engine::read_onnx(folder.path() / "part.onnx");
    ASSERT_EQ(part.nodes.size(), 1U);
    EXPECT_EQ(part.nodes[0].name, "first, dense");

    trigger("Keep the selection in f32");
    type("seconds", "0.1");
    finish("startTask", "kept.opscope");
    std::map<std::string, std::string> types;
    for (const storage::Operator& op : shown().cases[0].builds.at(2).operators) {
        if (!op.conversion) {
            types[op.name] = op.type;
        }
    }
    EXPECT_EQ(types, (decltype(types){{"first, dense", "MatMul"}, {"second", "QMatMul"}}));
}

TEST_F(FollowingUp, AProfileFromElsewhereAsksForItsModelAndLosesNoSettings) {
    record_f32_and_int8();
    start();
    open({"new.opscope"});
    trigger("Find the cause of the change…");
    type("seconds", "0.1");
    type("output", path("why.opscope"));
    click("startTask");
    ASSERT_TRUE(eventually([&] { return label("status").contains("m.onnx"); }));
    ASSERT_TRUE(eventually([&] { return label("status").contains("Not recorded"); }));
    click("cancel");
    EXPECT_EQ(child<QLineEdit>("candidate")->text(), "int8:quant=shifted,threads=1");
    type("model", path("models/m.onnx"));
    finish("startTask", "why.opscope");
    EXPECT_EQ(profiler::explanation_of(shown())->candidate, "int8");
    EXPECT_FALSE(label("causesTitle").isEmpty());
}

TEST_F(FollowingUp, AModelIsTunedFromTheStartPage) {
    const engine::Tensor samples({engine::DType::F32, {60, 64}});
    std::mt19937 random(0);  // NOLINT(bugprone-random-generator-seed): the test must repeat
    std::ranges::generate(samples.span<float>(),
                          [&] { return std::normal_distribution<float>()(random); });
    write_file(folder.path() / "x.npy", engine::encode_npy(samples), false);
    trigger("Close");
    click("startTune");
    type("model", path("models/m.onnx"));
    EXPECT_TRUE(label("taskMistake").contains("real inputs or text"));
    EXPECT_FALSE(child<QPushButton>("startTask")->isEnabled());
    type("data", path("x.npy"));
    pick("measure", "SQNR");
    EXPECT_TRUE(label("taskMistake").contains("give a limit"));
    type("limit", "25");
    type("threads", "1");
    type("seconds", "1");
    EXPECT_TRUE(child<QPlainTextEdit>("taskCommand")
                    ->toPlainText()
                    .contains("--min-sqnr 25 --build threads=1"));
    finish("startTask", "tuned.opscope");
    const profiler::Budget budget = profiler::tuning_of(shown())->budget;
    EXPECT_EQ(budget.measure, profiler::Budget::Measure::Sqnr);
    EXPECT_EQ(budget.limit, 25);
    EXPECT_FALSE(label("tuningTitle").isEmpty());

    go_to("compare");
    type("filter", "first");
    click_row("operators", 0);
    trigger("Extract the selection…");
    EXPECT_TRUE(child<QPlainTextEdit>("taskCommand")->toPlainText().contains("--shape x=1x64"));
}

TEST_F(FollowingUp, AnotherFileOfTheModelsNameIsNotTakenForIt) {
    record_f32_and_int8();
    const auto offered = [&] {
        start();
        open({"new.opscope"});
        trigger("Find the cause of the change…");
        const QString model = child<QLineEdit>("model")->text();
        child<QLineEdit>("model")->window()->close();
        settle();
        return model;
    };
    fs::copy_file(folder.path() / "models/m.onnx", folder.path() / "m.onnx");
    EXPECT_EQ(offered(), path("m.onnx"));
    engine::Builder net;
    const engine::ValueId y =
        net.add("Relu", "", {net.input("x", engine::DType::F32, {{1}, {64}})});
    write_file(folder.path() / "m.onnx", encode_onnx(net.finish({y}), "m"), true);
    EXPECT_EQ(offered(), "FOLDER/m.onnx");
}

}  // namespace
}  // namespace opscope::views
