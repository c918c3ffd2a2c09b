#include "profiler/analysis/pooling.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>

#include "profiler/statistics/timings.h"

namespace opscope::profiler {
namespace {

// A name, a type, and how many operators before it have both.
using OperatorKey = std::tuple<std::string, std::string, int>;

// The pool's id of each of the build's operators. Those that it lacks are added.
std::vector<size_t> ids_in_pool(const storage::Build& build, storage::Build& pool,
                                std::map<OperatorKey, size_t>& known) {
    std::map<std::pair<std::string, std::string>, int> namesakes;
    std::vector<size_t> ids;
    for (storage::Operator op : build.operators) {
        const size_t next = known.size();
        ids.push_back(known.try_emplace({op.name, op.type, namesakes[{op.name, op.type}]++}, next)
                          .first->second);
        if (ids.back() < pool.operators.size()) {
            continue;
        }
        for (int& node : op.nodes) {
            pool.nodes.push_back(build.nodes[node]);
            node = static_cast<int>(pool.nodes.size()) - 1;
        }
        op.forward = op.forward < 0 ? -1 : static_cast<int>(ids[op.forward]);
        pool.operators.push_back(std::move(op));
    }
    return ids;
}

storage::Trial as_one_trial(const storage::Build& build, const std::vector<size_t>& ids,
                            size_t operators) {
    storage::Burst plain;
    storage::Burst profiled{
        .round = 1, .profiled = true, .operator_ns = std::vector<int64_t>(operators)};
    for (const storage::Trial& trial : build.trials) {
        for (const storage::Burst& burst : trial.bursts) {
            std::ranges::copy(burst.latency_ns,
                              std::back_inserter((burst.profiled ? profiled : plain).latency_ns));
        }
    }
    const auto ns = [](std::optional<double> ms) { return std::llround(ms.value_or(0) * 1e6); };
    for (int id = 0; id < std::ssize(ids); ++id) {
        profiled.operator_ns[ids[id]] = ns(typical_ms(build, operators_of({id})));
    }
    const Summary summary = summarize({}, build);
    storage::Trial trial{.load_ns = ns(summary.load_ms),
                         .first_run_ns = ns(summary.first_run_ms),
                         .peak_bytes = summary.peak_bytes.value_or(0),
                         .bursts = {std::move(plain), std::move(profiled)}};
    std::erase_if(trial.bursts,
                  [](const storage::Burst& burst) { return burst.latency_ns.empty(); });
    return trial;
}

}  // namespace

storage::Build pooled_build(std::span<const storage::Build* const> builds) {
    storage::Build pool = *builds.front();
    pool.trials.clear();
    std::map<OperatorKey, size_t> known;
    std::vector<std::vector<size_t>> ids;
    for (const storage::Build* build : builds) {
        ids.push_back(ids_in_pool(*build, pool, known));
    }
    for (size_t i = 0; i < builds.size(); ++i) {
        if (!builds[i]->trials.empty()) {
            pool.trials.push_back(as_one_trial(*builds[i], ids[i], pool.operators.size()));
            pool.trials.back().number = static_cast<int>(i);
        }
        pool.failure = pool.failure.empty() ? builds[i]->failure : pool.failure;
    }
    pool.figures[kPooledFigure] = static_cast<double>(pool.trials.size());
    return pool;
}

}  // namespace opscope::profiler
