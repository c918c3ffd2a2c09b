// The products of dots.h, compiled once for each instruction set.
#include "engine/cpu/simd/dots.h"

#include <sys/auxv.h>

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

#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
constexpr bool kMayHaveSdot = true;
#else
constexpr bool kMayHaveSdot = false;
#endif

// What stands in for the instruction takes registers of its own.
constexpr int64_t kDotVectors = kHasVnni || kMayHaveSdot ? 4 : 2;
constexpr auto kWidth = static_cast<int64_t>(kLanes);
constexpr int64_t kLine = 64;

// A narrow tile is taller, so that no sum waits for the step before. The addresses of more rows
// would not fit the registers.
constexpr int64_t most_rows(int64_t vectors) {
    if (kDotVectors < 4) {
        return 4;
    }
    return vectors < 4 ? 8 : 6;
}

// Highway has the last two only in further targets, for which every kernel would be compiled again.
enum class Dot : uint8_t { Unsigned, Signed, Bf16 };

template <Dot Kind>
HWY_INLINE Ints add_dots(Ints values, Ints weights, Ints sum) {
    if constexpr (Kind == Dot::Unsigned) {
        sum = add_products(values, weights, sum);
    } else {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX3_DL
        asm("vdpbf16ps %2, %1, %0" : "+v"(sum.raw) : "v"(values.raw), "v"(weights.raw));
#elif HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
        asm(".arch armv8.2-a+crypto+dotprod\n\tsdot %0.4s, %1.16b, %2.16b"
            : "+w"(sum.raw)
            : "w"(values.raw), "w"(weights.raw));
#endif
    }
    return sum;
}

[[maybe_unused]] bool has_sdot() {
#if HWY_ARCH_ARM_A64 && HWY_TARGET == HWY_NEON
    static const bool has = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    return has;
#else
    return false;
#endif
}

// How far a strip has come.
struct Cursor {
    int64_t row = 0;
    const char* ahead = nullptr;
    int64_t ahead_step = 0;
};

HWY_INLINE void fetch_rows(const Upcoming& upcoming, int64_t first, int64_t count) {
    for (int64_t at = 0; at < upcoming.bytes; at += kLine) {
#pragma GCC unroll 8
        for (int64_t row = 0; row < count; ++row) {
            __builtin_prefetch(upcoming.first + (first + row) * upcoming.stride + at);
        }
    }
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
template <Dot Kind, int64_t Rows, int64_t Vectors>
HWY_INLINE void add_words(const std::byte* const (&rows)[Rows], int64_t at, const int32_t* panel,
                          Ints (&sums)[Rows][Vectors]) {
    Ints weights[Vectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
        weights[v] = hn::LoadU(kInts, panel + v * kWidth);
    }
#pragma GCC unroll 8
    for (int64_t r = 0; r < Rows; ++r) {
        int32_t word = 0;
        std::memcpy(&word, rows[r] + at, sizeof word);
        const Ints values = hn::Set(kInts, word);
#pragma GCC unroll 4
        for (int64_t v = 0; v < Vectors; ++v) {
            sums[r][v] = add_dots<Kind>(values, weights[v], sums[r][v]);
        }
    }
}

template <Dot Kind, int64_t Rows, int64_t Vectors>
HWY_INLINE void add_all_words(const DotStrip& strip, Cursor& cursor,
                              const std::byte* const (&rows)[Rows], Ints (&sums)[Rows][Vectors]) {
    const int32_t* panel = strip.panel;
    std::span<const int64_t> words = strip.words;
    // A step on bf16 takes longer than eight others fill, so there two sets of sums take turns.
    if constexpr (Kind == Dot::Bf16 && Vectors == 1) {
        Ints others[Rows][1]{};
#pragma GCC unroll 1
        for (; words.size() > 1; words = words.subspan(2), panel += 2 * kWidth) {
            __builtin_prefetch(cursor.ahead, 0, 2);
            cursor.ahead += 2 * cursor.ahead_step;
            add_words<Kind>(rows, words[0], panel, sums);
            add_words<Kind>(rows, words[1], panel + kWidth, others);
        }
#pragma GCC unroll 8
        for (int64_t r = 0; r < Rows; ++r) {
            sums[r][0] = hn::BitCast(kInts, hn::Add(hn::BitCast(kFloats, sums[r][0]),
                                                    hn::BitCast(kFloats, others[r][0])));
        }
    }
#pragma GCC unroll 1
    for (const int64_t word : words) {
        __builtin_prefetch(cursor.ahead, 0, 2);
        cursor.ahead += cursor.ahead_step;
        add_words<Kind>(rows, word, panel, sums);
        panel += Vectors * kWidth;
    }
}

template <Dot Kind, int64_t Rows, int64_t Vectors>
HWY_NOINLINE void multiply_tiles(const DotStrip& strip, Cursor& position, int64_t count) {
    static constexpr std::array<int32_t, Vectors * kWidth> kZeros{};
    const int32_t* first_sums = strip.first_sums == nullptr ? kZeros.data() : strip.first_sums;
    Cursor cursor = position;
    for (; count > 0; --count, cursor.row += Rows) {
        fetch_rows(strip.upcoming[0], cursor.row, Rows);
        fetch_rows(strip.upcoming[1], cursor.row, Rows);
        const std::byte* rows[Rows];
        Ints sums[Rows][Vectors];
#pragma GCC unroll 8
        for (int64_t r = 0; r < Rows; ++r) {
            rows[r] = strip.data + strip.starts[cursor.row + r];
#pragma GCC unroll 4
            for (int64_t v = 0; v < Vectors; ++v) {
                sums[r][v] = hn::LoadU(kInts, first_sums + v * kWidth);
            }
        }
        add_all_words<Kind>(strip, cursor, rows, sums);
        const int64_t stride = strip.sums_stride;
        int32_t* out = static_cast<int32_t*>(strip.sums) + cursor.row * stride;
#pragma GCC unroll 8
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

template <Dot Kind, int64_t Vectors, size_t... Heights>
void multiply_by_heights(const DotStrip& strip, std::index_sequence<Heights...> /*less_one*/) {
    static constexpr std::array kFunctions{multiply_tiles<Kind, Heights + 1, Vectors>...};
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

template <Dot Kind, int64_t Vectors = kDotVectors>
void multiply_by_width(const DotStrip& strip) {
    if constexpr (Vectors > 1) {
        if (strip.vectors < Vectors) {
            return multiply_by_width<Kind, Vectors - 1>(strip);
        }
    }
    multiply_by_heights<Kind, Vectors>(strip, std::make_index_sequence<most_rows(Vectors)>());
}

}  // namespace

DotShape shape_of_dots() {
#if HWY_ARCH_X86
    return {kWidth, kDotVectors, kHasVnni, kHasVnni && __builtin_cpu_supports("avx512bf16")};
#else
    return {kWidth, kDotVectors, has_sdot(), false, has_sdot()};
#endif
}

void multiply_dot_strip(const DotStrip& strip) {
    if constexpr (kHasVnni || kMayHaveSdot) {
        if (kHasVnni ? strip.bf16 : has_sdot()) {
            return multiply_by_width<kHasVnni ? Dot::Bf16 : Dot::Signed>(strip);
        }
    }
    multiply_by_width<Dot::Unsigned>(strip);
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
