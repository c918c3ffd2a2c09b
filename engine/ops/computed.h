// Operators written as plain functions from tensors to tensors. They allocate as they run, which
// suits those that make strings or whose results have a size that depends on the data.
#pragma once

#include <functional>

#include "engine/ops/operator.h"

namespace opscope::engine {

/// An input that is left out is a tensor that does not exist.
using Computation = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// It throws `SizeChanged` if a result has another type than was planned.
Kernel computed_kernel(const Context& context, std::string implementation, Computation computation);

/// The types of the results on the inputs that the plan is made for.
Types infer_by_computing(const Context& context, const Computation& computation);

/// Counts one operation for each element of the first input.
Cost cost_of_reading(const Context& context);

/// `Describe` checks a node and gives its computation. With no `Infer`, the shapes of the results
/// depend on the data.
template <Computation (*Describe)(const Context&), Types (*Infer)(const Context&) = nullptr>
constexpr Operator computed_row(std::string_view name, int min_inputs, int max_inputs,
                                std::string_view attributes) {
    constexpr bool kSamples = std::is_same_v<std::integral_constant<decltype(Infer), Infer>,
                                             std::integral_constant<decltype(Infer), nullptr>>;
    return Operator{name,
                    min_inputs,
                    max_inputs,
                    attributes,
                    [](const Context& context) {
                        const Computation computation = Describe(context);
                        if constexpr (kSamples) {
                            return infer_by_computing(context, computation);
                        } else {
                            return Infer(context);
                        }
                    },
                    [](const Context& context) {
                        return computed_kernel(context, "loop:plain", Describe(context));
                    },
                    cost_of_reading}
        .sampling(kSamples);
}

}  // namespace opscope::engine
