#include "tests/gpu/windows.h"

#include <algorithm>
#include <cmath>

namespace opscope::gpu {

Images some_images(Rig& rig, int64_t channels, bool plain, bool dense) {
    Images images{rig.between(1, 3), channels};
    const int64_t rank = rig.one_of({1, 2, 2, 2, 3});
    for (int64_t i = 3 - rank; i < 3; ++i) {
        WindowAxis& axis = images.axes[i];
        axis.kernel = rig.between(1, 3);
        axis.stride = rig.between(1, 2);
        axis.dilation = dense ? 1 : rig.between(1, 2);
        axis.pad_begin = rig.between(0, axis.kernel - 1);
        axis.pad_end = plain ? axis.pad_begin : rig.between(0, axis.kernel - 1);
        const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
        axis.input = reach + rig.between(1, rank == 3 ? 3 : 8);
        axis.output = (axis.input + axis.pad_begin + axis.pad_end - reach) / axis.stride + 1;
    }
    return images;
}

int64_t input_count(const Images& images) {
    return images.batch * images.per_image(&WindowAxis::input) * images.channels;
}

int64_t pixel_under(const Images& images, int64_t pixel, int64_t tap) {
    const auto& [z, y, x] = images.axes;
    const Sizes at{pixel / x.output / y.output % z.output, pixel / x.output % y.output,
                   pixel % x.output};
    const Sizes taps{tap / x.kernel / y.kernel, tap / x.kernel % y.kernel, tap % x.kernel};
    int64_t input = pixel / images.per_image(&WindowAxis::output);
    for (int i = 0; i < 3; ++i) {
        const WindowAxis& axis = images.axes[i];
        const int64_t position = at[i] * axis.stride + taps[i] * axis.dilation - axis.pad_begin;
        if (position < 0 || position >= axis.input) {
            return -1;
        }
        input = input * axis.input + position;
    }
    return input;
}

Values pooled(const Pooling& pooling, const Values& x) {
    const Images& images = pooling.images;
    return tabulate(images.output_pixels() * images.channels, [&](int64_t i) {
        std::array<double, 4> results{-INFINITY, 0, 0, 0};
        int inside = 0;
        for (int64_t tap = 0; tap < images.taps(); ++tap) {
            if (const int64_t pixel = pixel_under(images, i / images.channels, tap); pixel >= 0) {
                const double value = x[pixel * images.channels + i % images.channels];
                results[0] = std::max(results[0], value);
                results[3] += value;
                ++inside;
            }
        }
        results[1] = results[3] / inside;
        results[2] = results[3] / static_cast<double>(images.taps());
        return results[static_cast<size_t>(pooling.pool)];
    });
}

}  // namespace opscope::gpu
