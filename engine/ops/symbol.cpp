#include "engine/ops/symbol.h"

#include <algorithm>
#include <numeric>

#include "engine/core/conversion.h"

namespace opscope::engine {

struct Symbol::State {
    State() = default;
    State(const State&) = delete;
    State& operator=(const State&) = delete;
    ~State() {
        if (emitter != nullptr) {
            emitter->release(id);
        }
    }

    Emitter* emitter = nullptr;  // null unless it is a tensor
    ValueId id = kAbsent;
    TensorType type;  // a copy, because the graph's table moves as it grows
    std::optional<Symbols> items;
    std::optional<Quantized> origin;
};

Symbol::Symbol(Emitter& emitter, ValueId id) : state_(std::make_shared<State>()) {
    state_->type = emitter.graph().type(id);
    emitter.hold(id);
    state_->emitter = &emitter;
    state_->id = id;
}

Symbol Symbol::sequence(Symbols items) {
    for (const Symbol& item : items) {
        require(item.dtype() == items[0].dtype(), "a sequence cannot hold both {} and {}",
                name_of(items[0].dtype()), name_of(item.dtype()));
    }
    Symbol result = none();
    result.state_->items = std::move(items);
    return result;
}

Symbol Symbol::none() {
    Symbol result;
    result.state_ = std::make_shared<State>();
    return result;
}

Symbol::State& Symbol::state() const {
    require(state_ != nullptr, "an input is missing");
    require(is_tensor(), "expected a tensor, not {}",
            is_sequence() ? "a sequence" : "an empty optional");
    return *state_;
}

bool Symbol::is_tensor() const {
    return state_ != nullptr && state_->emitter != nullptr;
}

bool Symbol::is_sequence() const {
    return state_ != nullptr && state_->items.has_value();
}

bool Symbol::is_none() const {
    return state_ != nullptr && !is_tensor() && !is_sequence();
}

const Symbols& Symbol::items() const {
    require(is_sequence(), "expected a sequence");
    return *state_->items;
}

bool Symbol::is_open() const {
    return is_tensor() && state_->emitter->graph().values[state_->id].open;
}

void Symbol::settle(const Tensor& elements) const {
    Value& value = emitter().graph().values[state().id];
    value.open = false;
    value.constant = elements;
    state_->type = value.type = elements.type();
}

std::string Symbol::name() const {
    return emitter().graph().values[state().id].name;
}

Emitter& Symbol::emitter() const {
    return *state().emitter;
}

ValueId Symbol::id() const {
    if (is_open()) {
        reject("the model has no weights for '{}', and their shape cannot be inferred", name());
    }
    return state().id;
}

const TensorType& Symbol::type() const {
    std::ignore = id();
    return state_->type;
}

void Symbol::expect_rank(int wanted) const {
    if (rank() != wanted) {
        reject("'{}' is {}, and must have rank {}", name(), type().text(), wanted);
    }
}

bool Symbol::is_constant() const {
    return is_tensor() && emitter().graph().is_constant(state_->id);
}

Tensor Symbol::elements() const {
    return emitter().elements(id());
}

int64_t Symbol::integer() const {
    require(count() == 1, "'{}' must be a single value", name());
    return integers()[0];
}

double Symbol::number() const {
    require(count() == 1, "'{}' must be a single value", name());
    return elements().to_doubles()[0];
}

const Quantized* Symbol::quantized() const {
    return is_tensor() && state_->origin ? &*state_->origin : nullptr;
}

void Symbol::set_quantized(Quantized origin) const {
    state().origin = std::move(origin);
}

Symbol Symbol::scalar(double value) const {
    if (dtype() == DType::String && value == 0) {
        return constant(Tensor::strings({}, std::array{std::string()}));
    }
    return constant(engine::cast(Tensor::doubles({}, std::span(&value, 1)), dtype()));
}

Symbol Symbol::constant(Tensor tensor) const {
    return emitter().add("Constant", {}, {{"value", std::move(tensor)}}, 1)[0];
}

Symbol Symbol::map(std::string_view op, AttributeMap attributes) const {
    return make(op, {*this}, std::move(attributes));
}

Symbol Symbol::cast(DType to) const {
    return dtype() == to ? *this : map("Cast", {{"to", code_of(to)}});
}

Symbol Symbol::reshape(const Shape& to) const {
    return to == shape() ? *this : make("Reshape", {*this, list(to)}, {{"allowzero", 1}});
}

Symbol Symbol::expand(const Shape& to) const {
    const Shape full = broadcast_shapes(shape(), to);
    return element_count(full) == count() ? reshape(full) : make("Expand", {*this, list(to)});
}

Symbol Symbol::transpose(const Shape& order) const {
    require(std::ssize(order) == rank(), "expected {} axes, and '{}' is {}", order.size(), name(),
            type().text());
    Shape moved;
    Shape sizes;
    for (const int64_t from : order) {
        sizes.push_back(size(from));
        if (size(from) != 1) {
            moved.push_back(axis(from));
        }
    }
    // Axes of size 1 move without a copy.
    return std::ranges::adjacent_find(moved, std::greater_equal{}) == moved.end()
               ? reshape(sizes)
               : map("Transpose", {{"perm", order}});
}

Symbol Symbol::move_axis(int64_t from, int64_t to) const {
    Shape order = counting(0, rank());
    order.erase(order.begin() + axis(from));
    order.insert(order.begin() + axis(to), axis(from));
    return transpose(order);
}

Symbol Symbol::unsqueeze(int64_t at) const {
    Shape sizes = shape();
    sizes.insert(sizes.begin() + normalize_axis(at, rank() + 1), 1);
    return reshape(sizes);
}

Symbol Symbol::squeeze(int64_t at) const {
    return map("Squeeze", {{"axes", Shape{at}}});
}

Symbol Symbol::slice(int64_t along, int64_t start, int64_t end, int64_t step) const {
    if (start == 0 && end >= size(along) && step == 1) {
        return *this;
    }
    return make("Slice", {*this, list({start}), list({end}), list({along}), list({step})});
}

Symbol Symbol::pick(int64_t along, int64_t position) const {
    require(position >= 0 && position < size(along),
            "'{}' is {}, and has no position {} on axis {}", name(), type().text(), position,
            along);
    return slice(along, position, position + 1).squeeze(along);
}

Symbol Symbol::gather(int64_t along, const Symbol& indices) const {
    return make("Gather", {*this, indices}, {{"axis", along}});
}

Symbol Symbol::reduce(std::string_view op, const Shape& axes, bool keep) const {
    return axes.empty() ? *this : map(op, {{"axes", axes}, {"keepdims", keep ? 1 : 0}});
}

Symbol Symbol::along(int64_t at, int full_rank) const {
    Shape sizes(full_rank - normalize_axis(at, full_rank), 1);
    sizes[0] = count();
    return reshape(sizes);
}

Symbols make_all(std::string_view op, Symbols inputs, AttributeMap attributes, size_t outputs) {
    const auto tensor = std::ranges::find_if(inputs, &Symbol::is_tensor);
    require(tensor != inputs.end(), "expected at least one tensor");
    Emitter& emitter = tensor->emitter();
    return emitter.add(op, std::move(inputs), std::move(attributes), outputs);
}

Symbol make(std::string_view op, Symbols inputs, AttributeMap attributes) {
    return make_all(op, std::move(inputs), std::move(attributes), 1)[0];
}

Symbol concat(const Symbols& parts, int64_t axis) {
    return parts.size() == 1 ? parts[0] : make("Concat", parts, {{"axis", axis}});
}

Symbol stack(const Symbols& parts, int64_t axis) {
    Symbols lifted;
    for (const Symbol& part : parts) {
        lifted.push_back(part.unsqueeze(axis));
    }
    return concat(lifted, axis);
}

Symbol where(const Symbol& condition, const Symbol& yes, const Symbol& no) {
    return make("Where", {condition, yes, no});
}

Symbol matmul(const Symbol& a, const Symbol& b) {
    return make("MatMul", {a, b});
}

Shape counting(int64_t first, int64_t last) {
    const Tensor room({DType::I64, {std::max<int64_t>(last - first, 0)}});  // refuses a huge one
    Shape values(room.type().count());
    std::iota(values.begin(), values.end(), first);
    return values;
}

Symbol operator+(const Symbol& a, const Symbol& b) {
    return b ? make("Add", {a, b}) : a;
}

Symbol operator*(const Symbol& a, const Symbol& b) {
    return b ? make("Mul", {a, b}) : a;
}

Symbol operator-(const Symbol& a, const Symbol& b) {
    return make("Sub", {a, b});
}

Symbol operator/(const Symbol& a, const Symbol& b) {
    return make("Div", {a, b});
}

Symbol operator+(const Symbol& a, double b) {
    return b == 0 ? a : a + a.scalar(b);
}

Symbol operator-(const Symbol& a, double b) {
    return b == 0 ? a : a - a.scalar(b);
}

Symbol operator*(const Symbol& a, double b) {
    return b == 1 ? a : a * a.scalar(b);
}

Symbol operator/(const Symbol& a, double b) {
    return b == 1 ? a : a / a.scalar(b);
}

}  // namespace opscope::engine
