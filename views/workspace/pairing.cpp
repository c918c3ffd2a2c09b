#include "views/workspace/pairing.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "profiler/analysis/counterparts.h"
#include "profiler/report/next_step.h"
#include "profiler/report/time_notes.h"
#include "profiler/report/wording.h"

namespace opscope::views {
namespace {

std::string title_of(const storage::Case& model_case, const std::vector<storage::Case>& cases) {
    std::string own = model_case.label;
    for (const storage::Case& other : cases) {
        const auto mine = std::ranges::mismatch(model_case.inputs, other.inputs).in1;
        if (own.empty() && other.model == model_case.model && other.train == model_case.train &&
            mine != model_case.inputs.end()) {
            own =
                mine->name + " " + shape_text(mine->shape) + (model_case.train ? ", training" : "");
        }
    }
    if (own.empty()) {
        return model_case.train ? model_case.model + ", training" : model_case.model;
    }
    const bool one_model =
        std::ranges::count(cases, model_case.model, &storage::Case::model) == std::ssize(cases);
    return one_model || own.starts_with(model_case.model) ? own : model_case.model + ", " + own;
}

void append_new(std::vector<std::string>& lines, const std::vector<std::string>& more) {
    for (const std::string& line : more) {
        if (std::ranges::count(lines, line) == 0) {
            lines.push_back(line);
        }
    }
}

// Traces are named after their files, which often share a long start, as "resnet50_batch8_".
size_t shared_start(const std::vector<Entry>& entries) {
    constexpr size_t kLongName = 16;
    std::string_view shared = entries.front().build->name;
    bool differ = false;
    for (const Entry& entry : entries) {
        const std::string_view name = entry.build->name;
        differ = differ || name != entries.front().build->name;
        shared = shared.substr(
            0, std::ranges::mismatch(shared, name.substr(0, name.size() - 1)).in1 - shared.begin());
    }
    return differ && entries.front().build->name.size() > kLongName ? shared.find_last_of("_-") + 1
                                                                    : 0;
}

// Two builds of one name are told apart by their files, or else by their cases.
void label_sides(std::vector<PairSide>& sides) {
    const Entry& first = sides.front().entry;
    const Entry& last = sides.back().entry;
    const bool namesakes = sides.size() == 2 && first.build->name == last.build->name;
    for (PairSide& side : sides) {
        const Entry& entry = side.entry;
        side.label = entry.name;
        if (namesakes && first.file == last.file) {
            side.label += fmt::format(" ({})", entry.case_title);
        } else if (namesakes && first.file->path.stem() != last.file->path.stem()) {
            side.label.insert(0, entry.file->path.stem().string() + ":");
        } else if (namesakes) {
            side.label.insert(0, &entry == &first ? "first:" : "second:");
        }
    }
}

profiler::Side side_of(const PairSide& side) {
    return {side.entry.model_case, side.entry.build, side.label};
}

std::vector<PairAdvice> advice_in(const Pairing& pairing) {
    profiler::Report report{.invocation = profiler::Invocation{}};
    report.profiles = {&pairing.sides[0].entry.file->profile};
    std::vector<PairAdvice> all;
    for (profiler::Advice& advice : profiler::advice_for(pairing.comparison)) {
        const profiler::NextStep step =
            profiler::remedy_step(report, {&pairing.comparison, advice});
        all.push_back({profiler::advice_sentence(pairing.comparison, advice), advice.rows,
                       step.purpose, profiler::shell_line(step.command)});
        std::ranges::sort(all.back().rows);
    }
    return all;
}

}  // namespace

Library::Library(std::vector<profiler::OpenProfile> files, std::optional<double> drift)
    : files_(std::move(files)), drift_(drift) {
    for (const profiler::OpenProfile& file : files_) {
        std::map<std::string, int> seen;
        for (const storage::Case& model_case : file.profile.cases) {
            std::string title = title_of(model_case, file.profile.cases);
            if (const int count = ++seen[title]; count > 1) {
                title += fmt::format(" ({})", count);
            }
            for (const storage::Build& build : model_case.builds) {
                entries_.push_back({&file, &model_case, &build, title});
            }
        }
    }
    require(!entries_.empty(), "{}: holds no build, because its recording stopped at the start",
            files_.front().source.string());
    const storage::Profile& first = files_.front().profile;
    for (const profiler::OpenProfile& file : std::span(files_).subspan(1)) {
        const std::vector<const storage::Case*> others =
            profiler::counterparts(first, file.profile);
        for (size_t i = 0; i < others.size(); ++i) {
            counterparts_.emplace(&first.cases[i], others[i]);
        }
    }
    const size_t shared = shared_start(entries_);
    for (Entry& entry : entries_) {
        entry.name = entry.build->name.substr(shared);
    }
}

int Library::position_of(const storage::Build* build) const {
    const auto found = std::ranges::find(entries_, build, &Entry::build);
    return found == entries_.end() ? -1 : static_cast<int>(found - entries_.begin());
}

std::string Library::label_of(const Entry& entry) const {
    std::string label = entry.name;
    if (files_.size() > 1 &&
        !entry.file->path.filename().string().starts_with(entry.build->name + ".")) {
        label.insert(0, entry.file->path.stem().string() + ":");
    }
    return entry.file->profile.cases.size() > 1 ? label + " · " + entry.case_title : label;
}

int Library::most_urgent_against(int baseline) const {
    const Entry& home = entries_[baseline];
    std::vector<const storage::Build*> others;
    for (const storage::Build& build : home.model_case->builds) {
        if (&build != home.build && !build.trials.empty()) {
            others.push_back(&build);
        }
    }
    std::vector<std::pair<int, double>> urgencies(others.size());
    for (size_t i = 0; others.size() > 1 && i < others.size(); ++i) {
        urgencies[i] = profiler::urgency_of(
            profiler::compare({home.model_case, home.build}, {home.model_case, others[i]},
                              home.file->profile.tolerance, drift_));
    }
    return others.empty()
               ? -1
               : position_of(others[std::ranges::max_element(urgencies) - urgencies.begin()]);
}

Choice Library::first_choice(const profiler::ReportChoice& names) const {
    const auto find = [&](const Entry& within, const std::string& name, int other) {
        std::vector<std::string> known;
        for (const storage::Build& build : within.model_case->builds) {
            const int position = position_of(&build);
            if (name.empty() ? position != other && !build.trials.empty() : build.name == name) {
                return position;
            }
            known.push_back(build.name);
        }
        require(name.empty(), "{}: has no build '{}'; it has: {}", within.file->source.string(),
                name, join(known, ", "));
        return -1;
    };
    // A file's cases may differ in their builds, so a name picks the first case that has it.
    const auto home_of = [&](const profiler::OpenProfile* file, const std::string& name) {
        const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
            return entry.file == file && entry.build->name == name;
        });
        return found != entries_.end() ? *found : *std::ranges::find(entries_, file, &Entry::file);
    };
    const profiler::OpenProfile* first_file = entries_.front().file;
    if (first_file == entries_.back().file) {
        const Entry home =
            home_of(first_file, names.baseline.empty() ? names.candidate : names.baseline);
        const int wanted = names.candidate.empty() ? -1 : find(home, names.candidate, -1);
        const int baseline = std::max(find(home, names.baseline, wanted), 0);
        require(baseline != wanted, "the baseline and the candidate are both '{}'; name two builds",
                names.candidate);
        return {baseline, wanted < 0 ? most_urgent_against(baseline) : wanted};
    }
    const int baseline = std::max(find(home_of(first_file, names.baseline), names.baseline, -1), 0);
    const Entry& before = entries_[baseline];
    const auto likeness = [&](const Entry& entry) {
        return std::tuple(entry.file != first_file,
                          are_counterparts(before.model_case, entry.model_case),
                          entry.model_case->model == before.model_case->model,
                          entry.model_case->inputs == before.model_case->inputs,
                          entry.build->name == before.build->name);
    };
    const Entry& twin = *std::ranges::max_element(entries_, {}, likeness);
    return {baseline,
            names.candidate.empty() ? position_of(twin.build) : find(twin, names.candidate, -1)};
}

Choice Library::moved_to(const storage::Case& model_case, Choice choice) const {
    const auto namesake = [&](int position, int avoided) {
        int fallback = -1;
        for (const storage::Build& build : model_case.builds) {
            const int found = position_of(&build);
            if (found != avoided && position >= 0 && build.name == entries_[position].build->name) {
                return found;
            }
            fallback = fallback < 0 && found != avoided ? found : fallback;
        }
        return fallback;
    };
    const int baseline = namesake(choice.baseline, -1);
    if (choice.candidate >= 0 && entries_[choice.candidate].file != entries_[baseline].file) {
        for (const Entry& other : entries_) {
            if (other.file == entries_[choice.candidate].file &&
                (are_counterparts(&model_case, other.model_case) ||
                 are_counterparts(other.model_case, &model_case)) &&
                other.build->name == entries_[choice.candidate].build->name) {
                return {baseline, position_of(other.build)};
            }
        }
    }
    return {baseline, namesake(choice.candidate, baseline)};
}

Pairing make_pairing(std::shared_ptr<const Library> library, Choice choice) {
    Pairing pairing{.library = std::move(library), .choice = choice};
    const std::vector<Entry>& entries = pairing.library->entries();
    pairing.sides.push_back({entries[choice.baseline]});
    if (choice.candidate >= 0 && choice.candidate != choice.baseline) {
        pairing.sides.push_back({entries[choice.candidate]});
    }
    label_sides(pairing.sides);
    const PairSide& first = pairing.sides.front();
    const PairSide& last = pairing.sides.back();
    const double tolerance = first.entry.file->profile.tolerance;
    if (pairing.alone()) {
        pairing.comparison = profiler::alone(side_of(first), tolerance);
    } else {
        pairing.comparison =
            profiler::compare(side_of(first), side_of(last), tolerance, pairing.library->drift());
        // The outputs have a place of their own.
        auto outputs = std::exchange(pairing.comparison.outputs, {});
        pairing.notes = profiler::comparison_notes(pairing.comparison);
        pairing.comparison.outputs = std::move(outputs);
    }
    pairing.verdict = profiler::headline_sentence(pairing.comparison);
    pairing.advice = advice_in(pairing);
    pairing.by = profiler::leading_rows(pairing.comparison, {}).by;
    for (size_t index = 0; index < pairing.sides.size(); ++index) {
        PairSide& side = pairing.sides[index];
        side.summary = profiler::summarize(*side.entry.model_case, side.build());
        append_new(pairing.notes, profiler::time_notes(side_of(side)));
        side.row_of.assign(side.build().operators.size(), -1);
        for (int row = 0; row < std::ssize(pairing.comparison.rows); ++row) {
            for (const int id : operators_on(pairing.comparison.rows[row], index)) {
                side.row_of[id] = row;
            }
        }
        append_new(pairing.warnings, profiler::profile_failures(*side.entry.file));
        append_new(pairing.warnings, profiler::profile_warnings(*side.entry.file));
    }
    if (!pairing.alone()) {
        append_new(pairing.warnings,
                   profiler::comparison_warnings(pairing.comparison, first.entry.file->profile,
                                                 last.entry.file->profile));
    }
    return pairing;
}

std::vector<double> operator_times(const Pairing& pairing, size_t side) {
    const storage::Build& build = pairing.sides[side].build();
    std::vector<double> times(build.operators.size());
    for (int op = 0; op < std::ssize(times); ++op) {
        times[op] = profiler::typical_ms(build, profiler::operators_of({op})).value_or(0);
    }
    for (const profiler::OperatorRow& row : pairing.comparison.rows) {
        double sum = 0;
        for (const int op : operators_on(row, side)) {
            sum += times[op];
        }
        for (const int op : operators_on(row, side)) {
            times[op] *= sum > 0 ? time_on(row, side).value_or(sum) / sum : 0;
        }
    }
    return times;
}

std::string row_words(const Pairing& pairing, const profiler::OperatorRow& row) {
    std::vector<std::string> lines{row.name};
    if (row.type != row.name) {
        lines.push_back(row.type);
    }
    for (size_t side = 0; side < pairing.sides.size(); ++side) {
        lines.push_back(pairing.sides[side].label + ": " +
                        profiler::time_words(time_on(row, side)));
    }
    if (!pairing.alone()) {
        lines.push_back(profiler::change_words(row.change));
    }
    return join(lines, "\n");
}

}  // namespace opscope::views
