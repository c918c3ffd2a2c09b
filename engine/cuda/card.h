// What the CUDA library tells of the GPU without taking hold of it, as a `Device` does.
#pragma once

#include <functional>
#include <map>
#include <string>

namespace opscope::gpu {

struct Card {
    std::map<std::string, std::string> facts;  ///< its name, its driver and the libraries
    bool has_tf32 = false;
    bool has_bf16 = false;
    size_t cache_bytes = 0;
    /// Its clocks and temperature now, and 0 or 1 for each reason for which it can be throttled.
    /// What NVML does not tell is left out.
    std::function<std::map<std::string, double>()> read_sensors;
};

/// The library's entry, by this name. It throws if the driver or the device is missing, and says
/// which.
inline constexpr const char* kOpenCard = "opscope_cuda_card";
using OpenCard = const Card* (*)();

}  // namespace opscope::gpu
