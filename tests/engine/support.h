// Running small graphs under every build.
#pragma once

#include <cmath>

#include "engine/core/random.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/builder.h"
#include "tests/support.h"

namespace opscope::engine {

inline std::vector<Options> every_build() {
    std::vector<Options> builds;
    for (const BackendKind backend : {Options{}.backend, BackendKind::OpenBlas}) {
        builds.push_back({.index = IndexWidth::Bits32, .backend = backend, .threads = 1});
        builds.push_back({.index = IndexWidth::Bits64, .backend = backend, .threads = 2});
    }
    builds.push_back({.threads = 2, .kernels = Kernels::Library});
    return builds;
}

inline ValueId fixed_input(Builder& net, const std::string& name, const Shape& shape,
                           DType dtype = DType::F32) {
    std::vector<Dimension> axes;
    for (const int64_t size : shape) {
        axes.push_back({size});
    }
    return net.input(name, dtype, axes);
}

inline Tensors seeded_inputs(const Graph& graph) {
    return make_inputs(graph, {}).tensors;
}

/// Runs twice, so that a kernel which spoils an input or relies on fresh memory shows.
inline Tensors outputs_of(Session& session) {
    session.plan().run();
    session.plan().run();
    return session.plan().outputs();
}

inline Tensors outputs_of(const Graph& graph, const Options& options, const Tensors& inputs) {
    Session session(graph, options, inputs);
    return outputs_of(session);
}

inline std::vector<std::string> step_types(const Session& session) {
    std::vector<std::string> types;
    for (const Node& node : session.plan().graph().nodes) {
        types.push_back(node.type());
    }
    return types;
}

/// The largest difference, over the largest expected magnitude. Infinite for NaN or another size.
inline double relative_error(const Tensor& actual, const std::vector<double>& expected) {
    const std::vector<double> values = actual.to_doubles();
    double error = values.size() == expected.size() ? 0 : INFINITY;
    double size = 1e-30;
    for (size_t i = 0; i < std::min(values.size(), expected.size()); ++i) {
        error =
            std::isnan(values[i]) ? INFINITY : std::max(error, std::abs(values[i] - expected[i]));
        size = std::max(size, std::abs(expected[i]));
    }
    return error / size;
}

/// The coordinates of an element, from its position in a plain tensor.
inline Shape coordinates(int64_t position, const Shape& shape) {
    Shape at(shape.size());
    for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
        at[axis] = position % shape[axis];
    }
    return at;
}

/// The element of a plain tensor that these coordinates read under broadcasting.
inline double element(const Tensor& tensor, const Shape& at) {
    int64_t position = 0;
    const size_t skipped = at.size() - tensor.shape().size();
    for (size_t axis = 0; axis < tensor.shape().size(); ++axis) {
        position = position * tensor.shape()[axis] + at[skipped + axis] % tensor.shape()[axis];
    }
    return tensor.data<float>()[position];
}

/// A result by its definition, one element at a time.
template <typename Formula>
std::vector<double> tabulate(const Shape& shape, const Formula& formula) {
    std::vector<double> values(element_count(shape));
    for (int64_t i = 0; i < std::ssize(values); ++i) {
        values[i] = formula(coordinates(i, shape));
    }
    return values;
}

}  // namespace opscope::engine
