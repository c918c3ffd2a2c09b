// Where a build's error arises along the model, and what each operator's speed costs in accuracy.
#pragma once

#include "views/workspace/view.h"

class QComboBox;

namespace opscope::views {

class Notes;
class Plot;
class Table;

class AccuracyView : public View {
    Q_OBJECT

public:
    explicit AccuracyView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    void show_reference();

    QComboBox* reference_;
    Notes* outputs_;
    Plot* depth_;
    Plot* trade_;
    QWidget* plots_;
    Table* table_;
    Table* output_table_;
};

}  // namespace opscope::views
