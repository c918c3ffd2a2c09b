// Lets a C++ compiler build the CUDA kernels as they are. It comes before each kernel's file.
#pragma once

#include <cuda_fp16.h>
#include <cuda_runtime.h>

#include <bit>
#include <cmath>
#include <functional>
#include <tuple>
#include <vector>

namespace emulator {

struct Position {
    uint3 thread;
    uint3 block;
};

/// Of the thread that is running.
Position& position();
/// Both let the other threads of the block run, until those that take part have arrived.
void barrier();
float shuffle(unsigned lanes, float value, int distance);

/// Queues `body` to run once for each thread.
cudaError_t queue_kernel(const cudaLaunchConfig_t& config, const void* kernel,
                         const std::vector<const void*>& pointers, std::function<void()> body);

template <typename... Parameters, typename... Arguments>
cudaError_t launch(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                   const Arguments&... arguments) {
    static_assert((sizeof(Parameters) + ...) <= 4096, "too much for a kernel's parameters");
    static_assert((std::is_trivially_copyable_v<Parameters> && ...));
    std::vector<const void*> pointers;
    const auto note = [&]<typename T>(const T& argument) {
        if constexpr (std::is_pointer_v<T>) {
            pointers.push_back(argument);
        }
    };
    (note(arguments), ...);
    return queue_kernel(
        *config, reinterpret_cast<const void*>(kernel), pointers,
        [kernel, copies = std::tuple<Parameters...>(arguments...)] { std::apply(kernel, copies); });
}

}  // namespace emulator

// NOLINTBEGIN(bugprone-reserved-identifier): CUDA's own names
#undef __shared__
#undef __launch_bounds__
#define __shared__ static  // blocks run one after another
#define __launch_bounds__(...)
#define threadIdx (emulator::position().thread)
#define blockIdx (emulator::position().block)
#define cudaLaunchKernelEx emulator::launch
#define __syncthreads emulator::barrier
#define __shfl_xor_sync emulator::shuffle
#define __uint_as_float std::bit_cast<float>
#define __float_as_uint std::bit_cast<uint32_t>
#define __fmul_rn(a, b) ((a) * (b))  // the double is built without fused multiply-adds
#define atomicAdd(place, term) (*(place) += (term))
// NOLINTEND(bugprone-reserved-identifier)

using std::isnan;
