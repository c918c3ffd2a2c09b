// Convolution, and its transposed and deformable forms.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/cpu/own.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"
#include "engine/ops/quantized/integer_layers.h"

namespace opscope::engine {
namespace {

Convolution conv_problem(const Context& context) {
    const DType dtype = context.in(kData).dtype;
    require(sum_type(dtype) == DType::F32 && context.in(kWeights).dtype == dtype,
            "takes floating-point numbers, not {} and {}", name_of(dtype),
            name_of(context.in(kWeights).dtype));
    context.expect_dtype(DType::F32, kBias);
    Convolution problem = read_convolution(context.attributes(), context.in(kData),
                                           context.in(kWeights).shape, context.index());
    require(!context.has(kBias) || context.in(kBias).shape == Shape{problem.out_channels},
            "the bias must have one value for each of {} channels", problem.out_channels);
    problem.weights = context.constant(kWeights);
    problem.epilogue = epilogue_of(context.node());
    problem.operands = dtype;
    problem.derived = context.derived();
    return problem;
}

Types infer_conv(const Context& context) {
    const Convolution problem = conv_problem(context);
    return {{DType::F32, image_shape(problem.batch, problem.out_channels, problem.window)}};
}

Kernel prepare_conv(const Context& context) {
    const Convolution problem = conv_problem(context);
    Kernel kernel = context.out().dtype == DType::BF16
                        ? own::narrowing_convolution(problem, context.options())
                        : convolution_kernel(problem, context.options());
    if (context.constant(kWeights).exists()) {
        kernel.keys.emplace_back("quant");
    }
    return kernel;
}

Cost conv_cost(const Context& context) {
    const TensorType& weights = context.in(kWeights);
    return {2 * static_cast<double>(weights.count(1, weights.rank())) *
                static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

Symbol with_channel_bias(const Symbol& image, const Symbol& bias) {
    return bias ? image + bias.along(1, image.rank()) : image;
}

// `taps` are (batch, channels, taps, pixels).
Symbol convolved(const Convolution& conv, const Symbol& taps, const Symbol& weights,
                 const Symbol& bias) {
    require(!bias || bias.shape() == Shape{conv.out_channels},
            "the bias must have one value for each of {} channels", conv.out_channels);
    const int64_t depth = conv.in_channels / conv.groups * conv.window.taps();
    const Symbol product =
        matmul(weights.reshape({conv.groups, -1, depth}),
               taps.reshape({conv.batch, conv.groups, depth, conv.window.output_pixels()}));
    return with_channel_bias(
        product.reshape(image_shape(conv.batch, conv.out_channels, conv.window)), bias);
}

Symbols expand_conv(const Expansion& node) {
    if (const Symbol& x = node.in(kData); x.dtype() == DType::F64) {
        const Symbol& weights = node.in(kWeights);
        const Convolution conv = read_convolution(node.attributes(), x.type(), weights.shape());
        return {convolved(conv, gathered_taps(x, conv.window, 0), weights, node.optional(kBias))};
    }
    if (!is_integer_pair(node.in(kData), node.in(kWeights), 0)) {
        return {};
    }
    return {with_channel_bias(
        integer_convolution(*node.in(kData).quantized(), *node.in(kWeights).quantized(), {},
                            node.attributes().values),
        node.optional(kBias))};
}

// The reverse of gathering patches: (batch, channels x taps, blocks) is added into an image. The
// window's `input` is that image, and its `output` the blocks.
Window fold_window(const Context& context) {
    const auto list = [&](std::string_view name) { return context.attributes().get<Shape>(name); };
    Window window{.rank = static_cast<int>(list("image").size())};
    require(window.rank >= 1 && window.rank <= 3, "only one to three spatial axes are supported");
    for (int i = 0; i < window.rank; ++i) {
        window.axes[3 - window.rank + i] = {list("image")[i],     list("blocks")[i],
                                            list("kernel")[i],    list("strides")[i],
                                            list("dilations")[i], list("before")[i]};
    }
    return window;
}

Types infer_fold(const Context& context) {
    const Window window = fold_window(context);
    const TensorType& columns = context.in(0);
    require(columns.rank() == 3 && columns.shape[1] % window.taps() == 0 &&
                columns.shape[2] == element_count(window.list(&WindowAxis::output)),
            "an input of {} does not fit the blocks of the image", columns.text());
    Shape shape = window.list(&WindowAxis::input);
    shape.insert(shape.begin(), {columns.shape[0], columns.shape[1] / window.taps()});
    return {{columns.dtype, shape}};
}

// The blocks whose tap lands inside the image, and where the first block's would.
struct Landing {
    int64_t first = 0;
    int64_t end = 0;
    int64_t origin = 0;
};

Landing landing_of(const WindowAxis& axis, int64_t tap) {
    const int64_t origin = tap * axis.dilation - axis.pad_begin;
    const auto blocks_before = [&](int64_t edge) {
        return std::clamp<int64_t>((edge - origin + axis.stride - 1) / axis.stride, 0, axis.output);
    };
    return {blocks_before(0), blocks_before(axis.input), origin};
}

template <typename Index, typename Real>
void add_tap(const Window& window, int64_t tap, const Real* blocks, Real* image) {
    const auto& [planes, rows, columns] = window.axes;
    const Landing z = landing_of(planes, tap / columns.kernel / rows.kernel);
    const Landing y = landing_of(rows, tap / columns.kernel % rows.kernel);
    const Landing x = landing_of(columns, tap % columns.kernel);
    const auto step = static_cast<Index>(columns.stride);
    const auto count = static_cast<Index>(x.end - x.first);
    for (int64_t plane = z.first; plane < z.end && count > 0; ++plane) {
        for (int64_t row = y.first; row < y.end; ++row) {
            const int64_t line =
                (z.origin + plane * planes.stride) * rows.input + y.origin + row * rows.stride;
            Real* to = image + (line * columns.input + x.origin + x.first * step);
            const Real* from = blocks + (plane * rows.output + row) * columns.output + x.first;
            for (Index i = 0; i < count; ++i) {
                to[i * step] += from[i];
            }
        }
    }
}

template <typename Real>
Kernel fold_kernel(const Context& context) {
    const Window window = fold_window(context);
    const int64_t pixels = element_count(window.list(&WindowAxis::input));
    return indexed_kernel(context, "loop:fold", [&]<typename Index>(Index) {
        return [=, images = context.out().count() / pixels, taps = window.taps(),
                blocks = window.output_pixels()](const Buffers& io) {
            parallel_for(images, taps * blocks, [&](Share share) {
                for (int64_t i = share.begin; i < share.end; ++i) {
                    Real* image = io.out<Real>() + i * pixels;
                    std::fill_n(image, pixels, Real{0});
                    for (int64_t tap = 0; tap < taps; ++tap) {
                        add_tap<Index>(window, tap, io.in<Real>(0) + (i * taps + tap) * blocks,
                                       image);
                    }
                }
            });
        };
    });
}

Kernel prepare_fold(const Context& context) {
    return context.out().dtype == DType::F64 ? fold_kernel<double>(context)
                                             : fold_kernel<float>(context);
}

Symbol folded(const Symbol& columns, const Window& window) {
    return columns.cast(columns.dtype() == DType::F64 ? DType::F64 : DType::F32)
        .map("Fold", {{"image", window.list(&WindowAxis::input)},
                      {"blocks", window.list(&WindowAxis::output)},
                      {"kernel", window.list(&WindowAxis::kernel)},
                      {"strides", window.list(&WindowAxis::stride)},
                      {"dilations", window.list(&WindowAxis::dilation)},
                      {"before", window.list(&WindowAxis::pad_begin)}})
        .cast(columns.dtype());
}

Symbols expand_col2im(const Expansion& node) {
    TensorType image{DType::F32, node.in(1).integers()};
    image.shape.insert(image.shape.begin(), {1, 1});
    element_count(image.shape);
    return {folded(node.in(0), read_window(node.attributes(), image, node.in(2).integers()))};
}

Symbols expand_transposed(const Expansion& node) {
    const Window window = transposed_window(node);
    const Symbol& x = node.in(kData);
    const Symbol& weights = node.in(kWeights);
    const int64_t groups = node.attributes().integer("group", 1);
    require(groups >= 1 && x.size(1) == weights.size(0) && x.size(1) % groups == 0,
            "an input of {} does not fit weights of {} in {} groups", x.type().text(),
            weights.type().text(), groups);
    const int64_t depth = x.size(1) / groups;
    const int64_t rows = weights.type().count(1, weights.rank());
    const Symbol columns = matmul(weights.reshape({groups, depth, rows}).transpose({0, 2, 1}),
                                  x.reshape({x.size(0), groups, depth, window.output_pixels()}))
                               .reshape({x.size(0), groups * rows, window.output_pixels()});
    return {with_channel_bias(folded(columns, window), node.optional(kBias))};
}

// For each tap and each output pixel, the coordinates that a plain convolution would read.
Tensor tap_coordinates(const Window& window) {
    Tensor coordinates({DType::F32, {window.taps(), window.output_pixels(), window.rank}});
    auto* next = coordinates.data<float>();
    for (int64_t i = 0; i < window.taps() * window.output_pixels(); ++i, next += window.rank) {
        int64_t tap = i / window.output_pixels();
        int64_t pixel = i % window.output_pixels();
        for (int back = 1; back <= window.rank; ++back) {
            const WindowAxis& axis = window.axes[3 - back];
            next[window.rank - back] =
                static_cast<float>(pixel % axis.output * axis.stride +
                                   tap % axis.kernel * axis.dilation - axis.pad_begin);
            tap /= axis.kernel;
            pixel /= axis.output;
        }
    }
    return coordinates;
}

Symbols expand_deformable(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Convolution conv = read_convolution(node.attributes(), x.type(), node.in(1).shape());
    const int64_t sets = node.attributes().integer("offset_group", 1);
    require(sets >= 1 && conv.in_channels % sets == 0, "offset_group={} does not fit {} channels",
            sets, conv.in_channels);
    const int64_t rank = conv.window.rank;
    const int64_t taps = conv.window.taps();
    const int64_t pixels = conv.window.output_pixels();
    Shape grouped = x.shape();
    grouped[0] *= sets;
    grouped[1] /= sets;
    const Symbol places =
        node.in(2).reshape({grouped[0], taps, rank, pixels}).transpose({0, 1, 3, 2}) +
        node.constant(tap_coordinates(conv.window)).cast(x.dtype());
    Symbol patches = make("Sample", {x.reshape(grouped), places});
    if (node.has(4)) {
        patches = patches * node.in(4).reshape({grouped[0], 1, taps, pixels});
    }
    return {convolved(conv, patches, node.in(1), node.optional(3))};
}

constexpr auto kConvolutionOperators = std::to_array<Operator>({
    composite("Col2Im", 3, 3, "dilations pads strides", expand_col2im, Takes::WideTypes),
    Operator{"Conv", 2, 3, "auto_pad dilations group kernel_shape pads strides", infer_conv,
             prepare_conv, conv_cost, LayoutRule::ChannelsLast}
        .with(expand_conv),
    composite("ConvTranspose", 2, 3,
              "auto_pad dilations group kernel_shape output_padding output_shape pads strides",
              expand_transposed, Takes::WideTypes),
    composite("DeformConv", 3, 5, "dilations group kernel_shape offset_group pads strides",
              expand_deformable, Takes::WideTypes),
    Operator{"Fold", 1, 1, "", infer_fold, prepare_fold, cost_per_element<1>}.hidden(),
    Operator{kFusedConv, 2, 4, "", infer_conv, prepare_conv, conv_cost, LayoutRule::ChannelsLast}
        .hidden(),
});

}  // namespace

Window transposed_window(const Expansion& node) {
    const Attributes& given = node.attributes();
    const Symbol& x = node.in(kData);
    const Symbol& weights = node.in(kWeights);
    const int rank = x.rank() - 2;
    require(rank >= 1 && rank <= 3, "only one to three spatial axes are supported");
    require(weights.rank() == x.rank() && weights.count() > 0,
            "an input of {} does not fit weights of {}", x.type().text(), weights.type().text());
    const Shape strides = window_list(given, "strides", rank, 1);
    const Shape dilations = window_list(given, "dilations", rank, 1);
    const Shape pads = window_list(given, "pads", 2 * rank, 0);
    const Shape extra = window_list(given, "output_padding", rank, 0);
    const Shape wanted = given.get("output_shape", Shape{});
    require(wanted.empty() || std::ssize(wanted) >= rank, "output_shape has too few sizes");
    element_count(wanted);
    const int automatic = given.choice("auto_pad", "NOTSET VALID SAME_UPPER SAME_LOWER");
    Window window{.rank = rank};
    for (int i = 0; i < rank; ++i) {
        WindowAxis& axis = window.axes[3 - rank + i];
        axis = {0, x.size(i + 2), weights.size(i + 2), strides[i], dilations[i], pads[i]};
        const int64_t stretched = element_count(Shape{axis.output, axis.stride});
        const int64_t full = stretched - axis.stride + extra[i] + 1 +
                             element_count(Shape{axis.kernel - 1, axis.dilation});
        axis.input = full - pads[i] - pads[rank + i];
        if (!wanted.empty() || automatic >= 2) {
            axis.input = wanted.empty() ? stretched : wanted[wanted.size() - rank + i];
            const int64_t total = std::max<int64_t>(full - axis.input, 0);
            axis.pad_begin = automatic == 2 ? total / 2 : total - total / 2;
        }
    }
    return window;
}

std::span<const Operator> convolution_operators() {
    return kConvolutionOperators;
}

}  // namespace opscope::engine
