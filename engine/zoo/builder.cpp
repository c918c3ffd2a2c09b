#include "engine/zoo/builder.h"

#include "engine/core/random.h"

namespace opscope::engine {

ValueId Builder::input(const std::string& name, DType dtype, std::vector<Dimension> shape) {
    graph_.inputs.push_back({graph_.add_value(name), dtype, std::move(shape)});
    return graph_.inputs.back().value;
}

ValueId Builder::weight(const std::string& name, const Shape& shape, float mean, float deviation) {
    return graph_.add_constant(name, random_floats(shape, seed_for(0, name), mean, deviation));
}

ValueId Builder::constant(Tensor tensor) {
    return graph_.add_constant(fmt::format("constant_{}", graph_.values.size()), std::move(tensor));
}

ValueId Builder::add(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                     Attributes attributes) {
    const ValueId output = graph_.add_value(name);
    graph_.nodes.push_back({.op = op,
                            .name = name,
                            .inputs = std::move(inputs),
                            .outputs = {output},
                            .attributes = std::move(attributes),
                            .sources = {static_cast<int>(graph_.nodes.size())}});
    return output;
}

Graph Builder::finish(const std::vector<ValueId>& outputs) {
    for (const ValueId output : outputs) {
        graph_.outputs.push_back({graph_.values[output].name, output});
    }
    return std::move(graph_);
}

}  // namespace opscope::engine
