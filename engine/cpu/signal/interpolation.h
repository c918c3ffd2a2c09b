// The weights of cubic interpolation, which resizing and sampling share.
#pragma once

#include <cmath>

namespace opscope::engine {

/// Keys' kernel, with slope `a` at a distance of 1.
inline double cubic_weight(double distance, double a) {
    const double d = std::abs(distance);
    if (d <= 1) {
        return ((a + 2) * d - (a + 3)) * d * d + 1;
    }
    return d < 2 ? a * (((d - 5) * d + 8) * d - 4) : 0;
}

}  // namespace opscope::engine
