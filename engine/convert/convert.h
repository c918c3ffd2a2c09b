// Writes a build's choices of arithmetic into its model, with ONNX's own operators.
#pragma once

#include "engine/convert/layers.h"

namespace opscope::engine {

/// Of an ONNX file or of the zoo.
Graph convertible_graph(const std::string& model);

/// The bytes of an ONNX file for a graph that was made from `model`. A file's declarations and
/// metadata stay as they are.
std::string encode_variant(const Graph& graph, const std::string& model);

struct Converted {
    std::string bytes;
    std::map<std::string, int> layers;  ///< how many have each arithmetic, such as "dynamic"
    std::vector<std::string> warnings;
};

/// It keeps the model and what it has calibrated, for any number of builds.
class ModelConverter {
public:
    /// There is at least one batch. The first also gives the shapes that old opsets leave open.
    ModelConverter(std::string model, Graph graph, std::vector<Tensors> batches);

    Converted convert(Options options);

private:
    const Range* range_of(ValueId value, const Options& options);

    std::string model_;
    Graph graph_;
    std::vector<Tensors> batches_;
    std::vector<SourceNode> sources_;
    std::vector<WeightedLayer> layers_;
    std::map<std::tuple<Calibration, Quantization, int64_t>, Ranges> ranges_;
};

}  // namespace opscope::engine
