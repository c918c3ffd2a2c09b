#include "profiler/report/report.h"

#include <algorithm>
#include <numeric>

#include "common/error.h"
#include "common/text.h"
#include "profiler/analysis/counterparts.h"
#include "profiler/analysis/headline.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/machines.h"
#include "profiler/report/explanation.h"
#include "profiler/report/sides.h"
#include "profiler/report/tuning.h"
#include "profiler/report/wording.h"
#include "profiler/statistics/interference.h"
#include "storage/file/reader.h"
#include "storage/history/store.h"

namespace opscope::profiler {
namespace {

using storage::Build;
using storage::Case;

const Build& choose_build(const OpenProfile& file, const Case& model_case,
                          const std::string& name) {
    const auto found = std::ranges::find_if(model_case.builds, [&](const Build& build) {
        return name.empty() ? !build.trials.empty() : build.name == name;
    });
    if (found != model_case.builds.end()) {
        return *found;
    }
    std::vector<std::string> names;
    std::ranges::transform(model_case.builds, std::back_inserter(names), &Build::name);
    require(name.empty(), "{}: has no build '{}'; it has: {}", file.source.string(), name,
            join(names, ", "));
    return model_case.builds.front();
}

CaseReport within_file(const OpenProfile& file, const Case& model_case, const ReportChoice& choice,
                       double tolerance) {
    const Build* baseline = &choose_build(file, model_case, choice.baseline);
    const Build* wanted =
        choice.candidate.empty() ? nullptr : &choose_build(file, model_case, choice.candidate);
    if (wanted == baseline) {
        require(choice.baseline.empty() && model_case.builds.size() > 1,
                "the baseline and the candidate are both '{}'; name two builds", wanted->name);
        baseline = &model_case.builds[wanted == model_case.builds.data() ? 1 : 0];
    }
    CaseReport report{.model_case = &model_case};
    for (const Build& build : model_case.builds) {
        report.builds.push_back({&model_case, &build, build.name});
        if (wanted == nullptr ? &build != baseline && !build.trials.empty() : &build == wanted) {
            report.comparisons.push_back(compare({&model_case, baseline, baseline->name},
                                                 report.builds.back(), tolerance, choice.drift));
        }
    }
    for (const Side& side : report.builds) {
        if (report.comparisons.empty() && !side.build->trials.empty()) {
            report.singles.push_back(alone(side, tolerance));
        }
    }
    return report;
}

// The cases of a study differ in their builds. A choice that fits none of them is an error later.
bool is_wanted(const storage::Profile& profile, const Case& model_case,
               const ReportChoice& choice) {
    const auto fits = [&](const Case& tried) {
        return std::ranges::all_of(
            std::array{choice.baseline, choice.candidate}, [&](const std::string& name) {
                return name.empty() || std::ranges::count(tried.builds, name, &Build::name) > 0;
            });
    };
    return fits(model_case) || std::ranges::none_of(profile.cases, fits);
}

void note_missing(Report& report, const std::string& words) {
    report.missing.push_back(words);
    report.warnings.push_back(words);
}

void add_across(const std::vector<OpenProfile>& files, Side baseline, Side candidate,
                const ReportChoice& choice, Report& report) {
    if (baseline.label == candidate.label) {
        const std::string first = files[0].path.stem().string();
        const std::string second = files[1].path.stem().string();
        baseline.label.insert(0, first == second ? "first:" : first + ":");
        candidate.label.insert(0, first == second ? "second:" : second + ":");
    }
    CaseReport& entry = report.cases.back();
    entry.builds.insert(entry.builds.end(), {baseline, candidate});
    entry.comparisons.push_back(compare(baseline, candidate, report.tolerance, choice.drift));
}

// Unless builds are chosen, each meets its namesake, so that a gate overlooks none.
void across_files(const std::vector<OpenProfile>& files, const Case& model_case, const Case& other,
                  const ReportChoice& choice, Report& report) {
    const auto has_namesake = [&](const Build& build) {
        return std::ranges::count(other.builds, build.name, &Build::name) > 0;
    };
    const auto add = [&](const Build& before, const std::string& name) {
        const Build& after = choose_build(files[1], other, name);
        add_across(files, {&model_case, &before, before.name}, {&other, &after, after.name}, choice,
                   report);
    };
    report.cases.push_back({&model_case});
    const Build& first = choose_build(files[0], model_case, choice.baseline);
    add(first, choice.candidate.empty() && has_namesake(first) ? first.name : choice.candidate);
    if (!choice.baseline.empty() || !choice.candidate.empty()) {
        return;
    }
    for (const Build& build : model_case.builds) {
        if (&build != &first && has_namesake(build)) {
            add(build, build.name);
        } else if (&build != &first) {
            note_missing(report, fmt::format("the second file has no build '{}' of {}", build.name,
                                             case_words(model_case)));
        }
    }
}

void add_cases_across(const std::vector<OpenProfile>& files, const ReportChoice& choice,
                      Report& report) {
    const std::vector<const Case*> others = counterparts(files[0].profile, files[1].profile);
    for (size_t i = 0; i < others.size(); ++i) {
        const Case& model_case = files[0].profile.cases[i];
        if (others[i] != nullptr) {
            across_files(files, model_case, *others[i], choice, report);
        } else {
            note_missing(report, fmt::format("the second file has no case that clearly matches {}",
                                             case_words(model_case)));
        }
    }
    for (const Case& other : files[1].profile.cases) {
        if (std::ranges::count(others, &other) == 0) {
            report.warnings.push_back(fmt::format(
                "the first file has no case that clearly matches {}", case_words(other)));
        }
    }
    require(!report.cases.empty() || !report.complete,
            "{} and {} have no model and shapes in common, or several of one name that cannot be "
            "told apart",
            files[0].source.string(), files[1].source.string());
}

std::vector<std::string> unpaired_warnings(const Comparison& comparison,
                                           const storage::Profile& before,
                                           const storage::Profile& after) {
    const Side& baseline = comparison.baseline;
    const Side& candidate = comparison.candidate;
    const bool of_traces = is_imported(*baseline.build) || is_imported(*candidate.build);
    std::vector<std::string> warnings;
    if (!is_pooled(*baseline.build) || !is_pooled(*candidate.build)) {
        warnings.push_back(fmt::format(
            "the comparison is unpaired, and its intervals allow {:g}% for drift between the files "
            "(--drift); {} narrows them",
            100 * comparison.drift,
            of_traces ? "giving several traces a side with --against"
                      : "recording both builds together"));
    }
    if (of_traces) {
        std::ranges::copy(trace_warnings(baseline, candidate), std::back_inserter(warnings));
        return warnings;
    }
    if (machine_of(before, *baseline.model_case) != machine_of(after, *candidate.model_case)) {
        warnings.emplace_back("the two recordings come from different machines");
    }
    // Up to format 3 a hash was a CRC with "-" and a length, which says nothing beside a later one.
    const std::string& first = baseline.model_case->inputs_hash;
    const std::string& second = candidate.model_case->inputs_hash;
    if (first != second &&
        (first.find('-') == std::string::npos) == (second.find('-') == std::string::npos)) {
        warnings.emplace_back("the two recordings ran on different inputs");
    }
    if (baseline.model_case->train != candidate.model_case->train) {
        warnings.emplace_back("one recording is of training, and the other of inference");
    } else if (baseline.model_case->training != candidate.model_case->training) {
        warnings.emplace_back("the two recordings train with different settings");
    }
    return warnings;
}

std::optional<Measuring> measuring_of(const storage::Profile& profile) {
    Measuring sum;
    for (const Case& model_case : profile.cases) {
        const auto wall = figure(model_case.figures, kWallFigure);
        if (!wall) {
            continue;
        }
        sum.wall_s += *wall;
        for (const Build& build : model_case.builds) {
            for (const storage::Trial& trial : build.trials) {
                auto ns = static_cast<double>(trial.first_run_ns);
                for (const storage::Burst& burst : trial.bursts) {
                    ns = std::accumulate(burst.latency_ns.begin(), burst.latency_ns.end(), ns);
                }
                sum.counted_s += ns / 1e9;
            }
        }
    }
    return sum.wall_s > 0 ? std::optional(sum) : std::nullopt;
}

// Without their folders, since a report may be shared.
Invocation invocation_of(const std::vector<OpenProfile>& files) {
    Invocation invocation;
    const bool pooled = files.front().parts || files.back().parts;
    for (const OpenProfile& file : files) {
        if (pooled && &file != files.data()) {
            invocation.files.emplace_back("--against");
        }
        for (const fs::path& source : sources_of(file)) {
            invocation.files.push_back(source.filename().string());
        }
    }
    return invocation;
}

}  // namespace

std::optional<double> parse_allowance(const std::string& text, std::string_view flag) {
    if (text.empty()) {
        return std::nullopt;
    }
    const bool percent = text.ends_with('%');
    const double value = parse_number(text.substr(0, text.size() - (percent ? 1 : 0))).value_or(-1);
    require(value >= 0 && (percent || value < 1), "{} {} is not valid; give a share such as 3%",
            flag, text);
    return percent ? value / 100 : value;
}

OpenProfile open_profile(const fs::path& path, const storage::ImportProgress& progress) {
    if (storage::is_profile(path)) {
        return {path, storage::read_profile(path)};
    }
    require(
        !storage::is_history(path),
        "{}: is a history, and not a profile; `opscope history show` or `opscope view` opens it "
        "on its own",
        path.string());
    const auto folder = std::make_shared<const TemporaryFolder>();
    const fs::path imported = folder->path() / path.filename();
    storage::import_traces({&path, 1}, imported, progress);
    return {imported, storage::read_profile(imported), path, folder};
}

std::vector<std::string> profile_warnings(const OpenProfile& file) {
    std::vector<std::string> warnings;
    if (!file.profile.complete) {
        warnings.push_back(
            fmt::format("{} is unfinished: its recording was stopped, or is still running",
                        file.path.filename().string()));
    }
    std::ranges::copy(file.profile.warnings, std::back_inserter(warnings));
    double disturbed = 0;
    for (const Case& model_case : file.profile.cases) {
        disturbed = std::max(disturbed, disturbed_share(model_case));
    }
    if (std::ranges::any_of(file.profile.cases, was_busy)) {
        warnings.push_back(fmt::format(
            "the machine was busy: {}{:.0f}% of the measurements waited for a CPU, which widens "
            "the intervals; stop other work, or use fewer threads",
            file.profile.cases.size() > 1 ? "up to " : "", 100 * disturbed));
    }
    return warnings;
}

std::vector<std::string> profile_failures(const OpenProfile& file) {
    std::vector<std::string> failures;
    for (const Case& model_case : file.profile.cases) {
        for (const Build& build : model_case.builds) {
            if (!build.failure.empty()) {
                failures.push_back(fmt::format("build '{}' of {} failed after {} trials: {}",
                                               build.name, model_case.model, build.trials.size(),
                                               build.failure));
            }
        }
    }
    return failures;
}

std::vector<std::string> comparison_warnings(const Comparison& comparison,
                                             const storage::Profile& before,
                                             const storage::Profile& after) {
    std::vector<std::string> warnings;
    if (!comparison.paired) {
        warnings = unpaired_warnings(comparison, before, after);
    }
    if (!comparison.different_work.empty()) {
        warnings.push_back(fmt::format(
            "{} and {} did different work, so their times do not compare like with like",
            comparison.baseline.label, comparison.candidate.label));
    }
    return warnings;
}

Report make_report(const std::vector<OpenProfile>& files, const ReportChoice& choice) {
    Report report{.tolerance = choice.tolerance.value_or(files[0].profile.tolerance),
                  .measuring = files.size() == 1 ? measuring_of(files[0].profile) : std::nullopt,
                  .by = choice.by,
                  .invocation = invocation_of(files)};
    for (const OpenProfile& file : files) {
        report.profiles.push_back(&file.profile);
        report.complete = report.complete && file.profile.complete;
        if (file.profile.recording.contains("no counters")) {
            report.no_counters = file.profile.recording.at("no counters");
        }
        std::ranges::copy(profile_failures(file), std::back_inserter(report.failures));
        std::ranges::copy(profile_warnings(file), std::back_inserter(report.warnings));
    }
    if (files.size() > 1) {
        add_cases_across(files, choice, report);
    }
    for (const Case& model_case : files[0].profile.cases) {
        if (files.size() == 1 && is_wanted(files[0].profile, model_case, choice)) {
            report.cases.push_back(within_file(files[0], model_case, choice, report.tolerance));
        }
    }
    if (files.size() == 1 && report.cases.size() == 1) {
        report.cases[0].explanation = explanation_of(files[0].profile);
        report.cases[0].tuning = tuning_of(files[0].profile);
    }
    for (const CaseReport& entry : report.cases) {
        for (const Comparison& sides : entry.comparisons) {
            std::ranges::copy(
                comparison_warnings(sides, files.front().profile, files.back().profile),
                std::back_inserter(report.warnings));
        }
    }
    if (files.size() == 1 && choice.baseline.empty() && choice.candidate.empty()) {
        report.study = study_report(files[0].profile, report.tolerance);
    }
    std::vector<std::string> distinct;
    for (const std::string& warning : report.warnings) {
        if (std::ranges::count(distinct, warning) == 0) {
            distinct.push_back(warning);
        }
    }
    report.warnings = distinct;
    return report;
}

const Comparison* lead_of(const Report& report) {
    const Comparison* lead = nullptr;
    for (const CaseReport& entry : report.cases) {
        for (const Comparison& comparison : sections_of(entry)) {
            if (lead == nullptr || urgency_of(comparison) > urgency_of(*lead)) {
                lead = &comparison;
            }
        }
    }
    return lead;
}

}  // namespace opscope::profiler
