#include "profiler/recording/accuracy.h"

#include <algorithm>
#include <cmath>

#include "engine/formats/npy.h"

namespace opscope::profiler {
namespace {

// Strings and complex numbers are equal or have no figure.
storage::OutputError error_between(const engine::Tensor& expected, const engine::Tensor& actual) {
    const auto is_real = [](const engine::Tensor& tensor) {
        const engine::DType dtype = tensor.type().dtype;
        return is_float(dtype) || is_integer(dtype) || dtype == engine::DType::Bool;
    };
    if (expected.shape() != actual.shape()) {
        return {};
    }
    if (is_real(expected) && is_real(actual)) {
        return measure_error(expected.to_doubles(), actual.to_doubles());
    }
    return std::ranges::equal(expected.span<char>(), actual.span<char>())
               ? storage::OutputError{.max_abs = 0}
               : storage::OutputError{};
}

}  // namespace

storage::OutputError measure_error(std::span<const double> reference,
                                   std::span<const double> values) {
    double signal = 0;
    double energy = 0;
    double noise = 0;
    double dot = 0;
    double largest = 0;
    for (size_t i = 0; i < reference.size(); ++i) {
        const double a = reference[i];
        const double b = values[i];
        if (!std::isfinite(a) || !std::isfinite(b)) {
            if (a == b || (std::isnan(a) && std::isnan(b))) {
                continue;
            }
            return {};
        }
        signal += a * a;
        energy += b * b;
        noise += (a - b) * (a - b);
        dot += a * b;
        largest = std::max(largest, std::abs(a - b));
    }
    storage::OutputError error{.max_abs = largest};
    if (signal > 0 && noise > 0) {
        error.sqnr_db = 10 * std::log10(signal / noise);
    }
    if (signal > 0 && energy > 0) {
        error.cosine =
            noise == 0 ? 1 : std::clamp(dot / std::sqrt(signal) / std::sqrt(energy), -1.0, 1.0);
    }
    return error;
}

std::vector<storage::OutputError> compare_outputs(const std::vector<SavedOutput>& reference,
                                                  const std::vector<SavedOutput>& outputs) {
    const bool by_name = std::ranges::find_first_of(reference, outputs, {}, &SavedOutput::name,
                                                    &SavedOutput::name) != reference.end();
    std::vector<storage::OutputError> errors;
    for (size_t i = 0; i < outputs.size(); ++i) {
        const size_t position =
            by_name ? std::ranges::find(reference, outputs[i].name, &SavedOutput::name) -
                          reference.begin()
                    : i;
        if (position >= reference.size()) {
            continue;
        }
        const engine::Tensor expected = engine::read_npy(reference[position].path);
        const engine::Tensor actual = engine::read_npy(outputs[i].path);
        errors.push_back(error_between(expected, actual));
        errors.back().name = outputs[i].name;
    }
    return errors;
}

}  // namespace opscope::profiler
