// The double of NVML. Its GPU lies at 0000:3B:00.0, and has no thermometer.
#include <string_view>

#include "tests/cuda/double/machine.h"

using emulator::Machine;

namespace {

constexpr int kInvalidArgument = 2;

bool is_the_gpu(const void* device) {
    return device == &Machine::only();
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): the library's names
#pragma GCC visibility push(default)
extern "C" {

int nvmlInit_v2() {
    return 0;
}

int nvmlDeviceGetHandleByPciBusId_v2(const char* place, void** device) {
    *device = &Machine::only();
    return std::string_view(place) == "00000000:3B:00.0" ? 0 : kInvalidArgument;
}

int nvmlDeviceGetMaxClockInfo(void* device, int type, unsigned* mhz) {
    *mhz = type == 2 ? 2600 : 2000;
    return is_the_gpu(device) ? 0 : kInvalidArgument;
}

int nvmlDeviceGetClockInfo(void* device, int type, unsigned* mhz) {
    const int status = nvmlDeviceGetMaxClockInfo(device, type, mhz);
    *mhz -= type == 1 && Machine::only().is("throttled") ? 700 : 0;
    return status;
}

// Idleness, and perhaps the power cap.
int nvmlDeviceGetCurrentClocksEventReasons(void* device, unsigned long long* reasons) {
    *reasons = Machine::only().is("throttled") ? 0x5 : 0x1;
    return is_the_gpu(device) ? 0 : kInvalidArgument;
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-identifier-naming)
