// The operator table: one row for each operator, and what a row's functions are given.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/core/options.h"
#include "engine/cpu/elementwise/activation.h"
#include "engine/cpu/kernel.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

class Backward;
class DerivedConstants;
class Expansion;
class Symbol;
class Tape;

/// Thrown by inference that needs elements which only a run computes. The tracer then runs the
/// plan up to there, and infers again.
struct ElementsNeeded : std::exception {
    explicit ElementsNeeded(ValueId id) : value(id) {}
    ValueId value;
};

/// The elements of a value that decides a shape or a branch.
const Tensor& known_elements(Graph& graph, ValueId id);

/// One node, seen in its graph.
class Context {
public:
    Context(Graph& graph, const Node& node, const Options& options,
            DerivedConstants* derived = nullptr)
        : graph_(&graph), node_(&node), options_(&options), derived_(derived) {}

    /// Another node of the same graph, such as one that this node holds.
    [[nodiscard]] Context of(const Node& other, DerivedConstants* derived = nullptr) const {
        return {*graph_, other, *options_, derived};
    }

    [[nodiscard]] const Node& node() const { return *node_; }
    [[nodiscard]] const Attributes& attributes() const { return node_->attributes; }
    /// The node's own.
    [[nodiscard]] const Options& options() const { return options_->of(node_->sources); }
    /// Where packed weights are shared with other plans. May be null.
    [[nodiscard]] DerivedConstants* derived() const { return derived_; }
    [[nodiscard]] IndexWidth index() const { return options().index; }
    [[nodiscard]] int64_t opset() const { return node_->opset; }

    [[nodiscard]] int input_count() const { return static_cast<int>(node_->inputs.size()); }
    [[nodiscard]] bool has(int input) const { return node_->input(input) != kAbsent; }
    [[nodiscard]] bool has_output(size_t i) const {
        return i < node_->outputs.size() && node_->outputs[i] != kAbsent;
    }
    [[nodiscard]] const TensorType& in(int input) const;
    /// Only after inference.
    [[nodiscard]] const TensorType& out(int i = 0) const { return graph_->type(node_->outputs[i]); }

    /// An input's elements if it is constant, and otherwise a tensor that does not exist.
    [[nodiscard]] Tensor constant(int input) const;
    /// The elements of an input that decides a shape. May throw `ElementsNeeded`.
    [[nodiscard]] const Tensor& known(int input) const;
    /// The same, for an operator whose kernel reads them itself, and throws `SizeChanged`.
    [[nodiscard]] const Tensor& sample(int input) const;
    /// A list that old opsets give as an attribute, and new ones as an input.
    [[nodiscard]] std::optional<Shape> integers(std::string_view attribute, int input) const;

    /// The attribute `axis`, as an axis of the first input.
    [[nodiscard]] int axis(int64_t fallback) const {
        return normalize_axis(attributes().integer("axis", fallback), in(0).rank());
    }

    /// Throws unless each input that is present, from `first` on, has this element type.
    void expect_dtype(DType dtype, int first = 0) const;

private:
    Graph* graph_;
    const Node* node_;
    const Options* options_;
    DerivedConstants* derived_;
};

using Types = std::vector<TensorType>;

struct Cost {
    double flops = 0;
    double bytes = 0;
};

/// What the layout pass gives an operator, and expects from it.
enum class LayoutRule : uint8_t {
    Plain,         ///< plain in, plain out
    ChannelsLast,  ///< channels-last images in and out
    Follows,       ///< reads any layout, and writes the one that its inputs have
    ReadsAny,      ///< reads any layout, and writes a plain one
    TypesOnly,     ///< never reads its inputs' elements, so it always folds away
    Alike,         ///< images in and out in one layout: channels-last, if any input has it
};

/// The element types that an operator is given. Others are converted, and its results back again.
enum class Takes : uint8_t {
    WideTypes,  ///< floats under 32 bits come as f32
    OnlyF32,    ///< and so does f64, with a warning
    AnyType,
};

inline constexpr int kAnyNumber = 1 << 30;

struct Operator {
    std::string_view name;
    int min_inputs = 1;
    int max_inputs = 1;
    /// Separated by spaces. A node with any other attribute is refused, rather than misread.
    std::string_view attributes;
    /// The only place that checks a node. It gives the type of every output that it can compute.
    Types (*infer)(const Context&) = nullptr;
    /// Chooses the kernel and packs the weights. It is not called when every output is empty.
    Kernel (*prepare)(const Context&) = nullptr;
    Cost (*cost)(const Context&) = nullptr;
    LayoutRule layout = LayoutRule::Plain;
    /// For an operator that a product can end with: the activation that this node is, if any.
    std::optional<Activation> (*activation)(const Context&) = nullptr;
    /// Made only by passes and expansions. A model file cannot name it.
    bool internal = false;
    /// Does the node's work with simpler operators, or returns nothing to leave it to the kernel.
    std::vector<Symbol> (*expand)(const Expansion&) = nullptr;
    Takes takes = Takes::WideTypes;
    /// Whether it may be computed once, where its inputs are constant.
    bool folds = true;
    /// Whether it infers from `Context::sample`. It then runs even if its results were empty.
    bool samples = false;
    /// For `ChannelsLast` and `Alike`, a bit for each input that is an image. Others come plain.
    uint32_t images = 0b1001;
    /// For those two, whether the first result is an image.
    bool gives_image = true;
    /// The gradients of the inputs, from those of the results. A composite without a rule is
    /// differentiated through its expansion. See engine/ops/gradients/rule.h.
    std::vector<Symbol> (*gradient)(const Backward&) = nullptr;
    /// What the node does in a training step, or nothing where that is what it always does.
    std::vector<Symbol> (*in_training)(const Expansion&, Tape&) = nullptr;

    [[nodiscard]] constexpr Operator with(decltype(expand) expansion) const {
        Operator row = *this;
        row.expand = expansion;
        return row;
    }
    [[nodiscard]] constexpr Operator with(Takes types) const {
        Operator row = *this;
        row.takes = types;
        return row;
    }
    [[nodiscard]] constexpr Operator with(LayoutRule rule) const {
        Operator row = *this;
        row.layout = rule;
        return row;
    }
    [[nodiscard]] constexpr Operator with(LayoutRule rule, uint32_t inputs,
                                          bool result = true) const {
        Operator row = with(rule);
        row.images = inputs;
        row.gives_image = result;
        return row;
    }
    [[nodiscard]] constexpr Operator with(decltype(gradient) rule) const {
        Operator row = *this;
        row.gradient = rule;
        return row;
    }
    [[nodiscard]] constexpr Operator sampling(bool does = true) const {
        Operator row = *this;
        row.samples = does;
        return row;
    }
    [[nodiscard]] constexpr Operator hidden() const {
        Operator row = *this;
        row.internal = true;
        return row;
    }
};

/// The row of an operator that always expands.
constexpr Operator composite(std::string_view name, int min_inputs, int max_inputs,
                             std::string_view attributes, decltype(Operator::expand) expand,
                             Takes takes = Takes::AnyType) {
    return Operator{name, min_inputs, max_inputs, attributes}.with(expand).with(takes);
}

/// Null for an unknown name.
const Operator* find_operator(std::string_view name);
const Operator& operator_of(const Node& node);

/// The operators that models may use, in alphabetical order.
std::vector<const Operator*> public_operators();
/// Those, and the internal ones.
std::vector<const Operator*> all_operators();

/// Checks the number of inputs and the names of the attributes.
void check_signature(const Operator& row, size_t input_count, const Attributes& attributes);

/// Sets the types of the node's outputs.
void infer_node(Graph& graph, const Node& node, const Options& options);
/// Errors name the node.
Kernel prepare_node(Graph& graph, const Node& node, const Options& options,
                    DerivedConstants* derived = nullptr);

}  // namespace opscope::engine
