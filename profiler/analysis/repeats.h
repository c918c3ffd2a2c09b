// The operators that do the same job in each of a model's repeated layers.
#pragma once

#include "profiler/analysis/modules.h"

namespace opscope::profiler {

/// For each operator, a name that it shares with its namesakes in the other layers, with a star for
/// the layer's number, or an empty one if it has none. Where one module holds several types of
/// operators, the name ends in the type.
std::vector<std::string> repeat_names(const std::vector<ModulePath>& paths,
                                      const std::vector<std::string>& types);

}  // namespace opscope::profiler
