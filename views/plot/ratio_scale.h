// Draws a ratio and its interval on a logarithmic scale, over the band of the tolerance.
#pragma once

#include <QRectF>

#include "profiler/statistics/statistics.h"

class QPainter;

namespace opscope::views {

class RatioScale {
public:
    RatioScale() : RatioScale(0.01) {}
    explicit RatioScale(double tolerance);

    /// Widens the scale to hold the interval.
    void include(const profiler::Estimate& change);
    /// The ratio at the right end, and the inverse of that at the left.
    [[nodiscard]] double most() const;
    [[nodiscard]] double x_of(const QRectF& area, double ratio) const;
    /// A hollow dot lies beyond the end of the scale.
    void draw(QPainter& painter, const QRectF& area, const profiler::Estimate& change) const;

private:
    double tolerance_;
    double reach_;
};

}  // namespace opscope::views
