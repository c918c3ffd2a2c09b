// Every gradient rule on the double, against the CPU's, which finite differences check.
#include <set>

#include "engine/ops/training/backward.h"
#include "tests/cuda/on_the_double.h"
#include "tests/engine/gradient_cases.h"

namespace opscope::engine {
namespace {

TEST_F(OnTheDouble, EveryGradientIsAsOnTheCpu) {
    std::set<std::string> on_device;
    int number = 0;
    for (const GradientCase& given : gradient_cases()) {
        SCOPED_TRACE(fmt::format("case {}, {}", number, given.op));
        const bool odd = number++ % 2 == 1;
        const auto [graph, inputs] = model_of(given, odd);
        const Tensors expected = outputs_of(graph, {.backend = BackendKind::OpenBlas}, inputs);
        Session session(
            graph,
            {.index = odd ? IndexWidth::Bits32 : IndexWidth::Bits64, .backend = BackendKind::Cuda},
            inputs);
        const Tensors outputs = outputs_of(session);
        ASSERT_EQ(outputs.size(), expected.size());
        for (size_t i = 0; i < outputs.size(); ++i) {
            EXPECT_LT(relative_error(outputs[i].tensor, expected[i].tensor.to_doubles()), 1e-4)
                << expected[i].name;
        }
        for (size_t i = 0; i < session.plan().steps().size(); ++i) {
            if (session.plan().steps()[i].place == Place::Device) {
                on_device.insert(session.plan().graph().nodes[i].op);
            }
        }
    }
    EXPECT_THAT(on_device,
                testing::IsSupersetOf({"ActivationGrad", "AveragePoolGrad", "BatchNormGrad",
                                       "BatchNormTraining", "ConcatGrad", "ConvGradData",
                                       "ConvGradWeights", "Drop", "FrozenBatchNormGrad",
                                       "GatherGrad", "LayerNormGrad", "MatMulTransposed",
                                       "MaxPoolGrad", "SoftmaxGrad", "Steps", "StepsGrad"}));
}

TEST_F(OnTheDouble, TheFirstNanOfAWindowGetsTheGradient) {
    Builder net;
    const ValueId x = fixed_input(net, "x", {1, 1, 12});
    const ValueId dy = fixed_input(net, "dy", {1, 1, 4});
    const Graph graph = net.finish({net.add(
        kMaxPoolGrad, "dx", {dy, x}, {{{"kernel_shape", Shape{3}}, {"strides", Shape{3}}}})});
    const Tensors inputs{{"x", Tensor({DType::F32, {1, 1, 12}})},
                         {"dy", Tensor({DType::F32, {1, 1, 4}})}};
    std::ranges::copy(std::array<float, 12>{NAN, 9, 1, 9, NAN, NAN, 1, 9, NAN, 1, 9, 9},
                      inputs[0].tensor.data<float>());
    std::ranges::copy(std::array<float, 4>{1, 2, 3, 4}, inputs[1].tensor.data<float>());
    for (const BackendKind backend : {BackendKind::OpenBlas, BackendKind::Cuda}) {
        EXPECT_THAT(outputs_of(graph, {.backend = backend}, inputs)[0].tensor.to_doubles(),
                    ElementsAre(1, 0, 0, 0, 2, 0, 0, 0, 3, 0, 4, 0));
    }
}

}  // namespace
}  // namespace opscope::engine
