// A prepared operator: everything is chosen and packed, and only the addresses are left open.
#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "engine/core/tensor.h"

namespace opscope::engine {

struct Buffers {
    std::vector<const void*> inputs;  ///< null for an absent or a packed input
    std::vector<void*> outputs;       ///< null for an absent output
    std::byte* scratch = nullptr;

    template <typename T = std::byte>
    [[nodiscard]] const T* in(size_t i) const {
        return i < inputs.size() ? static_cast<const T*>(inputs[i]) : nullptr;
    }
    template <typename T = std::byte>
    [[nodiscard]] T* out(size_t i = 0) const {
        return i < outputs.size() ? static_cast<T*>(outputs[i]) : nullptr;
    }
};

struct Kernel {
    std::string implementation;
    /// Empty for a view, whose first output is its first input's memory.
    std::function<void(const Buffers&)> run;
    size_t scratch_bytes = 0;
    /// The constant inputs of which the kernel keeps a copy, so that the plan need not.
    std::vector<int> packed_inputs;
    /// The build keys that choose among this kernel's forms, such as index or backend.
    std::vector<std::string> keys;
    /// For a kernel that does several layers at once: each of them alone, with the same results,
    /// for those who look between the layers.
    std::shared_ptr<const std::vector<Kernel>> layers;
};

/// Thrown by a kernel whose results have a size that depends on the data, when that is not the
/// size that was planned.
class SizeChanged : public std::runtime_error {
public:
    /// Of the outputs that are present.
    explicit SizeChanged(const std::vector<TensorType>& types) : std::runtime_error(words(types)) {}

    static std::string words(const std::vector<TensorType>& types);
};

/// Rounds up to a cache line, so that blocks which follow each other stay aligned.
inline size_t aligned_size(size_t bytes) {
    return (bytes + 63) / 64 * 64;
}

/// Runs a kernel of one output once, outside any plan.
Tensor evaluate(const Kernel& kernel, const std::vector<Tensor>& inputs, const TensorType& output);

}  // namespace opscope::engine
