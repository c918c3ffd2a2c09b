// The layers of a training step as oneDNN primitives.
#include "engine/cpu/training/library_gradients.h"

#ifdef OPSCOPE_WITH_ONEDNN

#include <oneapi/dnnl/dnnl.hpp>

namespace opscope::engine::onednn {
namespace {

using Desc = dnnl::memory::desc;
using dnnl::prop_kind;

constexpr auto kF32 = dnnl::memory::data_type::f32;
constexpr auto kDirect = dnnl::algorithm::convolution_direct;
// A descriptor that oneDNN cannot make is then empty, and no exception is thrown.
constexpr bool kMayFail = true;

const dnnl::engine& cpu() {
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return engine;
}

dnnl::primitive_attr settings() {
    dnnl::primitive_attr result;
    result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    result.set_fpmath_mode(dnnl::fpmath_mode::strict);
    return result;
}

Desc dense(const Shape& shape, Layout layout = Layout::Plain) {
    return {shape, kF32, TensorType{.shape = shape, .layout = layout}.strides()};
}

bool is_tuned(const dnnl::primitive_desc_base& desc) {
    return desc && std::string_view(desc.impl_info_str()).find("ref") == std::string_view::npos;
}

// Where an argument lies when a kernel runs.
struct Place {
    enum class Kind : uint8_t { Input, Output, Scratch };

    Kind kind = Kind::Input;
    size_t at = 0;
};

Place input(size_t i) {
    return {Place::Kind::Input, i};
}

Place output(size_t i) {
    return {Place::Kind::Output, i};
}

// Primitives that run one after another.
class Program {
public:
    Place room(const Desc& desc) {
        return {Place::Kind::Scratch,
                std::exchange(scratch_bytes_, scratch_bytes_ + aligned_size(desc.get_size()))};
    }

    // The descriptor knows the layout of each argument, by its role.
    void add(const dnnl::primitive_desc_base& desc, std::vector<std::pair<int, Place>> arguments) {
        arguments.emplace_back(DNNL_ARG_SCRATCHPAD, room(desc.scratchpad_desc()));
        Call call{dnnl::primitive(desc.get())};
        for (const auto& [role, place] : arguments) {
            const Desc layout = desc.query_md(dnnl::query::exec_arg_md, role);
            call.memories.emplace_back(dnnl::memory(layout, cpu(), nullptr), place);
            call.arguments.push_back({role, call.memories.back().first.get()});
        }
        calls_.push_back(std::move(call));
    }

    void reorder(const Desc& from, Place source, const Desc& to, Place target) {
        add(dnnl::reorder::primitive_desc(cpu(), from, cpu(), to, settings()),
            {{DNNL_ARG_FROM, source}, {DNNL_ARG_TO, target}});
    }

    [[nodiscard]] Kernel named_after(const dnnl::primitive_desc_base& desc) const {
        return {.implementation = fmt::format("onednn:{}", desc.impl_info_str()),
                .run = *this,
                .scratch_bytes = scratch_bytes_};
    }

    void operator()(const Buffers& io) const {
        for (const Call& call : calls_) {
            for (const auto& [memory, place] : call.memories) {
                memory.set_data_handle(address(io, place));
            }
            dnnl::error::wrap_c_api(dnnl_primitive_execute(call.primitive.get(), stream_.get(),
                                                           static_cast<int>(call.arguments.size()),
                                                           call.arguments.data()),
                                    "oneDNN could not run a primitive");
        }
    }

private:
    struct Call {
        dnnl::primitive primitive;
        std::vector<std::pair<dnnl::memory, Place>> memories;
        std::vector<dnnl_exec_arg_t> arguments;
    };

    static void* address(const Buffers& io, Place place) {
        if (place.kind == Place::Kind::Input) {
            // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): oneDNN has no const handles
            return const_cast<void*>(io.inputs[place.at]);
        }
        return place.kind == Place::Kind::Output ? io.outputs[place.at] : io.scratch + place.at;
    }

    std::vector<Call> calls_;
    dnnl::stream stream_{cpu()};
    size_t scratch_bytes_ = 0;
};

struct Geometry {
    Geometry(const Window& window, int64_t batch, int64_t in_channels, int64_t out_channels)
        : kernel(window.list(&WindowAxis::kernel)),
          strides(window.list(&WindowAxis::stride)),
          gaps(window.list(&WindowAxis::dilation)),
          before(window.list(&WindowAxis::pad_begin)),
          after(window.list(&WindowAxis::pad_end)),
          x(image(batch, in_channels, window.list(&WindowAxis::input))),
          y(image(batch, out_channels, window.list(&WindowAxis::output))) {
        for (int64_t& gap : gaps) {
            --gap;  // oneDNN counts the elements between two taps
        }
    }

    static Desc image(int64_t batch, int64_t channels, Shape shape) {
        shape.insert(shape.begin(), {batch, channels});
        return dense(shape, Layout::ChannelsLast);
    }

    Shape kernel;
    Shape strides;
    Shape gaps;
    Shape before;
    Shape after;
    Desc x;
    Desc y;
};

struct Filters : Geometry {
    explicit Filters(const Convolution& conv)
        : Geometry(conv.window, conv.batch, conv.in_channels, conv.out_channels) {
        Shape shape = kernel;
        shape.insert(shape.begin(),
                     {conv.out_channels / conv.groups, conv.in_channels / conv.groups});
        if (conv.groups > 1) {
            shape.insert(shape.begin(), conv.groups);
        }
        plain = dense(shape);
        any = {shape, kF32, dnnl::memory::format_tag::any};
        forward = {cpu(),      prop_kind::forward_training,
                   kDirect,    x,
                   any,        y,
                   strides,    gaps,
                   before,     after,
                   settings(), kMayFail};
    }

    Desc plain;
    Desc any;
    dnnl::convolution_forward::primitive_desc forward;
};

std::optional<Kernel> convolution_data(const Convolution& problem) {
    const Filters f(problem);
    const dnnl::convolution_backward_data::primitive_desc desc(cpu(), kDirect, f.x, f.any, f.y,
                                                               f.strides, f.gaps, f.before, f.after,
                                                               f.forward, settings(), kMayFail);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    const Place weights = program.room(desc.weights_desc());
    program.reorder(f.plain, input(1), desc.weights_desc(), weights);
    program.add(desc, {{DNNL_ARG_DIFF_DST, input(0)},
                       {DNNL_ARG_WEIGHTS, weights},
                       {DNNL_ARG_DIFF_SRC, output(0)}});
    return program.named_after(desc);
}

std::optional<Kernel> convolution_weights(const Convolution& problem) {
    const Filters f(problem);
    const dnnl::convolution_backward_weights::primitive_desc desc(
        cpu(), kDirect, f.x, f.any, f.y, f.strides, f.gaps, f.before, f.after, f.forward,
        settings(), kMayFail);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    const Place packed = program.room(desc.diff_weights_desc());
    program.add(
        desc,
        {{DNNL_ARG_DIFF_DST, input(0)}, {DNNL_ARG_SRC, input(1)}, {DNNL_ARG_DIFF_WEIGHTS, packed}});
    program.reorder(desc.diff_weights_desc(), packed, f.plain, output(0));
    return program.named_after(desc);
}

// oneDNN's maximum needs the positions that only its own forward pass writes, so that runs again.
std::optional<Kernel> pooling(const PoolingGradient& problem) {
    using Kind = PoolingGradient::Kind;
    Window window = problem.window;
    for (WindowAxis& axis : window.axes) {
        const int64_t beyond = (axis.output - 1) * axis.stride + (axis.kernel - 1) * axis.dilation +
                               1 - axis.input - axis.pad_begin;
        if (beyond > axis.pad_end && problem.kind == Kind::PaddedAverage) {
            return std::nullopt;  // it would count what `ceil_mode` adds
        }
        axis.pad_end = std::max(axis.pad_end, beyond);
    }
    if (problem.kind == Kind::Sum || window.output_pixels() == 1) {
        return std::nullopt;
    }
    const auto kind =
        std::array{dnnl::algorithm::pooling_max, dnnl::algorithm::pooling_avg_exclude_padding,
                   dnnl::algorithm::pooling_avg_include_padding}[static_cast<size_t>(problem.kind)];
    const Geometry g(window, problem.batch, problem.channels, problem.channels);
    const dnnl::pooling_forward::primitive_desc forward(cpu(), prop_kind::forward_training, kind,
                                                        g.x, g.y, g.strides, g.kernel, g.gaps,
                                                        g.before, g.after, settings(), kMayFail);
    if (!is_tuned(forward)) {
        return std::nullopt;
    }
    const dnnl::pooling_backward::primitive_desc desc(cpu(), kind, g.x, g.y, g.strides, g.kernel,
                                                      g.gaps, g.before, g.after, forward,
                                                      settings(), kMayFail);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    std::vector<std::pair<int, Place>> arguments{{DNNL_ARG_DIFF_DST, input(0)},
                                                 {DNNL_ARG_DIFF_SRC, output(0)}};
    if (problem.kind == Kind::Max) {
        arguments.emplace_back(DNNL_ARG_WORKSPACE, program.room(forward.workspace_desc()));
        program.add(
            forward,
            {{DNNL_ARG_SRC, input(1)}, {DNNL_ARG_DST, program.room(g.y)}, arguments.back()});
    }
    program.add(desc, arguments);
    return program.named_after(desc);
}

dnnl::normalization_flags affine() {
    return dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;
}

dnnl::batch_normalization_forward::primitive_desc batch_norm_forward(const Normalization& problem) {
    const Desc x = Geometry::image(problem.outer, problem.inner, {problem.length, 1});
    return {cpu(),   prop_kind::forward_training, x, x, problem.epsilon, affine(), settings(),
            kMayFail};
}

std::optional<Kernel> batch_norm_training(const Normalization& problem) {
    const auto desc = batch_norm_forward(problem);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    program.add(desc, {{DNNL_ARG_SRC, input(0)},
                       {DNNL_ARG_SCALE, input(1)},
                       {DNNL_ARG_SHIFT, input(2)},
                       {DNNL_ARG_DST, output(0)},
                       {DNNL_ARG_MEAN, output(1)},
                       {DNNL_ARG_VARIANCE, output(2)}});
    return program.named_after(desc);
}

std::vector<std::pair<int, Place>> normalization_arguments(Place mean, Place variance) {
    return {{DNNL_ARG_DIFF_DST, input(0)},    {DNNL_ARG_SRC, input(1)},
            {DNNL_ARG_SCALE, input(2)},       {DNNL_ARG_MEAN, mean},
            {DNNL_ARG_VARIANCE, variance},    {DNNL_ARG_DIFF_SRC, output(0)},
            {DNNL_ARG_DIFF_SCALE, output(1)}, {DNNL_ARG_DIFF_SHIFT, output(2)}};
}

std::optional<Kernel> batch_norm(const Normalization& problem) {
    const auto forward = batch_norm_forward(problem);
    if (!forward) {
        return std::nullopt;
    }
    const Desc x = forward.src_desc();
    const dnnl::batch_normalization_backward::primitive_desc desc(cpu(), prop_kind::backward, x, x,
                                                                  x, problem.epsilon, affine(),
                                                                  forward, settings(), kMayFail);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    program.add(desc, normalization_arguments(input(3), input(4)));
    return program.named_after(desc);
}

// A forward pass finds the moments again, with the result's memory for its own.
std::optional<Kernel> layer_norm(const Normalization& problem) {
    const Desc x = dense({problem.outer, problem.length});
    const Desc moment = dense({problem.outer});
    const dnnl::layer_normalization_forward::primitive_desc forward(
        cpu(), prop_kind::forward_training, x, x, moment, problem.epsilon,
        dnnl::normalization_flags::none, settings(), kMayFail);
    if (!is_tuned(forward)) {
        return std::nullopt;
    }
    const dnnl::layer_normalization_backward::primitive_desc desc(
        cpu(), prop_kind::backward, x, x, x, moment, problem.epsilon, affine(), forward, settings(),
        kMayFail);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    const Place mean = program.room(moment);
    const Place variance = program.room(moment);
    program.add(forward, {{DNNL_ARG_SRC, input(1)},
                          {DNNL_ARG_DST, output(0)},
                          {DNNL_ARG_MEAN, mean},
                          {DNNL_ARG_VARIANCE, variance}});
    program.add(desc, normalization_arguments(mean, variance));
    return program.named_after(desc);
}

std::optional<Kernel> softmax(const Normalization& problem) {
    constexpr auto kKind = dnnl::algorithm::softmax_accurate;
    const Desc y = dense(problem.inner == 1 ? Shape{problem.outer, problem.length}
                                            : Shape{problem.outer, problem.length, problem.inner});
    const dnnl::softmax_forward::primitive_desc forward(cpu(), prop_kind::forward_training, kKind,
                                                        y, y, 1, settings(), kMayFail);
    const dnnl::softmax_backward::primitive_desc desc(cpu(), kKind, y, y, y, 1, forward, settings(),
                                                      kMayFail);
    if (!is_tuned(desc)) {
        return std::nullopt;
    }
    Program program;
    program.add(
        desc,
        {{DNNL_ARG_DIFF_DST, input(0)}, {DNNL_ARG_DST, input(1)}, {DNNL_ARG_DIFF_SRC, output(0)}});
    return program.named_after(desc);
}

}  // namespace

const GradientLibrary* gradient_library() {
    static constexpr GradientLibrary kLibrary{
        convolution_data, convolution_weights, pooling, batch_norm_training,
        batch_norm,       layer_norm,          softmax};
    return &kLibrary;
}

}  // namespace opscope::engine::onednn

#else

const opscope::engine::GradientLibrary* opscope::engine::onednn::gradient_library() {
    return nullptr;
}

#endif
