// Every gradient rule on the double, against the CPU's, which finite differences check.
#include <set>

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

}  // namespace
}  // namespace opscope::engine
