#include "profiler/analysis/imported.h"

#include <fmt/format.h>

#include <algorithm>

namespace opscope::profiler {
namespace {

using storage::Build;
using storage::Operator;

std::string without_shapes(const Operator& op) {
    return op.inputs.empty() || !op.name.ends_with(')') ? op.name
                                                        : op.name.substr(0, op.name.rfind('('));
}

// These say only that the trace names no operator.
bool is_real_type(const std::string& type) {
    return !type.empty() && type != "unattributed" && type != "layer" && type != "kernel" &&
           type != "memcpy" && type != "memset" && type != "range" && type != "api";
}

std::vector<Match> joined(std::vector<Match> matches, const Build& baseline, const Build& candidate,
                          bool within_scope) {
    std::vector<Match> result;
    std::map<std::pair<std::string, std::string>, std::vector<Match>> leftovers;
    for (Match& match : matches) {
        const Build& build = match.baseline.empty() ? candidate : baseline;
        const Operator& op =
            build.operators[match.baseline.empty() ? match.candidate[0] : match.baseline[0]];
        // A runtime's variants of one operator, such as QLinearConv, have their node's type.
        const std::string& type = op.nodes.size() == 1 ? build.nodes[op.nodes[0]].type : op.type;
        if (match.baseline.size() + match.candidate.size() == 1 && is_real_type(op.type)) {
            leftovers[{op.conversion ? op.type : type, within_scope ? without_shapes(op) : ""}]
                .push_back(std::move(match));
        } else {
            result.push_back(std::move(match));
        }
    }
    for (auto& [key, parts] : leftovers) {
        Match whole{.rule = MatchRule::Type};
        for (const Match& part : parts) {
            std::ranges::copy(part.baseline, std::back_inserter(whole.baseline));
            std::ranges::copy(part.candidate, std::back_inserter(whole.candidate));
        }
        if (whole.baseline.empty() || whole.candidate.empty()) {
            std::ranges::move(parts, std::back_inserter(result));
        } else {
            result.push_back(std::move(whole));
        }
    }
    return result;
}

std::string entry_of(const storage::Properties& properties, const std::string& key) {
    const auto found = properties.find(key);
    return found == properties.end() ? "" : found->second;
}

}  // namespace

bool is_timed_by_kernels(const Build& build) {
    return entry_of(build.options, "time") == "device" || build.versions.contains("gpu timing");
}

std::vector<Match> join_by_type(std::vector<Match> matches, const Build& baseline,
                                const Build& candidate) {
    return joined(joined(std::move(matches), baseline, candidate, true), baseline, candidate,
                  false);
}

std::string joined_name(const Build& build, const std::vector<int>& ids) {
    const Operator& first = build.operators[ids[0]];
    const bool alike = std::ranges::all_of(
        ids, [&](int id) { return without_shapes(build.operators[id]) == without_shapes(first); });
    return alike ? without_shapes(first) : "other " + first.type;
}

std::vector<std::string> trace_warnings(const Side& baseline, const Side& candidate) {
    const Build& before = *baseline.build;
    const Build& after = *candidate.build;
    if (!is_imported(before) && !is_imported(after)) {
        return {};
    }
    std::vector<std::string> warnings;
    const std::string first = entry_of(before.versions, "device");
    const std::string second = entry_of(after.versions, "device");
    if (!first.empty() && !second.empty() && first != second) {
        warnings.push_back(
            fmt::format("the traces come from different machines: {} and {}", first, second));
    }
    const bool on_device = is_timed_by_kernels(before);
    if (on_device != is_timed_by_kernels(after)) {
        warnings.push_back(fmt::format(
            "the operators of {} are timed by their kernels, and those of {} by their calls",
            (on_device ? baseline : candidate).label, (on_device ? candidate : baseline).label));
    }
    for (const Side* side : {&baseline, &candidate}) {
        if (entry_of(side->build->options, "iterations") == "none" &&
            entry_of(side->build->options, storage::kTraceOption) != "trtexec") {
            warnings.push_back(
                fmt::format("{} shows no iterations, so all of it counts as one run", side->label));
        }
    }
    return warnings;
}

}  // namespace opscope::profiler
