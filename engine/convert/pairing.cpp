#include "engine/convert/pairing.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/files.h"
#include "engine/convert/layers.h"

namespace opscope::engine {
namespace {

std::string content_mark(const Tensor& tensor) {
    return text_hash({tensor.data<char>(), tensor.type().bytes()});
}

// Indices and small constants, such as an exponent, can choose the kernel. Weights cannot.
std::string tensor_mark(const Tensor& tensor) {
    const bool decides = tensor.type().count() == 1 || tensor.type().dtype == DType::I64;
    return tensor.type().text() + (decides ? content_mark(tensor) : "");
}

// NOLINTBEGIN(misc-no-recursion): readers bound the depth of subgraphs
std::string operator_mark(const Node& node);

struct AttributeMark {
    std::string operator()(const Tensor& tensor) const { return tensor_mark(tensor); }
    std::string operator()(const BodyPointer& body) const {
        std::string mark;
        for (const Node& node : body->nodes) {
            mark += operator_mark(node);
        }
        return mark;
    }
    std::string operator()(const auto& value) const { return fmt::format("{}", value); }
};

std::string operator_mark(const Node& node) {
    std::string mark = fmt::format("{}/{}", node.op, node.outputs.size());
    for (const auto& [name, value] : node.attributes.values) {
        mark += fmt::format(" {}={}", name, std::visit(AttributeMark{}, value));
    }
    return mark;
}
// NOLINTEND(misc-no-recursion)

struct MarkedGraph {
    explicit MarkedGraph(const ShapedGraph& shaped)
        : graph(&shaped.graph),
          wiring(shaped.graph),
          work(graph->nodes.size()),
          weights(work.size()),
          names(work.size()),
          partners(work.size(), -1) {
        const auto shape_of = [&](int node) {
            return node < 0 ? Shape{} : shaped.sources[graph->nodes[node].sources.front()].shape;
        };
        for (const int node : wiring.computing) {
            work[node] = fmt::format("{} {}", operator_mark(graph->nodes[node]), shape_of(node));
            names[node] = graph->nodes[node].name;
            for (const ValueId value : wiring.read[node]) {
                const Tensor constant = value == kAbsent ? Tensor() : wiring.constants[value];
                work[node] += constant.exists()
                                  ? " " + tensor_mark(constant)
                                  : fmt::format(" {}", shape_of(wiring.writer(value)));
                weights[node] += constant.exists() ? content_mark(constant) : "";
            }
        }
    }

    const Graph* graph;
    Wiring wiring;
    std::vector<std::string> work;  // equal for partners
    std::vector<std::string> weights;
    std::vector<std::string> names;
    std::vector<int> partners;
};

// From the nodes that are unmistakable, along the wires.
class Pairer {
public:
    Pairer(const ShapedGraph& first, const ShapedGraph& second)
        : sides_{MarkedGraph(first), MarkedGraph(second)} {}

    std::vector<int> run() {
        pair_unique(&MarkedGraph::weights);
        const Graph& first = *sides_[0].graph;
        const Graph& second = *sides_[1].graph;
        for (size_t i = 0; i < std::min(first.outputs.size(), second.outputs.size()); ++i) {
            pair_writers(first.outputs[i].value, second.outputs[i].value);
        }
        for (size_t i = 0; i < std::min(first.inputs.size(), second.inputs.size()); ++i) {
            pair_readers(first.inputs[i].value, second.inputs[i].value);
        }
        spread();
        pair_unique(&MarkedGraph::names);
        spread();
        return sides_[1].partners;
    }

private:
    using Candidates = std::map<std::string, std::array<std::vector<int>, 2>>;

    void pair(int first, int second) {
        if (first >= 0 && second >= 0 && sides_[0].partners[first] < 0 &&
            sides_[1].partners[second] < 0 && sides_[0].work[first] == sides_[1].work[second]) {
            sides_[0].partners[first] = second;
            sides_[1].partners[second] = first;
            paired_.emplace_back(first, second);
        }
    }

    void pair_in_order(const Candidates& candidates, size_t most) {
        for (const auto& [mark, nodes] : candidates) {
            const bool is_clear = nodes[0].size() == nodes[1].size() && nodes[0].size() <= most;
            for (size_t i = 0; is_clear && i < nodes[0].size(); ++i) {
                pair(nodes[0][i], nodes[1][i]);
            }
        }
    }

    void pair_unique(std::vector<std::string> MarkedGraph::* marks) {
        Candidates candidates;
        for (size_t side = 0; side < 2; ++side) {
            const MarkedGraph& own = sides_[side];
            for (const int node : own.wiring.computing) {
                if (own.partners[node] < 0 && !(own.*marks)[node].empty()) {
                    candidates[own.work[node] + (own.*marks)[node]][side].push_back(node);
                }
            }
        }
        pair_in_order(candidates, 1);
    }

    void pair_writers(ValueId first, ValueId second) {
        pair(sides_[0].wiring.writer(first), sides_[1].wiring.writer(second));
    }

    void pair_readers(ValueId first, ValueId second) {
        Candidates candidates;
        for (size_t side = 0; side < 2 && first != kAbsent && second != kAbsent; ++side) {
            const MarkedGraph& own = sides_[side];
            for (const int node : own.wiring.readers[side == 0 ? first : second]) {
                if (own.partners[node] < 0) {
                    candidates[own.work[node]][side].push_back(node);
                }
            }
        }
        pair_in_order(candidates, SIZE_MAX);
    }

    // Breadth first, so that a node is paired from its nearest certain neighbour.
    void spread() {
        for (; next_ < paired_.size(); ++next_) {
            const auto [first, second] = paired_[next_];
            for (size_t i = 0; i < sides_[0].wiring.read[first].size(); ++i) {
                pair_writers(sides_[0].wiring.read[first][i], sides_[1].wiring.read[second][i]);
            }
            const std::vector<ValueId>& outputs = sides_[0].graph->nodes[first].outputs;
            for (size_t i = 0; i < outputs.size(); ++i) {
                pair_readers(outputs[i], sides_[1].graph->nodes[second].outputs[i]);
            }
        }
    }

    std::array<MarkedGraph, 2> sides_;
    std::vector<std::pair<int, int>> paired_;
    size_t next_ = 0;
};

}  // namespace

Wiring::Wiring(const Graph& graph)
    : constants(constants_of(graph)),
      writers(constants.size(), -1),
      readers(constants.size()),
      read(graph.nodes.size()) {
    for (int position = 0; position < std::ssize(graph.nodes); ++position) {
        const Node& node = graph.nodes[position];
        if (node.outputs.empty() ||
            (node.outputs[0] != kAbsent && constants[node.outputs[0]].exists())) {
            continue;
        }
        computing.push_back(position);
        read[position] = node.inputs;
        const std::vector<ValueId> all = values_read(node);
        const auto given = std::ssize(node.inputs) - std::ranges::count(node.inputs, kAbsent);
        read[position].insert(read[position].end(), all.begin() + given, all.end());
        for (const ValueId value : all) {
            readers[value].push_back(position);
        }
        for (const ValueId value : node.outputs) {
            if (value != kAbsent) {
                writers[value] = position;
            }
        }
    }
}

std::vector<int> pair_nodes(const ShapedGraph& first, const ShapedGraph& second) {
    return Pairer(first, second).run();
}

}  // namespace opscope::engine
