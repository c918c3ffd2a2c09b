// The discrete Fourier transform of any length, in doubles.
#pragma once

#include <complex>
#include <cstdint>
#include <vector>

namespace opscope::engine {

class Fourier {
public:
    using Complex = std::complex<double>;

    explicit Fourier(int64_t length);

    /// How many numbers the memory that `forward` works in must hold.
    [[nodiscard]] int64_t room() const { return room_; }
    /// Replaces the first `length` numbers by their transform.
    void forward(Complex* values) const;

private:
    void butterflies(Complex* values) const;

    int64_t room_;
    std::vector<Complex> roots_;
    // Bluestein's method turns any other length than a power of two into a convolution.
    std::vector<Complex> chirp_;
    std::vector<Complex> filter_;
};

}  // namespace opscope::engine
