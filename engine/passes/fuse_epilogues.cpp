#include <algorithm>
#include <cmath>

#include "engine/ops/decoding/decoding.h"
#include "engine/ops/fused.h"
#include "engine/passes/fusions.h"

namespace opscope::engine {
namespace {

// The product or convolution that makes `value`, if no activation has closed its epilogue.
Node* open_producer(const Rewriter& rewriter, ValueId value) {
    for (const char* op : {kDense, kPackedDense, "Conv", kFusedConv, kIntegerDense, kIntegerConv}) {
        Node* node = rewriter.producer(value, op);
        if (node != nullptr && rewriter.graph().type(value).dtype == DType::F32 &&
            epilogue_of(*node).activation.kind == Activation::Kind::None) {
            return node;
        }
    }
    return nullptr;
}

// A copy of the node that has room for a whole epilogue.
Node extended(const Node& node) {
    Node copy = node;
    copy.inputs.resize(std::max<size_t>(copy.inputs.size(), kResidual + 1), kAbsent);
    if (copy.op == "Conv") {
        copy.op = kFusedConv;
    }
    return copy;
}

// Whether it has one value for each of the output's columns or channels.
bool is_by_column(const Graph& graph, const Node& producer, ValueId operand) {
    const TensorType& output = graph.type(producer.outputs[0]);
    const TensorType& type = graph.type(operand);
    const int axis =
        producer.op == kDense || producer.op == kPackedDense || producer.op == kIntegerDense
            ? output.rank() - 1
            : 1;
    const int own_axis = axis - output.rank() + type.rank();
    return own_axis >= 0 && type.count() == output.shape[axis] &&
           type.shape[own_axis] == type.count();
}

// From the weights, the bias if any, and a BatchNormalization's scale, shift, mean and variance:
// the weights and the bias that do both.
std::vector<Tensor> normalised_filters(const std::vector<Tensor>& parts, float epsilon) {
    const auto data = [&](size_t i) { return parts[i].data<float>(); };
    const Tensor weights(parts[0].type());
    const int64_t channels = weights.shape()[0];
    const int64_t filter = weights.type().count() / channels;
    const Tensor bias({DType::F32, {channels}});
    for (int64_t c = 0; c < channels; ++c) {
        const float scale = data(2)[c] / std::sqrt(data(5)[c] + epsilon);
        const float* from = data(0) + c * filter;
        std::transform(from, from + filter, weights.data<float>() + c * filter,
                       [=](float weight) { return weight * scale; });
        const float old_bias = parts[1].exists() ? data(1)[c] : 0;
        bias.data<float>()[c] = (old_bias - data(4)[c]) * scale + data(3)[c];
    }
    return {weights, bias};
}

}  // namespace

bool fuse_batch_norm(Rewriter& rewriter, Node& last) {
    Graph& graph = rewriter.graph();
    Node* conv =
        last.op == "BatchNormalization" ? open_producer(rewriter, last.inputs[0]) : nullptr;
    if (conv == nullptr || (conv->op != "Conv" && conv->op != kFusedConv) ||
        epilogue_of(*conv).residual || !rewriter.is_private({conv, &last})) {
        return false;
    }
    std::vector<Tensor> parts;
    for (const ValueId id : {conv->input(kWeights), conv->input(kBias), last.inputs[1],
                             last.inputs[2], last.inputs[3], last.inputs[4]}) {
        if (id != kAbsent && !graph.is_constant(id)) {
            return false;
        }
        parts.push_back(id == kAbsent ? Tensor() : graph.values[id].constant);
    }
    const std::vector<Tensor> folded = rewriter.derived().get(last, "folded", parts, [&] {
        return normalised_filters(parts, last.attributes.get("epsilon", 1e-5F));
    });
    Node fused = extended(*conv);
    fused.inputs[kWeights] =
        graph.add_constant(graph.values[conv->inputs[kWeights]].name, folded[0]);
    fused.inputs[kBias] = graph.add_constant(graph.values[last.inputs[2]].name, folded[1]);
    return rewriter.replace({conv, &last}, std::move(fused));
}

bool fuse_addition(Rewriter& rewriter, Node& last) {
    // Its sum would tie the layer before it to the normalization's row, to save next to nothing.
    if (last.type() == "SkipSimplifiedLayerNormalization") {
        return false;
    }
    Graph& graph = rewriter.graph();
    for (int side = 0; last.op == "Add" && side < 2; ++side) {
        Node* producer = open_producer(rewriter, last.inputs[side]);
        const ValueId addend = last.inputs[1 - side];
        if (producer == nullptr || addend == last.inputs[side] || epilogue_of(*producer).residual) {
            continue;
        }
        Node fused = extended(*producer);
        if (!epilogue_of(fused).bias && graph.is_constant(addend) &&
            is_by_column(graph, fused, addend)) {
            const Value& given = graph.values[addend];
            fused.inputs[kBias] = graph.add_constant(
                given.name, {{DType::F32, {given.type.count()}}, given.constant.memory()});
        } else if (graph.type(addend) == graph.type(last.inputs[side])) {
            fused.inputs[kResidual] = addend;
        } else {
            continue;
        }
        if (rewriter.replace({producer, &last}, std::move(fused))) {
            return true;
        }
    }
    return false;
}

bool fuse_activation(Rewriter& rewriter, Node& last) {
    const auto describe = operator_of(last).activation;
    Node* producer = describe == nullptr ? nullptr : open_producer(rewriter, last.inputs[0]);
    if (producer == nullptr) {
        return false;
    }
    const auto activation = describe(Context(rewriter.graph(), last, rewriter.options()));
    if (!activation) {
        return false;
    }
    Node fused = extended(*producer);
    set_activation(fused, *activation);
    return rewriter.replace({producer, &last}, std::move(fused));
}

// Dynamically quantized files turn their sums into reals by a Cast and a Mul.
bool fuse_scaling(Rewriter& rewriter, Node& last) {
    const Graph& graph = rewriter.graph();
    for (int side = 0; last.op == "Mul" && side < 2; ++side) {
        Node* cast = rewriter.sole_producer(last.inputs[side], "Cast");
        Node* layer = cast == nullptr ? nullptr : rewriter.sole_producer(cast->inputs[0]);
        if (layer == nullptr || (layer->op != kIntegerDense && layer->op != kIntegerConv) ||
            graph.type(cast->inputs[0]).dtype != DType::I32 ||
            graph.type(last.outputs[0]).dtype != DType::F32 ||
            rewriter.options().backend == BackendKind::Cuda) {
            continue;
        }
        const ValueId scales = last.inputs[1 - side];
        const bool is_batch =
            layer->op == kIntegerDense && graph.type(layer->inputs[kWeights]).shape[0] != 1;
        if (graph.type(scales).count() == 1 || (!is_batch && is_by_column(graph, *layer, scales))) {
            Node fused = *layer;
            fused.inputs[kScales] = scales;
            return rewriter.replace({layer, cast, &last}, std::move(fused));
        }
    }
    return false;
}

bool fuse_requantization(Rewriter& rewriter, Node& last) {
    const Graph& graph = rewriter.graph();
    if (last.op != kToLevels || !is_int8(graph.type(last.outputs[0]).dtype)) {
        return false;
    }
    const std::optional<float> scale = rewriter.scalar(last.inputs[1]);
    const std::optional<float> zero = rewriter.scalar(last.inputs[2]);
    for (const char* op : {kIntegerDense, kIntegerConv}) {
        if (Node* producer = rewriter.producer(last.inputs[0], op);
            producer != nullptr && scale && zero) {
            Node fused = *producer;
            fused.attributes.values["to"] = last.attributes.get<int64_t>("to");
            fused.attributes.values["output_scale"] = *scale;
            fused.attributes.values["output_zero"] = *zero;
            return rewriter.replace({producer, &last}, std::move(fused));
        }
    }
    return false;
}

}  // namespace opscope::engine
