// What is derived from a build's graph: live memory, modules, groups and the waterfall.
#include <gmock/gmock.h>

#include <numeric>

#include "profiler/analysis/breakdown.h"
#include "profiler/analysis/dataflow.h"
#include "profiler/analysis/differences.h"
#include "profiler/analysis/modules.h"
#include "tests/profiler/synthetic.h"

namespace opscope::profiler {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(Dataflow, TensorsTakeTheWidthOfTheirType) {
    EXPECT_EQ(tensor_bytes({"", "bf16", {3, 5}}), 30);
    EXPECT_EQ(tensor_bytes({"", "f8e4m3fn", {3, 5}}), 15);
    EXPECT_EQ(tensor_bytes({"", "i4", {3, 5}}), 8);
    EXPECT_EQ(tensor_bytes({"", "bool", {}}), 1);
    EXPECT_EQ(tensor_bytes({"", "f32", {-1, 5}}), 0);
}

// Counts references as an allocator would, one operator after the other.
TEST(Dataflow, LiveBytesAreThoseOfAnAllocator) {
    for (uint64_t seed = 0; seed < 50; ++seed) {
        std::mt19937_64 random(seed);
        storage::Build build;
        std::vector<std::vector<size_t>> reads;
        std::vector<int> readers(30);
        for (size_t op = 0; op < readers.size(); ++op) {
            storage::Operator made{.implementation =
                                       op > 0 && random() % 4 == 0 ? "view" : "kernel"};
            reads.emplace_back(op == 0 ? 0 : 1 + random() % 2);
            for (size_t& source : reads.back()) {
                source = random() % op;
                ++readers[source];
                made.inputs.push_back(build.operators[source].outputs[0]);
            }
            made.outputs = {{std::to_string(op), "u8", {static_cast<int64_t>(1 + random() % 999)}}};
            build.operators.push_back(made);
        }
        double held = 0;
        std::vector<double> expected;
        std::vector<std::shared_ptr<void>> buffers;
        for (const storage::Operator& op : build.operators) {
            const std::vector<size_t>& sources = reads[buffers.size()];
            if (op.implementation == "view") {
                buffers.push_back(buffers[sources[0]]);
            } else {
                const auto bytes = static_cast<double>(op.outputs[0].shape[0]);
                held += bytes;
                buffers.emplace_back(nullptr, [&held, bytes](void*) { held -= bytes; });
            }
            expected.push_back(held);
            for (const size_t source : sources) {
                if (--readers[source] == 0) {
                    buffers[source].reset();
                }
            }
        }
        const LiveMemory memory = live_memory(build);
        EXPECT_EQ(memory.bytes, expected) << seed;
        double listed = 0;
        for (const Lifetime& life : memory.at_peak) {
            listed += life.bytes;
        }
        EXPECT_EQ(listed, std::ranges::max(expected)) << seed;
    }
}

TEST(Dataflow, AGenerationsPhasesFollowEachOther) {
    storage::Build build;
    for (const int64_t turn : {0, 1}) {
        for (const std::string phase : {"prefill", "decode"}) {
            storage::Operator& op = build.operators.emplace_back();
            op.phase = phase;
            op.inputs = {{phase + std::to_string(turn - 1)}};
            op.outputs = {{phase + std::to_string(turn), "u8", {phase == "decode" ? 1 : 100}}};
        }
    }
    const LiveMemory memory = live_memory(build);
    EXPECT_EQ(memory.order, (std::vector{0, 2, 1, 3}));
    EXPECT_EQ(memory.bytes, (std::vector<double>{100, 1, 200, 2}));
    EXPECT_EQ(memory.at_peak.size(), 2);
}

TEST(Modules, PathsComeFromNamesWeightsAndNeighbours) {
    storage::Build build =
        chain_build("b", {"/encoder/layer.0/MatMul", "node_linear_1", "node_relu", "node_linear_2",
                          "stage1_unit2_conv", "Conv_12", "void f<a.b>(int)"});
    build.nodes[1].tensors = {"linear_1", "blocks.3.fc1.weight"};
    build.nodes[3].tensors = {"blocks.3.fc2.bias"};
    EXPECT_THAT(module_paths(build),
                ElementsAre(ElementsAre("encoder", "layer.0"), ElementsAre("blocks.3", "fc1"),
                            ElementsAre("blocks.3"), ElementsAre("blocks.3", "fc2"),
                            ElementsAre("stage1", "unit2"), IsEmpty(), IsEmpty()));
}

TEST(Modules, AFoldedGraphHoldsEveryItemOnce) {
    for (uint64_t seed = 0; seed < 30; ++seed) {
        std::mt19937_64 random(seed);
        std::vector<ModulePath> paths(1 + random() % 400);
        for (ModulePath& path : paths) {
            path.resize(random() % 4);
            std::ranges::generate(path, [&] { return std::to_string(random() % (1 + seed)); });
        }
        const std::vector<Module> tree = module_tree(paths, 8);
        std::set<int> open;
        for (int id = 0; id < std::ssize(tree); ++id) {
            EXPECT_LE(tree[id].children.size() + tree[id].own.size(), 8U);
            open.insert(random() % 2 == 0 ? id : 0);
        }
        std::vector<int> seen(paths.size());
        for (const Box& box : fold_graph(tree, open, {}).boxes) {
            for (const int item : box.module < 0 ? std::vector{box.item} : tree[box.module].items) {
                ++seen[item];
            }
        }
        EXPECT_THAT(seen, testing::Each(1)) << seed;
        EXPECT_LE(fold_graph(tree, modules_to_open(tree, 20), {}).boxes.size(), 20U);
    }
}

TEST(Breakdown, TheWaterfallLeadsFromOneTotalToTheOther) {
    const std::vector<std::string> names{"a/x", "a/y", "b/x", "b/y", "c"};
    storage::Case model_case{.builds = {chain_build("old", names), chain_build("new", names)}};
    add_trials(model_case.builds[0], {1e6, 1e6, 2e6, 1e6, 5e6}, 8, 1e-4, 1);
    add_trials(model_case.builds[1], {3e6, 2e6, 1e6, 1e6, 5.5e6}, 8, 1e-4, 2);
    const Comparison comparison = compare({&model_case, model_case.builds.data(), "old"},
                                          {&model_case, &model_case.builds[1], "new"}, 0.01);
    const std::vector<RowGroup> groups = break_down(comparison, Breakdown::Module);
    EXPECT_NEAR(*groups[0].total.change.ratio, 2.5, 1e-3);
    EXPECT_EQ(groups[1].total.change.verdict, Verdict::Faster);

    const std::vector<WaterfallStep> steps = waterfall(comparison, groups, 1);
    const std::vector<std::pair<std::string, double>> expected{
        {"old", 10}, {"a", 13}, {"3 other operators", 12.5}, {"remainder", 12.5}, {"new", 12.5}};
    ASSERT_EQ(steps.size(), expected.size());
    for (size_t i = 0; i < steps.size(); ++i) {
        EXPECT_EQ(steps[i].name, expected[i].first);
        EXPECT_NEAR(steps[i].to_ms, expected[i].second, 0.01);
    }
    EXPECT_NEAR(steps[3].to_ms - steps[3].from_ms, *comparison.remainder_ms, 1e-9);
}

TEST(Breakdown, AGroupsIntervalIsAroundItsSumsAndCoversTheTruth) {
    constexpr int kRepeats = 300;
    const std::vector<std::string> names{"a", "b", "c", "d"};
    for (const bool paired : {true, false}) {
        int covered = 0;
        for (uint64_t seed = 0; seed < kRepeats; ++seed) {
            storage::Case model_case{
                .builds = {chain_build("old", names), chain_build("new", names)}};
            add_trials(model_case.builds[0], {1e6, 4e6, 2e6, 1e6}, 8, 0.1, 2 * seed);
            add_trials(model_case.builds[1], {5e6, 4e6, 1e6, 2e6}, 8, 0.1, 2 * seed + 1);
            const storage::Case other = model_case;
            const Comparison comparison =
                compare({&model_case, model_case.builds.data()},
                        {paired ? &model_case : &other, &other.builds[1]}, 0.01, /*drift=*/0);
            const OperatorRow sum = merge_rows(comparison, {0, 1, 2, 3}, "all");
            ASSERT_NEAR(*sum.change.ratio, *sum.candidate_ms / *sum.baseline_ms, 1e-9);
            covered += sum.change.interval->low <= 1.5 && 1.5 <= sum.change.interval->high ? 1 : 0;
        }
        // Three standard deviations around 95%.
        EXPECT_NEAR(covered, 0.95 * kRepeats, 3 * std::sqrt(kRepeats * 0.95 * 0.05)) << paired;
    }
}

TEST(Differences, AShortenedListStillShowsWhatDiffers) {
    storage::Build before = chain_build("k", {"a", "b", "c", "d", "e", "f", "g"});
    for (int op = 0; op < 7; ++op) {
        before.operators[op].outputs[0].shape = {op + 1};
    }
    storage::Build after = before;
    after.operators[6].outputs[0].shape = {99};
    Match all{std::vector<int>(7)};
    std::iota(all.baseline.begin(), all.baseline.end(), 0);
    all.candidate = all.baseline;
    std::vector<Aspect> aspects = aspects_of({{nullptr, &before}, {nullptr, &after}}, all);
    std::erase_if(aspects, [](const Aspect& aspect) { return !aspect.differs(); });
    ASSERT_EQ(aspects.size(), 1U);
    EXPECT_EQ(aspects[0].name, "Shapes");
    EXPECT_THAT(aspects[0].candidate, testing::StartsWith("→ 99\n"));
}

}  // namespace
}  // namespace opscope::profiler
