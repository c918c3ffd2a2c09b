// Operators on single elements. MXNet has up to a dozen names for each, so the rows are generated.
#include <cmath>
#include <numbers>

#include "common/text.h"
#include "engine/ops/mxnet/families.h"

namespace opscope::engine::mxnet {
namespace {

using Unary = Symbol (*)(const Symbol&);
using Binary = Symbol (*)(const Symbol&, const Symbol&);

Symbol truncated(const Symbol& x) {
    return x.map("Sign") * x.map("Abs").map("Floor");
}

// The rounding error of 1 + x cancels between the logarithm and the divisor.
Symbol log1p(const Symbol& x) {
    const Symbol sum = x + 1;
    return where(make("Equal", {sum, x.scalar(1)}), x, sum.map("Log") * (x / (sum - 1)));
}

Symbol cube_root(const Symbol& x) {
    return x.map("Sign") * make("Pow", {x.map("Abs"), x.scalar(1.0 / 3)});
}

// With the sign of the divisor, and 0 where the divisor is 0.
Symbol modulo(const Symbol& a, const Symbol& b) {
    const Symbol zero = a.scalar(0);
    const Symbol by_zero = make("Equal", {b, zero});
    const Symbol divisor = where(by_zero, a.scalar(1), b);
    if (!is_float(a.dtype())) {
        return make("Mod", {a, divisor});
    }
    const Symbol rest = make("Mod", {a, divisor}, {{"fmod", 1}});
    const Symbol opposed = make("Less", {rest.map("Sign") * divisor, zero});
    return where(by_zero, zero, where(opposed, rest + divisor, rest));
}

struct UnaryRule {
    std::string_view names;  // separated by spaces
    std::string_view op;     // empty where there is a formula
    Unary formula = nullptr;
};

constexpr auto kUnary = std::to_array<UnaryRule>({
    {"abs _npi_absolute _npi_abs", "Abs"},
    {"arccos _npi_arccos", "Acos"},
    {"arccosh _npi_arccosh", "Acosh"},
    {"arcsin _npi_arcsin", "Asin"},
    {"arcsinh _npi_arcsinh", "Asinh"},
    {"arctan _npi_arctan", "Atan"},
    {"arctanh _npi_arctanh", "Atanh"},
    {"ceil _npi_ceil", "Ceil"},
    {"cos _npi_cos", "Cos"},
    {"cosh _npi_cosh", "Cosh"},
    {"erf", "Erf"},
    {"exp _npi_exp", "Exp"},
    {"floor _npi_floor", "Floor"},
    {"log _npi_log", "Log"},
    {"mish", "Mish"},
    {"negative _npi_negative", "Neg"},
    {"reciprocal _npi_reciprocal", "Reciprocal"},
    {"relu", "Relu"},
    {"sigmoid", "Sigmoid"},
    {"sign _npi_sign", "Sign"},
    {"sin _npi_sin", "Sin"},
    {"sinh _npi_sinh", "Sinh"},
    {"softsign", "Softsign"},
    {"sqrt _npi_sqrt", "Sqrt"},
    {"tan _npi_tan", "Tan"},
    {"tanh _npi_tanh", "Tanh"},
    {"cbrt _npi_cbrt", "", cube_root},
    {"degrees _npi_degrees", "", [](const Symbol& x) { return x * (180 / std::numbers::pi); }},
    {"expm1 _npi_expm1", "",
     [](const Symbol& x) { return (x * 0.5).map("Tanh") * (x.map("Exp") + 1); }},
    {"fix trunc _npi_fix _npi_trunc", "", truncated},
    {"log10 _npi_log10", "", [](const Symbol& x) { return x.map("Log") / std::numbers::ln10; }},
    {"log1p _npi_log1p", "", log1p},
    {"log2 _npi_log2", "", [](const Symbol& x) { return x.map("Log") / std::numbers::ln2; }},
    {"log_sigmoid", "", [](const Symbol& x) { return activate(x, "log_sigmoid", 0); }},
    {"logical_not _npi_logical_not", "",
     [](const Symbol& x) { return x.cast(DType::Bool).map("Not"); }},
    {"radians _npi_radians", "", [](const Symbol& x) { return x * (std::numbers::pi / 180); }},
    {"rcbrt", "", [](const Symbol& x) { return cube_root(x).map("Reciprocal"); }},
    // Ties go down in rint, and away from zero in round.
    {"rint _npi_rint", "",
     [](const Symbol& x) {
         const Symbol below = x.map("Floor");
         return below + make("Greater", {x - below, x.scalar(0.5)}).cast(x.dtype());
     }},
    {"round", "",
     [](const Symbol& x) {
         const Symbol whole = truncated(x);
         return whole + truncated((x - whole) * 2);
     }},
    {"rsqrt", "", [](const Symbol& x) { return x.map("Sqrt").map("Reciprocal"); }},
    {"square _npi_square", "", [](const Symbol& x) { return x * x; }},
    {"_contrib_div_sqrt_dim", "",
     [](const Symbol& x) { return x / std::sqrt(static_cast<double>(x.size(-1))); }},
    {"ones_like", "", [](const Symbol& x) { return x.scalar(1).expand(x.shape()); }},
    {"zeros_like", "", [](const Symbol& x) { return x.scalar(0).expand(x.shape()); }},
});

// A stem `s` gives _s, broadcast_s and _s_scalar, and a NumPy name `n` _npi_n and _npi_n_scalar.
struct BinaryRule {
    std::string_view stem;
    std::string_view numpy;
    std::string_view op;
    bool reverses = false;  // whether there is an _rs_scalar, with the scalar on the left
    Binary formula = nullptr;
};

constexpr auto kBinary = std::to_array<BinaryRule>({
    {"plus", "add", "Add"},
    {"minus", "subtract", "Sub", true},
    {"mul", "multiply", "Mul"},
    {"div", "true_divide", "Div", true},
    {"power", "power", "Pow", true},
    {"maximum", "maximum", "Max"},
    {"minimum", "minimum", "Min"},
    {"equal", "equal", "Equal"},
    {"greater", "greater", "Greater"},
    {"greater_equal", "greater_equal", "GreaterOrEqual"},
    {"lesser", "less", "Less"},
    {"lesser_equal", "less_equal", "LessOrEqual"},
    {"logical_and", "logical_and", "And"},
    {"logical_or", "logical_or", "Or"},
    {"logical_xor", "logical_xor", "Xor"},
    {"mod", "mod", "", true, modulo},
    {"not_equal", "not_equal", "", false,
     [](const Symbol& a, const Symbol& b) { return make("Equal", {a, b}).map("Not"); }},
    {"hypot", "hypot", "", false,
     [](const Symbol& a, const Symbol& b) { return (a * a + b * b).map("Sqrt"); }},
});

// The names of the first four binary operators that their stems do not give.
constexpr std::array kOtherNames{"elemwise_add broadcast_add _add _grad_add",
                                 "elemwise_sub broadcast_sub _sub", "elemwise_mul", "elemwise_div"};

struct Meaning {
    const UnaryRule* unary = nullptr;
    const BinaryRule* binary = nullptr;
    bool scalar = false;
    bool reversed = false;
};

using Meanings = std::map<std::string, Meaning, std::less<>>;

Meanings list_meanings() {
    Meanings all;
    const auto add = [&](const std::string& names, Meaning meaning) {
        for (const std::string& name : split(names, " ")) {
            all[std::string(kPrefix) + name] = meaning;
        }
    };
    for (const UnaryRule& rule : kUnary) {
        add(std::string(rule.names), {.unary = &rule});
    }
    for (const BinaryRule& rule : kBinary) {
        add(fmt::format("_{0} broadcast_{0} _npi_{1}", rule.stem, rule.numpy), {nullptr, &rule});
        add(fmt::format("_{}_scalar _npi_{}_scalar", rule.stem, rule.numpy),
            {nullptr, &rule, true});
        if (rule.reverses) {
            add(fmt::format("_r{}_scalar _npi_r{}_scalar", rule.stem, rule.numpy),
                {nullptr, &rule, true, true});
        }
    }
    for (size_t i = 0; i < kOtherNames.size(); ++i) {
        add(kOtherNames[i], {nullptr, &kBinary[i]});
    }
    return all;
}

const Meanings& meanings() {
    static const Meanings all = list_meanings();
    return all;
}

// A float wins over an integer, and then the wider type.
DType common_type(DType a, DType b) {
    const auto order = [](DType type) {
        return std::tuple(is_float(type), type != DType::Bool, size_of(type));
    };
    return order(a) >= order(b) ? a : b;
}

// The classic operators give truth as 1 and 0 of the input's type.
Symbols finished(const Expansion& node, const Symbol& result) {
    return {result.dtype() == DType::Bool && !is_numpy(node) ? result.cast(node.in(0).dtype())
                                                             : result};
}

Symbols unary(const Expansion& node) {
    const UnaryRule& rule = *meanings().at(node.op()).unary;
    return finished(node, rule.op.empty() ? rule.formula(node.in(0)) : node.in(0).map(rule.op));
}

Symbols binary(const Expansion& node) {
    const Settings settings(node.attributes());
    const Meaning& meaning = meanings().at(node.op());
    const BinaryRule& rule = *meaning.binary;
    DType type = node.in(0).dtype();
    if (!meaning.scalar) {
        type = common_type(type, node.in(1).dtype());
    }
    if (is_numpy(node) && !is_float(type) &&
        (rule.stem == "div" || (meaning.scalar && !settings.flag("is_int", true)))) {
        type = DType::F32;
    }
    if (rule.stem.starts_with("logical")) {
        type = DType::Bool;
    }
    Symbol a = node.in(0).cast(type);
    Symbol b = meaning.scalar ? a.scalar(settings.number("scalar")) : node.in(1).cast(type);
    if (meaning.reversed) {
        std::swap(a, b);
    }
    return finished(node, rule.op.empty() ? rule.formula(a, b) : make(rule.op, {a, b}));
}

Symbols add_all(const Expansion& node) {
    return {make("Sum", node.inputs())};
}

Symbols cast_to(const Expansion& node) {
    const Settings settings(node.attributes());
    require(settings.has("dtype"), "attribute 'dtype' is missing");
    return {node.in(0).cast(settings.dtype("dtype", DType::F32))};
}

Symbols cast_together(const Expansion& node) {
    const bool narrow = Settings(node.attributes()).flag("cast_narrow");
    DType type = node.in(0).dtype();
    for (const Symbol& input : node.inputs()) {
        type = (size_of(input.dtype()) < size_of(type)) == narrow ? input.dtype() : type;
    }
    Symbols results;
    for (const Symbol& input : node.inputs()) {
        results.push_back(input.cast(type));
    }
    return results;
}

Symbols clip(const Expansion& node) {
    const Settings settings(node.attributes());
    return {clamp(node.in(0), settings.number("a_min"), settings.number("a_max"))};
}

Symbols hard_sigmoid(const Expansion& node) {
    const Settings settings(node.attributes());
    return {node.in(0).map("HardSigmoid", {{"alpha", settings.real("alpha", 0.2)},
                                           {"beta", settings.real("beta", 0.5)}})};
}

Symbols smooth_l1(const Expansion& node) {
    const Symbol& x = node.in(0);
    const double sharpness = std::pow(Settings(node.attributes()).number("scalar", 1), 2);
    const Symbol size = x.map("Abs");
    return {where(make("Greater", {size, x.scalar(1 / sharpness)}), size - 0.5 / sharpness,
                  x * x * (sharpness / 2))};
}

// The classic operator reads a vector of conditions along the first axis.
Symbols choose(const Expansion& node) {
    const Symbol condition = node.in(0).cast(DType::Bool);
    const bool by_row = !is_numpy(node) && condition.rank() == 1;
    return {
        where(by_row ? condition.along(0, node.in(1).rank()) : condition, node.in(1), node.in(2))};
}

Symbols choose_scalar(const Expansion& node) {
    const Symbol condition = node.in(0).cast(DType::Bool);
    const Symbol& tensor = node.in(1);
    const Symbol scalar = tensor.scalar(Settings(node.attributes()).number("scalar"));
    return {op_of(node) == "_npi_where_lscalar" ? where(condition, scalar, tensor)
                                                : where(condition, tensor, scalar)};
}

std::vector<Operator> list_rows() {
    std::vector<Operator> rows{
        composite("mxnet.Cast", 1, 1, "dtype", cast_to),
        composite("mxnet._npi_where", 3, 3, "", choose),
        composite("mxnet._npi_where_lscalar", 2, 2, "scalar", choose_scalar),
        composite("mxnet._npi_where_rscalar", 2, 2, "scalar", choose_scalar),
        composite("mxnet.add_n", 1, kAnyNumber, "", add_all),
        composite("mxnet.amp_multicast", 1, kAnyNumber, "num_outputs cast_narrow", cast_together),
        composite("mxnet.clip", 1, 1, "a_min a_max", clip),
        composite("mxnet.hard_sigmoid", 1, 1, "alpha beta", hard_sigmoid),
        composite("mxnet.smooth_l1", 1, 1, "scalar", smooth_l1),
        composite("mxnet.where", 3, 3, "", choose),
    };
    for (const auto& [name, meaning] : meanings()) {
        const int inputs = meaning.unary != nullptr || meaning.scalar ? 1 : 2;
        rows.push_back(composite(name, inputs, inputs, meaning.scalar ? "scalar is_int" : "",
                                 meaning.unary != nullptr ? unary : binary));
    }
    return rows;
}

}  // namespace

std::span<const Operator> arithmetic_rows() {
    static const std::vector<Operator> rows = list_rows();
    return rows;
}

}  // namespace opscope::engine::mxnet
