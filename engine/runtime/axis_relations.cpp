#include "engine/runtime/axis_relations.h"

#include <algorithm>
#include <numeric>
#include <set>

#include "common/text.h"
#include "engine/ops/operator.h"

namespace opscope::engine {
namespace {

struct TrackedAxis {
    std::optional<Formula> size;
    int origin = -1;  // the open axis that it comes from, whatever has become of its size
};

using TrackedShape = std::vector<TrackedAxis>;

TrackedAxis fixed_axis(int64_t size) {
    return {Formula::number(static_cast<double>(size))};
}

TrackedShape fixed_shape(const Shape& sizes) {
    TrackedShape shape;
    std::ranges::transform(sizes, std::back_inserter(shape), fixed_axis);
    return shape;
}

// A formula that has grown long is given up.
template <typename Combine>
TrackedAxis combined_axis(const TrackedAxis& a, const TrackedAxis& b, const Combine& combine) {
    constexpr size_t kMost = 16;
    if (!a.size || !b.size) {
        return {};
    }
    Formula size = combine(*a.size, *b.size);
    const bool is_long =
        size.terms.size() > kMost ||
        std::ranges::any_of(size.terms, [](const auto& term) { return term.first.size() > kMost; });
    return is_long ? TrackedAxis{} : TrackedAxis{std::move(size)};
}

TrackedAxis product_of_axes(std::span<const TrackedAxis> axes) {
    TrackedAxis product = fixed_axis(1);
    for (const TrackedAxis& axis : axes) {
        product = combined_axis(product, axis, std::multiplies{});
    }
    return product;
}

// Its rules throw where they cannot go on. The tracer then says whether the node is at fault.
class AxisTracker {
public:
    explicit AxisTracker(const Graph& graph) : graph_(&graph) {}

    void start(ValueId input, const std::vector<Formula>& sizes) {
        for (const Formula& size : sizes) {
            const bool is_axis = size.terms.size() == 1 && size.terms.begin()->first.size() == 1;
            shapes_[input].push_back({size, is_axis ? size.terms.begin()->first[0] : -1});
        }
        shapes_.try_emplace(input);
    }

    // NOLINTNEXTLINE(misc-no-recursion): readers bound the depth of subgraphs
    void walk(const std::vector<Node>& nodes) {
        for (const Node& node : nodes) {
            for (const auto& [name, attribute] : node.attributes.values) {
                if (const auto* body = std::get_if<BodyPointer>(&attribute)) {
                    walk((*body)->nodes);
                } else if (node.op == "Constant" && !node.outputs.empty()) {
                    note_constant(node.outputs[0], attribute);
                }
            }
            try {
                follow(node);
            } catch (const InputError&) {
                continue;
            }
        }
    }

    AxisRelations finish() { return std::move(relations_); }

private:
    using Rule = TrackedShape (AxisTracker::*)();

    void note_constant(ValueId id, const Attribute& attribute) {
        if (const auto* tensor = std::get_if<Tensor>(&attribute)) {
            constants_[id] = *tensor;
        } else if (const auto* list = std::get_if<Shape>(&attribute)) {
            constants_[id] = Tensor::list(*list);
        }
    }

    static Rule rule_for(const std::string& op) {
        static const auto rules = [] {
            std::map<std::string, Rule> by_name;
            for (const auto& [names, rule] : std::initializer_list<std::pair<const char*, Rule>>{
                     {"CastLike DequantizeLinear Dropout DynamicQuantizeLinear LogSoftmax LRN Mish "
                      "Not QuantizeLinear Selu Softmax",
                      &AxisTracker::unchanged},
                     {"GeGLU LayerNormalization Mean RMSNormalization Sum SwiGLU",
                      &AxisTracker::broadcast},
                     {"BatchNormalization InstanceNormalization", &AxisTracker::per_channel},
                     {"Conv ConvInteger ConvTranspose QLinearConv com.microsoft.FusedConv",
                      &AxisTracker::convolution},
                     {"AveragePool LpPool MaxPool", &AxisTracker::pool},
                     {"GlobalAveragePool GlobalMaxPool", &AxisTracker::global_pool},
                     {"MatMul MatMulInteger QLinearMatMul", &AxisTracker::product},
                     {"Gemm com.microsoft.FusedGemm", &AxisTracker::general_product},
                     {"com.microsoft.MatMulBnb4 com.microsoft.MatMulNBits", &AxisTracker::packed},
                     {"GRU LSTM RNN", &AxisTracker::recurrence},
                     {"Resize Slice Upsample", &AxisTracker::resized},
                     {"Concat", &AxisTracker::concatenation},
                     {"Flatten", &AxisTracker::flattening},
                     {"Gather", &AxisTracker::gathering},
                     {"Pad", &AxisTracker::padding},
                     {"Reshape", &AxisTracker::reshaping},
                     {"Squeeze", &AxisTracker::squeezing},
                     {"Transpose", &AxisTracker::transposition},
                     {"Unsqueeze", &AxisTracker::unsqueezing}}) {
                for (const std::string& name : split(names, " ")) {
                    by_name[name] = rule;
                }
            }
            return by_name;
        }();
        if (const auto found = rules.find(op); found != rules.end()) {
            return found->second;
        }
        const Operator* row = find_operator(op);
        return row != nullptr && row->layout == LayoutRule::Follows ? &AxisTracker::broadcast
                                                                    : nullptr;
    }

    void follow(const Node& node) {
        node_ = &node;
        const Rule rule = rule_for(node.op);
        if (rule != nullptr && !node.outputs.empty() && node.outputs[0] != kAbsent && knows(0)) {
            TrackedShape result = (this->*rule)();
            require(result.size() <= kMaxRank, "has too many axes");
            shapes_[node.outputs[0]] = std::move(result);
        }
    }

    [[nodiscard]] Tensor constant(size_t input) const {
        const ValueId id = node_->input(input);
        if (const auto found = constants_.find(id); found != constants_.end() && id != kAbsent) {
            return found->second;
        }
        return id == kAbsent ? Tensor() : graph_->values[id].constant;
    }

    [[nodiscard]] bool knows(size_t input) const {
        return shapes_.contains(node_->input(input)) || constant(input).exists();
    }

    [[nodiscard]] TrackedShape in(size_t input, size_t least_rank = 0) const {
        require(knows(input), "has an input of unknown rank");
        const auto found = shapes_.find(node_->input(input));
        TrackedShape shape =
            found != shapes_.end() ? found->second : fixed_shape(constant(input).shape());
        require(shape.size() >= least_rank, "has too few axes");
        return shape;
    }

    [[nodiscard]] const Attributes& given() const { return node_->attributes; }

    [[nodiscard]] Shape integers(std::string_view attribute, size_t input) const {
        require(given().has(attribute) || constant(input).exists(), "has no constant list");
        return given().has(attribute) ? given().get<Shape>(attribute)
                                      : constant(input).to_integers();
    }

    void agree(const TrackedAxis& a, const TrackedAxis& b) {
        if (a.size && b.size && *a.size != *b.size) {
            Formula difference = *a.size - *b.size;
            if (noted_.insert(difference.terms).second) {
                relations_.zeros.push_back(std::move(difference));
            }
        }
    }

    void use(const TrackedAxis& axis, AxisUse as) {
        if (axis.origin >= 0) {
            relations_.uses.emplace(axis.origin, as);
        }
    }

    // An open axis could also be 1, but is seldom meant to be.
    TrackedShape broadcast_pair(TrackedShape a, TrackedShape b) {
        if (a.size() < b.size()) {
            std::swap(a, b);
        }
        const Formula one = Formula::number(1);
        auto own = a.end() - std::ssize(b);
        for (const TrackedAxis& other : b) {
            if (own->size != one && other.size != one) {
                agree(*own, other);
            }
            if (own->size == one || (!own->size && other.size && other.size != one)) {
                *own = other;
            }
            ++own;
        }
        return a;
    }

    TrackedShape unchanged() { return in(0); }

    TrackedShape broadcast() {
        TrackedShape shape = in(0);
        if (given().has("broadcast")) {  // before opset 7, the first input had the result's shape
            return shape;
        }
        for (size_t i = 1; i < node_->inputs.size(); ++i) {
            shape = node_->inputs[i] == kAbsent ? shape : broadcast_pair(shape, in(i));
        }
        return shape;
    }

    TrackedShape per_channel() {
        agree(in(0, 2)[1], in(1, 1)[0]);
        return in(0);
    }

    // Strides round down, so a formula holds for the largest size that gives its result.
    TrackedShape windows(TrackedShape x, const TrackedShape& kernel, bool follows) {
        const size_t count = x.size() - 2;
        const Shape pads = given().get("pads", Shape(2 * count));
        const Shape strides = given().get("strides", Shape(count, 1));
        const Shape dilations = given().get("dilations", Shape(count, 1));
        require(kernel.size() == count && pads.size() == 2 * count && strides.size() == count &&
                    dilations.size() == count,
                "its window does not fit");
        const bool same = given().text("auto_pad", "").starts_with("SAME");
        const auto number = [](int64_t size) { return Formula::number(static_cast<double>(size)); };
        use(x[0], AxisUse::Batch);
        use(x[1], AxisUse::Channels);
        for (size_t i = 0; i < count; ++i) {
            TrackedAxis& axis = x[2 + i];
            use(axis, count == 2 ? AxisUse::Side : AxisUse::Length);
            if (!follows || !axis.size || !kernel[i].size || strides[i] < 1) {
                axis.size.reset();
                continue;
            }
            const Formula added = number(pads[i]) + number(pads[count + i]) -
                                  (*kernel[i].size - number(1)) * number(dilations[i]);
            axis.size = (same ? *axis.size : *axis.size + added) *
                        Formula::number(1 / static_cast<double>(strides[i]));
        }
        return x;
    }

    TrackedShape convolution() {
        const TrackedShape weights = in(node_->op == "QLinearConv" ? 3 : 1, 3);
        const bool transposed = node_->op == "ConvTranspose";
        const TrackedAxis grouped =
            combined_axis(weights[1], fixed_axis(given().integer("group", 1)), std::multiplies{});
        TrackedShape y = windows(in(0, 3), {weights.begin() + 2, weights.end()}, !transposed);
        agree(y[1], transposed ? weights[0] : grouped);
        y[1] = transposed ? grouped : weights[0];
        return y;
    }

    TrackedShape pool() {
        return windows(in(0, 3), fixed_shape(given().get<Shape>("kernel_shape")),
                       !given().flag("ceil_mode"));
    }

    TrackedShape global_pool() {
        TrackedShape x = in(0, 2);
        std::fill(x.begin() + 2, x.end(), fixed_axis(1));
        return x;
    }

    TrackedShape product() {
        const TrackedShape a = in(0, 1);
        const TrackedShape b = in(node_->op == "QLinearMatMul" ? 3 : 1, 1);
        agree(a.back(), b[b.size() - std::min<size_t>(b.size(), 2)]);
        require(a.size() > 1 && b.size() > 1, "has a vector");
        TrackedShape y = broadcast_pair({a.begin(), a.end() - 2}, {b.begin(), b.end() - 2});
        y.insert(y.end(), {a[a.size() - 2], b.back()});
        return y;
    }

    TrackedShape general_product() {
        TrackedShape a = in(0, 2);
        if (given().flag("transA")) {
            std::swap(a.back(), a[a.size() - 2]);
        }
        const size_t depth = given().flag("transB") ? 1 : 0;
        agree(a.back(), in(1, 2)[depth]);
        a.back() = in(1)[1 - depth];
        return a;
    }

    TrackedShape packed() {
        TrackedShape x = in(0, 1);
        agree(x.back(), fixed_axis(given().get<int64_t>("K")));
        x.back() = fixed_axis(given().get<int64_t>("N"));
        return x;
    }

    TrackedShape recurrence() {
        const TrackedShape x = in(0, 3);
        const bool batch_first = given().flag("layout");
        const TrackedAxis& steps = x[batch_first ? 1 : 0];
        const TrackedAxis& batch = x[batch_first ? 0 : 1];
        use(steps, AxisUse::Length);
        use(batch, AxisUse::Batch);
        const TrackedAxis directions = in(1, 3)[0];
        const TrackedAxis width = in(2, 3)[2];
        agree(x[2], in(1)[2]);
        for (const size_t state : {5, 6}) {
            if (knows(state)) {
                const TrackedShape initial = in(state, 3);
                use(initial[batch_first ? 0 : 1], AxisUse::Batch);
                agree(initial[batch_first ? 0 : 1], batch);
                agree(initial[batch_first ? 1 : 0], directions);
                agree(initial[2], width);
            }
        }
        return batch_first ? TrackedShape{batch, steps, directions, width}
                           : TrackedShape{steps, directions, batch, width};
    }

    TrackedShape resized() {
        TrackedShape x = in(0);
        std::ranges::for_each(x, [](TrackedAxis& axis) { axis.size.reset(); });
        return x;
    }

    TrackedShape padding() {
        if (node_->input(3) != kAbsent || (!given().has("pads") && !constant(1).exists())) {
            return resized();
        }
        TrackedShape x = in(0);
        const TrackedShape pads = fixed_shape(integers("pads", 1));
        require(pads.size() == 2 * x.size(), "its pads do not fit");
        for (size_t i = 0; i < pads.size(); ++i) {
            x[i % x.size()].size = combined_axis(x[i % x.size()], pads[i], std::plus{}).size;
        }
        return x;
    }

    TrackedShape concatenation() {
        TrackedShape y = in(0);
        const int along = normalize_axis(given().get<int64_t>("axis"), std::ssize(y));
        if (y.size() == 4 && along == 2) {  // a cache grows so, which has the rank of an image
            use(y[along], AxisUse::Length);
        }
        for (size_t i = 1; i < node_->inputs.size(); ++i) {
            const TrackedShape next = knows(i) ? in(i, y.size()) : TrackedShape(y.size());
            for (int axis = 0; axis < std::ssize(y); ++axis) {
                if (axis == along) {
                    y[axis] = combined_axis(y[axis], next[axis], std::plus{});
                } else {
                    agree(y[axis], next[axis]);
                }
            }
        }
        return y;
    }

    TrackedShape flattening() {
        const TrackedShape x = in(0);
        const int64_t axis = given().integer("axis", 1);
        const size_t cut = axis == std::ssize(x) ? x.size() : normalize_axis(axis, std::ssize(x));
        return {cut == 1 ? x[0] : product_of_axes(std::span(x).first(cut)),
                product_of_axes(std::span(x).subspan(cut))};
    }

    TrackedShape gathering() {
        TrackedShape y = in(0);
        const TrackedShape indices = in(1);
        const int axis = normalize_axis(given().integer("axis", 0), std::ssize(y));
        y.insert(y.erase(y.begin() + axis), indices.begin(), indices.end());
        return y;
    }

    TrackedShape reshaping() {
        const TrackedShape x = in(0);
        TrackedShape y;
        for (const int64_t size : integers("shape", 1)) {
            const bool copies = size == 0 && y.size() < x.size() && !given().flag("allowzero");
            const TrackedAxis named = size < 0 ? TrackedAxis{} : fixed_axis(size);
            y.push_back(copies ? x[y.size()] : named);
        }
        agree(product_of_axes(x), product_of_axes(y));
        return y;
    }

    TrackedShape squeezing() {
        const TrackedShape x = in(0);
        std::set<int> gone;
        for (const int64_t axis : integers("axes", 1)) {
            gone.insert(normalize_axis(axis, std::ssize(x)));
        }
        TrackedShape y;
        for (int axis = 0; axis < std::ssize(x); ++axis) {
            gone.contains(axis) ? agree(x[axis], fixed_axis(1)) : y.push_back(x[axis]);
        }
        return y;
    }

    TrackedShape unsqueezing() {
        TrackedShape y = in(0);
        const Shape axes = integers("axes", 1);
        std::set<int> added;
        for (const int64_t axis : axes) {
            added.insert(normalize_axis(axis, std::ssize(y) + std::ssize(axes)));
        }
        require(added.size() == axes.size(), "names an axis twice");
        for (const int axis : added) {
            y.insert(y.begin() + axis, fixed_axis(1));
        }
        return y;
    }

    TrackedShape transposition() {
        const TrackedShape x = in(0);
        Shape reversed(x.size());
        std::iota(reversed.rbegin(), reversed.rend(), 0);
        TrackedShape y;
        for (const int64_t axis : given().get("perm", reversed)) {
            y.push_back(x[normalize_axis(axis, std::ssize(x))]);
        }
        return y;
    }

    const Graph* graph_;
    const Node* node_ = nullptr;
    std::map<ValueId, TrackedShape> shapes_;
    std::map<ValueId, Tensor> constants_;  // of Constant nodes
    std::set<decltype(Formula::terms)> noted_;
    AxisRelations relations_;
};

}  // namespace

Formula Formula::term(std::vector<int> axes, double factor) {
    Formula formula;
    if (factor != 0) {
        formula.terms.emplace(std::move(axes), factor);
    }
    return formula;
}

Formula operator+(Formula a, const Formula& b) {
    for (const auto& [axes, factor] : b.terms) {
        const double sum = a.terms[axes] += factor;
        if (sum == 0) {
            a.terms.erase(axes);
        }
    }
    return a;
}

Formula operator-(const Formula& a, const Formula& b) {
    return a + b * Formula::number(-1);
}

Formula operator*(const Formula& a, const Formula& b) {
    Formula product;
    for (const auto& [a_axes, a_factor] : a.terms) {
        for (const auto& [b_axes, b_factor] : b.terms) {
            std::vector<int> axes;
            std::ranges::merge(a_axes, b_axes, std::back_inserter(axes));
            product = std::move(product) + Formula::term(axes, a_factor * b_factor);
        }
    }
    return product;
}

AxisRelations relate_axes(const Graph& graph,
                          const std::vector<std::optional<std::vector<Formula>>>& shapes) {
    AxisTracker tracker(graph);
    for (size_t i = 0; i < shapes.size(); ++i) {
        if (shapes[i] && !graph.inputs[i].sequence) {
            tracker.start(graph.inputs[i].value, *shapes[i]);
        }
    }
    tracker.walk(graph.nodes);
    return tracker.finish();
}

}  // namespace opscope::engine
