// What exporters mean by the names that they give to open axes.
#pragma once

#include "engine/runtime/axis_relations.h"

namespace opscope::engine {

/// Whether it is empty, or like "?" or "None", which axes of any sizes share.
bool is_placeholder(std::string_view name);

/// Whether an exporter made it up, like "unk__6" or "s0", or it is too short to say anything.
bool is_made_up(std::string_view name);

AxisUse use_by_name(std::string_view name);

/// For a name like "past + new" or "2*n" in which all others are among the `numbers` of the axes,
/// and for "total_length" beside "past_length" and "length".
std::optional<Formula> formula_by_name(const std::string& name,
                                       const std::map<std::string, int>& numbers);

}  // namespace opscope::engine
