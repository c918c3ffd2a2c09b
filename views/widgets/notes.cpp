#include "views/widgets/notes.h"

#include <QLabel>
#include <algorithm>

#include "views/style/text.h"

namespace opscope::views {

Notes::Notes(const char* object_name, int most_lines)
    : label_(hint_label(object_name)), most_lines_(most_lines) {
    label_->setAlignment(Qt::AlignTop);
    setWidget(label_);
    setWidgetResizable(true);
    setFrameShape(QFrame::NoFrame);
    setFocusPolicy(Qt::NoFocus);
    setHorizontalScrollBarPolicy(Qt::ScrollBarAlwaysOff);
}

void Notes::set_lines(const QStringList& lines) {
    label_->setText(lines.join('\n'));
    setVisible(!lines.isEmpty());
    fit();
}

// By the whole width, so that a scroll bar cannot be the cause of its own need.
void Notes::fit() {
    const int needed = label_->heightForWidth(width());
    const int most = most_lines_ * (fontMetrics().lineSpacing() + 1);
    setVerticalScrollBarPolicy(needed > most ? Qt::ScrollBarAlwaysOn : Qt::ScrollBarAlwaysOff);
    setFixedHeight(std::clamp(needed, 0, most));
}

void Notes::resizeEvent(QResizeEvent* event) {
    QScrollArea::resizeEvent(event);
    fit();
}

}  // namespace opscope::views
