#include "engine/ops/training/loss.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "engine/core/conversion.h"
#include "engine/core/random.h"

namespace opscope::engine {
namespace {

using Loss = Training::Loss;

// The scores of classes, which lie on the axes from `first` up to `end`.
struct Scores {
    Symbol logits;
    int first = 0;
    int end = 0;
};

// A model that ends in a softmax is trained on what goes into it, which is exact where the
// logarithm of a tiny probability is not.
std::optional<Scores> before_softmax(const Tape& tape, const Symbol& output) {
    static const std::set<std::string> views{"Cast",    "Flatten", "Identity",
                                             "Reshape", "Squeeze", "Unsqueeze"};
    const Tape::Entry* entry = tape.maker(output);
    while (entry != nullptr && views.contains(entry->node.op)) {
        entry = tape.maker(entry->inputs[0]);
    }
    if (entry == nullptr || (entry->node.op != "Softmax" && entry->node.op != "LogSoftmax")) {
        return std::nullopt;
    }
    const Symbol& logits = entry->inputs[0];
    const bool old = entry->node.opset < 13;
    const int axis = logits.axis(entry->node.attributes.integer("axis", old ? 1 : -1));
    return Scores{logits, axis, old ? logits.rank() : axis + 1};
}

// Images have their classes as channels, and all else has them last.
Scores scores_of(const Tape& tape, const Symbol& output) {
    require(output.rank() > 0, "cross-entropy needs a score for each class, and '{}' is a scalar",
            tape.settings().output);
    const int axis = output.rank() > 3 ? 1 : output.rank() - 1;
    return before_softmax(tape, output).value_or(Scores{output, axis, axis + 1});
}

Loss usual_loss(const Tape& tape, const Symbol& output) {
    if (const Tensor& target = tape.settings().target; target.exists()) {
        return is_integer(target.type().dtype) ? Loss::CrossEntropy : Loss::SquaredError;
    }
    if (output.rank() == 0) {
        return Loss::Own;
    }
    const Scores scores = scores_of(tape, output);
    const bool one_row_each =
        output.rank() > 1 && output.rank() != 3 && output.type().count(2, output.rank()) == 1;
    const bool classifies = before_softmax(tape, output) || one_row_each ||
                            to_lower(tape.settings().output).find("logits") != std::string::npos;
    return classifies && scores.logits.type().count(scores.first, scores.end) > 1
               ? Loss::CrossEntropy
               : Loss::SquaredError;
}

// Not a constant, so that no work on it is folded away.
Symbol add_target(Tape& tape, const Tensor& seeded) {
    const Tensor& given = tape.settings().target;
    if (!given.exists()) {
        return tape.add_state(std::string(kTargetName), seeded);
    }
    const auto squeezed = [](Shape shape) {
        std::erase(shape, 1);
        return shape;
    };
    const TensorType& wanted = seeded.type();
    require(squeezed(given.shape()) == squeezed(wanted.shape) &&
                (is_integer(given.type().dtype) ||
                 (is_float(wanted.dtype) && is_float(given.type().dtype))),
            "the labels are {}, and the loss of '{}' needs {}", given.type().text(),
            tape.settings().output, wanted.text());
    return tape.add_state(std::string(kTargetName),
                          cast(given, wanted.dtype).reshaped(wanted.shape));
}

LossNodes cross_entropy(Tape& tape, const Scores& scores, uint64_t seed) {
    const TensorType& type = scores.logits.type();
    const int64_t classes = type.count(scores.first, scores.end);
    Shape samples = type.shape;
    samples.erase(samples.begin() + scores.first, samples.begin() + scores.end);
    const Symbol target = add_target(tape, random_integers(samples, seed, classes));
    for (const int64_t label : target.emitter().graph().values[target.id()].fed.to_integers()) {
        require(label >= 0 && label < classes, "a label is {}, and '{}' has {} classes", label,
                tape.settings().output, classes);
    }
    const Shape rows{type.count(0, scores.first), type.count(scores.end, type.rank())};
    return {make("SoftmaxCrossEntropyLoss",
                 {scores.logits.cast(DType::F32).reshape({rows[0], classes, rows[1]}),
                  target.reshape(rows)}),
            target};
}

Symbol mean_of(const Symbol& x) {
    return x.map("ReduceMean", {{"keepdims", 0}});
}

}  // namespace

LossNodes add_loss(Tape& tape, const Symbol& output) {
    const Training& settings = tape.settings();
    require(tape.varies(output),
            "output '{}' does not depend smoothly on any weight, so there is nothing to train; "
            "--loss-of names another",
            settings.output);
    const Loss loss = settings.loss == Loss::Auto ? usual_loss(tape, output) : settings.loss;
    const uint64_t seed = seed_for(settings.seed, kTargetName);
    tape.begin({.name = std::string(kLossName),
                .type = std::array{"CrossEntropy", "MeanSquaredError",
                                   "Mean"}[static_cast<size_t>(loss) - 1],
                .tensors = {std::string(kLossName)},
                .phase = Phase::Loss});
    if (loss == Loss::CrossEntropy) {
        return cross_entropy(tape, scores_of(tape, output), seed);
    }
    if (loss == Loss::Own) {
        require(!settings.target.exists(), "the model's own loss takes no labels");
        return {mean_of(output.cast(DType::F32))};
    }
    const Symbol target = add_target(tape, random_floats(output.shape(), seed, 0, 1));
    const Symbol error = output.cast(DType::F32) - target;
    return {mean_of(error * error), target};
}

}  // namespace opscope::engine
