// Reading an image at coordinates that lie between its pixels.
#include <algorithm>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/cpu/signal/interpolation.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

enum class SamplingMode : uint8_t { Linear, Nearest, Cubic };
enum class Outside : uint8_t { Zeros, Border, Reflection };

constexpr int kMostAxes = 3;
constexpr int kMostTaps = 4 * 4 * 4;

template <typename Index, typename Real>
struct Taps {
    std::array<Index, kMostTaps> offsets{};
    std::array<Real, kMostTaps> weights{1};
    int count = 1;
};

struct Sampler {
    Shape sizes;
    SamplingMode mode = SamplingMode::Linear;
    Outside outside = Outside::Zeros;
    bool corners = false;  // whether reflection is at the centres of the outer pixels

    [[nodiscard]] double brought_in(double x, int64_t size) const {
        const auto last = static_cast<double>(size - 1);
        if (outside == Outside::Reflection) {
            const double margin = corners ? 0 : 0.5;
            const double span = last + 2 * margin;
            const double turned = span == 0 ? 0 : std::fmod(std::abs(x + margin), 2 * span);
            x = std::min(turned, 2 * span - turned) - margin;
        }
        return outside == Outside::Zeros ? x : std::clamp(x, 0.0, last);
    }

    // Each tap so far becomes one for each neighbour of `x` along one more axis.
    template <typename Index, typename Real>
    void add_axis(Taps<Index, Real>& taps, double x, int64_t size) const {
        x = mode == SamplingMode::Cubic ? x : brought_in(x, size);
        const int width = std::array{2, 1, 4}[static_cast<int>(mode)];
        const double first = mode == SamplingMode::Nearest ? std::nearbyint(x)
                                                           : std::floor(x) - (width == 4 ? 1 : 0);
        const Taps<Index, Real> before = std::exchange(taps, {.count = 0});
        for (int i = 0; i < width; ++i) {
            const double at = brought_in(first + i, size);
            const double distance = std::abs(first + i - x);
            const double weight = std::array{1 - distance, 1.0,
                                             cubic_weight(distance, -0.75)}[static_cast<int>(mode)];
            for (int old = 0; old < before.count && at >= 0 && at < static_cast<double>(size);
                 ++old) {
                taps.offsets[taps.count] =
                    before.offsets[old] * static_cast<Index>(size) + static_cast<Index>(at);
                taps.weights[taps.count++] = before.weights[old] * static_cast<Real>(weight);
            }
        }
    }
};

// The second input is (batch, places..., axes), in pixels and in the order of the image's axes.
Types infer_sample(const Context& context) {
    context.expect_dtype(context.in(0).dtype == DType::F64 ? DType::F64 : DType::F32);
    const TensorType& image = context.in(0);
    const TensorType& places = context.in(1);
    require(image.rank() > 2 && image.rank() <= 2 + kMostAxes && places.rank() >= 2 &&
                places.shape[0] == image.shape[0] && places.shape.back() == image.rank() - 2 &&
                image.count(2, image.rank()) > 0,
            "a grid of {} does not fit an image of {}", places.text(), image.text());
    Shape shape(places.shape.begin(), places.shape.end() - 1);
    shape.insert(shape.begin() + 1, image.shape[1]);
    return {{image.dtype, shape}};
}

template <typename Real>
Kernel sample_kernel(const Context& context) {
    const TensorType& image = context.in(0);
    const Sampler sampler{{image.shape.begin() + 2, image.shape.end()},
                          static_cast<SamplingMode>(context.attributes().integer("mode", 0)),
                          static_cast<Outside>(context.attributes().integer("outside", 0)),
                          context.attributes().flag("corners")};
    return indexed_kernel(context, "loop:sample", [&]<typename Index>(Index) {
        const auto channels = static_cast<Index>(image.shape[1]);
        const auto pixels = static_cast<Index>(element_count(sampler.sizes));
        const auto places = static_cast<Index>(context.out().count(2, context.out().rank()));
        const auto sample = [=](const Buffers& io, Index place) {
            Taps<Index, Real> taps;
            const Real* coordinate = io.in<Real>(1) + place * sampler.sizes.size();
            for (const int64_t size : sampler.sizes) {
                sampler.add_axis(taps, *coordinate++, size);
            }
            for (Index plane = place / places * channels, end = plane + channels; plane < end;
                 ++plane) {
                Real sum = 0;
                for (int tap = 0; tap < taps.count; ++tap) {
                    sum += taps.weights[tap] * io.in<Real>(0)[plane * pixels + taps.offsets[tap]];
                }
                io.out<Real>()[plane * places + place % places] = sum;
            }
        };
        return [=, count = image.shape[0] * places](const Buffers& io) {
            parallel_for(count, 4 * int64_t{channels} + 64, [&](Share share) {
                for (auto place = static_cast<Index>(share.begin); place < share.end; ++place) {
                    sample(io, place);
                }
            });
        };
    });
}

Kernel prepare_sample(const Context& context) {
    return context.out().dtype == DType::F64 ? sample_kernel<double>(context)
                                             : sample_kernel<float>(context);
}

// A grid runs from -1 to 1, and names the innermost axis first.
Symbols expand_grid_sample(const Expansion& node) {
    const Symbol& x = node.in(0);
    const Attributes& given = node.attributes();
    const bool corners = given.flag("align_corners");
    std::vector<float> spans;
    for (int axis = 2; axis < x.rank(); ++axis) {
        spans.push_back(static_cast<float>(x.size(axis) - (corners ? 1 : 0)));
    }
    const DType real =
        x.dtype() == DType::F64 || node.in(1).dtype() == DType::F64 ? DType::F64 : DType::F32;
    const Symbol grid = node.in(1).slice(-1, -1, INT64_MIN, -1).cast(real);
    const Symbol places =
        ((grid + 1) * node.constant(Tensor::floats({std::ssize(spans)}, spans)).cast(real) -
         (corners ? 0 : 1)) /
        2;
    const int mode = given.choice("mode", "linear nearest cubic bilinear nearest bicubic") % 3;
    return {make("Sample", {x.cast(real), places},
                 {{"mode", mode},
                  {"outside", given.choice("padding_mode", "zeros border reflection")},
                  {"corners", corners ? 1 : 0}})
                .cast(x.dtype())};
}

Symbols expand_affine_grid(const Expansion& node) {
    const Symbol& theta = node.in(0);
    const Shape size = node.in(1).integers();
    require(size.size() == 4 || size.size() == 5, "the size must have 4 or 5 values");
    const Shape spatial(size.begin() + 2, size.end());
    const int rank = static_cast<int>(spatial.size());
    element_count(size);
    Symbols columns{theta.scalar(1).expand(spatial)};
    for (int axis = 0; axis < rank; ++axis) {
        const auto length = static_cast<double>(spatial[axis]);
        const Symbol steps = node.list(counting(0, spatial[axis])).cast(DType::F64);
        const Symbol along = node.attributes().flag("align_corners")
                                 ? steps * 2 / std::max(length - 1, 1.0) - 1
                                 : (steps * 2 + 1) / length - 1;
        columns.insert(columns.begin(),
                       along.cast(theta.dtype()).along(axis, rank).expand(spatial));
    }
    Shape shape = spatial;
    shape.insert(shape.begin(), size[0]);
    shape.push_back(rank);
    return {matmul(stack(columns, -1).reshape({element_count(spatial), rank + 1}),
                   theta.transpose({0, 2, 1}))
                .reshape(shape)};
}

constexpr auto kSamplingOperators = std::to_array<Operator>({
    composite("AffineGrid", 2, 2, "align_corners", expand_affine_grid, Takes::WideTypes),
    composite("GridSample", 2, 2, "align_corners mode padding_mode", expand_grid_sample,
              Takes::WideTypes),
    Operator{"Sample", 2, 2, "", infer_sample, prepare_sample, cost_per_element<8>}.hidden(),
});

}  // namespace

std::span<const Operator> sampling_operators() {
    return kSamplingOperators;
}

}  // namespace opscope::engine
