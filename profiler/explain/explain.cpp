#include "profiler/explain/explain.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/text.h"
#include "engine/graph/node_options.h"
#include "profiler/analysis/breakdown.h"
#include "profiler/explain/hybrids.h"
#include "profiler/explain/reasons.h"
#include "profiler/explain/suspects.h"
#include "profiler/recording/annotation.h"
#include "profiler/report/explanation.h"
#include "profiler/report/report.h"
#include "storage/traces/privacy.h"

namespace opscope::profiler {
namespace {

// What is less than this share of the total change is neither a cause nor worth a line.
constexpr double kLeastCause = 0.05;
constexpr double kWorthAnotherTry = 0.15;

class Explainer {
public:
    Explainer(const Comparison& comparison, Hybrids& hybrids,
              const std::vector<std::string>& wanted)
        : comparison_(&comparison),
          hybrids_(&hybrids),
          wanted_(&wanted),
          baseline_ms_(comparison.baseline_ms.value_or(0)),
          total_ms_(baseline_ms_ * (comparison.total.ratio.value_or(1) - 1)) {}

    void run(Explanation& result) {
        const std::vector<KeyChange> changes =
            key_changes(hybrids_->baseline(), hybrids_->candidate());
        const std::vector<HybridResult> effects =
            changes.size() == 1
                ? std::vector{HybridResult{comparison_->total}}
                : hybrids_->measure(changes.size(), [&](size_t i) {
                      return with_keys(hybrids_->baseline(), hybrids_->candidate(), changes[i]);
                  });
        for (size_t i = 0; i < changes.size(); ++i) {
            if (is_change(effects[i].change.verdict)) {
                look_into(changes[i], effects[i].change, changes.size() == 1);
            } else if (rules_out(effects[i].change, total_ms_ / std::ssize(changes))) {
                result.cleared.push_back(changes[i].front());
            } else {
                add({.keys = changes[i], .reason = open_words(effects[i])}, effects[i].change,
                    baseline_ms_);
            }
        }
        if (!is_diffuse_) {
            add_knock_ons();
        }
        std::ranges::stable_sort(causes_, std::greater{},
                                 [](const Cause& cause) { return std::abs(cause.ms); });
        result.causes = std::move(causes_);
    }

private:
    // Whether a hybrid's interval leaves no room for half of such a change.
    [[nodiscard]] bool rules_out(const Estimate& change, double ms) const {
        const double half = 1 + ms / 2 / baseline_ms_;
        return change.interval &&
               (ms > 0 ? change.interval->high < half : change.interval->low > half);
    }

    static std::string open_words(const HybridResult& result) {
        if (!result.obstacle.empty()) {
            return "no hybrid could be built: " + storage::Scrubber().free_text(result.obstacle);
        }
        const Estimate& change = result.change;
        if (!change.ratio || !change.interval) {
            return change.ratio ? "its hybrid has too few trials" : "its hybrid failed to run";
        }
        return fmt::format(
            "its hybrid takes {:.3f}× the time ({:.3f}–{:.3f}), too close to tell; give more "
            "--seconds",
            *change.ratio, change.interval->low, change.interval->high);
    }

    void add(Cause cause, const Estimate& change, double of_ms) {
        cause.ms = change.ratio ? of_ms * (*change.ratio - 1) : cause.ms;
        cause.share = cause.ms / total_ms_;
        if (change.interval) {
            cause.low = of_ms * (change.interval->low - 1);
            cause.high = of_ms * (change.interval->high - 1);
        }
        causes_.push_back(std::move(cause));
    }

    void add_rows(Cause cause, const std::set<int>& rows) {
        const OperatorRow merged = merge_rows(*comparison_, {rows.begin(), rows.end()}, "");
        cause.ms = merged.change_ms();
        add(std::move(cause), merged.change, merged.baseline_ms.value_or(0));
    }

    [[nodiscard]] bool is_wanted(const NodeChange& change) const {
        return wanted_->empty() || std::ranges::any_of(*wanted_, [&](const std::string& pattern) {
                   const auto names = [&](const std::string& node) {
                       return engine::is_named_by(pattern, node, -1);
                   };
                   return std::ranges::any_of(change.nodes, names) ||
                          std::ranges::any_of(change.rows, [&](int row) {
                              return std::ranges::any_of(comparison_->rows[row].nodes, names);
                          });
               });
    }

    void look_into(const KeyChange& keys, const Estimate& effect, bool is_sole) {
        std::vector<NodeChange> changes;
        std::string limit;
        try {
            if (keys == KeyChange{kModelKey}) {
                changes = hybrids_->regions(*comparison_);
            } else if (is_by_nodes(*comparison_, hybrids_->baseline(), hybrids_->candidate(),
                                   keys)) {
                changes =
                    node_changes(*comparison_, hybrids_->baseline(), hybrids_->candidate(), keys);
            } else {
                limit = "it cannot be changed for single nodes here";
            }
        } catch (const InputError& error) {
            limit = open_words({.obstacle = error.what()});
        }
        const bool has_parts = !changes.empty();
        const bool is_whole = changes.size() == 1 && changes[0].obstacle.empty();
        for (const NodeChange& change : changes) {
            touched_.insert(change.rows.begin(), change.rows.end());
        }
        std::erase_if(changes, [&](const NodeChange& change) { return !is_wanted(change); });
        if (is_whole && !changes.empty()) {
            return add_cause(keys, changes[0], effect);
        }
        if (!try_suspects(keys, std::move(changes), /*rounds=*/3) &&
            (wanted_->empty() || !has_parts)) {
            add_whole_key(keys, effect, is_sole, limit);
        }
    }

    void add_whole_key(const KeyChange& keys, const Estimate& effect, bool is_sole,
                       const std::string& limit) {
        std::set<int> rows;
        for (int row = 0; is_sole && row < std::ssize(comparison_->rows); ++row) {
            if (!runs_alike(*comparison_, comparison_->rows[row])) {
                rows.insert(row);
            }
        }
        std::vector<std::string> words{
            reason_for(*comparison_, rows),
            limit.empty() ? "no few nodes have its effect alone" : limit};
        std::erase(words, "");
        add({.keys = keys, .verdict = Cause::Kind::Cause, .reason = join(words, "; ")}, effect,
            baseline_ms_);
        is_diffuse_ = true;
    }

    void add_cause(const KeyChange& keys, const NodeChange& change, const Estimate& effect) {
        const std::string reason = reason_for(*comparison_, change.rows);
        add({.nodes = change.nodes,
             .keys = keys,
             .verdict = Cause::Kind::Cause,
             .reason = reason.empty() ? "the same kernels run, on other shapes or in another order"
                                      : reason},
            effect, baseline_ms_);
    }

    // Those that matter and stay undecided get a second recording, which fewer builds share.
    std::vector<HybridResult> measure_suspects(const std::vector<Suspect>& suspects) {
        std::vector<HybridResult> results = hybrids_->measure(
            suspects.size(), [&](size_t i) { return hybrids_->build_with(suspects[i].whole()); });
        std::vector<size_t> open;
        for (size_t i = 0; i < suspects.size(); ++i) {
            const double moved = rows_change_ms(*comparison_, suspects[i].whole().rows);
            if (results[i].change.interval && !is_change(results[i].change.verdict) &&
                std::abs(moved) >= kWorthAnotherTry * std::abs(total_ms_) &&
                !rules_out(results[i].change, moved)) {
                open.push_back(i);
            }
        }
        const std::vector<HybridResult> again = hybrids_->measure(
            open.size(), [&](size_t i) { return hybrids_->build_with(suspects[open[i]].whole()); });
        for (size_t i = 0; i < open.size(); ++i) {
            results[open[i]] = again[i];
        }
        return results;
    }

    // Whether it finds a cause.
    // NOLINTNEXTLINE(misc-no-recursion): as deep as the rounds
    bool try_suspects(const KeyChange& keys, std::vector<NodeChange> changes, int rounds) {
        const std::vector<Suspect> suspects = choose_suspects(*comparison_, std::move(changes));
        const std::vector<HybridResult> results = measure_suspects(suspects);
        bool found = false;
        for (size_t i = 0; i < suspects.size(); ++i) {
            const NodeChange whole = suspects[i].whole();
            const double moved = rows_change_ms(*comparison_, whole.rows);
            if (is_change(results[i].change.verdict)) {
                found = true;
                const bool splits = suspects[i].mixed && suspects[i].parts.size() > 1 &&
                                    suspects.size() > 1 && rounds > 1;
                if (!splits || !try_suspects(keys, suspects[i].parts, rounds - 1)) {
                    add_cause(keys, whole, results[i].change);
                }
            } else if (std::abs(moved) >= kLeastCause * std::abs(total_ms_)) {
                const bool cleared = rules_out(results[i].change, moved);
                add_rows(
                    {.nodes = whole.nodes,
                     .keys = keys,
                     .verdict = cleared ? Cause::Kind::KnockOn : Cause::Kind::Undecided,
                     .reason = cleared
                                   ? "its rows moved, but changing it alone does not move the model"
                                   : open_words(results[i])},
                    whole.rows);
            }
        }
        return found;
    }

    // A row that no change touches is the same in every hybrid, and so causes nothing.
    void add_knock_ons() {
        for (int number = 0; number < std::ssize(comparison_->rows); ++number) {
            const OperatorRow& row = comparison_->rows[number];
            const bool matters = !wanted_->empty() ||
                                 (is_change(row.change.verdict) &&
                                  std::abs(row.change_ms()) >= kLeastCause * std::abs(total_ms_));
            if (touched_.contains(number) || !matters || !is_wanted({.rows = {number}})) {
                continue;
            }
            const std::string reason = reason_for(*comparison_, {number});
            const char* cache = row.change_ms() > 0 ? "colder" : "warmer";
            add_rows({.nodes = row.nodes,
                      .verdict = Cause::Kind::KnockOn,
                      .reason =
                          reason.empty()
                              ? fmt::format(
                                    "the same kernel on the same shapes, so most likely a {} cache",
                                    cache)
                              : "a change beside it brings " + reason},
                     {number});
        }
    }

    const Comparison* comparison_;
    Hybrids* hybrids_;
    const std::vector<std::string>* wanted_;
    double baseline_ms_;
    double total_ms_;
    std::vector<Cause> causes_;
    std::set<int> touched_;    // the rows that some change lies in
    bool is_diffuse_ = false;  // whether a cause may act in any row
};

void require_known(const std::vector<std::string>& patterns, const Comparison& comparison) {
    for (const std::string& pattern : patterns) {
        const auto has = [&](const OperatorRow& row) {
            return std::ranges::any_of(row.nodes, [&](const std::string& node) {
                return engine::is_named_by(pattern, node, -1);
            });
        };
        require(std::ranges::any_of(comparison.rows, has),
                "--node: no operator stands for a node '{}'", pattern);
    }
}

}  // namespace

RecordOutcome explain(const RecordRequest& request, const std::vector<std::string>& nodes,
                      const std::atomic<bool>& cancel,
                      const std::function<void(const Progress&)>& on_progress) {
    const Experiment& experiment = request.experiments.at(0);
    require(experiment.builds.size() == 2, "explain takes two builds; give --build twice");
    require(experiment.models.size() == 1 && experiment.sweep.size() == 1,
            "explain takes one model at one size; name the other model in a build, as model=FILE");
    RecordOutcome outcome = record(request, cancel, on_progress);
    if (!outcome.failures.empty() || cancel) {
        return outcome;
    }
    const std::vector files{open_profile(outcome.path)};
    const Report report = make_report(files, {});
    const Comparison& comparison = report.cases.at(0).comparisons.at(0);
    require_known(nodes, comparison);
    Explanation result{experiment.builds[0].name, experiment.builds[1].name};
    if (is_change(comparison.total.verdict)) {
        const double least = kLeastCause * std::abs(comparison.total.ratio.value_or(1) - 1);
        Hybrids hybrids(request, std::max(least, request.tolerance / 2), cancel, on_progress);
        if (!key_changes(hybrids.baseline(), hybrids.candidate()).empty()) {
            try {
                Explainer(comparison, hybrids, nodes).run(result);
            } catch (const Cancelled&) {
                outcome.failures.emplace_back("stopped before the causes were found");
                return outcome;
            }
        }
        result.hybrids = hybrids.count();
    }
    annotate(outcome.path, files[0].profile, kExplanationKey, result);
    return outcome;
}

}  // namespace opscope::profiler
