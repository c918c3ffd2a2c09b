#include "engine/load_model.h"

#include "engine/formats/model_files.h"
#include "engine/formats/mxnet/reader.h"
#include "engine/formats/onnx.h"
#include "engine/zoo/zoo.h"

namespace opscope::engine {

Graph load_model(const std::string& model, bool for_others) {
    if (model.starts_with(kZooPrefix)) {
        return zoo_model(model.substr(kZooPrefix.size()));
    }
    return is_mxnet(model) ? read_mxnet(model) : read_onnx(model, for_others);
}

}  // namespace opscope::engine
