// libFuzzer's entry points, for code that GCC instruments.
// usage: fuzzer --target=NAME CORPUS_FOLDER [LIBFUZZER FLAG...]
#include <array>
#include <cstdint>
#include <span>

#include "tests/fuzz/targets.h"

// NOLINTBEGIN: the names are libFuzzer's and the linker's
namespace {

std::string target;
[[gnu::section("__libfuzzer_extra_counters"), gnu::aligned(64)]] uint8_t counters[1 << 18];

}  // namespace

// GCC only reports each block's address, which libFuzzer no longer takes. So they are counted here.
extern "C" [[gnu::no_sanitize("address", "undefined")]] void __wrap___sanitizer_cov_trace_pc() {
    const auto address = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                         reinterpret_cast<uintptr_t>(counters);
    ++counters[address * 0x9E3779B97F4A7C15 >> 46];
}

extern "C" void __sanitizer_cov_trace_cmpf(float, float) {}
extern "C" void __sanitizer_cov_trace_cmpd(double, double) {}

extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
    constexpr std::string_view kFlag = "--target=";
    for (const std::string_view word : std::span(*argv, *argc)) {
        target = word.starts_with(kFlag) ? word.substr(kFlag.size()) : target;
    }
    return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* bytes, size_t size) {
    opscope::fuzz::try_input(target, {reinterpret_cast<const char*>(bytes), size});
    return 0;
}
// NOLINTEND
