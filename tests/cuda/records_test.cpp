// Buffers of CUPTI's own record types, walked by the real library.
#include "profiler/cupti/records.h"

#include <algorithm>

#include "tests/support.h"

namespace opscope::gpu {
namespace {

using Bytes = std::vector<uint8_t>;

template <typename Record>
Bytes bytes_of(const Record& record) {
    const auto* first = reinterpret_cast<const uint8_t*>(&record);
    return {first, first + sizeof record};
}

Bytes kernel(uint32_t correlation, uint64_t start, uint64_t end, const char* name = "_Z4reluPfi") {
    return bytes_of(CUpti_ActivityKernel10{.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
                                           .registersPerThread = 40,
                                           .start = start,
                                           .end = end,
                                           .streamId = 7,
                                           .gridX = 9,
                                           .gridY = 2,
                                           .gridZ = 1,
                                           .blockX = 256,
                                           .blockY = 1,
                                           .blockZ = 1,
                                           .staticSharedMemory = 128,
                                           .dynamicSharedMemory = 1024,
                                           .correlationId = correlation,
                                           .name = name});
}

Bytes call(uint32_t correlation, uint64_t start, uint64_t end, bool of_driver = false) {
    return bytes_of(CUpti_ActivityAPI{
        .kind = of_driver ? CUPTI_ACTIVITY_KIND_DRIVER : CUPTI_ACTIVITY_KIND_RUNTIME,
        .cbid = of_driver ? uint32_t{CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel}
                          : uint32_t{CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000},
        .start = start,
        .end = end,
        .correlationId = correlation});
}

Bytes mark(uint32_t correlation, uint64_t id, CUpti_ExternalCorrelationKind kind = kMarkKind) {
    return bytes_of(CUpti_ActivityExternalCorrelation{CUPTI_ACTIVITY_KIND_EXTERNAL_CORRELATION,
                                                      kind, id, correlation});
}

Collected decoded(const std::vector<Bytes>& all, size_t per_buffer = 100,
                  const ClockLink& clocks = {{0, 0}, {2000, 2000}}) {
    Records records(clocks);
    for (size_t first = 0; first < all.size(); first += per_buffer) {
        Bytes buffer;
        for (size_t i = first; i < std::min(first + per_buffer, all.size()); ++i) {
            buffer.insert(buffer.end(), all[i].begin(), all[i].end());
        }
        records.add(buffer);
    }
    return std::move(records).joined();
}

// "name mark start-end launcher"
std::vector<std::string> lines_of(const Collected& collected) {
    std::vector<std::string> lines;
    lines.reserve(collected.activities.size());
    for (const auto& [label, id, start, end, launcher] : collected.activities) {
        lines.push_back(
            fmt::format("{} {} {}-{} {}", collected.labels[label].name, id, start, end, launcher));
    }
    return lines;
}

TEST(CuptiRecords, AKernelKeepsItsLaunchAndItsDetails) {
    const Collected collected = decoded(
        {kernel(5, 300, 450), call(5, 120, 180, true), mark(5, 1ULL << 40U), call(5, 100, 200)});
    EXPECT_THAT(lines_of(collected), ElementsAre("cudaLaunchKernel 1099511627776 100-200 -1",
                                                 "cuLaunchKernel 1099511627776 120-180 -1",
                                                 "relu(float*, int) 1099511627776 300-450 0"));
    const Label& label = collected.labels[collected.activities[2].label];
    EXPECT_EQ(label.stream, 7);
    EXPECT_EQ(label.details, (std::map<std::string, std::string>{{"grid", "9x2x1"},
                                                                 {"block", "256x1x1"},
                                                                 {"registers per thread", "40"},
                                                                 {"shared memory", "1152"}}));
}

TEST(CuptiRecords, ACopyIsJoinedByEitherOfItsIds) {
    const auto copy = [](uint32_t own, uint32_t runtime, uint64_t start) {
        return bytes_of(CUpti_ActivityMemcpy6{.kind = CUPTI_ACTIVITY_KIND_MEMCPY,
                                              .copyKind = CUPTI_ACTIVITY_MEMCPY_KIND_DTOH,
                                              .bytes = 1ULL << 33U,
                                              .start = start,
                                              .end = start + 5,
                                              .correlationId = own,
                                              .runtimeCorrelationId = runtime});
    };
    const Collected collected = decoded(
        {copy(9, 1, 50), copy(2, 0, 60), mark(1, 11), mark(2, 12), mark(3, 13), call(1, 10, 20),
         bytes_of(CUpti_ActivityMemset4{.kind = CUPTI_ACTIVITY_KIND_MEMSET,
                                        .bytes = 64,
                                        .start = 70,
                                        .end = 71,
                                        .correlationId = 3})});
    EXPECT_THAT(lines_of(collected),
                ElementsAre("cudaLaunchKernel 11 10-20 -1", "Memcpy DtoH 11 50-55 0",
                            "Memcpy DtoH 12 60-65 -1", "Memset 13 70-71 -1"));
    EXPECT_EQ(collected.labels[collected.activities[1].label].details.at("bytes"), "8589934592");
}

TEST(CuptiRecords, UntimedOnesAreCountedAndUncorrelatedOnesKept) {
    const Collected collected = decoded({kernel(1, 0, 0), kernel(2, 40, 0), kernel(3, 10, 20, "i"),
                                         kernel(4, 30, 35, nullptr), mark(1, 5),
                                         mark(3, 6, CUPTI_EXTERNAL_CORRELATION_KIND_CUSTOM1)});
    EXPECT_EQ(collected.untimed, 2);
    EXPECT_THAT(lines_of(collected), ElementsAre("i 0 10-20 -1", "(unnamed kernel) 0 30-35 -1"));
}

constexpr uint64_t kCalendarNs = 1'790'000'000'000'000'000;
constexpr int64_t kSecondNs = 1'000'000'000;

TEST(CuptiRecords, TimesMoveToTheHostsClockAndKeepTheirLength) {
    // Over this second, the host's clock gains 400 us.
    const ClockLink clocks{{5000, kCalendarNs},
                           {5000 + kSecondNs + 400'000, kCalendarNs + kSecondNs}};
    const uint64_t quarter = kCalendarNs + kSecondNs / 4;
    const Collected collected =
        decoded({kernel(1, kCalendarNs + 1, kCalendarNs + 8, "a"),
                 kernel(2, quarter, quarter + 1'000'000, "b"), kernel(3, 6000, 6100, "elsewhere"),
                 kernel(4, quarter, 2 * kCalendarNs, "endless")},
                100, clocks);
    EXPECT_THAT(lines_of(collected), ElementsAre("a 0 5001-5008 -1", "b 0 250105000-251105000 -1"));
    EXPECT_EQ(collected.untimed, 2);
}

TEST(CuptiRecords, NoneCountsIfTheCalendarWasSetMeanwhile) {
    for (const int64_t step_ns : {-2 * kSecondNs, -kSecondNs / 100, kSecondNs / 100}) {
        const ClockLink clocks{{0, kCalendarNs}, {kSecondNs, kCalendarNs + kSecondNs + step_ns}};
        const Collected collected =
            decoded({kernel(1, kCalendarNs + 1, kCalendarNs + 8)}, 1, clocks);
        EXPECT_EQ(collected.untimed, 1) << step_ns;
        EXPECT_THAT(collected.activities, testing::IsEmpty());
    }
}

TEST(CuptiRecords, AnUnfinishedRecordEndsOnlyItsOwnBuffer) {
    const Bytes unfinished(sizeof(CUpti_ActivityKernel10));
    const Collected collected =
        decoded({kernel(1, 10, 20), unfinished, kernel(2, 30, 40), kernel(3, 50, 60)}, 3);
    EXPECT_EQ(collected.dropped, 1);
    EXPECT_THAT(lines_of(collected),
                ElementsAre("relu(float*, int) 0 10-20 -1", "relu(float*, int) 0 50-60 -1"));
}

TEST(CuptiRecords, NeitherOrderNorLossMisleads) {
    for (int seed = 0; seed < 50; ++seed) {
        Dice dice(seed);
        std::vector<Bytes> all;
        std::map<int64_t, std::pair<uint64_t, int64_t>> expected;  // mark and call, by start
        for (uint32_t id = 1; id <= 60; ++id) {
            const std::array kept{dice.chance(0.9), dice.chance(0.9), dice.chance(0.9)};
            const std::array made{kernel(id, 1000 + 10 * id, 1005 + 10 * id), mark(id, id / 3 + 1),
                                  call(id, 10 * id, 10 * id + 5)};
            for (size_t i = 0; i < made.size(); ++i) {
                all.insert(all.end(), kept[i] ? 1 : 0, made[i]);
            }
            if (kept[0]) {
                expected[1000 + 10 * id] = {kept[1] ? id / 3 + 1 : 0, kept[2] ? 10 * id : 0};
            }
        }
        std::ranges::shuffle(all, dice.engine());
        const Collected collected = decoded(all, dice.between(1, 40));
        decltype(expected) found;
        for (const Activity& activity : collected.activities) {
            if (collected.labels[activity.label].kind == Label::Kind::Kernel) {
                found[activity.start_ns] = {
                    activity.mark,
                    activity.launcher < 0 ? 0 : collected.activities[activity.launcher].start_ns};
            }
        }
        ASSERT_EQ(found, expected) << seed;
        ASSERT_TRUE(std::ranges::is_sorted(collected.activities, {}, &Activity::start_ns));
    }
}

}  // namespace
}  // namespace opscope::gpu
