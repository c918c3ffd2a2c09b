#include <cblas.h>

#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/cpu/libraries.h"

// Some distributions give the symbols of their 64-bit OpenBLAS a suffix.
#ifdef OPSCOPE_BLAS_SUFFIXED
#define OPSCOPE_BLAS(name) name##64_
#else
#define OPSCOPE_BLAS(name) name
#endif

static_assert(sizeof(blasint) == 8, "Opscope needs an OpenBLAS with 64-bit integers");

namespace opscope::engine::openblas {
namespace {

// For each matrix of the result, which matrix of an operand it takes.
std::vector<int64_t> matrix_numbers(const Shape& batch, const Shape& operand) {
    const Shape strides =
        TensorType{.shape = operand}.broadcast_strides(static_cast<int>(batch.size()));
    std::vector<int64_t> numbers(element_count(batch));
    for (int64_t i = 0; i < std::ssize(numbers); ++i) {
        int64_t rest = i;
        for (size_t axis = batch.size(); axis-- > 0;) {
            numbers[i] += rest % batch[axis] * strides[axis];
            rest /= batch[axis];
        }
    }
    return numbers;
}

}  // namespace

void multiply(int64_t rows, int64_t depth, int64_t columns, Matrix a, Matrix b, float* out,
              int64_t out_stride) {
    const auto form = [](bool transposed) { return transposed ? CblasTrans : CblasNoTrans; };
    if (rows == 1 && !a.transposed) {  // sgemm would pack all of b to use it once
        OPSCOPE_BLAS(cblas_sgemv)(CblasRowMajor, form(!b.transposed),
                                  b.transposed ? columns : depth, b.transposed ? depth : columns, 1,
                                  b.data, b.stride, a.data, 1, 0, out, 1);
        return;
    }
    OPSCOPE_BLAS(cblas_sgemm)(CblasRowMajor, form(a.transposed), form(b.transposed), rows, columns,
                              depth, 1, a.data, a.stride, b.data, b.stride, 0, out, out_stride);
}

Kernel product(const Product& problem, IndexWidth /*width*/) {
    const Shape batch = broadcast_shapes(problem.a_batch, problem.b_batch);
    auto run = [p = problem, a_numbers = matrix_numbers(batch, problem.a_batch),
                b_numbers = matrix_numbers(batch, problem.b_batch)](const Buffers& io) {
        const int64_t count = std::ssize(a_numbers);
        const auto multiply_share = [&](Share share) {
            for (int64_t i = share.begin; i < share.end; ++i) {
                multiply(p.rows, p.depth, p.columns,
                         {io.in<float>(kData) + a_numbers[i] * p.rows * p.depth,
                          p.a_transposed ? p.rows : p.depth, p.a_transposed},
                         {io.in<float>(kWeights) + b_numbers[i] * p.depth * p.columns,
                          p.b_transposed ? p.depth : p.columns, p.b_transposed},
                         io.out<float>() + i * p.rows * p.columns, p.columns);
            }
        };
        if (count >= thread_count()) {
            parallel_for(count, p.rows * p.columns, multiply_share);
        } else {
            multiply_share({0, count});
        }
        if (!p.epilogue.is_empty()) {
            parallel_for(count * p.rows, p.columns, [&](Share share) {
                p.epilogue.apply(io, share.begin, share.end, p.columns);
            });
        }
    };
    return {.implementation =
                problem.rows == 1 && !problem.a_transposed ? "openblas:sgemv" : "openblas:sgemm",
            .run = std::move(run),
            .keys = {"backend"}};
}

std::string version() {
    const std::vector<std::string> words = split(OPSCOPE_BLAS(openblas_get_config)(), " ");
    return fmt::format("{} ({})", words.at(1), OPSCOPE_BLAS(openblas_get_corename)());
}

}  // namespace opscope::engine::openblas
