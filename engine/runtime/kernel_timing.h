// Settles the kernel choices that the estimate leaves open, by timing the candidates within the
// whole model: alone, a layer would find its weights in the cache, and need no conversions.
#pragma once

#include "engine/runtime/session.h"

namespace opscope::engine {

/// For each plan, a time for each round. Gives the plan that is clearly faster than the first, the
/// fastest if several are, and otherwise 0.
size_t clear_winner(const std::vector<std::vector<double>>& times);

struct SettledKernels {
    std::map<std::string, std::string> chosen;  ///< for each problem that was open
    bool changed = false;                       ///< whether any is not the estimate's
};

/// `estimated` is the plan that has left `own::kernel_choices().open`, and took `load_seconds` to
/// make. `make` plans the same again. Nothing is timed if that would take over `seconds`.
SettledKernels settle_kernels(Plan& estimated,
                              const std::function<std::unique_ptr<Session>()>& make,
                              double load_seconds, double seconds);

}  // namespace opscope::engine
