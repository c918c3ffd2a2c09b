#include "tests/cuda/double/machine.h"

#include <cuda_fp16.h>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <bit>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "common/clock.h"

namespace emulator {
namespace {

constexpr size_t kAddresses = size_t{256} << 30;
constexpr size_t kPage = 4096;

// With a gap after it, which AddressSanitizer watches.
size_t spacing(size_t bytes) {
    return (bytes + 256 + kPage - 1) / kPage * kPage;
}

void protect(void* first, size_t bytes, int access) {
    if (mprotect(first, bytes, access) != 0) {
        throw std::runtime_error("the CUDA double cannot protect its memory");
    }
}

}  // namespace

Machine& Machine::only() {
    static Machine& machine = *new Machine;
    return machine;
}

Machine::Machine()
    : memory_(static_cast<char*>(mmap(nullptr, kAddresses, PROT_NONE,
                                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    const char* given = std::getenv("OPSCOPE_DOUBLE");  // NOLINT(concurrency-mt-unsafe)
    fault_ = given == nullptr ? "" : given;
    if (fault_.starts_with("fail=")) {
        failing_call_ = std::stoll(fault_.substr(5));
    } else if (fault_.starts_with("memory=")) {
        room_ = std::stoull(fault_.substr(7));
    }
}

void* Machine::allocate(size_t bytes) {
    if (bytes > room_ || used_ + spacing(bytes) > kAddresses) {
        return nullptr;
    }
    char* block = memory_ + std::exchange(used_, used_ + spacing(bytes));
    room_ -= bytes;
    blocks_[block] = bytes;
    const size_t spoiled = std::min<size_t>(bytes, size_t{16} << 20);  // more would only be slow
    protect(block, spacing(spoiled), PROT_READ | PROT_WRITE);
    std::memset(block, 0xFF, spoiled);
    protect(block, spacing(spoiled), PROT_NONE);
    ASAN_POISON_MEMORY_REGION(block + bytes, spacing(bytes) - bytes);
    return block;
}

bool Machine::release(void* block) {
    const auto found = blocks_.find(static_cast<char*>(block));
    if (found == blocks_.end()) {
        return false;
    }
    drain();
    room_ += found->second;
    madvise(block, spacing(found->second), MADV_DONTNEED);
    ASAN_POISON_MEMORY_REGION(block, found->second);
    blocks_.erase(found);
    return true;
}

bool Machine::on_device(const void* first, size_t bytes) const {
    auto next = blocks_.upper_bound(static_cast<const char*>(first));
    if (next == blocks_.begin()) {
        return false;
    }
    --next;
    return static_cast<const char*>(first) + bytes <= next->first + next->second;
}

int64_t Machine::next_start_ns() const {
    return std::max(busy_until_ns_, opscope::now_ns());
}

bool Machine::queue(cudaStream_t given, const Work& work, std::function<void()> body) {
    if (given != stream()) {
        return false;
    }
    const int64_t called = opscope::now_ns();
    if (work.kernel.empty() || work.kernel != value_of("skip")) {
        queue_.push_back(std::move(body));
    }
    busy_until_ns_ = next_start_ns() + kWorkNs;
    if (watcher) {
        watcher(work, called, busy_until_ns_ - kWorkNs);
    }
    return true;
}

void Machine::drain() {
    if (queue_.empty()) {
        return;
    }
    protect(memory_, used_, PROT_READ | PROT_WRITE);
    for (const auto& body : std::exchange(queue_, {})) {
        body();
    }
    protect(memory_, used_, PROT_NONE);
}

float element(const void* data, int64_t at, cudaDataType type) {
    switch (type) {
        case CUDA_R_16F: return __half2float(static_cast<const __half*>(data)[at]);
        case CUDA_R_16BF:
            return std::bit_cast<float>(uint32_t{static_cast<const uint16_t*>(data)[at]} << 16U);
        case CUDA_R_8I: return static_cast<const int8_t*>(data)[at];
        default: return static_cast<const float*>(data)[at];
    }
}

}  // namespace emulator
