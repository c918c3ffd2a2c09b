// The routines of levels.h, compiled once for each instruction set.
#include "engine/cpu/simd/levels.h"

#include <algorithm>
#include <bit>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/levels.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

class LevelReader {
public:
    HWY_INLINE explicit LevelReader(const LevelRow& row)
        : flip_(hn::Set(kInts, std::bit_cast<int32_t>(kWhole) | (row.is_signed ? 0x80 : 0))),
          zero_(splat(kWhole + static_cast<float>(row.zero + (row.is_signed ? 0x80 : 0)))),
          scale_(splat(row.scale)) {}

    HWY_INLINE Floats operator()(const uint8_t* from, size_t lanes) const {
        const Ints bits = hn::Xor(hn::PromoteTo(kInts, load(kLevelBytes, from, lanes)), flip_);
        return hn::Mul(hn::Sub(hn::BitCast(kFloats, bits), zero_), scale_);
    }

private:
    // The lowest bits of this number count whole ones, so a byte there needs no conversion.
    static constexpr float kWhole = 8388608;

    Ints flip_;
    Floats zero_;
    Floats scale_;
};

// `real(offset, lanes)` gives the vector there.
template <typename Real>
HWY_INLINE void write_levels(const LevelWriter& write, uint8_t* out, size_t count,
                             const Real& real) {
    size_t done = 0;
    for (; done + kGroupSize * kLanes <= count; done += kGroupSize * kLanes) {
        write(group_of([&](size_t i) HWY_ATTR { return real(done + i * kLanes, kLanes); }),
              [&](size_t i, LevelBytes levels)
                  HWY_ATTR { hn::StoreU(levels, kLevelBytes, out + done + i * kLanes); });
    }
    for_each_vector(count - done, [&](size_t at, size_t n) HWY_ATTR {
        const Floats x = real(done + at, n);
        write({{x, x, x, x}}, [&](size_t i, LevelBytes levels) HWY_ATTR {
            if (i == 0) {
                store(kLevelBytes, levels, out + done + at, n);
            }
        });
    });
}

}  // namespace

HWY_FLATTEN void to_levels_row(const float* in, const Leveling& leveling, uint8_t* out,
                               size_t count) {
    write_levels(LevelWriter(leveling), out, count,
                 [=](size_t i, size_t n) HWY_ATTR { return load(kFloats, in + i, n); });
}

void look_up_row(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
    size_t i = 0;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    // NOLINTBEGIN(portability-simd-intrinsics): older Highway has no lookup in two vectors of bytes
    const __m512i first = _mm512_loadu_si512(table);
    const __m512i second = _mm512_loadu_si512(table + 64);
    const __m512i third = _mm512_loadu_si512(table + 128);
    const __m512i fourth = _mm512_loadu_si512(table + 192);
    for (; i + 64 <= count; i += 64) {
        const __m512i x = _mm512_loadu_si512(in + i);
        _mm512_storeu_si512(out + i,
                            _mm512_mask_blend_epi8(_mm512_movepi8_mask(x),
                                                   _mm512_permutex2var_epi8(first, x, second),
                                                   _mm512_permutex2var_epi8(third, x, fourth)));
    }
    // NOLINTEND(portability-simd-intrinsics)
#endif
    std::transform(in + i, in + count, out + i, [=](uint8_t level) { return table[level]; });
}

HWY_FLATTEN void combine_rows_of_levels(const Combination& given) {
    const Combination all = given;  // which no store of a byte can change
    const LevelReader left(all.a);
    const LevelReader right(all.b);
    const LevelWriter write(all.result);
    for (int64_t first = 0; first < all.rows * all.columns; first += all.columns) {
        const auto combine = [&](const auto& how) HWY_ATTR {
            write_levels(write, all.out + first, all.columns, [&](size_t i, size_t n) HWY_ATTR {
                return how(left(all.a.levels + first + i, n), right(all.b.levels + i, n));
            });
        };
        all.multiplies ? combine([](Floats a, Floats b) HWY_ATTR { return hn::Mul(a, b); })
                       : combine([](Floats a, Floats b) HWY_ATTR { return hn::Add(a, b); });
    }
}

void max_of_level_rows(std::span<const uint8_t* const> rows, bool is_signed, uint8_t* out,
                       size_t width) {
    const hn::ScalableTag<uint8_t> bytes;
    const auto flip = hn::Set(bytes, is_signed ? 0x80 : 0);
    for (size_t i = 0; i < width; i += hn::Lanes(bytes)) {
        auto top = hn::Zero(bytes);
        for (const uint8_t* row : rows) {
            top = hn::Max(top, hn::Xor(load(bytes, row + i, width - i), flip));
        }
        store(bytes, hn::Xor(top, flip), out + i, width - i);
    }
}

HWY_FLATTEN void mean_of_level_rows(const LevelRow& first, int64_t rows, int64_t stride, float* out,
                                    size_t width) {
    const int32_t flip = first.is_signed ? 0x80 : 0;
    const Ints zeros = hn::Set(kInts, static_cast<int32_t>((first.zero + flip) * rows));
    const Floats factor = splat(first.scale / static_cast<float>(rows));
    for_each_vector(width, [&](size_t i, size_t n) HWY_ATTR {
        const auto level = [&](int64_t row) HWY_ATTR {
            const auto bytes = load(kLevelBytes, first.levels + row * stride + i, n);
            return hn::Xor(hn::PromoteTo(kInts, bytes), hn::Set(kInts, flip));
        };
        Ints sum = rows % 2 == 0 ? hn::Zero(kInts) : level(0);
        for (int64_t row = rows % 2; row < rows; row += 2) {
            sum = hn::Add(sum, hn::Add(level(row), level(row + 1)));
        }
        store(kFloats, hn::Mul(hn::ConvertTo(kFloats, hn::Sub(sum, zeros)), factor), out + i, n);
    });
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(to_levels_row);
HWY_EXPORT(look_up_row);
HWY_EXPORT(combine_rows_of_levels);
HWY_EXPORT(max_of_level_rows);
HWY_EXPORT(mean_of_level_rows);

void to_levels(const float* in, const Leveling& leveling, uint8_t* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(to_levels_row)(in, leveling, out, count);
}

void look_up(const uint8_t* in, const uint8_t* table, uint8_t* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(look_up_row)(in, table, out, count);
}

void combine_levels(const Combination& combination) {
    HWY_DYNAMIC_DISPATCH(combine_rows_of_levels)(combination);
}

void max_of_levels(std::span<const uint8_t* const> rows, bool is_signed, uint8_t* out,
                   size_t width) {
    HWY_DYNAMIC_DISPATCH(max_of_level_rows)(rows, is_signed, out, width);
}

void mean_of_levels(const LevelRow& first, int64_t rows, int64_t stride, float* out, size_t width) {
    HWY_DYNAMIC_DISPATCH(mean_of_level_rows)(first, rows, stride, out, width);
}

}  // namespace opscope::engine::simd
#endif
