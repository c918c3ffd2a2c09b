#include "engine/runtime/arena.h"

#include <iterator>

#include "engine/cpu/kernel.h"

namespace opscope::engine {

void ArenaPlanner::add_gap(size_t offset, size_t bytes) {
    gaps_.emplace(offset, bytes);
    by_size_.emplace(bytes, offset);
}

void ArenaPlanner::remove_gap(size_t offset, size_t bytes) {
    gaps_.erase(offset);
    by_size_.erase({bytes, offset});
}

size_t ArenaPlanner::take(size_t bytes) {
    bytes = aligned_size(bytes);
    if (bytes == 0) {
        return 0;
    }
    if (const auto best = by_size_.lower_bound({bytes, 0}); best != by_size_.end()) {
        const auto [size, offset] = *best;
        remove_gap(offset, size);
        if (size > bytes) {
            add_gap(offset + bytes, size - bytes);
        }
        return offset;
    }
    size_t offset = size_;
    if (!gaps_.empty() && gaps_.rbegin()->first + gaps_.rbegin()->second == size_) {
        offset = gaps_.rbegin()->first;
        remove_gap(offset, size_ - offset);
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
        remove_gap(next->first, next->second);
    }
    if (const auto next = gaps_.lower_bound(offset); next != gaps_.begin()) {
        if (const auto [start, size] = *std::prev(next); start + size == offset) {
            remove_gap(start, size);
            offset = start;
            bytes += size;
        }
    }
    add_gap(offset, bytes);
}

}  // namespace opscope::engine
