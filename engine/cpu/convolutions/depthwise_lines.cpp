#include "engine/cpu/convolutions/depthwise_lines.h"

#include <algorithm>
#include <bit>

#include "engine/core/conversion.h"
#include "engine/cpu/simd/dots.h"

namespace opscope::engine::own {
namespace {

// Sums of so many levels times weights, both up to 255, are exact in f32.
constexpr int64_t kMostTaps = 256;
constexpr int64_t kQuadPixels = 4;

simd::Words words_for(const Convolution& problem, DType activations) {
    if (!is_int8(activations)) {
        return simd::Words::Reals;
    }
    const auto [least, most] = std::ranges::minmax(problem.weights.span<int32_t>());
    const bool fits = problem.window.axes[2].dilation == 1 && least >= -128 && most <= 127;
    const simd::DotShape dots = simd::dot_shape();
    return fits && dots.native_int8 && !dots.takes_signed ? simd::Words::Quads
                                                          : simd::Words::Levels;
}

}  // namespace

bool DepthwiseLines::covers(const Convolution& problem) {
    const int64_t group = problem.in_channels / problem.groups;
    return problem.groups > 1 && problem.in_channels == problem.out_channels &&
           (group == 1 || simd::tile_shape().lanes % (2 * group) == 0) &&
           problem.window.rank <= 2 && problem.window.taps() * group <= kMostTaps &&
           Patches::pads_little(problem.window);
}

// A slot has a line for each row of the window, one of padding, and one of sums.
DepthwiseLines::DepthwiseLines(const Convolution& problem, DType activations)
    : rows_(problem.window.axes[1]),
      columns_(problem.window.axes[2]),
      channels_(problem.in_channels),
      group_(channels_ / problem.groups),
      lanes_(simd::tile_shape().lanes),
      type_(activations),
      words_(words_for(problem, activations)),
      terms_(parts_of(columns_.kernel, words_ == simd::Words::Quads ? kQuadPixels : 1)),
      term_step_(words_ == simd::Words::Quads ? kQuadPixels : columns_.dilation),
      parts_(cut_into_parts()),
      line_words_(round_up(reach(parts_.outputs) * group_ * parts_.pitch, 16)),
      slot_words_((rows_.kernel + 1) * line_words_ + round_up(parts_.outputs * parts_.pitch, 16)),
      grid_(problem.batch * rows_.output, rows_.kernel * terms_ * group_ + 12,
            parts_.segments * parts_.blocks, parts_.outputs * parts_.pitch),
      packed_(shared_form(
          problem.derived,
          fmt::format("lines {} {} {}", lanes_, static_cast<int>(words_), columns_.kernel),
          problem.weights, [&] { return pack(problem.weights); })) {}

int64_t DepthwiseLines::reach(int64_t outputs) const {
    return (outputs - 1) * columns_.stride + (terms_ - 1) * term_step_ +
           (words_ == simd::Words::Quads ? kQuadPixels : 1);
}

int64_t DepthwiseLines::weights_of_vector() const {
    return (rows_.kernel * terms_ * group_ + (words_ == simd::Words::Quads ? 1 : 0)) * lanes_;
}

// Fewer channels would leave parts of cache lines unread, and fewer outputs would mostly widen
// what their neighbours do too.
DepthwiseLines::Parts DepthwiseLines::cut_into_parts() const {
    constexpr int64_t kRingWords = 7 << 10;
    constexpr int64_t kLeastChannels = 64;
    constexpr int64_t kLeastOutputs = 16;
    const int64_t line_words = kRingWords / rows_.kernel / group_;
    const int64_t least_channels = std::max(kLeastChannels / group_, lanes_);
    const int64_t vectors = parts_of(channels_, lanes_);
    Parts parts;
    parts.blocks =
        parts_of(vectors, std::max(least_channels, line_words / reach(columns_.output)) / lanes_);
    parts.pitch = parts_of(vectors, parts.blocks) * lanes_;
    parts.segments = parts_of(columns_.output,
                              std::max(kLeastOutputs, line_words / parts.pitch / columns_.stride));
    parts.outputs = parts_of(columns_.output, parts.segments);
    return parts;
}

Tensor DepthwiseLines::pack(const Tensor& weights) const {
    const Tensor reals = cast(weights, DType::F32);
    const int64_t taps = rows_.kernel * columns_.kernel;
    Tensor packed({DType::I32, {parts_of(channels_, lanes_), weights_of_vector()}});
    std::ranges::fill(packed.span<uint32_t>(), 0);
    for (int64_t channel = 0; channel < channels_; ++channel) {
        uint32_t* own =
            packed.data<uint32_t>() + channel / lanes_ * weights_of_vector() + channel % lanes_;
        for (int64_t i = 0; i < group_ * taps; ++i) {
            const int64_t tap = i % taps;
            const float weight = reals.data<float>()[is_int8(type_) ? tap * channels_ + channel
                                                                    : channel * group_ * taps + i];
            if (words_ != simd::Words::Quads) {
                const int64_t line = tap / terms_ * group_ + i / taps;
                own[(line * terms_ + tap % terms_) * lanes_] = std::bit_cast<uint32_t>(weight);
                continue;
            }
            const auto level = static_cast<uint32_t>(static_cast<int32_t>(weight));
            const int64_t x = tap % columns_.kernel;
            const int64_t term = tap / columns_.kernel * terms_ + x / kQuadPixels;
            own[term * lanes_] |= (level & 0xFFU) << (24 - x % kQuadPixels * 8);
            own[rows_.kernel * terms_ * lanes_] += level;
        }
    }
    return packed;
}

void DepthwiseLines::multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                              const simd::Ending& ending) const {
    grid_.run([&](Interval rows, Interval parts, int slot) {
        for (int64_t part = parts.begin; part < parts.end; ++part) {
            convolve(data, zero, rows, part,
                     reinterpret_cast<int32_t*>(scratch) + slot * slot_words_, ending);
        }
    });
}

void DepthwiseLines::convolve(const std::byte* data, int32_t zero, Interval rows, int64_t part,
                              int32_t* ring, const simd::Ending& ending) const {
    const Interval outputs =
        Interval{0, columns_.output}.part(part / parts_.blocks, parts_.segments);
    const Interval vectors =
        Interval{0, parts_of(channels_, lanes_)}.part(part % parts_.blocks, parts_.blocks);
    const Interval channels{vectors.begin * lanes_, std::min(vectors.end * lanes_, channels_)};
    const int64_t pitch = vectors.size() * lanes_;
    const int64_t first = outputs.begin * columns_.stride - columns_.pad_begin;
    const int64_t length = reach(outputs.size());
    int32_t* padding = ring + rows_.kernel * line_words_;
    simd::Line line{.words = words_,
                    .type = type_,
                    .zero = zero,
                    .pixels = data,
                    .stride = channels_,
                    .channels = channels.size(),
                    .before = length,
                    .out = padding,
                    .pitch = pitch,
                    .group = group_};
    if (rows_.pad_begin > 0 || rows_.pad_end > 0) {
        simd::widen_line(line);
    }
    const Interval inside{std::clamp<int64_t>(first, 0, columns_.input),
                          std::clamp<int64_t>(first + length, 0, columns_.input)};
    line.before = std::clamp<int64_t>(-first, 0, length);
    line.inside = inside.size();
    line.after = length - line.before - line.inside;

    // NOLINTBEGIN(*-member-init): filled where they are used
    std::array<const int32_t*, kMostTaps> terms;
    std::array<int64_t, kMostTaps> held;
    // NOLINTEND(*-member-init)
    std::fill_n(held.begin(), rows_.kernel, -1);
    const simd::LineSums sums{
        .words = words_,
        .terms = std::span(terms).first(rows_.kernel * terms_ * group_),
        .step = columns_.stride * group_ * pitch,
        .weights = packed_.data<int32_t>() + vectors.begin * weights_of_vector(),
        .shift = -(zero + (type_ == DType::I8 ? 0x80 : 0)),
        .outputs = outputs.size(),
        .sums = padding + line_words_,
        .pitch = pitch,
        .neighbours = term_step_ == columns_.stride ? terms_ : 1};
    const int64_t first_term = reach(1) - 1 - (terms_ - 1) * term_step_;
    const auto pixel_bytes = static_cast<int64_t>(channels_ * size_of(type_));
    const std::byte* corner = data + inside.begin * pixel_bytes + channels.begin * size_of(type_);
    for (int64_t row = rows.begin; row < rows.end; ++row) {
        const int64_t image = row / rows_.output * rows_.input;
        int64_t y = row % rows_.output * rows_.stride - rows_.pad_begin;
        int64_t place = (image + y + rows_.pad_begin) / rows_.dilation % rows_.kernel;
        for (int64_t tap = 0; tap < rows_.kernel; ++tap, y += rows_.dilation) {
            const bool exists = y >= 0 && y < rows_.input;
            line.out = exists ? ring + place * line_words_ : padding;
            if (exists && std::exchange(held[place], image + y) != image + y) {
                line.pixels =
                    line.inside == 0 ? data : corner + (image + y) * columns_.input * pixel_bytes;
                simd::widen_line(line);
            }
            for (int64_t term = 0; term < terms_; ++term) {
                const int32_t* pixel = line.out + (first_term + term * term_step_) * group_ * pitch;
                for (int64_t k = 0; k < group_; ++k) {
                    terms[(tap * group_ + k) * terms_ + term] = pixel + k * pitch;
                }
            }
            place = place + 1 == rows_.kernel ? 0 : place + 1;
        }
        simd::sum_line(sums);
        simd::finish_sums({sums.sums, is_int8(type_), pitch, row * columns_.output + outputs.begin,
                           outputs.size(), channels.begin, channels.size()},
                          ending);
    }
}

}  // namespace opscope::engine::own
