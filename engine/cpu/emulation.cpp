// 16-bit products and convolutions on f32 kernels, where a back end has no such arithmetic.
#include <algorithm>

#include "engine/core/conversion.h"
#include "engine/core/parallel.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/choice.h"

namespace opscope::engine {
namespace {

// Makes an f32 kernel take narrow operands, by widening them into scratch memory first.
Kernel widening(Kernel kernel, DType narrow, int64_t data_count, int64_t weight_count,
                const Tensor& wide_weights) {
    const std::array counts{data_count, wide_weights.exists() ? 0 : weight_count};
    const size_t first = aligned_size(kernel.scratch_bytes);
    const std::array offsets{first, first + aligned_size(counts[0] * sizeof(float))};
    const Tensor kept = kernel.packed_inputs.empty() ? wide_weights : Tensor();
    kernel.scratch_bytes = offsets[1] + counts[1] * sizeof(float);
    kernel.implementation += fmt::format(":emulated_{}", name_of(narrow));
    if (wide_weights.exists()) {
        kernel.packed_inputs = {kWeights};
    }
    kernel.run = [=, run = kernel.run, widen = converter(narrow, DType::F32),
                  wide = Buffers{}](const Buffers& io) mutable {
        wide = io;  // allocates only the first time
        for (size_t i = 0; i < counts.size(); ++i) {
            auto* to = reinterpret_cast<float*>(io.scratch + offsets[i]);
            parallel_for(counts[i], 1, [&](Share share) {
                widen(io.in<uint16_t>(i) + share.begin, to + share.begin, share.end - share.begin);
            });
            wide.inputs[i] = counts[i] > 0 ? to : kept.data<float>();
        }
        run(wide);
    };
    return kernel;
}

template <typename Problem>
Kernel at_any_precision(std::optional<Kernel> (*own_kernel)(const Problem&),
                        Kernel (*library)(const Problem&, IndexWidth), Problem problem,
                        const Options& options, int64_t data_count, int64_t weight_count) {
    const auto make = [&] {
        const bool is_own = own::method_for(problem, options) != own::Method::Library;
        std::optional<Kernel> made = is_own ? own_kernel(problem) : std::nullopt;
        return made ? *std::move(made) : library(problem, options.index);
    };
    Kernel kernel;
    const DType narrow = problem.operands;
    try {
        if (backend_of(options.backend).has_type(narrow)) {
            kernel = make();
        }
    } catch (const std::exception&) {
        if (narrow == DType::F32) {  // a rare form may be missing or wrong in 16 bits alone
            throw;
        }
    }
    if (!kernel.run) {
        problem.operands = DType::F32;
        if (problem.weights.exists()) {
            problem.weights = shared_form(problem.derived, "widened", problem.weights,
                                          [&] { return cast(problem.weights, DType::F32); });
        }
        kernel = widening(make(), narrow, data_count, weight_count, problem.weights);
    }
    kernel.keys.insert(kernel.keys.end(), {"precision", "kernels"});
    return kernel;
}

}  // namespace

Kernel product_kernel(const Product& problem, const Options& options) {
    return at_any_precision(own::product, backend_of(options.backend).product, problem, options,
                            element_count(problem.a_batch) * problem.rows * problem.depth,
                            element_count(problem.b_batch) * problem.depth * problem.columns);
}

Kernel convolution_kernel(const Convolution& problem, const Options& options) {
    const Window& window = problem.window;
    return at_any_precision(
        own::convolution, backend_of(options.backend).convolution, problem, options,
        problem.batch * problem.in_channels * element_count(window.list(&WindowAxis::input)),
        problem.out_channels * (problem.in_channels / problem.groups) * window.taps());
}

}  // namespace opscope::engine
