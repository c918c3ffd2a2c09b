#include "engine/passes/trace.h"

#include <algorithm>
#include <limits>
#include <memory_resource>
#include <ranges>
#include <unordered_map>

#include "engine/ops/expansion.h"
#include "engine/ops/training/tape.h"
#include "engine/passes/fold.h"
#include "engine/passes/narrow_files.h"

namespace opscope::engine {
namespace {

// Marks a wanted output of a node that an expansion makes.
constexpr ValueId kUnnamed = -2;
constexpr int kMaxCuts = 10'000;
// A source node takes a few operations, most of which fold.
constexpr int64_t kMaxOperations = int64_t{10} * kMaxNodes;

using Uses = std::pmr::unordered_map<ValueId, int>;

// NOLINTBEGIN(misc-no-recursion): operators expand into simpler ones, and readers bound nesting
class Tracer final : public Emitter {
public:
    Tracer(Graph& graph, const Options& options, DerivedConstants& derived, const Cut& cut)
        : graph_(&graph),
          options_(&options),
          derived_(&derived),
          cut_(&cut),
          scope_(graph.values.size()),
          quantized_bytes_(largest_quantized_bytes(graph)) {}

    Traced run(const Tensors& inputs) {
        prune(*graph_);
        Body whole{.nodes = std::exchange(graph_->nodes, {})};
        graph_->nodes.reserve(whole.nodes.size());
        const std::vector<GraphOutput> outputs = graph_->outputs;
        for (const GraphOutput& output : outputs) {
            whole.outputs.push_back(output.value);
        }
        for (ValueId id = 0; id < std::ssize(scope_); ++id) {
            if (graph_->is_constant(id) || graph_->values[id].open) {
                scope_[id] = Symbol(*this, id);
            }
        }
        if (graph_->training) {
            tape_.emplace(*this, *options_, [this](const Node& source, std::string name) {
                origin_ = {&source, std::move(name)};
            });
        }
        Symbols fed;
        for (const GraphInput& input : graph_->inputs) {
            whole.inputs.push_back(input.value);
            fed.push_back(feed(input.value, inputs.at(fed.size())));
            if (tape_) {
                tape_->watch(fed.back());
            }
        }
        Symbols results = call(whole, std::move(fed));
        graph_->outputs.clear();
        if (tape_) {
            results = finish_step(*tape_, results.front());
        } else {
            for (size_t i = 0; i < results.size(); ++i) {
                add_output(outputs[i], results[i]);
            }
        }
        finished_ = true;
        prune(*graph_);
        return std::move(traced_);
    }

    Symbols add(std::string_view op, Symbols inputs, AttributeMap attributes,
                size_t outputs) override {
        if (op == "Constant") {
            return {Symbol(*this, graph_->add_constant(next_name(),
                                                       std::get<Tensor>(attributes.at("value"))))};
        }
        return apply({.op = std::string(op),
                      .outputs = std::vector(outputs, kUnnamed),
                      .attributes = {std::move(attributes)}},
                     std::move(inputs));
    }

    Symbols call(const Body& body, Symbols inputs) override {
        require(inputs.size() == body.inputs.size(), "its body takes {} inputs, and is given {}",
                body.inputs.size(), inputs.size());
        count_operation();
        count_entry(body);
        for (size_t i = 0; i < inputs.size(); ++i) {
            scope_[body.inputs[i]] = std::move(inputs[i]);
        }
        // What a body captures stays until the node that holds the body is done.
        std::pmr::monotonic_buffer_resource entries;
        Uses uses(body.nodes.size(), &entries);
        for (const auto* ids : {&body.captured, &body.outputs}) {
            std::ranges::for_each(*ids, [&](ValueId id) { ++uses[id]; });
        }
        for (const Node& node : body.nodes) {
            std::ranges::for_each(values_read(node), [&](ValueId id) { ++uses[id]; });
        }
        const auto drop = [&](ValueId id) {
            if (--uses[id] == 0) {
                scope_[id] = {};
            }
        };
        const auto trace_node = [&](const Node& node) {
            visit(node, uses);
            std::ranges::for_each(values_read(node), drop);
        };
        // Quantized files dequantize all their weights first. Each waits here until it is read, so
        // that they are never all held as f32.
        std::map<ValueId, const Node*> waiting;
        const auto wake = [&](ValueId id) {
            if (const auto entry = waiting.extract(id)) {
                trace_node(*entry.mapped());
            }
        };
        for (const Node& node : body.nodes) {
            std::ranges::for_each(values_read(node), wake);
            if (dequantizes_weights(node) && uses.contains(node.outputs[0])) {
                waiting[node.outputs[0]] = &node;
            } else {
                trace_node(node);
            }
        }
        std::ranges::for_each(body.outputs, wake);
        Symbols results = look_up(body.outputs);
        std::ranges::for_each(body.outputs, drop);
        return results;
    }

    Tensor elements(ValueId id) override {
        try {
            return known_elements(*graph_, id);
        } catch (const ElementsNeeded&) {
            compute(id);
        }
        return graph_->values[id].computed;
    }

    Graph& graph() override { return *graph_; }
    DerivedConstants& derived() override { return *derived_; }

    void hold(ValueId id) override {
        holds_.resize(graph_->values.size());
        ++holds_[id].symbols;
    }

    void release(ValueId id) noexcept override {
        if (--holds_[id].symbols == 0 && !holds_[id].read && !finished_) {
            graph_->values[id].constant = {};
        }
    }

    int64_t next_serial() override {
        const int source = origin_.node->sources.front();
        return serials_[source]++ * kMaxNodes + source;
    }

private:
    struct Holds {
        int symbols = 0;
        bool read = false;  // by a node that has been emitted
    };

    // The source node that is being traced, and how many values have been made for it.
    struct Origin {
        const Node* node = nullptr;
        std::string name;
        bool repeated = false;  // whether it lies in a loop
        int values = 0;
    };

    Symbol feed(ValueId id, const NamedTensor& given) {
        const auto fed = [&](ValueId target, const Tensor& tensor) {
            graph_->values[target].type = tensor.type();
            graph_->values[target].fed = Tensor::from_bytes(tensor.type(), tensor.span<char>());
            require_addressable(target);
            return Symbol(*this, target);
        };
        if (!given.sequence) {
            return given.tensor.exists() ? fed(id, given.tensor) : Symbol::none();
        }
        Symbols items;
        for (const NamedTensor& item : flattened({given})) {
            items.push_back(fed(graph_->add_value(item.name), item.tensor));
        }
        return Symbol::sequence(std::move(items));
    }

    void add_output(const GraphOutput& declared, const Symbol& result) {
        using Role = GraphOutput::Role;
        graph_->outputs.push_back({declared.name, result.is_tensor() ? result.id() : kAbsent,
                                   declared.optional,
                                   result.is_sequence() ? Role::Sequence : Role::Whole});
        for (const Symbol& item : result.is_sequence() ? result.items() : Symbols{}) {
            graph_->outputs.push_back({declared.name, item.id(), false, Role::Item});
        }
    }

    [[nodiscard]] bool dequantizes_weights(const Node& node) const {
        return node.op == "DequantizeLinear" && node.outputs.size() == 1 &&
               std::ranges::all_of(node.inputs, [&](ValueId id) {
                   return id == kAbsent || (scope_[id] && scope_[id].is_constant());
               });
    }

    [[nodiscard]] Symbols look_up(const std::vector<ValueId>& ids) const {
        Symbols symbols;
        for (const ValueId id : ids) {
            symbols.push_back(id == kAbsent ? Symbol() : scope_[id]);
        }
        return symbols;
    }

    void visit(const Node& source, const Uses& uses) try {
        Node node = source;
        for (ValueId& output : node.outputs) {
            output = uses.contains(output) ? output : kAbsent;
        }
        const auto named = std::ranges::find_if(source.outputs, [](ValueId id) { return id >= 0; });
        const bool repeated =
            origin_.node != nullptr && (origin_.repeated || origin_.node->op != "If");
        if (repeated) {
            derived_->mark_repeated(source.sources.front());
        }
        const Origin outer =
            std::exchange(origin_, {&source, graph_->values[*named].name, repeated});
        const auto first_new = static_cast<ValueId>(graph_->values.size());
        const Symbols results = apply(node, look_up(source.inputs));
        origin_ = outer;
        for (size_t i = 0; i < node.outputs.size(); ++i) {
            if (node.outputs[i] == kAbsent) {
                continue;
            }
            require(i < results.size() && results[i], "has no output {}", i);
            const Symbol& result = scope_[node.outputs[i]] = results[i];
            if (!result.is_tensor() || result.is_open()) {
                continue;
            }
            const size_t number = source.sources.front();
            traced_.shapes.resize(std::max(traced_.shapes.size(), number + 1));
            if (!traced_.shapes[number]) {
                traced_.shapes[number] = result.shape();
            }
            // Once a value has run, calibration knows it by its name.
            if (result.id() >= std::max(first_new, first_uncut_) &&
                !graph_->values[result.id()].state) {
                graph_->values[result.id()].name = graph_->values[node.outputs[i]].name;
            }
        }
    } catch (const NodeError&) {
        throw;
    } catch (const InputError& error) {
        throw NodeError(source, error);
    }

    Symbols apply(const Node& node, Symbols inputs) {
        count_operation();
        const Operator& row = operator_of(node);
        check_signature(row, inputs.size(), node.attributes);
        if (tape_) {
            tape_->read(*origin_.node, inputs);
        }
        const std::optional<DType> narrow = promote(row, inputs);
        Symbols results = tape_ ? tape_->expand(node, inputs) : Symbols{};
        if (results.empty() && row.expand != nullptr) {
            results = row.expand(Expansion(*this, node, inputs));
        }
        if (results.empty()) {
            require(row.infer != nullptr, "has no result");
            results = emit(node, inputs);
        }
        for (Symbol& result : results) {
            if (narrow && result.is_tensor() && result.dtype() == DType::F32) {
                result = converted(result, *narrow);
            }
        }
        return results;
    }

    // Converts the inputs that the operator does not take. Returns the first one's type, if it
    // was among them.
    std::optional<DType> promote(const Operator& row, Symbols& inputs) {
        std::optional<DType> first;
        for (Symbol& input : inputs) {
            if (row.takes == Takes::AnyType || !input.is_tensor() || input.is_open()) {
                continue;
            }
            const DType dtype = input.dtype();
            if (is_narrow_float(dtype) || (dtype == DType::F64 && row.takes == Takes::OnlyF32)) {
                warn_of_promoting(dtype);
                first = &input == inputs.data() ? dtype : first;
                input = converted(input, DType::F32);
            }
        }
        return first;
    }

    void warn_of_promoting(DType dtype) {
        if (dtype == DType::F64) {
            graph_->warn(fmt::format("{} computes in f32, also where the model has f64",
                                     origin_.node->type()));
        } else if (!runs_natively(*graph_, options_->of(origin_.node->sources), dtype)) {
            graph_->warn(
                fmt::format("the model's {} arithmetic is emulated: each operator "
                            "computes in f32, and rounds its result",
                            name_of(dtype)));
        }
    }

    Symbol converted(const Symbol& symbol, DType dtype) {
        return emit({.op = "Cast",
                     .outputs = {kUnnamed},
                     .attributes = {{{"to", code_of(dtype)}}},
                     .conversion = true},
                    {symbol})[0];
    }

    Symbols emit(Node node, const Symbols& inputs) {
        node.name = origin_.node->name;
        node.sources = origin_.node->sources;
        node.shown_as = node.conversion ? "" : origin_.node->type();
        node.inputs.clear();
        for (const Symbol& input : inputs) {
            node.inputs.push_back(input ? input.id() : kAbsent);
            require_addressable(node.inputs.back(), node.sources);
        }
        for (size_t i = 0; i < node.outputs.size(); ++i) {
            if (i == 0 || node.outputs[i] != kAbsent) {
                const ValueId source = node.outputs[i];
                node.outputs[i] =
                    graph_->add_value(source >= 0 ? graph_->values[source].name : next_name());
            }
        }
        while (!try_to_infer(node)) {
        }
        Symbols results;
        for (const ValueId output : node.outputs) {
            require_addressable(output, node.sources);
            results.push_back(output == kAbsent ? Symbol() : Symbol(*this, output));
        }
        if (!try_to_fold(*graph_, node, *options_, *derived_, quantized_bytes_)) {
            require(++emitted_ <= kMaxNodes, "unrolls to more than the limit of {} nodes",
                    kMaxNodes);
            std::ranges::for_each(values_read(node), [&](ValueId id) { holds_[id].read = true; });
            if (tape_) {
                tape_->record(*origin_.node, node, inputs, results);
            }
            graph_->nodes.push_back(std::move(node));
        }
        return results;
    }

    bool try_to_infer(const Node& node) {
        try {
            infer_node(*graph_, node, *options_);
            return true;
        } catch (const ElementsNeeded& needed) {
            compute(needed.value);
            return false;
        }
    }

    void compute(ValueId wanted) {
        require(++cuts_ <= kMaxCuts,
                "more than the limit of {} shapes and branches depend on computed values",
                kMaxCuts);
        graph_->outputs.clear();
        for (ValueId id = 0; id < std::ssize(holds_); ++id) {
            holds_[id].read = false;
            if (holds_[id].symbols > 0) {
                graph_->outputs.push_back({.value = id});
            }
        }
        prune(*graph_);
        Tensor elements = (*cut_)(wanted);
        graph_->values[wanted].computed = std::move(elements);
        first_uncut_ = static_cast<ValueId>(graph_->values.size());
    }

    void require_addressable(ValueId id, std::span<const int> sources = {}) const {
        constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
        if (id != kAbsent && graph_->type(id).count() > kMost &&
            options_->of(sources).index == IndexWidth::Bits32) {
            reject(
                "tensor '{}' ({}) has {} elements, and index=32 addresses at most {}; use "
                "index=64",
                graph_->values[id].name, graph_->type(id).text(), graph_->type(id).count(), kMost);
        }
    }

    void count_entry(const Body& body) {
        const Node* owner = origin_.node;
        if (owner != nullptr &&
            (owner->op != "If" ||
             owner->attributes.get<BodyPointer>("then_branch").get() == &body)) {
            ++traced_.entries[owner->sources.front()];
        }
    }

    void count_operation() {
        require(++operations_ <= kMaxOperations, "unrolls to more than the limit of {} nodes",
                kMaxNodes);
    }

    std::string next_name() { return fmt::format("{}#{}", origin_.name, ++origin_.values); }

    Graph* graph_;
    const Options* options_;
    DerivedConstants* derived_;
    const Cut* cut_;
    std::vector<Holds> holds_;
    bool finished_ = false;
    Symbols scope_;  // by the ids of the source graph; last, because symbols report their end
    std::optional<Tape> tape_;  // which holds symbols too
    Origin origin_;
    Traced traced_;
    size_t quantized_bytes_;
    ValueId first_uncut_ = 0;
    std::map<int, int64_t> serials_;  // by source node, so that another node's turns do not count
    int64_t operations_ = 0;
    int emitted_ = 0;
    int cuts_ = 0;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

Traced trace(Graph& graph, const Options& options, const Tensors& inputs, DerivedConstants& derived,
             const Cut& cut) {
    return Tracer(graph, options, derived, cut).run(inputs);
}

}  // namespace opscope::engine
