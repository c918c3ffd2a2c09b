#include "engine/load_model.h"

#include "common/text.h"
#include "engine/formats/mxnet/reader.h"
#include "engine/formats/onnx.h"
#include "engine/zoo/zoo.h"

namespace opscope::engine {

Graph load_model(const std::string& model, bool for_others) {
    if (model.starts_with(kZooPrefix)) {
        return zoo_model(model.substr(kZooPrefix.size()));
    }
    const std::string extension = to_lower(fs::path(model).extension().string());
    if (extension != ".json" && extension != ".params") {
        return read_onnx(model, for_others);
    }
    require(!for_others, "{}: is an MXNet model, and other runtimes take only ONNX", model);
    return read_mxnet(model);
}

}  // namespace opscope::engine
