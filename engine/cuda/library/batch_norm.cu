// BatchNorm with stored statistics, on data of (outer, channels, inner).
//
// The tuned kernels read 16 bytes at a time, and no thread changes its channels, so their constants
// and sums stay in registers. Going backward they leave partial sums as (2, rows, channels, parts),
// which later stages add up in a fixed order, with no atomics.
#include <numeric>

#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

constexpr int kBlocksAtOnce = 3;  // on a multiprocessor, which leaves a thread 85 registers
constexpr int64_t kLongPlane = 1024;

template <typename T>
struct Tensors {
    const T* data;  // null where it is not needed
    const T* gradient;
    T* result;
    const float* gamma;  // null where it counts as 1
    const float* beta;
    const float* mean;
    const float* variance;
    float epsilon;

    template <typename Index>
    [[nodiscard]] __device__ float inverse_deviation(Index channel) const {
        return 1 / sqrtf(variance[channel] + epsilon);
    }
};

// One channel, as one thread sees it.
template <typename T, bool Backward>
struct Channel {
    float scale = 0;
    float mean = 0;
    float sum = 0;  // of the gradient; going forward, beta
    float dot = 0;  // of the gradient and the centred data

    Channel() = default;
    template <typename Index>
    __device__ Channel(const Tensors<T>& io, Index channel)
        : scale((io.gamma == nullptr ? 1 : io.gamma[channel]) * io.inverse_deviation(channel)),
          mean(io.mean[channel]),
          sum(Backward ? 0 : io.beta[channel]) {}

    __device__ T result_of(T x, T gradient) {
        const float centred = widened<float>(x) - mean;
        if constexpr (Backward) {
            const auto slope = widened<float>(gradient);
            sum += slope;
            dot += slope * centred;
            return narrowed<T>(slope * scale);
        } else {
            return narrowed<T>(centred * scale + sum);
        }
    }

    template <typename Index>
    __device__ void take_one(const Tensors<T>& io, Index at) {
        io.result[at] =
            result_of(io.data == nullptr ? T{} : io.data[at], Backward ? io.gradient[at] : T{});
    }
};

// Takes the whole packs from `at` on, `stride` apart, with two loads in flight. Each lane has a
// channel of its own, or all share one. Gives the position after the last.
template <typename Index, typename T, bool Backward, size_t Count>
__device__ Index take_packs(const Tensors<T>& io, std::array<Channel<T, Backward>, Count>& channels,
                            Index at, Index end, Index stride) {
    constexpr int kWidth = kFullPack<T>;
    using Both = std::array<Pack<T, kWidth>, 2>;
    const auto read = [&](Index from) {
        Both both{};
        if (!Backward || io.data != nullptr) {
            both[0] = load_pack<kWidth>(io.data + from);
        }
        if constexpr (Backward) {
            both[1] = load_pack<kWidth>(io.gradient + from);
        }
        return both;
    };
    const auto write = [&](Index to, const Both& both) {
        Pack<T, kWidth> pack{};
#pragma unroll
        for (int i = 0; i < kWidth; ++i) {
            pack.lanes[i] = channels[i % Count].result_of(both[0].lanes[i], both[1].lanes[i]);
        }
        store_pack(io.result + to, pack);
    };
    for (; at + stride + kWidth <= end; at += 2 * stride) {
        const Both first = read(at);
        const Both second = read(at + stride);
        write(at, first);
        write(at + stride, second);
    }
    if (at + kWidth <= end) {
        write(at, read(at));
        at += stride;
    }
    return at;
}

// For short planes, channels-last among them. `stride` is a whole number of rows of all channels,
// or else the whole tensor.
template <typename Index, typename T, bool Backward>
__global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    batch_norm_columns(Span<Index> data, Index stride, Tensors<T> io, float* __restrict__ partial) {
    constexpr int kWidth = kFullPack<T>;
    const Index count = data.outer * data.length * data.inner;
    const Index first = own_item<Index>() * kWidth;
    if (first >= stride) {
        return;
    }
    std::array<Channel<T, Backward>, kWidth> channels;
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
        channels[i] = {io, (first + i) / data.inner % data.length};
    }
    const Index tail = take_packs(io, channels, first, count, stride);
#pragma unroll
    for (int i = 0; i < kWidth; ++i) {
        if (tail + i < count && first + i < stride) {
            channels[i].take_one(io, tail + i);
        }
        if (Backward && first + i < stride) {
            partial[first + i] = channels[i].sum;
            partial[stride + first + i] = channels[i].dot;
        }
    }
}

// For long planes. A warp takes one part of one, and its ragged ends an element at a time.
template <typename Index, typename T, bool Backward>
__global__ void __launch_bounds__(kThreads, kBlocksAtOnce)
    batch_norm_planes(Span<Index> data, Index parts, Index part_length, Tensors<T> io,
                      float* __restrict__ partial) {
    constexpr Index kWidth = kFullPack<T>;
    const Index items = data.outer * data.length * parts;
    const auto item = own_item<Index, kWarp>();
    if (item >= items) {
        return;
    }
    const Index plane = item / parts;
    const Index begin = plane * data.inner + item % parts * part_length;
    const Index end = least(begin + part_length, (plane + 1) * data.inner);
    const Index body = least((begin + kWidth - 1) / kWidth * kWidth, end);
    const Index tail = greatest(end / kWidth * kWidth, body);
    const unsigned lane = own_lane<kWarp>();
    std::array channel{Channel<T, Backward>(io, plane % data.length)};
    take_packs(io, channel, body + lane * kWidth, tail, kWarp * kWidth);
    if (begin + lane < body) {
        channel[0].take_one(io, begin + lane);
    }
    if (tail + lane < end) {
        channel[0].take_one(io, tail + lane);
    }
    if constexpr (Backward) {
        const float sum = team_sum<kWarp>(channel[0].sum);
        const float dot = team_sum<kWarp>(channel[0].dot);
        if (lane == 0) {
            partial[item] = sum;
            partial[items + item] = dot;
        }
    }
}

struct Gradients {
    float* gamma;
    float* beta;

    template <typename Index, typename T>
    __device__ void store(const Tensors<T>& io, Index channel, float sum, float dot) const {
        if (gamma != nullptr) {
            gamma[channel] = io.gamma == nullptr ? 0 : dot * io.inverse_deviation(channel);
        }
        if (beta != nullptr) {
            beta[channel] = sum;
        }
    }
};

// The last stage, from (2, channels, parts), with a warp for each channel.
template <typename Index, typename T>
__global__ void batch_norm_totals(Index channels, Index parts, Tensors<T> io,
                                  const float* __restrict__ partial, Gradients gradients) {
    const auto channel = own_item<Index, kWarp>();
    if (channel >= channels) {
        return;
    }
    float sum = 0;
    float dot = 0;
    for (Index part = own_lane<kWarp>(); part < parts; part += kWarp) {
        sum += partial[channel * parts + part];
        dot += partial[(channels + channel) * parts + part];
    }
    sum = team_sum<kWarp>(sum);
    dot = team_sum<kWarp>(dot);
    if (own_lane<kWarp>() == 0) {
        gradients.store(io, channel, sum, dot);
    }
}

// A block for each channel, with its threads along a plane. With channels last, one does all.
template <typename Index, typename T, bool Backward>
__global__ void batch_norm_naive(Span<Index> data, Tensors<T> io, Gradients gradients) {
    const Index own = blockIdx.x;
    Channel<T, Backward> channel(io, own);
    for (Index outer = 0; outer < data.outer && threadIdx.x < data.inner; ++outer) {
        for (Index i = threadIdx.x; i < data.inner; i += kThreads) {
            channel.take_one(io, (outer * data.length + own) * data.inner + i);
        }
    }
    if constexpr (Backward) {
        const float sum = team_sum<kThreads>(channel.sum);
        const float dot = team_sum<kThreads>(channel.dot);
        if (threadIdx.x == 0) {
            gradients.store(io, own, sum, dot);
        }
    }
}

template <typename T>
Tensors<T> tensors_of(const BatchNorm& problem, const Operands& io) {
    const bool fixed = problem.backward && problem.fixed_gamma;
    return {fixed ? nullptr : io.in<T>(0),
            io.in<T>(5),
            io.out<T>(),
            fixed ? nullptr : io.in<float>(1),
            io.in<float>(2),
            io.in<float>(3),
            io.in<float>(4),
            problem.epsilon};
}

// How the tuned kernels share the work out. `length` is a stride, or the length of a part.
struct Split {
    bool by_planes = false;
    int64_t rows = 1;
    int64_t parts = 1;
    int64_t length = 0;
};

Split split_of(const Extent& extent, int64_t width, const Stream& stream) {
    if (extent.inner >= kLongPlane) {
        const int64_t turn = kWarp * width;
        const int64_t length =
            round_up(divide_up(extent.inner, divide_up(extent.inner, 16 * turn)), turn);
        return {true, extent.outer, divide_up(extent.inner, length), length};
    }
    const int64_t row = extent.length * extent.inner;
    const int64_t period = std::lcm(row, width);
    const int64_t resident = int64_t{stream.multiprocessors} * kBlocksAtOnce * kThreads * width;
    const int64_t wanted = std::min(resident, extent.outer * row / 4);
    const int64_t stride =
        std::min(std::max<int64_t>(wanted / period, 1) * period, extent.outer * row);
    return {false, stride / row, extent.inner, stride};
}

template <typename T, bool Backward>
Task tuned(const BatchNorm& problem, const Target& target) {
    const Extent extent = problem.extent;
    const Split split = split_of(extent, kFullPack<T>, target.stream);
    const int64_t row = extent.length * split.parts;
    const Task add_rows = task_of(Reduction{{2, split.rows, row}}, {target.stream, 64});
    const size_t totals_at = round_up(2 * split.rows * row * sizeof(float), 256);
    const size_t rest_at = totals_at + round_up(2 * row * sizeof(float), 256);
    const auto make = [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            const Tensors<T> tensors = tensors_of<T>(problem, io);
            auto* partial = reinterpret_cast<float*>(io.scratch);
            const auto parts = static_cast<Index>(split.parts);
            const auto length = static_cast<Index>(split.length);
            if (split.by_planes) {
                launch<kWarp>(stream, batch_norm_planes<Index, T, Backward>, split.rows * row,
                              Span<Index>(extent), parts, length, tensors, partial);
            } else {
                launch(stream, batch_norm_columns<Index, T, Backward>,
                       divide_up(split.length, kFullPack<T>), Span<Index>(extent), length, tensors,
                       partial);
            }
            if constexpr (Backward) {
                auto* totals = reinterpret_cast<float*>(io.scratch + totals_at);
                add_rows.run({{partial}, {totals}, io.scratch + rest_at});
                launch<kWarp>(stream, batch_norm_totals<Index, T>, extent.length,
                              static_cast<Index>(extent.length), parts, tensors, totals,
                              Gradients{io.out<float>(1), io.out<float>(2)});
            }
        };
    };
    // A position may pass the end by two strides.
    Task task = indexed_task(split.by_planes ? "batch_norm_planes" : "batch_norm_columns", target,
                             make, 3 * split.length);
    task.scratch_bytes = Backward ? rest_at + add_rows.scratch_bytes : 0;
    return task;
}

template <typename T, bool Backward>
Task any_form(const BatchNorm& problem, const Target& target) {
    if (!problem.naive) {
        return tuned<T, Backward>(problem, target);
    }
    return indexed_task("batch_norm_naive", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            launch<kThreads>(stream, batch_norm_naive<Index, T, Backward>, problem.extent.length,
                             Span<Index>(problem.extent), tensors_of<T>(problem, io),
                             Gradients{io.out<float>(1), io.out<float>(2)});
        };
    });
}

template <typename T>
Task either_way(const BatchNorm& problem, const Target& target) {
    return problem.backward ? any_form<T, true>(problem, target)
                            : any_form<T, false>(problem, target);
}

}  // namespace

Task task_of(const BatchNorm& problem, const Target& target) {
    return problem.type == Type::F16 ? either_way<Half>(problem, target)
                                     : either_way<float>(problem, target);
}

}  // namespace opscope::gpu
