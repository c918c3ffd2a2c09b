#include "profiler/explain/suspects.h"

#include <algorithm>
#include <cmath>

namespace opscope::profiler {
namespace {

double movement(const Comparison& comparison, const Suspect& suspect) {
    return std::abs(rows_change_ms(comparison, suspect.whole().rows));
}

// Keeps those that lead apart, and gives the share of all movement that they have.
double pool_the_rest(const Comparison& comparison, std::vector<Suspect>& suspects) {
    constexpr double kLeastShare = 0.04;
    std::multimap<double, Suspect, std::greater<>> by_movement;
    double all = 0;
    for (Suspect& suspect : std::exchange(suspects, {})) {
        const double moved = movement(comparison, suspect);
        all += moved;
        by_movement.emplace(moved, std::move(suspect));
    }
    Suspect rest{.mixed = true};
    double leading = 0;
    for (auto& [moved, suspect] : by_movement) {
        if (by_movement.size() <= kMostHybrids ||
            (suspects.size() + 1 < kMostHybrids && moved > kLeastShare * all)) {
            leading += moved;
            suspects.push_back(std::move(suspect));
        } else {
            std::ranges::move(suspect.parts, std::back_inserter(rest.parts));
        }
    }
    if (!rest.parts.empty()) {
        suspects.push_back(std::move(rest));
    }
    return all > 0 ? leading / all : 0;
}

}  // namespace

NodeChange Suspect::whole() const {
    NodeChange all{.obstacle = parts.front().obstacle};
    for (const NodeChange& part : parts) {
        all.add(part);
    }
    return all;
}

double rows_change_ms(const Comparison& comparison, const std::set<int>& rows) {
    double sum = 0;
    for (const int row : rows) {
        sum += comparison.rows[row].change_ms();
    }
    return sum;
}

std::vector<Suspect> choose_suspects(const Comparison& comparison,
                                     std::vector<NodeChange> changes) {
    constexpr double kMostOfIt = 0.6;
    std::vector<Suspect> singles;
    std::map<std::string, Suspect> types;
    std::map<std::string, Suspect> blocked;
    for (NodeChange& change : changes) {
        if (!change.obstacle.empty()) {
            blocked[change.obstacle].parts.push_back(std::move(change));
            continue;
        }
        types[change.rows.empty() ? "" : comparison.rows[*change.rows.begin()].type]
            .parts.push_back(change);
        singles.push_back({{std::move(change)}});
    }
    const size_t count = singles.size();
    std::vector<Suspect> suspects = std::move(singles);
    if (pool_the_rest(comparison, suspects) < kMostOfIt && count > kMostHybrids) {
        suspects.clear();
        for (auto& [type, suspect] : types) {
            suspects.push_back(std::move(suspect));
        }
        pool_the_rest(comparison, suspects);
    }
    for (auto& [obstacle, suspect] : blocked) {
        suspects.push_back(std::move(suspect));
    }
    return suspects;
}

}  // namespace opscope::profiler
