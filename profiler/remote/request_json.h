// A request and its progress as JSON, for a recorder on another machine.
#pragma once

#include "profiler/protocol/protocol.h"
#include "profiler/recording/recorder.h"

namespace opscope::profiler {

/// Without the output, the program, `force` and `resume`, which each machine decides for itself.
Json request_to_json(RecordRequest request);
/// Throws if a version of Opscope with other fields wrote it.
RecordRequest request_from_json(const Json& packed);

Json progress_to_json(const Progress& progress);
Progress progress_from_json(const Json& packed);

}  // namespace opscope::profiler
