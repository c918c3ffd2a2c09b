// The project's own products and convolutions against their definitions, on every instruction set.
#include <set>

#include "engine/cpu/convolutions/depthwise.h"
#include "engine/cpu/convolutions/winograd.h"
#include "engine/cpu/own.h"
#include "engine/cpu/products/integer_tiles.h"
#include "tests/engine/support.h"
#include "tests/engine/targets.h"

namespace opscope::engine {
namespace {

using Kind = Activation::Kind;

WindowAxis axis_of(int64_t input, int64_t kernel, int64_t stride = 1, int64_t dilation = 1,
                   int64_t before = 0, int64_t after = 0) {
    const int64_t output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
    return {input, output, kernel, stride, dilation, before, after};
}

WindowAxis random_axis(Dice& dice, int64_t kernel, int64_t most_stride, int64_t most_dilation) {
    const int64_t dilation = dice.between(1, most_dilation);
    return axis_of((kernel - 1) * dilation + dice.between(1, 7), kernel,
                   dice.between(1, most_stride), dilation, dice.between(0, 3), dice.between(0, 3));
}

Epilogue random_epilogue(Dice& dice) {
    const Kind kind =
        std::array{Kind::None, Kind::Relu, Kind::Clip, Kind::Gelu}[dice.between(0, 3)];
    return {dice.chance(0.7), dice.chance(0.4), {kind, -1, 2}};
}

int64_t input_count(const Convolution& conv) {
    return conv.batch * conv.in_channels * element_count(conv.window.list(&WindowAxis::input));
}

// The operands of a convolution, each in a block of exactly its size.
struct Case {
    explicit Case(Convolution given, float mean = 0)
        : conv(std::move(given)),
          channels(conv.in_channels / conv.groups),
          out{DType::F32, {conv.batch * conv.window.output_pixels(), conv.out_channels}},
          data(random_floats({input_count(conv)}, 1, mean, 1)),
          bias(random_floats({conv.out_channels}, 2, 0, 1)),
          residual(random_floats(out.shape, 3, 0, 1)) {
        const int64_t taps = conv.window.taps();
        conv.weights = random_floats({conv.out_channels, channels, taps}, 4, 0,
                                     1 / std::sqrt(static_cast<float>(channels * taps)));
    }

    [[nodiscard]] Tensor result(const Kernel& kernel) const {
        return evaluate(kernel, {data, Tensor(), bias, residual}, out);
    }

    [[nodiscard]] std::vector<double> expected() const {
        return tabulate(out.shape, [&](const Shape& at) {
            const int64_t taps = conv.window.taps();
            const int64_t first = at[1] / (conv.out_channels / conv.groups) * channels;
            double sum = conv.epilogue.bias ? bias.data<float>()[at[1]] : 0;
            conv.window.for_each_tap(at[0], [&](int64_t tap, int64_t pixel) {
                const float* x = data.data<float>() + pixel * conv.in_channels + first;
                const float* w = conv.weights.data<float>() + at[1] * channels * taps + tap;
                for (int64_t c = 0; c < channels; ++c) {
                    sum += double{x[c]} * w[c * taps];
                }
            });
            return conv.epilogue.activation(sum +
                                            (conv.epilogue.residual ? element(residual, at) : 0));
        });
    }

    Convolution conv;
    int64_t channels;
    TensorType out;
    Tensor data;
    Tensor bias;
    Tensor residual;
};

// `make` must give a kernel on every instruction set. Returns their names.
template <typename Make>
std::set<std::string> check_case(const Case& tried, double tolerance, const Make& make) {
    const std::vector<double> expected = tried.expected();
    std::set<std::string> names;
    on_every_target([&] {
        const std::optional<Kernel> kernel = make(tried.conv);
        ASSERT_TRUE(kernel.has_value());
        names.insert(kernel->implementation);
        EXPECT_LT(relative_error(tried.result(*kernel), expected), tolerance);
    });
    return names;
}

TEST(OwnKernels, ProductsHoldAtEverySizeOfTile) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const int64_t rows = seed % 10 == 9 ? 140 : seed % 20 + 1;
        const int64_t depth = seed % 7 == 0 ? dice.between(769, 1700) : dice.between(1, 70);
        const Case tried({.batch = rows,
                          .in_channels = depth,
                          .out_channels = dice.between(9, 70),
                          .epilogue = random_epilogue(dice)});
        const bool transposed = dice.chance(0.5);
        const auto names = check_case(tried, 5e-6, [&](const Convolution& conv) {
            const Tensor upright({DType::F32, {depth, conv.out_channels}});
            for (int64_t i = 0; i < depth * conv.out_channels; ++i) {
                upright.data<float>()[i % depth * conv.out_channels + i / depth] =
                    conv.weights.data<float>()[i];
            }
            return own::product({.rows = rows,
                                 .depth = depth,
                                 .columns = conv.out_channels,
                                 .b_transposed = transposed,
                                 .weights = transposed ? conv.weights : upright,
                                 .epilogue = conv.epilogue});
        });
        EXPECT_THAT(names, ElementsAre("simd:tiled_product"));
    }
}

TEST(OwnKernels, DirectConvolutionsHoldForAnyWindow) {
    for (int seed = 0; seed < 40; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        Window window{.rank = 1 + seed % 3};
        for (int axis = 3 - window.rank; axis < 3; ++axis) {
            window.axes[axis] = random_axis(dice, dice.between(1, 5 - window.rank), 3, 2);
        }
        const int64_t groups = dice.chance(0.3) ? 3 : 1;
        const int64_t channels = seed % 9 == 0 ? 300 : dice.between(1, 12);
        const Case tried({.batch = dice.between(1, 2),
                          .in_channels = groups * channels,
                          .out_channels = groups * dice.between(9, 24),
                          .groups = groups,
                          .window = window,
                          .epilogue = random_epilogue(dice)});
        check_case(tried, 5e-6, [](const Convolution& conv) {
            return own::convolution_into(conv, conv.out_channels);
        });
    }
}

TEST(OwnKernels, AWindowThatLiesMostlyInThePaddingIsLeftToTheLibrary) {
    for (const int64_t dilation : {2, 24}) {
        const WindowAxis axis = axis_of(16, 3, 1, dilation, dilation, dilation);
        const Case tried({1, 16, 16, 1, {{WindowAxis{}, axis, axis}, 2}});
        EXPECT_EQ(own::convolution(tried.conv).has_value(), dilation == 2);
    }
}

TEST(OwnKernels, DepthwiseConvolutionsHoldAtEveryBorder) {
    for (int seed = 0; seed < 40; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const int64_t channels = dice.between(16, 40);
        Convolution conv{
            .batch = dice.between(1, 2),
            .in_channels = channels,
            .out_channels = channels,
            .groups = channels,
            .window = {{WindowAxis{}, random_axis(dice, 3, 3, 2), random_axis(dice, 3, 3, 1)}, 2},
            .epilogue = random_epilogue(dice)};
        conv.epilogue.residual = false;
        EXPECT_THAT(check_case(Case(conv), 2e-6, own::convolution),
                    ElementsAre("simd:depthwise_3x3"));
    }
}

Convolution three_by_three(int64_t side, int64_t in, int64_t out, int64_t batch = 1) {
    const WindowAxis axis = axis_of(side, 3, 1, 1, 1, 1);
    return {batch, in, out, 1, {{WindowAxis{}, axis, axis}, 2}};
}

TEST(OwnKernels, WinogradHoldsAtEveryBorder) {
    for (int seed = 0; seed < 16; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const Case tried(
            {.batch = dice.between(1, 3),
             .in_channels = 16,
             .out_channels = seed % 5 == 0 ? 80 : 16,
             .window = {{WindowAxis{}, random_axis(dice, 3, 1, 1), random_axis(dice, 3, 1, 1)}, 2},
             .epilogue = random_epilogue(dice)});
        check_case(tried, 1e-5, [&](const Convolution& conv) {
            return own::winograd_convolution(conv, seed % 2 == 0 ? 2 : 4, conv.out_channels);
        });
    }
}

// Inputs with a mean, as after a Relu, are the harder case.
TEST(OwnKernels, WinogradLosesLittleOnLongSums) {
    const Case tried(three_by_three(8, 512, 16), 1);
    for (const auto& [side, tolerance] : {std::pair{2, 2e-6}, {4, 1e-5}}) {
        check_case(tried, tolerance, [side = side](const Convolution& conv) {
            return own::winograd_convolution(conv, side, conv.out_channels);
        });
    }
}

// Each output is held to the size of its own terms, so a value that it does not read cannot hide
// an error. Half the weights are pruned, and a zero must stay one beside a huge value.
TEST(OwnKernels, WinogradKeepsAnOutlierToTheOutputsThatReadIt) {
    constexpr std::array kOutliers{NAN, INFINITY, -INFINITY, 1e7F, -1e20F, 3e37F};
    for (int seed = 0; seed < 24; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        Convolution conv = three_by_three(dice.between(5, 14), 32, seed % 5 == 0 ? 80 : 16, 2);
        conv.epilogue = {true, seed % 2 == 0, {seed % 3 == 0 ? Kind::Relu : Kind::None}};
        const Case tried(conv);
        const float outlier = kOutliers[seed / 4];
        for (int64_t count = dice.between(1, 4); count > 0; --count) {
            tried.data.data<float>()[dice.between(0, input_count(conv) - 1)] = outlier;
        }
        for (float& weight : tried.conv.weights.span<float>()) {
            weight = dice.chance(0.5) ? 0 : std::copysign(0.02F, weight) + weight;
        }
        const std::vector<double> expected = tried.expected();
        on_every_target([&] {
            const std::vector<double> found =
                tried
                    .result(own::winograd_convolution(tried.conv, seed % 4 < 2 ? 2 : 4,
                                                      conv.out_channels))
                    .to_doubles();
            for (size_t i = 0; i < found.size(); ++i) {
                if (std::isfinite(expected[i])) {
                    ASSERT_NEAR(found[i], expected[i], 1e-4 * (1 + std::abs(expected[i]))) << i;
                } else {
                    ASSERT_THAT(found[i], testing::NanSensitiveDoubleEq(expected[i])) << i;
                }
            }
        });
    }
}

TEST(OwnKernels, WinogradIsChosenWhereItsWeightsAreUsedOftenEnough) {
    EXPECT_EQ(own::winograd_side(three_by_three(40, 96, 96)), 4);
    EXPECT_EQ(own::winograd_side(three_by_three(8, 384, 384)), 2);
    EXPECT_EQ(own::winograd_side(three_by_three(8, 384, 384, 8)), 4);
    EXPECT_EQ(own::winograd_side(three_by_three(3, 384, 384)), 0);
    EXPECT_EQ(own::winograd_side(three_by_three(40, 3, 96)), 0);
}

TEST(OwnKernels, NanPassesTheBoundsAndStaysInItsRow) {
    const Case tried({.batch = 8,
                      .in_channels = 5,
                      .out_channels = 19,
                      .epilogue = {.activation = {Kind::Clip, 0, 6}}});
    tried.data.data<float>()[3 * 5 + 1] = NAN;
    on_every_target([&] {
        const std::vector<double> values = tried.result(*own::convolution(tried.conv)).to_doubles();
        for (size_t i = 0; i < values.size(); ++i) {
            ASSERT_EQ(std::isnan(values[i]), i / 19 == 3);
        }
    });
}

std::vector<int32_t> exact_sums(const Convolution& conv, const Tensor& data, int32_t zero) {
    const int64_t columns = conv.out_channels;
    const std::vector<int64_t> levels = data.to_integers();
    std::vector<int32_t> sums(conv.batch * conv.window.output_pixels() * columns);
    for (int64_t pixel = 0; pixel * columns < std::ssize(sums); ++pixel) {
        std::vector<int64_t> patch(conv.window.taps() * conv.in_channels, zero);
        conv.window.for_each_tap(pixel, [&](int64_t tap, int64_t at) {
            std::copy_n(&levels[at * conv.in_channels], conv.in_channels,
                        &patch[tap * conv.in_channels]);
        });
        for (int64_t i = 0; i < std::ssize(patch) * columns; ++i) {
            sums[pixel * columns + i % columns] +=
                patch[i / columns] * conv.weights.data<int8_t>()[i];
        }
    }
    return sums;
}

// The last seeds have nothing but the extremes, where sums in 16 bits come nearest to overflowing.
TEST(OwnKernels, IntegerTilesAreExactUpToTheirLimits) {
    for (int seed = 0; seed < 24; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const bool extreme = seed >= 20;
        Convolution conv{.batch = dice.between(1, 3),
                         .in_channels = extreme || seed % 6 == 0 ? 2048 : dice.between(1, 11),
                         .out_channels = seed % 7 == 1 ? 300 : dice.between(17, 40)};
        if (conv.in_channels < 2048) {
            conv.window = {{WindowAxis{}, random_axis(dice, 2, 3, 2), random_axis(dice, 3, 3, 2)},
                           2};
        }
        const Tensor data({seed % 2 == 0 ? DType::U8 : DType::I8, {input_count(conv)}});
        const int top = seed % 2 == 0 ? 255 : 127;
        std::ranges::generate(data.span<uint8_t>(),
                              [&] { return extreme ? top : dice.between(0, 255); });
        conv.weights =
            Tensor({DType::I8, {conv.window.taps() * conv.in_channels, conv.out_channels}});
        std::ranges::generate(conv.weights.span<int8_t>(), [&] {
            return extreme ? 64 - seed / 22 * 128 : dice.between(-64, 64);
        });
        const std::vector<int32_t> expected = exact_sums(conv, data, 7);
        on_every_target([&] {
            const own::IntegerTiles tiles(conv, data.type().dtype);
            std::vector<int32_t> sums(expected.size());
            tiles.multiply(
                data.data(), 7, allocate(tiles.scratch_bytes()).get(), [&](const own::Sums& some) {
                    std::copy_n(some.values, some.columns.size(),
                                &sums[some.row * conv.out_channels + some.columns.begin]);
                });
            ASSERT_EQ(sums, expected);
        });
    }
}

TEST(OwnKernels, IntegerDepthwiseSumsAreExact) {
    for (int seed = 0; seed < 30; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const int64_t channels = dice.between(16, 40);
        const Window window{{WindowAxis{}, random_axis(dice, 3, 3, 3), random_axis(dice, 3, 3, 1)},
                            2};
        const Convolution conv{dice.between(1, 3), channels, channels,
                               channels,           window,   Tensor({DType::I32, {9, channels}})};
        std::ranges::generate(conv.weights.span<int32_t>(),
                              [&] { return dice.between(-255, 255); });
        const Tensor data({seed % 2 == 0 ? DType::U8 : DType::I8, {input_count(conv)}});
        std::ranges::generate(data.span<uint8_t>(), [&] { return dice.between(0, 255); });
        const std::vector<int64_t> levels = data.to_integers();
        std::vector<int32_t> expected(conv.batch * window.output_pixels() * channels);
        for (int64_t i = 0; i < std::ssize(expected); ++i) {
            window.for_each_tap(i / channels, [&](int64_t tap, int64_t pixel) {
                expected[i] += (levels[pixel * channels + i % channels] - 7) *
                               conv.weights.data<int32_t>()[tap * channels + i % channels];
            });
        }
        on_every_target([&] {
            const own::IntegerDepthwise depthwise(conv, data.type().dtype);
            std::vector<int32_t> sums(expected.size());
            depthwise.multiply(data.data(), 7, allocate(depthwise.scratch_bytes()).get(),
                               [&](const own::Sums& some) {
                                   std::copy_n(some.values, channels, &sums[some.row * channels]);
                               });
            ASSERT_EQ(sums, expected);
        });
    }
}

TEST(OwnKernels, WeightsOfEightBitsAreLeftToExactKernels) {
    for (const int weight : {64, -64, 65, -65, 127, -128}) {
        const Tensor weights({DType::I8, {1, 4, 4}});
        std::ranges::fill(weights.span<int8_t>(), 0);
        weights.data<int8_t>()[15] = static_cast<int8_t>(weight);
        EXPECT_EQ(own::IntegerTiles::is_exact_for(weights), std::abs(weight) == 64) << weight;
    }
}

TEST(OwnKernels, OnlyANamedLibraryLeavesThemOutUnlessTheyAreAskedFor) {
    const auto kernels = [](const OptionMap& keys) {
        return describe(parse_options(keys)).at("kernels");
    };
    EXPECT_EQ(kernels({}), "own");
    EXPECT_EQ(kernels({{"backend", describe(Options{}).at("backend")}}), "library");
    EXPECT_EQ(kernels({{"backend", "openblas"}}), "library");
    EXPECT_EQ(kernels({{"fusion", "off"}}), "own");
    EXPECT_EQ(kernels({{"mode", "eager"}}), "own");
    EXPECT_EQ(kernels({{"backend", "openblas"}, {"fusion", "off"}, {"kernels", "own"}}), "own");
}

}  // namespace
}  // namespace opscope::engine
