// Functions of one element that have vectorised f32 kernels, and those that are made of them.
#include <algorithm>
#include <array>
#include <limits>

#include "engine/core/parallel.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

using Kind = Activation::Kind;
using Describe = std::optional<Activation> (*)(const Context&);

template <Kind Which>
std::optional<Activation> plain(const Context& /*context*/) {
    return Activation{Which};
}

std::optional<Activation> leaky_relu(const Context& context) {
    return Activation{Kind::LeakyRelu, context.attributes().get("alpha", 0.01F)};
}

template <Kind Which>
std::optional<Activation> with_alpha(const Context& context) {
    return Activation{Which, context.attributes().get("alpha", 1.0F)};
}

std::optional<Activation> hard_sigmoid(const Context& context) {
    return Activation{Kind::HardSigmoid, context.attributes().get("alpha", 0.2F),
                      context.attributes().get("beta", 0.5F)};
}

std::optional<Activation> gelu(const Context& context) {
    const auto form = context.attributes().get<std::string>("approximate", "none");
    require(form == "none" || form == "tanh", "approximate='{}' is not valid", form);
    return Activation{form == "none" ? Kind::Gelu : Kind::GeluTanh};
}

// Nothing unless the bounds are constant f32 values in order.
std::optional<Activation> clip(const Context& context) {
    constexpr float kMost = std::numeric_limits<float>::infinity();
    std::array bounds{-kMost, kMost};
    if (context.in(0).dtype != DType::F32) {
        return std::nullopt;
    }
    for (int i = 0; i < 2; ++i) {
        if (context.has(i + 1)) {
            if (!context.constant(i + 1).exists()) {
                return std::nullopt;
            }
            bounds[i] = *context.constant(i + 1).data<float>();
        }
    }
    if (!(bounds[0] <= bounds[1])) {
        return std::nullopt;
    }
    return Activation{Kind::Clip, bounds[0], bounds[1]};
}

Kernel activation_kernel(const Activation& activation, int64_t count) {
    return {.implementation = "simd:activation", .run = [=](const Buffers& io) {
                parallel_for(count, 1, [&](Share share) {
                    simd::activate(activation, io.in<float>(0) + share.begin,
                                   io.out<float>() + share.begin, share.end - share.begin);
                });
            }};
}

Kernel double_kernel(const Activation& activation, int64_t count) {
    return {.implementation = "loop:activation", .run = [=](const Buffers& io) {
                parallel_for(count, 8, [&](Share share) {
                    std::transform(io.in<double>(0) + share.begin, io.in<double>(0) + share.end,
                                   io.out<double>() + share.begin, activation);
                });
            }};
}

Symbols expand_integers(const Expansion& node) {
    const Symbol& x = node.in(0);
    if (!is_integer(x.dtype())) {
        return {};
    }
    return {node.op() == "Relu"
                ? make("Max", {x, x.scalar(0)})
                : node.again({x.cast(DType::F64)}, node.attributes().values)[0].cast(x.dtype())};
}

template <Describe What>
constexpr Operator activation_row(std::string_view name, std::string_view attributes = "",
                                  bool fuses = true) {
    return {.name = name,
            .attributes = attributes,
            .infer =
                [](const Context& context) {
                    require(is_float(context.in(0).dtype), "takes numbers, not {}",
                            name_of(context.in(0).dtype));
                    What(context);
                    return Types{context.in(0)};
                },
            .prepare =
                [](const Context& context) {
                    const auto make =
                        context.out().dtype == DType::F32 ? activation_kernel : double_kernel;
                    return make(What(context).value_or(Activation{}), context.out().count());
                },
            .cost = cost_per_element<1>,
            .layout = LayoutRule::Follows,
            .activation = fuses ? What : nullptr,
            .expand = expand_integers};
}

Types infer_clip(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    for (int i = 1; i <= 2; ++i) {
        require(!context.has(i) || context.in(i).count() == 1, "a bound must be a single value");
    }
    return {context.in(0)};
}

Kernel prepare_clip(const Context& context) {
    const int64_t count = context.out().count();
    if (const auto activation = clip(context)) {
        return activation_kernel(*activation, count);
    }
    return visit_dtype(context.in(0).dtype, [&]<typename T>(T) -> Kernel {
        return {.implementation = "loop:clip", .run = [=](const Buffers& io) {
                    const T* low = io.in<T>(1);
                    const T* high = io.in<T>(2);
                    parallel_for(count, 1, [&](Share share) {
                        std::transform(io.in<T>(0) + share.begin, io.in<T>(0) + share.end,
                                       io.out<T>() + share.begin, [=](T x) {
                                           x = low == nullptr ? x : std::max(x, *low);
                                           return high == nullptr ? x : std::min(x, *high);
                                       });
                    });
                }};
    });
}

// Before opset 11, the bounds were attributes.
Symbols expand_clip(const Expansion& node) {
    const auto bound = [&](std::string_view name) {
        return node.attributes().has(name) ? node.in(0).scalar(node.attributes().get<float>(name))
                                           : Symbol();
    };
    if (node.attributes().values.empty()) {
        return {};
    }
    return node.again({node.in(0), bound("min"), bound("max")}, {});
}

Symbols expand_celu(const Expansion& node) {
    const double alpha = node.attributes().get("alpha", 1.0F);
    const Symbol& x = node.in(0);
    const Symbol scaled = x / alpha;
    return {alpha > 0 ? scaled.map("Elu") * alpha
                      : where(make("Less", {x, x.scalar(0)}), (scaled.map("Exp") - 1) * alpha, x)};
}

Symbols expand_selu(const Expansion& node) {
    return {node.in(0).map("Elu", {{"alpha", node.attributes().get("alpha", 1.67326319F)}}) *
            node.attributes().get("gamma", 1.05070102F)};
}

Symbols expand_mish(const Expansion& node) {
    return {node.in(0) * node.in(0).map("Softplus").map("Tanh")};
}

Symbols expand_shrink(const Expansion& node) {
    const DType dtype = node.in(0).dtype();
    const Symbol x = is_float(dtype) ? node.in(0) : node.in(0).cast(DType::F64);
    const double bias = node.attributes().get("bias", 0.0F);
    const double edge = node.attributes().get("lambd", 0.5F);
    return {where(make("Less", {x, x.scalar(-edge)}), x + bias,
                  where(make("Greater", {x, x.scalar(edge)}), x - bias, x.scalar(0)))
                .cast(dtype)};
}

Symbols expand_gated(const Expansion& node) {
    require(node.in(0).shape() == node.in(1).shape(), "its inputs {} and {} differ in shape",
            node.in(0).type().text(), node.in(1).type().text());
    return {node.in(0).map(node.op() == "GeGLU" ? "Gelu" : "Swish", node.attributes().values) *
            node.in(1)};
}

constexpr auto kActivationOperators = std::to_array<Operator>({
    composite("Celu", 1, 1, "alpha", expand_celu, Takes::WideTypes),
    Operator{"Clip", 1, 3, "min max", infer_clip, prepare_clip, cost_per_element<1>,
             LayoutRule::Follows, clip}
        .with(expand_clip),
    activation_row<plain<Kind::Cos>>("Cos", "", /*fuses=*/false),
    activation_row<with_alpha<Kind::Elu>>("Elu", "alpha"),
    activation_row<plain<Kind::Erf>>("Erf", "", /*fuses=*/false),
    activation_row<plain<Kind::Exp>>("Exp", "", /*fuses=*/false),
    composite("GeGLU", 2, 2, "approximate", expand_gated, Takes::WideTypes),
    activation_row<gelu>("Gelu", "approximate"),
    activation_row<hard_sigmoid>("HardSigmoid", "alpha beta"),
    activation_row<plain<Kind::HardSwish>>("HardSwish"),
    activation_row<leaky_relu>("LeakyRelu", "alpha"),
    activation_row<plain<Kind::Log>>("Log", "", /*fuses=*/false),
    composite("Mish", 1, 1, "", expand_mish, Takes::WideTypes),
    activation_row<plain<Kind::Relu>>("Relu"),
    composite("Selu", 1, 1, "alpha gamma", expand_selu, Takes::WideTypes),
    composite("Shrink", 1, 1, "bias lambd", expand_shrink, Takes::WideTypes),
    activation_row<plain<Kind::Sigmoid>>("Sigmoid"),
    activation_row<plain<Kind::Sin>>("Sin", "", /*fuses=*/false),
    activation_row<plain<Kind::Softplus>>("Softplus", "", /*fuses=*/false),
    activation_row<plain<Kind::Softsign>>("Softsign", "", /*fuses=*/false),
    composite("SwiGLU", 2, 2, "alpha", expand_gated, Takes::WideTypes),
    activation_row<with_alpha<Kind::Swish>>("Swish", "alpha"),
    activation_row<plain<Kind::Tanh>>("Tanh"),
    activation_row<with_alpha<Kind::ThresholdedRelu>>("ThresholdedRelu", "alpha", /*fuses=*/false),
});

}  // namespace

std::span<const Operator> activation_operators() {
    return kActivationOperators;
}

}  // namespace opscope::engine
