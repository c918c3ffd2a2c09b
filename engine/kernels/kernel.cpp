#include "engine/kernels/kernel.h"

namespace opscope::engine {

Tensor evaluate(const Kernel& kernel, const std::vector<Tensor>& inputs, const TensorType& output) {
    Tensor result(output);
    const Memory scratch = allocate(kernel.scratch_bytes);
    Buffers buffers{{}, {result.data()}, scratch.get()};
    for (const Tensor& input : inputs) {
        buffers.inputs.push_back(input.data());
    }
    kernel.run(buffers);
    return result;
}

}  // namespace opscope::engine
