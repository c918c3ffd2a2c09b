// Looks at a plan between its steps, in runs that are not timed.
#pragma once

#include <functional>

#include "engine/runtime/session.h"

namespace opscope::engine {

/// A tensor of real numbers that a step has just written.
struct Result {
    size_t step = 0;
    ValueId value = kAbsent;
    /// The same in every build of the model: the tensor's name, and in a loop also the turn.
    std::string key;
    /// During its visit, where it lies if that is not in the plan: between joined layers.
    Memory between;
};

/// In running order, without the copies that only change a layout.
std::vector<Result> results_of(const Plan& plan);

/// Runs once, and calls `visit` for each of the `results` as soon as it is written. Joined layers
/// run one by one.
void visit_results(Plan& plan, const std::vector<Result>& results,
                   const std::function<void(const Result&)>& visit);

/// In plain order, and as f32 if the plan holds it in int8 levels. It may be the plan's own memory.
Tensor read_result(const Plan& plan, const Result& result);

/// Gives later steps these elements, of the result's shape, in place of their own.
void replace_result(Plan& plan, const Result& result, const Tensor& elements);

struct LayerAudit {
    size_t step = 0;
    int64_t values = 0;   ///< in the layer's input
    int64_t clipped = 0;  ///< of those, the ones that lay over a level beyond the last
    /// The share of its results that differ from those of exact integer arithmetic.
    double saturated = 0;
};

/// For each layer that the build put on int8. The session must have kept its weights, as those of
/// a `Model` do.
std::vector<LayerAudit> audit_layers(Session& session);

}  // namespace opscope::engine
