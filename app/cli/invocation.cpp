#include "app/cli/invocation.h"

#include "profiler/report/build_text.h"
#include "profiler/request/build_spec.h"

namespace opscope::cli {
namespace {

std::vector<std::string> model_words_of(const Flags& flags) {
    std::vector<std::string> words = flags.files;
    const auto add = [&](const std::string& flag, const std::vector<std::string>& values) {
        for (const std::string& value : values) {
            if (!value.empty()) {
                words.insert(words.end(), {flag, value});
            }
        }
    };
    add("--shape", flags.shapes);
    add("--dim", flags.dims);
    add("--attr", flags.attributes);
    add("--data", {flags.data});
    add("--text", {flags.text});
    add("--calibrate", {flags.calibrate});
    add("--seed", {flags.seed == 0 ? "" : std::to_string(flags.seed)});
    add("--on", {flags.on});
    add("--generate", {flags.generate == 0 ? "" : std::to_string(flags.generate)});
    add("--prompt-file", {flags.prompt_file});
    add("--tokenizer", {flags.tokenizer});
    if (flags.train) {
        words.emplace_back("--train");
    }
    for (const auto& [key, value] : flags.training) {
        add("--" + key, {value});
    }
    return words;
}

}  // namespace

profiler::Invocation invocation_of(const Flags& flags, const fs::path& profile, size_t cases) {
    profiler::Invocation invocation{.files = {profile.string()}};
    if (cases == 1 && flags.files.size() == 1) {
        invocation.model_words = model_words_of(flags);
        invocation.data = flags.data;
    }
    for (const profiler::BuildSpec& spec : profiler::parse_builds(flags.builds, flags.threads)) {
        invocation.keys[spec.name] = profiler::typed_keys(spec);
    }
    return invocation;
}

}  // namespace opscope::cli
