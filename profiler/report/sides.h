// Several files on each side of a comparison, where the process is the unit of statistics.
#pragma once

#include "profiler/report/report.h"

namespace opscope::profiler {

/// One profile of files that hold the same cases and builds, or of any number of traces. A single
/// recording or trace stays as it is. Throws if the files do not belong together.
OpenProfile pooled_profile(std::vector<OpenProfile> files);

/// The baseline's profile and the candidate's, if the choice divides the files; else the files.
std::vector<OpenProfile> into_sides(std::vector<OpenProfile> files, const ReportChoice& choice);

/// What the user named: the file itself, or those that were pooled into it.
std::vector<fs::path> sources_of(const OpenProfile& file);

}  // namespace opscope::profiler
