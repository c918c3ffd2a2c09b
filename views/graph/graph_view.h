// The model as it ran, with modules that open and close.
#pragma once

#include <set>

#include "views/workspace/view.h"

class QComboBox;

namespace opscope::views {

class GraphCanvas;
struct GraphModel;

class GraphView : public View {
    Q_OBJECT

public:
    explicit GraphView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    void show_side();
    void lay_out_again(int anchor);
    void open_level();
    void open_to_selection();

    Job layout_job_;
    std::shared_ptr<const GraphModel> model_;
    std::set<int> open_;
    QComboBox* side_;
    QComboBox* coloring_;
    QLabel* status_;
    GraphCanvas* canvas_;
};

}  // namespace opscope::views
