// A model as nodes and values. Readers make one, passes rewrite it, and the planner consumes it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/core/tensor.h"

namespace opscope::engine {

using ValueId = int;
/// An optional input or output that is left out.
inline constexpr ValueId kAbsent = -1;

using Attribute = std::variant<int64_t, float, std::string, Shape, std::vector<float>, Tensor>;

struct Attributes {
    std::map<std::string, Attribute, std::less<>> values;

    [[nodiscard]] bool has(std::string_view name) const { return values.contains(name); }

    /// Throws when the attribute is missing or of another type.
    template <typename T>
    [[nodiscard]] const T& get(std::string_view name) const {
        const auto found = values.find(name);
        require(found != values.end(), "attribute '{}' is missing", name);
        require(std::holds_alternative<T>(found->second), "attribute '{}' has the wrong type",
                name);
        return std::get<T>(found->second);
    }
    template <typename T>
    [[nodiscard]] T get(std::string_view name, const T& fallback) const {
        return has(name) ? get<T>(name) : fallback;
    }
    [[nodiscard]] int64_t integer(std::string_view name, int64_t fallback) const {
        return get(name, fallback);
    }
    [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const {
        return integer(name, fallback ? 1 : 0) != 0;
    }
};

struct Node {
    std::string op;  ///< the row of the operator table
    std::string name;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    Attributes attributes;
    /// The positions, in the model as it was read, of the nodes whose work this one does.
    std::vector<int> sources;
    /// What users see in place of an internal `op`, as "Gemm" for a Gemm that became a Dense.
    std::string shown_as;

    [[nodiscard]] const std::string& type() const { return shown_as.empty() ? op : shown_as; }
    [[nodiscard]] ValueId input(size_t i) const { return i < inputs.size() ? inputs[i] : kAbsent; }
    /// "node 'conv1' (Conv)", for messages.
    [[nodiscard]] std::string label() const;
};

struct Value {
    std::string name;
    TensorType type;  ///< known for constants, and for all values once shapes are inferred
    Tensor constant;
    Tensor fed;                ///< for a graph input, what the plan is made for
    bool shapes_plan = false;  ///< whether the plan depends on the elements of `fed`
};

/// One axis of an input: a fixed size, or an open one that may have a name.
struct Dimension {
    std::optional<int64_t> size;
    std::string name;
    int64_t usual = 0;  ///< what an open axis takes when the user is silent, if the model says
};

struct GraphInput {
    ValueId value = kAbsent;
    DType dtype = DType::F32;
    std::optional<std::vector<Dimension>> shape;  ///< nothing when even the rank is open
};

struct GraphOutput {
    std::string name;
    ValueId value = kAbsent;
};

struct Graph {
    int64_t opset = 0;
    std::vector<Value> values;
    std::vector<Node> nodes;  ///< each after those that it reads from
    std::vector<GraphInput> inputs;
    std::vector<GraphOutput> outputs;

    ValueId add_value(std::string name, TensorType type = {});
    ValueId add_constant(std::string name, Tensor tensor);

    [[nodiscard]] const TensorType& type(ValueId id) const { return values[id].type; }
    [[nodiscard]] bool is_constant(ValueId id) const {
        return id != kAbsent && values[id].constant.exists();
    }
};

/// How often each value is read, by nodes and as a graph output.
std::vector<int> count_uses(const Graph& graph);

/// Drops the nodes that no output depends on, and frees the constants that nothing reads.
void prune(Graph& graph);

}  // namespace opscope::engine
