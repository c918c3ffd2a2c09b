// The operators of SSD and R-CNN that make, decode and suppress boxes.
#include <algorithm>
#include <cmath>
#include <limits>

#include "common/text.h"
#include "engine/ops/computed.h"
#include "engine/ops/mxnet/families.h"

namespace opscope::engine::mxnet {
namespace {

template <typename Real>
struct Box {
    Real left = 0;
    Real top = 0;
    Real right = 0;
    Real bottom = 0;

    static Box at(const Real* corners) { return {corners[0], corners[1], corners[2], corners[3]}; }
    static Box around(Real x, Real y, Real width, Real height) {
        return {x - width / 2, y - height / 2, x + width / 2, y + height / 2};
    }

    [[nodiscard]] Real width() const { return right - left; }
    [[nodiscard]] Real height() const { return bottom - top; }
    [[nodiscard]] Real x() const { return (left + right) / 2; }
    [[nodiscard]] Real y() const { return (top + bottom) / 2; }
    /// `border` is 1 where the corners are pixels that belong to the box.
    [[nodiscard]] Real area(Real border) const {
        return std::max(width() + border, Real{0}) * std::max(height() + border, Real{0});
    }
    [[nodiscard]] Box clipped(Real most_x, Real most_y) const {
        const auto clip = [](Real value, Real most) {
            return std::max(std::min(value, most), Real{0});
        };
        return {clip(left, most_x), clip(top, most_y), clip(right, most_x), clip(bottom, most_y)};
    }
    void store(Real* to) const { std::ranges::copy(std::array{left, top, right, bottom}, to); }
};

template <typename Real>
Real overlap(const Box<Real>& a, const Box<Real>& b, Real border) {
    const Box<Real> both{std::max(a.left, b.left), std::max(a.top, b.top),
                         std::min(a.right, b.right), std::min(a.bottom, b.bottom)};
    const Real either = a.area(border) + b.area(border) - both.area(border);
    return either > 0 ? both.area(border) / either : 0;
}

template <typename Real>
struct Candidate {
    Box<Real> box;
    Real score = 0;
    Real kind = 0;  // only boxes of one kind suppress each other
    int64_t row = 0;
    bool suppressed = false;
};

template <typename Real>
using Candidates = std::vector<Candidate<Real>>;

// Keeps the best `count`, or all if that is not above 0, with the best first.
template <typename Real>
void keep_best(Candidates<Real>& candidates, int64_t count) {
    std::ranges::stable_sort(candidates, std::greater{}, [](const Candidate<Real>& candidate) {
        return std::isnan(candidate.score) ? -std::numeric_limits<Real>::infinity()
                                           : candidate.score;
    });
    if (count > 0 && count < std::ssize(candidates)) {
        candidates.resize(count);
    }
}

struct Suppression {
    float threshold = 0;  // an overlap above it suppresses
    bool any_kind = true;
    float border = 0;
    int64_t most = std::numeric_limits<int64_t>::max();
};

// Marks the candidates that a better one overlaps, and gives the others.
template <typename Real>
Candidates<Real> suppress(Candidates<Real>& candidates, const Suppression& rule) {
    Candidates<Real> kept;
    for (Candidate<Real>& candidate : candidates) {
        candidate.suppressed =
            std::ssize(kept) >= rule.most ||
            std::ranges::any_of(kept, [&](const Candidate<Real>& better) {
                return (rule.any_kind || better.kind == candidate.kind) &&
                       overlap<Real>(better.box, candidate.box, rule.border) > rule.threshold;
            });
        if (!candidate.suppressed) {
            kept.push_back(candidate);
        }
    }
    return kept;
}

template <typename Real>
Tensor unused_rows(const Shape& shape) {
    Tensor rows({std::is_same_v<Real, double> ? DType::F64 : DType::F32, shape});
    std::ranges::fill(rows.span<Real>(), -1);
    return rows;
}

void expect_reals(const Context& context) {
    context.expect_dtype(context.in(0).dtype == DType::F64 ? DType::F64 : DType::F32);
}

// `compute` also takes a zero of the inputs' type.
template <typename Compute>
Computation in_either_width(const Compute& compute) {
    return [=](const std::vector<Tensor>& inputs) {
        return inputs[0].type().dtype == DType::F64 ? compute(inputs, 0.0) : compute(inputs, 0.0F);
    };
}

bool is_centred(const Settings& settings, const char* name) {
    return settings.word(name, "corner center") == "center";
}

struct BoxNms {
    int64_t rows, width, corners, score, kind, background, top;
    float least_score;
    bool centred_in, centred_out;
    Suppression rule;

    template <typename Real>
    void run(const Real* in, Real* out) const {
        Candidates<Real> candidates;
        for (int64_t row = 0; row < rows; ++row) {
            const Real* values = in + row * width;
            const Real* box = values + corners;
            const Real id = kind < 0 ? 0 : std::trunc(values[kind]);
            if (values[score] > least_score && (kind < 0 || id != static_cast<Real>(background))) {
                candidates.push_back({centred_in ? Box<Real>::around(box[0], box[1], box[2], box[3])
                                                 : Box<Real>::at(box),
                                      values[score], id, row});
            }
        }
        keep_best(candidates, top);
        for (const Candidate<Real>& kept : suppress(candidates, rule)) {
            std::copy_n(in + kept.row * width, width, out);
            const Box<Real>& box = kept.box;
            // MXNet takes a row whose first coordinate is negative for an unused one.
            if (centred_in != centred_out && out[corners] >= 0) {
                (centred_out ? Box<Real>{box.x(), box.y(), box.width(), box.height()} : box)
                    .store(out + corners);
            }
            out += width;
        }
    }
};

Computation box_nms(const Context& context) {
    const Settings settings(context.attributes());
    const TensorType& type = context.in(0);
    expect_reals(context);
    require(type.rank() >= 2, "takes rows of boxes, not {}", type.text());
    const BoxNms nms{type.shape[type.rank() - 2],
                     type.shape.back(),
                     settings.integer("coord_start", 2),
                     settings.integer("score_index", 1),
                     settings.integer("id_index", -1),
                     settings.integer("background_id", -1),
                     settings.integer("topk", -1),
                     settings.real("valid_thresh", 0),
                     is_centred(settings, "in_format"),
                     is_centred(settings, "out_format"),
                     {settings.real("overlap_thresh", 0.5), settings.flag("force_suppress")}};
    require(nms.corners >= 0 && nms.corners + 4 <= nms.width && nms.score >= 0 &&
                nms.score < nms.width && nms.kind < nms.width,
            "coord_start, score_index or id_index is outside of rows of {} values", nms.width);
    return in_either_width([nms]<typename Real>(const std::vector<Tensor>& inputs, Real) {
        const Tensor result = unused_rows<Real>(inputs[0].shape());
        for (int64_t at = 0; at < result.type().count(); at += nms.rows * nms.width) {
            nms.run(inputs[0].data<Real>() + at, result.data<Real>() + at);
        }
        return std::vector{result};
    });
}

Types like_input(const Context& context) {
    return {context.in(0)};
}

struct MultiBoxDetection {
    int64_t classes, anchors, top;
    float least_score, threshold;
    bool clip, any_kind;
    std::vector<float> variances;

    template <typename Real>
    [[nodiscard]] Box<Real> decode(const Box<Real>& anchor, const Real* offsets) const {
        const Box<Real> box =
            Box<Real>::around(offsets[0] * variances[0] * anchor.width() + anchor.x(),
                              offsets[1] * variances[1] * anchor.height() + anchor.y(),
                              std::exp(offsets[2] * variances[2]) * anchor.width(),
                              std::exp(offsets[3] * variances[3]) * anchor.height());
        return clip ? box.clipped(1, 1) : box;
    }

    // A row is a class, a score and a box. One that is dropped stays, with a class of -1.
    template <typename Real>
    static void store(const Candidates<Real>& candidates, bool dropped, Real* out) {
        for (const Candidate<Real>& candidate : candidates) {
            out[0] = dropped || candidate.suppressed ? -1 : candidate.kind;
            out[1] = candidate.score;
            candidate.box.store(out + 2);
            out += 6;
        }
    }

    template <typename Real>
    void run(const Real* scores, const Real* offsets, const Real* priors, Real* out) const {
        Candidates<Real> candidates;
        for (int64_t i = 0; i < anchors; ++i) {
            int64_t best = 1;  // class 0 is the background
            for (int64_t j = 2; j < classes; ++j) {
                best = scores[j * anchors + i] > scores[best * anchors + i] ? j : best;
            }
            if (const Real score = scores[best * anchors + i]; score >= least_score) {
                candidates.push_back({decode(Box<Real>::at(priors + 4 * i), offsets + 4 * i), score,
                                      static_cast<Real>(best - 1)});
            }
        }
        if (threshold > 0 && threshold <= 1) {
            store(candidates, true, out);
            keep_best(candidates, top);
            suppress(candidates, {std::nextafter(threshold, 0.0F), any_kind});  // equal suppresses
        }
        store(candidates, false, out);
    }
};

Types detection_types(const Context& context) {
    return {{context.in(0).dtype, {context.in(0).shape[0], context.in(0).shape[2], 6}}};
}

Computation multibox_detection(const Context& context) {
    const Settings settings(context.attributes());
    expect_reals(context);
    const Shape& shape = context.in(0).shape;
    require(shape.size() == 3 && shape[1] >= 2 &&
                context.in(1).shape == Shape{shape[0], 4 * shape[2]} &&
                context.in(2).count() == 4 * shape[2],
            "scores of {}, offsets of {} and anchors of {} do not fit together", shape_text(shape),
            shape_text(context.in(1).shape), shape_text(context.in(2).shape));
    require(settings.integer("background_id", 0) == 0, "only background_id=0 is supported");
    const MultiBoxDetection detection{shape[1],
                                      shape[2],
                                      settings.integer("nms_topk", -1),
                                      settings.real("threshold", 0.01),
                                      settings.real("nms_threshold", 0.5),
                                      settings.flag("clip", true),
                                      settings.flag("force_suppress"),
                                      settings.reals("variances", {0.1F, 0.1F, 0.2F, 0.2F})};
    require(detection.variances.size() == 4, "variances must have four values");
    return in_either_width(
        [detection, shape]<typename Real>(const std::vector<Tensor>& inputs, Real) {
            const Tensor result = unused_rows<Real>({shape[0], shape[2], 6});
            for (int64_t image = 0; image < shape[0]; ++image) {
                const int64_t first = image * shape[2];
                detection.run(inputs[0].data<Real>() + first * shape[1],
                              inputs[1].data<Real>() + first * 4, inputs[2].data<Real>(),
                              result.data<Real>() + first * 6);
            }
            return std::vector{result};
        });
}

// Boxes here are in pixels, and hold both of their corners.
struct Proposal {
    int64_t height, width, before, after;
    float stride, least_size, threshold;
    bool moves_corners;
    std::vector<Box<float>> anchors;

    [[nodiscard]] Box<float> decode(const Box<float>& anchor, const float* offsets) const {
        const auto offset = [&](int64_t i) { return offsets[i * height * width]; };
        if (moves_corners) {
            return {anchor.left + offset(0), anchor.top + offset(1), anchor.right + offset(2),
                    anchor.bottom + offset(3)};
        }
        const float wide = anchor.width() + 1;
        const float high = anchor.height() + 1;
        return Box<float>::around(offset(0) * wide + anchor.x(), offset(1) * high + anchor.y(),
                                  std::exp(offset(2)) * wide - 1, std::exp(offset(3)) * high - 1);
    }

    // `image` is its height, its width and its scale. Gives at least one box.
    [[nodiscard]] Candidates<float> run(const float* scores, const float* offsets,
                                        const float* image) const {
        const int64_t cells = height * width;
        const float least = least_size * image[2];
        Candidates<float> candidates;
        for (int64_t cell = 0; cell < cells; ++cell) {
            const int64_t row = cell / width;
            const auto y = static_cast<float>(row);
            const auto x = static_cast<float>(cell % width);
            const bool padding =
                y >= std::trunc(image[0] / stride) || x >= std::trunc(image[1] / stride);
            for (int64_t i = 0; i < std::ssize(anchors); ++i) {
                const Box<float>& base = anchors[i];
                const Box<float> anchor{base.left + x * stride, base.top + y * stride,
                                        base.right + x * stride, base.bottom + y * stride};
                Box<float> box = decode(anchor, offsets + 4 * i * cells + cell)
                                     .clipped(image[1] - 1, image[0] - 1);
                const bool small = box.width() + 1 < least || box.height() + 1 < least;
                if (small) {
                    box = Box<float>::around(box.x(), box.y(), box.width() + least,
                                             box.height() + least);
                }
                candidates.push_back({box, small || padding ? -1 : scores[i * cells + cell]});
            }
        }
        keep_best(candidates, before);
        return suppress(candidates, {.threshold = threshold, .border = 1, .most = after});
    }
};

Types proposal_types(const Context& context) {
    const int64_t rows =
        element_count(Shape{context.in(0).shape[0],
                            Settings(context.attributes()).positive("rpn_post_nms_top_n", 300)});
    return {{DType::F32, {rows, 5}}, {DType::F32, {rows, 1}}};
}

Computation proposal(const Context& context) {
    const Settings settings(context.attributes());
    context.expect_dtype(DType::F32);
    const std::vector<float> ratios = settings.reals("ratios", {0.5F, 1, 2});
    const std::vector<float> scales = settings.reals("scales", {4, 8, 16, 32});
    const int64_t count = std::ssize(ratios) * std::ssize(scales);
    const Shape& shape = context.in(0).shape;
    require(shape.size() == 4 && context.in(0).count() > 0 && shape[1] == 2 * count &&
                context.in(1).shape == Shape{shape[0], 4 * count, shape[2], shape[3]} &&
                context.in(2).shape == Shape{shape[0], 3},
            "scores of {}, offsets of {} and image sizes of {} do not fit {} anchors",
            shape_text(shape), shape_text(context.in(1).shape), shape_text(context.in(2).shape),
            count);
    Proposal rule{shape[2],
                  shape[3],
                  settings.integer("rpn_pre_nms_top_n", 6000),
                  settings.positive("rpn_post_nms_top_n", 300),
                  static_cast<float>(settings.positive("feature_stride", 16)),
                  settings.real("rpn_min_size", 16),
                  settings.real("threshold", 0.7),
                  settings.flag("iou_loss")};
    const float centre = (rule.stride - 1) / 2;
    for (const float ratio : ratios) {
        const float wide = std::round(std::sqrt(std::floor(rule.stride * rule.stride / ratio)));
        for (const float scale : scales) {
            rule.anchors.push_back(Box<float>::around(centre, centre, wide * scale - 1,
                                                      std::round(wide * ratio) * scale - 1));
        }
    }
    return [rule, types = proposal_types(context)](const std::vector<Tensor>& inputs) {
        const Tensor regions(types[0]);
        const Tensor scores(types[1]);
        const int64_t block = std::ssize(rule.anchors) * rule.height * rule.width;
        for (int64_t image = 0; image < inputs[0].shape()[0]; ++image) {
            const Candidates<float> kept = rule.run(
                inputs[0].data<float>() + (2 * image + 1) * block,
                inputs[1].data<float>() + 4 * image * block, inputs[2].data<float>() + 3 * image);
            for (int64_t i = 0; i < rule.after; ++i) {  // too few boxes are repeated
                const int64_t row = image * rule.after + i;
                regions.data<float>()[5 * row] = static_cast<float>(image);
                kept[i % kept.size()].box.store(regions.data<float>() + 5 * row + 1);
                scores.data<float>()[row] = kept[i % kept.size()].score;
            }
        }
        return std::vector{regions, scores};
    };
}

// The anchors depend only on the shape of the input, so they are a constant.
Symbols multibox_prior(const Expansion& node) {
    const Settings settings(node.attributes());
    node.in(0).expect_rank(4);
    const int64_t height = node.in(0).size(2);
    const int64_t width = node.in(0).size(3);
    const std::vector<float> sizes = settings.reals("sizes", {1});
    const std::vector<float> ratios = settings.reals("ratios", {1});
    const std::vector<float> offsets = settings.reals("offsets", {0.5F, 0.5F});
    std::vector<float> steps = settings.reals("steps", {-1, -1});
    require(offsets.size() == 2 && steps.size() == 2,
            "steps and offsets must have two values each");
    if (steps[0] <= 0 || steps[1] <= 0) {
        steps = {1 / static_cast<float>(height), 1 / static_cast<float>(width)};
    }
    // Every size with the first ratio, and then the first size with every other ratio.
    const size_t count = sizes.size() + ratios.size() - 1;
    const bool clip = settings.flag("clip");
    const float aspect = static_cast<float>(height) / static_cast<float>(width);
    const Tensor anchors({DType::F32, {height, width, static_cast<int64_t>(count), 4}});
    auto* next = anchors.data<float>();
    for (int64_t cell = 0; cell < height * width; ++cell) {
        const int64_t row = cell / width;
        for (size_t i = 0; i < count; ++i, next += 4) {
            const float size = sizes[i < sizes.size() ? i : 0];
            const float root = std::sqrt(ratios[i < sizes.size() ? 0 : i - sizes.size() + 1]);
            const Box<float> box =
                Box<float>::around((static_cast<float>(cell % width) + offsets[1]) * steps[1],
                                   (static_cast<float>(row) + offsets[0]) * steps[0],
                                   size * aspect * root, size / root);
            (clip ? box.clipped(1, 1) : box).store(next);
        }
    }
    return {node.constant(anchors).reshape({1, anchors.type().count() / 4, 4})};
}

// The two halves of the last axis: both corners, or the centre and the size.
std::pair<Symbol, Symbol> halves(const Symbol& boxes) {
    require(boxes.size(-1) == 4, "boxes must have four values, and these are {}",
            boxes.type().text());
    return {boxes.slice(-1, 0, 2), boxes.slice(-1, 2, 4)};
}

std::pair<Symbol, Symbol> corners_of(const Symbol& boxes, bool centred) {
    const auto [first, second] = halves(boxes);
    return centred ? std::pair(first - second * 0.5, first + second * 0.5)
                   : std::pair(first, second);
}

Symbols box_iou(const Expansion& node) {
    const bool centred = is_centred(Settings(node.attributes()), "format");
    Symbol lifted = node.in(0);
    for (int i = 1; i < node.in(1).rank(); ++i) {
        lifted = lifted.unsqueeze(-2);
    }
    const auto [a_low, a_high] = corners_of(lifted, centred);
    const auto [b_low, b_high] = corners_of(node.in(1), centred);
    const auto area = [](const Symbol& low, const Symbol& high) {
        return (high - low).map("Relu").reduce("ReduceProd", {-1}, false);
    };
    const Symbol both = area(make("Max", {a_low, b_low}), make("Min", {a_high, b_high}));
    const Symbol zero = both.scalar(0);
    return {without_scalars(
        node, where(make("Greater", {both, zero}),
                    both / (area(a_low, a_high) + area(b_low, b_high) - both), zero))};
}

Symbols box_decode(const Expansion& node) {
    const Settings settings(node.attributes());
    const std::array deviations{settings.real("std0", 1), settings.real("std1", 1),
                                settings.real("std2", 1), settings.real("std3", 1)};
    auto [move, growth] = halves(
        node.in(0) * node.constant(Tensor::floats({4}, deviations)).cast(node.in(0).dtype()));
    auto [centre, size] = halves(node.in(1));
    if (settings.word("format", "center corner") == "corner") {
        size = size - centre;
        centre = centre + size * 0.5;
    }
    if (const double most = settings.number("clip", -1); most > 0) {
        growth = make("Min", {growth, growth.scalar(most)});
    }
    const Symbol middle = move * size + centre;
    const Symbol reach = growth.map("Exp") * size * 0.5;
    return {concat({middle - reach, middle + reach}, -1)};
}

constexpr std::array kDetectionRows{
    computed_row<multibox_detection, detection_types>(
        "mxnet._contrib_MultiBoxDetection", 3, 3,
        "clip threshold background_id nms_threshold force_suppress variances nms_topk"),
    composite("mxnet._contrib_MultiBoxPrior", 1, 1, "sizes ratios clip steps offsets",
              multibox_prior),
    computed_row<proposal, proposal_types>(
        "mxnet._contrib_Proposal", 3, 3,
        "rpn_pre_nms_top_n rpn_post_nms_top_n threshold rpn_min_size scales ratios feature_stride "
        "output_score iou_loss")
        .with(Takes::OnlyF32),
    composite("mxnet._contrib_box_decode", 2, 2, "std0 std1 std2 std3 clip format", box_decode),
    composite("mxnet._contrib_box_iou", 2, 2, "format", box_iou),
    computed_row<box_nms, like_input>(
        "mxnet._contrib_box_nms", 1, 1,
        "overlap_thresh valid_thresh topk coord_start score_index id_index background_id "
        "force_suppress in_format out_format"),
};

}  // namespace

std::span<const Operator> detection_rows() {
    return kDetectionRows;
}

}  // namespace opscope::engine::mxnet
