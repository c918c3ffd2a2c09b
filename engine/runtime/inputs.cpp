#include "engine/runtime/inputs.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/runtime/seeding.h"

namespace opscope::engine {
namespace {

using Sizes = std::map<std::string, int64_t>;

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

// Checks a shape against the model's, and notes the sizes that it gives to named dimensions.
void check_shape(const GraphInput& input, const std::string& name, const Shape& shape,
                 Sizes& sizes) {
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
    for (size_t i = 0; i < shape.size(); ++i) {
        if (const Dimension& axis = (*input.shape)[i]; !axis.size && !axis.name.empty()) {
            sizes.emplace(axis.name, shape[i]);
        }
    }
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
Tensors arrange(const Graph& graph, const Tensors& data, Sizes& sizes) {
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
            check_shape(input, value.name, value.tensor.shape(), sizes);
            value.tensor = with_dtype(value.tensor, input.dtype, value.name);
        }
        for (size_t item = 0; value.sequence && item < value.sequence->size(); ++item) {
            (*value.sequence)[item] = with_dtype((*value.sequence)[item], input.dtype, value.name);
        }
    }
    return arranged;
}

// Checks the names, and lets `batch` stand for whatever the model calls its open first axes.
Sizes resolved_dims(const Graph& graph, Sizes dims) {
    std::set<std::string> open;
    for (const GraphInput& input : graph.inputs) {
        const std::vector<Dimension> axes = input.shape.value_or(std::vector<Dimension>{});
        for (const Dimension& axis : axes) {
            if (!axis.size && !axis.name.empty()) {
                open.insert(axis.name);
            }
        }
        if (!axes.empty() && !axes[0].size) {
            open.insert("batch");
            if (dims.contains("batch") && !axes[0].name.empty()) {
                dims.emplace(axes[0].name, dims["batch"]);
            }
        }
    }
    for (const auto& [name, size] : dims) {
        require(open.contains(name), "there is no open dimension '{}'; {}", name,
                open.empty()
                    ? "the model has no named ones"
                    : "the model has: " + join(std::vector(open.begin(), open.end()), ", "));
    }
    return dims;
}

// Recurrent states have their batch second: (layers, batch, width), with only that axis open.
bool is_batch_axis(const std::vector<Dimension>& axes, size_t position) {
    const bool state = position == 1 && axes.size() == 3 && axes[0].size.value_or(0) > 1 &&
                       axes[2].size && axes[1].name.empty();
    return state || to_lower(axes[position].name).starts_with("batch");
}

Shape default_shape(const GraphInput& input, const std::string& name, Sizes& sizes,
                    std::vector<std::string>& warnings) {
    if (!input.shape) {
        reject("input '{}' has no shape in the model; pass --shape {}=SHAPE", name, name);
    }
    Shape shape;
    for (const Dimension& axis : *input.shape) {
        if (axis.size) {
            shape.push_back(*axis.size);
        } else if (sizes.contains(axis.name)) {
            shape.push_back(sizes[axis.name]);
        } else if (shape.empty() || is_batch_axis(*input.shape, shape.size())) {
            shape.push_back(sizes.contains("batch") ? sizes["batch"] : 1);
        } else if (axis.usual > 0) {
            shape.push_back(axis.usual);
        } else {
            const bool image = input.shape->size() == 4 && shape.size() >= 2;
            shape.push_back(image ? 224 : 128);
            warnings.push_back(
                axis.name.empty()
                    ? fmt::format(
                          "axis {} of input '{}' is open and was set to {}; --shape sets it",
                          shape.size() - 1, name, shape.back())
                    : fmt::format("dimension '{0}' is open and was set to {1}; --dim {0}=N sets it",
                                  axis.name, shape.back()));
        }
        if (!axis.size && !axis.name.empty()) {
            sizes.emplace(axis.name, shape.back());
        }
    }
    return shape;
}

NamedTensor seeded(const Graph& graph, const GraphInput& input, const Shape& shape, uint64_t seed) {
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

}  // namespace

Inputs make_inputs(const Graph& graph, const InputRequest& request) {
    Sizes sizes;
    Inputs inputs;
    const Tensors data = request.data.empty() ? Tensors{} : read_data(graph, request.data);
    try {
        inputs.tensors = arrange(graph, data, sizes);
    } catch (const InputError& error) {
        reject("{}: {}", request.data.string(), error.what());
    }

    const InputNames names(graph);
    std::map<size_t, Shape> shapes;
    for (const auto& [name, shape] : request.shapes) {
        const size_t position = names.position_of(name);
        check_shape(graph.inputs[position], names[position], shape, sizes);
        const Tensor& given = inputs.tensors[position].tensor;
        require(!given.exists() || given.shape() == shape,
                "input '{}' has shape {} in the data, and {} in --shape; drop one of them",
                names[position], shape_text(given.shape()), shape_text(shape));
        shapes[position] = shape;
    }
    for (const auto& [name, size] : resolved_dims(graph, request.dims)) {
        const int64_t settled = sizes.emplace(name, size).first->second;
        require(settled == size, "--dim {}={} disagrees with an input's shape, which makes it {}",
                name, size, settled);
    }

    for (size_t i = 0; i < names.size(); ++i) {
        if (is_given(inputs.tensors[i])) {
            continue;
        }
        const Shape shape = shapes.contains(i)
                                ? shapes[i]
                                : default_shape(graph.inputs[i], names[i], sizes, inputs.warnings);
        inputs.tensors[i] = seeded(graph, graph.inputs[i], shape, request.seed);
        if (!request.data.empty()) {
            inputs.warnings.push_back(
                fmt::format("the data has no input '{}', so it was generated", names[i]));
        }
    }
    return inputs;
}

Tensors bind_inputs(const Graph& graph, const Tensors& given) {
    Sizes sizes;
    Tensors arranged = arrange(graph, given, sizes);
    for (size_t i = 0; i < arranged.size(); ++i) {
        if (!is_given(arranged[i]) && !graph.inputs[i].optional) {
            require(graph.inputs[i].sequence, "there is no data for input '{}'", arranged[i].name);
            arranged[i].sequence.emplace();
        }
    }
    return arranged;
}

}  // namespace opscope::engine
