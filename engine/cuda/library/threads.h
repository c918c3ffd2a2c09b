// How kernels are launched, how a thread finds its work, and how a team of threads adds up.
// Indices are unsigned: a negative step wraps to the right place, and one comparison checks a
// coordinate on both sides.
#pragma once

#include <cuda_runtime.h>

#include <limits>
#include <utility>

#include "engine/cuda/library/kernels.h"

namespace opscope::gpu {

inline constexpr int kThreads = 256;  ///< of every block
inline constexpr int kWarp = 32;

constexpr int64_t divide_up(int64_t value, int64_t step) {
    return (value + step - 1) / step;
}

/// Launches `Team` threads for each of `items`.
template <int Team = 1, typename... Parameters, typename... Arguments>
void launch(const Stream& stream, void (*kernel)(Parameters...), int64_t items,
            const Arguments&... arguments) {
    const int64_t blocks = divide_up(items, kThreads / Team);
    if (blocks > std::numeric_limits<int32_t>::max()) {
        throw std::runtime_error("a tensor is too large for one CUDA grid");
    }
    cudaLaunchConfig_t config{};
    config.gridDim = dim3(static_cast<unsigned>(blocks));
    config.blockDim = dim3(kThreads);
    config.stream = stream.handle;
    check(cudaLaunchKernelEx(&config, kernel, arguments...), "launching a kernel");
}

/// The item of this thread's team. It may lie beyond the last.
template <typename Index, int Team = 1>
__device__ Index own_item() {
    return static_cast<Index>(blockIdx.x) * (kThreads / Team) + threadIdx.x / Team;
}

template <int Team>
__device__ unsigned own_lane() {
    return threadIdx.x % Team;
}

/// Combines one value from each thread of a team of 1, a warp or a block. All get the result.
template <int Team, typename Combine>
__device__ float across_team(float value, const Combine& combine) {
    if constexpr (Team >= kWarp) {
        for (int distance = kWarp / 2; distance > 0; distance /= 2) {
            value = combine(value, __shfl_xor_sync(0xFFFFFFFFU, value, distance));
        }
    }
    if constexpr (Team > kWarp) {
        __shared__ std::array<float, Team / kWarp> of_warps;
        if (own_lane<kWarp>() == 0) {
            of_warps[threadIdx.x / kWarp] = value;
        }
        __syncthreads();
        value = of_warps[0];
        for (int warp = 1; warp < Team / kWarp; ++warp) {
            value = combine(value, of_warps[warp]);
        }
        __syncthreads();  // before the next call writes there
    }
    return value;
}

template <int Team>
__device__ float team_sum(float value) {
    return across_team<Team>(value, [](float a, float b) { return a + b; });
}

/// Calls `make` with a zero of the index type, for the function that runs the task. A kernel whose
/// own scratch memory needs offsets up to `largest` may have to count in 64 bits.
template <typename Make>
Task indexed_task(std::string name, const Target& target, const Make& make, int64_t largest = 0) {
    if (target.index_bits == 32 && largest <= std::numeric_limits<int32_t>::max()) {
        return {std::move(name), make(uint32_t{}), 0, 32};
    }
    return {std::move(name), make(uint64_t{}), 0, 64};
}

using Run = decltype(Task::run);

/// Calls `visitor` with a zero of that size.
template <typename Visitor>
auto visit_size(size_t bytes, const Visitor& visitor) {
    // NOLINTBEGIN(bugprone-branch-clone): the branches differ in type
    switch (bytes) {
        case 1: return visitor(uint8_t{});
        case 2: return visitor(uint16_t{});
        case 4: return visitor(uint32_t{});
        case 8: return visitor(uint64_t{});
        default: throw std::logic_error("no kernel moves elements of this size");
    }
    // NOLINTEND(bugprone-branch-clone)
}

/// An `Extent` in a kernel's own index type.
template <typename Index>
struct Span {
    explicit Span(const Extent& extent)
        : outer(extent.outer), length(extent.length), inner(extent.inner) {}

    Index outer;
    Index length;
    Index inner;
};

}  // namespace opscope::gpu
