#include "app/cli/invocation.h"

#include "profiler/report/build_text.h"
#include "profiler/request/build_spec.h"

namespace opscope::cli {
namespace {

void add_flag(std::vector<std::string>& words, const std::string& flag,
              const std::vector<std::string>& values) {
    for (const std::string& value : values) {
        if (!value.empty()) {
            words.insert(words.end(), {flag, value});
        }
    }
}

// Without labels, --data is a single batch.
std::vector<std::string> sample_words_of(const Flags& flags) {
    std::vector<std::string> words;
    if (flags.text.empty()) {
        add_flag(words, "--data", {flags.labels.empty() ? flags.calibrate : flags.data});
    } else {
        add_flag(words, "--text", {flags.text});
        add_flag(words, "--tokenizer", {flags.tokenizer});
    }
    return words;
}

std::vector<std::string> model_words_of(const Flags& flags) {
    std::vector<std::string> words = flags.files;
    const auto add = [&](const std::string& flag, const std::vector<std::string>& values) {
        add_flag(words, flag, values);
    };
    add("--shape", flags.shapes);
    add("--dim", flags.dims);
    add("--attr", flags.attributes);
    add("--data", {flags.data});
    add("--labels", {flags.labels});
    add("--metric", {flags.metric});
    add("--text", {flags.text});
    add("--calibrate", {flags.calibrate});
    add("--seed", {flags.seed == 0 ? "" : std::to_string(flags.seed)});
    add("--tolerance", {flags.tolerance});
    add("--on", {flags.on});
    add("--package", {flags.package});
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
    profiler::Invocation invocation{.files = {profile.string()}, .is_remote = !flags.on.empty()};
    invocation.model = flags.files.size() == 1 ? flags.files[0] : "";
    if (cases == 1 && flags.files.size() == 1) {
        invocation.model_words = model_words_of(flags);
        invocation.sample_words = sample_words_of(flags);
    }
    for (const profiler::BuildSpec& spec : profiler::parse_builds(flags.builds, flags.threads)) {
        invocation.keys[spec.name] = profiler::typed_keys(spec);
    }
    return invocation;
}

}  // namespace opscope::cli
