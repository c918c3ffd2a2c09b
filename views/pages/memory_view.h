// The bytes that live tensors hold over a run, and the tensors that are alive at the peak.
#pragma once

#include <array>

#include "views/workspace/view.h"

namespace opscope::views {

class Plot;
class Table;

class MemoryView : public View {
    Q_OBJECT

public:
    explicit MemoryView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    Plot* plot_;
    std::array<QLabel*, 2> headings_;
    std::array<Table*, 2> tables_;
};

}  // namespace opscope::views
