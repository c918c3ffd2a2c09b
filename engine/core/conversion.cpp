#include "engine/core/conversion.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "common/text.h"
#include "engine/core/scalar.h"
#include "engine/core/strings.h"

namespace opscope::engine {
namespace {

template <typename From, typename To, typename Function>
Converter mapping(Function function) {
    return [function](const void* from, void* to, int64_t count) {
        const auto* first = static_cast<const From*>(from);
        std::transform(first, first + count, static_cast<To*>(to), function);
    };
}

template <typename From, typename To>
void convert_row(const void* from, void* to, int64_t count) {
    for (int64_t i = 0; i < count; ++i) {
        static_cast<To*>(to)[i] = convert<To>(static_cast<const From*>(from)[i]);
    }
}

Converter between_numbers(DType from, DType to) {
    return visit_dtype(from, [&]<typename From>(From) -> Converter {
        if (to == DType::Bool) {
            return mapping<From, uint8_t>([](From value) -> uint8_t { return value != 0; });
        }
        return visit_dtype(to, []<typename To>(To) { return &convert_row<From, To>; });
    });
}

Converter by_way_of(DType middle, DType from, DType to, const Converter& first,
                    const Converter& second) {
    return [=](const void* in, void* out, int64_t count) {
        constexpr int64_t kBlock = 256;
        alignas(double) std::array<std::byte, kBlock * sizeof(double)> staged{};
        const auto block = static_cast<int64_t>(staged.size() / size_of(middle));
        for (int64_t done = 0; done < count; done += block) {
            const int64_t length = std::min(block, count - done);
            first(static_cast<const std::byte*>(in) + done * size_of(from), staged.data(), length);
            second(staged.data(), static_cast<std::byte*>(out) + done * size_of(to), length);
        }
    };
}

Converter small_float_to_f32(DType from) {
    if (from == DType::F16) {
        return mapping<uint16_t, float>([](uint16_t bits) { return from_f16(bits); });
    }
    if (from == DType::BF16) {
        return mapping<uint16_t, float>([](uint16_t bits) { return from_bf16(bits); });
    }
    std::array<float, 256> values{};
    for (uint32_t bits = 0; bits < values.size(); ++bits) {
        values[bits] = static_cast<float>(decode_small_float(from, bits));
    }
    return mapping<uint8_t, float>([values](uint8_t bits) { return values[bits]; });
}

Converter f64_to_small_float(DType to, Rounding rounding) {
    const auto encode = [=](double value) { return encode_small_float(to, value, rounding); };
    return size_of(to) == 1 ? mapping<double, uint8_t>(encode) : mapping<double, uint16_t>(encode);
}

// Keeps the low bits, as for any other integer type.
Converter i64_to_small_integer(DType to) {
    const int spare = 64 - bits_of(to);
    return mapping<int64_t, uint8_t>([spare, extend = is_signed(to)](int64_t value) {
        const uint64_t top = static_cast<uint64_t>(value) << spare;
        return extend ? static_cast<uint8_t>(static_cast<int64_t>(top) >> spare)
                      : static_cast<uint8_t>(top >> spare);
    });
}

Converter to_strings(DType from) {
    return visit_dtype(from, []<typename T>(T) {
        return mapping<T, StringId>([](T value) {
            if (std::isinf(value)) {
                return intern(std::signbit(value) ? "-INF" : "INF");
            }
            return intern(std::isnan(value) ? "NaN" : fmt::format("{}", +value));
        });
    });
}

template <typename T>
T parsed(StringId id) {
    const std::string& text = text_of(id);
    if (const auto whole = parse_integer(text); whole && std::is_integral_v<T>) {
        return static_cast<T>(*whole);
    }
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    require(!text.empty() && *end == 0, "'{}' is not a number", text);
    return convert<T>(value);
}

}  // namespace

// NOLINTNEXTLINE(misc-no-recursion): each step is nearer to a pair of plain types
Converter converter(DType from, DType to, Rounding rounding) {
    DType middle = DType::F64;
    if (from == to) {
        return [bytes = size_of(to)](const void* in, void* out, int64_t count) {
            std::copy_n(static_cast<const std::byte*>(in), count * bytes,
                        static_cast<std::byte*>(out));
        };
    }
    if (is_narrow_float(from)) {
        if (to == DType::F32) {
            return small_float_to_f32(from);
        }
        middle = DType::F32;
    } else if (from == DType::String) {
        middle = is_integer(to) && to != DType::U64 ? DType::I64 : DType::F64;
        if (to == middle) {
            return is_float(to) ? mapping<StringId, double>(parsed<double>)
                                : mapping<StringId, int64_t>(parsed<int64_t>);
        }
    } else if (from == DType::F32 && to == DType::F16) {
        return mapping<float, uint16_t>([](float value) { return to_f16(value); });
    } else if (from == DType::F32 && to == DType::BF16) {
        return mapping<float, uint16_t>([](float value) { return to_bf16(value); });
    } else if (is_narrow_float(to)) {
        if (from == middle) {
            return f64_to_small_float(to, rounding);
        }
    } else if (bits_of(to) < 8) {
        middle = DType::I64;
        if (from == middle) {
            return i64_to_small_integer(to);
        }
    } else {
        return to == DType::String ? to_strings(from) : between_numbers(from, to);
    }
    return by_way_of(middle, from, to, converter(from, middle), converter(middle, to, rounding));
}

Tensor cast(const Tensor& tensor, DType dtype) {
    if (tensor.type().dtype == dtype) {
        return tensor;
    }
    Tensor result({dtype, tensor.shape(), tensor.type().layout});
    converter(tensor.type().dtype, dtype)(tensor.data(), result.data(), tensor.type().count());
    return result;
}

}  // namespace opscope::engine
