// What the doubles of cuBLAS and cuDNN compute with.
#pragma once

#include <bit>
#include <cstdint>

namespace emulator {

/// With the ten bits after the point that tensor cores keep of an f32.
inline float as_tf32(float x) {
    return std::bit_cast<float>((std::bit_cast<uint32_t>(x) + 0x1000U) & ~0x1FFFU);
}

template <typename T>
T dot(const T* a, const T* b, int64_t count) {
    T sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < count; ++i) {
        sum += a[i] * b[i];
    }
    return sum;
}

}  // namespace emulator
