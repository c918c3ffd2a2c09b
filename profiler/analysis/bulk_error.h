// The error of a tensor without the huge elements, such as masked logits, that would hide the rest.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

namespace opscope::profiler {

/// Keeps its sums by the binary exponent of the reference, so one pass serves any cut.
class BulkError {
public:
    /// Pairs that are not both finite are passed over.
    void add(std::span<const double> reference, std::span<const double> values);

    /// None where no element is huge, or the others are equal or mere residues of rounding.
    [[nodiscard]] std::optional<double> sqnr_db() const;

private:
    struct Bin {
        int64_t count = 0;
        double signal = 0;
        double noise = 0;
    };
    /// The bin of the numbers from 1 to 2. The first bin holds zeros.
    static constexpr int kOne = 1023;

    [[nodiscard]] int64_t count_in(int begin, int end) const;
    [[nodiscard]] int first_huge(int end) const;

    std::vector<Bin> bins_ = std::vector<Bin>(2 * kOne + 1);
};

}  // namespace opscope::profiler
