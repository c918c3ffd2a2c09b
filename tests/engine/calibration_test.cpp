#include "engine/runtime/calibration.h"

#include <numeric>

#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

Graph one_layer() {
    Builder net;
    const ValueId x = net.input("x", DType::F32, {{{}, "batch"}, {2}});
    return net.finish({net.add("MatMul", "y", {x, net.weight("w", {2, 2}, 0, 1)})});
}

Range range_by(Calibration method, const Tensor& values,
               Quantization mode = Quantization::Shifted) {
    const Tensors batch{{"x", values.reshaped({values.type().count() / 2, 2})}};
    return calibrate(one_layer(), {.quant = mode, .calibration = method}, std::span(&batch, 1))
        .at("x");
}

TEST(Calibration, SpansAsManyBatchesAsAreAskedFor) {
    const std::vector<Tensors> batches{
        {{"x", Tensor::floats({1, 2}, std::array{-3.0F, 1.0F})}},
        {{"x", Tensor::floats({2, 2}, std::array{-1.0F, 7.0F, 0.0F, 0.0F})}}};
    const Range range = calibrate(one_layer(), {}, batches).at("x");
    EXPECT_EQ(range.low, -3);
    EXPECT_EQ(range.high, 7);
    EXPECT_EQ(calibrate(one_layer(), {.calibration_batches = 1}, batches).at("x").high, 1);
    EXPECT_THAT(rejection([&] { calibrate(one_layer(), {.calibration_batches = 3}, batches); }),
                HasSubstr("only 2"));
}

TEST(Calibration, PercentilesAreThoseOfTheSortedValues) {
    for (int seed = 0; seed < 6; ++seed) {
        const Tensor values = random_floats({100'000}, seed, static_cast<float>(seed) / 2 - 1, 1);
        std::fill_n(values.data<float>(), 5, 40.0F);
        std::vector<double> sorted = values.to_doubles();
        std::ranges::sort(sorted);
        const Range range = range_by(Calibration::Percentile, values);
        const double bin = 40.0 / 4000;
        EXPECT_NEAR(range.low, sorted[10], bin);
        EXPECT_NEAR(range.high, sorted[sorted.size() - 11], bin);
    }
}

// Bin by bin, for a symmetric window that reaches this many bins to each side.
double divergence(const std::vector<double>& counts, int reach) {
    const auto first = counts.begin() + 4000 - reach;
    const int length = 2 * reach + 1;
    std::vector<double> p(first, first + length);
    p.front() += std::accumulate(counts.begin(), first, 0.0);
    p.back() += std::accumulate(first + length, counts.end(), 0.0);
    double sum = 0;
    for (int level = 0; level < 255; ++level) {
        const int begin = length * level / 255;
        const int end = length * (level + 1) / 255;
        const double count = std::accumulate(first + begin, first + end, 0.0);
        const double q =
            count == 0 ? 1e-4
                       : count / static_cast<double>(end - begin -
                                                     std::count(first + begin, first + end, 0.0));
        for (int bin = begin; bin < end; ++bin) {
            sum += p[bin] > 0 ? p[bin] * std::log(p[bin] / q) : 0;
        }
    }
    return sum;
}

TEST(Calibration, EntropyTakesTheWindowOfLeastDivergence) {
    const Tensor values = random_floats({200'000}, 1, 0, 1);
    for (float& value : values.span<float>()) {
        value = value * value * value;  // long tails
    }
    values.data<float>()[0] = 400.05F;
    values.data<float>()[1] = -400.05F;
    std::vector<double> counts(8001);
    for (const float value : values.span<float>()) {
        counts[std::clamp(static_cast<int>(value / (double{400.05F} / 4000.5) + 4000.5), 0,
                          8000)] += value == 0 ? 0 : 1;
    }
    int best = 4000;
    double least = INFINITY;
    for (int reach = 4000; reach >= 128; reach -= 4) {
        if (const double lost = divergence(counts, reach); lost < least) {
            least = lost;
            best = reach;
        }
    }
    const Range range = range_by(Calibration::Entropy, values, Quantization::Signed);
    EXPECT_NEAR(range.high, (best + 0.5) / 10, 1e-3);
    EXPECT_EQ(range.low, -range.high);
    EXPECT_LT(range.high, 45);
}

TEST(Calibration, NoMethodClipsEvenOrConstantValues) {
    const Tensor even({DType::F32, {100'000}});
    for (int64_t i = 0; i < 100'000; ++i) {
        even.data<float>()[i] = static_cast<float>(i) / 100'000;
    }
    for (const Calibration method : {Calibration::Entropy, Calibration::Percentile}) {
        EXPECT_GT(range_by(method, even).high, 0.99);
        EXPECT_EQ(range_by(method, random_floats({1000}, 0, -5, 0)).low, -5);
        EXPECT_EQ(range_by(method, random_floats({1000}, 0, 0, 0)).high, 0);
    }
}

}  // namespace
}  // namespace opscope::engine
