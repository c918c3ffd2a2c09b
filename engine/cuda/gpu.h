// The engine's hold on the GPU: loading the CUDA library, and memory on either side.
#pragma once

#include "engine/core/tensor.h"
#include "engine/cuda/card.h"
#include "engine/cuda/device.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

/// Where a tensor lies.
enum class Place : uint8_t { Host, Device };

/// lib/libopscope-cuda.so beside the program's folder, or what OPSCOPE_CUDA_LIBRARY names.
std::string cuda_library_path();
/// A function of that library, which is loaded if need be.
void* cuda_function(const char* name);

/// Both throw, with what is missing, unless there is a library, a driver and a device.
const gpu::Card& the_card();
gpu::Device& the_gpu();

/// Both throw an `InputError` when there is not that much.
Memory allocate_on_gpu(size_t bytes);
Memory allocate_pinned(size_t bytes);

/// These wait for the device, and so are not for timed runs.
Tensor uploaded(const Tensor& tensor);
Tensor downloaded(const Tensor& on_device);

/// The device's copy of weights, in the `form` that `arrange` gives them. All who ask while one
/// of them holds it share it: the turns of a loop, and the plans for other input sizes.
Tensor weights_on_gpu(const Tensor& weights, const std::string& form = "",
                      const std::function<Tensor()>& arrange = {});

/// The `tag` by which a fault names this node.
int64_t fault_tag(const Node& node);
/// Waits for the device, and throws a `NodeError` for an index that was out of range.
void wait_for_gpu();

}  // namespace opscope::engine
