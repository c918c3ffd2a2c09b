#include "engine/runtime/seeding.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/core/random.h"

namespace opscope::engine {
namespace {

// Finds the smallest constant table that an input's elements index.
class TableFinder {
public:
    TableFinder(const Graph& graph, ValueId input) : same_{input} {
        for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
            note_table(id, graph.values[id].constant);
        }
        walk(graph.nodes);
    }

    /// 0 if there is none.
    [[nodiscard]] int64_t rows() const { return least_; }

private:
    void note_table(ValueId id, const Tensor& tensor) {
        if (tensor.exists() && !tensor.shape().empty()) {
            rows_[id] = tensor.shape()[0];
            last_sizes_[id] = tensor.shape().back();
        }
    }

    void look_up(ValueId table, ValueId indices) {
        if (same_.contains(indices) && rows_.contains(table)) {
            least_ = least_ == 0 ? rows_[table] : std::min(least_, rows_[table]);
        }
    }

    void note_look_ups(const Node& node) {
        if ((node.op == "Gather" && node.attributes.integer("axis", 0) == 0) ||
            (node.op == "com.microsoft.GatherBlockQuantized" &&
             node.attributes.integer("gather_axis", 0) == 0)) {
            look_up(node.input(0), node.input(1));
            look_up(node.input(2), node.input(1));  // the scales, where the codes are reshaped
        } else if (node.op == "GroupedMatMul") {
            look_up(node.input(1), node.input(2));
        } else if (node.op.ends_with("EmbedLayerNormalization")) {
            look_up(node.input(2), node.input(0));
            look_up(node.input(4), node.input(1));
        }
    }

    // NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs
    void walk(const std::vector<Node>& nodes) {
        static const std::set<std::string> keep_indices{"Cast",     "Expand",    "Flatten",
                                                        "Identity", "Reshape",   "Slice",
                                                        "Squeeze",  "Transpose", "Unsqueeze"};
        static const std::set<std::string> keep_tables{"Cast", "DequantizeLinear", "Identity",
                                                       "QuantizeLinear"};
        for (const Node& node : nodes) {
            const ValueId output = node.outputs.empty() ? kAbsent : node.outputs[0];
            if (output != kAbsent && keep_indices.contains(node.op) &&
                same_.contains(node.input(0))) {
                same_.insert(output);
            } else if (output != kAbsent && keep_tables.contains(node.op) &&
                       rows_.contains(node.input(0))) {
                rows_[output] = rows_[node.input(0)];
            } else if (output != kAbsent && node.op == "Transpose" &&
                       last_sizes_.contains(node.input(0)) &&
                       node.attributes.get("perm", Shape{1, 0}) == Shape{1, 0}) {
                rows_[output] = last_sizes_[node.input(0)];
            } else {
                note_look_ups(node);
            }
            for (const auto& [name, attribute] : node.attributes.values) {
                if (const auto* body = std::get_if<BodyPointer>(&attribute)) {
                    walk((*body)->nodes);
                } else if (node.op == "Constant" && std::holds_alternative<Tensor>(attribute)) {
                    note_table(output, std::get<Tensor>(attribute));
                }
            }
        }
    }

    std::set<ValueId> same_;           // the values that hold the input's elements
    std::map<ValueId, int64_t> rows_;  // of the values that are constant
    std::map<ValueId, int64_t> last_sizes_;
    int64_t least_ = 0;
};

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
    int64_t limit = mask ? 0 : table_rows(graph, input);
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

}  // namespace

int64_t table_rows(const Graph& graph, const GraphInput& input) {
    return TableFinder(graph, input.value).rows();
}

NamedTensor seeded_value(const Graph& graph, const GraphInput& input, const Shape& shape,
                         uint64_t seed) {
    constexpr int kItems = 3;
    NamedTensor value{graph.values[input.value].name};
    try {
        if (!input.sequence) {
            value.tensor = seeded_input(graph, input, shape, seed);
            return value;
        }
        value.sequence.emplace();
        for (int i = 0; i < kItems; ++i) {
            value.sequence->push_back(seeded_input(graph, input, shape, seed + i));
        }
        return value;
    } catch (const InputError& error) {
        reject("input '{}': {}", value.name, error.what());
    }
}

}  // namespace opscope::engine
