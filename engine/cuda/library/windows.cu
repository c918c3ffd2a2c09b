// Under a sliding window, where cuDNN has no such form: pooling, its gradient, and the
// patches and sums of int8.
#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

template <typename Index>
struct Slide {
    struct Axis {
        Index input, output, kernel, stride, dilation, pad_begin, pad_end;
    };

    Index channels;
    Index pixels;  // of the output, through the whole batch
    Index taps;
    std::array<Axis, 3> axes{};

    explicit Slide(const Images& images)
        : channels(images.channels), pixels(images.output_pixels()), taps(images.taps()) {
        const auto cast = [](int64_t value) { return static_cast<Index>(value); };
        for (size_t i = 0; i < axes.size(); ++i) {
            const WindowAxis& axis = images.axes[i];
            axes[i] = {cast(axis.input),  cast(axis.output),   cast(axis.kernel),
                       cast(axis.stride), cast(axis.dilation), cast(axis.pad_begin),
                       cast(axis.pad_end)};
        }
    }

    struct Reach {
        Index pixel = 0;  // of the input, if it is inside
        bool inside = true;
        bool within_padding = true;
    };

    [[nodiscard]] __device__ Reach reach(Index pixel, Index tap) const {
        Reach found;
        Index step = 1;
#pragma unroll
        for (int i = 2; i >= 0; --i) {
            const Axis& axis = axes[i];
            const Index padded =
                pixel % axis.output * axis.stride + tap % axis.kernel * axis.dilation;
            found.inside = found.inside && padded - axis.pad_begin < axis.input;
            found.within_padding =
                found.within_padding && padded < axis.pad_begin + axis.input + axis.pad_end;
            found.pixel += (padded - axis.pad_begin) * step;
            step *= axis.input;
            pixel /= axis.output;
            tap /= axis.kernel;
        }
        found.pixel += pixel * step;
        return found;
    }

    // The other way: the output pixel whose window has this tap on an input pixel, if `inside`.
    [[nodiscard]] __device__ Reach reader(Index pixel, Index tap) const {
        Reach found;
        Index step = 1;
#pragma unroll
        for (int i = 2; i >= 0; --i) {
            const Axis& axis = axes[i];
            const Index padded = pixel % axis.input + axis.pad_begin;
            const Index offset = tap % axis.kernel * axis.dilation;
            const Index position = (padded - offset) / axis.stride;
            found.inside = found.inside && padded >= offset && position < axis.output &&
                           position * axis.stride + offset == padded;
            found.pixel += position * step;
            step *= axis.output;
            pixel /= axis.input;
            tap /= axis.kernel;
        }
        found.pixel += pixel * step;
        return found;
    }

    // What an output pixel's sum is divided by.
    [[nodiscard]] __device__ float divisor(Index pixel, Pool kind) const {
        Index counted = 0;
        for (Index tap = 0; tap < taps && kind != Pool::Sum; ++tap) {
            const Reach found = reach(pixel, tap);
            counted +=
                static_cast<Index>(kind == Pool::Average ? found.inside : found.within_padding);
        }
        return static_cast<float>(counted == 0 ? 1 : counted);
    }
};

template <typename Index>
__global__ void pool(Slide<Index> slide, Pool kind, float* __restrict__ to,
                     const float* __restrict__ from) {
    const auto item = own_item<Index>();
    if (item >= slide.pixels * slide.channels) {
        return;
    }
    float total = kind == Pool::Max ? -INFINITY : 0;
    bool empty = true;
    for (Index tap = 0; tap < slide.taps; ++tap) {
        if (const auto reach = slide.reach(item / slide.channels, tap); reach.inside) {
            const float x = from[reach.pixel * slide.channels + item % slide.channels];
            total = kind == Pool::Max ? greatest(total, x) : total + x;
            empty = false;
        }
    }
    if (kind == Pool::Max) {
        to[item] = empty ? std::numeric_limits<float>::lowest() : total;
    } else {
        to[item] = total / slide.divisor(item / slide.channels, kind);
    }
}

// Whether no tap of a window has more than `own`, and no earlier one as much. NaN is the most.
template <typename Index>
__device__ bool is_first_maximum(const Slide<Index>& slide, Index window, Index own, float value,
                                 const float* channel) {
    bool first = true;
    for (Index tap = 0; tap < slide.taps && first; ++tap) {
        if (const auto reach = slide.reach(window, tap); reach.inside && tap != own) {
            const float other = channel[reach.pixel * slide.channels];
            if (isnan(value)) {
                first = tap > own || !isnan(other);
            } else {
                first = tap < own ? other < value : other <= value;
            }
        }
    }
    return first;
}

// A thread gathers what one element of the data gets, so nothing needs an atomic.
template <typename Index>
__global__ void pool_gradient(Slide<Index> slide, Index count, Pool kind, float* __restrict__ to,
                              const float* __restrict__ gradient, const float* __restrict__ data) {
    const auto item = own_item<Index>();
    if (item >= count) {
        return;
    }
    const Index channel = item % slide.channels;
    float total = 0;
    for (Index tap = 0; tap < slide.taps; ++tap) {
        const auto window = slide.reader(item / slide.channels, tap);
        if (window.inside && (kind != Pool::Max || is_first_maximum(slide, window.pixel, tap,
                                                                    data[item], data + channel))) {
            total += gradient[window.pixel * slide.channels + channel] /
                     (kind == Pool::Max ? 1 : slide.divisor(window.pixel, kind));
        }
    }
    to[item] = total;
}

// `Width` neighbouring channels for each thread.
template <typename Index, int Width>
__global__ void gather_patches(Slide<Index> slide, Index groups, Index depth, uint8_t flip,
                               uint8_t* __restrict__ to, const uint8_t* __restrict__ from,
                               const int32_t* __restrict__ zero) {
    const auto item = own_item<Index>();
    if (item >= groups * slide.pixels * depth / Width) {
        return;
    }
    const Index at = item * Width;
    const Index width = slide.channels / groups;
    const Index patch = at / depth;
    Pack<uint8_t, Width> pack{};
    if (const Index tap = at % depth / width; tap < slide.taps) {
        const auto reach = slide.reach(patch % slide.pixels, tap);
        if (reach.inside) {
            pack = load_pack<Width>(from + reach.pixel * slide.channels +
                                    patch / slide.pixels * width + at % depth % width);
        }
        for (uint8_t& level : pack.lanes) {
            level = (reach.inside || zero == nullptr ? level : static_cast<uint8_t>(*zero)) ^ flip;
        }
    }
    store_pack(to + at, pack);
}

template <typename Index>
__global__ void depthwise_sums(Slide<Index> slide, bool is_signed, int32_t* __restrict__ to,
                               const uint8_t* __restrict__ from,
                               const int32_t* __restrict__ weights,
                               const int32_t* __restrict__ zero) {
    const auto item = own_item<Index>();
    if (item >= slide.pixels * slide.channels) {
        return;
    }
    const Index channel = item % slide.channels;
    const uint32_t sign = is_signed ? 0x80 : 0;
    uint32_t total = 0;
    for (Index tap = 0; tap < slide.taps; ++tap) {
        if (const auto reach = slide.reach(item / slide.channels, tap); reach.inside) {
            const uint32_t level = (from[reach.pixel * slide.channels + channel] ^ sign) - sign;
            total += (level - *zero) * weights[tap * slide.channels + channel];
        }
    }
    to[item] = static_cast<int32_t>(total);
}

}  // namespace

Task task_of(const Pooling& problem, const Target& target) {
    if (problem.backward) {
        const Images& images = problem.images;
        const int64_t count = images.batch * images.per_image(&WindowAxis::input) * images.channels;
        return indexed_task("pool_gradient", target, [&]<typename Index>(Index) -> Run {
            return [=, stream = target.stream, slide = Slide<Index>(images),
                    kind = problem.pool](const Operands& io) {
                launch(stream, pool_gradient<Index>, count, slide, static_cast<Index>(count), kind,
                       io.out<float>(), io.in<float>(0), io.in<float>(1));
            };
        });
    }
    return indexed_task("pool", target, [&]<typename Index>(Index) -> Run {
        return [stream = target.stream, slide = Slide<Index>(problem.images),
                kind = problem.pool](const Operands& io) {
            launch(stream, pool<Index>, slide.pixels * slide.channels, slide, kind, io.out<float>(),
                   io.in<float>(0));
        };
    });
}

Task task_of(const Patches& problem, const Target& target) {
    const int64_t bytes = problem.groups * problem.images.output_pixels() * problem.depth;
    const bool by_words = problem.images.channels / problem.groups % 4 == 0;
    const auto make = [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream,
                slide = Slide<Index>(problem.images)](const Operands& io) {
            const auto kernel = by_words ? &gather_patches<Index, 4> : &gather_patches<Index, 1>;
            launch(stream, kernel, by_words ? bytes / 4 : bytes, slide,
                   static_cast<Index>(problem.groups), static_cast<Index>(problem.depth),
                   static_cast<uint8_t>(problem.type == Type::U8 ? 0x80 : 0), io.out<uint8_t>(),
                   io.in<uint8_t>(0), io.in<int32_t>(1));
        };
    };
    return indexed_task("patches", target, make, bytes);
}

Task task_of(const DepthwiseSums& problem, const Target& target) {
    return indexed_task("depthwise_int8", target, [&]<typename Index>(Index) -> Run {
        return [stream = target.stream, slide = Slide<Index>(problem.images),
                is_signed = problem.type == Type::I8](const Operands& io) {
            launch(stream, depthwise_sums<Index>, slide.pixels * slide.channels, slide, is_signed,
                   io.out<int32_t>(), io.in<uint8_t>(0), io.in<int32_t>(1), io.in<int32_t>(2));
        };
    });
}

}  // namespace opscope::gpu
