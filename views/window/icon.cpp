#include "views/window/icon.h"

#include <QPainter>
#include <QSvgRenderer>

// Qt's macro declares a function, which must lie in no namespace.
static void load_icons() {  // NOLINT(misc-use-anonymous-namespace)
    Q_INIT_RESOURCE(icons);
}

namespace opscope::views {

// Drawn here, because QIcon would need a plugin that not every installation of Qt has.
QIcon application_icon() {
    load_icons();
    QSvgRenderer drawing(QString(":/icons/opscope.svg"));
    QIcon icon;
    for (const int side : {16, 32, 64, 128, 256}) {
        QPixmap picture(side, side);
        picture.fill(Qt::transparent);
        QPainter painter(&picture);
        drawing.render(&painter);
        painter.end();
        icon.addPixmap(picture);
    }
    return icon;
}

}  // namespace opscope::views
