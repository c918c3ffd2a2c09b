// Gradient rules: what one is given, the pieces that several share, and their families.
#pragma once

#include "engine/ops/expansion.h"

namespace opscope::engine {

/// A forward node with its results and their gradients. A rule gives one gradient for each input,
/// of that input's shape. It may leave out those that are zero, and need not ask which are wanted,
/// since the nodes that nothing reads are dropped. No gradient that it gets is empty.
class Backward : public Expansion {
public:
    Backward(const Context& context, Symbols inputs, Symbols results, Symbols gradients)
        : Expansion(results.front().emitter(), context.node(), std::move(inputs)),
          context_(context),
          results_(std::move(results)),
          gradients_(std::move(gradients)) {}

    [[nodiscard]] const Context& context() const { return context_; }
    [[nodiscard]] const Symbol& y(size_t i = 0) const { return results_[i]; }
    /// Of a node with several results, any but one may be left out.
    [[nodiscard]] Symbol dy(size_t i = 0) const {
        return i < gradients_.size() ? gradients_[i] : Symbol();
    }

private:
    Context context_;
    Symbols results_;
    Symbols gradients_;
};

/// Two columns of an operator's row, which the table joins to it by its name.
struct Rule {
    std::string_view name;
    decltype(Operator::gradient) gradient = nullptr;
    decltype(Operator::in_training) in_training = nullptr;
};

std::span<const Rule> arithmetic_rules();
std::span<const Rule> layer_rules();
std::span<const Rule> movement_rules();
std::span<const Rule> normalization_rules();
std::span<const Rule> reduction_rules();

/// Undoes broadcasting.
Symbol summed_to(const Symbol& gradient, const Shape& shape);

inline Symbol zeros(const Symbol& like, const Shape& shape) {
    return like.scalar(0).expand(shape);
}

/// The gradient where the condition holds, and elsewhere 0.
inline Symbol only_where(const Symbol& condition, const Symbol& gradient) {
    return where(condition, gradient, gradient.scalar(0));
}

inline Symbol except_where(const Symbol& condition, const Symbol& gradient) {
    return where(condition, gradient.scalar(0), gradient);
}

}  // namespace opscope::engine
