#include "engine/load_model.h"

#include "engine/formats/language_files.h"
#include "engine/formats/model_files.h"
#include "engine/formats/mxnet/reader.h"
#include "engine/formats/onnx.h"
#include "engine/zoo/zoo.h"

namespace opscope::engine {

Graph load_model(const std::string& model, bool for_others) {
    if (model.starts_with(kZooPrefix)) {
        return zoo_model(model.substr(kZooPrefix.size()));
    }
    require(!has_generation_settings(model),
            "{}: is a language model's folder; add --generate N, or name one ONNX file in it",
            model);
    return is_mxnet(model) ? read_mxnet(model) : read_onnx(model, for_others);
}

LanguageModel load_language_model(const std::string& model, bool for_others) {
    if (model.starts_with(kZooPrefix)) {
        return {load_model(model)};
    }
    const LanguageFiles files = find_language_files(model);
    const auto read = [&](const fs::path& path) {
        return path.empty() ? std::nullopt : std::optional(load_model(path, for_others));
    };
    LanguageModel whole{load_model(files.decoder, for_others), read(files.first_decoder),
                        read(files.encoder), files.start_token, files.head_width};
    share_equal_weights(whole);
    return whole;
}

}  // namespace opscope::engine
