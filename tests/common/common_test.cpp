#include "common/files.h"
#include "common/text.h"
#include "tests/support.h"

namespace opscope {
namespace {

TEST(Text, NumbersMustBeWhole) {
    EXPECT_EQ(parse_integer(" 42 "), 42);
    EXPECT_EQ(parse_number("0.5"), 0.5);
    for (const char* bad : {"", "4x", "1.5", "99999999999999999999"}) {
        EXPECT_EQ(parse_integer(bad), std::nullopt) << bad;
    }
    for (const char* bad : {"nan", "inf", "0,5"}) {
        EXPECT_EQ(parse_number(bad), std::nullopt) << bad;
    }
}

TEST(Text, PrintableDisarmsEscapesAndKeepsLetters) {
    EXPECT_EQ(printable("a\x1b[2J\n\xc2\x9bµ层"), "a?[2J??µ层");
}

TEST(OutputFile, ReplacesOnlyWithForceAndOnlyAtTheEnd) {
    const TemporaryFolder folder;
    const fs::path path = folder.path() / "out";
    write_file(path, "old", false);
    EXPECT_THAT(rejection([&] { write_file(path, "new", false); }), HasSubstr("--force"));
    {
        const OutputFile abandoned(path, true);
        std::ofstream(abandoned.path()) << "half";
        EXPECT_THAT(rejection([&] { write_file(path, "rival", true); }), HasSubstr("out.partial"));
    }
    EXPECT_EQ(read_file(path), "old");
    write_file(path, "new", true);
    EXPECT_EQ(read_file(path), "new");
    EXPECT_EQ(std::distance(fs::directory_iterator(folder.path()), {}), 1);
}

TEST(Files, HashIsTheStandardCrcAndTheLength) {
    const TemporaryFolder folder;
    write_file(folder.path() / "digits", "123456789", false);
    EXPECT_EQ(content_hash(folder.path() / "digits"), "cbf43926-9");
}

}  // namespace
}  // namespace opscope
