// --text: real sentences as the inputs of a text model.
#pragma once

#include <atomic>
#include <span>

#include "profiler/request/request.h"

namespace opscope::engine {
struct Graph;
struct NamedTensor;
using Tensors = std::vector<NamedTensor>;
}  // namespace opscope::engine

namespace opscope::profiler {

struct TextSource {
    std::string file;       ///< a sample on each line; empty for none
    std::string tokenizer;  ///< empty for the one beside the model
};

/// The lines as batches, in their order. `dims` may give the batch and the length. Without a
/// length, a batch is padded to a multiple of 16 tokens, so that few shapes occur.
std::vector<engine::Tensors> text_batches(const engine::Graph& graph, const TextSource& source,
                                          const Experiment& experiment,
                                          const std::atomic<bool>& cancel);

/// The position of the batch that stands for all in timing: that of the median size.
size_t median_batch(std::span<const engine::Tensors> batches);

/// The experiment with the median batch as its data, and up to 128 others to calibrate on. They
/// are saved in `folder`.
Experiment with_text(Experiment experiment, const TextSource& source, const fs::path& folder,
                     const std::atomic<bool>& cancel);

}  // namespace opscope::profiler
