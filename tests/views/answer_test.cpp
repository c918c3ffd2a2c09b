// The pair that the window opens on, its advice, and that its views agree on every time.
#include <QClipboard>
#include <QComboBox>
#include <QGuiApplication>
#include <QInputDialog>
#include <QLabel>
#include <QPushButton>

#include "storage/history/store.h"
#include "tests/profiler/synthetic.h"
#include "tests/views/fixture.h"
#include "views/graph/canvas.h"

namespace opscope::views {
namespace {

TEST_F(Window, OpensOnThePairThatMattersMost) {
    storage::Case model_case = known_case(1, 1);
    std::swap(model_case.builds[1], model_case.builds[2]);
    write("late.opscope", {.complete = true, .cases = {model_case}});
    open({"late.opscope"});
    EXPECT_TRUE(label("verdict").startsWith("b_new is 1.3"));
}

// In three trials of eight the machine is twice as slow, and there the candidate has most of its
// runs. So its own median is 11 ms, though it takes 5.5 ms for each 4 ms of the baseline.
storage::Case drifting_case() {
    storage::Case model_case = known_case(1, 1);
    for (storage::Build& build : model_case.builds) {
        for (storage::Trial& trial : std::span(build.trials).first(3)) {
            for (storage::Burst& burst : trial.bursts) {
                burst.latency_ns.assign(build.name == "b_new" ? 9 : 1, 2 * burst.latency_ns[0]);
                std::ranges::for_each(burst.operator_ns, [](int64_t& ns) { ns *= 2; });
            }
        }
    }
    return model_case;
}

TEST_F(Window, EveryViewGivesABuildAndAGroupTheSameTime) {
    write("drift.opscope", {.complete = true, .cases = {drifting_case()}});
    open({"drift.opscope"});
    EXPECT_EQ(child<QWidget>("candidateCard")->findChild<QLabel*>("cardFigure")->text(), "5.50 ms");
    EXPECT_NO_THROW(std::ignore = mark("waterfall", "b_new: 5.50 ms"));

    pick("grouping", "By module");
    const QString group = column("operators", 3)[0];
    EXPECT_EQ(group, "4.90 ms");
    click_row("operators", 0);
    press("distributions", Qt::Key_S, Qt::ControlModifier);
    answer_file_dialog(path("spread.svg"));
    EXPECT_NE(read_file(folder.path() / "spread.svg").find("b_new 4.90 ms"), std::string::npos);

    go_to("graph");
    double sum = 0;
    for (const SceneBox& box : child<GraphCanvas>()->scene()->boxes) {
        EXPECT_NEAR(box.ms, box.row.candidate_ms.value_or(0), 1e-9);
        sum += box.ms;
    }
    EXPECT_NEAR(sum, 5.5, 0.01);
    go_to("overview");
    EXPECT_EQ(column("builds", 1)[1], "5.50 ms");
}

TEST_F(Window, LongNamesKeepWhatTellsThemApart) {
    TableModel model;
    const QString name = "/model/encoder/layer.%1/intermediate/dense/MatMul";
    model.set_table({{{"Operator", Column::Kind::Name}}, {{{{name.arg(3)}}}, {{{name.arg(4)}}}}});
    EXPECT_EQ(model.shortened(0, name.arg(4), 18), "…layer.4/…MatMul");
}

TEST_F(Window, AProfileGoesIntoANewHistory) {
    trigger("Add to a history…");
    answer_file_dialog(path("speed"));
    child<QInputDialog>()->setTextValue("v1.0");
    child<QInputDialog>()->accept();
    settle();
    EXPECT_EQ(storage::read_history(folder.path() / "speed.history").at(0).commit, "v1.0");
    EXPECT_TRUE(window->windowTitle().startsWith("speed.history"));
}

TEST_F(Window, ADroppedFolderIsAModelToRecord) {
    fs::create_directory(folder.path() / "tiny-llm");
    write_file(folder.path() / "tiny-llm/generation_config.json", "{}", false);
    drop({"tiny-llm"});
    EXPECT_EQ(child<QComboBox>("model")->currentText(), path("tiny-llm"));
    EXPECT_EQ(child<QComboBox>("work")->currentText(), "Generating tokens");
    EXPECT_TRUE(child<QPushButton>("record")->isEnabled());
}

TEST_F(Window, ADroppedFolderThatDoesNotGenerateStandsForItsFile) {
    fs::create_directories(folder.path() / "encoder/onnx");
    write_file(folder.path() / "encoder/onnx/model.onnx", "", false);
    drop({"encoder"});
    EXPECT_EQ(child<QComboBox>("model")->currentText(), path("encoder/onnx/model.onnx"));
    EXPECT_EQ(child<QComboBox>("work")->currentText(), "Inference");
}

TEST_F(Window, AdviceLeadsToItsRowsAndItsCommand) {
    storage::Case model_case = known_case(1, 1);
    model_case.model = "m.onnx";
    for (storage::Build& build : model_case.builds) {
        build.figures.clear();
    }
    write("tuned.opscope", {.complete = true, .cases = {model_case}});
    open({"tuned.opscope"});
    EXPECT_THROW(std::ignore = label("advice"), std::runtime_error);

    model_case.builds[1].operators[2].implementation = "naive:broadcast";
    write("naive.opscope", {.complete = true, .cases = {model_case}});
    open({"naive.opscope"});
    EXPECT_EQ(
        label("advice"),
        QString("b_new spends 500 µs in naive, reference or emulated kernels: %1.").arg(kMarkup));
    click("adviceRows");
    EXPECT_EQ(label("detailsTitle"), kMarkup);
    click("adviceCommand");
    EXPECT_TRUE(
        QGuiApplication::clipboard()->text().contains("tried:broadcast=tuned,quant=shifted"));
}

}  // namespace
}  // namespace opscope::views
