// Plans memory as offsets into one block, so that the peak is known before anything is allocated.
#pragma once

#include <cstddef>
#include <map>
#include <set>

namespace opscope::engine {

class ArenaPlanner {
public:
    /// The offset of the smallest gap that fits, or else one at the end.
    size_t take(size_t bytes);
    void release(size_t offset, size_t bytes);

    [[nodiscard]] size_t size() const { return size_; }

private:
    void add_gap(size_t offset, size_t bytes);
    void remove_gap(size_t offset, size_t bytes);

    std::map<size_t, size_t> gaps_;                // sizes by offset; no two touch
    std::set<std::pair<size_t, size_t>> by_size_;  // the same, each with its size first
    size_t size_ = 0;
};

}  // namespace opscope::engine
