// Checks a CUDA library of Opscope's: the real one on a GPU, or the tests' double anywhere.
#include <dlfcn.h>

#include <cstdio>
#include <stdexcept>

#include "tests/gpu/rig.h"

namespace opscope::gpu {
namespace {

template <typename Entry>
auto& opened(void* library, const char* name) {
    void* entry = library == nullptr ? nullptr : dlsym(library, name);
    if (entry == nullptr) {
        throw std::runtime_error(dlerror());  // NOLINT(concurrency-mt-unsafe)
    }
    return *reinterpret_cast<Entry>(entry)();
}

bool run(const std::vector<std::string>& words) {
    void* library = dlopen(words[0].c_str(), RTLD_NOW);
    Rig rig(opened<OpenDevice>(library, kOpenDevice), words.back() == "--small");
    const auto events = [&]() -> Collector& {
        return opened<OpenCollector>(library, "opscope_cuda_event_collector");
    };
    if (words[1] == "kernels") {
        check_elements(rig);
        check_lines(rig);
        check_layers(rig);
        check_training(rig);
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
        return true;
    } else {
        throw std::runtime_error("there is no check '" + words[1] + "'");
    }
    return rig.conclude();
}

}  // namespace
}  // namespace opscope::gpu

int main(int count, char** words) try {
    if (count < 3) {
        std::fputs("usage: gpu_check LIBRARY device|kernels|large|attribution|tables [--small]\n",
                   stderr);
        return 2;
    }
    return opscope::gpu::run({words + 1, words + count}) ? 0 : 1;
} catch (const std::exception& error) {
    std::fprintf(stderr, "gpu_check: %s\n", error.what());
    return 1;
}
