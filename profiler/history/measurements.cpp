#include "profiler/history/measurements.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "common/same_file.h"
#include "common/text.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/machines.h"
#include "profiler/recording/identity.h"
#include "profiler/report/wording.h"
#include "profiler/statistics/text_scores.h"
#include "storage/history/store.h"
#include "storage/sharing/sharing.h"

namespace opscope::profiler {
namespace {

using storage::Build;
using storage::Reading;

struct Average {
    double mean = 0;
    double error = 0;
};

Average average_of(std::span<const double> values) {
    const auto count = static_cast<double>(values.size());
    const double mean = std::accumulate(values.begin(), values.end(), 0.0) / std::max(count, 1.0);
    double squares = 0;
    for (const double value : values) {
        squares += (value - mean) * (value - mean);
    }
    return {mean, count > 1 ? std::sqrt(squares / (count - 1) / count) : 0};
}

Reading time_alone(const Build& build, const Measure& measure) {
    const double ms = typical_ms(build, measure).value_or(0);
    return {.candidate = ms,
            .error = ms > 0 ? ms * average_of(trial_logs(build, measure).logs).error : 0};
}

// The quantities besides time, each as if the build were on its own.
std::vector<Reading> other_readings(const Build& build) {
    std::vector<Reading> readings;
    std::vector<double> peaks;
    peaks.reserve(build.trials.size());
    for (const storage::Trial& trial : build.trials) {
        peaks.push_back(static_cast<double>(trial.peak_bytes));
    }
    if (const Average peak = average_of(peaks); peak.mean >= 1) {
        readings.push_back({.kind = "memory", .candidate = peak.mean, .error = peak.error});
    }
    for (const auto& [metric, scores] : build.scores) {
        if (const Average score = average_of(scores); !is_text_score(metric)) {
            readings.push_back({"score", metric, "", {}, score.mean, score.error});
        }
    }
    std::vector<double> decibels;
    if (build.errors.contains(storage::kFloatReference)) {
        for (const storage::OutputError& error : build.errors.at(storage::kFloatReference)) {
            decibels.push_back(lowest_sqnr(error).value_or(INFINITY));
        }
    }
    if (!decibels.empty() && std::isfinite(std::ranges::min(decibels))) {
        readings.push_back({.kind = "sqnr", .candidate = std::ranges::min(decibels)});
    }
    return readings;
}

// As a share of the baseline's outputs. Those that cannot be compared count as wholly different.
double output_distance(const std::vector<storage::OutputError>& outputs) {
    double most = 0;
    for (const storage::OutputError& error : outputs) {
        const bool is_equal = !error.sqnr_db && (error.max_abs == 0.0 || error.cosine == 1.0);
        const double decibels = std::max(lowest_sqnr(error).value_or(0), 0.0);
        most = std::max(most, is_equal ? 0 : std::pow(10, -decibels / 20));
    }
    return most;
}

// Rows of one name, as the turns of a loop may have, are one operator of the history.
class OperatorReadings {
public:
    explicit OperatorReadings(std::vector<Reading>& readings) : readings_(&readings) {}

    void add(const OperatorRow& row, Reading part) {
        part.kind = "operator";
        part.name = row.name.empty() ? row.type : row.name;
        part.type = row.type;
        const auto [place, is_new] = places_.try_emplace(part.name, readings_->size());
        if (is_new) {
            return readings_->push_back(std::move(part));
        }
        Reading& sum = (*readings_)[place->second];
        sum.baseline = part.baseline ? std::optional(*sum.baseline + *part.baseline) : std::nullopt;
        sum.candidate += part.candidate;
        sum.error = std::hypot(sum.error, part.error);
    }

private:
    std::vector<Reading>* readings_;
    std::map<std::string, size_t> places_;
};

std::vector<Reading> unpaired_readings(const Build& build) {
    std::vector<Reading> readings = other_readings(build);
    readings.insert(readings.begin(), time_alone(build, latency_measure(build)))->kind = "time";
    OperatorReadings operators(readings);
    for (const OperatorRow& row : operator_rows(build)) {
        operators.add(row, time_alone(build, operators_of(row.match.baseline)));
    }
    return readings;
}

Reading paired_operator(const Comparison& pair, const OperatorRow& row) {
    Reading reading{.baseline = row.baseline_ms.value_or(0),
                    .candidate = row.candidate_ms.value_or(0)};
    reading.error =
        row.change.interval
            ? row.change.error * reading.candidate
            : std::hypot(
                  time_alone(*pair.baseline.build, operators_of(row.match.baseline)).error,
                  time_alone(*pair.candidate.build, operators_of(row.match.candidate)).error);
    return reading;
}

std::vector<Reading> paired_readings(const Comparison& pair) {
    const Build& baseline = *pair.baseline.build;
    const double before = typical_ms(baseline, latency_measure(baseline)).value_or(0);
    const double after = before * pair.total.ratio.value_or(0);
    std::vector<Reading> readings{{"time", "", "", before, after, after * pair.total.error}};
    const std::vector<Reading> earlier = other_readings(baseline);
    for (Reading reading : other_readings(*pair.candidate.build)) {
        const auto twin = std::ranges::find_if(earlier, [&](const Reading& other) {
            return other.kind == reading.kind && other.name == reading.name;
        });
        if (twin == earlier.end()) {
            continue;
        }
        reading.baseline = twin->candidate;
        reading.error = std::hypot(reading.error, twin->error);
        const auto score = std::ranges::find(pair.scores, reading.name, &ScoreChange::metric);
        if (score != pair.scores.end() && score->interval) {
            reading.error = (score->interval->high - score->interval->low) / 2 / kNormalCritical;
        }
        readings.push_back(std::move(reading));
    }
    if (!pair.outputs.empty()) {
        readings.push_back({"outputs", "", "", 0.0, output_distance(pair.outputs)});
    }
    OperatorReadings operators(readings);
    for (const OperatorRow& row : pair.rows) {
        operators.add(row, paired_operator(pair, row));
    }
    return readings;
}

// The first of a group is the baseline of the others.
using BuildGroups = std::vector<std::vector<const Build*>>;

BuildGroups groups_by_keys(const storage::Profile& profile, const storage::Case& model_case) {
    std::vector<const Build*> all;
    BuildGroups groups;
    for (const Build& build : model_case.builds) {
        all.push_back(&build);
        const auto twin = std::ranges::find_if(groups, [&](const auto& group) {
            return !is_imported(build) &&
                   asked_build(profile, *group[0]).keys == asked_build(profile, build).keys;
        });
        (twin == groups.end() ? groups.emplace_back() : *twin).push_back(&build);
    }
    return groups.size() < all.size() || is_imported(*all[0]) ? groups : BuildGroups(1, all);
}

BuildGroups chosen_group(const CaseReport& entry) {
    if (entry.comparisons.empty() || !entry.comparisons[0].paired) {
        return {};
    }
    BuildGroups groups(1, {entry.comparisons[0].baseline.build});
    for (const Comparison& pair : entry.comparisons) {
        groups[0].push_back(pair.candidate.build);
    }
    return groups;
}

storage::MeasuredBuild measured_build(const storage::Profile& profile, const Build& build) {
    const AskedBuild asked = asked_build(profile, build);
    const auto runtime = asked.keys.find("runtime");
    const bool has_version = runtime != asked.keys.end() && runtime->second != "opscope" &&
                             build.versions.contains(runtime->second);
    const std::string version = has_version ? build.versions.at(runtime->second) : "";
    return {build.name, text_hash(build.model_hash + " " + asked.worker_hash + " " + version),
            options_words(asked.keys)};
}

std::string inputs_words(const storage::Case& model_case) {
    const std::string words = case_words({.inputs = model_case.inputs,
                                          .train = model_case.train,
                                          .label = model_case.label,
                                          .training = model_case.training});
    return std::string(trim(std::string_view(words).substr(words.starts_with(',') ? 1 : 0)));
}

// None, with a warning, if the builds have too few trials.
std::optional<storage::Measurement> measure_builds(const storage::Profile& profile,
                                                   const storage::Case& model_case,
                                                   const Build* baseline, const Build& candidate,
                                                   std::vector<std::string>& warnings) {
    storage::Measurement measurement{.case_id = model_case.id,
                                     .model = model_case.model,
                                     .inputs = inputs_words(model_case),
                                     .candidate = measured_build(profile, candidate),
                                     .machine = machine_words(machine_of(profile, model_case)),
                                     .trials = static_cast<int>(candidate.trials.size())};
    storage::Properties shared = asked_build(profile, candidate).keys;
    if (baseline == nullptr) {
        measurement.readings = unpaired_readings(candidate);
    } else {
        const Comparison pair =
            compare({&model_case, baseline, baseline->name},
                    {&model_case, &candidate, candidate.name}, profile.tolerance);
        std::ranges::copy(comparison_warnings(pair, profile, profile),
                          std::back_inserter(warnings));
        measurement.baseline = measured_build(profile, *baseline);
        measurement.trials = pair.total.trials;
        measurement.readings = paired_readings(pair);
        storage::Properties others = asked_build(profile, *baseline).keys;
        std::erase_if(shared, [&](const auto& key) { return others[key.first] != key.second; });
    }
    measurement.variant = options_words(shared);
    const Reading& time = measurement.readings[0];
    const bool has_time = time.candidate > 0 && time.baseline.value_or(1) > 0;
    if (measurement.trials < (is_imported(candidate) ? 1 : kLeastTrials) || !has_time) {
        warnings.push_back(
            fmt::format("build '{}' of {} is left out: it has {} trials, and a history takes {}",
                        candidate.name, case_words(model_case), measurement.trials, kLeastTrials));
        return std::nullopt;
    }
    std::erase_if(measurement.readings, [](const Reading& reading) {
        return !std::isfinite(reading.candidate + reading.baseline.value_or(0) + reading.error);
    });
    return measurement;
}

std::string or_recorded(const std::string& given, const storage::Profile& profile,
                        const std::string& key) {
    const std::string text(trim(given));
    return text.empty() && profile.recording.contains(key) ? profile.recording.at(key) : text;
}

}  // namespace

std::vector<storage::Measurement> measurements_of(const OpenProfile& file,
                                                  const ReportChoice& choice,
                                                  std::vector<std::string>& warnings) {
    std::vector<storage::Measurement> all;
    const auto add = [&](const storage::Case& model_case, const BuildGroups& groups) {
        for (const std::vector<const Build*>& group : groups) {
            const Build* baseline = group.size() == 1 ? nullptr : group[0];
            for (const Build* build : std::span(group).subspan(baseline == nullptr ? 0 : 1)) {
                auto next = measure_builds(file.profile, model_case, baseline, *build, warnings);
                if (next && (group.size() > 2 || (groups.size() > 1 && is_imported(*build)))) {
                    next->variant = trim(build->name + " " + next->variant);
                }
                if (next) {
                    all.push_back(std::move(*next));
                }
            }
        }
    };
    if (choice.baseline.empty() && choice.candidate.empty()) {
        for (const storage::Case& model_case : file.profile.cases) {
            add(model_case, groups_by_keys(file.profile, model_case));
        }
        return all;
    }
    const std::vector files{file};
    const Report report = make_report(files, choice);
    for (const CaseReport& entry : report.cases) {
        add(*entry.model_case, chosen_group(entry));
    }
    return all;
}

storage::HistoryEntry add_profile(HistoryAddition addition, std::vector<std::string>& warnings) {
    require(!storage::is_history(addition.profile),
            "{}: is a history; give the history first, and then the profile",
            addition.profile.string());
    require_not_an_input(addition.store, std::array{addition.profile});
    const OpenProfile file = open_profile(addition.profile);
    storage::HistoryEntry& entry = addition.entry;
    entry.commit = or_recorded(entry.commit, file.profile, "commit");
    entry.label = or_recorded(entry.label, file.profile, "label");
    entry.parent = std::string(trim(entry.parent));
    entry.reference = std::string(trim(entry.reference));
    require(!entry.commit.empty(), "{}: does not say which commit it measured; pass --commit ID",
            addition.profile.string());
    require(entry.parent != entry.commit, "commit {} cannot be its own --parent", entry.commit);
    if (const std::string own = or_recorded("", file.profile, "commit");
        !own.starts_with(entry.commit) && !entry.commit.starts_with(own)) {
        warnings.push_back(fmt::format(
            "the profile was recorded for commit {}, and is added for {}", own, entry.commit));
    }
    std::vector<std::string> remarks;
    entry.measurements = measurements_of(file, addition.choice, remarks);
    require(!entry.measurements.empty(), "{}: has nothing to add{}{}", addition.profile.string(),
            remarks.empty() ? "" : ": ", join(remarks, "; "));
    std::ranges::copy(profile_warnings(file), std::back_inserter(warnings));
    std::ranges::copy(remarks, std::back_inserter(warnings));
    entry.profile_hash = content_hash(addition.profile);
    entry.has_profile = addition.keep_profile;
    const TemporaryFolder folder;
    const fs::path excerpt = addition.keep_profile ? folder.path() / "excerpt" : fs::path();
    if (addition.keep_profile) {
        storage::write_excerpt(file.path, excerpt, nullptr);
    }
    storage::add_to_history(addition.store, entry, excerpt);
    return std::move(entry);
}

}  // namespace opscope::profiler
