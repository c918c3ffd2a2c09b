// Figures as people read them. The command line and the window say the same words.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profiler/analysis/comparison.h"

namespace opscope::profiler {

/// "1.23× slower (1.20–1.26)", or "same (0.997–1.004× the time)".
std::string change_words(const Estimate& change);

/// The interval alone, without a verdict: "1.012× the time (0.990–1.034)".
std::string ratio_words(const Estimate& change);

std::string verdict_sentence(const Comparison& comparison);
std::string latency_sentence(const Side& side);

/// What a reader should know beside the verdict: the reach of keys, and accuracy.
std::vector<std::string> comparison_notes(const Comparison& comparison);

/// One line for each output of a quantized build, against the same build in f32.
std::vector<std::string> accuracy_notes(const Side& side);

/// A time in a fitting unit: "12.3 ms", "450 µs". A dash for none.
std::string time_words(std::optional<double> ms);
/// "1.2 ms more", "40 µs less".
std::string time_change_words(double ms);
std::string bytes_words(double bytes);
/// "f32 1x64x56x56 channels-last"
std::string tensor_words(const storage::TensorInfo& tensor);
/// "model.onnx, images 1x3x224x224"
std::string case_words(const storage::Case& model_case);
std::string options_words(const storage::Properties& options);

}  // namespace opscope::profiler
