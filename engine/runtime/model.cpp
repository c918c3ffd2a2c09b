#include "engine/runtime/model.h"

#include <algorithm>

#include "common/clock.h"

namespace opscope::engine {

// A size that the graph computes shows only when the plan has run that far. What it shows rules
// out the other plans that were made for anything else.
bool Model::reuse_plan(const Tensors& inputs, int64_t& copying_ns) {
    Outcomes known;
    for (auto plan = plans_.begin(); plan != plans_.end(); ++plan) {
        Session& candidate = plan->session;
        const Outcomes& planned = candidate.outcomes();
        if (!candidate.accepts(inputs) ||
            std::ranges::mismatch(known, planned).in1 != known.end()) {
            continue;
        }
        const int64_t start = now_ns();
        candidate.put(inputs);
        copying_ns += now_ns() - start;
        known = candidate.find_outcomes();
        if (known == planned) {
            plans_.splice(plans_.begin(), plans_, plan);
            return true;
        }
    }
    return false;
}

void Model::add_plan(const Tensors& inputs) {
    if (options_.static_batch) {
        plans_.clear();
    }
    std::vector<const DerivedConstants*> others;
    for (const Kept& plan : plans_) {
        others.push_back(&plan.derived);
    }
    plans_.emplace_front(*this, inputs, std::move(others));
    size_t count = 0;
    size_t bytes = 0;
    plans_.remove_if([&](const Kept& plan) {
        bytes += plan.session.plan().arena_bytes();
        ++count;
        return count > 1 && (count > kMostPlans || bytes > kMostArenaBytes);
    });
}

Preparation Model::feed(const Tensors& inputs) {
    const int64_t start = now_ns();
    int64_t copying_ns = 0;
    Occasion occasion = plans_.empty() ? Occasion::FirstSize : Occasion::SeenSize;
    if (!reuse_plan(inputs, copying_ns)) {
        occasion = plans_.empty() ? Occasion::FirstSize : Occasion::NewSize;
        add_plan(inputs);
    }
    return {occasion, now_ns() - start - copying_ns};
}

}  // namespace opscope::engine
