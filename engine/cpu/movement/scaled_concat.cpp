#include "engine/cpu/movement/scaled_concat.h"

#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine {

void ScaledConcat::operator()(const Buffers& parts) const {
    // A block stays in the first cache until it is activated.
    constexpr int64_t kBlockElements = 4096;
    const int64_t width = std::ssize(scales);
    const int64_t block = std::max<int64_t>(kBlockElements / width, 1);
    parallel_for(pixels, width, [&](Share share) {
        for (int64_t first = share.begin; first < share.end; first += block) {
            const int64_t end = std::min(first + block, share.end);
            int64_t column = 0;
            for (size_t part = 0; part < channels.size(); column += channels[part++]) {
                simd::ChannelRow row{.scale = scales.data() + column,
                                     .offset = shifts.data() + column,
                                     .count = static_cast<size_t>(channels[part]),
                                     .varying = true};
                for (int64_t pixel = first; pixel < end; ++pixel) {
                    row.data = parts.in<float>(part) + pixel * channels[part];
                    row.out = parts.out<float>() + pixel * width + column;
                    simd::scale_channels(row);
                }
            }
            float* out = parts.out<float>() + first * width;
            simd::activate(activation, out, out, (end - first) * width);
        }
    });
}

}  // namespace opscope::engine
