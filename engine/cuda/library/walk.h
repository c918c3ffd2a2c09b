// The addressing behind broadcasting and data movement. The naive form divides for every axis of
// every element. The tuned form merges axes, moves packs, and divides once for several of them.
#pragma once

#include <algorithm>

#include "engine/cuda/library/threads.h"

namespace opscope::gpu {

/// A loop over `N` tensors, of which the first is the output.
template <size_t N>
struct Loop {
    struct Axis {
        int64_t size = 1;
        std::array<int64_t, N> strides{};
    };

    std::vector<Axis> axes;  ///< the outermost first, and at least one
    std::array<int64_t, N> offsets{};

    /// Follows the output's order in memory.
    Loop(const Sizes& shape, const std::vector<Access>& operands, bool merge) {
        std::vector<Axis> given(shape.size());
        for (size_t operand = 0; operand < operands.size(); ++operand) {
            offsets[operand] = operands[operand].offset;
            for (size_t axis = 0; axis < shape.size(); ++axis) {
                given[axis].size = shape[axis];
                given[axis].strides[operand] = operands[operand].strides[axis];
            }
        }
        std::stable_sort(given.begin(), given.end(),
                         [](const Axis& a, const Axis& b) { return a.strides[0] > b.strides[0]; });
        for (const Axis& axis : given) {
            if (merge && axis.size > 1 && !axes.empty() && continues(axes.back(), axis)) {
                axes.back() = {axes.back().size * axis.size, axis.strides};
            } else if (!merge || axis.size > 1) {
                axes.push_back(axis);
            }
        }
        axes.resize(std::max<size_t>(axes.size(), 1));
    }

    [[nodiscard]] int64_t count() const {
        int64_t total = 1;
        for (const Axis& axis : axes) {
            total *= axis.size;
        }
        return total;
    }

    /// Whether every operand's rows are aligned packs, or an input's are one element repeated.
    [[nodiscard]] bool has_packs(int width) const {
        bool fits = axes.back().size % width == 0 && axes.back().strides[0] == 1;
        for (size_t operand = 0; operand < N; ++operand) {
            if (const int64_t step = axes.back().strides[operand]; step != 0) {
                fits = fits && step == 1 && offsets[operand] % width == 0 &&
                       std::all_of(axes.begin(), axes.end() - 1, [&](const Axis& axis) {
                           return axis.strides[operand] % width == 0;
                       });
            }
        }
        return fits;
    }

private:
    static bool continues(const Axis& outer, const Axis& inner) {
        return std::equal(outer.strides.begin(), outer.strides.end(), inner.strides.begin(),
                          [&](int64_t a, int64_t b) { return a == b * inner.size; });
    }
};

/// A loop as a kernel takes it. The outermost axis is cut into slabs. Each thread finds its place
/// in the first slab, and reaches the same place in the others by additions.
template <typename Index, size_t N>
struct Walk {
    static constexpr int kMostAxes = 18;  // a tensor's 16, and a matrix's two
    using Offsets = std::array<Index, N>;

    int rank;
    Index slab;
    Index threads;
    Offsets origin{};
    std::array<Index, kMostAxes> sizes{};
    std::array<Offsets, kMostAxes> strides{};

    /// With a thread for each pack of `width`, or if `strides_on`, for up to 8 of them.
    Walk(Loop<N> loop, int width, bool strides_on) : rank(static_cast<int>(loop.axes.size())) {
        constexpr int64_t kEnoughThreads = 1 << 18;
        loop.axes.back().size /= width;
        const int64_t count = loop.count();
        for (int axis = 0; axis < rank; ++axis) {
            sizes.at(axis) = loop.axes[axis].size;
            for (size_t i = 0; i < N; ++i) {
                origin[i] = loop.offsets[i];
                strides[axis][i] = loop.axes[axis].strides[i] * (axis == rank - 1 ? width : 1);
            }
        }
        const int64_t turns = strides_on ? std::clamp<int64_t>(count / kEnoughThreads, 1, 8) : 1;
        slab = divide_up(loop.axes[0].size, turns);
        threads = count / loop.axes[0].size * slab;
    }

    /// The offsets of a position, which becomes its coordinate along the outermost axis.
    __device__ Offsets locate(Index& position) const {
        Offsets at = origin;
        for (int axis = rank - 1; axis > 0; --axis) {
            const Index rest = position / sizes[axis];
            advance(at, axis, position - rest * sizes[axis]);
            position = rest;
        }
        advance(at, 0, position);
        return at;
    }

    template <typename Visit>
    __device__ void for_own_places(const Visit& visit) const {
        auto position = own_item<Index>();
        if (position >= threads) {
            return;
        }
        for (Offsets at = locate(position); position < sizes[0]; position += slab) {
            visit(at);
            advance(at, 0, slab);
        }
    }

private:
    __device__ void advance(Offsets& at, int axis, Index steps) const {
        for (size_t i = 0; i < N; ++i) {
            at[i] += steps * strides[axis][i];
        }
    }
};

}  // namespace opscope::gpu
