#include "engine/core/random.h"

#include <numbers>

#include "engine/core/parallel.h"

namespace opscope::engine {
namespace {

// SplitMix64 as a function of the position, so that any element can be drawn on its own.
uint64_t draw(uint64_t seed, uint64_t position) {
    uint64_t bits = seed + (position + 1) * 0x9E3779B97F4A7C15U;
    bits = (bits ^ (bits >> 30U)) * 0xBF58476D1CE4E5B9U;
    bits = (bits ^ (bits >> 27U)) * 0x94D049BB133111EBU;
    return bits ^ (bits >> 31U);
}

}  // namespace

uint64_t seed_for(uint64_t seed, std::string_view name) {
    for (const char letter : name) {
        seed = draw(seed, static_cast<unsigned char>(letter));
    }
    return seed;
}

Tensor random_floats(const Shape& shape, uint64_t seed, float mean, float deviation) {
    Tensor tensor({DType::F32, shape});
    auto* values = tensor.data<float>();
    // The sum of four uniform 16-bit numbers has this mean, and a deviation of 2^16 / sqrt(3).
    constexpr int kCentre = 2 * 0xFFFF;
    const float scale = deviation * std::numbers::sqrt3_v<float> / 65536.0F;
    parallel_for(tensor.type().count(), 1, [=](Share share) {
        for (int64_t i = share.begin; i < share.end; ++i) {
            const uint64_t bits = draw(seed, i);
            const uint64_t pairs = (bits & 0xFFFF0000FFFFU) + ((bits >> 16U) & 0xFFFF0000FFFFU);
            const auto sum = static_cast<int>((pairs & 0xFFFFFFFFU) + (pairs >> 32U));
            values[i] = mean + static_cast<float>(sum - kCentre) * scale;
        }
    });
    return tensor;
}

Tensor random_integers(const Shape& shape, uint64_t seed, int64_t limit) {
    Tensor tensor({DType::I64, shape});
    uint64_t position = 0;
    for (int64_t& value : tensor.span<int64_t>()) {
        value = static_cast<int64_t>(draw(seed, position++) % static_cast<uint64_t>(limit));
    }
    return tensor;
}

}  // namespace opscope::engine
