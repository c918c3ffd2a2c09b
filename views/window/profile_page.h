// What shows once a profile is open: the views' tabs, the pair's verdict and choice, the details.
#pragma once

#include <QWidget>
#include <array>

#include "views/workspace/workspace.h"

class QComboBox;
class QLabel;
class QStackedWidget;
class QTabBar;

namespace opscope::views {

class Notes;

/// As `--view` takes them, in the order of the tabs.
inline constexpr std::array kViewNames{"overview", "compare", "timeline", "graph", "roofline",
                                       "accuracy", "memory",  "machine",  "tokens"};

/// "Compare", for "compare".
QString view_title(int view);
/// Throws, with the names that there are, if it is none of them.
int view_named(const QString& name);

class ProfilePage : public QWidget {
    Q_OBJECT

public:
    explicit ProfilePage(Workspace& workspace);

    void show_view(int view);
    /// The view for the next files that open, in place of the one that suits them.
    void start_on(int view) { first_view_ = view; }
    [[nodiscard]] bool shows_overview() const;
    void show_details(bool wanted);
    void swap_sides();
    /// Moves to the search field of the view that shows, or else to the compare view's.
    void find();

protected:
    void changeEvent(QEvent* event) override;
    void resizeEvent(QResizeEvent* event) override;

private:
    QLayout* make_choosers();
    void show_files();
    void show_pairing();
    void arrange();
    void show_subject();
    void color_verdict();

    Workspace& workspace_;
    QTabBar* tabs_;
    QComboBox* case_;
    QLabel* subject_;
    QWidget* heading_;
    QLabel* verdict_;
    QComboBox* baseline_;
    QComboBox* candidate_;
    Notes* warnings_;
    QStackedWidget* views_;
    QWidget* details_;
    int first_view_ = -1;
    bool has_tokens_ = false;  // without which that tab is hidden
    bool details_wanted_ = true;
};

}  // namespace opscope::views
