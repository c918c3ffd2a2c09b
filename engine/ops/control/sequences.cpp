// Sequences and optionals. They exist only while a model is traced, as lists of its tensors.
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// `spare` is 1 where the position after the last item counts too.
int64_t position_in(const Symbols& items, const Symbol& given, int64_t spare = 0) {
    const int64_t count = std::ssize(items);
    const int64_t position = given ? given.integer() : count + spare - 1;
    require(position >= -count && position < count + spare,
            "position {} is out of range for a sequence of {}", position, count);
    return position < 0 ? position + count : position;
}

Symbols expand_at(const Expansion& node) {
    const Symbols& items = node.in(0).items();
    return {items[position_in(items, node.in(1))]};
}

Symbols expand_insert(const Expansion& node) {
    Symbols items = node.in(0).items();
    items.insert(items.begin() + position_in(items, node.optional(2), 1), node.in(1));
    return {Symbol::sequence(std::move(items))};
}

Symbols expand_erase(const Expansion& node) {
    Symbols items = node.in(0).items();
    items.erase(items.begin() + position_in(items, node.optional(1)));
    return {Symbol::sequence(std::move(items))};
}

Symbols expand_concat(const Expansion& node) {
    const int64_t axis = node.attributes().get<int64_t>("axis");
    const Symbols& items = node.in(0).items();
    return {node.attributes().flag("new_axis") ? stack(items, axis) : concat(items, axis)};
}

Symbols expand_split(const Expansion& node) {
    const Symbol& x = node.in(0);
    const int axis = node.axis(0);
    Shape sizes;
    if (node.has(1) && node.in(1).rank() > 0) {
        sizes = node.in(1).integers();
    } else {
        const int64_t size = node.has(1) ? node.in(1).integer() : 1;
        require(size > 0 && x.size(axis) / size < kMaxNodes, "cannot split into parts of {}", size);
        for (int64_t left = x.size(axis); left > 0; left -= size) {
            sizes.push_back(std::min(size, left));
        }
    }
    Symbols items;
    if (!sizes.empty()) {
        items = make_all("Split", {x}, {{"axis", axis}, {"split", sizes}}, sizes.size());
    }
    for (Symbol& item : items) {
        item = node.has(1) || node.attributes().flag("keepdims", true) ? item : item.squeeze(axis);
    }
    return {Symbol::sequence(std::move(items))};
}

constexpr auto kSequenceOperators = std::to_array<Operator>({
    composite("ConcatFromSequence", 1, 1, "axis new_axis", expand_concat),
    composite(
        "Optional", 0, 1, "type",
        [](const Expansion& node) { return Symbols{node.has(0) ? node.in(0) : Symbol::none()}; }),
    composite("OptionalGetElement", 1, 1, "",
              [](const Expansion& node) {
                  require(!node.in(0).is_none(), "the optional is empty");
                  return node.inputs();
              }),
    composite("OptionalHasElement", 0, 1, "",
              [](const Expansion& node) {
                  const bool present = node.has(0) && !node.in(0).is_none();
                  return Symbols{node.integer(present ? 1 : 0).cast(DType::Bool)};
              }),
    composite("SequenceAt", 2, 2, "", expand_at),
    composite("SequenceConstruct", 1, kAnyNumber, "",
              [](const Expansion& node) { return Symbols{Symbol::sequence(node.inputs())}; }),
    composite("SequenceEmpty", 0, 0, "dtype",
              [](const Expansion&) { return Symbols{Symbol::sequence({})}; }),
    composite("SequenceErase", 1, 2, "", expand_erase),
    composite("SequenceInsert", 2, 3, "", expand_insert),
    composite("SequenceLength", 1, 1, "",
              [](const Expansion& node) {
                  return Symbols{node.integer(std::ssize(node.in(0).items()))};
              }),
    composite("SplitToSequence", 1, 2, "axis keepdims", expand_split),
});

}  // namespace

std::span<const Operator> sequence_operators() {
    return kSequenceOperators;
}

}  // namespace opscope::engine
