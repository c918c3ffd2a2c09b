// Work along one axis: reductions, softmax and layer normalisation. A line goes to one thread where
// its neighbours lie side by side, and otherwise to a warp or a block.
#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

// A longer line is reduced in stages, which keeps both the device busy and the sums accurate.
constexpr int kMostTerms = 128;  // of one thread

struct Combine {
    Reducer reducer = Reducer::Sum;

    [[nodiscard]] __device__ float start() const {
        if (reducer == Reducer::Max || reducer == Reducer::Min) {
            return reducer == Reducer::Max ? -INFINITY : INFINITY;
        }
        return reducer == Reducer::Product ? 1 : 0;
    }
    __device__ float operator()(float a, float b) const {
        switch (reducer) {
            case Reducer::Product: return a * b;
            case Reducer::Max: return greatest(a, b);
            case Reducer::Min: return least(a, b);
            default: return a + b;
        }
    }
};

// From (outer, length, inner) to (outer, parts, inner). With `centres`, of the squared distances.
template <typename Index, int Team>
__global__ void reduce_lines(Span<Index> data, Index parts, Combine combine, float divisor,
                             float* __restrict__ to, const float* __restrict__ from,
                             const float* __restrict__ centres) {
    const auto item = own_item<Index, Team>();
    if (item >= data.outer * parts * data.inner) {
        return;
    }
    const Index row = item / data.inner;
    const Index begin = row % parts * (kMostTerms * Team);
    const auto end = least<Index>(begin + kMostTerms * Team, data.length);
    from += row / parts * data.length * data.inner + item % data.inner;
    const float centre =
        centres == nullptr ? 0 : centres[row / parts * data.inner + item % data.inner];
    float total = combine.start();
#pragma unroll 16  // with few threads, the loads that each has in flight set the pace
    for (Index i = begin + own_lane<Team>(); i < end; i += Team) {
        const float x = from[i * data.inner] - centre;
        total = combine(total, centres == nullptr ? x : x * x);
    }
    total = across_team<Team>(total, combine);
    if (own_lane<Team>() == 0) {
        to[item] = total / divisor;
    }
}

template <typename Index, int Team>
__global__ void softmax(Span<Index> data, float* __restrict__ to, const float* __restrict__ from) {
    const auto item = own_item<Index, Team>();
    if (item >= data.outer * data.inner) {
        return;
    }
    const Index first = item / data.inner * data.length * data.inner + item % data.inner;
    const auto for_own = [&](const auto& visit) {
        for (Index i = own_lane<Team>(); i < data.length; i += Team) {
            visit(first + i * data.inner);
        }
    };
    float top = -INFINITY;
    for_own([&](Index at) { top = greatest(top, from[at]); });
    top = across_team<Team>(top, Combine{Reducer::Max});
    float total = 0;
    for_own([&](Index at) { total += expf(from[at] - top); });
    const float scale = 1 / team_sum<Team>(total);
    for_own([&](Index at) { to[at] = expf(from[at] - top) * scale; });
}

template <typename Index, int Team>
__global__ void softmax_gradient(Span<Index> data, float* __restrict__ to,
                                 const float* __restrict__ gradient,
                                 const float* __restrict__ result) {
    const auto item = own_item<Index, Team>();
    if (item >= data.outer * data.inner) {
        return;
    }
    const Index first = item / data.inner * data.length * data.inner + item % data.inner;
    float dot = 0;
    for (Index i = own_lane<Team>(); i < data.length; i += Team) {
        dot += gradient[first + i * data.inner] * result[first + i * data.inner];
    }
    dot = team_sum<Team>(dot);
    for (Index i = own_lane<Team>(); i < data.length; i += Team) {
        const Index at = first + i * data.inner;
        to[at] = result[at] * (gradient[at] - dot);
    }
}

// One row of a layer normalisation, as its team sees it.
template <typename Index, int Team>
struct NormRow {
    const float* data;
    Index length;
    float mean = 0;
    float inverse = 1;  // of the deviation

    __device__ NormRow(const float* first, Index count, float epsilon)
        : data(first), length(count) {
        mean = mean_of([&](Index i) { return data[i]; });
        inverse = 1 / sqrtf(mean_of([&](Index i) { return unit(i) * unit(i); }) + epsilon);
    }

    [[nodiscard]] __device__ float unit(Index i) const { return (data[i] - mean) * inverse; }

    template <typename Term>
    [[nodiscard]] __device__ float mean_of(const Term& term) const {
        float total = 0;
        for (Index i = own_lane<Team>(); i < length; i += Team) {
            total += term(i);
        }
        return team_sum<Team>(total) / static_cast<float>(length);
    }
};

template <typename Index, int Team>
__global__ void layer_norm_gradient(Index rows, Index length, float epsilon, const float* gradient,
                                    const float* data, const float* scale, float* of_data,
                                    float* of_scale) {
    const auto row = own_item<Index, Team>();
    if (row >= rows) {
        return;
    }
    const Index first = row * length;
    const NormRow<Index, Team> own(data + first, length, epsilon);
    const auto scaled = [&](Index i) { return gradient[first + i] * scale[i]; };
    const float mean = own.mean_of(scaled);
    const float along = own.mean_of([&](Index i) { return scaled(i) * own.unit(i); });
    for (Index i = own_lane<Team>(); i < length; i += Team) {
        of_data[first + i] = (scaled(i) - mean - own.unit(i) * along) * own.inverse;
        of_scale[first + i] = gradient[first + i] * own.unit(i);
    }
}

struct NormOperands {
    const float* data;
    const float* scale;
    const float* bias;
    float* result;
    float* means;
    float* inverse_deviations;
};

template <typename Index, int Team>
__global__ void layer_norm(Index rows, Index length, float epsilon, NormOperands io) {
    const auto row = own_item<Index, Team>();
    if (row >= rows) {
        return;
    }
    const NormRow<Index, Team> own(io.data + row * length, length, epsilon);
    for (Index i = own_lane<Team>(); i < length; i += Team) {
        io.result[row * length + i] =
            own.unit(i) * io.scale[i] + (io.bias == nullptr ? 0 : io.bias[i]);
    }
    if (own_lane<Team>() == 0 && io.means != nullptr) {
        io.means[row] = own.mean;
    }
    if (own_lane<Team>() == 0 && io.inverse_deviations != nullptr) {
        io.inverse_deviations[row] = own.inverse;
    }
}

bool suits_one_thread(const Extent& extent) {
    return extent.inner > 1 || extent.length < kWarp / 2;
}

// Calls `visitor` with the size of the team for a whole line.
template <typename Visitor>
Run visit_team(const Extent& extent, const Visitor& visitor) {
    if (suits_one_thread(extent)) {
        return visitor(std::integral_constant<int, 1>{});
    }
    if (extent.length <= 64 * kWarp) {
        return visitor(std::integral_constant<int, kWarp>{});
    }
    return visitor(std::integral_constant<int, kThreads>{});
}

struct Stage {
    Extent extent;
    int64_t parts = 1;
    size_t offset = 0;  // of its result in scratch memory, unless it is the last
};

}  // namespace

Task task_of(const Reduction& problem, const Target& target) {
    std::vector<Stage> stages;
    size_t bytes = 0;
    for (Extent extent = problem.extent; stages.empty() || extent.length > 1;) {
        const int64_t parts =
            divide_up(extent.length, kMostTerms * (suits_one_thread(extent) ? 1 : kWarp));
        stages.push_back({extent, parts, bytes});
        extent.length = parts;
        bytes += parts > 1 ? round_up(extent.outer * parts * extent.inner * sizeof(float), 256) : 0;
    }
    const bool centred = problem.reducer == Reducer::Variance;
    const float divisor =
        centred || problem.reducer == Reducer::Mean ? static_cast<float>(problem.extent.length) : 1;
    Task task = indexed_task("reduce", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream, combine = Combine{problem.reducer}](const Operands& io) {
            const auto* from = io.in<float>(0);
            const float* centres = centred ? io.in<float>(1) : nullptr;
            for (const auto& [extent, parts, offset] : stages) {
                auto* to =
                    parts > 1 ? reinterpret_cast<float*>(io.scratch + offset) : io.out<float>();
                const auto run = [&, span = Span<Index>(extent), count = parts]<int Team>() {
                    launch<Team>(stream, reduce_lines<Index, Team>, span.outer * count * span.inner,
                                 span, static_cast<Index>(count), combine,
                                 count > 1 ? 1.0F : divisor, to, from, centres);
                };
                suits_one_thread(extent) ? run.template operator()<1>()
                                         : run.template operator()<kWarp>();
                from = to;
                centres = nullptr;
            }
        };
    });
    task.scratch_bytes = bytes;
    return task;
}

Task task_of(const Softmax& problem, const Target& target) {
    const auto make = [&]<typename Index>(Index) {
        return visit_team(problem.extent, [&]<int Team>(std::integral_constant<int, Team>) -> Run {
            return [stream = target.stream, span = Span<Index>(problem.extent),
                    backward = problem.backward](const Operands& io) {
                if (backward) {
                    return launch<Team>(stream, softmax_gradient<Index, Team>,
                                        span.outer * span.inner, span, io.out<float>(),
                                        io.in<float>(0), io.in<float>(1));
                }
                launch<Team>(stream, softmax<Index, Team>, span.outer * span.inner, span,
                             io.out<float>(), io.in<float>(0));
            };
        });
    };
    return indexed_task(problem.backward ? "softmax_gradient" : "softmax", target, make);
}

Task task_of(const LayerNorm& problem, const Target& target) {
    const Extent extent{problem.rows, problem.length};
    const auto make = [&]<typename Index>(Index) {
        return visit_team(extent, [&]<int Team>(std::integral_constant<int, Team>) -> Run {
            return [stream = target.stream, problem](const Operands& io) {
                const auto rows = static_cast<Index>(problem.rows);
                const auto length = static_cast<Index>(problem.length);
                if (problem.backward) {
                    return launch<Team>(stream, layer_norm_gradient<Index, Team>, problem.rows,
                                        rows, length, problem.epsilon, io.in<float>(0),
                                        io.in<float>(1), io.in<float>(2), io.out<float>(0),
                                        io.out<float>(1));
                }
                launch<Team>(stream, layer_norm<Index, Team>, problem.rows, rows, length,
                             problem.epsilon,
                             NormOperands{io.in<float>(0), io.in<float>(1), io.in<float>(2),
                                          io.out<float>(0), io.out<float>(1), io.out<float>(2)});
            };
        });
    };
    return indexed_task(problem.backward ? "layer_norm_gradient" : "layer_norm", target, make);
}

}  // namespace opscope::gpu
