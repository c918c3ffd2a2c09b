// The work that a GPU can be asked for, as plain values. Like all headers of the CUDA library, it
// needs only the standard one, so that the library builds wherever the CUDA Toolkit is.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <variant>
#include <vector>

#include "engine/cpu/elementwise/activation.h"
#include "engine/cpu/window_axis.h"

namespace opscope::gpu {

using engine::Activation;
using engine::WindowAxis;
using Sizes = std::vector<int64_t>;

/// Numbered as in ONNX.
enum class Type : uint8_t {
    F32 = 1,
    U8 = 2,
    I8 = 3,
    I32 = 6,
    I64 = 7,
    Bool = 9,
    F16 = 10,
    BF16 = 16,
};

constexpr bool is_real(Type type) {
    return type == Type::F32 || type == Type::F16 || type == Type::BF16;
}

constexpr int64_t round_up(int64_t value, int64_t step) {
    return (value + step - 1) / step * step;
}

/// How a loop addresses one tensor, in elements.
struct Access {
    Sizes strides;
    int64_t offset = 0;
    Type type = Type::F32;
};

/// Moves elements of 1, 2, 4 or 8 bytes, whatever their type.
struct Copy {
    Sizes shape;
    size_t element_bytes = 4;
    Access to;
    Access from;
    bool naive = false;  ///< one element for each thread, and a division for every axis
};

/// Of a, b and c. An operand that is left out counts as 0.
enum class Function : uint8_t {
    Identity,
    Affine,  ///< alpha a + beta b + c
    Add,
    Sub,
    Mul,
    Div,
    Max,
    Min,
    Where,
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Xor,
    Abs,
    Neg,
    Sign,
    // The rest are for real numbers alone.
    Pow,
    PRelu,
    Sqrt,
    Reciprocal,
    Floor,
    Ceil,
    Round,
    Quantize,    ///< round(a alpha) + beta
    ToLevels,    ///< round(a / b) + c
    FromLevels,  ///< (a - c) b
    /// a times the activation's slope at b, which for Sigmoid and Tanh is their result.
    Slope,
};

/// Element by element: in f32 if an input is real, and otherwise in wrapping 64-bit integers. A
/// real result saturates in an integer output. The output may be the first input.
struct Map {
    Function function = Function::Identity;
    Sizes shape;
    Access output;
    std::vector<Access> inputs;
    Activation activation;  ///< of a real result
    float alpha = 1;
    float beta = 1;
    bool naive = false;
};

/// A tensor as it lies in memory, around one axis.
struct Extent {
    int64_t outer = 1;
    int64_t length = 1;
    int64_t inner = 1;
};

/// Data of `extent`, and indices of shape (count), or `by_element` of (outer, count, inner).
struct Gather {
    Extent extent;
    int64_t count = 0;
    size_t element_bytes = 4;
    Type indices = Type::I64;
    bool by_element = false;
    int64_t tag = 0;  ///< what a `Fault` will say
};

/// f32 data, and then (count, taps) i64 positions and f32 weights. A weight of 0 reads nothing.
struct Resample {
    Extent extent;
    int64_t count = 0;
    int64_t taps = 0;
};

/// Adds f32 slices to the output, at indices like those of the `Gather`. Where indices repeat, the
/// order of the additions is open. One that is out of range is a fault.
struct ScatterAdd {
    Gather places;
};

/// `Variance` is the mean square of the distances from a second input, which is like the output.
enum class Reducer : uint8_t { Sum, Mean, Product, Max, Min, Variance };

/// These three take f32.
struct Reduction {
    Extent extent;
    Reducer reducer = Reducer::Sum;
};

/// Going `backward`, from the result's gradient and the result.
struct Softmax {
    Extent extent;
    bool backward = false;
};

/// Data, a scale and perhaps a bias. It may also give each row's mean and inverse deviation.
/// Going `backward`, from the result's gradient, the data and the scale, it gives the data's
/// gradient and the terms whose sum over the rows is the scale's.
struct LayerNorm {
    int64_t rows = 0;
    int64_t length = 0;
    float epsilon = 0;
    bool backward = false;
};

/// With stored statistics: the data, gamma, beta, the mean and the variance. Going backward, the
/// gradient of the result follows, and it gives those of the data, gamma and beta.
struct BatchNorm {
    Extent extent;
    Type type = Type::F32;  ///< or f16; the parameters and the sums are f32
    float epsilon = 0;
    bool backward = false;
    bool fixed_gamma = false;  ///< going backward: gamma counts as 1, and the data is not read
    bool naive = false;
};

/// Turns the data's gradient for stored statistics into that for the batch's own, in place. From
/// f32 data of (rows, channels), gamma, the mean, the variance, and gamma's and beta's gradients.
struct BatchStatistics {
    int64_t rows = 0;
    int64_t channels = 0;
    float epsilon = 0;
};

/// Row-major (batch, rows, depth) x (batch, depth, columns), summed in f32, or for i8 in i32.
/// With i8, b is transposed, and the depth and the columns are multiples of 4.
struct Product {
    int64_t rows = 0;
    int64_t depth = 0;
    int64_t columns = 0;
    int64_t batch = 1;
    bool a_shared = false;  ///< whether one matrix serves the whole batch
    bool b_shared = false;
    bool a_transposed = false;
    bool b_transposed = false;
    Type operands = Type::F32;
    bool tf32 = false;
};

/// Channels-last images under a sliding window. Unused axes come first, and have size 1.
struct Images {
    int64_t batch = 1;
    int64_t channels = 1;
    std::array<WindowAxis, 3> axes;

    [[nodiscard]] int64_t per_image(int64_t WindowAxis::* field) const {
        return axes[0].*field * axes[1].*field * axes[2].*field;
    }
    [[nodiscard]] int64_t taps() const { return per_image(&WindowAxis::kernel); }
    [[nodiscard]] int64_t output_pixels() const { return batch * per_image(&WindowAxis::output); }
    /// Whether `pad_begin` on both sides gives the same output, which is all that cuDNN offers.
    [[nodiscard]] bool is_symmetric() const {
        bool symmetric = true;
        for (const WindowAxis& axis : axes) {
            const int64_t room =
                axis.input + 2 * axis.pad_begin - (axis.kernel - 1) * axis.dilation - 1;
            symmetric = symmetric && room >= 0 && room / axis.stride + 1 == axis.output;
        }
        return symmetric;
    }
};

/// Of the data, the weights and the result, two are given and one is computed.
enum class Pass : uint8_t {
    Forward,         ///< from the data and the weights
    DataGradient,    ///< from the result's gradient and the weights
    WeightGradient,  ///< from the data and the result's gradient
};

/// Symmetric, with weights as (out channel, tap, in channel). All has one real type, and the sums
/// are f32.
struct Convolution {
    Images images;
    int64_t out_channels = 0;
    int64_t groups = 1;
    Type type = Type::F32;
    bool tf32 = false;
    Pass pass = Pass::Forward;
    bool channels_first = false;  ///< in the images, and before the taps in the weights
};

enum class Pool : uint8_t { Max, Average, AverageWithPadding, Sum };

/// Going `backward`, from the result's gradient, and for `Max` the data. NaN counts as the
/// greatest, and of equal maxima the first gets the gradient.
struct Pooling {
    Images images;
    Pool pool = Pool::Max;
    bool backward = false;
};

/// Lays u8 or i8 images out as i8 rows of (group, pixel, `depth`), by tap and then by channel.
/// u8 levels are lowered by 128. The padding is the second input, an i32 level, if there is one.
struct Patches {
    Images images;
    int64_t groups = 1;
    int64_t depth = 0;  ///< at least a patch's size, and a multiple of 4; the rest is 0
    Type type = Type::I8;
};

/// The i32 sums of u8 or i8 images less the third input, times i32 weights of (tap, channel).
struct DepthwiseSums {
    Images images;
    Type type = Type::I8;
};

/// Turns i32 sums of (parts, rows, stride) into a layer's result.
struct Requantize {
    /// The inputs. The last four have one value for each part and sum, or each part and column.
    enum Input : uint8_t {
        kSums,
        kBias,
        kResidual,
        kCorrections,  ///< added to the sums; (parts, stride)
        kOffsets,
        kWeightZeros,  ///< with these, the sum after the last column is that of the data's row
        kScales,
    };

    int64_t parts = 1;
    int64_t rows = 0;
    int64_t columns = 0;
    int64_t stride = 0;
    bool side_by_side = false;  ///< whether a row of the result holds a row of every part
    Type result = Type::F32;    ///< i32 takes no scales
    Activation activation;
    /// A u8 or i8 result is round(x `multiplier` / `divisor`) + `zero`.
    float multiplier = 1;
    float divisor = 1;
    float zero = 0;
};

/// Dropout of f32 data, by the random numbers of the CPU's kernel. A second input is the i64 count
/// of steps, if the mask is to change with it.
struct Drop {
    int64_t count = 0;
    float ratio = 0;
    uint64_t seed = 0;
};

enum class Optimizer : uint8_t { Sgd, Adam, Lamb };

/// SGD takes the weights, their velocity and their gradient. The others take the weights, two
/// moments, the gradient and the i64 number of the step. The outputs may be the first inputs.
struct Update {
    Optimizer optimizer = Optimizer::Sgd;
    int64_t count = 0;
    float rate = 0;
    float decay = 0;
    float beta1 = 0;  ///< or the momentum
    float beta2 = 0;
    float epsilon = 0;
};

/// One direction of an RNN, a GRU whose reset follows its product, or an LSTM: of 1, 3 or 4 gates,
/// in ONNX's order. It gives all hidden states, the last one, and the last cell. Going `backward`
/// it gives the gradients of the first five inputs, of which some kinds lack one.
struct Recurrence {
    enum Input : uint8_t {
        kProjected,  ///< (steps, batch, gates x width), with the biases
        kWeights,    ///< (gates x width, width)
        kHidden,
        kCell,
        kInnerBias,  ///< of a GRU's candidate
        kStates,     ///< from here on, for going backward
        kOfStates,   ///< these three gradients may be left out
        kOfLastHidden,
        kOfLastCell,
    };

    int64_t steps = 0;
    int64_t batch = 0;
    int64_t width = 0;
    int64_t gates = 1;
    bool reverse = false;
    std::array<Activation, 3> functions;  ///< of the gates, the candidate, and an LSTM's cell
    bool tf32 = false;
    bool backward = false;
};

/// None has an empty tensor.
using Problem = std::variant<Copy, Map, Gather, Resample, Reduction, Softmax, LayerNorm, BatchNorm,
                             Product, Convolution, Pooling, Patches, DepthwiseSums, Requantize,
                             ScatterAdd, BatchStatistics, Drop, Update, Recurrence>;

}  // namespace opscope::gpu
