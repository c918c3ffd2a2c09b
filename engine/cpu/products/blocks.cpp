#include "engine/cpu/products/blocks.h"

#include <algorithm>
#include <cstring>

#include "engine/cpu/simd/simd.h"

namespace opscope::engine::own {

Grid::Grid(int64_t rows, int64_t depth, int64_t panels, int64_t panel_columns)
    : rows_{0, rows}, panels_{0, panels} {
    // Times are in multiplications. Data that another core wrote is the dearest to fetch, and a
    // thread that gets whole rows finds there what it wrote in the layer before.
    constexpr double kHandOff = 150'000;
    constexpr double kSharedElement = 24;
    constexpr double kWeight = 14;
    double least = INFINITY;
    for (int64_t across = 1; across <= std::min<int64_t>(panels, thread_count()); ++across) {
        for (int64_t down = 1; down <= std::min(rows, thread_count() / across); ++down) {
            const auto height = static_cast<double>(parts_of(rows, down));
            const auto width = static_cast<double>(parts_of(panels, across) * panel_columns);
            const double each =
                (height + kWeight) * width + (across > 1 ? kSharedElement * height : 0);
            const double time =
                each * static_cast<double>(depth) + (down * across > 1 ? kHandOff : 0);
            if (time < least) {
                least = time;
                row_parts_ = down;
                panel_parts_ = across;
            }
        }
    }
}

std::vector<Pass> passes_over(std::span<const int64_t> runs, int64_t length, int64_t most,
                              int64_t unit) {
    std::vector<Pass> passes;
    int64_t first = 0;
    const int64_t pieces = parts_of(length, most);
    for (const int64_t run : runs) {
        for (int64_t piece = 0; piece < pieces; ++piece) {
            const Interval part = Interval{0, length / unit}.part(piece, pieces);
            if (passes.empty() || pieces > 1 || passes.back().depth() + length > most) {
                passes.push_back({first, {}, part.size() * unit});
            }
            passes.back().runs.push_back(run + part.begin * unit);
            first += part.size() * unit;
        }
    }
    return passes;
}

TileEpilogue::TileEpilogue(const Epilogue& epilogue, int64_t columns)
    : epilogue_(epilogue), bounds_{.residual_stride = columns} {
    const Activation& activation = epilogue.activation;
    if (activation.kind == Activation::Kind::Relu) {
        bounds_.low = 0;
    } else if (activation.kind == Activation::Kind::Clip) {
        bounds_.low = activation.alpha;
        bounds_.high = activation.beta;
    } else {
        return;
    }
    epilogue_.activation = {};
}

simd::Finish TileEpilogue::at(const Buffers& io, int64_t row, int64_t column) const {
    simd::Finish finish = bounds_;
    if (epilogue_.bias) {
        finish.bias = io.in<float>(kBias) + column;
    }
    if (epilogue_.residual) {
        finish.residual = io.in<float>(kResidual) + row * finish.residual_stride + column;
    }
    return finish;
}

void TileEpilogue::activate(float* out, int64_t rows, int64_t columns, int64_t stride) const {
    if (epilogue_.activation.kind == Activation::Kind::None) {
        return;
    }
    if (columns == stride) {
        columns *= std::exchange(rows, 1);
    }
    for (int64_t row = 0; row < rows; ++row) {
        simd::activate(epilogue_.activation, out + row * stride, out + row * stride, columns);
    }
}

void TileEpilogue::gate(const Buffers& io, Interval rows, Interval columns) const {
    for (int64_t row = rows.begin; epilogue_.gate && row < rows.end; ++row) {
        const int64_t element = row * bounds_.residual_stride + columns.begin;
        Epilogue{.gate = true}.apply(io, io.out<float>() + element, columns.begin, element,
                                     columns.size());
    }
}

bool Patches::pads_little(const Window& window) {
    double inside = 1;
    double padded = 1;
    for (const WindowAxis& axis : window.axes) {
        inside *= static_cast<double>(axis.input);
        padded *= static_cast<double>(axis.pad_begin + axis.input + axis.pad_end);
    }
    return padded <= 4 * inside;
}

Patches::Patches(const Convolution& problem, int64_t element_bytes, bool always_copies,
                 int64_t slack)
    : window_(problem.window),
      batch_(problem.batch),
      channels_(problem.in_channels),
      element_bytes_(element_bytes) {
    bool pads = false;
    for (size_t i = 0; i < 3; ++i) {
        const WindowAxis& axis = window_.axes[i];
        const int64_t reach = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation;
        sizes_[i] = std::max(axis.pad_begin + axis.input, reach + 1);
        pads = pads || sizes_[i] != axis.input;
    }
    if (pads || always_copies) {
        copy_bytes_ = aligned_size(element_count(Shape{batch_, sizes_[0], sizes_[1], sizes_[2],
                                                       channels_, element_bytes}) +
                                   slack);
    }
    const auto& [planes, rows, columns] = window_.axes;
    const int64_t joined = problem.groups == 1 && columns.dilation == 1 ? columns.kernel : 1;
    run_length_ = joined * channels_ / problem.groups;
    for (int64_t tap = 0; tap < window_.taps(); tap += joined) {
        const int64_t line = tap / columns.kernel;
        const int64_t z = line / rows.kernel * planes.dilation;
        const int64_t y = line % rows.kernel * rows.dilation;
        const int64_t x = tap % columns.kernel * columns.dilation;
        runs_.push_back(((z * sizes_[1] + y) * sizes_[2] + x) * channels_);
    }
}

const std::byte* Patches::source(const std::byte* input, std::byte* copy, uint8_t zero,
                                 uint8_t flip) const {
    if (copy_bytes_ == 0) {
        return input;
    }
    const WindowAxis& planes = window_.axes[0];
    const WindowAxis& rows = window_.axes[1];
    const int64_t pixel = channels_ * element_bytes_;
    const int64_t before = window_.axes[2].pad_begin * pixel;
    const int64_t inside = window_.axes[2].input * pixel;
    const int64_t whole = sizes_[2] * pixel;
    parallel_for(batch_ * sizes_[0] * sizes_[1], whole / 4, [&](Share share) {
        for (int64_t line = share.begin; line < share.end; ++line) {
            std::byte* to = copy + line * whole;
            const int64_t y = line % sizes_[1] - rows.pad_begin;
            const int64_t z = line / sizes_[1] % sizes_[0] - planes.pad_begin;
            if (y < 0 || y >= rows.input || z < 0 || z >= planes.input) {
                std::memset(to, zero, whole);
                continue;
            }
            const int64_t image = line / sizes_[1] / sizes_[0];
            const std::byte* from = input + ((image * planes.input + z) * rows.input + y) * inside;
            std::memset(to, zero, before);
            if (flip == 0) {
                std::memcpy(to + before, from, inside);
            } else {
                std::transform(from, from + inside, to + before,
                               [bits = std::byte{flip}](std::byte value) { return value ^ bits; });
            }
            std::memset(to + before + inside, zero, whole - before - inside);
        }
    });
    return copy;
}

void Patches::list_starts(Interval pixels, int64_t* starts) const {
    const auto& [planes, rows, columns] = window_.axes;
    for (int64_t pixel = pixels.begin; pixel < pixels.end;) {
        const int64_t line = pixel / columns.output;
        const int64_t plane = line / rows.output;
        const int64_t z = plane / planes.output * sizes_[0] + plane % planes.output * planes.stride;
        const int64_t origin = (z * sizes_[1] + line % rows.output * rows.stride) * sizes_[2];
        for (int64_t x = pixel % columns.output; x < columns.output && pixel < pixels.end;
             ++x, ++pixel) {
            *starts++ = (origin + x * columns.stride) * channels_;
        }
    }
}

void pack_panel(const WeightView& weights, Interval columns, int64_t width, float* panel) {
    const auto& [data, taps, channels, channel_stride, stride] = weights;
    const int64_t count = columns.size();
    const float* first = data + columns.begin * stride;
    if (taps == 1 && channel_stride == 1) {
        simd::transpose(first, stride, panel, width, count, channels);
    } else if (taps == 1 && stride == 1) {
        for (int64_t channel = 0; channel < channels; ++channel) {
            std::copy_n(first + channel * channel_stride, count, panel + channel * width);
        }
    } else {
        for (int64_t channel = 0; channel < channels; ++channel) {
            simd::transpose(first + channel * channel_stride, stride, panel + channel * width,
                            channels * width, count, taps);
        }
    }
    for (int64_t row = 0; row < taps * channels && count < width; ++row) {
        std::fill_n(panel + row * width + count, width - count, 0.0F);
    }
}

}  // namespace opscope::engine::own
