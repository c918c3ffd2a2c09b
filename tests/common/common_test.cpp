#include <algorithm>

#include "common/files.h"
#include "common/letter_case.h"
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

// The values are those of the Python package xxhash.
TEST(Files, HashIsXxh3Of128Bits) {
    const TemporaryFolder folder;
    const std::string several_blocks(3'000'000, 'a');
    write_file(folder.path() / "long", several_blocks, false);
    EXPECT_EQ(content_hash(folder.path() / "long"), "9220778898dfe2af488fe7c89469a712");
    EXPECT_EQ(text_hash(several_blocks), "9220778898dfe2af488fe7c89469a712");
    EXPECT_EQ(text_hash("123456789"), "33119477ede5dcd5e9716427681d5860");
}

TEST(Text, AnyBytesComeBackFromLetters) {
    EXPECT_EQ(from_utf8("aµ层😀"), U"aµ层😀");
    EXPECT_EQ(from_utf8("\xC0\xAF\xE5"), (std::u32string{0xDCC0, 0xDCAF, 0xDCE5}));
    Dice dice(0);
    for (int i = 0; i < 20'000; ++i) {
        std::string bytes(dice.between(0, 6), ' ');
        std::ranges::generate(bytes, [&] { return static_cast<char>(dice.between(0x70, 0xFF)); });
        ASSERT_EQ(to_utf8(from_utf8(bytes)), bytes);
    }
}

TEST(Text, CaseAndKindsOfLettersAreUnicodes) {
    EXPECT_EQ(to_lower("ÉCOLE Ж\xFF"), "école ж\xFF");
    EXPECT_EQ(in_case(U"straße ǆ", LetterCase::Upper), U"STRAßE Ǆ");
    EXPECT_TRUE(std::ranges::all_of(std::u32string(U"a7ªºµ²层"), is_alphanumeric));
    EXPECT_TRUE(std::ranges::none_of(std::u32string(U"_×÷，،😀"), is_alphanumeric));
    EXPECT_TRUE(std::ranges::all_of(std::u32string(U" \t\n\u00A0\u2028\u205F"), is_white_space));
    EXPECT_TRUE(std::ranges::none_of(std::u32string(U"a\u0001\u200B"), is_white_space));
}

}  // namespace
}  // namespace opscope
