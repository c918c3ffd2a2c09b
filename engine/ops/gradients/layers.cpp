// The gradients of products, convolutions, pooling, recurrent layers and dropout.
#include <algorithm>

#include "engine/core/random.h"
#include "engine/ops/fused.h"
#include "engine/ops/gradients/rule.h"
#include "engine/ops/layers/windows.h"
#include "engine/ops/mxnet/settings.h"
#include "engine/ops/training/backward.h"
#include "engine/ops/training/tape.h"

namespace opscope::engine {
namespace {

Symbol product(const Symbol& a, bool turn_a, const Symbol& b, bool turn_b) {
    if (a.count() == 0 || b.count() == 0) {
        return {};  // the gradient is empty too
    }
    return make(kMatMulTransposed, {a, b},
                {{"transA", turn_a ? 1 : 0}, {"transB", turn_b ? 1 : 0}});
}

// The gradients of a product's two operands, as those are stored.
Symbols of_operands(const Symbol& dy, const Symbol& a, bool turn_a, const Symbol& b, bool turn_b) {
    return {turn_a ? product(b, turn_b, dy, true) : product(dy, false, b, !turn_b),
            turn_b ? product(dy, true, a, turn_a) : product(a, !turn_a, dy, false)};
}

Symbols matrix_product(const Backward& node) {
    const Symbol& a = node.in(0);
    const Symbol& b = node.in(1);
    Symbol dy = b.rank() == 1 ? node.dy().unsqueeze(-1) : node.dy();
    dy = a.rank() == 1 ? dy.unsqueeze(-2) : dy;
    const Symbols matrices{a.rank() == 1 ? a.unsqueeze(0) : a, b.rank() == 1 ? b.unsqueeze(1) : b};
    Symbols gradients = of_operands(dy, matrices[0], false, matrices[1], false);
    for (size_t i = 0; i < gradients.size() && gradients[i]; ++i) {
        gradients[i] = summed_to(gradients[i], matrices[i].shape()).reshape(node.in(i).shape());
    }
    return gradients;
}

Symbols general_product(const Backward& node) {
    const Attributes& given = node.attributes();
    Symbols gradients = of_operands(node.dy() * given.get("alpha", 1.0F), node.in(0),
                                    given.flag("transA"), node.in(1), given.flag("transB"));
    if (node.has(kBias)) {
        gradients.push_back(summed_to(node.dy(), node.in(kBias).shape()) * given.get("beta", 1.0F));
    }
    return gradients;
}

// The data's gradient is a Dense node too, into which the sum with another gradient can fuse.
Symbols dense(const Backward& node) {
    const bool turned = node.attributes().flag("transposed");
    const Symbol dy = node.dy().reshape({-1, node.dy().size(-1)});
    const Symbol x = node.in(kData).reshape({dy.size(0), -1});
    return {make(kDense, {node.dy(), node.in(kWeights)}, {{"transposed", turned ? 0 : 1}}),
            turned ? product(dy, true, x, false) : product(x, true, dy, false),
            node.has(kBias) ? dy.reduce("ReduceSum", {0}, false) : Symbol()};
}

// Weights that change are not transposed in every step: the product reads them as they are stored.
Symbols as_dense(const Expansion& node, Tape& tape) {
    const Attributes& given = node.attributes();
    const Symbol& x = node.in(kData);
    Symbol weights = node.in(kWeights);
    const Symbol bias = node.optional(kBias);
    bool turned = given.flag("transB");
    const auto is_f32 = [](const Symbol& any) { return any.dtype() == DType::F32; };
    if (!is_f32(x) || !is_f32(weights) || weights.rank() != 2 || x.rank() < 2 ||
        (node.op() == "Gemm" && x.rank() != 2) || x.count() == 0 || weights.count() == 0 ||
        x.size(-1) != weights.size(turned ? 1 : 0) || given.flag("transA") ||
        given.get("alpha", 1.0F) != 1 || given.get("beta", 1.0F) != 1 ||
        (bias && bias.type() != TensorType{DType::F32, {weights.size(turned ? 0 : 1)}})) {
        return {};
    }
    if (const Tape::Entry* maker = tape.maker(weights);
        maker != nullptr && maker->node.op == "Transpose" &&
        maker->node.attributes.get("perm", Shape{1, 0}) == Shape{1, 0}) {
        weights = maker->inputs[0];
        turned = !turned;
    }
    return {make(kDense, {x, weights, bias}, {{"transposed", turned ? 1 : 0}})};
}

AttributeMap spelled_out(const Window& window, AttributeMap others) {
    Shape pads = window.list(&WindowAxis::pad_begin);
    std::ranges::copy(window.list(&WindowAxis::pad_end), std::back_inserter(pads));
    others.insert({{"kernel_shape", window.list(&WindowAxis::kernel)},
                   {"strides", window.list(&WindowAxis::stride)},
                   {"dilations", window.list(&WindowAxis::dilation)},
                   {"pads", pads}});
    return others;
}

AttributeMap shaped(AttributeMap attributes, const Symbol& like) {
    attributes["shape"] = like.shape();
    return attributes;
}

Symbol of_channel_bias(const Backward& node) {
    Shape axes = counting(1, node.y().rank());
    axes[0] = 0;
    return node.has(kBias) ? node.dy().reduce("ReduceSum", axes, false) : Symbol();
}

Symbols convolution(const Backward& node) {
    const Symbol& x = node.in(kData);
    const Symbol& weights = node.in(kWeights);
    const AttributeMap attributes = spelled_out(
        read_convolution(node.attributes(), x.type(), weights.shape()).window, node.some("group"));
    return {make(kConvGradData, {node.dy(), weights}, shaped(attributes, x)),
            make(kConvGradWeights, {node.dy(), x}, shaped(attributes, weights)),
            of_channel_bias(node)};
}

// Its data's gradient is the convolution that it is the transpose of.
Symbols transposed_convolution(const Backward& node) {
    Window window = transposed_window(node);
    Symbol dy = node.dy();
    for (int i = 0; i < window.rank; ++i) {
        WindowAxis& axis = window.axes[3 - window.rank + i];
        const int64_t reached = (axis.output - 1) * axis.stride +
                                (axis.kernel - 1) * axis.dilation + 1 - axis.pad_begin;
        if (reached <= 0) {
            return {{}, {}, of_channel_bias(node)};
        }
        axis.pad_end = std::max<int64_t>(reached - axis.input, 0);
        dy = axis.input - reached >= axis.stride ? dy.slice(i + 2, 0, reached) : dy;
    }
    const Symbol& weights = node.in(kWeights);
    const AttributeMap attributes = spelled_out(window, node.some("group"));
    return {make("Conv", {dy, weights}, attributes),
            make(kConvGradWeights, {node.in(kData), dy}, shaped(attributes, weights)),
            of_channel_bias(node)};
}

Symbols pool(const Backward& node) {
    const Attributes& given = node.attributes();
    const Symbol& x = node.in(0);
    const bool rounds = given.text("auto_pad", "NOTSET") == "NOTSET";
    AttributeMap attributes =
        spelled_out(read_window(given, x.type(), given.get<Shape>("kernel_shape")),
                    node.some(rounds ? "count_include_pad ceil_mode" : "count_include_pad"));
    if (node.op() == "MaxPool") {
        return {make(kMaxPoolGrad, {node.dy(), x}, attributes)};
    }
    attributes["sum"] = node.op() == "SumPool" ? 1 : 0;
    return {node.dy().map(kAveragePoolGrad, shaped(attributes, x))};
}

Symbols steps(const Backward& node) {
    if (node.y().count() == 0) {
        return {};
    }
    Symbols inputs = node.inputs();
    inputs.insert(inputs.end(), {node.y(), node.dy(0), node.dy(1), node.dy(2)});
    Symbols gradients = make_all(kStepsGrad, inputs, node.attributes().values, 6);
    gradients.insert(gradients.begin() + 3, Symbol());  // for the lengths
    return gradients;
}

Symbols drop(const Backward& node) {
    return {make(kDrop, {node.dy(), node.optional(1)}, node.attributes().values)};
}

Symbol dropped(const Symbol& x, double ratio, int64_t seed, Tape& tape) {
    require(ratio >= 0 && ratio < 1, "a ratio of {} is out of range", ratio);
    return make(kDrop, {x, tape.varying_count()},
                {{"ratio", static_cast<float>(ratio)}, {"seed", seed}});
}

int64_t own_seed(const Expansion& node, Tape& tape, int64_t given = 0) {
    return static_cast<int64_t>(
        random_bits(tape.settings().seed + given, node.emitter().next_serial()));
}

// It drops unless the node itself says that it is not training.
Symbols dropout(const Expansion& node, Tape& tape) {
    const Symbol& x = node.in(0);
    const double ratio = node.has(1) ? node.in(1).number() : node.attributes().get("ratio", 0.5F);
    if ((node.has(2) && node.in(2).integer() == 0) || node.attributes().flag("is_test") ||
        ratio == 0) {
        return {};
    }
    const int64_t seed = own_seed(node, tape, node.attributes().integer("seed", 0));
    Symbols results{dropped(x, ratio, seed, tape)};
    if (node.wants(1)) {
        const Symbol kept =
            dropped(x.scalar(1).expand(x.shape()), ratio, seed, tape).cast(DType::Bool);
        results.push_back(node.opset() < 10 ? kept.cast(x.dtype()) : kept);
    }
    return results;
}

// Along its `axes`, all elements share one draw.
Symbols mxnet_dropout(const Expansion& node, Tape& tape) {
    const mxnet::Settings settings(node.attributes());
    const Symbol& x = node.in(0);
    const double ratio = settings.number("p", 0.5);
    Shape drawn = x.shape();
    for (const int64_t axis : settings.tuple("axes")) {
        drawn[x.axis(axis)] = 1;
    }
    if (ratio == 0) {
        return {};
    }
    const int64_t seed = own_seed(node, tape);
    return {drawn == x.shape() ? dropped(x, ratio, seed, tape)
                               : x * dropped(x.scalar(1).expand(drawn), ratio, seed, tape)};
}

constexpr auto kLayerRules = std::to_array<Rule>({
    {"AveragePool", pool},
    {"Conv", convolution},
    {"ConvTranspose", transposed_convolution},
    {kDense, dense},
    {kDrop, drop},
    {"Dropout", nullptr, dropout},
    {"Gemm", general_product, as_dense},
    {"MatMul", matrix_product, as_dense},
    {"MaxPool", pool},
    {"Steps", steps},
    {"SumPool", pool},
    {"mxnet.Dropout", nullptr, mxnet_dropout},
});

}  // namespace

std::span<const Rule> layer_rules() {
    return kLayerRules;
}

}  // namespace opscope::engine
