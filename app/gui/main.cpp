// opscope-gui, which `opscope view` starts.
#include <QApplication>
#include <QBuffer>
#include <QCommandLineParser>
#include <QLoggingCategory>
#include <iostream>

#include "app/gui/main_window.h"
#include "common/error.h"
#include "common/text.h"

namespace opscope::gui {
namespace {

void save_screenshot(QWidget& window, const QString& path, bool force) {
    QApplication::processEvents();
    QBuffer png;
    png.open(QIODevice::WriteOnly);
    if (!window.grab().save(&png, "PNG")) {
        throw std::runtime_error("the screenshot cannot be encoded");
    }
    write_file(path.toStdString(), png.data().toStdString(), force);
}

// The flags are read before Qt starts, because they decide whether it needs a display.
int run(int argc, char** argv) {
    QCommandLineParser parser;
    parser.addOptions({{"screenshot", "", "OUT.png"},
                       {"baseline", "", "NAME"},
                       {"candidate", "", "NAME"},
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
    MainWindow window;
    if (!parser.positionalArguments().isEmpty()) {
        window.open(parser.positionalArguments(), {parser.value("baseline").toStdString(),
                                                   parser.value("candidate").toStdString()});
    }
    window.setAttribute(Qt::WA_DontShowOnScreen, parser.isSet("screenshot"));
    window.show();
    if (parser.isSet("screenshot")) {
        save_screenshot(window, parser.value("screenshot"), parser.isSet("force"));
        return 0;
    }
    return QApplication::exec();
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
