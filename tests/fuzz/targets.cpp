#include "tests/fuzz/targets.h"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <limits>
#include <map>

#include "common/error.h"
#include "engine/formats/language_files.h"
#include "engine/formats/mxnet/params_file.h"
#include "engine/formats/npy.h"
#include "engine/formats/onnx.h"
#include "engine/generation/generator.h"
#include "engine/generation/prompts.h"
#include "engine/load_model.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "profiler/history/history_report.h"
#include "profiler/report/export.h"
#include "profiler/request/labels.h"
#include "profiler/request/recipe.h"
#include "profiler/study/study.h"
#include "storage/history/store.h"
#include "storage/timeline/timeline.h"

namespace {

// For the input under trial; negative once that is too large to try. Each turn of a loop takes one.
// NOLINTNEXTLINE(cppcoreguidelines-avoid-non-const-global-variables): `new` takes no context
std::atomic<int> tensors_left = std::numeric_limits<int>::max();

}  // namespace

// Tensors take this form of `new`. A few changed bytes make a sound model that runs for hours.
void* operator new(size_t bytes, std::align_val_t alignment) {
    constexpr size_t kMost = size_t{1} << 19;
    void* block = nullptr;
    if (bytes > kMost) {
        tensors_left = 0;
    }
    if (--tensors_left < 0 || posix_memalign(&block, static_cast<size_t>(alignment), bytes) != 0) {
        throw std::bad_alloc();
    }
    return block;
}

void operator delete(void* block, std::align_val_t /*alignment*/) noexcept {
    std::free(block);
}

void operator delete(void* block, size_t /*bytes*/, std::align_val_t /*alignment*/) noexcept {
    std::free(block);
}

namespace opscope::fuzz {
namespace {

void run_model(const fs::path& path) {
    engine::Graph graph = engine::load_model(path);
    const engine::Tensors inputs = engine::make_inputs(graph, {}).tensors;
    engine::Session session(std::move(graph), {.threads = 1}, inputs);
    session.plan().run();
    std::ranges::for_each(session.plan().outputs(), engine::encode_onnx_value);
}

void read_value(const fs::path& path) {
    const uintmax_t kind = fs::file_size(path) % 3;
    engine::read_onnx_value(path, {.sequence = kind == 1, .optional = kind == 2});
}

// A trace is imported first.
void report_on(const fs::path& path) {
    const std::vector files{profiler::open_profile(path)};
    const profiler::Report report = profiler::make_report(files, {});
    profiler::report_text(report, {.width = 20, .colour = true});
    profiler::report_text(report, {.verbose = true});
    profiler::report_json(report);
    profiler::report_markdown(report, {});
    profiler::report_csv(report);
    profiler::report_html(report, files);
    for (const storage::Case& model_case : files[0].profile.cases) {
        for (const storage::Build& build : model_case.builds) {
            const storage::Timeline timeline(files[0].path, model_case.id, build.name);
            for (const storage::Lane& lane : timeline.lanes()) {
                const int64_t pixel_ns = timeline.extent().end_ns / 20;
                for (const storage::Slice& slice : timeline.slices(lane.id, {}, pixel_ns)) {
                    std::ignore = timeline.details(timeline.event(slice.id));
                }
            }
            std::ignore = timeline.summary({});
        }
    }
}

void show_history(const fs::path& path) {
    const profiler::HistoryReport report =
        profiler::analyze_history(storage::read_history(path), {});
    profiler::history_text(report, 100);
    profiler::history_markdown(report);
    profiler::history_json(report);
    profiler::history_html(report);
    for (const storage::HistoryEntry& entry : *report.entries) {
        if (entry.has_profile) {
            storage::profile_in_history(path, entry);
        }
    }
}

void read_study(const fs::path& path) {
    profiler::load_study(path, {.full = fs::file_size(path) % 2 == 0});
}

void read_recipe(const fs::path& path) {
    profiler::BuildSpec spec;
    const std::vector<engine::NodeRule> rules = profiler::read_recipe(path);
    spec.add_rules(rules);
    if (spec.rules() != rules) {
        throw std::logic_error("a recipe changed on its way to a worker");
    }
}

void read_build(const fs::path& path) {
    for (const profiler::BuildSpec& spec :
         profiler::parse_builds({read_file(path), "default"}, 1)) {
        std::ignore = spec.public_options();
    }
}

// As each of the files that tell of a language model.
void read_generation_settings(const fs::path& path) {
    for (const char* name : {"config.json", "encoder_model.onnx", "decoder_model_merged.onnx"}) {
        fs::copy_file(path, path.parent_path() / name);
    }
    engine::find_language_files(path.parent_path());
}

void generate_tokens(const fs::path& path) {
    engine::LanguageModel model = engine::load_language_model(path);
    const engine::Prompt prompt = make_prompt(model, {.tokens = 3});
    engine::Generator generator(std::move(model), {.threads = 1}, prompt.tensors, 3);
    engine::Generated made;
    generator.generate(made);
}

struct Target {
    std::string_view file;
    void (*use)(const fs::path&);
};

const std::map<std::string, Target>& targets() {
    static const std::map<std::string, Target> all{
        {"onnx", {"model.onnx", run_model}},
        {"onnx-value", {"input_0.pb", read_value}},
        {"mxnet-symbol", {"model-symbol.json", run_model}},
        {"mxnet-params", {"m.params", [](const fs::path& p) { engine::mxnet::read_params(p); }}},
        {"npy", {"x.npy", [](const fs::path& p) { engine::encode_npy(engine::read_npy(p)); }}},
        {"npz", {"x.npz", [](const fs::path& p) { engine::read_npz(p); }}},
        {"chrome-trace", {"trace.json", report_on}},
        {"trtexec", {"layers.json", report_on}},
        {"nsight", {"report.sqlite", report_on}},
        {"profile", {"p.opscope", report_on}},
        {"history", {"h.history", show_history}},
        {"labels", {"labels.json", [](const fs::path& p) { profiler::Labels(p, ""); }}},
        {"generation-settings", {"genai_config.json", read_generation_settings}},
        {"language-model", {"model.onnx", generate_tokens}},
        {"study", {"study.json", read_study}},
        {"recipe", {"recipe.json", read_recipe}},
        {"build", {"build.txt", read_build}},
    };
    return all;
}

}  // namespace

std::vector<std::string> target_names() {
    std::vector<std::string> names;
    for (const auto& [name, target] : targets()) {
        names.push_back(name);
    }
    return names;
}

bool try_input(const std::string& target, std::string_view bytes) {
    const auto& [file, use] = targets().at(target);
    const TemporaryFolder folder;
    write_file(folder.path() / file, bytes, /*force=*/false);
    tensors_left = 5000;
    try {
        use(folder.path() / file);
        return true;
    } catch (const InputError&) {
        return false;
    } catch (const std::exception&) {
        if (tensors_left >= 0) {
            throw;
        }
        return false;
    }
}

}  // namespace opscope::fuzz
