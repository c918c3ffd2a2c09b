// The decoder as each phase runs it: one branch of a merged model, with every input but the
// tokens made by nodes.
#include <algorithm>
#include <set>

#include "engine/generation/phases.h"
#include "engine/ops/decoding/decoding.h"

namespace opscope::engine {
namespace {

constexpr const char* kBranchInput = "use_cache_branch";

void take_branch(Graph& graph, bool with_past) {
    const GraphInput* choice = find_input(graph, kBranchInput);
    std::map<ValueId, ValueId> results;
    const auto follow = [&](ValueId& id) { id = results.contains(id) ? results[id] : id; };
    for (Node& node : std::exchange(graph.nodes, {})) {
        std::ranges::for_each(node.inputs, follow);
        if (choice == nullptr || node.op != "If" || node.input(0) != choice->value) {
            graph.nodes.push_back(std::move(node));
            continue;
        }
        const Body& body =
            *node.attributes.get<BodyPointer>(with_past ? "then_branch" : "else_branch");
        require(body.outputs.size() == node.outputs.size(), "{}: its branch has {} outputs",
                node.label(), body.outputs.size());
        graph.nodes.insert(graph.nodes.end(), body.nodes.begin(), body.nodes.end());
        for (size_t i = 0; i < node.outputs.size(); ++i) {
            if (node.outputs[i] != kAbsent) {
                results[node.outputs[i]] = body.outputs[i];
            }
        }
    }
    for (GraphOutput& output : graph.outputs) {
        follow(output.value);
    }
}

std::vector<Node>::iterator producer_of(Graph& graph, ValueId id) {
    return std::ranges::find_if(graph.nodes,
                                [&](const Node& node) { return node.outputs[0] == id; });
}

// Moves the last node to this position.
void move_last_node(Graph& graph, size_t position) {
    std::rotate(graph.nodes.begin() + position, graph.nodes.end() - 1, graph.nodes.end());
}

// An embedding that is tied to the output layer reads that one's matrix, and needs no turned copy.
void gather_from_columns(Draft& draft, ValueId tokens) {
    Graph& graph = draft.graph;
    const auto gather = std::ranges::find_if(graph.nodes, [&](const Node& node) {
        return node.op == "Gather" && node.input(1) == tokens &&
               node.attributes.integer("axis", 0) == 0;
    });
    const auto turn = gather == graph.nodes.end() ? gather : producer_of(graph, gather->input(0));
    if (turn == graph.nodes.end() || turn->op != "Transpose" ||
        !graph.is_constant(turn->input(0)) || graph.type(turn->input(0)).rank() != 2 ||
        turn->attributes.get("perm", Shape{1, 0}) != Shape{1, 0}) {
        return;
    }
    const size_t position = gather - graph.nodes.begin();
    const ValueId rows = gather->outputs[0];
    gather->inputs[0] = turn->inputs[0];
    gather->attributes.values["axis"] = int64_t{1};
    gather->outputs[0] = graph.add_value(graph.values[rows].name + ":columns");
    Node after = *gather;
    after.shown_as = after.type();
    after.op = "Transpose";
    after.inputs = gather->outputs;
    after.outputs = {rows};
    after.attributes = {{{"perm", Shape{1, 2, 0}}}};
    graph.nodes.insert(graph.nodes.begin() + position + 1, std::move(after));
}

// The output layer is the largest of all, and only the last rows need it.
void keep_last_rows(Draft& draft, int64_t rows) {
    static const std::set<std::string> by_element{"Add", "Cast", "Div", "Identity", "Mul", "Tanh"};
    Graph& graph = draft.graph;
    const auto is_computed = [&](ValueId id) {
        const auto made = producer_of(graph, id);
        return id != kAbsent && !graph.is_constant(id) &&
               (made == graph.nodes.end() || made->op != "Constant");
    };
    auto node = producer_of(graph, graph.outputs[0].value);
    while (node != graph.nodes.end() && by_element.contains(node->op) &&
           std::ranges::count_if(node->inputs, is_computed) == 1) {
        node = producer_of(graph, *std::ranges::find_if(node->inputs, is_computed));
    }
    if (node == graph.nodes.end() ||
        (node->op != "MatMul" && node->op != "com.microsoft.MatMulNBits")) {
        return;
    }
    const size_t position = node - graph.nodes.begin();
    const ValueId last =
        draft.add("Slice", "last_tokens",
                  {node->input(0), draft.list({-rows}), draft.list({INT64_MAX}), draft.list({-2})});
    graph.nodes[position].inputs[0] = last;
    move_last_node(graph, position);
}

// Makes the inputs that follow from the number of tokens.
class Feeder {
public:
    Feeder(Draft& draft, const DecoderSetting& setting, bool is_step)
        : draft_(&draft),
          setting_(&setting),
          is_step_(is_step),
          in_pieces_(find_input(draft.graph, kPiecePast) != nullptr),
          batch_(setting.extents.batch),
          tokens_(is_step ? 1 : setting.extents.prompt),
          length_(draft.integer(is_step ? setting.extents.capacity() - 1 : 0)) {}

    [[nodiscard]] ValueId length() const { return length_; }

    void feed_all() {
        Graph& graph = draft_->graph;
        const std::vector<int> uses = count_uses(graph);
        const ValueId tokens = token_input(graph).value;
        std::vector<Node> own = std::exchange(graph.nodes, {});
        for (const GraphInput& input : std::vector(graph.inputs)) {
            const std::string name = graph.values[input.value].name;
            if (name == kStepPast || name == kPiecePast ||
                (name == kEncoded && setting_->encoded)) {
                continue;
            }
            std::erase_if(graph.inputs,
                          [&](const GraphInput& other) { return other.value == input.value; });
            if (input.value == tokens) {
                feed_tokens(input);
            } else if (uses[input.value] > 0) {
                feed(name, input);
            }
        }
        std::ranges::move(own, std::back_inserter(graph.nodes));
    }

private:
    ValueId add(const std::string& op, std::vector<ValueId> inputs, AttributeMap attributes = {}) {
        return draft_->add(op, fmt::format("position.{}", ++count_), std::move(inputs),
                           std::move(attributes));
    }
    ValueId total() { return add("Add", {length_, draft_->integer(tokens_)}); }
    ValueId range(ValueId first, ValueId end) {
        return add("Range", {first, end, draft_->integer(1)});
    }
    ValueId expanded(ValueId x, const Shape& shape) {
        return add("Expand", {x, draft_->list(shape)});
    }

    void feed_tokens(const GraphInput& input) {
        const char* prompt = setting_->encoded ? kDecoderIds : kPromptIds;
        prompt = in_pieces_ ? kPieceTokens : prompt;
        const std::string name = is_step_ ? kStepTokens : prompt;
        if (input.dtype == DType::I64) {
            draft_->graph.values[input.value].name = name;
            draft_->graph.inputs.push_back(input);
            return;
        }
        draft_->graph.values[input.value].name += ":narrow";
        draft_->add("Cast", "tokens", {draft_->input(name)}, {{"to", code_of(input.dtype)}},
                    input.value);
    }

    void feed(const std::string& name, const GraphInput& input) {
        const auto port = std::ranges::find(setting_->caches, name, &CachePort::past);
        if (port != setting_->caches.end()) {
            return feed_past(*port, input.value);
        }
        draft_->add("Cast", name, {made(name, input)}, {{"to", code_of(input.dtype)}}, input.value);
    }

    ValueId made(const std::string& name, const GraphInput& input) {
        const size_t rank = input.shape ? input.shape->size() : 1;
        if (name == "attention_mask" || name == "decoder_attention_mask") {
            const auto fixed = rank == 2 ? input.shape->back().size : std::nullopt;
            const ValueId all =
                range(draft_->integer(0), fixed ? draft_->integer(*fixed) : total());
            return expanded(add("Less", {all, total()}), {batch_, 1});
        }
        if (name == "position_ids" && in_pieces_) {
            const ValueId own = range(length_, draft_->integer(setting_->extents.piece()));
            return expanded(add("Add", {own, draft_->input(kPiecePast)}), {batch_, 1});
        }
        if (name == "position_ids" || name == "cache_position") {
            return expanded(range(length_, total()),
                            name == "position_ids" ? Shape{batch_, 1} : Shape{1});
        }
        if (name == "write_indices" || name == "nonpad_kv_seqlen") {
            return expanded(name == "write_indices" ? length_ : total(), {batch_});
        }
        if (name == "encoder_attention_mask" && setting_->encoded) {
            return expanded(draft_->integer(1), {batch_, setting_->encoded->shape[1]});
        }
        if (name == kBranchInput) {
            return expanded(draft_->integer(is_step_ ? 1 : 0), Shape(rank, 1));
        }
        require(name != kEncoded && name != "encoder_attention_mask",
                "the decoder follows an encoder, and no encoder_model.onnx lies beside it");
        require(name == "num_logits_to_keep" || name == "logits_to_keep",
                "generation has nothing to give the input '{}'", name);
        return expanded(draft_->integer(is_step_ ? 1 : setting_->extents.kept_rows),
                        Shape(rank, 1));
    }

    void feed_past(const CachePort& port, ValueId value) {
        const std::vector<Dimension>& axes = *port.input.shape;
        const std::optional<int64_t> width = axes[3].size ? axes[3].size : setting_->head_width;
        require(axes[1].size && width,
                "its cache '{}' does not say how many heads it has, or how wide", port.past);
        require(!port.of_encoder || setting_->encoded,
                "the decoder follows an encoder, and no encoder_model.onnx lies beside it");
        if (!is_step_) {
            Value& empty = draft_->graph.values[value];
            empty.type = {port.input.dtype, {batch_, *axes[1].size, 0, *width}};
            empty.constant = Tensor(empty.type);
            return;
        }
        const int64_t capacity =
            port.of_encoder ? setting_->encoded->shape[1] : setting_->extents.capacity();
        const ValueId shape =
            add("Concat",
                {draft_->list({batch_, *axes[1].size}),
                 port.of_encoder ? draft_->list({capacity}) : expanded(length_, {1}),
                 draft_->list({*width})},
                {{"axis", int64_t{0}}});
        draft_->add(kPastOfCache, port.past,
                    {draft_->cache(port.past), shape, draft_->input(kStepPast)},
                    {{"capacity", capacity}, {"to", code_of(port.input.dtype)}}, value);
    }

    Draft* draft_;
    const DecoderSetting* setting_;
    bool is_step_;
    bool in_pieces_;
    int64_t batch_;
    int64_t tokens_;
    ValueId length_;
    int count_ = 0;
};

// Leaves the logits as the only output, and gives the others.
std::vector<GraphOutput> keep_logits(Draft& draft, const DecoderSetting& setting, bool is_step) {
    Graph& graph = draft.graph;
    take_branch(graph, is_step);
    std::vector<GraphOutput> outputs = std::exchange(graph.outputs, {});
    const auto logits = std::ranges::find(outputs, "logits", &GraphOutput::name);
    require(logits != outputs.end(), "--generate needs an output 'logits', which the model lacks");
    graph.outputs = {*logits};
    if (setting.caches.front().input.dtype != DType::F32) {
        graph.outputs[0].value =
            draft.add("Cast", "logits:f32", {logits->value}, {{"to", code_of(DType::F32)}});
    }
    gather_from_columns(draft, token_input(graph).value);
    return outputs;
}

void fill_cache(Draft& draft, const DecoderSetting& setting, const CachePort& port,
                const std::vector<GraphOutput>& outputs) {
    const auto present = std::ranges::find_first_of(outputs, port.presents, {}, &GraphOutput::name);
    require(present != outputs.end(), "the model has no output '{}' for its cache '{}'",
            port.presents.front(), port.past);
    require(!port.of_encoder || setting.encoded,
            "the decoder follows an encoder, and no encoder_model.onnx lies beside it");
    Graph& graph = draft.graph;
    const auto producer = std::ranges::find_if(graph.nodes, [&](const Node& node) {
        return std::ranges::count(node.outputs, present->value) > 0;
    });
    const size_t position =
        std::min<size_t>(producer - graph.nodes.begin() + 1, graph.nodes.size());
    const ValueId done = draft.add(
        kFillCache, port.past + ":fill", {present->value, draft.cache(port.past)},
        {{"capacity", port.of_encoder ? setting.encoded->shape[1] : setting.extents.capacity()},
         {"holds_keys", int64_t{port.holds_keys ? 1 : 0}}});
    move_last_node(graph, position);
    graph.outputs.push_back({graph.values[done].name, done});
}

// Whether only causal operators on caches, and tables of positions, know where a token stands.
// The same graph makes each later token, so nothing else in it mixes tokens. That is not known of
// a merged model's first branch.
bool can_read_pieces(const Graph& decoder) {
    std::vector<int> uses = count_uses(decoder);
    for (const Node& node : decoder.nodes) {
        if (node.op == "Range" ||
            (node.op == kAttendToCache &&
             (!node.attributes.flag("causal") || node.input(own::kScoreBias) != kAbsent))) {
            return false;
        }
        for (const ValueId id : node.inputs) {
            if (id != kAbsent && decoder.values[id].name == "position_ids" &&
                (node.type() == "RotaryEmbedding" ||
                 (node.op == "Gather" && id == node.input(1)))) {
                --uses[id];
            }
        }
    }
    return find_input(decoder, kBranchInput) == nullptr &&
           std::ranges::all_of(decoder.inputs, [&](const GraphInput& input) {
               return uses[input.value] == 0 || input.value == token_input(decoder).value;
           });
}

}  // namespace

Draft prefill_draft(Graph decoder, const DecoderSetting& setting) {
    Draft draft(std::move(decoder));
    const std::vector<GraphOutput> outputs = keep_logits(draft, setting, /*is_step=*/false);
    if (setting.extents.prompt > setting.extents.kept_rows) {
        keep_last_rows(draft, setting.extents.kept_rows);
    }
    const auto filled = give_caches_to_operators(draft, setting, draft.integer(0));
    for (const CachePort& port : setting.caches) {
        if (setting.extents.steps > 0 && std::ranges::count(filled, port.past) == 0) {
            fill_cache(draft, setting, port, outputs);
        }
    }
    prune(draft.graph);
    if (setting.extents.pieces() > 1 && !setting.encoded &&
        filled.size() == setting.caches.size() && can_read_pieces(draft.graph)) {
        const ValueId past = draft.input(kPiecePast);
        for (Node& node : draft.graph.nodes) {
            if (node.op == kAttendToCache) {
                node.inputs[own::kPastLength] = past;
            }
        }
    }
    Feeder(draft, setting, /*is_step=*/false).feed_all();
    return draft;
}

Draft step_draft(Graph decoder, const DecoderSetting& setting, const Tensors& inputs) {
    Draft draft(std::move(decoder));
    keep_logits(draft, setting, /*is_step=*/true);
    give_caches_to_operators(draft, setting, draft.input(kStepPast));
    prune(draft.graph);
    Feeder feeder(draft, setting, /*is_step=*/true);
    feeder.feed_all();
    tabulate_steps(draft, feeder.length(), setting.extents, inputs);
    return draft;
}

}  // namespace opscope::engine
