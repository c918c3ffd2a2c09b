// The part of inputs.h that reads files.
#include <algorithm>

#include "common/text.h"
#include "engine/formats/npy.h"
#include "engine/formats/onnx.h"
#include "engine/runtime/inputs.h"

namespace opscope::engine {
namespace {

fs::path numbered_input(const fs::path& folder, size_t number) {
    return folder / fmt::format("input_{}.pb", number);
}

// How many batches of the usual size the tensors hold, or 1 if they do not divide so.
int64_t count_batches(const Tensors& stacked, const Tensors& usual) {
    if (stacked.empty() || usual.empty() || usual[0].tensor.shape().empty()) {
        return 1;
    }
    const int64_t batch = std::max<int64_t>(usual[0].tensor.shape()[0], 1);
    const int64_t samples = stacked[0].tensor.shape().empty() ? 0 : stacked[0].tensor.shape()[0];
    const bool aligned = std::ranges::all_of(stacked, [&](const NamedTensor& input) {
        return !input.tensor.shape().empty() && input.tensor.shape()[0] == samples;
    });
    return aligned && samples > 0 && samples % batch == 0 ? samples / batch : 1;
}

Tensors batch_of(Tensors stacked, int64_t number, int64_t count) {
    for (NamedTensor& input : stacked) {
        if (count > 1) {
            TensorType type = input.tensor.type();
            type.shape[0] /= count;
            const Memory& whole = input.tensor.memory();
            input.tensor = {type, Memory(whole, whole.get() + number * type.bytes())};
        }
    }
    return stacked;
}

}  // namespace

Tensors read_data(const Graph& graph, const fs::path& path) {
    const auto declared = [&](size_t i) {
        return i < graph.inputs.size() ? graph.inputs[i] : GraphInput{};
    };
    if (fs::is_directory(path)) {
        Tensors tensors;
        while (fs::exists(numbered_input(path, tensors.size()))) {
            tensors.push_back(
                read_onnx_value(numbered_input(path, tensors.size()), declared(tensors.size())));
        }
        require(!tensors.empty(), "{}: the folder holds no input_0.pb", path.string());
        return tensors;
    }
    const std::string kind = apparent_kind(path);
    const std::string extension = to_lower(path.extension().string());
    if (kind.starts_with("a zip")) {
        return read_npz(path);
    }
    if (kind.empty() && extension == ".pb") {
        return {read_onnx_value(path, declared(0))};
    }
    require(kind.starts_with("a NumPy"),
            "{}: is not input data{}; give an .npy or .npz file, or a folder with input_0.pb",
            path.string(), kind.empty() ? "" : " (it seems to be " + kind + ")");
    return {{"", read_npy(path)}};
}

std::vector<Tensors> read_batches(const Graph& graph, const fs::path& path, const Tensors& usual) {
    std::vector<fs::path> sets{path};
    if (fs::is_directory(path) && !fs::exists(numbered_input(path, 0))) {
        sets.assign(fs::directory_iterator(path), {});
        std::erase_if(sets, [](const fs::path& entry) {
            const std::string extension = to_lower(entry.extension().string());
            return extension != ".npy" && extension != ".npz" &&
                   !fs::exists(numbered_input(entry, 0));
        });
        std::ranges::sort(sets);
        require(!sets.empty(), "{}: the folder holds no .npy, .npz or input_0.pb", path.string());
    }
    std::vector<Tensors> batches;
    for (const fs::path& set : sets) {
        const Tensors stacked = read_data(graph, set);
        const int64_t count = count_batches(stacked, usual);
        try {
            for (int64_t number = 0; number < count; ++number) {
                batches.push_back(bind_inputs(graph, batch_of(stacked, number, count)));
            }
        } catch (const InputError& error) {
            reject("{}: {}", set.string(), error.what());
        }
    }
    return batches;
}

}  // namespace opscope::engine
