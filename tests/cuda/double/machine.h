// A stand-in for a GPU, behind the doubles of the CUDA libraries. Nothing that it times is real.
//
// Work waits in a queue until the host synchronises, and the device's memory is closed to the host
// at all other times. So a missing wait gives wrong results, and a stray read a crash.
//
// OPSCOPE_DOUBLE gives it one trait:
//   the machine  no-driver, old-driver, no-device, sm_75, throttled, memory=BYTES,
//                without=LIBRARY, exclusive=FILE (whose lock stands for the GPU)
//   its work     fail=N (the Nth call fails), skip=KERNEL (which then computes nothing)
//   CUPTI        no-cupti (it refuses), drop (every eighth kernel's record is lost), no-marks,
//                other-clock, late (by 90 ms), long (marked work, by 150 us)
#pragma once

#include <cuda_runtime_api.h>
#include <library_types.h>

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace emulator {

/// Each kernel and copy takes this long on the device's own clock.
inline constexpr int64_t kWorkNs = 100;

/// What a profiler would be told.
struct Work {
    std::string kernel;  ///< empty for a copy
    unsigned grid = 1;
    unsigned block = 1;
    size_t bytes = 0;
    cudaMemcpyKind direction = cudaMemcpyDefault;
};

class Machine {
public:
    static Machine& only();

    [[nodiscard]] bool is(const std::string& fault) const { return fault_ == fault; }
    /// What follows `KEY=` in the trait, if that has this key.
    [[nodiscard]] std::string value_of(const std::string& key) const {
        return fault_.starts_with(key + "=") ? fault_.substr(key.size() + 1) : "";
    }
    /// Counts a call that can fail.
    bool fails_now() { return ++calls_ == failing_call_; }

    /// Full of NaN, and null when there is no room.
    void* allocate(size_t bytes);
    bool release(void* block);
    /// Whether one block holds all of these bytes.
    [[nodiscard]] bool on_device(const void* first, size_t bytes) const;

    [[nodiscard]] cudaStream_t stream() { return reinterpret_cast<cudaStream_t>(this); }
    /// False for any stream but the one.
    bool queue(cudaStream_t given, const Work& work, std::function<void()> body);
    void drain();
    /// When the device would reach what is queued next.
    [[nodiscard]] int64_t next_start_ns() const;

    size_t number_of(const void* kernel) {
        return kernels_.try_emplace(kernel, kernels_.size()).first->second;
    }

    std::map<const char*, size_t> pinned;
    int stalls =
        0;  ///< how often the host has waited, or has copied from memory that is not pinned
    std::function<void(const Work&, int64_t call_ns, int64_t start_ns)> watcher;

private:
    Machine();

    std::string fault_;
    int64_t calls_ = 0;
    int64_t failing_call_ = 0;
    size_t room_ = size_t{8} << 30;
    char* memory_ = nullptr;
    size_t used_ = 0;  // addresses are never given out again
    std::map<const char*, size_t> blocks_;
    std::vector<std::function<void()>> queue_;
    int64_t busy_until_ns_ = 0;
    std::map<const void*, size_t> kernels_;
};

/// An element of a library's tensor.
float element(const void* data, int64_t at, cudaDataType type);

}  // namespace emulator
