// Operators that reshape, join, repeat or create tensors.
#include <algorithm>
#include <cmath>
#include <limits>

#include "common/text.h"
#include "engine/ops/mxnet/families.h"

namespace opscope::engine::mxnet {
namespace {

// The numbers that stand for each rule of a reshape. No size equals kNever.
constexpr int64_t kNever = std::numeric_limits<int64_t>::min();
struct Codes {
    int64_t copy, drop, rest, merge, split;
};
constexpr Codes kClassicCodes{.copy = 0, .drop = kNever, .rest = -2, .merge = -3, .split = -4};
constexpr Codes kNumpyCodes{.copy = -2, .drop = -3, .rest = -4, .merge = -5, .split = -6};

// The two sizes, of which one may be -1, that `whole` splits into.
Shape split_size(int64_t whole, int64_t first, int64_t second) {
    first = first == -1 && second > 0 ? whole / second : first;
    second = second == -1 && first > 0 ? whole / first : second;
    require(first >= 0 && second >= 0 && element_count(Shape{first, second}) == whole,
            "cannot split a size of {} into {} and {}", whole, first, second);
    return {first, second};
}

// The result may still hold a -1.
Shape apply_codes(const Shape& from, const Shape& spec, const Codes& codes) {
    Shape to;
    size_t cursor = 0;
    const auto next = [&] {
        require(cursor < from.size(), "the shape codes read past the last axis of {}",
                shape_text(from));
        return from[cursor++];
    };
    for (size_t i = 0; i < spec.size(); ++i) {
        if (spec[i] == codes.copy) {
            to.push_back(next());
        } else if (spec[i] == codes.drop) {
            require(next() == 1, "shape code -3 drops only an axis of size 1");
        } else if (spec[i] == codes.rest) {
            while (cursor < from.size()) {
                to.push_back(next());
            }
        } else if (spec[i] == codes.merge) {
            const int64_t first = next();
            to.push_back(first * next());
        } else if (spec[i] == codes.split) {
            require(i + 2 < spec.size(), "shape code {} needs two sizes after it", spec[i]);
            std::ranges::copy(split_size(next(), spec[i + 1], spec[i + 2]), std::back_inserter(to));
            i += 2;
        } else {
            require(spec[i] >= -1, "{} is not a size or a shape code", spec[i]);
            to.push_back(spec[i]);
            ++cursor;
        }
    }
    return to;
}

Symbols reshape(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    std::ignore = settings.word("order", "C");
    Shape spec = settings.tuple(is_numpy(node) ? "newshape" : "shape");
    if (op_of(node) == "_npi_reshape") {
        return {data.reshape(spec)};
    }
    if (spec.empty() && !is_numpy(node)) {
        spec = settings.tuple("target_shape");
        require(!spec.empty(), "attribute 'shape' is missing");
        std::ranges::replace(spec, 0, -1);
        spec[0] = settings.flag("keep_highest") ? data.size(0) : spec[0];
        return {data.reshape(spec)};
    }
    const auto ordered = [&](Shape sizes) {
        if (settings.flag("reverse")) {
            std::ranges::reverse(sizes);
        }
        return sizes;
    };
    return {data.reshape(ordered(apply_codes(ordered(data.shape()), ordered(spec),
                                             is_numpy(node) ? kNumpyCodes : kClassicCodes)))};
}

Symbols reshape_like(const Expansion& node) {
    const Settings settings(node.attributes());
    const auto range = [&](const Symbol& of, const std::string& side) {
        const auto place = [&](const char* end, int64_t fallback) {
            const int64_t given = settings.integer(side + end, fallback);
            return given < 0 ? given + of.rank() : given;
        };
        const int64_t begin = place("_begin", 0);
        const int64_t end = place("_end", of.rank());
        require(begin >= 0 && begin <= end && end <= of.rank(),
                "{0}_begin and {0}_end are out of range for rank {1}", side, of.rank());
        return std::pair(of.shape().begin() + begin, of.shape().begin() + end);
    };
    const Symbol& data = node.in(0);
    const auto [cut_begin, cut_end] = range(data, "lhs");
    const auto [new_begin, new_end] = range(node.in(1), "rhs");
    Shape shape(data.shape().begin(), cut_begin);
    shape.insert(shape.end(), new_begin, new_end);
    shape.insert(shape.end(), cut_end, data.shape().end());
    return {data.reshape(shape)};
}

Symbols flatten(const Expansion& node) {
    return {node.in(0).map("Flatten")};
}

Symbols expand_dims(const Expansion& node) {
    return {node.in(0).unsqueeze(Settings(node.attributes()).integer("axis"))};
}

Symbols squeeze(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    Shape kept = data.shape();
    std::erase(kept, 1);
    return {without_scalars(node, settings.has("axis")
                                      ? data.map("Squeeze", {{"axes", settings.tuple("axis")}})
                                      : data.reshape(kept))};
}

Symbols transpose(const Expansion& node) {
    const Symbol& data = node.in(0);
    Shape order = Settings(node.attributes()).tuple("axes");
    if (order.empty()) {
        order = counting(0, data.rank());
        std::ranges::reverse(order);
    }
    std::ranges::transform(order, order.begin(), [&](int64_t axis) { return data.axis(axis); });
    require(std::ranges::is_permutation(order, counting(0, data.rank())),
            "axes must name each of the {} axes once", data.rank());
    return {data.transpose(order)};
}

Symbols swap_axes(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    Shape order = counting(0, data.rank());
    std::swap(order[data.axis(settings.integer("dim1", 0))],
              order[data.axis(settings.integer("dim2", 0))]);
    return {data.transpose(order)};
}

Symbols concatenate(const Expansion& node) {
    const Settings settings(node.attributes());
    Symbols parts = node.inputs();
    if (node.attributes().has("axis") && !settings.has("axis")) {
        std::ranges::transform(parts, parts.begin(),
                               [](const Symbol& part) { return part.reshape({part.count()}); });
    }
    const int64_t axis = settings.integer("axis", settings.integer("dim", is_numpy(node) ? 0 : 1));
    return {concat(parts, axis)};
}

Symbols stack_up(const Expansion& node) {
    return {stack(node.inputs(), Settings(node.attributes()).integer("axis", 0))};
}

// Sizes of 0 in `shape` keep the data's own.
Symbol broadcast(const Symbol& data, Shape shape) {
    require(std::ssize(shape) == data.rank(), "cannot broadcast {} to {}", data.type().text(),
            shape_text(shape));
    for (int i = 0; i < data.rank(); ++i) {
        shape[i] = shape[i] == 0 ? data.size(i) : shape[i];
        require(shape[i] > 0 && (data.size(i) == 1 || data.size(i) == shape[i]),
                "cannot broadcast axis {} of {} to size {}", i, data.type().text(), shape[i]);
    }
    return data.expand(shape);
}

Symbols broadcast_axis(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const Shape axes = settings.tuple("axis");
    const Shape sizes = settings.tuple("size");
    require(axes.size() == sizes.size(), "has {} axes and {} sizes", axes.size(), sizes.size());
    Shape shape = data.shape();
    for (size_t i = 0; i < axes.size(); ++i) {
        require(data.size(axes[i]) == 1 && sizes[i] > 0,
                "cannot broadcast axis {} of {} to size {}", axes[i], data.type().text(), sizes[i]);
        shape[data.axis(axes[i])] = sizes[i];
    }
    return {data.expand(shape)};
}

Symbols broadcast_to(const Expansion& node) {
    const Shape shape = Settings(node.attributes()).tuple("shape");
    Symbol data = node.in(0);
    while (is_numpy(node) && data.rank() < std::ssize(shape)) {
        data = data.unsqueeze(0);
    }
    return {broadcast(data, shape)};
}

Symbols broadcast_like(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const Shape ours = settings.tuple("lhs_axes");
    const Shape theirs = settings.tuple("rhs_axes");
    require(ours.size() == theirs.size(), "lhs_axes and rhs_axes differ in length");
    Shape shape = ours.empty() ? node.in(1).shape() : data.shape();
    for (size_t i = 0; i < ours.size(); ++i) {
        shape[data.axis(ours[i])] = node.in(1).size(theirs[i]);
    }
    return {broadcast(data, shape)};
}

Symbols tile(const Expansion& node) {
    Shape counts = Settings(node.attributes()).tuple("reps");
    Symbol data = node.in(0);
    while (data.rank() < std::ssize(counts)) {
        data = data.unsqueeze(0);
    }
    counts.insert(counts.begin(), data.rank() - counts.size(), 1);
    return {make("Tile", {data, data.list(counts)})};
}

Symbols repeat(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol data =
        settings.has("axis") ? node.in(0) : node.in(0).reshape({node.in(0).count()});
    const int axis = data.axis(settings.integer("axis", 0));
    Shape shape = data.shape();
    shape.insert(shape.begin() + axis + 1, settings.positive("repeats"));
    const Symbol copies = data.unsqueeze(axis + 1).expand(shape);
    shape[axis] *= shape[axis + 1];
    shape.erase(shape.begin() + axis + 1);
    return {copies.reshape(shape)};
}

Symbols move_blocks(const Expansion& node) {
    return {node.in(0).map(op_of(node) == "depth_to_space" ? "DepthToSpace" : "SpaceToDepth",
                           {{"blocksize", Settings(node.attributes()).positive("block_size")}})};
}

Symbols shape_array(const Expansion& node) {
    return {
        node.list(op_of(node) == "size_array" ? Shape{node.in(0).count()} : node.in(0).shape())};
}

Symbol scalar_of(const Expansion& node, double value) {
    return node.constant(Tensor::doubles({}, std::span(&value, 1)));
}

// A classic size of 0 is the batch, which MXNet infers from the readers. They broadcast a 1.
Symbols filled(const Expansion& node) {
    const Settings settings(node.attributes());
    Shape shape = settings.tuple("shape");
    if (!is_numpy(node)) {
        std::ranges::replace(shape, 0, 1);
    }
    element_count(shape);
    const double value = settings.number("value", op_of(node).ends_with("ones") ? 1 : 0);
    return {scalar_of(node, value).cast(settings.dtype("dtype", DType::F32)).expand(shape)};
}

// Each value occurs `repeat` times.
Symbol ramp(const Expansion& node, double start, int64_t count, DType dtype) {
    const Settings settings(node.attributes());
    const Symbol steps =
        node.list(counting(0, count)) / node.integer(settings.positive("repeat", 1));
    return (steps.cast(DType::F64) * settings.number("step", 1) + start).cast(dtype);
}

Symbols arange(const Expansion& node) {
    const Settings settings(node.attributes());
    const double start = settings.has("stop") ? settings.number("start", 0) : 0;
    const double stop = settings.number(settings.has("stop") ? "stop" : "start");
    const double steps = std::ceil((stop - start) / settings.number("step", 1));
    require(std::abs(steps) < 0x1p31, "has no end, or too many steps");
    const int64_t count = std::max(static_cast<int64_t>(steps), int64_t{0});
    return {ramp(node, start, count * settings.positive("repeat", 1),
                 settings.dtype("dtype", DType::F32))};
}

Symbols arange_like(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const Shape shape =
        settings.has("axis") ? Shape{data.size(settings.integer("axis"))} : data.shape();
    return {
        ramp(node, settings.number("start", 0), element_count(shape), data.dtype()).reshape(shape)};
}

constexpr std::array kShapeRows{
    composite("mxnet.Concat", 1, kAnyNumber, "dim", concatenate),
    composite("mxnet.Flatten", 1, 1, "", flatten),
    composite("mxnet.Reshape", 1, 1, "shape reverse target_shape keep_highest", reshape),
    composite("mxnet.SwapAxis", 1, 1, "dim1 dim2", swap_axes),
    composite("mxnet._arange", 0, 0, "start stop step repeat infer_range dtype", arange),
    composite("mxnet._contrib_arange_like", 1, 1, "start step repeat axis", arange_like),
    composite("mxnet._full", 0, 0, "shape dtype value", filled),
    composite("mxnet._npi_broadcast_to", 1, 1, "shape", broadcast_to),
    composite("mxnet._npi_concatenate", 1, kAnyNumber, "axis dim", concatenate),
    composite("mxnet._npi_full", 0, 0, "shape dtype value", filled),
    composite("mxnet._npi_ones", 0, 0, "shape dtype", filled),
    composite("mxnet._npi_reshape", 1, 1, "newshape order", reshape),
    composite("mxnet._npi_squeeze", 1, 1, "axis", squeeze),
    composite("mxnet._npi_zeros", 0, 0, "shape dtype", filled),
    composite("mxnet._npx_reshape", 1, 1, "newshape reverse order", reshape),
    composite("mxnet._ones", 0, 0, "shape dtype", filled),
    composite("mxnet._zeros", 0, 0, "shape dtype", filled),
    composite("mxnet.broadcast_axis", 1, 1, "axis size", broadcast_axis),
    composite("mxnet.broadcast_like", 2, 2, "lhs_axes rhs_axes", broadcast_like),
    composite("mxnet.broadcast_to", 1, 1, "shape", broadcast_to),
    composite("mxnet.depth_to_space", 1, 1, "block_size", move_blocks),
    composite("mxnet.expand_dims", 1, 1, "axis", expand_dims),
    composite("mxnet.repeat", 1, 1, "repeats axis", repeat),
    composite("mxnet.reshape_like", 2, 2, "lhs_begin lhs_end rhs_begin rhs_end", reshape_like),
    composite("mxnet.shape_array", 1, 1, "", shape_array),
    composite("mxnet.size_array", 1, 1, "", shape_array),
    composite("mxnet.space_to_depth", 1, 1, "block_size", move_blocks),
    composite("mxnet.squeeze", 1, 1, "axis", squeeze),
    composite("mxnet.stack", 1, kAnyNumber, "axis", stack_up),
    composite("mxnet.tile", 1, 1, "reps", tile),
    composite("mxnet.transpose", 1, 1, "axes", transpose),
};

}  // namespace

std::span<const Operator> shape_rows() {
    return kShapeRows;
}

}  // namespace opscope::engine::mxnet
