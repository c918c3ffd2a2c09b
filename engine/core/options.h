// The build keys that choose how the engine runs a model.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/core/dtype.h"

namespace opscope::engine {

enum class IndexWidth : uint8_t { Bits64, Bits32 };
enum class Quantization : uint8_t { None, Signed, Shifted, Dynamic, Int8Weights, Int4 };
enum class BackendKind : uint8_t { OneDnn, OpenBlas, Cuda };
enum class Calibration : uint8_t { MinMax, Entropy, Percentile };
enum class Variant : uint8_t { Tuned, Naive };
enum class Kernels : uint8_t { Auto, Own, Library };

/// `KEY@PATTERN=VALUE`: a key for the nodes that the pattern names.
struct NodeRule {
    std::string key;
    std::string pattern;
    std::string value;

    bool operator==(const NodeRule&) const = default;
};

struct Options;

/// Which rules name which source nodes. A copy works out the nodes' options anew.
class RuleBinding {
public:
    RuleBinding() = default;
    RuleBinding(const RuleBinding& other) : rules_of(other.rules_of) {}
    RuleBinding(RuleBinding&& other) noexcept : rules_of(std::move(other.rules_of)) {}
    RuleBinding& operator=(const RuleBinding& other) { return *this = RuleBinding(other); }
    RuleBinding& operator=(RuleBinding&& other) noexcept;
    ~RuleBinding() = default;

    std::map<int, std::vector<int>> rules_of;

private:
    friend Options;
    mutable std::map<std::vector<int>, std::shared_ptr<const Options>> outcomes_;  // by the rules
};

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
    float smooth = 0;  ///< how much of an activation's outliers moves into the weights, up to 1
    std::vector<NodeRule> rules;  ///< later ones win
    RuleBinding binding;          ///< see `bind_rules`

    /// The options of a node with these sources: every rule applies that names one of them.
    [[nodiscard]] const Options& of(std::span<const int> sources) const;
    /// Whether the test holds for the build's own keys, or after any one of its rules.
    [[nodiscard]] bool anywhere(bool (*test)(const Options&)) const;
};

bool is_quantized(const Options& options);
/// `quant=signed` or `shifted`.
bool has_static_ranges(const Options& options);
bool needs_calibration(const Options& options);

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

/// The keys that take a pattern. The others belong to the process.
std::span<const std::string_view> node_keys();

/// The entry of an `OptionMap` that holds the rules, in their order.
inline constexpr const char* kRulesKey = "rules";

/// As in a build's specification: `KEY@PATTERN=VALUE,...`, with `\,` for a comma in a pattern.
std::string rules_text(std::span<const NodeRule> rules);
std::vector<NodeRule> parse_rules(std::string_view text);
/// Checks the key and the value of one `KEY@PATTERN=VALUE`.
NodeRule parse_rule(std::string_view text);

std::span<const OptionKey> option_keys();

/// `name` is one of those keys. Throws on a bad value.
void set_option(Options& options, std::string_view name, const std::string& given);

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
