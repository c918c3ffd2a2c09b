// Which GPU there is, and its sensors. None of these calls makes a context.
#include <cudnn.h>
#include <dlfcn.h>

#include <cstdio>

#include "common/environment.h"
#include "engine/cuda/library/stream.h"

namespace opscope::gpu {
namespace {

void require_device() {
    int count = 0;  // which a missing driver leaves as it is
    const cudaError_t status = cudaGetDeviceCount(&count);
    if (status == cudaErrorNoDevice || (status == cudaSuccess && count == 0)) {
        throw std::runtime_error(
            "there is an NVIDIA driver, but no CUDA device; check `nvidia-smi` and "
            "CUDA_VISIBLE_DEVICES");
    }
    if (status == cudaErrorInsufficientDriver || status == cudaErrorStubLibrary) {
        int driver = 0;
        if (status == cudaErrorStubLibrary || cudaDriverGetVersion(&driver) != cudaSuccess ||
            driver == 0) {
            throw std::runtime_error("there is no NVIDIA driver; install one for CUDA " +
                                     version_text(CUDART_VERSION, 1000, 10));
        }
        throw std::runtime_error("the NVIDIA driver is for CUDA " + version_text(driver, 1000, 10) +
                                 "; install one for " + version_text(CUDART_VERSION, 1000, 10));
    }
    check(status, "looking for a device");
}

// NVML comes with the driver, and not every toolkit has its header. The numbers are from nvml.h.
class Sensors {
public:
    // By its place on the bus, since NVML's numbering ignores CUDA_VISIBLE_DEVICES.
    explicit Sensors(const cudaDeviceProp& properties) {
        std::array<char, 32> place{};
        std::snprintf(place.data(), place.size(), "%08X:%02X:%02X.0", properties.pciDomainID,
                      properties.pciBusID, properties.pciDeviceID);
        if (!call("nvmlInit_v2") || !call("nvmlDeviceGetHandleByPciBusId_v2",
                                          static_cast<const char*>(place.data()), &device_)) {
            device_ = nullptr;
        }
    }

    [[nodiscard]] std::map<std::string, double> read() const {
        struct Gauge {
            const char* name;
            const char* function;
            int which;
        };
        static constexpr std::array kGauges{Gauge{"gpu_sm_mhz", "nvmlDeviceGetClockInfo", 1},
                                            Gauge{"gpu_memory_mhz", "nvmlDeviceGetClockInfo", 2},
                                            Gauge{"gpu_max_sm_mhz", "nvmlDeviceGetMaxClockInfo", 1},
                                            Gauge{"gpu_celsius", "nvmlDeviceGetTemperature", 0}};
        static constexpr std::array kReasons{
            std::pair{"gpu_throttled_setting", 0x102U}, std::pair{"gpu_throttled_power", 0x04U},
            std::pair{"gpu_throttled_hardware", 0x88U}, std::pair{"gpu_throttled_sync", 0x10U},
            std::pair{"gpu_throttled_thermal", 0x60U}};
        std::map<std::string, double> readings;
        if (device_ == nullptr) {
            return readings;
        }
        if (unsigned long long active = 0;
            call("nvmlDeviceGetCurrentClocksEventReasons", device_, &active)) {
            for (const auto& [name, bits] : kReasons) {
                readings[name] = (active & bits) != 0 ? 1 : 0;
            }
        }
        for (const auto& [name, function, which] : kGauges) {
            if (unsigned value = 0; call(function, device_, which, &value)) {
                readings[name] = value;
            }
        }
        return readings;
    }

private:
    template <typename... Arguments>
    bool call(const char* name, Arguments... arguments) const {
        void* function = library_ == nullptr ? nullptr : dlsym(library_, name);
        return function != nullptr &&
               reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) == 0;
    }

    void* library_ = dlopen("libnvidia-ml.so.1", RTLD_NOW);
    void* device_ = nullptr;
};

Card first_card() {
    require_device();
    cudaDeviceProp properties{};
    int driver = 0;
    int runtime = 0;
    check(cudaGetDeviceProperties(&properties, 0), "describing the device");
    check(cudaDriverGetVersion(&driver), "telling the driver's version");
    check(cudaRuntimeGetVersion(&runtime), "telling its version");
    const int capability = properties.major * 10 + properties.minor;
    return {{{"gpu", std::string(properties.name) + ", sm_" + std::to_string(capability) + ", " +
                         std::to_string(properties.totalGlobalMem >> 20U) + " MiB"},
             {"cuda", version_text(runtime, 1000, 10)},
             {"cuda driver", version_text(driver, 1000, 10)},
             {"cudnn", version_text(cudnnGetVersion(), 10000, 100)}},
            capability >= 80 && environment("NVIDIA_TF32_OVERRIDE") != "0",
            capability >= 80,
            static_cast<size_t>(properties.l2CacheSize),
            [properties] {
                static const Sensors sensors(properties);
                return sensors.read();
            }};
}

}  // namespace

const Card& card() {
    static const Card only = first_card();
    return only;
}

extern "C" [[gnu::visibility("default")]] const Card* opscope_cuda_card() {
    return &card();
}

}  // namespace opscope::gpu
