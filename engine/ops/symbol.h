// A value while a model is traced. Operations on symbols add nodes, or compute at once where their
// inputs are constant, so an operator can be written as a formula over simpler ones.
#pragma once

#include <memory>
#include <vector>

#include "engine/core/options.h"
#include "engine/graph/graph.h"

namespace opscope::engine {

class DerivedConstants;
class Emitter;
class Symbol;
struct Quantized;
using Symbols = std::vector<Symbol>;

/// A tensor with a known type, a sequence of them, an empty optional, or a weight that is open.
/// A default one is an input that is left out. Asking one for what it is not throws.
class Symbol {
public:
    Symbol() = default;
    /// The emitter keeps the value for as long as a copy of the symbol lives.
    Symbol(Emitter& emitter, ValueId id);
    static Symbol sequence(Symbols items);
    static Symbol none();

    explicit operator bool() const { return state_ != nullptr; }
    [[nodiscard]] bool is_tensor() const;
    [[nodiscard]] bool is_sequence() const;
    [[nodiscard]] bool is_none() const;
    [[nodiscard]] const Symbols& items() const;

    /// Whether it is a weight that the model lacks, and has not been settled.
    [[nodiscard]] bool is_open() const;
    /// Gives an open weight its elements, for every node that reads it.
    void settle(const Tensor& elements) const;
    [[nodiscard]] std::string name() const;

    [[nodiscard]] Emitter& emitter() const;
    [[nodiscard]] ValueId id() const;
    [[nodiscard]] const TensorType& type() const;
    [[nodiscard]] DType dtype() const { return type().dtype; }
    [[nodiscard]] const Shape& shape() const { return type().shape; }
    [[nodiscard]] int rank() const { return type().rank(); }
    [[nodiscard]] int64_t count() const { return type().count(); }
    /// Axes may be negative everywhere, and are checked.
    [[nodiscard]] int axis(int64_t given) const { return normalize_axis(given, rank()); }
    [[nodiscard]] int64_t size(int64_t given) const { return shape()[axis(given)]; }
    void expect_rank(int wanted) const;

    [[nodiscard]] bool is_constant() const;
    /// The elements. Unless they are constant, this ties the plan to the model's present inputs.
    [[nodiscard]] Tensor elements() const;
    [[nodiscard]] Shape integers() const { return elements().to_integers(); }
    /// Of a tensor with one element.
    [[nodiscard]] int64_t integer() const;
    [[nodiscard]] double number() const;

    /// The integers that this tensor was dequantized from, or null.
    [[nodiscard]] const Quantized* quantized() const;
    void set_quantized(Quantized origin) const;

    /// A constant scalar of this one's element type.
    [[nodiscard]] Symbol scalar(double value) const;
    [[nodiscard]] Symbol constant(Tensor tensor) const;
    [[nodiscard]] Symbol list(const Shape& values) const { return constant(Tensor::list(values)); }

    // Those that would change nothing add no node.
    [[nodiscard]] Symbol map(std::string_view op, AttributeMap attributes = {}) const;
    [[nodiscard]] Symbol cast(DType to) const;
    /// One size may be -1. A size of 0 is just that.
    [[nodiscard]] Symbol reshape(const Shape& to) const;
    [[nodiscard]] Symbol expand(const Shape& to) const;
    [[nodiscard]] Symbol transpose(const Shape& order) const;
    [[nodiscard]] Symbol move_axis(int64_t from, int64_t to) const;
    [[nodiscard]] Symbol unsqueeze(int64_t at) const;
    [[nodiscard]] Symbol squeeze(int64_t at) const;
    [[nodiscard]] Symbol slice(int64_t along, int64_t start, int64_t end, int64_t step = 1) const;
    /// One position along an axis, without that axis.
    [[nodiscard]] Symbol pick(int64_t along, int64_t position) const;
    [[nodiscard]] Symbol gather(int64_t along, const Symbol& indices) const;
    /// By an operator such as ReduceSum. No axes means no reduction.
    [[nodiscard]] Symbol reduce(std::string_view op, const Shape& axes, bool keep = true) const;
    /// A vector, shaped to broadcast along axis `at` of a tensor of `full_rank` axes.
    [[nodiscard]] Symbol along(int64_t at, int full_rank) const;

private:
    struct State;
    [[nodiscard]] State& state() const;

    std::shared_ptr<State> state_;
};

/// Real values as (levels - zero) x scale.
struct Quantized {
    Symbol levels;
    Symbol scale;  ///< f32: one value, or a vector along `axis`
    Symbol zero;   ///< like `scale`, of the type of the levels; may be left out
    int axis = 0;
};

/// What symbols need of the tracer.
class Emitter {
public:
    Emitter() = default;
    Emitter(const Emitter&) = delete;
    Emitter& operator=(const Emitter&) = delete;
    virtual ~Emitter() = default;

    /// Adds a node of the newest opset, on behalf of the source node that is being traced.
    virtual Symbols add(std::string_view op, Symbols inputs, AttributeMap attributes,
                        size_t outputs) = 0;
    /// Traces a subgraph in place.
    virtual Symbols call(const Body& body, Symbols inputs) = 0;
    virtual Tensor elements(ValueId id) = 0;
    virtual Graph& graph() = 0;
    virtual DerivedConstants& derived() = 0;
    virtual void hold(ValueId id) = 0;
    virtual void release(ValueId id) noexcept = 0;
    /// A number that no earlier call gave, and that is the same in every build.
    virtual int64_t next_serial() = 0;
};

/// Applies an operator. At least one input must be a tensor.
Symbol make(std::string_view op, Symbols inputs, AttributeMap attributes = {});
Symbols make_all(std::string_view op, Symbols inputs, AttributeMap attributes, size_t outputs);

Symbol concat(const Symbols& parts, int64_t axis);
/// Joins along a new axis.
Symbol stack(const Symbols& parts, int64_t axis);
Symbol where(const Symbol& condition, const Symbol& yes, const Symbol& no);
Symbol matmul(const Symbol& a, const Symbol& b);

/// `first`, and so on up to, but without, `last`.
Shape counting(int64_t first, int64_t last);

/// The second operand of + and * may be left out, and then nothing is added or multiplied.
Symbol operator+(const Symbol& a, const Symbol& b);
Symbol operator*(const Symbol& a, const Symbol& b);
Symbol operator-(const Symbol& a, const Symbol& b);
Symbol operator/(const Symbol& a, const Symbol& b);
Symbol operator+(const Symbol& a, double b);
Symbol operator-(const Symbol& a, double b);
Symbol operator*(const Symbol& a, double b);
Symbol operator/(const Symbol& a, double b);

}  // namespace opscope::engine
