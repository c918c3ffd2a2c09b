// The timeline, on a recording and on a trace.
#include <QTest>

#include "storage/file/writer.h"
#include "storage/timeline/writer.h"
#include "tests/views/fixture.h"
#include "views/style/theme.h"
#include "views/timeline/timeline_canvas.h"

namespace opscope::views {
namespace {

QPointF point_at(const TimelineCanvas& canvas, size_t side, int lane, double ns) {
    const Pane& pane = canvas.panes()[side];
    const Band* band = pane.band_of(pane.timeline().lanes()[lane].id);
    if (band == nullptr) {
        throw std::runtime_error("the lane does not show");
    }
    return {std::round(canvas.axis().x_of(ns)), std::round(band->area.center().y())};
}

// A thread makes 20,000 calls inside one step, and each launches a kernel. One kernel is long.
void write_trace(const fs::path& path, int idle_threads) {
    using storage::EventKind;
    storage::ProfileWriter writer(path, {});
    writer.add_case({.id = 1, .model = "trace", .builds = {{.name = "gpu"}}});
    writer.add_timeline(1, "gpu", [&](storage::TimelineWriter& out) {
        const int host = out.add_track({"python", "main"});
        const int stream = out.add_track({"GPU 0", "stream 7", true});
        const int step = out.add_name({"step", EventKind::Range});
        const int launch = out.add_name({"cudaLaunchKernel", EventKind::Api});
        const int usual = out.add_name({"usual_kernel", EventKind::Kernel});
        const int rare = out.add_name({"rare_kernel", EventKind::Kernel});
        const int details = out.add_details({{"grid", "8x1x1"}});
        out.add_event(host, {.duration_ns = 20'000'000, .name = step});
        for (int64_t i = 0; i < 20'000; ++i) {
            const auto call =
                out.add_event(host, {.start_ns = i * 1000, .duration_ns = 100, .name = launch});
            out.add_event(stream, {.start_ns = i * 1000 + 200,
                                   .duration_ns = i == 12'345 ? 700 : 300,
                                   .name = i == 12'345 ? rare : usual,
                                   .details = details,
                                   .launcher = call});
        }
        for (int i = 0; i < idle_threads; ++i) {
            out.add_event(out.add_track({"pool", std::to_string(i)}),
                          {.duration_ns = 10, .name = step});
        }
    });
    writer.set_complete();
}

TEST_F(Window, TheTimelineSelectsZoomsAndPans) {
    go_to("timeline");
    const auto* canvas = child<TimelineCanvas>();
    const TimeAxis& axis = canvas->axis();
    EXPECT_EQ(window->focusWidget(), canvas);
    click("timeline", point_at(*canvas, 0, 0, 3.4e6));
    EXPECT_EQ(label("detailsTitle"), kMarkup);
    click("timeline", point_at(*canvas, 1, 0, 3.4e6));
    EXPECT_EQ(label("detailsTitle"), "block/heavy");
    EXPECT_EQ(column("range", 1)[1], "4.00 ms");

    const double whole = axis.span();
    const QPointF spot = point_at(*canvas, 0, 0, 3e6);
    const double anchor = axis.time_at(spot.x());
    turn_wheel("timeline", spot, 5);
    EXPECT_LT(axis.span(), whole / 3);
    EXPECT_NEAR(axis.time_at(spot.x()), anchor, 1);
    drag("timeline", spot, spot + QPointF(100, 0), Qt::ShiftModifier);
    EXPECT_NEAR(axis.time_at(spot.x() + 100), anchor, 1);
    const double start = axis.start();
    const double span = axis.span();
    press("timeline", Qt::Key_D);
    EXPECT_GT(axis.start(), start);
    press("timeline", Qt::Key_A);
    EXPECT_NEAR(axis.start(), start, 1);
    press("timeline", Qt::Key_W);
    EXPECT_LT(axis.span(), span);
    press("timeline", Qt::Key_S);
    EXPECT_NEAR(axis.span(), span, 1);
    press("timeline", Qt::Key_F);
    EXPECT_NEAR(axis.span(), 4.8e6, 1e4);
    press("timeline", Qt::Key_0);
    EXPECT_EQ(axis.span(), whole);

    click("timeline", mark("timeline", "block\n").center());
    EXPECT_EQ(label("detailsTitle"), "block");
    EXPECT_GT(mark("timeline", "17 KiB in live tensors").width(), 100);
}

TEST_F(Window, ADragSumsTheRangeOnBothSides) {
    go_to("timeline");
    const auto* canvas = child<TimelineCanvas>();
    const QPointF from = point_at(*canvas, 0, 0, 2e6);
    const QPointF to = point_at(*canvas, 0, 0, 3.5e6);
    drag("timeline", from, to);
    EXPECT_EQ(column("range", 0), QStringList({"block/heavy", kMarkup}));
    const std::vector<Cell>& heavy = child<Table>("range")->shown_rows()[0].first->cells;
    EXPECT_NEAR(*heavy[2].value, 2.9 - canvas->axis().time_at(from.x()) / 1e6, 0.002);
    EXPECT_NEAR(*heavy[4].value, (to.x() - from.x()) * canvas->axis().pixel_ns() / 1e6, 1e-5);
    EXPECT_EQ(column("range", 4)[1], "–");
    press("timeline", Qt::Key_Escape);
    EXPECT_EQ(column("range", 0).size(), 4);
}

TEST_F(Window, TheTimelineSavesWithItsLabels) {
    go_to("timeline");
    press("timeline", Qt::Key_S, Qt::ControlModifier);
    answer_file_dialog(path("run.svg"));
    const std::string svg = read_file(folder.path() / "run.svg");
    EXPECT_NE(svg.find("b_new: run "), std::string::npos);
    EXPECT_NE(svg.find(">MatMul<"), std::string::npos);
}

TEST_F(Window, EachLaneIsColouredForItsOwnBuild) {
    go_to("timeline");
    auto* canvas = child<TimelineCanvas>();
    const QImage picture = canvas->grab().toImage();
    const auto edge_of_lane = [&](size_t side) {  // within "block/heavy", facing the other lane
        const Pane& pane = canvas->panes()[side];
        const QRectF lane = pane.band_of(pane.timeline().lanes()[0].id)->area;
        return picture.pixelColor(qRound(canvas->axis().x_of(2e6)),
                                  qRound(side == 0 ? lane.bottom() - 3 : lane.top() + 2));
    };
    EXPECT_EQ(edge_of_lane(0), theme().faster);
    EXPECT_EQ(edge_of_lane(1), theme().slower);
    EXPECT_EQ(canvas->panes()[0].run->events->types, std::vector<std::string>({"MatMul", "Relu"}));
}

TEST_F(Window, AnyRunCanBeChosen) {
    go_to("timeline");
    const auto* canvas = child<TimelineCanvas>();
    const auto length = [&] {
        const storage::Window shown = canvas->panes()[0].run->window;
        return shown.end_ns - shown.begin_ns;
    };
    std::vector<int64_t> latencies;
    const storage::Case truth = known_case(1, 1);
    for (const storage::Trial& trial : truth.builds[0].trials) {
        latencies.push_back(trial.bursts[1].latency_ns[0]);
    }
    EXPECT_GT(length(), std::ranges::min(latencies));
    EXPECT_LT(length(), std::ranges::max(latencies));
    pick("run", "Slowest");
    EXPECT_EQ(length(), std::ranges::max(latencies));
    pick("run", "Run number");
    type("runNumber", "3");
    EXPECT_EQ(length(), latencies[2]);
    pick("run", "Everything");
    EXPECT_EQ(column("range", 3)[0], "8");
}

TEST_F(Window, ATraceNestsAndItsOutlierSurvivesZoomingOut) {
    write_trace(folder.path() / "t.opscope", 0);
    open({"t.opscope"});
    go_to("timeline");
    const auto* canvas = child<TimelineCanvas>();
    EXPECT_LT(point_at(*canvas, 0, 0, 0).y(), point_at(*canvas, 0, 1, 0).y());
    const Pane& pane = canvas->panes()[0];
    const std::vector<storage::Slice>& kernels = pane.slices.at(pane.timeline().lanes()[2].id);
    EXPECT_LE(std::ssize(kernels), canvas->width());
    EXPECT_EQ(std::ranges::max(kernels, {}, &storage::Slice::duration_ns).duration_ns, 700);

    shortcut(Qt::Key_F);
    QTest::keyClicks(window->focusWidget(), "RARE");
    settle();
    EXPECT_EQ(label("found"), "1 event");
    press("search", Qt::Key_Return);
    EXPECT_NEAR(canvas->axis().start() + canvas->axis().span() / 2, 12'345'550, 1);
    EXPECT_EQ(column("range", 1),
              QStringList({"rare_kernel", "700 ns", "12.345200 ms", "GPU 0 / stream 7", "kernel",
                           "cudaLaunchKernel", "8x1x1"}));
    click("timeline", point_at(*canvas, 0, 2, 12'346'350));
    EXPECT_EQ(column("range", 1)[0], "usual_kernel");

    click("timeline", pane.bands[0].area.center());
    EXPECT_EQ(point_at(*canvas, 0, 0, 0), point_at(*canvas, 0, 1, 0));
    click("timeline", point_at(*canvas, 0, 0, 12'346'050));
    EXPECT_EQ(column("range", 1)[0], "cudaLaunchKernel");  // and not the step around it
}

TEST_F(Window, TheWheelScrollsWhereLanesDoNotFit) {
    write_trace(folder.path() / "t.opscope", 40);
    open({"t.opscope"});
    go_to("timeline");
    const auto* canvas = child<TimelineCanvas>();
    const Pane& pane = canvas->panes()[0];
    const int last = pane.timeline().lanes().back().id;
    const double whole = canvas->axis().span();
    EXPECT_FALSE(pane.slices.contains(last));
    turn_wheel("timeline", pane.area.center(), -100);
    EXPECT_EQ(pane.slices.at(last).size(), 1U);
    EXPECT_EQ(canvas->axis().span(), whole);
    turn_wheel("timeline", pane.area.center(), 1, Qt::ControlModifier);
    EXPECT_LT(canvas->axis().span(), whole);
}

}  // namespace
}  // namespace opscope::views
