// The product of tiles.h, compiled once for each instruction set.
#include "engine/cpu/simd/tiles.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/simd/tiles.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

// The sums fill 12 of 16 registers, or 24 of 32.
constexpr int64_t kTileVectors = HWY_ARCH_X86 && (kLanes == 4 || kLanes == 8) ? 2 : 4;
constexpr auto kWidth = static_cast<int64_t>(kLanes);
constexpr int64_t kLine = 64;
// Whether a part of a vector is read and written as cheaply as a whole one.
constexpr bool kHasMasks = HWY_ARCH_X86 && kLanes == 16;
// With a single vector, six sums would each wait for the step before.
constexpr int64_t kTallestTile = kHasMasks ? 10 : kTileRows;

constexpr int64_t most_rows(int64_t vectors) {
    return vectors == 1 ? kTallestTile : kTileRows;
}

// How far a strip has come.
struct Cursor {
    int64_t row = 0;
    const char* ahead = nullptr;
    int64_t ahead_step = 0;
};

constexpr int64_t lines_in(int64_t vectors) {
    return (vectors * kWidth * int64_t{sizeof(float)} + kLine - 1) / kLine;
}

// NOLINTBEGIN(*-avoid-c-arrays): std::array drops a vector's attributes
template <int64_t Rows, int64_t Vectors>
HWY_INLINE void add_products(const float* const (&rows)[Rows], int64_t k, const float* panel,
                             Floats (&sums)[Rows][Vectors]) {
    Floats weights[Vectors];
#pragma GCC unroll 4
    for (int64_t v = 0; v < Vectors; ++v) {
        weights[v] = hn::LoadU(kFloats, panel + v * kWidth);
    }
#pragma GCC unroll 10
    for (int64_t r = 0; r < Rows; ++r) {
        const Floats value = splat(rows[r][k]);
#pragma GCC unroll 4
        for (int64_t v = 0; v < Vectors; ++v) {
            sums[r][v] = hn::MulAdd(value, weights[v], sums[r][v]);
        }
    }
}

template <int64_t Rows, int64_t Vectors>
HWY_INLINE void add_all_products(const Strip& strip, Cursor& cursor,
                                 Floats (&sums)[Rows][Vectors]) {
    constexpr int64_t kColumns = Vectors * kWidth;
    const float* rows[Rows];
#pragma GCC unroll 10
    for (int64_t r = 0; r < Rows; ++r) {
        rows[r] = strip.data + (strip.starts == nullptr ? (cursor.row + r) * strip.stride
                                                        : strip.starts[cursor.row + r]);
    }
    const float* panel = strip.panel;
    for (int64_t k : strip.runs) {
        // Unrolling gains nothing, and makes the compiler spill sums.
#pragma GCC unroll 1
        for (const int64_t end = k + strip.length; k != end; ++k, panel += kColumns) {
            for (int64_t line = 0; line < lines_in(Vectors); ++line) {
                __builtin_prefetch(cursor.ahead, 0, 2);
                cursor.ahead += cursor.ahead_step;
            }
            add_products(rows, k, panel, sums);
        }
    }
}

// Calls `visit(sum, address, lanes)` for each sum, with its place in a matrix. Only `last` lanes of
// a row's last vector exist.
template <int64_t Rows, int64_t Vectors, typename Element, typename Visit>
HWY_INLINE void for_each_sum(Floats (&sums)[Rows][Vectors], Element* matrix, int64_t stride,
                             size_t last, const Visit& visit) {
#pragma GCC unroll 10
    for (int64_t r = 0; r < Rows; ++r, matrix += stride) {
#pragma GCC unroll 4
        for (int64_t v = 0; v < Vectors; ++v) {
            visit(sums[r][v], matrix + v * kWidth, v + 1 == Vectors ? last : kLanes);
        }
    }
}

template <int64_t Rows, int64_t Vectors>
HWY_INLINE void prefetch_tile(const float* matrix, int64_t stride) {
#pragma GCC unroll 10
    for (int64_t r = 0; r < Rows; ++r, matrix += stride) {
        for (int64_t line = 0; line < lines_in(Vectors); ++line) {
            __builtin_prefetch(matrix + line * kLine / int64_t{sizeof(float)});
        }
    }
}

template <int64_t Rows, int64_t Vectors>
HWY_NOINLINE void multiply_tiles(const Strip& strip, Cursor& position, int64_t count) {
    static constexpr std::array<float, Vectors * kWidth> kZeros{};
    const auto read = [](Floats& sum, const float* from, size_t n)
                          HWY_ATTR { sum = load(kFloats, from, n); };
    const size_t last = kHasMasks ? strip.columns - (Vectors - 1) * kWidth : kLanes;
    const Finish& finish = strip.finish;
    const float* bias = finish.bias == nullptr ? kZeros.data() : finish.bias;
    const bool bounded = finish.low != Finish{}.low || finish.high != Finish{}.high;
    Cursor cursor = position;
    for (; count > 0; --count, cursor.row += Rows) {
        float* out = strip.out + cursor.row * strip.out_stride;
        const int64_t residual = cursor.row * finish.residual_stride;
        Floats sums[Rows][Vectors];
        for_each_sum(sums, bias, 0, last, read);
        prefetch_tile<Rows, Vectors>(out, strip.out_stride);
        if (finish.residual != nullptr) {
            prefetch_tile<Rows, Vectors>(finish.residual + residual, finish.residual_stride);
        }
        add_all_products(strip, cursor, sums);
        const auto add = [](Floats& sum, const float* from, size_t n)
                             HWY_ATTR { sum = hn::Add(sum, load(kFloats, from, n)); };
        if (strip.adds) {
            for_each_sum(sums, out, strip.out_stride, last, add);
        }
        if (finish.residual != nullptr) {
            for_each_sum(sums, finish.residual + residual, finish.residual_stride, last, add);
        }
        if (bounded) {
            const Floats low = splat(finish.low);
            const Floats high = splat(finish.high);
            for_each_sum(sums, out, 0, last, [&](Floats& sum, float*, size_t) HWY_ATTR {
                sum = clamp(sum, low, high);
            });
        }
        for_each_sum(sums, out, strip.out_stride, last,
                     [](Floats sum, float* to, size_t n) HWY_ATTR { store(kFloats, sum, to, n); });
    }
    position = cursor;
}
// NOLINTEND(*-avoid-c-arrays)

using TileFunction = void (*)(const Strip&, Cursor&, int64_t);

template <size_t... Codes>
constexpr auto tile_functions(std::index_sequence<Codes...> /*codes*/) {
    return std::array<TileFunction, sizeof...(Codes)>{
        multiply_tiles<std::min<int64_t>(Codes % kTallestTile + 1,
                                         most_rows(Codes / kTallestTile + 1)),
                       Codes / kTallestTile + 1>...};
}

// Of a strip with whole vectors of columns, or with masks for the last.
void multiply_whole(const Strip& strip, int64_t vectors) {
    static constexpr auto kFunctions =
        tile_functions(std::make_index_sequence<kTallestTile * kTileVectors>());
    // Tiles of nearly one height, since a last one of a single row would wait for its own sums.
    const int64_t count = (strip.rows + most_rows(vectors) - 1) / most_rows(vectors);
    const int64_t height = (strip.rows - 1) / count;
    const int64_t taller = strip.rows - height * count;
    Cursor cursor{.ahead = reinterpret_cast<const char*>(strip.panel)};
    const int64_t fetches = count * std::ssize(strip.runs) * strip.length * lines_in(vectors);
    if (!strip.ahead.empty()) {
        cursor.ahead = reinterpret_cast<const char*>(strip.ahead.data());
        cursor.ahead_step = std::min(
            kLine, (static_cast<int64_t>(strip.ahead.size_bytes()) + fetches - 1) / fetches);
    }
    const TileFunction* of_width = &kFunctions[(vectors - 1) * kTallestTile];
    of_width[height](strip, cursor, taller);
    if (taller < count) {
        of_width[height - 1](strip, cursor, count - taller);
    }
}

// A strip whose last vector is not full works on copies, so that it touches nothing beside them.
void multiply_ragged(const Strip& strip, int64_t vectors) {
    constexpr int64_t kRows = 4 * kTileRows;
    constexpr int64_t kStride = kTileVectors * kWidth;
    const Finish& finish = strip.finish;
    std::array<float, kStride> bias{};
    std::array<float, kRows * kStride> sums{};
    if (finish.bias != nullptr) {
        std::copy_n(finish.bias, strip.columns, bias.begin());
    }
    Strip part = strip;
    part.out = sums.data();
    part.out_stride = kStride;
    part.adds = strip.adds || finish.residual != nullptr;
    part.finish = {.bias = bias.data(), .low = finish.low, .high = finish.high};
    for (int64_t first = 0; first < strip.rows; first += kRows) {
        part.rows = std::min(kRows, strip.rows - first);
        part.starts = strip.starts == nullptr ? nullptr : strip.starts + first;
        part.data = strip.starts == nullptr ? strip.data + first * strip.stride : strip.data;
        for (int64_t r = 0; r < part.rows && part.adds; ++r) {
            const float* out = strip.out + (first + r) * strip.out_stride;
            const int64_t residual = (first + r) * finish.residual_stride;
            for (int64_t i = 0; i < strip.columns; ++i) {
                sums[r * kStride + i] =
                    (strip.adds ? out[i] : 0) +
                    (finish.residual == nullptr ? 0 : finish.residual[residual + i]);
            }
        }
        multiply_whole(part, vectors);
        for (int64_t r = 0; r < part.rows; ++r) {
            std::copy_n(&sums[r * kStride], strip.columns,
                        strip.out + (first + r) * strip.out_stride);
        }
    }
}

}  // namespace

TileShape shape_of_tiles() {
    return {kWidth, kTileVectors * kWidth};
}

void multiply_rows(const Strip& strip) {
    const int64_t vectors = (strip.columns + kWidth - 1) / kWidth;
    if (kHasMasks || strip.columns == vectors * kWidth) {
        return multiply_whole(strip, vectors);
    }
    multiply_ragged(strip, vectors);
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(shape_of_tiles);
HWY_EXPORT(multiply_rows);

TileShape tile_shape() {
    return HWY_DYNAMIC_DISPATCH(shape_of_tiles)();
}

void multiply_strip(const Strip& strip) {
    HWY_DYNAMIC_DISPATCH(multiply_rows)(strip);
}

}  // namespace opscope::engine::simd
#endif
