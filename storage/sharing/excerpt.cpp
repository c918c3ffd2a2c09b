#include <fmt/format.h>

#include <algorithm>

#include "storage/file/reader.h"
#include "storage/file/writer.h"
#include "storage/sharing/sharing.h"
#include "storage/timeline/writer.h"
#include "storage/traces/import.h"

namespace opscope::storage {
namespace {

constexpr int64_t kMostEvents = 500'000;

std::vector<SampledRun> representatives(std::vector<SampledRun> runs) {
    if (runs.size() <= 3) {
        return runs;
    }
    std::ranges::stable_sort(runs, {}, &SampledRun::latency_ns);
    return {runs.front(), runs[runs.size() / 2], runs.back()};
}

// Copies some runs of a timeline, with just the names and the details that their events use.
class TimelineCopy {
public:
    TimelineCopy(const Timeline& from, TimelineWriter& to, Anonymizer* anonymizer)
        : from_(&from), to_(&to), anonymizer_(anonymizer) {}

    /// False if the runs have too many events, and only the first ones were copied.
    bool copy(const std::vector<SampledRun>& wanted) {
        for (const Track& track : from_->tracks()) {
            to_->add_track(anonymizer_ != nullptr ? (*anonymizer_)(track) : track);
        }
        for (int i = 0; i < std::ssize(from_->runs()); ++i) {
            const TimelineRun& run = from_->runs()[i];
            if (std::ranges::any_of(wanted, [&](const SampledRun& other) {
                    return other.trial == run.trial && other.run == run.run;
                })) {
                runs_[i] = to_->add_run(run);
            }
        }
        if (runs_.size() == from_->runs().size()) {
            runs_[-1] = -1;
        }
        Window window;
        int64_t count = 0;
        from_->scan({}, {}, [&](const TimelineEvent& event) {
            if (runs_.contains(event.run) && ++count > kMostEvents) {
                window.end_ns = event.start_ns;
            }
            return count <= kMostEvents;
        });
        copy_tracks(window, false);
        copy_tracks(window, true);  // after all launchers, whatever the two clocks say
        return count <= kMostEvents;
    }

private:
    void copy_tracks(Window window, bool of_devices) {
        std::vector<int> lanes;
        for (const Lane& lane : from_->lanes()) {
            if (from_->tracks()[lane.track].device == of_devices) {
                lanes.push_back(lane.id);
            }
        }
        if (!lanes.empty()) {
            from_->scan(window, lanes, [&](const TimelineEvent& event) {
                if (runs_.contains(event.run)) {
                    add(event);
                }
                return true;
            });
        }
    }

    void add(TimelineEvent event) {
        const EventName& name = from_->names()[event.name];
        if (!names_.contains(event.name)) {
            names_[event.name] =
                to_->add_name(anonymizer_ != nullptr ? (*anonymizer_)(name) : name);
        }
        if (!details_.contains(event.details)) {
            const Properties details = from_->details(event);
            details_[event.details] =
                to_->add_details(anonymizer_ != nullptr ? (*anonymizer_)(details) : details);
        }
        event.name = names_[event.name];
        event.details = details_[event.details];
        event.run = runs_[event.run];
        if (event.launcher) {
            const auto found = launchers_.find(*event.launcher);
            event.launcher =
                found == launchers_.end() ? std::nullopt : std::optional(found->second);
        }
        const EventId id = to_->add_event(from_->lane(event.id.lane).track, event);
        if (name.kind == EventKind::Api) {
            launchers_[event.id] = id;
        }
    }

    const Timeline* from_;
    TimelineWriter* to_;
    Anonymizer* anonymizer_;
    // From the old ids to the new.
    std::map<int, int> runs_;
    std::map<int, int> names_;
    std::map<int, int> details_{{-1, -1}};
    std::map<EventId, EventId> launchers_;
};

std::vector<Activity> shown(std::vector<Activity> activities, Anonymizer* anonymizer) {
    if (anonymizer != nullptr) {
        for (Activity& activity : activities) {
            activity.name = (*anonymizer)(EventName{activity.name, activity.kind}).text;
            activity.details = (*anonymizer)(activity.details);
        }
    }
    return activities;
}

// Gives a warning for each build that has too many events.
std::vector<std::string> copy_case(const fs::path& profile, const Case& original, const Case& copy,
                                   ProfileWriter& writer, Anonymizer* anonymizer) {
    std::vector<std::string> warnings;
    writer.add_case(copy);
    std::map<int, std::vector<TrialRecord>> trials;
    for (size_t b = 0; b < copy.builds.size(); ++b) {
        const Build& build = copy.builds[b];
        const std::string& source = original.builds[b].name;
        const std::vector<SampledRun> runs = representatives(build.sampled_runs);
        for (const Trial& trial : build.trials) {
            TrialRecord& record = trials[trial.number].emplace_back(TrialRecord{build.name, trial});
            for (const SampledRun& run : runs) {
                if (run.trial == trial.number) {
                    record.events[run.run] = read_events(profile, copy.id, source, run);
                    record.activities[run.run] =
                        shown(read_activities(profile, copy.id, source, run), anonymizer);
                }
            }
        }
        if (is_imported(build)) {
            const Timeline from(profile, copy.id, source);
            writer.add_timeline(copy.id, build.name, [&](TimelineWriter& to) {
                if (!TimelineCopy(from, to, anonymizer).copy(runs)) {
                    warnings.push_back(
                        fmt::format("this excerpt has only the first {} events of {}", kMostEvents,
                                    build.name));
                }
            });
        }
    }
    for (const auto& [number, records] : trials) {
        const bool known = number >= 0 && number < std::ssize(copy.conditions);
        writer.add_trial(copy.id, number,
                         known ? std::optional(copy.conditions[number]) : std::nullopt, records);
    }
    return warnings;
}

}  // namespace

void write_excerpt(const fs::path& profile, const fs::path& output, Anonymizer* anonymizer) {
    const Profile original = read_profile(profile);
    Profile copy = anonymizer != nullptr ? (*anonymizer)(original) : original;
    ProfileWriter writer(output, copy);
    writer.at_once([&] {
        for (size_t c = 0; c < copy.cases.size(); ++c) {
            std::ranges::move(
                copy_case(profile, original.cases[c], copy.cases[c], writer, anonymizer),
                std::back_inserter(copy.warnings));
        }
        for (const std::string& warning : copy.warnings) {
            writer.add_warning(warning);
        }
        if (copy.complete) {
            writer.set_complete();
        }
    });
}

}  // namespace opscope::storage
