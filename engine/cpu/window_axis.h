// One axis of the sliding window of convolution and pooling.
#pragma once

#include <cstdint>

namespace opscope::engine {

struct WindowAxis {
    int64_t input = 1;
    int64_t output = 1;
    int64_t kernel = 1;
    int64_t stride = 1;
    int64_t dilation = 1;
    int64_t pad_begin = 0;
    int64_t pad_end = 0;
};

}  // namespace opscope::engine
