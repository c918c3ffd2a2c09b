// The pieces of attention that ONNX's operator and ONNX Runtime's share.
#pragma once

#include "engine/ops/symbol.h"

namespace opscope::engine {

/// (batch, length, heads x width) to (batch, heads, length, width), and back.
Symbol split_heads(const Symbol& x, int64_t heads);
Symbol join_heads(const Symbol& x);

/// The product of each query head with the key or value head of its group.
Symbol grouped_product(const Symbol& per_query_head, const Symbol& per_group);

/// Booleans (queries, keys): whether a key is no later than the query, which is `offset` along.
Symbol causal_mask(const Symbol& any, int64_t queries, int64_t keys, int64_t offset);

/// Turns pairs among the first features of (batch, heads, length, width) by angles that broadcast.
Symbol rotated(const Symbol& x, const Symbol& cosines, const Symbol& sines, bool interleaved);

}  // namespace opscope::engine
