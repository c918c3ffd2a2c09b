// What an ONNX node calls: a row of the operator table, or a function that the model defines.
#pragma once

#include <map>
#include <string>
#include <tuple>

#include "onnx_schema.pb.h"

namespace opscope::engine {

bool is_default_domain(const std::string& domain);
/// As in the operator table: "Conv", or "com.microsoft.QGemm".
std::string qualified_op(const onnx::Node& node);
bool has_operator(const onnx::Node& node);

class Functions {
public:
    explicit Functions(const onnx::Model& model);

    /// Null where the model defines none for this node.
    [[nodiscard]] const onnx::Function* find(const onnx::Node& call) const;

private:
    std::map<std::tuple<std::string, std::string, std::string>, const onnx::Function*> by_name_;
};

/// The function's nodes, with the call's attributes in place of the references to them.
google::protobuf::RepeatedPtrField<onnx::Node> instantiate(const onnx::Function& function,
                                                           const onnx::Node& call);

}  // namespace opscope::engine
