// Each step leaves a file, and the search depends on nothing else. So resuming is running it again.
#include "profiler/bisect/bisect.h"

#include <algorithm>
#include <cmath>

#include "common/error.h"
#include "common/recorder_lock.h"
#include "common/text.h"
#include "profiler/analysis/comparison.h"
#include "profiler/launch/worker.h"
#include "profiler/recording/destination.h"
#include "profiler/recording/machine.h"
#include "profiler/recording/resuming.h"
#include "profiler/request/cache_output.h"
#include "profiler/request/model_names.h"
#include "profiler/request/runtimes.h"
#include "storage/file/reader.h"

namespace opscope::profiler {
namespace {

// A revision that does not build or run.
class Unusable : public std::runtime_error {
public:
    Unusable(int place, const std::string& reason) : std::runtime_error(reason), revision(place) {}

    int revision;
};

std::vector<Revision> listed_models(const RecordRequest& request) {
    const std::vector<std::string>& models = request.experiments[0].models;
    require(models.size() > 1,
            "give two models or more, the oldest first, or commits with --good, --bad and --run");
    std::map<std::string, std::string> names = model_names(request);
    std::vector<Revision> revisions;
    for (const std::string& model : models) {
        if (is_path(model) && !fs::exists(model_file(model))) {
            open_for_reading(model_file(model));
        }
        const bool repeats = std::ranges::count(revisions, names[model], &Revision::name) > 0;
        revisions.push_back({model, repeats
                                        ? fmt::format("{}#{}", names[model], revisions.size() + 1)
                                        : names[model]});
    }
    return revisions;
}

fs::path folder_for(const BisectRequest& request, const std::vector<Revision>& revisions) {
    const Experiment& experiment = request.recording.experiments[0];
    FileHashes hashes;
    Json all{fingerprint(request.recording),
             describe_machine(),
             request.command,
             request.slower,
             experiment.models,
             experiment.builds[0].worker,
             fs::current_path().string(),
             hashes.of_data(experiment.data),
             hashes.of_file(request.recording.program)};
    for (const Revision& revision : revisions) {
        all.push_back(revision.id);
        if (request.good.empty() && is_path(revision.id)) {
            for (const fs::path& file : files_of_model(model_file(revision.id))) {
                all.push_back(hashes.of_file(file));
            }
        }
    }
    const fs::path parent = cache_folder() / "bisect";
    forget_unused(parent);
    return parent / text_hash(storage::json_text(all)).substr(0, 16);
}

std::string in_checkout(std::string word, const fs::path& place) {
    for (size_t at = 0; (at = word.find("{}", at)) != std::string::npos;
         at += place.native().size()) {
        word.replace(at, 2, place.native());
    }
    return word;
}

class Bisection {
public:
    Bisection(const BisectRequest& request, const std::atomic<bool>& cancel,
              const std::function<void(const Progress&)>& on_progress)
        : request_(&request), cancel_(&cancel), on_progress_(&on_progress) {
        checked_output(request.recording);
        require(experiment().sweep.size() == 1, "bisect takes one size for each --dim");
        require(experiment().builds[0].model.empty(),
                "the key model has no place in bisect; give the model before the flags");
        require(request.good.empty() || experiment().models.size() <= 1,
                "with --good and --bad, give at most one model: its path in the repository");
        result_.slower = request.slower;
        result_.revisions = request.good.empty()
                                ? listed_models(request.recording)
                                : commits_between(request.good, request.bad, cancel);
        result_.folder = folder_for(request, result_.revisions);
        take_folder();
    }

    BisectResult run() && {
        result_.search =
            search_slowdowns(static_cast<int>(result_.revisions.size()), request_->slower,
                             [&](const BisectStep& step) { return measure(step); });
        return std::move(result_);
    }

private:
    [[nodiscard]] const Experiment& experiment() const {
        return request_->recording.experiments[0];
    }
    [[nodiscard]] const std::string& name_of(int revision) const {
        return result_.revisions[revision].name;
    }
    [[nodiscard]] fs::path file_of(int revision, std::string_view ending) const {
        return result_.folder / "steps" / fmt::format("{}.{}", revision, ending);
    }

    void take_folder() {
        const fs::path& folder = result_.folder;
        fs::create_directories(folder);
        std::ofstream(folder / "lock", std::ios::app).close();
        try {
            lock_.emplace(folder / "lock");
        } catch (const InputError&) {
            reject("another command is running this very bisection; wait for that, or stop it");
        }
        if (!request_->recording.resume) {
            fs::remove_all(folder / "steps");
        }
        fs::create_directories(folder / "steps");
        fs::last_write_time(folder, fs::file_time_type::clock::now());
        if (!request_->good.empty()) {
            worktrees_.emplace(folder / "worktrees", *cancel_);
        }
    }

    void tell(const Progress& progress, const std::string& doing) const {
        // One step for the ends, one for each halving, and one to confirm.
        const double expected = 2 + std::ceil(std::log2(result_.revisions.size() - 1));
        Progress shown = progress;
        shown.fraction =
            (result_.recordings + progress.fraction) / std::max(expected, result_.recordings + 1.0);
        shown.seconds_left = INFINITY;  // the limit that it had is only the step's
        shown.stage = fmt::format("step {}: {}", result_.recordings + 1, doing);
        (*on_progress_)(shown);
    }

    [[nodiscard]] std::string built_model(int revision, const fs::path& place,
                                          const fs::path& offered) const {
        if (!experiment().models.empty()) {
            const std::string& model = experiment().models[0];
            const std::string path = is_path(model) ? (place / model).string() : model;
            if (is_path(model) && !fs::exists(model_file(path))) {
                throw Unusable(revision, fmt::format("its checkout has no {} after --run", model));
            }
            return path;
        }
        if (fs::exists(offered)) {
            return offered;
        }
        for (const bool only_built : {true, false}) {
            if (const auto models = worktrees_->models_in(place, only_built); models.size() == 1) {
                return place / models[0];
            }
        }
        throw Unusable(revision,
                       "--run wrote no one model; name its path, or write it to $OPSCOPE_MODEL");
    }

    BuildSpec build_commit(int revision) {
        const std::string& commit = result_.revisions[revision].id;
        tell({}, "building " + name_of(revision));
        const fs::path place = worktrees_->check_out(commit);
        const fs::path offered = result_.folder / "worktrees" / (commit + "-model") / "model.onnx";
        fs::create_directories(offered.parent_path());
        const fs::path log = file_of(revision, "log");
        if (const int status = worktrees_->run(
                request_->command, place,
                {"OPSCOPE_MODEL=" + offered.string(), "OPSCOPE_COMMIT=" + commit}, log);
            status != 0) {
            throw Unusable(
                revision, fmt::format("--run exited with status {}{}", status,
                                      fs::is_empty(log)
                                          ? ""
                                          : fmt::format(": {} (see {})", last_lines(read_file(log)),
                                                        log.string())));
        }
        BuildSpec build = experiment().builds[0];
        build.model = built_model(revision, place, offered);
        build.python = in_checkout(build.python, place);
        for (std::string& word : build.worker) {
            word = in_checkout(word, place);
        }
        return build;
    }

    const BuildSpec& build_of(int revision) {
        if (!builds_.contains(revision)) {
            BuildSpec build = worktrees_ ? build_commit(revision) : experiment().builds[0];
            build.name = name_of(revision);
            build.model = worktrees_ ? build.model : result_.revisions[revision].id;
            builds_[revision] = std::move(build);
        }
        return builds_[revision];
    }

    // A failure is that of the build that its message names.
    void blame(const std::vector<int>& revisions, const std::string& message) const {
        for (const int revision : revisions) {
            if (message.starts_with(fmt::format("build '{}'", name_of(revision))) ||
                message.starts_with(builds_.at(revision).model + ":")) {
                throw Unusable(revision, message);
            }
        }
    }

    void record_step(const BisectStep& step, const std::vector<int>& revisions) {
        RecordRequest request = request_->recording;
        request.output = result_.folder / "steps" / "unfinished.opscope";
        request.resume = false;
        request.latency_only = !step.confirms;
        // The recorder stops once it is sure of the tolerance, which may leave the threshold open.
        request.stops_early = !step.confirms || step.attempt == 0;
        request.tolerance = step.confirms ? request.tolerance : search_tolerance(request_->slower);
        Experiment& own = request.experiments[0];
        own.seconds = std::ldexp(own.seconds, step.attempt);
        own.builds.clear();
        std::vector<std::string> names;
        for (const int revision : revisions) {
            own.builds.push_back(build_of(revision));
            names.push_back(name_of(revision));
        }
        // The first makes the inputs, and it is known to be sound once the ends were recorded.
        own.models = {std::exchange(own.builds[0].model, {})};
        fs::remove(request.output.string() + "-journal");
        fs::remove(request.output);
        RecordOutcome outcome;
        try {
            outcome = record(request, *cancel_, [&](const Progress& progress) {
                tell(progress, join(names, ", ") + (step.attempt > 0 ? ", for longer" : ""));
            });
        } catch (const InputError& error) {
            blame(revisions, error.what());
            throw;
        }
        if (*cancel_) {
            throw Stopped();
        }
        for (const std::string& failure : outcome.failures) {
            blame(revisions, failure);
            throw std::runtime_error(failure);
        }
        fs::rename(request.output, result_.profile_of(step));
    }

    std::optional<std::vector<Estimate>> measure(const BisectStep& step) {
        std::vector<int> revisions{step.before, step.after};
        if (step.middle) {
            revisions.insert(revisions.begin() + 1, *step.middle);
        }
        const fs::path verdict = file_of(step.middle.value_or(-1), "skipped");
        try {
            if (!fs::exists(result_.profile_of(step)) && !fs::exists(verdict)) {
                record_step(step, revisions);
            }
        } catch (const Unusable& unusable) {
            require(unusable.revision == step.middle, "{} cannot be measured: {}",
                    name_of(unusable.revision), unusable.what());
            write_file(verdict, unusable.what(), /*force=*/false);
        }
        if (!fs::exists(result_.profile_of(step))) {
            const std::string& reason = result_.skipped[*step.middle] = read_file(verdict);
            (*on_progress_)(
                {.warning = fmt::format("skipping {}: {}", name_of(*step.middle), reason)});
            return std::nullopt;
        }
        ++result_.recordings;
        const storage::Profile profile = storage::read_profile(result_.profile_of(step));
        const storage::Case& model_case = profile.cases.at(0);
        const auto change = [&](size_t before, size_t after) {
            return compare({&model_case, &model_case.builds.at(before)},
                           {&model_case, &model_case.builds.at(after)}, profile.tolerance)
                .total;
        };
        return step.middle ? std::vector{change(0, 2), change(0, 1), change(1, 2)}
                           : std::vector{change(0, 1)};
    }

    const BisectRequest* request_;
    const std::atomic<bool>* cancel_;
    const std::function<void(const Progress&)>* on_progress_;
    BisectResult result_;
    std::optional<RecorderLock> lock_;
    std::optional<Worktrees> worktrees_;
    std::map<int, BuildSpec> builds_;
};

}  // namespace

fs::path BisectResult::profile_of(const BisectStep& step) const {
    const std::string between = step.middle ? fmt::format("{}-", *step.middle) : "";
    return folder / "steps" /
           fmt::format("{}-{}{}{}.{}.opscope", step.before, between, step.after,
                       step.confirms ? "-final" : "", step.attempt + 1);
}

const Slowdown* BisectResult::first(Slowdown::Kind kind) const {
    const auto found = std::ranges::find(search.slowdowns, kind, &Slowdown::kind);
    return found == search.slowdowns.end() ? nullptr : &*found;
}

BisectResult bisect(const BisectRequest& request, const std::atomic<bool>& cancel,
                    const std::function<void(const Progress&)>& on_progress) try {
    return Bisection(request, cancel, on_progress).run();
} catch (const std::runtime_error&) {
    if (!cancel) {
        throw;
    }
    throw std::runtime_error("stopped; the finished steps are kept, and --resume goes on");
}

}  // namespace opscope::profiler
