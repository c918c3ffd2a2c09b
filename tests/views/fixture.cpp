#include "tests/views/fixture.h"

#include <QAbstractItemModelTester>
#include <QAction>
#include <QApplication>
#include <QComboBox>
#include <QFileDialog>
#include <QLabel>
#include <QLineEdit>
#include <QLoggingCategory>
#include <QMimeData>
#include <QSettings>
#include <QTest>

#include "tests/profiler/synthetic.h"
#include "views/style/text.h"
#include "views/style/theme.h"
#include "views/window/profile_page.h"

void PrintTo(const QString& text, std::ostream* out) {
    *out << '"' << text.toStdString() << '"';
}

namespace opscope::views {

storage::Case known_case(int id, int batch) {
    storage::Case model_case{.id = id,
                             .model = kMarkup,
                             .inputs = {{"x", "f32", {batch, 256}}},
                             .conditions = std::vector<storage::Conditions>(8)};
    const std::map<std::string, std::vector<double>> times{{"a_old", {9e5, 2e6, 1e6, 1e5}},
                                                           {"b_new", {9e5, 4e6, 5e5, 1e5}},
                                                           {"c_twin", {9e5, 2e6, 1e6, 1e5}}};
    for (auto [name, ns] : times) {
        storage::Build build =
            profiler::chain_build(name, {"block/steady", "block/heavy", kMarkup, "=tail|end"});
        storage::TensorInfo last = model_case.inputs[0];
        for (size_t op = 0; op < ns.size(); ++op) {
            const bool narrow = name == "b_new" && op == 1;
            build.operators[op].inputs = {last};
            last = {"t" + std::to_string(op), narrow ? "u8" : "f32", {op == 1 ? 4096 : 256}};
            build.operators[op].outputs = {last};
            build.operators[op].bytes = 1e5;
            ns[op] *= batch;
        }
        build.operators[3].type = "Relu";
        build.options = {{"quant", name == "b_new" ? "shifted" : "none"}, {"threads", "1"}};
        build.figures = {
            {"peak_flops", 20e9}, {"peak_flops_int8", 80e9}, {"peak_bytes_per_s", 5e9}};
        if (name == "b_new") {
            build.errors["a_old"] = {{"t3", 27.5, 0.999, 0.25}};
            build.tensor_errors["a_old"] = {{1, {"t1", 30, 0.9995, 0.1}, 30, {}},
                                            {2, {"t2", 28, 0.9992, 0.2}, 45, 28.1}};
        }
        profiler::add_trials(build, ns, 8, 0.0002, model_case.builds.size() + 1);
        model_case.builds.push_back(std::move(build));
    }
    return model_case;
}

void Window::SetUp() {
    apply_theme(ThemeChoice::Light);
    write("p.opscope", {.complete = true, .cases = {known_case(1, 1)}});
    start();
    open({"p.opscope"});
}

void Window::TearDown() {
    window.reset();
}

void Window::start() {
    window.reset();
    window = std::make_unique<gui::MainWindow>(
        std::make_unique<QSettings>(path("settings.ini"), QSettings::IniFormat));
    window->resize(1280, 800);
    window->show();
    ASSERT_TRUE(QTest::qWaitForWindowActive(window.get()));
    settle();
}

QString Window::path(const char* name) const {
    return qs((folder.path() / name).string());
}

void Window::write(const char* name, const storage::Profile& profile) const {
    profiler::write_profile(folder.path() / name, profile);
}

void Window::open(const QStringList& names) {
    QStringList paths;
    for (const QString& name : names) {
        paths << path(name.toUtf8());
    }
    window->open(paths);
    settle();
}

void Window::go_to(const char* view) {
    shortcut(static_cast<Qt::Key>(Qt::Key_1 + view_named(view)));
}

// Every table's model, and the one that sorts it, is checked from the moment that it is seen.
void Window::settle() {
    window->wait_until_drawn();
    for (const Table* table : window->findChildren<Table*>()) {
        for (QAbstractItemModel* model :
             table->findChildren<QAbstractItemModel*>(Qt::FindDirectChildrenOnly)) {
            if (model->findChild<QAbstractItemModelTester*>() == nullptr) {
                new QAbstractItemModelTester(
                    model, QAbstractItemModelTester::FailureReportingMode::Fatal, model);
            }
        }
    }
    window->repaint();
}

bool Window::eventually(const std::function<bool()>& condition) {
    return QTest::qWaitFor(condition, 120'000);
}

QString Window::label(const char* name) const {
    return child<QLabel>(name)->text().remove(QChar(0x200B));
}

QStringList Window::column(const char* table, int column) const {
    QStringList texts;
    for (const auto& [row, depth] : child<Table>(table)->shown_rows()) {
        texts << (column < std::ssize(row->cells) ? row->cells[column].text : "");
    }
    return texts;
}

QRectF Window::mark(const char* plot, const QString& text) const {
    for (const Plot::Mark& found : child<Plot>(plot)->marks()) {
        if (found.tooltip().contains(text)) {
            return found.area;
        }
    }
    throw std::runtime_error("no mark says " + text.toStdString());
}

void Window::click(const char* name, QPointF point) {
    QTest::mouseClick(child<QWidget>(name), Qt::LeftButton, {}, point.toPoint());
    settle();
}

void Window::click_row(const char* table, int row) {
    const auto* view = child<Table>(table);
    QModelIndex index = view->model()->index(0, 0);
    for (; row > 0; --row) {
        index = view->indexBelow(index);
    }
    QTest::mouseClick(view->viewport(), Qt::LeftButton, {}, view->visualRect(index).center());
    settle();
}

void Window::drag(const char* name, QPointF from, QPointF to, Qt::KeyboardModifiers keys) {
    auto* widget = child<QWidget>(name);
    QTest::mousePress(widget, Qt::LeftButton, keys, from.toPoint());
    QMouseEvent move(QEvent::MouseMove, to.toPoint(), widget->mapToGlobal(to), Qt::NoButton,
                     Qt::LeftButton, keys);
    QApplication::sendEvent(widget, &move);
    QTest::mouseRelease(widget, Qt::LeftButton, keys, to.toPoint());
    settle();
}

void Window::turn_wheel(const char* name, QPointF point, int notches, Qt::KeyboardModifiers keys) {
    auto* widget = child<QWidget>(name);
    QWheelEvent wheel(point, widget->mapToGlobal(point), {}, {0, 120 * notches}, {}, keys,
                      Qt::NoScrollPhase, false);
    QApplication::sendEvent(widget, &wheel);
    settle();
}

void Window::press(const char* name, Qt::Key key, Qt::KeyboardModifiers keys) {
    child<QWidget>(name)->setFocus();
    QTest::keyClick(child<QWidget>(name), key, keys);
    settle();
}

void Window::shortcut(Qt::Key key, Qt::KeyboardModifiers keys) {
    window->activateWindow();
    ASSERT_TRUE(QTest::qWaitForWindowActive(window.get()));
    QTest::keyClick(window.get(), key, keys);
    settle();
}

void Window::type(const char* name, const QString& text) {
    auto* widget = child<QWidget>(name);
    auto* field = widget->inherits("QLineEdit") ? widget : widget->findChild<QLineEdit*>();
    QTest::keyClick(field, Qt::Key_A, Qt::ControlModifier);
    QTest::keyClick(field, Qt::Key_Delete);
    QTest::keyClicks(field, text);
    settle();
}

void Window::pick(const char* name, const QString& item) {
    const int wanted = child<QComboBox>(name)->findText(item, Qt::MatchStartsWith);
    ASSERT_GE(wanted, 0) << item.toStdString();
    for (int steps = wanted - child<QComboBox>(name)->currentIndex(); steps != 0;
         steps += steps > 0 ? -1 : 1) {
        press(name, steps > 0 ? Qt::Key_Down : Qt::Key_Up);
    }
}

void Window::trigger(const QString& menu_entry) {
    for (QAction* action : window->findChildren<QAction*>()) {
        if (action->text().remove('&').startsWith(menu_entry) && action->isEnabled()) {
            action->trigger();
            return settle();
        }
    }
    FAIL() << "no menu offers " << menu_entry.toStdString();
}

void Window::answer_file_dialog(const QString& file) {
    child<QFileDialog>();
    type("fileNameEdit", file);
    if (QWidget* completions = QApplication::activePopupWidget()) {
        completions->hide();
    }
    press("fileNameEdit", Qt::Key_Return);
}

void Window::drop(const QStringList& names) {
    QMimeData dropped;
    QList<QUrl> urls;
    for (const QString& name : names) {
        urls << QUrl::fromLocalFile(path(name.toUtf8()));
    }
    dropped.setUrls(urls);
    // Newer Qt takes a QPointF here, and deprecates the QPoint that older Qt needs.
    using Point = std::conditional_t<
        std::is_constructible_v<QDragEnterEvent, QPointF, Qt::DropActions, QMimeData*,
                                Qt::MouseButtons, Qt::KeyboardModifiers>,
        QPointF, QPoint>;
    QDragEnterEvent enter(Point(5, 5), Qt::CopyAction, &dropped, Qt::LeftButton, {});
    QDropEvent release({5, 5}, Qt::CopyAction, &dropped, Qt::LeftButton, {});
    QApplication::sendEvent(window.get(), &enter);
    QApplication::sendEvent(window.get(), &release);
    settle();
}

}  // namespace opscope::views

int main(int argc, char** argv) {
    testing::InitGoogleTest(&argc, argv);
    const opscope::TemporaryFolder home;
    for (const char* variable : {"XDG_CONFIG_HOME", "XDG_CACHE_HOME"}) {
        qputenv(variable, home.path().c_str());
    }
    QApplication::setAttribute(Qt::AA_DontUseNativeDialogs);
    // The offscreen platform warns of each window feature that it lacks.
    QLoggingCategory::setFilterRules("default.warning=false");
    const QApplication application(argc, argv);
    return RUN_ALL_TESTS();
}
