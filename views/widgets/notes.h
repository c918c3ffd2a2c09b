// A few lines of plain text that take the height they need, and scroll beyond a limit.
#pragma once

#include <QScrollArea>

class QLabel;

namespace opscope::views {

class Notes : public QScrollArea {
    Q_OBJECT

public:
    Notes(const char* object_name, int most_lines);

    /// Hides itself when there are none.
    void set_lines(const QStringList& lines);

protected:
    void resizeEvent(QResizeEvent* event) override;

private:
    void fit();

    QLabel* label_;
    int most_lines_;
};

}  // namespace opscope::views
