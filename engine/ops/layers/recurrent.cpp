// RNN, GRU and LSTM. One product projects the inputs of all steps, and a kernel then walks the
// steps of one direction.
#include "engine/ops/layers/recurrent.h"

#include <algorithm>
#include <numeric>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/cpu/products/dynamic_product.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

using Kind = Activation::Kind;
using simd::Arithmetic;
using enum steps::Input;

void combine(Arithmetic op, float* into, const float* other, int64_t count) {
    simd::arithmetic(op, into, 1, other, 1, into, count);
}

void activate_row(const Activation& activation, const float* in, float* out, int64_t count) {
    simd::activate(activation, in, out, count);
}

void multiply_add(const float* a, const float* b, const float* addend, float* out, int64_t count) {
    simd::scale_shift(a, b, addend, out, count);
}

// The same in f64, which has no vectorised routines. Nothing here divides.

void combine(Arithmetic op, double* into, const double* other, int64_t count) {
    std::transform(into, into + count, other, into, [=](double a, double b) {
        return op == Arithmetic::Mul ? a * b : a + (op == Arithmetic::Add ? b : -b);
    });
}

void activate_row(const Activation& activation, const double* in, double* out, int64_t count) {
    std::transform(in, in + count, out, activation);
}

void multiply_add(const double* a, const double* b, const double* addend, double* out,
                  int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
        out[i] = a[i] * b[i] + addend[i];
    }
}

// Rows times the transpose of the weights.
Kernel product_in_doubles(int64_t rows, int64_t depth, int64_t columns) {
    return {.implementation = "loop:product", .run = [=](const Buffers& io) {
                parallel_for(rows * columns, depth, [&](Share share) {
                    for (int64_t i = share.begin; i < share.end; ++i) {
                        const double* row = io.in<double>(kData) + i / columns * depth;
                        io.out<double>()[i] = std::inner_product(
                            row, row + depth, io.in<double>(kWeights) + i % columns * depth, 0.0);
                    }
                });
            }};
}

// IntegerSteps has a recurrence of i8 levels (width, gates x width), and two more inputs.
constexpr int kLevelScales = kInnerBias + 1;
constexpr int kLevelZeros = kInnerBias + 2;

// Multiplies the hidden state by `count` gates of the recurrence, from gate `first` on.
Kernel recurrent_product(const Context& context, int64_t first, int64_t count) {
    const int64_t batch = context.in(kHidden).shape[0];
    const int64_t width = context.in(kHidden).shape[1];
    const Tensor weights = context.constant(kRecurrence);
    if (context.has(kLevelScales)) {
        return dynamic_product({batch, weights, context.constant(kLevelScales),
                                context.constant(kLevelZeros), context.derived()},
                               context.options().backend);
    }
    if (context.in(kHidden).dtype == DType::F64) {
        return product_in_doubles(batch, width, count * width);
    }
    Product problem{.rows = batch, .depth = width, .columns = count * width, .b_transposed = true};
    problem.derived = context.derived();
    if (weights.exists()) {
        problem.weights = {
            {DType::F32, {problem.columns, width}},
            Memory(weights.memory(), weights.data() + first * width * width * sizeof(float))};
    }
    return backend_of(context.options().backend).product(problem, context.index());
}

template <typename Real>
class Recurrence {
public:
    explicit Recurrence(const Context& context)
        : steps_(context.in(kProjected).shape[0]),
          batch_(context.in(kProjected).shape[1]),
          width_(context.in(kHidden).shape[1]),
          gates_(context.in(kProjected).shape[2] / width_),
          reverse_(context.attributes().flag("reverse")),
          reset_first_(gates_ == 3 && !context.attributes().flag("linear_before_reset")),
          coupled_(context.attributes().flag("input_forget")),
          clip_(context.attributes().get("clip", INFINITY)) {
        const auto& functions = context.attributes().get<std::vector<float>>("functions");
        for (size_t i = 0; i < functions.size(); i += 3) {
            functions_.push_back(
                {static_cast<Kind>(functions[i]), functions[i + 1], functions[i + 2]});
        }
        // The candidate of such a GRU needs the other gates first, and so a product of its own.
        for (const auto& [first, count] : reset_first_
                                              ? std::vector<std::pair<int, int64_t>>{{0, 2}, {2, 1}}
                                              : std::vector<std::pair<int, int64_t>>{{0, gates_}}) {
            products_.push_back(recurrent_product(context, first, count));
            product_scratch_ =
                std::max(product_scratch_, aligned_size(products_.back().scratch_bytes));
        }
    }

    [[nodiscard]] const Kernel& product() const { return products_[0]; }
    [[nodiscard]] size_t scratch_bytes() const {
        return product_scratch_ + (2 * gates_ + 3) * batch_ * width_ * sizeof(Real);
    }

    void operator()(const Buffers& io) {
        const int64_t size = batch_ * width_;
        auto* memory = reinterpret_cast<Real*>(io.scratch + product_scratch_);
        const State state{memory, memory + size, memory + 2 * size, memory + 3 * size,
                          memory + (3 + gates_) * size};
        for (int64_t sample = 0; sample < batch_; ++sample) {
            require(length(io, sample) >= 0 && length(io, sample) <= steps_,
                    "a sequence length of {} is out of range for {} steps", length(io, sample),
                    steps_);
        }
        std::copy_n(io.in<Real>(kHidden), size, state.hidden);
        std::copy_n(io.in<Real>(gates_ == 4 ? kCell : kHidden), size, state.cell);
        std::fill_n(io.out<Real>(), steps_ * size, Real{0});
        for (int64_t step = 0; step < steps_; ++step) {
            advance(io, state, step);
        }
        for (int64_t i = 0; i < size; ++i) {
            const bool ran = length(io, i / width_) > 0;
            io.out<Real>(1)[i] = ran ? state.hidden[i] : 0;
            io.out<Real>(2)[i] = ran ? state.cell[i] : 0;
        }
    }

private:
    struct State {
        Real* hidden = nullptr;
        Real* cell = nullptr;
        Real* spare = nullptr;
        Real* recurrent = nullptr;  // the product of the hidden state
        Real* gates = nullptr;
    };

    [[nodiscard]] int64_t length(const Buffers& io, int64_t sample) const {
        return io.in(kLengths) == nullptr ? steps_ : io.in<int32_t>(kLengths)[sample];
    }

    void multiply(const Buffers& io, size_t which, const Real* rows, Real* out) {
        const auto* weights = io.in<Real>(kRecurrence);
        operands_.inputs[kData] = rows;
        operands_.inputs[kWeights] =
            weights == nullptr ? nullptr : weights + which * 2 * width_ * width_;
        operands_.outputs[0] = out;
        operands_.scratch = io.scratch;
        products_[which].run(operands_);
    }

    void activate(size_t function, Real* values, int64_t gates = 1) const {
        if (std::isfinite(clip_)) {
            activate_row({Kind::Clip, -clip_, clip_}, values, values, gates * width_);
        }
        activate_row(functions_[function], values, values, gates * width_);
    }

    // Calls `visit(sample, row)` for each sample that is still running. `row` counts through
    // the steps and the batch.
    template <typename Visit>
    void for_each_running(const Buffers& io, int64_t step, const Visit& visit) const {
        for (int64_t sample = 0; sample < batch_; ++sample) {
            if (const int64_t own = length(io, sample); step < own) {
                visit(sample, (reverse_ ? own - 1 - step : step) * batch_ + sample);
            }
        }
    }

    void advance(const Buffers& io, const State& all, int64_t step) {
        const int64_t row_size = gates_ * width_;
        const int64_t joined = (gates_ == 3 ? 2 : gates_) * width_;
        const int64_t stride = reset_first_ ? joined : row_size;
        const auto of = [&](int64_t sample) {
            return State{all.hidden + sample * width_, all.cell + sample * width_,
                         all.spare + sample * width_, all.recurrent + sample * stride,
                         all.gates + sample * row_size};
        };
        multiply(io, 0, all.hidden, all.recurrent);
        std::fill_n(all.spare, batch_ * width_, Real{0});
        for_each_running(io, step, [&](int64_t sample, int64_t row) {
            const State own = of(sample);
            std::copy_n(io.in<Real>(kProjected) + row * row_size, row_size, own.gates);
            combine(Arithmetic::Add, own.gates, own.recurrent, joined);
            if (gates_ == 3) {
                activate(0, own.gates, 2);
                std::copy_n(own.hidden, width_, own.spare);
                combine(Arithmetic::Mul, own.spare, own.gates + width_, width_);
            }
        });
        if (reset_first_) {
            multiply(io, 1, all.spare, all.recurrent);
        }
        for_each_running(io, step, [&](int64_t sample, int64_t row) {
            const State own = of(sample);
            if (gates_ == 4) {
                lstm(own, io.in<Real>(kPeepholes));
            } else if (gates_ == 3) {
                gru(own, reset_first_ ? all.recurrent + sample * width_ : own.recurrent + joined,
                    io.in<Real>(kInnerBias));
            } else {
                activate(0, own.gates);
                std::copy_n(own.gates, width_, own.hidden);
            }
            std::copy_n(own.hidden, width_, io.out<Real>() + row * width_);
        });
    }

    // The gates are update, reset and candidate.
    void gru(const State& own, Real* recurrent, const Real* inner_bias) const {
        Real* candidate = own.gates + 2 * width_;
        combine(Arithmetic::Add, recurrent, inner_bias, width_);
        if (!reset_first_) {
            combine(Arithmetic::Mul, recurrent, own.gates + width_, width_);
        }
        combine(Arithmetic::Add, candidate, recurrent, width_);
        activate(1, candidate);
        combine(Arithmetic::Sub, own.hidden, candidate, width_);
        multiply_add(own.hidden, own.gates, candidate, own.hidden, width_);
    }

    // The gates are input, output, forget and candidate.
    void lstm(const State& own, const Real* peepholes) const {
        const auto open = [&](int64_t gate) {
            Real* values = own.gates + gate * width_;
            if (peepholes != nullptr) {
                multiply_add(own.cell, peepholes + gate * width_, values, values, width_);
            }
            activate(0, values);
            return values;
        };
        const Real* input = open(0);
        Real* forget = open(2);
        if (coupled_) {
            std::transform(input, input + width_, forget, [](Real gate) { return 1 - gate; });
        }
        Real* candidate = own.gates + 3 * width_;
        activate(1, candidate);
        combine(Arithmetic::Mul, candidate, input, width_);
        multiply_add(own.cell, forget, candidate, own.cell, width_);
        activate_row(functions_[2], own.cell, own.hidden, width_);
        combine(Arithmetic::Mul, own.hidden, open(1), width_);
    }

    int64_t steps_;
    int64_t batch_;
    int64_t width_;
    int64_t gates_;
    bool reverse_;
    bool reset_first_;
    bool coupled_;
    float clip_;
    std::vector<Activation> functions_;
    std::vector<Kernel> products_;
    size_t product_scratch_ = 0;
    Buffers operands_{{nullptr, nullptr}, {nullptr}};
};

Types infer_steps(const Context& context) {
    require(is_float(context.in(kProjected).dtype), "its input must hold floats");
    const TensorType& hidden = context.in(kHidden);
    return {{hidden.dtype, {context.in(kProjected).shape[0], hidden.shape[0], hidden.shape[1]}},
            hidden,
            hidden};
}

template <typename Real>
Kernel steps_kernel(const Context& context) {
    const Recurrence<Real> recurrence(context);
    return {.implementation = (context.has(kLevelScales) ? "int8:steps:" : "steps:") +
                              recurrence.product().implementation,
            .run = recurrence,
            .scratch_bytes = recurrence.scratch_bytes(),
            .packed_inputs = recurrence.product().packed_inputs,
            .keys = {"backend"}};
}

Kernel prepare_steps(const Context& context) {
    return context.in(kHidden).dtype == DType::F64 ? steps_kernel<double>(context)
                                                   : steps_kernel<float>(context);
}

Cost steps_cost(const Context& context) {
    return {2 * static_cast<double>(context.in(kProjected).count()) *
                static_cast<double>(context.in(kHidden).shape[1]),
            touched_bytes(context)};
}

// Kind, alpha and beta of each function. The lists of alphas and betas serve those that take one.
std::vector<float> functions_of(const Expansion& node, const std::vector<std::string>& usual) {
    static const std::map<std::string, std::pair<Activation, int>> known{
        {"affine", {{Kind::Affine, 1, 0}, 2}},
        {"elu", {{Kind::Elu, 1}, 1}},
        {"hardsigmoid", {{Kind::HardSigmoid, 0.2F, 0.5F}, 2}},
        {"leakyrelu", {{Kind::LeakyRelu, 0.01F}, 1}},
        {"relu", {{Kind::Relu}, 0}},
        {"scaledtanh", {{Kind::ScaledTanh, 1, 1}, 2}},
        {"sigmoid", {{Kind::Sigmoid}, 0}},
        {"softplus", {{Kind::Softplus}, 0}},
        {"softsign", {{Kind::Softsign}, 0}},
        {"tanh", {{Kind::Tanh}, 0}},
        {"thresholdedrelu", {{Kind::ThresholdedRelu, 1}, 1}}};
    std::array lists{node.attributes().get("activation_alpha", std::vector<float>{}),
                     node.attributes().get("activation_beta", std::vector<float>{})};
    std::vector<float> numbers;
    for (const std::string& name : node.attributes().get("activations", usual)) {
        require(known.contains(to_lower(name)), "the activation '{}' is not valid", name);
        const auto& [function, parameters] = known.at(to_lower(name));
        numbers.push_back(static_cast<float>(function.kind));
        for (int i = 0; i < 2; ++i) {
            numbers.push_back(i == 0 ? function.alpha : function.beta);
            if (i < parameters && !lists[i].empty()) {
                numbers.back() = lists[i].front();
                lists[i].erase(lists[i].begin());
            }
        }
    }
    require(numbers.size() >= 3 * usual.size(), "needs {} activations", usual.size());
    return numbers;
}

DType real_type(const Expansion& node) {
    return node.in(0).dtype() == DType::F64 ? DType::F64 : DType::F32;
}

// A layer's weights for its input (1) or its hidden state (2), which are reals or levels.
class GateWeights {
public:
    GateWeights(const Expansion& node, size_t input, Shape shape) : all_{node.in(input)} {
        if (node.has(8)) {
            all_.scale = node.in(6 + 2 * input);
            all_.zero = node.in(7 + 2 * input);
            std::swap(shape[1], shape[2]);
            require(
                all_.levels.is_constant() && all_.scale.is_constant() && all_.zero.is_constant(),
                "its weights, scales and zero points must be constant");
        }
        const bool typed =
            all_.scale ? is_int8(all_.levels.dtype()) : all_.levels.dtype() == real_type(node);
        require(typed && all_.levels.shape() == shape, "an input is {}, and must be {} {}",
                all_.levels.type().text(), all_.scale ? "u8 or i8" : name_of(real_type(node)),
                shape_text(shape));
    }

    [[nodiscard]] Symbol project(const Symbol& x, int64_t pass) const {
        if (all_.scale) {
            return dynamic_matmul(x, levels(pass));
        }
        const Symbol weights = all_.levels.pick(0, pass).transpose({1, 0});
        // As one matrix, or f64's product would copy the weights for each step.
        const Symbol rows =
            x.dtype() == DType::F64 ? x.reshape({x.size(0) * x.size(1), x.size(2)}) : x;
        return matmul(rows, weights).reshape({x.size(0), x.size(1), weights.size(1)});
    }

    // Puts itself among the inputs as the recurrence.
    [[nodiscard]] Symbols walk(Symbols inputs, AttributeMap attributes, int64_t pass) const {
        if (all_.scale) {
            const Quantized own = with_signed_levels(levels(pass));
            inputs[kRecurrence] = own.levels;
            inputs.insert(inputs.end(), {own.scale, own.zero});
        } else {
            inputs[kRecurrence] = all_.levels.pick(0, pass);
        }
        return make_all(all_.scale ? "IntegerSteps" : "Steps", std::move(inputs),
                        std::move(attributes), 3);
    }

private:
    [[nodiscard]] Quantized levels(int64_t pass) const {
        const Shape columns{all_.levels.size(2)};
        const auto table = [&](const Symbol& x) {
            return x.pick(0, pass).expand(columns).reshape(columns);
        };
        return {all_.levels.pick(0, pass), table(all_.scale).cast(DType::F32), table(all_.zero)};
    }

    Quantized all_;
};

template <int Gates>
Symbols expand_recurrent(const Expansion& node) {
    const bool batch_first = node.attributes().flag("layout");
    const auto time_first = [&](const Symbol& x) {
        return x && batch_first ? x.transpose({1, 0, 2}) : x;
    };
    const Symbol x = time_first(node.in(0));
    x.expect_rank(3);
    const int direction = node.attributes().choice("direction", "forward reverse bidirectional");
    const int64_t passes = direction == 2 ? 2 : 1;
    const int64_t width = node.in(2).size(node.has(8) ? -2 : -1);
    require(width > 0 && node.attributes().integer("hidden_size", width) == width,
            "hidden_size does not fit the weights");
    const auto checked = [&](const Symbol& given, const Shape& shape) {
        require(!given || (given.shape() == shape && given.dtype() == real_type(node)),
                "an input is {}, and must be {} {}", given ? given.type().text() : "",
                name_of(real_type(node)), shape_text(shape));
        return given ? given : x.scalar(0).expand(shape);
    };
    const GateWeights input_weights(node, 1, {passes, Gates * width, x.size(2)});
    const GateWeights recurrence(node, 2, {passes, Gates * width, width});
    const Symbol biases = checked(node.optional(3), {passes, 2 * Gates * width});
    const Symbol hidden = checked(time_first(node.optional(5)), {passes, x.size(1), width});
    const Symbol cell = checked(time_first(node.optional(6)), {passes, x.size(1), width});
    const Symbol peepholes = checked(node.optional(7), {passes, 3 * width});
    const Symbol lengths =
        node.has(4) ? node.in(4).cast(DType::I32).reshape({x.size(1)}) : Symbol();

    constexpr int64_t kFunctions = std::max(Gates - 1, 1);
    std::vector<std::string> usual(passes * kFunctions, "tanh");
    for (int64_t pass = 0; pass < passes && Gates > 1; ++pass) {
        usual[pass * kFunctions] = "sigmoid";
    }
    const std::vector<float> functions = functions_of(node, usual);
    std::array<Symbols, 3> results;
    for (int64_t pass = 0; pass < passes; ++pass) {
        const Symbol both = biases.pick(0, pass);
        Symbol recurrent_bias = both.slice(0, Gates * width, INT64_MAX);
        Symbol inner_bias;
        if (Gates == 3) {  // the candidate's lies inside the reset gate's product
            inner_bias = recurrent_bias.slice(0, 2 * width, INT64_MAX);
            recurrent_bias =
                concat({recurrent_bias.slice(0, 0, 2 * width), x.scalar(0).expand({width})}, 0);
        }
        AttributeMap attributes = node.some("clip input_forget linear_before_reset");
        attributes["reverse"] = direction == 1 || pass == 1 ? 1 : 0;
        attributes["functions"] = std::vector(functions.begin() + 3 * kFunctions * pass,
                                              functions.begin() + 3 * kFunctions * (pass + 1));
        const Symbol projected =
            input_weights.project(x, pass) + (both.slice(0, 0, Gates * width) + recurrent_bias);
        const Symbols outputs = recurrence.walk({projected,
                                                 {},
                                                 hidden.pick(0, pass),
                                                 lengths,
                                                 cell.pick(0, pass),
                                                 node.has(7) ? peepholes.pick(0, pass) : Symbol(),
                                                 inner_bias},
                                                attributes, pass);
        for (size_t i = 0; i < results.size(); ++i) {
            results[i].push_back(outputs[i]);
        }
    }
    const Symbol all = stack(results[0], 1);
    return {batch_first ? all.transpose({2, 0, 1, 3}) : all, time_first(stack(results[1], 0)),
            Gates == 4 ? time_first(stack(results[2], 0)) : Symbol()};
}

#define OPSCOPE_RECURRENT                                                             \
    "activation_alpha activation_beta activations clip direction hidden_size layout " \
    "output_sequence"

constexpr auto kRecurrentOperators = std::to_array<Operator>({
    composite("GRU", 3, 6, OPSCOPE_RECURRENT " linear_before_reset", expand_recurrent<3>,
              Takes::WideTypes),
    composite("LSTM", 3, 8, OPSCOPE_RECURRENT " input_forget", expand_recurrent<4>,
              Takes::WideTypes),
    composite("RNN", 3, 6, OPSCOPE_RECURRENT, expand_recurrent<1>, Takes::WideTypes),
    composite("com.microsoft.DynamicQuantizeLSTM", 12, 12, OPSCOPE_RECURRENT " input_forget",
              expand_recurrent<4>, Takes::OnlyF32),
    Operator{"IntegerSteps", 9, 9, "", infer_steps, prepare_steps, steps_cost}.hidden(),
    Operator{"Steps", 7, 7, "", infer_steps, prepare_steps, steps_cost}.hidden(),
});

}  // namespace

std::span<const Operator> recurrent_operators() {
    return kRecurrentOperators;
}

}  // namespace opscope::engine
