// What recording a language model adds to a case: its prompt, and the scoring of its builds.
#pragma once

#include <functional>

#include "profiler/recording/case_builds.h"

namespace opscope::profiler {

/// As `prepare_workload`. The passages are its `labelled_batches`.
Workload prepare_generation(const RecordRequest& request, const Experiment& experiment,
                            const std::string& model, const Dims& dims, const fs::path& scratch,
                            const std::atomic<bool>& cancel);

/// Has every `load` of the runner ask for a generation, and gives its build the sizes.
void make_generating(BuildRunner& runner);

/// Throws unless the runner's worker offers to generate. If that needs the model's nodes, it notes
/// those of each of the model's files, by their roles.
void prepare_to_generate(BuildRunner& runner, const RecordingState& state,
                         std::map<std::string, Json>& nodes);

/// Runs every build on every passage, and gives each its scores. Returns any warnings.
std::vector<std::string> score_passages(CaseBuilds& builds,
                                        const std::function<void(const std::string&)>& on_stage);

}  // namespace opscope::profiler
