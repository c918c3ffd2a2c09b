// The backward kernels against central differences of their forward definitions, and the
// optimisers.
#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "tests/gpu/windows.h"

namespace opscope::gpu {
namespace {

using Arrays = std::vector<Array>;
using Forward = std::function<Values(const Arrays&)>;

// Of the sum of the results times `weights`, by each element of one input.
Array gradient_of(const Forward& forward, Arrays inputs, size_t which, const Values& weights) {
    constexpr double kStep = 1e-6;
    const auto total = [&](double& element, double shift) {
        const double kept = std::exchange(element, element + shift);
        const Values results = forward(inputs);
        element = kept;
        return std::inner_product(results.begin(), results.end(), weights.begin(), 0.0);
    };
    Values& values = inputs[which].values;
    return {tabulate(std::ssize(values), [&](int64_t i) {
        return (total(values[i], kStep) - total(values[i], -kStep)) / (2 * kStep);
    })};
}

void check_slopes(Rig& rig) {
    using Kind = Activation::Kind;
    for (const Kind kind :
         {Kind::Affine, Kind::Relu, Kind::LeakyRelu, Kind::ThresholdedRelu, Kind::Clip,
          Kind::HardSigmoid, Kind::HardSwish, Kind::Sigmoid, Kind::Tanh, Kind::Gelu, Kind::GeluTanh,
          Kind::Swish, Kind::Softsign, Kind::Softplus, Kind::Elu, Kind::ScaledTanh}) {
        const Activation activation{kind, 0.3F, 0.7F};
        const int64_t count = rig.one_of({63, 64});
        const Array x = rig.random(count, -4, 4);
        const Array dy = rig.random(count);
        const Forward forward = [&](const Arrays& in) {
            return tabulate(count, [&](int64_t i) { return activation(in[0].values[i]); });
        };
        const bool by_result = kind == Kind::Sigmoid || kind == Kind::Tanh;
        rig.expect("slope " + std::to_string(static_cast<int>(kind)),
                   Map{Function::Slope, {count}, {{1}}, {{{1}}, {{1}}}, activation},
                   {dy, by_result ? Array{forward({x})} : x},
                   {gradient_of(forward, {x}, 0, dy.values)}, 1e-5);
    }
}

// Each line along the middle axis, less its mean and over its deviation.
Values standardised(const Values& x, const Extent& extent, Values* means = nullptr,
                    Values* variances = nullptr) {
    const auto line = [&](int64_t i) {
        return i / extent.inner / extent.length * extent.inner + i % extent.inner;
    };
    Values mean(extent.outer * extent.inner);
    Values variance = mean;
    const auto length = static_cast<double>(extent.length);
    for (int64_t i = 0; i < std::ssize(x); ++i) {
        mean[line(i)] += x[i] / length;
    }
    for (int64_t i = 0; i < std::ssize(x); ++i) {
        variance[line(i)] += std::pow(x[i] - mean[line(i)], 2) / length;
    }
    if (means != nullptr) {
        *means = mean;
        *variances = variance;
    }
    return tabulate(std::ssize(x), [&](int64_t i) {
        return (x[i] - mean[line(i)]) / std::sqrt(variance[line(i)] + 0.125);
    });
}

void check_norms(Rig& rig, int64_t rows, int64_t length) {
    const int64_t count = rows * length;
    const Arrays in{rig.random(count, 1, 4), rig.random(length)};
    const Array dy = rig.random(count);
    const auto scaled = [&](const Extent& extent) -> Forward {
        return [=](const Arrays& given) {
            const Values unit = standardised(given[0].values, extent);
            return tabulate(count,
                            [&](int64_t i) { return unit[i] * given[1].values[i % length]; });
        };
    };
    const Values unit = standardised(in[0].values, {rows, length});
    rig.expect("layer norm's gradient", LayerNorm{rows, length, 0.125, true}, {dy, in[0], in[1]},
               {gradient_of(scaled({rows, length}), in, 0, dy.values),
                {tabulate(count, [&](int64_t i) { return dy.values[i] * unit[i]; })}},
               1e-5);

    const Extent columns{1, rows, length};
    Array mean;
    Array variance;
    standardised(in[0].values, columns, &mean.values, &variance.values);
    rig.expect("variance", Reduction{columns, Reducer::Variance}, {in[0], mean}, {variance}, 1e-5);
    Array of_beta{Values(length)};
    for (int64_t i = 0; i < count; ++i) {
        of_beta.values[i % length] += dy.values[i];
    }
    const Array dx = gradient_of(scaled(columns), in, 0, dy.values);
    const Values frozen = tabulate(count, [&](int64_t i) {
        return dy.values[i] * in[1].values[i % length] /
               std::sqrt(variance.values[i % length] + 0.125);
    });
    rig.expect(
        "batch statistics", BatchStatistics{rows, length, 0.125},
        {in[0], in[1], mean, variance, gradient_of(scaled(columns), in, 1, dy.values), of_beta},
        {dx}, 1e-5, {frozen});
}

void check_softmax_gradient(Rig& rig, const Extent& extent) {
    const int64_t count = extent.outer * extent.length * extent.inner;
    const Forward forward = [&](const Arrays& in) {
        const auto line = [&](int64_t i) {
            return i / extent.inner / extent.length * extent.inner + i % extent.inner;
        };
        const Values powers = tabulate(count, [&](int64_t i) { return std::exp(in[0].values[i]); });
        Values sums(extent.outer * extent.inner);
        for (int64_t i = 0; i < count; ++i) {
            sums[line(i)] += powers[i];
        }
        return tabulate(count, [&](int64_t i) { return powers[i] / sums[line(i)]; });
    };
    const Array x = rig.random(count);
    const Array dy = rig.random(count);
    rig.expect("softmax's gradient", Softmax{extent, true}, {dy, {forward({x})}},
               {gradient_of(forward, {x}, 0, dy.values)}, 1e-5);
}

void check_pooling_gradient(Rig& rig, int turn) {
    const Pooling pooling{some_images(rig, rig.between(1, 2), false), static_cast<Pool>(turn % 4),
                          true};
    const Images& images = pooling.images;
    const Array x = rig.random(input_count(images), 0, 4, Type::I32);  // with many equal maxima
    const Array dy = rig.random(images.output_pixels() * images.channels);
    // Of equals, the earlier one is made a little greater.
    const Array untied{tabulate(input_count(images), [&](int64_t i) {
        return x.values[i] - 1e-4 * static_cast<double>(i);
    })};
    const Forward forward = [&](const Arrays& in) { return pooled(pooling, in[0].values); };
    rig.expect("pooling's gradient " + std::to_string(turn), pooling, {dy, {x.values}},
               {gradient_of(forward, {untied}, 0, dy.values)}, 1e-5);
}

void check_scatter(Rig& rig, bool by_element) {
    const Gather places{{3, 5, 7}, 9, 4, by_element ? Type::I32 : Type::I64, by_element};
    const Array indices = rig.random(by_element ? 3 * 9 * 7 : 9, -5.9, 5, places.indices);
    const Array terms = rig.random(3 * 9 * 7);
    const Array start = rig.random(3 * 5 * 7);
    Array sums = start;
    for (int64_t i = 0; i < std::ssize(terms.values); ++i) {
        const auto index = static_cast<int64_t>(indices.values[by_element ? i : i / 7 % 9]);
        sums.values[(i / 63 * 5 + (index + 5) % 5) * 7 + i % 7] += terms.values[i];
    }
    rig.expect("scattering", ScatterAdd{places}, {terms, indices}, {sums}, 2e-6, start);
}

void check_drop(Rig& rig) {
    const auto mixed = [](uint64_t seed, uint64_t position) {
        uint64_t bits = seed + (position + 1) * 0x9E3779B97F4A7C15U;
        for (const auto& [shift, factor] :
             {std::pair{30U, 0xBF58476D1CE4E5B9U}, {27U, 0x94D049BB133111EBU}}) {
            bits = (bits ^ bits >> shift) * factor;
        }
        return bits ^ bits >> 31U;
    };
    const Array x = rig.random(777);
    const Values expected = tabulate(777, [&](int64_t i) {
        return mixed(mixed(42, 3), i) >> 62U == 0 ? 0 : x.values[i] / 0.75;
    });
    rig.expect("dropout", Drop{777, 0.25, 42}, {x, {{3}, Type::I64}}, {{expected}}, 2e-7);
}

void check_updates(Rig& rig, int64_t count, double step) {
    const Array w = rig.random(count);
    const Array m = rig.random(count);
    const Array v = rig.random(count, 0.01, 1);
    const Array g = rig.random(count);
    Update update{Optimizer::Sgd, count, 0.5, 0.125, 0.9F, 0.999F, 0.25};
    const Array speed{tabulate(count, [&](int64_t i) {
        return update.beta1 * m.values[i] + g.values[i] + w.values[i] / 8;
    })};
    const auto moved = [&](const Values& direction, double rate) {
        return Array{tabulate(count, [&](int64_t i) { return w.values[i] - rate * direction[i]; })};
    };
    rig.expect("SGD", update, {w, m, g}, {moved(speed.values, 0.5), speed}, 2e-6);

    const double first = update.beta1;
    const double second = update.beta2;
    const Array mean{tabulate(
        count, [&](int64_t i) { return first * m.values[i] + (1 - first) * g.values[i]; })};
    const Array square{tabulate(count, [&](int64_t i) {
        return second * v.values[i] + (1 - second) * g.values[i] * g.values[i];
    })};
    const Values direction = tabulate(count, [&](int64_t i) {
        return mean.values[i] / (1 - std::pow(first, step)) /
                   (std::sqrt(square.values[i] / (1 - std::pow(second, step))) + 0.25) +
               w.values[i] / 8;
    });
    const auto length = [](const Values& x) {
        return std::sqrt(std::inner_product(x.begin(), x.end(), x.begin(), 0.0));
    };
    for (const Optimizer optimizer : {Optimizer::Adam, Optimizer::Lamb}) {
        update.optimizer = optimizer;
        const double trust =
            optimizer == Optimizer::Lamb ? length(w.values) / length(direction) : 1;
        rig.expect("Adam or LAMB", update, {w, m, v, g, {{step}, Type::I64}},
                   {moved(direction, 0.5 * trust), mean, square}, 2e-6);
    }
}

// All hidden states, the last one, and the last cell, one after the other.
Values walked(const Recurrence& layer, const Arrays& in) {
    const int64_t width = layer.width;
    const int64_t size = layer.batch * width;
    const auto& [gating, proposing, showing] = layer.functions;
    Values states(layer.steps * size);
    Values hidden = in[Recurrence::kHidden].values;
    Values cell = in[Recurrence::kCell].values;
    for (int64_t step = 0; step < layer.steps; ++step) {
        const int64_t row = layer.reverse ? layer.steps - 1 - step : step;
        for (int64_t i = 0; i < size; ++i) {
            std::array<double, 4> own{};
            std::array<double, 4> passed{};
            for (int64_t gate = 0; gate < layer.gates; ++gate) {
                own[gate] =
                    in[0].values[((row * layer.batch + i / width) * layer.gates + gate) * width +
                                 i % width];
                passed[gate] =
                    std::inner_product(&hidden[i - i % width], &hidden[i - i % width] + width,
                                       &in[1].values[(gate * width + i % width) * width], 0.0);
            }
            const auto open = [&](int gate) {
                return layer.functions[0](own[gate] + passed[gate]);
            };
            double& next = states[row * size + i] = open(0);
            if (layer.gates == 4) {
                cell[i] = open(2) * cell[i] + open(0) * proposing(own[3] + passed[3]);
                next = open(1) * showing(cell[i]);
            } else if (layer.gates == 3) {
                const double inner = passed[2] + in[Recurrence::kInnerBias].values[i % width];
                next = open(0) * hidden[i] + (1 - open(0)) * proposing(own[2] + open(1) * inner);
            }
        }
        std::copy_n(&states[row * size], size, hidden.begin());
    }
    states.insert(states.end(), hidden.begin(), hidden.end());
    states.insert(states.end(), cell.begin(), cell.begin() + (layer.gates == 4 ? size : 0));
    return states;
}

void check_recurrence(Rig& rig, int turn) {
    using Kind = Activation::Kind;
    Recurrence layer{rig.between(1, 4), rig.between(1, 3),
                     rig.between(1, 7), std::array{1, 3, 4}[turn % 3],
                     turn % 2 == 1,     {{{Kind::Sigmoid}, {Kind::Tanh}, {Kind::Softsign}}}};
    const int64_t size = layer.batch * layer.width;
    Arrays in{rig.random(layer.steps * size * layer.gates),
              rig.random(layer.gates * layer.width * layer.width, -1, 1), rig.random(size),
              rig.random(size), rig.random(layer.width)};
    const auto parts = [&](const Values& all) {
        const auto end = all.begin() + layer.steps * size;
        return Arrays{{{all.begin(), end}}, {{end, end + size}}, {{end + size, all.end()}}};
    };
    Arrays results = parts(walked(layer, in));
    const Array weights = rig.random((layer.steps + (layer.gates == 4 ? 2 : 1)) * size);
    results[2] = layer.gates == 4 ? results[2] : in[Recurrence::kHidden];
    rig.expect("recurrence " + std::to_string(turn), layer, in, results, 2e-5);

    Arrays gradients;
    for (size_t i = 0; i < in.size(); ++i) {
        gradients.push_back(gradient_of([&](const Arrays& given) { return walked(layer, given); },
                                        in, i, weights.values));
    }
    in.push_back(results[0]);
    std::ranges::copy(parts(weights.values), std::back_inserter(in));
    layer.backward = true;
    rig.expect("recurrence's gradient " + std::to_string(turn), layer, in, gradients, 2e-5);
}

}  // namespace

void check_training(Rig& rig) {
    check_slopes(rig);
    check_norms(rig, 131, 3);
    check_norms(rig, 7, 37);
    check_norms(rig, 2, rig.small ? 70 : 2051);
    for (const Extent extent :
         std::initializer_list<Extent>{{9, 5, 1}, {3, 37, 1}, {2, 5, 7}, {1, 2051, 1}}) {
        check_softmax_gradient(rig, extent);
    }
    for (int turn = 0; turn < 12; ++turn) {
        check_pooling_gradient(rig, turn);
        check_recurrence(rig, turn);
    }
    check_scatter(rig, false);
    check_scatter(rig, true);
    check_drop(rig);
    check_updates(rig, 37, 1);
    check_updates(rig, rig.small ? 999 : 300'001, 250);
}

}  // namespace opscope::gpu
