// What each library contributes to the back ends.
#pragma once

#include "engine/cpu/backend.h"

namespace opscope::engine {

namespace onednn {
Kernel product(const Product& problem, IndexWidth width);
Kernel convolution(const Convolution& problem, IndexWidth width);
Kernel integer_product(const IntegerProduct& problem);
bool has_type(DType dtype);
bool uses_amx();
std::string version();
}  // namespace onednn

namespace openblas {
Kernel product(const Product& problem, IndexWidth width);
Kernel convolution(const Convolution& problem, IndexWidth width);
std::string version();

/// A row-major matrix, or the transpose of one.
struct Matrix {
    const float* data = nullptr;
    int64_t stride = 0;
    bool transposed = false;
};

/// out = a x b. It uses the thread pool unless it is called from one of the pool's threads.
void multiply(int64_t rows, int64_t depth, int64_t columns, Matrix a, Matrix b, float* out,
              int64_t out_stride);
}  // namespace openblas

/// OpenBLAS has no int8 product, so its back end takes the project's own.
Kernel panel_integer_product(const IntegerProduct& problem);

}  // namespace opscope::engine
