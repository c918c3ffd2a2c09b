// Operators that choose elements by their position or their value.
#include <algorithm>
#include <map>
#include <numeric>

#include "engine/core/conversion.h"
#include "engine/ops/computed.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// For each element of a matrix, its column less its row.
Symbol diagonals(const Symbol& x) {
    return x.list(counting(0, x.size(-1))) - x.list(counting(0, x.size(-2))).unsqueeze(1);
}

Symbols expand_triangle(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Symbol k = node.has(1) ? node.in(1).reshape({}) : node.integer(0);
    const char* test = node.attributes().flag("upper", true) ? "GreaterOrEqual" : "LessOrEqual";
    return {where(make(test, {diagonals(x), k}), x, x.scalar(0))};
}

Symbols expand_eye(const Expansion& node) {
    const Symbol& x = node.in(0);
    x.expect_rank(2);
    return {make("Equal", {diagonals(x), node.integer(node.attributes().integer("k", 0))})
                .cast(node.dtype("dtype", x.dtype()))};
}

Symbols expand_one_hot(const Expansion& node) {
    const int64_t depth = node.in(1).cast(DType::I64).integer();
    require(depth > 0, "the depth must be positive");
    const Symbol indices = node.in(0).cast(DType::I64);
    const int axis = normalize_axis(node.attributes().integer("axis", -1), indices.rank() + 1);
    const Symbol wrapped =
        where(make("Less", {indices, node.integer(0)}), indices + node.integer(depth), indices);
    const Symbol classes = node.list(counting(0, depth)).along(axis, indices.rank() + 1);
    return {where(make("Equal", {wrapped.unsqueeze(axis), classes}), node.in(2).pick(0, 1),
                  node.in(2).pick(0, 0))};
}

Symbols expand_reverse(const Expansion& node) {
    const Symbol& x = node.in(0);
    const int time = x.axis(node.attributes().integer("time_axis", 0));
    const int batch = x.axis(node.attributes().integer("batch_axis", 1));
    require(time != batch && node.in(1).count() == x.size(batch),
            "needs two different axes, and a length for each sample");
    const Symbol steps = node.list(counting(0, x.size(time))).along(time, x.rank());
    const Symbol lengths = node.in(1).cast(DType::I64).along(batch, x.rank());
    const Symbol from = where(make("Less", {steps, lengths}), lengths - steps - 1, steps);
    return {make("GatherElements", {x, from.expand(x.shape())}, {{"axis", time}})};
}

Symbols expand_compress(const Expansion& node) {
    node.in(1).expect_rank(1);
    const Symbol kept = node.in(1).map("NonZero").squeeze(0);
    return {node.attributes().has("axis") ? node.in(0).gather(node.axis(0), kept)
                                          : node.in(0).reshape({-1}).gather(0, kept)};
}

Symbols expand_non_zero(const Expansion& node) {
    const Symbol& x = node.in(0);
    if (x.dtype() == DType::String) {
        return node.again({make("Equal", {x, x.scalar(0)}).map("Not")}, {});
    }
    return x.dtype() == DType::Bool ? Symbols{} : node.again({x.cast(DType::Bool)}, {});
}

Types infer_non_zero(const Context& context) {
    const std::span<const uint8_t> flags = context.sample(0).span<uint8_t>();
    return {{DType::I64, {context.in(0).rank(), std::ssize(flags) - std::ranges::count(flags, 0)}}};
}

Kernel prepare_non_zero(const Context& context) {
    return indexed_kernel(context, "loop:non_zero", [&]<typename Index>(Index) {
        return [shape = context.in(0).shape, count = static_cast<Index>(context.in(0).count()),
                planned = static_cast<Index>(context.out().shape[1])](const Buffers& io) {
            Index found = 0;
            for (Index i = 0; i < count; ++i) {
                if (io.in<uint8_t>(0)[i] == 0 || found++ >= planned) {
                    continue;
                }
                Index rest = i;
                for (auto axis = static_cast<Index>(shape.size()); axis-- > 0;) {
                    io.out<int64_t>()[axis * planned + found - 1] =
                        rest % static_cast<Index>(shape[axis]);
                    rest /= static_cast<Index>(shape[axis]);
                }
            }
            if (found != planned) {
                throw SizeChanged({{DType::I64, {std::ssize(shape), found}}});
            }
        };
    });
}

// For each element, a number that sorts as the element does. NaN comes last.
template <typename T>
Shape ranks_of(const std::vector<T>& values) {
    const auto less = [](const T& a, const T& b) {
        if constexpr (std::is_floating_point_v<T>) {
            return a < b || (std::isnan(b) && !std::isnan(a));
        } else {
            return a < b;
        }
    };
    std::vector<T> sorted = values;
    std::ranges::sort(sorted, less);
    Shape ranks(values.size());
    std::ranges::transform(values, ranks.begin(), [&](const T& value) {
        return std::ranges::lower_bound(sorted, value, less) - sorted.begin();
    });
    return ranks;
}

Shape ranks_of(const Tensor& tensor) {
    const DType dtype = tensor.type().dtype;
    if (dtype == DType::String) {
        return ranks_of(tensor.to_strings());
    }
    if (is_float(dtype)) {
        return ranks_of(tensor.to_doubles());
    }
    Shape values = tensor.to_integers();
    for (int64_t& value : values) {
        value ^= dtype == DType::U64 ? INT64_MIN : 0;
    }
    return values;
}

// Of the distinct rows of a matrix: where each first stands, which one each row is, and how many.
Computation distinct_rows(const Context& context) {
    return [sorted = context.attributes().flag("sorted", true)](const std::vector<Tensor>& in) {
        const Shape ranks = ranks_of(in[0]);
        const int64_t width = in[0].shape()[1];
        std::map<Shape, Shape> rows;
        for (int64_t row = 0; row < in[0].shape()[0]; ++row) {
            rows[{ranks.begin() + row * width, ranks.begin() + (row + 1) * width}].push_back(row);
        }
        std::vector<Shape> groups;
        groups.reserve(rows.size());
        for (auto& [row, positions] : rows) {
            groups.push_back(std::move(positions));
        }
        if (!sorted) {
            std::ranges::sort(groups);
        }
        Shape firsts;
        Shape inverse(in[0].shape()[0]);
        Shape counts;
        for (const Shape& positions : groups) {
            std::ranges::for_each(positions,
                                  [&](int64_t row) { inverse[row] = std::ssize(firsts); });
            firsts.push_back(positions[0]);
            counts.push_back(std::ssize(positions));
        }
        return std::vector{Tensor::list(firsts), Tensor::list(inverse), Tensor::list(counts)};
    };
}

Symbols expand_unique(const Expansion& node) {
    const bool flat = !node.attributes().has("axis");
    const Symbol x = flat ? node.in(0).reshape({-1}) : node.in(0);
    const int axis = flat ? 0 : node.axis(0);
    const Symbol first = x.move_axis(axis, 0);
    const Symbol rows = first.reshape({first.size(0), first.type().count(1, first.rank())});
    Symbols results = make_all("DistinctRows", {rows}, node.some("sorted"), 3);
    results.insert(results.begin(), x.gather(axis, results[0]));
    return results;
}

constexpr auto kSelectionOperators = std::to_array<Operator>({
    composite("Compress", 2, 2, "axis", expand_compress),
    computed_row<distinct_rows>("DistinctRows", 1, 1, "").hidden(),
    composite("EyeLike", 1, 1, "dtype k", expand_eye),
    Operator{"NonZero", 1, 1, "", infer_non_zero, prepare_non_zero, cost_of_reading}
        .with(expand_non_zero)
        .sampling(),
    composite("OneHot", 3, 3, "axis", expand_one_hot),
    composite("ReverseSequence", 2, 2, "batch_axis time_axis", expand_reverse),
    composite("Trilu", 1, 2, "upper", expand_triangle),
    composite("Unique", 1, 1, "axis sorted", expand_unique),
});

}  // namespace

std::span<const Operator> selection_operators() {
    return kSelectionOperators;
}

}  // namespace opscope::engine
