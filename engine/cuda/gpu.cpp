#include "engine/cuda/gpu.h"

#include <dlfcn.h>

#include "common/environment.h"
#include "common/files.h"
#include "engine/cuda/nvidia_libraries.h"

namespace opscope::engine {
namespace {

// What is the process's, as the device is.
struct Shared {
    struct Weights {
        std::weak_ptr<std::byte> source;  // its address alone could have been given out again
        std::weak_ptr<std::byte> copy;
        TensorType type;
    };

    std::map<std::pair<const std::byte*, std::string>, Weights> weights;
    std::map<std::string, int64_t> tags;  // by a node's label
    std::vector<Node> tagged;
};

Shared& shared() {
    static Shared only;
    return only;
}

void* load_library() {
    const std::string path = cuda_library_path();
    if (!fs::exists(path)) {
        throw std::runtime_error(fmt::format(
            "{} is missing; it is built wherever the CUDA Toolkit and cuDNN are found", path));
    }
    return gpu::load_cuda_library(path);
}

Memory required(Memory memory, size_t bytes, std::string_view kind) {
    require(memory != nullptr, "needs {} MiB of {} memory, which is more than is free",
            (bytes >> 20U) + 1, kind);
    return memory;
}

}  // namespace

std::string cuda_library_path() {
    if (const std::string given = environment("OPSCOPE_CUDA_LIBRARY"); !given.empty()) {
        return fs::absolute(given);
    }
    return fs::read_symlink("/proc/self/exe").parent_path().parent_path() /
           "lib/libopscope-cuda.so";
}

void* cuda_function(const char* name) {
    static void* const library = load_library();
    void* function = dlsym(library, name);
    if (function == nullptr) {
        throw std::runtime_error(
            fmt::format("{} is not Opscope's CUDA library", cuda_library_path()));
    }
    return function;
}

const gpu::Card& the_card() {
    return *reinterpret_cast<gpu::OpenCard>(cuda_function(gpu::kOpenCard))();
}

gpu::Device& the_gpu() try {
    static gpu::Device& device =
        *reinterpret_cast<gpu::OpenDevice>(cuda_function(gpu::kOpenDevice))();
    return device;
} catch (const std::runtime_error& error) {
    throw std::runtime_error(fmt::format("backend=cuda cannot run: {}", error.what()));
}

Memory allocate_on_gpu(size_t bytes) {
    return required(the_gpu().allocate(bytes), bytes, "GPU");
}

Memory allocate_pinned(size_t bytes) {
    return required(the_gpu().allocate_on_host(bytes), bytes, "pinned");
}

Tensor uploaded(const Tensor& tensor) {
    Tensor copy(tensor.type(), allocate_on_gpu(tensor.type().bytes()));
    the_gpu().copy(copy.data(), tensor.data(), tensor.type().bytes(), gpu::Direction::ToDevice);
    wait_for_gpu();
    return copy;
}

Tensor downloaded(const Tensor& on_device) {
    Tensor copy(on_device.type());
    the_gpu().copy(copy.data(), on_device.data(), copy.type().bytes(), gpu::Direction::ToHost);
    wait_for_gpu();
    return copy;
}

Tensor weights_on_gpu(const Tensor& weights, const std::string& form,
                      const std::function<Tensor()>& arrange) {
    Shared::Weights& known = shared().weights[{weights.data(), form + weights.type().text()}];
    if (const Memory copy = known.copy.lock(); copy && !known.source.expired()) {
        return {known.type, copy};
    }
    Tensor copy = uploaded(arrange ? arrange() : weights);
    known = {weights.memory(), copy.memory(), copy.type()};
    return copy;
}

int64_t fault_tag(const Node& node) {
    const auto [entry, is_new] = shared().tags.try_emplace(node.label(), shared().tagged.size());
    if (is_new) {
        shared().tagged.push_back({.op = node.type(), .name = node.name, .sources = node.sources});
    }
    return entry->second;
}

void wait_for_gpu() {
    if (const std::optional<gpu::Fault> fault = the_gpu().synchronize()) {
        throw NodeError(shared().tagged.at(fault->tag),
                        InputError(fmt::format(
                            "index {} is out of range for an axis of size {}; check the input data",
                            fault->index, fault->size)));
    }
}

}  // namespace opscope::engine
