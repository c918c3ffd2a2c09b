// The routines of lines.h, compiled once for each instruction set.
#include "engine/cpu/simd/lines.h"

#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/lines.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

constexpr auto kWidth = static_cast<int64_t>(kLanes);
constexpr int64_t kMostPixels = 8;

// `read(address, lanes)` gives the words of one vector of elements.
template <typename Element, typename Read>
HWY_INLINE void spread_groups(const Line& given, const Read& read) {
    const Line line = given;
    const auto* from = reinterpret_cast<const Element*>(line.pixels);
    const int64_t pixel = line.group * line.pitch;
    int32_t* out = std::fill_n(line.out, line.before * pixel, 0);
    const Ints firsts =
        hn::And(hn::Iota(kInts, 0), hn::Set(kInts, static_cast<int32_t>(-line.group)));
    for (int64_t x = 0; x < line.inside; ++x, out += pixel) {
        for_each_vector(line.channels, [&](size_t i, size_t n) HWY_ATTR {
            const Ints words = read(from + x * line.stride + i, n);
            Ints lanes = firsts;
            for (int64_t k = 0; k < line.group; ++k, lanes = hn::Add(lanes, hn::Set(kInts, 1))) {
                hn::StoreU(hn::TableLookupLanes(words, hn::IndicesFromVec(kInts, lanes)), kInts,
                           out + k * line.pitch + i);
            }
        });
    }
    std::fill_n(out, line.after * pixel, 0);
}

template <typename Element, typename Read>
HWY_INLINE void widen_each(const Line& given, const Read& read) {
    if constexpr (sizeof(Element) > 1) {
        if (given.group > 1) {
            return spread_groups<Element>(given, read);
        }
    }
    const Line line = given;  // which no store can change
    const auto* from = reinterpret_cast<const Element*>(line.pixels);
    int32_t* out = std::fill_n(line.out, line.before * line.pitch, 0);
    const bool gapless = line.channels == line.pitch && line.channels == line.stride;
    const int64_t length = gapless ? line.inside * line.channels : line.channels;
    for (int64_t x = 0; x < (gapless ? 1 : line.inside); ++x) {
        for_each_vector(length, [&](size_t i, size_t n) HWY_ATTR {
            hn::StoreU(read(from + x * line.stride + i, n), kInts, out + x * line.pitch + i);
        });
    }
    std::fill_n(out + line.inside * line.pitch, line.after * line.pitch, 0);
}

// A quad is made of two pairs of pixels, so that none waits for the quad before it.
HWY_INLINE void widen_to_quads(const Line& given) {
    const Line line = given;
    const Ints flips =
        hn::Set(kInts, line.type == DType::I8 ? static_cast<int32_t>(0x80808080) : 0);
    const Ints padding = hn::Set(kInts, static_cast<uint8_t>(line.zero));
    for_each_vector(line.channels, [&](size_t i, size_t n) HWY_ATTR {
        Ints last = padding;
        Ints last_pair = hn::Or(hn::ShiftLeft<8>(padding), padding);
        Ints earlier = hn::ShiftLeft<16>(last_pair);
        int32_t* out = line.out + i;
        const auto put = [&](Ints level) HWY_ATTR {
            const Ints pair = hn::Or(hn::ShiftLeft<8>(last), level);
            hn::StoreU(hn::Xor(hn::Or(earlier, pair), flips), kInts, out);
            earlier = hn::ShiftLeft<16>(last_pair);
            last_pair = pair;
            last = level;
            out += line.pitch;
        };
        for (int64_t x = 0; x < line.before; ++x) {
            put(padding);
        }
        const auto* from = reinterpret_cast<const uint8_t*>(line.pixels) + i;
        for (int64_t x = 0; x < line.inside; ++x) {
            put(hn::PromoteTo(kInts, load(kLevelBytes, from + x * line.stride, n)));
        }
        for (int64_t x = 0; x < line.after; ++x) {
            put(padding);
        }
    });
}

template <Words Kind>
HWY_INLINE Ints add_term(Ints words, Ints weights, Ints sum) {
    if constexpr (Kind == Words::Quads) {
        return add_products(words, weights, sum);
    } else {
        return hn::BitCast(kInts,
                           hn::MulAdd(hn::BitCast(kFloats, words), hn::BitCast(kFloats, weights),
                                      hn::BitCast(kFloats, sum)));
    }
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
template <Words Kind, int64_t Taps, int64_t Pixels>
HWY_INLINE void add_neighbours(const int32_t* words, int64_t step, const int32_t* weights,
                               Ints (&sums)[Pixels]) {
    Ints taps[Taps];
#pragma GCC unroll 7
    for (int64_t tap = 0; tap < Taps; ++tap) {
        taps[tap] = hn::LoadU(kInts, weights + tap * kWidth);
    }
#pragma GCC unroll 14
    for (int64_t at = 0; at < Pixels + Taps - 1; ++at, words += step) {
        const Ints word = hn::LoadU(kInts, words);
#pragma GCC unroll 7
        for (int64_t tap = 0; tap < Taps; ++tap) {
            if (at >= tap && at - tap < Pixels) {
                sums[at - tap] = add_term<Kind>(word, taps[tap], sums[at - tap]);
            }
        }
    }
}
// NOLINTEND(*-avoid-c-arrays)

// Several pixels share each load of weights.
template <Words Kind, int64_t Taps, int64_t Pixels>
HWY_NOINLINE void sum_pixels(const LineSums& given, int64_t first) {
    const LineSums line = given;
    const int32_t* weights = line.weights;
    const size_t count = line.terms.size();
    for (int64_t channel = 0; channel < line.pitch; channel += kWidth) {
        Ints start = hn::Zero(kInts);
        if constexpr (Kind == Words::Quads) {
            start = hn::Mul(hn::LoadU(kInts, weights + count * kWidth), hn::Set(kInts, line.shift));
        }
        Ints sums[Pixels];  // NOLINT(*-avoid-c-arrays): std::array drops a vector's attributes
#pragma GCC unroll 8
        for (int64_t x = 0; x < Pixels; ++x) {
            sums[x] = start;
        }
#pragma GCC unroll 1
        for (size_t term = 0; term < count; term += Taps, weights += Taps * kWidth) {
            add_neighbours<Kind, Taps>(line.terms[term] + first * line.step + channel, line.step,
                                       weights, sums);
        }
        weights += Kind == Words::Quads ? kWidth : 0;
#pragma GCC unroll 8
        for (int64_t x = 0; x < Pixels; ++x) {
            hn::StoreU(Kind == Words::Levels ? hn::ConvertTo(kInts, hn::BitCast(kFloats, sums[x]))
                                             : sums[x],
                       kInts, line.sums + (first + x) * line.pitch + channel);
        }
    }
}

template <Words Kind, int64_t Taps, size_t... Counts>
void sum_by_counts(const LineSums& line, std::index_sequence<Counts...> /*less_one*/) {
    static constexpr std::array kFunctions{sum_pixels<Kind, Taps, Counts + 1>...};
    const int64_t tiles = (line.outputs + kMostPixels - 1) / kMostPixels;
    const int64_t least = line.outputs / tiles;
    const int64_t longer = line.outputs % tiles;
    for (int64_t tile = 0; tile < tiles; ++tile) {
        kFunctions[tile < longer ? least : least - 1](line, tile * least + std::min(tile, longer));
    }
}

}  // namespace

HWY_FLATTEN void widen_pixels(const Line& line) {
    if (line.words == Words::Quads) {
        widen_to_quads(line);
    } else if (line.type == DType::F32) {
        widen_each<float>(line, [](const float* from, size_t n) HWY_ATTR {
            return hn::BitCast(kInts, load(kFloats, from, n));
        });
    } else if (line.type == DType::BF16) {
        widen_each<uint16_t>(line, [](const uint16_t* from, size_t n) HWY_ATTR {
            const auto halves = load(hn::Rebind<uint16_t, IntTag>(), from, n);
            return hn::BitCast(kInts, hn::ShiftLeft<16>(hn::PromoteTo(kWords, halves)));
        });
    } else {
        const int32_t flip = line.type == DType::I8 ? 0x80 : 0;
        const Ints flips = hn::Set(kInts, flip);
        const Ints zero = hn::Set(kInts, line.zero + flip);
        widen_each<uint8_t>(line, [&](const uint8_t* from, size_t n) HWY_ATTR {
            const Ints level = hn::Xor(hn::PromoteTo(kInts, load(kLevelBytes, from, n)), flips);
            return hn::BitCast(kInts, hn::ConvertTo(kFloats, hn::Sub(level, zero)));
        });
    }
}

void sum_terms(const LineSums& line) {
    constexpr auto kCounts = std::make_index_sequence<kMostPixels>();
    switch (line.words) {
        case Words::Reals: break;
        case Words::Levels: return sum_by_counts<Words::Levels, 1>(line, kCounts);
        case Words::Quads: return sum_by_counts<Words::Quads, 1>(line, kCounts);
    }
    switch (line.neighbours) {
        case 3: return sum_by_counts<Words::Reals, 3>(line, kCounts);
        case 5: return sum_by_counts<Words::Reals, 5>(line, kCounts);
        case 7: return sum_by_counts<Words::Reals, 7>(line, kCounts);
        default: return sum_by_counts<Words::Reals, 1>(line, kCounts);
    }
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(widen_pixels);
HWY_EXPORT(sum_terms);

void widen_line(const Line& line) {
    HWY_DYNAMIC_DISPATCH(widen_pixels)(line);
}

void sum_line(const LineSums& line) {
    HWY_DYNAMIC_DISPATCH(sum_terms)(line);
}

}  // namespace opscope::engine::simd
#endif
