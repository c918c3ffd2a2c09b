// Resizing, one axis after another, each by a table of positions and weights.
#include <algorithm>
#include <numeric>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/cpu/signal/interpolation.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

Types infer_resample(const Context& context) {
    context.expect_dtype(DType::F32);
    Shape shape = context.in(0).shape;
    shape[context.axis(0)] = context.attributes().get<Tensor>("positions").shape()[0];
    return {{DType::F32, shape}};
}

// Row `row` of the output, of `inner` elements. A weight of zero reads nothing.
template <typename Index>
void resample_row(const Buffers& io, Index row, const Extent& extent, const Tensor& positions,
                  const Tensor& weights, std::byte* scratch) {
    const auto length = static_cast<Index>(positions.shape()[0]);
    const auto taps = static_cast<Index>(positions.shape()[1]);
    const auto inner = static_cast<Index>(extent.inner);
    const float* in = io.in<float>(0) + row / length * static_cast<Index>(extent.length) * inner;
    const auto** rows = reinterpret_cast<const float**>(scratch);
    auto* used = reinterpret_cast<float*>(rows + taps);
    size_t count = 0;
    float sum = 0;
    for (int64_t tap = int64_t{row % length} * taps, end = tap + taps; tap < end; ++tap) {
        if (const float weight = weights.data<float>()[tap]; weight != 0) {
            rows[count] = in + static_cast<Index>(positions.data<int64_t>()[tap]) * inner;
            sum += weight * *rows[count];
            used[count++] = weight;
        }
    }
    if (inner == 1) {
        io.out<float>()[row] = sum;
    } else {
        simd::weighted_sum(rows, used, count, io.out<float>() + row * inner, inner);
    }
}

Kernel prepare_resample(const Context& context) {
    const Extent extent = extent_around(context.in(0), context.axis(0));
    const auto& positions = context.attributes().get<Tensor>("positions");
    const auto& weights = context.attributes().get<Tensor>("weights");
    const int64_t taps = positions.shape()[1];
    const size_t slot = aligned_size(taps * (sizeof(float*) + sizeof(float)));
    const auto make = [&]<typename Index>(Index) {
        return [=](const Buffers& io) {
            parallel_for(
                extent.outer * positions.shape()[0], extent.inner * taps, [&](Share share) {
                    for (auto row = static_cast<Index>(share.begin); row < share.end; ++row) {
                        resample_row(io, row, extent, positions, weights,
                                     io.scratch + share.slot * slot);
                    }
                });
        };
    };
    return indexed_kernel(context, "simd:resample", make, slot * thread_count());
}

// Resample for f64, which has no kernel.
Symbol weighted_taps(const Symbol& x, int axis, int64_t taps, const Shape& positions,
                     const std::vector<double>& weights) {
    Shape shape{std::ssize(positions) / taps, taps};
    const Symbol read = x.gather(axis, x.constant(Tensor::integers(shape, positions)));
    shape.resize(read.rank() - axis, 1);
    const Symbol factors = x.constant(Tensor::doubles(shape, weights));
    return (where(factors.cast(DType::Bool), read, x.scalar(0)) * factors)
        .reduce("ReduceSum", {axis + 1}, false);
}

struct ResizedAxis {
    int axis = 0;
    int64_t input = 0;
    int64_t output = 0;
    double scale = 1;
    double start = 0;  // of the region of interest
    double end = 1;
    bool in_doubles = false;

    // In the type of the data, as ONNX Runtime and PyTorch have their coordinates.
    [[nodiscard]] double rounded(double x) const { return in_doubles ? x : static_cast<float>(x); }
};

enum class Mode : uint8_t { Nearest, Linear, Cubic };

// Upsample, and Resize in opset 10, had one way to map coordinates.
bool is_early(const Expansion& node) {
    return node.op() == "Upsample" || node.opset() < 11;
}

std::string mapping_of(const Expansion& node) {
    return node.attributes().text("coordinate_transformation_mode",
                                  is_early(node) ? "asymmetric" : "half_pixel");
}

double source_of(const std::string& mapping, const ResizedAxis& axis, int64_t position) {
    const auto x = static_cast<double>(position);
    const auto input = static_cast<double>(axis.input);
    const auto output = static_cast<double>(axis.output);
    const double exact = std::abs(axis.scale * input - output) < 1e-6 ? output : axis.scale * input;
    const auto unscaled = [&](double at) {
        return axis.rounded(axis.rounded(at) / axis.rounded(axis.scale));
    };
    const double centred = axis.rounded(unscaled(x + 0.5) - 0.5);
    if (mapping == "half_pixel" || mapping == "pytorch_half_pixel") {
        return mapping != "half_pixel" && axis.output == 1 ? 0 : centred;
    }
    if (mapping == "half_pixel_symmetric") {
        return centred + input / 2 * (1 - output / exact);
    }
    if (mapping == "align_corners") {
        return output == 1 ? 0 : x * (input - 1) / (output - 1);
    }
    if (mapping == "tf_crop_and_resize") {
        const double along = axis.output == 1 ? 0.5 : x / (output - 1);
        return (axis.start + along * (axis.end - axis.start)) * (input - 1);
    }
    require(mapping == "asymmetric" || mapping == "tf_half_pixel_for_nn",
            "coordinate_transformation_mode='{}' is not valid", mapping);
    return mapping == "asymmetric" ? unscaled(x) : unscaled(x + 0.5);
}

int64_t inside(double position, const ResizedAxis& axis) {
    return std::clamp<int64_t>(convert<int64_t>(position), 0, axis.input - 1);
}

Symbol nearest(const Expansion& node, const Symbol& x, const ResizedAxis& axis,
               const std::vector<double>& sources) {
    const int early = axis.scale < 1 ? 3 : 2;
    const int rounding =
        is_early(node) ? early
                       : node.attributes().choice(
                             "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    Shape positions;
    for (const double source : sources) {
        // In f32, a coordinate that is whole but for rounding is whole.
        const double at = static_cast<float>(source);
        positions.push_back(inside(std::array{std::ceil(at - 0.5), std::floor(at + 0.5),
                                              std::floor(at), std::ceil(at)}[rounding],
                                   axis));
    }
    return x.dtype() == DType::F32
               ? resampled(x, axis.axis, 1, positions, std::vector(positions.size(), 1.0F))
               : x.gather(axis.axis, x.list(positions));
}

Symbol interpolated(const Expansion& node, const Symbol& x, const ResizedAxis& axis, Mode mode,
                    const std::vector<double>& sources) {
    const Attributes& given = node.attributes();
    const double stretch = given.flag("antialias") ? std::min(axis.scale, 1.0) : 1;
    const auto reach = convert<int64_t>(std::ceil((mode == Mode::Linear ? 1 : 2) / stretch));
    require(reach < 1 << 24, "a scale of {} is out of range", axis.scale);
    const double slope = given.get("cubic_coeff_a", -0.75F);
    const bool exclude = given.flag("exclude_outside");
    Shape positions;
    std::vector<double> weights;
    std::vector<double> row(2 * reach);
    for (const double source : sources) {
        for (int64_t tap = 0; tap < 2 * reach; ++tap) {
            const double at = std::floor(source) + static_cast<double>(tap - reach + 1);
            const double distance = std::abs(at - source) * stretch;
            positions.push_back(inside(at, axis));
            row[tap] =
                mode == Mode::Linear ? std::max(1 - distance, 0.0) : cubic_weight(distance, slope);
            row[tap] *= exclude && static_cast<double>(positions.back()) != at ? 0 : 1;
        }
        const double total = std::reduce(row.begin(), row.end());
        for (const double weight : row) {
            weights.push_back(total == 0 ? 0 : weight / total);
        }
    }
    return axis.in_doubles
               ? weighted_taps(x, axis.axis, 2 * reach, positions, weights)
               : resampled(x, axis.axis, 2 * reach, positions, {weights.begin(), weights.end()});
}

std::vector<double> numbers_of(const Symbol& input) {
    return input ? input.elements().to_doubles() : std::vector<double>{};
}

void apply_sizes(const Expansion& node, std::vector<ResizedAxis>& axes) {
    const Shape sizes = node.has(3) ? node.in(3).integers() : Shape{};
    require(sizes.size() == axes.size(), "needs a scale or a size for each of {} axes",
            axes.size());
    element_count(sizes);
    const int policy =
        node.attributes().choice("keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    for (size_t i = 0; i < axes.size(); ++i) {
        axes[i].output = sizes[i];
        axes[i].scale = static_cast<double>(sizes[i]) /
                        static_cast<double>(std::max<int64_t>(axes[i].input, 1));
    }
    if (policy != 0 && !axes.empty()) {
        const auto [least, greatest] = std::ranges::minmax(axes, {}, &ResizedAxis::scale);
        for (ResizedAxis& axis : axes) {
            axis.scale = (policy == 1 ? least : greatest).scale;
            axis.output = convert<int64_t>(axis.scale * static_cast<double>(axis.input) + 0.5);
        }
    }
}

std::vector<ResizedAxis> resized_axes(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Shape named = node.attributes().get("axes", counting(0, x.rank()));
    axis_set(named, x.rank());
    std::vector<ResizedAxis> axes;
    for (const int64_t axis : named) {
        axes.push_back({x.axis(axis), x.size(axis)});
    }
    if (mapping_of(node) == "tf_crop_and_resize") {
        const std::vector<double> region = numbers_of(node.optional(1));
        require(region.size() == 2 * axes.size(), "needs a start and an end for each axis");
        for (size_t i = 0; i < axes.size(); ++i) {
            axes[i].start = region[i];
            axes[i].end = region[axes.size() + i];
        }
    }
    std::vector<double> scales = numbers_of(node.optional(is_early(node) ? 1 : 2));
    for (const float scale : node.attributes().get("scales", std::vector<float>{})) {
        scales.push_back(scale);
    }
    if (node.attributes().has("width_scale")) {
        scales = {1, 1, node.attributes().get<float>("height_scale"),
                  node.attributes().get<float>("width_scale")};
    }
    if (scales.empty()) {
        apply_sizes(node, axes);
    }
    for (size_t i = 0; i < scales.size(); ++i) {
        require(scales.size() == axes.size() && scales[i] > 0,
                "needs a positive scale for each of {} axes", axes.size());
        axes[i].scale = scales[i];
        axes[i].output =
            convert<int64_t>(static_cast<float>(scales[i] * static_cast<double>(axes[i].input)));
    }
    return axes;
}

Symbols expand_resize(const Expansion& node) {
    const int chosen = node.attributes().choice("mode", "nearest linear cubic bilinear");
    const auto mode = static_cast<Mode>(chosen == 3 ? 1 : chosen);
    const DType dtype = node.in(0).dtype();
    const bool keeps_type = dtype == DType::F64 || (mode == Mode::Nearest && !is_int8(dtype));
    Symbol x = keeps_type ? node.in(0) : node.in(0).cast(DType::F32);
    const std::string mapping = mapping_of(node);
    std::vector<ResizedAxis> axes = resized_axes(node);
    std::ranges::reverse(axes);  // the inner axes have the shortest rows, so they go first
    Symbol outside;
    for (ResizedAxis& axis : axes) {
        axis.in_doubles = dtype == DType::F64 && mode != Mode::Nearest;
        require(axis.input > 0 || axis.output == 0, "cannot enlarge an empty axis");
        std::vector<double> sources;
        Shape beyond;
        bool same = axis.input == axis.output;
        for (const int64_t position : counting(0, axis.output)) {
            const double source = sources.emplace_back(source_of(mapping, axis, position));
            same = same && source == static_cast<double>(position);
            beyond.push_back(source < 0 || source > static_cast<double>(axis.input - 1) ? 1 : 0);
        }
        if (!same) {
            x = mode == Mode::Nearest ? nearest(node, x, axis, sources)
                                      : interpolated(node, x, axis, mode, sources);
        }
        if (mapping == "tf_crop_and_resize" && !same) {
            outside = x.list(beyond).along(axis.axis, x.rank()) + outside;
        }
    }
    if (outside) {
        x = where(outside.cast(DType::Bool),
                  x.scalar(node.attributes().get("extrapolation_value", 0.0F)), x);
    }
    return {(is_integer(dtype) && mode != Mode::Nearest ? x.map("Round") : x).cast(dtype)};
}

constexpr auto kResizeOperators = std::to_array<Operator>({
    Operator{"Resample", 1, 1, "", infer_resample, prepare_resample, cost_per_element<2>,
             LayoutRule::Follows}
        .hidden(),
    composite("Resize", 1, 4,
              "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside "
              "extrapolation_value keep_aspect_ratio_policy mode nearest_mode",
              expand_resize, Takes::WideTypes),
    composite("Upsample", 1, 2, "height_scale mode scales width_scale", expand_resize,
              Takes::WideTypes),
});

}  // namespace

Symbol resampled(const Symbol& x, int axis, int64_t taps, const Shape& positions,
                 const std::vector<float>& weights) {
    if (x.dtype() == DType::F64) {
        return weighted_taps(x, axis, taps, positions, {weights.begin(), weights.end()});
    }
    const Shape shape{std::ssize(positions) / taps, taps};
    return x.map("Resample", {{"axis", axis},
                              {"positions", Tensor::integers(shape, positions)},
                              {"weights", Tensor::floats(shape, weights)}});
}

std::span<const Operator> resize_operators() {
    return kResizeOperators;
}

}  // namespace opscope::engine
