// Finds NVIDIA's libraries, which are never part of Opscope. It is compiled into the CUDA library
// too, and so needs only the standard one.
#pragma once

#include <string>

namespace opscope::gpu {

/// A handle for `dlsym`, or null. Looks where the system's loader does, then in the CUDA toolkits,
/// and then in the `nvidia-*` packages of the `python3` on the path.
void* load_nvidia_library(const std::string& name);

/// Loads libopscope-cuda.so with the libraries that it links. Throws with what is missing.
void* load_cuda_library(const std::string& path);

}  // namespace opscope::gpu
