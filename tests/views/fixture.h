// A window on a profile with known times, and the means to drive it as a user would.
#pragma once

#include <gtest/gtest.h>

#include <QStringList>
#include <memory>

#include "app/gui/main_window.h"
#include "views/plot/plot.h"
#include "views/table/table.h"

/// For the messages of failed checks. GoogleTest fixes the name.
void PrintTo(const QString& text, std::ostream* out);

namespace opscope::views {

inline constexpr const char* kMarkup = "<b>bold</b><img src=x>";

/// Four operators in a row. From `a_old` to `b_new`, "block/heavy" goes from 2 ms to 4 ms and to
/// int8, and `kMarkup` from 1 ms to 0.5 ms. `c_twin` is `a_old` again. Times go with `batch`.
storage::Case known_case(int id, int batch);

class Window : public testing::Test {
protected:
    void SetUp() override;
    void TearDown() override;

    /// Makes the window anew, with the settings that the last one left.
    void start();
    [[nodiscard]] QString path(const char* name) const;
    void write(const char* name, const storage::Profile& profile) const;
    void open(const QStringList& names);
    /// By the view's shortcut.
    void go_to(const char* view);
    /// Waits for all work, and paints.
    void settle();
    /// Handles events until the condition holds. False if two minutes pass first.
    static bool eventually(const std::function<bool()>& condition);

    /// The one of that name, or else of that class, that shows.
    template <typename Widget>
    Widget* child(const char* name = nullptr) const {
        for (Widget* widget : window->findChildren<Widget*>(QString(name))) {
            if (widget->isVisible()) {
                return widget;
            }
        }
        throw std::runtime_error(std::string("no such widget shows: ") +
                                 (name == nullptr ? Widget::staticMetaObject.className() : name));
    }
    [[nodiscard]] QString label(const char* name) const;
    [[nodiscard]] QStringList column(const char* table, int column) const;
    /// The place of the first mark whose tooltip holds the text.
    [[nodiscard]] QRectF mark(const char* plot, const QString& text) const;

    void click(const char* name, QPointF point = {});
    void click_row(const char* table, int row);
    void drag(const char* name, QPointF from, QPointF to, Qt::KeyboardModifiers keys = {});
    void turn_wheel(const char* name, QPointF point, int notches, Qt::KeyboardModifiers keys = {});
    /// Gives the widget the focus first.
    void press(const char* name, Qt::Key key, Qt::KeyboardModifiers keys = {});
    void shortcut(Qt::Key key, Qt::KeyboardModifiers keys = Qt::ControlModifier);
    /// In place of what the field, or the field within the widget, holds.
    void type(const char* name, const QString& text);
    /// Steps through a combo box with the arrow keys.
    void pick(const char* name, const QString& item);
    void trigger(const QString& menu_entry);
    void answer_file_dialog(const QString& file);
    void drop(const QStringList& names);

    TemporaryFolder folder;
    std::unique_ptr<gui::MainWindow> window;
};

}  // namespace opscope::views
