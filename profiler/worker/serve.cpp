#include "profiler/worker/serve.h"

#include <array>
#include <fstream>
#include <map>
#include <optional>

#include "common/clock.h"
#include "engine/core/processors.h"
#include "engine/cpu/backend.h"
#include "engine/cpu/checks/verdicts.h"
#include "engine/cpu/choice.h"
#include "engine/load_model.h"
#include "engine/runtime/event_log.h"
#include "engine/runtime/kernel_timing.h"
#include "engine/runtime/model.h"
#include "engine/runtime/training.h"
#include "profiler/protocol/tensor_files.h"
#include "profiler/worker/generation_requests.h"
#include "profiler/worker/gpu_runs.h"
#include "profiler/worker/model_requests.h"
#include "profiler/worker/plan_requests.h"
#include "profiler/worker/workbench.h"

namespace opscope::profiler {
namespace {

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

Json answer_plain_runs(engine::Plan& plan, size_t count) {
    std::vector<int64_t> latencies(count);
    for (int64_t& latency : latencies) {
        const int64_t start = now_ns();
        plan.run();
        latency = now_ns() - start;
    }
    return {{"latency_ns", latencies}};
}

// Nothing is allocated or converted between two runs.
Json answer_profiled_runs(engine::Plan& plan, size_t count) {
    std::vector logs(count, engine::EventLog(plan));
    std::vector<int64_t> latencies(count);
    for (size_t i = 0; i < count; ++i) {
        latencies[i] = logs[i].run();
    }
    std::vector<std::vector<int64_t>> events(count);
    for (size_t i = 0; i < count; ++i) {
        for (const engine::Event& event : logs[i].events()) {
            events[i].insert(events[i].end(),
                             {event.step, event.start_ns, event.end_ns - event.start_ns});
        }
    }
    return {{"latency_ns", latencies}, {"events", events}};
}

std::pair<engine::Graph, engine::Tensors> model_and_inputs(const Json& request) {
    engine::Graph graph = engine::load_model(request.at("model"));
    engine::Tensors inputs = load_tensors(graph, request.at("inputs"));
    if (request.contains("training")) {
        engine::Training training = engine::parse_training(request["training"]);
        training.seed = request.value("seed", uint64_t{0});
        training.repeats = true;
        graph = engine::for_training(std::move(graph), std::move(training));
    }
    return {std::move(graph), std::move(inputs)};
}

class Server {
public:
    Json answer(const Json& request) {
        if (std::optional<Json> reply = generation_.answer(request)) {
            return std::move(*reply);
        }
        const std::string kind = request.at("request");
        const std::map<std::string_view, std::function<Json(const Json&)>> answers{
            {"inspect", answer_inspect},
            {"nodes", answer_nodes},
            {"inputs", answer_inputs},
            {"calibrate", answer_calibrate},
            {"ceilings", answer_ceilings},
            {"convert", [&](const Json&) { return workbench_.convert(request); }},
            {"layers", [&](const Json&) { return workbench_.layers(request); }},
            {"evaluate", [&](const Json&) { return workbench_.evaluate(request); }},
            {"sensitivities", [&](const Json&) { return workbench_.sensitivities(request); }},
            {"regions", [&](const Json&) { return workbench_.regions(request); }},
            {"graft", [&](const Json&) { return workbench_.graft(request); }},
            {"load", [&](const Json&) { return load(request); }},
            {"choose", [&](const Json&) { return choose(request); }},
            {"feed", [&](const Json&) { return feed(request.at("inputs")); }},
            {"run", [&](const Json&) { return run(request); }},
            {"describe", [&](const Json&) { return answer_describe(session()); }},
            {"figures", [&](const Json&) { return answer_figures(session(), model_.has_value()); }},
            {"tensors", [&](const Json&) { return answer_tensors(session().plan(), request); }},
            {"replay", [&](const Json&) { return answer_replay(session().plan(), request); }},
            {"outputs",
             [&](const Json&) {
                 const std::string folder = request.at("folder");
                 return Json{{"outputs", save_tensors(session().plan().outputs(), folder)}};
             }},
            {"memory",
             [&](const Json&) {
                 storage::Figures figures = gpu_.figures();
                 figures.merge(generation_.token_figures());
                 return Json{{"peak_bytes", peak_resident_bytes()}, {"figures", figures}};
             }},
        };
        const auto found = answers.find(kind);
        if (found == answers.end()) {
            throw std::runtime_error(fmt::format("there is no request '{}'", kind));
        }
        return found->second(request);
    }

private:
    engine::Session& session() {
        if (model_ && model_->plan_count() > 0) {
            return model_->session();
        }
        if (!session_) {
            throw std::runtime_error("no model is loaded");
        }
        return *session_;
    }

    Json load(const Json& request) {
        const engine::Ranges ranges = ranges_of(request);
        session_.reset();
        model_.reset();
        if (request.contains("checked_kernels")) {
            request["checked_kernels"].get_to(engine::kernel_verdicts().is_right);
        }
        engine::own::kernel_choices() = {request.value("kernel_choices", storage::Properties{})};
        const int64_t start = now_ns();
        auto [graph, inputs] = model_and_inputs(request);
        const int64_t read = now_ns();
        if (request.value("keep_weights", false)) {
            model_.emplace(std::move(graph), options_of(request), ranges).feed(inputs);
        } else {
            session_.emplace(std::move(graph), options_of(request), inputs, ranges);
        }
        const int64_t end = now_ns();
        load_seconds_ = static_cast<double>(end - start) / 1e9;
        return {{"load_ns", end - start}, {"prepare_ns", end - read}};
    }

    Json choose(const Json& request) {
        const auto make = [&] {
            auto [graph, inputs] = model_and_inputs(request);
            return std::make_unique<engine::Session>(std::move(graph), options_of(request), inputs,
                                                     ranges_of(request));
        };
        engine::Plan& plan = session().plan();
        const auto [chosen, changed] = engine::settle_kernels(
            plan, make, load_seconds_, plan.uses_gpu() ? 0 : request.at("seconds").get<double>());
        return {{"kernel_choices", chosen}, {"changed", changed}};
    }

    Json feed(const Json& files) {
        if (!model_) {
            throw std::runtime_error("'feed' needs a model that was loaded with keep_weights");
        }
        return {{"prepare_ns", model_->feed(load_tensors(model_->graph(), files)).duration_ns}};
    }

    Json run(const Json& request) {
        engine::Plan& plan = session().plan();
        const size_t count = request.at("count");
        const bool profile = request.value("profile", false);
        const bool moves = request.contains("cpu");
        if (moves) {
            engine::pin_this_thread(std::array{request["cpu"].get<int>()});
        }
        const auto answer_profiled = plan.uses_gpu() ? answer_gpu_runs : answer_profiled_runs;
        Json reply = (profile ? answer_profiled : answer_plain_runs)(plan, count);
        if (plan.uses_gpu()) {
            gpu_.sample(profile);
        }
        if (moves) {
            engine::pin_this_thread(engine::allowed_cpus());
        }
        return reply;
    }

    GpuMonitor gpu_;
    GenerationServer generation_;
    Workbench workbench_;
    // One or the other: a lone session frees the model's weights as it packs them.
    std::optional<engine::Session> session_;
    std::optional<engine::Model> model_;
    double load_seconds_ = 0;
};

}  // namespace

void serve(int descriptor) {
    engine::allowed_cpus();  // now, so that reading the topology is no part of loading a model
    Channel channel(descriptor);
    storage::Properties versions = engine::library_versions();
    versions["opscope"] = OPSCOPE_VERSION;
    require(channel.send({{"protocol", kProtocolVersion},
                          {"versions", versions},
                          {"offers",
                           {"choose", "feed", "figures", "tensors", "replay", "sensitivities",
                            "training", "generation"}}}),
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
