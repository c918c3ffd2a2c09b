// Each operator's rate against its arithmetic intensity, under the machine's measured ceilings.
#pragma once

#include "views/workspace/view.h"

namespace opscope::views {

class Plot;
class Table;

class RooflineView : public View {
    Q_OBJECT

public:
    explicit RooflineView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    Plot* plot_;
    QLabel* note_;
    Table* table_;
};

}  // namespace opscope::views
