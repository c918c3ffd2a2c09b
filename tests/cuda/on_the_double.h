// The fixture of tests that run `backend=cuda` on the double.
#pragma once

#include "common/files.h"
#include "tests/engine/support.h"

namespace opscope::engine {

class OnTheDouble : public testing::Test {
public:
    static void SetUpTestSuite() {
        const fs::path library =
            fs::read_symlink("/proc/self/exe").parent_path() / "../lib/libopscope-cuda-double.so";
        setenv("OPSCOPE_CUDA_LIBRARY", library.c_str(), 1);  // NOLINT(concurrency-mt-unsafe)
    }
};

}  // namespace opscope::engine
