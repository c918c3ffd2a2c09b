#include "engine/runtime/model.h"

#include <set>

#include "engine/runtime/calibration.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

void expect_as_alone(Model& model, const Options& options, const Tensors& inputs,
                     const Ranges& ranges = {}) {
    Session alone(model.graph(), options, inputs, ranges);
    const Tensors expected = outputs_of(alone);
    const Tensors actual = outputs_of(model.session());
    ASSERT_EQ(actual[0].tensor.shape(), expected[0].tensor.shape());
    ASSERT_EQ(actual[0].tensor.to_doubles(), expected[0].tensor.to_doubles());
}

Graph small_network() {
    Builder net;
    ValueId x = net.input("x", DType::F32, {{{}, "batch"}, {16}, {4}, {4}});
    const ValueId ones = net.weight("ones", {128}, 1, 0.1F);
    x = net.add("Conv", "conv", {x, net.weight("w", {128, 16, 3, 3}, 0, 0.1F)});
    x = net.add("Flatten", "flat",
                {net.add("BatchNormalization", "norm", {x, ones, ones, ones, ones})});
    return net.finish({net.add("Gemm", "dense", {x, net.weight("v", {512, 128}, 0, 0.1F), ones},
                               {{{"alpha", 2.0F}}})});
}

Tensors batch_of(int64_t size, uint64_t seed = 0) {
    return {{"x", random_floats({size, 16, 4, 4}, seed, 0, 1)}};
}

TEST(Model, SizesShareTheirWeightsUnlessTheBatchIsStatic) {
    for (Options options : every_build()) {
        for (const int form : {0, 1, 2, 3}) {
            SCOPED_TRACE(form);
            options.static_batch = form == 0;
            options.quant = form == 2 ? Quantization::Shifted : Quantization::None;
            options.precision = form == 3 ? DType::BF16 : DType::F32;
            const Ranges ranges =
                calibrate(small_network(), options, std::vector<Tensors>{batch_of(8)});
            Model model(small_network(), options, ranges);
            EXPECT_EQ(model.feed(batch_of(40)).occasion, Occasion::FirstSize);
            const size_t first = model.prepared_bytes();
            EXPECT_GT(first, 512 * 128);
            EXPECT_EQ(model.feed(batch_of(48)).occasion, Occasion::NewSize);
            EXPECT_EQ(model.prepared_bytes(), options.static_batch ? first : 0);
            expect_as_alone(model, options, batch_of(48), ranges);
            EXPECT_EQ(model.feed(batch_of(40, 7)).occasion,
                      options.static_batch ? Occasion::NewSize : Occasion::SeenSize);
            expect_as_alone(model, options, batch_of(40, 7), ranges);
        }
    }
}

TEST(Model, ForgetsThePlanThatWasUsedLeastRecently) {
    Model model(small_network(), {});
    for (int64_t size = 2; size < 40; ++size) {
        model.feed(batch_of(size));
        EXPECT_EQ(model.feed(batch_of(2)).occasion, Occasion::SeenSize);
    }
    EXPECT_EQ(model.plan_count(), Model::kMostPlans);
    EXPECT_EQ(model.feed(batch_of(39)).occasion, Occasion::SeenSize);
    EXPECT_EQ(model.feed(batch_of(3)).occasion, Occasion::NewSize);
    expect_as_alone(model, {}, batch_of(3));
}

// The rows are chosen by their scores, and the columns by a computed end.
TEST(Model, KeepsAPlanForEachSizeThatTheGraphComputes) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {5, 32});
    const ValueId scores = fixed_input(net, "scores", {5});
    const ValueId end = net.add("Abs", "end", {fixed_input(net, "signed_end", {1}, DType::I64)});
    const ValueId good = net.add("Greater", "good", {scores, net.constant(Tensor::scalar(0))});
    const ValueId boxes = net.add("Compress", "boxes", {x, good}, {{{"axis", int64_t{0}}}});
    const ValueId dense = net.add("MatMul", "dense", {boxes, net.weight("w", {32, 32}, 0, 1)});
    Model model(net.finish({net.add("Slice", "part", {dense, net.list({0}), end, net.list({1})})}),
                {});
    std::set<std::pair<int64_t, int64_t>> seen;
    for (int seed = 0; seed < 120; ++seed) {
        SCOPED_TRACE(seed);
        const int64_t given = Dice(seed).between(0, 3);
        const Tensors inputs{{"x", random_floats({5, 32}, seed, 0, 1)},
                             {"scores", random_floats({5}, seed + 1000, seed < 2 ? -9 : 0, 1)},
                             {"signed_end", Tensor::list({std::array{3, -3, 7, -7}[given]})}};
        const int64_t count = std::ranges::count_if(inputs[1].tensor.span<float>(),
                                                    [](float score) { return score > 0; });
        EXPECT_EQ(model.feed(inputs).occasion != Occasion::SeenSize,
                  seen.emplace(count, given / 2).second);
        expect_as_alone(model, {}, inputs);
    }
    EXPECT_GE(seen.size(), 10);
}

}  // namespace
}  // namespace opscope::engine
