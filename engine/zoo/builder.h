// Writes a graph node by node, with weights that are seeded by their names.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace opscope::engine {

using ValueIds = std::vector<ValueId>;

class Builder {
public:
    /// A hollow graph has nodes in place of its weights. It is for tracing, and costs no memory.
    enum class Weights : uint8_t { Seeded, Hollow };

    explicit Builder(Weights weights = Weights::Seeded) : weights_(weights) { graph_.opset = 20; }

    ValueId input(const std::string& name, DType dtype, std::vector<Dimension> shape);
    ValueId weight(const std::string& name, const Shape& shape, float mean, float deviation);
    /// Seeded as a weight is, but no parameter: training does not learn it.
    ValueId statistic(const std::string& name, const Shape& shape, float mean, float deviation);
    ValueId constant(Tensor tensor);
    ValueId list(const Shape& values) { return constant(Tensor::list(values)); }
    ValueId number(float value) { return constant(Tensor::scalar(value)); }
    ValueId integer(int64_t value) { return constant(Tensor::list({value}).reshaped({})); }

    /// Adds a node with one output, which is named as the node is.
    ValueId add(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                Attributes attributes = {});
    /// Adds one whose outputs have names of their own.
    ValueIds add_all(const std::string& op, const std::string& name, ValueIds inputs,
                     const std::vector<std::string>& outputs, Attributes attributes = {});

    /// A subgraph of the nodes that `write` adds. It gets the inputs, and gives the outputs.
    BodyPointer body(const std::vector<std::string>& inputs,
                     const std::function<ValueIds(const ValueIds&)>& write);

    /// The elements of all weights so far.
    [[nodiscard]] int64_t parameters() const { return parameters_; }

    Graph finish(const std::vector<ValueId>& outputs);

private:
    Graph graph_;
    Weights weights_;
    int nodes_ = 0;
    int64_t parameters_ = 0;
};

/// Adds nodes that need no names of their own: they become PREFIX.add_3 and the like.
class Formula {
public:
    Formula(Builder& net, std::string prefix) : net_(&net), prefix_(std::move(prefix)) {}

    ValueId operator()(const std::string& op, ValueIds inputs, AttributeMap attributes = {});

    ValueId reshape(ValueId x, const Shape& to) { return (*this)("Reshape", {x, net_->list(to)}); }
    ValueId transpose(ValueId x, const Shape& order) {
        return (*this)("Transpose", {x}, {{"perm", order}});
    }
    ValueId unsqueeze(ValueId x, int64_t axis) {
        return (*this)("Unsqueeze", {x, net_->list({axis})});
    }
    ValueId concat(ValueIds parts, int64_t axis) {
        return (*this)("Concat", std::move(parts), {{"axis", axis}});
    }
    ValueId cast(ValueId x, DType to) {
        return (*this)("Cast", {x}, {{"to", static_cast<int64_t>(to)}});
    }
    ValueId slice(ValueId x, int64_t axis, int64_t start, int64_t end) {
        return (*this)("Slice", {x, net_->list({start}), net_->list({end}), net_->list({axis})});
    }
    /// One position along an axis, without that axis.
    ValueId pick(ValueId x, int64_t axis, int64_t position) {
        return (*this)("Gather", {x, net_->integer(position)}, {{"axis", axis}});
    }
    ValueId sum(ValueId x, int64_t axis, bool keep) {
        return (*this)("ReduceSum", {x, net_->list({axis})}, {{"keepdims", int64_t{keep ? 1 : 0}}});
    }
    /// The size of the first axis, as a list of one.
    ValueId length(ValueId x) { return (*this)("Shape", {x}, {{"end", int64_t{1}}}); }
    /// With a Euclidean norm of 1 along the axis.
    ValueId normalized(ValueId x, int64_t axis);

    [[nodiscard]] Builder& net() const { return *net_; }
    /// A name that no node of this formula has yet.
    std::string next_name(const std::string& op);

private:
    Builder* net_;
    std::string prefix_;
    int count_ = 0;
};

}  // namespace opscope::engine
