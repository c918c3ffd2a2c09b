#include "profiler/explain/hybrids.h"

#include "common/error.h"
#include "profiler/explain/reasons.h"
#include "profiler/report/report.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {

Hybrids::Hybrids(const RecordRequest& request, double tolerance, const std::atomic<bool>& cancel,
                 const std::function<void(const Progress&)>& on_progress)
    : request_(request), tolerance_(tolerance), cancel_(&cancel), on_progress_(&on_progress) {
    const std::string& model = request.experiments[0].models[0];
    for (const BuildSpec& build : request.experiments[0].builds) {
        builds_.push_back(for_model(build, model));
        builds_.back().model = build.model == model ? "" : build.model;
    }
    request_.tolerance = std::min(tolerance, 0.99);  // A profile holds none of 100% or more.
    request_.latency_only = true;
    request_.stops_early = true;
    request_.resume = false;
}

std::vector<NodeChange> Hybrids::regions(const Comparison& comparison) {
    Experiment plain = request_.experiments[0];
    plain.builds = {BuildSpec{}};
    const auto model_of = [&](const BuildSpec& build) {
        return build.model.empty() ? plain.models[0] : build.model;
    };
    require(!is_program(model_of(baseline())) && !is_program(model_of(candidate())),
            "only ONNX models can have their nodes swapped");
    const Workload workload = prepare_workload(request_, plain, plain.models[0], plain.sweep[0],
                                               scratch_.path(), *cancel_);
    grafted_model_ = model_of(baseline());
    const Json reply = grafter_
                           .emplace(std::vector<std::string>{request_.program.string(), "worker"},
                                    std::vector<int>{}, *cancel_)
                           .ask({{"request", "regions"},
                                 {"model", grafted_model_},
                                 {"other", model_of(candidate())},
                                 {"inputs", workload.input_files}});
    std::vector<NodeChange> changes;
    for (const Json& region : reply.at("regions")) {
        const std::vector<int> before = region.at("nodes");
        const std::vector<int> after = region.at("other_nodes");
        const std::vector<int> neighbours = region.at("neighbours");
        NodeChange change{.rows = rows_with(comparison, false, before),
                          .regions = {changes.size()},
                          .obstacle = region.at("obstacle")};
        change.rows.merge(rows_with(comparison, true, after));
        for (const int row : rows_with(comparison, false, neighbours)) {
            if (!runs_alike(comparison, comparison.rows[row])) {
                change.rows.insert(row);
            }
        }
        // A region that only drops nodes goes by those, and one that only rewires by its
        // neighbours.
        const std::vector<int>& in_baseline = before.empty() ? neighbours : before;
        for (const int node : after.empty() ? in_baseline : after) {
            change.nodes.push_back(node_name(
                *(after.empty() ? comparison.baseline : comparison.candidate).build, node));
        }
        changes.push_back(std::move(change));
    }
    return changes;
}

BuildSpec Hybrids::build_with(const NodeChange& change) {
    require(change.obstacle.empty(), "{}", change.obstacle);
    BuildSpec build = baseline();
    build.add_rules(change.rules);
    if (grafter_ && !change.regions.empty()) {
        build.model = (new_folder(scratch_.path()) / "hybrid.onnx").string();
        grafter_->ask({{"request", "graft"},
                       {"model", grafted_model_},
                       {"regions", change.regions},
                       {"output", build.model}});
    }
    return build;
}

std::vector<Estimate> Hybrids::record_beside_baseline(const std::vector<BuildSpec>& hybrids) {
    RecordRequest request = request_;
    std::vector<BuildSpec>& builds = request.experiments[0].builds;
    builds = {baseline()};
    builds.insert(builds.end(), hybrids.begin(), hybrids.end());
    for (size_t i = 0; i < builds.size(); ++i) {
        builds[i].name = i == 0 ? "baseline" : fmt::format("hybrid{}", count_ + i);
    }
    request.output = new_folder(scratch_.path()) / "hybrids.opscope";
    const RecordOutcome outcome = record(request, *cancel_, [&](Progress progress) {
        progress.stage = fmt::format("{} hybrids: {}", hybrids.size(), progress.stage);
        (*on_progress_)(progress);
    });
    if (*cancel_) {
        throw Cancelled();
    }
    count_ += static_cast<int>(hybrids.size());
    const storage::Case measured = open_profile(outcome.path).profile.cases.at(0);
    std::vector<Estimate> changes;
    for (size_t i = 1; i < builds.size(); ++i) {
        changes.push_back(latency_change(measured.builds.at(0), measured.builds.at(i)));
    }
    return changes;
}

std::vector<HybridResult> Hybrids::measure(size_t count,
                                           const std::function<BuildSpec(size_t)>& make) {
    std::vector<HybridResult> results(count);
    std::vector<BuildSpec> builds;
    std::vector<HybridResult*> built;
    for (size_t i = 0; i < count; ++i) {
        try {
            builds.push_back(make(i));
            built.push_back(&results[i]);
        } catch (const InputError& error) {
            results[i].obstacle = error.what();
        }
    }
    // A build that does not load refuses the whole recording, and then each gets its own.
    for (size_t first = 0, size = builds.size(); first < builds.size();) {
        try {
            const std::vector<Estimate> changes =
                record_beside_baseline({builds.begin() + first, builds.begin() + first + size});
            for (const Estimate& change : changes) {
                built[first++]->change = change;
            }
        } catch (const InputError& error) {
            if (std::exchange(size, 1) == 1) {
                built[first++]->obstacle = error.what();
            }
        }
    }
    std::vector<double> p_values;
    std::ranges::transform(built, std::back_inserter(p_values),
                           [](const HybridResult* result) { return result->change.p_value; });
    const std::vector<bool> significant = holm_rejections(p_values);
    for (size_t i = 0; i < built.size(); ++i) {
        built[i]->change.verdict = judge(built[i]->change, tolerance_, significant[i]);
    }
    return results;
}

}  // namespace opscope::profiler
