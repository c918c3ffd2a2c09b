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

// Tensors that differ in their first size are one batch.
std::vector<Tensors> cut_into_batches(const Tensors& stacked, int64_t batch) {
    const int64_t samples = batch_size(stacked);
    if (samples <= batch || !std::ranges::all_of(stacked, [&](const NamedTensor& input) {
            return !input.tensor.shape().empty() && input.tensor.shape()[0] == samples;
        })) {
        return {stacked};
    }
    std::vector<Tensors> batches;
    for (int64_t first = 0; first < samples; first += batch) {
        for (NamedTensor& input : batches.emplace_back(stacked)) {
            TensorType type = input.tensor.type();
            const Memory whole = input.tensor.memory();
            const size_t offset = type.bytes() / samples * first;
            type.shape[0] = std::min(batch, samples - first);
            input.tensor = {type, Memory(whole, whole.get() + offset)};
        }
    }
    return batches;
}

Tensors filled_up(Tensors part, int64_t batch) {
    const int64_t samples = batch_size(part);
    for (NamedTensor& input : part) {
        TensorType type = input.tensor.type();
        if (type.shape.empty() || type.shape[0] != samples || samples >= batch) {
            continue;
        }
        const size_t bytes = type.bytes() / samples;
        type.shape[0] = batch;
        const Tensor whole(type);
        for (int64_t i = 0; i < batch; ++i) {
            std::copy_n(input.tensor.data() + std::min(i, samples - 1) * bytes, bytes,
                        whole.data() + i * bytes);
        }
        input.tensor = whole;
    }
    return part;
}

// "2" comes before "10".
std::string sorting_key(const fs::path& path) {
    constexpr size_t kDigits = 20;
    std::string key;
    std::string digits;
    for (const char c : path.filename().string() + "/") {
        if (c >= '0' && c <= '9') {
            digits += c;
        } else {
            key += digits.empty() ? "" : fmt::format("{:0>{}}", std::exchange(digits, ""), kDigits);
            key += c;
        }
    }
    return key;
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

int64_t batch_size(const Tensors& inputs) {
    return inputs.empty() || inputs[0].tensor.shape().empty()
               ? 1
               : std::max<int64_t>(inputs[0].tensor.shape()[0], 1);
}

int64_t data_set_batch(const Graph& graph, const AxisSizes& dims) {
    const auto axes = graph.inputs.empty() ? std::nullopt : graph.inputs[0].shape;
    const Dimension first = axes && !axes->empty() ? axes->front() : Dimension{};
    int64_t size = first.size.value_or(1);
    for (const auto& [name, given] : dims) {
        require(!first.size && (name == "batch" || name == first.name),
                "--dim {} does not apply: a data set gives the shapes, and only an open batch can "
                "be set",
                name);
        size = given;
    }
    return std::max<int64_t>(size, 1);
}

std::vector<Tensors> read_batches(const Graph& graph, const fs::path& path, int64_t batch,
                                  std::vector<int64_t>* samples) {
    const auto axes = graph.inputs.empty() ? std::nullopt : graph.inputs[0].shape;
    const bool fixed = axes && !axes->empty() && axes->front().size == batch;
    std::vector<fs::path> sets{path};
    if (fs::is_directory(path) && !fs::exists(numbered_input(path, 0))) {
        sets.assign(fs::directory_iterator(path), {});
        std::erase_if(sets, [](const fs::path& entry) {
            const std::string extension = to_lower(entry.extension().string());
            return extension != ".npy" && extension != ".npz" &&
                   !fs::exists(numbered_input(entry, 0));
        });
        std::ranges::sort(sets, {}, sorting_key);
        require(!sets.empty(), "{}: the folder holds no .npy, .npz or input_0.pb", path.string());
    }
    std::vector<Tensors> batches;
    for (const fs::path& set : sets) {
        const Tensors stacked = read_data(graph, set);
        try {
            for (const Tensors& part : cut_into_batches(stacked, batch)) {
                batches.push_back(bind_inputs(graph, fixed ? filled_up(part, batch) : part));
                if (samples != nullptr) {
                    samples->push_back(batch_size(part));
                }
            }
        } catch (const InputError& error) {
            reject("{}: {}", set.string(), error.what());
        }
    }
    return batches;
}

}  // namespace opscope::engine
