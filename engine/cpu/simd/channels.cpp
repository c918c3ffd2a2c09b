// The routines of simd.h on rows that may be f16, compiled once for each instruction set.
#include "engine/core/small_floats.h"
#include "engine/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/channels.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats read(const float* from, size_t lanes) {
    return load(kFloats, from, lanes);
}

HWY_INLINE void write(Floats values, float* to, size_t lanes) {
    store(kFloats, values, to, lanes);
}

// Where the processor cannot convert f16, Highway's stand-in neither rounds nor keeps infinities.
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2
constexpr hn::Rebind<hwy::float16_t, FloatTag> kHalves;
constexpr hn::Rebind<uint16_t, FloatTag> kBits;

HWY_INLINE Floats read(const uint16_t* from, size_t lanes) {
    return hn::PromoteTo(kFloats, hn::BitCast(kHalves, load(kBits, from, lanes)));
}

HWY_INLINE void write(Floats values, uint16_t* to, size_t lanes) {
    store(kBits, hn::BitCast(kBits, hn::DemoteTo(kHalves, values)), to, lanes);
}
#else
HWY_INLINE Floats read(const uint16_t* from, size_t lanes) {
    std::array<float, kLanes> wide{};
    for (size_t i = 0; i < lanes; ++i) {
        wide[i] = from_f16(from[i]);
    }
    return hn::LoadU(kFloats, wide.data());
}

HWY_INLINE void write(Floats values, uint16_t* to, size_t lanes) {
    std::array<float, kLanes> wide{};
    hn::StoreU(values, kFloats, wide.data());
    for (size_t i = 0; i < lanes; ++i) {
        to[i] = to_f16(wide[i]);
    }
}
#endif

template <typename T, bool Varying>
HWY_INLINE void scale_channels_as(const ChannelRow& row) {
    const auto* in = static_cast<const T*>(row.data);
    auto* out = static_cast<T*>(row.out);
    const float* scales = row.scale;
    const float* shifts = row.offset;
    const Floats scale = hn::Set(kFloats, *scales);
    const Floats shift = hn::Set(kFloats, *shifts);
    for_each_vector(row.count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats x = read(in + i, n);
        write(Varying ? hn::MulAdd(x, read(scales + i, n), read(shifts + i, n))
                      : hn::MulAdd(x, scale, shift),
              out + i, n);
    });
}

template <typename T, bool Varying>
HWY_INLINE void channel_gradients_as(const ChannelRow& row, const void* gradient, float* sums,
                                     float* products) {
    const auto* data = static_cast<const T*>(row.data);
    const auto* incoming = static_cast<const T*>(gradient);
    auto* out = static_cast<T*>(row.out);
    const float* scales = row.scale;
    const float* means = row.offset;
    const Floats scale = hn::Set(kFloats, *scales);
    const Floats mean = hn::Set(kFloats, *means);
    Floats sum = hn::Zero(kFloats);
    Floats product = hn::Zero(kFloats);
    for_each_vector(row.count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats dy = read(incoming + i, n);
        write(hn::Mul(dy, Varying ? read(scales + i, n) : scale), out + i, n);
        if (Varying) {
            write(hn::Add(read(sums + i, n), dy), sums + i, n);
        } else {
            sum = hn::Add(sum, dy);
        }
        if (data == nullptr) {
            return;
        }
        const Floats centred = hn::Sub(read(data + i, n), Varying ? read(means + i, n) : mean);
        if (Varying) {
            write(hn::MulAdd(dy, centred, read(products + i, n)), products + i, n);
        } else {
            product = hn::MulAdd(dy, centred, product);
        }
    });
    if (!Varying) {
        *sums += hn::GetLane(hn::SumOfLanes(kFloats, sum));
        *products += hn::GetLane(hn::SumOfLanes(kFloats, product));
    }
}

}  // namespace

void scale_channels_row(const ChannelRow& row) {
    if (row.half) {
        row.varying ? scale_channels_as<uint16_t, true>(row)
                    : scale_channels_as<uint16_t, false>(row);
    } else {
        row.varying ? scale_channels_as<float, true>(row) : scale_channels_as<float, false>(row);
    }
}

void to_halves_row(const float* in, uint16_t* out, size_t count) {
    for_each_vector(count,
                    [&](size_t i, size_t n) HWY_ATTR { write(read(in + i, n), out + i, n); });
}

void from_halves_row(const uint16_t* in, float* out, size_t count) {
    for_each_vector(count,
                    [&](size_t i, size_t n) HWY_ATTR { write(read(in + i, n), out + i, n); });
}

void channel_gradients_row(const ChannelRow& row, const void* gradient, float* sums,
                           float* products) {
    if (row.half) {
        row.varying ? channel_gradients_as<uint16_t, true>(row, gradient, sums, products)
                    : channel_gradients_as<uint16_t, false>(row, gradient, sums, products);
    } else {
        row.varying ? channel_gradients_as<float, true>(row, gradient, sums, products)
                    : channel_gradients_as<float, false>(row, gradient, sums, products);
    }
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(scale_channels_row);
HWY_EXPORT(to_halves_row);
HWY_EXPORT(from_halves_row);
HWY_EXPORT(channel_gradients_row);

void to_halves(const float* in, uint16_t* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(to_halves_row)(in, out, count);
}

void from_halves(const uint16_t* in, float* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(from_halves_row)(in, out, count);
}

void scale_channels(const ChannelRow& row) {
    HWY_DYNAMIC_DISPATCH(scale_channels_row)(row);
}

void channel_gradients(const ChannelRow& row, const void* gradient, float* sums, float* products) {
    HWY_DYNAMIC_DISPATCH(channel_gradients_row)(row, gradient, sums, products);
}

}  // namespace opscope::engine::simd
#endif
