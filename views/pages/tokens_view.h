// A language model's time for each token against its position, and each phase's waterfall.
#pragma once

#include <array>

#include "views/workspace/view.h"

namespace opscope::views {

class Notes;
class Plot;

class TokensView : public View {
    Q_OBJECT

public:
    explicit TokensView(Workspace& workspace);

protected:
    void show_pairing() override;
    void show_selection() override;

private:
    Notes* figures_;
    Plot* times_;
    std::array<QLabel*, 2> headings_;
    std::array<Plot*, 2> waterfalls_;
};

}  // namespace opscope::views
