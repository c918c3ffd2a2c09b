#include "profiler/analysis/advice.h"

#include <algorithm>
#include <array>
#include <functional>

#include "common/text.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/roofline.h"

namespace opscope::profiler {
namespace {

// Shares of a build's time below which a rule says nothing.
constexpr double kLeastShare = 0.02;
constexpr double kLeastShareUnderRoof = 0.1;
constexpr double kLeastIdleShare = 0.3;

// More threads pay if they may be this much faster.
constexpr double kLeastSpeedUp = 1.1;

// A layer is far under its roof below this share of it, if it takes long enough to warm up.
constexpr double kFarUnderRoof = 0.1;
constexpr double kShortestLayerMs = 0.05;

// One build of a comparison, as a rule examines it.
struct Examined {
    const Comparison& comparison;
    size_t side;

    [[nodiscard]] const storage::Build& build() const { return *side_of(comparison, side).build; }
    [[nodiscard]] double total_ms() const { return time_on(comparison, side).value_or(0); }
    [[nodiscard]] double ms_of(const OperatorRow& row) const {
        return time_on(row, side).value_or(0);
    }
    [[nodiscard]] std::string option(const std::string& key) const {
        return build().options.contains(key) ? build().options.at(key) : "";
    }
    [[nodiscard]] std::vector<const storage::Operator*> operators(const OperatorRow& row,
                                                                  bool conversions) const {
        std::vector<const storage::Operator*> found;
        for (const int id : operators_on(row, side)) {
            if (build().operators[id].conversion == conversions) {
                found.push_back(&build().operators[id]);
            }
        }
        return found;
    }

    /// The rows to which `stake` gives a time, with the sum of those times.
    [[nodiscard]] Advice gather(
        AdviceRule rule,
        const std::function<std::optional<double>(const OperatorRow&)>& stake) const {
        Advice advice{rule, side};
        std::vector<std::pair<double, int>> found;
        for (int row = 0; row < std::ssize(comparison.rows); ++row) {
            if (const std::optional<double> ms = stake(comparison.rows[row])) {
                found.emplace_back(-*ms, row);
                advice.ms += *ms;
            }
        }
        std::ranges::sort(found);
        for (const auto& [ms, row] : found) {
            advice.rows.push_back(row);
        }
        return advice;
    }

    [[nodiscard]] std::optional<Advice> if_worth(Advice advice, double share) const {
        return advice.ms > 0 && advice.ms >= share * total_ms() ? std::optional(std::move(advice))
                                                                : std::nullopt;
    }
};

std::optional<double> ms_if(bool condition, double ms) {
    return condition ? std::optional(ms) : std::nullopt;
}

bool names_any(const storage::Operator& op, std::initializer_list<std::string_view> marks) {
    return std::ranges::any_of(marks, [&](std::string_view mark) {
        return op.implementation.find(mark) != std::string::npos;
    });
}

std::string operand_type(const storage::Operator& op) {
    return op.inputs.empty() ? "" : op.inputs[0].dtype;
}

// Rows that got slower, and that would not have but for the conversions that they gained.
std::optional<Advice> costly_conversions(const Examined& own) {
    if (own.side == 0) {
        return std::nullopt;
    }
    const Examined baseline{own.comparison, 0};
    const auto stake = [&](const OperatorRow& row) -> std::optional<double> {
        std::vector<int> gained = row.match.candidate;
        std::erase_if(gained, [&](int id) { return !own.build().operators[id].conversion; });
        if (gained.empty() || !baseline.operators(row, true).empty() ||
            (row.change.verdict != Verdict::Slower && row.change.verdict != Verdict::Added)) {
            return std::nullopt;
        }
        const double ms = typical_ms(own.build(), operators_of(gained)).value_or(0);
        return ms_if(ms >= row.change_ms() / 2, row.change_ms());
    };
    return own.if_worth(own.gather(AdviceRule::Conversions, stake), kLeastShare);
}

// Each such row may be too noisy for a verdict, so they are judged as one.
std::optional<Advice> lost_fusion(const Examined& own) {
    const Examined baseline{own.comparison, 0};
    if (own.side == 0 || is_imported(own.build()) ||
        own.option("runtime") != baseline.option("runtime")) {
        return std::nullopt;
    }
    Advice advice = own.gather(AdviceRule::LostFusion, [&](const OperatorRow& row) {
        const auto before = baseline.operators(row, false);
        const bool was_fused =
            std::ranges::any_of(before, [](const auto* op) { return op->nodes.size() > 1; });
        // Where the arithmetic changed as well, that may be the cause.
        const auto after = own.operators(row, false);
        return ms_if(was_fused && after.size() > before.size() &&
                         operand_type(*after[0]) == operand_type(*before[0]),
                     row.change_ms());
    });
    if (advice.rows.empty() ||
        merge_rows(own.comparison, advice.rows, "").change.verdict != Verdict::Slower) {
        return std::nullopt;
    }
    return own.if_worth(std::move(advice), kLeastShare);
}

bool is_fallback(const storage::Operator* op) {
    return names_any(*op, {"naive:", ":emulated_", "onednn:ref"}) ||
           op->implementation.starts_with("ref_");
}

std::optional<Advice> fallback_kernels(const Examined& own) {
    Advice advice = own.gather(AdviceRule::Fallback, [&](const OperatorRow& row) {
        return ms_if(std::ranges::any_of(own.operators(row, false), is_fallback), own.ms_of(row));
    });
    if (!advice.rows.empty()) {
        const auto operators = own.operators(own.comparison.rows[advice.rows[0]], false);
        const storage::Operator& op = **std::ranges::find_if(operators, is_fallback);
        if (names_any(op, {"naive:"})) {
            advice.remedy[names_any(op, {"broadcast"}) ? "broadcast" : "batchnorm"] = "tuned";
        } else if (names_any(op, {":emulated_"})) {
            advice.remedy["precision"] = "f32";
        } else if (own.option("kernels") == "library") {
            advice.remedy["kernels"] = "own";
        }
    }
    return own.if_worth(std::move(advice), kLeastShare);
}

std::optional<Advice> left_on_cpu(const Examined& own) {
    const bool is_cuda = own.option("backend") == "cuda";
    if (!is_cuda && !own.option("device").starts_with("cuda")) {
        return std::nullopt;
    }
    const auto is_on_cpu = [&](const storage::Operator* op) {
        return is_cuda ? !names_any(*op, {"cuda", "cudnn", "cublas", "view"})
                       : names_any(*op, {"CPUExecutionProvider"});
    };
    Advice advice = own.gather(AdviceRule::OnCpu, [&](const OperatorRow& row) {
        return ms_if(std::ranges::any_of(own.operators(row, false), is_on_cpu), own.ms_of(row));
    });
    advice.remedy = {{"backend", ""}, {"tf32", ""}, {"device", ""}};
    return own.if_worth(std::move(advice), kLeastShare);
}

std::optional<Advice> unpaid_threads(const Examined& own) {
    const Comparison& comparison = own.comparison;
    if (!comparison.paired || !comparison.total.enough_trials || !comparison.total.interval) {
        return std::nullopt;
    }
    const Examined other{comparison, 1 - own.side};
    const auto but_threads = [](storage::Properties options) {
        options.erase("threads");
        options.erase("cpus");
        return options;
    };
    const std::optional<int64_t> fewer = parse_integer(other.option("threads"));
    const Interval& ratio = *comparison.total.interval;
    const double most_speed_up = own.side == 1 ? 1 / ratio.low : ratio.high;
    if (!fewer || parse_integer(own.option("threads")) <= fewer || most_speed_up >= kLeastSpeedUp ||
        but_threads(own.build().options) != but_threads(other.build().options)) {
        return std::nullopt;
    }
    Advice advice = own.gather(AdviceRule::Threads, [&](const OperatorRow& row) {
        return ms_if(own.ms_of(row) * kLeastSpeedUp > other.ms_of(row), own.ms_of(row));
    });
    return own.if_worth(std::move(advice), kLeastShare);
}

std::optional<Advice> waits_for_launches(const Examined& own) {
    const storage::Build& build = own.build();
    const double idle_ms = figure(build.figures, "idle_ns").value_or(0) / 1e6;
    const auto busy_ns = figure(build.figures, "busy_ns");
    const double all_ms = busy_ns ? idle_ms + *busy_ns / 1e6 : own.total_ms();
    if (!is_timed_by_kernels(build) || is_pooled(build) || idle_ms <= kLeastIdleShare * all_ms) {
        return std::nullopt;
    }
    // A recording knows how long the GPU waited for each operator, and a trace their launches.
    Advice advice = own.gather(AdviceRule::LaunchBound, [&](const OperatorRow& row) {
        double sum = 0;
        for (const int id : operators_on(row, own.side)) {
            sum +=
                figure(build.operators[id].figures, busy_ns ? "idle_ns" : "launches").value_or(0);
        }
        return ms_if(sum > 0, sum);
    });
    advice.ms = idle_ms;
    if (own.option("fusion") == "off") {
        advice.remedy = {{"mode", "graph"}, {"fusion", "on"}};
    }
    return advice;
}

std::optional<Advice> far_under_roof(const Examined& own) {
    Advice advice = own.gather(AdviceRule::UnderRoof, [&](const OperatorRow& row) {
        const std::vector<int>& ids = operators_on(row, own.side);
        const auto point = roofline_point(own.build(), ids, own.ms_of(row));
        const auto ceilings = ceilings_of(own.build(), ids);
        // An elementwise function counts as one FLOP, whatever it takes, so only layers that reuse
        // their data are judged. A fallback has a rule of its own.
        return ms_if(
            point && ceilings && point->intensity >= 1 && point->ms >= kShortestLayerMs &&
                point->flops_per_s < kFarUnderRoof * ceilings->attainable(point->intensity) &&
                std::ranges::none_of(own.operators(row, false), is_fallback),
            own.ms_of(row));
    });
    if (const std::string kernels = own.option("kernels");
        !kernels.empty() && own.option("backend") != "cuda") {
        advice.remedy["kernels"] = kernels == "own" ? "library" : "own";
    }
    return own.if_worth(std::move(advice), kLeastShareUnderRoof);
}

}  // namespace

std::string_view name_of(AdviceRule rule) {
    constexpr auto kNames =
        std::to_array<std::string_view>({"conversions", "lost_fusion", "fallback", "on_cpu",
                                         "threads", "launch_bound", "under_roof"});
    return kNames[static_cast<size_t>(rule)];
}

std::vector<Advice> advice_for(const Comparison& comparison) {
    std::vector<Advice> all;
    for (size_t side = 0; side < (is_alone(comparison) ? 1U : 2U); ++side) {
        for (const auto rule : {costly_conversions, lost_fusion, fallback_kernels, left_on_cpu,
                                unpaid_threads, waits_for_launches, far_under_roof}) {
            if (std::optional<Advice> advice = rule({comparison, side})) {
                all.push_back(std::move(*advice));
            }
        }
    }
    std::ranges::stable_sort(all, std::greater{}, &Advice::ms);
    return all;
}

}  // namespace opscope::profiler
