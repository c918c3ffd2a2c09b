// Histories whose true course is known, as a CI service with changing machines would record them.
#pragma once

#include <cmath>
#include <functional>
#include <numeric>

#include "storage/history/history.h"
#include "tests/support.h"

namespace opscope::profiler {

enum class Pairing : uint8_t { Parent, Pinned, Unpaired };

struct Simulation {
    Pairing pairing = Pairing::Parent;
    int commits = 200;
    /// The logarithm of the true time at a commit, from 0 for the first one's parent. The operator
    /// "op2", which takes a quarter of the time, has all of the change.
    std::function<double(int)> level = [](int) { return 0.0; };
    /// Each machine's standard error of a paired ratio lies between these.
    double calmest = 0.001;
    double loudest = 0.003;
    /// A bias of each recording that its trials do not show, as a share of its standard error.
    double hidden = 0;
};

inline std::string commit_name(int commit) {
    return "c" + std::to_string(commit);
}

/// Five machines, whose speeds differ by up to 2.7 times, take turns of five commits on average. On
/// each, a change has its own size, within a fifth of the true one.
inline std::vector<storage::HistoryEntry> simulated_history(const Simulation& plan, uint64_t seed) {
    struct Machine {
        double ms, error, response;
    };
    Dice dice(seed);
    const auto uniform = [&](double low, double high) {
        return std::uniform_real_distribution(low, high)(dice.engine());
    };
    std::vector<Machine> machines(5);
    for (Machine& machine : machines) {
        machine = {10 * std::exp(uniform(-0.5, 0.5)), uniform(plan.calmest, plan.loudest),
                   uniform(0.8, 1.2)};
    }
    const bool is_paired = plan.pairing != Pairing::Unpaired;
    std::vector<storage::HistoryEntry> entries;
    int64_t place = 0;
    for (int commit = 1; commit <= plan.commits; ++commit) {
        place = dice.chance(0.2) ? (place + dice.between(1, 4)) % 5 : place;
        const Machine& machine = machines[place];
        const int trials = static_cast<int>(dice.between(8, 24));
        const int base = plan.pairing == Pairing::Parent ? commit - 1 : 0;
        const double busy = std::exp(dice.normal(0.03));  // which a paired ratio does not feel
        const auto reading = [&](const char* kind, const std::string& name, double before,
                                 double after, double error) {
            const double shown =
                error * std::sqrt(std::chi_squared_distribution(trials - 1.0)(dice.engine()) /
                                  (trials - 1));
            after *= std::exp(dice.normal(error * std::hypot(1, plan.hidden)));
            return storage::Reading{kind,  name,
                                    "",    is_paired ? std::optional(before) : std::nullopt,
                                    after, after * shown};
        };
        const double ms = machine.ms * busy;
        const double before = std::expm1(plan.level(base) * machine.response);
        const double after = std::expm1(plan.level(commit) * machine.response);
        storage::Measurement measurement{
            .model = "m.onnx",
            .baseline = {is_paired ? "base" : "", commit_name(base)},
            .candidate = {"change", commit_name(commit)},
            .machine = "machine " + std::to_string(place),
            .trials = trials,
            .readings = {reading("time", "", ms * (1 + before), ms * (1 + after), machine.error),
                         reading("memory", "", 1e8, 1e8, 0.002)}};
        for (int op = 0; op < 4; ++op) {
            const double own = op == 2 ? 1 : 0;
            measurement.readings.push_back(reading("operator", "op" + std::to_string(op),
                                                   ms * (0.25 + own * before),
                                                   ms * (0.25 + own * after), 2 * machine.error));
        }
        entries.push_back(
            {.id = commit, .commit = commit_name(commit), .measurements = {measurement}});
    }
    return entries;
}

}  // namespace opscope::profiler
