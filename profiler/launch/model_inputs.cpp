#include "profiler/launch/model_inputs.h"

#include "profiler/launch/worker.h"

namespace opscope::profiler {

std::vector<DeclaredInput> inspect_model(const std::string& model, const std::atomic<bool>& cancel,
                                         const fs::path& program) {
    const Json reply = Worker({program.string(), "worker"}, {}, cancel)
                           .ask({{"request", "inspect"}, {"model", model}});
    std::vector<DeclaredInput> inputs;
    for (const Json& entry : reply.at("inputs")) {
        DeclaredInput& input =
            inputs.emplace_back(DeclaredInput{entry.at("name"), entry.at("dtype")});
        if (!entry.contains("axes")) {
            continue;
        }
        input.axes.emplace();
        for (const Json& axis : entry.at("axes")) {
            input.axes->push_back(axis.is_string() ? DeclaredAxis{{}, axis}
                                                   : DeclaredAxis{axis.get<int64_t>()});
        }
    }
    return inputs;
}

}  // namespace opscope::profiler
