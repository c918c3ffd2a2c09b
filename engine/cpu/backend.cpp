#include "engine/cpu/backend.h"

#include <hwy/highway.h>

#include <algorithm>

#include "engine/cpu/checks/probes.h"
#include "engine/cpu/libraries.h"
#include "engine/cpu/own.h"
#include "engine/cpu/products/integer_tiles.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

Kernel unchecked_integer_product([[maybe_unused]] BackendKind kind, const IntegerProduct& problem) {
#ifdef OPSCOPE_WITH_ONEDNN
    if (kind == BackendKind::OneDnn) {
        return onednn::integer_product(problem);
    }
#endif
    return panel_integer_product(problem);
}

bool sums_exactly(BackendKind kind, DType activations, int64_t depth) {
    constexpr int64_t kSide = 64;
    constexpr int kWeight = 127;
    const int value = activations == DType::U8 ? 255 : 127;
    const Tensor rows({activations, {kSide, depth}});
    const Tensor weights({DType::I8, {depth, kSide}});
    std::ranges::fill(rows.span<uint8_t>(), value);
    std::ranges::fill(weights.span<int8_t>(), kWeight);
    const Tensor sums = evaluate(unchecked_integer_product(kind, {kSide, activations, weights}),
                                 {rows}, {DType::I32, {kSide, kSide}});
    return std::ranges::all_of(sums.span<int32_t>(),
                               [&](int32_t sum) { return sum == depth * value * kWeight; });
}

// A library's kernel if it passes its check, and otherwise the next one's.
template <auto Library, auto Next, typename Problem>
Kernel checked(const Problem& problem, IndexWidth width) {
    Kernel kernel = Library(problem, width);
    if (is_right(kernel, problem)) {
        return kernel;
    }
    if (problem.operands != DType::F32) {  // who catches this emulates the type
        throw std::runtime_error(kernel.implementation + " gives wrong results");
    }
    return Next(problem, width);
}

template <auto Own, typename Problem>
Kernel last_resort(const Problem& problem, IndexWidth /*width*/) {
    std::optional<Kernel> kernel = Own(problem);
    if (!kernel) {
        throw std::runtime_error(
            "OpenBLAS gives wrong results for it on this processor; update OpenBLAS, or choose "
            "another backend");
    }
    return *std::move(kernel);
}

constexpr Backend kOpenBlas{
    checked<openblas::product, last_resort<own::product, Product>>,
    checked<openblas::convolution, last_resort<own::convolution, Convolution>>,
    panel_integer_product, [](DType dtype) { return dtype == DType::F32; }};

#ifdef OPSCOPE_WITH_ONEDNN
// Who asks for 8-bit weights where they saturate is to see that, and is warned of it.
Kernel checked_integer_product(const IntegerProduct& problem) {
    static const bool saturates = integer_product_saturates(BackendKind::OneDnn, DType::I8);
    Kernel kernel = onednn::integer_product(problem);
    const bool may_saturate = saturates && !own::IntegerTiles::is_exact_for(problem.weights);
    return may_saturate || is_right(kernel, problem) ? kernel : panel_integer_product(problem);
}

constexpr Backend kOneDnn{checked<onednn::product, kOpenBlas.product>,
                          checked<onednn::convolution, kOpenBlas.convolution>,
                          checked_integer_product, onednn::has_type};
#endif

}  // namespace

void Epilogue::apply(const Buffers& io, int64_t begin, int64_t end, int64_t columns) const {
    for (int64_t row = begin; row < end; ++row) {
        apply(io, io.out<float>() + row * columns, 0, row * columns, columns);
    }
}

void Epilogue::apply(const Buffers& io, float* values, int64_t column, int64_t element,
                     int64_t count) const {
    using simd::Arithmetic;
    if (bias) {
        simd::arithmetic(Arithmetic::Add, values, 1, io.in<float>(kBias) + column, 1, values,
                         count);
    }
    if (residual) {
        simd::arithmetic(Arithmetic::Add, values, 1, io.in<float>(kResidual) + element, 1, values,
                         count);
    }
    if (activation.kind != Activation::Kind::None) {
        simd::activate(activation, values, values, count);
    }
    if (gate) {
        simd::arithmetic(Arithmetic::Mul, values, 1, io.in<float>(kResidual) + element, 1, values,
                         count);
    }
}

const Backend& backend_of([[maybe_unused]] BackendKind kind) {
#ifdef OPSCOPE_WITH_ONEDNN
    if (kind == BackendKind::OneDnn) {
        return kOneDnn;
    }
#endif
    return kOpenBlas;
}

bool integer_product_saturates(BackendKind kind, DType activations) {
    return !sums_exactly(kind, activations, 64);
}

// At this depth the sums are odd and over 2^24, which shows a detour through f32 too.
Kernel exact_integer_product(const IntegerProduct& problem, BackendKind kind) {
    constexpr int64_t kDepth = 1101;
    static const bool unsigned_exact = sums_exactly(Options{}.backend, DType::U8, kDepth);
    static const bool signed_exact = sums_exactly(Options{}.backend, DType::I8, kDepth);
    const bool exact = problem.activations == DType::U8 ? unsigned_exact : signed_exact;
    return exact ? backend_of(kind).integer_product(problem) : panel_integer_product(problem);
}

std::map<std::string, std::string> library_versions() {
    return {
#ifdef OPSCOPE_WITH_ONEDNN
        {"onednn", onednn::version()},
#endif
        {"openblas", openblas::version()},
        {"highway",
         fmt::format("{}.{}.{} ({})", HWY_MAJOR, HWY_MINOR, HWY_PATCH, simd::target_name())},
    };
}

}  // namespace opscope::engine
