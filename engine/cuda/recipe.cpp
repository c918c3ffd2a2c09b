#include "engine/cuda/recipe.h"

#include <algorithm>

#include "common/text.h"

namespace opscope::engine {
namespace {

constexpr int64_t kAlignment = 256;

std::byte* written_address(const Slot& slot, const Buffers& io) {
    switch (slot.kind) {
        case Slot::Kind::Output: return io.out(slot.position);
        case Slot::Kind::Scratch: return io.scratch + slot.position;
        default: return slot.kept.get();
    }
}

const GpuOperator* find_gpu_operator(std::string_view name) {
    for (const auto family :
         {gpu_element_operators(), gpu_movement_operators(), gpu_line_operators(),
          gpu_layer_operators(), gpu_convolution_operators(), gpu_integer_operators(),
          gpu_training_operators()}) {
        if (const auto row = std::ranges::find(family, name, &GpuOperator::name);
            row != family.end()) {
            return &*row;
        }
    }
    return nullptr;
}

}  // namespace

gpu::Type gpu_type(DType dtype) {
    static constexpr std::array kTypes{DType::F32, DType::F16, DType::BF16, DType::U8,
                                       DType::I8,  DType::I32, DType::I64,  DType::Bool};
    if (std::ranges::count(kTypes, dtype) == 0) {
        throw NotOnGpu();
    }
    return static_cast<gpu::Type>(dtype);
}

Slot Recipe::input(int position) {
    if (!context_->has(position)) {
        return {};
    }
    if (context_->in(position).count() == 0) {
        throw NotOnGpu();
    }
    if (const Tensor constant = context_->constant(position); constant.exists()) {
        return Slot::of(weights_on_gpu(constant));
    }
    read_.insert(position);
    return {Slot::Kind::Input, static_cast<size_t>(position)};
}

Slot Recipe::scratch(size_t bytes) {
    return {Slot::Kind::Scratch,
            std::exchange(scratch_bytes_, gpu::round_up(scratch_bytes_ + bytes, kAlignment))};
}

void Recipe::add(const gpu::Problem& problem, std::vector<Slot> inputs, std::vector<Slot> outputs) {
    std::optional<gpu::Task> task =
        the_gpu().prepare(problem, context_->index() == IndexWidth::Bits32 ? 32 : 64);
    if (!task) {
        throw NotOnGpu();
    }
    depends_on(task->index_bits == 0 ? "backend" : "index");
    stages_.push_back({std::move(*task), std::move(inputs), std::move(outputs)});
}

Slot Recipe::gathered(const Slot& from, const TensorType& type, const Shape& strides) {
    Slot copy = scratch(type.bytes());
    add(gpu::Copy{type.shape, size_of(type.dtype), {type.strides()}, {strides}}, {from}, {copy});
    return copy;
}

Slot Recipe::needed_output(size_t position, int64_t count) {
    return context_->has_output(position) ? output(position) : scratch(count * sizeof(float));
}

void Recipe::zero(const Slot& tensor, const TensorType& type) {
    add(gpu::Map{gpu::Function::Identity, {type.count()}, {{1}, 0, gpu_type(type.dtype)}, {{{0}}}},
        {}, {tensor});
}

Kernel Recipe::kernel() const {
    Kernel kernel{.keys = {keys_.begin(), keys_.end()}};
    std::vector<std::string> names;
    for (const Stage& stage : stages_) {
        const gpu::Task& task = stage.task;
        const std::string name =
            task.index_bits == 0 ? task.name : fmt::format("{}:i{}", task.name, task.index_bits);
        if (std::ranges::count(names, name) == 0) {
            names.push_back(name);
        }
        kernel.scratch_bytes = std::max(kernel.scratch_bytes, scratch_bytes_ + task.scratch_bytes);
    }
    kernel.implementation = join(names, " + ");
    for (int position = 0; position < context_->input_count(); ++position) {
        if (!read_.contains(position)) {
            kernel.packed_inputs.push_back(position);
        }
    }
    kernel.run = [stages = stages_, own = scratch_bytes_](const Buffers& io) {
        for (const auto& [task, inputs, outputs] : stages) {
            gpu::Operands operands{.scratch = task.scratch_bytes > 0 ? io.scratch + own : nullptr};
            std::ranges::transform(inputs, operands.inputs.begin(), [&](const Slot& slot) {
                return slot.kind == Slot::Kind::Input ? io.in(slot.position)
                                                      : written_address(slot, io);
            });
            std::ranges::transform(outputs, operands.outputs.begin(),
                                   [&](const Slot& slot) { return written_address(slot, io); });
            task.run(operands);
        }
    };
    return kernel;
}

std::optional<Kernel> gpu_kernel(const Context& context) try {
    const GpuOperator* row = find_gpu_operator(context.node().op);
    if (row == nullptr) {
        return std::nullopt;
    }
    Recipe recipe(context);
    row->prepare(context, recipe);
    return recipe.kernel();
} catch (const NotOnGpu&) {
    return std::nullopt;
} catch (const InputError& error) {
    throw NodeError(context.node(), error);
} catch (const std::runtime_error& error) {
    throw std::runtime_error(
        fmt::format("{}: cannot be prepared: {}", context.node().label(), error.what()));
}

}  // namespace opscope::engine
