// Products, convolutions, pooling and the int8 steps, against their definitions in doubles.
#include <algorithm>
#include <cmath>

#include "tests/gpu/windows.h"

namespace opscope::gpu {
namespace {

// True f32 lies well within the first, and TF32 well outside it.
constexpr double kF32 = 2e-5;
constexpr double kTenBits = 3e-3;
constexpr double kSevenBits = 0x1p-8 + kF32;  // one rounding to bf16

void check_product(Rig& rig, int turn) {
    const Type type = std::array{Type::F32, Type::F32, Type::F16, Type::BF16, Type::I8}[turn % 5];
    if (type == Type::BF16 && !rig.card.has_bf16) {
        return;
    }
    const bool integers = type == Type::I8;
    const auto size = [&] {
        return round_up(rig.between(1, rig.small ? 40 : 200), integers ? 16 : 1);
    };
    const auto chance = [&] { return !integers && rig.between(0, 1) == 1; };
    const Product p{rig.between(1, 70),
                    size(),
                    size(),
                    rig.one_of({1, 3}),
                    chance(),
                    chance(),
                    chance(),
                    integers || chance(),
                    type,
                    turn % 5 == 1};
    const double most = integers ? 129 : 2;
    const Array a = rig.random((p.a_shared ? 1 : p.batch) * p.rows * p.depth, -most, most, type);
    const Array b = rig.random((p.b_shared ? 1 : p.batch) * p.depth * p.columns, -most, most, type);
    const Values expected = tabulate(p.batch * p.rows * p.columns, [&](int64_t i) {
        const int64_t row = i / p.columns % p.rows;
        const int64_t column = i % p.columns;
        const int64_t matrix = i / p.columns / p.rows;
        const double* left = &a.values[p.a_shared ? 0 : matrix * p.rows * p.depth];
        const double* right = &b.values[p.b_shared ? 0 : matrix * p.depth * p.columns];
        double sum = 0;
        for (int64_t k = 0; k < p.depth; ++k) {
            sum += left[p.a_transposed ? k * p.rows + row : row * p.depth + k] *
                   right[p.b_transposed ? column * p.depth + k : k * p.columns + column];
        }
        return sum;
    });
    const double tolerance = p.tf32 ? kTenBits : kF32;
    rig.expect("product " + std::to_string(turn), p, {a, b},
               {{expected, integers ? Type::I32 : Type::F32}}, integers ? 0 : tolerance);
}

// Of ResNet-50 and MobileNetV2, for which cuDNN has other kernels than for small shapes.
std::vector<Convolution> real_layers() {
    const auto layer = [](int64_t side, int64_t in, int64_t out, int64_t kernel, int64_t stride,
                          int64_t groups) {
        const WindowAxis axis{side, side / stride, kernel, stride, 1, kernel / 2, kernel / 2};
        return Convolution{{1, in, {{{}, axis, axis}}}, out, groups};
    };
    return {layer(224, 3, 64, 7, 2, 1),     layer(56, 64, 64, 3, 1, 1),
            layer(14, 256, 1024, 1, 1, 1),  layer(14, 512, 512, 3, 2, 1),
            layer(56, 144, 144, 3, 2, 144), layer(28, 256, 256, 3, 1, 32)};
}

Convolution small_layer(Rig& rig) {
    const int64_t groups = rig.one_of({1, 1, 2, 8});
    const int64_t width = groups == 8 ? 1 : rig.one_of({3, 8, 16});
    return {some_images(rig, groups * width, true),
            groups * (groups == 8 ? 1 : rig.one_of({5, 8, 16})), groups};
}

// Rows of `pixels` of `channels` each, with the channels moved to the front.
Array channels_first(const Array& array, int64_t pixels, int64_t channels) {
    return {tabulate(std::ssize(array.values),
                     [&](int64_t i) {
                         const int64_t within = i % (pixels * channels);
                         return array.values[i - within + i % pixels * channels + within / pixels];
                     }),
            array.type};
}

// By turns: f32, TF32, f16, f32 with channels first, and bf16.
void check_convolution(Rig& rig, Convolution conv, int turn) {
    const int64_t groups = conv.groups;
    const int64_t width = conv.images.channels / groups;
    conv.type = std::array{Type::F32, Type::F32, Type::F16, Type::F32, Type::BF16}[turn % 5];
    conv.tf32 = turn % 5 == 1;
    conv.channels_first = turn % 5 == 3;
    if (conv.type == Type::BF16 && !rig.device.prepare(conv, 64)) {
        return;  // the planner then emulates it
    }
    const Images& images = conv.images;
    Array x = rig.random(input_count(images), -1, 1, conv.type);
    Array w = rig.random(conv.out_channels * images.taps() * width, -1, 1, conv.type);
    Array dy = rig.random(images.output_pixels() * conv.out_channels, -1, 1, conv.type);
    const auto zeros = [](const Array& like) {
        return Array{Values(like.values.size()), like.type};
    };
    Array y = zeros(dy);
    Array dx = zeros(x);
    Array dw = zeros(w);
    Sizes pixels(images.taps());
    for (int64_t out = 0; out < std::ssize(y.values); ++out) {
        const int64_t channel = out % conv.out_channels;
        for (int64_t tap = 0; tap < images.taps(); ++tap) {
            const int64_t pixel = pixels[tap] =
                channel == 0 ? pixel_under(images, out / conv.out_channels, tap) : pixels[tap];
            for (int64_t k = 0; k < width && pixel >= 0; ++k) {
                const int64_t in =
                    pixel * images.channels + channel / (conv.out_channels / groups) * width + k;
                const int64_t weight = (channel * images.taps() + tap) * width + k;
                y.values[out] += x.values[in] * w.values[weight];
                dx.values[in] += dy.values[out] * w.values[weight];
                dw.values[weight] += dy.values[out] * x.values[in];
            }
        }
    }
    const std::string what = "convolution " + std::to_string(turn);
    const auto turn_both = [&](Array& a, Array& b, int64_t count, int64_t channels) {
        a = channels_first(a, count, channels);
        b = channels_first(b, count, channels);
    };
    if (conv.channels_first) {
        turn_both(x, dx, images.per_image(&WindowAxis::input), images.channels);
        turn_both(y, dy, images.per_image(&WindowAxis::output), conv.out_channels);
        turn_both(w, dw, images.taps(), width);
    }
    const double tolerance = std::array{kF32, kTenBits, kTenBits, kF32, kSevenBits}[turn % 5];
    rig.expect(what, conv, {x, w}, {y}, tolerance);
    if (conv.type == Type::BF16) {
        return;  // whose gradients are computed in f32
    }
    conv.pass = Pass::DataGradient;
    rig.expect(what, conv, {dy, w}, {dx}, tolerance);
    conv.pass = Pass::WeightGradient;
    rig.expect(what, conv, {x, dy}, {dw}, tolerance);
}

void check_pooling(Rig& rig, int turn) {
    const bool plain = turn / 4 % 2 == 0;
    const Pooling pooling{some_images(rig, rig.between(1, 9), plain, plain),
                          static_cast<Pool>(turn % 4)};
    const Images& images = pooling.images;
    const Array x = rig.random(input_count(images));
    rig.expect("pooling " + std::to_string(turn), pooling, {x}, {{pooled(pooling, x.values)}},
               2e-6);
}

// Beyond what cuDNN takes in one call, and beyond what it takes at all.
void check_pooling_limits(Rig& rig) {
    for (const auto& [batch, taps] : {std::pair{65536 + 9, 2}, std::pair{2, 1100}}) {
        const Pooling pooling{{batch, 1, {{{}, {}, {taps, 1, taps}}}}, Pool::Max};
        const Array x = rig.random(input_count(pooling.images));
        rig.expect("pooling at a limit", pooling, {x}, {{pooled(pooling, x.values)}}, 0);
    }
}

void check_levels(Rig& rig, int turn) {
    const int64_t groups = rig.between(1, 3);
    const int64_t width = rig.one_of({1, 3, 4, 8});
    const Type type = turn % 2 == 0 ? Type::U8 : Type::I8;
    const Images images = some_images(rig, groups * width, false);
    const double lowest = type == Type::U8 ? 0 : -128;
    const Array x = rig.random(input_count(images), lowest, lowest + 256, type);
    const Array zero = rig.random(1, lowest, lowest + 256, Type::I32);
    const auto level = [&](int64_t pixel, int64_t tap, int64_t channel) {
        const int64_t under = pixel_under(images, pixel, tap);
        return under < 0 ? zero.values[0] : x.values[under * images.channels + channel];
    };
    const Patches patches{images, groups, round_up(images.taps() * width, 16), type};
    const int64_t pixels = images.output_pixels();
    const Values rows = tabulate(groups * pixels * patches.depth, [&](int64_t i) {
        const int64_t k = i % patches.depth;
        const int64_t patch = i / patches.depth;
        return k >= images.taps() * width
                   ? 0
                   : level(patch % pixels, k / width, patch / pixels * width + k % width) - lowest -
                         128;
    });
    rig.expect("patches", patches, {x, zero}, {{rows, Type::I8}}, 0);

    const Array w = rig.random(images.taps() * images.channels, -255, 255, Type::I32);
    const Values sums = tabulate(pixels * images.channels, [&](int64_t i) {
        double sum = 0;
        for (int64_t tap = 0; tap < images.taps(); ++tap) {
            sum += (level(i / images.channels, tap, i % images.channels) - zero.values[0]) *
                   w.values[tap * images.channels + i % images.channels];
        }
        return sum;
    });
    rig.expect("depthwise", DepthwiseSums{images, type}, {x, w, zero}, {{sums, Type::I32}}, 0);
}

// With scales that are powers of two, and other terms that are halves, f32 is exact.
void check_requantizing(Rig& rig, int turn) {
    const Type type = std::array{Type::I32, Type::F32, Type::U8, Type::I8}[turn % 4];
    const Requantize layer{rig.between(1, 3),
                           rig.between(1, 30),
                           rig.between(1, 15),
                           16,
                           turn / 4 % 2 == 0,
                           type,
                           {Activation::Kind::Clip, -900, 800},
                           0.5,
                           2,
                           5};
    const auto integers = [&](int64_t count, double most) {
        return rig.random(count, -most, most, Type::I32);
    };
    const int64_t entries = layer.parts * layer.columns;
    const int64_t count = entries * layer.rows;
    const std::vector<Array> in{
        integers(layer.parts * layer.rows * 16, 5000),
        {integers(entries, 50).values},
        {integers(count, 50).values},
        integers(layer.parts * 16, 999),
        integers(entries, 999),
        integers(entries, 3),
        {tabulate(entries, [&](int64_t) { return rig.one_of({0.0625, 0.125}); })}};
    const Values expected = tabulate(count, [&](int64_t i) {
        const int64_t column = i % layer.columns;
        const int64_t line = i / layer.columns;
        const int64_t part = layer.side_by_side ? line % layer.parts : line / layer.rows;
        const int64_t row = layer.side_by_side ? line / layer.parts : line % layer.rows;
        const int64_t entry = part * layer.columns + column;
        const auto sum = [&](int64_t at) {
            return in[0].values[(part * layer.rows + row) * 16 + at] + in[3].values[part * 16 + at];
        };
        const double total =
            sum(column) + in[4].values[entry] - in[5].values[entry] * sum(layer.columns);
        const double real = layer.activation(total * in[6].values[entry] + in[2].values[i] +
                                             in[1].values[layer.side_by_side ? entry : column]);
        const double level = rounded(std::nearbyint(real / 4) + 5, type);
        return std::array{total, real, level, level}[turn % 4];
    });
    rig.expect("requantizing " + std::to_string(turn), layer, in, {{expected, type}}, 0);
}

}  // namespace

void check_layers(Rig& rig) {
    for (int turn = 0; turn < (rig.small ? 24 : 60); ++turn) {
        check_product(rig, turn);
        check_convolution(rig, small_layer(rig), turn);
        check_pooling(rig, turn);
        check_levels(rig, turn);
        check_requantizing(rig, turn);
    }
    check_pooling_limits(rig);
    int turn = 3000;
    for (const Convolution& conv : rig.small ? std::vector<Convolution>{} : real_layers()) {
        for (int arithmetic = 0; arithmetic < 5; ++arithmetic) {
            check_convolution(rig, conv, turn++);
        }
    }
}

}  // namespace opscope::gpu
