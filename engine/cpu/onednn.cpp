// Products and convolutions as oneDNN primitives, with constant weights packed beforehand.
#include <fmt/ranges.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <oneapi/dnnl/dnnl.hpp>

#include "engine/cpu/libraries.h"

namespace opscope::engine::onednn {
namespace {

using Desc = dnnl::memory::desc;
using Type = dnnl::memory::data_type;
using Tag = dnnl::memory::format_tag;

const dnnl::engine& cpu() {
    static const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
    return engine;
}

Desc dense(const Shape& shape, Type type = Type::f32, Layout layout = Layout::Plain) {
    return {shape, type, TensorType{.shape = shape, .layout = layout}.strides()};
}

Type float_type(DType dtype) {
    if (dtype == DType::F32) {
        return Type::f32;
    }
    return dtype == DType::F16 ? Type::f16 : Type::bf16;
}

Desc matrices(Shape shape, int64_t rows, int64_t columns, bool transposed, Type type = Type::f32) {
    shape.insert(shape.end(), {rows, columns});
    Shape strides = TensorType{.shape = shape}.strides();
    if (transposed) {
        strides[shape.size() - 2] = 1;
        strides[shape.size() - 1] = rows;
    }
    return {shape, type, strides};
}

void append_activation(dnnl::post_ops& steps, const Activation& activation) {
    using Kind = Activation::Kind;
    using dnnl::algorithm;
    const auto append = [&](algorithm kind) {
        steps.append_eltwise(kind, activation.alpha, activation.beta);
    };
    switch (activation.kind) {
        case Kind::None: return;
        case Kind::Relu:
        case Kind::LeakyRelu: return append(algorithm::eltwise_relu);
        case Kind::Clip: return append(algorithm::eltwise_clip);
        case Kind::HardSigmoid: return append(algorithm::eltwise_hardsigmoid);
        case Kind::HardSwish:
            return steps.append_eltwise(algorithm::eltwise_hardswish, 1.0F / 6, 0.5F);
        case Kind::Gelu: return append(algorithm::eltwise_gelu_erf);
        case Kind::GeluTanh: return append(algorithm::eltwise_gelu_tanh);
        case Kind::Sigmoid: return append(algorithm::eltwise_logistic);
        case Kind::Tanh: return append(algorithm::eltwise_tanh);
        case Kind::Exp: return append(algorithm::eltwise_exp);
        case Kind::Elu: return append(algorithm::eltwise_elu);
        case Kind::Swish: return append(algorithm::eltwise_swish);
        default: throw std::logic_error("oneDNN has no post-op for this activation");
    }
}

dnnl::primitive_attr attributes(const Epilogue& epilogue, const Desc& output) {
    dnnl::post_ops steps;
    if (epilogue.residual) {
        steps.append_binary(dnnl::algorithm::binary_add, output);
    }
    append_activation(steps, epilogue.activation);
    dnnl::primitive_attr result;
    result.set_post_ops(steps);
    result.set_scratchpad_mode(dnnl::scratchpad_mode::user);
    result.set_fpmath_mode(dnnl::fpmath_mode::strict);  // whatever the environment asks for
    return result;
}

// The size also tells whether sums are stored after int8 weights.
std::string layout_key(const Desc& desc) {
    return fmt::format("{} {} {} {} {} {};", static_cast<int>(desc.get_data_type()),
                       desc.get_size(), desc.get_padded_dims(), desc.get_strides(),
                       desc.get_inner_blks(), desc.get_inner_idxs());
}

// A primitive with its arguments, whose addresses are filled in at each run.
class Call {
public:
    Call(const dnnl::primitive_desc& desc, const Desc& given_weights, const Tensor& constant,
         DerivedConstants* derived, const Epilogue& epilogue)
        : primitive_(desc),
          stream_(cpu()),
          data_(argument(DNNL_ARG_SRC, desc.src_desc(0))),
          weights_(argument(DNNL_ARG_WEIGHTS, desc.weights_desc(0))),
          output_(argument(DNNL_ARG_DST, desc.dst_desc(0))),
          scratch_(argument(DNNL_ARG_SCRATCHPAD, desc.scratchpad_desc())),
          scratch_bytes_(aligned_size(desc.scratchpad_desc().get_size())) {
        if (epilogue.bias) {
            bias_ = argument(DNNL_ARG_BIAS, desc.weights_desc(1));
        }
        if (epilogue.residual) {
            residual_ =
                argument(DNNL_ARG_ATTR_MULTIPLE_POST_OP(0) | DNNL_ARG_SRC_1, desc.dst_desc(0));
        }
        const size_t packed_bytes = desc.weights_desc(0).get_size();
        if (constant.exists() || given_weights != desc.weights_desc(0)) {
            unpacked_ = dnnl::memory(given_weights, cpu(), nullptr);
            pack_ = dnnl::reorder(unpacked_, weights_);
        }
        if (constant.exists()) {
            packed_ =
                shared_form(derived, layout_key(given_weights) + layout_key(desc.weights_desc(0)),
                            constant,
                            [&] {
                                Tensor packed({DType::U8, {static_cast<int64_t>(packed_bytes)}});
                                pack(constant.data(), packed.data());
                                return packed;
                            })
                    .memory();
            point(weights_, packed_.get());
        } else if (pack_) {
            packing_offset_ = scratch_bytes_;
            scratch_bytes_ += packed_bytes;
        }
    }

    [[nodiscard]] size_t scratch_bytes() const { return scratch_bytes_; }

    void operator()(const Buffers& io) {
        if (!packed_ && pack_) {
            pack(io.in(kWeights), io.scratch + packing_offset_);
        } else if (!packed_) {
            point(weights_, io.in(kWeights));
        }
        point(data_, io.in(kData));
        point(bias_, io.in(kBias));
        point(residual_, io.in(kResidual));
        point(output_, io.out());
        point(scratch_, io.scratch);
        dnnl::error::wrap_c_api(
            dnnl_primitive_execute(primitive_.get(), stream_.get(),
                                   static_cast<int>(arguments_.size()), arguments_.data()),
            "oneDNN could not run a primitive");
    }

private:
    dnnl::memory argument(int role, const Desc& desc) {
        dnnl::memory memory(desc, cpu(), nullptr);
        arguments_.push_back({role, memory.get()});
        return memory;
    }

    static void point(const dnnl::memory& memory, const void* address) {
        if (memory) {
            // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast): oneDNN has no const handles
            memory.set_data_handle(const_cast<void*>(address));
        }
    }

    void pack(const void* from, void* to) {
        point(unpacked_, from);
        point(weights_, to);
        pack_.execute(stream_, unpacked_, weights_);
    }

    std::vector<dnnl_exec_arg_t> arguments_;
    dnnl::primitive primitive_;
    dnnl::stream stream_;
    dnnl::memory data_;
    dnnl::memory weights_;
    dnnl::memory output_;
    dnnl::memory scratch_;
    dnnl::memory bias_;
    dnnl::memory residual_;
    dnnl::memory unpacked_;
    dnnl::reorder pack_;
    Memory packed_;
    size_t scratch_bytes_;
    size_t packing_offset_ = 0;
};

template <typename Problem>
Kernel make_kernel(const dnnl::primitive_desc& desc, const Desc& given_weights,
                   const Problem& problem, const Epilogue& epilogue) {
    const Tensor& constant = problem.weights;
    const Call call(desc, given_weights, constant, problem.derived, epilogue);
    return {.implementation = fmt::format("onednn:{}", desc.impl_info_str()),
            .run = call,
            .scratch_bytes = call.scratch_bytes(),
            .packed_inputs = constant.exists() ? std::vector<int>{kWeights} : std::vector<int>{},
            .keys = {"backend"}};
}

Desc any_layout(const Desc& desc) {
    return {desc.get_dims(), desc.get_data_type(), Tag::any};
}

bool isa_covers(unsigned wanted) {
    return (static_cast<unsigned>(dnnl_get_effective_cpu_isa()) & wanted) == wanted;
}

}  // namespace

Kernel product(const Product& problem, IndexWidth width) {
    const Shape batch = broadcast_shapes(problem.a_batch, problem.b_batch);
    const Type type = float_type(problem.operands);
    if (batch.size() + 2 > DNNL_MAX_NDIMS && type == Type::f32) {
        return openblas::product(problem, width);
    }
    const Desc a =
        matrices(problem.a_batch, problem.rows, problem.depth, problem.a_transposed, type);
    const Desc b =
        matrices(problem.b_batch, problem.depth, problem.columns, problem.b_transposed, type);
    const Desc out = matrices(batch, problem.rows, problem.columns, false);
    const Desc bias = problem.epilogue.bias
                          ? matrices(Shape(batch.size(), 1), 1, problem.columns, false)
                          : Desc();
    const dnnl::matmul::primitive_desc desc(cpu(), a, problem.weights.exists() ? any_layout(b) : b,
                                            bias, out, attributes(problem.epilogue, out));
    return make_kernel(desc, b, problem, problem.epilogue);
}

Kernel convolution(const Convolution& problem, IndexWidth /*width*/) {
    const Window& window = problem.window;
    const auto with_axes = [&](Shape leading, int64_t WindowAxis::* field) {
        const Shape spatial = window.list(field);
        leading.insert(leading.end(), spatial.begin(), spatial.end());
        return leading;
    };
    const Type operands = float_type(problem.operands);
    const auto image = [&](int64_t channels, int64_t WindowAxis::* field, Type type) {
        return dense(with_axes({problem.batch, channels}, field), type, Layout::ChannelsLast);
    };
    Shape filters{problem.out_channels / problem.groups, problem.in_channels / problem.groups};
    if (problem.groups > 1) {
        filters.insert(filters.begin(), problem.groups);
    }
    const Desc weights = dense(with_axes(filters, &WindowAxis::kernel), operands);
    const Desc out = image(problem.out_channels, &WindowAxis::output, Type::f32);
    Shape gaps = window.list(&WindowAxis::dilation);
    for (int64_t& gap : gaps) {
        --gap;  // oneDNN counts the elements between two taps
    }
    const dnnl::convolution_forward::primitive_desc desc(
        cpu(), dnnl::prop_kind::forward_inference, dnnl::algorithm::convolution_direct,
        image(problem.in_channels, &WindowAxis::input, operands), any_layout(weights),
        problem.epilogue.bias ? dense({problem.out_channels}) : Desc(), out,
        window.list(&WindowAxis::stride), gaps, window.list(&WindowAxis::pad_begin),
        window.list(&WindowAxis::pad_end), attributes(problem.epilogue, out));
    return make_kernel(desc, weights, problem, problem.epilogue);
}

Kernel integer_product(const IntegerProduct& problem) {
    const Shape& shape = problem.weights.shape();
    const Desc a =
        dense({problem.rows, shape[0]}, problem.activations == DType::U8 ? Type::u8 : Type::s8);
    const Desc b = dense(shape, Type::s8);
    const Desc out = dense({problem.rows, shape[1]}, Type::s32);
    const dnnl::matmul::primitive_desc desc(cpu(), a, any_layout(b), out, attributes({}, out));
    return make_kernel(desc, b, problem, {});
}

// oneDNN's reference kernels take every type, and are no use for timing.
bool has_type(DType dtype) {
    const auto is_tuned = [](DType tried) {
        constexpr int64_t kSide = 32;
        try {
            const Kernel dense_layer =
                product({.rows = kSide, .depth = kSide, .columns = kSide, .operands = tried}, {});
            Convolution pointwise{.batch = 1,
                                  .in_channels = kSide,
                                  .out_channels = kSide,
                                  .window = {.rank = 2},
                                  .operands = tried};
            const std::string names =
                dense_layer.implementation + convolution(pointwise, {}).implementation;
            return names.find("ref") == std::string::npos;
        } catch (const dnnl::error&) {
            return false;
        }
    };
    if (dtype == DType::F32) {
        return true;
    }
    // Before these instructions, oneDNN itself emulates bf16.
    static const bool bf16 = isa_covers(dnnl_cpu_isa_avx512_core_bf16) && is_tuned(DType::BF16);
    static const bool f16 = isa_covers(dnnl_cpu_isa_avx512_core_fp16) && is_tuned(DType::F16);
    return dtype == DType::F16 ? f16 : bf16;
}

bool uses_amx() {
    return isa_covers(dnnl_cpu_isa_avx512_core_amx);
}

std::string version() {
    const dnnl_version_t* version = dnnl_version();
    std::string isa = dnnl_cpu_isa2str(dnnl_get_effective_cpu_isa());
    if (constexpr std::string_view kPrefix = "cpu_isa_"; isa.starts_with(kPrefix)) {
        isa.erase(0, kPrefix.size());
    }
    return fmt::format("{}.{}.{} ({})", version->major, version->minor, version->patch, isa);
}

}  // namespace opscope::engine::onednn
