// Which of a build's ceilings an operator is held against.
#include "profiler/analysis/roofline.h"

#include <gtest/gtest.h>

namespace opscope::profiler {
namespace {

TEST(Roofline, TheCeilingIsThatOfTheHeaviestOperatorsArithmetic) {
    const auto roof = [](const char* dtype, const char* kernel, const char* tf32 = "off") {
        storage::Build build{.options = {{"tf32", tf32}}};
        build.operators = {{.conversion = true, .inputs = {{"x", "f32"}}, .flops = 1},
                           {.implementation = kernel, .inputs = {{"y", dtype}}, .flops = 9}};
        build.figures = {{"peak_bytes_per_s", 3},
                         {"peak_flops", 50},
                         {"peak_flops_tf32", 350},
                         {"peak_flops_f16", 700},
                         {"peak_flops_int8", 1400}};
        return ceilings_of(build, {0, 1});
    };
    EXPECT_EQ(roof("f32", "gemm"), (Ceilings{50, 3, "f32"}));
    EXPECT_EQ(roof("f32", "gemm", "on"), (Ceilings{350, 3, "tf32"}));
    EXPECT_EQ(roof("f16", "gemm", "on"), (Ceilings{700, 3, "f16"}));
    EXPECT_EQ(roof("u8", "gemm"), (Ceilings{1400, 3, "int8"}));
    EXPECT_EQ(roof("f32", "int8:gemm"), (Ceilings{1400, 3, "int8"}));
    EXPECT_EQ(roof("bf16", "gemm:emulated_bf16"), (Ceilings{50, 3, "f32"}));
    EXPECT_EQ(roof("bf16", "gemm"), std::nullopt);  // rather than another type's
}

}  // namespace
}  // namespace opscope::profiler
