// The heavy work that a library does for the engine: products and convolutions.
#pragma once

#include <map>
#include <string>

#include "engine/core/options.h"
#include "engine/cpu/elementwise/activation.h"
#include "engine/cpu/kernel.h"
#include "engine/cpu/window.h"
#include "engine/graph/derived.h"

namespace opscope::engine {

/// The positions of the inputs of every kernel that a back end makes.
enum Operand : uint8_t { kData, kWeights, kBias, kResidual };

/// What follows a product, in this order: a bias for each column, a tensor like the output, and
/// an activation.
struct Epilogue {
    bool bias = false;
    bool residual = false;
    Activation activation;
    /// Whether the result is then multiplied by the tensor in the residual's place. Only
    /// `TiledProduct`, and the kernels that call `apply`, do that.
    bool gate = false;

    [[nodiscard]] bool is_empty() const {
        return !bias && !residual && !gate && activation.kind == Activation::Kind::None;
    }
    /// Applies it to output rows `begin` up to `end`.
    void apply(const Buffers& io, int64_t begin, int64_t end, int64_t columns) const;
    /// Applies it to `count` values of one output row, which may lie elsewhere. The first is in
    /// this column, and is this element of the output.
    void apply(const Buffers& io, float* values, int64_t column, int64_t element,
               int64_t count) const;
};

/// (batch, rows, depth) x (batch, depth, columns), summed in f32.
struct Product {
    int64_t rows = 0;
    int64_t depth = 0;
    int64_t columns = 0;
    /// Of equal rank, and broadcast against each other.
    Shape a_batch;
    Shape b_batch;
    bool a_transposed = false;
    bool b_transposed = false;
    Tensor weights;  ///< the second operand, if it is constant
    Epilogue epilogue;
    DType operands = DType::F32;
    DerivedConstants* derived = nullptr;  ///< where packed weights are shared
};

/// A convolution of channels-last tensors, summed in f32, with weights in ONNX's order.
struct Convolution {
    int64_t batch = 0;
    int64_t in_channels = 0;
    int64_t out_channels = 0;
    int64_t groups = 1;
    Window window;
    Tensor weights;  ///< if they are constant
    Epilogue epilogue;
    DType operands = DType::F32;
    DerivedConstants* derived = nullptr;  ///< where packed weights are shared

    [[nodiscard]] bool is_depthwise() const {
        return groups > 1 && groups == in_channels && groups == out_channels;
    }
};

/// u8 or i8 rows times constant i8 weights of shape (depth, columns), summed in i32.
struct IntegerProduct {
    int64_t rows = 0;
    DType activations = DType::U8;
    Tensor weights;
    DerivedConstants* derived = nullptr;
};

/// No problem that a back end gets has an empty tensor.
struct Backend {
    Kernel (*product)(const Product&, IndexWidth);
    Kernel (*convolution)(const Convolution&, IndexWidth);
    Kernel (*integer_product)(const IntegerProduct&);
    /// Whether its products and convolutions take operands of this type on this processor.
    bool (*has_type)(DType);
};

const Backend& backend_of(BackendKind kind);

/// On the build's back end, and by emulation where that lacks the type of the operands.
Kernel product_kernel(const Product& problem, const Options& options);
Kernel convolution_kernel(const Convolution& problem, const Options& options);

/// On the given back end if its product is exact on this processor, and otherwise on the project's
/// own kernel.
Kernel exact_integer_product(const IntegerProduct& problem, BackendKind kind);

/// The project's own int8 product, for weights (depth, columns) that it reads anew in each run.
Kernel varying_integer_product(int64_t rows, int64_t depth, int64_t columns, DType activations);

/// Tries the back end's int8 product on extreme values. Without VNNI, x86 adds pairs of products
/// in 16 bits, which full-range weights overflow.
bool integer_product_saturates(BackendKind kind, DType activations);

/// The versions of the libraries, and the instruction sets that they have chosen.
std::map<std::string, std::string> library_versions();

}  // namespace opscope::engine
