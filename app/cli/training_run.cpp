#include "app/cli/training_run.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "app/cli/console.h"
#include "common/text.h"
#include "engine/formats/npy.h"
#include "engine/formats/onnx.h"
#include "engine/runtime/trainer.h"
#include "engine/runtime/training.h"
#include "profiler/request/request.h"

namespace opscope::cli {
namespace {

struct ResultFile {
    fs::path path;
    std::string name;
};

// One for each of the results. A parameter's gradient and its weights have one number.
std::vector<ResultFile> files_for(const engine::Trainer& trainer, const fs::path& folder) {
    std::vector<ResultFile> files;
    std::map<std::string, size_t> numbers;
    for (const std::string& result : trainer.result_names()) {
        const size_t colon = result.find(':');
        const std::string name = result.substr(colon + 1);
        std::string stem = result.substr(0, colon);
        if (colon != std::string::npos) {
            stem += fmt::format("_{}", numbers.try_emplace(name, numbers.size()).first->second);
        }
        files.push_back({folder / (stem + ".pb"), name});
    }
    return files;
}

void take_steps(engine::Trainer& trainer, int64_t steps) {
    for (int64_t step = 1; step <= steps; ++step) {
        const float loss = trainer.take_step();
        print_result(fmt::format("step {}  loss {:.9g}\n", step, loss));
        if (!std::isfinite(loss)) {
            throw std::runtime_error(
                fmt::format("the loss is not finite in step {}; {}", step,
                            step == 1 ? "check the inputs" : "lower the --learning-rate"));
        }
    }
}

// Those of an earlier step with more parameters would pass for this one's.
std::vector<fs::path> stale_files(const std::vector<ResultFile>& files, const fs::path& folder) {
    std::set<fs::path> fresh;
    for (const ResultFile& file : files) {
        fresh.insert(file.path);
    }
    std::vector<fs::path> stale;
    std::error_code ignored;
    for (const fs::path& path : fs::directory_iterator(folder, ignored)) {
        const std::vector<std::string> words = split(path.stem().string(), "_");
        const bool is_result = words == std::vector<std::string>{"target"} ||
                               (words.size() == 2 && parse_integer(words[1]) &&
                                (words[0] == "gradient" || words[0] == "weight"));
        if (is_result && path.extension() == ".pb" && !fresh.contains(path)) {
            stale.push_back(path);
        }
    }
    return stale;
}

void require_room_for(const std::vector<ResultFile>& files, const fs::path& folder, bool force) {
    for (const ResultFile& file : files) {
        require_replaceable(file.path, force);
    }
    for (const fs::path& path : stale_files(files, folder)) {
        require_replaceable(path, force);
    }
}

}  // namespace

int run_training(engine::Graph graph, const engine::Inputs& inputs, const engine::Options& options,
                 const Flags& flags) {
    const fs::path folder = flags.output;
    require(!fs::exists(folder) || fs::is_directory(folder),
            "{}: is not a folder; --save takes one", flags.output);
    engine::Training training =
        engine::parse_training(profiler::training_for(flags.training, flags.files[0]));
    training.seed = flags.seed;
    training.target = flags.labels.empty() ? engine::Tensor() : engine::read_npy(flags.labels);
    engine::Trainer trainer(std::move(graph), std::move(training), options, inputs.tensors);
    require_room_for(files_for(trainer, folder), folder, flags.force);
    take_steps(trainer, flags.steps);
    const std::vector<ResultFile> files = files_for(trainer, folder);
    require_room_for(files, folder, flags.force);  // another branch has other weights

    std::error_code error;
    fs::create_directories(folder, error);
    require(!error, "{}: cannot be created: {}", flags.output, error.message());
    const engine::Tensors results = trainer.results();
    for (size_t i = 0; i < files.size(); ++i) {
        const auto& [path, name] = files[i];
        write_file(path, engine::encode_onnx_value({name, results[i].tensor}), flags.force);
        print_result(printable(fmt::format("{}  {}  {}", path.string(), name,
                                           results[i].tensor.type().text())) +
                     '\n');
    }
    for (const fs::path& path : stale_files(files, folder)) {
        fs::remove(path);
    }
    print_warnings(inputs.warnings);
    print_warnings(trainer.warnings());
    return kDone;
}

}  // namespace opscope::cli
