// `opscope tune` as a dialog.
#pragma once

#include "views/record/task_dialog.h"

namespace opscope::gui {

views::TaskDialog* tuning_dialog(const QString& model, QWidget* parent);

}  // namespace opscope::gui
