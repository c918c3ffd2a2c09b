// What the detectors share: from predictions to boxes, and from many boxes to a few.
// A box is (left, top, right, bottom) in pixels, along the last axis.
#pragma once

#include "engine/zoo/layers.h"

namespace opscope::engine {

/// The most that a detector reports for each image.
inline constexpr int64_t kMostDetections = 100;

/// Boxes that predictions are relative to, as rows of (x, y, width, height).
class Priors {
public:
    /// Adds, for each cell of a square grid, one of each of the sizes. The first cell lies at
    /// (`origin`, `origin`).
    void add_grid(int64_t cells, float origin, float step,
                  const std::vector<std::array<float, 2>>& sizes);
    [[nodiscard]] Tensor tensor() const;

private:
    std::vector<float> numbers_;
};

/// A head's result, with `each` numbers for each prior, as (batch, priors, each).
ValueId by_prior(Formula& f, Features head, int64_t each);

/// The boxes with these centres and sizes, cut to a square image.
ValueId corners(Formula& f, ValueId centres, ValueId sizes, int64_t image);

/// Moves and stretches priors, as R-CNN does. `units` scale the moves and the stretches.
ValueId decoded(Formula& f, ValueId priors, ValueId deltas, std::array<float, 2> units,
                int64_t image);

/// The greatest of some scores, and their positions. There are `most`, or fewer if that is all.
std::array<ValueId, 2> best_of(Formula& f, ValueId scores, ValueId most);

/// Of boxes (count, 4) with scores (count), the positions of those that non-maximum suppression
/// keeps, the best first.
ValueId survivors(Formula& f, ValueId boxes, ValueId scores, int64_t most, float overlap);

/// Suppresses within each class, for boxes (batch, count, 4) and scores (batch, count, classes).
/// Gives the outputs "boxes", "scores", "labels" and "samples", with a row for each detection.
ValueIds detections(Builder& net, ValueId boxes, ValueId scores, float least_score,
                    int64_t first_label);

}  // namespace opscope::engine
