#include "engine/convert/differences.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "engine/convert/layers.h"
#include "engine/convert/pairing.h"

namespace opscope::engine {
namespace {

// Joins the nodes without a partner that are wired together, or that feed the same place. The
// members are the first graph's nodes, then the second's, and then the exits.
class RegionFinder {
public:
    RegionFinder(const Graph& first, const Graph& second, std::vector<int> partners,
                 const std::vector<ValueId>& counterparts)
        : first_(&first),
          second_(&second),
          wiring_{Wiring(first), Wiring(second)},
          partners_(std::move(partners)),
          counterparts_(&counterparts),
          offset_(static_cast<int>(first.nodes.size())),
          changed_(first.nodes.size() + second.nodes.size()),
          parents_(changed_.size()) {
        std::iota(parents_.begin(), parents_.end(), 0);
        for (const int node : wiring_[0].computing) {
            changed_[node] = true;
        }
        for (const int node : wiring_[1].computing) {
            changed_[offset_ + node] = partners_[node] < 0;
            if (partners_[node] >= 0) {
                changed_[partners_[node]] = false;
            }
        }
    }

    std::vector<Region> run() {
        for (int side = 0; side < 2; ++side) {
            for (const int node : wiring_[side].computing) {
                for (const ValueId value : wiring_[side].read[node]) {
                    if (changed_[side * offset_ + node]) {
                        join(side * offset_ + node, side, value);
                    }
                }
            }
        }
        find_exits();
        std::map<int, Region> regions;
        for (int member = 0; member < std::ssize(parents_); ++member) {
            if (member >= std::ssize(changed_)) {
                add_exit(regions[root(member)], exits_[member - changed_.size()]);
            } else if (changed_[member]) {
                add_node(regions[root(member)], member);
            }
        }
        std::vector<Region> found;
        for (auto& [member, region] : regions) {
            if (!region.exits.empty()) {  // or nothing reads it
                found.push_back(std::move(region));
            }
        }
        return found;
    }

private:
    int root(int member) {
        while (parents_[member] != member) {
            member = parents_[member] = parents_[parents_[member]];
        }
        return member;
    }

    // With the value's writer, if that has changed.
    void join(int member, int side, ValueId value) {
        const int writer = wiring_[side].writer(value);
        if (writer >= 0 && changed_[side * offset_ + writer]) {
            parents_[root(side * offset_ + writer)] = root(member);
        }
    }

    void compare(Region::Exit place, ValueId before) {
        const bool is_given = place.value != kAbsent && before != kAbsent;
        if (is_given ? wiring_[1].constants[place.value].exists() ||
                           (*counterparts_)[place.value] == before
                     : place.value == before) {
            return;
        }
        const auto member = static_cast<int>(parents_.size());
        parents_.push_back(member);
        exits_.push_back(place);
        join(member, 0, before);
        join(member, 1, place.value);
    }

    void find_exits() {
        for (const int node : wiring_[1].computing) {
            for (size_t i = 0; partners_[node] >= 0 && i < wiring_[1].read[node].size(); ++i) {
                compare({partners_[node], i, wiring_[1].read[node][i]},
                        wiring_[0].read[partners_[node]][i]);
            }
        }
        const auto output = [](const Graph* graph, size_t i) {
            return i < graph->outputs.size() ? graph->outputs[i].value : kAbsent;
        };
        for (size_t i = 0; i < std::max(first_->outputs.size(), second_->outputs.size()); ++i) {
            compare({-1, i, output(second_, i)}, output(first_, i));
        }
    }

    void add_neighbour(Region& region, ValueId of_second) const {
        if (const int writer = wiring_[1].writer(of_second);
            writer >= 0 && partners_[writer] >= 0) {
            region.neighbours.push_back(partners_[writer]);
        }
    }

    void add_node(Region& region, int member) const {
        if (member < offset_) {
            return region.first.push_back(member);
        }
        const Node& node = second_->nodes[member - offset_];
        region.second.push_back(member - offset_);
        std::ranges::for_each(node.inputs, [&](ValueId value) { add_neighbour(region, value); });
        if (std::ranges::any_of(node.attributes.values, [](const auto& entry) {
                return std::holds_alternative<BodyPointer>(entry.second);
            })) {
            region.obstacle = "it has a branch or a loop";
        }
    }

    void add_exit(Region& region, const Region::Exit& exit) const {
        region.exits.push_back(exit);
        add_neighbour(region, exit.value);
        if (exit.node >= 0) {
            region.neighbours.push_back(exit.node);
            if (exit.input >= first_->nodes[exit.node].inputs.size()) {
                region.obstacle = "a branch or a loop reads its result";
            }
        }
        if (first_->opset != second_->opset) {
            region.obstacle = "the two files have different opsets";
        } else if (first_->inputs.size() != second_->inputs.size()) {
            region.obstacle = "the two models have different inputs";
        }
    }

    const Graph* first_;
    const Graph* second_;
    std::array<Wiring, 2> wiring_;
    std::vector<int> partners_;
    const std::vector<ValueId>* counterparts_;
    int offset_;
    std::vector<bool> changed_;
    std::vector<int> parents_;
    std::vector<Region::Exit> exits_;
};

// Each node comes as early as its inputs allow, and otherwise keeps its place.
void sort_by_wires(Graph& graph) {
    std::vector<bool> pending(graph.values.size());
    for (const Node& node : graph.nodes) {
        for (const ValueId output : node.outputs) {
            if (output != kAbsent) {
                pending[output] = true;
            }
        }
    }
    std::multimap<ValueId, Node> waiting;
    std::vector<Node> next = std::exchange(graph.nodes, {});
    std::ranges::reverse(next);
    while (!next.empty()) {
        Node node = std::move(next.back());
        next.pop_back();
        const std::vector<ValueId> read = values_read(node);
        const auto missing = std::ranges::find_if(read, [&](ValueId id) { return pending[id]; });
        if (missing != read.end()) {
            waiting.emplace(*missing, std::move(node));
            continue;
        }
        for (const ValueId output : node.outputs) {
            while (auto reader = waiting.extract(output)) {
                next.push_back(std::move(reader.mapped()));
            }
            if (output != kAbsent) {
                pending[output] = false;
            }
        }
        graph.nodes.push_back(std::move(node));
    }
    require(waiting.empty(), "the two models run these nodes in another order");
}

}  // namespace

Differences::Differences(ShapedGraph first, ShapedGraph second) {
    std::vector<int> partners = pair_nodes(first, second);
    first_ = std::move(first.graph);
    second_ = std::move(second.graph);
    counterparts_.resize(second_.values.size(), kAbsent);
    for (size_t i = 0; i < std::min(first_.inputs.size(), second_.inputs.size()); ++i) {
        const ValueId input = second_.inputs[i].value;
        const auto namesake =
            std::ranges::find(first_.inputs, second_.values[input].name,
                              [&](const GraphInput& own) { return first_.values[own.value].name; });
        counterparts_[input] =
            (namesake == first_.inputs.end() ? first_.inputs[i] : *namesake).value;
    }
    for (size_t node = 0; node < partners.size(); ++node) {
        for (size_t i = 0; partners[node] >= 0 && i < second_.nodes[node].outputs.size(); ++i) {
            if (const ValueId output = second_.nodes[node].outputs[i]; output != kAbsent) {
                counterparts_[output] = first_.nodes[partners[node]].outputs[i];
            }
        }
    }
    regions_ = RegionFinder(first_, second_, std::move(partners), counterparts_).run();
}

Graph Differences::hybrid(std::span<const size_t> chosen) const {
    Graph graph = first_;
    graph.domains.insert(second_.domains.begin(), second_.domains.end());
    const std::vector<Tensor> constants = constants_of(second_);
    std::vector<ValueId> taken = counterparts_;
    const auto take = [&](ValueId value) {
        if (value != kAbsent && taken[value] == kAbsent) {
            taken[value] = graph.add_value(second_.values[value].name + "~grafted");
            graph.values.back().constant = constants[value];
        }
        return value == kAbsent ? kAbsent : taken[value];
    };
    for (const size_t number : chosen) {
        for (const int position : regions_.at(number).second) {
            Node& node = graph.nodes.emplace_back(second_.nodes[position]);
            std::ranges::transform(node.inputs, node.inputs.begin(), take);
            std::ranges::transform(node.outputs, node.outputs.begin(), take);
        }
        for (const auto& [node, input, value] : regions_[number].exits) {
            if (node >= 0) {
                graph.nodes[node].inputs[input] = take(value);
            } else if (input < first_.outputs.size()) {
                graph.outputs[input].value = take(value);
            } else {
                const ValueId added = take(value);
                graph.outputs.push_back({graph.values[added].name, added});
            }
        }
    }
    std::erase_if(graph.outputs, [](const GraphOutput& output) { return output.value == kAbsent; });
    sort_by_wires(graph);
    prune(graph);
    return graph;
}

}  // namespace opscope::engine
