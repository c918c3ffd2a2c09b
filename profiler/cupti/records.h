// Decodes CUPTI's buffers, and joins each kernel and copy to its call and its mark.
#pragma once

#include <cupti.h>

#include <span>
#include <unordered_map>

#include "profiler/worker/collector.h"

namespace opscope::gpu {

/// Marks are external correlation ids of this kind.
inline constexpr CUpti_ExternalCorrelationKind kMarkKind = CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM0;

/// Records come in no order, so all are gathered before any is joined.
class Records {
public:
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

    Collected collected_;
    std::vector<Timed> timed_;
    std::map<Key, int> labels_;
    std::unordered_map<uint32_t, uint64_t> marks_;  // by correlation id
};

}  // namespace opscope::gpu
