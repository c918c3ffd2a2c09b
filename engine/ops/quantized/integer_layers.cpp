// With data a, weights w and their zeros, a sum of (a - za)(w - zw) over K terms is
//   sum a w  -  zw sum a  +  za (K zw - sum w),
// whose last term is the column's offset.
#include "engine/ops/quantized/integer_layers.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/core/parallel.h"
#include "engine/cpu/choice.h"
#include "engine/cpu/convolutions/depthwise_lines.h"
#include "engine/cpu/products/dot_tiles.h"
#include "engine/cpu/products/integer_tiles.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/families.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"

namespace opscope::engine {
namespace {

DType result_type(const Context& context) {
    const DType unscaled = context.has(kScales) ? DType::F32 : DType::I32;
    return dtype_from_onnx(context.attributes().integer("to", code_of(unscaled)));
}

simd::Leveling output_leveling(const Context& context) {
    const Attributes& given = context.attributes();
    const bool is_signed = context.out().dtype == DType::I8;
    if (given.has(kCalibrated)) {
        return {given.get("scale", 1.0F), static_cast<int32_t>(given.integer("shift", 0)),
                is_signed};
    }
    return {given.get("output_scale", 1.0F),
            static_cast<int32_t>(std::llrint(given.get("output_zero", 0.0F))), is_signed, true};
}

// A node's way from its sums to its output, which lacks only the addresses of a run.
class Conclusion {
public:
    Conclusion(const Context& context, int64_t width)
        : ending_{.activation = epilogue_of(context.node()).activation,
                  .type = context.out().dtype,
                  .leveling = output_leveling(context),
                  .width = width},
          one_scale_(context.has(kScales) && context.in(kScales).count() == 1) {}

    // `table` is where a batch's own offsets and scales start.
    [[nodiscard]] simd::Ending at(const Buffers& io, int64_t table = 0) const {
        simd::Ending ending = ending_;
        ending.offsets = io.in<int32_t>(kOffsets) + table;
        if (const auto* scales = io.in<float>(kScales)) {
            ending.scale = *scales;
            ending.scales = one_scale_ ? nullptr : scales + table;
        }
        ending.bias = io.in<float>(kBias);
        ending.residual = io.in<float>(kResidual);
        ending.out = io.out();
        return ending;
    }

private:
    simd::Ending ending_;
    bool one_scale_;
};

// Whether the back end's product is taken as it is, even where it saturates.
bool may_saturate(const Context& context) {
    return context.attributes().has(kCalibrated) && !context.attributes().flag("long_sums");
}

Kernel as_int8(Kernel kernel, bool calibrated) {
    kernel.implementation.insert(0, "int8:");
    kernel.keys.emplace_back("kernels");
    if (calibrated) {
        kernel.keys.insert(kernel.keys.end(), {"quant", "weight-bits"});
    }
    return kernel;
}

template <typename Tiles>
Kernel finishing_kernel(const Context& context, const Convolution& problem) {
    const Tiles tiles(problem, context.in(kData).dtype);
    const auto run = [=,
                      conclusion = Conclusion(context, problem.out_channels)](const Buffers& io) {
        const auto* zero = io.in<int32_t>(kDataZero);
        tiles.multiply(io.in(kData), zero == nullptr ? 0 : *zero, io.scratch, conclusion.at(io));
    };
    return as_int8(own::packed_kernel(tiles.name(), run, tiles.scratch_bytes()),
                   context.attributes().has(kCalibrated));
}

// Without patches, and with sums that never leave the cache.
std::optional<Kernel> tiled_kernel(const Context& context, Convolution problem) {
    problem.weights = context.constant(kWeights);
    problem.derived = context.derived();
    const bool is_batch = context.node().op == kIntegerDense && context.in(kWeights).shape[0] != 1;
    if (is_batch || context.has(kWeightZeros)) {
        return std::nullopt;
    }
    switch (own::integer_method_for(problem, context.options(), may_saturate(context))) {
        case own::Method::Dots: return finishing_kernel<own::DotTiles>(context, problem);
        case own::Method::Lines: return finishing_kernel<own::DepthwiseLines>(context, problem);
        case own::Method::Pairs: return finishing_kernel<own::IntegerTiles>(context, problem);
        default: return std::nullopt;
    }
}

// The data is `parts` matrices, each with weights of its own: a batch, or a convolution's groups.
class IntegerKernel {
public:
    // With `side_by_side`, each row of the output holds a row of every part.
    IntegerKernel(const Context& context, bool side_by_side)
        : parts_(context.in(kWeights).shape[0]),
          depth_(context.in(kWeights).shape[1]),
          columns_(context.in(kWeights).shape[2]),
          rows_(context.out().count() / (parts_ * columns_)),
          side_by_side_(side_by_side),
          signed_data_(context.in(kData).dtype == DType::I8),
          calibrated_(context.attributes().has(kCalibrated)),
          conclusion_(context, side_by_side ? parts_ * columns_ : columns_),
          sums_bytes_(aligned_size(context.out().count() * sizeof(int32_t))) {
        const Tensor weights = context.constant(kWeights);
        const DType data = context.in(kData).dtype;
        for (int64_t part = 0; part < parts_ && context.in(kWeights).dtype == DType::I8; ++part) {
            if (!weights.exists()) {
                products_.push_back(varying_integer_product(rows_, depth_, columns_, data));
                continue;
            }
            const Tensor own({DType::I8, {depth_, columns_}},
                             Memory(weights.memory(), weights.data() + part * depth_ * columns_));
            const IntegerProduct problem{rows_, data, own, context.derived()};
            const BackendKind backend = context.options().backend;
            products_.push_back(may_saturate(context) ? backend_of(backend).integer_product(problem)
                                                      : exact_integer_product(problem, backend));
        }
    }

    // Scratch memory holds the sums, and then the products' own.
    [[nodiscard]] Kernel describe() const {
        Kernel kernel =
            as_int8(products_.empty() ? Kernel{"simd:depthwise"} : products_[0], calibrated_);
        kernel.scratch_bytes = aligned_size(sums_bytes_ + kernel.scratch_bytes);
        return kernel;
    }

    void multiply(const Buffers& io, const uint8_t* data) {
        const auto* weights = io.in<int8_t>(kWeights);
        for (int64_t part = 0; part < parts_; ++part) {
            operands_.inputs[kData] = data + part * rows_ * depth_;
            operands_.inputs[kWeights] =
                weights == nullptr ? nullptr : weights + part * depth_ * columns_;
            operands_.outputs[0] = sums(io) + part * rows_ * columns_;
            operands_.scratch = io.scratch + sums_bytes_;
            products_[part].run(operands_);
        }
        finish(io, data);
    }

    static int32_t* sums(const Buffers& io) { return reinterpret_cast<int32_t*>(io.scratch); }

    void finish(const Buffers& io, const uint8_t* data) const {
        // A block stays in the first cache through all the steps of its ending.
        const int64_t most = std::max<int64_t>(2048 / columns_, 1);
        parallel_for(rows_ * parts_, columns_, [&](Share share) {
            for (int64_t row = share.begin; row < share.end;) {
                const int64_t end =
                    std::min({row + most, share.end, own::round_up(row + 1, rows_)});
                finish_rows(io, data, {std::exchange(row, end), end});
            }
        });
    }

private:
    void subtract_weight_zeros(const int32_t* zeros, const uint8_t* data, int32_t* row) const {
        const uint32_t flip = signed_data_ ? 0x80 : 0;
        uint32_t total = 0;
        for (int64_t i = 0; i < depth_; ++i) {
            total += (data[i] ^ flip) - flip;
        }
        for (int64_t i = 0, count = columns_; i < count; ++i) {
            row[i] = static_cast<int32_t>(row[i] - zeros[i] * total);
        }
    }

    // The rows are of one part, and are counted through all.
    void finish_rows(const Buffers& io, const uint8_t* data, own::Interval rows) const {
        const int64_t table = rows.begin / rows_ * columns_;
        for (int64_t row = rows.begin; row < rows.end && io.in(kWeightZeros) != nullptr; ++row) {
            subtract_weight_zeros(io.in<int32_t>(kWeightZeros) + table, data + row * depth_,
                                  sums(io) + row * columns_);
        }
        simd::finish_sums({.values = sums(io) + rows.begin * columns_,
                           .are_integers = true,
                           .stride = columns_,
                           .row = side_by_side_ ? rows.begin % rows_ : rows.begin,
                           .rows = rows.size(),
                           .column = side_by_side_ ? table : 0,
                           .columns = columns_},
                          conclusion_.at(io, side_by_side_ ? 0 : table));
    }

    int64_t parts_;
    int64_t depth_;
    int64_t columns_;
    int64_t rows_;  // of each part
    bool side_by_side_;
    bool signed_data_;
    bool calibrated_;
    Conclusion conclusion_;
    size_t sums_bytes_;
    std::vector<Kernel> products_;
    Buffers operands_{{nullptr, nullptr}, {nullptr}};
};

Types infer_dense(const Context& context) {
    Shape shape = context.in(kData).shape;
    shape.back() = context.in(kWeights).shape[2];
    return {{result_type(context), shape}};
}

Kernel prepare_dense(const Context& context) {
    const Shape& weights = context.in(kWeights).shape;
    if (auto tiled = tiled_kernel(context, {.batch = context.out().count() / weights[2],
                                            .in_channels = weights[1],
                                            .out_channels = weights[2]})) {
        return *std::move(tiled);
    }
    IntegerKernel integers(context, /*side_by_side=*/false);
    Kernel kernel = integers.describe();
    kernel.run = [integers](const Buffers& io) mutable {
        integers.multiply(io, io.in<uint8_t>(kData));
    };
    return kernel;
}

Convolution conv_problem(const Context& context) {
    return read_convolution(context.attributes(), context.in(kData),
                            context.attributes().get<Shape>("weight_shape"), context.index());
}

Types infer_conv(const Context& context) {
    const Convolution conv = conv_problem(context);
    return {{result_type(context), image_shape(conv.batch, conv.out_channels, conv.window)}};
}

// As (group, pixel, tap, channel), padded with the level of zero.
template <typename Index>
void gather_patches(const Convolution& conv, const Buffers& io, uint8_t* patches) {
    const int64_t pixels = conv.batch * conv.window.output_pixels();
    const auto channels = static_cast<Index>(conv.in_channels);
    const auto width = static_cast<Index>(conv.in_channels / conv.groups);
    const int64_t depth = conv.window.taps() * width;
    parallel_for(conv.groups * pixels, depth / 4, [&](Share share) {
        std::fill(patches + share.begin * depth, patches + share.end * depth,
                  *io.in<int32_t>(kDataZero));
        for (int64_t patch = share.begin; patch < share.end; ++patch) {
            const uint8_t* group = io.in<uint8_t>(kData) + patch / pixels * width;
            conv.window.for_each_tap(static_cast<Index>(patch % pixels), [&](Index tap, Index at) {
                std::copy_n(group + at * channels, width, patches + patch * depth + tap * width);
            });
        }
    });
}

template <typename Index>
void convolve_depthwise(const Convolution& conv, bool is_signed, const Buffers& io,
                        std::byte* scratch) {
    const auto channels = static_cast<Index>(conv.in_channels);
    const int64_t taps = conv.window.taps();
    parallel_for(conv.batch * conv.window.output_pixels(), taps * channels, [&](Share share) {
        const auto** rows = reinterpret_cast<const uint8_t**>(scratch) + 2 * taps * share.slot;
        const auto** weights = reinterpret_cast<const int32_t**>(rows + taps);
        for (auto pixel = static_cast<Index>(share.begin); pixel < share.end; ++pixel) {
            size_t count = 0;
            conv.window.for_each_tap(pixel, [&](Index tap, Index at) {
                rows[count] = io.in<uint8_t>(kData) + at * channels;
                weights[count++] = io.in<int32_t>(kWeights) + tap * channels;
            });
            simd::dot_of_levels(rows, is_signed, *io.in<int32_t>(kDataZero), weights, count,
                                IntegerKernel::sums(io) + pixel * channels, channels);
        }
    });
}

Kernel prepare_conv(const Context& context) {
    const Convolution conv = conv_problem(context);
    if (auto tiled = tiled_kernel(context, conv)) {
        return *std::move(tiled);
    }
    IntegerKernel integers(context, /*side_by_side=*/true);
    Kernel kernel = integers.describe();
    if (conv.groups == 1 && conv.window.is_pointwise()) {
        kernel.run = [integers](const Buffers& io) mutable {
            integers.multiply(io, io.in<uint8_t>(kData));
        };
        return kernel;
    }
    const size_t own = kernel.scratch_bytes;
    const bool depthwise = context.in(kWeights).dtype == DType::I32;
    const bool is_signed = context.in(kData).dtype == DType::I8;
    kernel.scratch_bytes += depthwise ? 2 * conv.window.taps() * thread_count() * sizeof(void*)
                                      : element_count(Shape{conv.batch, conv.window.output_pixels(),
                                                            conv.window.taps(), conv.in_channels});
    kernel.implementation = indexed_name(kernel.implementation, context.index());
    kernel.keys.emplace_back("index");
    visit_index(context.index(), [&]<typename Index>(Index) {
        kernel.run = [=](const Buffers& io) mutable {
            if (depthwise) {
                convolve_depthwise<Index>(conv, is_signed, io, io.scratch + own);
                return integers.finish(io, nullptr);
            }
            auto* patches = reinterpret_cast<uint8_t*>(io.scratch + own);
            gather_patches<Index>(conv, io, patches);
            integers.multiply(io, patches);
        };
    });
    return kernel;
}

Cost integer_cost(const Context& context) {
    return {2 * static_cast<double>(context.in(kWeights).shape[1]) *
                static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

Symbol zero_of(const Quantized& operand) {
    require(is_int8(operand.levels.dtype()) &&
                (!operand.zero || operand.zero.dtype() == operand.levels.dtype()),
            "takes u8 or i8 values, and zero points of the same type");
    return (operand.zero ? operand.zero : operand.levels.scalar(0)).cast(DType::I32);
}

// The same levels, counted from 128.
Symbol as_signed(const Symbol& levels) {
    return make("BitwiseXor", {levels, levels.scalar(128)})
        .map("BitCast", {{"to", code_of(DType::I8)}});
}

// The inputs of either operator. `weights` is (parts, depth, columns), and `table` brings a value
// for each column into the shape (parts, columns).
Symbols operands_of(const Quantized& a, const Quantized& b, Symbol weights, const Symbol& bias,
                    const std::function<Symbol(const Symbol&)>& table, bool depthwise = false) {
    const Symbol data_zero = zero_of(a).reshape({});
    Symbol zeros = table(zero_of(b));
    Symbol offsets = table(bias ? bias : data_zero.scalar(0));
    require(offsets.dtype() == DType::I32, "the bias must be i32");
    if (depthwise) {
        weights = weights.cast(DType::I32) - zeros;
        zeros = {};
    } else {
        if (weights.dtype() == DType::U8) {
            weights = as_signed(weights);
            zeros = zeros - 128;
        }
        const Symbol totals = weights.cast(DType::I32).reduce("ReduceSum", {1}, false);
        offsets = offsets + (zeros * static_cast<double>(weights.size(1)) - totals) * data_zero;
        if (zeros.is_constant() && zeros.integers() == Shape(zeros.count())) {
            zeros = {};
        }
    }
    const Symbol scales =
        a.scale ? table(b.scale.cast(DType::F32)) * a.scale.cast(DType::F32).reshape({}) : Symbol();
    return {a.levels, weights, {}, {}, scales, offsets, zeros, data_zero};
}

// For forms that the kernel lacks: a zero or a scale for each row, or an empty operand.
Symbol plain_matmul(const Quantized& a, const Quantized& b, const Symbol& bias) {
    const auto by_row = [](const Symbol& x) {
        return x.rank() == 1 && x.count() > 1 ? x.unsqueeze(1) : x;
    };
    const Symbol sums = matmul(a.levels.cast(DType::I32) - by_row(zero_of(a)),
                               b.levels.cast(DType::I32) - zero_of(b)) +
                        bias;
    return a.scale ? sums.cast(DType::F32) *
                         (by_row(a.scale.cast(DType::F32)) * b.scale.cast(DType::F32))
                   : sums;
}

constexpr auto kIntegerOperators = std::to_array<Operator>({
    Operator{kIntegerConv, 8, 8, "", infer_conv, prepare_conv, integer_cost,
             LayoutRule::ChannelsLast}
        .hidden(),
    Operator{kIntegerDense, 8, 8, "", infer_dense, prepare_dense, integer_cost}.hidden(),
});

}  // namespace

bool is_integer_pair(const Symbol& data, const Symbol& weights, int output_axis) {
    const Quantized* a = data.quantized();
    const Quantized* b = weights.quantized();
    return a != nullptr && b != nullptr && a->scale.count() == 1 &&
           (b->scale.count() == 1 || b->axis == weights.axis(output_axis));
}

Quantized with_signed_levels(const Quantized& weights) {
    return weights.levels.dtype() == DType::U8
               ? Quantized{as_signed(weights.levels), weights.scale, zero_of(weights) - 128}
               : Quantized{weights.levels, weights.scale, zero_of(weights)};
}

Symbol integer_matmul(const Quantized& a, const Quantized& b, const Symbol& bias) {
    if (zero_of(a).count() != 1 || (a.scale && a.scale.count() != 1) || b.levels.rank() < 2 ||
        a.levels.rank() < std::min(b.levels.rank() - 1, 2) || a.levels.count() == 0 ||
        b.levels.count() == 0) {
        return plain_matmul(a, b, bias);
    }
    const int64_t depth = b.levels.size(-2);
    const int64_t columns = b.levels.size(-1);
    require(a.levels.size(-1) == depth,
            "cannot multiply {} by {}; check the shapes of the model's inputs",
            a.levels.type().text(), b.levels.type().text());
    const auto batch_of = [](const Symbol& x) {
        return Shape(x.shape().begin(), x.shape().end() - 2);
    };
    const Shape batch =
        b.levels.rank() == 2 ? Shape{} : broadcast_shapes(batch_of(a.levels), batch_of(b.levels));
    const auto over_batch = [&](const Symbol& x) {
        Shape shape = batch;
        shape.insert(shape.end(), {1, 1});
        return batch.empty() ? x : x.expand(shape);
    };
    const int64_t parts = element_count(batch);
    const auto table = [&](const Symbol& x) {
        return over_batch(x.expand({columns})).reshape({parts, columns});
    };
    return make(kIntegerDense,
                operands_of({over_batch(a.levels), a.scale, a.zero}, b,
                            over_batch(b.levels).reshape({parts, depth, columns}), bias, table));
}

Symbol dynamic_matmul(const Symbol& a, const Quantized& b) {
    const Symbols data = make_all("DynamicQuantizeLinear", {a}, {}, 3);
    return integer_matmul({data[0], data[1], data[2]}, b, {});
}

Symbol integer_convolution(const Quantized& data, const Quantized& weights, const Symbol& bias,
                           AttributeMap attributes) {
    const Convolution conv =
        read_convolution({attributes}, data.levels.type(), weights.levels.shape());
    attributes["weight_shape"] = weights.levels.shape();
    const bool depthwise = conv.is_depthwise();
    const int64_t parts = depthwise ? 1 : conv.groups;
    const int64_t columns = conv.out_channels / parts;
    const Symbol ordered = weights.levels.reshape({parts, columns, weights.levels.size(1), -1})
                               .transpose({0, 3, 2, 1})
                               .reshape({parts, -1, columns});
    const auto table = [&](const Symbol& x) {
        return x.reshape({-1}).expand({conv.out_channels}).reshape({parts, columns});
    };
    return make(kIntegerConv, operands_of(data, weights, ordered, bias, table, depthwise),
                std::move(attributes));
}

std::span<const Operator> integer_operators() {
    return kIntegerOperators;
}

}  // namespace opscope::engine
