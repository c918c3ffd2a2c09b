// The products of dots.h, compiled once for each instruction set.
#include "engine/cpu/simd/dots.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/dots.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
constexpr bool kHasVnni = true;
#else
constexpr bool kHasVnni = false;
#endif

// What stands in for the instruction takes registers of its own.
constexpr int64_t kDotVectors = kHasVnni ? 4 : 2;
constexpr auto kWidth = static_cast<int64_t>(kLanes);
constexpr int64_t kLine = 64;

// A narrow tile is taller, so that no sum waits for the step before.
constexpr int64_t most_rows(int64_t vectors) {
    constexpr std::array<int64_t, 4> kRows{12, 8, 8, 6};
    return kHasVnni ? kRows[vectors - 1] : 4;
}

template <bool Bf16>
HWY_INLINE Ints add_dots(Ints values, Ints weights, Ints sum) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
    // Highway has this only in a further target, for which every kernel would be compiled again.
    if constexpr (Bf16) {
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(values.raw), "v"(weights.raw));
        return sum;
    }
#endif
    return add_products(values, weights, sum);
}

// How far a strip has come.
struct Cursor {
    int64_t row = 0;
    const char* ahead = nullptr;
    int64_t ahead_step = 0;
};

HWY_INLINE void fetch_rows(const Upcoming& upcoming, int64_t first, int64_t count) {
    for (int64_t at = 0; at < upcoming.bytes; at += kLine) {
#pragma GCC unroll 12
        for (int64_t row = 0; row < count; ++row) {
            __builtin_prefetch(upcoming.first + (first + row) * upcoming.stride + at);
        }
    }
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
template <bool Bf16, int64_t Rows, int64_t Vectors>
HWY_INLINE void add_words(const std::byte* const (&rows)[Rows], int64_t at, const int32_t* panel,
                          Ints (&sums)[Rows][Vectors]) {
    Ints weights[Vectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
        weights[v] = hn::LoadU(kInts, panel + v * kWidth);
    }
#pragma GCC unroll 12
    for (int64_t r = 0; r < Rows; ++r) {
        int32_t word = 0;
        std::memcpy(&word, rows[r] + at, sizeof word);
        const Ints values = hn::Set(kInts, word);
#pragma GCC unroll 4
        for (int64_t v = 0; v < Vectors; ++v) {
            sums[r][v] = add_dots<Bf16>(values, weights[v], sums[r][v]);
        }
    }
}

template <bool Bf16, int64_t Rows, int64_t Vectors>
HWY_NOINLINE void multiply_tiles(const DotStrip& strip, Cursor& position, int64_t count) {
    static constexpr std::array<int32_t, Vectors * kWidth> kZeros{};
    const int32_t* first_sums = strip.first_sums == nullptr ? kZeros.data() : strip.first_sums;
    Cursor cursor = position;
    for (; count > 0; --count, cursor.row += Rows) {
        fetch_rows(strip.upcoming[0], cursor.row, Rows);
        fetch_rows(strip.upcoming[1], cursor.row, Rows);
        const std::byte* rows[Rows];
        Ints sums[Rows][Vectors];
#pragma GCC unroll 12
        for (int64_t r = 0; r < Rows; ++r) {
            rows[r] = strip.data + strip.starts[cursor.row + r];
#pragma GCC unroll 4
            for (int64_t v = 0; v < Vectors; ++v) {
                sums[r][v] = hn::LoadU(kInts, first_sums + v * kWidth);
            }
        }
        const int32_t* panel = strip.panel;
#pragma GCC unroll 1
        for (const int64_t word : strip.words) {
            __builtin_prefetch(cursor.ahead, 0, 2);
            cursor.ahead += cursor.ahead_step;
            add_words<Bf16>(rows, word, panel, sums);
            panel += Vectors * kWidth;
        }
        const int64_t stride = strip.sums_stride;
        int32_t* out = static_cast<int32_t*>(strip.sums) + cursor.row * stride;
#pragma GCC unroll 12
        for (int64_t r = 0; r < Rows; ++r) {
#pragma GCC unroll 4
            for (int64_t v = 0; v < Vectors; ++v) {
                hn::StoreU(sums[r][v], kInts, out + r * stride + v * kWidth);
            }
        }
    }
    position = cursor;
}
// NOLINTEND(*-avoid-c-arrays)

template <bool Bf16, int64_t Vectors, size_t... Heights>
void multiply_by_heights(const DotStrip& strip, std::index_sequence<Heights...> /*less_one*/) {
    static constexpr std::array kFunctions{multiply_tiles<Bf16, Heights + 1, Vectors>...};
    // Tiles of nearly one height, since a last one of a single row would wait for its own sums.
    const int64_t rows = std::ssize(strip.starts);
    const int64_t count = (rows + most_rows(Vectors) - 1) / most_rows(Vectors);
    const int64_t height = (rows - 1) / count;
    const int64_t taller = rows - height * count;
    Cursor cursor{.ahead = reinterpret_cast<const char*>(strip.panel)};
    if (!strip.ahead.empty()) {
        const int64_t fetches = count * std::ssize(strip.words);
        cursor.ahead = reinterpret_cast<const char*>(strip.ahead.data());
        cursor.ahead_step = std::min(
            kLine, (static_cast<int64_t>(strip.ahead.size_bytes()) + fetches - 1) / fetches);
    }
    kFunctions[height](strip, cursor, taller);
    if (taller < count) {
        kFunctions[height - 1](strip, cursor, count - taller);
    }
}

template <bool Bf16, int64_t Vectors = kDotVectors>
void multiply_by_width(const DotStrip& strip) {
    if constexpr (Vectors > 1) {
        if (strip.vectors < Vectors) {
            return multiply_by_width<Bf16, Vectors - 1>(strip);
        }
    }
    multiply_by_heights<Bf16, Vectors>(strip, std::make_index_sequence<most_rows(Vectors)>());
}

}  // namespace

DotShape shape_of_dots() {
#if HWY_ARCH_X86
    return {kWidth, kDotVectors, kHasVnni, kHasVnni && __builtin_cpu_supports("avx512bf16") != 0};
#elif defined(HWY_NEON_BF16)
    return {kWidth, kDotVectors, HWY_TARGET == HWY_NEON_BF16};
#else
    return {kWidth, kDotVectors};
#endif
}

void multiply_dot_strip(const DotStrip& strip) {
    if constexpr (kHasVnni) {
        if (strip.bf16) {
            return multiply_by_width<kHasVnni>(strip);
        }
    }
    multiply_by_width<false>(strip);
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(shape_of_dots);
HWY_EXPORT(multiply_dot_strip);

DotShape dot_shape() {
    return HWY_DYNAMIC_DISPATCH(shape_of_dots)();
}

void multiply_dots(const DotStrip& strip) {
    HWY_DYNAMIC_DISPATCH(multiply_dot_strip)(strip);
}

}  // namespace opscope::engine::simd
#endif
