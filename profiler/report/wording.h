// Figures as people read them. The command line and the window say the same words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profiler/analysis/headline.h"

namespace opscope::profiler {

/// "1.23× slower (1.20–1.26)", or "same (0.997–1.004× the time)".
std::string change_words(const Estimate& change);

/// The interval alone, without a verdict: "1.012× the time (0.990–1.034)".
std::string ratio_words(const Estimate& change);

std::string verdict_sentence(const Comparison& comparison);
/// The verdict, or the time of a build `alone`.
std::string headline_sentence(const Comparison& comparison);
/// "the loop decode ran 10 iterations against 40"
std::string different_work_words(const Comparison& comparison);
/// "guessed sizes: seq=128". Empty if there are none.
std::string guess_words(const storage::Case& model_case);
/// What an accuracy figure was measured on, where that limits it: "on generated inputs". Else
/// empty.
std::string evidence_words(const Side& side);

/// What a reader should know beside the verdict: the reach of keys, and accuracy.
std::vector<std::string> comparison_notes(const Comparison& comparison);

/// A build's scores, and its use of a GPU. For a quantized one, also its outputs against the same
/// build in f32, its clipping, and the layers that add the most error.
std::vector<std::string> build_notes(const Side& side);

/// "SQNR 31.2 dB", "identical", "not comparable".
std::string brief_error_words(const storage::OutputError& error);
/// In a few words, the build's worst output and its scores: "SQNR 31.2 dB, F1 88.10". It is judged
/// against the baseline of `comparison`, if there is one, and otherwise against itself in f32.
std::string accuracy_words(const Side& side, const Comparison* comparison);
/// "Output y of int8 against f32: SQNR 31.2 dB, ..."
std::string output_sentence(const storage::OutputError& error, const Side& side,
                            const std::string& reference);
/// "SQNR 31.2 dB, cosine 0.999621, largest error 0.04", or "identical".
std::string error_words(const storage::OutputError& error);
/// "31.2 dB". A dash for none.
std::string decibel_words(std::optional<double> decibels);
/// "0.012%". A dash for none.
std::string share_words(std::optional<double> share);
/// "F1", "exact match", "top-1".
std::string metric_words(const std::string& metric);
/// "0.42 lower (0.95 lower to 0.10 higher)", in points of 100.
std::string score_change_words(const ScoreChange& change);
/// "1.20 ms (1.10 ms–1.31 ms)": the geometric mean over the trials, and its interval.
std::string preparation_words(const storage::Build& build, const std::string& occasion);

/// "model.onnx: trial 9, at most 12 s left", or the stage alone if the time has no limit.
std::string stage_words(const std::string& stage, double seconds_left);

/// A time in a fitting unit: "12.3 ms", "450 µs". A dash for none.
std::string time_words(std::optional<double> ms);
/// "1.2 ms more", "40 µs less".
std::string time_change_words(double ms);
/// "f32 1x64x56x56 channels-last"
std::string tensor_words(const storage::TensorInfo& tensor);
/// "model.onnx, images 1x3x224x224"
std::string case_words(const storage::Case& model_case, size_t most_inputs = SIZE_MAX);
/// A training step's samples a second. Empty for inference.
std::string samples_words(const storage::Case& model_case, std::optional<double> ms);
std::string options_words(const storage::Properties& options);

}  // namespace opscope::profiler
