// The mixes that no other beats in both time and error, if both add up over the layers.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace opscope::profiler {

struct TradeOff {
    double saved = 0;
    double error = 0;
};

struct Mix {
    TradeOff total;
    std::vector<int8_t> picks;  ///< for each group of layers one of its options, or -1 for none
};

/// From the mix that changes nothing to the fastest. Each group takes at most one of its options.
/// Mixes that save less than `step` more than a safer one are left out, in each group.
std::vector<Mix> efficient_mixes(std::span<const std::vector<TradeOff>> groups, double step);

}  // namespace opscope::profiler
