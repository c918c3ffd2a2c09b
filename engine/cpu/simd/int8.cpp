// The int8 routines of simd.h, compiled once for each instruction set.
#include <algorithm>
#include <limits>

#include "engine/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/int8.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

template <typename Byte>
HWY_INLINE void quantize_to(const float* in, float scale, int32_t shift, Byte* out, size_t count) {
    const hn::Rebind<Byte, IntTag> bytes;
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        Floats x = hn::Mul(load(kFloats, in + i, n), hn::Set(kFloats, scale));
        x = hn::IfThenZeroElse(hn::IsNaN(x), x);
        x = hn::Min(hn::Max(x, hn::Set(kFloats, -512)), hn::Set(kFloats, 512));
        const Ints level = hn::Add(hn::NearestInt(x), hn::Set(kInts, shift));
        store(bytes, hn::DemoteTo(bytes, level), out + i, n);
    });
}

// A tile of `Rows` rows by two vectors of columns, whose sums stay in registers.
template <size_t Rows>
HWY_INLINE void multiply_tile(const PanelProduct& product, size_t row, size_t column) {
    const size_t depth = product.groups * kPanelGroup;
    Ints sums[Rows][2];  // NOLINT(*-avoid-c-arrays): std::array drops a vector's attributes
    for (auto& pair : sums) {
        pair[0] = hn::LoadU(kInts, product.start + column);
        pair[1] = hn::LoadU(kInts, product.start + column + kLanes);
    }
    for (size_t k = 0; k < depth; k += kPanelGroup) {
        const auto* weights = reinterpret_cast<const int32_t*>(product.panel + k * kPanelColumns);
        const Ints left = hn::LoadU(kInts, weights + column);
        const Ints right = hn::LoadU(kInts, weights + column + kLanes);
        HWY_UNROLL(8)
        for (size_t r = 0; r < Rows; ++r) {
            int32_t four = 0;
            std::memcpy(&four, product.rows + (row + r) * depth + k, sizeof four);
            sums[r][0] = add_products(hn::Set(kInts, four), left, sums[r][0]);
            sums[r][1] = add_products(hn::Set(kInts, four), right, sums[r][1]);
        }
    }
    HWY_UNROLL(8)
    for (size_t r = 0; r < Rows; ++r) {
        int32_t* out = product.out + (row + r) * product.out_stride + column;
        const size_t real = product.columns - column;
        store(kInts, sums[r][0], out, real);
        if (real > kLanes) {
            store(kInts, sums[r][1], out + kLanes, real - kLanes);
        }
    }
}

}  // namespace

void quantize_unsigned_row(const float* in, float scale, int32_t shift, uint8_t* out,
                           size_t count) {
    quantize_to(in, scale, shift, out, count);
}

void quantize_signed_row(const float* in, float scale, int32_t shift, int8_t* out, size_t count) {
    quantize_to(in, scale, shift, out, count);
}

void from_levels_row(const uint8_t* levels, bool is_signed, float zero, float scale, float* out,
                     size_t count) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats level = hn::ConvertTo(kFloats, load_levels(levels + i, is_signed, n));
        store(kFloats, hn::Mul(hn::Sub(level, hn::Set(kFloats, zero)), hn::Set(kFloats, scale)),
              out + i, n);
    });
}

void dot_of_levels_row(const uint8_t* const* rows, bool is_signed, int32_t zero,
                       const int32_t* const* weights, size_t count, int32_t* out, size_t width) {
    for_each_vector(width, [&](size_t i, size_t n) HWY_ATTR {
        Ints sum = hn::Zero(kInts);
        for (size_t row = 0; row < count; ++row) {
            const Ints level =
                hn::Sub(load_levels(rows[row] + i, is_signed, n), hn::Set(kInts, zero));
            sum = hn::Add(sum, hn::Mul(level, load(kInts, weights[row] + i, n)));
        }
        store(kInts, sum, out + i, n);
    });
}

void dequantize_row(const int32_t* sums, const int32_t* bias, const float* scale, float* out,
                    size_t count) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Ints total = hn::Add(load(kInts, sums + i, n), load(kInts, bias + i, n));
        store(kFloats, hn::Mul(hn::ConvertTo(kFloats, total), load(kFloats, scale + i, n)), out + i,
              n);
    });
}

void multiply_panel_rows(const PanelProduct& product) {
    static_assert(kPanelColumns % (2 * kLanes) == 0);
    constexpr size_t kTileRows = kLanes >= 16 ? 8 : 4;  // wide vectors come with 32 registers
    for (size_t column = 0; column < product.columns; column += 2 * kLanes) {
        size_t row = 0;
        for (; row + kTileRows <= product.row_count; row += kTileRows) {
            multiply_tile<kTileRows>(product, row, column);
        }
        for (; row < product.row_count; ++row) {
            multiply_tile<1>(product, row, column);
        }
    }
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(quantize_unsigned_row);
HWY_EXPORT(quantize_signed_row);
HWY_EXPORT(from_levels_row);
HWY_EXPORT(dot_of_levels_row);
HWY_EXPORT(dequantize_row);
HWY_EXPORT(multiply_panel_rows);

void quantize(const float* in, float scale, int32_t shift, uint8_t* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(quantize_unsigned_row)(in, scale, shift, out, count);
}

void quantize(const float* in, float scale, int32_t shift, int8_t* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(quantize_signed_row)(in, scale, shift, out, count);
}

void from_levels(const uint8_t* levels, float zero, float scale, float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(from_levels_row)(levels, false, zero, scale, out, count);
}

void from_levels(const int8_t* levels, float zero, float scale, float* out, size_t count) {
    const auto* bytes = reinterpret_cast<const uint8_t*>(levels);
    HWY_DYNAMIC_DISPATCH(from_levels_row)(bytes, true, zero, scale, out, count);
}

void dot_of_levels(const uint8_t* const* rows, bool is_signed, int32_t zero,
                   const int32_t* const* weights, size_t count, int32_t* out, size_t width) {
    HWY_DYNAMIC_DISPATCH(dot_of_levels_row)(rows, is_signed, zero, weights, count, out, width);
}

void dequantize(const int32_t* sums, const int32_t* bias, const float* scale, float* out,
                size_t count) {
    HWY_DYNAMIC_DISPATCH(dequantize_row)(sums, bias, scale, out, count);
}

void multiply_panel(const PanelProduct& product) {
    HWY_DYNAMIC_DISPATCH(multiply_panel_rows)(product);
}

}  // namespace opscope::engine::simd
#endif
