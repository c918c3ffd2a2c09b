// What an operator's *expand* function is given: one node, with symbols for its inputs.
#pragma once

#include <array>

#include "engine/ops/operator.h"
#include "engine/ops/symbol.h"

namespace opscope::engine {

class Expansion {
public:
    Expansion(Emitter& emitter, const Node& node, Symbols inputs)
        : emitter_(&emitter), node_(&node), inputs_(std::move(inputs)) {}

    [[nodiscard]] Emitter& emitter() const { return *emitter_; }
    [[nodiscard]] const std::string& op() const { return node_->op; }
    [[nodiscard]] const Attributes& attributes() const { return node_->attributes; }
    [[nodiscard]] int opset() const { return node_->opset; }

    [[nodiscard]] const Symbols& inputs() const { return inputs_; }
    [[nodiscard]] bool has(size_t i) const { return i < inputs_.size() && inputs_[i]; }
    [[nodiscard]] const Symbol& in(size_t i) const {
        require(has(i), "input {} is missing", i);
        return inputs_[i];
    }
    /// An input that may be left out.
    [[nodiscard]] Symbol optional(size_t i) const { return has(i) ? inputs_[i] : Symbol(); }
    /// A list that old opsets give as an attribute, and new ones as an input.
    [[nodiscard]] std::optional<Shape> integers(std::string_view attribute, size_t input) const {
        if (attributes().has(attribute)) {
            return attributes().get<Shape>(attribute);
        }
        return has(input) ? std::optional(in(input).integers()) : std::nullopt;
    }
    /// The attribute `axis`, as an axis of the first input.
    [[nodiscard]] int axis(int64_t fallback) const {
        return in(0).axis(attributes().integer("axis", fallback));
    }
    /// An attribute that names an element type.
    [[nodiscard]] DType dtype(std::string_view attribute, DType fallback) const {
        const int64_t code = attributes().integer(attribute, 0);
        return code == 0 ? fallback : dtype_from_onnx(code);
    }
    /// Those of the attributes, separated by spaces, that the node has.
    [[nodiscard]] AttributeMap some(std::string_view names) const;

    [[nodiscard]] size_t output_count() const { return node_->outputs.size(); }
    /// An output that is not wanted may be left out of the result, or be a default symbol.
    [[nodiscard]] bool wants(size_t i) const {
        return i < output_count() && node_->outputs[i] != kAbsent;
    }

    [[nodiscard]] Symbol constant(Tensor tensor) const {
        return emitter_->add("Constant", {}, {{"value", std::move(tensor)}}, 1)[0];
    }
    [[nodiscard]] Symbol list(const Shape& values) const { return constant(Tensor::list(values)); }
    [[nodiscard]] Symbol integer(int64_t value) const {
        return constant(Tensor::list({value}).reshaped({}));
    }
    /// This operator again, on other inputs.
    [[nodiscard]] Symbols again(Symbols inputs, AttributeMap attributes) const {
        return emitter_->add(op(), std::move(inputs), std::move(attributes), output_count());
    }
    void warn(std::string text) const { emitter_->graph().warn(std::move(text)); }

private:
    Emitter* emitter_;
    const Node* node_;
    Symbols inputs_;
};

}  // namespace opscope::engine
