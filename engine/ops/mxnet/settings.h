// A node's attributes. MXNet writes every one as text, which is parsed here when it is asked for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/graph/graph.h"

namespace opscope::engine::mxnet {

/// The element type with this number in a .params file or a `__dtype__` annotation.
DType dtype_from_code(int64_t code);

/// Each getter throws on text of the wrong form, and with no fallback on a missing attribute.
/// Integers are held to 32 bits, so that the product of two cannot overflow.
class Settings {
public:
    explicit Settings(const Attributes& attributes) : attributes_(&attributes) {}

    /// False also where the value is None.
    [[nodiscard]] bool has(std::string_view name) const;
    [[nodiscard]] const std::string& text(std::string_view name) const;
    [[nodiscard]] bool flag(std::string_view name, bool fallback = false) const;
    [[nodiscard]] int64_t integer(std::string_view name,
                                  std::optional<int64_t> fallback = {}) const;
    [[nodiscard]] int64_t positive(std::string_view name,
                                   std::optional<int64_t> fallback = {}) const;
    [[nodiscard]] double number(std::string_view name, std::optional<double> fallback = {}) const;
    [[nodiscard]] float real(std::string_view name, std::optional<double> fallback = {}) const {
        return static_cast<float>(number(name, fallback));
    }
    /// One of `choices`, which are separated by spaces and of which the first is the default.
    [[nodiscard]] std::string word(std::string_view name, std::string_view choices) const;
    [[nodiscard]] DType dtype(std::string_view name, DType fallback) const;

    /// Empty where the attribute is missing.
    [[nodiscard]] Shape tuple(std::string_view name) const;
    /// One value of at least `least` for each of `count` axes. An empty tuple gives `least` for
    /// all.
    [[nodiscard]] Shape per_axis(std::string_view name, size_t count, int64_t least) const;
    /// The ends of slices, which may be None or take all 64 bits.
    [[nodiscard]] std::vector<std::optional<int64_t>> bounds(std::string_view name) const;
    [[nodiscard]] std::vector<float> reals(std::string_view name,
                                           std::vector<float> fallback) const;

private:
    [[nodiscard]] std::vector<std::string> items(std::string_view name) const;
    [[noreturn]] void refuse(std::string_view name, std::string_view expected) const;

    const Attributes* attributes_;
};

}  // namespace opscope::engine::mxnet
