// Spoiled traces, for the sanitizers. tests/traces checks what sound ones mean.
#include "storage/traces/import.h"

#include "storage/file/reader.h"
#include "storage/sharing/sharing.h"
#include "storage/timeline/timeline.h"
#include "tests/support.h"

namespace opscope::storage {
namespace {

constexpr std::string_view kTrace = R"json({"host_name": "h", "traceEvents": [
{"ph": "M", "name": "process_name", "pid": 1, "args": {"name": "/home/a/b.py"}},
{"ph": "X", "cat": "user_annotation", "name": "ProfilerStep#1", "pid": 1, "ts": 0, "dur": 90},
{"ph": "X", "cat": "cpu_op", "name": "aten::\u006dm", "pid": 1, "ts": 1.5, "dur": 20,
 "args": {"Input Dims": [[2, 3], [3]], "Input type": ["float", "float"]}},
{"ph": "X", "cat": "cuda_runtime", "pid": 1, "ts": 2, "dur": 1, "args": {"correlation": 7}},
{"ph": "X", "cat": "kernel", "name": "void k<1>()", "pid": 0, "ts": 4e1, "dur": 2305843009213,
 "args": {"correlation": 7, "grid": [1, 2, 3]}},
{"ph": "X", "cat": "Node", "name": "n_kernel_time", "pid": 2, "ts": 5, "dur": 1,
 "args": {"op_name": "Add", "output_type_shape": [{"float": [1]}]}},
{"ph": "B", "name": "b", "pid": 3, "ts": 10}, {"ph": "E", "pid": 3, "ts": 11},
{"ph": "b", "name": "a", "id": 1, "pid": 3, "ts": 12}]})json";

// The events of the imported text, of its excerpt, and of the excerpt's export.
std::vector<int64_t> events_in_each_form(std::string_view text) {
    const TemporaryFolder folder;
    const auto at = [&](const char* name) { return folder.path() / name; };
    Anonymizer anonymizer;
    write_file(at("trace"), text, false);
    import_traces(std::array{at("trace")}, at("first"));
    write_excerpt(at("first"), at("excerpt"), &anonymizer);
    write_chrome_trace(at("excerpt"), at("export"), false, nullptr);
    import_traces(std::array{at("export")}, at("second"));
    std::vector<int64_t> counts;
    for (const char* name : {"first", "excerpt", "second"}) {
        const Timeline timeline(at(name), 1, read_profile(at(name)).cases[0].builds[0].name);
        counts.push_back(0);
        for (const Lane& lane : timeline.lanes()) {
            counts.back() += std::ssize(timeline.slices(lane.id, {}, 0));
        }
    }
    return counts;
}

TEST(Import, TimesTooFarApartAreRefused) {
    std::string text(kTrace);
    EXPECT_THAT(events_in_each_form(text), ElementsAre(7, 7, 7));
    text.insert(text.find("9213") + 4, "693");
    EXPECT_THAT(rejection([&] { events_in_each_form(text); }), HasSubstr("70 years"));
}

TEST(Import, ASpoiledTraceIsRefusedOrKeepsItsEventsInEveryForm) {
    constexpr std::string_view kLetters = "\"\\{}[],:-.e0999BEX\xFF";
    Dice dice(1);
    int refused = 0;
    for (int i = 0; i < 40; ++i) {
        std::string text(kTrace.substr(0, i % 4 == 0 ? dice.between(1, 999) : kTrace.size()));
        for (int64_t changes = dice.between(1, 12); changes > 0; --changes) {
            const char letter = kLetters[dice.between(0, std::ssize(kLetters) - 1)];
            text[dice.between(0, std::ssize(text) - 1)] = letter;
        }
        try {
            const std::vector<int64_t> counts = events_in_each_form(text);
            EXPECT_THAT(counts, testing::Each(counts[0])) << text;
        } catch (const InputError& error) {
            EXPECT_THAT(error.what(), HasSubstr("/trace: ")) << text;
            ++refused;
        }
    }
    EXPECT_LT(refused, 20);
}

}  // namespace
}  // namespace opscope::storage
