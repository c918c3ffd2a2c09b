// Everything known about the selection: both sides' times, and what differs between them.
#pragma once

#include "views/workspace/view.h"

class QTextBrowser;

namespace opscope::views {

class Plot;

class Details : public View {
    Q_OBJECT

public:
    explicit Details(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;
    void changeEvent(QEvent* event) override;

private:
    Job job_;
    QLabel* title_;
    QLabel* summary_;
    Plot* distributions_;
    QTextBrowser* facts_;
};

}  // namespace opscope::views
