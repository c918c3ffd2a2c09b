#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

TEST(Eager, ATensorLivesFromItsOperatorToItsLastReader) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {1024});
    const ValueId early = net.add("Tanh", "early", {x});
    const ValueId view = net.add("Reshape", "view", {early, net.list({1, 1024})});
    const ValueId middle = net.add("Neg", "middle", {net.add("Exp", "brief", {early})});
    const Graph graph =
        net.finish({net.add("Abs", "last", {net.add("Add", "sum", {middle, view})})});
    const Tensors inputs = seeded_inputs(graph);
    Session session(graph, {.eager = true}, inputs);
    Plan& plan = session.plan();
    EXPECT_EQ(plan.arena_bytes(), 0);
    ASSERT_THAT(step_types(session), ElementsAre("Tanh", "Reshape", "Exp", "Neg", "Add", "Abs"));

    // After each step, a mark for each step whose result has memory.
    for (int run = 0; run < 2; ++run) {
        std::vector<std::string> alive;
        for (size_t step = 0; step < plan.steps().size(); ++step) {
            plan.run_step(step);
            std::string& marks = alive.emplace_back();
            for (const Node& node : plan.graph().nodes) {
                marks += plan.tensor(node.outputs[0]).exists() ? '#' : '.';
            }
        }
        EXPECT_THAT(alive, ElementsAre("#.....", "##....", "###...", ".###..", ".#.##.", "....##"));
    }
    std::vector<double> expected;
    for (const double value : inputs[0].tensor.to_doubles()) {
        expected.push_back(std::exp(std::tanh(value)) - std::tanh(value));
    }
    EXPECT_LT(relative_error(plan.outputs()[0].tensor, expected), 1e-6);
}

}  // namespace
}  // namespace opscope::engine
