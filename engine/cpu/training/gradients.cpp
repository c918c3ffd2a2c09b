#include "engine/cpu/training/gradients.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/core/parallel.h"
#include "engine/cpu/movement/strided.h"
#include "engine/cpu/simd/simd.h"

namespace opscope::engine {
namespace {

// Calls `body(io, first, count, scratch)`, at either index width, for shares of `count` items.
template <typename Body>
Kernel shared_out(std::string_view name, IndexWidth width, int64_t count, int64_t cost,
                  size_t slot_bytes, const Body& body) {
    const size_t slot = aligned_size(slot_bytes);
    return visit_index(width, [&]<typename Index>(Index) -> Kernel {
        return {.implementation = indexed_name(name, width),
                .run =
                    [=](const Buffers& io) {
                        parallel_for(count, cost, [&](Share share) {
                            body(io, static_cast<Index>(share.begin),
                                 static_cast<Index>(share.end - share.begin),
                                 io.scratch + share.slot * slot);
                        });
                    },
                .scratch_bytes = slot * thread_count(),
                .keys = {"index"}};
    });
}

// Windows overlap, and sums run over all pixels, so threads share the channels instead: in bands
// that are wide enough for the vector units and the prefetcher.
constexpr int64_t kBand = 64;

// Calls `body(io, first channel, count)` for each band.
template <typename Body>
Kernel by_bands(std::string_view name, IndexWidth width, int64_t channels, int64_t pixels,
                const Body& body) {
    return shared_out(name, width, (channels + kBand - 1) / kBand, kBand * pixels, 0,
                      [=]<typename Index>(const Buffers& io, Index first, Index count, std::byte*) {
                          for (Index band = first; band < first + count; ++band) {
                              const int64_t start = band * kBand;
                              body(io, static_cast<Index>(start),
                                   static_cast<Index>(std::min(kBand, channels - start)));
                          }
                      });
}

template <typename Index>
void spread_maxima(const Window& window, Index pixel, Index stride, Index count, const float* dy,
                   const float* x, float* dx) {  // NOLINT(*-non-const-parameter): it is written
    std::array<float, kBand> top{};
    std::array<Index, kBand> place{};
    bool found = false;
    window.for_each_tap(pixel, [&](Index /*tap*/, Index input) {
        const bool first = !std::exchange(found, true);
        for (Index c = 0; c < count; ++c) {
            const float value = x[input * stride + c];
            const bool wins = first || (!(value <= top[c]) && !std::isnan(top[c]));  // NaN too
            top[c] = wins ? value : top[c];
            place[c] = wins ? input : place[c];
        }
    });
    for (Index c = 0; c < count && found; ++c) {
        dx[place[c] * stride + c] += dy[c];
    }
}

// The window whose taps an average divides by.
Window counted_window(const PoolingGradient& problem) {
    Window window = problem.window;
    if (problem.kind == PoolingGradient::Kind::PaddedAverage) {
        for (WindowAxis& axis : window.axes) {
            axis.input += std::exchange(axis.pad_begin, 0) + axis.pad_end;
        }
    }
    return window;
}

// For each channel of a band, the sum over the rows of `term(offset, channel)`. Short runs are
// summed in f32, and those in f64.
template <typename Index, typename Term>
std::array<float, kBand> column_sums(Index rows, Index stride, Index count, const Term& term) {
    constexpr Index kRun = 64;
    std::array<double, kBand> totals{};
    for (Index done = 0; done < rows;) {
        std::array<float, kBand> sums{};
        for (const Index end = done + std::min<Index>(kRun, rows - done); done < end; ++done) {
            for (Index c = 0; c < count; ++c) {
                sums[c] += term(done * stride + c, c);
            }
        }
        std::ranges::transform(totals, sums, totals.begin(), std::plus{});
    }
    std::array<float, kBand> result{};
    std::ranges::transform(totals, result.begin(), [](double x) { return static_cast<float>(x); });
    return result;
}

template <typename Index, typename Term>
float row_sum(Index length, const Term& term) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (Index i = 0; i < length; ++i) {
        sum += term(i);
    }
    return sum;
}

template <typename Index>
// NOLINTNEXTLINE(*-non-const-parameter): `dx` is written
simd::Moments layer_norm_row(const float* dy, const float* x, const float* gamma, float* dx,
                             Index length, float epsilon) {
    const auto size = static_cast<float>(length);
    const float mean = row_sum(length, [&](Index i) { return x[i]; }) / size;
    const float squares = row_sum(length, [&](Index i) { return (x[i] - mean) * (x[i] - mean); });
    const float inverse = 1 / std::sqrt(squares / size + epsilon);
    const float shift = row_sum(length, [&](Index i) { return dy[i] * gamma[i]; }) / size;
    const float tilt = row_sum(length, [&](Index i) { return dy[i] * gamma[i] * (x[i] - mean); }) *
                       inverse * inverse / size;
    for (Index i = 0; i < length; ++i) {
        dx[i] = (dy[i] * gamma[i] - shift - (x[i] - mean) * tilt) * inverse;
    }
    return {mean, inverse};
}

// out[c] is the sum of in[c - before] to in[c + after], as far as those exist.
void neighbour_sums(const float* in, float* out, int64_t count, int64_t before, int64_t after) {
    std::fill_n(out, count, 0.0F);
    for (int64_t by = -std::min(before, count); by <= std::min(after, count); ++by) {
        for (int64_t c = std::max<int64_t>(-by, 0); c < std::min(count - by, count); ++c) {
            out[c] += in[c + by];
        }
    }
}

void local_response_pixel(const LocalResponse& p, const float* dy, const float* x, float* dx,
                          float* scratch) {
    const int64_t count = p.channels;
    float* base = scratch;
    float* factor = scratch + count;
    const float weight = p.alpha / static_cast<float>(p.size);
    std::transform(x, x + count, dx, [=](float value) { return value * value * weight; });
    neighbour_sums(dx, base, count, (p.size - 1) / 2, p.size / 2);
    std::transform(base, base + count, base, [&](float sum) { return sum + p.bias; });
    simd::activate({Activation::Kind::Log}, base, factor, count);
    std::transform(factor, factor + count, factor, [&](float log) { return log * -p.beta; });
    simd::activate({Activation::Kind::Exp}, factor, factor, count);
    for (int64_t c = 0; c < count; ++c) {
        base[c] = dy[c] * x[c] * factor[c] / base[c];
    }
    neighbour_sums(base, dx, count, p.size / 2, (p.size - 1) / 2);
    for (int64_t c = 0; c < count; ++c) {
        dx[c] = dy[c] * factor[c] - 2 * weight * p.beta * x[c] * dx[c];
    }
}

}  // namespace

Kernel pooling_gradient(const PoolingGradient& problem, IndexWidth width) {
    using Kind = PoolingGradient::Kind;
    const int64_t inputs = problem.batch * element_count(problem.window.list(&WindowAxis::input));
    const auto band = [=, counted = counted_window(problem)]<typename Index>(
                          const Buffers& io, Index first, Index count) {
        const auto stride = static_cast<Index>(problem.channels);
        auto* dx = io.out<float>() + first;
        for (Index input = 0; input < inputs; ++input) {
            std::fill_n(dx + input * stride, count, 0.0F);
        }
        for (Index pixel = 0; pixel < problem.batch * problem.window.output_pixels(); ++pixel) {
            const float* dy = io.in<float>(0) + first + pixel * stride;
            if (problem.kind == Kind::Max) {
                spread_maxima(problem.window, pixel, stride, count, dy, io.in<float>(1) + first,
                              dx);
                continue;
            }
            float taps = 0;
            counted.for_each_tap(int64_t{pixel}, [&](int64_t, int64_t) { ++taps; });
            const float share = problem.kind == Kind::Sum ? 1 : 1 / std::max(taps, 1.0F);
            problem.window.for_each_tap(pixel, [&](Index /*tap*/, Index input) {
                for (Index c = 0; c < count; ++c) {
                    dx[input * stride + c] += dy[c] * share;
                }
            });
        }
    };
    return by_bands(problem.kind == Kind::Max ? "loop:max_pool_grad" : "loop:sum_pool_grad", width,
                    problem.channels, inputs, band);
}

Kernel batch_norm_training(const Normalization& problem, IndexWidth width) {
    const int64_t pixels = problem.outer * problem.length;
    const auto band = [=]<typename Index>(const Buffers& io, Index first, Index count) {
        const auto rows = static_cast<Index>(pixels);
        const auto stride = static_cast<Index>(problem.inner);
        const float* x = io.in<float>(0) + first;
        auto mean = column_sums(rows, stride, count, [&](Index at, Index) { return x[at]; });
        std::ranges::for_each(mean, [&](float& sum) { sum /= static_cast<float>(rows); });
        auto scale = column_sums(rows, stride, count, [&](Index at, Index c) {
            return (x[at] - mean[c]) * (x[at] - mean[c]);
        });
        for (Index c = 0; c < count; ++c) {
            const float variance = scale[c] / static_cast<float>(rows);
            io.out<float>(1)[first + c] = mean[c];
            io.out<float>(2)[first + c] = variance;
            scale[c] = io.in<float>(1)[first + c] / std::sqrt(variance + problem.epsilon);
        }
        const float* beta = io.in<float>(2) + first;
        auto* y = io.out<float>() + first;
        for (Index row = 0; row < rows; ++row) {
            for (Index c = 0; c < count; ++c) {
                y[row * stride + c] = (x[row * stride + c] - mean[c]) * scale[c] + beta[c];
            }
        }
    };
    return by_bands("loop:batch_norm_training", width, problem.inner, pixels, band);
}

Kernel batch_norm_gradient(const Normalization& problem, IndexWidth width) {
    const int64_t pixels = problem.outer * problem.length;
    const auto band = [=]<typename Index>(const Buffers& io, Index first, Index count) {
        const auto rows = static_cast<Index>(pixels);
        const auto stride = static_cast<Index>(problem.inner);
        const float* dy = io.in<float>(0) + first;
        const float* x = io.in<float>(1) + first;
        const float* mean = io.in<float>(3) + first;
        auto shift = column_sums(rows, stride, count, [&](Index at, Index) { return dy[at]; });
        auto tilt = column_sums(rows, stride, count,
                                [&](Index at, Index c) { return dy[at] * (x[at] - mean[c]); });
        std::array<float, kBand> scale{};
        for (Index c = 0; c < count; ++c) {
            const float inverse = 1 / std::sqrt(io.in<float>(4)[first + c] + problem.epsilon);
            io.out<float>(1)[first + c] = tilt[c] * inverse;
            io.out<float>(2)[first + c] = shift[c];
            scale[c] = io.in<float>(2)[first + c] * inverse;
            shift[c] /= static_cast<float>(rows);
            tilt[c] *= inverse * inverse / static_cast<float>(rows);
        }
        auto* dx = io.out<float>() + first;
        for (Index row = 0; row < rows; ++row) {
            for (Index c = 0; c < count; ++c) {
                const Index at = row * stride + c;
                dx[at] = (dy[at] - shift[c] - (x[at] - mean[c]) * tilt[c]) * scale[c];
            }
        }
    };
    return by_bands("loop:batch_norm_grad", width, problem.inner, pixels, band);
}

// One pass along the rows leaves their moments in the scratch memory, for one down the columns.
Kernel layer_norm_gradient(const Normalization& problem, IndexWidth width) {
    const auto some_rows = [=]<typename Index>(const Buffers& io, Index first, Index count,
                                               std::byte*) {
        const auto length = static_cast<Index>(problem.length);
        for (Index row = first; row < first + count; ++row) {
            reinterpret_cast<simd::Moments*>(io.scratch)[row] = layer_norm_row(
                io.in<float>(0) + row * length, io.in<float>(1) + row * length, io.in<float>(2),
                io.out<float>() + row * length, length, problem.epsilon);
        }
    };
    const auto band = [=]<typename Index>(const Buffers& io, Index first, Index count) {
        std::array<double, kBand> of_gamma{};
        std::array<double, kBand> of_beta{};
        for (Index row = 0; row < problem.outer; ++row) {
            const auto [mean, inverse] = reinterpret_cast<const simd::Moments*>(io.scratch)[row];
            const Index start = row * static_cast<Index>(problem.length) + first;
            const float* dy = io.in<float>(0) + start;
            const float* x = io.in<float>(1) + start;
            for (Index c = 0; c < count; ++c) {
                of_gamma[c] += dy[c] * (x[c] - mean) * inverse;
                of_beta[c] += dy[c];
            }
        }
        for (Index c = 0; c < count; ++c) {
            io.out<float>(1)[first + c] = static_cast<float>(of_gamma[c]);
            io.out<float>(2)[first + c] = static_cast<float>(of_beta[c]);
        }
    };
    Kernel kernel =
        shared_out("loop:layer_norm_grad", width, problem.outer, 4 * problem.length, 0, some_rows);
    kernel.scratch_bytes = problem.outer * sizeof(simd::Moments);
    kernel.run = [rows = kernel.run,
                  columns = by_bands("", width, problem.length, problem.outer, band).run](
                     const Buffers& io) {
        rows(io);
        columns(io);
    };
    return kernel;
}

Kernel softmax_gradient(const Normalization& problem, IndexWidth width) {
    const auto lines = [=]<typename Index>(const Buffers& io, Index first, Index count,
                                           std::byte*) {
        const auto length = static_cast<Index>(problem.length);
        const auto inner = static_cast<Index>(problem.inner);
        const auto along = [&](Index start, auto step) {
            const float* dy = io.in<float>(0) + start;
            const float* y = io.in<float>(1) + start;
            auto* dx = io.out<float>() + start;
            const float mean = row_sum(length, [&](Index i) { return dy[i * step] * y[i * step]; });
            for (Index i = 0; i < length; ++i) {
                dx[i * step] = (dy[i * step] - mean) * y[i * step];
            }
        };
        for (Index line = first; line < first + count; ++line) {
            if (inner == 1) {
                along(line * length, std::integral_constant<Index, 1>{});
            } else {
                along(line / inner * length * inner + line % inner, inner);
            }
        }
    };
    return shared_out("loop:softmax_grad", width, problem.outer * problem.inner, problem.length, 0,
                      lines);
}

Kernel local_response_gradient(const LocalResponse& problem, IndexWidth width) {
    const auto pixels = [=]<typename Index>(const Buffers& io, Index first, Index count,
                                            std::byte* scratch) {
        for (Index pixel = first; pixel < first + count; ++pixel) {
            const Index at = pixel * static_cast<Index>(problem.channels);
            local_response_pixel(problem, io.in<float>(0) + at, io.in<float>(1) + at,
                                 io.out<float>() + at, reinterpret_cast<float*>(scratch));
        }
    };
    return shared_out("simd:lrn_grad", width, problem.pixels, 8 * problem.channels,
                      2 * problem.channels * sizeof(float), pixels);
}

}  // namespace opscope::engine
