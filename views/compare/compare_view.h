// The pair's headline figures, the waterfall, and the table of operators.
#pragma once

#include <array>

#include "views/workspace/view.h"

class QComboBox;
class QLineEdit;

namespace opscope::views {

class AdviceList;
class Card;
class Notes;
class Plot;
class Table;

class CompareView : public View {
    Q_OBJECT

public:
    explicit CompareView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    void show_figures();
    void show_groups();

    std::array<Card*, 3> cards_;
    AdviceList* advice_;
    Notes* notes_;
    Plot* waterfall_;
    QComboBox* grouping_;
    QLineEdit* filter_;
    Table* table_;
    bool grouping_chosen_ = false;
};

}  // namespace opscope::views
