// Which of a GPU's ceilings a build is held against.
#include "profiler/analysis/roofline.h"

#include <gtest/gtest.h>

namespace opscope::profiler {
namespace {

TEST(Roofline, TheCeilingIsThatOfTheBuildsArithmetic) {
    const auto roof = [](const storage::Properties& options) {
        storage::Build build{.options = options};
        build.figures = {{"peak_bytes_per_s", 3},
                         {"peak_flops", 50},
                         {"peak_flops_tf32", 350},
                         {"peak_flops_f16", 700},
                         {"peak_flops_int8", 1400}};
        return ceilings_of(build);
    };
    EXPECT_EQ(roof({{"precision", "f32"}, {"quant", "none"}}), (Ceilings{50, 3, "f32"}));
    EXPECT_EQ(roof({{"tf32", "on"}}), (Ceilings{350, 3, "tf32"}));
    EXPECT_EQ(roof({{"tf32", "on"}, {"precision", "f16"}}), (Ceilings{700, 3, "f16"}));
    EXPECT_EQ(roof({{"precision", "f16"}, {"quant", "shifted"}}), (Ceilings{1400, 3, "int8"}));
    EXPECT_EQ(roof({{"precision", "bf16"}}), (Ceilings{50, 3, "f32"}));  // which is emulated there
}

}  // namespace
}  // namespace opscope::profiler
