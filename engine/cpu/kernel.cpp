#include "engine/cpu/kernel.h"

namespace opscope::engine {

std::string SizeChanged::words(const std::vector<TensorType>& types) {
    std::string text = "the data needs a plan for results of";
    for (const TensorType& type : types) {
        text += " " + type.text();
    }
    return text;
}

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
