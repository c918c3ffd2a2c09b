// The built-in worker's answers about variants of a model: converted, grafted, or only evaluated.
// It keeps the model, its calibration and its packed weights from one request to the next, all of
// which must be about the same model and data.
#pragma once

#include <memory>

#include "profiler/protocol/protocol.h"

namespace opscope::profiler {

class Workbench {
public:
    Workbench();
    Workbench(const Workbench&) = delete;
    Workbench& operator=(const Workbench&) = delete;
    ~Workbench();

    /// Writes a build as the ONNX file `output`.
    Json convert(const Json& request);
    /// The layers that `quant` can change, in groups that read one tensor.
    Json layers(const Json& request);
    /// The outputs of a build for some `batches`, in a `folder`.
    Json evaluate(const Json& request);
    /// For each of the `layers` of a build, the outputs' SQNR when it alone is quantized. None, if
    /// that would take more than `seconds`.
    Json sensitivities(const Json& request);
    /// The regions in which the model differs from the `other`.
    Json regions(const Json& request);
    /// Writes the model with some of those `regions` as `output`.
    Json graft(const Json& request);

private:
    struct Kept;
    std::unique_ptr<Kept> kept_;
};

}  // namespace opscope::profiler
