// The element-by-element parts of a training step: batch statistics, dropout and the optimisers.
#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

struct Statistics {
    const float* data;
    const float* gamma;
    const float* mean;
    const float* variance;
    const float* of_gamma;
    const float* of_beta;
};

template <typename Index>
__global__ void through_statistics(BatchStatistics problem, Statistics given, float* gradient) {
    const auto item = own_item<Index>();
    if (item >= static_cast<Index>(problem.rows * problem.channels)) {
        return;
    }
    const Index channel = item % static_cast<Index>(problem.channels);
    const float inverse = 1 / sqrtf(given.variance[channel] + problem.epsilon);
    const float unit = (given.data[item] - given.mean[channel]) * inverse;
    gradient[item] -= given.gamma[channel] * inverse *
                      (given.of_beta[channel] + unit * given.of_gamma[channel]) /
                      static_cast<float>(problem.rows);
}

// SplitMix64 at a position, as in engine/core/random.h.
__device__ uint64_t mixed(uint64_t seed, uint64_t position) {
    uint64_t bits = seed + (position + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
}

template <typename Index>
__global__ void drop(Drop problem, float* __restrict__ to, const float* __restrict__ from,
                     const int64_t* step) {
    const auto item = own_item<Index>();
    if (item < static_cast<Index>(problem.count)) {
        const uint64_t bits = mixed(mixed(problem.seed, step == nullptr ? 0 : *step), item);
        const bool kept = bits >> 40U >= static_cast<uint64_t>(problem.ratio * 0x1p24F);
        to[item] = from[item] * (kept ? 1 / (1 - problem.ratio) : 0);
    }
}

// The weights and their moments, of which the next ones may lie in the same place.
struct State {
    std::array<const float*, 3> old;
    std::array<float*, 3> next;
    const float* gradient;
    const int64_t* step;
};

template <typename Index>
__global__ void sgd(Update update, State state) {
    const auto i = own_item<Index>();
    if (i < static_cast<Index>(update.count)) {
        const float weight = state.old[0][i];
        const float speed =
            update.beta1 * state.old[1][i] + state.gradient[i] + update.decay * weight;
        state.next[1][i] = speed;
        state.next[0][i] = weight - update.rate * speed;
    }
}

// From the next moments. 1 - beta^step keeps its digits where beta is near 1.
template <typename Index>
__device__ float direction_of(const Update& update, const State& state, Index i) {
    const auto unbiased = [&](float moment, float beta) {
        return moment / -expm1f(static_cast<float>(*state.step) * logf(beta));
    };
    return unbiased(state.next[1][i], update.beta1) /
               (sqrtf(unbiased(state.next[2][i], update.beta2)) + update.epsilon) +
           update.decay * state.old[0][i];
}

// With `squares`, the weights stay, and each warp leaves the sums of theirs and the direction's.
template <typename Index>
__global__ void adam(Update update, State state, float* squares) {
    const auto i = own_item<Index>();
    float weight = 0;
    float direction = 0;
    if (i < static_cast<Index>(update.count)) {
        const float gradient = state.gradient[i];
        state.next[1][i] = update.beta1 * state.old[1][i] + (1 - update.beta1) * gradient;
        state.next[2][i] =
            update.beta2 * state.old[2][i] + (1 - update.beta2) * gradient * gradient;
        weight = state.old[0][i];
        direction = direction_of(update, state, i);
        if (squares == nullptr) {
            state.next[0][i] = weight - update.rate * direction;
        }
    }
    if (squares != nullptr) {
        weight = team_sum<kWarp>(weight * weight);
        direction = team_sum<kWarp>(direction * direction);
        if (own_lane<kWarp>() == 0 && i < static_cast<Index>(update.count)) {
            squares[i / kWarp] = weight;
            squares[divide_up(update.count, kWarp) + i / kWarp] = direction;
        }
    }
}

template <typename Index>
__global__ void lamb_move(Update update, State state, const float* totals) {
    const auto i = own_item<Index>();
    if (i < static_cast<Index>(update.count)) {
        const float trust = totals[0] > 0 && totals[1] > 0 ? sqrtf(totals[0] / totals[1]) : 1;
        state.next[0][i] = state.old[0][i] - update.rate * trust * direction_of(update, state, i);
    }
}

State state_of(const Update& update, const Operands& io) {
    return {{io.in<float>(0), io.in<float>(1), io.in<float>(2)},
            {io.out<float>(0), io.out<float>(1), io.out<float>(2)},
            io.in<float>(update.optimizer == Optimizer::Sgd ? 2 : 3),
            io.in<int64_t>(4)};
}

Task lamb(const Update& update, const Target& target) {
    const int64_t warps = divide_up(update.count, kWarp);
    const Task add = task_of(Reduction{{2, warps}}, target);
    const size_t totals_at = round_up(2 * warps * sizeof(float), 256);
    Task task = indexed_task("lamb", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            auto* squares = reinterpret_cast<float*>(io.scratch);
            auto* totals = reinterpret_cast<float*>(io.scratch + totals_at);
            launch(stream, adam<Index>, update.count, update, state_of(update, io), squares);
            add.run({{squares}, {totals}, io.scratch + totals_at + 256});
            launch(stream, lamb_move<Index>, update.count, update, state_of(update, io), totals);
        };
    });
    task.scratch_bytes = totals_at + 256 + add.scratch_bytes;
    return task;
}

}  // namespace

Task task_of(const BatchStatistics& problem, const Target& target) {
    return indexed_task("through_statistics", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            launch(stream, through_statistics<Index>, problem.rows * problem.channels, problem,
                   Statistics{io.in<float>(0), io.in<float>(1), io.in<float>(2), io.in<float>(3),
                              io.in<float>(4), io.in<float>(5)},
                   io.out<float>());
        };
    });
}

Task task_of(const Drop& problem, const Target& target) {
    return indexed_task("drop", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            launch(stream, drop<Index>, problem.count, problem, io.out<float>(), io.in<float>(0),
                   io.in<int64_t>(1));
        };
    });
}

Task task_of(const Update& problem, const Target& target) {
    if (problem.optimizer == Optimizer::Lamb) {
        return lamb(problem, target);
    }
    const bool plain = problem.optimizer == Optimizer::Sgd;
    return indexed_task(plain ? "sgd" : "adam", target, [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            const State state = state_of(problem, io);
            plain ? launch(stream, sgd<Index>, problem.count, problem, state)
                  : launch(stream, adam<Index>, problem.count, problem, state,
                           static_cast<float*>(nullptr));
        };
    });
}

}  // namespace opscope::gpu
