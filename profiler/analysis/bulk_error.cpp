#include "profiler/analysis/bulk_error.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace opscope::profiler {

void BulkError::add(std::span<const double> reference, std::span<const double> values) {
    for (size_t i = 0; i < reference.size(); ++i) {
        const double a = reference[i];
        const double b = values[i];
        if (std::isfinite(a) && std::isfinite(b)) {
            Bin& bin = bins_[std::bit_cast<uint64_t>(std::abs(a)) >> 52U];
            ++bin.count;
            bin.signal += a * a;
            bin.noise += (a - b) * (a - b);
        }
    }
}

int64_t BulkError::count_in(int begin, int end) const {
    int64_t count = 0;
    for (int bin = begin; bin < end; ++bin) {
        count += bins_[bin].count;
    }
    return count;
}

// `end` lies just past the last bin in use.
int BulkError::first_huge(int end) const {
    // Masks may outnumber the rest. They are alike, from 8,192 up, and nothing else is near.
    constexpr int kLeastMask = kOne + 13;
    const int masks = std::max(end - 2, kLeastMask);
    const bool masked = end > kLeastMask && count_in(masks - 4, masks) == 0;
    const int64_t others = count_in(1, masked ? masks : end);
    int median = 0;
    for (int64_t seen = 0; 2 * seen < others; seen += bins_[median].count) {
        ++median;
    }
    // Among few elements the median may be small by chance. A probability is never huge.
    constexpr int64_t kFew = 16;
    const int huge = std::max(median + (others < kFew ? 11 : 7), kOne + 1);
    return std::min(huge, masked ? masks : end);
}

std::optional<double> BulkError::sqnr_db() const {
    int end = static_cast<int>(bins_.size());
    while (end > 0 && bins_[end - 1].count == 0) {
        --end;
    }
    const int huge = first_huge(end);
    double signal = 0;
    double noise = 0;
    for (int bin = 0; bin < huge; ++bin) {
        signal += bins_[bin].signal;
        noise += bins_[bin].noise;
    }
    if (huge == end || noise == 0) {
        return std::nullopt;
    }
    // What should have cancelled, as beside the peak of a spectrum, has no digits to compare.
    const double residue = 1e-6 * std::min(std::ldexp(1.0, end - kOne), 100.0);
    const double ratio = 10 * std::log10(signal / noise);
    const bool is_residue = signal < residue * residue * static_cast<double>(count_in(0, huge));
    return is_residue || !std::isfinite(ratio) ? std::nullopt : std::optional(ratio);
}

}  // namespace opscope::profiler
