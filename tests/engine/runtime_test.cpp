#include "engine/formats/npy.h"
#include "engine/formats/onnx.h"
#include "engine/runtime/arena.h"
#include "engine/runtime/event_log.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

TEST(Arena, LiveBlocksNeverOverlapAndGapsMergeAgain) {
    Dice dice(1);
    ArenaPlanner planner;
    std::map<size_t, size_t> live;
    for (int step = 0; step < 3000; ++step) {
        if (live.empty() || dice.chance(0.51)) {
            const size_t bytes = dice.between(1, 5000);
            ASSERT_TRUE(live.emplace(planner.take(bytes), bytes).second);
        } else {
            const auto victim = std::next(live.begin(), dice.between(0, std::ssize(live) - 1));
            planner.release(victim->first, victim->second);
            live.erase(victim);
        }
        size_t end = 0;
        for (const auto& [offset, bytes] : live) {
            ASSERT_TRUE(offset >= end && offset % 64 == 0 && offset + bytes <= planner.size());
            end = offset + bytes;
        }
    }
    for (const auto& [offset, bytes] : live) {
        planner.release(offset, bytes);
    }
    EXPECT_EQ(planner.take(planner.size()), 0);
}

TEST(Plan, AChainTakesTwoBuffersAndReportsEveryStep) {
    Builder net;
    ValueId x = fixed_input(net, "x", {1024});
    for (int i = 0; i < 20; ++i) {
        x = net.add("Tanh", std::to_string(i), {x});
    }
    const Graph graph = net.finish({x});
    Session session(graph, {}, seeded_inputs(graph));
    EXPECT_EQ(session.plan().arena_bytes(), 2 * 4096);
    EventLog log(session.plan());
    const int64_t latency = log.run();
    const std::vector<Event> events = log.events();
    ASSERT_EQ(events.size(), 20);
    for (int i = 1; i < 20; ++i) {
        EXPECT_EQ(events[i].step, i);
        EXPECT_EQ(events[i].start_ns, events[i - 1].end_ns);
        EXPECT_GT(events[i].end_ns, events[i].start_ns);
    }
    EXPECT_EQ(events.back().end_ns, latency);
}

TEST(Plan, ShapeArithmeticFoldsAwayAndCostsAreCounted) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {2, 3, 4});
    const ValueId batch = net.add("Shape", "batch", {x}, {{{"end", int64_t{1}}}});
    const ValueId shape =
        net.add("Concat", "shape", {batch, net.list({-1})}, {{{"axis", int64_t{0}}}});
    const ValueId flat = net.add("Reshape", "flat", {x, shape});
    const Graph graph =
        net.finish({net.add("MatMul", "y", {flat, net.weight("w", {12, 5}, 0, 1)})});
    const Session session(graph, {}, seeded_inputs(graph));
    ASSERT_THAT(step_types(session), ElementsAre("Reshape", "MatMul"));
    EXPECT_EQ(session.plan().steps()[0].cost.bytes, 0);
    EXPECT_EQ(session.plan().steps()[1].cost.flops, 2 * 2 * 12 * 5);
    EXPECT_EQ(session.plan().steps()[1].cost.bytes, 4 * (24 + 60 + 10));
}

std::string refusal_of_broadcast(const Shape& shape, IndexWidth width) {
    Builder net;
    const Graph graph =
        net.finish({net.add("Expand", "huge", {fixed_input(net, "x", {1}), net.list(shape)})});
    return rejection([&] { Session(graph, {.index = width}, seeded_inputs(graph)); });
}

TEST(Plan, TensorsBeyondTheIndexOrTheMemoryAreRefusedBeforeAllocating) {
    EXPECT_THAT(refusal_of_broadcast({1 << 16, 1 << 15}, IndexWidth::Bits32),
                AllOf(HasSubstr("tensor 'huge'"), HasSubstr("index=64")));
    EXPECT_THAT(refusal_of_broadcast({1 << 25, 1 << 25}, IndexWidth::Bits64),
                HasSubstr("MiB of memory"));
}

TEST(Session, AnInputThatDecidesAShapeCannotBeFedAnew) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {6});
    const Graph graph =
        net.finish({net.add("Reshape", "y", {x, fixed_input(net, "shape", {2}, DType::I64)})});
    Session session(graph, {},
                    {{"x", random_floats({6}, 0, 0, 1)}, {"shape", Tensor::list({2, 3})}});
    const Tensor other = random_floats({6}, 1, 0, 1);
    EXPECT_FALSE(session.accepts({{"x", other}, {"shape", Tensor::list({3, 2})}}));
    const Tensors fitting{{"x", other}, {"shape", Tensor::list({2, 3})}};
    ASSERT_TRUE(session.accepts(fitting));
    session.put(fitting);
    EXPECT_EQ(relative_error(outputs_of(session)[0].tensor, other.to_doubles()), 0);
}

Graph text_model() {
    Builder net;
    const std::vector<Dimension> shape{{{}, "n"}, {{}, "tokens"}};
    const ValueId ids = net.input("ids", DType::I64, shape);
    const ValueId mask = net.input("attention_mask", DType::I32, shape);
    const ValueId rows = net.add(
        "Gather", "rows", {net.weight("table", {50, 4}, 0, 1), net.add("Identity", "same", {ids})});
    return net.finish({net.add("Softmax", "y",
                               {net.add("MatMul", "dense", {rows, net.weight("w", {4, 3}, 0, 1)})}),
                       mask});
}

TEST(Inputs, GeneratedOnesAreValidAndSeeded) {
    const Inputs inputs = make_inputs(text_model(), {});
    const Shape ids = inputs.tensors[0].tensor.to_integers();
    EXPECT_THAT(inputs.tensors[0].tensor.shape(), ElementsAre(1, 128));
    EXPECT_EQ(inputs.guessed, (AxisSizes{{"tokens", 128}}));
    EXPECT_THAT(std::ranges::max(ids), AllOf(testing::Gt(40), testing::Lt(50)));
    EXPECT_EQ(inputs.tensors[1].tensor.to_integers(), Shape(128, 1));
    EXPECT_EQ(make_inputs(text_model(), {}).tensors[0].tensor.to_integers(), ids);
    EXPECT_NE(make_inputs(text_model(), {.seed = 1}).tensors[0].tensor.to_integers(), ids);
}

TEST(Inputs, OneShapeSettlesTheDimensionsThatOthersShare) {
    EXPECT_THAT(make_inputs(text_model(), {.shapes = {{"ids", {3, 9}}}}).tensors[1].tensor.shape(),
                ElementsAre(3, 9));
    EXPECT_THAT(make_inputs(text_model(), {.dims = {{"batch", 4}, {"tokens", 2}}})
                    .tensors[1]
                    .tensor.shape(),
                ElementsAre(4, 2));
    const auto refusal = [](const InputRequest& request) {
        return rejection([&] { make_inputs(text_model(), request); });
    };
    EXPECT_THAT(refusal({.shapes = {{"ids", {3}}}}), HasSubstr("takes [n, tokens]"));
    EXPECT_THAT(refusal({.shapes = {{"id", {3, 9}}}}),
                HasSubstr("inputs are: ids, attention_mask"));
    EXPECT_THAT(refusal({.dims = {{"token", 3}}}), HasSubstr("has: batch, n, tokens"));
    EXPECT_THAT(refusal({.shapes = {{"ids", {3, 9}}}, .dims = {{"tokens", 4}}}),
                HasSubstr("disagrees"));
    EXPECT_THAT(refusal({.shapes = {{"ids", {3, 9}}}, .dims = {{"batch", 4}}}),
                HasSubstr("disagrees"));
}

// Under the sanitizers, this also shows that no damage leads to a bad memory access.
TEST(Formats, ADamagedModelRunsOrIsRefused) {
    const std::string whole = encode_onnx(text_model(), "text");
    const TemporaryFolder folder;
    const auto runs = [&](const std::string& bytes) {
        const fs::path path = folder.path() / "model.onnx";
        write_file(path, bytes, true);
        return rejection([&] {
                   const Graph graph = read_onnx(path);
                   outputs_of(graph, {.threads = 1}, seeded_inputs(graph));
               }) == "nothing was rejected";
    };
    EXPECT_TRUE(runs(whole));
    for (size_t length = 0; length < whole.size(); length += 3) {
        EXPECT_FALSE(runs(whole.substr(0, length))) << length;
    }
    Dice dice(0);
    int survivors = 0;
    for (int attempt = 0; attempt < 600; ++attempt) {
        std::string damaged = whole;
        damaged[dice.between(0, std::ssize(whole) - 1)] = static_cast<char>(dice.between(0, 20));
        survivors += runs(damaged) ? 1 : 0;
    }
    EXPECT_THAT(survivors, AllOf(testing::Gt(0), testing::Lt(600)));
}

TEST(Formats, NumpyFilesComeBackWholeOrAreRefused) {
    const TemporaryFolder folder;
    const fs::path path = folder.path() / "array.npy";
    for (const Tensor& tensor :
         {random_floats({2, 3}, 0, 0, 1), Tensor::scalar(4), Tensor::list({-1})}) {
        const std::string bytes = encode_npy(tensor);
        write_file(path, bytes, true);
        EXPECT_EQ(read_npy(path).type(), tensor.type());
        EXPECT_EQ(read_npy(path).to_doubles(), tensor.to_doubles());
        for (size_t length = 0; length < bytes.size(); ++length) {
            write_file(path, bytes.substr(0, length), true);
            EXPECT_THAT(rejection([&] { read_npy(path); }), HasSubstr("array.npy"));
        }
    }
}

}  // namespace
}  // namespace opscope::engine
