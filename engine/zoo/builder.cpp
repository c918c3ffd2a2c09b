#include "engine/zoo/builder.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <set>
#include <utility>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/core/random.h"

namespace opscope::engine {
namespace {

// Every trial seeds its model afresh, which would be mostly the time of a few huge matrices. Those
// get uniform values, of which one draw gives four.
Tensor seeded(const Shape& shape, uint64_t seed, float mean, float deviation) {
    constexpr int64_t kHuge = 32'000'000;
    const int64_t count = element_count(shape);
    if (count < kHuge || count % 4 != 0) {
        return random_floats(shape, seed, mean, deviation);
    }
    Tensor tensor({DType::F32, shape});
    const float scale = deviation * std::numbers::sqrt3_v<float> / 32768.0F;
    parallel_for(count / 4, 4, [=, values = tensor.data<float>()](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) {
            std::ranges::transform(
                std::bit_cast<std::array<int16_t, 4>>(random_bits(seed, i)), values + 4 * i,
                [=](int16_t level) { return mean + (static_cast<float>(level) + 0.5F) * scale; });
        }
    });
    return tensor;
}

}  // namespace

ValueId Builder::input(const std::string& name, DType dtype, std::vector<Dimension> shape) {
    graph_.inputs.push_back({graph_.add_value(name), dtype, std::move(shape)});
    return graph_.inputs.back().value;
}

ValueId Builder::weight(const std::string& name, const Shape& shape, float mean, float deviation) {
    parameters_ += element_count(shape);
    if (weights_ == Weights::Hollow) {
        return add("RandomUniform", name, {}, {{{"shape", shape}}});
    }
    return graph_.add_constant(name, seeded(shape, seed_for(0, name), mean, deviation));
}

ValueId Builder::statistic(const std::string& name, const Shape& shape, float mean,
                           float deviation) {
    const ValueId id = weight(name, shape, mean, deviation);
    parameters_ -= element_count(shape);
    graph_.values[id].fixed = true;
    return id;
}

ValueId Builder::constant(Tensor tensor) {
    return graph_.add_constant(fmt::format("constant_{}", graph_.values.size()), std::move(tensor));
}

ValueId Builder::add(const std::string& op, const std::string& name, std::vector<ValueId> inputs,
                     Attributes attributes) {
    return add_all(op, name, std::move(inputs), {name}, std::move(attributes)).front();
}

ValueIds Builder::add_all(const std::string& op, const std::string& name, ValueIds inputs,
                          const std::vector<std::string>& outputs, Attributes attributes) {
    Node node{.op = op,
              .name = name,
              .inputs = std::move(inputs),
              .attributes = std::move(attributes),
              .sources = {nodes_++}};
    for (const std::string& output : outputs) {
        node.outputs.push_back(graph_.add_value(output));
    }
    return graph_.nodes.emplace_back(std::move(node)).outputs;
}

BodyPointer Builder::body(const std::vector<std::string>& inputs,
                          const std::function<ValueIds(const ValueIds&)>& write) {
    Body body;
    for (const std::string& name : inputs) {
        body.inputs.push_back(graph_.add_value(name));
    }
    std::vector<Node> outer = std::exchange(graph_.nodes, {});
    body.outputs = write(body.inputs);
    body.output_types.resize(body.outputs.size());
    body.nodes = std::exchange(graph_.nodes, std::move(outer));

    std::set<ValueId> known(body.inputs.begin(), body.inputs.end());
    for (const Node& node : body.nodes) {
        for (const ValueId id : values_read(node)) {
            if (known.insert(id).second) {
                body.captured.push_back(id);
            }
        }
        known.insert(node.outputs.begin(), node.outputs.end());
    }
    return std::make_shared<const Body>(std::move(body));
}

Graph Builder::finish(const std::vector<ValueId>& outputs) {
    for (const ValueId output : outputs) {
        graph_.outputs.push_back({graph_.values[output].name, output});
    }
    return std::move(graph_);
}

ValueId Formula::operator()(const std::string& op, ValueIds inputs, AttributeMap attributes) {
    return net_->add(op, next_name(op), std::move(inputs), {std::move(attributes)});
}

ValueId Formula::normalized(ValueId x, int64_t axis) {
    Formula& f = *this;
    const ValueId squares = sum(f("Mul", {x, x}), axis, /*keep=*/true);
    return f("Div", {x, f("Sqrt", {f("Add", {squares, net_->number(1e-12F)})})});
}

std::string Formula::next_name(const std::string& op) {
    return fmt::format("{}.{}_{}", prefix_, to_lower(op), ++count_);
}

}  // namespace opscope::engine
