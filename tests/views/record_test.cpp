// Recording from the window, with real workers, and exporting from it.
#include <QFileDialog>
#include <QFileInfo>
#include <QLabel>
#include <QLineEdit>
#include <QMenu>
#include <QMessageBox>
#include <QPlainTextEdit>
#include <QProcess>
#include <QPushButton>
#include <QTest>

#include "common/environment.h"
#include "common/recorder_lock.h"
#include "engine/formats/onnx.h"
#include "engine/zoo/builder.h"
#include "tests/views/fixture.h"
#include "views/record/record_form.h"

namespace opscope::views {
namespace {

class Recording : public Window {
protected:
    /// Drops a model with an open batch on the window, and waits until it has been read.
    void SetUp() override {
        Window::SetUp();
        engine::Builder net;
        const engine::ValueId x = net.input("x", engine::DType::F32, {{{}, "rows"}, {64}});
        const engine::ValueId y = net.add("MatMul", "dense", {x, net.weight("w", {64, 64}, 0, 1)});
        write_file(folder.path() / "it's m.onnx", encode_onnx(net.finish({y}), "m"), false);
        drop({"it's m.onnx"});
        ASSERT_TRUE(eventually([&] { return label("declaredInputs") == "x: f32, rows × 64"; }));
        settle();
        type("output", path("new.opscope"));
    }

    [[nodiscard]] QString command() const {
        return child<QPlainTextEdit>("command")->toPlainText();
    }
    bool opens_the_recording() {
        const bool opened =
            eventually([&] { return window->windowTitle().startsWith("new.opscope"); });
        settle();
        return opened;
    }
};

TEST(BuildLines, AKeyTakesThePlaceOfItsOldValue) {
    EXPECT_EQ(with_key("a:default", "index", "32"), "a:index=32");
    EXPECT_EQ(with_key("cpus=0,2,index=32", "cpus", "1"), "index=32,cpus=1");
    const QString line = with_key("", "model", "a,b=c.onnx");
    EXPECT_EQ(profiler::parse_build(with_key(line, "index", "32").toStdString()).model,
              "a,b=c.onnx");
}

TEST_F(Recording, TheShellReadsTheCommandAsTheFormMeansIt) {
    pick("preset", "Signed against shifted");
    const QMenu* keys = child<QPushButton>("build2Keys")->menu();
    for (const QAction* key : keys->actions()) {
        if (key->text() == "index") {
            key->menu()->actions().back()->trigger();
        }
    }
    type("size:rows", "1, 8");
    type("data", "$HOME `x`.npy");
    QProcess shell;
    shell.start("/bin/sh", {"-c", R"(opscope() { printf '%s\n' "$@"; }; )" + command()});
    ASSERT_TRUE(shell.waitForFinished());
    EXPECT_EQ(QString(shell.readAll()).split('\n', Qt::SkipEmptyParts),
              QStringList({"record", path("it's m.onnx"), "--build", "signed:quant=signed",
                           "--build", "shifted:quant=shifted,index=32", "--dim", "rows=1,8",
                           "--data", "$HOME `x`.npy", "-o", path("new.opscope")}));
    click("addBuild");
    click("build1Remove");
    EXPECT_TRUE(
        command().contains("--build shifted:quant=shifted,index=32 --build build3:default"));
    EXPECT_FALSE(command().contains("signed"));
}

TEST_F(Recording, MistakesAreExplainedAndLeaveNoFile) {
    type("build2", "indx=32");
    EXPECT_TRUE(label("status").contains("did you mean 'index'"));
    EXPECT_FALSE(child<QPushButton>("record")->isEnabled());
    type("build2", "index=32");
    type("data", path("missing.npy"));
    click("record");
    ASSERT_TRUE(eventually([&] { return label("status").contains("Not recorded"); }));
    EXPECT_TRUE(label("status").contains("missing.npy"));
    EXPECT_EQ(child<QLineEdit>("build2")->text(), "index=32");
    EXPECT_FALSE(QFileInfo::exists(path("new.opscope")));

    const std::string before = read_file(folder.path() / "p.opscope");
    type("output", path("p.opscope"));
    click("record");
    QTest::mouseClick(child<QMessageBox>()->button(QMessageBox::No), Qt::LeftButton);
    settle();
    EXPECT_THROW(child<Plot>("intervals"), std::runtime_error);
    EXPECT_EQ(read_file(folder.path() / "p.opscope"), before);
}

TEST_F(Recording, ThePlaceIsCheckedAndReachesTheCommand) {
    type("place", "board");
    EXPECT_TRUE(label("status").contains("give ssh://HOST"));
    EXPECT_FALSE(child<QPushButton>("record")->isEnabled());
    type("place", "ssh://ann@board");
    click("allTheTime", {6, 9});
    click("latencyOnly", {6, 9});
    EXPECT_TRUE(command().contains("--no-early-stop --latency-only --on ssh://ann@board"));
    type("model", path("net.py:make"));
    EXPECT_TRUE(eventually([&] { return label("declaredInputs") == "The model brings its own."; }));
}

// `./dev test remote` starts a server, and names it.
TEST_F(Recording, RecordsOnAnotherMachine) {
    if (environment("OPSCOPE_TEST_HOST").empty()) {
        GTEST_SKIP() << "needs the SSH server of ./dev test remote";
    }
    type("place", QString::fromStdString(environment("OPSCOPE_TEST_HOST")));
    type("seconds", "0.1");
    click("record");
    ASSERT_TRUE(opens_the_recording());
    EXPECT_EQ(column("operators", 0), QStringList{"dense"});
}

TEST_F(Recording, RecordsAndOpensEveryView) {
    type("build1", "plain:threads=1");
    type("build2", "small:quant=signed,threads=1");
    type("size:rows", "4");
    type("seconds", "0.1");
    click("record");
    ASSERT_TRUE(opens_the_recording());
    EXPECT_EQ(label("subject"), "it's m.onnx, x 4x64");
    EXPECT_EQ(column("operators", 1), QStringList{"Quantize + QMatMul"});
    go_to("accuracy");
    EXPECT_TRUE(column("errors", 0).contains("dense"));
    go_to("roofline");
    EXPECT_TRUE(column("rates", 5)[0].endsWith('%'));
    go_to("graph");
    EXPECT_LT(mark("graph", "dense").height(), 100);
    go_to("timeline");
    EXPECT_FALSE(column("range", 0).isEmpty());
}

TEST_F(Recording, RecordsTrainingSteps) {
    type("build1", "one:threads=1");
    type("build2", "int8:quant=signed");
    pick("work", "Training steps");
    pick("optimizer", "LAMB");
    EXPECT_TRUE(command().contains(" --train --optimizer lamb -o "));
    EXPECT_TRUE(label("status").contains("cannot be trained"));
    type("build2", "two:threads=1,index=32");
    type("seconds", "0.1");
    click("record");
    ASSERT_TRUE(opens_the_recording());
    EXPECT_TRUE(label("subject").contains("training with optimizer=lamb (guessed sizes: "));
    child<Table>("operators")->collapseAll();
    EXPECT_EQ(column("operators", 0), QStringList({"forward", "loss", "backward", "update"}));
}

TEST_F(Recording, GeneratesTokensAndPlotsThem) {
    type("model", "zoo:decoder_tiny");
    type("build1", "one:threads=1");
    type("build2", "two:threads=1,quant=int4");
    pick("work", "Generating tokens");
    type("newTokens", "4");
    type("promptTokens", "6");
    EXPECT_TRUE(command().contains(" --generate 4 --prompt-tokens 6 -o "));
    type("seconds", "0.1");
    click("record");
    ASSERT_TRUE(opens_the_recording());
    EXPECT_TRUE(label("subject").contains("6 prompt tokens, 4 new"));
    go_to("compare");
    EXPECT_TRUE(
        child<QWidget>("outputsCard")->findChild<QLabel*>("cardFigure")->text().startsWith("KL "));
    go_to("tokens");
    EXPECT_EQ(child<Plot>("tokens")->marks().size(), 6);
    EXPECT_LT(mark("tokens", "two\nPosition 6:").x(), mark("tokens", "two\nPosition 8:").x());
    EXPECT_TRUE(label("tokenFigures").contains("by a KL of"));
    EXPECT_FALSE(child<Plot>("prefill")->marks().empty());
    EXPECT_FALSE(child<Plot>("decode")->marks().empty());
}

TEST_F(Recording, IntervalsShowLiveAndCancelKeepsTheFinishedTrials) {
    type("build1", "one:threads=1");
    type("build2", "two:threads=1");
    // So many cases that the recording cannot end before the cancel arrives.
    type("size:rows", "1,2,3,4,5,6,7,8");
    click("record");
    ASSERT_TRUE(eventually([&] { return !child<Plot>("intervals")->marks().empty(); }));
    EXPECT_TRUE(child<Plot>("intervals")->marks()[0].tooltip().contains("× the time ("));
    click("cancel");
    ASSERT_TRUE(opens_the_recording());
    EXPECT_TRUE(label("warnings").contains("is unfinished"));
    go_to("timeline");
    EXPECT_EQ(column("range", 0), QStringList{"dense"});
}

TEST_F(Window, AStudyRunsFromTheStartPageAndOpensOnItsTables) {
    shortcut(Qt::Key_W);
    click("inplace-reshape");
    EXPECT_EQ(child<QPlainTextEdit>("command")->toPlainText(), "opscope study inplace-reshape");
    ASSERT_TRUE(eventually([&] { return !child<Plot>("intervals")->marks().empty(); }));
    click("cancel");
    ASSERT_TRUE(eventually([&] { return window->windowTitle().startsWith("study-"); }));
    settle();
    EXPECT_EQ(label("studyTitle"), "Does a reshape cost nothing?");
    click_row("studyTable", 0);
    EXPECT_TRUE(column("operators", 0).join(' ').contains("eshape"));
}

TEST_F(Window, AStudySparesTheFileThatAnotherRecorderIsWriting) {
    const fs::path partial =
        environment("XDG_CACHE_HOME") + "/opscope/study-dynamic-batch.opscope.partial";
    fs::create_directories(partial.parent_path());
    write_file(partial, "finished trials", false);
    const RecorderLock other_recorder(partial);
    shortcut(Qt::Key_W);
    click("dynamic-batch");
    EXPECT_EQ(read_file(partial), "finished trials");
    EXPECT_TRUE(child<QMessageBox>()->text().contains("another command is still recording"));
}

TEST_F(Window, ExportsThePairThatShows) {
    pick("candidate", "c_twin");
    trigger("Report as Markdown");
    answer_file_dialog(path("report"));
    EXPECT_EQ(label("news"), "Saved report.md");
    const QString report =
        QString::fromStdString(read_file(folder.path() / "report.md")).remove('\\');
    EXPECT_TRUE(report.contains("is the same as") && !report.contains("slower than"));

    trigger("Anonymize");
    trigger("Small copy");
    answer_file_dialog(path("small.opscope"));
    open({"small.opscope"});
    EXPECT_EQ(column("operators", 4)[0], "2.00 ms more");
    EXPECT_FALSE(column("operators", 0)[0].contains("heavy"));
}

TEST_F(Window, AnExportReplacesNoFileOfAPooledSide) {
    const QStringList names{"a1.opscope", "a2.opscope", "b1.opscope", "b2.opscope"};
    QStringList paths;
    for (const QString& name : names) {
        write(name.toUtf8(), {.complete = true, .cases = {known_case(1, 1)}});
        paths << path(name.toUtf8());
    }
    window->open(paths, {.baseline_files = 2});
    settle();
    const std::string before = read_file(folder.path() / "b2.opscope");
    trigger("Small copy");
    // As if the user had agreed to replace it.
    auto* dialog = child<QFileDialog>();
    Q_EMIT dialog->fileSelected(paths.back());
    dialog->close();
    settle();
    EXPECT_TRUE(child<QMessageBox>()->text().contains("b2.opscope: is also an input"));
    EXPECT_EQ(read_file(folder.path() / "b2.opscope"), before);
}

TEST_F(Window, ADroppedTraceIsImported) {
    write_file(folder.path() / "trace.json",
               R"([{"name": "outer", "ph": "X", "pid": 1, "tid": 1, "ts": 0, "dur": 900},
                   {"name": "inner", "ph": "X", "pid": 1, "tid": 1, "ts": 100, "dur": 300}])",
               false);
    drop({"trace.json"});
    go_to("timeline");
    EXPECT_EQ(column("range", 2), QStringList({"900 µs", "300 µs"}));
    shortcut(Qt::Key_W);
    click("trace.json");
    EXPECT_EQ(window->windowTitle(), "trace.json — Opscope");
}

}  // namespace
}  // namespace opscope::views
