#include "profiler/report/explanation.h"

#include <array>

#include "profiler/report/saved_result.h"

namespace opscope::profiler {
namespace {

constexpr auto kCauseKinds = std::to_array<std::string_view>({"cause", "knock-on", "undecided"});

}  // namespace

std::string_view name_of(Cause::Kind verdict) {
    return kCauseKinds[static_cast<size_t>(verdict)];
}

double Explanation::explained() const {
    double sum = 0;
    for (const Cause& cause : causes) {
        sum += cause.verdict == Cause::Kind::Cause ? cause.share : 0;
    }
    return sum;
}

void to_json(nlohmann::json& json, const Cause& cause) {
    json = {{"nodes", cause.nodes},
            {"keys", cause.keys},
            {"ms", cause.ms},
            {"low", cause.low ? nlohmann::json(*cause.low) : nlohmann::json()},
            {"high", cause.high ? nlohmann::json(*cause.high) : nlohmann::json()},
            {"share", cause.share},
            {"verdict", name_of(cause.verdict)},
            {"reason", cause.reason}};
}

void from_json(const nlohmann::json& json, Cause& cause) {
    cause = {.nodes = json.at("nodes"),
             .keys = json.at("keys"),
             .ms = json.at("ms"),
             .share = json.at("share"),
             .verdict = named_among<Cause::Kind>(kCauseKinds, json.at("verdict")),
             .reason = json.at("reason")};
    if (!json.at("low").is_null()) {
        cause.low = json.at("low").get<double>();
        cause.high = json.at("high").get<double>();
    }
}

void to_json(nlohmann::json& json, const Explanation& explanation) {
    json = {{"baseline", explanation.baseline},
            {"candidate", explanation.candidate},
            {"causes", explanation.causes},
            {"cleared", explanation.cleared},
            {"hybrids", explanation.hybrids}};
}

void from_json(const nlohmann::json& json, Explanation& explanation) {
    explanation = {json.at("baseline"), json.at("candidate"), json.at("causes"), json.at("cleared"),
                   json.at("hybrids")};
}

std::shared_ptr<const Explanation> explanation_of(const storage::Profile& profile) {
    return saved_result<Explanation>(profile, kExplanationKey);
}

}  // namespace opscope::profiler
