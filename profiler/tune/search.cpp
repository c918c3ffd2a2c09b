#include "profiler/tune/search.h"

#include <algorithm>
#include <cmath>

#include "common/clock.h"
#include "common/error.h"
#include "profiler/tune/front.h"

namespace opscope::profiler {
namespace {

// The shares of the time that set how many samples each step takes.
constexpr double kSensitivityTime = 0.2;
constexpr double kBisectionTime = 0.25;
constexpr double kJudgingTime = 0.12;
// After this share, the search settles for a mix that it has, if few steps have brought it near.
constexpr double kSearchTime = 0.75;

constexpr size_t kFewestToJudge = 20;
constexpr int kMostSteps = 8;
constexpr int kMostTries = 3;

struct TriedMix {
    Picks picks;
    FrontierPoint point;
    double expected_ms = 0;  // between the measured time and the sum of the layers', which both err
};

class MixSearch {
public:
    MixSearch(const TuneRequest& request, Evaluator& evaluator, const SampleSplit& samples,
              const TuneProgress& on_progress)
        : request_(&request),
          evaluator_(&evaluator),
          samples_(&samples),
          on_progress_(&on_progress),
          seconds_(request.recording.experiments[0].seconds),
          original_ms_(
              std::min(evaluator.original().latency_ms(), evaluator.original().latency_ms())),
          unchanged_(evaluator.groups().size(), -1),
          options_(unchanged_.size(), std::vector<TradeOff>(arithmetics().size())) {
        found_.tuning.budget = request.budget;
    }

    Found run() {
        time_arithmetics();
        const std::vector<Batch> batches = samples_->for_search(batches_within(
            kBisectionTime * seconds_, kMostSteps, original_ms_, fewest_batches(1.0 / 6)));
        measure_sensitivities(batches);
        searched_ = evaluator_->on_runtime(batches);
        add_point(unchanged_, evaluator_->no_errors(searched_), 1);
        bisect();
        try_uniform_mixes();
        choose();
        return concluded();
    }

private:
    // Fewer cannot show that the budget is kept.
    [[nodiscard]] double samples_needed() const {
        constexpr double kSmallestDrop = 0.01;
        const Budget& budget = request_->budget;
        return budget.measure == Budget::Measure::Drop
                   ? std::ceil(kUnseenPoints / std::max(budget.limit, kSmallestDrop))
                   : 0;
    }

    [[nodiscard]] size_t fewest_batches(double share) const {
        const double batches = share * samples_needed() / static_cast<double>(samples_->rows());
        return std::max(kFewestToJudge, static_cast<size_t>(std::ceil(batches)));
    }

    [[nodiscard]] bool is_late() const { return seconds_since(start_ns_) > kSearchTime * seconds_; }

    [[nodiscard]] bool is_on_offer(const Arithmetic& arithmetic) const {
        // A file's bf16 layers round their results too, and other runtimes have no kernels for
        // them.
        return arithmetic.key != "precision" ||
               (request_->save.empty() &&
                request_->recording.experiments[0].builds[0].other_runtime().empty());
    }

    // Each arithmetic in all layers at once.
    void time_arithmetics() {
        const std::vector<LayerGroup>& groups = evaluator_->groups();
        const std::vector<OperatorTime> before =
            evaluator_->original().operator_times(original_ms_);
        for (size_t pick = 0; pick < arithmetics().size(); ++pick) {
            const Arithmetic& arithmetic = arithmetics()[pick];
            Picks picks = unchanged_;
            for (size_t group = 0; group < groups.size() && is_on_offer(arithmetic); ++group) {
                picks[group] = static_cast<int8_t>(arithmetic.fits(groups[group]) ? pick : -1);
            }
            if (picks == unchanged_) {
                continue;
            }
            (*on_progress_)(
                fmt::format("timing {}", arithmetic.name),
                0.2 * static_cast<double>(pick) / static_cast<double>(arithmetics().size()));
            try {
                Probe probe = evaluator_->start(picks);
                const double ms = original_ms_ * probe.ratio_to(evaluator_->original());
                const std::vector<double> saved =
                    savings(groups, picks, before, probe.operator_times(ms));
                for (size_t group = 0; group < groups.size() && !probe.is_emulated(); ++group) {
                    options_[group][pick].saved = saved[group];
                }
                uniform_.push_back(std::move(picks));
            } catch (const WorkerFailure& failure) {
                found_.warnings.push_back(
                    fmt::format("{} was left out: {}", arithmetic.name, failure.cause()));
            }
        }
    }

    void measure_sensitivities(const std::vector<Batch>& batches) {
        constexpr size_t kFewest = 2;
        constexpr size_t kEnough = 24;
        constexpr double kWorthTrying = 0.05;  // of what the group's best arithmetic saves
        std::vector<std::pair<size_t, int8_t>> wanted;
        for (size_t group = 0; group < options_.size(); ++group) {
            const double best = std::ranges::max(options_[group], {}, &TradeOff::saved).saved;
            for (size_t pick = 0; pick < options_[group].size(); ++pick) {
                double& saved = options_[group][pick].saved;
                saved = saved > kWorthTrying * best ? saved : 0;
                if (saved > 0) {
                    wanted.emplace_back(group, static_cast<int8_t>(pick));
                }
            }
        }
        const size_t count =
            std::min({batches.size(), kEnough,
                      batches_within(kSensitivityTime * seconds_,
                                     static_cast<double>(wanted.size()), original_ms_, kFewest)});
        const TestSet set = evaluator_->on_engine({batches.begin(), batches.begin() + count});
        for (const auto& [group, pick] : wanted) {
            (*on_progress_)("trying each layer alone",
                            0.2 + 0.3 * static_cast<double>(tried_alone_.size()) /
                                      static_cast<double>(wanted.size()));
            Picks picks = unchanged_;
            picks[group] = pick;
            const std::vector<SampleError> errors = evaluator_->errors(picks, set);
            options_[group][pick].error = additive_error(errors, request_->budget);
            tried_alone_.emplace_back(group, pick);
            found_.tuning.sensitivities.push_back(
                {evaluator_->groups()[group].nodes, std::string(arithmetics()[pick].name),
                 options_[group][pick].saved, pooled_sqnr_db(errors)});
        }
    }

    [[nodiscard]] TradeOff sum_over(const Picks& picks) const {
        TradeOff sum;
        for (size_t group = 0; group < picks.size(); ++group) {
            const TradeOff own = picks[group] < 0 ? TradeOff{} : options_[group][picks[group]];
            sum = {sum.saved + own.saved, sum.error + own.error};
        }
        return sum;
    }

    bool add_point(const Picks& picks, std::span<const SampleError> errors, double ratio) {
        const Judgement judged = judge_errors(errors, request_->budget);
        FrontierPoint point{.ms = original_ms_ * ratio,
                            .error = judged.figure,
                            .within = judged.safe,
                            .layers = count_layers(evaluator_->groups(), picks)};
        for (const auto& [key, pattern, value] : evaluator_->build_of(picks).rules()) {
            point.recipe.push_back(fmt::format("{}@{}={}", key, pattern, value));
        }
        const double expected = (point.ms + original_ms_ - sum_over(picks).saved) / 2;
        tried_.push_back({picks, std::move(point), expected});
        return judged.safe;
    }

    // Whether it keeps the budget.
    bool try_mix(const Picks& picks) {
        (*on_progress_)(
            fmt::format("trying mix {}", tried_.size()),
            0.5 + 0.25 * std::min(static_cast<double>(tried_.size()) / kMostSteps, 1.0));
        Probe probe = evaluator_->start_as_saved(picks);
        const double ratio = probe.ratio_to(evaluator_->original());
        return add_point(picks, evaluator_->errors(probe, searched_), ratio);
    }

    void bisect() {
        constexpr double kFinest = 1e-4;
        constexpr double kCloseEnough = 0.005;
        const std::vector<Mix>& front = front_ = efficient_mixes(options_, kFinest * original_ms_);
        size_t safe = 0;
        size_t unsafe = front.size() - 1;
        if (unsafe == 0 || try_mix(front[unsafe].picks)) {
            return;
        }
        const auto saved = [](const Mix& mix) { return mix.total.saved; };
        for (int step = 1; step < kMostSteps && unsafe - safe > 1 &&
                           saved(front[unsafe]) - saved(front[safe]) >
                               kCloseEnough * (original_ms_ - saved(front[safe]));
             ++step) {
            if (safe > 0 && step > kMostSteps / 2 && is_late()) {
                break;
            }
            const double halfway = (saved(front[safe]) + saved(front[unsafe])) / 2;
            const size_t middle = std::clamp<size_t>(
                std::ranges::lower_bound(front, halfway, {}, saved) - front.begin(), safe + 1,
                unsafe - 1);
            (try_mix(front[middle].picks) ? safe : unsafe) = middle;
        }
    }

    // One arithmetic throughout needs the fewest conversions, which sums over layers cannot know.
    void try_uniform_mixes() {
        double most_error = 0;
        double least_ms = original_ms_;
        for (const TriedMix& mix : tried_) {
            if (mix.point.within) {
                most_error = std::max(most_error, sum_over(mix.picks).error);
                least_ms = std::min(least_ms, mix.point.ms);
            }
        }
        for (const Picks& picks : uniform_) {
            const TradeOff sum = sum_over(picks);
            if (sum.saved > 0 && original_ms_ - sum.saved < least_ms &&
                sum.error < 2 * most_error &&
                std::ranges::count(tried_, picks, &TriedMix::picks) == 0) {
                try_mix(picks);
            }
        }
    }

    // The fastest that has passed the search with less error than this, if it gains anything.
    TriedMix* fastest_below(double error) {
        TriedMix* best = nullptr;
        for (TriedMix& mix : tried_) {
            if (mix.point.within && sum_over(mix.picks).error < error &&
                mix.expected_ms * (1 + request_->recording.tolerance) < original_ms_ &&
                (best == nullptr || mix.expected_ms < best->expected_ms)) {
                best = &mix;
            }
        }
        return best;
    }

    // Tries the front's fastest mix that has less error than this, and goes down from there.
    void step_back(double error) {
        for (int step = 0; step < kMostTries; ++step) {
            const auto after = std::ranges::lower_bound(
                front_, error, {}, [](const Mix& mix) { return mix.total.error; });
            if (after - front_.begin() < 2) {
                return;
            }
            const Mix& mix = *std::prev(after);
            const auto known = std::ranges::find(tried_, mix.picks, &TriedMix::picks);
            if (known == tried_.end() ? try_mix(mix.picks) : known->point.within) {
                return;
            }
            error = mix.total.error / 2;
        }
    }

    // If the held-out samples refuse the fastest, one that is safer gets a try.
    void choose() {
        // Few answers change, so a mix that is only a little safer would pass or fail by luck.
        const double shrink = request_->budget.measure == Budget::Measure::Drop ? 0.25 : 0.8;
        std::optional<TestSet> held_out;
        double most_error = INFINITY;
        for (int tries = 0; tries < kMostTries; ++tries) {
            if (tries > 0) {
                step_back(most_error);
            }
            TriedMix* mix = fastest_below(most_error);
            if (mix == nullptr) {
                return;
            }
            (*on_progress_)("validating on held-out samples", 0.75);
            if (!held_out) {
                held_out = evaluator_->on_runtime(samples_->for_judging(
                    batches_within(kJudgingTime * seconds_, 2, original_ms_, fewest_batches(1))));
            }
            Probe probe = evaluator_->start_as_saved(mix->picks);
            const ErrorFigure figure =
                judge_errors(evaluator_->errors(probe, *held_out), request_->budget).figure;
            if (request_->budget.allows(figure.value)) {
                found_.tuning.held_out = figure;
                found_.picks = mix->picks;
                mix->point.chosen = true;
                return;
            }
            mix->point.within = false;
            most_error = shrink * sum_over(mix->picks).error;
        }
    }

    Found concluded() {
        Tuning& tuning = found_.tuning;
        for (size_t i = 0; i < tried_alone_.size() && !found_.picks.empty(); ++i) {
            tuning.sensitivities[i].chosen =
                found_.picks[tried_alone_[i].first] == tried_alone_[i].second;
        }
        std::ranges::stable_sort(tuning.sensitivities, {}, &LayerSensitivity::sqnr_db);
        std::ranges::transform(tried_, std::back_inserter(tuning.frontier), &TriedMix::point);
        std::ranges::stable_sort(tuning.frontier, std::greater{}, &FrontierPoint::ms);
        if (tuning.held_out && std::cmp_less(tuning.held_out->samples, kFewestToJudge)) {
            found_.warnings.push_back(fmt::format(
                "only {} samples were held out, so their interval is too narrow; give 100 or more",
                tuning.held_out->samples));
        }
        if (tuning.held_out && tuning.held_out->samples < samples_needed()) {
            found_.warnings.push_back(fmt::format(
                "{} held-out samples may miss a drop of {} points; to be sure, give {:.0f} samples",
                tuning.held_out->samples, tuning.budget.limit, std::ceil(2.5 * samples_needed())));
        }
        return std::move(found_);
    }

    const TuneRequest* request_;
    Evaluator* evaluator_;
    const SampleSplit* samples_;
    const TuneProgress* on_progress_;
    int64_t start_ns_ = now_ns();
    double seconds_;
    double original_ms_;
    Picks unchanged_;
    std::vector<std::vector<TradeOff>> options_;  // by group and arithmetic
    std::vector<Picks> uniform_;
    std::vector<std::pair<size_t, int8_t>> tried_alone_;  // for each sensitivity
    TestSet searched_;
    std::vector<Mix> front_;
    std::vector<TriedMix> tried_;
    Found found_;
};

}  // namespace

size_t batches_within(double seconds, double runs, double run_ms, size_t fewest) {
    constexpr double kHandlingMs = 1;  // of a batch's files and messages
    return std::max(
        fewest, static_cast<size_t>(1000 * seconds / std::max(runs, 1.0) / (run_ms + kHandlingMs)));
}

Found search_mixes(const TuneRequest& request, Evaluator& evaluator, const SampleSplit& samples,
                   const TuneProgress& on_progress) {
    require(!evaluator.groups().empty(),
            "the model has no layer to tune: no MatMul, Gemm or Conv with f32 weights");
    return reading_replies(
        [&] { return MixSearch(request, evaluator, samples, on_progress).run(); });
}

}  // namespace opscope::profiler
