// Data for calibrating int8 that is not the data on which the result is judged.
#pragma once

#include "engine/runtime/inputs.h"

namespace opscope::engine {

/// A few batches in the shapes of `like`, from other seeds than `seed`.
std::vector<Tensors> drawn_batches(const Graph& graph, const Tensors& like, uint64_t seed);

/// Which batches of a labelled set to calibrate on, given the samples in each: a tenth, evenly
/// spread, and no more than it takes to have 128 samples. None, if there are too few to spare any.
std::vector<size_t> held_out_batches(std::span<const int64_t> samples);

/// Whether any sample is in both.
bool share_a_sample(std::span<const Tensors> some, std::span<const Tensors> others);

}  // namespace opscope::engine
