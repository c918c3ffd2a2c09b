// The slopes of the activations.
#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "engine/cpu/simd/simd.h"
#include "engine/cpu/training/gradients.h"

namespace opscope::engine {
namespace {

using Kind = Activation::Kind;

// Short enough for what is computed on the way to stay in the first cache.
constexpr int64_t kPiece = 512;

class Piece {
public:
    // NOLINTNEXTLINE(*-member-init): `of` fills a room before it is read
    Piece(const float* dy, const float* v, float* dx, int64_t count)
        : dy_(dy), v_(v), dx_(dx), count_(count) {}

    // An activation of a function of v. There is room for two.
    template <typename Argument>
    const float* of(int room, Kind kind, const Argument& argument) {
        float* values = rooms_[room].data();
        std::transform(v_, v_ + count_, values, argument);
        simd::activate({kind}, values, values, count_);
        return values;
    }

    template <typename Slope>
    void scale(const Slope& slope) const {
#pragma omp simd
        for (int64_t i = 0; i < count_; ++i) {
            dx_[i] = dy_[i] * slope(v_[i], i);
        }
    }

    // The slope is `inside` between the bounds.
    void step(float low, float high, float inside, float outside = 0) const {
        scale([=](float v, int64_t) {
            const float above = v > low ? inside : outside;
            return v < high ? above : outside;
        });
    }

private:
    const float* dy_;
    const float* v_;
    float* dx_;
    int64_t count_;
    std::array<std::array<float, kPiece>, 2> rooms_;
};

void gelu(Piece& piece) {
    constexpr float kRoot = std::numbers::sqrt2_v<float>;
    constexpr float kPeak = std::numbers::inv_sqrtpi_v<float> / kRoot;
    const float* erf = piece.of(0, Kind::Erf, [](float x) { return x * (1 / kRoot); });
    // Far out the bell is held at a height whose products are not denormal.
    const float* bell =
        piece.of(1, Kind::Exp, [](float x) { return std::max(x * x * -0.5F, -40.0F); });
    piece.scale([=](float x, int64_t i) { return (1 + erf[i]) / 2 + x * kPeak * bell[i]; });
}

void gelu_tanh(Piece& piece) {
    constexpr float kLinear = 1.5957691216F;
    constexpr float kCubic = 0.0713548163F;
    const float* gate =
        piece.of(0, Kind::Sigmoid, [](float x) { return x * (kLinear + kCubic * x * x); });
    piece.scale([=](float x, int64_t i) {
        return gate[i] * (1 + x * (1 - gate[i]) * (kLinear + 3 * kCubic * x * x));
    });
}

float hard_swish_slope(float x, int64_t /*position*/) {
    const float rising = x < 3 ? x / 3 + 0.5F : 1;
    return x > -3 ? rising : 0;
}

void scale_piece(const Activation& activation, Piece& piece) {
    const float alpha = activation.alpha;
    const float beta = activation.beta;
    const auto times = [](float factor) { return [=](float x) { return factor * x; }; };
    switch (activation.kind) {
        case Kind::None: return piece.scale([](float, int64_t) { return 1.0F; });
        case Kind::Affine: return piece.scale([=](float, int64_t) { return alpha; });
        case Kind::Relu: return piece.step(0, INFINITY, 1);
        case Kind::LeakyRelu: return piece.step(0, INFINITY, 1, alpha);
        case Kind::ThresholdedRelu: return piece.step(alpha, INFINITY, 1);
        case Kind::Clip: return piece.step(alpha, beta, 1);
        case Kind::HardSigmoid: {
            const auto [low, high] = std::minmax({-beta / alpha, (1 - beta) / alpha});
            return piece.step(low, high, alpha);
        }
        case Kind::HardSwish:
            return piece.scale([](float x, int64_t i) { return hard_swish_slope(x, i); });
        case Kind::Sigmoid: return piece.scale([](float y, int64_t) { return y * (1 - y); });
        case Kind::Tanh: return piece.scale([](float y, int64_t) { return 1 - y * y; });
        case Kind::Gelu: return gelu(piece);
        case Kind::GeluTanh: return gelu_tanh(piece);
        case Kind::Softsign:
            return piece.scale(
                [](float x, int64_t) { return 1 / ((1 + std::abs(x)) * (1 + std::abs(x))); });
        case Kind::Softplus:
            return piece.scale([gate = piece.of(0, Kind::Sigmoid, times(1))](float, int64_t i) {
                return gate[i];
            });
        case Kind::Elu:
            return piece.scale([=, power = piece.of(0, Kind::Exp, times(1))](float x, int64_t i) {
                const float below = alpha * power[i];
                return x > 0 ? 1 : below;
            });
        case Kind::Swish:
            return piece.scale(
                [=, gate = piece.of(0, Kind::Sigmoid, times(alpha))](float x, int64_t i) {
                    return gate[i] * (1 + alpha * x * (1 - gate[i]));
                });
        case Kind::ScaledTanh:
            return piece.scale([=, y = piece.of(0, Kind::Tanh, times(beta))](float, int64_t i) {
                return alpha * beta * (1 - y[i] * y[i]);
            });
        default: throw std::logic_error("this activation's gradient is a formula, not a kernel");
    }
}

}  // namespace

bool slope_needs_result(const Activation& activation) {
    return activation.kind == Kind::Sigmoid || activation.kind == Kind::Tanh;
}

void activation_gradient(const Activation& activation, const float* dy, const float* v, float* dx,
                         int64_t count) {
    for (int64_t first = 0; first < count; first += kPiece) {
        Piece piece(dy + first, v + first, dx + first, std::min(kPiece, count - first));
        scale_piece(activation, piece);
    }
}

}  // namespace opscope::engine
