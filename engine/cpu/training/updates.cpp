// The routines of updates.h, compiled once for each instruction set.
#include "engine/cpu/training/updates.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "engine/cpu/training/updates.cpp"
#include <hwy/foreach_target.h>
// The order matters: foreach_target.h comes before the rest of Highway.
#include <hwy/highway.h>

#include "engine/cpu/simd/rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace opscope::engine::simd::HWY_NAMESPACE {
namespace {

HWY_INLINE Floats all(float value) {
    return hn::Set(kFloats, value);
}

// A moment whose gradient is zero would decay into denormals, which slow every later step down.
HWY_INLINE Floats flushed(Floats x, float least = 1e-30F) {
    return hn::IfThenZeroElse(hn::Lt(hn::Abs(x), all(least)), x);
}

HWY_INLINE Floats squared(Floats x) {
    const Floats kept = flushed(x, 1e-15F);
    return hn::Mul(kept, kept);
}

HWY_INLINE Floats blend(Floats old, Floats fresh, float beta) {
    return flushed(hn::MulAdd(old, all(beta), hn::Mul(fresh, all(1 - beta))));
}

// Calls `body(offset, lanes, weights, direction)`.
template <bool Advances, typename Body>
HWY_INLINE void for_each_direction(const Adam s, const AdamRow row, const Body& body) {
    for_each_vector(row.count, [&](size_t i, size_t n) HWY_ATTR {
        Floats mean = load(kFloats, row.mean + i, n);
        Floats square = load(kFloats, row.square + i, n);
        if constexpr (Advances) {
            const Floats gradient = load(kFloats, row.gradient + i, n);
            mean = blend(mean, gradient, s.beta1);
            square = blend(square, squared(gradient), s.beta2);
            store(kFloats, mean, row.mean + i, n);
            store(kFloats, square, row.square + i, n);
        }
        const Floats weights = load(kFloats, row.weights + i, n);
        const Floats spread =
            hn::Add(hn::Sqrt(hn::Mul(square, all(s.square_scale))), all(s.epsilon));
        body(i, n, weights,
             hn::MulAdd(weights, all(s.decay), hn::Div(hn::Mul(mean, all(s.mean_scale)), spread)));
    });
}

template <bool Advances>
HWY_INLINE void move_weights(const Adam s, const AdamRow row) {
    for_each_direction<Advances>(
        s, row, [&](size_t i, size_t n, Floats weights, Floats direction) HWY_ATTR {
            store(kFloats, hn::NegMulAdd(direction, all(s.rate), weights), row.weights + i, n);
        });
}

}  // namespace

void sgd_row(const Sgd s, const float* gradient, float* weights, float* velocity, size_t count) {
    for_each_vector(count, [&](size_t i, size_t n) HWY_ATTR {
        const Floats old = load(kFloats, weights + i, n);
        const Floats pull = hn::MulAdd(old, all(s.decay), load(kFloats, gradient + i, n));
        const Floats speed =
            flushed(hn::MulAdd(load(kFloats, velocity + i, n), all(s.momentum), pull));
        store(kFloats, speed, velocity + i, n);
        store(kFloats, hn::NegMulAdd(speed, all(s.rate), old), weights + i, n);
    });
}

void adam_update_row(const Adam& settings, const AdamRow& row) {
    move_weights<true>(settings, row);
}

void adam_move_row(const Adam& settings, const AdamRow& row) {
    move_weights<false>(settings, row);
}

// Short runs are summed in f32, and those in f64.
SquaredLengths adam_advance_row(const Adam& settings, const AdamRow& row) {
    constexpr size_t kRun = 2048;
    SquaredLengths lengths;
    for (size_t at = 0; at < row.count; at += kRun) {
        Floats of_weights = all(0);
        Floats of_direction = all(0);
        for_each_direction<true>(settings,
                                 {row.gradient + at, row.weights + at, row.mean + at,
                                  row.square + at, std::min(kRun, row.count - at)},
                                 [&](size_t, size_t, Floats weights, Floats direction) HWY_ATTR {
                                     of_weights = hn::Add(of_weights, squared(weights));
                                     of_direction = hn::Add(of_direction, squared(direction));
                                 });
        lengths.weights += hn::GetLane(hn::SumOfLanes(kFloats, of_weights));
        lengths.direction += hn::GetLane(hn::SumOfLanes(kFloats, of_direction));
    }
    return lengths;
}

}  // namespace opscope::engine::simd::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace opscope::engine::simd {

HWY_EXPORT(sgd_row);
HWY_EXPORT(adam_update_row);
HWY_EXPORT(adam_advance_row);
HWY_EXPORT(adam_move_row);

void sgd_update(const Sgd& settings, const float* gradient, float* weights, float* velocity,
                size_t count) {
    HWY_DYNAMIC_DISPATCH(sgd_row)(settings, gradient, weights, velocity, count);
}

void adam_update(const Adam& settings, const AdamRow& row) {
    HWY_DYNAMIC_DISPATCH(adam_update_row)(settings, row);
}

SquaredLengths adam_advance(const Adam& settings, const AdamRow& row) {
    return HWY_DYNAMIC_DISPATCH(adam_advance_row)(settings, row);
}

void adam_move(const Adam& settings, const AdamRow& row) {
    HWY_DYNAMIC_DISPATCH(adam_move_row)(settings, row);
}

}  // namespace opscope::engine::simd
#endif
