#include "profiler/report/report.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "profiler/analysis/imported.h"
#include "profiler/report/wording.h"
#include "storage/file/reader.h"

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
            report.comparisons.push_back(
                compare({&model_case, baseline, baseline->name}, report.builds.back(), tolerance));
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

// The case of the second file with the same model and shapes, or its only one.
const Case* counterpart(const Case& model_case, const std::vector<OpenProfile>& files) {
    const std::vector<Case>& others = files[1].profile.cases;
    if (files[0].profile.cases.size() == 1 && others.size() == 1) {
        return others.data();
    }
    const auto found = std::ranges::find_if(others, [&](const Case& other) {
        return other.model == model_case.model && other.inputs == model_case.inputs &&
               other.label == model_case.label && other.train == model_case.train;
    });
    return found == others.end() ? nullptr : &*found;
}

void across_files(const std::vector<OpenProfile>& files, const Case& model_case,
                  const ReportChoice& choice, Report& report) {
    const Case* other = counterpart(model_case, files);
    if (other == nullptr) {
        report.warnings.push_back(
            fmt::format("the second file has no case for {}", case_words(model_case)));
        return;
    }
    const Build& before = choose_build(files[0], model_case, choice.baseline);
    const bool has_namesake = std::ranges::count(other->builds, before.name, &Build::name) > 0;
    const Build& after =
        choose_build(files[1], *other,
                     choice.candidate.empty() && has_namesake ? before.name : choice.candidate);
    Side baseline{&model_case, &before, before.name};
    Side candidate{other, &after, after.name};
    if (before.name == after.name) {
        const std::string first = files[0].path.stem().string();
        const std::string second = files[1].path.stem().string();
        baseline.label.insert(0, first == second ? "first:" : first + ":");
        candidate.label.insert(0, first == second ? "second:" : second + ":");
    }
    std::ranges::copy(unpaired_warnings(files[0].profile, baseline, files[1].profile, candidate),
                      std::back_inserter(report.warnings));
    report.cases.push_back(
        {&model_case, {baseline, candidate}, {compare(baseline, candidate, report.tolerance)}});
}

}  // namespace

OpenProfile open_profile(const fs::path& path, const storage::ImportProgress& progress) {
    if (storage::is_profile(path)) {
        return {path, storage::read_profile(path)};
    }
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

std::vector<std::string> unpaired_warnings(const storage::Profile& before, const Side& baseline,
                                           const storage::Profile& after, const Side& candidate) {
    if (is_imported(*baseline.build) || is_imported(*candidate.build)) {
        return trace_warnings(baseline, candidate);
    }
    std::vector<std::string> warnings{
        "the comparison is unpaired: drift between the two recordings is unknown, and is not in "
        "the intervals; record both builds together to remove it"};
    if (before.machine != after.machine) {
        warnings.emplace_back("the two recordings come from different machines");
    }
    if (baseline.model_case->inputs_hash != candidate.model_case->inputs_hash) {
        warnings.emplace_back("the two recordings ran on different inputs");
    }
    if (baseline.model_case->train != candidate.model_case->train) {
        warnings.emplace_back("one recording is of training, and the other of inference");
    } else if (baseline.model_case->training != candidate.model_case->training) {
        warnings.emplace_back("the two recordings train with different settings");
    }
    return warnings;
}

Report make_report(const std::vector<OpenProfile>& files, const ReportChoice& choice) {
    Report report{.tolerance = choice.tolerance.value_or(files[0].profile.tolerance)};
    for (const OpenProfile& file : files) {
        report.complete = report.complete && file.profile.complete;
        if (file.profile.recording.contains("no counters")) {
            report.no_counters = file.profile.recording.at("no counters");
        }
        std::ranges::copy(profile_failures(file), std::back_inserter(report.failures));
        std::ranges::copy(profile_warnings(file), std::back_inserter(report.warnings));
    }
    for (const Case& model_case : files[0].profile.cases) {
        if (files.size() == 1 && !is_wanted(files[0].profile, model_case, choice)) {
            continue;
        }
        if (files.size() == 1) {
            report.cases.push_back(within_file(files[0], model_case, choice, report.tolerance));
            for (const Comparison& sides : report.cases.back().comparisons) {
                std::ranges::copy(trace_warnings(sides.baseline, sides.candidate),
                                  std::back_inserter(report.warnings));
            }
        } else {
            across_files(files, model_case, choice, report);
        }
    }
    require(files.size() == 1 || !report.cases.empty() || !report.complete,
            "{} and {} have no model and shapes in common", files.front().source.string(),
            files.back().source.string());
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

}  // namespace opscope::profiler
