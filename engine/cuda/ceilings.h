// What large products and a large copy reach on the GPU.
#pragma once

#include <map>
#include <string>

#include "engine/core/tensor.h"

namespace opscope::engine {

/// `peak_bytes_per_s`, `peak_flops` for f32, and `peak_flops_f16` and so on for each other
/// arithmetic that the card has.
std::map<std::string, double> measure_gpu_ceilings();

/// At least `count` random elements on the device. Equal ones would switch few transistors, and so
/// run at a higher clock than a model's do.
Tensor ceiling_operand(DType dtype, int64_t count);

}  // namespace opscope::engine
