#include "engine/cpu/decoding/streamed.h"

#include "engine/cpu/kernel.h"

namespace opscope::engine {

Tensor streamed_tensor(TensorType type) {
#ifdef __SANITIZE_ADDRESS__
    constexpr size_t kLeastBytes = SIZE_MAX;  // the sanitizer sees overruns only of whole blocks
#else
    constexpr size_t kLeastBytes = size_t{32} << 10;
#endif
    constexpr size_t kBlockBytes = size_t{32} << 20;  // of which only the pages in use take memory
    const size_t bytes = aligned_size(type.bytes());
    if (bytes < kLeastBytes || bytes > kBlockBytes / 4) {
        return Tensor(std::move(type));
    }
    thread_local std::weak_ptr<std::byte> present;
    thread_local size_t used = 0;
    Memory block = present.lock();
    if (!block || used + bytes > kBlockBytes) {
        present = block = allocate(kBlockBytes);
        used = 0;
    }
    used += bytes;
    return {std::move(type), Memory(block, block.get() + used - bytes)};
}

}  // namespace opscope::engine
