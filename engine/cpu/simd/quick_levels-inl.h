// From integer sums to levels in half the steps, with the same results, on AVX-512.
//
// One multiplication, by all scales at once, gives a level plus a half in fixed point with 16 bits
// of fraction. It rounds otherwise than the definition, by less than 7 + |bias| / 64 of those last
// bits for a bias in levels. So the whole part is the right level unless the fraction is that near
// to zero, and only a row with such a value, or with NaN, is done again by the definition.
// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(OPSCOPE_SIMD_QUICK_LEVELS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef OPSCOPE_SIMD_QUICK_LEVELS_INL_H
#undef OPSCOPE_SIMD_QUICK_LEVELS_INL_H
#else
#define OPSCOPE_SIMD_QUICK_LEVELS_INL_H
#endif

#include "engine/cpu/simd/endings.h"
#include "engine/cpu/simd/integers-inl.h"

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {

// NOLINTBEGIN(portability-simd-intrinsics, *-avoid-c-arrays): older Highway lacks these shuffles
class QuickLevels {
public:
    static bool covers(const Ending& ending) {
        const Leveling& leveling = ending.leveling;
        return ending.residual == nullptr && ending.row_scales == nullptr &&
               leveling.scale > 0x1p-60F && leveling.scale < 0x1p60F &&
               static_cast<uint32_t>(unsigned_zero(leveling)) <= 255;
    }

    HWY_INLINE QuickLevels(const Ending& ending, const LevelWriter& writer)
        : ending_(&ending),
          writer_(&writer),
          factor_(splat(kOne * (ending.leveling.divides ? 1 / ending.leveling.scale
                                                        : ending.leveling.scale))),
          flips_(_mm512_set1_epi8(static_cast<char>(ending.leveling.is_signed ? 0x80 : 0))) {
        writer({{splat(-INFINITY), splat(INFINITY), splat(0), splat(0)}},
               [&](size_t i, LevelBytes levels) HWY_ATTR {
                   if (i < 2) {
                       bounds_[i] = _mm512_xor_si512(_mm512_broadcastb_epi8(levels.raw), flips_);
                   }
               });
    }

    /// `out` is the place of the block's first sum.
    HWY_INLINE void write(const Sums& sums, uint8_t* out) const {
        for (int64_t first = 0; first < sums.columns; first += kMostColumns) {
            const int64_t count = std::min(kMostColumns, sums.columns - first);
            switch ((count - 1) / kWidth) {
                case 0: write_columns<1>(sums, first, count, out + first); break;
                case 1: write_columns<2>(sums, first, count, out + first); break;
                case 2: write_columns<3>(sums, first, count, out + first); break;
                default: write_columns<4>(sums, first, count, out + first);
            }
        }
    }

private:
    static constexpr float kOne = 65536;
    static constexpr auto kWidth = static_cast<int64_t>(kLanes);
    static constexpr int64_t kMostColumns = 4 * kWidth;

    // Of one vector of columns.
    struct Tables {
        Ints offset;
        Floats all_scales;
        Floats addend;
        Ints telling;  // the bits of a fraction of which one must be set
    };

    static int32_t unsigned_zero(const Leveling& leveling) {
        return leveling.zero + (leveling.is_signed ? 128 : 0);
    }

    [[nodiscard]] HWY_INLINE Ints offsets_at(int64_t column, size_t n) const {
        return ending_->offsets == nullptr ? hn::Zero(kInts)
                                           : load(kInts, ending_->offsets + column, n);
    }

    HWY_INLINE static Floats table_at(const float* table, int64_t column, size_t n,
                                      float otherwise) {
        return table == nullptr ? splat(otherwise) : load(kFloats, table + column, n);
    }

    HWY_INLINE void write_exactly(const int32_t* values, int64_t column, int64_t count,
                                  uint8_t* out) const {
        for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
            const int64_t at = column + static_cast<int64_t>(i);
            const Ints sum = hn::Add(load(kInts, values + i, n), offsets_at(at, n));
            const Floats x = hn::MulAdd(hn::ConvertTo(kFloats, sum),
                                        table_at(ending_->scales, at, n, ending_->scale),
                                        table_at(ending_->bias, at, n, 0));
            (*writer_)({{x, x, x, x}}, [&](size_t which, LevelBytes levels) HWY_ATTR {
                if (which == 0) {
                    store(kLevelBytes, levels, out + i, n);
                }
            });
        });
    }

    [[nodiscard]] HWY_INLINE Tables tables_at(int64_t column, size_t n) const {
        const Floats bias = table_at(ending_->bias, column, n, 0);
        const Floats error =
            hn::MulAdd(hn::Abs(hn::Mul(bias, factor_)), splat(1 / (64 * kOne)), splat(7));
        // The next power of two.
        const Floats margin = hn::BitCast(
            kFloats, hn::And(hn::Add(hn::BitCast(kInts, error), hn::Set(kInts, 0x7FFFFF)),
                             hn::Set(kInts, 0x7F800000)));
        const float half_above =
            (static_cast<float>(unsigned_zero(ending_->leveling)) + 0.5F) * kOne;
        return {offsets_at(column, n),
                hn::Mul(table_at(ending_->scales, column, n, ending_->scale), factor_),
                hn::MulAdd(bias, factor_, hn::Add(margin, splat(half_above))),
                hn::And(Ints{_mm512_cvtps_epi32(hn::Mul(margin, splat(-2)).raw)},
                        hn::Set(kInts, 0xFFFF))};
    }

    HWY_INLINE static __m512i whole_parts(__m512i a, __m512i b) {
        alignas(64) static constexpr auto kOdd = [] {
            std::array<int16_t, 32> places{};
            for (size_t i = 0; i < places.size(); ++i) {
                places[i] = static_cast<int16_t>(2 * i + 1);
            }
            return places;
        }();
        return _mm512_permutex2var_epi16(a, _mm512_load_si512(kOdd.data()), b);
    }

    template <size_t Vectors>
    HWY_INLINE void write_columns(const Sums& sums, int64_t first, int64_t count,
                                  uint8_t* out) const {
        const auto lanes = [last = static_cast<size_t>(count) - (Vectors - 1) * kLanes](size_t v) {
            return v + 1 == Vectors ? last : kLanes;
        };
        Tables tables[Vectors];
#pragma GCC unroll 4
        for (size_t v = 0; v < Vectors; ++v) {
            tables[v] = tables_at(sums.column + first + static_cast<int64_t>(v) * kWidth, lanes(v));
        }
        const __mmask64 stored = ~uint64_t{0} >> (kMostColumns - count);
        const auto last = static_cast<__mmask16>(stored >> ((Vectors - 1) * kLanes));
        const __m512i in_order = _mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7);
        // These are copies, which no store of a byte can change.
        const __m512i low = bounds_[0];
        const __m512i high = bounds_[1];
        const __m512i flips = flips_;
        const int64_t stride = sums.stride;
        const int64_t width = ending_->width;
        const int32_t* values = static_cast<const int32_t*>(sums.values) + first;
        for (int64_t left = sums.rows; left > 0; --left, values += stride, out += width) {
            __m512i fixed[4]{};
            __mmask16 sure = 0xFFFF;
#pragma GCC unroll 4
            for (size_t v = 0; v < Vectors; ++v) {
                const Ints sum{_mm512_maskz_loadu_epi32(v + 1 == Vectors ? last : 0xFFFF,
                                                        values + v * kLanes)};
                const Floats real = hn::ConvertTo(kFloats, hn::Add(sum, tables[v].offset));
                fixed[v] = _mm512_cvtps_epi32(
                    hn::MulAdd(real, tables[v].all_scales, tables[v].addend).raw);
                sure = _mm512_mask_test_epi32_mask(sure, fixed[v], tables[v].telling.raw);
            }
            if (HWY_LIKELY(sure == 0xFFFF)) {
                const __m512i front = whole_parts(fixed[0], fixed[1]);
                __m512i levels = _mm512_packus_epi16(
                    front, Vectors > 2 ? whole_parts(fixed[2], fixed[3]) : front);
                levels = _mm512_min_epu8(_mm512_max_epu8(levels, low), high);
                levels = _mm512_permutexvar_epi64(in_order, _mm512_xor_si512(levels, flips));
                _mm512_mask_storeu_epi8(out, stored, levels);
                continue;
            }
            write_exactly(values, sums.column + first, count, out);
        }
    }

    const Ending* ending_;
    const LevelWriter* writer_;
    Floats factor_;
    __m512i flips_;  // between the levels and unsigned ones
    __m512i bounds_[2]{};
};
// NOLINTEND(portability-simd-intrinsics, *-avoid-c-arrays)

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
#endif

#endif
