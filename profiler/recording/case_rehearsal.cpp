#include "profiler/recording/case_rehearsal.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/clock.h"
#include "common/text.h"
#include "profiler/recording/generation_case.h"

namespace opscope::profiler {
namespace {

// Measured once for each choice of threads and processors, or of a GPU.
const storage::Figures& ceilings_of(const BuildSpec& spec, RecordingState& shared) {
    storage::Properties options = spec.options;
    std::erase_if(options, [](const auto& entry) {
        const auto& [key, value] = entry;
        return key != "threads" && key != "cpus" && (key != "backend" || to_lower(value) != "cuda");
    });
    if (!shared.ceilings.contains(options)) {
        Worker worker({shared.request->program.string(), "worker"}, {}, *shared.cancel);
        shared.ceilings[options] =
            worker.ask({{"request", "ceilings"}, {"options", options}}).at("figures");
    }
    return shared.ceilings[options];
}

}  // namespace

CaseRehearsal::CaseRehearsal(CaseBuilds& builds, OnStage on_stage)
    : builds_(&builds), on_stage_(std::move(on_stage)) {
    for (BuildRunner& runner : builds.runners()) {
        rehearsals_.emplace_back(runner, nodes_);
    }
    on_stage_("starting");
    const int64_t start = now_ns();
    for_each([](BuildRunner& runner, Rehearsal&) { runner.instances().launch(); });
    // The time to compile is reported, so nothing may run beside it.
    if (std::ranges::none_of(builds.runners(), [](const BuildRunner& runner) {
            return runner.spec().options.contains("compile");
        })) {
        for_each([](BuildRunner& runner, Rehearsal&) { runner.preload(); });
    }
    int with_tensors = 0;
    double parent_seconds = 0;
    for_each([&](BuildRunner& runner, Rehearsal&) {
        runner.start_instance();
        with_tensors += runner.worker().offers("tensors") ? 1 : 0;
        parent_seconds = std::max(parent_seconds, runner.instances().parent_seconds());
    });
    starting_seconds_ = std::max(seconds_since(start) - parent_seconds, 0.01);
    for_each([&](BuildRunner& runner, Rehearsal& rehearsal) {
        if (builds.workload().experiment->generation) {
            prepare_to_generate(runner, builds.shared(), nodes_);
        }
        on_stage_("preparing " + runner.spec().name);
        rehearsal.run(/*saves_tensors=*/with_tensors > 1, builds.kernel_choices());
        if (runner.spec().needs_calibration() && builds.workload().calibrated_on_judged) {
            runner.build().figures["calibrated_on_judged"] = 1;
        }
    });
}

void CaseRehearsal::for_each(const std::function<void(BuildRunner&, Rehearsal&)>& work) {
    for (size_t i = 0; i < rehearsals_.size(); ++i) {
        builds_->attempt(builds_->runners()[i],
                         [&](BuildRunner& runner) { work(runner, rehearsals_[i]); });
    }
}

std::vector<BuildCosts> CaseRehearsal::costs() const {
    std::vector<BuildCosts> costs(rehearsals_.size());
    std::ranges::transform(rehearsals_, costs.begin(), &Rehearsal::costs);
    for (BuildCosts& own : costs) {
        own.startup_seconds += starting_seconds_ / static_cast<double>(costs.size());
    }
    return costs;
}

void CaseRehearsal::compare_results() {
    for_each([&](BuildRunner& runner, Rehearsal& own) {
        for (size_t i = 0; i < rehearsals_.size() && !runner.is_latency_only(); ++i) {
            if (&rehearsals_[i] != &own && !builds_->runners()[i].has_failed()) {
                on_stage_("comparing results with " + runner.spec().name);
                own.judge(rehearsals_[i]);
            }
        }
        runner.instances().end();
    });
}

void CaseRehearsal::score_labels() {
    if (builds_->workload().experiment->generation) {
        scoring_warnings_ = score_passages(*builds_, on_stage_);
    }
    if (const auto labels = builds_->workload().labels;
        labels && !builds_->shared().request->latency_only) {
        for_each([&](BuildRunner& runner, Rehearsal& own) {
            own.score([&](int64_t done) {
                on_stage_(fmt::format("scoring {}: sample {} of {}", runner.spec().name, done + 1,
                                      labels->count()));
            });
        });
    }
}

void CaseRehearsal::add_ceilings() {
    for_each([&](BuildRunner& runner, Rehearsal&) {
        if (storage::Build& build = runner.build(); !build.operators.empty()) {
            const storage::Figures& ceilings = ceilings_of(runner.spec(), builds_->shared());
            build.figures.insert(ceilings.begin(), ceilings.end());
        }
    });
}

std::vector<std::string> CaseRehearsal::warnings() const {
    std::vector<std::string> warnings = builds_->workload().warnings;
    warnings.insert(warnings.end(), scoring_warnings_.begin(), scoring_warnings_.end());
    for (size_t i = 0; i < rehearsals_.size(); ++i) {
        for (const std::string& warning : rehearsals_[i].warnings()) {
            warnings.push_back(
                fmt::format("build '{}': {}", builds_->runners()[i].spec().name, warning));
        }
    }
    return warnings;
}

}  // namespace opscope::profiler
