#include "engine/zoo/single_operator.h"

#include <algorithm>
#include <cmath>

#include "common/sizes.h"
#include "engine/core/conversion.h"
#include "engine/core/random.h"
#include "engine/ops/mxnet/families.h"
#include "engine/zoo/operator_inputs.h"

namespace opscope::engine {
namespace {

using Role = InputSlot::Role;

bool is_among(std::string_view words, std::string_view word) {
    return std::ranges::count(split(words, " "), word) > 0;
}

std::optional<DType> dtype_named(const std::string& name) {
    static const std::map<std::string, std::string> spelled{
        {"float32", "f32"}, {"float16", "f16"}, {"float64", "f64"}, {"bfloat16", "bf16"},
        {"int8", "i8"},     {"uint8", "u8"},    {"int32", "i32"},   {"int64", "i64"}};
    const std::string wanted = spelled.contains(name) ? spelled.at(name) : name;
    for (int64_t code = code_of(DType::F32); code <= code_of(DType::I2); ++code) {
        if (name_of(dtype_from_onnx(code)) == wanted) {
            return dtype_from_onnx(code);
        }
    }
    return std::nullopt;
}

const Operator& row_named(const std::string& type) {
    const std::string prefix(mxnet::kPrefix);
    const std::string bare = type.substr(type.starts_with(prefix) ? prefix.size() : 0);
    for (const std::string& name :
         {type, prefix + mxnet::row_name(bare), "com.microsoft." + type}) {
        if (const Operator* row = find_operator(name); row != nullptr && !row->internal) {
            return *row;
        }
    }
    std::vector<std::string> names;
    for (const Operator* row : public_operators()) {
        names.emplace_back(row->name.substr(row->name.starts_with(prefix) ? prefix.size() : 0));
    }
    reject("there is no such operator; did you mean op:{}? `opscope info --operators` lists them",
           nearest(type, names));
}

// The numbers of "1,2", "(1, 2)" or "1x2". Nothing if the text is anything else.
std::optional<std::vector<double>> numbers_in(std::string text) {
    std::erase_if(text, [](char c) { return c == '(' || c == ')' || c == '[' || c == ']'; });
    std::vector<std::string> pieces = split(text, ",x");
    if (trim(pieces.back()).empty()) {
        pieces.pop_back();
    }
    std::vector<double> numbers;
    for (const std::string& piece : pieces) {
        const std::optional<double> number = parse_number(piece);
        if (!number) {
            return std::nullopt;
        }
        numbers.push_back(*number);
    }
    return numbers;
}

Shape whole_numbers(const std::vector<double>& numbers, const std::string& key) {
    require(std::ranges::all_of(numbers, [](double x) { return x == std::floor(x); }),
            "'{}' takes whole numbers", key);
    return cast(Tensor::doubles({std::ssize(numbers)}, numbers), DType::I64).to_integers();
}

// ONNX types its attributes, and a number alone does not show whether it is real or a list.
Attribute onnx_attribute(const std::string& key, const std::string& text) {
    const auto numbers = numbers_in(text);
    if (!numbers) {
        if (const auto dtype = dtype_named(to_lower(text));
            dtype && is_among("to dtype output_dtype stash_type", key)) {
            return code_of(*dtype);
        }
        if (is_among("true false", to_lower(text))) {
            return int64_t{to_lower(text) == "true" ? 1 : 0};
        }
        return key == "activations" ? Attribute(split(text, ",")) : Attribute(text);
    }
    if (is_among("activation_alpha activation_beta", key)) {
        return std::vector<float>(numbers->begin(), numbers->end());
    }
    if (numbers->size() != 1 ||
        is_among("axes dilations kernel_shape output_padding output_shape pads perm shape strides",
                 key)) {
        return whole_numbers(*numbers, key);
    }
    const bool whole = numbers->front() == std::floor(numbers->front());
    if ((!whole && key != "axis") ||
        is_among("alpha beta bias clip cubic_coeff_a epsilon extrapolation_value gamma high lambd "
                 "low mean "
                 "momentum scale seed softcap spatial_scale",
                 key)) {
        return static_cast<float>(numbers->front());
    }
    return whole_numbers(*numbers, key).front();
}

struct Given {
    std::string name;
    std::optional<DType> dtype;
    std::optional<bool> constant;
    std::optional<Shape> shape;
    std::optional<std::vector<double>> elements;

    [[nodiscard]] bool exists() const { return shape || elements; }
};

Given parse_shape(const std::string& text) {
    const size_t equals = text.rfind('=');
    Given given{equals == std::string::npos ? "" : std::string(trim(text.substr(0, equals))),
                {},
                {},
                Shape()};
    const std::vector<std::string> words = split(to_lower(text.substr(equals + 1)), ":");
    for (const std::string& word : std::span(words).first(words.size() - 1)) {
        if (word == "const" || word == "input") {
            given.constant = word == "const";
        } else {
            given.dtype = dtype_named(word);
            require(given.dtype.has_value(),
                    "--shape {}: '{}' is not an element type such as f16, nor const or input", text,
                    word);
        }
    }
    for (const std::string& size :
         words.back() == "scalar" ? std::vector<std::string>{} : size_words(words.back())) {
        given.shape->push_back(parse_integer(size).value_or(0));
        require(given.shape->back() > 0,
                "--shape {}: '{}' is not a positive size; write it as X=1x3x224x224", text, size);
    }
    element_count(*given.shape);
    return given;
}

class Assembler {
public:
    explicit Assembler(const OperatorRequest& request)
        : request_(&request),
          row_(&row_named(request.type)),
          signature_(signature_of(row_->name)),
          given_(signature_.inputs.size()),
          node_{.op = std::string(row_->name),
                .name = request.type,
                .sources = {0},
                .opset = kOpset} {}

    Graph build() {
        std::ranges::for_each(request_->attributes, [&](const auto& text) { add_attribute(text); });
        place_shapes();
        for (size_t i = 0; i < given_.size(); ++i) {
            node_.inputs.push_back(add_input(i));
        }
        while (!node_.inputs.empty() && node_.inputs.back() == kAbsent) {
            node_.inputs.pop_back();
        }
        require(std::ssize(node_.inputs) >= row_->min_inputs,
                "needs {} inputs{}; give each a --shape, or its elements with --attr",
                row_->min_inputs, names_in_brackets());
        require(!graph_.inputs.empty(),
                "all its inputs are constant; write one as --shape NAME=input:SIZES");
        for (int64_t i = 0; i < output_count(); ++i) {
            node_.outputs.push_back(
                graph_.add_value(i == 0 ? "output" : fmt::format("output{}", i)));
            graph_.outputs.push_back({graph_.values.back().name, node_.outputs.back()});
        }
        graph_.nodes.push_back(node_);
        return std::move(graph_);
    }

private:
    // New enough for Attention, and old enough for other runtimes.
    static constexpr int kOpset = 23;

    [[nodiscard]] bool is_mxnet() const { return row_->name.starts_with(mxnet::kPrefix); }

    [[nodiscard]] InputSlot slot(size_t i) const {
        return i < signature_.inputs.size()
                   ? signature_.inputs[i]
                   : InputSlot{i == 0 ? "input" : fmt::format("input{}", i)};
    }

    [[nodiscard]] std::optional<size_t> position_of(const std::string& name) const {
        for (size_t i = 0; i < signature_.inputs.size(); ++i) {
            if (to_lower(signature_.inputs[i].name) == to_lower(name)) {
                return i;
            }
        }
        return std::nullopt;
    }

    [[nodiscard]] std::string names_in_brackets() const {
        std::vector<std::string> names;
        std::ranges::transform(signature_.inputs, std::back_inserter(names), &InputSlot::name);
        return names.empty() ? "" : " (" + join(names, ", ") + ")";
    }

    void add_attribute(const std::string& text) {
        const size_t equals = text.find('=');
        require(equals != std::string::npos, "--attr {} has no value; write KEY=VALUE", text);
        const std::string key(trim(text.substr(0, equals)));
        const std::string value(trim(text.substr(equals + 1)));
        if (const auto position = position_of(key); position && !is_mxnet()) {
            require(!given_[*position].exists(), "--attr is given twice for '{}'", key);
            given_[*position].elements = numbers_in(value);
            require(given_[*position].exists(), "--attr {}: input '{}' takes numbers", text, key);
            return;
        }
        const std::vector<std::string> keys = split(row_->attributes, " ");
        require(!key.empty() && std::ranges::count(keys, key) > 0,
                "has no attribute '{}'; it has: {}{}", key,
                row_->attributes.empty() ? "none" : join(keys, ", "),
                signature_.inputs.empty() ? "" : ", and its inputs" + names_in_brackets());
        const bool is_new =
            node_.attributes.values
                .emplace(key, is_mxnet() ? Attribute(value) : onnx_attribute(key, value))
                .second;
        require(is_new, "--attr is given twice for '{}'", key);
    }

    void place_shapes() {
        std::vector<Given> loose;
        for (const std::string& text : request_->shapes) {
            const Given given = parse_shape(text);
            const auto position = position_of(given.name);
            require(!position || !given_[*position].exists(), "input '{}' is given twice",
                    given.name);
            (position ? given_[*position] : loose.emplace_back()) = given;
        }
        const size_t first = is_backward() ? *position_of("data") : 0;
        for (const Given& given : loose) {
            const auto free =
                std::find_if_not(given_.begin() + first, given_.end(), std::mem_fn(&Given::exists));
            (free == given_.end() ? given_.emplace_back() : *free) = given;
        }
        require(first < given_.size() && given_[first].shape,
                "needs the shape of its input, such as --shape {}=8x64x56x56", slot(first).name);
        data_ = {given_[first].dtype.value_or(DType::F32), *given_[first].shape};
    }

    [[nodiscard]] bool is_backward() const { return slot(0).role == Role::LikeData; }

    [[nodiscard]] DType usual_dtype(Role role) const {
        switch (role) {
            case Role::Integers:
            case Role::Integer: return DType::I64;
            case Role::Reals: return DType::F32;
            case Role::Condition: return DType::Bool;
            default: return is_among("And Not Or Xor", row_->name) ? DType::Bool : data_.dtype;
        }
    }

    // What an input takes when the user is silent.
    [[nodiscard]] std::optional<Shape> usual_shape(Role role) const {
        if (role == Role::Channels || role == Role::Columns) {
            const int64_t axis = role == Role::Channels ? 1 : node_.attributes.integer("axis", -1);
            const auto from = data_.shape.begin() + normalize_axis(axis, data_.rank());
            return Shape(from, role == Role::Channels ? from + 1 : data_.shape.end());
        }
        return role == Role::LikeData ? std::optional(data_.shape) : std::nullopt;
    }

    [[nodiscard]] bool is_weights(size_t i, const Shape& shape) const {
        const Role role = slot(i).role;
        const bool batched = row_->name == "MatMul" && shape.size() > 2;  // as in attention
        const bool alone = std::ranges::count_if(given_, [](const Given& input) {
                               return input.shape.has_value();
                           }) == 1;
        return given_[i].constant.value_or((role == Role::Weights && !batched && !alone) ||
                                           role == Role::Channels || role == Role::Columns ||
                                           role == Role::Inferred);
    }

    ValueId add_input(size_t i) {
        const Given& given = given_[i];
        const auto [usual_name, role] = slot(i);
        const std::string name = given.name.empty() ? usual_name : given.name;
        require(std::ranges::count(graph_.values, name, &Value::name) == 0 &&
                    !name.starts_with("output"),
                "the name '{}' is taken; give the input another", name);
        const DType dtype = given.dtype.value_or(usual_dtype(role));
        if (given.elements) {
            const bool list =
                given.elements->size() != 1 || role == Role::Integers || role == Role::Reals;
            if (dtype == DType::I64) {
                whole_numbers(*given.elements, name);
            }
            return graph_.add_constant(
                name, cast(Tensor::doubles(list ? Shape{std::ssize(*given.elements)} : Shape{},
                                           *given.elements),
                           dtype));
        }
        const std::optional<Shape> shape = given.shape ? given.shape : usual_shape(role);
        if (!shape) {
            return role == Role::Inferred ? add_open(name) : kAbsent;
        }
        if (is_weights(i, *shape)) {
            const bool near_one =
                is_among("scale gamma input_var moving_var", to_lower(usual_name));
            return graph_.add_constant(
                name,
                cast(random_floats(*shape, seed_for(0, name), near_one ? 1 : 0, 0.05F), dtype));
        }
        std::vector<Dimension> axes;
        for (const int64_t size : *shape) {
            const bool batch = axes.empty() &&
                               (role != Role::Weights || shape->size() > 2 || i == 0) &&
                               shape->size() == data_.shape.size() && size == data_.shape[0];
            axes.push_back(batch && request_->open_batch ? Dimension{{}, "batch"}
                                                         : Dimension{size});
        }
        graph_.inputs.push_back({graph_.add_value(name), dtype, axes});
        return graph_.inputs.back().value;
    }

    ValueId add_open(const std::string& name) {
        if (name == "bias" && mxnet::Settings(node_.attributes)
                                  .flag("no_bias", row_->name == "mxnet.Deconvolution")) {
            return kAbsent;
        }
        const ValueId id = graph_.add_value(name);
        graph_.values[id].open = true;
        return id;
    }

    [[nodiscard]] int64_t output_count() const {
        constexpr int64_t kMost = 4096;
        int64_t count = signature_.outputs;
        if (row_->name == "Split" && given_[1].elements) {
            count = std::ssize(*given_[1].elements);
        } else if (node_.attributes.has("num_outputs")) {
            count = is_mxnet() ? mxnet::Settings(node_.attributes).positive("num_outputs")
                               : node_.attributes.integer("num_outputs", 1);
        }
        require(count >= 1 && count <= kMost, "can have from 1 to {} outputs, not {}", kMost,
                count);
        return count;
    }

    const OperatorRequest* request_;
    const Operator* row_;
    Signature signature_;
    std::vector<Given> given_;
    TensorType data_;
    Node node_;
    Graph graph_{.opset = kOpset};
};

}  // namespace

Graph single_operator(const OperatorRequest& request) try {
    return Assembler(request).build();
} catch (const InputError& error) {
    reject("op:{}: {}", request.type, error.what());
}

}  // namespace opscope::engine
