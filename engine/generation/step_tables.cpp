// The part of phases.h that finds what changes from step to step, and tabulates it.
#include <algorithm>
#include <set>

#include "engine/generation/phases.h"
#include "engine/ops/decoding/decoding.h"

namespace opscope::engine {
namespace {

bool reads_only_types(const Node& node) {
    return node.op == "Shape" || node.op == "Size";
}

// These give a tensor that has an axis of keys that axis in full, as the last step has it.
bool is_shape_operand(const Node& node, size_t input) {
    return input == 1 && (node.op == "Reshape" || node.op == "Expand" || node.op == kPastOfCache);
}

Tensor scalar_of(int64_t value) {
    return Tensor::list({value}).reshaped({});
}

// Sizes that grow evenly with the past.
struct Growth {
    ValueId value = kAbsent;
    Tensor first;
    Shape per_step;

    [[nodiscard]] bool grows() const { return per_step != Shape(per_step.size()); }
    [[nodiscard]] Tensor at(int64_t step) const {
        Shape sizes = first.to_integers();
        for (size_t i = 0; i < sizes.size(); ++i) {
            sizes[i] += step * per_step[i];
        }
        return Tensor::integers(first.shape(), sizes);
    }
};

// One value in every step. Where its last axis grows, an earlier step's is the start of each row.
class StepTable {
public:
    StepTable(std::string name, Tensor last, int64_t steps)
        : name_(std::move(name)), last_(std::move(last)), steps_(steps) {}

    void note(int64_t step, const Tensor& own) {
        if (own == last_) {
            return;
        }
        const Shape& full = last_.shape();
        require(
            own.shape().size() == full.size() &&
                (full.empty() || (std::equal(full.begin(), full.end() - 1, own.shape().begin()) &&
                                  own.shape().back() <= full.back())),
            "'{}' changes its shape from token to token, from {} to {}", name_, own.type().text(),
            last_.type().text());
        const auto row_bytes = [](const Tensor& tensor) {
            return (tensor.shape().empty() ? 1 : tensor.shape().back()) *
                   size_of(tensor.type().dtype);
        };
        const size_t length = row_bytes(own);
        const size_t stride = row_bytes(last_);
        for (size_t row = 0; length > 0 && row * stride < last_.type().bytes(); ++row) {
            const std::byte* from = own.data() + row * length;
            if (!std::equal(from, from + length, last_.data() + row * stride)) {
                std::copy_n(from, length, rows_of(step) + row * stride);
            }
        }
    }

    /// None if the last step's value serves them all.
    [[nodiscard]] const Tensor& table() const { return table_; }

private:
    std::byte* rows_of(int64_t step) {
        const size_t bytes = last_.type().bytes();
        if (!table_.exists()) {
            TensorType type = last_.type();
            type.shape.insert(type.shape.begin(), steps_);
            table_ = Tensor(type);
            for (int64_t i = 0; i < steps_; ++i) {
                std::copy_n(last_.data(), bytes, table_.data() + i * bytes);
            }
        }
        return table_.data() + step * bytes;
    }

    std::string name_;
    Tensor last_;
    int64_t steps_;
    Tensor table_;
};

class Tabulator {
public:
    Tabulator(Draft& draft, ValueId length, const Extents& extents)
        : draft_(&draft),
          graph_(&draft.graph),
          extents_(extents),
          is_data_(graph_->values.size()),
          growths_{{length, scalar_of(extents.prompt), {1}}} {}

    void run(const Tensors& inputs) {
        measure_growth(mark_data(), inputs);
        const std::vector<ValueId> frontier = find_frontier();
        if (frontier.empty()) {
            return;
        }
        const std::vector<StepTable> tables = tables_of(frontier);
        std::map<ValueId, ValueId> looked_up;
        std::vector<Node> own = std::exchange(graph_->nodes, {});
        for (size_t i = 0; i < frontier.size(); ++i) {
            if (const std::string name = graph_->values[frontier[i]].name;
                tables[i].table().exists()) {
                looked_up[frontier[i]] =
                    draft_->add("Gather", name + ":step",
                                {graph_->add_constant(name + ":steps", tables[i].table()),
                                 draft_->input(kStepNumber)});
            }
        }
        for (Node& node : own) {
            for (size_t i = 0; computes_data(node) && i < node.inputs.size(); ++i) {
                if (looked_up.contains(node.inputs[i]) && !is_shape_operand(node, i)) {
                    node.inputs[i] = looked_up[node.inputs[i]];
                }
            }
            graph_->nodes.push_back(std::move(node));
        }
    }

private:
    [[nodiscard]] static bool reads_any(const Node& node, const std::vector<bool>& marks) {
        return std::ranges::any_of(values_read(node),
                                   [&](ValueId id) { return id < std::ssize(marks) && marks[id]; });
    }
    static void mark_outputs(const Node& node, std::vector<bool>& marks) {
        for (const ValueId id : node.outputs) {
            if (id != kAbsent) {
                marks[id] = true;
            }
        }
    }
    [[nodiscard]] bool computes_data(const Node& node) const {
        return !reads_only_types(node) && reads_any(node, is_data_);
    }

    // Data is what depends on the tokens or the caches. Gives the shapes that are taken of any.
    std::vector<ValueId> mark_data() {
        for (size_t id = 0; id < is_data_.size(); ++id) {
            is_data_[id] = graph_->values[id].open;
        }
        for (const GraphInput& input : graph_->inputs) {
            is_data_[input.value] = true;
        }
        std::vector<ValueId> shapes;
        for (const Node& node : graph_->nodes) {
            if (computes_data(node)) {
                mark_outputs(node, is_data_);
            } else if (reads_any(node, is_data_)) {
                shapes.push_back(node.outputs[0]);
            }
        }
        return shapes;
    }

    void measure_growth(const std::vector<ValueId>& shapes, const Tensors& inputs) {
        if (shapes.empty()) {
            return;
        }
        const auto probe = [&](int64_t step) {
            Graph copy = *graph_;
            copy.values[growths_[0].value].constant = growths_[0].at(step);
            return traced_values(std::move(copy), shapes, inputs);
        };
        const int64_t span = extents_.steps - 1;
        std::vector<Value> last;
        try {
            last = probe(span);
        } catch (const InputError& error) {
            probe(1 - extents_.prompt);  // What fails after one token too has another cause.
            reject_positions(error);
        }
        const std::vector<Value> first = probe(0);
        for (size_t i = 0; i < shapes.size(); ++i) {
            Growth growth{shapes[i], first[i].constant, last[i].constant.to_integers()};
            const Shape start = growth.first.to_integers();
            for (size_t axis = 0; axis < std::max(start.size(), growth.per_step.size()); ++axis) {
                require(start.size() == growth.per_step.size() &&
                            (growth.per_step[axis] - start[axis]) % span == 0,
                        "'{}' does not grow evenly from token to token", first[i].name);
                growth.per_step[axis] = (growth.per_step[axis] - start[axis]) / span;
            }
            growths_.push_back(std::move(growth));
        }
    }

    // The values that may change with the position, where the data meets them.
    [[nodiscard]] std::vector<ValueId> find_frontier() const {
        std::vector<bool> moves(is_data_.size());
        std::vector<bool> holds_past(is_data_.size());
        for (const Growth& growth : growths_) {
            moves[growth.value] = growth.grows();
        }
        std::set<ValueId> frontier;
        for (const Node& node : graph_->nodes) {
            if (!computes_data(node)) {
                if (reads_any(node, moves)) {
                    mark_outputs(node, moves);
                }
                continue;
            }
            if (node.op == kPastOfCache) {
                mark_outputs(node, holds_past);
            }
            const Node inner{.attributes = node.attributes};
            require(!reads_any(inner, moves) && !reads_any(inner, holds_past),
                    "{}: its body depends on the position, so no one plan serves every token",
                    node.label());
            for (size_t i = 0; i < node.inputs.size(); ++i) {
                if (node.inputs[i] != kAbsent && moves[node.inputs[i]] &&
                    !is_shape_operand(node, i)) {
                    frontier.insert(node.inputs[i]);
                }
            }
        }
        return {frontier.begin(), frontier.end()};
    }

    // The few nodes that make the frontier are traced for each step.
    [[nodiscard]] std::vector<StepTable> tables_of(const std::vector<ValueId>& frontier) const {
        std::vector<Node> nodes;
        std::ranges::copy_if(graph_->nodes, std::back_inserter(nodes),
                             [&](const Node& node) { return !reads_any(node, is_data_); });
        const std::vector<bool> needed = prune_nodes(nodes, frontier, is_data_.size());
        Graph program;
        NodeCopier copier(*graph_, program);
        for (Node& node : nodes) {
            program.nodes.push_back(copier.node(std::move(node)));
        }
        std::vector<ValueId> wanted(frontier.size());
        std::ranges::transform(frontier, wanted.begin(),
                               [&](ValueId id) { return copier.value(id); });
        std::vector<StepTable> tables;
        for (int64_t step = extents_.steps - 1; step >= 0; --step) {
            for (const Growth& growth : growths_) {
                if (needed[growth.value]) {
                    Value& value = program.values[copier.value(growth.value)];
                    value.constant = growth.at(step);
                    value.type = value.constant.type();
                }
            }
            const std::vector<Value> values = values_of_step(program, wanted);
            for (size_t i = 0; i < values.size(); ++i) {
                require(values[i].constant.exists(), "'{}' cannot be computed ahead of the steps",
                        values[i].name);
                if (tables.size() == i) {
                    tables.emplace_back(values[i].name, values[i].constant, extents_.steps);
                }
                tables[i].note(step, values[i].constant);
            }
        }
        return tables;
    }

    // Only positions enter it, so it fails where a model has too few of them.
    [[nodiscard]] std::vector<Value> values_of_step(const Graph& program,
                                                    const std::vector<ValueId>& wanted) const try {
        return traced_values(program, wanted, {});
    } catch (const InputError& error) {
        reject_positions(error);
    }

    [[noreturn]] void reject_positions(const InputError& error) const {
        reject("the prompt and the new tokens need {} positions: {}", extents_.capacity(),
               error.what());
    }

    Draft* draft_;
    Graph* graph_;
    Extents extents_;
    std::vector<bool> is_data_;
    std::vector<Growth> growths_;  // the length of the past, and then each shape of any data
};

}  // namespace

void tabulate_steps(Draft& draft, ValueId length, const Extents& extents, const Tensors& inputs) {
    if (extents.steps > 1) {
        Tabulator(draft, length, extents).run(inputs);
    }
}

}  // namespace opscope::engine
