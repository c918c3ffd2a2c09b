// The int8 product of tiles.h, compiled once for each instruction set.
#include <algorithm>

#include "engine/cpu/simd/tiles.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/pairs.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_SSE4 && (HWY_MAJOR > 1 || HWY_MINOR >= 1)
constexpr hn::ScalableTag<int32_t> kInts;
constexpr hn::ScalableTag<int16_t> kShorts;
using Ints = hn::Vec<decltype(kInts)>;
using Shorts = hn::Vec<decltype(kShorts)>;

HWY_INLINE Shorts pair_products(Ints values, Ints weights) {
    return hn::SatWidenMulPairwiseAdd(kShorts, hn::BitCast(hn::ScalableTag<uint8_t>(), values),
                                      hn::BitCast(hn::ScalableTag<int8_t>(), weights));
}

// Sums in 32 bits, to which a multiplication widens each pair.
struct WideSum {
    Ints sum;

    HWY_INLINE void add(Shorts pairs) {
        sum = hn::Add(sum, hn::WidenMulPairwiseAdd(kInts, pairs, hn::Set(kShorts, 1)));
    }
    [[nodiscard]] HWY_INLINE Ints total() const { return sum; }
};

// The same without multiplying: a sum that wraps at 16 bits, and the sum of the high bytes. They
// give the sum of the low bytes, as long as that fits 16 bits, which it does for 256 terms.
struct SplitSum {
    Shorts wrapped;
    Shorts high;

    HWY_INLINE void add(Shorts pairs) {
        wrapped = hn::Add(wrapped, pairs);
        high = hn::Add(high, hn::ShiftRight<8>(pairs));
    }
    [[nodiscard]] HWY_INLINE Ints total() const {
        const hn::ScalableTag<uint32_t> words;
        const auto low = hn::BitCast(words, hn::Sub(wrapped, hn::ShiftLeft<8>(high)));
        const auto both = hn::Add(hn::And(low, hn::Set(words, 0xFFFF)), hn::ShiftRight<16>(low));
        return hn::Add(hn::WidenMulPairwiseAdd(kInts, high, hn::Set(kShorts, 256)),
                       hn::BitCast(kInts, both));
    }
};

// Rows past the last one repeat it, and are not written.
template <size_t Rows, typename RightSum>
HWY_NOINLINE void multiply_tiles(const PairStrip& strip) {
    const size_t row_count = strip.starts.size();
    const auto steps =
        static_cast<int64_t>((row_count + Rows - 1) / Rows * strip.runs.size()) * strip.length / 4;
    const int64_t ahead_step = std::min<int64_t>(64, (std::ssize(strip.ahead) + steps - 1) / steps);
    const int8_t* ahead = strip.ahead.data();
    for (size_t first = 0; first < row_count; first += Rows) {
        // NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
        WideSum left[Rows]{};
        RightSum right[Rows]{};
        const uint8_t* rows[Rows];
        // NOLINTEND(*-avoid-c-arrays)
#pragma GCC unroll 4
        for (size_t r = 0; r < Rows; ++r) {
            rows[r] = strip.data + strip.starts[std::min(first + r, row_count - 1)];
        }
        const auto* panel = reinterpret_cast<const int32_t*>(strip.panel);
        for (int64_t k : strip.runs) {
#pragma GCC unroll 1
            for (const int64_t end = k + strip.length; k != end; k += 4, panel += 2 * kLanes) {
                __builtin_prefetch(ahead, 0, 2);
                ahead += ahead_step;
                const Ints left_weights = hn::LoadU(kInts, panel);
                const Ints right_weights = hn::LoadU(kInts, panel + kLanes);
#pragma GCC unroll 4
                for (size_t r = 0; r < Rows; ++r) {
                    int32_t quad = 0;
                    std::memcpy(&quad, rows[r] + k, sizeof quad);
                    left[r].add(pair_products(hn::Set(kInts, quad), left_weights));
                    right[r].add(pair_products(hn::Set(kInts, quad), right_weights));
                }
            }
        }
#pragma GCC unroll 4
        for (size_t r = 0; r < Rows; ++r) {
            if (first + r < row_count) {
                int32_t* out = strip.out + (first + r) * strip.out_stride;
                const int32_t* before = strip.first_sums == nullptr ? out : strip.first_sums;
                hn::StoreU(hn::Add(left[r].total(), hn::LoadU(kInts, before)), kInts, out);
                hn::StoreU(hn::Add(right[r].total(), hn::LoadU(kInts, before + kLanes)), kInts,
                           out + kLanes);
            }
        }
    }
}

// Zen 1 and 2 have one multiplier for vectors of integers, beside which three other units idle.
void multiply_on_target(const PairStrip& strip) {
    static const bool one_multiplier = __builtin_cpu_is("amdfam17h") != 0;
    if (strip.starts.size() == 1) {
        return multiply_tiles<1, WideSum>(strip);
    }
    one_multiplier ? multiply_tiles<3, SplitSum>(strip) : multiply_tiles<4, WideSum>(strip);
}
#else
// No processor that lacks those instructions is sent here for speed.
void multiply_on_target(const PairStrip& strip) {
    for (size_t row = 0; row < strip.starts.size(); ++row) {
        int32_t* out = strip.out + row * strip.out_stride;
        for (size_t column = 0; column < 2 * kLanes; ++column) {
            uint32_t sum = strip.first_sums == nullptr ? out[column] : strip.first_sums[column];
            int64_t term = 0;
            for (const int64_t run : strip.runs) {
                for (int64_t k = run; k < run + strip.length; ++k, ++term) {
                    sum += strip.data[strip.starts[row] + k] *
                           strip.panel[(term / 4 * 2 * kLanes + column) * 4 + term % 4];
                }
            }
            out[column] = static_cast<int32_t>(sum);
        }
    }
}
#endif

}  // namespace

void multiply_pair_strip(const PairStrip& strip) {
    multiply_on_target(strip);
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(multiply_pair_strip);

void multiply_pairs(const PairStrip& strip) {
    HWY_DYNAMIC_DISPATCH(multiply_pair_strip)(strip);
}

}  // namespace opscope::engine::simd
#endif
