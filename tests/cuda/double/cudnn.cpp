// The double of the cuDNN calls that need a GPU. Descriptors are the real library's, and so are its
// checks of them and its sizes of results.
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>

#include "tests/cuda/double/arithmetic.h"
#include "tests/cuda/double/machine.h"

using emulator::Machine;

struct cudnnContext {  // NOLINT(readability-identifier-naming): the library's name
    cudaStream_t stream = nullptr;
};

namespace {

using Sizes = std::array<int, 5>;
using Three = std::array<int, 3>;

// A tensor or a filter, of which the double takes only packed ones. It computes channels-last.
struct Layout {
    cudnnDataType_t type{};
    int rank = 0;
    Sizes sizes{1, 1, 1, 1, 1};
    bool valid = true;
    bool channels_first = false;

    explicit Layout(cudnnTensorDescriptor_t tensor) {
        Sizes strides{};
        valid = cudnnGetTensorNdDescriptor(tensor, 5, &type, &rank, sizes.data(), strides.data()) ==
                    CUDNN_STATUS_SUCCESS &&
                rank >= 4 && sizes[0] <= 65535;
        sizes[4] = rank == 5 ? sizes[4] : 1;
        channels_first = valid && strides[rank - 1] == 1;
        valid = valid && (channels_first || (strides[1] == 1 && strides[rank - 1] == sizes[1]));
    }
    explicit Layout(cudnnFilterDescriptor_t filter) {
        cudnnTensorFormat_t format{};
        valid = cudnnGetFilterNdDescriptor(filter, 5, &type, &format, &rank, sizes.data()) ==
                CUDNN_STATUS_SUCCESS;
        channels_first = format == CUDNN_TENSOR_NCHW;
        sizes[4] = rank == 5 ? sizes[4] : 1;
    }

    [[nodiscard]] int64_t pixels() const { return int64_t{sizes[2]} * sizes[3] * sizes[4]; }
    [[nodiscard]] int64_t count() const { return pixels() * sizes[0] * sizes[1]; }
    [[nodiscard]] bool holds(const void* data) const {
        return Machine::only().on_device(data, count() * (type == CUDNN_DATA_FLOAT ? 4 : 2));
    }
    [[nodiscard]] int64_t place(int64_t i) const {
        const int64_t within = i % (pixels() * sizes[1]);
        return channels_first ? i - within + i % sizes[1] * pixels() + within / sizes[1] : i;
    }
    [[nodiscard]] std::vector<float> read(const void* data, bool tf32) const {
        const cudaDataType narrow = type == CUDNN_DATA_HALF ? CUDA_R_16F : CUDA_R_16BF;
        std::vector<float> values(count());
        for (int64_t i = 0; i < count(); ++i) {
            const float x =
                emulator::element(data, place(i), type == CUDNN_DATA_FLOAT ? CUDA_R_32F : narrow);
            values[i] = tf32 ? emulator::as_tf32(x) : x;
        }
        return values;
    }
    void write(void* data, const std::vector<float>& values, float alpha, float beta) const {
        const std::vector<float> old = beta == 0 ? std::vector<float>(count()) : read(data, false);
        for (int64_t i = 0; i < count(); ++i) {
            const float x = alpha * values[i] + beta * old[i];
            if (type == CUDNN_DATA_HALF) {
                static_cast<__half*>(data)[place(i)] = __float2half(x);
            } else if (type == CUDNN_DATA_BFLOAT16) {
                static_cast<__nv_bfloat16*>(data)[place(i)] = __float2bfloat16(x);
            } else {
                static_cast<float*>(data)[place(i)] = x;
            }
        }
    }
};

struct Window {
    Layout x;
    Layout y;
    Three kernel{1, 1, 1};
    Three pads{};
    Three strides{1, 1, 1};
    Three dilations{1, 1, 1};

    // cuDNN leaves anything in the places that a descriptor does not use.
    void keep_axes(int axes) {
        if (axes == 2) {
            kernel[2] = strides[2] = dilations[2] = 1;
            pads[2] = 0;
        }
    }

    // Calls `visit(tap, input pixel)` for the taps of an output pixel that lie inside.
    template <typename Visit>
    void for_each_tap(int64_t pixel, const Visit& visit) const {
        for (int tap = 0; tap < kernel[0] * kernel[1] * kernel[2]; ++tap) {
            const std::array<int64_t, 3> at{pixel / y.sizes[4] / y.sizes[3] % y.sizes[2],
                                            pixel / y.sizes[4] % y.sizes[3], pixel % y.sizes[4]};
            const Three taps{tap / kernel[2] / kernel[1], tap / kernel[2] % kernel[1],
                             tap % kernel[2]};
            int64_t input = pixel / y.pixels();
            bool inside = true;
            for (int i = 0; i < 3; ++i) {
                const int64_t position = at[i] * strides[i] + taps[i] * dilations[i] - pads[i];
                inside = inside && position >= 0 && position < x.sizes[i + 2];
                input = input * x.sizes[i + 2] + position;
            }
            if (inside) {
                visit(tap, input);
            }
        }
    }
};

enum class Pass : uint8_t { Forward, Data, Filter };

struct Convolution : Window {
    Layout w;
    int groups = 1;
    cudnnMathType_t math{};
    bool valid = true;

    Convolution(cudnnTensorDescriptor_t input, cudnnFilterDescriptor_t filter,
                cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t output)
        : Window{Layout(input), Layout(output)}, w(filter) {
        int axes = 0;
        cudnnConvolutionMode_t mode{};
        cudnnDataType_t sums{};
        Sizes expected{1, 1, 1, 1, 1};
        std::copy_n(w.sizes.begin() + 2, 3, kernel.begin());
        const std::array statuses{
            cudnnGetConvolutionNdDescriptor(window, 3, &axes, pads.data(), strides.data(),
                                            dilations.data(), &mode, &sums),
            cudnnGetConvolutionGroupCount(window, &groups),
            cudnnGetConvolutionMathType(window, &math),
            cudnnGetConvolutionNdForwardOutputDim(window, input, filter, x.rank, expected.data())};
        keep_axes(axes);
        valid = std::ranges::count(statuses, CUDNN_STATUS_SUCCESS) == 4 && x.valid && y.valid &&
                w.valid && expected == y.sizes && axes + 2 == x.rank && w.rank == x.rank &&
                x.sizes[1] == groups * w.sizes[1] && w.sizes[0] % groups == 0 && x.type == w.type &&
                x.type == y.type &&
                (x.type == CUDNN_DATA_FLOAT || x.type == CUDNN_DATA_HALF ||
                 x.type == CUDNN_DATA_BFLOAT16) &&
                sums == CUDNN_DATA_FLOAT && mode == CUDNN_CROSS_CORRELATION;
    }

    // Algorithm 0 needs no workspace, 1 one that grows with the batch, and 2 one that is far too
    // large. There is no other.
    cudnnStatus_t workspace(int algorithm, size_t* bytes) const {
        const std::array<size_t, 3> sizes{0, static_cast<size_t>(y.sizes[0] * y.pixels() + 64),
                                          size_t{1} << 40};
        if (!valid || Machine::only().fails_now()) {
            return valid ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_BAD_PARAM;
        }
        *bytes = algorithm < 3 ? sizes[algorithm] : 0;
        return algorithm < 3 ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_NOT_SUPPORTED_SHAPE;
    }

    // As the real list may, it starts with what does not apply, and with what drops precision.
    template <typename Result>
    cudnnStatus_t rank(int most, int* count, Result* results) const {
        const std::array<std::pair<int, cudnnMathType_t>, 5> choices{
            {{3, math},
             {0, CUDNN_TENSOR_OP_MATH_ALLOW_CONVERSION},
             {2, math},
             {1, CUDNN_TENSOR_OP_MATH},
             {1, CUDNN_DEFAULT_MATH}}};
        *count = std::min<int>(most, choices.size());
        for (int i = 0; i < *count; ++i) {
            results[i] = {};
            results[i].algo = static_cast<decltype(Result::algo)>(choices[i].first);
            results[i].status = i == 0 ? CUDNN_STATUS_NOT_SUPPORTED : CUDNN_STATUS_SUCCESS;
            results[i].mathType = choices[i].second;
        }
        size_t bytes = 0;
        return workspace(0, &bytes);
    }

    // Of x, w and y, the one that is computed starts as zeros.
    void compute(Pass pass, std::vector<float>& data, std::vector<float>& weights,
                 std::vector<float>& result) const {
        const int width = w.sizes[1];
        const int channels = y.sizes[1];
        for (int64_t pixel = 0; pixel < y.sizes[0] * y.pixels(); ++pixel) {
            for_each_tap(pixel, [&](int tap, int64_t input) {
                for (int channel = 0; channel < channels; ++channel) {
                    float* in = &data[input * x.sizes[1] + channel / (channels / groups) * width];
                    float* filter = &weights[(channel * w.pixels() + tap) * width];
                    float& out = result[pixel * channels + channel];
                    if (pass == Pass::Forward) {
                        out += emulator::dot(in, filter, width);
                        continue;
                    }
                    float* sums = pass == Pass::Data ? in : filter;
                    const float* other = pass == Pass::Data ? filter : in;
                    for (int i = 0; i < width; ++i) {
                        sums[i] += out * other[i];
                    }
                }
            });
        }
    }

    struct Call {
        cudnnHandle_t handle;
        int algorithm;
        void* workspace;
        size_t workspace_bytes;
        const void* alpha;
        const void* beta;
        void* computed;
    };

    // f32 takes TF32 unless that is forbidden.
    [[nodiscard]] cudnnStatus_t run(Pass pass, const Call& call,
                                    std::array<const void*, 3> tensors) const {
        size_t bytes = 0;
        if (const cudnnStatus_t status = workspace(call.algorithm, &bytes);
            status != CUDNN_STATUS_SUCCESS) {
            return status;
        }
        const auto body = [=, *this, alpha = *static_cast<const float*>(call.alpha),
                           beta = *static_cast<const float*>(call.beta)] {
            std::fill_n(static_cast<char*>(call.workspace), bytes, -1);
            const std::array layouts{x, w, y};
            const size_t computed = std::array<size_t, 3>{2, 0, 1}[static_cast<size_t>(pass)];
            std::array<std::vector<float>, 3> values;
            for (size_t i = 0; i < 3; ++i) {
                values[i] = i == computed ? std::vector<float>(layouts[i].count())
                                          : layouts[i].read(tensors[i], math != CUDNN_FMA_MATH);
            }
            compute(pass, values[0], values[1], values[2]);
            layouts[computed].write(call.computed, values[computed], alpha, beta);
        };
        Machine& machine = Machine::only();
        const bool fits = x.holds(tensors[0]) && w.holds(tensors[1]) && y.holds(tensors[2]) &&
                          call.workspace_bytes >= bytes &&
                          (bytes == 0 || machine.on_device(call.workspace, call.workspace_bytes));
        return fits && machine.queue(call.handle->stream, {"convolution"}, body)
                   ? CUDNN_STATUS_SUCCESS
                   : CUDNN_STATUS_BAD_PARAM;
    }
};

struct Pooling : Window {
    cudnnPoolingMode_t mode{};
    bool valid = true;

    Pooling(cudnnPoolingDescriptor_t window, cudnnTensorDescriptor_t input,
            cudnnTensorDescriptor_t output)
        : Window{Layout(input), Layout(output)} {
        cudnnNanPropagation_t nan{};
        int axes = 0;
        Sizes expected{1, 1, 1, 1, 1};
        valid = cudnnGetPoolingNdDescriptor(window, 3, &mode, &nan, &axes, kernel.data(),
                                            pads.data(), strides.data()) == CUDNN_STATUS_SUCCESS &&
                cudnnGetPoolingNdForwardOutputDim(window, input, x.rank, expected.data()) ==
                    CUDNN_STATUS_SUCCESS &&
                x.valid && y.valid && expected == y.sizes && axes + 2 == x.rank &&
                nan == CUDNN_PROPAGATE_NAN;
        keep_axes(axes);
        valid = valid && std::ranges::equal(pads, kernel, std::less{});
    }

    [[nodiscard]] std::vector<float> pooled(const std::vector<float>& data) const {
        const int channels = x.sizes[1];
        std::vector<float> result(y.count(), mode == CUDNN_POOLING_MAX ? -INFINITY : 0);
        for (int64_t pixel = 0; pixel < y.sizes[0] * y.pixels(); ++pixel) {
            int inside = 0;
            for_each_tap(pixel, [&](int, int64_t) { ++inside; });
            const int count = mode == CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING
                                  ? kernel[0] * kernel[1] * kernel[2]
                                  : inside;
            for_each_tap(pixel, [&](int, int64_t input) {
                for (int channel = 0; channel < channels; ++channel) {
                    const float in = data[input * channels + channel];
                    float& out = result[pixel * channels + channel];
                    const float greater = in > out || std::isnan(in) ? in : out;
                    out =
                        mode == CUDNN_POOLING_MAX ? greater : out + in / static_cast<float>(count);
                }
            });
        }
        return result;
    }
};

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
    *handle = Machine::only().fails_now() ? nullptr : new cudnnContext;
    return *handle == nullptr ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
    delete handle;
    return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
    handle->stream = stream;
    return Machine::only().fails_now() ? CUDNN_STATUS_INTERNAL_ERROR : CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnGetConvolutionForwardAlgorithm_v7(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                     cudnnFilterDescriptor_t w,
                                                     cudnnConvolutionDescriptor_t window,
                                                     cudnnTensorDescriptor_t y, int most,
                                                     int* count,
                                                     cudnnConvolutionFwdAlgoPerf_t* results) {
    return Convolution(x, w, window, y).rank(most, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataAlgorithm_v7(
    cudnnHandle_t, cudnnFilterDescriptor_t w, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnTensorDescriptor_t x, int most, int* count,
    cudnnConvolutionBwdDataAlgoPerf_t* results) {
    return Convolution(x, w, window, y).rank(most, count, results);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterAlgorithm_v7(
    cudnnHandle_t, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnFilterDescriptor_t w, int most, int* count,
    cudnnConvolutionBwdFilterAlgoPerf_t* results) {
    return Convolution(x, w, window, y).rank(most, count, results);
}

cudnnStatus_t cudnnGetConvolutionForwardWorkspaceSize(cudnnHandle_t, cudnnTensorDescriptor_t x,
                                                      cudnnFilterDescriptor_t w,
                                                      cudnnConvolutionDescriptor_t window,
                                                      cudnnTensorDescriptor_t y,
                                                      cudnnConvolutionFwdAlgo_t algorithm,
                                                      size_t* bytes) {
    return Convolution(x, w, window, y).workspace(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardDataWorkspaceSize(cudnnHandle_t, cudnnFilterDescriptor_t w,
                                                           cudnnTensorDescriptor_t y,
                                                           cudnnConvolutionDescriptor_t window,
                                                           cudnnTensorDescriptor_t x,
                                                           cudnnConvolutionBwdDataAlgo_t algorithm,
                                                           size_t* bytes) {
    return Convolution(x, w, window, y).workspace(algorithm, bytes);
}

cudnnStatus_t cudnnGetConvolutionBackwardFilterWorkspaceSize(
    cudnnHandle_t, cudnnTensorDescriptor_t x, cudnnTensorDescriptor_t y,
    cudnnConvolutionDescriptor_t window, cudnnFilterDescriptor_t w,
    cudnnConvolutionBwdFilterAlgo_t algorithm, size_t* bytes) {
    return Convolution(x, w, window, y).workspace(algorithm, bytes);
}

cudnnStatus_t cudnnConvolutionForward(cudnnHandle_t handle, const void* alpha,
                                      cudnnTensorDescriptor_t x, const void* data,
                                      cudnnFilterDescriptor_t w, const void* weights,
                                      cudnnConvolutionDescriptor_t window,
                                      cudnnConvolutionFwdAlgo_t algorithm, void* workspace,
                                      size_t bytes, const void* beta, cudnnTensorDescriptor_t y,
                                      void* result) {
    return Convolution(x, w, window, y)
        .run(Pass::Forward, {handle, algorithm, workspace, bytes, alpha, beta, result},
             {data, weights, result});
}

cudnnStatus_t cudnnConvolutionBackwardData(cudnnHandle_t handle, const void* alpha,
                                           cudnnFilterDescriptor_t w, const void* weights,
                                           cudnnTensorDescriptor_t y, const void* result,
                                           cudnnConvolutionDescriptor_t window,
                                           cudnnConvolutionBwdDataAlgo_t algorithm, void* workspace,
                                           size_t bytes, const void* beta,
                                           cudnnTensorDescriptor_t x, void* data) {
    return Convolution(x, w, window, y)
        .run(Pass::Data, {handle, algorithm, workspace, bytes, alpha, beta, data},
             {data, weights, result});
}

cudnnStatus_t cudnnConvolutionBackwardFilter(cudnnHandle_t handle, const void* alpha,
                                             cudnnTensorDescriptor_t x, const void* data,
                                             cudnnTensorDescriptor_t y, const void* result,
                                             cudnnConvolutionDescriptor_t window,
                                             cudnnConvolutionBwdFilterAlgo_t algorithm,
                                             void* workspace, size_t bytes, const void* beta,
                                             cudnnFilterDescriptor_t w, void* weights) {
    return Convolution(x, w, window, y)
        .run(Pass::Filter, {handle, algorithm, workspace, bytes, alpha, beta, weights},
             {data, weights, result});
}

cudnnStatus_t cudnnPoolingForward(cudnnHandle_t handle, cudnnPoolingDescriptor_t window,
                                  const void* alpha, cudnnTensorDescriptor_t x, const void* data,
                                  const void* beta, cudnnTensorDescriptor_t y, void* result) {
    const Pooling pooling(window, x, y);
    const auto body = [=, times = *static_cast<const float*>(alpha),
                       kept = *static_cast<const float*>(beta)] {
        pooling.y.write(result, pooling.pooled(pooling.x.read(data, false)), times, kept);
    };
    if (Machine::only().fails_now()) {
        return CUDNN_STATUS_INTERNAL_ERROR;
    }
    return pooling.valid && pooling.x.holds(data) && pooling.y.holds(result) &&
                   Machine::only().queue(handle->stream, {"pooling"}, body)
               ? CUDNN_STATUS_SUCCESS
               : CUDNN_STATUS_BAD_PARAM;
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
