// How far a build's outputs lie from the original's, sample by sample, in the measures of budgets.
#pragma once

#include "profiler/report/tuning.h"
#include "profiler/tune/samples.h"

namespace opscope::profiler {

/// Positions that a mask hides do not count. An output that is not finite where the original's is
/// gives the worst value.
struct SampleError {
    std::vector<double> noise;  ///< for each output of real numbers, the sum of squares
    std::vector<double> signal;
    double cosine = 1;  ///< the least among those outputs, each mean-pooled under a mask
    double kl = 0;      ///< over the first one's last axis, as the mean of its positions
    double drop = 0;    ///< in points of top-1 accuracy or F1
};

/// For each sample of a batch that is not left out, whose outputs those are. Only a KL budget gets
/// a `kl`.
std::vector<SampleError> sample_errors(const Batch& batch,
                                       const std::vector<engine::Tensor>& original,
                                       const std::vector<engine::Tensor>& outputs,
                                       const Budget& budget);

/// Of the worst output.
double pooled_sqnr_db(std::span<const SampleError> errors);

/// A stand-in for the budget's measure which adds up over layers, as small independent errors do.
double additive_error(std::span<const SampleError> errors, const Budget& budget);

/// Answers that change in one sample of n / 3 may well change in none of n, so a drop of this many
/// points over n can go unseen.
inline constexpr double kUnseenPoints = 300;

struct Judgement {
    ErrorFigure figure;
    bool safe = false;  ///< whether nearly all resamplings keep the budget too
};

/// The interval is a seeded bootstrap's.
Judgement judge_errors(std::span<const SampleError> errors, const Budget& budget);

}  // namespace opscope::profiler
