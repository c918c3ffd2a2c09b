// The JSON form of the profile's types, which the file and the worker protocol share.
// A field that is missing keeps its default, and one that is unknown is passed over.
#pragma once

#include <nlohmann/json.hpp>

#include "storage/profile.h"

namespace opscope::storage {

// NOLINTBEGIN: the library's macros
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(TensorInfo, name, dtype, shape, layout)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(SourceNode, name, type, tensors, shape, module)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(Operator, name, type, implementation, conversion,
                                                nodes, inputs, outputs, flops, bytes, keys, phase,
                                                forward)
// NOLINTEND

/// One line. Bytes that are not UTF-8, as a model's names may hold, become U+FFFD.
inline std::string json_text(const nlohmann::json& value) {
    return value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace opscope::storage
