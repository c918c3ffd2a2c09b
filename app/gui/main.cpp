// opscope-gui, which `opscope view` starts.
#include <QApplication>
#include <QBuffer>
#include <QCommandLineParser>
#include <QLoggingCategory>
#include <QSettings>
#include <QThread>
#include <iostream>

#include "app/gui/main_window.h"
#include "common/error.h"
#include "common/text.h"
#include "storage/history/store.h"
#include "views/style/theme.h"
#include "views/window/profile_page.h"

namespace opscope::gui {
namespace {

void save_screenshot(QWidget& window, const QString& path, bool force) {
    QBuffer png;
    png.open(QIODevice::WriteOnly);
    if (!window.grab().save(&png, "PNG")) {
        throw std::runtime_error("the screenshot cannot be encoded");
    }
    write_file(path.toStdString(), png.data().toStdString(), force);
}

QSize parse_size(const QString& text) {
    const QStringList sides = text.split('x');
    const QSize size(sides.front().toInt(), sides.back().toInt());
    require(sides.size() == 2 && size.width() >= 800 && size.height() >= 600 &&
                size.width() <= 8192 && size.height() <= 8192,
            "--size {} is not valid; give WIDTHxHEIGHT, from 800x600 to 8192x8192",
            text.toStdString());
    return size;
}

views::ThemeChoice parse_theme(const QString& text) {
    const qsizetype choice = QStringList{"system", "light", "dark"}.indexOf(text);
    require(choice >= 0, "--theme {} is not valid; choose system, light or dark",
            text.toStdString());
    return static_cast<views::ThemeChoice>(choice);
}

// A screenshot looks the same for everyone, and leaves no trace in the user's settings.
int show_window(const QCommandLineParser& parser) {
    const bool screenshot = parser.isSet("screenshot");
    const QStringList files = parser.positionalArguments();
    auto settings = screenshot ? nullptr : std::make_unique<QSettings>("opscope", "opscope");
    const int remembered_theme = settings ? std::clamp(settings->value("theme").toInt(), 0, 2) : 0;
    views::apply_theme(parser.isSet("theme") ? parse_theme(parser.value("theme"))
                                             : static_cast<views::ThemeChoice>(remembered_theme));
    MainWindow window(std::move(settings));
    if (parser.isSet("size")) {
        window.resize(parse_size(parser.value("size")));
    }
    if (parser.isSet("view")) {
        if (parser.value("view") == "history") {
            require(files.size() == 1 && storage::is_history(files[0].toStdString()),
                    "--view history needs the file that `opscope history add` writes");
        } else {
            window.page().start_on(views::view_named(parser.value("view")));
        }
        require(!files.isEmpty(), "--view needs a profile to show");
    }
    if (screenshot) {
        require_replaceable(parser.value("screenshot").toStdString(), parser.isSet("force"));
    }
    std::exception_ptr failure;
    if (!files.isEmpty()) {
        window.open(files,
                    {parser.value("baseline").toStdString(),
                     parser.value("candidate").toStdString(), std::nullopt,
                     profiler::parse_allowance(parser.value("drift").toStdString(), "--drift"),
                     parser.value("baseline-files").toUInt()},
                    [&](const std::exception_ptr& cause) {
                        failure = cause;
                        QApplication::exit();
                    });
    }
    window.setAttribute(Qt::WA_DontShowOnScreen, screenshot);
    window.show();
    if (screenshot) {
        window.wait_until_drawn();
        // Qt resizes a combo box 20 ms after its items change.
        QThread::msleep(30);
        window.wait_until_drawn();
    } else {
        QApplication::exec();
    }
    if (failure) {
        std::rethrow_exception(failure);
    }
    if (screenshot) {
        save_screenshot(window, parser.value("screenshot"), parser.isSet("force"));
    }
    return 0;
}

// The flags are read before Qt starts, because they decide whether it needs a display.
int run(int argc, char** argv) {
    QCommandLineParser parser;
    parser.addOptions({{"screenshot", "", "OUT.png"},
                       {"baseline", "", "NAME"},
                       {"candidate", "", "NAME"},
                       {"baseline-files", "", "COUNT"},
                       {"drift", "", "SHARE"},
                       {"view", "", "NAME"},
                       {"theme", "", "NAME"},
                       {"size", "", "WxH"},
                       {"force", ""}});
    QStringList words;
    for (const char* word : std::span(argv, argc)) {
        words << QString::fromUtf8(word);
    }
    if (!parser.parse(words)) {
        reject("{} See `opscope view --help`", parser.errorText().toStdString());
    }
    if (qEnvironmentVariableIsEmpty("DISPLAY") && qEnvironmentVariableIsEmpty("WAYLAND_DISPLAY") &&
        qEnvironmentVariableIsEmpty("QT_QPA_PLATFORM")) {
        require(parser.isSet("screenshot"),
                "there is no display; use `opscope compare`, or --screenshot OUT.png");
        qputenv("QT_QPA_PLATFORM", "offscreen");
        // That platform warns of each window feature that it lacks.
        QLoggingCategory::setFilterRules("default.warning=false");
    }

    int own_arguments = 1;
    const QApplication application(own_arguments, argv);
    QApplication::setApplicationName("Opscope");
    QApplication::setDesktopFileName("opscope");
    return show_window(parser);
}

}  // namespace
}  // namespace opscope::gui

int main(int argc, char** argv) {
    try {
        return opscope::gui::run(argc, argv);
    } catch (const std::exception& error) {
        std::cerr << "opscope: error: " << opscope::printable(error.what()) << '\n';
        return dynamic_cast<const opscope::InputError*>(&error) != nullptr ? 2 : 4;
    }
}
