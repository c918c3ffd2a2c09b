// Two builds side by side: the total, the operators, and the accuracy.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "profiler/analysis/control_flow.h"
#include "profiler/analysis/matching.h"
#include "profiler/statistics/scores.h"
#include "profiler/statistics/statistics.h"
#include "profiler/statistics/timings.h"

namespace opscope::profiler {

/// A build of a profile, which must outlive this.
struct Side {
    const storage::Case* model_case = nullptr;
    const storage::Build* build = nullptr;
    std::string label;
};

struct OperatorRow {
    Match match;
    std::string name;
    std::string type;
    std::vector<std::string> nodes;
    std::optional<double> baseline_ms;
    /// The baseline's time multiplied by the ratio, so that drift cancels as it does in the total.
    std::optional<double> candidate_ms;
    Estimate change;
    /// Of the last result of the candidate's operators, against the baseline's tensor of that name.
    std::optional<storage::TensorError> error;
    /// The largest shares among the candidate's int8 layers.
    std::optional<double> clipped;
    std::optional<double> saturated;
    storage::Figures counter_ratios;  ///< the candidate's counts over the baseline's
    std::string phase;                ///< in a training step
    std::string forward;  ///< for a backward row, the name of the operator that it differentiates

    [[nodiscard]] double change_ms() const {
        return candidate_ms.value_or(0) - baseline_ms.value_or(0);
    }
};

/// A build key in which the sides differ, and the share of the baseline's time that it can affect.
struct KeyReach {
    std::string key;
    double share = 0;
};

struct Comparison {
    Side baseline;
    Side candidate;
    bool paired = false;  ///< whether the two were interleaved in one recording
    double tolerance = 0;
    double smallest_ms = 0;  ///< a row's change under this may be the clock's rounding, or a wait
    double drift = 0;        ///< the allowance that widens the intervals of an unpaired comparison
    double notable_ms = 0;   ///< a row's change under this does not matter to the whole
    /// The times that every view and format shows. As in a row, the candidate's is the baseline's
    /// multiplied by the ratio.
    std::optional<double> baseline_ms;
    std::optional<double> candidate_ms;
    std::vector<Divergence> different_work;
    Estimate total;
    Estimate mean;  ///< the same as the total, where that is of means
    Estimate p99;
    Estimate cold_start;
    std::vector<OperatorRow> rows;  ///< by absolute change in time, the largest first
    /// The total change, less the rows' changes.
    std::optional<double> remainder_ms;
    std::vector<storage::OutputError> outputs;  ///< of the candidate against the baseline
    std::vector<ScoreChange> scores;
    std::vector<KeyReach> reach;
    std::vector<OperatorRow> phases;  ///< of a training step, in running order
};

/// Side 0 is the baseline, and side 1 the candidate.
inline const Side& side_of(const Comparison& comparison, size_t side) {
    return side == 0 ? comparison.baseline : comparison.candidate;
}

inline const std::vector<int>& operators_on(const OperatorRow& row, size_t side) {
    return side == 0 ? row.match.baseline : row.match.candidate;
}

/// Of a row, or of a whole comparison.
template <typename Timed>
std::optional<double> time_on(const Timed& timed, size_t side) {
    return side == 0 ? timed.baseline_ms : timed.candidate_ms;
}

/// The default allowances for drift, with one file on a side. docs/performance.md measures them.
inline constexpr double kTraceDrift = 0.45;
inline constexpr double kRecordingDrift = 0.25;

/// The figure of a case that has the seconds which recording it took.
inline constexpr const char* kWallFigure = "wall_s";

/// Corrects the rows' verdicts for their number, so that any is a false change with this chance.
void judge_rows(const Comparison& comparison, std::vector<OperatorRow*> rows, double level);

/// Without `drift`, the allowance is the default for what the sides are.
Comparison compare(const Side& baseline, const Side& candidate, double tolerance,
                   std::optional<double> drift = {});

/// Whether the mean has changed clearly otherwise than the median.
bool mean_disagrees(const Comparison& comparison);

/// The --seconds that would probably decide an undecided recording.
std::optional<double> seconds_to_decide(const Comparison& comparison);

/// Errors above this are the rounding of f32, and not worth a reader's time.
inline constexpr double kRoundingDb = 90;

/// The candidate's first result, in running order, to which it adds more error than that. A PyTorch
/// build names its results after their modules.
std::optional<storage::TensorError> first_divergence(const Comparison& comparison);

std::optional<double> figure(const storage::Figures& figures, const std::string& name);

struct LargestTensor {
    storage::TensorInfo tensor;
    double elements = 0;
    double share_of_int32 = 0;  ///< of the most elements that 32-bit indices address
};

/// Among those that the build's operators read and write.
std::optional<LargestTensor> largest_tensor(const storage::Build& build);

/// The rows of a build on its own, the slowest first. They have only a baseline side, and the
/// errors of a quantized build are against f32.
std::vector<OperatorRow> operator_rows(const storage::Build& build);

/// A node without a name is "#POSITION", as flags and build keys take it.
std::string node_name(const storage::Build& build, int node);

}  // namespace opscope::profiler
