#include "profiler/report/gates.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

std::vector<double> log_peaks(const storage::Build& build) {
    std::vector<double> logs;
    for (const storage::Trial& trial : build.trials) {
        if (trial.peak_bytes > 0) {
            logs.push_back(std::log(static_cast<double>(trial.peak_bytes)));
        }
    }
    return logs;
}

class Gatekeeper {
public:
    GateResult finish() { return std::move(result_); }

    void note(GateStatus status, std::string reason) {
        result_.status = std::max(result_.status, status);
        result_.reasons.push_back(std::move(reason));
    }

    void check_growth(const Comparison& sides, const Estimate& change, double allowed,
                      std::string_view what) {
        const std::string subject =
            fmt::format("{}: the {} of {} against {}", case_words(*sides.baseline.model_case), what,
                        sides.candidate.label, sides.baseline.label);
        if (!change.interval || change.trials < kPilotTrials) {
            return note(GateStatus::Undecided, fmt::format("{} has {} trials, and a gate takes {}",
                                                           subject, change.trials, kPilotTrials));
        }
        const std::string figures =
            fmt::format("{} is {:.3f}× ({:.3f}–{:.3f})", subject, *change.ratio,
                        change.interval->low, change.interval->high);
        if (change.interval->low > 1 + allowed) {
            note(GateStatus::Failed,
                 fmt::format("{}, which is over {:g}% more", figures, 100 * allowed));
        } else if (change.interval->high > 1 + allowed) {
            note(GateStatus::Undecided,
                 fmt::format("{}, which neither shows nor rules out {:g}% more; record for longer",
                             figures, 100 * allowed));
        }
    }

    // An output that has no SQNR passes only if it is identical.
    void check_outputs(const Side& side, const std::vector<storage::OutputError>& errors,
                       const std::string& reference, double least) {
        for (const storage::OutputError& error : errors) {
            if (error.max_abs != 0.0 && error.sqnr_db.value_or(-INFINITY) < least) {
                note(GateStatus::Failed,
                     fmt::format("{}: output {} of {} against {} is below {:g} dB: {}",
                                 case_words(*side.model_case), error.name, side.label, reference,
                                 least, error_words(error)));
            }
        }
    }

    // A quantized build on its own is judged against itself in f32.
    void check_accuracy(const CaseReport& entry, double least) {
        const auto check = [&](const Side& side, const std::vector<storage::OutputError>& errors,
                               const std::string& reference) {
            require(!errors.empty(),
                    "--fail-sqnr has no outputs of '{}' to judge; record it together with another "
                    "build",
                    side.label);
            check_outputs(side, errors, reference, least);
        };
        for (const Comparison& sides : entry.comparisons) {
            check(sides.candidate, sides.outputs, sides.baseline.label);
        }
        if (entry.builds.size() == 1) {
            auto errors = entry.builds[0].build->errors;
            check(entry.builds[0], errors[storage::kFloatReference], "f32");
        }
    }

private:
    GateResult result_;
};

}  // namespace

GateResult check_gates(const Report& report, const Gates& gates) {
    if (!gates.slower && !gates.memory && !gates.sqnr_db) {
        return {};
    }
    Gatekeeper keeper;
    for (const std::string& failure : report.failures) {
        keeper.note(GateStatus::Undecided, failure);
    }
    if (!report.complete) {
        keeper.note(GateStatus::Undecided, "the recording is unfinished");
    }
    for (const CaseReport& entry : report.cases) {
        require(entry.builds.size() > 1 || (!gates.slower && !gates.memory),
                "--fail-slower and --fail-memory need two builds to compare; give a second "
                "profile, or record two builds");
        for (const Comparison& sides : entry.comparisons) {
            if (gates.slower) {
                keeper.check_growth(sides, sides.total, *gates.slower, "time");
            }
            if (gates.memory) {
                keeper.check_growth(sides,
                                    estimate_unpaired(log_peaks(*sides.baseline.build),
                                                      log_peaks(*sides.candidate.build)),
                                    *gates.memory, "peak memory");
            }
        }
        if (gates.sqnr_db) {
            keeper.check_accuracy(entry, *gates.sqnr_db);
        }
    }
    return keeper.finish();
}

}  // namespace opscope::profiler
