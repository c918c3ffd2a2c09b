// Convolution and pooling, by cuDNN.
#pragma once

#include <cudnn.h>

#include "engine/cuda/library/stream.h"

namespace opscope::gpu {

class Dnn {
public:
    explicit Dnn(const Stream& stream);

    /// Nothing for what cuDNN cannot do.
    std::optional<Task> task_of(const Convolution& problem);
    [[nodiscard]] std::optional<Task> task_of(const Pooling& problem) const;

    struct Choice {
        int algorithm = 0;
        cudnnMathType_t math = CUDNN_FMA_MATH;
    };

private:
    std::shared_ptr<cudnnContext> handle_;
    std::map<Sizes, std::optional<Choice>> choices_;  ///< by the whole shape, type and arithmetic
};

}  // namespace opscope::gpu
