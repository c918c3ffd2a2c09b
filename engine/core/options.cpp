#include "engine/core/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/text.h"
#include "engine/core/parallel.h"

namespace opscope::engine {
namespace {

void set_backend(Options& options, std::string_view value) {
#ifndef OPSCOPE_WITH_ONEDNN
    require(value != "onednn",
            "backend=onednn is not available: this Opscope was built without oneDNN 3; use "
            "backend=openblas");
#endif
    options.backend = value == "onednn" ? BackendKind::OneDnn : BackendKind::OpenBlas;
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

constexpr auto kKeys = std::to_array<OptionKey>({
    {"index", "64 32",
     [](Options& options, std::string_view value) {
         options.index = value == "32" ? IndexWidth::Bits32 : IndexWidth::Bits64;
     }},
    {"quant", "none signed shifted",
     [](Options& options, std::string_view value) {
         if (value != "none") {
             options.quant = value == "signed" ? Quantization::Signed : Quantization::Shifted;
         }
     }},
    {"weight-bits", "auto 8 7",
     [](Options& options, std::string_view value) {
         options.weight_bits = static_cast<int>(parse_integer(value).value_or(0));
     }},
    {"precision", "f32 f16 bf16",
     [](Options& options, std::string_view value) {
         if (value != "f32") {
             options.precision = value == "f16" ? DType::F16 : DType::BF16;
         }
     }},
    {"backend", "onednn openblas", set_backend},
    {"fusion", "on off",
     [](Options& options, std::string_view value) { options.fusion = value == "on"; }},
    {"threads", "", set_threads},
    {"cpus", "", set_cpus},
});

}  // namespace

std::span<const OptionKey> option_keys() {
    return kKeys;
}

Options parse_options(const OptionMap& values) {
    Options options;
    for (const OptionKey& key : kKeys) {
        const auto given = values.find(std::string(key.name));
        if (given == values.end()) {
            continue;
        }
        const std::string value = to_lower(given->second);
        const std::vector<std::string> choices = split(key.choices, " ");
        require(key.choices.empty() || std::ranges::count(choices, value) > 0,
                "{}={} is not valid; choose one of: {}", key.name, given->second,
                join(choices, ", "));
        key.apply(options, value);
    }
    return options;
}

OptionMap describe(const Options& options) {
    OptionMap values{
        {"index", options.index == IndexWidth::Bits32 ? "32" : "64"},
        {"quant", "none"},
        {"precision", std::string(name_of(options.precision))},
        {"backend", options.backend == BackendKind::OneDnn ? "onednn" : "openblas"},
        {"fusion", options.fusion ? "on" : "off"},
        {"threads", std::to_string(thread_count())},
    };
    if (options.quant != Quantization::None) {
        values["quant"] = options.quant == Quantization::Signed ? "signed" : "shifted";
        values["weight-bits"] = std::to_string(options.weight_bits);
    }
    if (!options.cpus.empty()) {
        values["cpus"] = fmt::format("{}", fmt::join(options.cpus, ","));
    }
    return values;
}

}  // namespace opscope::engine
