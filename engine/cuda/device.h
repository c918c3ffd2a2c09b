// The border between Opscope and libopscope-cuda.so, which alone links the CUDA libraries.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "engine/cuda/problems.h"

namespace opscope::gpu {

/// Device addresses on 16-byte borders, or null for what is left out.
struct Operands {
    std::array<const void*, 9> inputs{};
    std::array<void*, 5> outputs{};
    std::byte* scratch = nullptr;

    template <typename T = void>
    [[nodiscard]] const T* in(size_t i) const {
        return static_cast<const T*>(inputs[i]);
    }
    template <typename T = void>
    [[nodiscard]] T* out(size_t i = 0) const {
        return static_cast<T*>(outputs[i]);
    }
};

/// A prepared problem. Running it only queues work on the device's one stream.
struct Task {
    std::string name;
    std::function<void(const Operands&)> run;
    size_t scratch_bytes = 0;
    int index_bits = 0;  ///< of its own kernels' arithmetic; 0 for a library's
};

/// An index that a kernel found out of range.
struct Fault {
    int64_t tag = 0;
    int64_t index = 0;
    int64_t size = 0;
};

enum class Direction : uint8_t { ToDevice, ToHost, WithinDevice };

/// For one thread at a time. A call that CUDA refuses throws `std::runtime_error`.
class Device {
public:
    Device() = default;
    Device(const Device&) = delete;
    Device& operator=(const Device&) = delete;
    virtual ~Device() = default;

    /// The card, its driver and the libraries.
    [[nodiscard]] virtual std::map<std::string, std::string> describe() const = 0;

    /// Null if there is not that much. Freeing either kind waits for the work in the queue.
    virtual std::shared_ptr<std::byte> allocate(size_t bytes) = 0;
    /// Pinned host memory, which a copy reaches without holding up the host.
    virtual std::shared_ptr<std::byte> allocate_on_host(size_t bytes) = 0;
    /// The most device memory that was allocated at once.
    [[nodiscard]] virtual size_t peak_bytes() const = 0;

    /// Queues a copy.
    virtual void copy(void* to, const void* from, size_t bytes, Direction direction) = 0;
    /// Waits for all work, and tells of the last fault in it.
    virtual std::optional<Fault> synchronize() = 0;

    /// `index_bits` is 32 or 64. Nothing for bf16 on a card that lacks it, or for a convolution
    /// that cuDNN cannot do.
    virtual std::optional<Task> prepare(const Problem& problem, int index_bits) = 0;
};

/// The library's entry, by this name. It throws if the driver or the device is missing, and says
/// which. The device lives as long as the process.
inline constexpr const char* kOpenDevice = "opscope_cuda_device";
using OpenDevice = Device* (*)();

}  // namespace opscope::gpu
