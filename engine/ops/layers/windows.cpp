#include "engine/ops/layers/windows.h"

#include <algorithm>
#include <limits>

#include "common/text.h"
#include "engine/ops/symbol.h"

namespace opscope::engine {
namespace {

// Far above any real window, and low enough that window arithmetic cannot overflow.
constexpr int64_t kLargest = 1 << 24;

void size_output(WindowAxis& axis, const std::string& auto_pad, int64_t ceil_mode) {
    const bool round_up = ceil_mode != 0 && auto_pad == "NOTSET";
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
    if (round_up && ceil_mode == 1 &&
        (axis.output - 1) * axis.stride >= axis.input + axis.pad_begin) {
        --axis.output;  // the last window would start in the padding
    }
}

}  // namespace

Shape window_list(const Attributes& attributes, std::string_view name, size_t count,
                  int64_t least) {
    const Shape values = attributes.get(name, Shape(count, least));
    require(values.size() == count, "{} has {} values, and needs {}", name, values.size(), count);
    for (const int64_t value : values) {
        require(value >= least && value <= kLargest, "{} holds {}, which is out of range", name,
                value);
    }
    return values;
}

Window read_window(const Attributes& attributes, const TensorType& input, const Shape& kernel,
                   IndexWidth width) {
    const size_t rank = kernel.size();
    require(rank >= 1 && rank <= 3, "only one to three spatial axes are supported");
    require(input.shape.size() == rank + 2, "the input is {}, and must have rank {}", input.text(),
            rank + 2);
    const Shape strides = window_list(attributes, "strides", rank, 1);
    const Shape dilations = window_list(attributes, "dilations", rank, 1);
    const Shape pads = window_list(attributes, "pads", 2 * rank, 0);
    const auto auto_pad = attributes.get<std::string>("auto_pad", "NOTSET");
    Window window{.rank = static_cast<int>(rank)};
    for (size_t i = 0; i < rank; ++i) {
        require(kernel[i] >= 1 && kernel[i] <= kLargest, "the window's size is out of range");
        require(width == IndexWidth::Bits64 ||
                    input.shape[i + 2] <= std::numeric_limits<int32_t>::max() - 4 * kLargest,
                "an axis of {} is too long for index=32; use index=64", input.shape[i + 2]);
        WindowAxis& axis = window.axes[3 - rank + i];
        axis = {input.shape[i + 2], 0,       kernel[i],     strides[i],
                dilations[i],       pads[i], pads[rank + i]};
        size_output(axis, auto_pad, attributes.integer("ceil_mode", 0));
    }
    element_count(kernel);
    return window;
}

Symbol gathered_taps(const Symbol& image, const Window& window, double padding) {
    const int64_t pixels = image.type().count(2, image.rank());
    const int64_t outputs = window.output_pixels();
    const Tensor positions({DType::I64, {window.taps(), outputs}});
    std::ranges::fill(positions.span<int64_t>(), pixels);
    for (int64_t output = 0; output < outputs; ++output) {
        window.for_each_tap(output, [&](int64_t tap, int64_t at) {
            positions.data<int64_t>()[tap * outputs + output] = at;
        });
    }
    const Symbol rows = image.reshape({image.size(0), image.size(1), pixels});
    return concat({rows, image.scalar(padding).expand({image.size(0), image.size(1), 1})}, 2)
        .gather(2, image.constant(positions));
}

Shape image_shape(int64_t batch, int64_t channels, const Window& window) {
    Shape shape = window.list(&WindowAxis::output);
    shape.insert(shape.begin(), {batch, channels});
    return shape;
}

Convolution read_convolution(const Attributes& attributes, const TensorType& input,
                             const Shape& weights, IndexWidth width) {
    require(weights.size() > 2 && element_count(weights) > 0,
            "the weights are {}, and need at least three axes, none of them empty",
            shape_text(weights));
    const Shape kernel(weights.begin() + 2, weights.end());
    require(attributes.get("kernel_shape", kernel) == kernel,
            "kernel_shape does not fit the weights");
    const Window window = read_window(attributes, input, kernel, width);
    const int64_t groups = attributes.integer("group", 1);
    const int64_t channels = input.shape[1];
    require(groups >= 1 && weights[0] % groups == 0 && channels % groups == 0 &&
                channels / groups == weights[1],
            "an input of {} does not fit weights of {} in {} groups; check the shapes of the "
            "model's inputs",
            input.text(), shape_text(weights), groups);
    return {input.shape[0], channels, weights[0], groups, window};
}

}  // namespace opscope::engine
