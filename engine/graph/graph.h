// A model as nodes and values. Readers make one, passes rewrite it, and the planner consumes it.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/core/tensor.h"

namespace opscope::engine {

using ValueId = int;
/// An optional input or output that is left out.
inline constexpr ValueId kAbsent = -1;

inline constexpr int kNewestOpset = 29;
inline constexpr int kMaxNodes = 1'000'000;

struct Body;
using BodyPointer = std::shared_ptr<const Body>;

using Attribute = std::variant<int64_t, float, std::string, Shape, std::vector<float>,
                               std::vector<std::string>, Tensor, BodyPointer>;
using AttributeMap = std::map<std::string, Attribute, std::less<>>;

struct Attributes {
    AttributeMap values;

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
    [[nodiscard]] std::string text(std::string_view name, std::string_view fallback) const {
        return get(name, std::string(fallback));
    }
    /// The position of a text among `choices`, which are separated by spaces and of which the
    /// first is the default. Throws for any other text.
    [[nodiscard]] int choice(std::string_view name, std::string_view choices) const;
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
    /// What users see in place of `op`: the type of the source node that this one came from.
    std::string shown_as;
    int opset = kNewestOpset;
    /// Whether it only changes a layout or a type for the sake of another node.
    bool conversion = false;

    [[nodiscard]] const std::string& type() const { return shown_as.empty() ? op : shown_as; }
    [[nodiscard]] ValueId input(size_t i) const { return i < inputs.size() ? inputs[i] : kAbsent; }
    /// "node 'conv1' (Conv)", for messages.
    [[nodiscard]] std::string label() const;
};

/// A subgraph, as of If or Loop. Its values are in the table of the outermost graph.
struct Body {
    std::vector<Node> nodes;
    std::vector<ValueId> inputs;
    std::vector<ValueId> outputs;
    /// As declared, with 0 for an open size. They serve where the body never runs.
    std::vector<TensorType> output_types;
    std::vector<ValueId> captured;  ///< what it reads of the scopes around it, and its weights
};

/// The inputs that are present, and what the node's bodies capture.
std::vector<ValueId> values_read(const Node& node);

/// How the quantization pass holds a real x in an integer: as round(x scale) + shift.
struct Levels {
    float scale = 1;
    int32_t shift = 0;
};

struct Value {
    std::string name;
    TensorType type;  ///< known for constants, and for all values once shapes are inferred
    Tensor constant;
    Tensor fed;                ///< for a graph input, what the plan is made for
    Tensor computed;           ///< the elements that a run gives, if they decide a shape
    bool shapes_plan = false;  ///< whether the plan depends on the elements of either
    std::optional<Levels> levels;
    bool open = false;   ///< a weight that the model lacks, to be seeded once its shape is known
    bool fixed = false;  ///< a constant that is no weight, and which training leaves alone
    /// A trained parameter or a tensor of an optimiser. It lives in `fed`, from run to run.
    bool state = false;
    /// For a node's result: the state that it is written over.
    ValueId replaces = kAbsent;
};

/// One axis of an input: a fixed size, or an open one that may have a name.
struct Dimension {
    std::optional<int64_t> size;
    std::string name;
    int64_t usual = 0;     ///< what an open axis takes when the user is silent, if the model says
    bool guessed = false;  ///< whether that is only a reader's guess
};

struct GraphInput {
    ValueId value = kAbsent;
    DType dtype = DType::F32;
    std::optional<std::vector<Dimension>> shape;  ///< nothing when even the rank is open
    bool sequence = false;  ///< then the type and the shape are those of each item
    bool optional = false;
};

struct GraphOutput {
    /// Once a graph is traced, a sequence is an entry with no value, followed by its items.
    /// `State` is the next value of a state, which stays in the plan and is given to nobody.
    enum class Role : uint8_t { Whole, Sequence, Item, State };

    std::string name;
    ValueId value = kAbsent;  ///< once traced, absent for an empty optional too
    bool optional = false;
    Role role = Role::Whole;
    bool has_fixed_width = false;  ///< whether its file gives the second axis a size
};

/// The parts of a training step. Inference is all `Forward`.
enum class Phase : uint8_t { Forward, Loss, Backward, Update };

/// A node of the model as it was read, or one that training adds. `Node::sources` holds positions
/// in the list of these.
struct SourceNode {
    std::string name;
    std::string type;
    std::vector<std::string> tensors;  ///< the names of its outputs and its weights
    Shape shape;                       ///< of its first output
    Phase phase = Phase::Forward;
    int forward = -1;  ///< for a backward node, the position of the node that it differentiates
};

struct Training;

struct Graph {
    int64_t opset = 0;
    std::map<std::string, int64_t> domains;  ///< the versions of the other operator sets
    std::vector<Value> values;
    std::vector<Node> nodes;  ///< each after those that it reads from
    std::vector<GraphInput> inputs;
    std::vector<GraphOutput> outputs;
    std::vector<std::string> warnings;  ///< for the user, from the reader and from the passes
    /// False for a model that was read for another runtime, and has what the engine lacks.
    bool traceable = true;
    /// If set, tracing turns the model into one training step.
    std::shared_ptr<const Training> training;
    /// What that step adds. Their positions follow those of the model's own nodes.
    std::vector<SourceNode> step_nodes;

    void warn(std::string text);  ///< once for each text
    ValueId add_value(std::string name, TensorType type = {});
    ValueId add_constant(std::string name, Tensor tensor);

    [[nodiscard]] const TensorType& type(ValueId id) const { return values[id].type; }
    [[nodiscard]] bool is_constant(ValueId id) const {
        return id != kAbsent && values[id].constant.exists();
    }
};

/// An input error that already names its node.
class NodeError : public InputError {
public:
    NodeError(const Node& node, const std::exception& cause)
        : InputError(node.label() + ": " + cause.what()) {}
};

/// How often each value is read, by nodes and as a graph output.
std::vector<int> count_uses(const Graph& graph);

/// Drops the nodes that none of the values `wanted` depends on. Gives, for each of the graph's
/// `value_count` values, whether it is still needed.
std::vector<bool> prune_nodes(std::vector<Node>& nodes, const std::vector<ValueId>& wanted,
                              size_t value_count);

/// Drops the nodes that no output depends on, and frees the constants that nothing reads.
void prune(Graph& graph);

}  // namespace opscope::engine
