// The error of one build's tensors against another's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "common/files.h"
#include "engine/core/tensor.h"
#include "storage/profile.h"

namespace opscope::profiler {

struct SavedOutput {
    std::string name;
    fs::path path;  ///< of an .npy file
};

/// Equal values give a largest error of 0 and no SQNR. Values that are not finite are counted.
/// They must be the same on both sides, and not all, or there are no other figures. A NaN leaves
/// no largest error, since it equals nothing.
storage::OutputError measure_error(std::span<const double> reference,
                                   std::span<const double> values);

/// Splits the error of `values` at `replayed`, which is the reference's operator applied to the
/// inputs that gave `values`. All three hold real numbers in one shape.
storage::TensorError split_error(const engine::Tensor& reference, const engine::Tensor& replayed,
                                 const engine::Tensor& values);

/// Outputs are paired by name, or by position where the two have no name in common. One of the
/// reference that the others lack has no figures.
std::vector<storage::OutputError> compare_outputs(const std::vector<SavedOutput>& reference,
                                                  const std::vector<SavedOutput>& outputs);

}  // namespace opscope::profiler
