#include "engine/runtime/inputs.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/core/random.h"
#include "engine/kernels/scalar.h"

namespace opscope::engine {
namespace {

using Sizes = std::map<std::string, int64_t>;

std::vector<std::string> input_names(const Graph& graph) {
    std::vector<std::string> names;
    names.reserve(graph.inputs.size());
    for (const GraphInput& input : graph.inputs) {
        names.push_back(graph.values[input.value].name);
    }
    return names;
}

size_t position_of(const std::vector<std::string>& names, const std::string& name) {
    if (name.empty() && names.size() == 1) {
        return 0;
    }
    const auto found = std::ranges::find(names, name);
    if (found == names.end()) {
        reject("{}; the model's inputs are: {}",
               name.empty() ? "name the input" : fmt::format("there is no input '{}'", name),
               join(names, ", "));
    }
    return found - names.begin();
}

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
    require(is_float(dtype) || !is_float(given.type().dtype),
            "input '{}' takes {}, and the data is {}; save it as integers", name, name_of(dtype),
            name_of(given.type().dtype));
    const Tensor result({dtype, given.shape()});
    visit_dtype(dtype, [&]<typename T>(T) {
        if constexpr (std::is_floating_point_v<T>) {
            std::ranges::transform(given.to_doubles(), result.data<T>(), convert<T, double>);
        } else {
            std::ranges::transform(given.to_integers(), result.data<T>(), [&](int64_t value) {
                require(std::in_range<T>(value) && (dtype != DType::Bool || value <= 1),
                        "input '{}' takes {}, and the data holds {}", name, name_of(dtype), value);
                return static_cast<T>(value);
            });
        }
    });
    return result;
}

// In the graph's order, with a tensor that does not exist for each input that is not given.
Tensors arrange(const Graph& graph, const Tensors& given, Sizes& sizes) {
    const std::vector<std::string> names = input_names(graph);
    const bool by_position =
        given.size() == names.size() && std::ranges::none_of(given, [&](const NamedTensor& input) {
            return std::ranges::count(names, input.name) > 0;
        });
    Tensors arranged(names.size());
    for (size_t i = 0; i < names.size(); ++i) {
        arranged[i].name = names[i];
    }
    for (size_t i = 0; i < given.size(); ++i) {
        const size_t position = by_position ? i : position_of(names, given[i].name);
        const GraphInput& input = graph.inputs[position];
        check_shape(input, names[position], given[i].tensor.shape(), sizes);
        arranged[position].tensor = with_dtype(given[i].tensor, input.dtype, names[position]);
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
        } else if (shape.empty()) {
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

// The rows of the smallest constant table that the input's elements index, or 0.
int64_t indexed_rows(const Graph& graph, ValueId input) {
    static const std::set<std::string> passing{"Cast",     "Expand",    "Flatten",
                                               "Identity", "Reshape",   "Slice",
                                               "Squeeze",  "Transpose", "Unsqueeze"};
    std::set<ValueId> same{input};
    int64_t rows = 0;
    for (const Node& node : graph.nodes) {
        if (passing.contains(node.op) && same.contains(node.input(0))) {
            same.insert(node.outputs.begin(), node.outputs.end());
            same.erase(kAbsent);
        } else if (node.op == "Gather" && same.contains(node.input(1)) &&
                   graph.is_constant(node.input(0)) && node.attributes.integer("axis", 0) == 0 &&
                   graph.type(node.input(0)).rank() > 0) {
            const int64_t size = graph.type(node.input(0)).shape[0];
            rows = rows == 0 ? size : std::min(rows, size);
        }
    }
    return rows;
}

Tensor seeded(const Graph& graph, const GraphInput& input, const Shape& shape, uint64_t seed) {
    const std::string& name = graph.values[input.value].name;
    seed = seed_for(seed, name);
    const bool mask = to_lower(name).find("mask") != std::string::npos;
    if (is_float(input.dtype)) {
        return with_dtype(random_floats(shape, seed, mask ? 1 : 0, mask ? 0 : 1), input.dtype,
                          name);
    }
    // Ones are valid as masks, lengths and divisors alike.
    int64_t limit = mask ? 0 : indexed_rows(graph, input.value);
    if (!mask && limit == 0 && input.dtype == DType::U8) {
        limit = 256;  // pixels
    }
    const int64_t most = visit_dtype(input.dtype, []<typename T>(T) {
        return convert<int64_t>(static_cast<double>(std::numeric_limits<T>::max()) + 1);
    });
    const Tensor values = random_integers(shape, seed, std::clamp<int64_t>(limit, 1, most));
    if (limit == 0 || input.dtype == DType::Bool) {
        std::ranges::fill(values.span<int64_t>(), 1);
    }
    return with_dtype(values, input.dtype, name);
}

}  // namespace

Inputs make_inputs(const Graph& graph, const InputRequest& request) {
    Sizes sizes;
    Inputs inputs;
    const Tensors data = request.data.empty() ? Tensors{} : read_data(request.data);
    try {
        inputs.tensors = arrange(graph, data, sizes);
    } catch (const InputError& error) {
        reject("{}: {}", request.data.string(), error.what());
    }

    const std::vector<std::string> names = input_names(graph);
    std::map<size_t, Shape> shapes;
    for (const auto& [name, shape] : request.shapes) {
        const size_t position = position_of(names, name);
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
        if (inputs.tensors[i].tensor.exists()) {
            continue;
        }
        const Shape shape = shapes.contains(i)
                                ? shapes[i]
                                : default_shape(graph.inputs[i], names[i], sizes, inputs.warnings);
        try {
            inputs.tensors[i].tensor = seeded(graph, graph.inputs[i], shape, request.seed);
        } catch (const InputError& error) {
            reject("input '{}': {}", names[i], error.what());
        }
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
    for (const NamedTensor& input : arranged) {
        require(input.tensor.exists(), "there is no data for input '{}'", input.name);
    }
    return arranged;
}

}  // namespace opscope::engine
