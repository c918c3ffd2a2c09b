// The commands of `opscope history`.
#include <algorithm>
#include <iostream>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/sides.h"
#include "common/same_file.h"
#include "common/text.h"
#include "profiler/history/history_report.h"
#include "profiler/history/history_words.h"
#include "profiler/history/measurements.h"
#include "storage/history/store.h"

namespace opscope::cli {
namespace {

// A commit may be given by the start of its hash, as the reports print it.
std::string commit_meant(const std::vector<storage::HistoryEntry>& entries, const Flags& flags) {
    constexpr size_t kLeastDigits = 4;
    std::vector<std::string> fitting;
    for (const std::string& commit : profiler::commits_in_order(entries)) {
        if (commit == flags.commit) {
            return commit;
        }
        if (flags.commit.size() >= kLeastDigits && commit.starts_with(flags.commit) &&
            profiler::commit_words(commit) != commit) {
            fitting.push_back(commit);
        }
    }
    require(!fitting.empty(), "{}: has no commit {}", flags.store, flags.commit);
    require(fitting.size() == 1, "{}: has {} commits that start with {}; give more digits",
            flags.store, fitting.size(), flags.commit);
    return fitting[0];
}

std::string history_in_form(const profiler::HistoryReport& report, const Flags& flags) {
    const std::string form = flags.history_format.empty()
                                 ? to_lower(fs::path(flags.output).extension().string())
                                 : "." + flags.history_format;
    if (form == ".html" || form == ".htm") {
        return profiler::history_html(report);
    }
    if (form == ".markdown" || form == ".md") {
        return profiler::history_markdown(report);
    }
    return form == ".json"
               ? profiler::history_json(report)
               : profiler::history_text(report, style_of(flags, flags.output.empty()).width);
}

}  // namespace

int history_add(const Flags& flags) {
    std::vector<std::string> warnings;
    const storage::HistoryEntry entry =
        profiler::add_profile({.store = flags.store,
                               .profile = flags.files[0],
                               .entry = {.commit = flags.commit,
                                         .parent = flags.parent,
                                         .reference = flags.reference,
                                         .series = flags.series,
                                         .label = flags.label},
                               .choice = choice_of(flags),
                               .keep_profile = !flags.no_profile},
                              warnings);
    print_warnings(warnings);
    const auto paired = std::ranges::count_if(entry.measurements, &storage::Measurement::is_paired);
    print_result(printable(fmt::format("Added {} to {}: {} paired, {} unpaired",
                                       profiler::commit_words(entry.commit), flags.store, paired,
                                       std::ssize(entry.measurements) - paired)) +
                 '\n');
    return kDone;
}

int history_show(const Flags& flags) {
    require_not_an_input(flags.output, std::array{flags.store});
    const profiler::ReportChoice sides = choice_of(flags);
    profiler::HistoryChoice choice{.drift = sides.drift};
    choice.tolerance = sides.tolerance.value_or(choice.tolerance);
    choice.last = flags.last.value_or(choice.last);
    const profiler::HistoryReport report =
        profiler::analyze_history(storage::read_history(flags.store), choice);
    const std::string text = history_in_form(report, flags);
    flags.output.empty() ? print_result(text) : write_file(flags.output, text, flags.force);
    if (!profiler::has_recent_regression(report, flags.fail_recent)) {
        return kDone;
    }
    std::cerr << "opscope: gate: a regression reaches into the last " << flags.fail_recent
              << (flags.fail_recent == 1 ? " commit\n" : " commits\n");
    return kGateFailed;
}

int history_get(const Flags& flags) {
    require_not_an_input(flags.output, std::array{flags.store});
    std::vector<storage::HistoryEntry> entries = storage::read_history(flags.store);
    const std::string commit = commit_meant(entries, flags);
    std::erase_if(entries, [&](const auto& entry) { return entry.commit != commit; });
    require(flags.entry > 0 || entries.size() == 1,
            "{}: has {} profiles of {}; choose with --entry", flags.store, entries.size(),
            flags.commit);
    require(flags.entry <= entries.size(), "--entry {} is not valid; {} has {}", flags.entry,
            flags.commit, entries.size());
    write_file(
        flags.output,
        storage::profile_in_history(flags.store, entries[std::max<size_t>(flags.entry, 1) - 1]),
        flags.force);
    std::cerr << "Saved " << printable(flags.output) << '\n';
    return kDone;
}

int history_remove(const Flags& flags) {
    const std::string commit = commit_meant(storage::read_history(flags.store), flags);
    const int count = storage::remove_from_history(flags.store, commit);
    print_result(printable(fmt::format("Removed {}, with {} profile{}", commit, count,
                                       count == 1 ? "" : "s")) +
                 '\n');
    return kDone;
}

}  // namespace opscope::cli
