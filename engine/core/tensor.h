// A block of elements with a type. Copies share the block.
#pragma once

#include <cstddef>
#include <memory>
#include <optional>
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
    static Tensor doubles(Shape shape, std::span<const double> values);
    static Tensor strings(Shape shape, std::span<const std::string> values);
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
    [[nodiscard]] std::vector<std::string> to_strings() const;

    /// The same elements in another shape of the same count.
    [[nodiscard]] Tensor reshaped(Shape shape) const {
        return {{type_.dtype, std::move(shape)}, memory_};
    }
    /// Whether both are the same view of the same block.
    bool operator==(const Tensor&) const = default;

private:
    TensorType type_;
    Memory memory_;
};

/// An input or an output of a model: a tensor, a sequence of them, or if neither, an empty
/// optional.
struct NamedTensor {
    std::string name;
    Tensor tensor;
    std::optional<std::vector<Tensor>> sequence;
    bool optional = false;  ///< whether the model declares it so
};

using Tensors = std::vector<NamedTensor>;

/// Tensors alone: the items of a sequence `x` become `x[0]`, `x[1]` and so on.
Tensors flattened(const Tensors& values);

}  // namespace opscope::engine
