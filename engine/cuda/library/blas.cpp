#include "engine/cuda/library/blas.h"

namespace opscope::gpu {
namespace {

void check(cublasStatus_t status, const char* doing) {
    if (status != CUBLAS_STATUS_SUCCESS) {
        throw std::runtime_error(std::string("cuBLAS failed in ") + doing + ": " +
                                 cublasGetStatusString(status));
    }
}

struct Arithmetic {
    const char* name;
    cudaDataType operands;
    cudaDataType result;
    cublasComputeType_t sums;
};

Arithmetic arithmetic_of(const Product& problem) {
    switch (problem.operands) {
        case Type::I8: return {"gemm:s8", CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I};
        case Type::F16: return {"gemm:f16", CUDA_R_16F, CUDA_R_32F, CUBLAS_COMPUTE_32F};
        case Type::BF16: return {"gemm:bf16", CUDA_R_16BF, CUDA_R_32F, CUBLAS_COMPUTE_32F};
        default:
            return {problem.tf32 ? "gemm:tf32" : "gemm:f32", CUDA_R_32F, CUDA_R_32F,
                    problem.tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F};
    }
}

// cuBLAS is column-major, so it is asked for the transposed result: that of b times that of a.
void multiply(cublasHandle_t handle, const Product& problem, const Operands& io) {
    static constexpr std::array kReals{1.0F, 0.0F};
    static constexpr std::array kIntegers{1, 0};
    const auto scalar = [&](size_t i) -> const void* {  // in the type of the sums
        return problem.operands == Type::I8 ? static_cast<const void*>(&kIntegers[i]) : &kReals[i];
    };
    const auto [name, operands, result, sums] = arithmetic_of(problem);
    const auto turn = [](bool transposed) { return transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const int64_t rows = problem.rows;
    const int64_t depth = problem.depth;
    const int64_t columns = problem.columns;
    const int64_t a_leading = problem.a_transposed ? rows : depth;
    const int64_t b_leading = problem.b_transposed ? depth : columns;
    if (problem.batch == 1) {
        return check(cublasGemmEx_64(handle, turn(problem.b_transposed), turn(problem.a_transposed),
                                     columns, rows, depth, scalar(0), io.in(1), operands, b_leading,
                                     io.in(0), operands, a_leading, scalar(1), io.out(), result,
                                     columns, sums, CUBLAS_GEMM_DEFAULT),
                     name);
    }
    check(cublasGemmStridedBatchedEx_64(
              handle, turn(problem.b_transposed), turn(problem.a_transposed), columns, rows, depth,
              scalar(0), io.in(1), operands, b_leading, problem.b_shared ? 0 : depth * columns,
              io.in(0), operands, a_leading, problem.a_shared ? 0 : rows * depth, scalar(1),
              io.out(), result, columns, rows * columns, problem.batch, sums, CUBLAS_GEMM_DEFAULT),
          name);
}

}  // namespace

Blas::Blas(const Stream& stream, Device& device) {
    constexpr size_t kWorkspaceBytes = size_t{32} << 20;
    workspace_ = device.allocate(kWorkspaceBytes);
    if (!workspace_) {
        throw std::runtime_error("the GPU has no memory left for cuBLAS");
    }
    cublasHandle_t handle = nullptr;
    check(cublasCreate(&handle), "starting");
    handle_.reset(handle, cublasDestroy);
    check(cublasSetStream(handle, stream.handle), "starting");  // first: it drops the workspace
    check(cublasSetWorkspace(handle, workspace_.get(), kWorkspaceBytes), "starting");
}

Task Blas::task_of(const Product& problem) const {
    return {
        std::string("cublas:") + arithmetic_of(problem).name,
        [handle = handle_, problem](const Operands& io) { multiply(handle.get(), problem, io); }};
}

std::string Blas::version() const {
    int number = 0;
    check(cublasGetVersion(handle_.get(), &number), "telling its version");
    return version_text(number, 10000, 100);
}

}  // namespace opscope::gpu
