// The advice for a pair of builds, each with a way to its rows and to its command.
#pragma once

#include <QWidget>

#include "views/workspace/workspace.h"

class QVBoxLayout;

namespace opscope::views {

class AdviceList : public QWidget {
    Q_OBJECT

public:
    explicit AdviceList(Workspace& workspace);

    /// Hides itself when there is none.
    void show_advice(const Pairing& pairing);

private:
    Workspace& workspace_;
    QVBoxLayout* lines_;
};

}  // namespace opscope::views
