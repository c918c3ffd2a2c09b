// The optimisers' states over many steps, and the steps of a recording.
#include "engine/cpu/training/updates.h"

#include <cmath>

#include "engine/runtime/training.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

// A unit that has stopped firing has a gradient of zero ever after.
TEST(Updates, MomentsReachZeroWithoutBecomingDenormal) {
    float weight = 1;
    float velocity = 1;
    float mean = 1;
    float square = 1;
    const float gradient = 0;
    for (int step = 0; step < 100'000; ++step) {
        simd::sgd_update({.momentum = 0.9F}, &gradient, &weight, &velocity, 1);
        simd::adam_update({.beta1 = 0.9F, .beta2 = 0.999F, .epsilon = 1e-8F},
                          {&gradient, &weight, &mean, &square, 1});
        for (const float moment : {velocity, mean, square}) {
            ASSERT_NE(std::fpclassify(moment), FP_SUBNORMAL) << step;
        }
    }
    EXPECT_THAT((std::array{weight, velocity, mean, square}), ElementsAre(1, 0, 0, 0));
}

Graph dense_with_dropout() {
    Builder net;
    const ValueId x = fixed_input(net, "x", {4, 8});
    const ValueId y = net.add("MatMul", "dense", {x, net.weight("w", {8, 4099}, 0, 1)});
    return net.finish({net.add("Dropout", "drop", {y})});
}

TEST(Updates, RepeatedStepsGiveTheSameResultsAndOthersDoNot) {
    const Graph graph = dense_with_dropout();
    for (const bool repeats : {true, false}) {
        Session session(
            for_training(graph, {.optimizer = Training::Optimizer::Lamb, .repeats = repeats}),
            {.threads = 1}, seeded_inputs(graph));
        const Tensors early = outputs_of(session);
        const Tensors late = outputs_of(session);
        ASSERT_GE(early.size(), 2);
        EXPECT_EQ(early.front().tensor.to_doubles() == late.front().tensor.to_doubles(), repeats);
        EXPECT_EQ(early.back().tensor.to_doubles() == late.back().tensor.to_doubles(), repeats);
    }
}

// Two sessions of one graph also show that neither writes into the model's own weights.
TEST(Updates, ThreadsShareATensorWithoutChangingTheResult) {
    using Optimizer = Training::Optimizer;
    const Graph graph = dense_with_dropout();
    for (const Optimizer optimizer : {Optimizer::Sgd, Optimizer::Adam, Optimizer::Lamb}) {
        const Graph step =
            for_training(graph, {.loss = Training::Loss::SquaredError, .optimizer = optimizer});
        const Tensors one = outputs_of(step, {.threads = 1}, seeded_inputs(graph));
        const Tensors three = outputs_of(step, {.threads = 3}, seeded_inputs(graph));
        ASSERT_EQ(one.back().name, "weight:w");
        EXPECT_LT(relative_error(three.back().tensor, one.back().tensor.to_doubles()), 1e-6);
    }
}

}  // namespace
}  // namespace opscope::engine
