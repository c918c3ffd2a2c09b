#include "engine/cuda/ceilings.h"

#include "common/clock.h"
#include "engine/core/conversion.h"
#include "engine/core/random.h"
#include "engine/cuda/recipe.h"

namespace opscope::engine {
namespace {

// Doubles the size until one turn is long enough to hide its launch, or `most` is reached.
// `prepare(size)` gives a function that queues the work, and tells how much it is.
template <typename Prepare>
double best_rate(int64_t first, int64_t most, const Prepare& prepare) {
    constexpr int64_t kLongEnoughNs = 5'000'000;
    double best = 0;
    int64_t least_ns = 0;
    for (int64_t size = first; size <= most && least_ns < kLongEnoughNs; size *= 2) {
        least_ns = INT64_MAX;
        double amount = 0;
        const auto work = prepare(size);
        for (int turn = 0; turn < 3; ++turn) {
            const int64_t start = now_ns();
            amount = work();
            wait_for_gpu();
            least_ns = std::min(least_ns, std::max<int64_t>(now_ns() - start, 1));
        }
        best = amount * 1e9 / static_cast<double>(least_ns);  // the last is beyond the caches
    }
    return best;
}

double product_rate(DType dtype, bool tf32) {
    return best_rate(128, 8192, [&](int64_t side) {
        const gpu::Product problem{.rows = side,
                                   .depth = side,
                                   .columns = side,
                                   .b_transposed = true,
                                   .operands = gpu_type(dtype),
                                   .tf32 = tf32};
        return [side, in = ceiling_operand(dtype, side * side),
                out = allocate_on_gpu(side * side * sizeof(float)),
                task = the_gpu().prepare(problem, 64).value()] {
            task.run({{in.data(), in.data()}, {out.get()}});
            return 2 * static_cast<double>(side * side * side);
        };
    });
}

double copy_rate() {
    return best_rate(1 << 18, 1 << 26, [](int64_t count) {
        const size_t bytes = count * sizeof(float);
        return [bytes, from = ceiling_operand(DType::F32, count), to = allocate_on_gpu(bytes)] {
            constexpr int kCopies = 8;
            for (int i = 0; i < kCopies; ++i) {
                the_gpu().copy(to.get(), from.data(), bytes, gpu::Direction::WithinDevice);
            }
            return 2 * kCopies * static_cast<double>(bytes);
        };
    });
}

}  // namespace

Tensor ceiling_operand(DType dtype, int64_t count) {
    constexpr int64_t kPeriod = int64_t{16} * 257;  // so that no two nearby rows are alike
    const Tensor period =
        uploaded(cast(random_floats({kPeriod}, 1, 0, dtype == DType::I8 ? 36 : 1), dtype));
    const TensorType type{dtype, {(count + kPeriod - 1) / kPeriod, kPeriod}};
    Tensor operand(type, allocate_on_gpu(type.bytes()));
    the_gpu()
        .prepare(gpu::Copy{type.shape, size_of(dtype), {type.strides()}, {{0, 1}}}, 64)
        .value()
        .run({{period.data()}, {operand.data()}});
    wait_for_gpu();
    return operand;
}

std::map<std::string, double> measure_gpu_ceilings() {
    std::map<std::string, double> figures{{"peak_bytes_per_s", copy_rate()},
                                          {"peak_flops", product_rate(DType::F32, false)},
                                          {"peak_flops_f16", product_rate(DType::F16, false)},
                                          {"peak_flops_int8", product_rate(DType::I8, false)}};
    if (the_card().has_tf32) {
        figures["peak_flops_tf32"] = product_rate(DType::F32, true);
    }
    if (the_card().has_bf16) {
        figures["peak_flops_bf16"] = product_rate(DType::BF16, false);
    }
    return figures;
}

}  // namespace opscope::engine
