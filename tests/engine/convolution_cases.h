// Seeded convolutions, and their results by the definition.
#pragma once

#include <set>

#include "engine/cpu/products/blocks.h"
#include "tests/engine/support.h"
#include "tests/engine/targets.h"

namespace opscope::engine {

inline WindowAxis axis_of(int64_t input, int64_t kernel, int64_t stride = 1, int64_t dilation = 1,
                          int64_t before = 0, int64_t after = 0) {
    const int64_t output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
    return {input, output, kernel, stride, dilation, before, after};
}

inline WindowAxis random_axis(Dice& dice, int64_t kernel, int64_t most_stride,
                              int64_t most_dilation) {
    const int64_t dilation = dice.between(1, most_dilation);
    return axis_of((kernel - 1) * dilation + dice.between(1, 7), kernel,
                   dice.between(1, most_stride), dilation, dice.between(0, 3), dice.between(0, 3));
}

inline Epilogue random_epilogue(Dice& dice) {
    using Kind = Activation::Kind;
    const Kind kind = std::array{Kind::None, Kind::Relu,      Kind::Clip,
                                 Kind::Gelu, Kind::HardSwish, Kind::Swish}[dice.between(0, 5)];
    return {dice.chance(0.7), dice.chance(0.4), {kind, -1, 2}};
}

inline int64_t input_count(const Convolution& conv) {
    return conv.batch * conv.in_channels * element_count(conv.window.list(&WindowAxis::input));
}

/// Of one or two axes, which are mostly not padding.
inline Window random_window(Dice& dice, int64_t most_kernel) {
    Window window{.rank = dice.chance(0.25) ? 1 : 2};
    do {
        for (int axis = 3 - window.rank; axis < 3; ++axis) {
            window.axes[axis] =
                random_axis(dice, dice.between(1, most_kernel), 3, dice.chance(0.25) ? 3 : 1);
        }
    } while (!own::Patches::pads_little(window));
    return window;
}

/// Now and then with a long row or many channels, which kernels cut into parts.
inline Convolution random_depthwise(Dice& dice) {
    Window window = random_window(dice, 7);
    if (const WindowAxis x = window.axes[2]; dice.chance(0.2)) {
        window.axes[2] = axis_of(130, x.kernel, x.stride, x.dilation, x.pad_begin, x.pad_end);
    }
    const int64_t channels = dice.chance(0.2) ? dice.between(130, 300) : dice.between(2, 40);
    return {dice.between(1, 2), channels, channels, channels, window};
}

/// The operands of a convolution, each in a block of exactly its size.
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

/// `make` must give a kernel on every instruction set. Returns their names.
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

}  // namespace opscope::engine
