#include "profiler/report/tuning.h"

#include <array>

#include "profiler/report/saved_result.h"

namespace opscope::profiler {
namespace {

constexpr auto kBudgetFlags =
    std::to_array<std::string_view>({"min-cosine", "min-sqnr", "max-drop", "max-kl"});

}  // namespace

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ErrorFigure, value, low, high, samples)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FrontierPoint, ms, error, within, chosen, layers, recipe)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LayerSensitivity, nodes, arithmetic, saved_ms, sqnr_db, chosen)

std::string_view name_of(Budget::Measure measure) {
    return kBudgetFlags[static_cast<size_t>(measure)];
}

const FrontierPoint* Tuning::chosen() const {
    const auto found = std::ranges::find(frontier, true, &FrontierPoint::chosen);
    return found == frontier.end() ? nullptr : &*found;
}

void to_json(nlohmann::json& json, const Tuning& tuning) {
    json = {
        {"budget", {{"measure", name_of(tuning.budget.measure)}, {"limit", tuning.budget.limit}}},
        {"met", tuning.met},
        {"recipe",
         tuning.chosen() == nullptr ? std::vector<std::string>{} : tuning.chosen()->recipe},
        {"held_out", tuning.held_out ? nlohmann::json(*tuning.held_out) : nlohmann::json()},
        {"frontier", tuning.frontier},
        {"sensitivities", tuning.sensitivities},
        {"search_s", tuning.search_s}};
    if (tuning.budget.measure == Budget::Measure::Cosine) {
        json["budget"]["share"] = tuning.budget.share;
    }
}

void from_json(const nlohmann::json& json, Tuning& tuning) {
    const nlohmann::json& budget = json.at("budget");
    tuning = {.budget = {named_among<Budget::Measure>(kBudgetFlags, budget.at("measure")),
                         budget.at("limit"), budget.value("share", 1.0)},
              .met = json.at("met"),
              .frontier = json.at("frontier"),
              .sensitivities = json.at("sensitivities"),
              .search_s = json.at("search_s")};
    if (!json.at("held_out").is_null()) {
        tuning.held_out = json.at("held_out").get<ErrorFigure>();
    }
}

std::shared_ptr<const Tuning> tuning_of(const storage::Profile& profile) {
    return saved_result<Tuning>(profile, kTuningKey);
}

}  // namespace opscope::profiler
