#include "profiler/analysis/differences.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>

#include "common/text.h"

namespace opscope::profiler {
namespace {

using storage::Build;
using storage::Operator;
using storage::TensorInfo;
using Describe = std::function<std::string(const Build&, const Operator&)>;

using Lines = std::vector<std::string>;

// The most frequent first.
Lines tally(const Build& build, const std::vector<int>& ids, const Describe& describe,
            bool counted) {
    std::map<std::string, int> counts;
    for (const int id : ids) {
        ++counts[describe(build, build.operators[id])];
    }
    counts.erase("");
    std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
    std::ranges::stable_sort(sorted, std::greater{}, &std::pair<std::string, int>::second);
    Lines lines;
    for (const auto& [text, count] : sorted) {
        lines.push_back(counted && count > 1 ? fmt::format("{} (×{})", text, count) : text);
    }
    return lines;
}

// What the other side lacks comes first, so that cutting the list cannot hide a difference.
std::string shortened(Lines lines, const Lines& others) {
    constexpr size_t kMostLines = 3;
    const std::set<std::string> shared(others.begin(), others.end());
    std::ranges::stable_partition(lines,
                                  [&](const std::string& line) { return !shared.contains(line); });
    if (const size_t all = lines.size(); all > kMostLines + 1) {
        lines.resize(kMostLines);
        lines.push_back(fmt::format("and {} more", all - kMostLines));
    }
    return lines.empty() ? "none" : join(lines, "\n");
}

// "inputs → outputs", with one property of each tensor.
Describe signature(const std::function<std::string(const TensorInfo&)>& property) {
    return [=](const Build&, const Operator& op) {
        const auto list = [&](const std::vector<TensorInfo>& tensors) {
            std::vector<std::string> words(tensors.size());
            std::ranges::transform(tensors, words.begin(), property);
            return join(words, ", ");
        };
        return op.outputs.empty() ? list(op.inputs)
                                  : std::string(trim(list(op.inputs) + " → " + list(op.outputs)));
    };
}

// Biases and scales follow from the other shapes, and would bury them.
std::string shapes_of(const Build& build, Operator op) {
    const auto is_vector = [](const TensorInfo& tensor) {
        return std::ranges::count_if(tensor.shape, [](int64_t size) { return size > 1; }) < 2;
    };
    if (op.inputs.size() > 2) {
        op.inputs.erase(std::remove_if(op.inputs.begin() + 2, op.inputs.end(), is_vector),
                        op.inputs.end());
    }
    return signature([](const TensorInfo& tensor) { return shape_text(tensor.shape); })(build, op);
}

std::string layout_of(const Build& /*build*/, const Operator& op) {
    if (op.inputs.empty() || op.outputs.empty()) {
        return {};
    }
    const std::string& from = op.inputs[0].layout;
    const std::string& to = op.outputs[0].layout;
    return from == to ? from : from + " → " + to;
}

std::string fusion_of(const Build& build, const Operator& op) {
    constexpr size_t kMostNamed = 8;
    std::vector<std::string> types;
    for (const int node : op.nodes) {
        if (types.size() == kMostNamed) {
            types.push_back(fmt::format("{} more", op.nodes.size() - kMostNamed));
            break;
        }
        types.push_back(build.nodes[node].type);
    }
    return types.size() > 1 ? join(types, " + ") : "";
}

std::vector<std::pair<const char*, Lines>> facts_of(const Build& build,
                                                    const std::vector<int>& ids) {
    std::vector<int> own;
    std::vector<int> conversions;
    for (const int id : ids) {
        (build.operators[id].conversion ? conversions : own).push_back(id);
    }
    const std::vector<int>& main = own.empty() ? conversions : own;
    const auto field = [](std::string Operator::* member) {
        return [=](const Build&, const Operator& op) { return op.*member; };
    };
    const Work work = work_of(build, ids);
    return {
        {"Fusion", tally(build, own, fusion_of, true)},
        {"Conversions", tally(build, conversions, field(&Operator::type), true)},
        {"Kernel", tally(build, main, field(&Operator::implementation), false)},
        {"Types", tally(build, main,
                        signature([](const TensorInfo& tensor) { return tensor.dtype; }), false)},
        {"Layout", tally(build, main, layout_of, false)},
        {"FLOPs", work.flops > 0 ? Lines{count_words(work.flops)} : Lines{}},
        {"Bytes", work.bytes > 0 ? Lines{bytes_words(work.bytes)} : Lines{}},
        {"Shapes", tally(build, main, shapes_of, false)}};
}

}  // namespace

std::vector<Aspect> aspects_of(const Comparison& comparison, const Match& match) {
    const auto before = facts_of(*comparison.baseline.build, match.baseline);
    const auto after = comparison.candidate.build == nullptr
                           ? before
                           : facts_of(*comparison.candidate.build, match.candidate);
    std::vector<Aspect> aspects;
    for (size_t i = 0; i < before.size(); ++i) {
        const Lines& old_lines = before[i].second;
        const Lines& new_lines = after[i].second;
        if (!old_lines.empty() || !new_lines.empty()) {
            const bool alike = std::set(old_lines.begin(), old_lines.end()) ==
                               std::set(new_lines.begin(), new_lines.end());
            aspects.push_back({before[i].first, shortened(old_lines, new_lines),
                               shortened(alike ? old_lines : new_lines, old_lines)});
        }
    }
    return aspects;
}

Work work_of(const Build& build, const std::vector<int>& operators) {
    Work work;
    for (const int id : operators) {
        work.flops += build.operators[id].flops;
        work.bytes += build.operators[id].bytes;
    }
    return work;
}

std::string count_words(double count) {
    for (const char* prefix : {"", " k", " M", " G"}) {
        if (count < 999.5) {
            return fmt::format("{:.3g}{}", count, prefix);
        }
        count /= 1000;
    }
    return fmt::format("{:.3g} T", count);
}

}  // namespace opscope::profiler
