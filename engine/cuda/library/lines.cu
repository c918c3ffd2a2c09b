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

// From (outer, length, inner) to (outer, parts, inner).
template <typename Index, int Team>
__global__ void reduce_lines(Span<Index> data, Index parts, Combine combine, float divisor,
                             float* __restrict__ to, const float* __restrict__ from) {
    const auto item = own_item<Index, Team>();
    if (item >= data.outer * parts * data.inner) {
        return;
    }
    const Index row = item / data.inner;
    const Index begin = row % parts * (kMostTerms * Team);
    const Index end = least<Index>(begin + kMostTerms * Team, data.length);
    from += row / parts * data.length * data.inner + item % data.inner;
    float total = combine.start();
    for (Index i = begin + own_lane<Team>(); i < end; i += Team) {
        total = combine(total, from[i * data.inner]);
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
    const float* data = io.data + row * length;
    const auto mean_of = [&](const auto& term) {
        float total = 0;
        for (Index i = own_lane<Team>(); i < length; i += Team) {
            total += term(data[i]);
        }
        return team_sum<Team>(total) / static_cast<float>(length);
    };
    const float mean = mean_of([](float x) { return x; });
    const float inverse =
        1 / sqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + epsilon);
    for (Index i = own_lane<Team>(); i < length; i += Team) {
        io.result[row * length + i] =
            (data[i] - mean) * inverse * io.scale[i] + (io.bias == nullptr ? 0 : io.bias[i]);
    }
    if (own_lane<Team>() == 0 && io.means != nullptr) {
        io.means[row] = mean;
    }
    if (own_lane<Team>() == 0 && io.inverse_deviations != nullptr) {
        io.inverse_deviations[row] = inverse;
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
    const float divisor =
        problem.reducer == Reducer::Mean ? static_cast<float>(problem.extent.length) : 1;
    Task task = indexed_task("reduce", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream, combine = Combine{problem.reducer}](const Operands& io) {
            const auto* from = io.in<float>(0);
            for (const auto& [extent, parts, offset] : stages) {
                auto* to =
                    parts > 1 ? reinterpret_cast<float*>(io.scratch + offset) : io.out<float>();
                const auto run = [&, span = Span<Index>(extent), count = parts]<int Team>() {
                    launch<Team>(stream, reduce_lines<Index, Team>, span.outer * count * span.inner,
                                 span, static_cast<Index>(count), combine,
                                 count > 1 ? 1.0F : divisor, to, from);
                };
                suits_one_thread(extent) ? run.template operator()<1>()
                                         : run.template operator()<kWarp>();
                from = to;
            }
        };
    });
    task.scratch_bytes = bytes;
    return task;
}

Task task_of(const Softmax& problem, const Target& target) {
    return indexed_task("softmax", target, [&]<typename Index>(Index) {
        return visit_team(problem.extent, [&]<int Team>(std::integral_constant<int, Team>) -> Run {
            return
                [stream = target.stream, span = Span<Index>(problem.extent)](const Operands& io) {
                    launch<Team>(stream, softmax<Index, Team>, span.outer * span.inner, span,
                                 io.out<float>(), io.in<float>(0));
                };
        });
    });
}

Task task_of(const LayerNorm& problem, const Target& target) {
    const Extent extent{problem.rows, problem.length};
    return indexed_task("layer_norm", target, [&]<typename Index>(Index) {
        return visit_team(extent, [&]<int Team>(std::integral_constant<int, Team>) -> Run {
            return [stream = target.stream, problem](const Operands& io) {
                launch<Team>(stream, layer_norm<Index, Team>, problem.rows,
                             static_cast<Index>(problem.rows), static_cast<Index>(problem.length),
                             problem.epsilon,
                             NormOperands{io.in<float>(0), io.in<float>(1), io.in<float>(2),
                                          io.out<float>(0), io.out<float>(1), io.out<float>(2)});
            };
        });
    });
}

}  // namespace opscope::gpu
