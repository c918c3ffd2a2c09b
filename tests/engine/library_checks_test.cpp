// The checks of libraries' kernels, on kernels with planted faults.
#include "engine/cpu/checks/probes.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/cpu/libraries.h"
#include "tests/engine/support.h"

namespace opscope::engine {
namespace {

// Another kernel takes a refused one's place, so no other test would notice a library's fault, a
// wrong call of one, or a false alarm.
class NoKernelWasRefused final : public testing::Environment {
    void TearDown() override {
        EXPECT_THAT(kernel_verdicts().is_right, testing::Each(testing::Pair(testing::_, true)));
    }
};

// NOLINTNEXTLINE(*-throwing-static-initialization): as GoogleTest registers its tests
const auto* const kWatchOfKernels = testing::AddGlobalTestEnvironment(new NoKernelWasRefused);

class LibraryChecks : public testing::Test {
protected:
    void SetUp() override { before_ = std::exchange(kernel_verdicts(), {}); }
    void TearDown() override { kernel_verdicts() = before_; }

private:
    KernelVerdicts before_;
};

// Each spoils a result of `count` elements, or the memory around it.
using PlantedFault = void (*)(const Buffers& io, int64_t count, int64_t at);

constexpr auto kPlantedFaults = std::to_array<PlantedFault>({
    [](const Buffers& io, int64_t, int64_t at) { io.out<float>()[at] += 0.05F; },
    [](const Buffers& io, int64_t, int64_t at) { io.out<float>()[at] = NAN; },
    [](const Buffers& io, int64_t count, int64_t) { io.out<float>()[count] = 0; },
    [](const Buffers& io, int64_t, int64_t at) { io.out<float>()[at] += 0 * io.in<float>(0)[-1]; },
    [](const Buffers& io, int64_t count, int64_t) {
        std::rotate(io.out<float>(), io.out<float>() + 1, io.out<float>() + count);
    },
});

template <typename Problem>
void expect_faults_found(const Kernel& sound, const Problem& problem, int64_t count, Dice& dice) {
    EXPECT_TRUE(is_right(sound, problem));
    for (const PlantedFault& fault : kPlantedFaults) {
        Kernel faulty = sound;
        faulty.implementation = fmt::format("fault {}", &fault - kPlantedFaults.data());
        faulty.run = [&, at = dice.between(0, count - 1)](const Buffers& io) {
            sound.run(io);
            fault(io, count, at);
        };
        EXPECT_FALSE(is_right(faulty, problem)) << faulty.implementation;
    }
}

Epilogue epilogue_by(Dice& dice) {
    using Kind = Activation::Kind;
    return {dice.chance(0.5), dice.chance(0.5), {dice.chance(0.5) ? Kind::Gelu : Kind::None}};
}

TEST_F(LibraryChecks, OneWrongElementOfAProductIsFound) {
    for (int seed = 0; seed < 30; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const Product problem{.rows = dice.between(1, 9),
                              .depth = dice.between(1, 60),
                              .columns = dice.between(8, 20),
                              .a_batch = {dice.between(1, 2), 1, 2},
                              .b_batch = {1, 3, dice.between(1, 2)},
                              .a_transposed = dice.chance(0.5),
                              .b_transposed = dice.chance(0.5),
                              .epilogue = epilogue_by(dice)};
        expect_faults_found(openblas::product(problem, {}), problem,
                            problem.a_batch[0] * 6 * problem.rows * problem.columns, dice);
    }
}

TEST_F(LibraryChecks, OneWrongElementOfAConvolutionIsFound) {
    for (int seed = 0; seed < 30; ++seed) {
        SCOPED_TRACE(seed);
        Dice dice(seed);
        const int64_t groups = dice.between(1, 3);
        const int64_t side = dice.between(2, 6);
        const WindowAxis axis{side, side, 3, 1, 1, 1, 1};
        Convolution problem{.batch = 2,
                            .in_channels = groups * dice.between(1, 4),
                            .out_channels = groups * dice.between(1, 4),
                            .groups = groups,
                            .window = {{axis, axis, axis}, 3},
                            .epilogue = epilogue_by(dice)};
        problem.weights =
            random_floats({problem.out_channels, problem.in_channels / groups, 27}, seed, 0, 0.2F);
        expect_faults_found(openblas::convolution(problem, {}), problem,
                            2 * side * side * side * problem.out_channels, dice);
    }
}

TEST_F(LibraryChecks, AnIntegerSumThatIsOffByOneIsFound) {
    const Tensor weights({DType::I8, {40, 9}});
    Dice dice(0);
    std::ranges::generate(weights.span<int8_t>(), [&] { return dice.between(-128, 127); });
    for (const DType activations : {DType::U8, DType::I8}) {
        const IntegerProduct problem{5, activations, weights};
        const Kernel sound = panel_integer_product(problem);
        EXPECT_TRUE(is_right(sound, problem));
        const auto off_by_one = [&](const Buffers& io) {
            sound.run(io);
            ++io.out<int32_t>()[17];
        };
        EXPECT_FALSE(is_right({"off by one", off_by_one, sound.scratch_bytes}, problem));
    }
}

TEST_F(LibraryChecks, KernelsDisagreeIfOneLeavesAnElementOut) {
    const auto copying = [](int64_t count) {
        return Kernel{"copy", [=](const Buffers& io) {
                          std::copy_n(io.in<float>(0), count, io.out<float>());
                      }};
    };
    const std::vector<TensorType> types{{DType::F32, {3, 4}}};
    EXPECT_TRUE(agree(copying(12), copying(12), types, types));
    EXPECT_FALSE(agree(copying(11), copying(12), types, types));
}

TEST_F(LibraryChecks, AVerdictIsRecalledAndARefusedKernelIsReplaced) {
    const Product problem{
        .rows = 4, .depth = 8, .columns = 32, .weights = random_floats({8, 32}, 0, 0, 1)};
    const auto chosen = [&] { return backend_of(Options{}.backend).product(problem, {}); };
    std::vector<std::string> names;
    while (!chosen().implementation.starts_with("simd:") && names.size() < 3) {
        const int64_t spent = kernel_verdicts().checking_ns;
        names.push_back(chosen().implementation);
        EXPECT_EQ(kernel_verdicts().checking_ns, spent);
        for (auto& [key, right] : kernel_verdicts().is_right) {
            right = false;
        }
    }
    EXPECT_EQ(names.back(), "openblas:sgemm");
    EXPECT_EQ(chosen().implementation, "simd:tiled_product");
    EXPECT_THAT(kernel_verdicts().refused, testing::UnorderedElementsAreArray(names));
}

}  // namespace
}  // namespace opscope::engine
