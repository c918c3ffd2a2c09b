// Object detection: pooling over regions, and the suppression of overlapping boxes.
#include <algorithm>
#include <numeric>

#include "engine/core/parallel.h"
#include "engine/core/scalar.h"
#include "engine/cpu/simd/simd.h"
#include "engine/ops/computed.h"
#include "engine/ops/families.h"

namespace opscope::engine {
namespace {

// Only a box far larger than any image would need more for a bin along an axis.
constexpr int64_t kMostSamples = 1024;

struct Regions {
    Shape image;  // which lies channels-last
    int64_t rows = 1;
    int64_t columns = 1;
    float scale = 1;

    template <typename Real, typename Index>
    [[nodiscard]] const Real* pixel(const Buffers& io, int64_t sample, Index y, Index x) const {
        const Index at =
            (static_cast<Index>(sample * image[2]) + y) * static_cast<Index>(image[3]) + x;
        return io.in<Real>(0) + at * static_cast<Index>(image[1]);
    }

    void require_sample(int64_t sample) const {
        require(sample >= 0 && sample < image[0], "a region names image {} of a batch of {}",
                sample, image[0]);
    }
};

Regions regions_of(const Context& context) {
    const Attributes& given = context.attributes();
    const Shape pooled = given.get(
        "pooled_shape", Shape{given.integer("output_height", 1), given.integer("output_width", 1)});
    const TensorType& image = context.in(0);
    const TensorType& boxes = context.in(1);
    require(given.integer("sampling_ratio", 0) <= kMostSamples, "sampling_ratio is out of range");
    require(pooled.size() == 2 && element_count(pooled) > 0, "the output's size is not valid");
    require(is_float(image.dtype) && image.rank() == 4 && image.count(1, 4) > 0 &&
                boxes.dtype == image.dtype && boxes.rank() == 2 &&
                boxes.shape[1] == (context.has(2) ? 4 : 5),
            "cannot pool an image of {} over regions of {}", image.text(), boxes.text());
    require(!context.has(2) || context.in(2) == TensorType{DType::I64, {boxes.shape[0]}},
            "needs one i64 index into the batch for each region");
    return {image.shape, pooled[0], pooled[1], given.get("spatial_scale", 1.0F)};
}

Types infer_regions(const Context& context) {
    const Regions regions = regions_of(context);
    return {{context.in(0).dtype,
             {context.in(1).shape[0], regions.image[1], regions.rows, regions.columns}}};
}

// The samples of one bin along one axis.
template <typename Real>
struct Bin {
    Real start = 0;
    Real size = 0;
    int samples = 0;

    [[nodiscard]] Real at(int sample) const {
        return start + (static_cast<Real>(sample) + 0.5F) * size / static_cast<Real>(samples);
    }
};

template <typename Real>
struct Aligner : Regions {
    int64_t ratio = 0;
    bool half_pixel = true;
    bool average = true;

    [[nodiscard]] Bin<Real> bin(Real low, Real high, int64_t number, int64_t count) const {
        const Real start = low * scale - (half_pixel ? 0.5F : 0);
        const Real extent = high * scale - (half_pixel ? 0.5F : 0) - start;
        const Real size =
            (half_pixel ? extent : std::max(extent, Real{1})) / static_cast<Real>(count);
        const int64_t samples = ratio > 0 ? ratio : convert<int64_t>(std::ceil(size));
        return {start + static_cast<Real>(number) * size, size,
                static_cast<int>(std::clamp<int64_t>(samples, 0, kMostSamples))};
    }

    static bool reaches(Real at, int64_t size) { return at >= -1 && at <= static_cast<Real>(size); }

    // Merges one sample into `out`. In the mode max, its four weighted corners compete.
    template <typename Index>
    void add_sample(const Buffers& io, int64_t sample, Real y, Real x, Real share,
                    Real* out) const {
        const auto height = static_cast<Real>(image[2]);
        const auto width = static_cast<Real>(image[3]);
        y = std::clamp(y, Real{0}, height - 1);
        x = std::clamp(x, Real{0}, width - 1);
        const auto top = static_cast<Index>(std::min(convert<int64_t>(y), image[2] - 1));
        const auto left = static_cast<Index>(std::min(convert<int64_t>(x), image[3] - 1));
        const Index bottom = std::min<Index>(top + 1, image[2] - 1);
        const Index right = std::min<Index>(left + 1, image[3] - 1);
        y -= static_cast<Real>(top);
        x -= static_cast<Real>(left);
        const std::array<const Real*, 5> from{
            pixel<Real>(io, sample, top, left), pixel<Real>(io, sample, top, right),
            pixel<Real>(io, sample, bottom, left), pixel<Real>(io, sample, bottom, right), out};
        const std::array weights{(1 - y) * (1 - x) * share, (1 - y) * x * share,
                                 y * (1 - x) * share, y * x * share, Real{1}};
        if constexpr (std::is_same_v<Real, float>) {
            if (average) {
                return simd::weighted_sum(from.data(), weights.data(), from.size(), out, image[1]);
            }
        }
        for (int64_t i = 0; i < 4 * image[1]; ++i) {
            const Real term = weights[i % 4] * from[i % 4][i / 4];
            out[i / 4] = average ? out[i / 4] + term : std::max(out[i / 4], term);
        }
    }

    template <typename Index>
    void pool(const Buffers& io, Index cell) const {
        const Index region = cell / static_cast<Index>(rows * columns);
        const Real* box = io.in<Real>(1) + 4 * region;
        const Bin<Real> y = bin(box[1], box[3], cell / columns % rows, rows);
        const Bin<Real> x = bin(box[0], box[2], cell % columns, columns);
        const int count = y.samples * x.samples;
        Real* out = io.out<Real>() + cell * static_cast<Index>(image[1]);
        std::fill_n(out, image[1], average || count == 0 ? 0 : -INFINITY);
        int inside = 0;
        for (int row = 0; row < y.samples; ++row) {
            for (int i = 0; i < x.samples && reaches(y.at(row), image[2]); ++i) {
                if (reaches(x.at(i), image[3])) {
                    add_sample<Index>(io, sample_of(io, region), y.at(row), x.at(i),
                                      average ? 1 / static_cast<Real>(count) : 1, out);
                    ++inside;
                }
            }
        }
        if (inside < count) {  // those outside the image all weigh nothing, so one stands for them
            add_sample<Index>(io, sample_of(io, region), 0, 0, 0, out);
        }
    }

    [[nodiscard]] static int64_t sample_of(const Buffers& io, int64_t region) {
        return io.in<int64_t>(2)[region];
    }
};

template <typename Real>
struct MaxPooler : Regions {
    // The pixels of one bin along one axis: the first, and the one after the last.
    [[nodiscard]] std::array<int64_t, 2> bin(Real low, Real high, int64_t number, int64_t count,
                                             int64_t limit) const {
        const Real start = std::round(low * scale);
        const Real size =
            std::max(std::round(high * scale) - start + 1, Real{1}) / static_cast<Real>(count);
        const auto held = [&](Real at) {
            return std::clamp<int64_t>(convert<int64_t>(at), 0, limit);
        };
        return {held(start + std::floor(static_cast<Real>(number) * size)),
                held(start + std::ceil(static_cast<Real>(number + 1) * size))};
    }

    template <typename Index>
    void pool(const Buffers& io, Index cell) const {
        const Index region = cell / static_cast<Index>(rows * columns);
        const Real* box = io.in<Real>(1) + 5 * region + 1;
        const auto [top, bottom] = bin(box[1], box[3], cell / columns % rows, rows, image[2]);
        const auto [left, right] = bin(box[0], box[2], cell % columns, columns, image[3]);
        Real* out = io.out<Real>() + cell * static_cast<Index>(image[1]);
        std::fill_n(out, image[1], top < bottom && left < right ? -INFINITY : 0);
        for (auto y = static_cast<Index>(top); y < bottom; ++y) {
            for (auto x = static_cast<Index>(left); x < right; ++x) {
                const std::array<const Real*, 2> both{out,
                                                      pixel<Real>(io, sample_of(io, region), y, x)};
                if constexpr (std::is_same_v<Real, float>) {
                    simd::max_of_rows(both.data(), both.size(), out, image[1]);
                } else {
                    std::transform(out, out + image[1], both[1], out, Greatest());
                }
            }
        }
    }

    [[nodiscard]] static int64_t sample_of(const Buffers& io, int64_t region) {
        return convert<int64_t>(io.in<Real>(1)[5 * region]);
    }
};

template <typename Pooler>
Kernel region_kernel(const Context& context, std::string_view name, const Pooler& pooler) {
    return indexed_kernel(context, name, [&]<typename Index>(Index) {
        return [pooler, count = context.out().shape[0]](const Buffers& io) {
            for (int64_t region = 0; region < count; ++region) {
                pooler.require_sample(Pooler::sample_of(io, region));
            }
            parallel_for(
                count * pooler.rows * pooler.columns, 8 * pooler.image[1], [&](Share share) {
                    for (auto cell = static_cast<Index>(share.begin); cell < share.end; ++cell) {
                        pooler.pool(io, cell);
                    }
                });
        };
    });
}

Kernel prepare_align(const Context& context) {
    const Attributes& given = context.attributes();
    const bool half_pixel =
        context.opset() >= 16 &&
        given.choice("coordinate_transformation_mode", "half_pixel output_half_pixel") == 0;
    const Regions regions = regions_of(context);
    const int64_t ratio = given.integer("sampling_ratio", 0);
    const bool average = given.choice("mode", "avg max") == 0;
    return context.out().dtype == DType::F64
               ? region_kernel(context, "loop:roi_align",
                               Aligner<double>{regions, ratio, half_pixel, average})
               : region_kernel(context, "simd:roi_align",
                               Aligner<float>{regions, ratio, half_pixel, average});
}

Kernel prepare_max_pool(const Context& context) {
    return context.out().dtype == DType::F64
               ? region_kernel(context, "loop:roi_max", MaxPooler<double>{regions_of(context)})
               : region_kernel(context, "simd:roi_max", MaxPooler<float>{regions_of(context)});
}

struct Box {
    std::array<float, 2> low{};
    std::array<float, 2> high{};

    Box(const float* numbers, bool centred) {
        for (int axis = 0; axis < 2; ++axis) {
            const float a = numbers[axis];
            const float b = numbers[axis + 2];
            low[axis] = centred ? a - b / 2 : std::min(a, b);
            high[axis] = centred ? a + b / 2 : std::max(a, b);
        }
    }

    [[nodiscard]] float area() const { return (high[0] - low[0]) * (high[1] - low[1]); }

    [[nodiscard]] bool overlaps(const Box& other, float limit) const {
        const auto common = [&](int axis) {
            return std::max(
                std::min(high[axis], other.high[axis]) - std::max(low[axis], other.low[axis]),
                0.0F);
        };
        const float both = common(0) * common(1);
        return both > 0 && both / (area() + other.area() - both) > limit;
    }
};

struct Suppression {
    bool centred = false;
    double most = 0;
    float overlap = 0;
    float least_score = 0;

    [[nodiscard]] Shape survivors(const float* boxes, std::span<const float> scores) const {
        Shape order = counting(0, std::ssize(scores));
        std::erase_if(order, [&](int64_t i) { return !(scores[i] > least_score); });
        std::ranges::stable_sort(order, std::greater{}, [&](int64_t i) { return scores[i]; });
        Shape kept;
        std::vector<Box> kept_boxes;
        for (size_t i = 0; i < order.size() && static_cast<double>(kept.size()) < most; ++i) {
            const Box box(boxes + 4 * order[i], centred);
            if (std::ranges::none_of(
                    kept_boxes, [&](const Box& other) { return box.overlaps(other, overlap); })) {
                kept.push_back(order[i]);
                kept_boxes.push_back(box);
            }
        }
        return kept;
    }
};

Computation suppress(const Context& context) {
    const TensorType& boxes = context.in(0);
    const TensorType& scores = context.in(1);
    require(scores.dtype == DType::F32 && scores.rank() == 3 && boxes.dtype == DType::F32 &&
                boxes.shape == Shape{scores.shape[0], scores.shape[2], 4},
            "boxes of {} do not fit scores of {}", boxes.text(), scores.text());
    return [centred = context.attributes().flag("center_point_box"),
            shape = scores.shape](const std::vector<Tensor>& in) {
        const auto setting = [&](size_t i, double fallback) {
            return i < in.size() && in[i].exists() && in[i].type().count() > 0
                       ? in[i].to_doubles()[0]
                       : fallback;
        };
        const Suppression rule{centred, setting(2, 0), static_cast<float>(setting(3, 0)),
                               static_cast<float>(setting(4, -INFINITY))};
        Shape selected;
        for (int64_t list = 0; list < shape[0] * shape[1] && shape[2] > 0; ++list) {
            const int64_t sample = list / shape[1];
            for (const int64_t box :
                 rule.survivors(in[0].data<float>() + sample * shape[2] * 4,
                                in[1].span<float>().subspan(list * shape[2], shape[2]))) {
                selected.insert(selected.end(), {sample, list % shape[1], box});
            }
        }
        return std::vector{Tensor::integers({std::ssize(selected) / 3, 3}, selected)};
    };
}

constexpr auto kDetectionOperators = std::to_array<Operator>({
    Operator{"MaxRoiPool", 2, 2, "pooled_shape spatial_scale", infer_regions, prepare_max_pool,
             cost_per_element<4>, LayoutRule::ChannelsLast},
    computed_row<suppress>("NonMaxSuppression", 2, 5, "center_point_box"),
    Operator{"RoiAlign", 3, 3,
             "coordinate_transformation_mode mode output_height output_width sampling_ratio "
             "spatial_scale",
             infer_regions, prepare_align, cost_per_element<32>, LayoutRule::ChannelsLast},
});

}  // namespace

std::span<const Operator> detection_operators() {
    return kDetectionOperators;
}

}  // namespace opscope::engine
