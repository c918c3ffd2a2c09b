// One build of one case, as the recorder drives it through the trials.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "profiler/launch/instances.h"
#include "profiler/recording/profiled_run.h"
#include "profiler/recording/workload.h"
#include "profiler/statistics/statistics.h"
#include "storage/file/writer.h"

namespace opscope::profiler {

struct BurstOrder {
    int round = 0;
    bool profiled = false;
    int runs = 1;            ///< that are kept
    bool warms_up = true;    ///< with one run more
    std::optional<int> cpu;  ///< for a worker with one thread
};

class BuildRunner {
public:
    BuildRunner(const RecordRequest& request, const Workload& workload, const BuildSpec& spec,
                const std::atomic<bool>& cancel);

    [[nodiscard]] storage::Build& build() { return build_; }
    /// With the runtime that is its model's default.
    [[nodiscard]] const BuildSpec& spec() const { return spec_; }
    [[nodiscard]] const Workload& workload() const { return *workload_; }
    /// The file that its workers load, or zoo:NAME.
    [[nodiscard]] std::string model() const;
    [[nodiscard]] bool has_failed() const { return !build_.failure.empty(); }
    [[nodiscard]] bool is_latency_only() const { return request_->latency_only; }
    /// Whether it has one thread, which may run on any processor.
    [[nodiscard]] bool is_movable() const;
    /// The same build with `quant=none` on the CPU, and no worker yet.
    [[nodiscard]] BuildRunner without_quantization() const;

    /// The nodes of its model, with their inputs and outputs, as the built-in worker reads them.
    [[nodiscard]] Json source_nodes() const;
    /// Those of a worker's greeting.
    storage::Properties worker_versions();
    /// From now on a worker counts as hung after this many seconds, unless the request has a limit.
    void set_patience(double seconds) {
        instances_.set_patience(request_->timeout_seconds.value_or(seconds));
    }

    [[nodiscard]] const Json& load() const { return load_; }
    /// Gives every later `load` a field more, for what the rehearsal has found out.
    void add_to_load(const std::string& field, Json value) { load_[field] = std::move(value); }
    /// Finds the int8 ranges that every later worker is given, which uses up an instance.
    void calibrate();

    [[nodiscard]] Instances& instances() { return instances_; }
    void preload() { instances_.preload(load_); }
    /// Starts a fresh instance, which has no model yet.
    void start_instance();
    /// Has it load the model, and run once. `keep_weights` lets it take other inputs later.
    void begin_trial(int number, bool keep_weights = false);
    /// Only during a trial.
    [[nodiscard]] Worker& worker() { return instances_.present(); }
    /// Puts other inputs in place, and gives the time that preparing for them took.
    int64_t feed(const Json& input_files);
    /// Runs that belong to no burst.
    std::vector<int64_t> run(int count, bool profiled = false);
    void run_burst(const BurstOrder& order);
    /// Ends the instance. The record has the events of the median and the slowest profiled run.
    storage::TrialRecord end_trial();

    /// Whether its bursts so far show their first run to be slower than their second.
    [[nodiscard]] bool needs_warming_up() const;

private:
    const RecordRequest* request_;
    const Workload* workload_;
    BuildSpec spec_;
    const std::atomic<bool>* cancel_;
    Json load_;  ///< the request that loads this build
    storage::Build build_;
    Instances instances_;
    TrialLogs first_over_second_{.design = Design::Sequential};
    storage::Trial trial_;
    int runs_so_far_ = 0;
    std::vector<ProfiledRun> profiled_runs_;
    storage::Figures counts_;
};

}  // namespace opscope::profiler
