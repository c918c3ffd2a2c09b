// Puts the doubles of CUPTI and NVML before the libraries that are loaded by hand. The linker's
// --wrap sends those calls here.
#include <dlfcn.h>

#include <string_view>

#include "tests/cuda/double/machine.h"

// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming): the linker's names
extern "C" {

void* __real_dlopen(const char* path, int flags);
void* __real_dlsym(void* library, const char* name);

void* __wrap_dlopen(const char* path, int flags) {
    const std::string_view name = path;
    if (name.substr(name.rfind('/') + 1) == emulator::Machine::only().value_of("without")) {
        return nullptr;
    }
    return __real_dlopen(name == "libnvidia-ml.so.1" ? nullptr : path, flags);
}

void* __wrap_dlsym(void* library, const char* name) {
    void* own = __real_dlsym(RTLD_DEFAULT, name);
    return own != nullptr ? own : __real_dlsym(library, name);
}
}
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming)
