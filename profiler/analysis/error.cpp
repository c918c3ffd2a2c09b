#include "profiler/analysis/error.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "engine/core/conversion.h"
#include "engine/formats/npy.h"
#include "profiler/analysis/bulk_error.h"
#include "profiler/statistics/error_sums.h"

namespace opscope::profiler {
namespace {

bool are_identical(const engine::Tensor& a, const engine::Tensor& b) {
    return a.type() == b.type() && std::memcmp(a.data(), b.data(), a.type().bytes()) == 0;
}

// A block at a time, since a whole tensor in doubles may not fit in memory.
ErrorSums sums_between(const engine::Tensor& reference, const engine::Tensor& values,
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
    ErrorSums sums;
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
    ErrorSums sums;
    sums.add(reference, values);
    return sums.error();
}

storage::TensorError split_error(const engine::Tensor& reference, const engine::Tensor& replayed,
                                 const engine::Tensor& values) {
    const ErrorSums total = sums_between(reference, values);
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
