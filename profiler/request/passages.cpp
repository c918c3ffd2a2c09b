#include "profiler/request/passages.h"

#include <algorithm>

#include "common/error.h"
#include "common/text.h"
#include "engine/generation/prompts.h"
#include "profiler/request/runtimes.h"
#include "profiler/request/tokenizer.h"

namespace opscope::profiler {
namespace {

constexpr int64_t kPassageTokens = 128;
constexpr int64_t kTextPassages = 16;
constexpr int64_t kSeededPassages = 8;

// Whole lines of at least so many bytes, the same however an editor has marked the file or ended
// them.
std::string start_of_text(const fs::path& path, size_t bytes) {
    std::string text = read_plain_text(path);
    text.resize(std::min(text.find('\n', bytes), text.find_last_not_of('\n') + 1));
    return text;
}

// `count` tokens in all, which begin as every text does.
TokenIds piece_of(const TokenizedText& text, int64_t first, int64_t count) {
    TokenIds ids = text.start;
    ids.insert(ids.end(), text.ids.begin() + first,
               text.ids.begin() + std::min(first + count, std::ssize(text.ids)));
    ids.resize(count);
    return ids;
}

Passage passage_at(const TokenizedText& text, int64_t first, int64_t tokens, int64_t next_tokens) {
    const int64_t there = std::ssize(text.start) + std::ssize(text.ids) - first;
    const TokenIds all = piece_of(text, first, std::min(tokens + next_tokens, there));
    return {tokens,
            next_tokens,
            {all.begin(), all.begin() + tokens},
            {tokens + next_tokens <= there ? all.begin() + tokens : all.end(), all.end()}};
}

}  // namespace

TokenizedText read_prompt_file(const Experiment& experiment, const std::string& model,
                               const PromptSizes& sizes, const std::atomic<bool>& cancel) {
    const Generation& generation = experiment.generation;
    // No token is as long as this on average, so the rest of a large file is never needed.
    constexpr size_t kMostBytesPerToken = 32;
    const size_t wanted = kTextPassages * kPassageTokens + sizes.tokens.value_or(0) +
                          generation.new_tokens + engine::kUsualPromptTokens;
    const std::string text = start_of_text(generation.prompt_file, wanted * kMostBytesPerToken);
    require(!generation.tokenizer.empty() || is_path(model),
            "{} has no tokenizer for --prompt-file; drop that, and its prompt is seeded", model);
    const auto with_python = std::ranges::find_if(
        experiment.builds, [](const BuildSpec& build) { return !build.python.empty(); });
    Tokenizing how{
        generation.tokenizer.empty() ? tokenizer_beside(model) : fs::path(generation.tokenizer),
        python_of(with_python == experiment.builds.end() ? BuildSpec{} : *with_python), true,
        static_cast<int64_t>(wanted)};
    const TokenIds marked = tokenize({text}, how, cancel).front();
    how.special_tokens = false;
    TokenizedText result{.ids = tokenize({text}, how, cancel).front()};
    require(!result.ids.empty(), "{}: has no tokens", generation.prompt_file);
    const auto first = std::ranges::find(marked, result.ids.front());
    result.start.assign(marked.begin(), first == marked.end() ? marked.begin() : first);
    const int64_t length = std::ssize(result.start) + std::ssize(result.ids);
    require(sizes.tokens.value_or(0) <= length,
            "{}: has {} tokens, and --prompt-tokens asks for {}", generation.prompt_file, length,
            sizes.tokens.value_or(0));
    return result;
}

bool share_a_tokenizer(const Experiment& experiment, const std::string& model,
                       const std::atomic<bool>& cancel) {
    // Exporters write the file anew, so where two differ, the tokens that they give decide.
    const auto agrees = [&](const BuildSpec& build) {
        const auto own = build.model.empty() ? std::nullopt : find_tokenizer(build.model);
        return !own || read_file(*own) == read_file(tokenizer_beside(model)) ||
               read_prompt_file(experiment, build.model, {}, cancel).ids ==
                   read_prompt_file(experiment, model, {}, cancel).ids;
    };
    return !experiment.generation.tokenizer.empty() ||
           std::ranges::all_of(experiment.builds, agrees);
}

Passage timed_passage(const TokenizedText& text, std::optional<int64_t> tokens,
                      int64_t new_tokens) {
    if (text.ids.empty()) {
        return {tokens, new_tokens};
    }
    const int64_t length = std::ssize(text.start) + std::ssize(text.ids);
    return passage_at(text, 0, tokens.value_or(std::min(length, engine::kUsualPromptTokens)),
                      new_tokens);
}

std::vector<Passage> scored_passages(const TokenizedText& text, const Passage& timed) {
    int64_t length = std::min(
        kPassageTokens, timed.tokens.value_or(engine::kUsualPromptTokens) + timed.next_tokens);
    if (text.ids.empty()) {
        return std::vector(kSeededPassages, Passage{length - length / 2, length / 2});
    }
    length = std::min(length, std::ssize(text.ids) / 2);
    std::vector<Passage> passages;
    for (int64_t first = 0; length >= 2 && first + length <= std::ssize(text.ids) &&
                            std::ssize(passages) < kTextPassages;
         first += length) {
        passages.push_back(passage_at(text, first, length - length / 2, length / 2));
    }
    return passages;
}

}  // namespace opscope::profiler
