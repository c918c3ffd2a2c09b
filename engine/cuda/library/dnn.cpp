#include "engine/cuda/library/dnn.h"

#include <algorithm>
#include <limits>

namespace opscope::gpu {
namespace {

constexpr int64_t kMostElements = std::numeric_limits<int>::max();
// Some of cuDNN's kernels spread the batch over an axis of the grid that ends here.
constexpr int64_t kMostImages = 65535;
// Its pooling fails, only as it runs, on windows of about a thousand taps.
constexpr int64_t kMostPoolingTaps = 256;
constexpr size_t kMostWorkspace = size_t{1} << 30;
// Floats, for 16-bit tensors too.
constexpr float kOne = 1;
constexpr float kZero = 0;

void check(cudnnStatus_t status, const char* doing) {
    if (status != CUDNN_STATUS_SUCCESS) {
        throw std::runtime_error(std::string("cuDNN failed in ") + doing + ": " +
                                 cudnnGetErrorString(status));
    }
}

template <typename Object>
std::shared_ptr<Object> created(cudnnStatus_t (*create)(Object**),
                                cudnnStatus_t (*destroy)(Object*)) {
    Object* object = nullptr;
    check(create(&object), "making a descriptor or a handle");
    return {object, destroy};
}

cudnnDataType_t data_type(Type type) {
    if (type == Type::BF16) {
        return CUDNN_DATA_BFLOAT16;
    }
    return type == Type::F16 ? CUDNN_DATA_HALF : CUDNN_DATA_FLOAT;
}

cudnnTensorFormat_t format_of(const Convolution& problem) {
    return problem.channels_first ? CUDNN_TENSOR_NCHW : CUDNN_TENSOR_NHWC;
}

// One field of the axes that cuDNN gets, after `leading`. It wants two axes at the least.
std::vector<int> listed(const Images& images, int64_t WindowAxis::* field,
                        const Sizes& leading = {}) {
    const WindowAxis& first = images.axes[0];
    const bool flat =
        first.input == 1 && first.output == 1 && first.kernel == 1 && first.pad_begin == 0;
    std::vector<int> values(leading.begin(), leading.end());
    for (size_t axis = flat ? 1 : 0; axis < images.axes.size(); ++axis) {
        values.push_back(static_cast<int>(images.axes[axis].*field));
    }
    return values;
}

using TensorDescriptor = std::shared_ptr<cudnnTensorStruct>;

TensorDescriptor described(const std::vector<int>& sizes, Type type, cudnnTensorFormat_t format) {
    TensorDescriptor tensor = created(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor);
    check(cudnnSetTensorNdDescriptorEx(tensor.get(), format, data_type(type),
                                       static_cast<int>(sizes.size()), sizes.data()),
          "describing a tensor");
    return tensor;
}

// Neighbouring images that one call takes, and where they start, in bytes.
struct Slice {
    int64_t batch = 0;
    TensorDescriptor input;
    TensorDescriptor output;
    int64_t input_offset = 0;
    int64_t output_offset = 0;
};

// cuDNN counts in `int`, so a large batch is cut up. Empty if that does not help.
std::vector<Slice> slices_of(const Images& images, int64_t out_channels, Type type,
                             cudnnTensorFormat_t format) {
    const int64_t in = images.channels * images.per_image(&WindowAxis::input);
    const int64_t out = out_channels * images.per_image(&WindowAxis::output);
    int64_t most = std::min(kMostElements / std::max(in, out), kMostImages);
    most -= most < images.batch && most > 8 ? most % 8 : 0;  // so that the slices stay aligned
    const bool fits = std::ranges::all_of(images.axes, [](const WindowAxis& axis) {
        return std::max(axis.stride, axis.input + 2 * axis.pad_begin + axis.dilation) <
               kMostElements;
    });
    std::vector<Slice> slices;
    for (int64_t first = 0; fits && most > 0 && first < images.batch; first += most) {
        const int64_t batch = std::min(most, images.batch - first);
        slices.push_back(
            {batch,
             described(listed(images, &WindowAxis::input, {batch, images.channels}), type, format),
             described(listed(images, &WindowAxis::output, {batch, out_channels}), type, format),
             first * in * size_of(type), first * out * size_of(type)});
    }
    return slices;
}

// One slice of a convolution, in one of its three passes.
class Call {
public:
    Call(std::shared_ptr<cudnnContext> handle, const Convolution& problem, Slice slice)
        : handle_(std::move(handle)), pass_(problem.pass), slice_(std::move(slice)) {
        const Images& images = problem.images;
        const std::vector<int> sizes = listed(
            images, &WindowAxis::kernel, {problem.out_channels, images.channels / problem.groups});
        check(cudnnSetFilterNdDescriptor(filter_.get(), data_type(problem.type), format_of(problem),
                                         static_cast<int>(sizes.size()), sizes.data()),
              "describing weights");
        check(cudnnSetConvolutionNdDescriptor(window_.get(), static_cast<int>(sizes.size()) - 2,
                                              listed(images, &WindowAxis::pad_begin).data(),
                                              listed(images, &WindowAxis::stride).data(),
                                              listed(images, &WindowAxis::dilation).data(),
                                              CUDNN_CROSS_CORRELATION, CUDNN_DATA_FLOAT),
              "describing a convolution");
        check(cudnnSetConvolutionGroupCount(window_.get(), static_cast<int>(problem.groups)),
              "describing a convolution");
    }

    // By cuDNN's heuristics and not by trying, so that every trial gets the same. Left to itself,
    // cuDNN would take TF32 for f32, or even f16.
    std::optional<Dnn::Choice> choose(cudnnMathType_t allowed) {
        set_math(allowed);
        std::vector<Dnn::Choice> choices = ranked();
        std::erase_if(choices, [&](const Dnn::Choice& choice) {
            return choice.math == CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION ||
                   (allowed == CUDNN_FMA_MATH && choice.math == CUDNN_TENSOR_OP_MATH);
        });
        choices.insert(choices.end(), {{1, allowed}, {0, allowed}});  // the most general ones
        for (Dnn::Choice choice : choices) {
            choice.math = allowed == CUDNN_FMA_MATH ? allowed : choice.math;
            if (const auto bytes = take(choice); bytes && *bytes <= kMostWorkspace) {
                return choice;
            }
        }
        return std::nullopt;
    }

    // Gives the size of the workspace, or nothing if the algorithm does not apply.
    std::optional<size_t> take(const Dnn::Choice& choice) {
        set_math(choice.math);
        algorithm_ = choice.algorithm;
        cudnnStatus_t status{};
        if (pass_ == Pass::Forward) {
            status = cudnnGetConvolutionForwardWorkspaceSize(
                handle_.get(), slice_.input.get(), filter_.get(), window_.get(),
                slice_.output.get(), cudnnConvolutionFwdAlgo_t(algorithm_), &workspace_bytes_);
        } else if (pass_ == Pass::DataGradient) {
            status = cudnnGetConvolutionBackwardDataWorkspaceSize(
                handle_.get(), filter_.get(), slice_.output.get(), window_.get(),
                slice_.input.get(), cudnnConvolutionBwdDataAlgo_t(algorithm_), &workspace_bytes_);
        } else {
            status = cudnnGetConvolutionBackwardFilterWorkspaceSize(
                handle_.get(), slice_.input.get(), slice_.output.get(), window_.get(),
                filter_.get(), cudnnConvolutionBwdFilterAlgo_t(algorithm_), &workspace_bytes_);
        }
        return is_offered(status) ? std::optional(workspace_bytes_) : std::nullopt;
    }

    void run(const Operands& io) const {
        const auto* first = io.in<std::byte>(0);
        auto* result = io.out<std::byte>();
        if (pass_ == Pass::Forward) {
            check(cudnnConvolutionForward(handle_.get(), &kOne, slice_.input.get(),
                                          first + slice_.input_offset, filter_.get(), io.in(1),
                                          window_.get(), cudnnConvolutionFwdAlgo_t(algorithm_),
                                          io.scratch, workspace_bytes_, &kZero, slice_.output.get(),
                                          result + slice_.output_offset),
                  "a convolution");
        } else if (pass_ == Pass::DataGradient) {
            check(cudnnConvolutionBackwardData(
                      handle_.get(), &kOne, filter_.get(), io.in(1), slice_.output.get(),
                      first + slice_.output_offset, window_.get(),
                      cudnnConvolutionBwdDataAlgo_t(algorithm_), io.scratch, workspace_bytes_,
                      &kZero, slice_.input.get(), result + slice_.input_offset),
                  "a convolution's gradient");
        } else {
            check(
                cudnnConvolutionBackwardFilter(
                    handle_.get(), &kOne, slice_.input.get(), first + slice_.input_offset,
                    slice_.output.get(), io.in<std::byte>(1) + slice_.output_offset, window_.get(),
                    cudnnConvolutionBwdFilterAlgo_t(algorithm_), io.scratch, workspace_bytes_,
                    slice_.input_offset == 0 ? &kZero : &kOne, filter_.get(), result),
                "a convolution's gradient");
        }
    }

private:
    static bool is_offered(cudnnStatus_t status) {
        if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) {
            return false;
        }
        check(status, "choosing an algorithm");
        return true;
    }

    void set_math(cudnnMathType_t math) {
        check(cudnnSetConvolutionMathType(window_.get(), math), "describing a convolution");
    }

    template <typename Result, typename Ask, typename... Descriptors>
    std::vector<Dnn::Choice> ranked_by(Ask ask, const Descriptors&... descriptors) const {
        std::array<Result, 16> results{};
        int count = 0;
        std::vector<Dnn::Choice> choices;
        if (is_offered(
                ask(handle_.get(), descriptors.get()..., results.size(), &count, results.data()))) {
            for (int i = 0; i < count; ++i) {
                if (results[i].status == CUDNN_STATUS_SUCCESS) {
                    choices.push_back({static_cast<int>(results[i].algo), results[i].mathType});
                }
            }
        }
        return choices;
    }

    [[nodiscard]] std::vector<Dnn::Choice> ranked() const {
        if (pass_ == Pass::Forward) {
            return ranked_by<cudnnConvolutionFwdAlgoPerf_t>(cudnnGetConvolutionForwardAlgorithm_v7,
                                                            slice_.input, filter_, window_,
                                                            slice_.output);
        }
        if (pass_ == Pass::DataGradient) {
            return ranked_by<cudnnConvolutionBwdDataAlgoPerf_t>(
                cudnnGetConvolutionBackwardDataAlgorithm_v7, filter_, slice_.output, window_,
                slice_.input);
        }
        return ranked_by<cudnnConvolutionBwdFilterAlgoPerf_t>(
            cudnnGetConvolutionBackwardFilterAlgorithm_v7, slice_.input, slice_.output, window_,
            filter_);
    }

    std::shared_ptr<cudnnContext> handle_;
    Pass pass_;
    Slice slice_;
    std::shared_ptr<cudnnFilterStruct> filter_ =
        created(cudnnCreateFilterDescriptor, cudnnDestroyFilterDescriptor);
    std::shared_ptr<cudnnConvolutionStruct> window_ =
        created(cudnnCreateConvolutionDescriptor, cudnnDestroyConvolutionDescriptor);
    int algorithm_ = 0;
    size_t workspace_bytes_ = 0;
};

Sizes key_of(const Convolution& problem, int64_t batch, cudnnMathType_t math) {
    Sizes key{batch,
              problem.images.channels,
              problem.out_channels,
              problem.groups,
              static_cast<int>(problem.type),
              static_cast<int>(problem.pass),
              format_of(problem),
              math};
    for (const WindowAxis& axis : problem.images.axes) {
        key.insert(key.end(),
                   {axis.input, axis.kernel, axis.stride, axis.dilation, axis.pad_begin});
    }
    return key;
}

// cuDNN's gradient needs the forward result, and does not say which of equal maxima it picks.
bool is_plain(const Pooling& problem) {
    return !problem.backward && problem.pool != Pool::Sum && problem.images.is_symmetric() &&
           problem.images.taps() <= kMostPoolingTaps &&
           std::ranges::all_of(problem.images.axes, [](const WindowAxis& axis) {
               return axis.dilation == 1 && axis.pad_begin < axis.kernel &&
                      (axis.output - 1) * axis.stride + axis.kernel <=
                          axis.pad_begin + axis.input + axis.pad_end;
           });
}

}  // namespace

Dnn::Dnn(const Stream& stream) : handle_(created(cudnnCreate, cudnnDestroy)) {
    check(cudnnSetStream(handle_.get(), stream.handle), "starting");
}

std::optional<Task> Dnn::task_of(const Convolution& problem) {
    static constexpr std::array kPasses{"convolution", "data_gradient", "weight_gradient"};
    const Images& images = problem.images;
    if (problem.out_channels * images.taps() * (images.channels / problem.groups) > kMostElements) {
        return std::nullopt;
    }
    const bool exact = problem.type == Type::F32 && !problem.tf32;
    const cudnnMathType_t math = exact ? CUDNN_FMA_MATH : CUDNN_TENSOR_OP_MATH;
    Task task;
    std::vector<Call> calls;
    for (const Slice& slice :
         slices_of(images, problem.out_channels, problem.type, format_of(problem))) {
        Call& call = calls.emplace_back(handle_, problem, slice);
        const Sizes key = key_of(problem, slice.batch, math);
        if (!choices_.contains(key)) {
            choices_.emplace(key, call.choose(math));
        }
        const std::optional<Choice>& choice = choices_[key];
        const std::optional<size_t> bytes = choice ? call.take(*choice) : std::nullopt;
        if (!bytes) {
            return std::nullopt;
        }
        task.scratch_bytes = std::max(task.scratch_bytes, *bytes);
        const char* wide = choice->math == CUDNN_FMA_MATH ? ":f32" : ":tf32";
        const char* narrow = problem.type == Type::F16 ? ":f16" : ":bf16";
        task.name = std::string("cudnn:") + kPasses[static_cast<int>(problem.pass)] + "_" +
                    std::to_string(choice->algorithm) + (problem.type == Type::F32 ? wide : narrow);
    }

    task.run = [calls](const Operands& io) {
        for (const Call& call : calls) {
            call.run(io);
        }
    };
    return calls.empty() ? std::nullopt : std::optional(task);
}

std::optional<Task> Dnn::task_of(const Pooling& problem) const {
    static constexpr std::array kModes{CUDNN_POOLING_MAX,
                                       CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING,
                                       CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING};
    const Images& images = problem.images;
    const std::vector<Slice> slices =
        is_plain(problem) ? slices_of(images, images.channels, Type::F32, CUDNN_TENSOR_NHWC)
                          : std::vector<Slice>{};
    if (slices.empty()) {
        return std::nullopt;
    }
    const auto window = created(cudnnCreatePoolingDescriptor, cudnnDestroyPoolingDescriptor);
    const std::vector<int> kernel = listed(images, &WindowAxis::kernel);
    check(cudnnSetPoolingNdDescriptor(window.get(), kModes.at(static_cast<int>(problem.pool)),
                                      CUDNN_PROPAGATE_NAN, static_cast<int>(kernel.size()),
                                      kernel.data(), listed(images, &WindowAxis::pad_begin).data(),
                                      listed(images, &WindowAxis::stride).data()),
          "describing a pooling");
    return Task{"cudnn:pooling", [=, handle = handle_](const Operands& io) {
                    for (const Slice& slice : slices) {
                        check(cudnnPoolingForward(
                                  handle.get(), window.get(), &kOne, slice.input.get(),
                                  io.in<std::byte>(0) + slice.input_offset, &kZero,
                                  slice.output.get(), io.out<std::byte>() + slice.output_offset),
                              "a pooling");
                    }
                }};
}

}  // namespace opscope::gpu
