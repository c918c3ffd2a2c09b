// What all unit tests share.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <random>
#include <string>

#include "common/error.h"

namespace opscope {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// The message of the InputError that `work` throws.
template <typename Work>
std::string rejection(const Work& work) {
    try {
        work();
    } catch (const InputError& error) {
        return error.what();
    }
    return "nothing was rejected";
}

class Dice {
public:
    explicit Dice(uint64_t seed) : engine_(seed) {}

    int64_t between(int64_t low, int64_t high) {
        return std::uniform_int_distribution(low, high)(engine_);
    }
    bool chance(double p) { return std::bernoulli_distribution(p)(engine_); }
    double normal(double deviation) {
        return std::normal_distribution(0.0, 1.0)(engine_) * deviation;
    }
    std::mt19937_64& engine() { return engine_; }

private:
    std::mt19937_64 engine_;
};

}  // namespace opscope
