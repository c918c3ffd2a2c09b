// Operators that combine or order the elements along axes: reductions, sorting and matrix products.
#include <algorithm>
#include <cmath>

#include "engine/ops/mxnet/families.h"

namespace opscope::engine::mxnet {
namespace {

Shape reduced_axes(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    Shape named = settings.tuple("axis");
    if (named.empty() && !(is_numpy(node) && settings.has("axis"))) {
        return counting(0, data.rank());
    }
    std::ranges::transform(named, named.begin(), [&](int64_t axis) { return data.axis(axis); });
    Shape others = counting(0, data.rank());
    std::erase_if(others, [&](int64_t axis) { return std::ranges::count(named, axis) > 0; });
    return settings.flag("exclude") ? others : named;
}

Symbols reduction(const Expansion& node) {
    static const std::map<std::string_view, std::string_view> ops{{"sum", "ReduceSum"},
                                                                  {"mean", "ReduceMean"},
                                                                  {"prod", "ReduceProd"},
                                                                  {"max", "ReduceMax"},
                                                                  {"min", "ReduceMin"}};
    const Settings settings(node.attributes());
    const std::string_view name = op_of(node).substr(op_of(node).rfind('_') + 1);
    DType type = node.in(0).dtype();
    if (is_numpy(node) && name == "mean" && !is_float(type)) {
        type = DType::F32;
    } else if (type == DType::Bool && name == "sum") {
        type = DType::I64;
    }
    const Symbol data = node.in(0).cast(settings.dtype("dtype", type));
    return {without_scalars(
        node, data.reduce(ops.at(name), reduced_axes(node), settings.flag("keepdims")))};
}

Symbols norm(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol data = node.in(0).cast(settings.dtype("out_dtype", node.in(0).dtype()));
    const std::string_view op = settings.word("ord", "2 1") == "2" ? "ReduceL2" : "ReduceL1";
    return {without_scalars(node, data.reduce(op, reduced_axes(node), settings.flag("keepdims")))};
}

Symbols deviation(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol data = node.in(0).cast(settings.dtype("dtype", node.in(0).dtype()));
    const Shape axes = reduced_axes(node);
    const Symbol mean = data.reduce("ReduceMean", axes);
    const Symbol centred = data - mean;
    const int64_t terms = data.count() / std::max<int64_t>(mean.count(), 1);
    const Symbol variance =
        (centred * centred).reduce("ReduceSum", axes, settings.flag("keepdims")) /
        static_cast<double>(terms - settings.integer("ddof", 0));
    return {op_of(node) == "_npi_std" ? variance.map("Sqrt") : variance};
}

Symbols position_of_extreme(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const bool keep = settings.flag("keepdims");
    const bool by_channel = op_of(node) == "argmax_channel";
    const bool whole = !settings.has("axis") && !by_channel;
    Symbol found = (whole ? data.reshape({data.count()}) : data)
                       .map(op_of(node).ends_with("argmin") ? "ArgMin" : "ArgMax",
                            {{"axis", settings.integer("axis", by_channel ? 1 : 0)},
                             {"keepdims", keep ? 1 : 0}});
    if (whole && keep) {
        found = found.reshape(Shape(data.rank(), 1));
    }
    return {without_scalars(node, is_numpy(node) ? found : found.cast(data.dtype()))};
}

Symbols cumulative_sum(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol data = node.in(0).cast(settings.dtype("dtype", node.in(0).dtype()));
    return {make("CumSum", {settings.has("axis") ? data : data.reshape({data.count()}),
                            node.integer(settings.integer("axis", 0))})};
}

// Sorts, or takes the first k. An axis of None flattens the data.
Symbols order(const Expansion& node) {
    const Settings settings(node.attributes());
    const bool top = op_of(node) == "topk";
    const bool flat = node.attributes().has("axis") && !settings.has("axis");
    const Symbol data = flat ? node.in(0).reshape({node.in(0).count()}) : node.in(0);
    const int64_t axis = data.axis(settings.integer("axis", -1));
    const int64_t asked = settings.integer("k", top ? 1 : 0);
    const Symbols sorted =
        make_all("TopK", {data, data.list({asked > 0 ? asked : data.size(axis)})},
                 {{"axis", axis}, {"largest", settings.flag("is_ascend", !top) ? 0 : 1}}, 2);
    const std::string wanted = settings.word("ret_typ", "indices value both mask");
    if (op_of(node) == "sort" || wanted == "value") {
        return {sorted[0]};
    }
    if (wanted == "mask") {
        return {make("ScatterElements",
                     {data.scalar(0).expand(data.shape()), sorted[1],
                      data.scalar(1).expand(sorted[1].shape())},
                     {{"axis", axis}})
                    .reshape(node.in(0).shape())};
    }
    const Symbol positions = sorted[1].cast(settings.dtype("dtype", DType::F32));
    return wanted == "both" ? Symbols{sorted[0], positions} : Symbols{positions};
}

// Sums over the last axis of `a` and the first of `b`.
Symbol contract(const Symbol& a, const Symbol& b) {
    const int64_t terms = a.size(-1);
    require(b.size(0) == terms, "cannot multiply {} by {}", a.type().text(), b.type().text());
    Shape shape(a.shape().begin(), a.shape().end() - 1);
    shape.insert(shape.end(), b.shape().begin() + 1, b.shape().end());
    return matmul(a.reshape({a.type().count(0, a.rank() - 1), terms}),
                  b.reshape({terms, b.type().count(1, b.rank())}))
        .reshape(shape);
}

Symbols dot(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& a = node.in(0);
    const Symbol& b = node.in(1);
    return {without_scalars(node, contract(settings.flag("transpose_a") ? a.move_axis(0, -1) : a,
                                           settings.flag("transpose_b") ? b.move_axis(-1, 0) : b))};
}

Symbols numpy_dot(const Expansion& node) {
    const Symbol& a = node.in(0);
    const Symbol& b = node.in(1);
    if (a.rank() == 0 || b.rank() == 0) {
        return {a * b};
    }
    return {contract(a, b.rank() > 1 ? b.move_axis(-2, 0) : b)};
}

Symbols batch_dot(const Expansion& node) {
    const Settings settings(node.attributes());
    const auto operand = [&](size_t i, const char* flag) {
        return settings.flag(flag) ? node.in(i).move_axis(-1, -2) : node.in(i);
    };
    require(settings.integer("axis", -2) == -2, "only axis=-2 is supported");
    return {matmul(operand(0, "transpose_a"), operand(1, "transpose_b")) *
            settings.number("alpha", 1)};
}

Symbols einsum(const Expansion& node) {
    return {make("Einsum", node.inputs(),
                 {{"equation", Settings(node.attributes()).text("subscripts")}})};
}

// From (steps, batch, heads x parts x width) to one part as (batch x heads, steps, width).
Symbol head_part(const Expansion& node, const Symbol& packed, int64_t parts, int64_t part) {
    packed.expect_rank(3);
    const int64_t heads = Settings(node.attributes()).positive("heads");
    require(packed.size(2) % (heads * parts) == 0, "{} features do not divide among {} heads",
            packed.size(2), heads);
    return packed
        .reshape({packed.size(0), packed.size(1) * heads, parts, packed.size(2) / heads / parts})
        .pick(2, part)
        .transpose({1, 0, 2});
}

Symbols attention_scores(const Expansion& node) {
    const bool self = !node.has(1);
    const Symbol queries = head_part(node, node.in(0), self ? 3 : 1, 0);
    const Symbol keys =
        self ? head_part(node, node.in(0), 3, 1) : head_part(node, node.in(1), 2, 0);
    return {matmul(queries, keys.transpose({0, 2, 1})) /
            std::sqrt(static_cast<double>(queries.size(2)))};
}

Symbols attended_values(const Expansion& node) {
    const int64_t parts = op_of(node).ends_with("selfatt_valatt") ? 3 : 2;
    const Symbol mixed = matmul(node.in(1), head_part(node, node.in(0), parts, parts - 1));
    return {mixed.transpose({1, 0, 2}).reshape(
        {mixed.size(1), node.in(0).size(1), node.in(0).size(2) / parts})};
}

constexpr std::string_view kClassic = "axis keepdims exclude";
constexpr std::string_view kNumpy = "axis keepdims dtype";

constexpr std::array kReductionRows{
    composite("mxnet._contrib_interleaved_matmul_encdec_qk", 2, 2, "heads", attention_scores),
    composite("mxnet._contrib_interleaved_matmul_encdec_valatt", 2, 2, "heads", attended_values),
    composite("mxnet._contrib_interleaved_matmul_selfatt_qk", 1, 1, "heads", attention_scores),
    composite("mxnet._contrib_interleaved_matmul_selfatt_valatt", 2, 2, "heads", attended_values),
    composite("mxnet._linalg_gemm2", 2, 2, "transpose_a transpose_b alpha axis", batch_dot),
    composite("mxnet._npi_argmax", 1, 1, "axis keepdims", position_of_extreme),
    composite("mxnet._npi_argmin", 1, 1, "axis keepdims", position_of_extreme),
    composite("mxnet._npi_cumsum", 1, 1, "axis dtype", cumulative_sum),
    composite("mxnet._npi_dot", 2, 2, "", numpy_dot),
    composite("mxnet._npi_einsum", 1, kAnyNumber, "subscripts optimize", einsum),
    composite("mxnet._npi_matmul", 2, 2, "", batch_dot),
    composite("mxnet._npi_max", 1, 1, kNumpy, reduction),
    composite("mxnet._npi_mean", 1, 1, kNumpy, reduction),
    composite("mxnet._npi_min", 1, 1, kNumpy, reduction),
    composite("mxnet._npi_prod", 1, 1, kNumpy, reduction),
    composite("mxnet._npi_std", 1, 1, "axis keepdims dtype ddof", deviation),
    composite("mxnet._npi_sum", 1, 1, kNumpy, reduction),
    composite("mxnet._npi_var", 1, 1, "axis keepdims dtype ddof", deviation),
    composite("mxnet.argmax", 1, 1, "axis keepdims", position_of_extreme),
    composite("mxnet.argmax_channel", 1, 1, "", position_of_extreme),
    composite("mxnet.argmin", 1, 1, "axis keepdims", position_of_extreme),
    composite("mxnet.argsort", 1, 1, "axis is_ascend dtype", order),
    composite("mxnet.batch_dot", 2, 2, "transpose_a transpose_b forward_stype", batch_dot),
    composite("mxnet.dot", 2, 2, "transpose_a transpose_b forward_stype", dot),
    composite("mxnet.max", 1, 1, kClassic, reduction),
    composite("mxnet.mean", 1, 1, kClassic, reduction),
    composite("mxnet.min", 1, 1, kClassic, reduction),
    composite("mxnet.norm", 1, 1, "ord axis keepdims out_dtype", norm),
    composite("mxnet.prod", 1, 1, kClassic, reduction),
    composite("mxnet.sort", 1, 1, "axis is_ascend", order),
    composite("mxnet.sum", 1, 1, kClassic, reduction),
    composite("mxnet.topk", 1, 1, "axis k ret_typ is_ascend dtype", order),
};

}  // namespace

std::span<const Operator> reduction_rows() {
    return kReductionRows;
}

}  // namespace opscope::engine::mxnet
