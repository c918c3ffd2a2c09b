#include "profiler/report/sides.h"

#include <algorithm>

#include "common/same_file.h"
#include "profiler/analysis/counterparts.h"
#include "profiler/analysis/imported.h"
#include "profiler/analysis/pooling.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

bool holds_traces(const OpenProfile& file) {
    return !file.profile.cases.empty() && is_imported(file.profile.cases[0].builds[0]);
}

// A file that two patterns both name is still one process.
std::vector<OpenProfile> without_repeats(std::vector<OpenProfile> files) {
    std::vector<OpenProfile> distinct;
    for (OpenProfile& file : files) {
        if (std::ranges::none_of(distinct, [&](const OpenProfile& other) {
                return is_same_file(file.source, other.source);
            })) {
            distinct.push_back(std::move(file));
        }
    }
    return distinct;
}

void pool_traces(storage::Profile& pool, const std::vector<OpenProfile>& files) {
    std::vector<const storage::Build*> traces;
    for (const OpenProfile& file : files) {
        for (const storage::Build& build : file.profile.cases[0].builds) {
            traces.push_back(&build);
            require(is_timed_by_kernels(build) == is_timed_by_kernels(*traces[0]),
                    "{} and {} are not traces of one program: only one has kernels",
                    files[0].source.string(), file.source.string());
        }
    }
    pool.cases[0].builds = {pooled_build(traces)};
    pool.cases[0].model = fmt::format("{} and {} more", traces[0]->name, traces.size() - 1);
}

void pool_recordings(storage::Profile& pool, const std::vector<OpenProfile>& files) {
    std::vector<std::vector<const storage::Case*>> twins;
    for (const OpenProfile& file : files) {
        twins.push_back(counterparts(files[0].profile, file.profile));
        require(file.profile.cases.size() <= pool.cases.size(),
                "{}: has more cases than {}, and the files of a side must hold the same",
                file.source.string(), files[0].source.string());
    }
    for (size_t c = 0; c < pool.cases.size(); ++c) {
        storage::Case& model_case = pool.cases[c];
        model_case.conditions.clear();
        for (storage::Build& build : model_case.builds) {
            std::vector<const storage::Build*> namesakes;
            for (size_t f = 0; f < files.size(); ++f) {
                const storage::Case* twin = twins[f][c];
                require(
                    twin != nullptr && twin->inputs == model_case.inputs &&
                        std::ranges::count(twin->builds, build.name, &storage::Build::name) > 0,
                    "{}: lacks the build '{}' of {}, and the files of a side must hold the same",
                    files[f].source.string(), build.name, case_words(model_case));
                namesakes.push_back(
                    &*std::ranges::find(twin->builds, build.name, &storage::Build::name));
            }
            build = pooled_build(namesakes);
        }
    }
}

}  // namespace

OpenProfile pooled_profile(std::vector<OpenProfile> files) {
    files = without_repeats(std::move(files));
    OpenProfile pool = files.front();
    const bool of_traces = holds_traces(pool);
    if (files.size() == 1 && (!of_traces || pool.profile.cases[0].builds.size() == 1)) {
        return pool;
    }
    for (const OpenProfile& file : std::span(files).subspan(1)) {
        require(holds_traces(file) == of_traces,
                "{} and {} cannot share a side: one is a trace, and the other a recording",
                pool.source.string(), file.source.string());
        pool.profile.complete = pool.profile.complete && file.profile.complete;
        std::ranges::copy(file.profile.warnings, std::back_inserter(pool.profile.warnings));
        if (file.profile.machine != pool.profile.machine) {
            pool.profile.warnings.emplace_back(
                "the files of one side come from different machines");
        }
    }
    of_traces ? pool_traces(pool.profile, files) : pool_recordings(pool.profile, files);
    pool.parts = std::make_shared<const std::vector<OpenProfile>>(std::move(files));
    return pool;
}

std::vector<OpenProfile> into_sides(std::vector<OpenProfile> files, const ReportChoice& choice) {
    if (choice.baseline_files == 0) {
        return files;
    }
    require(choice.baseline_files < files.size(), "--against needs a file on each side");
    const auto first = std::make_move_iterator(files.begin());
    const auto border = first + static_cast<ptrdiff_t>(choice.baseline_files);
    std::vector<OpenProfile> sides;
    sides.push_back(pooled_profile({first, border}));
    sides.push_back(pooled_profile({border, std::make_move_iterator(files.end())}));
    return sides;
}

std::vector<fs::path> sources_of(const OpenProfile& file) {
    if (!file.parts) {
        return {file.source};
    }
    std::vector<fs::path> sources(file.parts->size());
    std::ranges::transform(*file.parts, sources.begin(), &OpenProfile::source);
    return sources;
}

}  // namespace opscope::profiler
