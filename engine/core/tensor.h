// A block of elements with a type. Copies share the block.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/core/tensor_type.h"

namespace opscope::engine {

using Memory = std::shared_ptr<std::byte>;

/// Uninitialised memory on a cache line; large blocks ask for huge pages.
/// Throws, before allocating, when the machine has less memory than that.
Memory allocate(size_t bytes);

class Tensor {
public:
    Tensor() = default;
    /// Allocates, and leaves the elements uninitialised.
    explicit Tensor(TensorType type);
    Tensor(TensorType type, Memory memory) : type_(std::move(type)), memory_(std::move(memory)) {}

    static Tensor floats(Shape shape, std::span<const float> values);
    static Tensor integers(Shape shape, std::span<const int64_t> values);
    static Tensor scalar(float value) { return floats({}, std::span(&value, 1)); }
    static Tensor list(const std::vector<int64_t>& values);
    /// Throws unless `bytes` has exactly the type's size.
    static Tensor from_bytes(TensorType type, std::span<const char> bytes);

    [[nodiscard]] bool exists() const { return memory_ != nullptr; }
    [[nodiscard]] const TensorType& type() const { return type_; }
    [[nodiscard]] const Shape& shape() const { return type_.shape; }
    [[nodiscard]] const Memory& memory() const { return memory_; }

    template <typename T = std::byte>
    [[nodiscard]] T* data() const {
        return reinterpret_cast<T*>(memory_.get());
    }
    template <typename T>
    [[nodiscard]] std::span<T> span() const {
        return {data<T>(), type_.bytes() / sizeof(T)};
    }

    /// The elements in memory order. `to_integers` throws for a floating-point tensor.
    [[nodiscard]] std::vector<int64_t> to_integers() const;
    [[nodiscard]] std::vector<double> to_doubles() const;

private:
    TensorType type_;
    Memory memory_;
};

struct NamedTensor {
    std::string name;
    Tensor tensor;
};

using Tensors = std::vector<NamedTensor>;

}  // namespace opscope::engine
