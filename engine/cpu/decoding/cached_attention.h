// Attention on caches of keys and values that have a fixed capacity, and a length that is known
// only at run time. The caches lie as the products read them, so no step copies or packs them.
#pragma once

#include "engine/cpu/kernel.h"

namespace opscope::engine::own {

/// The kernel's inputs. It writes the new keys and values, if it has any, into the two caches.
enum CachedInput : uint8_t {
    kNewQueries,
    kNewKeys,
    kNewValues,
    kKeyCache,
    kValueCache,
    kPastLength,  ///< an i64: how many rows the caches held before
    kScoreBias,
    kCosines,
    kSines,
    kSinks,  ///< for each head, a score that takes a share of the softmax and has no value
};

/// Where the rows of an operand lie, in elements.
struct HeadRows {
    int64_t offset = 0;
    int64_t item = 0;
    int64_t head = 0;
    int64_t row = 0;

    [[nodiscard]] int64_t at(int64_t which_item, int64_t which_head, int64_t which_row) const {
        return offset + which_item * item + which_head * head + which_row * row;
    }
};

/// The type of the memory that holds a cache of (batch, heads, capacity, width).
TensorType cache_type(Shape shape);

struct CachedAttention {
    int64_t batch = 0;
    int64_t heads = 0;
    int64_t groups = 0;  ///< the heads of the caches, each of which some query heads share
    int64_t queries = 0;
    int64_t depth = 0;  ///< of a query and a key
    int64_t width = 0;  ///< of a value
    int64_t capacity = 0;
    /// Without new rows, the caches are full.
    bool appends = true;
    bool packed = false;  ///< whether the new keys and values lie in the queries' tensor
    HeadRows query_rows;
    HeadRows key_rows;
    HeadRows value_rows;
    HeadRows bias_rows;
    HeadRows out_rows;
    float scale = 1;
    float softcap = 0;
    bool causal = false;
    int64_t window = 0;  ///< the most keys that a query sees, up to its own, or 0 for all
    int64_t pairs = 0;   ///< of a query and a new key, which their position turns
    bool interleaved = false;
};

Kernel cached_attention(const CachedAttention& problem);

/// Copies its first input, of `shape` (batch, heads, rows, width), to the start of the cache that
/// is its second.
Kernel cache_fill(const Shape& shape, int64_t capacity, bool holds_keys);

}  // namespace opscope::engine::own
