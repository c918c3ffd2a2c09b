// From an int8 product's sums to its layer's result. The integer part is exact, as on the CPU.
#include "engine/cuda/library/elements.h"

namespace opscope::gpu {
namespace {

struct Tables {
    const uint32_t* sums;
    const float* bias;
    const float* residual;
    const uint32_t* corrections;
    const uint32_t* offsets;
    const uint32_t* weight_zeros;
    const float* scales;
};

template <typename Index>
__global__ void requantize(Requantize layer, Tables tables, void* output) {
    const auto parts = static_cast<Index>(layer.parts);
    const auto rows = static_cast<Index>(layer.rows);
    const auto columns = static_cast<Index>(layer.columns);
    const auto stride = static_cast<Index>(layer.stride);
    const auto item = own_item<Index>();
    if (item >= parts * rows * columns) {
        return;
    }
    const Index column = item % columns;
    const Index part = layer.side_by_side ? item / columns % parts : item / columns / rows;
    const Index row = layer.side_by_side ? item / columns / parts : item / columns % rows;
    const auto sum_at = [&](Index at) {
        return tables.sums[(part * rows + row) * stride + at] +
               (tables.corrections == nullptr ? 0 : tables.corrections[part * stride + at]);
    };
    const Index entry = part * columns + column;
    const auto total = static_cast<int32_t>(
        sum_at(column) + tables.offsets[entry] -
        (tables.weight_zeros == nullptr ? 0 : tables.weight_zeros[entry] * sum_at(columns)));
    if (layer.result == Type::I32) {
        static_cast<int32_t*>(output)[item] = total;
        return;
    }
    // Rounded before anything is added, so that a fused multiply-add moves no level.
    float x = __fmul_rn(static_cast<float>(total), tables.scales[entry]);
    x += tables.bias == nullptr ? 0 : tables.bias[layer.side_by_side ? entry : column];
    x += tables.residual == nullptr ? 0 : tables.residual[item];
    x = activated(layer.activation, x);
    if (layer.result != Type::F32) {
        x = level_of(x * layer.multiplier / layer.divisor, layer.zero);
    }
    visit_type(layer.result,
               [&]<typename T>(T) { static_cast<T*>(output)[item] = narrowed<T>(x); });
}

}  // namespace

Task task_of(const Requantize& problem, const Target& target) {
    const auto make = [&]<typename Index>(Index) -> Run {
        return [=, stream = target.stream](const Operands& io) {
            const Tables tables{
                io.in<uint32_t>(Requantize::kSums),    io.in<float>(Requantize::kBias),
                io.in<float>(Requantize::kResidual),   io.in<uint32_t>(Requantize::kCorrections),
                io.in<uint32_t>(Requantize::kOffsets), io.in<uint32_t>(Requantize::kWeightZeros),
                io.in<float>(Requantize::kScales)};
            launch(stream, requantize<Index>, problem.parts * problem.rows * problem.columns,
                   problem, tables, io.out());
        };
    };
    return indexed_task("requantize", target, make, problem.parts * problem.rows * problem.stride);
}

}  // namespace opscope::gpu
