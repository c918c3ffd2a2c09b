// The build keys that choose how the engine runs a model.
#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/dtype.h"

namespace opscope::engine {

enum class IndexWidth : uint8_t { Bits64, Bits32 };
enum class Quantization : uint8_t { None, Signed, Shifted };
enum class BackendKind : uint8_t { OneDnn, OpenBlas, Cuda };
enum class Calibration : uint8_t { MinMax, Entropy, Percentile };
enum class Variant : uint8_t { Tuned, Naive };
enum class Kernels : uint8_t { Auto, Own, Library };

struct Options {
    IndexWidth index = IndexWidth::Bits64;
    Quantization quant = Quantization::None;
    int weight_bits = 0;  ///< 0 takes 8, or 7 where the back end's int8 product would saturate
#ifdef OPSCOPE_WITH_ONEDNN
    BackendKind backend = BackendKind::OneDnn;
#else
    BackendKind backend = BackendKind::OpenBlas;
#endif
    bool fusion = true;
    int threads = 0;  ///< 0 takes one for each processor in use
    std::vector<int> cpus;
    DType precision = DType::F32;  ///< of the operands of products and convolutions
    Calibration calibration = Calibration::MinMax;
    int64_t calibration_batches = 0;  ///< 0 takes all
    bool channel_scales = true;
    std::vector<std::string> keep_f32;  ///< patterns of the nodes that are not quantized
    Variant broadcast = Variant::Tuned;
    Variant batchnorm = Variant::Tuned;
    bool copy_reshapes = false;
    bool static_batch = false;
    bool tf32 = false;  ///< whether a GPU may round the f32 operands of its products to 10 bits
    bool eager = false;
    Kernels kernels = Kernels::Auto;
};

/// Whether the project's own kernels take the products and convolutions that they cover, and leave
/// only the rest to the back end.
bool uses_own_kernels(const Options& options);

using OptionMap = std::map<std::string, std::string>;

struct OptionKey {
    std::string_view name;
    std::string_view choices;  ///< separated by spaces; empty when the value is free
    void (*apply)(Options&, std::string_view value);
    bool keeps_case = false;
};

std::span<const OptionKey> option_keys();

/// Throws on a bad value. Passes over keys that are not the engine's.
Options parse_options(const OptionMap& values);

/// Every key that applies, with its value in force. Weight bits must have been resolved.
OptionMap describe(const Options& options);

/// Calls `visitor` with a zero of the type that does index arithmetic.
template <typename Visitor>
decltype(auto) visit_index(IndexWidth width, Visitor&& visitor) {
    if (width == IndexWidth::Bits32) {
        return visitor(int32_t{});
    }
    return visitor(int64_t{});
}

}  // namespace opscope::engine
