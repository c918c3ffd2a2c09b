// The double of cuBLAS: column-major, with scalars in the type of the sums, and only the types and
// the alignments that its guide allows.
#include <cublas_v2.h>

#include <algorithm>

#include "tests/cuda/double/arithmetic.h"
#include "tests/cuda/double/machine.h"

using emulator::Machine;

struct cublasContext {  // NOLINT(readability-identifier-naming): the library's name
    cudaStream_t stream = nullptr;
    bool has_workspace = false;
};

namespace {

int64_t size_of(cudaDataType type) {
    if (type == CUDA_R_8I) {
        return 1;
    }
    return type == CUDA_R_16F || type == CUDA_R_16BF ? 2 : 4;
}

// A batch of matrices of `lines` by `depth`, which run along either in memory.
struct Operand {
    const void* data;
    cudaDataType type;
    int64_t lines;
    int64_t depth;
    bool depth_first;
    int64_t leading;
    int64_t stride;

    [[nodiscard]] bool is_valid(int64_t batch) const {
        const int64_t inner = depth_first ? depth : lines;
        const int64_t count = (batch - 1) * stride + (lines + depth - inner - 1) * leading + inner;
        return leading >= std::max<int64_t>(inner, 1) && stride >= 0 &&
               Machine::only().on_device(data, count * size_of(type));
    }
    [[nodiscard]] bool suits_int8() const {
        return reinterpret_cast<uintptr_t>(data) % 4 == 0 && leading % 4 == 0 && stride % 4 == 0 &&
               depth_first;
    }
    [[nodiscard]] int64_t at(int64_t matrix, int64_t line, int64_t k) const {
        return matrix * stride + (depth_first ? line * leading + k : k * leading + line);
    }
    template <typename T>
    [[nodiscard]] std::vector<T> by_lines(int64_t matrix, bool tf32) const {
        std::vector<T> values(lines * depth);
        constexpr int64_t kTile = 16;
        for (int64_t first = 0; first < depth; first += kTile) {
            for (int64_t line = 0; line < lines; ++line) {
                for (int64_t k = first; k < std::min(first + kTile, depth); ++k) {
                    const float x = emulator::element(data, at(matrix, line, k), type);
                    values[line * depth + k] = static_cast<T>(tf32 ? emulator::as_tf32(x) : x);
                }
            }
        }
        return values;
    }
};

template <typename T>
std::function<void()> product(Operand a, Operand b, Operand c, void* result, int64_t batch,
                              const void* alpha, const void* beta, bool tf32) {
    return [=, times = *static_cast<const T*>(alpha), kept = *static_cast<const T*>(beta)] {
        for (int64_t matrix = 0; matrix < batch; ++matrix) {
            const std::vector<T> rows = a.by_lines<T>(matrix, tf32);
            const std::vector<T> columns = b.by_lines<T>(matrix, tf32);
            for (int64_t i = 0; i < a.lines; ++i) {
                for (int64_t j = 0; j < b.lines; ++j) {
                    T& out = static_cast<T*>(result)[c.at(matrix, i, j)];
                    out =
                        times * emulator::dot(&rows[i * a.depth], &columns[j * a.depth], a.depth) +
                        (kept == 0 ? 0 : kept * out);
                }
            }
        }
    };
}

bool has_types(const Operand& a, const Operand& b, const Operand& c, cublasComputeType_t sums) {
    if (sums == CUBLAS_COMPUTE_32I) {
        return a.type == CUDA_R_8I && b.type == a.type && c.type == CUDA_R_32I && a.suits_int8() &&
               b.suits_int8() && a.lines % 4 == 0 && a.depth % 4 == 0 && c.leading % 4 == 0;
    }
    const bool narrow = a.type == CUDA_R_16F || a.type == CUDA_R_16BF;
    return a.type == b.type && c.type == CUDA_R_32F &&
           (sums == CUBLAS_COMPUTE_32F
                ? narrow || a.type == CUDA_R_32F
                : sums == CUBLAS_COMPUTE_32F_FAST_TF32 && a.type == CUDA_R_32F);
}

cublasStatus_t outcome(bool valid) {
    if (Machine::only().fails_now()) {
        return CUBLAS_STATUS_INTERNAL_ERROR;
    }
    return valid ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_INVALID_VALUE;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
const char* cublasGetStatusString(cublasStatus_t status) {
    return status == CUBLAS_STATUS_INTERNAL_ERROR ? "a planted failure"
                                                  : "the double refuses this call";
}

cublasStatus_t cublasCreate(cublasHandle_t* handle) {
    const cublasStatus_t status = outcome(true);
    *handle = status == CUBLAS_STATUS_SUCCESS ? new cublasContext : nullptr;
    return status;
}

cublasStatus_t cublasDestroy(cublasHandle_t handle) {
    delete handle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasGetVersion(cublasHandle_t /*handle*/, int* version) {
    *version = CUBLAS_VERSION;
    return outcome(true);
}

cublasStatus_t cublasSetStream(cublasHandle_t handle, cudaStream_t stream) {
    *handle = {stream, false};
    return outcome(true);
}

cublasStatus_t cublasSetWorkspace(cublasHandle_t handle, void* workspace, size_t bytes) {
    handle->has_workspace = true;
    return outcome(reinterpret_cast<uintptr_t>(workspace) % 256 == 0 &&
                   Machine::only().on_device(workspace, bytes));
}

// Without a workspace the real one would allocate during a run.
cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t turn_a, cublasOperation_t turn_b, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a_data, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b_data, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c_data, cudaDataType c_type, int64_t ldc, long long c_stride,
    int64_t batch, cublasComputeType_t sums, cublasGemmAlgo_t algorithm) {
    const Operand a{a_data, a_type, m, k, turn_a != CUBLAS_OP_N, lda, a_stride};
    const Operand b{b_data, b_type, n, k, turn_b == CUBLAS_OP_N, ldb, b_stride};
    const Operand c{c_data, c_type, m, n, false, ldc, c_stride};
    if (!has_types(a, b, c, sums) || algorithm != CUBLAS_GEMM_DEFAULT) {
        return CUBLAS_STATUS_NOT_SUPPORTED;
    }
    const auto make = sums == CUBLAS_COMPUTE_32I ? product<int32_t> : product<float>;
    return outcome(std::min({m, n, k, batch}) > 0 && a.is_valid(batch) && b.is_valid(batch) &&
                   c.is_valid(batch) && (batch == 1 || c_stride >= ldc * n) &&
                   handle->has_workspace &&
                   Machine::only().queue(handle->stream, {"gemm"},
                                         make(a, b, c, c_data, batch, alpha, beta,
                                              sums == CUBLAS_COMPUTE_32F_FAST_TF32)));
}

cublasStatus_t cublasGemmEx_64(cublasHandle_t handle, cublasOperation_t turn_a,
                               cublasOperation_t turn_b, int64_t m, int64_t n, int64_t k,
                               const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
                               const void* b, cudaDataType b_type, int64_t ldb, const void* beta,
                               void* c, cudaDataType c_type, int64_t ldc, cublasComputeType_t sums,
                               cublasGemmAlgo_t algorithm) {
    return cublasGemmStridedBatchedEx_64(handle, turn_a, turn_b, m, n, k, alpha, a, a_type, lda, 0,
                                         b, b_type, ldb, 0, beta, c, c_type, ldc, 0, 1, sums,
                                         algorithm);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
