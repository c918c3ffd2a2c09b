#include "engine/cpu/elementwise/activation.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace opscope::engine {

double Activation::operator()(double x) const {
    using std::numbers::inv_sqrtpi;
    using std::numbers::sqrt2;
    switch (kind) {
        case Kind::None: break;
        case Kind::Relu: return x < 0 ? 0 : x;
        case Kind::LeakyRelu: return x < 0 ? alpha * x : x;
        case Kind::Clip: return std::min<double>(std::max<double>(x, alpha), beta);
        case Kind::HardSigmoid: return std::clamp(alpha * x + beta, 0.0, 1.0);
        case Kind::HardSwish: return x * std::clamp(x / 6 + 0.5, 0.0, 1.0);
        case Kind::Gelu: return x * std::erfc(-x / sqrt2) / 2;
        case Kind::GeluTanh:
            return x * (1 + std::tanh(sqrt2 * inv_sqrtpi * (x + 0.044715 * x * x * x))) / 2;
        case Kind::Sigmoid: return 1 / (1 + std::exp(-x));
        case Kind::Tanh: return std::tanh(x);
        case Kind::Erf: return std::erf(x);
        case Kind::Exp: return std::exp(x);
        case Kind::Elu: return x < 0 ? alpha * std::expm1(x) : x;
        case Kind::Swish: return x / (1 + std::exp(-alpha * x));
        case Kind::Softplus: return std::max(x, 0.0) + std::log1p(std::exp(-std::abs(x)));
        case Kind::Softsign: return x / (1 + std::abs(x));
        case Kind::Log: return std::log(x);
        case Kind::Sin: return std::sin(x);
        case Kind::Cos: return std::cos(x);
        case Kind::Affine: return alpha * x + beta;
        case Kind::ScaledTanh: return alpha * std::tanh(beta * x);
        case Kind::ThresholdedRelu: return x > alpha ? x : 0;
    }
    return x;
}

}  // namespace opscope::engine
