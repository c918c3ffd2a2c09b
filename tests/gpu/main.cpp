// Checks a CUDA library of Opscope's: the real one on a GPU, or the tests' double anywhere.
#include <dlfcn.h>

#include <cstdio>
#include <stdexcept>

#include "engine/cuda/nvidia_libraries.h"
#include "tests/gpu/rig.h"

namespace opscope::gpu {
namespace {

template <typename Entry>
auto& opened(void* library, const char* name) {
    void* entry = dlsym(library, name);
    if (entry == nullptr) {
        throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
    }
    return *reinterpret_cast<Entry>(entry)();
}

int run(const std::vector<std::string>& words) {
    void* library = load_cuda_library(words[0]);
    Rig rig(opened<OpenCard>(library, kOpenCard), opened<OpenDevice>(library, kOpenDevice),
            words.back() == "--small");
    const auto events = [&]() -> Collector& {
        return opened<OpenCollector>(library, kOpenEventCollector);
    };
    if (words[1] == "kernels") {
        for (const auto& [name, check] :
             {std::pair{"elements", &check_elements}, std::pair{"lines", &check_lines},
              std::pair{"layers", &check_layers}, std::pair{"training", &check_training}}) {
            std::printf("checking %s\n", name);
            check(rig);
        }
    } else if (words[1] == "large") {
        check_large(rig);
    } else if (words[1] == "attribution") {
        check_attribution(rig, opened<OpenCollector>(library, kOpenCollector), events());
    } else if (words[1] == "tables") {
        print_tables(rig, events());
    } else if (words[1] == "device") {
        for (const auto& [name, value] : rig.device.describe()) {
            std::printf("%s: %s\n", name.c_str(), value.c_str());
        }
        for (const auto& [name, value] : rig.card.read_sensors()) {
            std::printf("%s: %g\n", name.c_str(), value);
        }
        return 0;
    } else {
        throw std::runtime_error("there is no check '" + words[1] + "'");
    }
    return rig.conclude();
}

}  // namespace
}  // namespace opscope::gpu

int main(int count, char** words) try {
    std::setvbuf(stdout, nullptr, _IONBF, 0);  // what it has found outlasts a crash or a time limit
    if (count < 3) {
        std::fputs("usage: gpu_check LIBRARY device|kernels|large|attribution|tables [--small]\n",
                   stderr);
        return 2;
    }
    return opscope::gpu::run({words + 1, words + count});
} catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_check: %s\n", error.what());
    return 1;
}
