// Operators that walk along one axis in order: positions of extremes, and running totals.
#include <algorithm>
#include <numeric>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/ops/computed.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// One line along the axis: `length` elements of the input and some of the output, `step` apart.
struct Line {
    const std::byte* in = nullptr;
    std::byte* out = nullptr;
    int64_t length = 0;
    int64_t step = 0;
    std::byte* scratch = nullptr;
};

Kernel line_kernel(const Context& context, std::string_view name, size_t line_scratch,
                   const std::function<void(const Line&)>& function) {
    const int axis = context.axis(0);
    const Extent extent = extent_around(context.in(0), axis);
    const size_t slot = aligned_size(line_scratch);
    const auto make = [&]<typename Index>(Index) {
        return
            [=, in_bytes = size_of(context.in(0).dtype), out_bytes = size_of(context.out().dtype),
             in_length = static_cast<Index>(extent.length),
             out_length = static_cast<Index>(context.out().shape[axis]),
             inner = static_cast<Index>(extent.inner)](const Buffers& io) {
                parallel_for(extent.outer * inner, in_length, [&](Share share) {
                    for (auto line = static_cast<Index>(share.begin); line < share.end; ++line) {
                        const Index block = line / inner * inner;
                        function({io.in(0) + (block * in_length + line - block) * in_bytes,
                                  io.out() + (block * out_length + line - block) * out_bytes,
                                  in_length, inner, io.scratch + share.slot * slot});
                    }
                });
            };
    };
    return indexed_kernel(context, name, make, slot * thread_count());
}

// The positions of the `k` greatest or least elements, best first. Of equal ones the first wins,
// or the last. NaN counts as the greatest, except that `nan_wins` lets it be the least too.
struct Ranking {
    int64_t k = 1;
    bool largest = true;
    bool last = false;
    bool nan_wins = false;

    template <typename T>
    [[nodiscard]] bool beats(T a, T b) const {
        if (std::isnan(a) || std::isnan(b)) {
            return largest || nan_wins ? !std::isnan(b) : !std::isnan(a);
        }
        return largest ? a > b : a < b;
    }

    template <typename T>
    void rank(const Line& line) const {
        const auto* values = reinterpret_cast<const T*>(line.in);
        auto* out = reinterpret_cast<int64_t*>(line.out);
        const auto before = [&](int64_t i, int64_t j) {
            const T a = values[i * line.step];
            const T b = values[j * line.step];
            return beats(a, b) || (!beats(b, a) && (last ? i > j : i < j));
        };
        if (k == 1) {
            int64_t best = 0;
            for (int64_t i = 1; i < line.length; ++i) {
                best = before(i, best) ? i : best;
            }
            *out = best;
            return;
        }
        auto* order = reinterpret_cast<int64_t*>(line.scratch);
        std::iota(order, order + line.length, 0);
        std::partial_sort(order, order + k, order + line.length, before);
        for (int64_t i = 0; i < k; ++i) {
            out[i * line.step] = order[i];
        }
    }
};

Types infer_ranking(const Context& context) {
    const int64_t k = context.attributes().get<int64_t>("k");
    Shape shape = context.in(0).shape;
    const int64_t length = std::exchange(shape[context.axis(0)], k);
    require(k >= 0 && k <= length, "cannot take {} of {} elements", k, length);
    return {{DType::I64, shape}};
}

Kernel prepare_ranking(const Context& context) {
    const Attributes& given = context.attributes();
    const Ranking ranking{given.get<int64_t>("k"), given.flag("largest"), given.flag("last"),
                          given.flag("nan_wins")};
    const size_t scratch = ranking.k == 1 ? 0 : context.in(0).shape[context.axis(0)];
    return visit_wide(context.in(0).dtype, [&]<typename T>(T) {
        return line_kernel(context, "loop:rank", scratch * sizeof(int64_t),
                           [ranking](const Line& line) { ranking.rank<T>(line); });
    });
}

Symbol ranked(const Symbol& x, AttributeMap attributes) {
    return x.cast(widened(x.dtype())).map("Rank", std::move(attributes));
}

template <int Largest>
Symbols expand_extreme(const Expansion& node) {
    const int axis = node.axis(0);
    const Symbol position =
        ranked(node.in(0), {{"axis", axis},
                            {"k", 1},
                            {"largest", Largest},
                            {"last", node.attributes().integer("select_last_index", 0)},
                            {"nan_wins", 1}});
    return {node.attributes().flag("keepdims", true) ? position : position.squeeze(axis)};
}

Symbols expand_top(const Expansion& node) {
    const int axis = node.axis(-1);
    const int64_t k = node.has(1) ? node.in(1).integer() : node.attributes().get<int64_t>("k");
    const Symbol positions =
        ranked(node.in(0),
               {{"axis", axis}, {"k", k}, {"largest", node.attributes().integer("largest", 1)}});
    return {make("GatherElements", {node.in(0), positions}, {{"axis", axis}}), positions};
}

Symbols expand_hardmax(const Expansion& node) {
    // Before opset 13, all axes from `axis` on count as one.
    const bool old = node.opset() < 13;
    const Symbol x = old ? node.in(0).map("Flatten", {{"axis", node.axis(1)}}) : node.in(0);
    const int axis = old ? 1 : node.axis(-1);
    const Symbol positions = node.list(counting(0, x.size(axis))).along(axis, x.rank());
    return {make("Equal", {x.map("ArgMax", {{"axis", axis}}), positions})
                .cast(x.dtype())
                .reshape(node.in(0).shape())};
}

template <typename T, typename Combine>
void run_total(const Line& line, T total, bool exclusive, bool reverse) {
    for (int64_t i = 0; i < line.length; ++i) {
        const int64_t at = (reverse ? line.length - 1 - i : i) * line.step;
        const T next = Combine{}(total, reinterpret_cast<const T*>(line.in)[at]);
        reinterpret_cast<T*>(line.out)[at] = exclusive ? total : next;
        total = next;
    }
}

Kernel prepare_total(const Context& context) {
    const bool exclusive = context.attributes().flag("exclusive");
    const bool reverse = context.attributes().flag("reverse");
    const bool product = context.attributes().flag("product");
    return visit_wide(context.in(0).dtype, [&]<typename T>(T) {
        const auto run = product ? run_total<T, Times> : run_total<T, Plus>;
        return line_kernel(context, "loop:running_total", 0, [=](const Line& line) {
            run(line, product ? 1 : 0, exclusive, reverse);
        });
    });
}

template <int Product>
Symbols expand_total(const Expansion& node) {
    const Symbol& x = node.in(0);
    AttributeMap attributes = node.attributes().values;
    attributes["axis"] = x.axis(node.in(1).integer());
    attributes["product"] = Product;
    return {x.cast(widened(x.dtype())).map("RunningTotal", attributes).cast(x.dtype())};
}

template <typename T>
void run_log_total(const Line& line) {
    double total = -INFINITY;
    for (int64_t at = 0; at < line.length * line.step; at += line.step) {
        const double next = reinterpret_cast<const T*>(line.in)[at];
        const double top = Greatest{}(total, next);
        total = std::isinf(top) ? top : top + std::log1p(std::exp(-std::abs(total - next)));
        reinterpret_cast<T*>(line.out)[at] = static_cast<T>(total);
    }
}

Types infer_log_total(const Context& context) {
    require(is_float(context.in(0).dtype), "takes floating-point numbers, not {}",
            name_of(context.in(0).dtype));
    std::ignore = context.axis(0);
    return {context.in(0)};
}

Kernel prepare_log_total(const Context& context) {
    return line_kernel(
        context, "loop:running_total", 0,
        context.in(0).dtype == DType::F32 ? run_log_total<float> : run_log_total<double>);
}

constexpr auto kOrderingOperators = std::to_array<Operator>({
    composite("ArgMax", 1, 1, "axis keepdims select_last_index", expand_extreme<1>),
    composite("ArgMin", 1, 1, "axis keepdims select_last_index", expand_extreme<0>),
    composite("CumProd", 2, 2, "exclusive reverse", expand_total<1>),
    composite("CumSum", 2, 2, "exclusive reverse", expand_total<0>),
    composite("Hardmax", 1, 1, "axis", expand_hardmax),
    {"LogCumSumExp", 1, 1, "axis", infer_log_total, prepare_log_total, cost_per_element<4>},
    Operator{"Rank", 1, 1, "", infer_ranking, prepare_ranking, cost_of_reading}.hidden(),
    Operator{"RunningTotal", 1, 1, "", [](const Context& context) { return Types{context.in(0)}; },
             prepare_total, cost_per_element<1>}
        .hidden(),
    composite("TopK", 1, 2, "axis k largest sorted", expand_top),
});

}  // namespace

std::span<const Operator> ordering_operators() {
    return kOrderingOperators;
}

}  // namespace opscope::engine
