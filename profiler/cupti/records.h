// Decodes CUPTI's buffers, and joins each kernel and copy to its call and its mark.
#pragma once

#include <optional>
#include <span>
#include <unordered_map>

#include "profiler/cupti/api.h"
#include "profiler/worker/collector.h"

namespace opscope::gpu {

/// Marks are external correlation ids of this kind.
inline constexpr CUpti_ExternalCorrelationKind kMarkKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0;

/// Both clocks at one moment.
struct ClockReading {
    int64_t host_ns = 0;
    uint64_t cupti_ns = 0;
};

/// Ties CUPTI's clock, which is the calendar's on most systems, to `now_ns`. CUPTI can be given a
/// clock, but some versions then leave the device's records on their own.
struct ClockLink {
    ClockReading first;  ///< before the records
    ClockReading last;   ///< and after them

    /// Nothing for a time far outside the two readings, or if the calendar was set between them.
    [[nodiscard]] std::optional<int64_t> on_host(uint64_t cupti_ns) const;
};

/// Records come in no order, so all are gathered before any is joined.
class Records {
public:
    explicit Records(const ClockLink& clocks) : clocks_(clocks) {}

    /// The valid part of a buffer. What follows a bad record in it counts as one dropped.
    void add(std::span<uint8_t> buffer);
    [[nodiscard]] Collected joined() &&;

private:
    struct Timed {
        Activity activity;
        uint32_t correlation = 0;
        uint32_t runtime_correlation = 0;  // of a copy that the runtime asked for
    };
    using Key = std::vector<int64_t>;

    void decode(const CUpti_Activity& record);
    template <typename Record, typename Make>
    void add_timed(const Record& record, const Key& key, const Make& make_label,
                   uint32_t runtime_correlation = 0);

    ClockLink clocks_;
    Collected collected_;
    std::vector<Timed> timed_;
    std::map<Key, int> labels_;
    std::unordered_map<uint32_t, uint64_t> marks_;  // by correlation id
};

}  // namespace opscope::gpu
