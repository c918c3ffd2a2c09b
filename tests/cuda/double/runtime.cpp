// The double of the CUDA runtime.
#include <fcntl.h>
#include <sys/file.h>

#include <cstring>

#include "tests/cuda/double/machine.h"

using emulator::Machine;

struct CUevent_st {  // NOLINT(readability-identifier-naming): CUDA's name
    int64_t time_ns = 0;
};

namespace {

// Does `work`, which tells whether its arguments were valid, unless this call is to fail.
template <typename Work>
cudaError_t call(const Work& work) {
    if (Machine::only().fails_now()) {
        return cudaErrorUnknown;
    }
    return work(Machine::only()) ? cudaSuccess : cudaErrorInvalidValue;
}

bool is_pinned(const Machine& machine, const void* address) {
    const auto next = machine.pinned.upper_bound(static_cast<const char*>(address));
    return next != machine.pinned.begin() &&
           address < std::prev(next)->first + std::prev(next)->second;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] int double_stalls() {
    return Machine::only().stalls;
}

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cudaGetErrorString(cudaError_t error) {
    return error == cudaErrorUnknown ? "a planted failure" : "the double refuses this call";
}

cudaError_t cudaGetLastError() {
    return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
    const Machine& machine = Machine::only();
    if (machine.is("no-driver") || machine.is("old-driver")) {
        return cudaErrorInsufficientDriver;
    }
    *count = machine.is("no-device") ? 0 : 1;
    return *count == 0 ? cudaErrorNoDevice : call([](Machine&) { return true; });
}

cudaError_t cudaDriverGetVersion(int* version) {
    *version = Machine::only().is("old-driver") ? 11040 : CUDART_VERSION;
    *version = Machine::only().is("no-driver") ? 0 : *version;
    return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
    *version = CUDART_VERSION;
    return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
    const bool old = Machine::only().is("sm_75");
    *properties = {
        .name = "a test double", .major = old ? 7 : 9, .minor = old ? 5 : 0, .pciBusID = 0x3B};
    return call([&](Machine&) { return device == 0; });
}

// With one multiprocessor, small tensors take the paths that large ones take on a real GPU.
cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr which, int device) {
    return call([&](Machine& machine) {
        const bool shared = machine.value_of("exclusive").empty();
        const int mode = shared ? cudaComputeModeDefault : cudaComputeModeExclusiveProcess;
        *value = which == cudaDevAttrComputeMode ? mode : 1;
        return device == 0 &&
               (which == cudaDevAttrComputeMode || which == cudaDevAttrMultiProcessorCount);
    });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
    const std::string lock = Machine::only().value_of("exclusive");
    if (!lock.empty() && flock(open(lock.c_str(), O_RDONLY | O_CLOEXEC), LOCK_EX | LOCK_NB) != 0) {
        return cudaErrorDevicesUnavailable;
    }
    *stream = Machine::only().stream();
    return call([](Machine&) { return true; });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
    ++Machine::only().stalls;
    Machine::only().drain();
    return call([&](Machine& machine) { return stream == machine.stream(); });
}

cudaError_t cudaMalloc(void** block, size_t bytes) {
    if (Machine::only().fails_now()) {
        return cudaErrorUnknown;
    }
    *block = Machine::only().allocate(bytes);
    return *block == nullptr ? cudaErrorMemoryAllocation : cudaSuccess;
}

cudaError_t cudaFree(void* block) {
    return call([&](Machine& machine) { return machine.release(block); });
}

cudaError_t cudaHostAlloc(void** block, size_t bytes, unsigned /*flags*/) {
    return call([&](Machine& machine) {
        *block = operator new(bytes, std::align_val_t{256});
        std::memset(*block, 0xFF, bytes);
        return machine.pinned.emplace(static_cast<char*>(*block), bytes).second;
    });
}

// It does not wait for the device, since the documentation does not promise that.
cudaError_t cudaFreeHost(void* block) {
    return call([&](Machine& machine) {
        const bool known = machine.pinned.erase(static_cast<char*>(block)) == 1;
        operator delete(block, std::align_val_t{256});
        return known;
    });
}

// Pinned memory is read when the copy's turn comes, and other memory at once.
cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
    return call([&](Machine& machine) {
        if (machine.on_device(to, bytes) != (kind != cudaMemcpyDeviceToHost) ||
            machine.on_device(from, bytes) != (kind != cudaMemcpyHostToDevice)) {
            return false;
        }
        std::string staged;
        if (kind == cudaMemcpyHostToDevice && !is_pinned(machine, from)) {
            ++machine.stalls;
            staged.assign(static_cast<const char*>(from), bytes);
        }
        return machine.queue(stream, {.bytes = bytes, .direction = kind},
                             [=, staged = std::move(staged)] {
                                 std::memcpy(to, staged.empty() ? from : staged.data(), bytes);
                             });
    });
}

cudaError_t cudaEventCreate(cudaEvent_t* event) {
    return call([&](Machine&) {
        *event = new CUevent_st;
        return true;
    });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
    delete event;
    return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
    return call([&](Machine& machine) {
        event->time_ns = machine.next_start_ns();
        return stream == machine.stream();
    });
}

cudaError_t cudaEventElapsedTime(float* ms, cudaEvent_t start, cudaEvent_t end) {
    *ms = static_cast<float>(end->time_ns - start->time_ns) / 1e6F;
    return call([&](Machine&) { return start->time_ns != 0 && end->time_ns != 0; });
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
