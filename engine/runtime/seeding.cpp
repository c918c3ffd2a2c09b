#include "engine/runtime/seeding.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/core/random.h"

namespace opscope::engine {
namespace {

// The rows of the table that a node looks up by one of the values `ids`, or 0.
int64_t table_rows(const Graph& graph, const Node& node, const std::set<ValueId>& ids) {
    ValueId table = kAbsent;
    if (node.op == "Gather" && ids.contains(node.input(1)) &&
        node.attributes.integer("axis", 0) == 0) {
        table = node.input(0);
    } else if (node.op == "com.microsoft.EmbedLayerNormalization") {
        table = ids.contains(node.input(0)) ? node.input(2) : table;
        table = ids.contains(node.input(1)) ? node.input(4) : table;
    }
    return graph.is_constant(table) && graph.type(table).rank() > 0 ? graph.type(table).shape[0]
                                                                    : 0;
}

// The rows of the smallest constant table that the input's elements index, or 0.
int64_t indexed_rows(const Graph& graph, ValueId input) {
    static const std::set<std::string> passing{"Cast",     "Expand",    "Flatten",
                                               "Identity", "Reshape",   "Slice",
                                               "Squeeze",  "Transpose", "Unsqueeze"};
    std::set<ValueId> same{input};
    int64_t rows = 0;
    for (const Node& node : graph.nodes) {
        if (passing.contains(node.op) && same.contains(node.input(0))) {
            same.insert(node.outputs.begin(), node.outputs.end());
            same.erase(kAbsent);
        } else if (const int64_t size = table_rows(graph, node, same); size > 0) {
            rows = rows == 0 ? size : std::min(rows, size);
        }
    }
    return rows;
}

Tensor random_words(const Shape& shape, uint64_t seed) {
    std::vector<std::string> words;
    for (const int64_t number : random_integers(shape, seed, 1000).to_integers()) {
        words.push_back(std::to_string(number));
    }
    return Tensor::strings(shape, words);
}

Tensor random_complex(DType dtype, const Shape& shape, uint64_t seed) {
    const Tensor parts = random_floats({2 * element_count(shape)}, seed, 0, 1);
    return {{dtype, shape}, cast(parts, dtype == DType::C64 ? DType::F32 : DType::F64).memory()};
}

}  // namespace

Tensor seeded_input(const Graph& graph, const GraphInput& input, const Shape& shape,
                    uint64_t seed) {
    seed = seed_for(seed, graph.values[input.value].name);
    const std::string name = to_lower(graph.values[input.value].name);
    const bool mask = name.find("mask") != std::string::npos;
    if (is_float(input.dtype)) {
        return cast(random_floats(shape, seed, mask ? 1 : 0, mask ? 0 : 1), input.dtype);
    }
    if (input.dtype == DType::String) {
        return random_words(shape, seed);
    }
    if (input.dtype == DType::C64 || input.dtype == DType::C128) {
        return random_complex(input.dtype, shape, seed);
    }
    int64_t limit = mask ? 0 : indexed_rows(graph, input.value);
    if (!mask && limit == 0 && input.dtype == DType::U8) {
        limit = 256;  // pixels
    }
    const int bits = std::min(bits_of(input.dtype) - (is_signed(input.dtype) ? 1 : 0), 62);
    const Tensor values =
        random_integers(shape, seed, std::clamp<int64_t>(limit, 1, int64_t{1} << bits));
    if (limit == 0 || input.dtype == DType::Bool) {
        // Ones are valid as masks, lengths and divisors alike.
        const bool rate = name == "sr" || name == "sample_rate" || name == "sampling_rate";
        std::ranges::fill(values.span<int64_t>(), rate ? 16000 : 1);
    }
    return cast(values, input.dtype);
}

}  // namespace opscope::engine
