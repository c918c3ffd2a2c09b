#include "engine/zoo/operator_inputs.h"

#include <algorithm>
#include <array>

#include "common/text.h"

namespace opscope::engine {
namespace {

// Operators, then their inputs, each after the letter of its role, and then a count of outputs.
constexpr std::array kSignatures{
    "Add And Div Equal Greater GreaterOrEqual Less LessOrEqual Mod Mul Or Sub Xor: A B",
    "Attention: Q K V attn_mask past_key past_value",
    "BatchNormalization: X @scale @B @input_mean @input_var",
    "Clip: input min max",
    "Compress: input ?condition",
    "Conv ConvTranspose: X *W *B",
    "CumProd CumSum: x .axis",
    "DequantizeLinear: x %x_scale x_zero_point",
    "Dropout: data ratio",
    "Expand: input #shape",
    "Gather GatherElements GatherND: *data #indices",
    "Gemm: A *B *C",
    "GroupNormalization InstanceNormalization: X @scale @bias",
    "GRU RNN: X *W *R *B",
    "LayerNormalization: X $Scale $B",
    "LSTM: X *W *R *B",
    "MatMul: A *B",
    "OneHot: #indices .depth %values",
    "Pad: data #pads constant_value #axes",
    "Pow: X Y",
    "PRelu: X *slope",
    "QuantizeLinear: x %y_scale",
    "ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean: data #axes",
    "ReduceMin ReduceProd ReduceSum ReduceSumSquare Squeeze Unsqueeze: data #axes",
    "Reshape: data #shape",
    "Resize: X %roi %scales #sizes",
    "RMSNormalization: X $scale",
    "ScatterElements ScatterND: data #indices updates",
    "Slice: data #starts #ends #axes #steps",
    "Split: input #split",
    "Tile: input #repeats",
    "TopK: X #K: 2",
    "Trilu: input .k",
    "Where: ?condition X Y",
    "mxnet.BatchNorm: data ~gamma ~beta ~moving_mean ~moving_var",
    "mxnet.Convolution mxnet.Deconvolution mxnet.FullyConnected: data ~weight ~bias",
    "mxnet.Embedding: data ~weight",
    "mxnet.GroupNorm mxnet.InstanceNorm mxnet.LayerNorm: data ~gamma ~beta",
    "mxnet._backward_BatchNorm: =grad mean var data ~gamma ~beta ~moving_mean ~moving_var: 3",
};

}  // namespace

Signature signature_of(std::string_view op) {
    Signature signature;
    for (const char* line : kSignatures) {
        const std::vector<std::string> parts = split(line, ":");
        if (std::ranges::count(split(parts[0], " "), op) == 0) {
            continue;
        }
        for (const std::string& word : split(trim(parts[1]), " ")) {
            const bool marked = word[0] < 'A' || word[0] == '~';
            signature.inputs.push_back(
                {word.substr(marked ? 1 : 0), InputSlot::Role{marked ? word[0] : ' '}});
        }
        signature.outputs = parts.size() > 2 ? static_cast<int>(*parse_integer(parts[2])) : 1;
    }
    return signature;
}

}  // namespace opscope::engine
