// The fused RNN, and the operators on sequences of unequal lengths.
#include <algorithm>
#include <cmath>

#include "common/text.h"
#include "engine/ops/mxnet/families.h"
#include "engine/ops/mxnet/weights.h"

namespace opscope::engine::mxnet {
namespace {

constexpr int64_t kMaxLayers = 1024;

struct Cell {
    std::string_view op;
    Shape gates;  // for each gate in ONNX's order, its position in MXNet's
    AttributeMap attributes;
};

Cell cell_of(const Settings& settings, int64_t directions) {
    require(settings.has("mode"), "attribute 'mode' is missing");
    const std::string mode = settings.word("mode", "lstm gru rnn_tanh rnn_relu");
    if (mode == "lstm") {
        return {"LSTM", {0, 3, 1, 2}, {}};
    }
    if (mode == "gru") {
        return {"GRU", {1, 0, 2}, {{"linear_before_reset", 1}}};
    }
    const std::vector<std::string> activations(directions, mode == "rnn_relu" ? "Relu" : "Tanh");
    return {"RNN", {0}, {{"activations", activations}}};
}

// Hands out the consecutive blocks of the flat parameter, with their gates in ONNX's order.
class Blocks {
public:
    Blocks(Symbol flat, int64_t start, Shape gates, int64_t hidden)
        : flat_(std::move(flat)), next_(start), gates_(std::move(gates)), hidden_(hidden) {}

    Symbol take(int64_t width) {
        const int64_t rows = std::ssize(gates_) * hidden_;
        const Symbol block = flat_.slice(0, next_, next_ + rows * width);
        next_ += rows * width;
        return block.reshape({std::ssize(gates_), hidden_ * width})
            .gather(0, flat_.list(gates_))
            .reshape({rows, width});
    }

private:
    Symbol flat_;
    int64_t next_;
    Shape gates_;
    int64_t hidden_;
};

Symbols recurrent(const Expansion& node) {
    const Settings settings(node.attributes());
    Symbol data = node.in(0);
    data.expect_rank(3);
    const int64_t hidden = settings.positive("state_size");
    const int64_t layers = settings.positive("num_layers");
    const int64_t directions = settings.flag("bidirectional") ? 2 : 1;
    require(layers <= kMaxLayers, "has {} layers, over the limit of {}", layers, kMaxLayers);
    require(!settings.flag("use_sequence_length"), "use_sequence_length is not supported");
    Cell cell = cell_of(settings, directions);
    cell.attributes["hidden_size"] = hidden;
    cell.attributes["direction"] = std::string(directions == 2 ? "bidirectional" : "forward");

    const int64_t rows = directions * std::ssize(cell.gates) * hidden;
    const int64_t columns = data.size(2) + hidden + (layers - 1) * (directions + 1) * hidden;
    const int64_t weight_count = element_count(Shape{rows, columns});
    // Above 1 / sqrt(hidden) a state that nothing squashes grows with each step.
    Spread spread = product_spread(node, data.size(2) + hidden);
    spread.deviation = std::min(spread.deviation, 0.7F / std::sqrt(static_cast<float>(hidden)));
    const Symbol flat =
        parameter(node, 1, {weight_count + 2 * rows * layers}, spread, data.dtype());
    Blocks weights(flat, 0, cell.gates, hidden);
    Blocks biases(flat, weight_count, cell.gates, hidden);

    const Shape state_shape{layers * directions, data.size(1), hidden};
    std::vector<Symbols> last_states(cell.op == "LSTM" ? 2 : 1);
    for (int64_t layer = 0; layer < layers; ++layer) {
        Symbols from_input;
        Symbols from_state;
        Symbols bias;
        for (int64_t i = 0; i < directions; ++i) {
            from_input.push_back(weights.take(data.size(2)));
            from_state.push_back(weights.take(hidden));
            bias.push_back(biases.take(1));
            bias.push_back(biases.take(1));
        }
        Symbols inputs{data, stack(from_input, 0), stack(from_state, 0),
                       concat(bias, 0).reshape({directions, -1}), Symbol()};
        for (size_t i = 0; i < last_states.size(); ++i) {
            const Symbol state = node.in(2 + i).expand(state_shape);
            require(state.shape() == state_shape, "a state has shape {}, and must have {}",
                    shape_text(state.shape()), shape_text(state_shape));
            inputs.push_back(state.slice(0, layer * directions, (layer + 1) * directions));
        }
        const Symbols results = make_all(cell.op, inputs, cell.attributes, 1 + last_states.size());
        data = results[0]
                   .transpose({0, 2, 1, 3})
                   .reshape({data.size(0), data.size(1), directions * hidden});
        for (size_t i = 0; i < last_states.size(); ++i) {
            last_states[i].push_back(results[1 + i]);
        }
    }
    Symbols outputs{data};
    for (const Symbols& states : last_states) {
        outputs.push_back(concat(states, 0));
    }
    return outputs;
}

// The axis of the steps. The other one of the first two is the batch.
int64_t time_axis(const Expansion& node) {
    require(node.in(0).rank() >= 2, "needs data with steps and a batch");
    return Settings(node.attributes()).word("axis", "0 1") == "0" ? 0 : 1;
}

// Both broadcast against the data.
Symbol lengths_of(const Expansion& node, int64_t axis) {
    const Symbol& data = node.in(0);
    const Symbol lengths = Settings(node.attributes()).flag("use_sequence_length")
                               ? node.in(1).cast(DType::I64).reshape({data.size(1 - axis)})
                               : node.integer(data.size(axis)).expand({data.size(1 - axis)});
    return lengths.along(1 - axis, data.rank());
}

Symbol steps_of(const Symbol& data, int64_t axis) {
    return data.list(counting(0, data.size(axis))).along(axis, data.rank());
}

Symbols sequence_mask(const Expansion& node) {
    const Symbol& data = node.in(0);
    const int64_t axis = time_axis(node);
    return {where(make("Less", {steps_of(data, axis), lengths_of(node, axis)}), data,
                  data.scalar(Settings(node.attributes()).number("value", 0)))};
}

Symbol at_steps(const Symbol& data, int64_t axis, const Symbol& steps, const Shape& shape) {
    return make("GatherElements", {data, clipped_indices(steps, data.size(axis)).expand(shape)},
                {{"axis", axis}});
}

Symbols sequence_last(const Expansion& node) {
    const int64_t axis = time_axis(node);
    Shape shape = node.in(0).shape();
    shape[axis] = 1;
    return {at_steps(node.in(0), axis, lengths_of(node, axis) - 1, shape).squeeze(axis)};
}

Symbols sequence_reverse(const Expansion& node) {
    const Symbol& data = node.in(0);
    const int64_t axis = time_axis(node);
    const Symbol steps = steps_of(data, axis);
    const Symbol lengths = lengths_of(node, axis);
    return {at_steps(data, axis, where(make("Less", {steps, lengths}), lengths - 1 - steps, steps),
                     data.shape())};
}

constexpr std::array kSequenceRows{
    composite("mxnet.RNN", 3, 4,
              "state_size num_layers bidirectional mode p state_outputs lstm_state_clip_nan "
              "use_sequence_length __gain__",
              recurrent),
    composite("mxnet.SequenceLast", 1, 2, "use_sequence_length axis", sequence_last),
    composite("mxnet.SequenceMask", 1, 2, "use_sequence_length axis value", sequence_mask),
    composite("mxnet.SequenceReverse", 1, 2, "use_sequence_length axis", sequence_reverse),
};

}  // namespace

std::span<const Operator> sequence_rows() {
    return kSequenceRows;
}

}  // namespace opscope::engine::mxnet
