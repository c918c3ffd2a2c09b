#include "profiler/analysis/error.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/core/conversion.h"
#include "engine/formats/npy.h"
#include "profiler/analysis/bulk_error.h"

namespace opscope::profiler {
namespace {

struct Sums {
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

    void add(std::span<const double> reference, std::span<const double> values) {
        for (size_t i = 0; i < reference.size(); ++i) {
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

    // Of this noise, against a signal of the given power.
    [[nodiscard]] std::optional<double> decibels(double power) const {
        const double ratio = 10 * std::log10(power / noise);
        return comparable && std::isfinite(ratio) ? std::optional(ratio) : std::nullopt;
    }

    [[nodiscard]] storage::OutputError error() const {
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
};

bool are_identical(const engine::Tensor& a, const engine::Tensor& b) {
    return a.type() == b.type() && std::memcmp(a.data(), b.data(), a.type().bytes()) == 0;
}

// A block at a time, since a whole tensor in doubles may not fit in memory.
Sums sums_between(const engine::Tensor& reference, const engine::Tensor& values,
                  BulkError* bulk = nullptr) {
    constexpr int64_t kBlock = 2048;
    const auto reader = [](const engine::Tensor& tensor) {
        return [&tensor, widen = engine::converter(tensor.type().dtype, engine::DType::F64),
                block = std::vector<double>(kBlock)](int64_t first, int64_t count) mutable {
            widen(tensor.data() + first * size_of(tensor.type().dtype), block.data(), count);
            return std::span<const double>(block).first(count);
        };
    };
    auto expected = reader(reference);
    auto actual = reader(values);
    Sums sums;
    for (int64_t first = 0, all = reference.type().count(); first < all; first += kBlock) {
        const int64_t count = std::min(kBlock, all - first);
        const std::span<const double> a = expected(first, count);
        const std::span<const double> b = actual(first, count);
        sums.add(a, b);
        if (bulk != nullptr) {
            bulk->add(a, b);
        }
    }
    return sums;
}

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
        BulkError bulk;
        storage::OutputError error = sums_between(expected, actual, &bulk).error();
        error.bulk_sqnr_db = error.sqnr_db ? bulk.sqnr_db() : std::nullopt;
        return error;
    }
    return are_identical(expected, actual) ? storage::OutputError{.max_abs = 0}
                                           : storage::OutputError{};
}

}  // namespace

storage::OutputError measure_error(std::span<const double> reference,
                                   std::span<const double> values) {
    Sums sums;
    sums.add(reference, values);
    return sums.error();
}

storage::TensorError split_error(const engine::Tensor& reference, const engine::Tensor& replayed,
                                 const engine::Tensor& values) {
    const Sums total = sums_between(reference, values);
    const auto part = [&](const engine::Tensor& from, const engine::Tensor& to) {
        return !total.comparable || are_identical(from, to)
                   ? std::nullopt
                   : sums_between(from, to).decibels(total.signal);
    };
    return {.total = total.error(),
            .added_db = part(replayed, values),
            .inherited_db = part(reference, replayed)};
}

std::vector<storage::OutputError> compare_outputs(const std::vector<SavedOutput>& reference,
                                                  const std::vector<SavedOutput>& outputs) {
    const bool by_name = std::ranges::find_first_of(reference, outputs, {}, &SavedOutput::name,
                                                    &SavedOutput::name) != reference.end();
    std::vector<storage::OutputError> errors;
    for (size_t i = 0; i < reference.size(); ++i) {
        const size_t position =
            by_name ? std::ranges::find(outputs, reference[i].name, &SavedOutput::name) -
                          outputs.begin()
                    : i;
        if (position >= outputs.size()) {
            errors.push_back({reference[i].name});
            continue;
        }
        errors.push_back(error_between(engine::read_npy(reference[i].path),
                                       engine::read_npy(outputs[position].path)));
        errors.back().name = outputs[position].name;
    }
    return errors;
}

}  // namespace opscope::profiler
