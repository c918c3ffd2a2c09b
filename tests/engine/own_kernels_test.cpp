// The project's own products and convolutions against their definitions, on every instruction set.
#include "engine/cpu/choice.h"
#include "engine/cpu/convolutions/winograd.h"
#include "tests/engine/convolution_cases.h"

namespace opscope::engine {
namespace {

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

// Wide images and many channels are cut into several parts.
TEST(OwnKernels, OtherDepthwiseConvolutionsHoldForAnyWindowAndChannels) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        Convolution conv = random_depthwise(dice);
        conv.epilogue = random_epilogue(dice);
        conv.epilogue.residual = conv.epilogue.residual || conv.window.taps() == 9;
        EXPECT_THAT(check_case(Case(conv), 2e-6, own::convolution),
                    ElementsAre("simd:depthwise_lines"));
    }
}

// Whether a group fills at most half a vector depends on the instruction set.
TEST(OwnKernels, NarrowGroupsHoldForAnyWindowAndKeepNanToThemselves) {
    int kernels = 0;
    for (int seed = 0; seed < 45; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const int64_t group = 2 << (seed / 3 % 3);
        const int64_t groups = dice.between(2, 21);
        const Case tried({dice.between(1, 2),
                          groups * group,
                          groups * group,
                          groups,
                          random_window(dice, 5),
                          {},
                          random_epilogue(dice)});
        tried.data.data<float>()[dice.between(0, input_count(tried.conv) - 1)] = NAN;
        const std::vector<double> expected = tried.expected();
        on_every_target([&] {
            if (own::method_for(tried.conv) == own::Method::Lines) {
                ++kernels;
                EXPECT_THAT(tried.result(*own::convolution(tried.conv)).to_doubles(),
                            testing::Pointwise(testing::NanSensitiveDoubleNear(1e-5), expected));
            }
        });
    }
    EXPECT_GE(kernels, 15);
}

Convolution three_by_three(int64_t side, int64_t in, int64_t out, int64_t batch = 1) {
    const WindowAxis axis = axis_of(side, 3, 1, 1, 1, 1);
    return {batch, in, out, 1, {{WindowAxis{}, axis, axis}, 2}};
}

TEST(OwnKernels, WinogradHoldsAtEveryBorder) {
    for (int seed = 0; seed < 24; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const int64_t groups = seed < 16 ? 1 : dice.between(2, 3);
        const Case tried(
            {.batch = dice.between(1, 3),
             .in_channels = groups * 16,
             .out_channels = groups * (seed % 5 == 0 ? 80 : 16),
             .groups = groups,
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
    for (int seed = 0; seed < 36; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        Convolution conv = three_by_three(dice.between(5, 14), 32, seed % 5 == 0 ? 80 : 16, 2);
        conv.groups = seed < 24 ? 1 : 2;
        conv.out_channels *= conv.groups;
        conv.epilogue = {
            true, seed % 2 == 0, {seed % 3 == 0 ? Activation::Kind::Relu : Activation::Kind::None}};
        const Case tried(conv);
        const float outlier = kOutliers[seed < 24 ? seed / 4 : seed / 2 % 6];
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
    const auto method = [](const Convolution& conv) { return own::method_for(Case(conv).conv); };
    EXPECT_EQ(method(three_by_three(40, 96, 96)), own::Method::Winograd4);
    EXPECT_EQ(method(three_by_three(8, 384, 384)), own::Method::Winograd2);
    EXPECT_EQ(method(three_by_three(8, 384, 384, 8)), own::Method::Winograd4);
    EXPECT_EQ(method(three_by_three(3, 384, 384)), own::Method::Direct);
    EXPECT_EQ(method(three_by_three(40, 3, 96)), own::Method::Direct);
}

TEST(OwnKernels, NanPassesTheBoundsAndStaysInItsRow) {
    const Case tried({.batch = 8,
                      .in_channels = 5,
                      .out_channels = 19,
                      .epilogue = {.activation = {Activation::Kind::Clip, 0, 6}}});
    tried.data.data<float>()[3 * 5 + 1] = NAN;
    on_every_target([&] {
        const std::vector<double> values = tried.result(*own::convolution(tried.conv)).to_doubles();
        for (size_t i = 0; i < values.size(); ++i) {
            ASSERT_EQ(std::isnan(values[i]), i / 19 == 3);
        }
    });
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
