// The exception for input that the user can correct: a file, a shape, a build key.
#pragma once

#include <fmt/format.h>

#include <stdexcept>
#include <utility>

namespace opscope {

/// Bad usage or input. Any other exception means that the run itself failed.
class InputError : public std::runtime_error {
public:
    using std::runtime_error::runtime_error;
};

/// Not inlined, so that thousands of checks do not each hold the code that words and throws.
template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void reject(fmt::format_string<Args...> format,
                                                   Args&&... args) {
    throw InputError(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void require(bool condition, fmt::format_string<Args...> format, Args&&... args) {
    if (!condition) {
        reject(format, std::forward<Args>(args)...);
    }
}

}  // namespace opscope
