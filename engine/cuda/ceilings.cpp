#include "engine/cuda/ceilings.h"

#include "common/clock.h"
#include "engine/cuda/gpu.h"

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

Memory ones(int64_t count) {
    Memory memory = allocate_on_gpu(count * sizeof(float));
    const Tensor one = uploaded(Tensor::scalar(1));
    the_gpu()
        .prepare(gpu::Copy{{count}, sizeof(float), {{1}}, {{0}}}, 64)
        ->run({{one.data()}, {memory.get()}});
    wait_for_gpu();
    return memory;
}

}  // namespace

Ceilings measure_gpu_ceilings(bool tf32) {
    const auto product = [&](int64_t side) {
        return [side, in = ones(side * side), out = ones(side * side),
                task = *the_gpu().prepare(
                    gpu::Product{.rows = side, .depth = side, .columns = side, .tf32 = tf32}, 64)] {
            task.run({{in.get(), in.get()}, {out.get()}});
            return 2 * static_cast<double>(side * side * side);
        };
    };
    const auto copy = [](int64_t count) {
        return [bytes = count * sizeof(float), from = ones(count), to = ones(count)] {
            constexpr int kCopies = 8;
            for (int i = 0; i < kCopies; ++i) {
                the_gpu().copy(to.get(), from.get(), bytes, gpu::Direction::WithinDevice);
            }
            return 2 * kCopies * static_cast<double>(bytes);
        };
    };
    return {best_rate(128, 8192, product), best_rate(1 << 18, 1 << 26, copy)};
}

}  // namespace opscope::engine
