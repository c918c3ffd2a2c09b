#include "engine/cpu/decoding/rotation.h"

#include "engine/core/parallel.h"

namespace opscope::engine::own {
namespace {

void rotate_row(const float* x, const float* cosines, const float* sines, float* __restrict out,
                int64_t half) {
    for (int64_t i = 0; i < half; ++i) {
        out[i] = x[i] * cosines[i] - x[half + i] * sines[i];
    }
    for (int64_t i = half; i < 2 * half; ++i) {
        out[i] = x[i] * cosines[i] + x[i - half] * sines[i];
    }
}

}  // namespace

Kernel rotation(const Shape& shape, const Shape& strides) {
    return {.implementation = "loop:rotary", .run = [=](const Buffers& io) {
                const int64_t width = shape[3];
                parallel_for(shape[0] * shape[1] * shape[2], width, [&](Share share) {
                    for (int64_t row = share.begin; row < share.end; ++row) {
                        const int64_t head = row / shape[2];
                        const int64_t angle = head / shape[1] * strides[0] +
                                              head % shape[1] * strides[1] +
                                              row % shape[2] * strides[2];
                        rotate_row(io.in<float>(0) + row * width, io.in<float>(1) + angle,
                                   io.in<float>(2) + angle, io.out<float>() + row * width,
                                   width / 2);
                    }
                });
            }};
}

}  // namespace opscope::engine::own
