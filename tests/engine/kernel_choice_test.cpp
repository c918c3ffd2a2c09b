// Choosing among kernels that the estimate cannot tell apart.
#include "engine/cpu/choice.h"
#include "engine/runtime/kernel_timing.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

class KernelChoice : public testing::Test {
protected:
    void SetUp() override { own::kernel_choices() = {}; }
    void TearDown() override { own::kernel_choices() = {}; }
};

// Winograd's two tiles are close for the first layer, and the library is for the others.
Graph close_layers() {
    Builder net;
    ValueId x = fixed_input(net, "x", {1, 64, 11, 11});
    for (const auto& [side, groups] :
         {std::pair<int64_t, int64_t>{3, 1}, {3, 4}, {7, 64}, {5, 1}}) {
        const std::string name = fmt::format("conv{}.{}", side, groups);
        const ValueId weights = net.weight(name + ".w", {64, 64 / groups, side, side}, 0, 0.05F);
        x = net.add("Conv", name, {x, weights},
                    {{{"group", groups}, {"pads", Shape(4, side / 2)}}});
        x = net.add("Relu", name + ".out", {x});
    }
    return net.finish({x});
}

std::vector<std::string> layer_kernels(const Session& session) {
    std::vector<std::string> names;
    for (size_t step = 0; step < session.plan().steps().size(); ++step) {
        if (session.plan().graph().nodes[step].type() == "Conv") {
            names.push_back(session.plan().steps()[step].kernel.implementation);
        }
    }
    return names;
}

TEST_F(KernelChoice, EveryCandidateRunsWhenChosenAndGivesTheSameResults) {
    const Graph graph = close_layers();
    const Tensors inputs = seeded_inputs(graph);
    const Tensors expected = outputs_of(graph, {.kernels = Kernels::Library}, inputs);
    const std::vector<std::string> estimated =
        layer_kernels(Session(graph, {.threads = 1}, inputs));
    const auto open = own::kernel_choices().open;
    ASSERT_FALSE(open.empty());
    for (const auto& [key, choice] : open) {
        for (const own::Method method : std::span(choice.candidates).subspan(1)) {
            own::kernel_choices() = {{{key, std::string(own::method_name(method))}}};
            Session session(graph, {.threads = 1}, inputs);
            EXPECT_NE(layer_kernels(session), estimated);
            EXPECT_FALSE(own::kernel_choices().open.contains(key));
            EXPECT_LT(
                relative_error(outputs_of(session)[0].tensor, expected[0].tensor.to_doubles()),
                1e-5);
            EXPECT_EQ(layer_kernels(Session(graph, {.fusion = false, .threads = 1}, inputs)),
                      layer_kernels(session));
            const Session own_only(graph, {.threads = 1, .kernels = Kernels::Own}, inputs);
            EXPECT_THAT(layer_kernels(own_only), testing::Each(testing::StartsWith("simd:")));
        }
    }
}

TEST_F(KernelChoice, AMethodThatDoesNotFitIsPassedOver) {
    const Graph graph = close_layers();
    const Tensors inputs = seeded_inputs(graph);
    const std::vector<std::string> estimated = layer_kernels(Session(graph, {}, inputs));
    for (const char* name : {"pairs", "depthwise", "unheard of"}) {
        for (const auto& [key, choice] : own::kernel_choices().open) {
            own::kernel_choices().chosen[key] = name;
        }
        EXPECT_EQ(layer_kernels(Session(graph, {}, inputs)), estimated);
    }
}

TEST_F(KernelChoice, AllOpenProblemsAreSettledWithOrWithoutTime) {
    const Graph graph = close_layers();
    const Tensors inputs = seeded_inputs(graph);
    Session estimated(graph, {.threads = 1}, inputs);
    const auto open = own::kernel_choices().open;
    std::set<std::vector<std::string>> raced{layer_kernels(estimated)};
    const auto make = [&] {
        auto session = std::make_unique<Session>(graph, Options{.threads = 1}, inputs);
        EXPECT_TRUE(raced.insert(layer_kernels(*session)).second);
        return session;
    };
    for (const bool has_time : {false, true}) {
        const SettledKernels settled =
            settle_kernels(estimated.plan(), make, 0.01, has_time ? 1e6 : 0);
        EXPECT_EQ(raced.size() > 1, has_time);
        EXPECT_EQ(settled.chosen.size(), open.size());
        const bool changed = std::ranges::any_of(open, [&](const auto& entry) {
            return settled.chosen.at(entry.first) != own::method_name(entry.second.candidates[0]);
        });
        EXPECT_EQ(settled.changed, changed);
        EXPECT_TRUE(has_time || !changed);
        EXPECT_TRUE(own::kernel_choices().chosen.empty());
    }
}

TEST_F(KernelChoice, OnlyAClearLeadDisplacesTheEstimate) {
    const std::vector<double> first{100, 104, 101, 102};
    EXPECT_EQ(clear_winner({first, {90, 91, 90, 140}}), 1);
    EXPECT_EQ(clear_winner({first, {90, 91, 90, 92}, {80, 85, 82, 81}}), 2);
    EXPECT_EQ(clear_winner({first, {97, 97, 98, 97}}), 0);
    EXPECT_EQ(clear_winner({first, {70, 110, 90, 120}}), 0);
    EXPECT_EQ(clear_winner({{100, 200, 200, 200}, {99, 99, 99, 99}}), 0);
}

}  // namespace
}  // namespace opscope::engine
