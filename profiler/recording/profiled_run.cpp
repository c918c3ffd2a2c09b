#include "profiler/recording/profiled_run.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "profiler/launch/worker.h"
#include "profiler/statistics/statistics.h"

namespace opscope::profiler {
namespace {

enum Field : uint8_t { kLabel, kOperator, kStart, kDuration, kLauncher, kFields };

bool within(int64_t value, int64_t least, size_t end) {
    return value >= least && std::cmp_less(value, end);
}

std::vector<storage::Activity> labels_of(const Json& labels) {
    std::vector<storage::Activity> blanks;
    for (const Json& label : labels) {
        const auto kind = storage::event_kind(label.at("kind").get<std::string>());
        expect_of_worker(kind.has_value(), "an activity's kind is unknown");
        blanks.push_back({*kind, label.at("name"), std::max<int64_t>(label.value("stream", -1), -1),
                          label.value("details", storage::Properties{})});
    }
    return blanks;
}

std::vector<storage::Event> events_of(const std::vector<int64_t>& numbers, size_t operators) {
    expect_of_worker(numbers.size() % 3 == 0, "an event is three numbers");
    std::vector<storage::Event> events;
    for (size_t i = 0; i < numbers.size(); i += 3) {
        expect_of_worker(within(numbers[i], 0, operators) && numbers[i + 2] >= 0,
                         "an event names an unknown operator, or has a negative time");
        events.push_back({static_cast<int>(numbers[i]), numbers[i + 1], numbers[i + 2]});
    }
    return events;
}

void check_activities(const std::vector<int64_t>& numbers, size_t labels, size_t operators) {
    constexpr int64_t kLongestNs = int64_t{1} << 44;  // hours, whose sums cannot overflow
    expect_of_worker(numbers.size() % kFields == 0, "an activity is five numbers");
    for (size_t i = 0; i < numbers.size(); i += kFields) {
        const int64_t* fields = &numbers[i];
        expect_of_worker(within(fields[kLabel], 0, labels) &&
                             within(fields[kOperator], -1, operators) &&
                             within(fields[kStart], -kLongestNs, kLongestNs) &&
                             within(fields[kDuration], 0, kLongestNs) &&
                             within(fields[kLauncher], -1, numbers.size() / kFields),
                         "an activity refers to what does not exist, or its time is out of range");
    }
}

struct Sample {
    int64_t ns = 0;
    int records = 0;  // of work on a GPU
};

// A library may spread an operator over several streams, whose overlap counts once.
std::vector<Sample> samples_of(const ProfiledRun& run, size_t operators) {
    std::vector<std::array<int64_t, 3>> work;
    for (size_t i = 0; i < run.gpu_numbers.size(); i += kFields) {
        const int64_t* fields = &run.gpu_numbers[i];
        if (fields[kOperator] >= 0 && (*run.gpu_labels)[fields[kLabel]].stream >= 0) {
            work.push_back({fields[kOperator], fields[kStart], fields[kStart] + fields[kDuration]});
        }
    }
    std::ranges::sort(work);
    std::vector<Sample> samples(operators);
    int64_t reached = 0;
    for (const auto& [op, start, end] : work) {
        reached = samples[op].records++ == 0 ? start : std::max(reached, start);
        samples[op].ns += std::max<int64_t>(end - reached, 0);
        reached = std::max(reached, end);
    }
    for (const storage::Event& event : run.events) {
        samples[event.op].ns += samples[event.op].records > 0 ? 0 : event.duration_ns;
    }
    return samples;
}

}  // namespace

std::vector<ProfiledRun> profiled_runs(const Json& reply, size_t operators, int number,
                                       int dropped) {
    const auto labels = std::make_shared<const std::vector<storage::Activity>>(
        labels_of(reply.contains("gpu") ? reply["gpu"].at("labels") : Json()));
    std::vector<ProfiledRun> runs;
    for (size_t i = dropped; i < reply.at("latency_ns").size(); ++i) {
        runs.push_back({number++, reply["latency_ns"][i],
                        events_of(reply.at("events").at(i), operators), labels});
        if (reply.contains("gpu")) {
            reply["gpu"].at("activities").at(i).get_to(runs.back().gpu_numbers);
            check_activities(runs.back().gpu_numbers, labels->size(), operators);
            runs.back().lost_records =
                reply["gpu"].value("dropped", 0) + reply["gpu"].value("untimed", 0) > 0;
        }
    }
    return runs;
}

std::vector<int64_t> operator_medians(std::span<const ProfiledRun> runs, size_t operators) {
    std::vector<std::vector<Sample>> samples(operators);
    for (const ProfiledRun& run : runs) {
        const std::vector<Sample> of_run = samples_of(run, operators);
        for (size_t op = 0; op < operators; ++op) {
            samples[op].push_back(of_run[op]);
        }
    }
    std::vector<int64_t> medians;
    for (const std::vector<Sample>& all : samples) {
        const int most = std::ranges::max(all, {}, &Sample::records).records;
        std::vector<double> times;
        for (const Sample& sample : all) {
            if (sample.records == most || !runs.front().lost_records) {
                times.push_back(static_cast<double>(sample.ns));
            }
        }
        medians.push_back(std::llround(median(std::move(times))));
    }
    return medians;
}

std::vector<storage::Activity> ProfiledRun::activities() const {
    std::vector<storage::Activity> all;
    for (size_t i = 0; i < gpu_numbers.size(); i += kFields) {
        const int64_t* fields = &gpu_numbers[i];
        storage::Activity& activity = all.emplace_back((*gpu_labels)[fields[kLabel]]);
        activity.op = static_cast<int>(fields[kOperator]);
        activity.start_ns = fields[kStart];
        activity.duration_ns = fields[kDuration];
        activity.launcher = static_cast<int>(fields[kLauncher]);
    }
    return all;
}

void count_lost_records(const Json& reply, storage::Figures& counts) {
    if (reply.contains("gpu")) {
        counts["dropped_records"] += reply["gpu"].value("dropped", 0.0);
        counts["untimed_records"] += reply["gpu"].value("untimed", 0.0);
    }
}

}  // namespace opscope::profiler
