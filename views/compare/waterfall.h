// The way from the baseline's time to the candidate's, one bar for each cause.
#pragma once

#include "views/plot/plot.h"
#include "views/workspace/workspace.h"

namespace opscope::views {

/// It shows as many groups as its height allows.
Plot::Draw waterfall_drawing(Workspace& workspace, std::shared_ptr<const Pairing> pairing,
                             std::shared_ptr<const std::vector<profiler::RowGroup>> groups);

}  // namespace opscope::views
