#include "profiler/worker/counters.h"

#include <linux/perf_event.h>
#include <sys/mman.h>
#include <unistd.h>

#include "engine/core/parallel.h"
#include "profiler/report/report.h"
#include "tests/support.h"

namespace opscope::profiler {
namespace {

// Virtual machines often have no hardware counters. Page faults are counted in the same way, and
// their true number is known.
TEST(Counters, CountEachStepOverAllThreads) {
    const std::array<Counter, 2> counters{
        {{"faults", PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS},
         {"no such event", PERF_TYPE_SOFTWARE, 9999}}};
    if (const auto reason = why_not_countable(counters)) {
        GTEST_SKIP() << *reason;
    }
    engine::configure_threads(2, {});
    const int64_t page = sysconf(_SC_PAGESIZE);
    const std::array<int64_t, 3> pages{400, 0, 100};
    const auto figures = count_steps(pages.size(), counters, [&](size_t step) {
        const size_t bytes = (pages[step] + 1) * page;
        auto* fresh = static_cast<char*>(
            mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        engine::parallel_for(pages[step], engine::kElementsPerThread, [&](engine::Share share) {
            for (int64_t i = share.begin; i < share.end; ++i) {
                fresh[i * page] = 1;
            }
        });
        munmap(fresh, bytes);
    });
    for (size_t step = 0; step < pages.size(); ++step) {
        ASSERT_THAT(figures[step], ElementsAre(testing::Key("faults")));
        // Under AddressSanitizer, every eighth page has a page of shadow memory.
        EXPECT_THAT(figures[step].at("faults"),
                    AllOf(testing::Ge(pages[step]), testing::Le(pages[step] * 9 / 8 + 8)));
    }
    EXPECT_TRUE(why_not_countable(std::span(counters).last(1)));
}

TEST(Counters, ReportsGiveTheirRatios) {
    storage::Case model_case{.id = 1, .model = "m"};
    for (const double instructions : {1000.0, 2500.0}) {
        model_case.builds.push_back(
            {.name = fmt::format("b{}", instructions),
             .nodes = {{"n", "Add"}},
             .operators = {{.name = "n",
                            .type = "Add",
                            .nodes = {0},
                            .figures = {{"instructions", instructions}, {"cache_misses", 0}}}},
             .trials = {{.bursts = {{0, false, {5000}}, {1, true, {5000}, {4000}}}}}});
    }
    const std::vector<OpenProfile> files{{"p", {.complete = true, .cases = {model_case}}}};
    const Report report = make_report(files, {});
    EXPECT_THAT(report.cases[0].comparisons[0].rows[0].counter_ratios,
                ElementsAre(testing::Pair("instructions", 2.5)));
    EXPECT_THAT(report_text(report, {.verbose = true}),
                AllOf(HasSubstr("Instructions"), HasSubstr("2.50×")));
}

}  // namespace
}  // namespace opscope::profiler
