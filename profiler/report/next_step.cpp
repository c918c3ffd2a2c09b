#include "profiler/report/next_step.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/files.h"
#include "common/text.h"
#include "profiler/analysis/imported.h"
#include "profiler/report/build_text.h"
#include "profiler/report/search_blocks.h"
#include "profiler/report/wording.h"
#include "profiler/request/runtimes.h"
#include "profiler/statistics/tokens.h"

namespace opscope::profiler {
namespace {

using CommandWords = std::vector<std::string>;

// A profile's other words must not become flags.
constexpr auto kTrainingFlags =
    std::to_array<std::string_view>({"loss", "loss-of", "optimizer", "momentum", "weight-decay",
                                     "statistics", "freeze", "input-gradients"});

bool is_made_of(std::string_view word, std::string_view marks) {
    return !word.empty() && std::ranges::all_of(word, [&](unsigned char letter) {
        return std::isalnum(letter) != 0 ||
               marks.find(static_cast<char>(letter)) != std::string_view::npos;
    });
}

// A command refuses to replace a file, and may be suggested twice in a row.
std::string free_output(std::string_view stem) {
    std::string name = fmt::format("{}.opscope", stem);
    std::error_code ignored;
    for (int number = 2; fs::exists(name, ignored); ++number) {
        name = fmt::format("{}-{}.opscope", stem, number);
    }
    return name;
}

// What the user typed, or else as much of it as the profile holds.
class Retyping {
public:
    Retyping(const Report& report, const Comparison& comparison)
        : report_(report), model_case_(*comparison.baseline.model_case) {
        can_record_ = report.invocation && (comparison.paired || is_alone(comparison)) &&
                      report.profiles.size() == 1 && !is_imported(*comparison.baseline.build);
        if (can_record_ && report.invocation->model_words.empty()) {
            const auto is_known = [&](const Side& side) {
                // Two files of one name cannot be told apart without their folders.
                return side.build == nullptr || (!side.build->options.contains("worker") &&
                                                 !side.build->options.contains("python") &&
                                                 keys_of(side)["model"] != model_case_.model);
            };
            can_record_ = !report.invocation->is_remote && !model_case_.model.starts_with("op:") &&
                          model_case_.label.empty() && is_known(comparison.baseline) &&
                          is_known(comparison.candidate) && !generates(*comparison.baseline.build);
        }
    }

    [[nodiscard]] bool can_record() const { return can_record_; }
    /// `explain` and `tune` run only on this machine.
    [[nodiscard]] bool can_search() const { return can_record_ && !report_.invocation->is_remote; }

    [[nodiscard]] storage::Properties keys_of(const Side& side) const {
        if (const auto& typed = report_.invocation->keys; typed.contains(side.build->name)) {
            return typed.at(side.build->name);
        }
        return recorded_keys(*report_.profiles[0], *side.build);
    }

    [[nodiscard]] CommandWords command(
        const std::string& name, std::vector<std::pair<std::string, storage::Properties>> builds,
        const CommandWords& more) const {
        CommandWords words{"opscope", name};
        std::ranges::copy(model_words(), std::back_inserter(words));
        const auto threads = builds.front().second.find("threads");
        if (threads != builds.front().second.end() && parse_integer(threads->second) &&
            std::ranges::all_of(builds, [&](const auto& build) {
                return std::ranges::count(build.second, *threads) > 0;
            })) {
            words.insert(words.end(), {"--threads", threads->second});
            std::ranges::for_each(builds, [](auto& build) { build.second.erase("threads"); });
        }
        for (const auto& [build, keys] : builds) {
            words.insert(words.end(), {"--build", spec_text(build, keys)});
        }
        words.insert(words.end(), more.begin(), more.end());
        return words;
    }

    [[nodiscard]] CommandWords of_pair(const std::string& name, const Comparison& comparison,
                                       const CommandWords& more) const {
        return command(name,
                       {{comparison.baseline.build->name, keys_of(comparison.baseline)},
                        {comparison.candidate.build->name, keys_of(comparison.candidate)}},
                       more);
    }

private:
    [[nodiscard]] CommandWords model_words() const {
        if (!report_.invocation->model_words.empty()) {
            return report_.invocation->model_words;
        }
        CommandWords words{model_case_.model.substr(0, model_case_.model.rfind('#'))};
        words[0] = report_.invocation->model.empty() ? words[0] : report_.invocation->model;
        words[0].insert(0, words[0].starts_with('-') ? "./" : "");
        for (const storage::TensorInfo& input : model_case_.inputs) {
            if (!is_program(words[0]) && !input.shape.empty()) {
                words.insert(words.end(), {"--shape", input.name + "=" + shape_text(input.shape)});
            }
        }
        if (model_case_.train) {
            words.emplace_back("--train");
            for (const auto& [key, value] : model_case_.training) {
                if (std::ranges::count(kTrainingFlags, key) > 0) {
                    words.insert(words.end(), {"--" + key, value});
                }
            }
        }
        return words;
    }

    const Report& report_;
    const storage::Case& model_case_;
    bool can_record_ = false;
};

bool is_own_engine(const Side& side) {
    return side.build->options.contains("kernels") && !side.build->options.contains("worker");
}

NextStep explaining(const Report& report, const Comparison& comparison) {
    const Retyping typed(report, comparison);
    if (!typed.can_search() || is_alone(comparison) || generates(*comparison.baseline.build) ||
        !is_own_engine(comparison.baseline) || !is_own_engine(comparison.candidate) ||
        typed.keys_of(comparison.baseline) == typed.keys_of(comparison.candidate)) {
        return {};
    }
    return {fmt::format("find what changed from {} to {}", comparison.baseline.label,
                        comparison.candidate.label),
            typed.of_pair("explain", comparison, {"-o", free_output("explained")})};
}

// Tuning judges accuracy, so it is only offered where the user has given real data.
NextStep tuning(const Report& report, const Comparison& comparison, const Side& side) {
    const Retyping typed(report, comparison);
    if (!typed.can_search() || report.invocation->sample_words.empty() || side.model_case->train ||
        !is_own_engine(side) || !side.build->errors.contains(storage::kFloatReference)) {
        return {};
    }
    storage::Properties keys = typed.keys_of(side);
    const std::string model =
        keys.contains("model") ? keys.at("model") : report.invocation->model_words[0];
    std::erase_if(keys, [](const auto& entry) { return entry.first != "threads"; });
    CommandWords words{"opscope", "tune", model};
    std::ranges::copy(report.invocation->sample_words, std::back_inserter(words));
    words.insert(words.end(), {"--min-cosine", "0.999"});
    if (!keys.empty()) {
        words.insert(words.end(), {"--build", spec_text("", keys)});
    }
    words.insert(words.end(), {"-o", free_output("tuned")});
    return {"choose the layers to quantize", words};
}

NextStep trying(const Report& report, const GivenAdvice& given) {
    const Retyping typed(report, *given.comparison);
    const Side& other = side_of(*given.comparison, 1 - given.advice.side);
    const bool was_tried = std::ranges::all_of(given.advice.remedy, [&](const auto& entry) {
        return other.build != nullptr && std::ranges::count(other.build->options, entry) > 0;
    });
    if (!typed.can_record() || given.advice.remedy.empty() || was_tried) {
        return {};
    }
    const Side& side = side_of(*given.comparison, given.advice.side);
    storage::Properties keys = typed.keys_of(side);
    storage::Properties added = given.advice.remedy;
    for (const auto& [key, value] : given.advice.remedy) {
        keys[key] = value;
    }
    for (storage::Properties* some : {&keys, &added}) {
        std::erase_if(*some, [](const auto& entry) { return entry.second.empty(); });
    }
    return {added.empty() ? "try the CPU" : "try " + options_words(added),
            typed.command("record", {{"now", typed.keys_of(side)}, {"tried", keys}},
                          {"-o", free_output("tried")})};
}

NextStep recording_longer(const Report& report, const Comparison& comparison) {
    const Retyping typed(report, comparison);
    const std::optional<double> seconds = seconds_to_decide(comparison);
    if (!typed.can_record() || !seconds || comparison.total.verdict != Verdict::Undecided) {
        return {};
    }
    return {"record for longer", typed.of_pair("record", comparison,
                                               {"--seconds", fmt::format("{:.0f}", *seconds), "-o",
                                                free_output("longer")})};
}

NextStep viewing(const Report& report, const Comparison& comparison) {
    if (!report.invocation || report.invocation->files.empty() || comparison.rows.empty() ||
        comparison.total.verdict == Verdict::Same) {
        return {};
    }
    CommandWords words{"opscope", "view"};
    std::ranges::copy(report.invocation->files, std::back_inserter(words));
    return {"look at each operator", words};
}

}  // namespace

NextStep remedy_step(const Report& report, const GivenAdvice& given) {
    const Comparison& comparison = *given.comparison;
    NextStep step = given.advice.rule == AdviceRule::Conversions
                        ? tuning(report, comparison, comparison.candidate)
                        : trying(report, given);
    return step.command.empty() && given.advice.rule != AdviceRule::Threads
               ? explaining(report, comparison)
               : step;
}

NextStep next_step(const Report& report, const std::vector<GivenAdvice>& advice) {
    const Comparison* lead = lead_of(report);
    if (lead == nullptr) {
        return {};
    }
    if (is_searched(report)) {
        return viewing(report, *lead);
    }
    std::vector steps{recording_longer(report, *lead)};
    if (lead->total.verdict == Verdict::Slower) {
        steps.push_back(explaining(report, *lead));
    }
    for (const GivenAdvice& given : advice) {
        steps.push_back(remedy_step(report, given));
    }
    if (!is_alone(*lead)) {
        steps.push_back(tuning(report, *lead, lead->candidate));
    }
    steps.push_back(viewing(report, *lead));
    std::erase_if(steps, [](const NextStep& step) { return step.command.empty(); });
    return steps.empty() ? NextStep{} : steps.front();
}

std::string shell_line(const std::vector<std::string>& words) {
    CommandWords quoted;
    quoted.reserve(words.size());
    for (const std::string& word : words) {
        quoted.push_back(
            is_made_of(word, "_./:=,+@%-") ? word : "'" + join(split(word, "'"), "'\\''") + "'");
    }
    return join(quoted, " ");
}

}  // namespace opscope::profiler
