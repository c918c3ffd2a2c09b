#include "profiler/remote/parts.h"

#include <algorithm>

#include "common/error.h"
#include "profiler/recording/identity.h"
#include "profiler/request/model_names.h"
#include "storage/file/reader.h"
#include "storage/file/writer.h"

namespace opscope::profiler {
namespace {

// None of a job that was killed before it had written any trial.
std::optional<storage::Profile> with_trials(const fs::path& path) try {
    storage::Profile profile = storage::read_profile(path);
    return profile.cases.empty() || profile.cases[0].conditions.empty()
               ? std::nullopt
               : std::optional(std::move(profile));
} catch (const InputError&) {
    return std::nullopt;
}

void copy_trials(const fs::path& source, int source_id, const storage::Case& model_case,
                 storage::ProfileWriter& writer) {
    std::map<int, std::vector<storage::TrialRecord>> trials;
    for (const storage::Build& build : model_case.builds) {
        for (const storage::Trial& trial : build.trials) {
            trials[trial.number].push_back({build.name, trial});
        }
        for (const storage::SampledRun& run : build.sampled_runs) {
            storage::TrialRecord& record = trials.at(run.trial).back();
            record.events[run.run] = storage::read_events(source, source_id, build.name, run);
            record.activities[run.run] =
                storage::read_activities(source, source_id, build.name, run);
        }
    }
    for (const auto& [number, records] : trials) {
        writer.add_trial(model_case.id, number, model_case.conditions.at(number), records);
    }
}

storage::Case lost_case(const RequestPart& part, int id) {
    const Experiment& experiment = part.request.experiments[0];
    storage::Case lost{.id = id,
                       .model = part.model,
                       .train = experiment.training.has_value(),
                       .label = experiment.label};
    for (const BuildSpec& spec : experiment.builds) {
        lost.builds.push_back({.name = spec.name,
                               .options = spec.public_options(),
                               .failure = "its job could not record it"});
    }
    return lost;
}

}  // namespace

std::vector<RequestPart> parts_of(const RecordRequest& request) {
    const std::map<std::string, std::string> names = model_names(request);
    RecordRequest bare = request;
    bare.study.clear();
    bare.experiments.clear();
    std::vector<RequestPart> parts;
    int next_case = 1;
    for (const Experiment& experiment : request.experiments) {
        for (const std::string& model : experiment.models) {
            const auto length = experiment.times_preparing() ? std::ssize(experiment.sweep) : 1;
            for (auto dims = experiment.sweep.begin(); dims != experiment.sweep.end();
                 dims += length) {
                parts.push_back({bare, next_case, names.at(model)});
                Experiment& own = parts.back().request.experiments.emplace_back(experiment);
                own.models = {model};
                own.sweep.assign(dims, dims + length);
                next_case += static_cast<int>(length);
            }
        }
    }
    return parts;
}

bool merge_parts(const RecordRequest& request, const std::vector<RequestPart>& parts,
                 const std::vector<PartOutcome>& outcomes, const std::string& started,
                 const fs::path& output) {
    std::optional<storage::Profile> header;
    bool has_many_machines = false;
    for (const PartOutcome& outcome : outcomes) {
        if (std::optional<storage::Profile> own = with_trials(outcome.profile)) {
            has_many_machines |= header && own->machine != header->machine;
            if (!header) {
                header = std::move(own);
            }
        }
    }
    if (!header) {
        return false;
    }
    storage::Properties recording = identity_of(request);
    recording.insert({{"started", started}, {"study", request.study}});
    recording.merge(header->recording);
    std::erase_if(recording, [](const auto& e) { return e.first == "resume" || e.second.empty(); });
    header->recording = recording;

    const bool has_many_models =
        request.experiments.size() > 1 || request.experiments[0].models.size() > 1;
    storage::ProfileWriter writer(output, *header);
    writer.at_once([&] {
        for (size_t i = 0; i < parts.size(); ++i) {
            storage::Profile own = with_trials(outcomes[i].profile).value_or(storage::Profile{});
            int id = parts[i].first_case;
            for (storage::Case& model_case : own.cases) {
                const int source_id = std::exchange(model_case.id, id++);
                model_case.model = parts[i].model;
                model_case.machine = has_many_machines ? own.machine : storage::Properties{};
                writer.add_case(model_case);
                copy_trials(outcomes[i].profile, source_id, model_case, writer);
            }
            const auto end =
                parts[i].first_case + std::ssize(parts[i].request.experiments[0].sweep);
            for (; outcomes[i].has_ended && id < end; ++id) {
                writer.add_case(lost_case(parts[i], id));
            }
            for (const std::string& warning : own.warnings) {
                writer.add_warning(has_many_models ? parts[i].model + ": " + warning : warning);
            }
        }
        writer.set_complete(std::ranges::all_of(outcomes, &PartOutcome::has_ended));
    });
    return true;
}

}  // namespace opscope::profiler
