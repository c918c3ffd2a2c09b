#include "profiler/worker/phases.h"

#include <array>

namespace opscope::profiler {

// Where a node became several operators, the one with the most work stands for it.
void mark_phases(std::span<storage::Operator> operators,
                 std::span<const engine::SourceNode> nodes) {
    constexpr std::array kNames{"forward", "loss", "backward", "update"};
    const auto weight = [&](int id) {
        return std::pair(!operators[id].conversion, operators[id].flops);
    };
    std::vector<int> doers(nodes.size(), -1);
    for (int id = 0; id < std::ssize(operators); ++id) {
        storage::Operator& op = operators[id];
        const engine::SourceNode& first = nodes[op.nodes.front()];
        op.phase = kNames[static_cast<size_t>(first.phase)];
        op.forward = first.forward < 0 ? -1 : doers[first.forward];
        for (const int node : op.nodes) {
            if (doers[node] < 0 || weight(doers[node]) < weight(id)) {
                doers[node] = id;
            }
        }
    }
}

}  // namespace opscope::profiler
