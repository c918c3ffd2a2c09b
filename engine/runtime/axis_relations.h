// What a graph's nodes say about the open axes of its inputs. This only proposes sizes: it follows
// the axes through the usual operators, and loses them at any other.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "engine/graph/graph.h"

namespace opscope::engine {

/// A size as a sum of products of open axes, which go by their numbers.
struct Formula {
    std::map<std::vector<int>, double> terms;  ///< each product's factor, which is never 0

    static Formula number(double value) { return term({}, value); }
    static Formula axis(int number) { return term({number}, 1); }
    static Formula term(std::vector<int> axes, double factor);

    bool operator==(const Formula&) const = default;
};

Formula operator+(Formula a, const Formula& b);
Formula operator-(const Formula& a, const Formula& b);
Formula operator*(const Formula& a, const Formula& b);

enum class AxisUse : uint8_t { Unknown, Batch, Length, Side, Channels };

struct AxisRelations {
    std::vector<Formula> zeros;  ///< differences between sizes that should agree, in running order
    std::map<int, AxisUse> uses;
};

/// `shapes` has the sizes of each of the graph's inputs, where its rank is known.
AxisRelations relate_axes(const Graph& graph,
                          const std::vector<std::optional<std::vector<Formula>>>& shapes);

}  // namespace opscope::engine
