// The window as a whole, and the compare view.
#include <QClipboard>
#include <QGuiApplication>
#include <QHeaderView>
#include <QInputDialog>
#include <QLabel>
#include <QMessageBox>
#include <QSplitter>
#include <QTabBar>
#include <QTest>
#include <QTextBrowser>
#include <QXmlStreamReader>

#include "tests/views/fixture.h"
#include "views/style/theme.h"
#include "views/window/profile_page.h"

namespace opscope::views {
namespace {

enum OperatorColumn : uint8_t { kName, kType, kBaseline, kCandidate, kChange, kBar, kVerdict };

TEST_F(Window, OpensOnTheVerdictAndTheLargestChange) {
    // 5.5 ms over 4 ms lies just between two roundings.
    EXPECT_EQ(label("verdict").replace("1.38", "1.37"),
              "b_new is 1.37× slower than a_old (1.37–1.37).");
    EXPECT_EQ(column("operators", kChange).mid(0, 2), QStringList({"2.00 ms more", "500 µs less"}));
    EXPECT_EQ(label("detailsTitle"), "block/heavy");
    const QString facts = child<QTextBrowser>("facts")->toPlainText();
    const QString differing = facts.section("Measured", 0, 0);
    EXPECT_TRUE(differing.contains("b_new_kernel") && differing.contains("f32 → u8"))
        << facts.toStdString();
    EXPECT_FALSE(differing.contains("Shapes"));
    EXPECT_TRUE(facts.section("Alike", 1).contains("256 → 4096"));
}

TEST_F(Window, ChoosingBuildsChangesEveryViewAndKeepsTheSelection) {
    click_row("operators", 1);
    click("swap");
    EXPECT_TRUE(label("verdict").startsWith("a_old is 1.3"));
    EXPECT_EQ(column("operators", kChange)[0], "2.00 ms less");
    EXPECT_EQ(label("detailsTitle"), kMarkup);
    shortcut(Qt::Key_T);
    pick("candidate", "c_twin");
    EXPECT_TRUE(label("verdict").startsWith("c_twin is the same as a_old"));
    pick("candidate", "(none)");
    EXPECT_TRUE(label("verdict").startsWith("a_old takes 4.00 ms"));
    EXPECT_EQ(column("operators", 3)[0], "50%");
    for (const char* view : kViewNames) {
        go_to(view);
        EXPECT_EQ(child<QTabBar>("views")->currentIndex(), view_named(view));
    }
    go_to("machine");
    EXPECT_EQ(child<Table>("machine")->model()->columnCount(), 2);
}

TEST_F(Window, SeparateFilesAllowForDriftUnlessThereAreSeveralASide) {
    const QStringList names{"1.opscope", "2.opscope", "3.opscope", "4.opscope"};
    QStringList paths;
    for (const QString& name : names) {
        storage::Case model_case = known_case(1, 1);
        model_case.builds = {model_case.builds[paths.size() / 2]};
        model_case.builds[0].errors.clear();
        model_case.guessed_sizes = {{"seq", 128}};
        write(qPrintable(name), {.complete = true, .cases = {model_case}});
        paths << path(qPrintable(name));
    }
    open({names[0], names[2]});
    EXPECT_TRUE(label("verdict").endsWith("% for drift.)"));
    EXPECT_TRUE(label("subject").endsWith("(guessed sizes: seq=128)"));
    trigger("Allowance for drift…");
    auto* dialog = child<QInputDialog>();
    dialog->setDoubleValue(50);
    dialog->accept();
    settle();
    EXPECT_TRUE(label("verdict").startsWith("Undecided")) << label("verdict").toStdString();
    EXPECT_TRUE(label("verdict").contains("allowing 50% for drift"));

    window->open(paths, {.baseline_files = 2});
    settle();
    shortcut(Qt::Key_F5, {});
    EXPECT_TRUE(label("verdict").contains("slower than a_old (1.37–1.3"))
        << label("verdict").toStdString();
    EXPECT_TRUE(label("verdict").contains("(Unpaired, 2 against 2 files.)"));
    for (const char* view : kViewNames) {
        go_to(view);
    }
}

TEST_F(Window, TheTableSortsByNumberFiltersAndGroups) {
    const QHeaderView* header = child<Table>("operators")->header();
    const QPoint title(header->sectionViewportPosition(kBaseline) + 15, 8);
    QTest::mouseClick(header->viewport(), Qt::LeftButton, {}, title);
    EXPECT_EQ(column("operators", kBaseline),
              QStringList({"2.00 ms", "1.00 ms", "900 µs", "100 µs"}));
    click_row("operators", 2);
    EXPECT_EQ(label("detailsTitle"), "block/steady");
    shortcut(Qt::Key_F);
    QTest::keyClicks(window->focusWidget(), "SLOWER");
    EXPECT_EQ(column("operators", kName), QStringList{"block/heavy"});
    type("filter", "");

    pick("grouping", "By type");
    EXPECT_EQ(column("operators", kName)[0], "MatMul");
    EXPECT_EQ(column("operators", kChange)[0], "1.50 ms more");
    pick("grouping", "By module");
    EXPECT_EQ(column("operators", kName).mid(0, 3),
              QStringList({"block", "block/heavy", "block/steady"}));
    click_row("operators", 0);
    EXPECT_TRUE(label("detailsSummary").startsWith("2 operators · 1.69× slower"));  // 4.9 over 2.9
}

TEST_F(Window, BarsPointTheWayOfTheChange) {
    const auto* table = child<Table>("operators");
    const auto side_of = [&](int row, const QColor& color) -> std::string {
        const QImage cell =
            table->viewport()->grab(table->visualRect(table->model()->index(row, kBar))).toImage();
        for (int x = 0; x < cell.width(); ++x) {
            if (cell.pixelColor(x, cell.height() / 2) == color) {
                return x < cell.width() / 2 ? "left" : "right";
            }
        }
        return "nowhere";
    };
    EXPECT_EQ(side_of(0, theme().slower), "right");
    EXPECT_EQ(side_of(1, theme().faster), "left");
}

TEST_F(Window, TheWaterfallSelectsAndHasARemainder) {
    EXPECT_LT(mark("waterfall", "a_old: 4.00 ms").top(), mark("waterfall", "remainder").top());
    EXPECT_LT(mark("waterfall", "remainder").top(), mark("waterfall", "b_new: 5.50 ms").top());
    click("waterfall", mark("waterfall", kMarkup).center());
    EXPECT_EQ(label("detailsTitle"), kMarkup);
    EXPECT_EQ(child<Table>("operators")->currentIndex().data().toString(), kMarkup);
}

TEST_F(Window, NamesStayPlainTextInEveryView) {
    click_row("operators", 1);
    EXPECT_TRUE(child<Table>("operators")
                    ->currentIndex()
                    .data(Qt::ToolTipRole)
                    .toString()
                    .contains("&lt;b&gt;bold"));
    for (const char* view : kViewNames) {
        go_to(view);
    }
    int holders = 0;
    for (const QWidget* widget : window->findChildren<QWidget*>()) {
        EXPECT_FALSE(widget->toolTip().contains(kMarkup));
        if (const auto* text = qobject_cast<const QLabel*>(widget);
            text != nullptr && text->text().contains("bold")) {
            EXPECT_EQ(text->textFormat(), Qt::PlainText);
            ++holders;
        }
    }
    EXPECT_GE(holders, 2);

    storage::Profile profile{.complete = true, .cases = {known_case(1, 1)}};
    profile.cases[0].builds[1].operators[1].implementation = kMarkup;
    write("markup.opscope", profile);
    open({"markup.opscope"});
    EXPECT_TRUE(child<QTextBrowser>("facts")->toPlainText().contains(kMarkup));
}

TEST_F(Window, ATableCopiesAsMarkdownAndCsv) {
    type("filter", "tail");
    press("operators", Qt::Key_C, Qt::ControlModifier);
    const QStringList markdown = QGuiApplication::clipboard()->text().split('\n');
    EXPECT_EQ(markdown[0], "| Operator | Type | a\\_old | b\\_new | Change | Ratio | Verdict |");
    EXPECT_EQ(markdown[1], "|---|---|---:|---:|---:|---|---|");
    EXPECT_TRUE(markdown[2].startsWith("| =tail\\|end | Relu | 100 µs |"))
        << markdown[2].toStdString();

    press("operators", Qt::Key_C, Qt::ControlModifier | Qt::ShiftModifier);
    const QStringList csv = QGuiApplication::clipboard()->text().split('\n');
    ASSERT_EQ(csv.size(), 3);
    EXPECT_EQ(csv[0].split(',')[2], "\"a_old (ms)\"");
    EXPECT_EQ(csv[0].count(','), csv[1].count(','));
    EXPECT_EQ(csv[1].split(',')[0], "\"'=tail|end\"");
    EXPECT_NEAR(csv[1].split(',')[2].toDouble(), 0.1, 1e-4);
}

TEST_F(Window, APlotSavesAsPngAndSvg) {
    press("waterfall", Qt::Key_S, Qt::ControlModifier);
    answer_file_dialog(path("plot.png"));
    EXPECT_EQ(QImage(path("plot.png")).size(), child<Plot>("waterfall")->size() * 2);

    window->activateWindow();
    ASSERT_TRUE(QTest::qWaitForWindowActive(window.get()));
    press("waterfall", Qt::Key_S, Qt::ControlModifier);
    answer_file_dialog(path("plot.svg"));
    QXmlStreamReader svg(QByteArray::fromStdString(read_file(path("plot.svg").toStdString())));
    QStringList texts;
    while (!svg.atEnd()) {
        if (svg.readNext() == QXmlStreamReader::StartElement && svg.name() == u"text") {
            texts << svg.readElementText();
        }
    }
    EXPECT_FALSE(svg.hasError());
    EXPECT_TRUE(texts.contains(kMarkup) && texts.contains("2.00 ms more"));
}

TEST_F(Window, OpensByDialogAndComparesTwoFiles) {
    write("q.opscope", {.complete = true, .cases = {known_case(1, 2)}});
    shortcut(Qt::Key_O, Qt::ControlModifier | Qt::ShiftModifier);
    answer_file_dialog(path("q.opscope"));
    EXPECT_TRUE(label("verdict").startsWith("q:a_old is 2.00× slower than p:a_old"));
    EXPECT_TRUE(label("warnings").contains("unpaired"));
    shortcut(Qt::Key_O);
    answer_file_dialog(path("q.opscope"));
    EXPECT_EQ(window->windowTitle(), "q.opscope — Opscope");
}

TEST_F(Window, ABadFileLeavesTheWindowAsItWas) {
    write_file(folder.path() / "notes.txt", "no profile", false);
    drop({"notes.txt"});
    EXPECT_TRUE(child<QMessageBox>()->text().contains("notes.txt"));
    EXPECT_TRUE(label("verdict").startsWith("b_new"));
}

TEST_F(Window, AWarningThatWrapsShowsWhole) {
    const QString words = QString("a long warning ").repeated(18);
    write("w.opscope",
          {.complete = true, .warnings = {words.toStdString()}, .cases = {known_case(1, 1)}});
    open({"w.opscope"});
    for (const int width : {1280, 1000}) {
        window->resize(width, 800);
        settle();
        const auto* text = child<QLabel>("warnings");
        EXPECT_GT(text->heightForWidth(text->width()), text->fontMetrics().height());
        EXPECT_GE(text->parentWidget()->height(), text->heightForWidth(text->width()));
    }
}

TEST_F(Window, RemembersFilesPanesAndTheme) {
    shortcut(Qt::Key_D);
    auto* panes = child<QSplitter>("comparePanes");
    const int before = panes->sizes()[0];
    panes->handle(1)->setObjectName("handle");
    drag("handle", {100, 3}, {100, 83});
    const int moved = panes->sizes()[0];
    ASSERT_GT(moved, before + 40);
    trigger("Dark");
    EXPECT_LT(child<Plot>("waterfall")->grab().toImage().pixelColor(4, 4).lightness(), 64);

    start();
    click("p.opscope");
    EXPECT_TRUE(label("verdict").startsWith("b_new"));
    EXPECT_NEAR(child<QSplitter>("comparePanes")->sizes()[0], moved, 2);
    EXPECT_THROW((void)label("detailsTitle"), std::runtime_error);
    shortcut(Qt::Key_W);
    EXPECT_TRUE(label("question").startsWith("Did this change"));
}

}  // namespace
}  // namespace opscope::views
