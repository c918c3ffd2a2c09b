// Operators that take parts of a tensor: by ranges, or by indices.
#include <algorithm>
#include <limits>

#include "engine/ops/mxnet/families.h"

namespace opscope::engine::mxnet {
namespace {

constexpr int64_t kFarthest = std::numeric_limits<int64_t>::max();

Symbols slice(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const auto begins = settings.bounds("begin");
    const auto ends = settings.bounds("end");
    auto strides = settings.bounds("step");
    require(begins.size() == ends.size() && (strides.empty() || strides.size() == ends.size()) &&
                std::ssize(begins) <= data.rank(),
            "begin, end and step must have one length, of at most {}", data.rank());
    strides.resize(ends.size());
    Shape starts;
    Shape stops;
    Shape steps;
    for (size_t i = 0; i < ends.size(); ++i) {
        steps.push_back(strides[i].value_or(1));
        starts.push_back(begins[i].value_or(steps[i] > 0 ? 0 : -1));
        stops.push_back(ends[i].value_or(steps[i] > 0 ? kFarthest : -kFarthest));
    }
    return {make("Slice", {data, data.list(starts), data.list(stops),
                           data.list(counting(0, std::ssize(ends))), data.list(steps)})};
}

Symbol checked_slice(const Symbol& data, int64_t axis, int64_t begin, int64_t end) {
    require(begin >= 0 && begin <= end && end <= data.size(axis),
            "the range from {} to {} is outside of axis {} of {}", begin, end, axis,
            data.type().text());
    return data.slice(axis, begin, end);
}

Symbols slice_axis(const Expansion& node) {
    const Settings settings(node.attributes());
    const int64_t axis = settings.integer("axis");
    const int64_t size = node.in(0).size(axis);
    const int64_t begin = settings.integer("begin");
    const int64_t end = settings.integer("end", size);
    return {checked_slice(node.in(0), axis, begin < 0 ? begin + size : begin,
                          end < 0 ? end + size : end)};
}

Symbols slice_like(const Expansion& node) {
    Symbol data = node.in(0);
    const Shape named = Settings(node.attributes()).tuple("axes");
    for (const int64_t axis : named.empty() ? counting(0, data.rank()) : named) {
        data = checked_slice(data, axis, 0, node.in(1).size(data.axis(axis)));
    }
    return {data};
}

Symbols crop(const Expansion& node) {
    const Settings settings(node.attributes());
    Symbol data = node.in(0);
    data.expect_rank(4);
    const Shape sizes = node.has(1) ? Shape{node.in(1).size(2), node.in(1).size(3)}
                                    : settings.per_axis("h_w", 2, 1);
    const Shape offsets = settings.per_axis("offset", 2, 0);
    for (const int i : {0, 1}) {
        const int64_t begin =
            settings.flag("center_crop") ? (data.size(2 + i) - sizes[i]) / 2 : offsets[i];
        data = checked_slice(data, 2 + i, begin, begin + sizes[i]);
    }
    return {data};
}

// Into equal sections, or at `indices`, which begin with 0.
Symbols split_into_parts(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const int64_t axis = settings.integer("axis", 1);
    const int64_t size = data.size(axis);
    const int64_t sections = op_of(node) == "SliceChannel" ? settings.positive("num_outputs")
                                                           : settings.integer("sections", 0);
    require(sections <= 0 || size % sections == 0, "axis {} of {} does not divide into {} parts",
            axis, data.type().text(), sections);
    Shape edges = settings.tuple("indices");
    edges.push_back(size);
    const int64_t count = sections > 0 ? sections : std::ssize(edges) - 1;
    require(std::cmp_less_equal(node.output_count(), count), "has no output {}",
            node.output_count() - 1);
    Symbols parts(node.output_count());
    for (size_t i = 0; i < parts.size(); ++i) {
        if (!node.wants(i)) {
            continue;
        }
        const auto edge = [&](int64_t k) { return sections > 0 ? size / sections * k : edges[k]; };
        parts[i] = checked_slice(data, axis, edge(i), edge(i + 1));
        if (settings.flag("squeeze_axis")) {
            parts[i] = without_scalars(node, parts[i].squeeze(axis));
        }
    }
    return parts;
}

Symbols reverse(const Expansion& node) {
    const Settings settings(node.attributes());
    Symbol data = node.in(0);
    for (const int64_t axis :
         settings.has("axis") ? settings.tuple("axis") : counting(0, data.rank())) {
        data = data.slice(axis, -1, -kFarthest, -1);
    }
    return {data};
}

// With mode=raise the gathering kernel refuses an index that is out of range.
Symbol indices_of(const Expansion& node, int64_t size) {
    const std::string mode = Settings(node.attributes()).word("mode", "clip wrap raise");
    require(size > 0, "cannot take from an empty axis");
    if (mode == "clip") {
        return clipped_indices(node.in(1), size);
    }
    const Symbol indices = node.in(1).cast(DType::I64);
    return mode == "wrap" ? make("Mod", {indices, node.integer(size)}) : indices;
}

Symbols take(const Expansion& node) {
    const int64_t axis = Settings(node.attributes()).integer("axis", 0);
    return {node.in(0).gather(axis, indices_of(node, node.in(0).size(axis)))};
}

Symbols pick(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const int64_t axis = data.axis(settings.integer("axis", -1));
    Shape shape = data.shape();
    shape[axis] = 1;
    const Symbol picked =
        make("GatherElements", {data, indices_of(node, data.size(axis)).reshape(shape)},
             {{"axis", axis}});
    return {without_scalars(node, settings.flag("keepdims") ? picked : picked.squeeze(axis))};
}

Symbols gather_nd(const Expansion& node) {
    return {without_scalars(
        node, make("GatherND", {node.in(0), node.in(1).cast(DType::I64).move_axis(0, -1)}))};
}

Symbols one_hot(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol positions = node.list(counting(0, settings.positive("depth")));
    const Symbol typed = node.integer(0).cast(settings.dtype("dtype", DType::F32));
    return {where(make("Equal", {node.in(0).cast(DType::I64).unsqueeze(-1), positions}),
                  typed.scalar(settings.number("on_value", 1)),
                  typed.scalar(settings.number("off_value", 0)))};
}

constexpr std::array kIndexingRows{
    composite("mxnet.Crop", 1, 2, "offset h_w center_crop", crop),
    composite("mxnet.SliceChannel", 1, 1, "num_outputs axis squeeze_axis", split_into_parts),
    composite("mxnet._npi_flip", 1, 1, "axis", reverse),
    composite("mxnet._split_v2", 1, 1, "indices axis squeeze_axis sections", split_into_parts),
    composite("mxnet.batch_take", 2, 2, "", pick),
    composite("mxnet.gather_nd", 2, 2, "", gather_nd),
    composite("mxnet.one_hot", 1, 1, "depth on_value off_value dtype", one_hot),
    composite("mxnet.pick", 2, 2, "axis keepdims mode", pick),
    composite("mxnet.reverse", 1, 1, "axis", reverse),
    composite("mxnet.slice", 1, 1, "begin end step", slice),
    composite("mxnet.slice_axis", 1, 1, "axis begin end", slice_axis),
    composite("mxnet.slice_like", 2, 2, "axes", slice_like),
    composite("mxnet.take", 2, 2, "axis mode", take),
};

}  // namespace

std::span<const Operator> indexing_rows() {
    return kIndexingRows;
}

}  // namespace opscope::engine::mxnet
