// Operators of the domain ai.onnx.ml: label tables and tree ensembles.
#include <algorithm>
#include <bit>
#include <cmath>
#include <unordered_map>

#include "engine/core/conversion.h"
#include "engine/core/scalar.h"
#include "engine/ops/computed.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

using Inputs = std::vector<Tensor>;

Symbols expand_extractor(const Expansion& node) {
    const Symbol& x = node.in(0);
    return {(x.rank() == 1 ? x.unsqueeze(0) : x).gather(-1, node.in(1).reshape({-1}))};
}

Symbols expand_binarizer(const Expansion& node) {
    const Symbol x = node.in(0).cast(DType::F64);
    return {make("Greater", {x, x.scalar(node.attributes().get("threshold", 0.0F))})
                .cast(node.in(0).dtype())};
}

// The list that is given as PREFIX_tensor, _strings, _int64s or _floats.
Tensor listed(const Attributes& given, const std::string& prefix) {
    if (given.has(prefix + "_strings")) {
        const auto& texts = given.get<std::vector<std::string>>(prefix + "_strings");
        return Tensor::strings({std::ssize(texts)}, texts);
    }
    if (given.has(prefix + "_floats")) {
        const auto& numbers = given.get<std::vector<float>>(prefix + "_floats");
        return Tensor::floats({std::ssize(numbers)}, numbers);
    }
    return given.has(prefix + "_int64s") ? Tensor::list(given.get<Shape>(prefix + "_int64s"))
                                         : given.get<Tensor>(prefix + "_tensor");
}

// Numbers that are equal where the elements are, with every NaN alike.
Shape identities(const Tensor& tensor) {
    if (is_integer(tensor.type().dtype)) {
        return tensor.to_integers();
    }
    if (tensor.type().dtype == DType::String) {
        return Tensor({DType::I64, tensor.shape()}, tensor.memory()).to_integers();
    }
    Shape bits;
    for (const double value : tensor.to_doubles()) {
        bits.push_back(std::isnan(value) ? -1 : std::bit_cast<int64_t>(value + 0.0));
    }
    return bits;
}

Types infer_positions(const Context& context) {
    return {{DType::I64, context.in(0).shape}};
}

// Each element's position among the keys, or -1.
Computation find_keys(const Context& context) {
    const auto& keys = context.attributes().get<Tensor>("keys");
    context.expect_dtype(keys.type().dtype);
    std::unordered_map<int64_t, int64_t> positions;
    int64_t next = 0;
    for (const int64_t key : identities(keys)) {
        positions[key] = next++;
    }
    return [positions](const Inputs& in) {
        Shape found = identities(in[0]);
        for (int64_t& key : found) {
            const auto entry = positions.find(key);
            key = entry == positions.end() ? -1 : entry->second;
        }
        return Inputs{Tensor::integers(in[0].shape(), found)};
    };
}

Symbols expand_encoder(const Expansion& node) {
    const Attributes& given = node.attributes();
    const Tensor keys = listed(given, "keys");
    const Symbol values = node.constant(listed(given, "values")).reshape({keys.type().count()});
    Tensor fallback = is_float(values.dtype()) ? Tensor::scalar(given.get("default_float", -0.0F))
                                               : Tensor::list({given.integer("default_int64", -1)});
    if (values.dtype() == DType::String) {
        fallback = Tensor::strings({}, std::array{given.text("default_string", "_Unused")});
    }
    const Symbol last =
        node.constant(given.get("default_tensor", fallback)).cast(values.dtype()).reshape({1});
    return {concat({values, last}, 0).gather(0, node.in(0).map("FindKeys", {{"keys", keys}}))};
}

class Forest {
public:
    Forest(const Attributes& given, int64_t features)
        : targets_(given.get<int64_t>("n_targets")),
          aggregate_(given.integer("aggregate_function", 1)),
          roots_(given.get<Shape>("tree_roots")),
          leaf_targets_(given.get<Shape>("leaf_targetids")),
          leaf_weights_(given.get<Tensor>("leaf_weights").to_doubles()) {
        const Shape modes = given.get<Tensor>("nodes_modes").to_integers();
        const std::vector<double> splits = given.get<Tensor>("nodes_splits").to_doubles();
        const auto column = [&](std::string_view name) {
            Shape values = given.get(name, Shape(modes.size()));
            require(values.size() == modes.size(), "{} does not have a value for each node", name);
            return values;
        };
        const std::array columns{
            column("nodes_featureids"),   column("nodes_missing_value_tracks_true"),
            column("nodes_falsenodeids"), column("nodes_falseleafs"),
            column("nodes_truenodeids"),  column("nodes_trueleafs")};
        const std::vector<double> members =
            given.get("membership_values", Tensor::list({})).to_doubles();
        require(splits.size() == modes.size() && leaf_weights_.size() == leaf_targets_.size() &&
                    aggregate_ >= 0 && aggregate_ <= 3,
                "the trees are not valid");
        auto member = members.begin();
        for (size_t i = 0; i < modes.size(); ++i) {
            require(columns[0][i] >= 0 && columns[0][i] < features && modes[i] >= 0 &&
                        modes[i] <= kMember,
                    "node {} has a feature or a mode that is out of range", i);
            forks_.push_back(
                {modes[i],
                 columns[0][i],
                 splits[i],
                 columns[1][i] != 0,
                 {{{columns[2][i], columns[3][i] != 0}, {columns[4][i], columns[5][i] != 0}}}});
            if (modes[i] == kMember) {  // NaN ends each set
                const auto end =
                    std::find_if(member, members.end(), [](double x) { return std::isnan(x); });
                forks_.back().members.assign(member, end);
                member = end == members.end() ? end : end + 1;
            }
        }
    }

    [[nodiscard]] int64_t targets() const { return targets_; }

    void predict(const double* features, std::span<double> scores) const {
        std::vector<bool> seen(targets_);
        std::ranges::fill(scores, 0);
        for (const int64_t root : roots_) {
            const int64_t leaf = leaf_of(root, features);
            const int64_t target = leaf_targets_[leaf];
            require(target >= 0 && target < targets_, "target {} is out of range", target);
            const double weight = leaf_weights_[leaf];
            double& score = scores[target];
            const std::array merged{score + weight / static_cast<double>(roots_.size()),
                                    score + weight, std::min(score, weight),
                                    std::max(score, weight)};
            score = aggregate_ < 2 || seen[target] ? merged[aggregate_] : weight;
            seen[target] = true;
        }
    }

private:
    static constexpr int64_t kMember = 6;

    struct Branch {
        int64_t id = 0;
        bool is_leaf = false;
    };

    struct Fork {
        int64_t mode = 0;
        int64_t feature = 0;
        double split = 0;
        bool missing_is_true = false;
        std::array<Branch, 2> branches;
        std::vector<double> members;
    };

    [[nodiscard]] int64_t leaf_of(int64_t root, const double* features) const {
        Branch at{root};
        for (size_t depth = 0; !at.is_leaf; ++depth) {
            require(at.id >= 0 && at.id < std::ssize(forks_) && depth <= forks_.size(),
                    "node {} is out of range or in a cycle", at.id);
            const Fork& fork = forks_[at.id];
            const double x = features[fork.feature];
            const std::array tests{x <= fork.split, x<fork.split, x >= fork.split, x> fork.split,
                                   x == fork.split, x != fork.split,
                                   std::ranges::count(fork.members, x) > 0};
            const bool holds = std::isnan(x) ? fork.missing_is_true : tests[fork.mode];
            at = fork.branches[holds ? 1 : 0];
        }
        require(at.id >= 0 && at.id < std::ssize(leaf_weights_), "leaf {} is out of range", at.id);
        return at.id;
    }

    int64_t targets_;
    int64_t aggregate_;
    Shape roots_;
    Shape leaf_targets_;
    std::vector<double> leaf_weights_;
    std::vector<Fork> forks_;
};

Types infer_scores(const Context& context) {
    return {{DType::F64, {context.in(0).shape[0], context.attributes().get<int64_t>("n_targets")}}};
}

Computation walk_trees(const Context& context) {
    return [forest = Forest(context.attributes(), context.in(0).shape[1])](const Inputs& in) {
        const Tensor scores({DType::F64, {in[0].shape()[0], forest.targets()}});
        for (int64_t row = 0; row < scores.shape()[0]; ++row) {
            forest.predict(in[0].data<double>() + row * in[0].shape()[1],
                           scores.span<double>().subspan(row * forest.targets(), forest.targets()));
        }
        return Inputs{scores};
    };
}

Symbols expand_ensemble(const Expansion& node) {
    node.in(0).expect_rank(2);
    Symbol scores = node.in(0).cast(DType::F64).map("WalkTrees", node.attributes().values);
    const int64_t transform = node.attributes().integer("post_transform", 0);
    require(transform >= 0 && transform <= 2, "post_transform={} is not supported", transform);
    if (transform != 0) {
        scores = scores.map(transform == 1 ? "Softmax" : "Sigmoid");
    }
    return {scores.cast(node.in(0).dtype())};
}

constexpr auto kClassicalOperators = std::to_array<Operator>({
    composite("ai.onnx.ml.ArrayFeatureExtractor", 2, 2, "", expand_extractor),
    composite("ai.onnx.ml.Binarizer", 1, 1, "threshold", expand_binarizer),
    composite("ai.onnx.ml.LabelEncoder", 1, 1,
              "default_float default_int64 default_string default_tensor keys_floats keys_int64s "
              "keys_strings keys_tensor values_floats values_int64s values_strings values_tensor",
              expand_encoder),
    composite("ai.onnx.ml.TreeEnsemble", 1, 1,
              "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
              "nodes_falseleafs nodes_falsenodeids nodes_featureids nodes_hitrates "
              "nodes_missing_value_tracks_true nodes_modes nodes_splits nodes_trueleafs "
              "nodes_truenodeids post_transform tree_roots",
              expand_ensemble),
    computed_row<find_keys, infer_positions>("FindKeys", 1, 1, "").hidden(),
    computed_row<walk_trees, infer_scores>("WalkTrees", 1, 1, "").hidden(),
});

}  // namespace

std::span<const Operator> classical_operators() {
    return kClassicalOperators;
}

}  // namespace opscope::engine
