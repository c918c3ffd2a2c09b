#include "engine/cpu/products/dot_tiles.h"

#include <algorithm>

namespace opscope::engine::own {
namespace {

// A block's data stays in the second cache while every panel passes over it, and a strip's sums
// stay in the first until they are finished.
constexpr int64_t kDotBlockRows = 288;
constexpr int64_t kStripSums = 36 * int64_t{64};
// Whole tiles of any width, and whole groups of rows for their ending.
constexpr int64_t kRowUnit = 12;
// What finishing a sum costs, in steps of a product.
constexpr int64_t kFinishingSteps = 6;

// Groups too narrow for a vector are multiplied together, with zeros for each other's channels.
// A zero times a real is not always zero, so only those of integers are.
int64_t groups_to_join(const Convolution& problem, DType activations, int64_t lanes) {
    int64_t count =
        activations == DType::BF16 ? 1 : lanes / (problem.out_channels / problem.groups);
    while (count > 1 && problem.groups % count != 0) {
        --count;
    }
    return std::max<int64_t>(count, 1);
}

// A run that ends inside a word is read past its end, which only a copy allows.
Patches dot_patches(Convolution problem, int64_t groups, DType activations, bool flips) {
    problem.groups = groups;
    const auto bytes = static_cast<int64_t>(size_of(activations));
    const bool ragged = Patches(problem, bytes).run_length() * bytes % simd::kWordBytes != 0;
    return {problem, bytes, flips || ragged, simd::kWordBytes};
}

std::vector<int64_t> words_of(const Patches& patches, int64_t element_bytes) {
    std::vector<int64_t> words;
    for (const int64_t run : patches.runs()) {
        for (int64_t at = 0; at < patches.run_length() * element_bytes; at += simd::kWordBytes) {
            words.push_back(run * element_bytes + at);
        }
    }
    return words;
}

FilterStrides upright_strides(const Convolution& problem) {
    const int64_t columns = problem.out_channels / problem.groups;
    const int64_t tap = problem.in_channels / problem.groups * columns;
    return {problem.window.taps() * tap, tap, columns, 1};
}

// The processor foresees rows that follow each other by itself.
simd::Upcoming upcoming_of(const void* matrix, int64_t element_bytes, int64_t width, int64_t row,
                           Interval columns) {
    if (matrix == nullptr || columns.size() == width) {
        return {};
    }
    return {static_cast<const std::byte*>(matrix) + (row * width + columns.begin) * element_bytes,
            width * element_bytes, columns.size() * element_bytes};
}

}  // namespace

// Half a word of bf16 would take in a value from outside the patch, which may be NaN.
bool DotTiles::covers(const Convolution& problem, DType activations) {
    return Patches::pads_little(problem.window) &&
           (activations != DType::BF16 ||
            (simd::dot_shape().has_bf16 && Patches(problem, 2).run_length() % 2 == 0));
}

DotTiles::DotTiles(const Convolution& problem, DType activations)
    : DotTiles(problem, activations, upright_strides(problem)) {}

DotTiles::DotTiles(const Convolution& problem, DType activations, const FilterStrides& strides)
    : shape_(simd::dot_shape()),
      type_(activations),
      element_bytes_(static_cast<int64_t>(size_of(activations))),
      flips_(is_int8(type_) && (type_ == DType::I8) != shape_.takes_signed),
      joined_(groups_to_join(problem, activations, shape_.lanes)),
      groups_(problem.groups / joined_),
      channels_(problem.in_channels / groups_),
      columns_(problem.out_channels / groups_),
      patches_(dot_patches(problem, groups_, activations, flips_)),
      words_(words_of(patches_, element_bytes_)),
      panels_(cut_into_panels()),
      grid_(problem.batch * problem.window.output_pixels(), std::ssize(words_) + kFinishingSteps,
            std::ssize(panels_), panels_[0].vectors * shape_.lanes) {
    const std::string recipe =
        fmt::format("{} {} {} {} {} {} {}", name(), shape_.lanes, shape_.vectors, problem.groups,
                    columns_, patches_.run_length(), strides.column);
    packed_ = shared_form(problem.derived, recipe, problem.weights, [&] {
        Tensor packed({DType::I32, {panels_.back().offset + panels_.back().words}});
        parallel_for(std::ssize(panels_), panels_[0].words, [&](Share share) {
            for (const Panel& own : std::span(panels_).first(share.end).subspan(share.begin)) {
                int32_t* to = packed.data<int32_t>() + own.offset;
                type_ == DType::BF16 ? pack(own, problem.weights.data<uint16_t>(), strides, to)
                                     : pack(own, problem.weights.data<int8_t>(), strides, to);
            }
        });
        return packed;
    });
}

std::string DotTiles::name() const {
    if (type_ == DType::BF16) {
        return "simd:bf16_tiles";
    }
    return type_ == DType::U8 ? "simd:u8s8_tiles" : "simd:s8s8_tiles";
}

// Of nearly one width, since a last one of a single vector would load more than it multiplies.
std::vector<DotTiles::Panel> DotTiles::cut_into_panels() const {
    const Interval vectors{0, parts_of(columns_, shape_.lanes)};
    const int64_t count = parts_of(vectors.size(), shape_.vectors);
    std::vector<Panel> panels;
    int64_t offset = 0;
    for (int64_t number = 0; number < groups_ * count; ++number) {
        const Interval own = vectors.part(number % count, count);
        const int64_t first = number / count * columns_;
        const int64_t words = (1 + std::ssize(words_)) * own.size() * shape_.lanes;
        panels.push_back(
            {number / count,
             {first + own.begin * shape_.lanes, first + std::min(own.end * shape_.lanes, columns_)},
             own.size(),
             offset,
             words});
        offset += words;
    }
    return panels;
}

// Activations that are moved by 128 have as much taken off each column's sum beforehand.
template <typename Element>
void DotTiles::pack(const Panel& panel, const Element* weights, const FilterStrides& strides,
                    int32_t* to) const {
    constexpr int64_t kPerWord = simd::kWordBytes / int64_t{sizeof(Element)};
    const int64_t width = panel.vectors * shape_.lanes;
    const int64_t length = patches_.run_length();
    const int64_t channels = channels_ / joined_;
    const int64_t columns = columns_ / joined_;
    std::fill_n(to, panel.words, 0);
    auto* starts = reinterpret_cast<uint32_t*>(to);  // unsigned, so that they may wrap
    for (int64_t k = 0; k < std::ssize(patches_.runs()) * length; ++k) {
        const int64_t group = panel.group * joined_ + k % channels_ / channels;
        const int64_t first = std::max(panel.columns.begin, group * columns);
        const int64_t count = std::min(panel.columns.end, (group + 1) * columns) - first;
        const int64_t step = strides.column;
        const Element* from = weights + group * strides.group + k / channels_ * strides.tap +
                              k % channels * strides.channel + (first - group * columns) * step;
        const int64_t place = k / length * round_up(length, kPerWord) + k % length;
        uint32_t* own = starts + (first - panel.columns.begin);
        uint32_t* words = own + (1 + place / kPerWord) * width;
        const int64_t shift = place % kPerWord * 8 * int64_t{sizeof(Element)};
        for (int64_t i = 0; i < count; ++i) {
            words[i] |= uint32_t{static_cast<std::make_unsigned_t<Element>>(from[i * step])}
                        << shift;
        }
        for (int64_t i = 0; i < count && flips_; ++i) {
            own[i] -= (type_ == DType::I8 ? 128 : -128) * from[i * step];
        }
    }
}

void DotTiles::multiply(const std::byte* data, int32_t zero, std::byte* scratch,
                        const simd::Ending& ending) const {
    const uint8_t flip = flips_ ? 0x80 : 0;
    const std::byte* source =
        patches_.source(data, scratch, static_cast<uint8_t>(zero ^ flip), flip);
    grid_.run([&](Interval rows, Interval panels, int /*slot*/) {
        const int64_t blocks = parts_of(rows.size(), kDotBlockRows);
        for (int64_t i = 0; i < blocks; ++i) {
            multiply_block(source, rows.part(i, blocks), panels, ending);
        }
    });
}

void DotTiles::multiply_block(const std::byte* data, Interval rows, Interval panels,
                              const simd::Ending& ending) const {
    // NOLINTBEGIN(*-member-init): filled where they are used
    std::array<int64_t, kDotBlockRows> starts;
    alignas(64) std::array<int32_t, kStripSums> sums;
    // NOLINTEND(*-member-init)
    patches_.list_starts(rows, starts.data());
    for (int64_t& start : std::span(starts).first(type_ == DType::BF16 ? rows.size() : 0)) {
        start *= 2;
    }
    const int64_t most = kStripSums / (panels_[0].vectors * shape_.lanes) / kRowUnit * kRowUnit;
    const int64_t strips = parts_of(rows.size(), most);
    const int64_t height = round_up(parts_of(rows.size(), strips), kRowUnit);
    const auto out_bytes = static_cast<int64_t>(size_of(ending.type));
    const std::span<const int32_t> packed = packed_.span<int32_t>();
    simd::DotStrip strip{.bf16 = type_ == DType::BF16, .words = words_, .sums = sums.data()};
    for (int64_t number = panels.begin; number < panels.end; ++number) {
        const Panel& own = panels_[number];
        const Panel& next = panels_[number + 1 < panels.end ? number + 1 : panels.begin];
        const int64_t fetched = next.words / strips;
        strip.data = data + own.group * channels_ * element_bytes_;
        strip.vectors = own.vectors;
        strip.sums_stride = own.vectors * shape_.lanes;
        strip.first_sums = &packed[own.offset];
        strip.panel = strip.first_sums + strip.sums_stride;
        for (int64_t i = 0; i * height < rows.size(); ++i) {
            const int64_t row = rows.begin + i * height;
            const int64_t count = std::min(height, rows.end - row);
            strip.starts = std::span(starts).subspan(i * height, count);
            strip.ahead = packed.subspan(next.offset + i * fetched, fetched);
            strip.upcoming = {
                upcoming_of(ending.out, out_bytes, ending.width, row, own.columns),
                upcoming_of(ending.residual, sizeof(float), ending.width, row, own.columns)};
            simd::multiply_dots(strip);
            simd::finish_sums({sums.data(), !strip.bf16, strip.sums_stride, row, count,
                               own.columns.begin, own.columns.size()},
                              ending);
        }
    }
}

}  // namespace opscope::engine::own
