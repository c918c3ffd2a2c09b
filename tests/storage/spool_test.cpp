#include "storage/traces/spool.h"

#include <algorithm>

#include "storage/traces/chrome_events.h"
#include "tests/support.h"

namespace opscope::storage {
namespace {

TEST(Spool, SortsOnDiskAsAStableSortDoesInMemory) {
    Dice dice(1);
    for (const size_t in_memory : {1, 7, 5000, 10'000, 100'000}) {
        Spool spool(in_memory);
        std::vector<RawEvent> events(in_memory == 1 ? 50 : 10'000);
        for (int i = 0; RawEvent& event : events) {
            event = {dice.between(-200, 200), dice.between(0, 3), 0, i++};
            spool.add(event);
        }
        std::ranges::stable_sort(events, {}, [](const RawEvent& event) {
            return std::pair(event.start_ns, -event.duration_ns);
        });
        for (int pass = 0; pass < 2; ++pass) {
            std::vector<int> order;
            spool.replay([&](const RawEvent& event) { order.push_back(event.label); });
            EXPECT_TRUE(std::ranges::equal(order, events, {}, {}, &RawEvent::label)) << in_memory;
        }
    }
}

TEST(Microseconds, AreReadToTheNanosecond) {
    Dice dice(2);
    for (int i = 0; i < 2000; ++i) {
        const int64_t ns = dice.between(0, kLatestNs) >> dice.between(0, 60);
        const std::string text = fmt::format("{}.{:03}", ns / 1000, ns % 1000);
        EXPECT_EQ(microseconds_as_ns(text), ns);
        EXPECT_EQ(microseconds_as_ns("-" + text + "49"), -ns);
        EXPECT_EQ(microseconds_as_ns(text + "5"), ns + 1);
        EXPECT_EQ(microseconds_as_ns(fmt::format("{}e-3", ns)), ns);
    }
    for (const char* text : {"", "-", "soon", "1x", "1e30", "NaN", "99999999999999999999"}) {
        EXPECT_EQ(microseconds_as_ns(text), std::nullopt) << text;
    }
}

}  // namespace
}  // namespace opscope::storage
