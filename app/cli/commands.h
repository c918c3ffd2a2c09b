// The commands of `opscope`, after their flags have been parsed. Each returns an exit status.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace opscope::cli {

enum ExitStatus : uint8_t { kDone = 0, kBadInput = 2, kRunFailed = 4 };

/// The flags of all commands. Each command reads those that it declares.
struct Flags {
    std::vector<std::string> files;
    std::vector<std::string> builds;
    std::vector<std::string> shapes;
    std::vector<std::string> dims;
    std::string data;
    std::string calibrate;
    std::string output;
    std::string baseline;
    std::string candidate;
    std::string tolerance;
    std::string format = "text";
    uint64_t seed = 0;
    double seconds = 20;
    int threads = 0;
    size_t rows = 10;
    bool force = false;
    bool operators = false;
};

int demo(const Flags& flags);
int record(const Flags& flags);
int compare(const Flags& flags);
int view(const Flags& flags);
int run(const Flags& flags);
int zoo(const Flags& flags);
int info(const Flags& flags);

}  // namespace opscope::cli
