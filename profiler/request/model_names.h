// What a profile calls the models of a recording.
#pragma once

#include <map>
#include <string>

#include "profiler/request/request.h"

namespace opscope::profiler {

/// By the model as the request has it. A file has its base name or, if others share that, the
/// shortest tail of its path that tells them apart. A tail reaches no home folder and names no
/// account; where only those differ, the later files are numbered.
std::map<std::string, std::string> model_names(const RecordRequest& request);

}  // namespace opscope::profiler
