// The f32 functions of one element that run vectorised, alone or at the end of a product.
#pragma once

#include <cstdint>

namespace opscope::engine {

struct Activation {
    enum class Kind : uint8_t {
        None,
        Relu,
        LeakyRelu,    ///< `alpha` is the slope below zero
        Clip,         ///< from `alpha` to `beta`
        HardSigmoid,  ///< alpha x + beta, held between 0 and 1
        HardSwish,
        Gelu,
        GeluTanh,
        Sigmoid,
        Tanh,
        Erf,
        Exp,
        Elu,    ///< `alpha` is the depth below zero
        Swish,  ///< x sigmoid(alpha x)
        Softplus,
        Softsign,
        Log,
        Sin,
        Cos,
        Affine,           ///< alpha x + beta
        ScaledTanh,       ///< alpha tanh(beta x)
        ThresholdedRelu,  ///< x where it is over `alpha`
    };

    Kind kind = Kind::None;
    float alpha = 0;
    float beta = 0;

    /// The plain form, in doubles.
    double operator()(double x) const;
};

}  // namespace opscope::engine
