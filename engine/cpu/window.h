// The sliding window of convolution and pooling, over channels-last tensors.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "engine/core/tensor_type.h"
#include "engine/cpu/window_axis.h"

namespace opscope::engine {

/// Always three axes: one or two spatial axes are the last ones, after axes of size 1.
struct Window {
    std::array<WindowAxis, 3> axes;
    int rank = 0;

    [[nodiscard]] int64_t taps() const { return axes[0].kernel * axes[1].kernel * axes[2].kernel; }
    [[nodiscard]] int64_t output_pixels() const {
        return axes[0].output * axes[1].output * axes[2].output;
    }

    /// Then a channels-last input is already the matrix of patches.
    [[nodiscard]] bool is_pointwise() const {
        return std::ranges::all_of(axes, [](const WindowAxis& axis) {
            return axis.kernel == 1 && axis.stride == 1 && axis.pad_begin == 0 && axis.pad_end == 0;
        });
    }

    /// One field of each real axis.
    [[nodiscard]] Shape list(int64_t WindowAxis::* field) const {
        Shape values;
        for (int axis = 3 - rank; axis < 3; ++axis) {
            values.push_back(axes[axis].*field);
        }
        return values;
    }

    /// Calls `visit(tap, input_pixel)` for each tap of an output pixel that lies inside the input.
    /// Pixels are counted through the whole batch.
    template <typename Index, typename Visit>
    void for_each_tap(Index pixel, const Visit& visit) const {
        std::array<Index, 3> origin{};
        for (int axis = 2; axis >= 0; --axis) {
            const auto size = static_cast<Index>(axes[axis].output);
            origin[axis] = pixel % size * static_cast<Index>(axes[axis].stride) -
                           static_cast<Index>(axes[axis].pad_begin);
            pixel /= size;
        }
        const auto along = [&](int axis, Index tap, Index at, const auto& next) {
            const auto kernel = static_cast<Index>(axes[axis].kernel);
            const auto size = static_cast<Index>(axes[axis].input);
            for (Index k = 0; k < kernel; ++k) {
                const Index x = origin[axis] + k * static_cast<Index>(axes[axis].dilation);
                if (x >= 0 && x < size) {
                    next(tap * kernel + k, at * size + x);
                }
            }
        };
        along(0, 0, pixel, [&](Index plane_tap, Index plane) {
            along(1, plane_tap, plane,
                  [&](Index row_tap, Index row) { along(2, row_tap, row, visit); });
        });
    }
};

}  // namespace opscope::engine
