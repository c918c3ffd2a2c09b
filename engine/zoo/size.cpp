// Counts a zoo model's parameters and arithmetic by tracing it with no weights.
#include <algorithm>
#include <utility>

#include "engine/core/conversion.h"
#include "engine/ops/operator.h"
#include "engine/passes/trace.h"
#include "engine/runtime/inputs.h"
#include "engine/zoo/builder.h"
#include "engine/zoo/zoo.h"

namespace opscope::engine {
namespace {

// What a convolution, a dense layer or a recurrent layer is traced to.
constexpr auto kProducts = std::to_array<std::string_view>({"Conv", "Gemm", "MatMul", "Steps"});

}  // namespace

ZooSize zoo_size(const ZooEntry& entry) {
    Builder net(Builder::Weights::Hollow);
    Graph graph = entry.build(net);
    ZooSize size{net.parameters()};
    const Options options;
    const auto take_nodes = [&] {
        for (const Node& node : std::exchange(graph.nodes, {})) {
            if (std::ranges::count(kProducts, node.op) > 0) {
                size.flops += operator_of(node).cost(Context(graph, node, options)).flops;
            }
        }
    };
    // With ones for whatever decides a size, every box passes, and a detector reaches its limits.
    const auto cut = [&](ValueId wanted) {
        take_nodes();
        const TensorType& type = graph.type(wanted);
        const Tensor ones({DType::F32, type.shape});
        std::ranges::fill(ones.span<float>(), 1.0F);
        return cast(ones, type.dtype);
    };
    DerivedConstants derived;
    trace(graph, options, make_inputs(graph, {}).tensors, derived, cut);
    take_nodes();
    return size;
}

}  // namespace opscope::engine
