#include "engine/core/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/parallel.h"
#include "engine/core/processors.h"

namespace opscope::engine {
namespace {

constexpr auto kBackends = std::to_array<std::string_view>({"onednn", "openblas", "cuda"});

void set_backend(Options& options, std::string_view value) {
#ifndef OPSCOPE_WITH_ONEDNN
    require(value != "onednn",
            "backend=onednn is not available: this Opscope was built without oneDNN 3; use "
            "backend=openblas");
#endif
    options.backend =
        static_cast<BackendKind>(std::ranges::find(kBackends, value) - kBackends.begin());
}

void set_threads(Options& options, std::string_view value) {
    constexpr int kMost = 1024;
    const int64_t count = value == "all" ? 0 : parse_integer(value).value_or(-1);
    require(value == "all" || (count >= 1 && count <= kMost),
            "threads={} is not valid; give a count from 1 to {}, or all", value, kMost);
    options.threads = static_cast<int>(count);
}

void set_cpus(Options& options, std::string_view value) {
    const std::vector<int>& allowed = allowed_cpus();
    for (const std::string& range : split(value, ",")) {
        const std::vector<std::string> ends = split(range, "-");
        const int64_t first = parse_integer(ends.front()).value_or(-1);
        const int64_t last = parse_integer(ends.back()).value_or(-1);
        require(ends.size() <= 2 && first >= 0 && first <= last,
                "cpus={} is not valid; give processors such as 0-3 or 0,2", value);
        for (int64_t cpu = first; cpu <= last; ++cpu) {
            if (std::ranges::find(allowed, cpu) == allowed.end()) {
                reject("cpus={} names processor {}, but only these can be used: {}", value, cpu,
                       fmt::join(allowed, ","));
            }
            options.cpus.push_back(static_cast<int>(cpu));
        }
    }
    std::ranges::sort(options.cpus);
    options.cpus.erase(std::ranges::unique(options.cpus).begin(), options.cpus.end());
}

void set_calibration_batches(Options& options, std::string_view value) {
    options.calibration_batches = value == "all" ? 0 : parse_integer(value).value_or(0);
    require(value == "all" || options.calibration_batches > 0,
            "calibration-batches={} is not valid; give a positive count, or all", value);
}

void set_kept_nodes(Options& options, std::string_view value) {
    for (const std::string& pattern : split(value, ",")) {
        options.keep_f32.emplace_back(trim(pattern));
        require(!options.keep_f32.back().empty(), "keep-f32={} holds an empty name", value);
    }
}

constexpr auto kCalibrations = std::to_array<std::string_view>({"minmax", "entropy", "percentile"});

constexpr auto kQuantizations = std::to_array<std::string_view>(
    {"none", "signed", "shifted", "dynamic", "int8-weights", "int4"});

void set_smoothing(Options& options, std::string_view value) {
    const double strength = value == "off" ? 0 : parse_number(value).value_or(-1);
    require(strength >= 0 && strength <= 1,
            "smooth={} is not valid; give a strength from 0 to 1, such as 0.5, or off", value);
    options.smooth = static_cast<float>(strength);
}

Variant variant_named(std::string_view name) {
    return name == "naive" ? Variant::Naive : Variant::Tuned;
}

const char* name_of(Variant variant) {
    return variant == Variant::Naive ? "naive" : "tuned";
}

constexpr auto kKeys = std::to_array<OptionKey>({
    {"index", "64 32",
     [](Options& options, std::string_view value) {
         options.index = value == "32" ? IndexWidth::Bits32 : IndexWidth::Bits64;
     }},
    {"quant", "none signed shifted dynamic int8-weights int4",
     [](Options& options, std::string_view value) {
         options.quant = static_cast<Quantization>(std::ranges::find(kQuantizations, value) -
                                                   kQuantizations.begin());
     }},
    {"smooth", "", set_smoothing},
    {"calibration", "minmax entropy percentile",
     [](Options& options, std::string_view value) {
         options.calibration = static_cast<Calibration>(std::ranges::find(kCalibrations, value) -
                                                        kCalibrations.begin());
     }},
    {"calibration-batches", "", set_calibration_batches},
    {"scales", "channel tensor",
     [](Options& options, std::string_view value) { options.channel_scales = value == "channel"; }},
    {"keep-f32", "", set_kept_nodes, /*keeps_case=*/true},
    {"weight-bits", "auto 8 7",
     [](Options& options, std::string_view value) {
         options.weight_bits = static_cast<int>(parse_integer(value).value_or(0));
     }},
    {"precision", "f32 f16 bf16",
     [](Options& options, std::string_view value) {
         const DType narrow = value == "f16" ? DType::F16 : DType::BF16;
         options.precision = value == "f32" ? DType::F32 : narrow;
     }},
    {"backend", "onednn openblas cuda", set_backend},
    {"tf32", "off on",
     [](Options& options, std::string_view value) { options.tf32 = value == "on"; }},
    {"kernels", "auto own library",
     [](Options& options, std::string_view value) {
         const Kernels named = value == "own" ? Kernels::Own : Kernels::Library;
         options.kernels = value == "auto" ? Kernels::Auto : named;
     }},
    {"broadcast", "tuned naive",
     [](Options& options, std::string_view value) { options.broadcast = variant_named(value); }},
    {"batchnorm", "tuned naive",
     [](Options& options, std::string_view value) { options.batchnorm = variant_named(value); }},
    {"reshape", "inplace copy",
     [](Options& options, std::string_view value) { options.copy_reshapes = value == "copy"; }},
    {"batch", "dynamic static",
     [](Options& options, std::string_view value) { options.static_batch = value == "static"; }},
    {"fusion", "on off",
     [](Options& options, std::string_view value) { options.fusion = value == "on"; }},
    {"mode", "graph eager",
     [](Options& options, std::string_view value) { options.eager = value == "eager"; }},
    {"threads", "", set_threads},
    {"cpus", "", set_cpus},
});

}  // namespace

std::span<const OptionKey> option_keys() {
    return kKeys;
}

void set_option(Options& options, std::string_view name, const std::string& given) {
    const OptionKey& key = *std::ranges::find(kKeys, name, &OptionKey::name);
    const std::string value = key.keeps_case ? given : to_lower(given);
    const std::vector<std::string> choices = split(key.choices, " ");
    require(key.choices.empty() || std::ranges::count(choices, value) > 0,
            "{}={} is not valid; choose one of: {}", key.name, given, join(choices, ", "));
    key.apply(options, value);
}

bool is_quantized(const Options& options) {
    return options.quant != Quantization::None;
}

bool has_static_ranges(const Options& options) {
    return options.quant == Quantization::Signed || options.quant == Quantization::Shifted;
}

bool needs_calibration(const Options& options) {
    return has_static_ranges(options) || options.smooth > 0;
}

Options parse_options(const OptionMap& values) {
    Options options;
    for (const OptionKey& key : kKeys) {
        const auto given = values.find(std::string(key.name));
        if (given == values.end()) {
            continue;
        }
        set_option(options, key.name, given->second);
    }
    if (const auto rules = values.find(kRulesKey); rules != values.end()) {
        options.rules = parse_rules(rules->second);
    }
    for (const NodeRule& rule : options.rules) {
        require(options.backend != BackendKind::Cuda ||
                    (rule.key != "backend" && rule.key != "kernels"),
                "{}@ chooses among the CPU's kernels, and this build has backend=cuda", rule.key);
        require(!options.eager || rule.key != "fusion" || rule.value == "off",
                "fusion=on needs mode=graph, since mode=eager runs one operator at a time");
    }
    require(!options.tf32 || options.backend == BackendKind::Cuda, "tf32=on needs backend=cuda");
    require(!options.eager || !options.fusion || !values.contains("fusion"),
            "fusion=on needs mode=graph, since mode=eager runs one operator at a time");
    options.fusion = options.fusion && !options.eager;
    require(options.kernels != Kernels::Own || options.backend != BackendKind::Cuda,
            "kernels=own needs a back end of the CPU");
    // Who names a library wants to measure it.
    if (options.kernels == Kernels::Auto && values.contains("backend")) {
        options.kernels = Kernels::Library;
    }
    return options;
}

bool uses_own_kernels(const Options& options) {
    if (options.kernels == Kernels::Auto) {
        return options.backend == Options{}.backend;
    }
    return options.kernels == Kernels::Own && options.backend != BackendKind::Cuda;
}

OptionMap describe(const Options& options) {
    OptionMap values{
        {"index", options.index == IndexWidth::Bits32 ? "32" : "64"},
        {"quant", std::string(kQuantizations[static_cast<size_t>(options.quant)])},
        {"precision", std::string(name_of(options.precision))},
        {"backend", std::string(kBackends[static_cast<size_t>(options.backend)])},
        {"kernels", uses_own_kernels(options) ? "own" : "library"},
        {"broadcast", name_of(options.broadcast)},
        {"batchnorm", name_of(options.batchnorm)},
        {"reshape", options.copy_reshapes ? "copy" : "inplace"},
        {"batch", options.static_batch ? "static" : "dynamic"},
        {"fusion", options.fusion ? "on" : "off"},
        {"mode", options.eager ? "eager" : "graph"},
        {"threads", std::to_string(thread_count())},
    };
    if (options.smooth > 0) {
        values["smooth"] = fmt::format("{}", options.smooth);
    }
    if (has_static_ranges(options)) {
        values["calibration"] = kCalibrations[static_cast<size_t>(options.calibration)];
    }
    if (has_static_ranges(options) || options.quant == Quantization::Dynamic) {
        values["weight-bits"] = std::to_string(options.weight_bits);
        values["scales"] = options.channel_scales ? "channel" : "tensor";
    }
    if (options.backend == BackendKind::Cuda) {
        values["tf32"] = options.tf32 ? "on" : "off";
    }
    if (!options.cpus.empty()) {
        values["cpus"] = fmt::format("{}", fmt::join(options.cpus, ","));
    }
    return values;
}

}  // namespace opscope::engine
