#include "profiler/report/gates.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "profiler/report/wording.h"
#include "profiler/statistics/text_scores.h"

namespace opscope::profiler {
namespace {

TrialLogs peaks_of(const storage::Build& build) {
    TrialLogs sample{.design = design_of(build)};
    for (const storage::Trial& trial : build.trials) {
        if (trial.peak_bytes > 0) {
            sample.logs.push_back(std::log(static_cast<double>(trial.peak_bytes)));
        }
    }
    return sample;
}

// A time or a peak of memory, and the share by which it may grow.
struct Growth {
    const Comparison* sides;
    Estimate change;
    double allowed;
    std::string_view what;
    bool drifts = true;
    std::string_view lack;  // why it may have no interval even with enough trials
};

std::vector<bool> standing_out(const std::vector<Growth>& growths, double level) {
    std::vector<double> p_values(growths.size());
    std::ranges::transform(growths, p_values.begin(), [](const Growth& growth) {
        return p_value_beyond(growth.change, 1 + growth.allowed);
    });
    return holm_rejections(p_values, level);
}

std::vector<Growth> growths_of(const Comparison& sides, const Gates& gates) {
    std::vector<Growth> growths;
    if (gates.slower) {
        growths.push_back({&sides, sides.total, *gates.slower, "time"});
    }
    if (gates.p99) {
        growths.push_back({&sides, sides.p99, *gates.p99, "99th percentile", true,
                           "has too few runs; record with --no-early-stop, or for longer"});
    }
    if (gates.cold_start) {
        growths.push_back({&sides, sides.cold_start, *gates.cold_start, "cold start", true,
                           "is unknown, since a build does not time its loading"});
    }
    if (gates.memory) {
        growths.push_back({&sides,
                           estimate_unpaired(peaks_of(*sides.baseline.build),
                                             peaks_of(*sides.candidate.build), 0),
                           *gates.memory, "peak memory", false,
                           "is unknown, since a build does not report it"});
    }
    return growths;
}

std::string pair_words(const Side& candidate, const std::string& baseline) {
    return fmt::format("{}: {} against {}", case_words(*candidate.model_case), candidate.label,
                       baseline);
}

class Gatekeeper {
public:
    GateResult finish() { return std::move(result_); }

    // Passed, unless a `note` follows.
    void begin(GateCheck check) { result_.checks.push_back(std::move(check)); }

    void note(GateStatus status, std::string reason) {
        result_.status = std::max(result_.status, status);
        result_.checks.back().status = status;
        result_.checks.back().reason = std::move(reason);
    }

    void note_lack(const std::string& reason) {
        begin({"evidence", "nothing missing", reason});
        note(GateStatus::Undecided, reason);
    }

    // Any one check fails the gate, so failing is corrected for their number. Passing takes all of
    // them, and so needs no correction.
    void check_growths(const std::vector<Growth>& growths) {
        const std::vector<bool> rejected = standing_out(growths, kLevel);
        for (size_t i = 0; i < growths.size(); ++i) {
            check_growth(growths[i], rejected[i], growths.size());
        }
    }

    // A mean is too noisy to be asked for a pass. It only fails, and on stronger evidence.
    void check_means(const std::vector<Growth>& means) {
        const std::vector<bool> rejected = standing_out(means, kLevel / 5);
        for (size_t i = 0; i < means.size(); ++i) {
            if (rejected[i] && means[i].change.enough_trials) {
                check_growth(means[i], true, means.size());
            }
        }
    }

    void check_growth(const Growth& growth, bool stands_out, size_t checks) {
        const auto& [sides, change, allowed, what, drifts, lack] = growth;
        const std::string subject =
            fmt::format("{}: the {} of {} against {}", case_words(*sides->baseline.model_case),
                        what, sides->candidate.label, sides->baseline.label);
        begin({std::string(what), fmt::format("at most {:g}% more", 100 * allowed),
               pair_words(sides->candidate, sides->baseline.label),
               change.interval ? fmt::format("{:.3f}× ({:.3f}–{:.3f})", *change.ratio,
                                             change.interval->low, change.interval->high)
                               : ""});
        if (!change.interval && sides->total.enough_trials && !lack.empty()) {
            return note(GateStatus::Undecided, fmt::format("{} {}", subject, lack));
        }
        if (!change.interval || !change.enough_trials) {
            return note(GateStatus::Undecided, fmt::format("{} has {} trials, and a gate takes {}",
                                                           subject, change.trials, kLeastTrials));
        }
        const std::string figures = subject + " is " + result_.checks.back().figure;
        const char* remedy =
            sides->drift > 0 && drifts
                ? "record both together, give several files a side with --against, or set --drift"
                : "record with more --seconds, and --no-early-stop";
        if (stands_out) {
            note(GateStatus::Failed,
                 fmt::format("{}, which is over {:g}% more", figures, 100 * allowed));
        } else if (change.interval->low > 1 + allowed) {
            note(GateStatus::Undecided, fmt::format("{}, which among {} checks may be chance; {}",
                                                    figures, checks, remedy));
        } else if (change.interval->high > 1 + allowed) {
            note(GateStatus::Undecided,
                 fmt::format("{}, which neither shows nor rules out {:g}% more; {}", figures,
                             100 * allowed, remedy));
        } else if (!sides->different_work.empty()) {
            note(GateStatus::Undecided, fmt::format("{}, but the two did different work: {}",
                                                    figures, different_work_words(*sides)));
        }
    }

    // An output that has no SQNR passes only if it is identical. One with a NaN never does.
    void check_outputs(const Side& side, const std::vector<storage::OutputError>& errors,
                       const std::string& reference, double least) {
        for (const storage::OutputError& error : errors) {
            const std::string subject =
                fmt::format("{}: output {} of {} against {}", case_words(*side.model_case),
                            error.name, side.label, reference);
            begin({"SQNR", fmt::format("at least {:g} dB", least),
                   fmt::format("{}, output {}", pair_words(side, reference), error.name),
                   error_words(error)});
            const bool rest_is_equal =
                !error.sqnr_db && (error.max_abs == 0.0 || error.cosine == 1.0);
            if (!rest_is_equal && lowest_sqnr(error).value_or(-INFINITY) < least) {
                note(GateStatus::Failed,
                     fmt::format("{} is below {:g} dB: {}", subject, least, error_words(error)));
            } else if (!error.max_abs) {
                note(GateStatus::Undecided,
                     fmt::format("{} holds NaN in both, which shows nothing: {}", subject,
                                 error_words(error)));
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

    void check_divergence(const Comparison& sides, double most) {
        const auto score = std::ranges::find(sides.scores, kKlMetric, &ScoreChange::metric);
        require(score != sides.scores.end(),
                "--fail-kl has no predictions of '{}' to judge; record it together with its "
                "baseline, with --generate",
                sides.candidate.label);
        const Interval range = score->interval.value_or(Interval{0, INFINITY});
        begin({"KL", fmt::format("at most {:g}", most),
               pair_words(sides.candidate, sides.baseline.label),
               fmt::format("{:.3g} ({:.3g}–{:.3g})", score->candidate, range.low, range.high)});
        const GateCheck& check = result_.checks.back();
        const std::string figures = fmt::format("{} has a KL of {}", check.subject, check.figure);
        if (range.low > most) {
            note(GateStatus::Failed, fmt::format("{}, which is over {:g}", figures, most));
        } else if (range.high > most) {
            note(
                GateStatus::Undecided,
                fmt::format("{}, which neither shows nor rules out more than {:g}", figures, most));
        }
    }

private:
    GateResult result_;
};

}  // namespace

GateResult check_gates(const Report& report, const Gates& gates) {
    const bool compares = gates.slower || gates.p99 || gates.cold_start || gates.memory;
    if (!compares && !gates.sqnr_db && !gates.kl) {
        return {};
    }
    Gatekeeper keeper;
    for (const std::string& failure : report.failures) {
        keeper.note_lack(failure);
    }
    for (const std::string& missing : report.missing) {
        keeper.note_lack(missing);
    }
    std::vector<Growth> growths;
    std::vector<Growth> means;
    if (!report.complete) {
        keeper.note_lack("the recording is unfinished");
    }
    for (const CaseReport& entry : report.cases) {
        require(entry.builds.size() > 1 || !compares,
                "the gates on time and memory need two builds to compare; give a second "
                "profile, or record two builds");
        require(entry.builds.size() > 1 || !gates.kl,
                "--fail-kl needs two builds of one recording with --generate");
        for (const Comparison& sides : entry.comparisons) {
            if (gates.kl) {
                keeper.check_divergence(sides, *gates.kl);
            }
            std::ranges::copy(growths_of(sides, gates), std::back_inserter(growths));
            // The median's own failure need not be told twice.
            if (gates.slower && sides.mean.ratio != sides.total.ratio &&
                (mean_disagrees(sides) ||
                 p_value_beyond(sides.total, 1 + *gates.slower) > kLevel)) {
                means.push_back({&sides, sides.mean, *gates.slower, "mean time"});
            }
        }
        if (gates.sqnr_db) {
            keeper.check_accuracy(entry, *gates.sqnr_db);
        }
    }
    keeper.check_growths(growths);
    keeper.check_means(means);
    return keeper.finish();
}

}  // namespace opscope::profiler
