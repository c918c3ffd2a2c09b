#include "engine/cpu/signal/fourier.h"

#include <algorithm>
#include <bit>
#include <numbers>
#include <span>

namespace opscope::engine {
namespace {

using Complex = Fourier::Complex;

// Without the checks for infinities that the operator makes.
Complex times(Complex a, Complex b) {
    return {a.real() * b.real() - a.imag() * b.imag(), a.real() * b.imag() + a.imag() * b.real()};
}

Complex turn(int64_t part, int64_t whole) {
    return std::polar(
        1.0, -2 * std::numbers::pi * static_cast<double>(part) / static_cast<double>(whole));
}

}  // namespace

Fourier::Fourier(int64_t length)
    : room_(std::has_single_bit<uint64_t>(length) ? length : std::bit_ceil<uint64_t>(2 * length)) {
    for (int64_t i = 0; i < room_ / 2; ++i) {
        roots_.push_back(turn(i, room_));
    }
    if (room_ == length) {
        return;
    }
    filter_.resize(room_);
    for (int64_t i = 0; i < length; ++i) {
        chirp_.push_back(turn(i * i % (2 * length), 2 * length));
        filter_[i] = filter_[(room_ - i) % room_] =
            std::conj(chirp_[i]) / static_cast<double>(room_);
    }
    butterflies(filter_.data());
}

void Fourier::butterflies(Complex* values) const {
    for (int64_t i = 1, mirrored = 0; i < room_; ++i) {
        mirrored ^= room_ - (room_ / 2 >> std::countr_zero<uint64_t>(i));
        if (i < mirrored) {
            std::swap(values[i], values[mirrored]);
        }
    }
    for (int64_t half = 1, stride = room_ / 2; half < room_; half *= 2, stride /= 2) {
        for (int64_t start = 0; start < room_; start += 2 * half) {
            for (int64_t i = 0; i < half; ++i) {
                const Complex odd = times(values[start + half + i], roots_[i * stride]);
                values[start + half + i] = values[start + i] - odd;
                values[start + i] += odd;
            }
        }
    }
}

void Fourier::forward(Complex* values) const {
    if (chirp_.empty()) {
        return butterflies(values);
    }
    std::fill(std::ranges::transform(chirp_, std::span(values, room_), values, times).out,
              values + room_, 0);
    butterflies(values);
    // The inverse transform is the forward one between two conjugations.
    for (int64_t i = 0; i < room_; ++i) {
        values[i] = std::conj(times(values[i], filter_[i]));
    }
    butterflies(values);
    for (size_t i = 0; i < chirp_.size(); ++i) {
        values[i] = times(std::conj(values[i]), chirp_[i]);
    }
}

}  // namespace opscope::engine
