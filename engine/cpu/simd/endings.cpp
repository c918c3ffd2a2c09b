// The routines of endings.h, compiled once for each instruction set.
#include "engine/cpu/simd/endings.h"

#include "engine/cpu/simd/simd.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/endings.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/integers-inl.h"
#include "engine/cpu/simd/quick_levels-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

constexpr hn::Rebind<uint16_t, FloatTag> kHalves;

HWY_INLINE void write_reals(Floats x, float* to, size_t lanes) {
    store(kFloats, x, to, lanes);
}

// In the low half of each lane.
HWY_INLINE auto bfloat_bits(Floats x) {
    const auto bits = hn::BitCast(kWords, x);
    const auto odd = hn::And(hn::ShiftRight<16>(bits), hn::Set(kWords, 1));
    const auto rounded = hn::IfThenElse(hn::RebindMask(kWords, hn::Eq(x, x)),
                                        hn::Add(hn::Add(bits, hn::Set(kWords, 0x7FFF)), odd),
                                        hn::Or(bits, hn::Set(kWords, 0x400000)));
    return hn::ShiftRight<16>(rounded);
}

HWY_INLINE void write_reals(Floats x, uint16_t* to, size_t lanes) {
    store(kHalves, low_bits(kHalves, hn::BitCast(kInts, bfloat_bits(x))), to, lanes);
}

template <typename T>
HWY_INLINE const T* advanced(const T* table, int64_t by) {
    return table == nullptr ? nullptr : table + by;
}

// The activations that are done in registers: bounds, or HardSwish.
struct Simple {
    float low = -INFINITY;
    float high = INFINITY;
    bool hard_swish = false;
};

HWY_INLINE Group hard_swish(const Group& x) {
    const Group gate =
        each([](Floats v) HWY_ATTR { return hn::MulAdd(v, splat(1.0F / 6), splat(0.5F)); }, x);
    return each([](Floats v, Floats g)
                    HWY_ATTR { return hn::Mul(v, clamp(g, splat(0), splat(1))); },
                x, gate);
}

// Calls `write(reals, address, lanes)` for each vector of four rows, where `address(i)` is that of
// one of them. The last four overlap those before, and fewer are each taken four times. Everything
// is copied first, since a store of bytes could change it for all that the compiler knows.
template <bool Integers, typename Element, typename Write>
HWY_INLINE void for_each_real(const Sums& sums, const Ending& ending, bool swishes, Element* out,
                              int64_t stride, const Write& write) {
    const int32_t* offsets = advanced(ending.offsets, sums.column);
    const float* scales = advanced(ending.scales, sums.column);
    const float* row_scales = advanced(ending.row_scales, sums.row);
    const float* bias = advanced(ending.bias, sums.column);
    const int64_t width = ending.width;
    const float* residual = advanced(ending.residual, sums.row * width + sums.column);
    const Floats common = splat(ending.scale);
    const Sums block = sums;
    const auto* values = static_cast<const int32_t*>(block.values);
    const int64_t height = block.rows < int64_t{kGroupSize} ? 1 : kGroupSize;
    const int64_t step = height == 1 ? 0 : 1;
    for (int64_t next = 0; next < block.rows; next += height) {
        const int64_t first = std::min(next, block.rows - height);
        const auto address = [=](auto* matrix, int64_t apart, int64_t i) {
            return matrix + first * apart + i * (step * apart);
        };
        for_each_vector(block.columns, [&](size_t at, size_t n) HWY_ATTR {
            const Floats addend = bias == nullptr ? splat(0) : load(kFloats, bias + at, n);
            const Floats scale = scales == nullptr ? common : load(kFloats, scales + at, n);
            const Ints offset = offsets == nullptr ? hn::Zero(kInts) : load(kInts, offsets + at, n);
            Group x = group_of([&](int64_t i) HWY_ATTR {
                const Ints sum = load(kInts, address(values, block.stride, i) + at, n);
                return Integers ? hn::ConvertTo(kFloats, hn::Add(sum, offset))
                                : hn::BitCast(kFloats, sum);
            });
            if (row_scales == nullptr) {
                x = each([&](Floats v) HWY_ATTR { return hn::MulAdd(v, scale, addend); }, x);
            } else {
                x = group_of([&](int64_t i) HWY_ATTR {
                    const Floats factor = splat(*address(row_scales, 1, i));
                    return hn::Add(hn::Mul(hn::Mul(x.vectors[i], scale), factor), addend);
                });
            }
            if (residual != nullptr) {
                x = group_of([&](int64_t i) HWY_ATTR {
                    return hn::Add(x.vectors[i],
                                   load(kFloats, address(residual, width, i) + at, n));
                });
            }
            write(
                swishes ? hard_swish(x) : x,
                [&](int64_t i) { return address(out, stride, i) + at; }, n);
        });
    }
}

template <bool Integers, typename Element>
HWY_NOINLINE HWY_FLATTEN void write_bounded(const Sums& sums, const Ending& ending, Simple simple,
                                            Element* out, int64_t stride) {
    const Floats low = splat(simple.low);
    const Floats high = splat(simple.high);
    const bool bounded = simple.low != Simple{}.low || simple.high != Simple{}.high;
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    [[maybe_unused]] const bool converts = __builtin_cpu_supports("avx512bf16");
#endif
    const auto write = [&](Group x, const auto& address, size_t n) HWY_ATTR {
        if (bounded) {
            x = each([&](Floats v) HWY_ATTR { return clamp(v, low, high); }, x);
        }
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
        if constexpr (std::is_same_v<Element, uint16_t>) {
            // Unlike a Cast, it takes subnormal numbers for zero, as this processor's products do.
            if (converts) {
                return for_each_of(x, [&](size_t i, Floats v) HWY_ATTR {
                    hn::Vec<decltype(kHalves)> halves{};
                    asm("vcvtneps2bf16 %1, %0" : "=v"(halves.raw) : "v"(v.raw));
                    store(kHalves, halves, address(i), n);
                });
            }
        }
#endif
        for_each_of(x, [&](size_t i, Floats v) HWY_ATTR { write_reals(v, address(i), n); });
    };
    for_each_real<Integers>(sums, ending, simple.hard_swish, out, stride, write);
}

template <bool Integers>
HWY_NOINLINE HWY_FLATTEN void write_levels(const Sums& sums, const Ending& ending, Simple simple,
                                           uint8_t* out) {
    const LevelWriter writer(ending.leveling, simple.low, simple.high);
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3
    if constexpr (Integers) {
        if (!simple.hard_swish && QuickLevels::covers(ending)) {
            return QuickLevels(ending, writer).write(sums, out);
        }
    }
#endif
    const auto write = [&](const Group& x, const auto& address, size_t n) HWY_ATTR {
        writer(x, [&](size_t i, LevelBytes levels)
                      HWY_ATTR { store(kLevelBytes, levels, address(i), n); });
    };
    for_each_real<Integers>(sums, ending, simple.hard_swish, out, ending.width, write);
}

template <bool Integers>
void write_simply(const Sums& sums, const Ending& ending, Simple simple) {
    const int64_t first = sums.row * ending.width + sums.column;
    if (ending.type == DType::F32) {
        write_bounded<Integers>(sums, ending, simple, static_cast<float*>(ending.out) + first,
                                ending.width);
    } else if (ending.type == DType::BF16) {
        write_bounded<Integers>(sums, ending, simple, static_cast<uint16_t*>(ending.out) + first,
                                ending.width);
    } else {
        write_levels<Integers>(sums, ending, simple, static_cast<uint8_t*>(ending.out) + first);
    }
}

void write_integers(const Sums& sums, const Ending& ending) {
    const int32_t* offsets = advanced(ending.offsets, sums.column);
    for (int64_t row = 0; row < sums.rows; ++row) {
        const int32_t* values = static_cast<const int32_t*>(sums.values) + row * sums.stride;
        int32_t* out =
            static_cast<int32_t*>(ending.out) + (sums.row + row) * ending.width + sums.column;
        for_each_vector(sums.columns, [&](size_t i, size_t n) HWY_ATTR {
            const Ints sum = load(kInts, values + i, n);
            store(kInts, offsets == nullptr ? sum : hn::Add(sum, load(kInts, offsets + i, n)),
                  out + i, n);
        });
    }
}

// Any other activation takes a call of its own, for as many reals as a small buffer holds.
template <bool Integers>
HWY_NOINLINE void write_activated(const Sums& sums, const Ending& ending) {
    constexpr int64_t kMost = 2048;
    alignas(64) std::array<float, kMost> reals;  // NOLINT(*-member-init): filled before it is read
    const Ending rest{
        .type = ending.type, .leveling = ending.leveling, .out = ending.out, .width = ending.width};
    const int64_t columns = std::min(sums.columns, kMost / int64_t{kGroupSize});
    const int64_t rows = kMost / columns / kGroupSize * kGroupSize;
    for (int64_t row = 0; row < sums.rows; row += rows) {
        for (int64_t column = 0; column < sums.columns; column += columns) {
            Sums part{
                .values = static_cast<const int32_t*>(sums.values) + row * sums.stride + column,
                .stride = sums.stride,
                .row = sums.row + row,
                .rows = std::min(rows, sums.rows - row),
                .column = sums.column + column,
                .columns = std::min(columns, sums.columns - column)};
            write_bounded<Integers>(part, ending, {}, reals.data(), part.columns);
            activate(ending.activation, reals.data(), reals.data(), part.rows * part.columns);
            part.values = reals.data();
            part.stride = part.columns;
            write_simply<false>(part, rest, {});
        }
    }
}

template <bool Integers>
void write_any(const Sums& sums, const Ending& ending) {
    using Kind = Activation::Kind;
    const auto [kind, alpha, beta] = ending.activation;
    if (kind == Kind::None || kind == Kind::HardSwish) {
        write_simply<Integers>(sums, ending, {.hard_swish = kind == Kind::HardSwish});
    } else if ((kind == Kind::Relu || kind == Kind::Clip) &&
               LevelWriter::keeps_order(ending.leveling)) {
        write_simply<Integers>(sums, ending, kind == Kind::Relu ? Simple{0} : Simple{alpha, beta});
    } else {
        write_activated<Integers>(sums, ending);
    }
}

}  // namespace

void finish_block(const Sums& sums, const Ending& ending) {
    if (ending.type == DType::I32) {
        return write_integers(sums, ending);
    }
    sums.are_integers ? write_any<true>(sums, ending) : write_any<false>(sums, ending);
}

void to_bfloats_row(const float* in, uint16_t* out, size_t count) {
    for_each_vector(count, [&](size_t i, size_t n)
                               HWY_ATTR { write_reals(load(kFloats, in + i, n), out + i, n); });
}

void pair_rows_as_bfloats(float* matrix, int64_t rows, int64_t width) {
    for (int64_t row = 0; row < rows; row += 2) {
        for (int64_t i = 0; i < width; i += kLanes) {
            const float* from = matrix + row * width + i;
            const Floats second = row + 1 < rows ? hn::LoadU(kFloats, from + width) : splat(0);
            const auto words = hn::Or(bfloat_bits(hn::LoadU(kFloats, from)),
                                      hn::ShiftLeft<16>(bfloat_bits(second)));
            hn::StoreU(hn::BitCast(kFloats, words), kFloats, matrix + row / 2 * width + i);
        }
    }
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(finish_block);
HWY_EXPORT(to_bfloats_row);
HWY_EXPORT(pair_rows_as_bfloats);

void finish_sums(const Sums& sums, const Ending& ending) {
    HWY_DYNAMIC_DISPATCH(finish_block)(sums, ending);
}

void pair_as_bfloats(float* matrix, int64_t rows, int64_t width) {
    HWY_DYNAMIC_DISPATCH(pair_rows_as_bfloats)(matrix, rows, width);
}

void to_bfloats(const float* in, uint16_t* out, size_t count) {
    HWY_DYNAMIC_DISPATCH(to_bfloats_row)(in, out, count);
}

}  // namespace opscope::engine::simd
#endif
