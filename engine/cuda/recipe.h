// One operator's work on the GPU, put together from the device's tasks.
#pragma once

#include <set>

#include "engine/cuda/gpu.h"
#include "engine/ops/operator.h"

namespace opscope::engine {

/// Thrown for a form that the GPU lacks. The node then runs on the CPU.
struct NotOnGpu : std::exception {};

/// Throws `NotOnGpu` for a type that its kernels do not compute in.
gpu::Type gpu_type(DType dtype);

/// Where a task finds an operand.
struct Slot {
    enum class Kind : uint8_t { None, Input, Output, Scratch, Kept };

    Kind kind = Kind::None;
    size_t position = 0;  ///< among the node's inputs or outputs, or in scratch memory
    Memory kept;

    /// For memory on the device that the kernel holds on to.
    static Slot of(const Tensor& on_device) { return {Kind::Kept, 0, on_device.memory()}; }
};

class Recipe {
public:
    explicit Recipe(const Context& context) : context_(&context) {}

    /// A constant input goes to the device here, once. An absent one gives an empty slot.
    Slot input(int position);
    static Slot output(size_t position = 0) { return {Slot::Kind::Output, position}; }
    Slot scratch(size_t bytes);
    /// For `count` floats that a task cannot leave out: scratch memory, if the node does.
    Slot needed_output(size_t position, int64_t count);

    /// Tasks run in the order in which they are added.
    void add(const gpu::Problem& problem, std::vector<Slot> inputs, std::vector<Slot> outputs);
    /// The plain copy of a tensor that `strides` pick from `from`, in scratch memory.
    Slot gathered(const Slot& from, const TensorType& type, const Shape& strides);
    void zero(const Slot& tensor, const TensorType& type);
    /// A build key that chose among the forms.
    void depends_on(const std::string& key) { keys_.insert(key); }
    [[nodiscard]] Kernel kernel() const;

private:
    struct Stage {
        gpu::Task task;
        std::vector<Slot> inputs;
        std::vector<Slot> outputs;
    };

    const Context* context_;
    std::vector<Stage> stages_;
    std::set<int> read_;
    std::set<std::string> keys_;
    size_t scratch_bytes_ = 0;
};

/// How an operator is done on the GPU.
struct GpuOperator {
    std::string_view name;
    void (*prepare)(const Context&, Recipe&);
};

std::span<const GpuOperator> gpu_element_operators();
std::span<const GpuOperator> gpu_movement_operators();
std::span<const GpuOperator> gpu_line_operators();
std::span<const GpuOperator> gpu_layer_operators();
std::span<const GpuOperator> gpu_convolution_operators();
std::span<const GpuOperator> gpu_integer_operators();
std::span<const GpuOperator> gpu_training_operators();

/// Nothing for a node that stays on the CPU. The inputs that it does not read count as packed.
std::optional<Kernel> gpu_kernel(const Context& context);

}  // namespace opscope::engine
