// Small graphs that each show one effect, for the studies.
#include "engine/zoo/architectures.h"

namespace opscope::engine {

Graph reshape_chain(Builder& net) {
    const Attributes swap{{{"perm", Shape{1, 0, 2, 3}}}};
    ValueId x = net.input("data", DType::F32, {{64}, {4}, {16}, {16}});
    x = net.add("Transpose", "first", {x}, swap);
    x = net.add("Reshape", "reshape", {x, net.list({-1, 16, 16, 16})});
    return net.finish({net.add("Transpose", "second", {x}, swap)});
}

Graph conv_reshape(Builder& net) {
    ValueId x = net.input("images", DType::F32, {{{}, "batch"}, {32}, {56}, {56}});
    x = net.add("Conv", "conv", {x, net.weight("conv.weight", {64, 32, 1, 1}, 0, 0.2F)});
    x = net.add("Reshape", "reshape", {x, net.list({0, 64, -1})});
    return net.finish({net.add("Relu", "relu", {x})});
}

Graph box_head(Builder& net) {
    constexpr int64_t kFeatures = 256 * 7 * 7;
    constexpr int64_t kWidth = 1024;
    const ValueId features = net.input("features", DType::F32, {{{}, "batch"}, {kFeatures}});
    const ValueId scores = net.input("scores", DType::F32, {{{}, "batch"}});
    const ValueId good = net.add("Greater", "threshold", {scores, net.constant(Tensor::scalar(0))});
    const ValueId boxes = net.add("Compress", "select", {features, good}, {{{"axis", int64_t{0}}}});
    const ValueId x = net.add("Gemm", "dense",
                              {boxes, net.weight("dense.weight", {kFeatures, kWidth}, 0, 0.01F),
                               net.weight("dense.bias", {kWidth}, 0, 0.01F)});
    return net.finish({net.add("Relu", "relu", {x})});
}

}  // namespace opscope::engine
