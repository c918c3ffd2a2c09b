// Shares what lies between a trace's landmarks among them, so that each is one turn of its loop.
#pragma once

#include "storage/traces/landmarks.h"

namespace opscope::storage {

/// Widens the windows. The calls after the last landmark show where in the loop a turn ends. If the
/// trace lacks the start of the first turn, that one is set aside.
void cover_the_loop(Trace& trace, Landmark kind, Iterations& found);

}  // namespace opscope::storage
