// Sorts more events than memory holds.
#pragma once

#include <cstdint>
#include <cstdio>
#include <functional>
#include <memory>
#include <vector>

namespace opscope::storage {

/// An event as a reader found it, on the trace's own clock.
struct RawEvent {
    static constexpr int32_t kUnstated = -2;

    int64_t start_ns = 0;
    int64_t duration_ns = 0;
    /// The same in a launch and in what it launched; 0 for none. An exported run's latency.
    uint64_t link = 0;
    int32_t label = 0;
    int32_t track = 0;
    int32_t details = -1;
    uint16_t rank = 0;        ///< among events of the same start and length, the lower is the outer
    uint16_t device = 0;      ///< whether its track is a device's
    int32_t run = kUnstated;  ///< as an export of ours states it; -1 for none
};

inline constexpr int64_t kDeviceDelayNs = 50'000'000;

/// Gives events back by their start, the outer one first, and otherwise as they came. A device's
/// events come `kDeviceDelayNs` late, and so after their launches even if the two clocks disagree.
class Spool {
public:
    explicit Spool(size_t events_in_memory = size_t{1} << 20) : capacity_(events_in_memory) {}

    void add(const RawEvent& event);
    [[nodiscard]] int64_t size() const { return written_ + std::ssize(buffer_); }
    /// May be called many times.
    void replay(const std::function<void(const RawEvent&)>& visit);

private:
    void spill();

    struct Closer {
        void operator()(std::FILE* file) const { std::fclose(file); }
    };

    size_t capacity_;
    std::vector<RawEvent> buffer_;
    std::unique_ptr<std::FILE, Closer> file_;
    std::vector<int64_t> part_ends_;  ///< each part of the file is sorted
    int64_t written_ = 0;
    bool sorted_ = false;  ///< the buffer
};

}  // namespace opscope::storage
