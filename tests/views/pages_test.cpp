// The overview, and the graph, roofline, accuracy, memory and machine views.
#include <QTest>
#include <cmath>

#include "tests/profiler/synthetic.h"
#include "tests/views/fixture.h"
#include "views/graph/canvas.h"
#include "views/style/theme.h"
#include "views/window/profile_page.h"

namespace opscope::views {
namespace {

storage::Profile long_chain(int operators) {
    std::vector<std::string> names;
    names.reserve(operators);
    for (int op = 0; op < operators; ++op) {
        names.push_back("Conv_" + std::to_string(op));
    }
    storage::Build build = profiler::chain_build("long", names);
    for (int op = 1; op < operators; ++op) {
        build.operators[op].inputs = build.operators[op - 1].outputs;
    }
    profiler::add_trials(build, std::vector<double>(operators, 1e4), 1, 0.01, 1);
    return {.complete = true, .cases = {{.id = 1, .builds = {build}, .conditions = {{}}}}};
}

TEST_F(Window, ASweepOpensOnAnOverviewThatDrillsDown) {
    write("sweep.opscope", {.complete = true, .cases = {known_case(1, 1), known_case(2, 8)}});
    open({"sweep.opscope"});
    EXPECT_EQ(column("builds", 1),
              QStringList({"4.00 ms", "5.50 ms", "4.00 ms", "32.0 ms", "44.0 ms", "32.0 ms"}));
    const QPointF small = mark("sweep", "b_new · x 1x256").center();
    const QPointF large = mark("sweep", "b_new · x 8x256").center();
    EXPECT_TRUE(small.x() < large.x() && small.y() > large.y());
    click("sweep", large);
    EXPECT_EQ(column("operators", 4)[0], "16.0 ms more");
    pick("case", "x 1x256");
    EXPECT_EQ(column("operators", 4)[0], "2.00 ms more");
    go_to("overview");
    click("forest", mark("forest", "x 8x256\na_old → c_twin").center());
    EXPECT_TRUE(label("verdict").startsWith("c_twin is the same as a_old"));
}

TEST_F(Window, TheGraphFollowsTheDataAndFoldsModules) {
    go_to("graph");
    const auto* graph = child<GraphCanvas>();
    EXPECT_LT(mark("graph", "block/steady").bottom(), mark("graph", "block/heavy").top());
    EXPECT_LT(mark("graph", "block/heavy").bottom(), mark("graph", kMarkup).top());
    EXPECT_EQ(graph->scene()->layout.edges.size(), 3U);
    for (size_t i = 0; i < 3; ++i) {
        const SceneBox& writer = graph->scene()->boxes[graph->scene()->layout.edges[i].from];
        EXPECT_EQ(graph->scene()->shapes[i], writer.name == "block/heavy" ? "4096" : "256");
    }
    const auto color_of = [&](const QString& name) {
        return child<GraphCanvas>()->grab().toImage().pixelColor(
            (mark("graph", name).bottomRight() - QPointF(9, 9)).toPoint());
    };
    EXPECT_GT(color_of("block/heavy").red(), color_of("block/heavy").blue());
    EXPECT_LT(color_of(kMarkup).red(), color_of(kMarkup).blue());
    EXPECT_EQ(color_of("block/steady"), theme().base);
    pick("coloring", "Colour by time");
    EXPECT_LT(color_of("block/heavy").lightness(), color_of("block/steady").lightness());
    pick("coloring", "Colour by error");
    EXPECT_LT(color_of(kMarkup).lightness(), color_of("block/heavy").lightness());

    click("graph", mark("graph", "block/steady").center());
    EXPECT_EQ(label("detailsTitle"), "block/steady");
    QTest::mouseDClick(child<GraphCanvas>(), Qt::LeftButton, {},
                       mark("graph", "to close it").center().toPoint());
    settle();
    EXPECT_EQ(graph->scene()->boxes.size(), 3U);
    const QRectF closed = mark("graph", "to open it");
    turn_wheel("graph", closed.center(), 2, Qt::ControlModifier);
    EXPECT_NEAR(mark("graph", "to open it").width(), closed.width() * 1.44, 0.01);
    click("openLevel");
    EXPECT_EQ(graph->scene()->boxes.size(), 4U);
}

TEST_F(Window, AGraphOfFiveThousandNodesStartsReadable) {
    write("long.opscope", long_chain(5000));
    open({"long.opscope"});
    go_to("graph");
    const auto* graph = child<GraphCanvas>();
    EXPECT_LE(graph->scene()->boxes.size(), 40U);
    EXPECT_GT(mark("graph", "steps ").height(), 30);
    click("reveal");
    EXPECT_LE(graph->scene()->boxes.size(), 100U);
    EXPECT_TRUE(
        graph->rect().contains(mark("graph", label("detailsTitle") + "\n").center().toPoint()));
}

TEST_F(Window, WithoutGraphvizTheGraphSaysHowToGetIt) {
    qputenv("OPSCOPE_DOT", path("missing").toUtf8());
    go_to("graph");
    qunsetenv("OPSCOPE_DOT");
    EXPECT_TRUE(label("messageAdvice").contains("apt install graphviz"));
}

TEST_F(Window, TheRooflinePlacesOperatorsByTheirRates) {
    go_to("roofline");
    // A million FLOPs on 100 kB in 4 ms, under a ceiling of 20 GFLOP/s.
    EXPECT_EQ(column("rates", 0)[0], "block/heavy");
    EXPECT_EQ(column("rates", 2)[0], "10.00");
    EXPECT_EQ(column("rates", 3)[0], "0.5 GFLOP/s");
    EXPECT_EQ(column("rates", 5)[column("rates", 0).indexOf("block/steady")], "5.6%");
    EXPECT_EQ(column("rates", 6)[0], "f32 compute");
    EXPECT_GT(mark("roofline", "block/heavy").center().y(), mark("roofline", kMarkup).center().y());
    click("roofline", mark("roofline", "block/steady").center());
    EXPECT_EQ(label("detailsTitle"), "block/steady");
}

TEST_F(Window, AccuracyNamesTheOperatorThatAddsTheError) {
    go_to("accuracy");
    EXPECT_TRUE(label("outputErrors").contains("t3 (SQNR 27.5 dB)"));
    EXPECT_EQ(column("errors", 0), QStringList({"block/heavy", kMarkup}));
    EXPECT_EQ(column("errors", 2), QStringList({"30.0 dB", "45.0 dB"}));
    const QPointF costly = mark("time-against-error", "block/heavy").center();
    const QPointF cheap = mark("time-against-error", kMarkup).center();
    EXPECT_TRUE(costly.x() < cheap.x() && costly.y() > cheap.y());
    click("error-by-depth", mark("error-by-depth", kMarkup).center());
    EXPECT_EQ(label("detailsTitle"), kMarkup);
    pick("candidate", "c_twin");
    EXPECT_TRUE(label("messageTitle").contains("no error by operator"));
}

TEST_F(Window, EachArithmeticHasItsOwnCeiling) {
    go_to("roofline");
    // The operator after "block/heavy" reads u8: 2 GFLOP/s, where memory allows 50 and f32 20.
    const qsizetype row = column("rates", 0).indexOf(kMarkup);
    EXPECT_EQ(column("rates", 5)[row], "4.0%");
    EXPECT_EQ(column("rates", 6)[row], "memory");
}

TEST_F(Window, ManyOutputsMakeATableWithTheWorstFirst) {
    storage::Case model_case = known_case(1, 1);
    model_case.builds[1].tensor_errors.clear();
    for (int i = 0; i < 121; ++i) {
        model_case.builds[1].errors["a_old"].push_back({"out" + std::to_string(i), 140 - i, 1, 1});
    }
    write("many.opscope", {.complete = true, .cases = {model_case}});
    open({"many.opscope"});
    go_to("accuracy");
    EXPECT_EQ(label("outputErrors"),
              "Outputs of b_new: the worst of 122 is out120 (SQNR 20.0 dB).");
    EXPECT_EQ(column("outputs", 0).size(), 122);
    EXPECT_EQ(column("outputs", 2).mid(0, 2), QStringList({"20.0 dB", "21.0 dB"}));
}

TEST_F(Window, TheOverviewHasAccuracyBesideTime) {
    go_to("overview");
    EXPECT_EQ(column("builds", 2)[2], "same");
    EXPECT_EQ(column("builds", 3), QStringList({"", "SQNR 27.5 dB", ""}));
}

TEST_F(Window, MemoryListsTheTensorsAtThePeak) {
    go_to("memory");
    EXPECT_TRUE(label("baselinePeak").startsWith("a_old peaks at 17 KiB, in block/heavy."));
    EXPECT_EQ(column("baselineTensors", 2), QStringList({"16 KiB", "1.0 KiB"}));
    EXPECT_EQ(column("candidateTensors", 1), QStringList({"u8 4096", "f32 256"}));
    click_row("candidateTensors", 1);
    EXPECT_EQ(label("detailsTitle"), "block/steady");
}

TEST_F(Window, TheMachineViewMarksWhatDiffers) {
    go_to("machine");
    EXPECT_TRUE(column("machine", 0).contains("threads"));
    press("onlyDifferences", Qt::Key_Space);
    EXPECT_EQ(column("machine", 0), QStringList({"Options", "≠ quant"}));
    EXPECT_EQ(column("machine", 2)[1], "shifted");
}

TEST_F(Window, EveryViewCopesWithAProfileWithoutTrials) {
    storage::Case model_case = known_case(1, 1);
    model_case.conditions.clear();
    write("empty.opscope", {.cases = {model_case}});
    open({"empty.opscope"});
    for (const char* view : kViewNames) {
        go_to(view);
        EXPECT_TRUE(label("warnings").contains("unfinished")) << view;
    }
    go_to("timeline");
    EXPECT_EQ(label("messageTitle"), "This profile holds no events");
}

// WCAG's ratio of relative luminances.
double contrast(const QColor& one, const QColor& other) {
    const auto luminance = [](const QColor& color) {
        const auto linear = [](double c) {
            return c <= 0.04045 ? c / 12.92 : std::pow((c + 0.055) / 1.055, 2.4);
        };
        return 0.2126 * linear(color.redF()) + 0.7152 * linear(color.greenF()) +
               0.0722 * linear(color.blueF()) + 0.05;
    };
    return std::max(luminance(one) / luminance(other), luminance(other) / luminance(one));
}

TEST(Themes, TextCanBeReadOnEveryBackground) {
    for (const ThemeChoice choice : {ThemeChoice::Dark, ThemeChoice::Light}) {
        apply_theme(choice);
        const Theme& colors = theme();
        EXPECT_EQ(colors.base.lightness() < 128, choice == ThemeChoice::Dark);
        for (const QColor& ink : {colors.text, colors.muted, colors.slower, colors.faster}) {
            EXPECT_GE(contrast(ink, colors.base), 4.5) << ink.name().toStdString();
            EXPECT_GE(contrast(ink, colors.window), 4.5) << ink.name().toStdString();
        }
        for (const QColor& paper : colors.types) {
            EXPECT_GE(contrast(colors.text, paper), 4.5) << paper.name().toStdString();
        }
    }
}

}  // namespace
}  // namespace opscope::views
