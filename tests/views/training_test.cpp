// A training step in the window: its phases, and the links between its two passes.
#include <QComboBox>
#include <QTest>
#include <QTextBrowser>

#include "tests/profiler/synthetic.h"
#include "tests/views/fixture.h"

namespace opscope::views {
namespace {

// From `old` to `new`, the backward pass of `kMarkup` goes from 2 ms to 6 ms.
storage::Case known_step() {
    storage::Case step{.id = 1,
                       .model = "m",
                       .inputs = {{"x", "f32", {16, 4}}},
                       .train = true,
                       .conditions = std::vector<storage::Conditions>(8)};
    for (const auto& [name, ns] : {std::pair{"old", 2e6}, {"new", 6e6}}) {
        storage::Build build =
            profiler::chain_build(name, {kMarkup, "b", "loss", "b:grad", "a:grad", "w:update"});
        const std::array phases{"forward", "forward", "loss", "backward", "backward", "update"};
        for (size_t op = 0; op < phases.size(); ++op) {
            build.operators[op].phase = phases[op];
        }
        build.operators[3].forward = 1;
        build.operators[4].forward = 0;
        profiler::add_trials(build, {1e6, 1e6, 5e5, 2e6, ns, 1.5e6}, 8, 0.0002, step.builds.size());
        step.builds.push_back(std::move(build));
    }
    return step;
}

TEST_F(Window, ATrainingStepOpensOnItsPhases) {
    EXPECT_EQ(child<QComboBox>("grouping")->findText("By phase"), -1);
    write("t.opscope", {.complete = true, .cases = {known_step()}});
    start();
    open({"t.opscope"});
    EXPECT_EQ(label("detailsTitle"), "backward");
    child<Table>("operators")->collapseAll();
    EXPECT_EQ(column("operators", 0), QStringList({"forward", "loss", "backward", "update"}));
    EXPECT_EQ(column("operators", 2), QStringList({"2.00 ms", "500 µs", "4.00 ms", "1.50 ms"}));
    EXPECT_EQ(column("operators", 6), QStringList({"same", "same", "2.00× slower", "same"}));
    EXPECT_TRUE(label("cardBelow").contains("2000 samples/s")) << label("cardBelow").toStdString();
    go_to("timeline");
    go_to("graph");
    go_to("memory");
}

TEST_F(Window, ABackwardOperatorLinksToItsForwardOneAndBack) {
    write("t.opscope", {.complete = true, .cases = {known_step()}});
    start();
    open({"t.opscope"});
    pick("grouping", "By node");
    click_row("operators", 0);
    for (const auto& [from, to] : {std::pair{"a:grad", kMarkup}, {kMarkup, "a:grad"}}) {
        ASSERT_EQ(label("detailsTitle"), from);
        auto* facts = child<QTextBrowser>("facts");
        QTextCursor link = facts->document()->find(to);
        ASSERT_FALSE(link.isNull());
        link.setPosition(link.selectionStart() + 2);
        QTest::mouseClick(facts->viewport(), Qt::LeftButton, {}, facts->cursorRect(link).center());
        settle();
        EXPECT_EQ(label("detailsTitle"), to);
    }
}

}  // namespace
}  // namespace opscope::views
