#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "common/text.h"
#include "profiler/bisect/bisect.h"
#include "profiler/report/json_values.h"
#include "profiler/report/report.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

using Kind = Slowdown::Kind;

std::string revision_words(const Revision& revision) {
    return revision.subject.empty() ? revision.name
                                    : fmt::format("{} ({})", revision.name, revision.subject);
}

// Those within a regression's step, any of which may be the one at fault.
std::vector<std::string> unmeasured_in(const BisectResult& result, const Slowdown& found,
                                       std::string Revision::* field) {
    std::vector<std::string> names;
    const bool is_narrow = found.kind == Kind::Regression || found.kind == Kind::Smaller;
    for (int revision = found.step.before + 1; is_narrow && revision < found.step.after;
         ++revision) {
        names.push_back(result.revisions[revision].*field);
    }
    return names;
}

std::string slowdown_sentence(const BisectResult& result, const Slowdown& found) {
    const Revision& before = result.revisions[found.step.before];
    const Revision& after = result.revisions[found.step.after];
    if (found.kind == Kind::Undecided) {
        return fmt::format("Undecided: against {}, {} takes {}. Give each step more --seconds.",
                           before.name, after.name, ratio_words(found.change));
    }
    if (found.kind == Kind::Spread) {
        return fmt::format("From {} to {} it got {}, in steps that are each under {:g}%.",
                           before.name, after.name, change_words(found.change),
                           100 * result.slower);
    }
    const char* rank = &found == result.first(Kind::Regression) ? "First slower" : "Also slower";
    const char* lead = found.kind == Kind::Smaller ? "Below the threshold" : rank;
    std::string text = fmt::format("{}: {} is {} against {}.", lead, revision_words(after),
                                   change_words(found.change), before.name);
    if (const auto others = unmeasured_in(result, found, &Revision::name); !others.empty()) {
        text += fmt::format(" The cause may also lie in {}, which could not be measured.",
                            join(others, ", "));
    }
    if (after.is_merge) {
        text += fmt::format(
            " It is a merge: --good $(git merge-base {0}^1 {0}^2) --bad {0}^2 looks into its "
            "branch.",
            after.name);
    }
    return text;
}

bool shows_operators(const Slowdown& found) {
    return found.kind == Kind::Regression || found.kind == Kind::Spread;
}

// The fields of `compare`, so that the two cannot part.
nlohmann::ordered_json comparison_in(const fs::path& profile) {
    const std::vector files{open_profile(profile)};
    return nlohmann::ordered_json::parse(report_json(make_report(files, {})))["comparisons"][0];
}

}  // namespace

std::string bisect_text(const BisectResult& result, const ReportStyle& style) {
    const Estimate& overall = result.search.overall;
    std::string text =
        printable(fmt::format("Against {}, {} takes {}; {} revisions, {} recording{}.",
                              result.revisions.front().name, result.revisions.back().name,
                              ratio_words(overall), result.revisions.size(), result.recordings,
                              result.recordings == 1 ? "" : "s")) +
        "\n";
    if (std::ranges::all_of(result.search.slowdowns,
                            [](const Slowdown& found) { return found.kind == Kind::Smaller; })) {
        text += fmt::format("No slowdown of {:g}% was found; --slower sets that threshold.\n",
                            100 * result.slower);
    }
    for (const Slowdown& found : result.search.slowdowns) {
        text += printable(slowdown_sentence(result, found)) + "\n";
    }
    for (const Slowdown& found : result.search.slowdowns) {
        if (shows_operators(found)) {
            const std::vector files{open_profile(result.profile_of(found.step))};
            Report report = make_report(files, {});
            report.invocation.reset();  // a step's checkouts are gone by now
            text += "\n" + report_text(report, style);
        }
    }
    return text;
}

std::string bisect_json(const BisectResult& result) {
    using Object = nlohmann::ordered_json;
    constexpr auto kKinds = std::to_array({"regression", "smaller", "spread", "undecided"});
    const auto id_of = [&](int revision) { return result.revisions[revision].id; };
    Object root{{"version", 1},
                {"first_slower", nullptr},
                {"total", nullptr},
                {"ops", Object::array()},
                {"slower", result.slower},
                {"overall", change_json(result.search.overall)},
                {"revisions", result.revisions.size()},
                {"recordings", result.recordings},
                {"slowdowns", Object::array()},
                {"skipped", Object::array()}};
    for (const Slowdown& found : result.search.slowdowns) {
        Object comparison = comparison_in(result.profile_of(found.step));
        root["slowdowns"].push_back({{"kind", kKinds[static_cast<size_t>(found.kind)]},
                                     {"before", id_of(found.step.before)},
                                     {"after", id_of(found.step.after)},
                                     {"unmeasured", unmeasured_in(result, found, &Revision::id)},
                                     {"profile", result.profile_of(found.step).string()},
                                     {"total", comparison["total"]},
                                     {"ops", comparison["ops"]}});
        if (&found == result.first(Kind::Regression)) {
            root["first_slower"] = id_of(found.step.after);
            root["total"] = comparison["total"];
            root["ops"] = comparison["ops"];
        }
    }
    for (const auto& [revision, reason] : result.skipped) {
        root["skipped"].push_back({{"revision", id_of(revision)}, {"reason", reason}});
    }
    return json_document(root);
}

}  // namespace opscope::profiler
