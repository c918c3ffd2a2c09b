// The visible span of a time axis, and its mapping to pixels.
#pragma once

#include <algorithm>

namespace opscope::views {

class TimeAxis {
public:
    /// Shows everything from 0 to `length` nanoseconds.
    void reset(double length) {
        length_ = span_ = std::max(length, kShortest);
        start_ = 0;
    }
    void set_pixels(double left, double width) {
        left_ = left;
        width_ = std::max(width, 1.0);
    }

    [[nodiscard]] double start() const { return start_; }
    [[nodiscard]] double span() const { return span_; }
    [[nodiscard]] double end() const { return start_ + span_; }
    [[nodiscard]] double length() const { return length_; }
    [[nodiscard]] double pixel_ns() const { return span_ / width_; }
    /// Held near the widget, because a painter's coordinates overflow when zoomed far in.
    [[nodiscard]] double x_of(double time) const {
        return std::clamp(left_ + (time - start_) / span_ * width_, -1e5, 1e5);
    }
    [[nodiscard]] double time_at(double x) const { return start_ + (x - left_) * pixel_ns(); }

    /// Keeps the time under `x` where it is.
    void zoom(double factor, double x) {
        const double anchor = time_at(x);
        const double span = std::clamp(span_ / factor, kShortest, length_);
        show(anchor - (x - left_) / width_ * span, span);
    }
    void pan(double pixels) { show(start_ - pixels * pixel_ns(), span_); }
    void show(double start, double span) {
        span_ = std::clamp(span, kShortest, length_);
        start_ = std::clamp(start, 0.0, length_ - span_);
    }

private:
    static constexpr double kShortest = 100;

    double length_ = kShortest;
    double start_ = 0;
    double span_ = kShortest;
    double left_ = 0;
    double width_ = 1;
};

}  // namespace opscope::views
