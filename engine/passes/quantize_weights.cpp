#include "engine/cpu/decoding/block_weights.h"
#include "engine/ops/decoding/decoding.h"
#include "engine/ops/fused.h"
#include "engine/passes/decoding.h"
#include "engine/passes/passes.h"

namespace opscope::engine {

void quantize_weights(Graph& graph, const Options& options, DerivedConstants& derived) {
    std::vector<int> uses = count_uses(graph);
    for (Node& node : graph.nodes) {
        const Quantization mode = options.of(node.sources).quant;
        if (node.op != kDense ||
            (mode != Quantization::Int4 && mode != Quantization::Int8Weights)) {
            continue;
        }
        const int64_t bits = mode == Quantization::Int4 ? 4 : 8;
        const ValueId stored = node.inputs[kWeights];
        const Value weights = graph.values[stored];
        const bool transposed = node.attributes.flag("transposed");
        const std::vector<Tensor> parts =
            derived.get(node, fmt::format("blocks {}", bits), {weights.constant}, [&] {
                const BlockWeights made =
                    quantize_blocks(weights.constant, transposed, bits, kWeightBlock);
                return std::vector{made.codes, made.scales};
            });
        if (--uses[stored] == 0) {
            graph.values[stored].constant = {};
        }
        node.op = kPackedDense;
        node.inputs.resize(kBlockScales + 1, kAbsent);
        node.inputs[kWeights] = graph.add_constant(weights.name, parts[0]);
        node.inputs[kBlockScales] = graph.add_constant(weights.name + ":scales", parts[1]);
        AttributeMap& attributes = node.attributes.values;
        attributes["bits"] = bits;
        attributes["N"] = parts[0].shape()[0];
        attributes["accuracy_level"] = int64_t{bits == 4 ? 4 : 0};
        attributes[kQuantizedByBuild] = int64_t{1};
    }
}

}  // namespace opscope::engine
