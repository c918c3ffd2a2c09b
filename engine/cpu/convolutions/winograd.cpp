#include "engine/cpu/convolutions/winograd.h"

#include <algorithm>
#include <cfloat>
#include <cmath>

#include "engine/cpu/products/blocks.h"

namespace opscope::engine::own {
namespace {

constexpr int64_t kMostPoints = 36;
constexpr int64_t kBlockTiles = 6 * simd::kTileRows;
// Between the rows of a transformed patch, so that they do not fall on one set of the cache.
constexpr int64_t kGap = 16;

// A tile's outputs share the rounding errors of its whole patch. Below the first magnitude those
// are harmless, and beyond the second the transforms may overflow.
constexpr float kHarmless = 0x1p13F;
constexpr float kMayOverflow = 0x1p100F;
// How many times a patch's largest value may exceed the largest of another pixel.
constexpr float kWidestRange = 0x1p10F;

using Patch = std::array<const float*, kMostPoints>;

// What each of three taps gives to each point, in the order of simd/winograd.cpp.
std::vector<std::array<float, 3>> filter_transform(int64_t side) {
    if (side == 2) {
        return {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
    }
    const std::array<double, 5> points{0, simd::kNearPoint, -simd::kNearPoint, simd::kFarPoint,
                                       -simd::kFarPoint};
    std::vector<std::array<float, 3>> rows;
    for (const double point : points) {
        double scale = 1;
        for (const double other : points) {
            scale /= other == point ? 1 : point - other;
        }
        rows.push_back({static_cast<float>(scale), static_cast<float>(scale * point),
                        static_cast<float>(scale * point * point)});
    }
    rows.push_back({0, 0, 1});
    return rows;
}

// The way back: each tap is a combination of two points.
struct Recovery {
    std::array<int64_t, 2> points{};
    std::array<float, 2> factors{};
};

std::array<Recovery, 3> filter_recovery(int64_t side) {
    const auto transform = filter_transform(side);
    const float middle = 0.5F / transform[1][1];
    return {
        {{{0, 0}, {1 / transform[0][0], 0}}, {{1, 2}, {middle, -middle}}, {{side + 1, 0}, {1, 0}}}};
}

// Of three blocks that follow each other.
void mix(std::array<float, 3> factors, const float* from, int64_t size, float* to) {
    for (int64_t i = 0; i < size; ++i) {
        to[i] =
            factors[0] * from[i] + factors[1] * from[size + i] + factors[2] * from[2 * size + i];
    }
}

class Winograd {
public:
    Winograd(const Convolution& problem, int64_t side, int64_t stride)
        : rows_(problem.window.axes[1]),
          columns_(problem.window.axes[2]),
          in_channels_(problem.in_channels),
          out_channels_(problem.out_channels),
          depth_(in_channels_ / problem.groups),
          width_(out_channels_ / problem.groups),
          out_stride_(stride),
          side_(side),
          points_((side + 2) * (side + 2)),
          panel_(std::min(simd::tile_shape().panel, width_)),
          panels_(problem.groups * parts_of(width_, panel_)),
          grid_(winograd_tiles(problem, side), points_ * depth_, panels_, panel_),
          block_(std::min(winograd_tiles(problem, side), kBlockTiles)),
          epilogue_(problem.epilogue, out_channels_),
          whole_epilogue_(problem.epilogue),
          recovery_(filter_recovery(side)),
          zeros_(in_channels_),
          packed_(shared_form(problem.derived,
                              fmt::format("winograd {} {} {}", side, panel_, width_),
                              problem.weights, [&] { return pack(problem.weights); })) {}

    [[nodiscard]] size_t scratch_bytes() const { return grid_.cells() * slot_bytes(); }

    void operator()(const Buffers& io) const {
        grid_.run([&](Interval tiles, Interval panels, int slot) {
            auto* inputs = reinterpret_cast<float*>(io.scratch + slot * slot_bytes());
            const int64_t blocks = parts_of(tiles.size(), block_);
            for (int64_t block = 0; block < blocks; ++block) {
                convolve(io, tiles.part(block, blocks), panels, inputs);
            }
        });
    }

private:
    struct Corner {
        int64_t image = 0;
        int64_t y = 0;
        int64_t x = 0;
    };

    // The tiles of a block that the method would spoil.
    struct Spoiled {
        std::array<int64_t, kBlockTiles> tiles{};
        int64_t count = 0;
    };

    [[nodiscard]] int64_t inputs_stride() const { return block_ * in_channels_ + kGap; }
    [[nodiscard]] int64_t sums_stride() const { return block_ * panel_ + kGap; }
    // The transformed patches, their sums, and for spoiled tiles one tap's weights and noise.
    [[nodiscard]] size_t slot_bytes() const {
        return aligned_size((points_ * (inputs_stride() + sums_stride()) + 2 * depth_ * panel_) *
                            sizeof(float));
    }

    [[nodiscard]] Interval channels_of(int64_t panel) const {
        const int64_t count = parts_of(width_, panel_);
        const int64_t first = panel / count * width_ + panel % count * panel_;
        return {first, std::min(first + panel_, (panel / count + 1) * width_)};
    }

    // The first input channel that these output channels read.
    [[nodiscard]] int64_t first_read(Interval channels) const {
        return channels.begin / width_ * depth_;
    }

    [[nodiscard]] Corner corner_of(int64_t tile) const {
        const int64_t across = parts_of(columns_.output, side_);
        const int64_t down = parts_of(rows_.output, side_);
        return {tile / across / down, tile / across % down * side_, tile % across * side_};
    }

    [[nodiscard]] Corner after(Corner corner) const {
        if (corner.x + side_ < columns_.output) {
            return {corner.image, corner.y, corner.x + side_};
        }
        return corner.y + side_ < rows_.output ? Corner{corner.image, corner.y + side_}
                                               : Corner{corner.image + 1};
    }

    // As (panel, point, input channel, column), which is the order of their use.
    [[nodiscard]] Tensor pack(const Tensor& weights) const {
        Tensor packed({DType::F32, {out_channels_, points_, depth_}});
        const auto transform = filter_transform(side_);
        const WeightView view{weights.data<float>(), 9, depth_, 9, 9 * depth_};
        const int64_t most = depth_ * panel_;
        const Tensor staging({DType::F32, {thread_count(), 9 + 3, most}});
        parallel_for(panels_, points_ * most, [&](Share share) {
            float* taps = staging.data<float>() + share.slot * (9 + 3) * most;
            float* line = taps + 9 * most;
            for (int64_t panel = share.begin; panel < share.end; ++panel) {
                const Interval channels = channels_of(panel);
                const int64_t size = depth_ * channels.size();
                pack_panel(view, channels, channels.size(), taps);
                float* to = packed.data<float>() + channels.begin * points_ * depth_;
                for (const auto& down : transform) {
                    mix(down, taps, 3 * size, line);
                    for (const auto& across : transform) {
                        mix(across, line, size, to);
                        to += size;
                    }
                }
            }
        });
        return packed;
    }

    void find_patch(const float* data, Corner corner, Patch& pixels) const {
        const float** next = pixels.data();
        const int64_t top = corner.y - rows_.pad_begin;
        const int64_t left = corner.x - columns_.pad_begin;
        for (int64_t y = top; y < top + side_ + 2; ++y) {
            const int64_t line = (corner.image * rows_.input + y) * columns_.input;
            for (int64_t x = left; x < left + side_ + 2; ++x) {
                const bool inside = y >= 0 && y < rows_.input && x >= 0 && x < columns_.input;
                *next++ = inside ? data + (line + x) * in_channels_ : zeros_.data();
            }
        }
    }

    // Whether a NaN, an infinity or a huge value would reach outputs that do not read it.
    [[nodiscard]] bool would_spread(const Patch& pixels) const {
        for (int64_t first = 0; first < in_channels_; first += depth_) {
            if (would_spread_in_group(pixels, first)) {
                return true;
            }
        }
        return false;
    }

    [[nodiscard]] bool would_spread_in_group(const Patch& pixels, int64_t first) const {
        float loudest = 0;
        float quietest = INFINITY;
        for (const float* pixel : std::span(pixels).first(points_)) {
            const float peak = simd::largest_magnitude(pixel + first, depth_);
            if (!(peak < kMayOverflow)) {
                return true;
            }
            loudest = std::max(loudest, peak);
            quietest = pixel == zeros_.data() ? quietest : std::min(quietest, peak);
        }
        return loudest > kWidestRange * std::max(quietest, 1.0F);
    }

    Spoiled transform_inputs(const float* data, Interval tiles, float* inputs) const {
        Spoiled spoiled;
        Patch pixels{};
        Corner corner = corner_of(tiles.begin);
        for (int64_t tile = 0; tile < tiles.size(); ++tile, corner = after(corner)) {
            find_patch(data, corner, pixels);
            const float largest = simd::winograd_input(
                side_, pixels.data(), in_channels_, inputs + tile * in_channels_, inputs_stride());
            if (!(largest < kHarmless) && would_spread(pixels)) {
                spoiled.tiles[spoiled.count++] = tiles.begin + tile;
            }
        }
        return spoiled;
    }

    void transform_outputs(const Buffers& io, Interval tiles, Interval channels,
                           const float* sums) const {
        Corner corner = corner_of(tiles.begin);
        for (int64_t tile = 0; tile < tiles.size(); ++tile, corner = after(corner)) {
            const int64_t pixel =
                (corner.image * rows_.output + corner.y) * columns_.output + corner.x;
            const simd::OutputTile output{
                .side = side_,
                .sums = sums + tile * panel_,
                .sums_stride = sums_stride(),
                .channels = channels.size(),
                .rows = std::min(side_, rows_.output - corner.y),
                .columns = std::min(side_, columns_.output - corner.x),
                .image_width = columns_.output,
                .out = io.out<float>() + pixel * out_stride_ + channels.begin,
                .out_stride = out_stride_,
                .finish = epilogue_.at(io, pixel, channels.begin)};
            simd::winograd_output(output);
            for (int64_t y = 0; y < output.rows; ++y) {
                epilogue_.activate(output.out + y * columns_.output * out_stride_, output.columns,
                                   output.channels, out_stride_);
            }
        }
    }

    void convolve(const Buffers& io, Interval tiles, Interval panels, float* inputs) const {
        const Spoiled spoiled = transform_inputs(io.in<float>(kData), tiles, inputs);
        float* sums = inputs + points_ * inputs_stride();
        simd::Strip strip{
            .rows = tiles.size(), .stride = in_channels_, .length = depth_, .out_stride = panel_};
        const std::span<const float> all = packed_.span<float>();
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
            const Interval channels = channels_of(panel);
            const auto size = static_cast<size_t>(depth_ * channels.size());
            std::span<const float> rest = all.subspan(channels.begin * points_ * depth_);
            strip.columns = channels.size();
            for (int64_t point = 0; point < points_; ++point) {
                strip.data = inputs + point * inputs_stride() + first_read(channels);
                strip.panel = rest.data();
                rest = rest.subspan(size);
                strip.ahead = rest.first(std::min(size, rest.size()));
                strip.out = sums + point * sums_stride();
                simd::multiply_strip(strip);
            }
            transform_outputs(io, tiles, channels, sums);
        }
        if (spoiled.count > 0) {
            redo_directly(io, std::span(spoiled.tiles).first(spoiled.count), panels, inputs);
        }
    }

    // Calls `visit(i, term)` with the terms of each weight of one tap. They come from the packed
    // weights, since a second copy would cost every model memory for a rare case.
    template <typename Visit>
    void for_each_term(Interval channels, int64_t tap, const Visit& visit) const {
        const Recovery& down = recovery_[tap / 3];
        const Recovery& across = recovery_[tap % 3];
        const int64_t size = depth_ * channels.size();
        const float* panel = packed_.data<float>() + channels.begin * points_ * depth_;
        for (size_t term = 0; term < 4; ++term) {
            const float factor = down.factors[term / 2] * across.factors[term % 2];
            const float* from =
                panel + (down.points[term / 2] * (side_ + 2) + across.points[term % 2]) * size;
            for (int64_t i = 0; i < size && factor != 0; ++i) {
                visit(i, factor * from[i]);
            }
        }
    }

    // For each filter, how far rounding can have moved one of its weights.
    void find_noise(Interval channels, float* noise) const {
        std::fill_n(noise, depth_ * channels.size(), 0.0F);
        for (int64_t tap = 0; tap < 9; ++tap) {
            for_each_term(channels, tap, [=](int64_t i, float term) {
                noise[i] += 2 * FLT_EPSILON * std::abs(term);
            });
        }
    }

    // What is left of a zero becomes zero again, as a huge value would show it.
    void recover_tap(Interval channels, int64_t tap, const float* noise, float* weights) const {
        const int64_t size = depth_ * channels.size();
        std::fill_n(weights, size, 0.0F);
        for_each_term(channels, tap, [=](int64_t i, float term) { weights[i] += term; });
        std::transform(weights, weights + size, noise, weights, [](float weight, float least) {
            return std::abs(weight) < least ? 0 : weight;
        });
    }

    void write_tile(const Buffers& io, Corner corner, Interval channels, const float* sums) const {
        for (int64_t y = 0; y < std::min(side_, rows_.output - corner.y); ++y) {
            const int64_t line = (corner.image * rows_.output + corner.y + y) * columns_.output;
            for (int64_t x = 0; x < std::min(side_, columns_.output - corner.x); ++x) {
                const int64_t pixel = line + corner.x + x;
                float* out = io.out<float>() + pixel * out_stride_ + channels.begin;
                std::copy_n(sums + (y * side_ + x) * panel_, channels.size(), out);
                whole_epilogue_.apply(io, out, channels.begin,
                                      pixel * out_channels_ + channels.begin, channels.size());
            }
        }
    }

    // By the direct method. The patches take the place of the transformed ones.
    void redo_directly(const Buffers& io, std::span<const int64_t> tiles, Interval panels,
                       float* patches) const {
        const int64_t outputs = side_ * side_;
        const auto offset = [&](int64_t y, int64_t x) {
            return (y * (side_ + 2) + x) * in_channels_;
        };
        std::array<int64_t, kBlockTiles * 4 * 4> starts{};
        Patch pixels{};
        for (int64_t i = 0; i < std::ssize(tiles); ++i) {
            const int64_t first = i * points_ * in_channels_;
            find_patch(io.in<float>(kData), corner_of(tiles[i]), pixels);
            for (int64_t point = 0; point < points_; ++point) {
                std::copy_n(pixels[point], in_channels_, patches + first + point * in_channels_);
            }
            for (int64_t output = 0; output < outputs; ++output) {
                starts[i * outputs + output] = first + offset(output / side_, output % side_);
            }
        }
        float* sums = patches + points_ * inputs_stride();
        float* weights = sums + points_ * sums_stride();
        float* noise = weights + depth_ * panel_;
        for (int64_t panel = panels.begin; panel < panels.end; ++panel) {
            const Interval channels = channels_of(panel);
            find_noise(channels, noise);
            for (int64_t tap = 0; tap < 9; ++tap) {
                recover_tap(channels, tap, noise, weights);
                simd::multiply_strip(
                    {.data = patches + offset(tap / 3, tap % 3) + first_read(channels),
                     .rows = std::ssize(tiles) * outputs,
                     .starts = starts.data(),
                     .length = depth_,
                     .panel = weights,
                     .columns = channels.size(),
                     .out = sums,
                     .out_stride = panel_,
                     .adds = tap > 0});
            }
            for (int64_t i = 0; i < std::ssize(tiles); ++i) {
                write_tile(io, corner_of(tiles[i]), channels, sums + i * outputs * panel_);
            }
        }
    }

    WindowAxis rows_;
    WindowAxis columns_;
    int64_t in_channels_;
    int64_t out_channels_;
    int64_t depth_;  // the input channels of a group
    int64_t width_;  // and its output channels
    int64_t out_stride_;
    int64_t side_;
    int64_t points_;
    int64_t panel_;
    int64_t panels_;
    Grid grid_;
    int64_t block_;  // the most tiles that are transformed at once
    TileEpilogue epilogue_;
    Epilogue whole_epilogue_;
    std::array<Recovery, 3> recovery_;
    std::vector<float> zeros_;
    Tensor packed_;
};

}  // namespace

int64_t winograd_tiles(const Convolution& problem, int64_t side) {
    return problem.batch * parts_of(problem.window.axes[1].output, side) *
           parts_of(problem.window.axes[2].output, side);
}

Kernel winograd_convolution(const Convolution& problem, int64_t side, int64_t stride) {
    const Winograd winograd(problem, side, stride);
    return packed_kernel(fmt::format("simd:winograd_{0}x{0}", side), winograd,
                         winograd.scratch_bytes());
}

}  // namespace opscope::engine::own
