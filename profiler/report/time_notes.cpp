#include "profiler/report/time_notes.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/text.h"
#include "profiler/report/gpu_notes.h"
#include "profiler/report/wording.h"

namespace opscope::profiler {

std::vector<std::string> time_notes(const Side& side) {
    const auto of = [&](const std::string& name) {
        return figure(side.build->figures, name).value_or(0);
    };
    if (side.build->figures.contains("span_ns") && !is_pooled(*side.build)) {
        const std::string overlap =
            of("overlap_ns") >= 1
                ? fmt::format(", and rows overlap by {}", time_words(of("overlap_ns") / 1e6))
                : "";
        return {
            fmt::format("A run of {} spends {} outside any operator{}. Of its trace's {}, {} is "
                        "outside the runs.",
                        side.label, time_words(of("idle_ns") / 1e6), overlap,
                        time_words(of("span_ns") / 1e6), time_words(of("outside_ns") / 1e6))};
    }
    if (of("compile_ns") > 0) {
        return {fmt::format("{} took {} to compile, which no other time includes.", side.label,
                            time_words(of("compile_ns") / 1e6))};
    }
    if (!side.build->figures.contains("peak_device_bytes")) {
        return {};
    }
    const std::string launching =
        of("launch_ns") > 0 ? fmt::format(", and {:.0f} launches take the host {}", of("launches"),
                                          time_words(of("launch_ns") / 1e6))
                            : "";
    std::vector notes{fmt::format(
        "{} takes {} of GPU memory. In a profiled run the GPU works for {} and idles for {}{}.",
        side.label, bytes_words(of("peak_device_bytes")), time_words(of("busy_ns") / 1e6),
        time_words(of("idle_ns") / 1e6), launching)};
    if (const double lost = of("dropped_records") + of("untimed_records"); lost > 0) {
        notes.push_back(fmt::format(
            "CUPTI lost {:.0f} of its records of {}, so some operators' times may be wrong.", lost,
            side.label));
    }
    std::ranges::move(gpu_notes(side), std::back_inserter(notes));
    return notes;
}

}  // namespace opscope::profiler
