#include "engine/runtime/arena.h"

#include <iterator>

#include "engine/kernels/kernel.h"

namespace opscope::engine {

size_t ArenaPlanner::take(size_t bytes) {
    bytes = aligned_size(bytes);
    if (bytes == 0) {
        return 0;
    }
    auto best = gaps_.end();
    for (auto gap = gaps_.begin(); gap != gaps_.end(); ++gap) {
        if (gap->second >= bytes && (best == gaps_.end() || gap->second < best->second)) {
            best = gap;
        }
    }
    if (best != gaps_.end()) {
        const auto [offset, size] = *best;
        gaps_.erase(best);
        if (size > bytes) {
            gaps_[offset + bytes] = size - bytes;
        }
        return offset;
    }
    size_t offset = size_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
        offset = gaps_.rbegin()->first;
        gaps_.erase(offset);
    }
    require(!__builtin_add_overflow(offset, bytes, &size_), "needs more memory than can exist");
    return offset;
}

void ArenaPlanner::release(size_t offset, size_t bytes) {
    bytes = aligned_size(bytes);
    if (bytes == 0) {
        return;
    }
    if (const auto next = gaps_.find(offset + bytes); next != gaps_.end()) {
        bytes += next->second;
        gaps_.erase(next);
    }
    const auto gap = gaps_.emplace(offset, bytes).first;
    if (gap != gaps_.begin() && std::prev(gap)->first + std::prev(gap)->second == offset) {
        std::prev(gap)->second += bytes;
        gaps_.erase(gap);
    }
}

}  // namespace opscope::engine
