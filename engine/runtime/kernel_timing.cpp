// The nth plan has the nth candidate for every open problem. The plans run in turn, and each group
// of layers takes the candidates of the plan in which it was fastest.
#include "engine/runtime/kernel_timing.h"

#include <algorithm>
#include <numeric>

#include "common/clock.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/cpu/choice.h"
#include "engine/runtime/event_log.h"

namespace opscope::engine {
namespace {

using OpenChoices = std::map<std::string, own::OpenChoice>;
using PlanTimes = std::vector<std::vector<double>>;

constexpr int kLeastRounds = 3;
constexpr int kMostRounds = 8;
// A shorter run finds in the caches what the other plans have left there, so another comes first.
constexpr double kSelfWarmingSeconds = 0.02;

std::string method_in_plan(const own::OpenChoice& choice, size_t plan) {
    return std::string(
        own::method_name(choice.candidates[plan < choice.candidates.size() ? plan : 0]));
}

// Source nodes that are judged together, since they share a problem, or a step of some plan.
class LayerGroups {
public:
    template <typename Sources>
    void join(const Sources& sources) {
        for (const int source : sources) {
            if (const int a = of(source), b = of(*sources.begin()); a != b) {
                parents_[std::max(a, b)] = std::min(a, b);
            }
        }
    }

    [[nodiscard]] int of(int source) const {
        while (parents_.contains(source)) {
            source = parents_.at(source);
        }
        return source;
    }

private:
    std::map<int, int> parents_;
};

// A layer is charged for the Cast after it, which another kernel may spare.
std::vector<int> groups_of_steps(const Graph& graph, const LayerGroups& groups) {
    std::vector<int> of_steps;
    std::map<ValueId, int> of_values;
    for (const Node& node : graph.nodes) {
        int group = node.sources.empty() ? -1 : groups.of(node.sources[0]);
        if (node.conversion && node.op == "Cast" && of_values.contains(node.inputs[0])) {
            group = of_values[node.inputs[0]];
        }
        of_steps.push_back(of_values[node.outputs[0]] = group);
    }
    return of_steps;
}

class Race {
public:
    Race(std::vector<Plan*> plans, const OpenChoices& open) : plans_(std::move(plans)) {
        for (const auto& [key, choice] : open) {
            groups_.join(choice.sources);
        }
        for (const Plan* plan : plans_) {
            for (const Node& node : plan->graph().nodes) {
                groups_.join(node.sources);
            }
        }
        for (const Plan* plan : plans_) {
            step_groups_.push_back(groups_of_steps(plan->graph(), groups_));
        }
        for (const auto& [key, choice] : open) {
            times_[group_of(choice)].resize(plans_.size());
        }
    }

    void run_round(bool warms_up) {
        for (size_t plan = 0; plan < plans_.size(); ++plan) {
            EventLog log(*plans_[plan]);
            for (int run = warms_up ? 0 : 1; run < 2; ++run) {
                log.run();
            }
            std::map<int, double> sums;
            for (const Event& event : log.events()) {
                sums[step_groups_[plan][event.step]] +=
                    static_cast<double>(event.end_ns - event.start_ns);
            }
            for (auto& [group, times] : times_) {
                times[plan].push_back(sums[group]);
            }
        }
    }

    [[nodiscard]] size_t winner(const own::OpenChoice& choice) const {
        return clear_winner(times_.at(group_of(choice)));
    }

private:
    [[nodiscard]] int group_of(const own::OpenChoice& choice) const {
        return groups_.of(*choice.sources.begin());
    }

    std::vector<Plan*> plans_;
    LayerGroups groups_;
    std::vector<std::vector<int>> step_groups_;  // for each plan
    std::map<int, PlanTimes> times_;             // by group
};

// It leaves the process's choices, and the time of its checks, as they were.
std::unique_ptr<Session> with_candidates(const OpenChoices& open, size_t plan,
                                         const std::function<std::unique_ptr<Session>()>& make) {
    const own::KernelChoices before = own::kernel_choices();
    const int64_t checking_ns = kernel_verdicts().checking_ns;
    for (const auto& [key, choice] : open) {
        own::kernel_choices().chosen[key] = method_in_plan(choice, plan);
    }
    std::unique_ptr<Session> session = make();
    own::kernel_choices() = before;
    kernel_verdicts().checking_ns = checking_ns;
    return session;
}

}  // namespace

// It must be ahead in three of four rounds, and its least time must save a twentieth.
size_t clear_winner(const PlanTimes& times) {
    size_t winner = 0;
    double least = 0.95 * std::ranges::min(times[0]);
    for (size_t plan = 1; plan < times.size(); ++plan) {
        const size_t ahead = std::transform_reduce(
            times[plan].begin(), times[plan].end(), times[0].begin(), size_t{0}, std::plus{},
            [](double a, double b) { return a < b ? 1 : 0; });
        const double time = std::ranges::min(times[plan]);
        if (4 * ahead >= 3 * times[0].size() && time < least) {
            least = time;
            winner = plan;
        }
    }
    return winner;
}

SettledKernels settle_kernels(Plan& estimated,
                              const std::function<std::unique_ptr<Session>()>& make,
                              double load_seconds, double seconds) {
    const OpenChoices open = own::kernel_choices().open;
    SettledKernels settled;
    size_t count = 1;
    for (const auto& [key, choice] : open) {
        settled.chosen[key] = method_in_plan(choice, 0);
        count = std::max(count, choice.candidates.size());
    }
    if (count == 1 || load_seconds * static_cast<double>(count) > seconds) {
        return settled;
    }
    const int64_t start = now_ns();
    estimated.run();
    const bool warms_up = seconds_since(start) < kSelfWarmingSeconds;
    const double round_seconds =
        seconds_since(start) * (warms_up ? 2 : 1) * static_cast<double>(count);
    if (load_seconds * static_cast<double>(count) + kLeastRounds * round_seconds > seconds) {
        return settled;
    }

    std::vector<std::unique_ptr<Session>> sessions;
    std::vector<Plan*> plans{&estimated};
    while (plans.size() < count) {
        plans.push_back(&sessions.emplace_back(with_candidates(open, plans.size(), make))->plan());
        plans.back()->run();  // the first run touches its memory
    }
    Race race(plans, open);
    const auto has_winner = [&](const auto& entry) { return race.winner(entry.second) != 0; };
    for (int round = 0; round < kLeastRounds ||
                        (round < kMostRounds && seconds_since(start) + round_seconds < seconds &&
                         std::ranges::any_of(open, has_winner));
         ++round) {
        race.run_round(warms_up);
    }
    for (const auto& [key, choice] : open) {
        const std::string method = method_in_plan(choice, race.winner(choice));
        settled.changed = std::exchange(settled.chosen[key], method) != method || settled.changed;
    }
    return settled;
}

}  // namespace opscope::engine
