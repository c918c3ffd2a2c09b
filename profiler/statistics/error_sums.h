// The sums over a tensor's elements from which its error against a reference follows.
#pragma once

#include <span>

#include "storage/profile.h"

namespace opscope::profiler {

struct ErrorSums {
    double signal = 0;
    double energy = 0;
    double noise = 0;
    double dot = 0;
    double largest = 0;
    int64_t finite = 0;
    int64_t not_finite = 0;
    int64_t reference_not_finite = 0;
    bool has_nan = false;
    bool comparable = true;

    void add(std::span<const double> reference, std::span<const double> values);
    /// Of this noise, against a signal of the given power.
    [[nodiscard]] std::optional<double> decibels(double power) const;
    [[nodiscard]] storage::OutputError error() const;

private:
    size_t add_quickly(std::span<const double> reference, std::span<const double> values);
};

}  // namespace opscope::profiler
