// Recordings with known true times, for testing what is computed from them.
#pragma once

#include <cmath>
#include <random>

#include "storage/file/writer.h"

namespace opscope::profiler {

/// A build with one operator for each name, each from a source node of its own.
inline storage::Build chain_build(const std::string& name,
                                  const std::vector<std::string>& operators) {
    storage::Build build{.name = name, .model_hash = "chain"};
    for (const std::string& op : operators) {
        build.operators.push_back({.name = op,
                                   .type = "MatMul",
                                   .implementation = name + "_kernel",
                                   .nodes = {static_cast<int>(build.nodes.size())},
                                   .outputs = {{op, "f32", {2, 8}}},
                                   .flops = 1e6});
        build.nodes.push_back({.name = op, .type = "MatMul"});
    }
    return build;
}

/// Adds trials of four rounds in which each operator takes its `times`, within `noise`.
inline void add_trials(storage::Build& build, const std::vector<double>& times, int trials,
                       double noise, uint64_t seed) {
    std::mt19937_64 random(seed);
    std::normal_distribution<double> normal;
    for (int number = 0; number < trials; ++number) {
        storage::Trial trial{
            .number = number, .load_ns = 1000, .first_run_ns = 2000, .peak_bytes = 1 << 20};
        for (int round = 0; round < 4; ++round) {
            storage::Burst burst{.round = round, .profiled = round % 2 == 1, .latency_ns = {0}};
            for (const double time : times) {
                const int64_t measured = std::llround(time * std::exp(noise * normal(random)));
                burst.latency_ns[0] += measured;
                if (burst.profiled) {
                    burst.operator_ns.push_back(measured);
                }
            }
            trial.bursts.push_back(burst);
        }
        build.trials.push_back(trial);
    }
}

/// Writes the profile, with the events of each trial's first profiled run.
inline void write_profile(const fs::path& path, const storage::Profile& profile) {
    storage::ProfileWriter writer(path, profile);
    for (const storage::Case& model_case : profile.cases) {
        writer.add_case(model_case);
        for (int number = 0; number < std::ssize(model_case.conditions); ++number) {
            std::vector<storage::TrialRecord> records;
            for (const storage::Build& build : model_case.builds) {
                records.push_back({build.name, build.trials[number]});
                int op = 0;
                int64_t start = 0;
                for (const int64_t time : build.trials[number].bursts[1].operator_ns) {
                    records.back().events[1].push_back({op++, start, time});
                    start += time;
                }
            }
            writer.add_trial(model_case.id, number, model_case.conditions[number], records);
        }
    }
    for (const std::string& warning : profile.warnings) {
        writer.add_warning(warning);
    }
    if (profile.complete) {
        writer.set_complete();
    }
}

}  // namespace opscope::profiler
