// With r = 1 / sqrt(variance + epsilon):
//   y = (x - mean) r gamma + beta
//   dx = dy r gamma,   dgamma = r sum dy (x - mean),   dbeta = sum dy
#include "engine/cpu/elementwise/batch_norm.h"

#include <algorithm>
#include <cmath>

#include "engine/core/parallel.h"
#include "engine/core/small_floats.h"
#include "engine/cpu/movement/strided.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

enum Input : uint8_t { kX, kGamma, kBeta, kMean, kVariance, kGradient };

float inverse_deviation(const FrozenBatchNorm& problem, const Buffers& io, int64_t channel) {
    return 1 / std::sqrt(io.in<float>(kVariance)[channel] + problem.epsilon);
}

float scale_of(const FrozenBatchNorm& problem, const Buffers& io, int64_t channel) {
    const float gamma = problem.fixed_gamma ? 1 : io.in<float>(kGamma)[channel];
    return gamma * inverse_deviation(problem, io, channel);
}

float shift_of(const Buffers& io, int64_t channel, float scale) {
    return io.in<float>(kBeta)[channel] - io.in<float>(kMean)[channel] * scale;
}

struct Sums {
    double gradients = 0;
    double products = 0;
};

void write_sums(const FrozenBatchNorm& problem, const Buffers& io, int64_t channel, Sums sums) {
    if (io.out(1) != nullptr) {
        io.out<float>(1)[channel] =
            static_cast<float>(sums.products * inverse_deviation(problem, io, channel));
    }
    if (io.out(2) != nullptr) {
        io.out<float>(2)[channel] = static_cast<float>(sums.gradients);
    }
}

float widen(float value) {
    return value;
}
float widen(uint16_t half) {
    return from_f16(half);
}
void put(float value, float& to) {
    to = value;
}
void put(float value, uint16_t& to) {
    to = to_f16(value);
}

// The naive form takes one channel at a time, and so strides through memory where channels are
// last.
template <typename T, typename Index, bool Backward>
void naive_channel(const FrozenBatchNorm& problem, const Buffers& io, Index channel) {
    const auto channels = static_cast<Index>(problem.channels);
    const auto inner = static_cast<Index>(problem.inner);
    const float scale = scale_of(problem, io, channel);
    const float offset = Backward ? io.in<float>(kMean)[channel] : shift_of(io, channel, scale);
    const T* x = io.in<T>(kX);
    const T* dy = io.in<T>(kGradient);
    T* out = io.out<T>();
    Sums sums;
    for (Index row = 0; row < problem.outer; ++row) {
        const Index first = (row * channels + channel) * inner;
        for (Index i = first; i < first + inner; ++i) {
            if constexpr (Backward) {
                const float gradient = widen(dy[i]);
                put(gradient * scale, out[i]);
                sums.gradients += gradient;
                sums.products += problem.fixed_gamma ? 0 : gradient * (widen(x[i]) - offset);
            } else {
                put(widen(x[i]) * scale + offset, out[i]);
            }
        }
    }
    if constexpr (Backward) {
        write_sums(problem, io, channel, sums);
    }
}

template <typename Index, bool Backward>
Kernel naive_kernel(const FrozenBatchNorm& problem) {
    const auto work = problem.dtype == DType::F16 ? naive_channel<uint16_t, Index, Backward>
                                                  : naive_channel<float, Index, Backward>;
    return {.run = [=](const Buffers& io) {
        parallel_for(problem.channels, problem.outer * problem.inner, [&](Share share) {
            for (auto channel = static_cast<Index>(share.begin); channel < share.end; ++channel) {
                work(problem, io, channel);
            }
        });
    }};
}

// The tuned form goes through memory once, in order, whatever the axis. Where a channel's runs are
// short, its scale is laid out in a table that repeats along the data, so that vectors may cross
// channels. Each thread sums on its own, and the threads' sums are added at the end.
template <typename Index>
class Tuned {
public:
    explicit Tuned(const FrozenBatchNorm& problem)
        : problem_(problem),
          count_(problem.outer * problem.channels * problem.inner),
          varying_(problem.inner < 8 || (problem.inner < 256 && problem.outer >= 8)),
          table_(problem.channels) {
        if (varying_) {
            const int64_t period = problem.channels * problem.inner;
            table_ = period * std::clamp<int64_t>(kShortestTable / period, 1, problem.outer);
        }
    }

    [[nodiscard]] size_t scratch_bytes(bool backward) const {
        return 2 * table_bytes() + (backward ? thread_count() * slot_bytes() : 0);
    }

    void forward(const Buffers& io) const {
        fill_tables(io, /*backward=*/false);
        parallel_for(count_, 1, [&](Share share) {
            for_each_row(io, share, [](const simd::ChannelRow& row, Index, Index) {
                simd::scale_channels(row);
            });
        });
    }

    void backward(const Buffers& io) const {
        fill_tables(io, /*backward=*/true);
        std::fill_n(slot(io, 0), thread_count() * slot_bytes(), std::byte{});
        parallel_for(count_, 1, [&](Share share) { backward_share(io, share); });
        for (int64_t channel = 0; channel < problem_.channels; ++channel) {
            Sums all;
            for (int thread = 0; thread < thread_count(); ++thread) {
                all.gradients += totals(io, thread)[channel].gradients;
                all.products += totals(io, thread)[channel].products;
            }
            write_sums(problem_, io, channel, all);
        }
    }

private:
    static constexpr int64_t kShortestTable = 1024;
    // An f32 sum takes about this many terms before it is added to a total in f64.
    static constexpr Index kTerms = 1024;
    static constexpr Index kLongestRow = 8 * kTerms;

    [[nodiscard]] size_t table_bytes() const { return aligned_size(table_ * sizeof(float)); }
    [[nodiscard]] size_t slot_bytes() const {
        return 2 * table_bytes() + aligned_size(problem_.channels * sizeof(Sums));
    }
    [[nodiscard]] float* table(std::byte* start, int number) const {
        return reinterpret_cast<float*>(start + number * table_bytes());
    }
    [[nodiscard]] std::byte* slot(const Buffers& io, int thread) const {
        return io.scratch + 2 * table_bytes() + thread * slot_bytes();
    }
    [[nodiscard]] Sums* totals(const Buffers& io, int thread) const {
        return reinterpret_cast<Sums*>(slot(io, thread) + 2 * table_bytes());
    }
    [[nodiscard]] int64_t run_length() const { return varying_ ? problem_.inner : 1; }

    void fill_tables(const Buffers& io, bool backward) const {
        float* scales = table(io.scratch, 0);
        float* offsets = table(io.scratch, 1);
        const int64_t run = run_length();
        for (int64_t channel = 0; channel < problem_.channels; ++channel) {
            const float scale = scale_of(problem_, io, channel);
            std::fill_n(scales + channel * run, run, scale);
            std::fill_n(offsets + channel * run, run,
                        backward ? io.in<float>(kMean)[channel] : shift_of(io, channel, scale));
        }
        const int64_t period = problem_.channels * run;
        for (int64_t done = period; done < table_; done += period) {
            std::copy_n(scales, period, scales + done);
            std::copy_n(offsets, period, offsets + done);
        }
    }

    // Calls `visit(row, position in the data, position in the tables)`.
    template <typename Visit>
    void for_each_row(const Buffers& io, Share share, const Visit& visit) const {
        const auto length = static_cast<Index>(varying_ ? table_ : problem_.inner);
        const auto end = static_cast<Index>(share.end);
        const size_t size = size_of(problem_.dtype);
        auto at = static_cast<Index>(share.begin);
        Index within = at % length;
        Index channel = at / length % static_cast<Index>(problem_.channels);
        while (at < end) {
            const Index count = std::min({length - within, end - at, kLongestRow});
            const Index entry = varying_ ? within : channel;
            visit({problem_.fixed_gamma ? nullptr : io.in(kX) + at * size, io.out() + at * size,
                   table(io.scratch, 0) + entry, table(io.scratch, 1) + entry,
                   static_cast<size_t>(count), varying_, problem_.dtype == DType::F16},
                  at, entry);
            at += count;
            within += count;
            if (within == length) {
                within = 0;
                channel = channel + 1 == problem_.channels ? 0 : channel + 1;
            }
        }
    }

    void backward_share(const Buffers& io, Share share) const {
        float* sums = table(slot(io, share.slot), 0);
        float* products = table(slot(io, share.slot), 1);
        Sums* own = totals(io, share.slot);
        const auto settle = [&](int64_t entry, int64_t channel) {
            own[channel].gradients += std::exchange(sums[entry], 0.0F);
            own[channel].products += std::exchange(products[entry], 0.0F);
        };
        const auto settle_table = [&] {
            for (int64_t entry = 0, channel = 0; entry < table_;
                 channel = channel + 1 == problem_.channels ? 0 : channel + 1) {
                for (int64_t i = 0; i < run_length(); ++i) {
                    settle(entry++, channel);
                }
            }
        };
        Index turns = 0;
        const size_t size = size_of(problem_.dtype);
        for_each_row(io, share, [&](const simd::ChannelRow& row, Index at, Index entry) {
            simd::channel_gradients(row, io.in(kGradient) + at * size, sums + entry,
                                    products + entry);
            if (!varying_) {
                settle(entry, entry);
            } else if (entry == 0 && ++turns % kTerms == 0) {
                settle_table();
            }
        });
        settle_table();
    }

    FrozenBatchNorm problem_;
    int64_t count_;
    bool varying_;
    int64_t table_;  // its length
};

template <bool Backward>
Kernel kernel_of(const FrozenBatchNorm& problem, const Options& options) {
    Kernel kernel = visit_index(options.index, [&]<typename Index>(Index) -> Kernel {
        if (options.batchnorm == Variant::Naive) {
            return naive_kernel<Index, Backward>(problem);
        }
        const Tuned<Index> tuned(problem);
        return {
            .run =
                [tuned](const Buffers& io) { Backward ? tuned.backward(io) : tuned.forward(io); },
            .scratch_bytes = tuned.scratch_bytes(Backward)};
    });
    kernel.implementation = indexed_name(
        fmt::format("{}:batch_norm{}", options.batchnorm == Variant::Naive ? "naive" : "tuned",
                    Backward ? "_backward" : ""),
        options.index);
    kernel.keys = {"index", "batchnorm"};
    return kernel;
}

}  // namespace

Kernel batch_norm_forward(const FrozenBatchNorm& problem, const Options& options) {
    return kernel_of<false>(problem, options);
}

Kernel batch_norm_backward(const FrozenBatchNorm& problem, const Options& options) {
    return kernel_of<true>(problem, options);
}

}  // namespace opscope::engine
