// Chains of layers that each thread takes through band by band. The first layer's rows wait in a
// ring until the window has passed over them, so only threads that meet compute any row twice.
#include <algorithm>

#include "engine/cpu/convolutions/depthwise.h"
#include "engine/cpu/own.h"
#include "engine/cpu/products/tiled_product.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine::own {
namespace {

// With fewer, the weights would be fetched for too little work.
constexpr int64_t kLeastBandPixels = 48;

int64_t line_bytes(const Convolution& middle, int64_t WindowAxis::* side) {
    return middle.window.axes[2].*side * middle.in_channels * int64_t{sizeof(float)};
}

void take_maxima(const WindowAxis& columns, int64_t channels, Lines lines, float* out) {
    std::array<const float*, 9> taps{};
    for (int64_t x = 0; x < columns.output; ++x) {
        const int64_t left = x * columns.stride - columns.pad_begin;
        const Interval inside{std::max<int64_t>(left, 0),
                              std::min(left + columns.kernel, columns.input)};
        size_t count = 0;
        for (const float* line : lines) {
            for (int64_t at = inside.begin; at < inside.end && line != nullptr; ++at) {
                taps[count++] = line + at * channels;
            }
        }
        simd::max_of_rows(taps.data(), count, out + x * channels, channels);
    }
}

class Bands {
public:
    explicit Bands(const Chain& chain)
        : rows_(chain.middle.window.axes[1]),
          columns_(chain.middle.window.axes[2]),
          batch_(chain.middle.batch),
          channels_(chain.middle.in_channels),
          out_channels_(chain.tail ? chain.tail->out_channels : channels_) {
        const int64_t in_line = chain.head ? line_bytes(chain.middle, &WindowAxis::input) : 0;
        const int64_t out_line = chain.tail ? line_bytes(chain.middle, &WindowAxis::output) : 0;
        band_ = std::min(rows_.output, std::max(kBandBytes / (rows_.stride * in_line + out_line),
                                                parts_of(kLeastBandPixels, columns_.output)));
        ring_ = (band_ - 1) * rows_.stride + rows_.kernel;
        ring_bytes_ = aligned_size(ring_ * in_line);
        slot_bytes_ = ring_bytes_ + aligned_size(band_ * out_line);
        if (chain.head) {
            head_.emplace(*chain.head, channels_);
        }
        if (chain.middle.weights.exists()) {
            depthwise_.emplace(chain.middle);
        }
        if (chain.tail) {
            tail_.emplace(*chain.tail, out_channels_);
        }
    }

    [[nodiscard]] size_t scratch_bytes() const {
        return head_bytes() + thread_count() * slot_bytes_;
    }

    void operator()(std::span<const Buffers> layers) const {
        const float* source = head_ ? head_->source(layers[0]) : layers[0].in<float>(kData);
        parallel_for(batch_ * rows_.output, kElementsPerThread, [&](Share share) {
            std::byte* own = layers[0].scratch + head_bytes() + share.slot * slot_bytes_;
            Work work{layers, source, reinterpret_cast<float*>(own),
                      reinterpret_cast<float*>(own + ring_bytes_)};
            for (int64_t row = share.begin; row < share.end;) {
                const Interval rest{row, std::min(share.end, round_up(row + 1, rows_.output))};
                row = rest.part(0, parts_of(rest.size(), band_)).end;
                compute(work, {rest.begin, row});
            }
        });
    }

private:
    // One thread's. Rows are counted through the batch.
    struct Work {
        std::span<const Buffers> layers;
        const float* source = nullptr;
        float* ring = nullptr;
        float* band = nullptr;
        int64_t filled = 0;  // the ring's rows end before this one
    };

    [[nodiscard]] size_t head_bytes() const { return head_ ? head_->scratch_bytes() : 0; }

    void fill_ring(Work& work, Interval band) const {
        const auto line_at = [&](int64_t row, int64_t tap) {
            const int64_t y = row % rows_.output * rows_.stride + tap - rows_.pad_begin;
            return row / rows_.output * rows_.input + std::clamp<int64_t>(y, 0, rows_.input);
        };
        const int64_t end = line_at(band.end - 1, rows_.kernel);
        for (int64_t line = std::max(work.filled, line_at(band.begin, 0)); line < end;) {
            work.filled = std::min(end, round_up(line + 1, ring_));
            const Interval pixels{line * columns_.input, work.filled * columns_.input};
            head_->multiply(work.layers[0], head_->data_from(work.source, pixels.begin), pixels,
                            work.ring + line % ring_ * columns_.input * channels_);
            line = work.filled;
        }
    }

    void compute(Work& work, Interval band) const {
        if (head_) {
            fill_ring(work, band);
        }
        const Interval pixels{band.begin * columns_.output, band.end * columns_.output};
        float* result = work.layers.back().out<float>() + pixels.begin * out_channels_;
        float* out = tail_ ? work.band : result;
        for (int64_t row = band.begin; row < band.end; ++row, out += columns_.output * channels_) {
            const Lines lines = lines_under(rows_, row, [&](int64_t line) {
                const int64_t size = columns_.input * channels_;
                return head_ ? work.ring + line % ring_ * size : work.source + line * size;
            });
            if (depthwise_) {
                depthwise_->convolve(work.layers[head_ ? 1 : 0], lines, out);
            } else {
                take_maxima(columns_, channels_, lines, out);
            }
        }
        if (tail_) {
            tail_->multiply(work.layers.back(), work.band, pixels, result);
        }
    }

    WindowAxis rows_;
    WindowAxis columns_;
    int64_t batch_;
    int64_t channels_;
    int64_t out_channels_;
    int64_t band_ = 0;  // in rows of the output
    int64_t ring_ = 0;  // in rows of the window's input
    size_t ring_bytes_ = 0;
    size_t slot_bytes_ = 0;
    std::optional<TiledProduct> head_;
    std::optional<Depthwise> depthwise_;
    std::optional<TiledProduct> tail_;
};

}  // namespace

ChainKernel in_bands(const Chain& chain) {
    const Bands bands(chain);
    return {bands, bands.scratch_bytes()};
}

}  // namespace opscope::engine::own
