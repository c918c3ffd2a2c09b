// Operators whose result is known before a run. Nearly always they fold away.
#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "engine/core/scalar.h"
#include "engine/cpu/movement/strided.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

Tensor constant_value(const Attributes& attributes) {
    require(attributes.values.size() == 1, "needs exactly one value attribute");
    if (attributes.has("value_float")) {
        return Tensor::scalar(attributes.get<float>("value_float"));
    }
    if (attributes.has("value_floats")) {
        const auto& values = attributes.get<std::vector<float>>("value_floats");
        return Tensor::floats({std::ssize(values)}, values);
    }
    if (attributes.has("value_int")) {
        return Tensor::integers({}, std::span(&attributes.get<int64_t>("value_int"), 1));
    }
    if (attributes.has("value_ints")) {
        return Tensor::list(attributes.get<Shape>("value_ints"));
    }
    if (attributes.has("value_string")) {
        return Tensor::strings({}, std::span(&attributes.get<std::string>("value_string"), 1));
    }
    if (attributes.has("value_strings")) {
        const auto& values = attributes.get<std::vector<std::string>>("value_strings");
        return Tensor::strings({std::ssize(values)}, values);
    }
    return attributes.get<Tensor>(attributes.has("value") ? "value" : "sparse_value");
}

Tensor shape_value(const Context& context) {
    const Shape& shape = context.in(0).shape;
    const auto position = [&](std::string_view name, int64_t fallback) {
        const int64_t given = context.attributes().integer(name, fallback);
        return std::clamp<int64_t>(given < 0 ? given + std::ssize(shape) : given, 0,
                                   std::ssize(shape));
    };
    const int64_t start = position("start", 0);
    const int64_t end = std::max(start, position("end", kMaxRank));
    return Tensor::list({shape.begin() + start, shape.begin() + end});
}

Tensor size_value(const Context& context) {
    const int64_t count = context.in(0).count();
    return Tensor::integers({}, std::span(&count, 1));
}

template <Tensor (*Compute)(const Context&)>
constexpr Operator value_row(std::string_view name, std::string_view attributes) {
    return Operator{name,
                    1,
                    1,
                    attributes,
                    [](const Context& context) { return Types{Compute(context).type()}; },
                    [](const Context& context) {
                        return Kernel{.implementation = "constant",
                                      .run = [value = Compute(context)](const Buffers& io) {
                                          std::memcpy(io.out(), value.data(), value.type().bytes());
                                      }};
                    },
                    cost_of_moving,
                    LayoutRule::TypesOnly}
        .with(Takes::AnyType);
}

Tensor fill_value(const Context& context) {
    const Tensor value = context.attributes().get("value", Tensor::scalar(0));
    require(value.type().count() == 1, "the value must be a single element");
    return value;
}

Types infer_fill(const Context& context) {
    return {{fill_value(context).type().dtype, context.known(0).to_integers()}};
}

Kernel prepare_fill(const Context& context) {
    const TensorType& out = context.out();
    const StridedCopy fill(out.shape, {out.dtype, out.strides()}, {out.dtype, Shape(out.rank())},
                           context.index());
    return {.implementation = indexed_name("fill", context.index()),
            .run = [fill, value = fill_value(context)](
                       const Buffers& io) { fill(io.out(), value.data()); },
            .keys = {"index"}};
}

Types infer_range(const Context& context) {
    context.expect_dtype(context.in(0).dtype);
    std::array<long double, 3> values{};  // wide enough for every int64
    for (int i = 0; i < 3; ++i) {
        require(context.in(i).count() == 1, "start, limit and delta must be single values");
        values[i] = visit_dtype(context.in(i).dtype, [&]<typename T>(T) {
            return convert<long double>(*context.known(i).data<T>());
        });
    }
    const auto [start, limit, delta] = values;
    require(delta != 0, "delta is zero");
    // Floats are divided as doubles, as NumPy and ONNX Runtime do.
    const long double steps = is_float(context.in(0).dtype)
                                  ? static_cast<double>(limit - start) / static_cast<double>(delta)
                                  : (limit - start) / delta;
    return {{context.in(0).dtype, {std::max<int64_t>(0, convert<int64_t>(std::ceil(steps)))}}};
}

Kernel prepare_range(const Context& context) {
    return visit_dtype(context.out().dtype, [&]<typename T>(T) -> Kernel {
        return {.implementation = "loop:range",
                .run = [count = context.out().count()](const Buffers& io) {
                    for (int64_t i = 0; i < count; ++i) {
                        io.out<T>()[i] = Plus{}(*io.in<T>(0), Times{}(convert<T>(i), *io.in<T>(2)));
                    }
                }};
    });
}

constexpr auto kConstantOperators = std::to_array<Operator>({
    composite("Constant", 0, 0,
              "sparse_value value value_float value_floats value_int value_ints value_string "
              "value_strings",
              [](const Expansion& node) {
                  return Symbols{node.constant(constant_value(node.attributes()))};
              }),
    {"ConstantOfShape", 1, 1, "value", infer_fill, prepare_fill, cost_per_element<0>},
    {"Range", 3, 3, "stash_type", infer_range, prepare_range, cost_per_element<2>},
    value_row<shape_value>("Shape", "start end"),
    value_row<size_value>("Size", ""),
});

}  // namespace

std::span<const Operator> constant_operators() {
    return kConstantOperators;
}

}  // namespace opscope::engine
