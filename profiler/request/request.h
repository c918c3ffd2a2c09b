// What a user asks to have recorded, and the flags that say so.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "common/files.h"
#include "profiler/request/build_spec.h"
#include "profiler/request/generation.h"

namespace opscope::profiler {

using Shapes = std::map<std::string, std::vector<int64_t>>;
using Dims = std::map<std::string, int64_t>;

/// Builds to compare. Each model makes one case for each entry of the sweep.
struct Experiment {
    std::vector<std::string> models;
    std::vector<BuildSpec> builds;
    std::vector<std::string> shapes;      ///< as `--shape` takes them
    std::vector<std::string> attributes;  ///< for `op:TYPE`, as `--attr` takes them
    std::vector<Dims> sweep{{}};
    std::string data;
    std::string calibration_data;
    std::string labels;
    std::string metric;   ///< empty to go by the labels
    double seconds = 20;  ///< for each case, from reading its model to its last trial
    std::string label;    ///< for its cases
    /// If set, a run is a training step, with these settings: `loss`, `optimizer` and so on.
    std::optional<std::map<std::string, std::string>> training;
    Generation generation;

    /// Whether preparing a plan is part of what is compared: whether a build names the key `batch`.
    [[nodiscard]] bool times_preparing() const;
    /// Throws where its settings do not go together.
    void check() const;
};

struct RecordRequest {
    std::vector<Experiment> experiments;
    uint64_t seed = 0;
    double tolerance = 0.01;
    std::optional<double> timeout_seconds;  ///< for each answer of a worker
    std::string study;  ///< the outline of a study's tables, which is saved with the profile
    bool latency_only = false;  ///< whether to leave out operators and accuracy
    bool stops_early = true;    ///< whether a pair that is decided gets no more trials
    std::string commit;         ///< of the user's project, which is saved with the profile
    std::string label;          ///< likewise
    fs::path output;
    bool force = false;
    bool resume = false;  ///< whether to go on with the output, if this request began it
    fs::path program = sibling_program("opscope");  ///< which is started as `PROGRAM worker`
    /// The kernel of each problem that its recordings have met. A copy of the request shares them,
    /// so that the hybrids of `explain` run the kernels of the builds that they explain.
    std::shared_ptr<std::map<std::string, std::string>> kernel_choices =
        std::make_shared<std::map<std::string, std::string>>();
};

/// Whether it is `op:TYPE`.
bool is_single_operator(const std::string& model);
/// Whether it is neither that, nor `zoo:NAME`, nor empty.
bool is_path(const std::string& model);

/// The settings as they apply to one model: a single operator's inputs get gradients too.
std::map<std::string, std::string> training_for(std::map<std::string, std::string> settings,
                                                const std::string& model);

/// Each is INPUT=1x3x224x224, with commas for crosses if preferred. A model's only input need not
/// be named.
Shapes parse_shapes(const std::vector<std::string>& texts);

/// Each is NAME=1,8,32. The result holds every combination.
std::vector<Dims> parse_sweep(const std::vector<std::string>& texts);

/// "1%" or "0.01".
double parse_tolerance(const std::string& text);

}  // namespace opscope::profiler
