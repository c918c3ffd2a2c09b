// Cuts a request into parts that can be recorded on different machines, and merges their profiles.
#pragma once

#include "profiler/request/request.h"

namespace opscope::profiler {

/// All builds of one case. A sweep that times the step from one size to the next stays together.
struct RequestPart {
    RecordRequest request;
    int first_case = 0;  ///< its id in the whole recording
    std::string model;   ///< its name there
};

std::vector<RequestPart> parts_of(const RecordRequest& request);

struct PartOutcome {
    fs::path profile;        ///< it may be missing
    bool has_ended = false;  ///< if so, a case that it lacks is one that could not be recorded
};

/// Writes one profile, in which each case keeps its machine. False, and no file, if no part has a
/// trial. It is complete if every part has ended.
bool merge_parts(const RecordRequest& request, const std::vector<RequestPart>& parts,
                 const std::vector<PartOutcome>& outcomes, const std::string& started,
                 const fs::path& output);

}  // namespace opscope::profiler
