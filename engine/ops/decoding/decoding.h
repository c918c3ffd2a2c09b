// The internal operators of language models: caches of keys and values, and what reads them.
#pragma once

#include "engine/cpu/decoding/cached_attention.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// A cache starts as an open value, and the first of these operators to meet it makes it a state.
/// Each has the attribute `capacity`.

/// Attention on caches, whose inputs are in the order of `own::CachedInput`. Queries, keys and
/// values are (batch, heads, rows, width) or (batch, rows, heads x width), and without keys the
/// first holds all three. It takes `heads`, `groups`, `scale`, `softcap`, `causal`, `window` and
/// `interleaved`, and expands to the next.
inline constexpr const char* kAttendToCache = "AttendToCache";
inline constexpr const char* kCachedAttention = "CachedAttention";
/// Puts (batch, heads, rows, width) into its second input, a cache of keys if `holds_keys` says so.
inline constexpr const char* kFillCache = "FillCache";
/// Stands for the past of a cache, as the model sees it, until `attend_to_caches` has replaced its
/// readers. Its inputs are the cache, that shape, and the length at run time.
inline constexpr const char* kPastOfCache = "PastOfCache";

/// A `kCachedAttention`'s attributes. Its result has this `shape`.
AttributeMap attributes_of(const own::CachedAttention& problem, const Shape& shape);

/// Along the last axis, with a gain and the attribute `epsilon`.
inline constexpr const char* kRmsNorm = "RootMeanSquareNorm";

/// Rotary embedding of (batch, heads, rows, width), whose halves are the pairs. Its further inputs
/// are the cosines and the sines, of one shape, which broadcast but for the width.
inline constexpr const char* kRotate = "Rotate";

/// Data times `BlockWeights`, with an epilogue. Its further inputs follow those of `Operand`. With
/// `accuracy_level` 4, it may round the data to int8.
inline constexpr const char* kPackedDense = "PackedDense";
inline constexpr int kBlockScales = 4;
inline constexpr int kBlockZeros = 5;

std::span<const Operator> decoding_operators();

}  // namespace opscope::engine
