#include "engine/runtime/inputs.h"

#include <algorithm>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/passes/trace.h"
#include "engine/runtime/seeding.h"
#include "engine/runtime/session.h"

namespace opscope::engine {
namespace {

class InputNames {
public:
    explicit InputNames(const Graph& graph) {
        for (const GraphInput& input : graph.inputs) {
            positions_.emplace(graph.values[input.value].name, names_.size());
            names_.push_back(graph.values[input.value].name);
        }
    }

    [[nodiscard]] size_t size() const { return names_.size(); }
    const std::string& operator[](size_t position) const { return names_[position]; }
    [[nodiscard]] bool contains(const std::string& name) const { return positions_.contains(name); }

    [[nodiscard]] size_t position_of(const std::string& name) const {
        if (name.empty() && size() == 1) {
            return 0;
        }
        if (!contains(name)) {
            reject("{}; the model's inputs are: {}",
                   name.empty() ? "name the input" : fmt::format("there is no input '{}'", name),
                   join(names_, ", "));
        }
        return positions_.at(name);
    }

private:
    std::vector<std::string> names_;
    std::map<std::string, size_t> positions_;
};

void check_shape(const GraphInput& input, const std::string& name, const Shape& shape) {
    if (!input.shape) {
        return;
    }
    std::vector<std::string> declared;
    bool fits = shape.size() == input.shape->size();
    for (const Dimension& axis : *input.shape) {
        fits = fits && (!axis.size || *axis.size == shape[declared.size()]);
        const std::string open = axis.name.empty() ? "?" : axis.name;
        declared.push_back(axis.size ? std::to_string(*axis.size) : open);
    }
    require(fits, "input '{}' cannot have shape {}; the model takes [{}]", name, shape_text(shape),
            join(declared, ", "));
}

// Changes the element type where no meaning is lost: floats may round, but never become integers.
Tensor with_dtype(const Tensor& given, DType dtype, const std::string& name) {
    if (given.type().dtype == dtype) {
        return given;
    }
    const DType held = given.type().dtype;
    const auto is_whole = [](DType type) { return is_integer(type) || type == DType::Bool; };
    require(is_whole(held) ? is_whole(dtype) || is_float(dtype) : is_float(held) && is_float(dtype),
            "input '{}' takes {}, and the data is {}; save it as {}", name, name_of(dtype),
            name_of(held), is_whole(dtype) ? "integers" : name_of(dtype));
    Tensor result = cast(given, dtype);
    if (is_whole(dtype)) {
        const std::vector<double> values = given.to_doubles();
        const auto changed = std::ranges::mismatch(values, result.to_doubles()).in1;
        if (changed != values.end()) {
            reject("input '{}' takes {}, and the data holds {}", name, name_of(dtype), *changed);
        }
    }
    return result;
}

// Gathers the tensors named x[0], x[1] and so on, where the model has a sequence x.
Tensors with_sequences(const Graph& graph, Tensors given) {
    for (const GraphInput& input : graph.inputs) {
        NamedTensor whole{.name = graph.values[input.value].name,
                          .sequence = {std::vector<Tensor>()}};
        while (input.sequence) {
            const auto item =
                std::ranges::find(given, fmt::format("{}[{}]", whole.name, whole.sequence->size()),
                                  &NamedTensor::name);
            if (item == given.end()) {
                break;
            }
            whole.sequence->push_back(item->tensor);
            given.erase(item);
        }
        if (!whole.sequence->empty()) {
            given.push_back(std::move(whole));
        }
    }
    return given;
}

bool is_given(const NamedTensor& value) {
    return value.tensor.exists() || value.sequence || value.optional;
}

// In the graph's order, with an empty entry for each input that is not given.
Tensors arrange(const Graph& graph, const Tensors& data) {
    const Tensors given = with_sequences(graph, data);
    const InputNames names(graph);
    const bool by_position =
        given.size() == names.size() && std::ranges::none_of(given, [&](const NamedTensor& input) {
            return names.contains(input.name);
        });
    Tensors arranged(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
        arranged[i].name = names[i];
    }
    for (size_t i = 0; i < given.size(); ++i) {
        const size_t position = by_position ? i : names.position_of(given[i].name);
        const GraphInput& input = graph.inputs[position];
        NamedTensor& value = arranged[position] = given[i];
        value.name = names[position];
        if (value.tensor.exists()) {
            require(!input.sequence,
                    "input '{0}' is a sequence; name its items {0}[0], {0}[1] and so on",
                    value.name);
            check_shape(input, value.name, value.tensor.shape());
            value.tensor = with_dtype(value.tensor, input.dtype, value.name);
        }
        for (size_t item = 0; value.sequence && item < value.sequence->size(); ++item) {
            (*value.sequence)[item] = with_dtype((*value.sequence)[item], input.dtype, value.name);
        }
    }
    return arranged;
}

// The given values, and seeded ones in place of the others.
Tensors completed(const Graph& graph, Tensors tensors, const std::vector<Shape>& shapes,
                  uint64_t seed) {
    for (size_t i = 0; i < tensors.size(); ++i) {
        if (!is_given(tensors[i])) {
            tensors[i] = seeded_value(graph, graph.inputs[i], shapes[i], seed);
        }
    }
    return tensors;
}

// Tracing packs no weights, and is enough unless a shape or a branch depends on computed values.
bool can_plan(const Graph& graph, const Tensors& inputs) try {
    struct NeedsARun : std::exception {};
    try {
        Graph copy = graph;
        DerivedConstants derived;
        trace(copy, {}, inputs, derived, [](ValueId) -> Tensor { throw NeedsARun(); });
    } catch (const NeedsARun&) {
        const Session session(graph, {}, inputs);
    }
    return true;
} catch (const std::runtime_error&) {
    return false;
}

}  // namespace

Inputs make_inputs(const Graph& graph, const InputRequest& request) {
    const Tensors data = request.data.empty() ? Tensors{} : read_data(graph, request.data);
    Tensors given;
    try {
        given = arrange(graph, data);
    } catch (const InputError& error) {
        reject("{}: {}", request.data.string(), error.what());
    }

    const InputNames names(graph);
    Inputs inputs;
    std::vector<std::optional<Shape>> known(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
        if (is_given(given[i])) {
            known[i] = given[i].tensor.shape();
            continue;
        }
        inputs.generated = true;
        if (!request.data.empty()) {
            inputs.warnings.push_back(
                fmt::format("the data has no input '{}', so it was generated", names[i]));
        }
    }
    for (const auto& [name, shape] : request.shapes) {
        const size_t position = names.position_of(name);
        check_shape(graph.inputs[position], names[position], shape);
        const Tensor& tensor = given[position].tensor;
        require(!tensor.exists() || tensor.shape() == shape,
                "input '{}' has shape {} in the data, and {} in --shape; drop one of them",
                names[position], shape_text(tensor.shape()), shape_text(shape));
        known[position] = shape;
    }

    InputShapes solved =
        solve_shapes(graph, known, request.dims, [&](const std::vector<Shape>& shapes) {
            return can_plan(graph, completed(graph, given, shapes, request.seed));
        });
    inputs.tensors = completed(graph, std::move(given), solved.shapes, request.seed);
    inputs.guessed = std::move(solved.guessed);
    return inputs;
}

Tensors bind_inputs(const Graph& graph, const Tensors& given) {
    Tensors arranged = arrange(graph, given);
    for (size_t i = 0; i < arranged.size(); ++i) {
        if (!is_given(arranged[i]) && !graph.inputs[i].optional) {
            require(graph.inputs[i].sequence, "there is no data for input '{}'", arranged[i].name);
            arranged[i].sequence.emplace();
        }
    }
    return arranged;
}

}  // namespace opscope::engine
