// The one stream that all work goes to, and the check on each call of the CUDA runtime.
#pragma once

#include <cuda_runtime_api.h>

#include <stdexcept>
#include <string>

#include "engine/cuda/card.h"
#include "engine/cuda/device.h"

namespace opscope::gpu {

inline void check(cudaError_t status, const char* doing) {
    if (status != cudaSuccess) {
        throw std::runtime_error(std::string("CUDA failed in ") + doing + ": " +
                                 cudaGetErrorString(status));
    }
}

/// "13.1", from a number that holds each part times its unit.
inline std::string version_text(size_t number, size_t major_unit, size_t minor_unit) {
    return std::to_string(number / major_unit) + "." +
           std::to_string(number % major_unit / minor_unit);
}

struct Stream {
    cudaStream_t handle = nullptr;
    int multiprocessors = 1;
    Fault* fault = nullptr;  ///< in host memory that kernels can write; a size of 0 means none
};

/// Throws if the driver or the device is missing.
const Card& card();
/// Both open the device if need be.
Device& opened_device();
const Stream& device_stream();

/// What a problem is prepared for.
struct Target {
    Stream stream;
    int index_bits = 64;
};

constexpr int64_t size_of(Type type) {
    switch (type) {
        case Type::I64: return 8;
        case Type::F32:
        case Type::I32: return 4;
        case Type::F16:
        case Type::BF16: return 2;
        default: return 1;
    }
}

}  // namespace opscope::gpu
