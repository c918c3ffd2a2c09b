// The operator table: one row for each operator, and what a row's functions are given.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "engine/core/options.h"
#include "engine/graph/graph.h"
#include "engine/kernels/activation.h"
#include "engine/kernels/kernel.h"

namespace opscope::engine {

/// One node, seen in its graph.
class Context {
public:
    Context(Graph& graph, const Node& node, const Options& options)
        : graph_(&graph), node_(&node), options_(&options) {}

    [[nodiscard]] const Node& node() const { return *node_; }
    [[nodiscard]] const Attributes& attributes() const { return node_->attributes; }
    [[nodiscard]] const Options& options() const { return *options_; }
    [[nodiscard]] IndexWidth index() const { return options_->index; }
    [[nodiscard]] int64_t opset() const { return graph_->opset; }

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
    /// The elements of an input that decides a shape. Throws if only a run would compute them.
    [[nodiscard]] const Tensor& known(int input) const;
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
    /// Made only by passes. A model file cannot name it.
    bool internal = false;
};

/// Null for an unknown name.
const Operator* find_operator(std::string_view name);
const Operator& operator_of(const Node& node);

/// The operators that models may use, in alphabetical order.
std::vector<std::string> operator_names();

/// Checks the node against its row, and sets the types of its outputs. Errors name the node.
void infer_node(Graph& graph, const Node& node, const Options& options);
Kernel prepare_node(Graph& graph, const Node& node, const Options& options);

}  // namespace opscope::engine
