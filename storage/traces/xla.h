// The JSON that JAX and TensorFlow 2 write through XLA, whose events have no category.
#pragma once

#include <string_view>

#include "storage/traces/json_fields.h"
#include "storage/traces/trace.h"

namespace opscope::storage {

/// What a track's events are. A device's work is on several tracks, and counts on one.
enum class XlaTrack : uint8_t { None, Host, Work, Summary };

/// `has_streams` is whether the process has a thread that `is_xla_stream`.
XlaTrack xla_track(std::string_view process, std::string_view thread, bool has_streams);
inline bool is_xla_stream(std::string_view thread) {
    return thread.starts_with("Stream #");
}

Label xla_label(const Fields& event, XlaTrack track);

}  // namespace opscope::storage
