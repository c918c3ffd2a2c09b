// Reductions and normalisations, against their definitions in doubles.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "tests/gpu/rig.h"

namespace opscope::gpu {
namespace {

int64_t elements_in(const Extent& extent) {
    return extent.outer * extent.length * extent.inner;
}

std::string text_of(const Extent& extent) {
    return " of " + std::to_string(extent.outer) + "x" + std::to_string(extent.length) + "x" +
           std::to_string(extent.inner);
}

// For each line, `combine` over its elements.
template <typename Combine>
Values folded(const Values& values, const Extent& extent, double start, const Combine& combine) {
    Values results(extent.outer * extent.inner, start);
    for (int64_t i = 0; i < elements_in(extent); ++i) {
        double& result =
            results[i / extent.inner / extent.length * extent.inner + i % extent.inner];
        result = combine(result, values[i]);
    }
    return results;
}

void check_reductions(Rig& rig, const Extent& extent) {
    const Array data = rig.random(elements_in(extent), -1, 3);
    const auto check = [&](Reducer reducer, const Array& input, double start, const auto& combine,
                           double tolerance) {
        rig.expect("reduction" + text_of(extent), Reduction{extent, reducer}, {input},
                   {{folded(input.values, extent, start, combine)}}, tolerance);
    };
    const auto length = static_cast<double>(extent.length);
    check(Reducer::Sum, data, 0, std::plus{}, 2e-6);
    check(Reducer::Mean, data, 0, [&](double a, double b) { return a + b / length; }, 2e-6);
    check(Reducer::Max, data, -INFINITY, [](double a, double b) { return std::max(a, b); }, 0);
    check(Reducer::Min, data, INFINITY, [](double a, double b) { return std::min(a, b); }, 0);
    check(Reducer::Product, rig.random(elements_in(extent), 0.99, 1.01), 1, std::multiplies{},
          1e-7 * (length + 1));  // each factor rounds once
}

void check_softmax(Rig& rig, const Extent& extent) {
    const Array data = rig.random(elements_in(extent), 90, 100);  // whose plain powers overflow
    const Values sums =
        folded(data.values, extent, 0, [](double a, double b) { return a + std::exp(b); });
    const Values expected = tabulate(elements_in(extent), [&](int64_t i) {
        return std::exp(data.values[i]) /
               sums[i / extent.inner / extent.length * extent.inner + i % extent.inner];
    });
    rig.expect("softmax" + text_of(extent), Softmax{extent}, {data}, {{expected}}, 1e-5);
}

void check_layer_norm(Rig& rig, int64_t rows, int64_t length) {
    const Extent extent{rows, length};
    const Array data = rig.random(rows * length, 3, 7);
    const Array scale = rig.random(length);
    const Array bias = rig.random(rows % 2 == 0 ? 0 : length);
    const auto mean_of = [&](const Values& values) {
        return folded(values, extent, 0,
                      [&](double a, double b) { return a + b / static_cast<double>(length); });
    };
    const Values means = mean_of(data.values);
    const auto centred = [&](int64_t i) { return data.values[i] - means[i / length]; };
    const Values variances =
        mean_of(tabulate(rows * length, [&](int64_t i) { return centred(i) * centred(i); }));
    const Values inverses =
        tabulate(rows, [&](int64_t row) { return 1 / std::sqrt(variances[row] + 0.125); });
    const Values expected = tabulate(rows * length, [&](int64_t i) {
        return centred(i) * inverses[i / length] * scale.values[i % length] +
               (bias.values.empty() ? 0 : bias.values[i % length]);
    });
    rig.expect("layer norm" + text_of(extent), LayerNorm{rows, length, 0.125}, {data, scale, bias},
               {{expected}, {means}, {inverses}}, 1e-5);
}

void check_batch_norm(Rig& rig, const Extent& extent, Type type, bool fixed) {
    const int64_t count = elements_in(extent);
    const int64_t channels = extent.length;
    const Array x = rig.random(count, -1, 3, type);
    const Array dy = rig.random(count, -1, 2, type);
    const Array gamma = rig.random(channels);
    const Array beta = rig.random(channels);
    const Array mean = rig.random(channels, -1, 0.5);
    const Array variance = rig.random(channels, 0.5, 2);
    Array y{Values(count), type};
    Array dx = y;
    Array dgamma{Values(channels)};
    Array dbeta = dgamma;
    for (int64_t i = 0; i < count; ++i) {
        const int64_t c = i / extent.inner % channels;
        const double inverse = 1 / std::sqrt(variance.values[c] + 0.25);
        const double unit = (x.values[i] - mean.values[c]) * inverse;
        y.values[i] = unit * gamma.values[c] + beta.values[c];
        dx.values[i] = dy.values[i] * inverse * (fixed ? 1 : gamma.values[c]);
        dgamma.values[c] += fixed ? 0 : dy.values[i] * unit;
        dbeta.values[c] += dy.values[i];
    }
    const std::string what = "batch norm" + text_of(extent);
    const double tolerance = type == Type::F16 ? 0x1p-11 + 2e-6 : 2e-6;
    for (const bool naive : {false, true}) {
        BatchNorm problem{extent, type, 0.25, false, fixed, naive};
        rig.expect(what, problem, {x, gamma, beta, mean, variance}, {y}, tolerance);
        problem.backward = true;
        const std::vector inputs{fixed ? Array() : x, gamma, beta, mean, variance, dy};
        rig.expect(what + ", backward", problem, inputs, {dx}, tolerance);
        // The naive kernel adds a whole channel up in one thread, when channels come last.
        rig.expect(what + ", its sums", problem, inputs, {dx, dgamma, dbeta},
                   std::max(tolerance, naive ? 1e-4 : 1e-5));
    }
}

void check_batch_norms(Rig& rig) {
    std::vector<Sizes> shapes{{3, 5, 7, 9}, {2, 3, 37, 31}, {1, 1, 1, 1}, {5, 8, 16, 24}};
    if (!rig.small) {
        shapes.push_back({13, 64, 57, 56});
    }
    int turn = 0;
    for (const Sizes& shape : shapes) {
        for (size_t axis = 0; axis < shape.size(); ++axis) {
            const int64_t inner = strides_of(shape)[axis];
            const Extent extent{count_of(shape) / inner / shape[axis], shape[axis], inner};
            check_batch_norm(rig, extent, Type::F32, ++turn % 3 == 0);
            check_batch_norm(rig, extent, Type::F16, turn % 3 == 1);
        }
    }
}

}  // namespace

void check_lines(Rig& rig) {
    for (const Extent extent : std::initializer_list<Extent>{{1, 1, 1},
                                                             {300, 5, 1},
                                                             {11, 37, 1},
                                                             {3, 2049, 1},
                                                             {2, 9001, 1},
                                                             {3, 49, 35},
                                                             {2, 301, 3}}) {
        check_reductions(rig, extent);
        check_softmax(rig, extent);
        check_layer_norm(rig, extent.outer, extent.length);
    }
    check_reductions(rig, {1, 17'000, 2});
    check_batch_norms(rig);
}

}  // namespace opscope::gpu
