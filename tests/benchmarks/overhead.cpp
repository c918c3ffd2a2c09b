// What profiling adds to each operator: a long chain of tiny ones, with and without a log.
#include <benchmark/benchmark.h>

#include "common/clock.h"
#include "engine/runtime/event_log.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/builder.h"

namespace opscope::engine {
namespace {

constexpr int kOperators = 1000;
constexpr double kLimitNs = 20;

// Both kinds of run alternate within each iteration, so that drift affects them alike.
double profiling_cost(benchmark::State& state) {
    Builder net;
    ValueId x = net.input("x", DType::F32, {{16}});
    for (int i = 0; i < kOperators; ++i) {
        x = net.add("Relu", std::to_string(i), {x});
    }
    const Graph graph = net.finish({x});
    Session session(graph, {.threads = 1}, make_inputs(graph, {}).tensors);
    EventLog log(session.plan());
    int64_t plain = 0;
    int64_t profiled = 0;
    while (state.KeepRunning()) {
        const int64_t start = now_ns();
        session.plan().run();
        const int64_t middle = now_ns();
        log.run();
        plain += middle - start;
        profiled += now_ns() - middle;
    }
    const auto steps = static_cast<double>(state.iterations() * std::ssize(session.plan().steps()));
    const double added = static_cast<double>(profiled - plain) / steps;
    state.counters["plain_ns_per_op"] = static_cast<double>(plain) / steps;
    state.counters["added_ns_per_op"] = added;
    state.counters["profiled_over_plain"] =
        static_cast<double>(profiled) / static_cast<double>(plain);
    return added;
}

}  // namespace
}  // namespace opscope::engine

int main(int argc, char** argv) {
    using opscope::engine::kLimitNs;
    benchmark::Initialize(&argc, argv);
    double added = 0;
    benchmark::RegisterBenchmark("profiling_cost", [&](benchmark::State& state) {
        added = opscope::engine::profiling_cost(state);
    })->MinTime(2);
    const bool met = benchmark::RunSpecifiedBenchmarks() > 0 && added < kLimitNs;
    fmt::print("{:>6}: profiling adds {:.1f} ns to an operator, limit {}\n", met ? "met" : "MISSED",
               added, kLimitNs);
    return met ? 0 : 1;
}
