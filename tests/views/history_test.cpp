// The History view, and the comparisons that it opens.
#include <QComboBox>
#include <QMessageBox>
#include <QTest>

#include "profiler/history/measurements.h"
#include "tests/profiler/synthetic.h"
#include "tests/views/fixture.h"

namespace opscope::views {
namespace {

class HistoryView : public Window {
protected:
    /// Of five commits with two cases, the third doubles an operator of the second case.
    void SetUp() override {
        Window::SetUp();
        for (int commit = 1; commit <= 5; ++commit) {
            storage::Profile profile{.complete = true};
            for (const int id : {1, 2}) {
                storage::Case model_case{id, kMarkup, {{"x", "f32", {id}}}};
                model_case.conditions.resize(8);
                for (const int own : {commit - 1, commit}) {
                    storage::Build build = profiler::chain_build(own < commit ? "base" : "change",
                                                                 {"steady", kMarkup});
                    build.model_hash = std::to_string(own);
                    profiler::add_trials(build, {1e6, id == 2 && own >= 3 ? 2e6 : 1e6}, 8, 0.001,
                                         2 * commit + own);
                    model_case.builds.push_back(build);
                }
                profile.cases.push_back(model_case);
            }
            fs::remove(folder.path() / "next");
            write("next", profile);
            std::vector<std::string> warnings;
            profiler::add_profile({folder.path() / "h.history",
                                   folder.path() / "next",
                                   {.commit = "<i>/c" + std::to_string(commit)},
                                   {},
                                   commit != 5},
                                  warnings);
        }
        drop({"h.history"});
        settle();
    }
};

TEST_F(HistoryView, StartsOnTheRegressionAndOpensItsComparison) {
    EXPECT_EQ(label("historyHeadline"), "1 regression in 5 commits.");
    EXPECT_EQ(column("findings", 0), QStringList{"<i>/c3"});
    EXPECT_TRUE(column("findings", 4)[0].startsWith(kMarkup));
    click("history", mark("history", "<i>/c3").center());
    EXPECT_TRUE(label("verdict").startsWith("change is 1.50× slower than base"))
        << label("verdict").toStdString();
    EXPECT_EQ(column("operators", 0)[0], kMarkup);

    click("backToHistory");
    EXPECT_EQ(window->windowTitle(), "h.history — Opscope");
    pick("quantity", kMarkup);
    click("history", mark("history", "<i>/c4").center());
    EXPECT_TRUE(label("verdict").startsWith("change is the same as base"));
    shortcut(Qt::Key_H);
    click_row("findings", 0);
    EXPECT_EQ(child<QComboBox>("quantity")->currentText(), "time");
    shortcut(Qt::Key_W);
    EXPECT_EQ(window->windowTitle(), "Opscope");
}

TEST_F(HistoryView, SaysWhyAPointHasNoComparison) {
    click("history", mark("history", "<i>/c5").center());
    EXPECT_TRUE(child<QMessageBox>()->text().contains("was added without its profile"));
}

}  // namespace
}  // namespace opscope::views
