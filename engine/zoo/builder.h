// Writes a graph node by node, with weights that are seeded by their names.
#pragma once

#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace opscope::engine {

class Builder {
public:
    Builder() { graph_.opset = 20; }

    ValueId input(const std::string& name, DType dtype, std::vector<Dimension> shape);
    ValueId weight(const std::string& name, const Shape& shape, float mean, float deviation);
    ValueId constant(Tensor tensor);
    ValueId list(const Shape& values) { return constant(Tensor::list(values)); }

    /// Adds a node with one output, which is named as the node is.
    ValueId add(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                Attributes attributes = {});

    Graph finish(const std::vector<ValueId>& outputs);

private:
    Graph graph_;
};

}  // namespace opscope::engine
