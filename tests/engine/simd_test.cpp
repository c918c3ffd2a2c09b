// The vectorised routines against plain arithmetic, on every instruction set of this processor.
#include "engine/cpu/simd/simd.h"

#include <numbers>

#include "engine/core/small_floats.h"
#include "tests/engine/support.h"
#include "tests/engine/targets.h"

namespace opscope::engine {
namespace {

using Kind = Activation::Kind;

double exact(Kind kind, double x) {
    switch (kind) {
        case Kind::Relu: return std::max(x, 0.0);
        case Kind::LeakyRelu: return x < 0 ? x / 4 : x;
        case Kind::Clip: return std::clamp(x, 0.25, 0.5);
        case Kind::HardSigmoid: return std::clamp(x / 4 + 0.5, 0.0, 1.0);
        case Kind::HardSwish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
        case Kind::Gelu: return x / 2 * std::erfc(-x / std::numbers::sqrt2);
        case Kind::GeluTanh:
            return x / 2 *
                   (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
        case Kind::Sigmoid: return 1 / (1 + std::exp(-x));
        case Kind::Tanh: return std::tanh(x);
        case Kind::Erf: return std::erf(x);
        case Kind::Exp: return std::exp(x);
        default: return x;
    }
}

TEST(Simd, ActivationsMatchTheirDefinitionsAndPassNanOn) {
    std::vector<float> in{0, 1e-20F, -1e-6F, 80, -80, -200, -1e30F};
    for (int i = -1000; i < 1000; ++i) {
        in.push_back(static_cast<float>(i) / 97);
    }
    in.push_back(NAN);
    on_every_target([&] {
        for (int code = 0; code <= static_cast<int>(Kind::Exp); ++code) {
            const auto kind = static_cast<Kind>(code);
            std::vector<float> out(in.size());
            simd::activate({kind, 0.25F, 0.5F}, in.data(), out.data(), in.size());
            for (size_t i = 0; i + 1 < in.size(); ++i) {
                const double expected = exact(kind, in[i]);
                const double floor = kind == Kind::Erf || kind == Kind::Exp ? 1e-38 : 5e-7;
                ASSERT_NEAR(out[i], expected, floor + 2e-6 * std::abs(expected))
                    << code << " at " << in[i];
            }
            EXPECT_TRUE(std::isnan(out.back())) << code;
        }
    });
}

TEST(Simd, SoftmaxAndLayerNormHoldAtEveryLength) {
    on_every_target([] {
        for (int64_t length = 2; length < 70; ++length) {
            const Tensor in = random_floats({length}, length, -30, 3);
            const Tensor scale = random_floats({length}, 1, 1, 1);
            const Tensor out(in.type());
            double total = 0;
            double mean = 0;
            double squares = 0;
            for (const double x : in.to_doubles()) {
                total += std::exp(x);
                mean += x / static_cast<double>(length);
                squares += x * x / static_cast<double>(length);
            }
            simd::softmax(in.data<float>(), out.data<float>(), length);
            EXPECT_LT(relative_error(out, tabulate({length},
                                                   [&](const Shape& at) {
                                                       return std::exp(element(in, at)) / total;
                                                   })),
                      2e-6);
            simd::layer_norm(in.data<float>(), scale.data<float>(), nullptr, 0.5F,
                             out.data<float>(), length);
            EXPECT_LT(
                relative_error(out, tabulate({length},
                                             [&](const Shape& at) {
                                                 return (element(in, at) - mean) /
                                                        std::sqrt(squares - mean * mean + 0.5) *
                                                        element(scale, at);
                                             })),
                1e-5);
        }
    });
}

TEST(Simd, SoftmaxKeepsRowsApartAndMaskedScoresAtZero) {
    on_every_target([] {
        for (const int64_t length : {2, 3, 8, 21, 700, 2500}) {
            const Tensor in = random_floats({7, length}, length, 0, 20);
            auto* x = in.data<float>();
            x[length] = -INFINITY;
            x[2 * length] = std::numeric_limits<float>::lowest();
            x[4 * length - 1] = NAN;
            std::fill_n(x + 4 * length, length, -INFINITY);
            const Tensor out(in.type());
            simd::softmax(x, out.data<float>(), length, 7);
            for (int64_t row = 0; row < 7; ++row, x += length) {
                const double top = *std::max_element(x, x + length);
                double total = 0;
                std::for_each(x, x + length, [&](float v) { total += std::exp(v - top); });
                for (int64_t i = 0; i < length; ++i) {
                    const float actual = out.data<float>()[row * length + i];
                    const double expected = std::exp(x[i] - top) / total;
                    ASSERT_EQ(std::isnan(actual), row == 3 || row == 4);
                    ASSERT_FALSE(std::abs(actual - expected) > 1e-5 * expected + 1e-37);
                    ASSERT_TRUE(expected != 0 || actual == 0);
                }
            }
        }
    });
}

TEST(Simd, HalvesRoundAsThePlainConversionDoes) {
    std::vector<uint16_t> halves(0x7C01 * 2);
    std::vector<float> near;
    for (size_t i = 0; i < halves.size(); ++i) {
        halves[i] = i / 2 | (i % 2) << 15U;
        const float tie = (from_f16(halves[i]) + from_f16(std::min(halves[i] + 1, 0xFC00))) / 2;
        near.insert(near.end(), {tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)});
    }
    std::erase_if(near, [](float value) { return std::isnan(value); });
    near.insert(near.end(), {65519.0F, 65520.0F, -1e30F});
    on_every_target([&] {
        std::vector<float> wide(halves.size());
        simd::from_halves(halves.data(), wide.data(), halves.size());
        EXPECT_TRUE(std::ranges::equal(wide, halves, {}, {}, from_f16));
        std::vector<uint16_t> narrow(near.size());
        simd::to_halves(near.data(), narrow.data(), near.size());
        EXPECT_TRUE(std::ranges::equal(narrow, near, {}, {}, to_f16));
    });
}

TEST(Simd, QuantizeRoundsTiesToEvenAndSaturates) {
    const std::vector<float> in{0.5F, 1.5F, 2.5F, -2.5F, 127.5F, -127.5F, 1e30F, -INFINITY, NAN};
    on_every_target([&] {
        std::vector<int8_t> narrow(in.size());
        simd::quantize(in.data(), 1, 0, narrow.data(), in.size());
        EXPECT_THAT(narrow, ElementsAre(0, 2, 2, -2, 127, -128, 127, -128, 0));
        std::vector<uint8_t> shifted(in.size());
        simd::quantize(in.data(), 1, 101, shifted.data(), in.size());
        EXPECT_THAT(shifted, ElementsAre(101, 103, 103, 99, 229, 0, 255, 0, 101));
    });
}

TEST(Simd, PanelProductIsExactAtFullRange) {
    on_every_target([] {
        Dice dice(3);
        for (int attempt = 0; attempt < 20; ++attempt) {
            const size_t rows = dice.between(1, 19);
            const size_t depth = 4 * dice.between(1, 9);
            const size_t columns = dice.between(1, 32);
            std::vector<uint8_t> values(rows * depth);
            std::vector<int8_t> panel(depth * 32);
            std::ranges::generate(values,
                                  [&] { return dice.chance(0.5) ? 255 : dice.between(0, 255); });
            std::ranges::generate(
                panel, [&] { return dice.chance(0.5) ? -128 : dice.between(-128, 127); });
            const std::vector<int32_t> start(32, 7);
            std::vector<int32_t> sums(rows * columns);
            std::vector<int32_t> expected(rows * columns, 7);
            simd::multiply_panel({values.data(), rows, depth / 4, panel.data(), start.data(),
                                  sums.data(), columns, columns});
            for (size_t i = 0; i < expected.size(); ++i) {
                for (size_t k = 0; k < depth; ++k) {
                    expected[i] += values[i / columns * depth + k] *
                                   panel[k / 4 * 128 + i % columns * 4 + k % 4];
                }
            }
            ASSERT_EQ(sums, expected);
        }
    });
}

}  // namespace
}  // namespace opscope::engine
