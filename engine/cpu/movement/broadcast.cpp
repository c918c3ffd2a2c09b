#include "engine/cpu/movement/broadcast.h"

#include <algorithm>
#include <cstring>

#include "engine/core/parallel.h"

namespace opscope::engine {
namespace {

template <typename Index>
struct BroadcastAxis {
    Index size = 1;
    Index stride = 0;  // in the input
    Index block = 1;   // the output's elements for each step along it
};

// From the outermost in the output's memory. `merge` joins those that the input crosses evenly.
template <typename Index>
std::vector<BroadcastAxis<Index>> axes_of(const TensorType& output, const Shape& strides,
                                          bool merge) {
    std::vector<BroadcastAxis<Index>> axes;
    const Shape blocks = output.strides();
    for (const int axis : output.memory_order()) {
        const int64_t size = output.shape[axis];
        if (merge && size == 1) {
            continue;
        }
        if (!merge || axes.empty() || axes.back().stride != strides[axis] * size) {
            axes.emplace_back();
        }
        axes.back() = {static_cast<Index>(axes.back().size * size),
                       static_cast<Index>(strides[axis]), static_cast<Index>(blocks[axis])};
    }
    axes.resize(std::max<size_t>(axes.size(), 1));
    return axes;
}

// NOLINTBEGIN(misc-no-recursion): one level for each axis
template <typename T, typename Index>
class BlockCopier {
public:
    explicit BlockCopier(std::vector<BroadcastAxis<Index>> axes) : axes_(std::move(axes)) {}

    void operator()(const Buffers& io) const { share_out(0, io.out<T>(), io.in<T>(0)); }

private:
    // What is repeated by copying must stay in the cache.
    static constexpr Index kChunk = (16 << 10) / sizeof(T);
    static constexpr Index kLargestRepeated = 8 * kChunk;

    // The threads divide the first axis that is long enough to give them even shares.
    void share_out(size_t level, T* to, const T* from) const {
        const BroadcastAxis<Index>& axis = axes_[level];
        if (level + 1 == axes_.size() || axis.size % thread_count() == 0 ||
            axis.size >= 8 * thread_count()) {
            parallel_for(axis.size, axis.block, [&](Share share) {
                const auto begin = static_cast<Index>(share.begin);
                fill(level, static_cast<Index>(share.end) - begin, to + begin * axis.block,
                     from + begin * axis.stride);
            });
            return;
        }
        for (Index i = 0; i < axis.size; ++i) {
            share_out(level + 1, to + i * axis.block, from + i * axis.stride);
        }
    }

    static void fill_row(Index count, Index stride, T* to, const T* from) {
        if (stride == 0) {
            std::fill_n(to, count, T{*from});
        } else if (stride == 1) {
            std::memcpy(to, from, count * sizeof(T));
        } else {
            for (Index i = 0; i < count; ++i) {
                to[i] = from[i * stride];
            }
        }
    }

    // Makes `total` elements out of the first `block`.
    static void repeat(T* to, Index block, Index total) {
        for (Index done = block; done < total;) {
            const Index count = std::min(block, total - done);
            std::memcpy(to + done, to, count * sizeof(T));
            done += count;
            block = done <= kChunk ? done : block;
        }
    }

    void fill(size_t level, Index count, T* to, const T* from) const {
        const BroadcastAxis<Index> axis = axes_[level];
        if (level + 1 == axes_.size()) {
            return fill_row(count, axis.stride, to, from);
        }
        const BroadcastAxis<Index> next = axes_[level + 1];
        if (axis.stride == 0 && axis.block <= kLargestRepeated) {
            fill(level + 1, next.size, to, from);
            return repeat(to, axis.block, count * axis.block);
        }
        const bool of_rows = level + 2 == axes_.size();
        for (Index i = 0; i < count; ++i) {
            if (of_rows) {
                fill_row(next.size, next.stride, to + i * axis.block, from + i * axis.stride);
            } else {
                fill(level + 1, next.size, to + i * axis.block, from + i * axis.stride);
            }
        }
    }

    std::vector<BroadcastAxis<Index>> axes_;
};
// NOLINTEND(misc-no-recursion)

// Writes the elements that output positions `begin` up to `end` read.
using Gather = std::function<void(void* to, const void* from, int64_t begin, int64_t end)>;

Gather naive_gather(const TensorType& output, const Access& input, IndexWidth width) {
    return visit_index(width, [&]<typename Index>(Index) {
        return visit_size(input.dtype, [&]<typename T>(T) -> Gather {
            return [axes = axes_of<Index>(output, input.strides, /*merge=*/false)](
                       void* to, const void* from, int64_t begin, int64_t end) {
                auto* next = static_cast<T*>(to);
                for (auto i = static_cast<Index>(begin); i < end; ++i) {
                    Index rest = i;
                    Index source = 0;
                    for (auto axis = axes.rbegin(); axis != axes.rend(); ++axis) {
                        source += rest % axis->size * axis->stride;
                        rest /= axis->size;
                    }
                    *next++ = static_cast<const T*>(from)[source];
                }
            };
        });
    });
}

Kernel named(std::string_view name, IndexWidth width, decltype(Kernel::run) run,
             size_t scratch_bytes = 0) {
    return {.implementation = indexed_name(name, width),
            .run = std::move(run),
            .scratch_bytes = scratch_bytes,
            .keys = {"index", "broadcast"}};
}

}  // namespace

Kernel tuned_broadcast(const TensorType& output, const Shape& strides, IndexWidth width) {
    return visit_index(width, [&]<typename Index>(Index) {
        return visit_size(output.dtype, [&]<typename T>(T) {
            return named("tuned:broadcast", width,
                         BlockCopier<T, Index>(axes_of<Index>(output, strides, /*merge=*/true)));
        });
    });
}

Kernel naive_broadcast(const TensorType& output, const Shape& strides, IndexWidth width) {
    return named("naive:broadcast", width,
                 [gather = naive_gather(output, {output.dtype, strides}, width),
                  count = output.count(), size = size_of(output.dtype)](const Buffers& io) {
                     parallel_for(count, 1, [&](Share share) {
                         gather(io.out() + share.begin * size, io.in(0), share.begin, share.end);
                     });
                 });
}

// The operands are gathered a few at a time, so that the arithmetic is the tuned form's, and only
// the addressing differs.
Kernel naive_broadcast(const TensorType& output, const std::vector<Access>& inputs, RowFunction row,
                       IndexWidth width) {
    constexpr int64_t kBlock = 256;
    constexpr size_t kBlockBytes = kBlock * 16;
    std::vector<Gather> gathers;
    for (const Access& input : inputs) {
        const bool flat = input.strides == output.broadcast_strides(output.rank());
        gathers.push_back(flat ? nullptr : naive_gather(output, input, width));
    }
    const auto run_share = [=, size = size_of(output.dtype)](const Buffers& io, Share share) {
        for (int64_t begin = share.begin; begin < share.end; begin += kBlock) {
            Row block{std::min(kBlock, share.end - begin), {io.out() + begin * size}, {1, 1, 1, 1}};
            for (size_t i = 0; i < inputs.size(); ++i) {
                std::byte*& start = block.start[i + 1];
                if (gathers[i]) {
                    start = io.scratch + (share.slot * inputs.size() + i) * kBlockBytes;
                    gathers[i](start, io.in(i), begin, begin + block.count);
                } else {
                    // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): rows only read it
                    start = const_cast<std::byte*>(io.in(i)) + begin * size_of(inputs[i].dtype);
                }
            }
            row(block);
        }
    };
    return named(
        "naive:broadcast", width,
        [run_share, count = output.count()](const Buffers& io) {
            parallel_for(count, 1, [&](Share share) { run_share(io, share); });
        },
        thread_count() * inputs.size() * kBlockBytes);
}

}  // namespace opscope::engine
