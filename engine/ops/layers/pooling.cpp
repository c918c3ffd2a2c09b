// Pooling. The kernels take channels-last f32 tensors, and f64 is a reduction of gathered taps.
#include <algorithm>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"
#include "engine/ops/layers/windows.h"

namespace opscope::engine {
namespace {

enum class Pool : uint8_t { Max, Average, Sum };

Window pool_window(const Context& context) {
    return read_window(context.attributes(), context.in(0),
                       context.attributes().get<Shape>("kernel_shape"), context.index());
}

Types infer_pool(const Context& context) {
    context.expect_dtype(DType::F32);
    const Window window = pool_window(context);
    return {{DType::F32, image_shape(context.in(0).shape[0], context.in(0).shape[1], window)}};
}

struct Pooling {
    Window window;
    Pool kind = Pool::Max;
    std::optional<Window> counted;  // the window whose taps an average divides by, if another
    int64_t channels = 0;
};

template <typename Index>
void pool(const Pooling& pooling, const Buffers& io, const float** rows, Share pixels) {
    const auto channels = static_cast<Index>(pooling.channels);
    for (auto pixel = static_cast<Index>(pixels.begin); pixel < pixels.end; ++pixel) {
        size_t count = 0;
        pooling.window.for_each_tap(pixel, [&](Index /*tap*/, Index input) {
            rows[count++] = io.in<float>(0) + input * channels;
        });
        float* out = io.out<float>() + pixel * channels;
        if (pooling.kind == Pool::Max) {
            simd::max_of_rows(rows, count, out, channels);
            continue;
        }
        size_t divisor = pooling.kind == Pool::Sum ? 1 : count;
        if (pooling.counted) {
            divisor = 0;
            pooling.counted->for_each_tap(int64_t{pixel}, [&](int64_t, int64_t) { ++divisor; });
        }
        simd::sum_of_rows(rows, count, 1 / static_cast<float>(std::max<size_t>(divisor, 1)), out,
                          channels);
    }
}

// Its taps inside the image are those that lie in the image or the padding of `window`.
Window with_padding_inside(Window window) {
    for (WindowAxis& axis : window.axes) {
        axis.input += std::exchange(axis.pad_begin, 0) + axis.pad_end;
    }
    return window;
}

template <Pool Kind>
Kernel prepare_pool(const Context& context) {
    Pooling pooling{pool_window(context), Kind, {}, context.in(0).shape[1]};
    if (Kind == Pool::Average && context.attributes().flag("count_include_pad")) {
        pooling.counted = with_padding_inside(pooling.window);
    }
    const int64_t taps = pooling.window.taps();
    const size_t slot = aligned_size(taps * sizeof(float*));
    const auto run =
        visit_index(context.index(), []<typename Index>(Index) { return &pool<Index>; });
    return {.implementation = indexed_name(Kind == Pool::Max ? "simd:max_pool" : "simd:sum_pool",
                                           context.index()),
            .run =
                [=, pixels = context.out().count() / pooling.channels](const Buffers& io) {
                    parallel_for(pixels, taps * pooling.channels, [&](Share share) {
                        run(pooling, io,
                            reinterpret_cast<const float**>(io.scratch + share.slot * slot), share);
                    });
                },
            .scratch_bytes = slot * thread_count(),
            .keys = {"index"}};
}

Cost pool_cost(const Context& context) {
    return {static_cast<double>(pool_window(context).taps()) *
                static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

// Where in the plain input each maximum lies, or the first NaN. With storage_order=1, the spatial
// axes count backward.
template <typename Real>
Kernel positions_kernel(const Context& context) {
    const Window window = pool_window(context);
    const bool backward = context.attributes().flag("storage_order");
    return indexed_kernel(context, "loop:max_positions", [&]<typename Index>(Index) {
        return [=, count = context.out().count()](const Buffers& io) {
            const auto size = [&](int axis) { return static_cast<Index>(window.axes[axis].input); };
            parallel_for(count, window.taps(), [&](Share share) {
                for (auto i = static_cast<Index>(share.begin); i < share.end; ++i) {
                    Index best = -1;
                    window.for_each_tap(i, [&](Index /*tap*/, Index at) {
                        const Real* x = io.in<Real>(0);
                        best =
                            best < 0 || (!(x[at] <= x[best]) && !std::isnan(x[best])) ? at : best;
                    });
                    const Index pixel = best % (size(0) * size(1) * size(2));
                    const Index turned =
                        (pixel % size(2) * size(1) + pixel / size(2) % size(1)) * size(0) +
                        pixel / size(2) / size(1);
                    io.out<int64_t>()[i] = backward ? best - pixel + turned : best;
                }
            });
        };
    });
}

Types infer_positions(const Context& context) {
    const Shape& image = context.in(0).shape;
    const Window window = pool_window(context);
    return {{DType::I64, image_shape(image[0], image[1], window)}};
}

Kernel prepare_positions(const Context& context) {
    return context.in(0).dtype == DType::F64 ? positions_kernel<double>(context)
                                             : positions_kernel<float>(context);
}

Symbol tap_counts(const Expansion& node, const Window& window) {
    const Window counted =
        node.attributes().flag("count_include_pad") ? with_padding_inside(window) : window;
    const Tensor counts({DType::F64, {window.output_pixels()}});
    for (int64_t pixel = 0; pixel < window.output_pixels(); ++pixel) {
        double count = 0;
        counted.for_each_tap(pixel, [&](int64_t, int64_t) { ++count; });
        counts.data<double>()[pixel] = std::max(count, 1.0);
    }
    return node.constant(counts);
}

template <Pool Kind>
Symbols expand_doubles(const Expansion& node) {
    const Symbol& x = node.in(0);
    if (x.dtype() != DType::F64) {
        return {};
    }
    const Attributes& given = node.attributes();
    const Window window = read_window(given, x.type(), given.get<Shape>("kernel_shape"));
    const Symbol pooled = gathered_taps(x, window, Kind == Pool::Max ? -INFINITY : 0)
                              .reduce(Kind == Pool::Max ? "ReduceMax" : "ReduceSum", {2}, false);
    return {(Kind == Pool::Average ? pooled / tap_counts(node, window) : pooled)
                .reshape(image_shape(x.size(0), x.size(1), window))};
}

Symbols expand_max_pool(const Expansion& node) {
    const Symbol& x = node.in(0);
    if (!node.wants(1) && (x.dtype() == DType::F32 || x.dtype() == DType::F64)) {
        return expand_doubles<Pool::Max>(node);
    }
    require(is_float(x.dtype()) || is_int8(x.dtype()), "does not take {}", name_of(x.dtype()));
    const Symbol real = x.dtype() == DType::F64 ? x : x.cast(DType::F32);
    return {real.map("MaxPool", node.attributes().values).cast(x.dtype()),
            node.wants(1) ? real.map("MaxPositions", node.attributes().values) : Symbol()};
}

Symbols expand_unpool(const Expansion& node) {
    const Symbol& x = node.in(0);
    const size_t rank = std::max(x.rank(), 2) - 2;
    const Shape kernel = window_list(node.attributes(), "kernel_shape", rank, 1);
    const Shape strides = window_list(node.attributes(), "strides", rank, 1);
    const Shape pads = window_list(node.attributes(), "pads", 2 * rank, 0);
    Shape shape = x.shape();
    for (size_t i = 0; i < rank; ++i) {
        shape[i + 2] = element_count(Shape{shape[i + 2], strides[i]}) - strides[i] + kernel[i] -
                       pads[i] - pads[rank + i];
    }
    shape = node.has(2) ? node.in(2).integers() : shape;
    return {make("ScatterElements", {x.scalar(0).expand({element_count(shape)}),
                                     node.in(1).reshape({-1}), x.reshape({-1})})
                .reshape(shape)};
}

Symbols expand_lp_pool(const Expansion& node) {
    const Symbol& x = node.in(0);
    AttributeMap attributes = node.attributes().values;
    attributes.erase("p");
    const auto p = static_cast<double>(node.attributes().integer("p", 2));
    const Symbol powers = make("Pow", {x.map("Abs"), x.scalar(p)});
    const Symbol total = node.op() == "LpPool" ? powers.map("SumPool", attributes)
                                               : powers.reduce("ReduceSum", counting(2, x.rank()));
    return {make("Pow", {total, x.scalar(1 / p)})};
}

template <Pool Kind>
constexpr Operator pool_row(std::string_view name, std::string_view attributes) {
    return Operator{
        name, 1, 1, attributes, infer_pool, prepare_pool<Kind>, pool_cost, LayoutRule::ChannelsLast}
        .with(expand_doubles<Kind>);
}

constexpr auto kPoolingOperators = std::to_array<Operator>({
    pool_row<Pool::Average>(
        "AveragePool", "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides"),
    composite("GlobalLpPool", 1, 1, "p", expand_lp_pool, Takes::WideTypes),
    composite("LpPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape p pads strides",
              expand_lp_pool, Takes::WideTypes),
    pool_row<Pool::Max>("MaxPool",
                        "auto_pad ceil_mode dilations kernel_shape pads storage_order strides")
        .with(expand_max_pool),
    Operator{"MaxPositions", 1, 1, "", infer_positions, prepare_positions, pool_cost}.hidden(),
    composite("MaxUnpool", 2, 3, "kernel_shape pads strides", expand_unpool),
    pool_row<Pool::Sum>("SumPool", "").hidden(),
});

}  // namespace

std::span<const Operator> pooling_operators() {
    return kPoolingOperators;
}

}  // namespace opscope::engine
