// Functions of one f32 element that have vectorised kernels, and Clip for every type.
#include <algorithm>
#include <array>
#include <limits>

#include "engine/core/parallel.h"
#include "engine/kernels/simd.h"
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
    std::array bounds{context.attributes().get("min", -kMost),
                      context.attributes().get("max", kMost)};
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

template <Describe What>
constexpr Operator activation_row(std::string_view name, std::string_view attributes = "",
                                  bool fuses = true) {
    return {.name = name,
            .attributes = attributes,
            .infer =
                [](const Context& context) {
                    context.expect_dtype(DType::F32);
                    What(context);
                    return Types{context.in(0)};
                },
            .prepare =
                [](const Context& context) {
                    return activation_kernel(What(context).value_or(Activation{}),
                                             context.out().count());
                },
            .cost = cost_per_element<1>,
            .layout = LayoutRule::Follows,
            .activation = fuses ? What : nullptr};
}

Types infer_clip(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    for (int i = 1; i <= 2; ++i) {
        require(!context.has(i) || context.in(i).count() == 1, "a bound must be a single value");
    }
    require(context.attributes().values.empty() || clip(context).has_value(),
            "bounds as attributes need f32 data, and min no greater than max");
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

constexpr auto kRows = std::to_array<Operator>({
    {"Clip", 1, 3, "min max", infer_clip, prepare_clip, cost_per_element<1>, LayoutRule::Follows,
     clip},
    activation_row<plain<Kind::Erf>>("Erf", "", /*fuses=*/false),
    activation_row<plain<Kind::Exp>>("Exp", "", /*fuses=*/false),
    activation_row<gelu>("Gelu", "approximate"),
    activation_row<hard_sigmoid>("HardSigmoid", "alpha beta"),
    activation_row<plain<Kind::HardSwish>>("HardSwish"),
    activation_row<leaky_relu>("LeakyRelu", "alpha"),
    activation_row<plain<Kind::Relu>>("Relu"),
    activation_row<plain<Kind::Sigmoid>>("Sigmoid"),
    activation_row<plain<Kind::Tanh>>("Tanh"),
});

}  // namespace

std::span<const Operator> activation_operators() {
    return kRows;
}

}  // namespace opscope::engine
