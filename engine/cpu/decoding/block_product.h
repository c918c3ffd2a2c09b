// The project's own product with weights of 4 or 8 bits, which stay that small in memory.
#pragma once

#include "engine/cpu/backend.h"
#include "engine/cpu/decoding/block_weights.h"

namespace opscope::engine::own {

struct BlockProduct {
    int64_t rows = 0;
    int64_t depth = 0;
    int64_t columns = 0;
    int64_t bits = 4;
    int64_t block = kWeightBlock;
    bool has_zeros = false;
    bool rounds_data = false;  ///< to int8, with a scale for each block of each row
    Epilogue epilogue;

    /// Whether the kernel takes this form.
    [[nodiscard]] bool is_covered() const {
        return (bits == 4 || bits == 8) && block % 16 == 0 && block <= 1024;
    }
};

/// It does not depend on the rows.
Tensor pack_blocks(const BlockProduct& problem, const BlockWeights& weights);

Kernel block_product(const BlockProduct& problem, Tensor packed);

}  // namespace opscope::engine::own
