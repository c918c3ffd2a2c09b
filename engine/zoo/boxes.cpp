#include "engine/zoo/boxes.h"

#include <cmath>

namespace opscope::engine {

void Priors::add_grid(int64_t cells, float origin, float step,
                      const std::vector<std::array<float, 2>>& sizes) {
    const auto at = [&](int64_t cell) { return origin + step * static_cast<float>(cell); };
    for (int64_t cell = 0; cell < cells * cells; ++cell) {
        for (const auto& [width, height] : sizes) {
            for (const float number : {at(cell % cells), at(cell / cells), width, height}) {
                numbers_.push_back(number);
            }
        }
    }
}

Tensor Priors::tensor() const {
    return Tensor::floats({std::ssize(numbers_) / 4, 4}, numbers_);
}

ValueId by_prior(Formula& f, Features head, int64_t each) {
    return f.reshape(f.transpose(head.value, {0, 2, 3, 1}), {0, -1, each});
}

ValueId corners(Formula& f, ValueId centres, ValueId sizes, int64_t image) {
    Builder& net = f.net();
    const ValueId half = f("Mul", {sizes, net.number(0.5F)});
    return f("Clip", {f.concat({f("Sub", {centres, half}), f("Add", {centres, half})}, -1),
                      net.number(0), net.number(static_cast<float>(image))});
}

ValueId decoded(Formula& f, ValueId priors, ValueId deltas, std::array<float, 2> units,
                int64_t image) {
    Builder& net = f.net();
    const ValueId sizes = f.slice(priors, -1, 2, 4);
    const ValueId moves = f("Mul", {f.slice(deltas, -1, 0, 2), net.number(units[0])});
    const ValueId centres = f("Add", {f("Mul", {moves, sizes}), f.slice(priors, -1, 0, 2)});
    ValueId stretches = f("Mul", {f.slice(deltas, -1, 2, 4), net.number(units[1])});
    stretches = f("Min", {stretches, net.number(std::log(1000.0F / 16))});
    return corners(f, centres, f("Mul", {f("Exp", {stretches}), sizes}), image);
}

std::array<ValueId, 2> best_of(Formula& f, ValueId scores, ValueId most) {
    const ValueId count = f("Min", {f.length(scores), most});
    const std::string name = f.next_name("TopK");
    const ValueIds found = f.net().add_all("TopK", name, {scores, count}, {name, name + ".places"});
    return {found[0], found[1]};
}

ValueId survivors(Formula& f, ValueId boxes, ValueId scores, int64_t most, float overlap) {
    const ValueId selected =
        f("NonMaxSuppression", {f.unsqueeze(boxes, 0), f.unsqueeze(f.unsqueeze(scores, 0), 0),
                                f.net().list({most}), f.net().number(overlap)});
    return f.pick(selected, 1, 2);
}

ValueIds detections(Builder& net, ValueId boxes, ValueId scores, float least_score,
                    int64_t first_label) {
    Formula f(net, "select");
    scores = f.transpose(scores, {0, 2, 1});
    // Each row is a sample, a class and a box.
    ValueId rows = f("NonMaxSuppression", {boxes, scores, net.list({kMostDetections}),
                                           net.number(0.45F), net.number(least_score)});
    const ValueId most = f("Mul", {f.length(boxes), net.list({kMostDetections})});
    const auto [best, places] = best_of(f, f("GatherND", {scores, rows}), most);
    rows = f("Gather", {rows, places});
    const AttributeMap columns{{"axis", int64_t{1}}};
    return {net.add("GatherND", "boxes", {boxes, f("Gather", {rows, net.list({0, 2})}, columns)}),
            net.add("Identity", "scores", {best}),
            net.add("Add", "labels", {f.pick(rows, 1, 1), net.integer(first_label)}),
            net.add("Gather", "samples", {rows, net.integer(0)}, {columns})};
}

}  // namespace opscope::engine
