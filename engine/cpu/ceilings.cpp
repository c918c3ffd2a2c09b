#include "engine/cpu/ceilings.h"

#include <algorithm>
#include <cstring>

#include "common/clock.h"
#include "engine/core/parallel.h"
#include "engine/core/processors.h"
#include "engine/cpu/choice.h"
#include "engine/cpu/products/dot_tiles.h"

namespace opscope::engine {
namespace {

template <typename Work>
double best_rate(double amount, int runs, const Work& work) {
    int64_t least = INT64_MAX;
    for (int run = 0; run < runs; ++run) {
        const int64_t start = now_ns();
        work();
        least = std::min(least, now_ns() - start);
    }
    return amount * 1e9 / static_cast<double>(std::max<int64_t>(least, 1));
}

Kernel int8_product(int64_t rows, const Tensor& weights, const Options& options) {
    const int64_t side = weights.shape()[0];
    const Convolution layer{rows, side, side, 1, {}, weights};
    if (own::integer_method_for(layer, options, true) != own::Method::Dots) {
        return backend_of(options.backend).integer_product({.rows = rows, .weights = weights});
    }
    const own::DotTiles tiles(layer, DType::U8);
    return {.run =
                [=](const Buffers& io) {
                    tiles.multiply(io.in(kData), 0, io.scratch,
                                   {.type = DType::I32, .out = io.out(), .width = side});
                },
            .scratch_bytes = tiles.scratch_bytes()};
}

double product_rate(DType operands, const Options& options) {
    constexpr int64_t kSide = 512;
    const bool is_int8 = operands == DType::U8;
    const int64_t rows = 192 * int64_t{thread_count()};
    const Tensor data({operands, {std::max(rows, kSide), kSide}});
    const Tensor out({is_int8 ? DType::I32 : DType::F32, data.type().shape});
    // In each of the types, these bytes make a small number that is not subnormal.
    std::ranges::fill(data.span<std::byte>(), std::byte{0x3C});
    const Tensor weights({is_int8 ? DType::I8 : operands, {kSide, kSide}}, data.memory());
    const Kernel kernel = is_int8 ? int8_product(rows, weights, options)
                                  : product_kernel({.rows = rows,
                                                    .depth = kSide,
                                                    .columns = kSide,
                                                    .weights = weights,
                                                    .operands = operands},
                                                   options);
    const Memory scratch = allocate(kernel.scratch_bytes);
    const Buffers buffers{{data.data(), weights.data()}, {out.data()}, scratch.get()};
    return best_rate(2.0 * static_cast<double>(rows * kSide * kSide), 16,
                     [&] { kernel.run(buffers); });
}

double memory_rate() {
    constexpr int64_t kMiB = 1 << 20;
    const int64_t blocks = std::clamp<int64_t>(largest_cache_bytes() / kMiB, 48, 128);
    const Memory from = allocate(blocks * kMiB);
    const Memory to = allocate(blocks * kMiB);
    const auto for_shares = [&](const auto& work) {
        parallel_for(blocks, kMiB, [&](Share share) {
            work(share.begin * kMiB, (share.end - share.begin) * kMiB);
        });
    };
    for_shares([&](int64_t at, int64_t bytes) { std::memset(from.get() + at, 1, bytes); });
    const double moved = 2.0 * static_cast<double>(blocks * kMiB);
    const double copying = best_rate(moved, 4, [&] {
        for_shares(
            [&](int64_t at, int64_t bytes) { std::memcpy(to.get() + at, from.get() + at, bytes); });
    });
    // No byte is 0, so this reads them all.
    const double reading = best_rate(moved, 2, [&] {
        for_shares([&](int64_t at, int64_t bytes) {
            for (const Memory* block : {&from, &to}) {
                [[maybe_unused]] const void* volatile found =
                    std::memchr(block->get() + at, 0, bytes);
            }
        });
    });
    return std::max(copying, reading);
}

}  // namespace

std::map<std::string, double> measure_ceilings(const Options& options) {
    configure_threads(options.threads, options.cpus);
    std::map<std::string, double> figures;
    const auto try_products = [&] {
        for (const auto& [name, type] :
             {std::pair("peak_flops", DType::F32), std::pair("peak_flops_int8", DType::U8),
              std::pair("peak_flops_bf16", DType::BF16), std::pair("peak_flops_f16", DType::F16)}) {
            if (type == DType::U8 || backend_of(options.backend).has_type(type)) {
                figures[name] = std::max(figures[name], product_rate(type, options));
            }
        }
    };
    // Twice, some time apart, since a neighbour on the same core can slow all of one attempt.
    try_products();
    figures["peak_bytes_per_s"] = memory_rate();
    try_products();
    return figures;
}

}  // namespace opscope::engine
