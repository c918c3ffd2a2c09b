#include "profiler/explain/reasons.h"

#include <algorithm>

#include "common/text.h"

namespace opscope::profiler {
namespace {

using Names = std::multiset<std::string>;

// What one side of some rows does.
struct SideWork {
    double flops = 0;
    double bytes = 0;
    Names conversions;
    Names own_types;  // of the operators that the other side has no match for
    int matched = 0;
    std::set<std::string> kernels;

    void add(const storage::Build& build, const std::vector<int>& operators, bool has_match) {
        for (const int id : operators) {
            const storage::Operator& op = build.operators[id];
            if (op.conversion) {
                conversions.insert(op.type);
            } else if (!has_match) {
                own_types.insert(op.type);
            } else {
                ++matched;
                flops += op.flops;
                bytes += op.bytes;
                kernels.insert(op.implementation);
            }
        }
    }
};

// The first few of those that the others lack.
template <typename Set>
std::string surplus_words(const Set& some, const Set& others) {
    constexpr size_t kMost = 3;
    std::vector<std::string> names;
    std::ranges::set_difference(some, others, std::back_inserter(names));
    names.erase(std::ranges::unique(names).begin(), names.end());
    const bool is_cut = names.size() > kMost;
    names.resize(std::min(names.size(), kMost));
    return join(names, ", ") + (is_cut ? " and others" : "");
}

std::string work_words(const SideWork& before, const SideWork& after) {
    constexpr double kClearly = 1.1;
    const bool by_flops = before.flops > 0 && after.flops > 0;
    const double ratio = by_flops ? after.flops / before.flops : after.bytes / before.bytes;
    if (!std::isfinite(ratio) || (ratio < kClearly && ratio > 1 / kClearly)) {
        return "";
    }
    return fmt::format("{} work: {:.3g}× the {}", ratio > 1 ? "more" : "less", ratio,
                       by_flops ? "arithmetic" : "bytes");
}

}  // namespace

bool runs_alike(const Comparison& comparison, const OperatorRow& row) {
    const auto same_type = [](const storage::TensorInfo& a, const storage::TensorInfo& b) {
        return a.dtype == b.dtype && a.shape == b.shape && a.layout == b.layout;
    };
    return std::ranges::equal(row.match.baseline, row.match.candidate, [&](int first, int second) {
        const storage::Operator& a = comparison.baseline.build->operators[first];
        const storage::Operator& b = comparison.candidate.build->operators[second];
        return a.type == b.type && a.implementation == b.implementation &&
               std::ranges::equal(a.inputs, b.inputs, same_type) &&
               std::ranges::equal(a.outputs, b.outputs, same_type);
    });
}

std::string reason_for(const Comparison& comparison, const std::set<int>& rows) {
    SideWork before;
    SideWork after;
    for (const int row : rows) {
        const Match& match = comparison.rows[row].match;
        before.add(*comparison.baseline.build, match.baseline, !match.candidate.empty());
        after.add(*comparison.candidate.build, match.candidate, !match.baseline.empty());
    }
    std::vector<std::string> reasons;
    const auto add = [&](std::string_view lead, const std::string& names) {
        if (!names.empty()) {
            reasons.push_back(fmt::format("{}{}", lead, names));
        }
    };
    if (before.matched != after.matched) {
        reasons.push_back(fmt::format("a {} fusion: {} operators in place of {}",
                                      after.matched > before.matched ? "lost" : "new",
                                      after.matched, before.matched));
    } else {
        add("", work_words(before, after));
        if (const std::string gone = surplus_words(before.kernels, after.kernels); !gone.empty()) {
            const std::string come = surplus_words(after.kernels, before.kernels);
            add("another kernel: ", come.empty() ? "" : come + " in place of " + gone);
        }
    }
    add("more work: it adds ", surplus_words(after.own_types, before.own_types));
    add("less work: it drops ", surplus_words(before.own_types, after.own_types));
    add("a new conversion: ", surplus_words(after.conversions, before.conversions));
    add("a conversion less: ", surplus_words(before.conversions, after.conversions));
    return join(reasons, "; ");
}

}  // namespace opscope::profiler
