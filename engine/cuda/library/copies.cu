// Strided copies: broadcasts, slices, concatenation, padding and transposition.
#include "engine/cuda/library/elements.h"
#include "engine/cuda/library/walk.h"

namespace opscope::gpu {
namespace {

template <typename Index, typename T, int Width>
__global__ void copy_strided(Walk<Index, 2> walk, T* __restrict__ to, const T* __restrict__ from,
                             bool repeats) {
    walk.for_own_places([&](const std::array<Index, 2>& at) {
        Pack<T, Width> pack{};
        if (Width > 1 && repeats) {
            for (T& lane : pack.lanes) {
                lane = from[at[1]];
            }
        } else {
            pack = load_pack<Width>(from + at[1]);
        }
        store_pack(to + at[0], pack);
    });
}

// The output runs along the columns, and the input along the rows.
template <typename Index>
struct Turn {
    Index rows;
    Index columns;
    Index output_row_stride;
    Index input_column_stride;
};

// A block turns one tile in shared memory, so that it both reads and writes neighbours.
template <typename Index, typename T>
__global__ void transpose_tiles(Walk<Index, 2> matrices, Turn<Index> turn, T* __restrict__ to,
                                const T* __restrict__ from) {
    __shared__ std::array<std::array<T, kWarp + 1>, kWarp> tile;  // one more, for the banks' sake
    const Index tile_columns = (turn.columns + kWarp - 1) / kWarp;
    const Index tile_rows = (turn.rows + kWarp - 1) / kWarp;
    const Index column = blockIdx.x % tile_columns * kWarp;
    const Index row = blockIdx.x / tile_columns % tile_rows * kWarp;
    Index matrix = blockIdx.x / tile_columns / tile_rows;
    const std::array<Index, 2> at = matrices.locate(matrix);
    const unsigned lane = own_lane<kWarp>();
    for (unsigned i = threadIdx.x / kWarp; i < kWarp; i += kThreads / kWarp) {
        if (row + lane < turn.rows && column + i < turn.columns) {
            tile[i][lane] = from[at[1] + (column + i) * turn.input_column_stride + row + lane];
        }
    }
    __syncthreads();
    for (unsigned i = threadIdx.x / kWarp; i < kWarp; i += kThreads / kWarp) {
        if (row + i < turn.rows && column + lane < turn.columns) {
            to[at[0] + (row + i) * turn.output_row_stride + column + lane] = tile[lane][i];
        }
    }
}

// The axis along which the input runs, if tiles of it and of the last one would be worth it.
std::optional<size_t> turned_axis(const Loop<2>& loop) {
    constexpr int64_t kLeastSide = 8;
    const auto& last = loop.axes.back();
    for (size_t axis = 0; axis + 1 < loop.axes.size(); ++axis) {
        if (loop.axes[axis].strides[1] == 1 && last.strides[0] == 1 && last.strides[1] > 1 &&
            std::min(loop.axes[axis].size, last.size) >= kLeastSide) {
            return axis;
        }
    }
    return std::nullopt;
}

template <typename Index, typename T>
Run tiled(Loop<2> loop, size_t axis, const Stream& stream) {
    const auto rows = std::exchange(loop.axes[axis], {});
    const auto columns = std::exchange(loop.axes.back(), {});
    const Turn<Index> turn{static_cast<Index>(rows.size), static_cast<Index>(columns.size),
                           static_cast<Index>(rows.strides[0]),
                           static_cast<Index>(columns.strides[1])};
    const Walk<Index, 2> matrices(loop, 1, false);
    const int64_t tiles =
        matrices.threads * divide_up(rows.size, kWarp) * divide_up(columns.size, kWarp);
    return [=](const Operands& io) {
        launch<kThreads>(stream, transpose_tiles<Index, T>, tiles, matrices, turn, io.out<T>(),
                         io.in<T>(0));
    };
}

template <typename Index, typename T, int Width>
Run strided(const Loop<2>& loop, bool naive, const Stream& stream) {
    const Walk<Index, 2> walk(loop, Width, !naive);
    const bool repeats = loop.axes.back().strides[1] == 0;
    return [=](const Operands& io) {
        launch(stream, copy_strided<Index, T, Width>, walk.threads, walk, io.out<T>(), io.in<T>(0),
               repeats);
    };
}

}  // namespace

Task task_of(const Copy& problem, const Target& target) {
    const Loop<2> loop(problem.shape, {problem.to, problem.from}, !problem.naive);
    const std::optional<size_t> axis = problem.naive ? std::nullopt : turned_axis(loop);
    return visit_size(problem.element_bytes, [&]<typename T>(T) {
        const bool wide = !problem.naive && loop.has_packs(kFullPack<T>);
        const auto make = [&]<typename Index>(Index) {
            if (axis) {
                return tiled<Index, T>(loop, *axis, target.stream);
            }
            return wide ? strided<Index, T, kFullPack<T>>(loop, false, target.stream)
                        : strided<Index, T, 1>(loop, problem.naive, target.stream);
        };
        const char* name = problem.naive ? "naive_copy" : "copy";
        name = wide ? "wide_copy" : name;
        return indexed_task(axis ? "transpose" : name, target, make, loop.count());
    });
}

}  // namespace opscope::gpu
