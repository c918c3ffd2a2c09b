#include "profiler/tune/measure.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>

#include "common/error.h"
#include "engine/core/random.h"
#include "profiler/statistics/scores.h"

namespace opscope::profiler {
namespace {

using Values = std::span<const double>;
using Picked = std::vector<const SampleError*>;

// Figures stay finite, so that they can be sorted, saved and drawn.
constexpr double kWorstError = 1e30;
constexpr double kExactDb = 200;

double bounded_error(double error) {
    return error < kWorstError ? error : kWorstError;
}

double cosine_of(Values a, Values b) {
    const auto dot = [](Values x, Values y) {
        return std::inner_product(x.begin(), x.end(), y.begin(), 0.0);
    };
    if (std::ranges::equal(a, b)) {
        return 1;
    }
    const double cosine = dot(a, b) / std::sqrt(dot(a, a) * dot(b, b));
    return std::isfinite(cosine) ? cosine : -1;
}

double log_sum_exp(Values logits) {
    const double most = std::ranges::max(logits);
    double sum = 0;
    for (const double logit : logits) {
        sum += std::exp(logit - most);
    }
    return most + std::log(sum);
}

double divergence_of(Values original, Values logits) {
    const double first = log_sum_exp(original);
    const double second = log_sum_exp(logits);
    double sum = 0;
    for (size_t i = 0; i < original.size(); ++i) {
        const double chance = std::exp(original[i] - first);
        sum += chance == 0 ? 0 : chance * (original[i] - first - logits[i] + second);
    }
    return sum;
}

// One sample's part of an output, without the positions that its mask hides.
std::vector<double> visible(Values values, Values mask) {
    if (mask.empty()) {
        return {values.begin(), values.end()};
    }
    const size_t width = values.size() / mask.size();
    std::vector<double> kept;
    for (size_t position = 0; position < mask.size(); ++position) {
        if (mask[position] != 0) {
            std::ranges::copy(values.subspan(position * width, width), std::back_inserter(kept));
        }
    }
    return kept;
}

std::vector<double> pooled(Values values, size_t width) {
    std::vector<double> sums(width);
    for (size_t i = 0; i < values.size(); ++i) {
        sums[i % width] += values[i];
    }
    return sums;
}

void add_output(SampleError& error, Values before, Values after, size_t pooled_width) {
    double noise = 0;
    double signal = 0;
    for (size_t i = 0; i < before.size(); ++i) {
        noise += before[i] == after[i] ? 0 : std::pow(after[i] - before[i], 2);
        signal += std::isfinite(before[i]) ? before[i] * before[i] : 0;
    }
    error.noise.push_back(bounded_error(noise));
    error.signal.push_back(signal);
    error.cosine = std::min(
        error.cosine, pooled_width == 0
                          ? cosine_of(before, after)
                          : cosine_of(pooled(before, pooled_width), pooled(after, pooled_width)));
}

double mean_divergence(Values before, Values after, size_t classes) {
    double sum = 0;
    for (size_t first = 0; first < before.size(); first += classes) {
        sum += divergence_of(before.subspan(first, classes), after.subspan(first, classes));
    }
    return before.empty() ? 0
                          : bounded_error(sum * static_cast<double>(classes) /
                                          static_cast<double>(before.size()));
}

std::vector<double> points_of(const Batch& batch, const std::vector<engine::Tensor>& outputs) {
    Scores scores;
    batch.labels->score(outputs, batch.samples, scores);
    std::vector<double> points = scores.at(scores.contains("f1") ? "f1" : "top1");
    std::ranges::for_each(points, [](double& score) { score *= 100; });
    return points;
}

double mean_of(const Picked& errors, double SampleError::* figure) {
    double sum = 0;
    for (const SampleError* error : errors) {
        sum += error->*figure;
    }
    return sum / static_cast<double>(errors.size());
}

std::vector<double> relative_noise(const Picked& errors) {
    std::vector<double> ratios(errors.front()->noise.size());
    for (size_t output = 0; output < ratios.size(); ++output) {
        double noise = 0;
        double signal = 0;
        for (const SampleError* error : errors) {
            noise += error->noise[output];
            signal += error->signal[output];
        }
        ratios[output] = noise == 0 ? 0 : bounded_error(noise / signal);
    }
    return ratios;
}

double figure_of(const Picked& errors, const Budget& budget) {
    switch (budget.measure) {
        case Budget::Measure::Drop: return mean_of(errors, &SampleError::drop);
        case Budget::Measure::Kl: return mean_of(errors, &SampleError::kl);
        case Budget::Measure::Sqnr:
            return std::min(-10 * std::log10(std::ranges::max(relative_noise(errors))), kExactDb);
        case Budget::Measure::Cosine: break;
    }
    std::vector<double> cosines(errors.size());
    std::ranges::transform(errors, cosines.begin(), &SampleError::cosine);
    const auto spared =
        static_cast<size_t>((1 - budget.share) * static_cast<double>(errors.size()) + 1e-9);
    std::ranges::nth_element(cosines, cosines.begin() + spared);
    return cosines[spared];
}

Picked all_of(std::span<const SampleError> errors) {
    Picked picked(errors.size());
    std::ranges::transform(errors, picked.begin(), [](const SampleError& error) { return &error; });
    return picked;
}

// One number has no direction, and its softmax is always 1.
void require_visible_error(const Budget& budget, size_t classes, size_t widest) {
    require(budget.measure != Budget::Measure::Kl || classes > 1,
            "--max-kl needs the logits of two classes or more, and the first output has one; give "
            "--min-sqnr");
    require(budget.measure != Budget::Measure::Cosine || widest > 1,
            "--min-cosine needs vectors, and each output is one number for a sample; give "
            "--min-sqnr");
}

// How an output divides among a batch's samples.
struct SampleLayout {
    size_t rows = 1;
    size_t size = 1;          // of a row
    size_t length = 0;        // 0 unless its second axis is the mask's
    size_t pooled_width = 0;  // 0 unless it has a vector for each position
    size_t classes = 1;
};

SampleLayout layout_of(const Batch& batch, size_t output, const engine::TensorType& type) {
    const engine::Shape& shape = type.shape;
    SampleLayout layout;
    layout.rows = !shape.empty() && shape[0] == batch.rows ? batch.rows : 1;
    layout.size = type.count() / layout.rows;
    layout.classes = layout.size == 1 ? 1 : shape.back();
    if (batch.mask.exists() && !batch.fixed_outputs.contains(output) && shape.size() >= 2 &&
        std::ranges::equal(batch.mask.shape(), std::span(shape).first(2))) {
        layout.length = shape[1];
        layout.pooled_width = shape.size() > 2 ? layout.size / layout.length : 0;
    }
    return layout;
}

void add_drops(std::vector<SampleError>& errors, const std::vector<double>& before,
               const std::vector<double>& after) {
    for (size_t i = 0; i < errors.size(); ++i) {
        errors[i].drop = before[i] - after[i];
    }
}

}  // namespace

std::vector<SampleError> sample_errors(const Batch& batch,
                                       const std::vector<engine::Tensor>& original,
                                       const std::vector<engine::Tensor>& outputs,
                                       const Budget& budget) {
    require(original.size() == outputs.size(), "a mix gives another number of outputs");
    std::vector<SampleError> errors(batch.samples);
    const std::vector<double> masks =
        batch.mask.exists() ? batch.mask.to_doubles() : std::vector<double>{};
    size_t widest = 0;
    std::optional<size_t> first_classes;
    for (size_t output = 0; output < original.size(); ++output) {
        const engine::Shape& shape = original[output].shape();
        if (!is_float(original[output].type().dtype)) {
            continue;
        }
        const std::vector<double> before = original[output].to_doubles();
        // As when a detector finds another number of boxes.
        const std::vector<double> after = outputs[output].shape() == shape
                                              ? outputs[output].to_doubles()
                                              : std::vector<double>(before.size(), NAN);
        const auto [rows, size, length, pooled_width, classes] =
            layout_of(batch, output, original[output].type());
        widest = std::max(widest, pooled_width == 0 ? size : pooled_width);
        first_classes = first_classes.value_or(classes);
        for (size_t i = 0; i < errors.size(); ++i) {
            const Values mask = Values(masks).subspan(i * length, length);
            const auto own = visible(Values(before).subspan(i % rows * size, size), mask);
            const auto other = visible(Values(after).subspan(i % rows * size, size), mask);
            if (errors[i].noise.empty() && budget.measure == Budget::Measure::Kl) {
                errors[i].kl = mean_divergence(
                    own, other, length > 0 && pooled_width == 0 ? own.size() : classes);
            }
            add_output(errors[i], own, other, pooled_width);
        }
    }
    require(first_classes.has_value(),
            "the model has no output of real numbers, on which an error could be measured");
    require_visible_error(budget, *first_classes, widest);
    if (batch.labels) {
        add_drops(errors, points_of(batch, original), points_of(batch, outputs));
    }
    for (const auto row : std::views::reverse(batch.left_out)) {
        errors.erase(errors.begin() + row);
    }
    return errors;
}

double pooled_sqnr_db(std::span<const SampleError> errors) {
    return figure_of(all_of(errors), {Budget::Measure::Sqnr});
}

double additive_error(std::span<const SampleError> errors, const Budget& budget) {
    const Picked all = all_of(errors);
    if (budget.measure == Budget::Measure::Cosine) {
        return 1 - mean_of(all, &SampleError::cosine);
    }
    // Few samples change their answers for one layer, so the noise stands in for the labels.
    const std::vector<double> noise = relative_noise(all);
    return budget.measure == Budget::Measure::Kl ? mean_of(all, &SampleError::kl)
                                                 : std::accumulate(noise.begin(), noise.end(), 0.0);
}

Judgement judge_errors(std::span<const SampleError> errors, const Budget& budget) {
    constexpr size_t kResamplings = 1000;
    Picked picked = all_of(errors);
    Judgement result{
        {.value = figure_of(picked, budget), .samples = static_cast<int>(errors.size())}};
    std::vector<double> figures(kResamplings);
    for (size_t round = 0; round < kResamplings; ++round) {
        for (size_t i = 0; i < picked.size(); ++i) {
            picked[i] = &errors[engine::random_bits(round, i) % errors.size()];
        }
        figures[round] = figure_of(picked, budget);
    }
    ErrorFigure& figure = result.figure;
    figure.low = quantile(figures, kLevel / 2);
    figure.high = quantile(figures, 1 - kLevel / 2);
    result.safe =
        budget.allows(figure.value) && budget.allows(budget.is_floor() ? figure.low : figure.high);
    if (budget.measure == Budget::Measure::Drop) {
        const double unseen = kUnseenPoints / figure.samples;
        figure.low = std::min(figure.low, figure.value - unseen);
        figure.high = std::max(figure.high, figure.value + unseen);
    }
    return result;
}

}  // namespace opscope::profiler
