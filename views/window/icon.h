// The application's icon: three intervals beside the line of no change.
#pragma once

#include <QIcon>

namespace opscope::views {

QIcon application_icon();

}  // namespace opscope::views
