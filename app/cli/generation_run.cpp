#include "app/cli/generation_run.h"

#include "app/cli/console.h"
#include "engine/generation/generator.h"
#include "engine/generation/prompts.h"
#include "engine/load_model.h"
#include "engine/runtime/inputs.h"
#include "profiler/request/generation.h"

namespace opscope::cli {

engine::Tensors generate_greedily(const std::string& model, const engine::Options& options,
                                  const Flags& flags) {
    const std::vector<profiler::Dims> sweep = profiler::parse_sweep(flags.dims);
    require(sweep.size() == 1, "this command takes one size for each --dim");
    require(flags.shapes.empty(), "with --generate, --data gives the prompt; drop --shape");
    const profiler::PromptSizes sizes = profiler::prompt_sizes(sweep[0]);
    engine::LanguageModel read = engine::load_language_model(model);
    const engine::Prompt prompt = engine::make_prompt(
        read, {.given = flags.data.empty() ? engine::Tensors{} : engine::read_data({}, flags.data),
               .batch = sizes.batch,
               .tokens = sizes.tokens,
               .seed = flags.seed});
    engine::Generator generator(std::move(read), options, prompt.tensors, flags.generate);
    const int64_t batch = generator.extents().batch;
    engine::Generated result{
        .logits = engine::Tensor({.shape = {batch, flags.generate, generator.vocabulary()}})};
    generator.generate(result);
    if (prompt.generated && !flags.data.empty()) {
        print_warnings({"the data lacks a part of the prompt, so that was generated"});
    }
    print_warnings(generator.session().warnings());
    return {{"tokens", engine::Tensor::integers({batch, flags.generate}, result.tokens)},
            {"logits", result.logits}};
}

}  // namespace opscope::cli
