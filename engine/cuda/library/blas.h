// Products, by cuBLAS's 64-bit interface.
#pragma once

#include <cublas_v2.h>

#include "engine/cuda/library/stream.h"

namespace opscope::gpu {

class Blas {
public:
    /// Its workspace comes from `device`, so that a run allocates nothing.
    Blas(const Stream& stream, Device& device);

    [[nodiscard]] Task task_of(const Product& problem) const;
    [[nodiscard]] std::string version() const;

private:
    std::shared_ptr<std::byte> workspace_;
    std::shared_ptr<cublasContext> handle_;
};

}  // namespace opscope::gpu
