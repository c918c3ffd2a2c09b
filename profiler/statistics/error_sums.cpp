#include "profiler/statistics/error_sums.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

namespace opscope::profiler {

// Adds as many whole groups of lanes as there are, unless they hold a value that is not finite.
size_t ErrorSums::add_quickly(std::span<const double> reference, std::span<const double> values) {
    constexpr size_t kLanes = 4;
    std::array<std::array<double, kLanes>, 5> lanes{};
    auto& [signals, energies, noises, dots, largests] = lanes;
    const size_t count = reference.size() / kLanes * kLanes;
    for (size_t first = 0; first < count; first += kLanes) {
        for (size_t lane = 0; lane < kLanes; ++lane) {
            const double a = reference[first + lane];
            const double b = values[first + lane];
            signals[lane] += a * a;
            energies[lane] += b * b;
            noises[lane] += (a - b) * (a - b);
            dots[lane] += a * b;
            largests[lane] = std::max(largests[lane], std::abs(a - b));
        }
    }
    const auto sum = [](const auto& parts) { return std::reduce(parts.begin(), parts.end()); };
    if (!std::isfinite(sum(signals) + sum(energies))) {
        return 0;
    }
    finite += static_cast<int64_t>(count);
    signal += sum(signals);
    energy += sum(energies);
    noise += sum(noises);
    dot += sum(dots);
    largest = std::max(largest, std::ranges::max(largests));
    return count;
}

void ErrorSums::add(std::span<const double> reference, std::span<const double> values) {
    for (size_t i = add_quickly(reference, values); i < reference.size(); ++i) {
        const double a = reference[i];
        const double b = values[i];
        if (!std::isfinite(a) || !std::isfinite(b)) {
            comparable = comparable && (a == b || (std::isnan(a) && std::isnan(b)));
            has_nan = has_nan || std::isnan(a);
            reference_not_finite += std::isfinite(a) ? 0 : 1;
            not_finite += std::isfinite(b) ? 0 : 1;
            continue;
        }
        ++finite;
        signal += a * a;
        energy += b * b;
        noise += (a - b) * (a - b);
        dot += a * b;
        largest = std::max(largest, std::abs(a - b));
    }
}

std::optional<double> ErrorSums::decibels(double power) const {
    const double ratio = 10 * std::log10(power / noise);
    return comparable && std::isfinite(ratio) ? std::optional(ratio) : std::nullopt;
}

storage::OutputError ErrorSums::error() const {
    storage::OutputError result{.not_finite = not_finite,
                                .reference_not_finite = reference_not_finite};
    if (!comparable || (finite == 0 && not_finite > 0)) {
        return result;
    }
    result.sqnr_db = decibels(signal);
    if (!has_nan) {
        result.max_abs = largest;
    }
    if (signal > 0 && energy > 0) {
        result.cosine =
            noise == 0 ? 1 : std::clamp(dot / std::sqrt(signal) / std::sqrt(energy), -1.0, 1.0);
    }
    return result;
}

}  // namespace opscope::profiler
