// The commands that use the engine directly, with no recording.
#include <nlohmann/json.hpp>

#include "app/cli/commands.h"
#include "app/cli/console.h"
#include "app/cli/operator_list.h"
#include "common/text.h"
#include "engine/backends/backend.h"
#include "engine/formats/onnx.h"
#include "engine/passes/trace.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/zoo.h"
#include "profiler/recording/machine.h"
#include "profiler/workers/protocol.h"
#include "storage/schema.h"

namespace opscope::cli {
namespace {

fs::path output_path(const fs::path& folder, size_t number) {
    return folder / fmt::format("output_{}.pb", number);
}

std::string type_text(const engine::NamedTensor& value) {
    if (value.sequence) {
        return fmt::format("a sequence of {}", value.sequence->size());
    }
    return value.tensor.exists() ? value.tensor.type().text() : "none";
}

// The outputs' types are part of a valid file, and inference gives them.
engine::Graph with_output_types(engine::Graph graph) {
    engine::Graph traced = graph;
    engine::DerivedConstants derived;
    engine::trace(traced, {}, engine::make_inputs(graph, {}).tensors, derived, {});
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
        graph.values[graph.outputs[i].value].type = traced.type(traced.outputs[i].value);
    }
    return graph;
}

}  // namespace

int run(const Flags& flags) {
    const profiler::BuildSpec spec = profiler::parse_builds(flags.builds, flags.threads).front();
    require(spec.worker.empty(), "`opscope run` uses the built-in engine; drop the key 'worker'");
    const std::vector<profiler::Dims> sweep = profiler::parse_sweep(flags.dims);
    require(sweep.size() == 1, "`opscope run` takes one size for each --dim");
    const engine::Options options = engine::parse_options(spec.options);

    engine::Graph graph = engine::load_model(spec.model.empty() ? flags.files[0] : spec.model);
    require(!fs::exists(flags.output) || fs::is_directory(flags.output),
            "{}: is not a folder; --save takes one", flags.output);
    for (size_t i = 0; i < graph.outputs.size(); ++i) {
        require_replaceable(output_path(flags.output, i), flags.force);
    }
    const engine::Inputs inputs = engine::make_inputs(
        graph, {profiler::parse_shapes(flags.shapes), sweep[0], flags.data, flags.seed});
    std::vector<std::string> warnings = inputs.warnings;
    engine::Ranges ranges;
    if (spec.is_quantized() && flags.calibrate.empty()) {
        ranges = engine::calibrate(graph, options, {inputs.tensors});
        warnings.emplace_back(
            "int8 ranges were calibrated on the inputs of this run; --calibrate gives other data");
    } else if (spec.is_quantized()) {
        ranges = engine::calibrate(graph, options,
                                   engine::read_batches(graph, flags.calibrate, inputs.tensors));
    }
    engine::Session session(std::move(graph), options, inputs.tensors, ranges);
    session.plan().run();

    std::error_code error;
    fs::create_directories(flags.output, error);
    require(!error, "{}: cannot be created: {}", flags.output, error.message());
    size_t number = 0;
    for (const engine::NamedTensor& output : session.plan().outputs()) {
        const fs::path path = output_path(flags.output, number++);
        write_file(path, engine::encode_onnx_value(output), flags.force);
        print_result(
            printable(fmt::format("{}  {}  {}", path.string(), output.name, type_text(output))) +
            '\n');
    }
    print_warnings(warnings);
    print_warnings(session.warnings());
    return kDone;
}

int zoo(const Flags& flags) {
    require(flags.files.empty() == flags.output.empty(),
            "to write a model, give both its name and -o FILE.onnx");
    if (flags.files.empty()) {
        for (const engine::ZooEntry& entry : engine::zoo_entries()) {
            print_result(fmt::format("zoo:{:<12}{}\n", entry.name, entry.description));
        }
        return kDone;
    }
    std::string name = flags.files[0];
    if (name.starts_with(engine::kZooPrefix)) {
        name.erase(0, engine::kZooPrefix.size());
    }
    write_file(flags.output, engine::encode_onnx(with_output_types(engine::zoo_model(name)), name),
               flags.force);
    return kDone;
}

int info(const Flags& flags) {
    if (flags.operators) {
        print_result(operator_list());
        return kDone;
    }
    std::vector<std::string_view> operators;
    std::ranges::transform(engine::public_operators(), std::back_inserter(operators),
                           &engine::Operator::name);
    std::vector<std::string> backends;
    std::vector<std::string> saturating;
    for (const char* name : {"onednn", "openblas"}) {
        if (engine::library_versions().contains(name)) {
            backends.emplace_back(name);
            const engine::BackendKind kind = engine::parse_options({{"backend", name}}).backend;
            if (engine::integer_product_saturates(kind, engine::DType::U8)) {
                saturating.emplace_back(name);
            }
        }
    }
    const nlohmann::ordered_json facts{{"version", OPSCOPE_VERSION},
                                       {"profile_format", storage::kFormatVersion},
                                       {"worker_protocol", profiler::kProtocolVersion},
                                       {"machine", profiler::describe_machine()},
                                       {"libraries", engine::library_versions()},
                                       {"backends", backends},
                                       {"backends_whose_int8_saturates", saturating},
                                       {"build_keys", profiler::build_keys()},
                                       {"operators", operators}};
    if (flags.format == "json") {
        print_result(facts.dump(1) + '\n');
        return kDone;
    }
    for (const auto& [key, value] : facts.items()) {
        std::string text = join(split(key, "_"), " ") + ":";
        if (value.is_object()) {
            for (const auto& [name, entry] : value.items()) {
                text += fmt::format("\n  {}: {}", name, entry.get<std::string>());
            }
        } else if (value.is_array()) {
            text +=
                " " + (value.empty() ? "none" : join(value.get<std::vector<std::string>>(), ", "));
        } else {
            text += " " + (value.is_string() ? value.get<std::string>() : value.dump());
        }
        print_result(text + '\n');
    }
    return kDone;
}

}  // namespace opscope::cli
