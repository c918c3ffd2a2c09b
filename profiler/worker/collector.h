// What the CUDA library offers for watching the GPU. Like device.h, it needs no other library.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace opscope::gpu {

/// What many activities share.
struct Label {
    enum class Kind : uint8_t { Kernel, Memcpy, Memset, Api };

    Kind kind = Kind::Kernel;
    std::string name;
    int64_t stream = -1;  ///< -1 for a call, which the host makes
    std::map<std::string, std::string> details;
};

struct Activity {
    int label = 0;
    uint64_t mark = 0;     ///< the one in force when it was asked for; 0 if that is unknown
    int64_t start_ns = 0;  ///< on the clock of `now_ns`
    int64_t end_ns = 0;
    int launcher = -1;  ///< the position of its call
};

struct Collected {
    std::vector<Label> labels;
    std::vector<Activity> activities;  ///< in order of their start
    int64_t dropped = 0;               ///< records that were lost
    int64_t untimed = 0;               ///< and those that came with no time, or an impossible one
};

/// Between `start` and `stop`, nothing in it waits for the device.
class Collector {
public:
    Collector() = default;
    Collector(const Collector&) = delete;
    Collector& operator=(const Collector&) = delete;
    virtual ~Collector() = default;

    /// Why CUPTI is not in use, if it is not. Each stretch between two marks is then one activity.
    [[nodiscard]] virtual std::string refusal() const = 0;

    /// At most `marks` will follow.
    virtual void start(size_t marks) = 0;
    /// What this thread asks of the GPU from now on belongs to `id`, or with 0 to nothing.
    virtual void mark(uint64_t id) = 0;
    /// Waits for the device.
    virtual Collected stop() = 0;
};

/// The library's entry, by this name. The collector lives as long as the process.
inline constexpr const char* kOpenCollector = "opscope_cuda_collector";
/// Another, which always takes CUDA events, for checking the first.
inline constexpr const char* kOpenEventCollector = "opscope_cuda_event_collector";
using OpenCollector = Collector* (*)();

}  // namespace opscope::gpu
