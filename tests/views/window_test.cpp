#include "tests/views/window_test.h"

#include <QAbstractItemModelTester>
#include <QApplication>
#include <QComboBox>
#include <QDoubleSpinBox>
#include <QHeaderView>
#include <QLabel>
#include <QLineEdit>
#include <QMessageBox>
#include <QMimeData>
#include <QPlainTextEdit>
#include <QProgressBar>
#include <QPushButton>
#include <QTableWidget>
#include <QTest>
#include <QWheelEvent>

#include "engine/formats/onnx.h"
#include "engine/zoo/builder.h"
#include "tests/profiler/synthetic.h"
#include "views/operator_table.h"
#include "views/style.h"
#include "views/timeline.h"

using namespace opscope;
using views::OperatorModel;
using views::OperatorTable;
using views::Timeline;

namespace {

constexpr const char* kMarkup = "<b>bold</b><img src=x>";
constexpr int kPatienceMs = 120'000;

template <typename Widget>
Widget* child(const QObject& parent, const char* name = nullptr) {
    auto* widget = parent.findChild<Widget*>(name);
    if (widget == nullptr) {
        qFatal("a widget is missing: %s",
               name == nullptr ? Widget::staticMetaObject.className() : name);
    }
    return widget;
}

QString label(const QObject& parent, const char* name) {
    return child<QLabel>(parent, name)->text();
}

QStringList column_of(const QTableView* table, int column) {
    QStringList texts;
    for (int row = 0; row < table->model()->rowCount(); ++row) {
        texts << table->model()->index(row, column).data().toString();
    }
    return texts;
}

void click(const QObject& parent, const char* button) {
    QTest::mouseClick(child<QPushButton>(parent, button), Qt::LeftButton);
}

void type_into(QLineEdit* field, const QString& text) {
    field->clear();
    QTest::keyClicks(field, text);
}

}  // namespace

QString WindowTest::path(const char* name) const {
    return views::qs((folder_->path() / name).string());
}

void WindowTest::init() {
    folder_ = std::make_unique<TemporaryFolder>();
    storage::Case model_case{
        .id = 1, .model = kMarkup, .conditions = std::vector<storage::Conditions>(8)};
    const std::map<std::string, std::vector<double>> times{
        {"a_old", {9e5, 2e6, 1e6}}, {"b_new", {9e5, 4e6, 5e5}}, {"c_twin", {9e5, 2e6, 1e6}}};
    for (const auto& [name, of_build] : times) {
        model_case.builds.push_back(profiler::chain_build(name, {"steady", "heavy", kMarkup}));
        profiler::add_trials(model_case.builds.back(), of_build, 8, 0.0002,
                             model_case.builds.size());
    }
    profiler::write_profile(folder_->path() / "p.opscope",
                            {.complete = true, .cases = {model_case}});
    window_ = std::make_unique<gui::MainWindow>();
    window_->open({path("p.opscope")});
    window_->show();
    QVERIFY(QTest::qWaitForWindowActive(window_.get()));
    new QAbstractItemModelTester(child<OperatorModel>(*window_), child<OperatorModel>(*window_));
}

void WindowTest::cleanup() {
    window_.reset();
}

void WindowTest::shows_the_verdict_and_the_largest_change() {
    QCOMPARE(label(*window_, "verdict"), "b_new is 1.38× slower than a_old (1.38–1.38).");
    QCOMPARE(column_of(child<OperatorTable>(*window_), OperatorModel::kChange).mid(0, 2),
             QStringList({"2.00 ms more", "500 µs less"}));
    QCOMPARE(label(*window_, "detailsTitle"), "heavy");
    QVERIFY(column_of(child<QTableWidget>(*window_, "facts"), 0).contains("a_old_kernel"));
    QVERIFY(column_of(child<QTableWidget>(*window_, "facts"), 1).contains("b_new_kernel"));
}

void WindowTest::choosing_builds_changes_every_view() {
    click(*window_, "swap");
    QVERIFY(label(*window_, "verdict").startsWith("a_old is 1.38× faster than b_new"));
    QVERIFY(child<Timeline>(*window_)->tracks()[0].title.startsWith("b_new"));
    click(*window_, "swap");
    QTest::keyClick(child<QComboBox>(*window_, "candidate"), Qt::Key_Down);
    QVERIFY(label(*window_, "verdict").startsWith("c_twin is the same as a_old"));
    QTest::keyClick(child<QComboBox>(*window_, "candidate"), Qt::Key_Down);
    QVERIFY(label(*window_, "verdict").startsWith("a_old takes 3.90 ms"));
    QCOMPARE(child<Timeline>(*window_)->tracks().size(), 1U);
    QVERIFY(child<OperatorTable>(*window_)->isColumnHidden(OperatorModel::kVerdict));
}

void WindowTest::the_table_sorts_by_number_and_filters() {
    auto* table = child<OperatorTable>(*window_);
    const QHeaderView* header = table->horizontalHeader();
    QTest::mouseClick(header->viewport(), Qt::LeftButton, {},
                      {header->sectionViewportPosition(OperatorModel::kBaseline) + 15, 5});
    QCOMPARE(column_of(table, OperatorModel::kBaseline),
             QStringList({"900 µs", "1.00 ms", "2.00 ms"}));
    QTest::mouseClick(table->viewport(), Qt::LeftButton, {},
                      table->visualRect(table->model()->index(0, 0)).center());
    QCOMPARE(label(*window_, "detailsTitle"), "steady");
    type_into(child<QLineEdit>(*window_, "filter"), "SLOWER");
    QCOMPARE(column_of(table, OperatorModel::kName), QStringList{"heavy"});
}

void WindowTest::bars_point_the_way_of_the_change() {
    auto* table = child<OperatorTable>(*window_);
    table->clearSelection();
    const auto side_of = [&](int row, profiler::Verdict verdict) {
        const QImage cell =
            table->viewport()
                ->grab(table->visualRect(table->model()->index(row, OperatorModel::kInterval)))
                .toImage();
        for (int x = 0; x < cell.width(); ++x) {
            if (cell.pixelColor(x, cell.height() / 2) == views::verdict_color(verdict)) {
                return x < cell.width() / 2 ? "left" : "right";
            }
        }
        return "nowhere";
    };
    QCOMPARE(side_of(0, profiler::Verdict::Slower), "right");
    QCOMPARE(side_of(1, profiler::Verdict::Faster), "left");
}

void WindowTest::the_timeline_selects_zooms_and_pans() {
    auto* timeline = child<Timeline>(*window_);
    const QRectF above = timeline->slice_rect(0, timeline->tracks()[0].slices[0]);
    const QRectF below = timeline->slice_rect(1, timeline->tracks()[1].slices[0]);
    QVERIFY(above.bottom() < below.top());
    QTest::mouseClick(timeline, Qt::LeftButton, {}, below.center().toPoint());
    QCOMPARE(label(*window_, "detailsTitle"), "steady");
    QCOMPARE(child<OperatorTable>(*window_)->currentIndex().data().toString(), "steady");

    const double whole = timeline->axis().span();
    const QPoint spot(600, above.center().toPoint().y());
    const double anchor = timeline->axis().time_at(spot.x());
    QWheelEvent wheel(spot, timeline->mapToGlobal(spot), {}, {0, 600}, {}, {}, Qt::NoScrollPhase,
                      false);
    QApplication::sendEvent(timeline, &wheel);
    QVERIFY(timeline->axis().span() < whole / 3);
    QCOMPARE(timeline->axis().time_at(spot.x()), anchor);

    const QPoint end = spot + QPoint(100, 0);
    QTest::mousePress(timeline, Qt::LeftButton, {}, spot);
    QTest::mouseMove(timeline, end);
    QTest::mouseRelease(timeline, Qt::LeftButton, {}, end);
    QCOMPARE(timeline->axis().time_at(end.x()), anchor);
    QCOMPARE(label(*window_, "detailsTitle"), "steady");
    QTest::keyClick(timeline, Qt::Key_D);
    QVERIFY(timeline->axis().time_at(end.x()) > anchor);
    QTest::mouseDClick(timeline, Qt::LeftButton);
    QCOMPARE(timeline->axis().span(), whole);
}

void WindowTest::names_stay_plain_text() {
    auto* table = child<OperatorTable>(*window_);
    QTest::keyClick(table, Qt::Key_Down);
    QCOMPARE(label(*window_, "detailsTitle"), kMarkup);
    for (const QLabel* shown : window_->findChildren<QLabel*>()) {
        QVERIFY(!shown->text().contains(kMarkup) || shown->textFormat() == Qt::PlainText);
    }
    QVERIFY(table->currentIndex().data(Qt::ToolTipRole).toString().contains("&lt;b&gt;bold"));
}

void WindowTest::a_bad_file_leaves_the_window_as_it_was() {
    write_file(folder_->path() / "notes.txt", "{}", false);
    QMimeData dropped;
    dropped.setUrls({QUrl::fromLocalFile(path("notes.txt"))});
    // Newer Qt takes a QPointF here, and deprecates the QPoint that older Qt needs.
    using Point = std::conditional_t<
        std::is_constructible_v<QDragEnterEvent, QPointF, Qt::DropActions, QMimeData*,
                                Qt::MouseButtons, Qt::KeyboardModifiers>,
        QPointF, QPoint>;
    QDragEnterEvent enter(Point(5, 5), Qt::CopyAction, &dropped, Qt::LeftButton, {});
    QDropEvent drop({5, 5}, Qt::CopyAction, &dropped, Qt::LeftButton, {});
    QApplication::sendEvent(window_.get(), &enter);
    QApplication::sendEvent(window_.get(), &drop);
    QVERIFY(child<QMessageBox>(*window_)->text().contains("is not an Opscope profile"));
    QVERIFY(label(*window_, "verdict").startsWith("b_new"));
}

QDialog* WindowTest::open_dialog(const QString& builds) {
    engine::Builder net;
    const engine::ValueId x = net.input("x", engine::DType::F32, {{{}, "batch"}, {64}});
    const engine::ValueId y = net.add("MatMul", "dense", {x, net.weight("w", {64, 64}, 0, 1)});
    write_file(folder_->path() / "m.onnx", encode_onnx(net.finish({y}), "m"), false);
    QTest::keyClick(window_.get(), Qt::Key_R, Qt::ControlModifier);
    auto* dialog = child<QDialog>(*window_);
    type_into(child<QComboBox>(*dialog, "model")->lineEdit(), path("m.onnx"));
    type_into(child<QLineEdit>(*dialog, "output"), path("new.opscope"));
    child<QPlainTextEdit>(*dialog, "builds")->setPlainText(builds);
    return dialog;
}

void WindowTest::the_dialog_explains_mistakes() {
    const QDialog* dialog = open_dialog("indx=32");
    click(*dialog, "record");
    QVERIFY(label(*dialog, "status").contains("did you mean 'index'"));
    child<QPlainTextEdit>(*dialog, "builds")->clear();
    type_into(child<QLineEdit>(*dialog, "shapes"), "x=2x3");
    click(*dialog, "record");
    QTRY_VERIFY_WITH_TIMEOUT(label(*dialog, "status").contains("cannot have shape 2x3"),
                             kPatienceMs);
    QVERIFY(child<QPushButton>(*dialog, "record")->isEnabled());
    QVERIFY(!QFile::exists(path("new.opscope")));
}

void WindowTest::the_dialog_records_and_opens() {
    const QDialog* dialog = open_dialog("plain:threads=1\nsmall:quant=signed,threads=1");
    type_into(child<QLineEdit>(*dialog, "dims"), "batch=4");
    child<QDoubleSpinBox>(*dialog, "seconds")->setValue(0.1);
    click(*dialog, "record");
    QTRY_COMPARE_WITH_TIMEOUT(label(*window_, "subject"), "m.onnx, x 4x64", kPatienceMs);
    QCOMPARE(column_of(child<OperatorTable>(*window_), OperatorModel::kType),
             QStringList{"Quantize + QMatMul"});
    const QString notes = child<QPlainTextEdit>(*window_, "notes")->toPlainText();
    QCOMPARE(notes.count("SQNR"), 1);  // the baseline is the f32 build, so one line says both
    QVERIFY(notes.contains("against plain: SQNR"));
    QCOMPARE(child<Timeline>(*window_)->tracks()[1].slices.size(), 2U);
}

void WindowTest::cancel_keeps_the_finished_trials() {
    const QDialog* dialog = open_dialog("threads=1\nthreads=1");
    // So many cases that the recording cannot end before the cancel arrives.
    type_into(child<QLineEdit>(*dialog, "dims"), "batch=1,2,3,4,5,6,7,8");
    click(*dialog, "record");
    QTRY_VERIFY_WITH_TIMEOUT(label(*dialog, "status").contains("provisional"), kPatienceMs);
    QVERIFY(child<QProgressBar>(*dialog, "progress")->isVisible());
    click(*dialog, "cancel");
    QTRY_VERIFY_WITH_TIMEOUT(label(*window_, "subject").startsWith("m.onnx"), kPatienceMs);
    QVERIFY(child<QPlainTextEdit>(*window_, "notes")->toPlainText().contains("is unfinished"));
    QVERIFY(!child<Timeline>(*window_)->tracks()[0].slices.empty());
}

QTEST_MAIN(WindowTest)
