#include "profiler/recording/machine.h"

#include <fmt/format.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "common/text.h"

namespace opscope::profiler {
namespace {

// From the first line of the file that starts with `key`, what follows the separator.
std::string field(const char* path, std::string_view key, char separator) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
        if (line.starts_with(key)) {
            std::erase(line, '"');
            return std::string(trim(line.substr(line.find(separator) + 1)));
        }
    }
    return {};
}

}  // namespace

storage::Properties describe_machine() {
    utsname system{};
    uname(&system);
    const double memory =
        static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(sysconf(_SC_PAGESIZE));
    // What follows the version in a kernel's release is free text, and may name its builder.
    const std::string kernel = split(system.release, "-+_").front();
    storage::Properties machine{
        {"processor", field("/proc/cpuinfo", "model name", ':')},
        {"processor family", field("/proc/cpuinfo", "cpu family", ':')},
        {"processor part", field("/proc/cpuinfo", "CPU part", ':')},
        {"processors", std::to_string(sysconf(_SC_NPROCESSORS_ONLN))},
        {"architecture", system.machine},
        {"memory", fmt::format("{:.0f} GiB", memory / (1 << 30))},
        {"system", field("/etc/os-release", "PRETTY_NAME", '=')},
        {"kernel", fmt::format("{} {}", system.sysname, kernel)},
        {"governor", field("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "", '=')},
    };
    std::erase_if(machine, [](const auto& entry) { return entry.second.empty(); });
    return machine;
}

ConditionsMeter::Ticks ConditionsMeter::ticks() {
    std::ifstream stat("/proc/stat");
    std::string label;
    stat >> label;
    Ticks ticks;
    for (int column = 0; column < 8 && stat >> ticks.stolen; ++column) {  // the eighth is steal
        ticks.all += ticks.stolen;
    }
    return ticks;
}

int64_t ConditionsMeter::stolen_ns() const {
    static const int64_t ns_per_tick =
        1'000'000'000 / sysconf(_SC_CLK_TCK) / sysconf(_SC_NPROCESSORS_ONLN);
    return std::max<int64_t>(static_cast<int64_t>(ticks().stolen - start_.stolen), 0) * ns_per_tick;
}

storage::Conditions ConditionsMeter::read() const {
    storage::Conditions conditions;
    getloadavg(&conditions.load, 1);
    if (const Ticks end = ticks(); end.all > start_.all) {
        conditions.steal = (end.stolen - start_.stolen) / (end.all - start_.all);
    }
    return conditions;
}

}  // namespace opscope::profiler
