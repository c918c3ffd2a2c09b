// Sizes for the open axes of a model's inputs: the user's, then the graph's, and last a guess.
#pragma once

#include <functional>
#include <map>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// By the name of the axis. One that has none is called INPUT.POSITION, such as `x.2`.
using AxisSizes = std::map<std::string, int64_t>;

struct InputShapes {
    std::vector<Shape> shapes;  ///< in the graph's order
    AxisSizes guessed;
};

/// `known` has an entry for each input, and `dims` are the user's sizes, where `batch` stands for
/// every batch axis. Of several guesses it takes the first whose shapes the graph `accepts`.
InputShapes solve_shapes(const Graph& graph, const std::vector<std::optional<Shape>>& known,
                         const AxisSizes& dims,
                         const std::function<bool(const std::vector<Shape>&)>& accepts);

/// "the size height=224 was guessed; --dim height=N sets it". There must be at least one.
std::string guess_words(const AxisSizes& guessed);

/// An error's text, followed by those words if anything was guessed.
std::string with_guesses(std::string error, const AxisSizes& guessed);

}  // namespace opscope::engine
