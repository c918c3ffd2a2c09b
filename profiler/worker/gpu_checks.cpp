#include "profiler/worker/gpu_checks.h"

#include <algorithm>

#include "common/text.h"
#include "engine/runtime/calibration.h"
#include "engine/runtime/inputs.h"
#include "engine/runtime/session.h"
#include "engine/zoo/single_operator.h"
#include "profiler/analysis/error.h"
#include "profiler/worker/timing_check.h"

namespace opscope::profiler {
namespace {

struct SelfTest {
    std::string name;
    engine::OperatorRequest model;
    engine::OptionMap keys;
    double least_db = 100;  // f32 gives about 130, and TF32 in its place 70
};

// Odd sizes, so that every kernel has a tail.
std::vector<SelfTest> self_tests() {
    const engine::OperatorRequest product{"MatMul", {"67x200", "const:200x93"}};
    const engine::OperatorRequest convolution{
        "Conv", {"2x16x13x11", "const:24x16x3x3", "const:24"}, {"pads=1,1,1,1"}};
    return {
        {"broadcast", {"Add", {"5x37x29", "input:37x1"}}},
        {"activation", {"Gelu", {"1001"}}},
        {"transpose", {"Transpose", {"3x45x70"}, {"perm=0,2,1"}}},
        {"softmax", {"Softmax", {"7x301"}}},
        {"normalization", {"LayerNormalization", {"9x130", "const:130", "const:130"}}},
        {"pooling", {"MaxPool", {"2x8x13x11"}, {"kernel_shape=3,3", "strides=2,2"}}},
        {"matmul", product},
        {"matmul in f16", product, {{"precision", "f16"}}},
        {"matmul in int8", product, {{"quant", "signed"}, {"weight-bits", "8"}}},
        {"convolution", convolution},
        // Its sums are rounded to 11 bits, which leaves about 73 dB.
        {"convolution in f16", convolution, {{"precision", "f16"}}, 60},
    };
}

GpuCheck against_the_cpu(const SelfTest& test) {
    const engine::Graph graph = engine::single_operator(test.model);
    const engine::Tensors inputs = engine::make_inputs(graph, {}).tensors;
    engine::Options options = engine::parse_options(test.keys);
    options.backend = engine::BackendKind::OpenBlas;  // whose int8 sums are exact
    const engine::Ranges ranges = options.quant == engine::Quantization::None
                                      ? engine::Ranges{}
                                      : engine::calibrate(graph, options, {&inputs, 1});
    engine::Session on_cpu(graph, options, inputs, ranges);
    options.backend = engine::BackendKind::Cuda;
    engine::Session on_gpu(graph, options, inputs, ranges);
    std::vector<std::string> kernels;
    for (size_t i = 0; i < on_gpu.plan().steps().size(); ++i) {
        const engine::Node& node = on_gpu.plan().graph().nodes[i];
        const engine::Step& step = on_gpu.plan().steps()[i];
        if (!node.conversion && step.kernel.run) {
            if (step.place != engine::Place::Device) {
                return {test.name, false, "it has no kernel on this GPU"};
            }
            kernels.push_back(step.kernel.implementation);
        }
    }
    const auto result_of = [](engine::Session& session) {
        session.plan().run();
        return session.plan().outputs().at(0).tensor.to_doubles();
    };
    const storage::OutputError error = measure_error(result_of(on_cpu), result_of(on_gpu));
    std::string closeness = error.max_abs == 0 ? "equal to the CPU" : "not finite";
    if (error.sqnr_db) {
        closeness = fmt::format("{:.0f} dB against the CPU, of {:.0f} needed", *error.sqnr_db,
                                test.least_db);
    }
    return {test.name, error.max_abs == 0 || error.sqnr_db >= test.least_db,
            fmt::format("{}; {}", closeness, join(kernels, ", "))};
}

void check_cupti(const std::function<void(const GpuCheck&)>& tell) {
    const auto opened = [](const char* name) -> gpu::Collector& {
        return *reinterpret_cast<gpu::OpenCollector>(engine::cuda_function(name))();
    };
    gpu::Collector& cupti = opened(gpu::kOpenCollector);
    if (!cupti.refusal().empty()) {
        return tell({"CUPTI's records", false,
                     cupti.refusal() + "; recordings will be timed by CUDA events"});
    }
    const auto [fault, times] =
        check_timing(engine::the_gpu(), cupti, opened(gpu::kOpenEventCollector));
    tell({"CUPTI's records", fault.empty(),
          fault.empty() ? "on the host's clock, and tied to their calls and operators" : fault});
    for (const gpu::TimedTwice& timed : times) {
        tell({"time of " + timed.name, timed.agrees(),
              fmt::format("{:.4f} ms by CUPTI, {:.4f} ms by CUDA events", timed.cupti_ms,
                          timed.events_ms)});
    }
}

}  // namespace

void check_gpu(const std::function<void(const GpuCheck&)>& tell) {
    engine::the_gpu();
    const auto guarded = [&](const std::string& name, const auto& work) {
        try {
            work();
        } catch (const std::runtime_error& error) {
            tell({name, false, error.what()});
        }
    };
    for (const SelfTest& test : self_tests()) {
        guarded(test.name, [&] { tell(against_the_cpu(test)); });
    }
    guarded("CUPTI's records", [&] { check_cupti(tell); });
}

}  // namespace opscope::profiler
