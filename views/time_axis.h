// The visible span of a time axis, its mapping to pixels, and its ticks.
#pragma once

#include <algorithm>
#include <cmath>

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
    [[nodiscard]] double x_of(double time) const {
        return left_ + (time - start_) / span_ * width_;
    }
    [[nodiscard]] double time_at(double x) const { return start_ + (x - left_) / width_ * span_; }

    /// Keeps the time under `x` where it is.
    void zoom(double factor, double x) {
        const double anchor = time_at(x);
        span_ = std::clamp(span_ / factor, kShortest, length_);
        move_to(anchor - (x - left_) / width_ * span_);
    }
    void pan(double pixels) { move_to(start_ - pixels / width_ * span_); }
    void move_to(double start) { start_ = std::clamp(start, 0.0, length_ - span_); }

    /// 1, 2 or 5 times a power of ten, at least `pixels` wide.
    [[nodiscard]] double tick_step(double pixels) const {
        const double least = span_ * pixels / width_;
        const double power = std::pow(10.0, std::floor(std::log10(least)));
        for (const double factor : {1.0, 2.0, 5.0}) {
            if (factor * power >= least) {
                return factor * power;
            }
        }
        return 10 * power;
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
