// What `explain` and `tune` have found, as parts of the overview.
#pragma once

#include "profiler/report/explanation.h"
#include "profiler/report/tuning.h"
#include "views/workspace/workspace.h"

class QVBoxLayout;

namespace opscope::views {

/// A click on a cause selects its rows, and then calls `selected`.
void add_causes(QVBoxLayout& page, const profiler::Explanation& explanation, Workspace& workspace,
                const std::function<void()>& selected);

/// The frontier, the recipe of the mix that was last clicked, and the layers' sensitivities.
void add_tuning(QVBoxLayout& page, const std::shared_ptr<const profiler::Tuning>& tuning);

}  // namespace opscope::views
