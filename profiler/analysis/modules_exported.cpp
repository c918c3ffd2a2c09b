#include "profiler/analysis/modules_exported.h"

#include <algorithm>

#include "common/text.h"
#include "engine/formats/onnx_survey.h"
#include "profiler/analysis/modules.h"

namespace opscope::profiler {
namespace {

// "/layer1/layer1.0/conv1/Conv" lies in "layer1.0.conv1": a numbered scope repeats its parent's.
std::string module_in_name(const std::string& name) {
    std::vector<std::string> scopes = split(name.substr(1), "/");
    scopes.pop_back();
    std::vector<std::string> pieces;
    for (const std::string& scope : scopes) {
        if (!pieces.empty() && scope.starts_with(pieces.back() + ".")) {
            pieces.pop_back();
        }
        pieces.push_back(scope);
    }
    return pieces.empty() ? kRootModule : join(pieces, ".");
}

// "['', 'layer1', 'layer1.0', 'relu_1']" ends with the innermost module and the operator.
std::string module_in_scopes(const std::string& scopes) {
    const std::vector<std::string> pieces = split(scopes, "'");
    const std::string path = pieces.size() < 5 ? "" : pieces[pieces.size() - 4];
    return path.empty() || path.starts_with("_empty_nn_module") ? kRootModule : path;
}

}  // namespace

void add_exported_modules(std::vector<storage::SourceNode>& nodes, const std::string& model) {
    const auto scopes = to_lower(model).ends_with(".onnx")
                            ? engine::node_metadata(model, "pkg.torch.onnx.name_scopes")
                            : std::map<std::string, std::string>{};
    for (storage::SourceNode& node : nodes) {
        if (!node.module.empty()) {
            continue;
        }
        if (const auto found = scopes.find(node.name.substr(0, node.name.rfind(":grad")));
            found != scopes.end()) {
            node.module = module_in_scopes(found->second);
            // A convolution gets the scopes of a BatchNorm that was folded into it.
            const auto weight = std::ranges::find_if(
                node.tensors, [](const std::string& name) { return name.ends_with(".weight"); });
            if (weight != node.tensors.end() && node.type.starts_with("Conv")) {
                node.module = weight->substr(0, weight->rfind('.'));
            }
        } else if (node.name.starts_with('/')) {
            node.module = module_in_name(node.name);
        }
    }
}

}  // namespace opscope::profiler
