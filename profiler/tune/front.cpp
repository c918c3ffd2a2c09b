#include "profiler/tune/front.h"

#include <algorithm>
#include <cmath>

namespace opscope::profiler {

std::vector<Mix> efficient_mixes(std::span<const std::vector<TradeOff>> groups, double step) {
    struct Extension {
        TradeOff total;
        size_t mix = 0;
        int8_t pick = -1;
    };
    std::vector<Mix> front(1);
    for (const std::vector<TradeOff>& options : groups) {
        std::vector<Extension> extensions;
        for (size_t mix = 0; mix < front.size(); ++mix) {
            const TradeOff& before = front[mix].total;
            extensions.push_back({before, mix});
            for (size_t pick = 0; pick < options.size(); ++pick) {
                const auto [saved, error] = options[pick];
                if (saved > 0 && std::isfinite(error)) {
                    extensions.push_back(
                        {{before.saved + saved, before.error + std::max(error, 0.0)},
                         mix,
                         static_cast<int8_t>(pick)});
                }
            }
        }
        std::ranges::stable_sort(extensions, {},
                                 [](const Extension& next) { return next.total.error; });
        std::vector<Mix> extended;
        for (const Extension& next : extensions) {
            if (extended.empty() || next.total.saved > extended.back().total.saved + step) {
                extended.push_back({next.total, front[next.mix].picks});
                extended.back().picks.push_back(next.pick);
            }
        }
        front = std::move(extended);
    }
    return front;
}

}  // namespace opscope::profiler
