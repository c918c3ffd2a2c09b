// The hardware, the versions and the options of both builds, with their differences marked.
#pragma once

#include "views/workspace/view.h"

class QCheckBox;

namespace opscope::views {

class Plot;
class Table;

class MachineView : public View {
    Q_OBJECT

public:
    explicit MachineView(Workspace& workspace);

protected:
    void show_pairing() override;

private:
    QCheckBox* only_differences_;
    QLabel* count_;
    Table* table_;
    Plot* trials_;
};

}  // namespace opscope::views
