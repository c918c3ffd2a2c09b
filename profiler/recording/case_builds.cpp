#include "profiler/recording/case_builds.h"

#include "common/error.h"
#include "engine/runtime/open_axes.h"
#include "profiler/recording/generation_case.h"
#include "profiler/statistics/timings.h"

namespace opscope::profiler {

CaseBuilds::CaseBuilds(RecordingState& shared, const Workload& workload)
    : shared_(&shared),
      workload_(&workload),
      kernel_choices_(*shared.request, workload.experiment->seconds) {
    for (const BuildSpec& spec : workload.experiment->builds) {
        BuildRunner& runner =
            runners_.emplace_back(*shared.request, workload, spec, *shared.cancel);
        runner.build().model_hash = shared.hashes.of_model(runner.model());
        runner.build().figures[kSequentialFigure] = 1;
        if (workload.experiment->generation) {
            make_generating(runner);
        }
    }
}

storage::Case CaseBuilds::present_case() {
    storage::Case model_case = workload_->header;
    for (BuildRunner& runner : runners_) {
        model_case.builds.push_back(runner.build());
    }
    return model_case;
}

void CaseBuilds::note_failure(const storage::Build& build, std::string_view words) {
    shared_->failures.push_back(
        fmt::format("build '{}' of {}: {}", build.name, workload_->header.model, words));
}

void CaseBuilds::attempt(BuildRunner& runner, const std::function<void(BuildRunner&)>& work) {
    if (runner.has_failed()) {
        return;
    }
    storage::Build& build = runner.build();
    const engine::AxisSizes& guessed = workload_->header.guessed_sizes;
    try {
        reading_replies([&] { work(runner); });
    } catch (const WorkerFailure& failure) {
        runner.instances().close();
        build.failure = failure.cause();
        note_failure(build, engine::with_guesses(failure.what(), guessed));
    } catch (const InputError& error) {
        reject("build '{}': {}", build.name, engine::with_guesses(error.what(), guessed));
    }
}

void CaseBuilds::require_same_files() {
    shared_->file.require_same_programs();
    for (BuildRunner& runner : runners_) {
        require(runner.has_failed() ||
                    shared_->hashes.of_model(runner.model()) == runner.build().model_hash,
                "{}: it or its weights changed during the recording", runner.model());
    }
}

// Asked once of each kind of worker, since a study has hundreds of cases.
const storage::Properties& CaseBuilds::versions_of(BuildRunner& runner) {
    std::vector<std::string> kind = runner.spec().worker;
    kind.insert(kind.end(), {runner.spec().other_runtime(), runner.spec().python});
    if (!shared_->versions.contains(kind)) {
        shared_->versions[kind] = runner.worker_versions();
    }
    return shared_->versions[kind];
}

void CaseBuilds::check_earlier(const storage::Case& earlier) {
    require_same_case(shared_->file.path(), earlier, present_case());
    for (size_t i = 0; i < runners_.size(); ++i) {
        if (earlier.builds[i].failure.empty()) {
            runners_[i].build().versions = versions_of(runners_[i]);
        }
    }
    require_same_case(shared_->file.path(), earlier, present_case());
    for (const storage::Build& build : earlier.builds) {
        if (!build.failure.empty()) {
            note_failure(build, build.failure);
        }
    }
}

}  // namespace opscope::profiler
