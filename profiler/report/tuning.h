// What `opscope tune` has found, as a profile holds it.
#pragma once

#include <cstdint>
#include <memory>
#include <nlohmann/json_fwd.hpp>

#include "storage/profile.h"

namespace opscope::profiler {

/// The user's measure of error, and how much of it is allowed.
struct Budget {
    enum class Measure : uint8_t { Cosine, Sqnr, Drop, Kl };

    Measure measure = Measure::Cosine;
    double limit = 0;
    double share = 0.95;  ///< of the samples, for which a cosine must hold

    [[nodiscard]] bool is_floor() const {
        return measure == Measure::Cosine || measure == Measure::Sqnr;
    }
    [[nodiscard]] bool allows(double figure) const {
        return is_floor() ? figure >= limit : figure <= limit;
    }
};

/// Its flag without the dashes, such as "min-cosine".
std::string_view name_of(Budget::Measure measure);

/// A figure in a budget's measure, with its 95% interval over samples.
struct ErrorFigure {
    double value = 0;
    double low = 0;
    double high = 0;
    int samples = 0;
};

/// A mix that the search has measured.
struct FrontierPoint {
    double ms = 0;
    ErrorFigure error;    ///< on the search's samples
    bool within = false;  ///< the budget, by a margin for other samples
    bool chosen = false;
    std::map<std::string, int> layers;  ///< how many have each arithmetic
    std::vector<std::string> recipe;    ///< each KEY@PATTERN=VALUE
};

/// What one arithmetic does in one group of layers, while all others are in f32.
struct LayerSensitivity {
    std::vector<std::string> nodes;
    std::string arithmetic;
    double saved_ms = 0;
    double sqnr_db = 0;  ///< of the model's outputs
    bool chosen = false;
};

struct Tuning {
    Budget budget;
    /// Whether a mix keeps the budget on held-out samples, and the recording does not refute its
    /// gain.
    bool met = false;
    std::optional<ErrorFigure> held_out;
    std::vector<FrontierPoint> frontier;          ///< the slowest first; the original is among them
    std::vector<LayerSensitivity> sensitivities;  ///< the most harmful first
    double search_s = 0;

    /// Null if no mix is faster within the budget.
    [[nodiscard]] const FrontierPoint* chosen() const;
};

/// Its entry in `Profile::recording`, and the names of the profile's builds.
inline constexpr const char* kTuningKey = "tuning";
inline constexpr const char* kOriginalBuild = "original";
inline constexpr const char* kTunedBuild = "tuned";

void to_json(nlohmann::json& json, const Tuning& tuning);

/// Null if it has none. Throws if it has one that is damaged.
std::shared_ptr<const Tuning> tuning_of(const storage::Profile& profile);

}  // namespace opscope::profiler
