// Running a check on every instruction set of this processor.
#pragma once

#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "engine/cpu/simd/simd.h"

namespace opscope::engine {

template <typename Check>
void on_every_target(const Check& check) {
    for (int64_t left = hwy::SupportedTargets(); left != 0; left &= left - 1) {
        hwy::SetSupportedTargetsForTest(left);
        SCOPED_TRACE(simd::target_name());
        check();
    }
    hwy::SetSupportedTargetsForTest(0);
}

}  // namespace opscope::engine
