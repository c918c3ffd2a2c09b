// The gradients of softmax and the normalisations, and BatchNorm on the batch's own statistics.
#include "engine/ops/gradients/rule.h"
#include "engine/ops/mxnet/settings.h"
#include "engine/ops/training/backward.h"
#include "engine/ops/training/tape.h"

namespace opscope::engine {
namespace {

// Before opset 13, all axes from `axis` on count as one.
Symbols softmax(const Backward& node) {
    if (node.opset() >= 13) {
        return {make(kSoftmaxGrad, {node.dy(), node.y()}, {{"axis", node.axis(-1)}})};
    }
    const Shape rows{node.y().type().count(0, node.axis(1)), -1};
    return {make(kSoftmaxGrad, {node.dy().reshape(rows), node.y().reshape(rows)}, {{"axis", 1}})
                .reshape(node.y().shape())};
}

Symbols log_softmax(const Backward& node) {
    const Shape axes =
        node.opset() < 13 ? counting(node.axis(1), node.y().rank()) : Shape{node.axis(-1)};
    return {node.dy() - node.y().map("Exp") * node.dy().reduce("ReduceSum", axes)};
}

Symbols local_response(const Backward& node) {
    return {make(kLrnGrad, {node.dy(), node.in(0)}, node.attributes().values)};
}

// Its other results are the mean and the inverse deviation.
Symbols layer_norm(const Backward& node) {
    const Symbol& x = node.in(0);
    const int axis = node.axis(-1);
    Symbols gradients(1);
    if (node.dy()) {
        gradients =
            make_all(kLayerNormGrad, {node.dy(), x, node.in(1)}, node.some("axis epsilon"), 3);
        gradients[2] = node.has(2) ? gradients[2].reshape(node.in(2).shape()) : Symbol();
    }
    const auto length = static_cast<double>(x.type().count(axis, x.rank()));
    if (node.dy(1)) {
        gradients[0] = (node.dy(1) / length).expand(x.shape()) + gradients[0];
    }
    if (node.dy(2)) {
        const Symbol centred = x - x.reduce("ReduceMean", counting(axis, x.rank()));
        const Symbol& inverse = node.y(2);
        gradients[0] =
            centred * (node.dy(2) * inverse * inverse * inverse / -length) + gradients[0];
    }
    return gradients;
}

Symbols frozen_batch_norm(const Backward& node) {
    Symbols inputs = node.inputs();
    inputs.push_back(node.dy());
    Symbols gradients = make_all("FrozenBatchNormGrad", inputs, node.some("axis epsilon"), 3);
    const Symbol spread = node.in(4) + node.attributes().get("epsilon", 1e-5F);
    gradients.push_back(gradients[2] * node.in(1) / spread.map("Sqrt") * -1);
    gradients.push_back(gradients[1] * node.in(1) / spread * -0.5);
    return gradients;
}

Symbols batch_norm(const Backward& node) {
    return make_all(kBatchNormGrad, {node.dy(), node.in(0), node.in(1), node.y(1), node.y(2)},
                    node.some("epsilon"), 3);
}

// A node whose statistics are read as results keeps its expansion, which gives them.
Symbols with_batch_statistics(const Expansion& node, Tape& tape) {
    const Symbol& given = node.in(0);
    const bool from_mxnet = tape.source().op.starts_with("mxnet.");
    const mxnet::Settings stated(tape.source().attributes);
    if (node.wants(1) || node.wants(2) || node.wants(3) || node.wants(4)) {
        return {};
    }
    if (tape.settings().frozen_statistics || (from_mxnet && stated.flag("use_global_stats"))) {
        return node.attributes().flag("training_mode")
                   ? Symbols{make(node.op(), node.inputs(), node.some("epsilon"))}
                   : Symbols{};
    }
    require(is_float(given.dtype()), "takes floating-point numbers, not {}",
            name_of(given.dtype()));
    const TensorType& type = given.type();
    Symbol x = given.cast(DType::F32);
    if (given.rank() == 1) {
        x = x.unsqueeze(1);
    } else if (node.in(1).rank() > 1) {  // with spatial=0, each element of a sample is a channel
        x = x.reshape({given.size(0), type.count(1, given.rank())});
    } else if (const int axis = node.axis(1); axis != 1) {
        x = x.reshape({type.count(0, axis), given.size(axis), type.count(axis + 1, given.rank())});
    }
    const auto vector = [&](size_t i) { return node.in(i).cast(DType::F32).reshape({x.size(1)}); };
    const Symbols results =
        make_all(kBatchNormTraining, {x, vector(1), vector(2)}, node.some("epsilon"), 3);
    const float momentum =
        from_mxnet ? stated.real("momentum", 0.9) : node.attributes().get("momentum", 0.9F);
    tape.follow(node.in(3), results[1], momentum);
    tape.follow(node.in(4), results[2], momentum);
    return {results[0].reshape(given.shape()).cast(given.dtype())};
}

constexpr auto kNormalizationRules = std::to_array<Rule>({
    {"BatchNormalization", frozen_batch_norm, with_batch_statistics},
    {kBatchNormTraining, batch_norm},
    {"FrozenBatchNorm", frozen_batch_norm, with_batch_statistics},
    {"LayerNormalization", layer_norm},
    {"LogSoftmax", log_softmax},
    {"LRN", local_response},
    {"Softmax", softmax},
});

}  // namespace

std::span<const Rule> normalization_rules() {
    return kNormalizationRules;
}

}  // namespace opscope::engine
