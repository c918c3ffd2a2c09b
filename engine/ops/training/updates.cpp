// The operators that update parameters and statistics in place.
#include "engine/cpu/training/updates.h"

#include <algorithm>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/ops/families.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

template <int States>
Types infer_update(const Context& context) {
    Types types(States, context.in(0));
    return types;
}

// A plan gives each result its state's memory. Any other caller gets a copy to work in.
void take_over(const Buffers& io, int64_t count) {
    for (size_t i = 0; i < io.outputs.size(); ++i) {
        if (io.outputs[i] != io.inputs[i]) {
            std::copy_n(io.in<float>(i), count, io.out<float>(i));
        }
    }
}

Kernel prepare_sgd(const Context& context) {
    const Attributes& given = context.attributes();
    const simd::Sgd settings{given.get<float>("rate"), given.get<float>("momentum"),
                             given.get<float>("decay")};
    return {.implementation = "simd:sgd",
            .run = [=, count = context.out().count()](const Buffers& io) {
                take_over(io, count);
                parallel_for(count, 2, [&](Share share) {
                    simd::sgd_update(settings, io.in<float>(2) + share.begin,
                                     io.out<float>(0) + share.begin, io.out<float>(1) + share.begin,
                                     share.end - share.begin);
                });
            }};
}

simd::Adam for_this_step(simd::Adam settings, const Buffers& io) {
    const auto step = static_cast<double>(*io.in<int64_t>(4));
    settings.mean_scale = static_cast<float>(1 / (1 - std::pow(settings.beta1, step)));
    settings.square_scale = static_cast<float>(1 / (1 - std::pow(settings.beta2, step)));
    return settings;
}

simd::AdamRow row_of(const Buffers& io, Share share) {
    return {io.in<float>(3) + share.begin, io.out<float>(0) + share.begin,
            io.out<float>(1) + share.begin, io.out<float>(2) + share.begin,
            static_cast<size_t>(share.end - share.begin)};
}

void lamb(simd::Adam settings, const Buffers& io, int64_t count, size_t threads) {
    const std::span parts(reinterpret_cast<simd::SquaredLengths*>(io.scratch), threads);
    std::ranges::fill(parts, simd::SquaredLengths{});
    parallel_for(count, 4, [&](Share share) {
        parts[share.slot] = simd::adam_advance(settings, row_of(io, share));
    });
    simd::SquaredLengths total;
    for (const simd::SquaredLengths& part : parts) {
        total = {total.weights + part.weights, total.direction + part.direction};
    }
    if (total.weights > 0 && total.direction > 0) {
        settings.rate *= static_cast<float>(std::sqrt(total.weights / total.direction));
    }
    parallel_for(count, 4, [&](Share share) { simd::adam_move(settings, row_of(io, share)); });
}

Kernel prepare_adam(const Context& context) {
    const Attributes& given = context.attributes();
    const simd::Adam fixed{given.get<float>("rate"), given.get<float>("beta1"),
                           given.get<float>("beta2"), given.get<float>("epsilon"),
                           given.get<float>("decay")};
    const bool layerwise = given.flag("layerwise");
    const size_t threads = thread_count();
    return {.implementation = layerwise ? "simd:lamb" : "simd:adam",
            .run =
                [=, count = context.out().count()](const Buffers& io) {
                    take_over(io, count);
                    const simd::Adam settings = for_this_step(fixed, io);
                    if (layerwise) {
                        return lamb(settings, io, count, threads);
                    }
                    parallel_for(count, 4, [&](Share share) {
                        simd::adam_update(settings, row_of(io, share));
                    });
                },
            .scratch_bytes = layerwise ? threads * sizeof(simd::SquaredLengths) : 0};
}

Kernel prepare_average(const Context& context) {
    return {.implementation = "loop:average",
            .run = [count = context.out().count(),
                    momentum = context.attributes().get<float>("momentum")](const Buffers& io) {
                for (int64_t i = 0; i < count; ++i) {
                    const float next =
                        io.in<float>(0)[i] * momentum + io.in<float>(1)[i] * (1 - momentum);
                    io.out<float>()[i] = std::abs(next) < 1e-30F ? 0 : next;
                }
            }};
}

constexpr auto kUpdateOperators = std::to_array<Operator>({
    training_row(kAdamUpdate, 5, 5, infer_update<3>, prepare_adam, cost_per_element<16>),
    training_row(kAverageUpdate, 2, 2, infer_update<1>, prepare_average, cost_per_element<3>),
    training_row(kSgdUpdate, 3, 3, infer_update<2>, prepare_sgd, cost_per_element<6>),
});

}  // namespace

std::span<const Operator> update_operators() {
    return kUpdateOperators;
}

}  // namespace opscope::engine
