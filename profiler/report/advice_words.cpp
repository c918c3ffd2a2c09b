#include "profiler/report/advice_words.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "profiler/report/short_names.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {
namespace {

std::string place_words(const Comparison& comparison, const Advice& advice) {
    constexpr size_t kLongestName = 44;
    const std::string name = short_names({comparison.rows[advice.rows[0]].name}, kLongestName)[0];
    return advice.rows.size() == 1 ? name
                                   : fmt::format("{} and {} more", name, advice.rows.size() - 1);
}

std::string cause_words(const Comparison& comparison, const Advice& advice) {
    const Side& side = side_of(comparison, advice.side);
    const std::string time = time_words(advice.ms);
    switch (advice.rule) {
        case AdviceRule::Conversions:
            return fmt::format("{} loses {} where conversions cost more than they save", side.label,
                               time);
        case AdviceRule::LostFusion:
            return fmt::format("{} loses {} on operators that {} fuses", side.label, time,
                               comparison.baseline.label);
        case AdviceRule::Fallback:
            return fmt::format("{} spends {} in naive, reference or emulated kernels", side.label,
                               time);
        case AdviceRule::OnCpu:
            return fmt::format("{} spends {} in operators that run on the CPU instead of the GPU",
                               side.label, time);
        case AdviceRule::Threads:
            return fmt::format(
                "{} gains little from {} threads over {}: operators that take {} do not speed up",
                side.label, side.build->options.at("threads"),
                side_of(comparison, 1 - advice.side).build->options.at("threads"), time);
        case AdviceRule::LaunchBound:
            return fmt::format(
                "The GPU of {} idles for {} between launches, which a larger batch or fewer "
                "kernels would hide",
                side.label, time);
        case AdviceRule::UnderRoof: break;
    }
    return fmt::format("{} spends {} in layers that reach under a tenth of the roofline",
                       side.label, time);
}

}  // namespace

std::vector<GivenAdvice> advice_of(const Report& report) {
    std::vector<GivenAdvice> all;
    std::set<std::pair<const storage::Build*, AdviceRule>> seen;
    for (const CaseReport& entry : report.cases) {
        for (const Comparison& comparison : sections_of(entry)) {
            for (Advice& advice : advice_for(comparison)) {
                if (seen.emplace(side_of(comparison, advice.side).build, advice.rule).second) {
                    all.push_back({&comparison, std::move(advice)});
                }
            }
        }
    }
    std::ranges::stable_sort(all, std::greater{}, [](const GivenAdvice& given) {
        return given.advice.ms /
               std::max(time_on(*given.comparison, given.advice.side).value_or(0), given.advice.ms);
    });
    return all;
}

std::string advice_sentence(const Comparison& comparison, const Advice& advice) {
    return cause_words(comparison, advice) +
           (advice.rows.empty() ? "" : ": " + place_words(comparison, advice)) + ".";
}

}  // namespace opscope::profiler
