#include "engine/cpu/movement/planes.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "engine/core/parallel.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

using Axis = StridedLoop::Axis;

constexpr int64_t kShortRow = 16;
constexpr int64_t kTileSide = 16;
constexpr int64_t kTileElements = 2048;

struct Planes {
    std::vector<Axis> outer;
    Axis rows;
    Axis columns;  // the innermost axis
    int64_t tile_rows = 0;
    int64_t tile_columns = 0;
    int64_t down = 0;  // tiles in a plane
    int64_t across = 0;
};

// The colours of a quantized image, as a word for each pixel that the next pixel partly overwrites.
void interleave_three(const uint8_t* from, int64_t plane, uint8_t* to, int64_t pixels) {
    static_assert(std::endian::native == std::endian::little);
    const auto word = [&](int64_t i) -> uint32_t {
        return from[i] | from[plane + i] << 8 | from[2 * plane + i] << 16;
    };
    for (int64_t i = 0; i + 1 < pixels; ++i) {
        const uint32_t colours = word(i);
        std::memcpy(to + 3 * i, &colours, 4);
    }
    const uint32_t last = word(pixels - 1);
    std::memcpy(to + 3 * (pixels - 1), &last, 3);
}

template <typename T, typename Index>
void copy_tile(Axis rows, Axis columns, T* to, const T* from) {
    if (sizeof(T) == 4 && rows.strides[1] == 1 && columns.strides[0] == 1) {
        return simd::transpose(from, columns.strides[1], to, rows.strides[0], columns.size,
                               rows.size);
    }
    if constexpr (std::is_same_v<T, uint8_t>) {
        if (columns.size == 3 && columns.strides[0] == 1 && rows.strides[0] == 3 &&
            rows.strides[1] == 1) {
            return interleave_three(from, columns.strides[1], to, rows.size);
        }
    }
    if (columns.size < 8 && rows.size > columns.size) {
        std::swap(rows, columns);
    }
    const auto count = static_cast<Index>(columns.size);
    const auto to_step = static_cast<Index>(columns.strides[0]);
    const auto from_step = static_cast<Index>(columns.strides[1]);
    for (Index row = 0; row < rows.size; ++row) {
        T* line = to + row * static_cast<Index>(rows.strides[0]);
        const T* source = from + row * static_cast<Index>(rows.strides[1]);
        for (Index i = 0; i < count; ++i) {
            line[i * to_step] = source[i * from_step];
        }
    }
}

template <typename T, typename Index>
void copy_tiles(const Planes& planes, Share tiles, void* to, const void* from) {
    for (auto tile = static_cast<Index>(tiles.begin); tile < tiles.end; ++tile) {
        std::array<Index, 2> offsets{};
        Index rest = tile;
        // Moves along an axis, which is cut into `count` pieces, and gives the piece there.
        const auto enter = [&](Axis axis, int64_t count, int64_t piece) {
            const Index first = rest % static_cast<Index>(count) * static_cast<Index>(piece);
            rest /= static_cast<Index>(count);
            offsets[0] += first * static_cast<Index>(axis.strides[0]);
            offsets[1] += first * static_cast<Index>(axis.strides[1]);
            axis.size = std::min(piece, axis.size - first);
            return axis;
        };
        const Axis columns = enter(planes.columns, planes.across, planes.tile_columns);
        const Axis rows = enter(planes.rows, planes.down, planes.tile_rows);
        for (const Axis& axis : planes.outer) {
            enter(axis, axis.size, 1);
        }
        copy_tile<T, Index>(rows, columns, static_cast<T*>(to) + offsets[0],
                            static_cast<const T*>(from) + offsets[1]);
    }
}

}  // namespace

std::function<void(void*, const void*)> copy_by_planes(std::vector<Axis> axes, const Access& to,
                                                       const Access& from, IndexWidth width) {
    if (axes.size() < 2 || std::ranges::count(axes, 0, &Axis::size) > 0) {
        return {};
    }
    Planes planes{.columns = axes.back()};
    axes.pop_back();
    auto other = std::ranges::find_if(axes, [](const Axis& axis) { return axis.strides[1] == 1; });
    if (other == axes.end() || std::abs(planes.columns.strides[1]) <= 1) {
        if (planes.columns.size >= kShortRow) {
            return {};
        }
        other = axes.end() - 1;
    }
    planes.rows = *other;
    axes.erase(other);
    planes.outer.assign(axes.rbegin(), axes.rend());
    planes.tile_rows =
        std::min(planes.rows.size, std::max(kTileSide, kTileElements / planes.columns.size));
    planes.tile_columns = std::min(planes.columns.size, kTileElements / planes.tile_rows);
    planes.down = (planes.rows.size + planes.tile_rows - 1) / planes.tile_rows;
    planes.across = (planes.columns.size + planes.tile_columns - 1) / planes.tile_columns;
    int64_t tiles = planes.down * planes.across;
    for (const Axis& axis : axes) {
        tiles *= axis.size;
    }
    const auto copy = visit_index(width, [&]<typename Index>(Index) {
        return visit_size(to.dtype, []<typename T>(T) { return &copy_tiles<T, Index>; });
    });
    const auto bytes = static_cast<int64_t>(size_of(to.dtype));
    return [=, to_offset = to.offset * bytes, from_offset = from.offset * bytes](void* out,
                                                                                 const void* in) {
        parallel_for(tiles, planes.tile_rows * planes.tile_columns, [&](Share share) {
            copy(planes, share, static_cast<std::byte*>(out) + to_offset,
                 static_cast<const std::byte*>(in) + from_offset);
        });
    };
}

}  // namespace opscope::engine
