// The GPU's floating-point convolutions, forward and backward.
#include <numeric>

#include "engine/cuda/layers.h"
#include "engine/ops/fused.h"
#include "engine/ops/layers/windows.h"
#include "engine/ops/problems.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

// Without tensor cores, cuDNN's fast kernels take channels first. So in true f32 a convolution of
// one tap, which is a product as it lies, goes to cuBLAS, and the images of any other are turned.
// A depthwise one does too little arithmetic to repay that.
bool is_true_f32(const gpu::Convolution& problem) {
    return problem.type == gpu::Type::F32 && !problem.tf32;
}

bool is_product(const gpu::Convolution& problem) {
    return is_true_f32(problem) && problem.groups == 1 &&
           std::ranges::all_of(problem.images.axes, [](const WindowAxis& axis) {
               return axis.kernel == 1 && axis.stride == 1 && axis.input == axis.output &&
                      axis.pad_begin == 0;
           });
}

bool wants_channels_first(const gpu::Convolution& problem) {
    const bool depthwise = problem.groups > 1 && problem.groups == problem.images.channels;
    return is_true_f32(problem) && !is_product(problem) && !depthwise;
}

gpu::Product as_product(const gpu::Convolution& problem) {
    const int64_t pixels = problem.images.output_pixels();
    const int64_t in = problem.images.channels;
    const int64_t out = problem.out_channels;
    if (problem.pass == gpu::Pass::Forward) {
        return {.rows = pixels, .depth = in, .columns = out, .b_transposed = true};
    }
    if (problem.pass == gpu::Pass::DataGradient) {
        return {.rows = pixels, .depth = out, .columns = in};
    }
    return {.rows = out, .depth = pixels, .columns = in, .a_transposed = true};
}

// f32 images, between the plan's layout and cuDNN's.
struct Planes {
    int64_t batch = 0;
    int64_t channels = 0;
    int64_t pixels = 0;

    [[nodiscard]] bool lie_alike() const { return channels == 1 || pixels == 1; }

    [[nodiscard]] Slot turned(const Slot& images, Recipe& recipe) const {
        return lie_alike() ? images
                           : recipe.gathered(images, {DType::F32, {batch, channels, pixels}},
                                             {channels * pixels, 1, channels});
    }

    void add_turned_back(const gpu::Convolution& problem, const std::vector<Slot>& inputs,
                         const Slot& result, Recipe& recipe) const {
        if (lie_alike()) {
            return recipe.add(problem, inputs, {result});
        }
        const int64_t size = channels * pixels;
        const Slot planes = recipe.scratch(batch * size * sizeof(float));
        recipe.add(problem, inputs, {planes});
        recipe.add(gpu::Copy{{batch, pixels, channels},
                             sizeof(float),
                             {{size, channels, 1}},
                             {{size, 1, pixels}}},
                   {planes}, {result});
    }
};

// From the two operands that the pass names. Images are channels-last on both sides.
void add_pass(const gpu::Convolution& problem, const Slot& first, const Slot& second,
              const Slot& result, Recipe& recipe) {
    const bool of_weights = problem.pass == gpu::Pass::WeightGradient;
    if (!problem.channels_first) {
        return is_product(problem)
                   ? recipe.add(as_product(problem),
                                {of_weights ? second : first, of_weights ? first : second},
                                {result})
                   : recipe.add(problem, {first, second}, {result});
    }
    const gpu::Images& images = problem.images;
    const Planes in{images.batch, images.channels, images.per_image(&WindowAxis::input)};
    const Planes out{images.batch, problem.out_channels, images.per_image(&WindowAxis::output)};
    if (of_weights) {
        recipe.add(problem, {in.turned(first, recipe), out.turned(second, recipe)}, {result});
    } else if (problem.pass == gpu::Pass::Forward) {
        out.add_turned_back(problem, {in.turned(first, recipe), second}, result, recipe);
    } else {
        in.add_turned_back(problem, {out.turned(first, recipe), second}, result, recipe);
    }
}

// Whether cuDNN takes the weights as a model has them, and not as (out channel, tap, in channel).
bool takes_plain_weights(const gpu::Convolution& problem) {
    return problem.channels_first || problem.images.taps() == 1 ||
           problem.images.channels == problem.groups;
}

Slot filter_of(const Context& context, Recipe& recipe, const gpu::Convolution& problem) {
    const int64_t taps = problem.images.taps();
    const TensorType& given = context.in(kWeights);
    const TensorType type{given.dtype, {given.shape[0], taps, given.shape[1]}};
    const Shape strides{taps * given.shape[1], 1, taps};
    const Tensor constant = context.constant(kWeights);
    if (takes_plain_weights(problem)) {
        return recipe.input(kWeights);
    }
    if (!constant.exists()) {
        return recipe.gathered(recipe.input(kWeights), type, strides);
    }
    return Slot::of(weights_on_gpu(constant, "filter", [&] {
        return evaluate(copy_kernel(type, strides, 0, IndexWidth::Bits64), {constant}, type);
    }));
}

// cuDNN pads both sides alike, so any other padding becomes part of the images.
class Padding {
public:
    Padding(const Context& context, gpu::Images& images, DType dtype)
        : needed_(!images.is_symmetric()), inside_(type_of(images, dtype)) {
        Shape before(inside_.rank());
        for (size_t i = 0; i < images.axes.size() && needed_; ++i) {
            WindowAxis& axis = images.axes[i];
            before[i + 1] = std::exchange(axis.pad_begin, 0);
            axis.input += before[i + 1] + std::exchange(axis.pad_end, 0);
        }
        whole_ = type_of(images, dtype);
        if (context.index() == IndexWidth::Bits32 && whole_.count() > INT32_MAX) {
            throw NotOnGpu();
        }
        within_.strides = whole_.strides();
        within_.offset =
            std::inner_product(before.begin(), before.end(), within_.strides.begin(), int64_t{0});
    }

    [[nodiscard]] Slot added_to(const Slot& data, Recipe& recipe) const {
        if (!needed_) {
            return data;
        }
        Slot copy = recipe.scratch(whole_.bytes());
        recipe.zero(copy, whole_);
        recipe.add(gpu::Copy{inside_.shape, size_of(inside_.dtype), within_, {inside_.strides()}},
                   {data}, {copy});
        return copy;
    }

    // Gives the output what lies inside the images that `problem` computes.
    void add_cropped(const gpu::Convolution& problem, const Slot& gradient, const Slot& filter,
                     Recipe& recipe) const {
        const Slot whole = needed_ ? recipe.scratch(whole_.bytes()) : Recipe::output();
        add_pass(problem, gradient, filter, whole, recipe);
        if (needed_) {
            recipe.add(
                gpu::Copy{inside_.shape, size_of(inside_.dtype), {inside_.strides()}, within_},
                {whole}, {Recipe::output()});
        }
    }

private:
    static TensorType type_of(const gpu::Images& images, DType dtype) {
        const auto& [z, y, x] = images.axes;
        return {dtype, {images.batch, z.input, y.input, x.input, images.channels}};
    }

    bool needed_;
    TensorType inside_;
    TensorType whole_;
    gpu::Access within_;
};

gpu::Convolution problem_of(const Context& context, const TensorType& data, const Shape& weights,
                            gpu::Pass pass, gpu::Type type = gpu::Type::F32) {
    const Convolution conv = read_convolution(context.attributes(), data, weights, context.index());
    gpu::Convolution problem{{conv.batch, conv.in_channels, conv.window.axes},
                             conv.out_channels,
                             conv.groups,
                             type,
                             context.options().tf32 && the_card().has_tf32,
                             pass};
    problem.channels_first = wants_channels_first(problem);
    return problem;
}

gpu::Convolution forward_problem(const Context& context, gpu::Type type) {
    return problem_of(context, context.in(kData), context.in(kWeights).shape, gpu::Pass::Forward,
                      type);
}

// bf16 needs sm_80, and cuDNN does not have it for every shape.
bool has_bf16_kernel(const Context& context) {
    gpu::Convolution problem = forward_problem(context, gpu::Type::BF16);
    const Padding padding(context, problem.images, DType::BF16);
    return the_gpu().prepare(problem, 64).has_value();
}

void convolve(const Context& context, Recipe& recipe) {
    const bool emulated = context.in(kData).dtype == DType::BF16 && !has_bf16_kernel(context);
    const DType dtype = emulated ? DType::F32 : context.in(kData).dtype;
    gpu::Convolution problem = forward_problem(context, real_type(dtype, recipe));
    Slot data = recipe.input(kData);
    Slot filter = filter_of(context, recipe, problem);
    if (emulated) {
        data = widened(recipe, data, context.in(kData));
        filter = widened(recipe, filter, context.in(kWeights));
    }
    data = Padding(context, problem.images, dtype).added_to(data, recipe);
    const Slot sums = dtype == DType::F32 ? Recipe::output()
                                          : recipe.scratch(context.out().count() * size_of(dtype));
    add_pass(problem, data, filter, sums, recipe);
    add_epilogue(context, recipe, sums, problem.type, problem.out_channels);
    if (context.constant(kWeights).exists()) {
        recipe.depends_on("quant");
    }
}

void data_gradient(const Context& context, Recipe& recipe) {
    gpu::Convolution problem =
        problem_of(context, context.out(), context.in(kWeights).shape, gpu::Pass::DataGradient);
    const Padding padding(context, problem.images, DType::F32);
    padding.add_cropped(problem, recipe.input(0), filter_of(context, recipe, problem), recipe);
    recipe.depends_on("tf32");
}

void weight_gradient(const Context& context, Recipe& recipe) {
    const Shape& weights = context.out().shape;
    gpu::Convolution problem =
        problem_of(context, context.in(1), weights, gpu::Pass::WeightGradient);
    const Slot data =
        Padding(context, problem.images, DType::F32).added_to(recipe.input(1), recipe);
    const int64_t taps = problem.images.taps();
    const bool in_order = takes_plain_weights(problem);
    const Slot filter = in_order ? Recipe::output() : recipe.scratch(context.out().bytes());
    add_pass(problem, data, recipe.input(0), filter, recipe);
    if (!in_order) {
        const int64_t size = weights[1] * taps;
        recipe.add(gpu::Copy{{weights[0], weights[1], taps},
                             sizeof(float),
                             {{size, taps, 1}},
                             {{size, 1, weights[1]}}},
                   {filter}, {Recipe::output()});
    }
    recipe.depends_on("tf32");
}

constexpr auto kGpuConvolutionOperators = std::to_array<GpuOperator>({
    {"Conv", convolve},
    {kConvGradData, data_gradient},
    {kConvGradWeights, weight_gradient},
    {kFusedConv, convolve},
});

}  // namespace

std::span<const GpuOperator> gpu_convolution_operators() {
    return kGpuConvolutionOperators;
}

}  // namespace opscope::engine
