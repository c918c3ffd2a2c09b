// Convolution and pooling, in f32 and over channels-last tensors.
#include <algorithm>
#include <array>
#include <limits>

#include "engine/core/parallel.h"
#include "engine/kernels/simd.h"
#include "engine/kernels/strided.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"

namespace opscope::engine {
namespace {

// Far above any real window, and low enough that window arithmetic cannot overflow.
constexpr int64_t kLargest = 1 << 24;

Shape window_list(const Context& context, std::string_view name, size_t count, int64_t least) {
    const Shape values = context.attributes().get(name, Shape(count, least));
    require(values.size() == count, "{} has {} values, and needs {}", name, values.size(), count);
    for (const int64_t value : values) {
        require(value >= least && value <= kLargest, "{} holds {}, which is out of range", name,
                value);
    }
    return values;
}

void size_output(WindowAxis& axis, const std::string& auto_pad, bool round_up) {
    const int64_t reach = (axis.kernel - 1) * axis.dilation + 1;
    require(reach <= kLargest, "the window's size is out of range");
    if (auto_pad == "SAME_UPPER" || auto_pad == "SAME_LOWER") {
        const int64_t steps = (axis.input - 1) / axis.stride;
        const int64_t padding = std::max<int64_t>(0, steps * axis.stride + reach - axis.input);
        axis.pad_begin = auto_pad == "SAME_UPPER" ? padding / 2 : padding - padding / 2;
        axis.pad_end = padding - axis.pad_begin;
    } else {
        require(auto_pad == "NOTSET" || auto_pad == "VALID", "auto_pad='{}' is not valid",
                auto_pad);
    }
    const int64_t room =
        axis.input + axis.pad_begin + axis.pad_end - reach + (round_up ? axis.stride - 1 : 0);
    require(room >= 0 && axis.input > 0,
            "a window of {} does not fit an axis of {}; check the shapes of the model's inputs",
            reach, axis.input);
    axis.output = room / axis.stride + 1;
    if (round_up && (axis.output - 1) * axis.stride >= axis.input + axis.pad_begin) {
        --axis.output;  // the last window would start in the padding
    }
}

Window read_window(const Context& context, const Shape& kernel) {
    context.expect_dtype(DType::F32);
    const Shape& input = context.in(0).shape;
    const size_t rank = kernel.size();
    require(rank >= 1 && rank <= 3, "only one to three spatial axes are supported");
    require(input.size() == rank + 2, "the input is {}, and must have rank {}",
            context.in(0).text(), rank + 2);
    const Shape strides = window_list(context, "strides", rank, 1);
    const Shape dilations = window_list(context, "dilations", rank, 1);
    const Shape pads = window_list(context, "pads", 2 * rank, 0);
    const auto auto_pad = context.attributes().get<std::string>("auto_pad", "NOTSET");
    Window window{.rank = static_cast<int>(rank)};
    for (size_t i = 0; i < rank; ++i) {
        require(kernel[i] >= 1 && kernel[i] <= kLargest, "the window's size is out of range");
        require(context.index() == IndexWidth::Bits64 ||
                    input[i + 2] <= std::numeric_limits<int32_t>::max() - 4 * kLargest,
                "an axis of {} is too long for index=32; use index=64", input[i + 2]);
        WindowAxis& axis = window.axes[3 - rank + i];
        axis = {input[i + 2], 0, kernel[i], strides[i], dilations[i], pads[i], pads[rank + i]};
        size_output(axis, auto_pad, context.attributes().flag("ceil_mode") && auto_pad == "NOTSET");
    }
    element_count(kernel);
    return window;
}

Types image_type(const Context& context, int64_t channels, const Window& window) {
    Shape shape = window.list(&WindowAxis::output);
    shape.insert(shape.begin(), {context.in(0).shape[0], channels});
    return {{DType::F32, shape}};
}

Convolution conv_problem(const Context& context) {
    const Shape& weights = context.in(kWeights).shape;
    require(weights.size() > 2 && context.in(kWeights).count() > 0, "the weights are {}",
            context.in(kWeights).text());
    const Shape kernel(weights.begin() + 2, weights.end());
    require(context.attributes().get("kernel_shape", kernel) == kernel,
            "kernel_shape does not fit the weights");
    const Window window = read_window(context, kernel);
    const Shape& input = context.in(kData).shape;
    const int64_t groups = context.attributes().integer("group", 1);
    require(groups >= 1 && weights[0] % groups == 0 && input[1] % groups == 0 &&
                input[1] / groups == weights[1],
            "an input of {} does not fit weights of {} in {} groups; check the shapes of the "
            "model's inputs",
            context.in(kData).text(), context.in(kWeights).text(), groups);
    require(!context.has(kBias) || context.in(kBias).shape == Shape{weights[0]},
            "the bias must have one value for each of {} channels", weights[0]);
    return {input[0],
            input[1],
            weights[0],
            groups,
            window,
            context.constant(kWeights),
            epilogue_of(context.node())};
}

Types infer_conv(const Context& context) {
    const Convolution problem = conv_problem(context);
    return image_type(context, problem.out_channels, problem.window);
}

Kernel prepare_conv(const Context& context) {
    return backend_of(context.options().backend)
        .convolution(conv_problem(context), context.index());
}

Cost conv_cost(const Context& context) {
    const TensorType& weights = context.in(kWeights);
    return {2 * static_cast<double>(weights.count(1, weights.rank())) *
                static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

Window pool_window(const Context& context) {
    return read_window(context, context.attributes().get<Shape>("kernel_shape"));
}

Types infer_pool(const Context& context) {
    const Window window = pool_window(context);
    return image_type(context, context.in(0).shape[1], window);
}

struct Pooling {
    Window window;
    bool average = false;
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
        if (!pooling.average) {
            simd::max_of_rows(rows, count, out, channels);
            continue;
        }
        size_t divisor = count;
        if (pooling.counted) {
            divisor = 0;
            pooling.counted->for_each_tap(int64_t{pixel}, [&](int64_t, int64_t) { ++divisor; });
        }
        simd::sum_of_rows(rows, count, 1 / static_cast<float>(std::max<size_t>(divisor, 1)), out,
                          channels);
    }
}

template <bool Average>
Kernel prepare_pool(const Context& context) {
    Pooling pooling{pool_window(context), Average, {}, context.in(0).shape[1]};
    if (context.attributes().flag("count_include_pad")) {
        for (WindowAxis& axis : pooling.counted.emplace(pooling.window).axes) {
            axis.input += std::exchange(axis.pad_begin, 0) + axis.pad_end;
        }
    }
    const int64_t taps = pooling.window.taps();
    const size_t slot = aligned_size(taps * sizeof(float*));
    const auto run =
        visit_index(context.index(), []<typename Index>(Index) { return &pool<Index>; });
    return {.implementation =
                indexed_name(Average ? "simd:average_pool" : "simd:max_pool", context.index()),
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

constexpr auto kRows = std::to_array<Operator>({
    {"AveragePool", 1, 1,
     "auto_pad ceil_mode count_include_pad dilations kernel_shape pads strides", infer_pool,
     prepare_pool<true>, pool_cost, LayoutRule::ChannelsLast},
    {"Conv", 2, 3, "auto_pad dilations group kernel_shape pads strides", infer_conv, prepare_conv,
     conv_cost, LayoutRule::ChannelsLast},
    {kFusedConv, 2, 4, "", infer_conv, prepare_conv, conv_cost, LayoutRule::ChannelsLast, nullptr,
     /*internal=*/true},
    {"MaxPool", 1, 1, "auto_pad ceil_mode dilations kernel_shape pads storage_order strides",
     infer_pool, prepare_pool<false>, pool_cost, LayoutRule::ChannelsLast},
});

}  // namespace

std::span<const Operator> window_operators() {
    return kRows;
}

}  // namespace opscope::engine
