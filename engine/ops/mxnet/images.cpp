// Operators that pad, resize or sample images, and those that pool regions of them.
#include <algorithm>
#include <cmath>

#include "engine/ops/mxnet/families.h"
#include "engine/ops/mxnet/weights.h"

namespace opscope::engine::mxnet {
namespace {

Symbols pad(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const size_t rank = data.rank();
    const Shape widths = settings.per_axis("pad_width", 2 * rank, 0);
    Shape pads(2 * rank);
    for (size_t i = 0; i < rank; ++i) {
        pads[i] = widths[2 * i];
        pads[rank + i] = widths[2 * i + 1];
    }
    return {make("Pad", {data, data.list(pads), data.scalar(settings.number("constant_value", 0))},
                 {{"mode", settings.word("mode", "constant edge reflect")}})};
}

Symbol resized(const Symbol& data, int64_t height, int64_t width, AttributeMap attributes) {
    data.expect_rank(4);
    return make("Resize",
                {data, Symbol(), Symbol(), data.list({data.size(0), data.size(1), height, width})},
                std::move(attributes));
}

// A deconvolution of each channel, whose weights the model holds.
Symbol upsample_bilinear(const Expansion& node, int64_t scale) {
    const Symbol& data = node.in(0);
    const int64_t kernel = 2 * scale - scale % 2;
    const Spread spread{1.0F / 4, 0.01F};  // four weights meet in each result
    return make(
        "ConvTranspose",
        {data, parameter(node, 1, {data.size(1), 1, kernel, kernel}, spread, data.dtype())},
        {{"strides", Shape(2, scale)}, {"pads", Shape(4, scale / 2)}, {"group", data.size(1)}});
}

Symbols upsample(const Expansion& node) {
    const Settings settings(node.attributes());
    const int64_t scale = settings.positive("scale");
    node.in(0).expect_rank(4);
    if (settings.word("sample_type", "nearest bilinear") == "bilinear") {
        return {upsample_bilinear(node, scale)};
    }
    Symbols parts;
    for (const Symbol& input : node.inputs()) {
        parts.push_back(resized(input, element_count(Shape{node.in(0).size(2), scale}),
                                element_count(Shape{node.in(0).size(3), scale}),
                                {{"coordinate_transformation_mode", std::string("asymmetric")},
                                 {"nearest_mode", std::string("floor")}}));
    }
    return {settings.word("multi_input_mode", "concat sum") == "sum" ? make("Sum", parts)
                                                                     : concat(parts, 1)};
}

int64_t resized_side(const Expansion& node, int axis, const std::string& name) {
    const Settings settings(node.attributes());
    const std::string mode =
        settings.word("mode", "size like odd_scale to_even_down to_even_up to_odd_down to_odd_up");
    const int64_t side = node.in(0).size(axis);
    if (mode == "like") {
        return node.in(1).size(axis);
    }
    if (mode.starts_with("to_")) {
        const bool stays = (side % 2 == 0) == mode.starts_with("to_even");
        return stays ? side : side + (mode.ends_with("up") ? 1 : -1);
    }
    if (mode == "size" && !settings.has("scale_" + name)) {
        return settings.positive(name, 1);
    }
    const int64_t odd = mode == "odd_scale" ? side % 2 : 0;
    const float scaled = static_cast<float>(side - odd) * settings.real("scale_" + name);
    require(scaled >= 0 && scaled < 0x1p31F, "scale_{} is out of range", name);
    return static_cast<int64_t>(scaled) + odd;
}

Symbols resize_bilinear(const Expansion& node) {
    const bool corners = Settings(node.attributes()).flag("align_corners", true);
    return {resized(node.in(0), resized_side(node, 2, "height"), resized_side(node, 3, "width"),
                    {{"mode", std::string("linear")},
                     {"coordinate_transformation_mode",
                      std::string(corners ? "align_corners" : "half_pixel")}})};
}

// Each column averages one of `bins` runs, which overlap where they do not divide the size.
Tensor averaging_matrix(int64_t size, int64_t bins) {
    Tensor matrix({DType::F64, {size, bins}});
    std::ranges::fill(matrix.span<double>(), 0);
    for (int64_t bin = 0; bin < bins; ++bin) {
        const int64_t begin = bin * size / bins;
        const int64_t end = ((bin + 1) * size + bins - 1) / bins;
        for (int64_t i = begin; i < end; ++i) {
            matrix.data<double>()[i * bins + bin] = 1 / static_cast<double>(end - begin);
        }
    }
    return matrix;
}

Symbols adaptive_average(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    data.expect_rank(4);
    const Shape bins = settings.tuple("output_size").size() == 1
                           ? Shape(2, settings.per_axis("output_size", 1, 1)[0])
                           : settings.per_axis("output_size", 2, 1);
    if (data.size(2) % bins[0] == 0 && data.size(3) % bins[1] == 0) {
        const Shape window{data.size(2) / bins[0], data.size(3) / bins[1]};
        return {data.map("AveragePool", {{"kernel_shape", window}, {"strides", window}})};
    }
    const auto matrix = [&](int i) {
        return node.constant(averaging_matrix(data.size(2 + i), bins[i])).cast(data.dtype());
    };
    return {matmul(matrix(0).transpose({1, 0}), matmul(data, matrix(1)))};
}

Symbols sample_bilinear(const Expansion& node) {
    return {make("GridSample", {node.in(0), node.in(1).move_axis(1, -1)}, {{"align_corners", 1}})};
}

// Regions are rows of an image's number and four corners. One of no image gives zeros.
Symbols pool_regions(const Expansion& node) {
    const Settings settings(node.attributes());
    const Symbol& data = node.in(0);
    const Symbol& regions = node.in(1);
    data.expect_rank(4);
    require(regions.rank() == 2 && regions.size(1) == 5, "regions must be rows of 5 values, not {}",
            regions.type().text());
    require(!settings.flag("position_sensitive"), "position_sensitive is not supported");
    const Shape bins = settings.per_axis("pooled_size", 2, 1);
    const float scale = settings.real("spatial_scale");
    const Symbol given = regions.slice(1, 0, 1).cast(DType::I64);
    const Symbol images = clipped_indices(given, data.size(0));
    const Symbol corners = regions.slice(1, 1, 5);
    Symbol pooled;
    if (op_of(node) == "ROIPooling") {
        pooled = make("MaxRoiPool", {data, concat({images.cast(regions.dtype()), corners}, 1)},
                      {{"pooled_shape", bins}, {"spatial_scale", scale}});
    } else {
        const int64_t samples = std::max<int64_t>(settings.integer("sample_ratio", 0), 0);
        const std::string mode = settings.flag("aligned") ? "half_pixel" : "output_half_pixel";
        pooled = make("RoiAlign", {data, corners, images.squeeze(1)},
                      {{"output_height", bins[0]},
                       {"output_width", bins[1]},
                       {"spatial_scale", scale},
                       {"sampling_ratio", samples},
                       {"coordinate_transformation_mode", mode}});
    }
    return {where(make("Equal", {given, images}).along(0, 4), pooled, pooled.scalar(0))};
}

constexpr std::array kImageRows{
    composite("mxnet.BilinearSampler", 2, 2, "", sample_bilinear),
    composite("mxnet.Pad", 1, 1, "mode pad_width constant_value", pad),
    composite("mxnet.ROIPooling", 2, 2, "pooled_size spatial_scale", pool_regions),
    composite("mxnet.UpSampling", 1, kAnyNumber, "scale num_filter sample_type multi_input_mode",
              upsample),
    composite("mxnet._contrib_AdaptiveAvgPooling2D", 1, 1, "output_size", adaptive_average),
    composite("mxnet._contrib_BilinearResize2D", 1, 2,
              "height width scale_height scale_width mode align_corners", resize_bilinear),
    composite("mxnet._contrib_ROIAlign", 2, 2,
              "pooled_size spatial_scale sample_ratio position_sensitive aligned", pool_regions),
};

}  // namespace

std::span<const Operator> image_rows() {
    return kImageRows;
}

}  // namespace opscope::engine::mxnet
