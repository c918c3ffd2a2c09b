// The operators of quant=dynamic, which give each row of the data a range of its own in each run.
#pragma once

#include "engine/ops/operator.h"

namespace opscope::engine {

/// From f32 rows, and optionally a factor for each column, to u8 levels around 128 and the size of
/// a level in each row.
inline constexpr const char* kQuantizeRows = "QuantizeRows";
/// Its inputs are those of `kIntegerDense` up to `kOffsets`, and then the rows' scales.
inline constexpr const char* kRowScaledDense = "RowScaledDense";
inline constexpr int kRowScales = 6;

inline constexpr int kRowZero = 128;
inline constexpr float kRowLevels = 127;
/// The least range of a row, so that one of zeros has a scale.
inline constexpr float kLeastRowExtent = 1e-30F;

std::span<const Operator> row_scaled_operators();

}  // namespace opscope::engine
