#include "profiler/recording/conversion.h"

#include "common/error.h"
#include "profiler/request/runtimes.h"

namespace opscope::profiler {

ConvertedFile Conversions::convert(const BuildSpec& spec) {
    const fs::path path = new_folder(workload_->folder) / "converted.onnx";
    const Json reply = worker_.ask({{"request", "convert"},
                                    {"model", spec.model.empty() ? workload_->model : spec.model},
                                    {"options", keys_for_file(spec)},
                                    {"inputs", workload_->input_files},
                                    {"data", workload_->calibration_data},
                                    {"output", path.string()}});
    return {path, reply.at("layers"), reply.at("warnings")};
}

void convert_for_runtimes(const RecordRequest& request, Workload& workload,
                          const std::atomic<bool>& cancel) {
    std::map<std::string, Conversions> by_model;
    for (const BuildSpec& spec : workload.experiment->builds) {
        if (!needs_conversion(spec)) {
            continue;
        }
        try {
            ConvertedFile file = by_model.try_emplace(spec.model, request, workload, cancel)
                                     .first->second.convert(spec);
            if (spec.needs_calibration() && workload.calibrated_on_judged) {
                file.warnings.emplace_back(
                    "its int8 ranges were calibrated on the inputs that evaluate it; --calibrate "
                    "gives "
                    "other data");
            }
            for (const std::string& warning : file.warnings) {
                workload.warnings.push_back(fmt::format("build '{}': {}", spec.name, warning));
            }
            workload.converted[spec.name] = file.path;
        } catch (const InputError& error) {
            reject("build '{}': {}", spec.name, error.what());
        }
    }
}

}  // namespace opscope::profiler
