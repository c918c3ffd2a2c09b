// A model of one operator, from the words of `op:TYPE --shape ... --attr ...`.
#pragma once

#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace opscope::engine {

inline constexpr std::string_view kOperatorPrefix = "op:";

struct OperatorRequest {
    /// ONNX's name or MXNet's. Where they have the same, `mxnet.` before it picks MXNet's.
    std::string type;
    /// Each is [NAME=][TYPE:][const: or input:]SIZES. One that no input's name fits takes the next
    /// free input.
    std::vector<std::string> shapes;
    /// Each is KEY=VALUE: an attribute, or the elements of an input such as Reshape's `shape`.
    std::vector<std::string> attributes;
    /// Whether the data's first axis is left open, and so that of each input which has the same.
    bool open_batch = false;
};

/// MXNet's weights may be left open.
Graph single_operator(const OperatorRequest& request);

}  // namespace opscope::engine
