// Arithmetic on single elements that is defined for every value: integers wrap or saturate.
#pragma once

#include <cmath>
#include <cstdint>
#include <functional>
#include <limits>
#include <type_traits>

namespace opscope::engine {

/// A float outside an integer type's range saturates, and NaN becomes zero.
template <typename To, typename From>
To convert(From value) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
        using Limits = std::numeric_limits<To>;
        if (value >= static_cast<From>(Limits::max())) {
            return Limits::max();
        }
        if (!(value > static_cast<From>(Limits::min()))) {
            return std::isnan(value) ? To{0} : Limits::min();
        }
    }
    return static_cast<To>(value);  // NOLINT(bugprone-signed-char-misuse): int8 is a number here
}

template <typename Operation>
struct Wrapping {
    template <typename T>
    T operator()(T a, T b) const {
        using Wide = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;
        return static_cast<T>(Operation{}(convert<Wide>(a), convert<Wide>(b)));
    }
};

using Plus = Wrapping<std::plus<>>;
using Minus = Wrapping<std::minus<>>;
using Times = Wrapping<std::multiplies<>>;

/// An integer divided by zero is zero, as in NumPy.
struct Over {
    template <typename T>
    T operator()(T a, T b) const {
        if constexpr (std::is_integral_v<T>) {
            if (b == 0) {
                return 0;
            }
            if (std::is_signed_v<T> && b == static_cast<T>(-1)) {
                return Minus{}(T{0}, a);
            }
        }
        return static_cast<T>(a / b);
    }
};

/// Both pass NaN on.
struct Greatest {
    template <typename T>
    T operator()(T a, T b) const {
        return a < b || std::isnan(b) ? b : a;
    }
};

struct Least {
    template <typename T>
    T operator()(T a, T b) const {
        return b < a || std::isnan(b) ? b : a;
    }
};

}  // namespace opscope::engine
