// The order of an ONNX graph's nodes. The format asks for one in which they can run, and some tools
// do not keep to that.
#pragma once

#include "onnx_schema.pb.h"

namespace opscope::engine {

/// Puts each node after those whose results it or its subgraphs read, and moves no other. Throws if
/// they form a cycle.
void sort_nodes(google::protobuf::RepeatedPtrField<onnx::Node>& nodes);

}  // namespace opscope::engine
