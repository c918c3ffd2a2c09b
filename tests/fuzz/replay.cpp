// Feeds each reader its seeds, and the same few changes of them every time.
// usage: fuzz_replay SEEDS_FOLDER CHANGES [TARGET...]
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <iostream>
#include <random>

#include "common/files.h"
#include "common/text.h"
#include "tests/fuzz/targets.h"

namespace opscope::fuzz {
namespace {

std::string changed(std::string bytes, std::mt19937_64& dice) {
    constexpr std::array kNumbers{"0", "-1", "1e308", "2147483648", "9223372036854775807", "null"};
    for (uint64_t times = 1 + dice() % 3; times > 0 && !bytes.empty(); --times) {
        const size_t at = dice() % bytes.size();
        const size_t digit = bytes.find_first_of("0123456789", at);
        const uint64_t how = dice() % 8;
        if (how == 0) {
            bytes.erase(at, 1 + dice() % 8);
        } else if (how == 1) {
            bytes.insert(at, bytes.substr(dice() % bytes.size(), 1 + dice() % 32));
        } else if (how < 4 && digit != std::string::npos) {
            bytes.replace(digit, 1, kNumbers.at(dice() % kNumbers.size()));
        } else {
            bytes[at] = static_cast<char>(how < 6 ? bytes[at] + dice() % 5 - 2 : dice());
        }
    }
    return bytes;
}

// The input under trial lies beside the seeds, where a crash leaves it.
bool replay(const fs::path& folder, const std::string& target, int64_t changes) {
    std::vector<fs::path> seeds(fs::directory_iterator(folder / target), {});
    std::ranges::sort(seeds);
    std::mt19937_64 dice(changes);
    const fs::path last = folder / (target + ".last");
    std::array<int, 2> outcomes{};
    for (const fs::path& seed : seeds) {
        if (seed.filename().string().starts_with("was-a-fault")) {
            try_input(target, read_file(seed));
        }
    }
    for (int64_t turn = 0; turn <= changes; ++turn) {
        const std::string seed = read_file(seeds.at(turn == 0 ? 0 : dice() % seeds.size()));
        const std::string bytes = turn == 0 ? seed : changed(seed, dice);
        write_file(last, bytes, /*force=*/true);
        ++outcomes.at(try_input(target, bytes) ? 1 : 0);
    }
    fs::remove(last);
    std::cout << fmt::format("fuzz, {}: {} refused, {} accepted\n", target, outcomes[0],
                             outcomes[1]);
    return outcomes[0] > 0 && outcomes[1] > 0;
}

}  // namespace
}  // namespace opscope::fuzz

int main(int argc, char** argv) try {
    const std::vector<std::string> words(argv + 1, argv + argc);
    bool passed = true;
    for (const std::string& target : words.size() > 2 ? std::vector(words.begin() + 2, words.end())
                                                      : opscope::fuzz::target_names()) {
        const int64_t changes = opscope::parse_integer(words.at(1)).value();
        passed = opscope::fuzz::replay(words.at(0), target, changes) && passed;
    }
    return passed ? 0 : 1;
} catch (const std::exception& error) {
    std::cerr << "fault: " << error.what() << "; the input is TARGET.last, beside the seeds\n";
    return 1;
}
