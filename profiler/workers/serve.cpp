#include "profiler/workers/serve.h"

#include <fstream>
#include <map>
#include <optional>

#include "common/clock.h"
#include "engine/backends/backend.h"
#include "engine/formats/npy.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "profiler/workers/protocol.h"

namespace opscope::profiler {
namespace {

std::vector<storage::TensorInfo> describe_tensors(const engine::Graph& graph,
                                                  const std::vector<engine::ValueId>& ids) {
    std::vector<storage::TensorInfo> tensors;
    for (const engine::ValueId id : ids) {
        if (id != engine::kAbsent) {
            const engine::TensorType& type = graph.type(id);
            tensors.push_back({graph.values[id].name, std::string(name_of(type.dtype)), type.shape,
                               type.layout == engine::Layout::Plain ? "plain" : "channels-last"});
        }
    }
    return tensors;
}

// A node that is one part of its source node says which.
std::string implementation_of(const engine::Node& node, const engine::Kernel& kernel) {
    const bool whole = node.type() == node.op || engine::operator_of(node).internal;
    return whole ? kernel.implementation : fmt::format("{}/{}", node.op, kernel.implementation);
}

Json save_tensors(const engine::Tensors& tensors, const fs::path& folder) {
    Json files = Json::array();
    for (const engine::NamedTensor& entry : engine::flattened(tensors)) {
        const engine::Tensor& tensor = entry.tensor;
        const fs::path path = folder / fmt::format("{}.npy", files.size());
        write_file(path, engine::encode_npy(tensor), /*force=*/false);
        files.push_back({{"name", entry.name},
                         {"path", path.string()},
                         {"dtype", name_of(tensor.type().dtype)},
                         {"shape", tensor.shape()}});
    }
    return files;
}

engine::Tensors load_tensors(const engine::Graph& graph, const Json& files) {
    engine::Tensors tensors;
    for (const Json& file : files) {
        tensors.push_back({file.at("name"), engine::read_npy(file.at("path").get<std::string>())});
    }
    return engine::bind_inputs(graph, tensors);
}

engine::Options options_of(const Json& request) {
    return engine::parse_options(request.value("options", engine::OptionMap{}));
}

// Not getrusage, whose peak carries over from the parent across fork and exec.
int64_t peak_resident_bytes() {
    std::ifstream status("/proc/self/status");
    int64_t kibibytes = 0;
    for (std::string word; status >> word;) {
        if (word == "VmHWM:") {
            status >> kibibytes;
        }
    }
    return kibibytes * 1024;
}

Json make_inputs(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"));
    const engine::Inputs inputs =
        engine::make_inputs(graph, {request.at("shapes"), request.at("dims"),
                                    request.at("data").get<std::string>(), request.at("seed")});
    return {{"inputs", save_tensors(inputs.tensors, request.at("folder").get<std::string>())},
            {"warnings", inputs.warnings}};
}

Json calibrate(const Json& request) {
    const engine::Graph graph = engine::load_model(request.at("model"));
    const engine::Tensors inputs = load_tensors(graph, request.at("inputs"));
    const std::string data = request.value("data", "");
    const auto batches =
        data.empty() ? std::vector<engine::Tensors>{inputs} : read_batches(graph, data, inputs);
    Json ranges = Json::array();
    for (const auto& [name, range] : engine::calibrate(graph, options_of(request), batches)) {
        // As bytes, because a name that is not UTF-8 would not come back as it went.
        ranges.push_back({std::vector<uint8_t>(name.begin(), name.end()), range.low, range.high});
    }
    return {{"calibration", ranges}};
}

class Server {
public:
    Json answer(const Json& request) {
        const std::string kind = request.at("request");
        if (kind == "inputs") {
            return make_inputs(request);
        }
        if (kind == "calibrate") {
            return calibrate(request);
        }
        if (kind == "load") {
            return load(request);
        }
        if (kind == "describe") {
            return describe();
        }
        if (kind == "run") {
            return run(request.at("count"), request.value("profile", false));
        }
        if (kind == "outputs") {
            const std::string folder = request.at("folder");
            return {{"outputs", save_tensors(session().plan().outputs(), folder)}};
        }
        if (kind == "memory") {
            return {{"peak_bytes", peak_resident_bytes()}};
        }
        throw std::runtime_error(fmt::format("there is no request '{}'", kind));
    }

private:
    engine::Session& session() {
        if (!session_) {
            throw std::runtime_error("no model is loaded");
        }
        return *session_;
    }

    Json load(const Json& request) {
        engine::Ranges ranges;
        for (const Json& entry : request.value("calibration", Json())) {
            const std::vector<uint8_t> name = entry.at(0);
            ranges[{name.begin(), name.end()}] = {entry.at(1), entry.at(2)};
        }
        session_.reset();
        const int64_t start = now_ns();
        engine::Graph graph = engine::load_model(request.at("model"));
        const engine::Tensors inputs = load_tensors(graph, request.at("inputs"));
        session_.emplace(std::move(graph), options_of(request), inputs, ranges);
        return {{"load_ns", now_ns() - start}};
    }

    Json describe() {
        std::vector<storage::SourceNode> nodes;
        for (const engine::SourceNode& node : session().sources()) {
            nodes.push_back({node.name, node.type, node.tensors, node.shape});
        }
        const engine::Graph& graph = session().plan().graph();
        std::vector<storage::Operator> operators;
        for (const engine::Step& step : session().plan().steps()) {
            const engine::Node& node = graph.nodes[operators.size()];
            operators.push_back({
                .name = node.name.empty() ? fmt::format("#{}", node.sources.front()) : node.name,
                .type = node.type(),
                .implementation = implementation_of(node, step.kernel),
                .conversion = node.conversion,
                .nodes = node.sources,
                .inputs = describe_tensors(graph, node.inputs),
                .outputs = describe_tensors(graph, node.outputs),
                .flops = step.cost.flops,
                .bytes = step.cost.bytes,
                .keys = step.kernel.keys,
            });
        }
        return {{"options", engine::describe(session().options())},
                {"warnings", session().warnings()},
                {"nodes", nodes},
                {"operators", operators}};
    }

    // Between two runs there is only a copy into memory that has already been touched.
    Json run(size_t count, bool profile) {
        engine::Plan& plan = session().plan();
        const size_t steps = profile ? plan.steps().size() : 0;
        engine::EventLog log(steps);
        std::vector<int64_t> latencies(count);
        std::vector<std::vector<int64_t>> events(count, std::vector<int64_t>(3 * steps));
        for (size_t i = 0; i < count; ++i) {
            const int64_t start = now_ns();
            profile ? plan.run(log) : plan.run();
            latencies[i] = now_ns() - start;
            auto field = events[i].begin();
            for (const engine::Event& event : log.events()) {
                *field++ = event.step;
                *field++ = event.start_ns - start;
                *field++ = event.end_ns - event.start_ns;
            }
        }
        Json reply{{"latency_ns", latencies}};
        if (profile) {
            reply["events"] = events;
        }
        return reply;
    }

    std::optional<engine::Session> session_;
};

}  // namespace

void serve(int descriptor) {
    Channel channel(descriptor);
    storage::Properties versions = engine::library_versions();
    versions["opscope"] = OPSCOPE_VERSION;
    require(channel.send({{"protocol", kProtocolVersion}, {"versions", versions}}),
            "`opscope worker` is started by `opscope record`, which gives it a socket as "
            "descriptor {}",
            descriptor);
    Server server;
    while (true) {
        const std::optional<std::string> line = channel.take_line();
        if (!line) {
            if (!channel.fill()) {
                return;
            }
            continue;
        }
        Json reply;
        try {
            reply = server.answer(Json::parse(*line));
        } catch (const InputError& error) {
            reply = {{"error", error.what()}, {"bad_input", true}};
        } catch (const std::bad_alloc&) {
            reply = {{"error", "out of memory"}};
        } catch (const std::exception& error) {
            reply = {{"error", error.what()}};
        }
        if (!channel.send(reply)) {
            return;
        }
    }
}

}  // namespace opscope::profiler
