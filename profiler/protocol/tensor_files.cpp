#include "profiler/protocol/tensor_files.h"

#include "engine/formats/npy.h"
#include "engine/formats/onnx.h"
#include "engine/runtime/inputs.h"
#include "profiler/protocol/temporary_file.h"

namespace opscope::profiler {

Json save_tensor(const std::string& name, const engine::Tensor& tensor, const fs::path& folder,
                 const std::string& stem) {
    const fs::path path = folder / (stem + ".npy");
    write_temporary_file(path, engine::encode_npy(tensor));
    return {{"name", name},
            {"path", path.string()},
            {"dtype", name_of(tensor.type().dtype)},
            {"shape", tensor.shape()}};
}

Json save_tensors(const engine::Tensors& tensors, const fs::path& folder,
                  const std::string& prefix) {
    Json files = Json::array();
    for (const engine::NamedTensor& entry : engine::flattened(tensors)) {
        files.push_back(
            save_tensor(entry.name, entry.tensor, folder, prefix + std::to_string(files.size())));
    }
    return files;
}

void save_data_set(std::span<const engine::Tensors> batches, const fs::path& folder) {
    for (size_t number = 0; number < batches.size(); ++number) {
        const fs::path own = folder / std::to_string(number);
        fs::create_directories(own);
        for (size_t i = 0; i < batches[number].size(); ++i) {
            write_temporary_file(own / fmt::format("input_{}.pb", i),
                                 engine::encode_onnx_value(batches[number][i]));
        }
    }
}

engine::Tensor load_tensor(const Json& file) {
    return engine::read_npy(file.at("path").get<std::string>());
}

engine::Tensors load_tensors(const engine::Graph& graph, const Json& files) {
    engine::Tensors tensors;
    for (const Json& file : files) {
        tensors.push_back({file.at("name"), load_tensor(file)});
    }
    return engine::bind_inputs(graph, tensors);
}

}  // namespace opscope::profiler
