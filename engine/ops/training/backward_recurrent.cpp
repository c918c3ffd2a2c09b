// The gradient of Steps. The hidden states are known, so one large product finds the gates of all
// steps again, and another the gradient of the weights. Only the walk back goes step by step.
#include <algorithm>
#include <cmath>

#include "engine/cpu/backend.h"
#include "engine/cpu/simd/simd.h"
#include "engine/cpu/training/gradients.h"
#include "engine/ops/families.h"
#include "engine/ops/layers/recurrent.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

using enum steps::Input;

enum Output : uint8_t {
    kToProjected,
    kToRecurrence,
    kToHidden,
    kToCell,
    kToPeepholes,
    kToInnerBias
};

// The three products of some gates' weights: to the gates of all steps, from one step's gates back
// to the state, and to the weights' gradient.
struct Products {
    Kernel gates;
    Kernel state;
    Kernel weights;
};

// A GRU's candidate has a product of its own, called the inner one. All other gates are joined.
class BackwardSteps {
public:
    explicit BackwardSteps(const Context& context)
        : steps_(context.in(kProjected).shape[0]),
          batch_(context.in(kProjected).shape[1]),
          width_(context.in(kHidden).shape[1]),
          gates_(context.in(kProjected).shape[2] / width_),
          joined_((is_gru() ? 2 : gates_) * width_),
          reverse_(context.attributes().flag("reverse")),
          reset_first_(is_gru() && !context.attributes().flag("linear_before_reset")),
          coupled_(context.attributes().flag("input_forget")),
          clip_(context.attributes().get("clip", INFINITY)) {
        const auto& functions = context.attributes().get<std::vector<float>>("functions");
        for (size_t i = 0; i < functions.size(); i += 3) {
            functions_.push_back(
                {static_cast<Activation::Kind>(functions[i]), functions[i + 1], functions[i + 2]});
        }
        outer_ = products_for(joined_, context.options());
        if (is_gru()) {
            inner_ = products_for(width_, context.options());
        }
    }

    [[nodiscard]] const std::string& product_name() const { return outer_.state.implementation; }
    [[nodiscard]] size_t scratch_bytes() const {
        const int64_t count = (steps_ + 1) * batch_ * (joined_ + 3 * width_) + kSpares * width_;
        return product_scratch_ + count * sizeof(float);
    }

    void operator()(const Buffers& io) {
        io_ = &io;
        lay_out();
        replay();
        start();
        for (int64_t step = steps_ - 1; step >= 0; --step) {
            step_back(step);
        }
        auto* of_weights = io.out<float>(kToRecurrence);
        multiply(outer_.weights, sums_, before_, of_weights);
        if (is_gru()) {
            multiply(inner_.weights, inner_sums_, reset_first_ ? carried_ : before_,
                     of_weights + joined_ * width_);
        }
    }

private:
    static constexpr int64_t kSpares = 12;

    [[nodiscard]] bool is_gru() const { return gates_ == 3; }
    [[nodiscard]] bool is_lstm() const { return gates_ == 4; }
    [[nodiscard]] const float* in(steps::Input which) const { return io_->in<float>(which); }
    [[nodiscard]] float* spare(int64_t which) const { return spares_ + which * width_; }

    Products products_for(int64_t columns, const Options& options) {
        const auto product = [&](const Product& problem) {
            Kernel kernel = backend_of(options.backend).product(problem, options.index);
            product_scratch_ = std::max(product_scratch_, aligned_size(kernel.scratch_bytes));
            return kernel;
        };
        const int64_t rows = steps_ * batch_;
        return {product({.rows = rows, .depth = width_, .columns = columns, .b_transposed = true}),
                product({.rows = batch_, .depth = columns, .columns = width_}),
                product({.rows = columns, .depth = rows, .columns = width_, .a_transposed = true})};
    }

    void multiply(const Kernel& product, const float* a, const float* b, float* out) {
        operands_.inputs[kData] = a;
        operands_.inputs[kWeights] = b;
        operands_.outputs[0] = out;
        operands_.scratch = io_->scratch;
        product.run(operands_);
    }

    void lay_out() {
        auto* next = reinterpret_cast<float*>(io_->scratch + product_scratch_);
        const auto take = [&](int64_t count) { return std::exchange(next, next + count); };
        const int64_t rows = steps_ * batch_;
        sums_ = take(rows * joined_);
        before_ = take(rows * width_);
        carried_ = take(rows * width_);
        inner_sums_ = take(rows * width_);
        staged_ = take(batch_ * joined_);
        staged_inner_ = take(batch_ * width_);
        passed_ = take(batch_ * width_);
        spares_ = take(kSpares * width_);
    }

    [[nodiscard]] int64_t length(int64_t sample) const {
        return io_->in(kLengths) == nullptr ? steps_ : io_->in<int32_t>(kLengths)[sample];
    }

    [[nodiscard]] int64_t row_of(int64_t step, int64_t sample) const {
        return (reverse_ ? length(sample) - 1 - step : step) * batch_ + sample;
    }

    template <typename Visit>
    void for_each_running(int64_t step, const Visit& visit) const {
        for (int64_t sample = 0; sample < batch_; ++sample) {
            if (step < length(sample)) {
                visit(sample, row_of(step, sample));
            }
        }
    }

    template <typename Formula>
    void set(float* values, const Formula& formula) const {
        for (int64_t i = 0, count = width_; i < count; ++i) {
            values[i] = formula(i);
        }
    }

    // Clips a gate's `sum` in place.
    void open(size_t function, float* sum, float* gate) const {
        if (std::isfinite(clip_)) {
            simd::activate({Activation::Kind::Clip, -clip_, clip_}, sum, sum, width_);
        }
        simd::activate(functions_[function], sum, gate, width_);
    }

    // Turns the gradient of a gate into that of its sum.
    void close(size_t function, const float* sum, const float* gate, float* gradient) const {
        const Activation& activation = functions_[function];
        activation_gradient(activation, gradient, slope_needs_result(activation) ? gate : sum,
                            gradient, width_);
        if (std::isfinite(clip_) && function < 2) {
            activation_gradient({Activation::Kind::Clip, -clip_, clip_}, gradient, sum, gradient,
                                width_);
        }
    }

    // The rows past a sequence's end stay zero, and so add nothing to the weights' gradient.
    void replay() {
        std::fill_n(before_, 2 * steps_ * batch_ * width_, 0.0F);  // and `carried_`
        for (int64_t step = 0; step < steps_; ++step) {
            for_each_running(step, [&](int64_t sample, int64_t row) {
                std::copy_n(step == 0 ? in(kHidden) + sample * width_
                                      : in(kStates) + row_of(step - 1, sample) * width_,
                            width_, before_ + row * width_);
            });
        }
        multiply(outer_.gates, before_, in(kRecurrence), sums_);
        for (int64_t step = 0; step < steps_; ++step) {
            for_each_running(step, [&](int64_t sample, int64_t row) { replay(step, sample, row); });
        }
        if (is_gru()) {
            multiply(inner_.gates, reset_first_ ? carried_ : before_,
                     in(kRecurrence) + joined_ * width_, inner_sums_);
        }
    }

    void replay(int64_t step, int64_t sample, int64_t row) {
        float* sums = sums_ + row * joined_;
        float* carried = carried_ + row * width_;
        simd::arithmetic(simd::Arithmetic::Add, sums, 1, in(kProjected) + row * gates_ * width_, 1,
                         sums, joined_);
        if (reset_first_) {
            open(0, sums + width_, carried);
            set(carried, [&](int64_t i) { return carried[i] * before_[row * width_ + i]; });
        } else if (is_lstm() && step == 0) {
            std::copy_n(in(kCell) + sample * width_, width_, carried);
        } else if (is_lstm()) {
            std::copy_n(open_lstm(row_of(step - 1, sample)), width_, carried);
        }
    }

    void start() {
        const auto zero = [&](Output which, int64_t count) {
            std::fill_n(io_->out<float>(which), count, 0.0F);
        };
        zero(kToProjected, steps_ * batch_ * gates_ * width_);
        zero(kToPeepholes, 3 * width_);
        zero(kToInnerBias, width_);
        for (const auto& [from, to] :
             {std::pair{kOfLastHidden, kToHidden}, {kOfLastCell, kToCell}}) {
            for (int64_t i = 0; i < batch_ * width_; ++i) {
                io_->out<float>(to)[i] =
                    in(from) != nullptr && length(i / width_) > 0 ? in(from)[i] : 0;
            }
        }
    }

    // `kToHidden` and `kToCell` hold the gradients of the present state.
    void step_back(int64_t step) {
        std::fill_n(staged_, batch_ * (joined_ + width_), 0.0F);  // and `staged_inner_`
        for_each_running(step, [&](int64_t sample, int64_t row) {
            auto* hidden = io_->out<float>(kToHidden) + sample * width_;
            if (const float* given = in(kOfStates)) {
                set(hidden, [&](int64_t i) { return hidden[i] + given[row * width_ + i]; });
            }
            if (is_gru()) {
                return gru_candidate(sample, row, hidden);
            }
            if (is_lstm()) {
                lstm(sample, row, hidden);
            } else {
                std::copy_n(hidden, width_, staged_ + sample * joined_);
                open(0, sums_ + row * joined_, spare(0));
                close(0, sums_ + row * joined_, spare(0), staged_ + sample * joined_);
            }
            std::fill_n(hidden, width_, 0.0F);
        });
        if (is_gru()) {
            multiply(inner_.state, staged_inner_, in(kRecurrence) + joined_ * width_, passed_);
            for_each_running(step, [&](int64_t sample, int64_t row) { gru_reset(sample, row); });
        }
        multiply(outer_.state, staged_, in(kRecurrence), passed_);
        for_each_running(step, [&](int64_t sample, int64_t row) {
            auto* hidden = io_->out<float>(kToHidden) + sample * width_;
            set(hidden, [&](int64_t i) { return hidden[i] + passed_[sample * width_ + i]; });
            std::copy_n(staged_ + sample * joined_, joined_, sums_ + row * joined_);
            std::copy_n(staged_ + sample * joined_, joined_,
                        io_->out<float>(kToProjected) + row * gates_ * width_);
        });
    }

    // Leaves the sums of the input, output, forget and candidate gates in spares 0 to 3, and those
    // gates in 4 to 7. Gives the new cell.
    const float* open_lstm(int64_t row) {
        const float* old = carried_ + row * width_;
        float* cell = spare(8);
        std::copy_n(sums_ + row * joined_, joined_, spares_);
        const auto peep = [&](int64_t gate, const float* state) {
            if (in(kPeepholes) != nullptr) {
                simd::scale_shift(state, in(kPeepholes) + gate * width_, spare(gate), spare(gate),
                                  width_);
            }
            open(0, spare(gate), spare(4 + gate));
            return spare(4 + gate);
        };
        const float* input = peep(0, old);
        float* forget = peep(2, old);
        if (coupled_) {
            set(forget, [&](int64_t i) { return 1 - input[i]; });
        }
        float* candidate = spare(7);
        open(1, spare(3), candidate);
        set(cell, [&](int64_t i) { return forget[i] * old[i] + input[i] * candidate[i]; });
        peep(1, cell);
        return cell;
    }

    void lstm(int64_t sample, int64_t row, const float* of_hidden) {
        const float* old = carried_ + row * width_;
        const float* cell = open_lstm(row);
        auto* of_cell = io_->out<float>(kToCell) + sample * width_;
        const auto of = [&](int64_t gate) { return staged_ + sample * joined_ + gate * width_; };
        const auto close_peeping = [&](int64_t gate, const float* state) {
            close(0, spare(gate), spare(4 + gate), of(gate));
            if (in(kPeepholes) != nullptr) {
                auto* total = io_->out<float>(kToPeepholes) + gate * width_;
                simd::scale_shift(of(gate), state, total, total, width_);
                simd::scale_shift(of(gate), in(kPeepholes) + gate * width_, of_cell, of_cell,
                                  width_);
            }
        };
        float* shown = spare(9);
        float* of_shown = spare(10);
        simd::activate(functions_[2], cell, shown, width_);
        set(of_shown, [&](int64_t i) { return of_hidden[i] * spare(5)[i]; });
        close(2, cell, shown, of_shown);
        set(of_cell, [&](int64_t i) { return of_cell[i] + of_shown[i]; });
        set(of(1), [&](int64_t i) { return of_hidden[i] * shown[i]; });
        close_peeping(1, cell);

        const float tied = coupled_ ? 1 : 0;
        set(of(0), [&](int64_t i) { return of_cell[i] * (spare(7)[i] - tied * old[i]); });
        set(of(2), [&](int64_t i) { return of_cell[i] * old[i] * (1 - tied); });
        set(of(3), [&](int64_t i) { return of_cell[i] * spare(4)[i]; });
        set(of_cell, [&](int64_t i) { return of_cell[i] * spare(6)[i]; });
        close_peeping(0, old);
        close_peeping(2, old);
        close(1, spare(3), spare(7), of(3));
    }

    // The gates are update, reset and candidate. The reset gate's own slope comes in `gru_reset`.
    void gru_candidate(int64_t sample, int64_t row, float* of_hidden) {
        float* sums = sums_ + row * joined_;
        float* inner = inner_sums_ + row * width_;
        float* update = spare(0);
        float* reset = spare(1);
        float* sum = spare(2);
        float* candidate = spare(3);
        const int64_t own = (row * gates_ + 2) * width_;
        open(0, sums, update);
        open(0, sums + width_, reset);
        if (reset_first_) {
            std::fill_n(reset, width_, 1.0F);
        }
        set(inner, [&](int64_t i) { return inner[i] + in(kInnerBias)[i]; });
        simd::scale_shift(inner, reset, in(kProjected) + own, sum, width_);
        open(1, sum, candidate);

        auto* of_sum = io_->out<float>(kToProjected) + own;
        float* of_gates = staged_ + sample * joined_;
        set(of_sum, [&](int64_t i) { return of_hidden[i] * (1 - update[i]); });
        close(1, sum, candidate, of_sum);
        set(of_gates,
            [&](int64_t i) { return of_hidden[i] * (before_[row * width_ + i] - candidate[i]); });
        close(0, sums, update, of_gates);
        set(of_gates + width_, [&](int64_t i) { return of_sum[i] * inner[i]; });
        set(of_hidden, [&](int64_t i) { return of_hidden[i] * update[i]; });
        set(inner, [&](int64_t i) { return of_sum[i] * reset[i]; });
        std::copy_n(inner, width_, staged_inner_ + sample * width_);
        auto* of_bias = io_->out<float>(kToInnerBias);
        set(of_bias, [&](int64_t i) { return of_bias[i] + inner[i]; });
    }

    void gru_reset(int64_t sample, int64_t row) {
        float* sum = sums_ + row * joined_ + width_;
        float* reset = spare(0);
        float* passed = passed_ + sample * width_;
        float* of_reset = staged_ + sample * joined_ + width_;
        open(0, sum, reset);
        if (reset_first_) {
            set(of_reset, [&](int64_t i) { return passed[i] * before_[row * width_ + i]; });
            set(passed, [&](int64_t i) { return passed[i] * reset[i]; });
        }
        close(0, sum, reset, of_reset);
        auto* hidden = io_->out<float>(kToHidden) + sample * width_;
        set(hidden, [&](int64_t i) { return hidden[i] + passed[i]; });
    }

    int64_t steps_;
    int64_t batch_;
    int64_t width_;
    int64_t gates_;
    int64_t joined_;
    bool reverse_;
    bool reset_first_;
    bool coupled_;
    float clip_;
    std::vector<Activation> functions_;
    size_t product_scratch_ = 0;
    Products outer_;
    Products inner_;
    Buffers operands_{{nullptr, nullptr}, {nullptr}};

    // During a run. The first four have a row for each step and sample.
    const Buffers* io_ = nullptr;
    float* sums_ = nullptr;        // of the joined gates, and then their gradients
    float* before_ = nullptr;      // the hidden state that the step read
    float* carried_ = nullptr;     // the cell that it read, or that state times the reset gate
    float* inner_sums_ = nullptr;  // likewise turned into gradients
    float* staged_ = nullptr;      // one step's gradients, by sample
    float* staged_inner_ = nullptr;
    float* passed_ = nullptr;  // what their product gives the state
    float* spares_ = nullptr;
};

Types infer_steps(const Context& context) {
    const int64_t width = context.in(kHidden).shape[1];
    return {context.in(kProjected), context.in(kRecurrence),   context.in(kHidden),
            context.in(kHidden),    {DType::F32, {3 * width}}, {DType::F32, {width}}};
}

Kernel prepare_steps(const Context& context) {
    const BackwardSteps steps(context);
    return {.implementation = "steps_grad:" + steps.product_name(),
            .run = steps,
            .scratch_bytes = steps.scratch_bytes(),
            .keys = {"backend"}};
}

Cost steps_cost(const Context& context) {
    return {6 * static_cast<double>(context.in(kProjected).count()) *
                static_cast<double>(context.in(kHidden).shape[1]),
            touched_bytes(context)};
}

constexpr std::array kBackwardRecurrentOperators{
    training_row(kStepsGrad, 11, 11, infer_steps, prepare_steps, steps_cost)};

}  // namespace

std::span<const Operator> backward_recurrent_operators() {
    return kBackwardRecurrentOperators;
}

}  // namespace opscope::engine
