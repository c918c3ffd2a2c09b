#include "engine/ops/elementwise/broadcasting.h"

#include "engine/cpu/movement/broadcast.h"

namespace opscope::engine {

StridedLoop broadcast_loop(const Context& context, const Types& inputs) {
    const TensorType& out = context.out();
    std::vector<Access> operands{{out.dtype, out.strides()}};
    for (const TensorType& input : inputs) {
        operands.push_back({input.dtype, input.broadcast_strides(out.rank())});
    }
    return {out.shape, operands, context.index()};
}

StridedLoop broadcast_loop(const Context& context) {
    Types inputs;
    for (int i = 0; i < context.input_count(); ++i) {
        inputs.push_back(context.in(i));
    }
    return broadcast_loop(context, inputs);
}

Kernel row_kernel(const Context& context, RowFunction row, std::string_view name) {
    const TensorType& out = context.out();
    std::vector<Access> inputs;
    bool broadcasts = false;  // a scalar operand has no addresses to compute
    for (int i = 0; i < context.input_count(); ++i) {
        const TensorType& input = context.in(i);
        inputs.push_back({input.dtype, input.broadcast_strides(out.rank())});
        broadcasts = broadcasts || (input.count() != 1 && input.count() != out.count());
    }
    if (broadcasts && context.options().broadcast == Variant::Naive) {
        return naive_broadcast(out, inputs, row, context.index());
    }
    Kernel kernel{
        .implementation = indexed_name(name, context.index()),
        .run = [row, loop = broadcast_loop(context)](
                   const Buffers& io) { loop.run(row, io.out(), {io.in(0), io.in(1), io.in(2)}); },
        .keys = {"index"}};
    if (broadcasts) {
        kernel.keys.emplace_back("broadcast");
    }
    return kernel;
}

Types broadcast_to(DType dtype, const Context& context) {
    Shape shape;
    for (int i = 0; i < context.input_count(); ++i) {
        shape = broadcast_shapes(shape, context.in(i).shape);
    }
    return {{dtype, shape}};
}

Symbols expand_old_broadcast(const Expansion& node) {
    if (!node.attributes().has("axis")) {
        return {};
    }
    Shape shape = node.in(1).shape();
    const size_t rank = node.in(0).rank() - node.axis(0);
    require(shape.size() <= rank, "the second input does not fit the first from axis {} on",
            node.axis(0));
    shape.resize(rank, 1);
    return node.again({node.in(0), node.in(1).reshape(shape)}, {});
}

}  // namespace opscope::engine
