#include "tests/gpu/rig.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <stdexcept>

namespace opscope::gpu {
namespace {

// In every type, a number that no case computes.
constexpr double kUntouched = 113;

uint64_t bits_of(double value, Type type) {
    if (type == Type::F16) {
        const double size = std::abs(value);
        const int exponent = std::max(std::ilogb(size), -14);
        return (value < 0 ? 0x8000U : 0U) +
               static_cast<uint64_t>((exponent + 14) * 1024 + std::ldexp(size, 10 - exponent));
    }
    if (is_real(type)) {
        return std::bit_cast<uint32_t>(static_cast<float>(value)) >> (type == Type::F32 ? 0U : 16U);
    }
    return static_cast<int64_t>(value);
}

double value_of(uint64_t bits, Type type) {
    const auto exponent = static_cast<int>(bits >> 10U & 31U);
    const auto fraction = static_cast<double>(bits & 1023U);
    switch (type) {
        case Type::F16:
            return (bits >= 0x8000 ? -1 : 1) * (exponent == 0
                                                    ? std::ldexp(fraction, -24)
                                                    : std::ldexp(fraction + 1024, exponent - 25));
        case Type::BF16: return std::bit_cast<float>(static_cast<uint32_t>(bits << 16U));
        case Type::F32: return std::bit_cast<float>(static_cast<uint32_t>(bits));
        case Type::I8: return static_cast<int8_t>(bits);
        case Type::I32: return static_cast<int32_t>(bits);
        default: return static_cast<double>(static_cast<int64_t>(bits));
    }
}

// NaN if a result is NaN.
double error_of(const Values& actual, const Array& expected) {
    double error = 0;
    double size = 1e-30;
    for (size_t i = 0; i < actual.size(); ++i) {
        const bool untouched = std::isnan(expected.values[i]);
        const double gap = std::abs(actual[i] - (untouched ? kUntouched : expected.values[i]));
        error = gap <= error || std::isnan(error) ? error : gap;
        size = std::max(size, untouched ? 0 : std::abs(expected.values[i]));
    }
    return error / size;
}

}  // namespace

int64_t count_of(const Sizes& shape) {
    int64_t count = 1;
    for (const int64_t size : shape) {
        count *= size;
    }
    return count;
}

Sizes strides_of(const Sizes& shape) {
    Sizes strides(shape.size(), 1);
    for (size_t axis = shape.size(); axis-- > 1;) {
        strides[axis - 1] = strides[axis] * shape[axis];
    }
    return strides;
}

int64_t offset_of(int64_t position, const Sizes& shape, const Access& access) {
    int64_t offset = access.offset;
    for (size_t axis = shape.size(); axis-- > 0; position /= shape[axis]) {
        offset += position % shape[axis] * access.strides[axis];
    }
    return offset;
}

size_t bytes_of(Type type) {
    static const std::map<Type, size_t> wide{
        {Type::I64, 8}, {Type::F32, 4}, {Type::I32, 4}, {Type::F16, 2}, {Type::BF16, 2}};
    return wide.contains(type) ? wide.at(type) : 1;
}

double rounded(double value, Type type) {
    const auto to_bits = [&](int bits, int least_exponent) {
        const int last = std::max(std::ilogb(value), least_exponent) - bits;
        return std::ldexp(std::nearbyint(std::ldexp(value, -last)), last);
    };
    switch (type) {
        case Type::F32: return static_cast<float>(value);
        case Type::F16: return to_bits(10, -14);
        case Type::BF16: return to_bits(7, -126);
        case Type::Bool: return value != 0 ? 1 : 0;
        case Type::U8: return std::clamp(std::trunc(value), 0.0, 255.0);
        case Type::I8: return std::clamp(std::trunc(value), -128.0, 127.0);
        default: return std::trunc(value);
    }
}

int64_t Rig::between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(engine_() % (high - low + 1));
}

Array Rig::random(int64_t count, double low, double high, Type type) {
    return {tabulate(count,
                     [&](int64_t) {
                         const double share = static_cast<double>(engine_() >> 11U) * 0x1p-53;
                         const double value = low + (high - low) * share;
                         return rounded(type == Type::Bool ? std::round(share) : value, type);
                     }),
            type};
}

Block Rig::allocate(size_t bytes) {  // NOLINT(readability-make-member-function-const)
    Block block = device.allocate(bytes);
    if (!block) {
        throw std::runtime_error("the GPU has too little free memory");
    }
    return block;
}

Block Rig::upload(const Array& array) {
    if (array.values.empty()) {
        return nullptr;
    }
    const size_t size = bytes_of(array.type);
    std::vector<char> bytes(array.values.size() * size);
    for (size_t i = 0; i < array.values.size(); ++i) {
        const uint64_t bits = bits_of(array.values[i], array.type);
        std::memcpy(&bytes[i * size], &bits, size);
    }
    Block block = allocate(bytes.size());
    device.copy(block.get(), bytes.data(), bytes.size(), Direction::ToDevice);
    device.synchronize();
    return block;
}

Values Rig::download(const Block& block, Type type, int64_t first,
                     int64_t count) {  // NOLINT(*-function-const)
    const size_t size = bytes_of(type);
    std::vector<char> bytes(count * size);
    device.copy(bytes.data(), block.get() + first * size, bytes.size(), Direction::ToHost);
    device.synchronize();
    return tabulate(count, [&](int64_t i) {
        uint64_t bits = 0;
        std::memcpy(&bits, &bytes[i * size], size);
        return value_of(bits, type);
    });
}

Task Rig::prepare(const Problem& problem, int index_bits) {  // NOLINT(*-function-const)
    const std::optional<Task> task = device.prepare(problem, index_bits);
    if (!task) {
        throw std::runtime_error("cuDNN has no algorithm for it");
    }
    return *task;
}

void Rig::expect(const std::string& what, const Problem& problem, const std::vector<Array>& inputs,
                 const std::vector<Array>& outputs, double tolerance, const Array& start) try {
    Operands io;
    std::vector<Block> given;
    for (size_t i = 0; i < inputs.size(); ++i) {
        io.inputs.at(i) = given.emplace_back(upload(inputs[i])).get();
    }
    for (const int bits : {32, 64}) {
        const Task task = prepare(problem, bits);
        std::vector<Block> results;
        for (size_t i = 0; i < outputs.size(); ++i) {
            const Array blank{Values(outputs[i].values.size(), kUntouched), outputs[i].type};
            io.outputs.at(i) =
                results.emplace_back(upload(i == 0 && !start.values.empty() ? start : blank)).get();
        }
        const Block scratch = task.scratch_bytes > 0 ? allocate(task.scratch_bytes) : nullptr;
        io.scratch = scratch.get();
        task.run(io);
        fault = device.synchronize();
        const std::string name =
            task.name + (task.index_bits == 0 ? "" : ":i" + std::to_string(bits));
        ++checked_[name];
        for (size_t i = 0; i < outputs.size(); ++i) {
            if (const double error = error_of(
                    download(results[i], outputs[i].type, 0, std::ssize(outputs[i].values)),
                    outputs[i]);
                !(error <= tolerance)) {
                ++failures_;
                std::printf("FAILED %s: output %zu of %s has an error of %g, and %g is allowed\n",
                            what.c_str(), i, name.c_str(), error, tolerance);
            }
        }
        if (task.index_bits == 0) {
            break;
        }
    }
} catch (const std::runtime_error& error) {
    expect(what + ": " + error.what(), false);
}

void Rig::expect(const std::string& what, bool holds) {
    if (!holds) {
        ++failures_;
        std::printf("FAILED %s\n", what.c_str());
    }
}

void Rig::aim_for(const std::string& what, bool met) {
    if (!met && !small) {
        ++misses_;
        std::printf("MISSED the target of %s\n", what.c_str());
    }
}

int Rig::conclude() const {
    for (const auto& [name, count] : checked_) {
        std::printf("%5d  %s\n", count, name.c_str());
    }
    std::printf("%d failures, %d missed targets\n", failures_, misses_);
    if (failures_ > 0) {
        return 1;
    }
    return misses_ > 0 ? 3 : 0;
}

}  // namespace opscope::gpu
