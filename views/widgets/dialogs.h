// The small dialogs that many parts of the window need. None of them blocks its caller.
#pragma once

#include <QStringList>
#include <functional>
#include <vector>

class QWidget;

namespace opscope::views {

void explain(QWidget* parent, const QString& title, const QString& text);

/// Calls `agreed` only on Yes.
void ask_whether(QWidget* parent, const QString& title, const QString& question,
                 std::function<void()> agreed);

struct FileKind {
    QString title;
    QString suffix;  ///< without the dot
};

/// The dialog adds the chosen kind's suffix, and asks before a file is replaced.
void ask_where_to_save(QWidget* parent, const QString& title, const QString& name,
                       const std::vector<FileKind>& kinds,
                       std::function<void(const QString&)> chosen);

/// For `ask_what_to_open`.
QString model_filter();

void ask_what_to_open(QWidget* parent, const QString& title, const QString& filter, bool several,
                      std::function<void(const QStringList&)> chosen);

}  // namespace opscope::views
