// The routines of few_bits.h, compiled once for each instruction set.
#include "engine/cpu/simd/few_bits.h"

#include <algorithm>
#include <bit>
#include <cmath>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/few_bits.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

constexpr hn::ScalableTag<int32_t> kWords;
using Words = hn::Vec<decltype(kWords)>;

constexpr auto kHalf = static_cast<int64_t>(kLanes);  // of a panel's columns
// A row has four vectors of sums, of 16 registers or of 32.
constexpr int64_t kMostRows = HWY_ARCH_X86 && kLanes < 16 ? 3 : 6;
// The hardware stops fetching ahead at the end of each page.
constexpr int64_t kWordsAhead = 512;

// Adds to each sum the products of its four unsigned codes and of four signed levels.
template <int Bits>
HWY_INLINE Words add_quads(Words sums, Words codes, Words levels) {
#if (HWY_MAJOR > 1 || HWY_MINOR >= 1) && HWY_TARGET != HWY_SCALAR
    const auto left = hn::BitCast(hn::ScalableTag<uint8_t>(), codes);
    const auto right = hn::BitCast(hn::ScalableTag<int8_t>(), levels);
    if constexpr (HWY_ARCH_X86 && HWY_TARGET > HWY_AVX3_DL && Bits == 4) {
        // Without VNNI pairs are summed in 16 bits, which only the short codes cannot overflow.
        const hn::ScalableTag<int16_t> shorts;
        return hn::Add(
            sums, hn::WidenMulPairwiseAdd(kWords, hn::SatWidenMulPairwiseAdd(shorts, left, right),
                                          hn::Set(shorts, 1)));
    } else {
        return hn::SumOfMulQuadAccumulate(kWords, left, right, sums);
    }
#else
    for (int shift = 0; shift < 32; shift += 8) {
        const Words code = hn::And(hn::ShiftRightSame(codes, shift), hn::Set(kWords, 255));
        const Words level = hn::ShiftRight<24>(hn::ShiftLeftSame(levels, 24 - shift));
        sums = hn::Add(sums, hn::Mul(code, level));
    }
    return sums;
#endif
}

HWY_INLINE Words quad_at(const int8_t* levels) {
    int32_t quad = 0;
    std::memcpy(&quad, levels, sizeof quad);
    return hn::Set(kWords, quad);
}

HWY_INLINE Words take_words(const int32_t*& from) {
    __builtin_prefetch(from + kWordsAhead);
    from += kHalf;
    return hn::LoadU(kWords, from - kHalf);
}

HWY_INLINE Floats take_floats(const int32_t*& from) {
    return hn::BitCast(kFloats, take_words(from));
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
// Eight elements of each row.
template <int Bits, int64_t Rows>
HWY_INLINE void add_octets(const int32_t*& from, const int8_t* levels, int64_t stride,
                           Words (&dots)[Rows][2]) {
    Words codes[2][2];
    codes[0][0] = take_words(from);
    codes[0][1] = take_words(from);
    if constexpr (Bits == 4) {
        const Words low = hn::Set(kWords, 0x0F0F0F0F);
        codes[1][0] = hn::And(hn::ShiftRight<4>(codes[0][0]), low);
        codes[1][1] = hn::And(hn::ShiftRight<4>(codes[0][1]), low);
        codes[0][0] = hn::And(codes[0][0], low);
        codes[0][1] = hn::And(codes[0][1], low);
    } else {
        codes[1][0] = take_words(from);
        codes[1][1] = take_words(from);
    }
#pragma GCC unroll 2
    for (int64_t quad = 0; quad < 2; ++quad) {
#pragma GCC unroll 6
        for (int64_t r = 0; r < Rows; ++r) {
            const Words own = quad_at(levels + r * stride + 4 * quad);
            dots[r][0] = add_quads<Bits>(dots[r][0], codes[quad][0], own);
            dots[r][1] = add_quads<Bits>(dots[r][1], codes[quad][1], own);
        }
    }
}

template <int Bits, int64_t Rows>
HWY_NOINLINE void multiply_level_tile(const int8_t* levels, const BlockFactors* factors,
                                      const CodedPanel& panel, float* out, int64_t out_stride) {
    const int64_t blocks = panel.blocks;
    const int64_t block = panel.block;
    const auto* from = reinterpret_cast<const int32_t*>(panel.bytes);
    Floats sums[Rows][2];
#pragma GCC unroll 6
    for (int64_t r = 0; r < Rows; ++r) {
        sums[r][0] = sums[r][1] = splat(0);
    }
    for (int64_t b = 0; b < blocks; ++b, ++factors) {
        Words dots[Rows][2];
#pragma GCC unroll 6
        for (int64_t r = 0; r < Rows; ++r) {
            dots[r][0] = dots[r][1] = hn::Set(kWords, factors[r * blocks].start);
        }
        const int8_t* end = levels + block;
#pragma GCC unroll 1
        do {
            add_octets<Bits>(from, levels, blocks * block, dots);
            levels += 8;
        } while (levels != end);
        const Floats scales[2]{take_floats(from), take_floats(from)};
#pragma GCC unroll 12
        for (int64_t i = 0; i < 2 * Rows; ++i) {
            const Floats both = hn::Mul(scales[i % 2], splat(factors[i / 2 * blocks].scale));
            Floats& sum = sums[i / 2][i % 2];
            sum = hn::MulAdd(hn::ConvertTo(kFloats, dots[i / 2][i % 2]), both, sum);
        }
        if (panel.has_zeros) {
            const Floats offsets[2]{hn::Mul(take_floats(from), scales[0]),
                                    hn::Mul(take_floats(from), scales[1])};
#pragma GCC unroll 12
            for (int64_t i = 0; i < 2 * Rows; ++i) {
                Floats& sum = sums[i / 2][i % 2];
                sum = hn::NegMulAdd(offsets[i % 2], splat(factors[i / 2 * blocks].sum), sum);
            }
        }
    }
#pragma GCC unroll 12
    for (int64_t i = 0; i < 2 * Rows; ++i) {
        hn::StoreU(sums[i / 2][i % 2], kFloats, out + i / 2 * out_stride + i % 2 * kHalf);
    }
}

// Calls `visit(element, field, half, weights)` for the panel's weights in f32. `field` counts
// through a word.
template <int Bits, typename Visit>
HWY_INLINE void for_each_weight(const CodedPanel& panel, const Visit& visit) {
    constexpr int kFields = 32 / Bits;
    const Words mask = hn::Set(kWords, (1 << Bits) - 1);
    const auto* from = reinterpret_cast<const int32_t*>(panel.bytes);
    for (int64_t b = 0, k = 0; b < panel.blocks; ++b) {
        const int32_t* after = from + panel.block / kFields * 2 * kHalf;
        const Floats scales[2]{take_floats(after), take_floats(after)};
        const Floats middle = splat(1 << (Bits - 1));
        const Floats zeros[2]{panel.has_zeros ? take_floats(after) : middle,
                              panel.has_zeros ? take_floats(after) : middle};
        for (const int64_t end = k + panel.block; k < end; k += kFields) {
#pragma GCC unroll 2
            for (int half = 0; half < 2; ++half) {
                const Words word = take_words(from);
#pragma GCC unroll 8
                for (int field = 0; field < kFields; ++field) {
                    const Floats code = hn::ConvertTo(
                        kFloats, hn::And(hn::ShiftRightSame(word, field * Bits), mask));
                    visit(k + field, field, half,
                          hn::Mul(hn::Sub(code, zeros[half]), scales[half]));
                }
            }
        }
        from = after;
    }
}

template <int Bits>
void multiply_row(const float* row, const CodedPanel& panel, float* out) {
    Floats sums[2][2]{{splat(0), splat(0)}, {splat(0), splat(0)}};
    for_each_weight<Bits>(panel, [&](int64_t k, int field, int half, Floats weights) HWY_ATTR {
        sums[half][field % 2] = hn::MulAdd(weights, splat(row[k]), sums[half][field % 2]);
    });
    hn::StoreU(hn::Add(sums[0][0], sums[0][1]), kFloats, out);
    hn::StoreU(hn::Add(sums[1][0], sums[1][1]), kFloats, out + kHalf);
}
// NOLINTEND(*-avoid-c-arrays)

template <int Bits>
void widen(const CodedPanel& panel, float* out) {
    for_each_weight<Bits>(panel, [&](int64_t k, int /*field*/, int half, Floats weights) HWY_ATTR {
        hn::StoreU(weights, kFloats, out + (2 * k + half) * kHalf);
    });
}

template <int Bits, size_t... Heights>
constexpr auto level_tiles(std::index_sequence<Heights...> /*heights*/) {
    return std::array{multiply_level_tile<Bits, Heights + 1>...};
}

// A word's low halves of bytes hold the even elements of eight, and its high halves the odd ones.
void put_even_before_odd(int8_t* levels, int64_t count) {
    const auto gathered = [](uint64_t bytes) HWY_ATTR {
        bytes &= 0x00FF00FF00FF00FFU;
        bytes = (bytes | bytes >> 8U) & 0x0000FFFF0000FFFFU;
        return (bytes | bytes >> 16U) & 0xFFFFFFFFU;
    };
    for (int64_t i = 0; i < count / 8; ++i) {
        uint64_t bytes = 0;
        std::memcpy(&bytes, levels + 8 * i, sizeof bytes);
        bytes = gathered(bytes) | gathered(bytes >> 8U) << 32U;
        std::memcpy(levels + 8 * i, &bytes, sizeof bytes);
    }
}

}  // namespace

int64_t columns_of_panel() {
    return 2 * kHalf;
}

void round_row(const float* row, int64_t length, const CodedPanel& form, int8_t* levels,
               BlockFactors* factors) {
    const hn::Rebind<int8_t, decltype(kWords)> bytes;
    const int32_t middle = form.has_zeros ? 0 : 1 << (form.bits - 1);
    const int64_t block = form.block;
    std::fill(levels + length, levels + form.blocks * block, 0);
    for (int64_t first = 0; first < length; first += block) {
        const size_t count = std::min(block, length - first);
        // As integers, NaN's bits are the largest.
        Words most = hn::Zero(kWords);
        for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
            most = hn::Max(most, hn::BitCast(kWords, hn::Abs(load(kFloats, row + first + i, n))));
        });
        const auto largest = std::bit_cast<float>(hn::GetLane(hn::MaxOfLanes(kWords, most)));
        const Floats factor = splat(largest > 1e-36F ? 127 / largest : 0);
        Words sums = hn::Zero(kWords);
        for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
            const Words own = hn::NearestInt(hn::Mul(load(kFloats, row + first + i, n), factor));
            sums = hn::Add(sums, own);
            hn::StoreU(hn::DemoteTo(bytes, own), bytes, levels + first + i);
        });
        const int64_t sum = hn::GetLane(hn::SumOfLanes(kWords, sums));
        const float scale = largest / 127;
        *factors++ = {scale, static_cast<int32_t>(-middle * sum), scale * static_cast<float>(sum)};
    }
    if (form.bits == 4) {
        put_even_before_odd(levels, form.blocks * block);
    }
}

void multiply_level_rows(const int8_t* levels, const BlockFactors* factors, int64_t rows,
                         const CodedPanel& panel, float* out, int64_t out_stride) {
    static constexpr std::array kTiles{level_tiles<4>(std::make_index_sequence<kMostRows>()),
                                       level_tiles<8>(std::make_index_sequence<kMostRows>())};
    for (int64_t row = 0; row < rows; row += kMostRows) {
        kTiles[panel.bits / 8][std::min(kMostRows, rows - row) - 1](
            levels + row * panel.blocks * panel.block, factors + row * panel.blocks, panel,
            out + row * out_stride, out_stride);
    }
}

void multiply_float_row(const float* row, const CodedPanel& panel, float* out) {
    panel.bits == 4 ? multiply_row<4>(row, panel, out) : multiply_row<8>(row, panel, out);
}

void widen_weights(const CodedPanel& panel, float* out) {
    panel.bits == 4 ? widen<4>(panel, out) : widen<8>(panel, out);
}

void normalise_by_rms(const float* in, const float* gain, float epsilon, float* out, size_t count) {
    const float squares = sum_over(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats x = load(kFloats, in + i, n);
        return hn::Mul(x, x);
    });
    const Floats inverse = splat(1 / std::sqrt(squares / static_cast<float>(count) + epsilon));
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats unit = hn::Mul(load(kFloats, in + i, n), inverse);
        store(kFloats, hn::Mul(unit, load(kFloats, gain + i, n)), out + i, n);
    });
}

int64_t find_largest(const float* values, size_t count) {
    constexpr size_t kStretch = 16 * kLanes;
    int64_t best = 0;
    float largest = -INFINITY;
    for (size_t first = 0; first < count; first += kStretch) {
        const size_t end = std::min(first + kStretch, count);
        auto beats = hn::FirstN(kFloats, 0);
        for_each_vector(end - first, [&](size_t i, size_t n) HWY_ATTR {
            beats = hn::Or(beats, hn::Gt(load(kFloats, values + first + i, n), splat(largest)));
        });
        for (size_t i = hn::AllFalse(kFloats, beats) ? end : first; i < end; ++i) {
            if (values[i] > largest) {
                largest = values[i];
                best = static_cast<int64_t>(i);
            }
        }
    }
    return best;
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(columns_of_panel);
HWY_EXPORT(round_row);
HWY_EXPORT(multiply_level_rows);
HWY_EXPORT(multiply_float_row);
HWY_EXPORT(widen_weights);
HWY_EXPORT(normalise_by_rms);
HWY_EXPORT(find_largest);

int64_t coded_panel_columns() {
    return HWY_DYNAMIC_DISPATCH(columns_of_panel)();
}

void quantize_row(const float* row, int64_t length, const CodedPanel& form, int8_t* levels,
                  BlockFactors* factors) {
    HWY_DYNAMIC_DISPATCH(round_row)(row, length, form, levels, factors);
}

void multiply_levels(const int8_t* levels, const BlockFactors* factors, int64_t rows,
                     const CodedPanel& panel, float* out, int64_t out_stride) {
    HWY_DYNAMIC_DISPATCH(multiply_level_rows)(levels, factors, rows, panel, out, out_stride);
}

void multiply_coded_row(const float* row, const CodedPanel& panel, float* out) {
    HWY_DYNAMIC_DISPATCH(multiply_float_row)(row, panel, out);
}

void widen_panel(const CodedPanel& panel, float* out) {
    HWY_DYNAMIC_DISPATCH(widen_weights)(panel, out);
}

void rms_norm(const float* in, const float* gain, float epsilon, float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(normalise_by_rms)(in, gain, epsilon, out, count);
}

int64_t position_of_largest(const float* values, size_t count) {
    return HWY_DYNAMIC_DISPATCH(find_largest)(values, count);
}

}  // namespace opscope::engine::simd
#endif
