#include "engine/runtime/training.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "common/text.h"
#include "engine/runtime/session.h"

namespace opscope::engine {
namespace {

int choice(const std::string& key, const std::string& value, std::string_view choices) {
    const std::vector<std::string> words = split(choices, " ");
    const auto found = std::ranges::find(words, to_lower(value));
    require(found != words.end(), "training: {}='{}' is not valid; it may be {}", key, value,
            join(words, ", "));
    return static_cast<int>(found - words.begin());
}

float number(const std::string& key, const std::string& value, double limit) {
    const double given = parse_number(value).value_or(-1);
    require(given >= 0 && given < limit,
            "training: {}='{}' is not valid; give a number from 0 to below {:g}", key, value,
            limit);
    return static_cast<float>(given);
}

void apply(Training& training, const std::string& key, const std::string& value) {
    constexpr double kHuge = 1e6;
    if (key == "loss") {
        training.loss =
            static_cast<Training::Loss>(choice(key, value, "auto cross-entropy mse own"));
    } else if (key == "loss-of") {
        training.output = value;
    } else if (key == "optimizer") {
        training.optimizer = static_cast<Training::Optimizer>(choice(key, value, "sgd adam lamb"));
    } else if (key == "learning-rate") {
        training.rate = number(key, value, kHuge);
    } else if (key == "momentum") {
        training.momentum = number(key, value, 1);
    } else if (key == "weight-decay") {
        training.decay = number(key, value, kHuge);
    } else if (key == "statistics") {
        training.frozen_statistics = choice(key, value, "batch frozen") == 1;
    } else if (key == "freeze") {
        training.frozen = split(value, ",");
    } else if (key == "input-gradients") {
        training.input_gradients = choice(key, value, "off on") == 1;
    } else {
        reject("training has no setting '{}'; did you mean '{}'?", key,
               nearest(key, split("loss loss-of optimizer learning-rate momentum weight-decay "
                                  "statistics freeze input-gradients",
                                  " ")));
    }
}

GraphOutput chosen_output(const Graph& graph, const std::string& name) {
    require(!graph.outputs.empty(), "the model has no output to take a loss of");
    std::vector<std::string> names;
    for (const GraphOutput& output : graph.outputs) {
        if (name.empty() || output.name == name) {
            return output;
        }
        names.push_back(output.name);
    }
    reject("--loss-of: the model has no output '{}'; did you mean '{}'?", name,
           nearest(name, names));
}

void freeze(const Graph& graph, Training& training) {
    const std::vector<bool> all = training.parameters;
    for (const std::string& pattern : training.frozen) {
        std::vector<std::string> names;
        bool found = false;
        for (size_t id = 0; id < all.size(); ++id) {
            if (all[id] && is_named_by(pattern, names.emplace_back(graph.values[id].name), -1)) {
                training.parameters[id] = false;
                found = true;
            }
        }
        if (!found) {
            reject(
                "--freeze: no weight is named '{}'{}", pattern,
                names.empty() ? "" : fmt::format("; did you mean '{}'?", nearest(pattern, names)));
        }
    }
}

// PyTorch stores equal tensors once, so a fresh BatchNorm's variance is an Identity of its scale.
void untie_statistics(Graph& graph) {
    std::set<ValueId> statistics;
    for (const Node& node : graph.nodes) {
        if (node.op == "BatchNormalization") {
            statistics.insert({node.input(3), node.input(4)});
        }
    }
    for (Node& node : graph.nodes) {
        if (node.op == "Identity" && node.outputs.size() == 1 && node.input(0) != kAbsent &&
            node.outputs[0] != kAbsent && statistics.contains(node.outputs[0]) &&
            graph.values[node.input(0)].constant.exists()) {
            Value own = graph.values[node.input(0)];
            own.name = graph.values[node.outputs[0]].name;
            node.inputs[0] = static_cast<ValueId>(graph.values.size());
            graph.values.push_back(std::move(own));
        }
    }
}

}  // namespace

Training parse_training(const OptionMap& values) {
    Training training;
    for (const auto& [key, value] : values) {
        apply(training, key, value);
    }
    if (!values.contains("learning-rate") && training.optimizer != Training::Optimizer::Sgd) {
        training.rate = 0.001F;
    }
    return training;
}

Graph for_training(Graph graph, Training training) {
    graph.outputs = {chosen_output(graph, training.output)};
    training.output = graph.outputs.front().name;
    training.model_nodes = static_cast<int>(source_nodes(graph).size());
    untie_statistics(graph);
    training.parameters = find_parameters(graph);
    training.input_gradients =
        training.input_gradients || std::ranges::count(training.parameters, true) == 0;
    freeze(graph, training);
    for (size_t id = 0; id < graph.values.size(); ++id) {
        const Value& value = graph.values[id];
        require(!training.parameters[id] || value.type.dtype != DType::F64,
                "the weight '{}' is f64, and training computes in f32; export the model in f32, or "
                "--freeze it",
                value.name);
    }
    for (const GraphInput& input : graph.inputs) {
        require(!training.input_gradients || input.dtype != DType::F64,
                "the input '{}' is f64, and its gradient would be computed in f32; give it as f32",
                graph.values[input.value].name);
    }
    graph.training = std::make_shared<const Training>(std::move(training));
    return graph;
}

}  // namespace opscope::engine
