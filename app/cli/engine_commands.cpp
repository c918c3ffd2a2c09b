// The commands that use the engine directly, with no recording.
#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/generation_run.h"
#include "app/cli/training_run.h"
#include "common/same_file.h"
#include "common/text.h"
#include "engine/formats/onnx.h"
#include "engine/load_model.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/calibration_data.h"
#include "engine/runtime/extraction.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/single_operator.h"
#include "engine/zoo/zoo.h"
#include "profiler/request/runtimes.h"

namespace opscope::cli {
namespace {

fs::path numbered_path(const fs::path& folder, std::string_view stem, size_t number) {
    return folder / fmt::format("{}_{}.pb", stem, number);
}

std::string type_text(const engine::NamedTensor& value) {
    if (value.sequence) {
        return fmt::format("a sequence of {}", value.sequence->size());
    }
    return value.tensor.exists() ? value.tensor.type().text() : "none";
}

struct FedModel {
    engine::Graph graph;
    engine::Inputs inputs;
};

FedModel model_with_inputs(const std::string& model, const Flags& flags) {
    const std::vector<profiler::Dims> sweep = profiler::parse_sweep(flags.dims);
    require(sweep.size() == 1, "this command takes one size for each --dim");
    const bool single = profiler::is_single_operator(model);
    require(single || flags.attributes.empty(), "--attr is for a model op:TYPE");
    FedModel fed{single ? engine::single_operator({model.substr(engine::kOperatorPrefix.size()),
                                                   flags.shapes, flags.attributes,
                                                   sweep[0].contains("batch")})
                        : engine::load_model(model)};
    fed.inputs = engine::make_inputs(
        fed.graph, {single ? profiler::Shapes{} : profiler::parse_shapes(flags.shapes), sweep[0],
                    flags.data, flags.seed});
    if (!fed.inputs.guessed.empty()) {
        fed.inputs.warnings.push_back(engine::guess_words(fed.inputs.guessed));
    }
    return fed;
}

template <typename Work>
auto naming_guesses(const engine::Inputs& inputs, const Work& work) {
    try {
        return work();
    } catch (const InputError& error) {
        throw InputError(engine::with_guesses(error.what(), inputs.guessed));
    }
}

// Checks, before any work is done, that the folder can take files such as output_0.pb.
void require_room(const fs::path& folder, std::string_view stem, size_t count, bool force) {
    require(!fs::exists(folder) || fs::is_directory(folder),
            "{}: is not a folder; --save takes one", folder.string());
    for (size_t i = 0; i < count; ++i) {
        require_replaceable(numbered_path(folder, stem, i), force);
    }
}

void save_values(const engine::Tensors& values, const fs::path& folder, std::string_view stem,
                 bool force) {
    std::error_code error;
    fs::create_directories(folder, error);
    require(!error, "{}: cannot be created: {}", folder.string(), error.message());
    for (size_t i = 0; i < values.size(); ++i) {
        const fs::path path = numbered_path(folder, stem, i);
        write_file(path, engine::encode_onnx_value(values[i]), force);
        print_result(printable(fmt::format("{}  {}  {}", path.string(), values[i].name,
                                           type_text(values[i]))) +
                     '\n');
    }
}

std::vector<engine::Tensors> calibration_batches(const engine::Graph& graph,
                                                 const engine::Tensors& inputs,
                                                 const Flags& flags) {
    if (!flags.calibrate.empty()) {
        return engine::read_batches(graph, flags.calibrate, batch_size(inputs));
    }
    return flags.data.empty() ? engine::drawn_batches(graph, inputs, flags.seed)
                              : std::vector<engine::Tensors>{inputs};
}

int run_once(engine::Graph graph, const engine::Inputs& inputs, const engine::Options& options,
             const Flags& flags) {
    std::vector<std::string> warnings = inputs.warnings;
    engine::Ranges ranges;
    if (options.anywhere(engine::needs_calibration)) {
        const auto batches = calibration_batches(graph, inputs.tensors, flags);
        ranges = engine::calibrate(graph, options, batches);
        if (engine::share_a_sample(batches, std::span(&inputs.tensors, 1))) {
            warnings.emplace_back(
                "int8 ranges were calibrated on the inputs of this run; --calibrate gives other "
                "data");
        }
    }
    engine::Session session(std::move(graph), options, inputs.tensors, ranges);
    session.plan().run();

    save_values(session.plan().outputs(), flags.output, "output", flags.force);
    print_warnings(warnings);
    print_warnings(session.warnings());
    return kDone;
}

}  // namespace

int run(const Flags& flags) {
    const profiler::BuildSpec spec = profiler::for_model(
        profiler::parse_builds(flags.builds, flags.threads).front(), flags.files[0]);
    const std::string& name = spec.model.empty() ? flags.files[0] : spec.model;
    require(
        !profiler::is_program(name),
        "`opscope run` uses the built-in engine, which reads no PyTorch model; export it to ONNX");
    require(spec.worker.empty() && spec.other_runtime().empty(),
            "`opscope run` uses the built-in engine; drop the key '{}'",
            spec.worker.empty() ? "runtime" : "worker");
    const engine::Options options = engine::parse_options(spec.options);
    if (flags.generate > 0) {
        require_room(flags.output, "output", 2, flags.force);
        save_values(generate_greedily(name, options, flags), flags.output, "output", flags.force);
        return kDone;
    }
    FedModel model = model_with_inputs(name, flags);
    if (!flags.train) {
        require_room(flags.output, "output", model.graph.outputs.size(), flags.force);
    }
    return naming_guesses(model.inputs, [&] {
        return flags.train ? run_training(std::move(model.graph), model.inputs, options, flags)
                           : run_once(std::move(model.graph), model.inputs, options, flags);
    });
}

int extract(const Flags& flags) {
    require_not_an_input(flags.output, flags.files);
    require_replaceable(flags.output, flags.force);
    const FedModel model = model_with_inputs(flags.files[0], flags);
    const engine::Extract part = naming_guesses(model.inputs, [&] {
        return engine::extract(model.graph, flags.nodes, model.inputs.tensors);
    });
    if (!flags.save.empty()) {
        require_room(flags.save, "input", part.inputs.size(), flags.force);
    }
    write_file(flags.output, engine::encode_onnx(part.graph, "extract"), flags.force);
    std::string text = printable(fmt::format("{}  {} node{}", flags.output, part.graph.nodes.size(),
                                             part.graph.nodes.size() == 1 ? "" : "s")) +
                       '\n';
    for (const engine::NamedTensor& input : part.inputs) {
        text += printable(fmt::format("  reads {}  {}", input.name, type_text(input))) + '\n';
    }
    for (const engine::GraphOutput& output : part.graph.outputs) {
        text += printable(fmt::format("  gives {}  {}", output.name,
                                      part.graph.type(output.value).text())) +
                '\n';
    }
    print_result(text);
    if (!flags.save.empty()) {
        save_values(part.inputs, flags.save, "input", flags.force);
    }
    print_warnings(model.inputs.warnings);
    print_warnings(flags.save.empty() ? part.graph.warnings : std::vector<std::string>{});
    return kDone;
}

int zoo(const Flags& flags) {
    require(flags.files.empty() == flags.output.empty(),
            "to write a model, give both its name and -o FILE.onnx");
    if (flags.files.empty()) {
        constexpr std::string_view kRow = "{:<24}{:>11}{:>11}  {}\n";
        print_result(fmt::format(kRow, "model", "parameters", "MFLOPs", "description"));
        for (const engine::ZooEntry& entry : engine::zoo_entries()) {
            const engine::ZooSize size = engine::zoo_size(entry);
            print_result(fmt::format(kRow, fmt::format("{}{}", engine::kZooPrefix, entry.name),
                                     size.parameters, fmt::format("{:.1f}", size.flops / 1e6),
                                     entry.description));
        }
        return kDone;
    }
    std::string name = flags.files[0];
    if (name.starts_with(engine::kZooPrefix)) {
        name.erase(0, engine::kZooPrefix.size());
    }
    write_file(flags.output, engine::encode_onnx(engine::settled(engine::zoo_model(name)), name),
               flags.force);
    return kDone;
}

}  // namespace opscope::cli
