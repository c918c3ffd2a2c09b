// Recurrent layers: in each step a product by cuBLAS, and one kernel for all gates. Going backward
// the hidden states are known, so one product finds all gates again, and one the weights' gradient.
#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

using Input = Recurrence::Input;

// One element of the state. Its gates lie a width apart, from `first` on in each step's rows.
template <typename Index>
struct Unit {
    Index width;
    Index size;  // of a state
    Index item;
    Index first;

    __device__ explicit Unit(const Recurrence& layer)
        : width(layer.width),
          size(layer.batch * layer.width),
          item(own_item<Index>()),
          first(item / width * static_cast<Index>(layer.gates) * width + item % width) {}
};

struct Gate {
    float sum = 0;
    float value = 0;

    __device__ Gate(const Activation& function, float x) : sum(x), value(activated(function, x)) {}

    [[nodiscard]] __device__ float slope(const Activation& function) const {
        const bool by_result =
            function.kind == Activation::Kind::Sigmoid || function.kind == Activation::Kind::Tanh;
        return slope_of(function, by_result ? value : sum);
    }
};

// One step's operands.
struct Turn {
    const float* projected;
    float* recurrent;  // the product of the hidden state; going backward it becomes its gradient
    const float* hidden;
    const float* cell;
    const float* inner_bias;
};

template <typename Index>
__device__ Gate gate_of(const Activation& function, const Turn& turn, const Unit<Index>& unit,
                        int which) {
    const Index at = unit.first + which * unit.width;
    return {function, turn.projected[at] + turn.recurrent[at]};
}

struct Lstm {
    Gate input, output, forget, candidate;
    float old;
    Gate cell;

    template <typename Index>
    __device__ Lstm(const Recurrence& layer, const Turn& turn, const Unit<Index>& unit,
                    float old_cell)
        : input(gate_of(layer.functions[0], turn, unit, 0)),
          output(gate_of(layer.functions[0], turn, unit, 1)),
          forget(gate_of(layer.functions[0], turn, unit, 2)),
          candidate(gate_of(layer.functions[1], turn, unit, 3)),
          old(old_cell),
          cell(layer.functions[2], forget.value * old + input.value * candidate.value) {}
};

struct Gru {
    Gate update, reset;
    float inner;
    Gate candidate;

    template <typename Index>
    __device__ Gru(const Recurrence& layer, const Turn& turn, const Unit<Index>& unit)
        : update(gate_of(layer.functions[0], turn, unit, 0)),
          reset(gate_of(layer.functions[0], turn, unit, 1)),
          inner(turn.recurrent[unit.first + 2 * unit.width] +
                turn.inner_bias[unit.item % unit.width]),
          candidate(layer.functions[1],
                    turn.projected[unit.first + 2 * unit.width] + reset.value * inner) {}
};

template <typename Index>
__global__ void step_forward(Recurrence layer, Turn turn, float* state, float* last_hidden,
                             float* last_cell) {
    const Unit<Index> unit(layer);
    if (unit.item >= unit.size) {
        return;
    }
    float hidden = 0;
    float cell = turn.cell[unit.item];
    if (layer.gates == 4) {
        const Lstm lstm(layer, turn, unit, cell);
        cell = lstm.cell.sum;
        hidden = lstm.output.value * lstm.cell.value;
    } else if (layer.gates == 3) {
        const Gru gru(layer, turn, unit);
        hidden =
            gru.candidate.value + gru.update.value * (turn.hidden[unit.item] - gru.candidate.value);
    } else {
        hidden = gate_of(layer.functions[0], turn, unit, 0).value;
    }
    state[unit.item] = last_hidden[unit.item] = hidden;
    last_cell[unit.item] = cell;
}

constexpr int64_t row_of(const Recurrence& layer, int64_t step) {
    return layer.reverse ? layer.steps - 1 - step : step;
}

// For each step, the hidden state that it read.
template <typename Index>
__global__ void states_before(Recurrence layer, const float* first, const float* states,
                              float* before) {
    const Unit<Index> unit(layer);
    for (int64_t step = 0; step < layer.steps && unit.item < unit.size; ++step) {
        before[row_of(layer, step) * unit.size + unit.item] =
            step == 0 ? first[unit.item] : states[row_of(layer, step - 1) * unit.size + unit.item];
    }
}

// And the cell. `all` is the first row of each tensor.
template <typename Index>
__global__ void cells_before(Recurrence layer, Turn all, float* before) {
    const Unit<Index> unit(layer);
    if (unit.item >= unit.size) {
        return;
    }
    float cell = all.cell[unit.item];
    for (int64_t step = 0; step < layer.steps; ++step) {
        const auto at = static_cast<Index>(row_of(layer, step)) * unit.size;
        before[at + unit.item] = cell;
        cell = Lstm(layer, {all.projected + 4 * at, all.recurrent + 4 * at}, unit, cell).cell.sum;
    }
}

// The gradient of a step's hidden state is the sum of the first three, where they are given.
struct Gradients {
    std::array<const float*, 3> of_hidden;
    const float* of_cell;
    float* to_projected;
    float* to_hidden;  // what passes the product by
    float* to_cell;
    float* to_inner_bias;  // for each sample, added up through the steps
    bool is_last;
};

__device__ float value_at(const float* tensor, uint64_t at) {
    return tensor == nullptr ? 0 : tensor[at];
}

template <typename Index>
__global__ void step_backward(Recurrence layer, Turn turn, Gradients io) {
    const Unit<Index> unit(layer);
    const Index item = unit.item;
    if (item >= unit.size) {
        return;
    }
    const auto& [gating, proposing, showing] = layer.functions;
    const float of_hidden = value_at(io.of_hidden[0], item) + value_at(io.of_hidden[1], item) +
                            value_at(io.of_hidden[2], item);
    float to_hidden = 0;
    float to_cell = 0;
    float to_inner = 0;
    const auto give = [&](int gate, float gradient) {
        io.to_projected[unit.first + gate * unit.width] = gradient;
        turn.recurrent[unit.first + gate * unit.width] = gradient;
    };
    if (layer.gates == 4) {
        const Lstm lstm(layer, turn, unit, turn.cell[item]);
        const float of_cell =
            value_at(io.of_cell, item) + of_hidden * lstm.output.value * lstm.cell.slope(showing);
        give(0, of_cell * lstm.candidate.value * lstm.input.slope(gating));
        give(1, of_hidden * lstm.cell.value * lstm.output.slope(gating));
        give(2, of_cell * lstm.old * lstm.forget.slope(gating));
        give(3, of_cell * lstm.input.value * lstm.candidate.slope(proposing));
        to_cell = of_cell * lstm.forget.value;
    } else if (layer.gates == 3) {
        const Gru gru(layer, turn, unit);
        const float of_sum = of_hidden * (1 - gru.update.value) * gru.candidate.slope(proposing);
        give(0, of_hidden * (turn.hidden[item] - gru.candidate.value) * gru.update.slope(gating));
        give(1, of_sum * gru.inner * gru.reset.slope(gating));
        give(2, of_sum);
        to_inner = turn.recurrent[unit.first + 2 * unit.width] = of_sum * gru.reset.value;
        to_hidden = of_hidden * gru.update.value;
    } else {
        give(0, of_hidden * gate_of(gating, turn, unit, 0).slope(gating));
    }
    io.to_hidden[item] = to_hidden;
    io.to_cell[item] = to_cell;
    io.to_inner_bias[item] = to_inner + (io.is_last ? 0 : io.to_inner_bias[item]);
}

using Multiply = std::function<Task(const Product&)>;

// Of that many rows of hidden states, to their gates.
Product to_gates(const Recurrence& layer, int64_t rows) {
    return {.rows = rows,
            .depth = layer.width,
            .columns = layer.gates * layer.width,
            .b_transposed = true,
            .tf32 = layer.tf32};
}

template <typename Index>
Run forward(const Recurrence& layer, const Stream& stream, const Multiply& multiply) {
    return [=, product = multiply(to_gates(layer, layer.batch))](const Operands& io) {
        const int64_t size = layer.batch * layer.width;
        Turn turn{nullptr, reinterpret_cast<float*>(io.scratch), io.in<float>(Input::kHidden),
                  io.in<float>(layer.gates == 4 ? Input::kCell : Input::kHidden),
                  io.in<float>(Input::kInnerBias)};
        for (int64_t step = 0; step < layer.steps; ++step) {
            const int64_t at = row_of(layer, step) * size;
            turn.projected = io.in<float>(Input::kProjected) + at * layer.gates;
            product.run({{turn.hidden, io.in(Input::kWeights)}, {turn.recurrent}});
            launch(stream, step_forward<Index>, size, layer, turn, io.out<float>(0) + at,
                   io.out<float>(1), io.out<float>(2));
            turn.hidden = io.out<float>(0) + at;
            turn.cell = io.out<float>(2);
        }
    };
}

// Where the backward walk keeps its tensors in scratch memory, in floats.
struct Room {
    int64_t before, cells, passed, bias_terms, rest;

    explicit Room(const Recurrence& layer) {
        const int64_t state = round_up(layer.batch * layer.width, 64);
        before = layer.steps * layer.gates * state;
        cells = before + layer.steps * state;
        passed = cells + (layer.gates == 4 ? layer.steps * state : 0);
        bias_terms = passed + state;
        rest = bias_terms + state;
    }
};

template <typename Index>
Run backward(const Recurrence& layer, const Target& target, const Multiply& multiply,
             const Task& add_bias) {
    const int64_t rows = layer.steps * layer.batch;
    const int64_t gates = layer.gates * layer.width;
    const int64_t size = layer.batch * layer.width;
    const Task all_gates = multiply(to_gates(layer, rows));
    const Task to_state =
        multiply({.rows = layer.batch, .depth = gates, .columns = layer.width, .tf32 = layer.tf32});
    const Task to_weights = multiply({.rows = gates,
                                      .depth = rows,
                                      .columns = layer.width,
                                      .a_transposed = true,
                                      .tf32 = layer.tf32});
    const Task add = task_of(Map{Function::Add, {size}, {{1}}, {{{1}}, {{1}}}}, target);
    return [=, stream = target.stream, room = Room(layer)](const Operands& io) {
        auto* sums = reinterpret_cast<float*>(io.scratch);
        float* before = sums + room.before;
        float* passed = sums + room.passed;
        const Turn all{io.in<float>(Input::kProjected), sums, before, io.in<float>(Input::kCell),
                       io.in<float>(Input::kInnerBias)};
        launch(stream, states_before<Index>, size, layer, io.in<float>(Input::kHidden),
               io.in<float>(Input::kStates), before);
        all_gates.run({{before, io.in(Input::kWeights)}, {sums}});
        if (layer.gates == 4) {
            launch(stream, cells_before<Index>, size, layer, all, sums + room.cells);
        }
        Gradients gradients{{io.in<float>(Input::kOfLastHidden)},
                            io.in<float>(Input::kOfLastCell),
                            nullptr,
                            io.out<float>(Input::kHidden),
                            io.out<float>(Input::kCell),
                            sums + room.bias_terms,
                            true};
        for (int64_t step = layer.steps - 1; step >= 0; --step) {
            const int64_t at = row_of(layer, step) * size;
            const Turn turn{all.projected + at * layer.gates, sums + at * layer.gates, before + at,
                            sums + room.cells + (layer.gates == 4 ? at : 0), all.inner_bias};
            const auto* of_states = io.in<float>(Input::kOfStates);
            gradients.of_hidden[2] = of_states == nullptr ? nullptr : of_states + at;
            gradients.to_projected = io.out<float>(Input::kProjected) + at * layer.gates;
            launch(stream, step_backward<Index>, size, layer, turn, gradients);
            to_state.run({{turn.recurrent, io.in(Input::kWeights)}, {passed}});
            gradients.of_hidden = {gradients.to_hidden, passed};
            gradients.of_cell = gradients.to_cell;
            gradients.is_last = false;
        }
        add.run({{gradients.to_hidden, passed}, {gradients.to_hidden}});
        to_weights.run({{sums, before}, {io.out(Input::kWeights)}});
        add_bias.run({{gradients.to_inner_bias},
                      {io.out(Input::kInnerBias)},
                      reinterpret_cast<std::byte*>(sums + room.rest)});
    };
}

}  // namespace

Task task_of(const Recurrence& problem, const Target& target, const Multiply& multiply) {
    const Task add_bias = task_of(Reduction{{1, problem.batch, problem.width}}, target);
    Task task = indexed_task(
        problem.backward ? "steps_gradient" : "steps", target, [&]<typename Index>(Index) {
            return problem.backward ? backward<Index>(problem, target, multiply, add_bias)
                                    : forward<Index>(problem, target.stream, multiply);
        });
    task.name += ":" + multiply(to_gates(problem, 1)).name;
    task.scratch_bytes = problem.backward
                             ? Room(problem).rest * sizeof(float) + add_bias.scratch_bytes
                             : problem.batch * problem.gates * problem.width * sizeof(float);
    return task;
}

}  // namespace opscope::gpu
