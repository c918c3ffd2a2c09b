// The backward operators of products, convolutions, pooling and the normalisations.
#include "engine/core/random.h"
#include "engine/cpu/checks/probes.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/cpu/training/library_gradients.h"
#include "engine/ops/layers/windows.h"
#include "engine/ops/problems.h"
#include "engine/ops/training/backward.h"

namespace opscope::engine {
namespace {

// With the types of a node's tensors, these tell its problem from others.
uint64_t settings_hash(const Convolution& problem) {
    return problem_hash(problem.window, problem.groups);
}

uint64_t settings_hash(const PoolingGradient& problem) {
    return problem_hash(problem.window, static_cast<uint64_t>(problem.kind));
}

uint64_t settings_hash(const Normalization& problem) {
    return problem_hash(std::array{problem.outer, problem.length, problem.inner});
}

bool agrees_with_own(const Context& context, const Kernel& kernel, uint64_t settings,
                     const std::function<Kernel()>& own) {
    uint64_t hash = problem_hash(context.out().shape, seed_for(settings, context.node().op));
    for (int i = 0; i < context.input_count(); ++i) {
        hash = problem_hash(context.in(i).shape, hash);
    }
    return passes(kernel, hash, [&] {
        Types inputs;
        Types outputs;
        for (int i = 0; i < context.input_count(); ++i) {
            inputs.push_back(context.in(i));
        }
        for (int i = 0; i < std::ssize(context.node().outputs); ++i) {
            outputs.push_back(context.has_output(i) ? context.out(i) : TensorType{DType::F32, {0}});
        }
        return agree(kernel, own(), inputs, outputs);
    });
}

// oneDNN's kernel if the build asks for it and it has a sound one, and otherwise the project's own.
template <typename Problem>
Kernel chosen(const Context& context, const Problem& problem,
              std::optional<Kernel> (*GradientLibrary::*tuned)(const Problem&),
              Kernel (*own)(const Problem&, IndexWidth)) {
    std::optional<Kernel> kernel;
    if (const GradientLibrary* library = onednn::gradient_library();
        library != nullptr && context.options().backend == BackendKind::OneDnn) {
        kernel = (library->*tuned)(problem);
    }
    const auto make_own = [&] { return own(problem, context.index()); };
    Kernel result = kernel && agrees_with_own(context, *kernel, settings_hash(problem), make_own)
                        ? std::move(*kernel)
                        : make_own();
    std::erase(result.keys, "backend");
    result.keys.emplace_back("backend");
    return result;
}

TensorType declared(const Context& context) {
    return {DType::F32, context.attributes().get<Shape>("shape")};
}

Types infer_declared(const Context& context) {
    context.expect_dtype(DType::F32);
    return {declared(context)};
}

Types infer_like_data(const Context& context) {
    context.expect_dtype(DType::F32);
    return {context.in(1)};
}

Types infer_product(const Context& context) {
    const Product problem = transposed_product(context);
    Shape shape = broadcast_shapes(problem.a_batch, problem.b_batch);
    shape.insert(shape.end(), {problem.rows, problem.columns});
    return {{DType::F32, shape}};
}

Kernel prepare_product(const Context& context) {
    return product_kernel(transposed_product(context), context.options());
}

Cost product_cost(const Context& context) {
    return {2 * static_cast<double>(transposed_product(context).depth) *
                static_cast<double>(context.out().count()),
            touched_bytes(context)};
}

Kernel prepare_conv_data(const Context& context) {
    return chosen(context,
                  read_convolution(context.attributes(), declared(context), context.in(1).shape,
                                   context.index()),
                  &GradientLibrary::convolution_data, openblas::convolution_data_gradient);
}

Kernel prepare_conv_weights(const Context& context) {
    return chosen(context,
                  read_convolution(context.attributes(), context.in(1), declared(context).shape,
                                   context.index()),
                  &GradientLibrary::convolution_weights, openblas::convolution_weight_gradient);
}

Cost conv_cost(const Context& context) {
    const TensorType& weights = context.node().op == kConvGradData ? context.in(1) : context.out();
    return {2 * static_cast<double>(weights.count(1, weights.rank())) *
                static_cast<double>(context.in(0).count()),
            touched_bytes(context)};
}

PoolingGradient pooling_problem(const Context& context) {
    using Kind = PoolingGradient::Kind;
    const Attributes& given = context.attributes();
    const TensorType& x = context.out();
    PoolingGradient problem{
        x.shape[0], x.shape[1],
        read_window(given, x, given.get<Shape>("kernel_shape"), context.index())};
    if (given.flag("sum")) {
        problem.kind = Kind::Sum;
    } else if (context.node().op == kAveragePoolGrad) {
        problem.kind = given.flag("count_include_pad") ? Kind::PaddedAverage : Kind::Average;
    }
    return problem;
}

Kernel prepare_pool(const Context& context) {
    return chosen(context, pooling_problem(context), &GradientLibrary::pooling, pooling_gradient);
}

Cost pool_cost(const Context& context) {
    return {static_cast<double>(pooling_problem(context).window.taps()) *
                static_cast<double>(context.in(0).count()),
            touched_bytes(context)};
}

float epsilon_of(const Context& context) {
    return context.attributes().get("epsilon", 1e-5F);
}

Normalization batch_problem(const Context& context) {
    const TensorType& x = context.in(0);
    return {x.shape[0], x.count(2, x.rank()), x.shape[1], epsilon_of(context)};
}

Types infer_batch_norm(const Context& context) {
    context.expect_dtype(DType::F32);
    const TensorType channels{DType::F32, {context.in(0).shape[1]}};
    for (int i = context.node().op == kBatchNormGrad ? 2 : 1; i < context.input_count(); ++i) {
        require(context.in(i) == channels,
                "input {} is {}, and must have one value for each of {} channels", i,
                context.in(i).text(), channels.shape[0]);
    }
    return {context.in(0), channels, channels};
}

Kernel prepare_batch_norm(const Context& context) {
    return chosen(context, batch_problem(context), &GradientLibrary::batch_norm_training,
                  batch_norm_training);
}

Kernel prepare_batch_norm_gradient(const Context& context) {
    return chosen(context, batch_problem(context), &GradientLibrary::batch_norm,
                  batch_norm_gradient);
}

Types infer_layer_norm(const Context& context) {
    context.expect_dtype(DType::F32);
    return {context.in(1), context.in(2), context.in(2)};
}

Kernel prepare_layer_norm(const Context& context) {
    const TensorType& x = context.in(1);
    const int axis = context.axis(-1);
    return chosen(context,
                  Normalization{x.count(0, axis), x.count(axis, x.rank()), 1, epsilon_of(context)},
                  &GradientLibrary::layer_norm, layer_norm_gradient);
}

Kernel prepare_softmax(const Context& context) {
    const auto [outer, length, inner] = extent_around(context.in(1), context.axis(-1));
    return chosen(context, Normalization{outer, length, inner}, &GradientLibrary::softmax,
                  softmax_gradient);
}

// For channels-last images, oneDNN has only a reference kernel on most processors.
Kernel prepare_response(const Context& context) {
    const Attributes& given = context.attributes();
    const int64_t channels = context.out().shape[1];
    return local_response_gradient(
        {context.out().count() / channels, channels, given.get<int64_t>("size"),
         given.get("alpha", 1e-4F), given.get("beta", 0.75F), given.get("bias", 1.0F)},
        context.index());
}

constexpr LayoutRule kImages = LayoutRule::ChannelsLast;

constexpr auto kBackwardLayerOperators = std::to_array<Operator>({
    training_row(kAveragePoolGrad, 1, 1, infer_declared, prepare_pool, pool_cost)
        .with(kImages, 0b1),
    training_row(kBatchNormGrad, 5, 5, infer_batch_norm, prepare_batch_norm_gradient,
                 cost_per_element<9>)
        .with(kImages, 0b11),
    training_row(kBatchNormTraining, 3, 3, infer_batch_norm, prepare_batch_norm,
                 cost_per_element<7>)
        .with(kImages, 0b1),
    training_row(kConvGradData, 2, 2, infer_declared, prepare_conv_data, conv_cost)
        .with(kImages, 0b1),
    training_row(kConvGradWeights, 2, 2, infer_declared, prepare_conv_weights, conv_cost)
        .with(kImages, 0b11, /*result=*/false),
    training_row(kLayerNormGrad, 3, 3, infer_layer_norm, prepare_layer_norm, cost_per_element<16>),
    training_row(kLrnGrad, 2, 2, infer_like_data, prepare_response, cost_per_element<20>)
        .with(kImages, 0b11),
    training_row(kMatMulTransposed, 2, 2, infer_product, prepare_product, product_cost),
    training_row(kMaxPoolGrad, 2, 2, infer_like_data, prepare_pool, pool_cost).with(kImages, 0b11),
    training_row(kSoftmaxGrad, 2, 2, infer_like_data, prepare_softmax, cost_per_element<4>),
});

}  // namespace

Product transposed_product(const Context& context) {
    Shape a = context.in(0).shape;
    Shape b = context.in(1).shape;
    const size_t rank = std::max(a.size(), b.size());
    a.insert(a.begin(), rank - a.size(), 1);
    b.insert(b.begin(), rank - b.size(), 1);
    const bool a_transposed = context.attributes().flag("transA");
    const bool b_transposed = context.attributes().flag("transB");
    return {.rows = a[rank - (a_transposed ? 1 : 2)],
            .depth = a[rank - (a_transposed ? 2 : 1)],
            .columns = b[rank - (b_transposed ? 2 : 1)],
            .a_batch = {a.begin(), a.end() - 2},
            .b_batch = {b.begin(), b.end() - 2},
            .a_transposed = a_transposed,
            .b_transposed = b_transposed,
            .operands = context.in(0).dtype};
}

std::span<const Operator> backward_layer_operators() {
    return kBackwardLayerOperators;
}

}  // namespace opscope::engine
