// Every comparison of the open files at once, each of which leads to its operators.
#pragma once

#include "views/workspace/view.h"

class QScrollArea;

namespace opscope::views {

class Overview : public View {
    Q_OBJECT

public:
    explicit Overview(Workspace& workspace);

    /// Whether the files hold more than the compare view can show at once.
    static bool is_worth_starting_on(const Library& library);

Q_SIGNALS:
    /// A pair has been chosen, and wants showing.
    void drilled_down();

protected:
    void show_pairing() override;

private:
    QScrollArea* page_;
    std::shared_ptr<const Library> shown_;
};

}  // namespace opscope::views
