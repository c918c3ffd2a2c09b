// The project's own int8 and bf16 kernels against exact arithmetic, on every instruction set.
#include "engine/core/conversion.h"
#include "engine/cpu/choice.h"
#include "engine/cpu/convolutions/depthwise_lines.h"
#include "engine/cpu/products/dot_tiles.h"
#include "engine/cpu/products/integer_tiles.h"
#include "engine/cpu/simd/reductions.h"
#include "tests/engine/convolution_cases.h"

namespace opscope::engine {
namespace {

constexpr int32_t kPaddingLevel = 7;

Tensor random_levels(Dice& dice, DType type, int64_t count) {
    Tensor levels({type, {count}});
    std::ranges::generate(levels.span<uint8_t>(), [&] { return dice.between(0, 255); });
    return levels;
}

// For weights of (group, tap and channel, column). The padding has the level `kPaddingLevel`.
std::vector<int32_t> exact_sums(const Convolution& conv, const Tensor& data) {
    const int64_t columns = conv.out_channels / conv.groups;
    const int64_t channels = conv.in_channels / conv.groups;
    const int64_t depth = conv.window.taps() * channels;
    const std::vector<int64_t> levels = data.to_integers();
    std::vector<int32_t> sums(conv.batch * conv.window.output_pixels() * conv.out_channels);
    for (int64_t part = 0; part * columns < std::ssize(sums); ++part) {
        const int64_t group = part % conv.groups;
        std::vector<int64_t> patch(depth, kPaddingLevel);
        conv.window.for_each_tap(part / conv.groups, [&](int64_t tap, int64_t at) {
            std::copy_n(&levels[at * conv.in_channels + group * channels], channels,
                        &patch[tap * channels]);
        });
        const int8_t* weights = conv.weights.data<int8_t>() + group * depth * columns;
        for (int64_t i = 0; i < depth * columns; ++i) {
            sums[part * columns + i % columns] += patch[i / columns] * weights[i];
        }
    }
    return sums;
}

template <typename Layer>
void expect_sums(const Convolution& conv, const Tensor& data,
                 const std::vector<int32_t>& expected) {
    on_every_target([&] {
        const Layer layer(conv, data.type().dtype);
        std::vector<int32_t> sums(expected.size());
        layer.multiply(data.data(), kPaddingLevel, allocate(layer.scratch_bytes()).get(),
                       {.type = DType::I32, .out = sums.data(), .width = conv.out_channels});
        ASSERT_EQ(sums, expected);
    });
}

// The last seeds have nothing but the extremes, where sums in 16 bits come nearest to overflowing.
TEST(NarrowKernels, PairsAreExactUpToTheirLimits) {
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
        const Tensor data =
            random_levels(dice, seed % 2 == 0 ? DType::U8 : DType::I8, input_count(conv));
        if (extreme) {
            std::ranges::fill(data.span<uint8_t>(), seed % 2 == 0 ? 255 : 127);
        }
        conv.weights =
            Tensor({DType::I8, {conv.window.taps() * conv.in_channels, conv.out_channels}});
        std::ranges::generate(conv.weights.span<int8_t>(), [&] {
            return extreme ? 64 - seed / 22 * 128 : dice.between(-64, 64);
        });
        expect_sums<own::IntegerTiles>(conv, data, exact_sums(conv, data));
    }
}

TEST(NarrowKernels, WeightsOfEightBitsAreLeftToExactKernels) {
    for (const int weight : {64, -64, 65, -65, 127, -128}) {
        const Tensor weights({DType::I8, {1, 4, 4}});
        std::ranges::fill(weights.span<int8_t>(), 0);
        weights.data<int8_t>()[15] = static_cast<int8_t>(weight);
        EXPECT_EQ(own::IntegerTiles::is_exact_for(weights), std::abs(weight) == 64) << weight;
    }
}

TEST(NarrowKernels, DotsAreExactAtEverySizeOfTile) {
    for (int seed = 0; seed < 80; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const bool extreme = seed >= 76;
        Convolution conv{.batch = seed % 16 == 15 ? 300 : seed % 16 + 1,
                         .in_channels = extreme ? 1500 : dice.between(1, 20),
                         .out_channels = seed / 16 * 16 + dice.between(1, 16)};
        const Tensor data =
            random_levels(dice, seed % 2 == 0 ? DType::U8 : DType::I8, input_count(conv));
        conv.weights = random_levels(dice, DType::I8, conv.in_channels * conv.out_channels);
        if (extreme) {
            std::ranges::fill(data.span<uint8_t>(), seed % 2 == 0 ? 255 : 128);
            std::ranges::fill(conv.weights.span<int8_t>(), seed < 78 ? 127 : -128);
        }
        expect_sums<own::DotTiles>(conv, data, exact_sums(conv, data));
    }
}

// Groups of few columns are joined, as far as their number allows.
TEST(NarrowKernels, DotsAreExactForAnyWindowAndGroups) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const int64_t groups = seed % 3 == 0 ? 1 : dice.between(2, 8);
        const int64_t columns = dice.between(1, dice.chance(0.5) ? 4 : 20);
        Convolution conv{dice.between(1, 2), groups * dice.between(1, 9), groups * columns, groups,
                         random_window(dice, 3)};
        if (conv.window.rank == 2 && seed % 5 == 0) {
            conv.window.axes[3 - ++conv.window.rank] = axis_of(3, 2, 1, 1, 1, 0);
        }
        const Tensor data =
            random_levels(dice, seed % 2 == 0 ? DType::U8 : DType::I8, input_count(conv));
        conv.weights =
            random_levels(dice, DType::I8, conv.window.taps() * conv.in_channels * columns);
        expect_sums<own::DotTiles>(conv, data, exact_sums(conv, data));
    }
}

// Weights that had a zero of their own reach beyond eight bits.
TEST(NarrowKernels, DepthwiseSumsAreExact) {
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        Convolution conv = random_depthwise(dice);
        const int64_t channels = conv.in_channels;
        const int64_t most = seed % 4 < 3 ? 127 : 255;
        conv.weights = Tensor({DType::I32, {conv.window.taps(), channels}});
        std::ranges::generate(conv.weights.span<int32_t>(), [&] {
            return dice.between(std::max<int64_t>(-most - 1, -255), most);
        });
        const Tensor data =
            random_levels(dice, dice.chance(0.5) ? DType::U8 : DType::I8, input_count(conv));
        const std::vector<int64_t> levels = data.to_integers();
        std::vector<int32_t> expected(conv.batch * conv.window.output_pixels() * channels);
        for (int64_t i = 0; i < std::ssize(expected); ++i) {
            conv.window.for_each_tap(i / channels, [&](int64_t tap, int64_t pixel) {
                expected[i] += (levels[pixel * channels + i % channels] - kPaddingLevel) *
                               conv.weights.data<int32_t>()[tap * channels + i % channels];
            });
        }
        expect_sums<own::DepthwiseLines>(conv, data, expected);
    }
}

Tensor rounded(const Tensor& reals) {
    return cast(cast(reals, DType::BF16), DType::F32);
}

// A result in bf16 is the one in f32, rounded once.
TEST(NarrowKernels, Bf16LayersSumRoundedOperandsInF32) {
    int kernels = 0;
    for (int seed = 0; seed < 60; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        configure_threads(1 + seed % 3, {});
        const int64_t groups = seed % 4 == 1 ? 3 : 1;
        Convolution conv =
            seed % 2 == 0
                ? random_depthwise(dice)
                : Convolution{dice.between(1, 2), groups * 2 * dice.between(1, 9),
                              groups * dice.between(9, 80), groups, random_window(dice, 3)};
        conv.epilogue = random_epilogue(dice);
        Case tried(conv);
        tried.data = rounded(tried.data);
        tried.conv.weights = rounded(tried.conv.weights);
        const std::vector<double> expected = tried.expected();
        tried.data = cast(tried.data, tried.conv.operands = DType::BF16);
        tried.conv.weights = cast(tried.conv.weights, DType::BF16);
        on_every_target([&] {
            if (const std::optional<Kernel> kernel = own::convolution(tried.conv)) {
                ++kernels;
                const Tensor wide = tried.result(*kernel);
                EXPECT_LT(relative_error(wide, expected), 2e-6);
                const Tensor narrow = evaluate(own::narrowing_convolution(tried.conv, {}),
                                               {tried.data, Tensor(), tried.bias, tried.residual},
                                               {DType::BF16, tried.out.shape});
                ASSERT_EQ(narrow.to_doubles(), rounded(wide).to_doubles());
            }
        });
    }
    EXPECT_GE(kernels, 30);
}

TEST(NarrowKernels, HalfAWordOfBf16IsLeftToTheLibrary) {
    Case tried({.batch = 4, .in_channels = 7, .out_channels = 32});
    tried.conv.weights = cast(tried.conv.weights, tried.conv.operands = DType::BF16);
    EXPECT_EQ(own::method_for(tried.conv), own::Method::Library);
}

int32_t level_of(double real, const simd::Leveling& leveling) {
    const double scaled = leveling.divides ? real / leveling.scale : real * leveling.scale;
    const double level = std::isnan(real) ? 0 : std::nearbyint(scaled);
    const double least = leveling.is_signed ? -128 : 0;
    return static_cast<int32_t>(std::clamp(level + leveling.zero, least, least + 255));
}

int32_t defined_level(const simd::Ending& ending, int32_t sum, int64_t row, int64_t column) {
    const double scale = (ending.scales == nullptr ? ending.scale : ending.scales[column]) *
                         (ending.row_scales == nullptr ? 1 : ending.row_scales[row]);
    const double real =
        (sum + ending.offsets[column]) * scale + ending.bias[column] +
        (ending.residual == nullptr ? 0 : ending.residual[row * ending.width + column]);
    return level_of(ending.activation(real), ending.leveling);
}

// Powers of two keep every step exact, and make many ties. The block lies inside a wider output.
TEST(NarrowKernels, EndingsRoundToEvenAndSaturate) {
    using Kind = Activation::Kind;
    for (int seed = 0; seed < 90; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const int64_t rows = dice.between(1, 9);
        const int64_t width = seed % 10 == 0 ? 700 : dice.between(4, 70);
        const auto numbers = [&]<typename T>(T unit, int64_t count) {
            std::vector<T> values(count);
            std::ranges::generate(values,
                                  [&] { return unit * static_cast<T>(dice.between(-200, 200)); });
            return values;
        };
        const std::vector<int32_t> sums = numbers(1, rows * width);
        const std::vector<int32_t> offsets = numbers(1, width);
        const std::vector<float> scales = numbers(1.0F / 256, width);
        const std::vector<float> bias = numbers(0.25F, width);
        std::vector<float> row_scales(rows + 1);
        std::ranges::generate(row_scales, [&] { return std::ldexp(1.0F, dice.between(-2, 1)); });
        std::vector<float> residual = numbers(0.25F, (rows + 1) * width);
        residual[width + 2] = std::array{NAN, INFINITY, -1e30F}[seed % 3];
        const bool is_signed = seed % 2 == 0;
        const Kind kind =
            std::array{Kind::None, Kind::Relu, Kind::Clip, Kind::LeakyRelu}[seed / 2 % 4];
        simd::Ending ending{
            .offsets = offsets.data(),
            .scales = seed % 5 == 0 ? nullptr : scales.data(),
            .scale = 0.5F,
            .row_scales = seed % 4 == 1 ? row_scales.data() : nullptr,
            .bias = bias.data(),
            .residual = seed < 60 ? residual.data() : nullptr,
            .activation = {kind, -0.25F, 60.5F},
            .type = is_signed ? DType::I8 : DType::U8,
            .leveling = {seed % 7 == 0 ? -2.0F : 2.0F,
                         static_cast<int32_t>(dice.between(0, 255) - (is_signed ? 128 : 0)),
                         is_signed, dice.chance(0.5)},
            .width = width};
        std::vector<int64_t> expected((rows + 1) * width, 9);
        for (int64_t i = 0; i < rows * width; ++i) {
            if (const int64_t column = i % width; column >= 2 && column < width - 1) {
                expected[width + i] = defined_level(ending, sums[i], 1 + i / width, column);
            }
        }
        on_every_target([&] {
            const Tensor out({ending.type, {rows + 1, width}});
            std::ranges::fill(out.span<uint8_t>(), 9);
            ending.out = out.data();
            simd::finish_sums({&sums[2], true, width, 1, rows, 2, width - 3}, ending);
            ASSERT_EQ(out.to_integers(), expected);
        });
    }
}

// Each column's bias puts its sums within a few units of a tie, where one multiplication by all the
// scales would round otherwise. An addend of zero takes the same sums the long way.
TEST(NarrowKernels, EndingsWithoutAResidualRoundAsThoseWithOne) {
    using Kind = Activation::Kind;
    for (int seed = 0; seed < 96; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        constexpr int64_t kRows = 40;
        const int64_t width = seed % 2 == 0 ? dice.between(1, 3) : dice.between(4, 150);
        const bool is_signed = dice.chance(0.5);
        const simd::Leveling leveling{
            static_cast<float>(dice.between(1, 999)) / 317,
            static_cast<int32_t>(dice.between(0, 255) - (is_signed ? 128 : 0)), is_signed,
            dice.chance(0.5)};
        const double level = leveling.divides ? leveling.scale : 1.0 / leveling.scale;
        std::vector<float> scales(width);
        std::vector<float> bias(width);
        std::vector<int32_t> sums(kRows * width);
        for (int64_t column = 0; column < width; ++column) {
            scales[column] =
                static_cast<float>(level / static_cast<double>(dice.between(9000, 60000)));
            bias[column] = static_cast<float>(
                level * static_cast<double>(dice.between(-99, 99) * (seed % 3 == 0 ? 97 : 1)) / 3);
            for (int64_t row = 0; row < kRows; ++row) {
                const double tie = (static_cast<double>(dice.between(-260, 260)) + 0.5) * level;
                const int64_t reach = dice.between(1, width) <= 2 ? 12 : 20000;
                sums[row * width + column] =
                    static_cast<int32_t>(std::llround((tie - bias[column]) / scales[column]) +
                                         dice.between(-reach, reach));
            }
        }
        bias[0] = seed % 8 == 7 ? std::array{NAN, INFINITY, -1e30F}[seed % 3] : bias[0];
        const std::vector<float> zeros(sums.size());
        const auto levels = [&](const float* residual) {
            const Tensor out({is_signed ? DType::I8 : DType::U8, {kRows, width}});
            const Kind kind = std::array{Kind::None, Kind::Relu, Kind::Clip}[seed / 2 % 3];
            simd::finish_sums({sums.data(), true, width, 0, kRows, 0, width},
                              {.scales = scales.data(),
                               .bias = bias.data(),
                               .residual = residual,
                               .activation = {kind, -3.3F, 60.1F},
                               .type = out.type().dtype,
                               .leveling = leveling,
                               .out = out.data(),
                               .width = width});
            return out.to_integers();
        };
        on_every_target([&] { ASSERT_EQ(levels(nullptr), levels(zeros.data())); });
    }
}

TEST(NarrowKernels, RoundingToBf16IsThatOfThePlainConversion) {
    const Tensor reals({DType::F32, {3 << 16}});
    for (uint32_t i = 0; i < 3 << 16; ++i) {
        reals.data<uint32_t>()[i] = (i / 3 << 16) + 0x7FFF + i % 3;
    }
    const Tensor expected = cast(reals, DType::BF16);
    on_every_target([&] {
        std::vector<uint16_t> found(reals.type().count());
        simd::to_bfloats(reals.data<float>(), found.data(), found.size());
        EXPECT_TRUE(std::ranges::equal(found, expected.span<uint16_t>()));
    });
}

TEST(NarrowKernels, RoutinesOnLevelsHoldAtEveryLength) {
    for (int64_t width = 1; width < 150; width += width < 20 ? 1 : 13) {
        SCOPED_TRACE(width);
        Dice dice(width);
        const bool is_signed = width % 2 == 0;
        const Tensor data = random_levels(dice, is_signed ? DType::I8 : DType::U8, 3 * width);
        const Tensor table = random_levels(dice, DType::U8, 256);
        const uint8_t* bytes = data.data<uint8_t>();
        const std::vector<int64_t> x = data.to_integers();
        const simd::Leveling result{width % 3 == 0 ? 64.0F : 0.5F, 5, is_signed, true};
        on_every_target([&] {
            const Tensor combined(data.type());
            const Tensor greatest({data.type().dtype, {width}});
            std::vector<uint8_t> found(width);
            std::vector<float> means(width);
            simd::look_up(bytes, table.data<uint8_t>(), found.data(), width);
            simd::max_of_levels(std::array{bytes, bytes + width, bytes + 2 * width}, is_signed,
                                greatest.data<uint8_t>(), width);
            simd::mean_of_levels({bytes, 1.5F, 9, is_signed}, 3, width, means.data(), width);
            simd::combine_levels({{bytes, 0.5F, 9, is_signed},
                                  {bytes, 0.25F, 100, is_signed},
                                  width % 3 == 0,
                                  result,
                                  combined.data<uint8_t>(),
                                  3,
                                  width});
            const std::vector<int64_t> tops = greatest.to_integers();
            const std::vector<int64_t> both = combined.to_integers();
            for (int64_t i = 0; i < width; ++i) {
                ASSERT_EQ(found[i], table.data<uint8_t>()[bytes[i]]);
                ASSERT_EQ(tops[i], std::max({x[i], x[width + i], x[2 * width + i]}));
                ASSERT_EQ(means[i], (x[i] + x[width + i] + x[2 * width + i] - 27) * 0.5);
            }
            for (int64_t i = 0; i < 3 * width; ++i) {
                const double a = (x[i] - 9) * 0.5;
                const double b = (x[i % width] - 100) * 0.25;
                ASSERT_EQ(both[i], level_of(width % 3 == 0 ? a * b : a + b, result));
            }
        });
    }
}

TEST(NarrowKernels, ReductionsMissNoElementAndNoNan) {
    for (int64_t count = 1; count < 200; count += 7) {
        SCOPED_TRACE(count);
        const Tensor values = random_floats({2, count}, count, 0, 1);
        auto* x = values.data<float>();
        const auto [least, most] = std::ranges::minmax(values.span<float>());
        on_every_target([&, least = least, most = most] {
            std::vector<double> totals(count);
            simd::sum_columns(x, 2, count, count, totals.data());
            EXPECT_THAT(simd::extremes(x, 2 * count), ElementsAre(least, most));
            for (int64_t i = 0; i < count; ++i) {
                ASSERT_EQ(totals[i], double{x[i]} + x[count + i]);
                const float kept = std::exchange(x[i], NAN);
                ASSERT_THAT(simd::extremes(x, count), testing::Each(testing::IsNan()));
                x[i] = kept;
            }
        });
    }
}

}  // namespace
}  // namespace opscope::engine
