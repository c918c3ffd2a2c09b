// Sums, products, means, norms and extremes along axes.
#include "engine/cpu/simd/reductions.h"

#include <algorithm>
#include <array>
#include <limits>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/cpu/movement/strided.h"
#include "engine/ops/computed.h"
#include "engine/ops/problems.h"

namespace opscope::engine {
namespace {

// Floats are summed as doubles, and small integers in 64 bits.
template <typename T>
using Total = std::conditional_t<std::is_floating_point_v<T>, double,
                                 std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>>;

struct Sum {
    using Combine = Plus;
    template <typename T>
    static constexpr Total<T> kStart = 0;
};

struct Mean : Sum {};

struct Product {
    using Combine = Times;
    template <typename T>
    static constexpr Total<T> kStart = 1;
};

struct Maximum {
    using Combine = Greatest;
    template <typename T>
    static constexpr Total<T> kStart =
        std::is_floating_point_v<T> ? -std::numeric_limits<Total<T>>::infinity()
                                    : std::numeric_limits<T>::lowest();
};

struct Minimum {
    using Combine = Least;
    template <typename T>
    static constexpr Total<T> kStart =
        std::is_floating_point_v<T> ? std::numeric_limits<Total<T>>::infinity()
                                    : std::numeric_limits<T>::max();
};

// The least of booleans.
struct All : Product {
    using Combine = Least;
};

constexpr int64_t kWidth = 64;

// Reduces `length` rows of `width` elements, `stride` apart. With a stride of 1 there is a single
// column, which is summed in several parts so that the additions overlap.
template <typename T, typename How>
void reduce_columns(const void* from, int64_t length, int64_t stride, int64_t width, void* to) {
    const T* in = static_cast<const T*>(from);
    const typename How::Combine combine;
    std::array<Total<T>, kWidth> totals;  // NOLINT(*-member-init): only what is used is filled
    constexpr int64_t kParts = 8;
    std::fill_n(totals.begin(), std::max(width, kParts), How::template kStart<T>);
    int64_t row = 0;
    if constexpr (std::is_same_v<T, float> && std::is_base_of_v<Sum, How>) {
        if (stride != 1) {
            simd::sum_columns(in, length, stride, width, totals.data());
            row = length;
        }
    } else if constexpr (std::is_same_v<T, float> && !std::is_same_v<How, Product>) {
        if (stride == 1 && length >= kWidth) {
            totals[0] = simd::extremes(in, length)[std::is_same_v<How, Minimum> ? 0 : 1];
            row = length;
        }
    }
    if (stride == 1) {
        for (; row + kParts <= length; row += kParts) {
            for (int64_t i = 0; i < kParts; ++i) {
                totals[i] = combine(totals[i], convert<Total<T>>(in[row + i]));
            }
        }
        for (int64_t i = 1; i < kParts; ++i) {
            totals[0] = combine(totals[0], totals[i]);
        }
    }
    for (; row < length; ++row) {
        for (int64_t i = 0; i < width; ++i) {
            totals[i] = combine(totals[i], convert<Total<T>>(in[row * stride + i]));
        }
    }
    for (int64_t i = 0; i < width; ++i) {
        const Total<T> total =
            std::is_same_v<How, Mean> ? Over{}(totals[i], convert<Total<T>>(length)) : totals[i];
        static_cast<T*>(to)[i] = convert<T>(total);
    }
}

using Columns = void (*)(const void*, int64_t, int64_t, int64_t, void*);

template <typename Index>
void reduce(Columns columns, Extent extent, size_t bytes, const std::byte* in, std::byte* out) {
    const auto inner = static_cast<Index>(extent.inner);
    const auto length = static_cast<Index>(extent.length);
    const auto blocks = static_cast<Index>((extent.inner + kWidth - 1) / kWidth);
    parallel_for(extent.outer * blocks, length * std::min(extent.inner, kWidth), [&](Share share) {
        for (auto i = static_cast<Index>(share.begin); i < share.end; ++i) {
            const Index outer = i / blocks;
            const Index first = i % blocks * static_cast<Index>(kWidth);
            columns(in + (outer * length * inner + first) * bytes, length, inner,
                    std::min<int64_t>(kWidth, inner - first),
                    out + (outer * inner + first) * bytes);
        }
    });
}

Kernel reduction_kernel(const Context& context, const std::vector<bool>& reduced, Columns columns) {
    const TensorType& input = context.in(0);
    const std::optional<Extent> direct = direct_extent(input, reduced);
    const int64_t kept = context.out().count();
    const Extent extent = direct.value_or(Extent{kept, input.count() / kept});
    std::optional<StridedCopy> gather;  // brings the reduced axes to the end
    if (!direct) {
        const Selection from = reduced_last(input, reduced);
        const TensorType staged{input.dtype, from.shape};
        gather.emplace(staged.shape, Access{input.dtype, staged.strides()},
                       Access{input.dtype, from.strides}, context.index());
    }
    const auto run =
        visit_index(context.index(), []<typename Index>(Index) { return &reduce<Index>; });
    return {.implementation = indexed_name(direct ? "reduce" : "copy_and_reduce", context.index()),
            .run =
                [=, bytes = size_of(input.dtype)](const Buffers& io) {
                    if (gather) {
                        (*gather)(io.scratch, io.in(0));
                    }
                    run(columns, extent, bytes, gather ? io.scratch : io.in(0), io.out());
                },
            .scratch_bytes = direct ? 0 : input.bytes(),
            .keys = {"index"}};
}

std::vector<bool> named_axes(const Context& context) {
    const Shape axes = context.integers("axes", 1).value_or(Shape{});
    std::vector<bool> reduced = axis_set(axes, context.in(0).rank());
    if (axes.empty() && !context.attributes().flag("noop_with_empty_axes")) {
        reduced.flip();
    }
    return reduced;
}

std::vector<bool> spatial_axes(const Context& context) {
    require(context.in(0).rank() >= 2, "the input needs a batch and a channel axis");
    std::vector<bool> reduced(context.in(0).rank(), true);
    reduced[0] = reduced[1] = false;
    return reduced;
}

using Axes = std::vector<bool> (*)(const Context&);

template <Axes Which>
Types infer_reduction(const Context& context) {
    const std::vector<bool> reduced = Which(context);
    Shape shape;
    for (size_t axis = 0; axis < reduced.size(); ++axis) {
        if (!reduced[axis] || context.attributes().flag("keepdims", true)) {
            shape.push_back(reduced[axis] ? 1 : context.in(0).shape[axis]);
        }
    }
    return {{context.in(0).dtype, shape}};
}

template <typename How, Axes Which>
Kernel prepare_reduction(const Context& context) {
    if (std::is_same_v<How, Minimum> && context.in(0).dtype == DType::Bool) {
        return reduction_kernel(context, Which(context), reduce_columns<uint8_t, All>);
    }
    return reduction_kernel(
        context, Which(context),
        visit_dtype(context.in(0).dtype, []<typename T>(T) { return &reduce_columns<T, How>; }));
}

template <typename How>
constexpr Operator reduce_row(std::string_view name) {
    return {name,
            1,
            2,
            "axes keepdims noop_with_empty_axes",
            infer_reduction<named_axes>,
            prepare_reduction<How, named_axes>,
            cost_of_reading,
            LayoutRule::ReadsAny};
}

template <typename How>
constexpr Operator global_pool_row(std::string_view name) {
    return {name,
            1,
            1,
            "",
            infer_reduction<spatial_axes>,
            prepare_reduction<How, spatial_axes>,
            cost_of_reading,
            LayoutRule::ReadsAny};
}

using Reducer = std::function<Symbol(const char*, const Symbol&)>;

// A function of each element, their sum, and a function of that.
template <Symbol (*Formula)(const Symbol&, const Reducer&)>
Symbols expand_norm(const Expansion& node) {
    const Symbol& given = node.in(0);
    const bool exact =
        is_float(given.dtype()) || node.op() == "ReduceL1" || node.op() == "ReduceSumSquare";
    Shape axes = node.integers("axes", 1).value_or(Shape{});
    if (axes.empty() && !node.attributes().flag("noop_with_empty_axes")) {
        axes = counting(0, given.rank());
    }
    const Symbol result =
        Formula(exact ? given : given.cast(DType::F64), [&](const char* op, const Symbol& x) {
            return x.reduce(op, axes);
        }).cast(given.dtype());
    const bool keep = axes.empty() || node.attributes().flag("keepdims", true);
    return {keep ? result : result.map("Squeeze", {{"axes", axes}})};
}

Symbol sum_of_magnitudes(const Symbol& x, const Reducer& by) {
    return by("ReduceSum", x.map("Abs"));
}

Symbol sum_of_squares(const Symbol& x, const Reducer& by) {
    return by("ReduceSum", x * x);
}

Symbol length(const Symbol& x, const Reducer& by) {
    return sum_of_squares(x, by).map("Sqrt");
}

Symbol log_of_sum(const Symbol& x, const Reducer& by) {
    return by("ReduceSum", x).map("Log");
}

// The greatest element is taken out first, so that nothing overflows.
Symbol log_of_exponentials(const Symbol& x, const Reducer& by) {
    const Symbol top = by("ReduceMax", x);
    const Symbol shift = where(top.map("IsInf"), x.scalar(0), top);
    return log_of_sum((x - shift).map("Exp"), by) + shift;
}

template <Symbol (*Formula)(const Symbol&, const Reducer&)>
constexpr Operator norm_row(std::string_view name) {
    return composite(name, 1, 2, "axes keepdims noop_with_empty_axes", expand_norm<Formula>,
                     Takes::WideTypes);
}

constexpr auto kReductionOperators = std::to_array<Operator>({
    global_pool_row<Mean>("GlobalAveragePool"),
    global_pool_row<Maximum>("GlobalMaxPool"),
    norm_row<sum_of_magnitudes>("ReduceL1"),
    norm_row<length>("ReduceL2"),
    norm_row<log_of_sum>("ReduceLogSum"),
    norm_row<log_of_exponentials>("ReduceLogSumExp"),
    reduce_row<Maximum>("ReduceMax"),
    reduce_row<Mean>("ReduceMean"),
    reduce_row<Minimum>("ReduceMin"),
    reduce_row<Product>("ReduceProd"),
    reduce_row<Sum>("ReduceSum"),
    norm_row<sum_of_squares>("ReduceSumSquare"),
});

}  // namespace

std::vector<bool> reduced_axes(const Context& context) {
    return context.node().op.starts_with("Global") ? spatial_axes(context) : named_axes(context);
}

std::optional<Extent> direct_extent(const TensorType& input, const std::vector<bool>& reduced) {
    Extent extent;
    int last_kept = -1;
    for (const int axis : input.memory_order()) {
        const int64_t size = input.shape[axis];
        if (size == 1) {
            continue;
        }
        if (reduced[axis] ? extent.inner != 1 : axis < std::exchange(last_kept, axis)) {
            return std::nullopt;
        }
        int64_t& kept = extent.length == 1 ? extent.outer : extent.inner;
        (reduced[axis] ? extent.length : kept) *= size;
    }
    return extent;
}

Selection reduced_last(const TensorType& input, const std::vector<bool>& reduced) {
    Selection selection;
    for (const bool wanted : {false, true}) {
        for (int axis = 0; axis < input.rank(); ++axis) {
            if (reduced[axis] == wanted) {
                selection.shape.push_back(input.shape[axis]);
                selection.strides.push_back(input.strides()[axis]);
            }
        }
    }
    return selection;
}

std::span<const Operator> reduction_operators() {
    return kReductionOperators;
}

}  // namespace opscope::engine
